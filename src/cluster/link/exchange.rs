//! All the links and pipes of one node. Any thread may use it, and one carries its frames.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use slab::Slab;

use super::channel::Channel;
use super::endpoint::{End, Endpoint};
use super::frame::{Header, Item, Service};
use crate::cluster::records::{FormatError, Incarnation};
use crate::time::{Millis, NEVER};

/// A frame is closed once it is this large. One more pipe's items still leave it far below the engine's 1 MiB.
const FRAME_BYTES: usize = 256 << 10;
/// For each service. Further pipes are closed at once.
const MAX_UNACCEPTED: usize = 16_384;

#[derive(Default)]
pub(crate) struct Exchange(Mutex<State>);

/// Since the process began.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub frames_resent: u64,
}

#[derive(Default)]
pub(super) struct State {
    me: Option<Incarnation>,
    links: BTreeMap<Incarnation, NodeLink>,
    /// A pipe stays until its user has dropped it, even if its link has gone.
    pipes: Slab<PipeState>,
    accept_queues: [AcceptQueue; Service::ALL.len()],
    carrier: Option<Waker>,
    traffic: Traffic,
}

struct NodeLink {
    channel: Channel,
    /// By their numbers on the wire, which are odd for those that the higher incarnation has opened.
    pipes: BTreeMap<u64, usize>,
    next_number: u64,
    /// The numbers of the pipes that have something to send.
    ready: VecDeque<u64>,
}

struct PipeState {
    node: Incarnation,
    number: u64,
    endpoint: Endpoint,
}

/// The pipes that other nodes have opened to one service, each with its greeting.
#[derive(Default)]
struct AcceptQueue {
    waiting: VecDeque<(usize, Vec<u8>)>,
    waker: Option<Waker>,
}

impl Exchange {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps a link to each of these but `me`, and to nobody else. The pipes on the other links are lost.
    pub fn set_members(&self, me: Option<Incarnation>, members: &[Incarnation]) {
        let state = &mut *self.lock();
        let is_same = std::mem::replace(&mut state.me, me) == me;
        let gone = Vec::from_iter(state.links.extract_if(.., |node, _| !is_same || !members.contains(node)));
        for key in gone.into_iter().flat_map(|(_, link)| link.pipes.into_values()) {
            state.pipes[key].endpoint.break_off(End::Lost);
            state.list_or_remove(key);
        }
        let Some(me) = me else { return };
        for &node in members.iter().filter(|&&node| node != me) {
            let (pipes, ready, next_number) = (BTreeMap::new(), VecDeque::new(), u64::from(me > node));
            state.links.entry(node).or_insert_with(|| NodeLink {
                channel: Channel::new(me),
                pipes,
                next_number,
                ready,
            });
        }
    }

    /// For a frame that was sent to the incarnation `to`. One from a stranger is ignored, and comes again.
    pub fn handle_frame(&self, to: Incarnation, mut frame: &[u8], now: Millis) -> Result<(), FormatError> {
        let (state, length) = (&mut *self.lock(), frame.len());
        let header = Header::decode(&mut frame)?;
        let Some(link) = state.links.get_mut(&header.from).filter(|_| state.me == Some(to)) else { return Ok(()) };
        state.traffic.bytes_received += length as u64;
        if link.channel.handle(&header, length, now) {
            while !frame.is_empty() {
                let (number, item) = Item::decode(&mut frame).ok_or(FormatError::Malformed)?;
                state.handle_item(header.from, number, item);
            }
        }
        Ok(())
    }

    /// Adds the frames that are due, and says when the next one is. `carrier` is woken if one comes sooner, unless that
    /// is because of [`Self::handle_frame`].
    pub fn poll_frames(&self, now: Millis, carrier: &Waker, frames: &mut Vec<(Incarnation, Vec<u8>)>) -> Millis {
        let State { links, pipes, traffic, carrier: known, .. } = &mut *self.lock();
        *known = Some(carrier.clone());
        let mut next = NEVER;
        for (&node, link) in links {
            link.make_frames(pipes);
            while let Some(frame) = link.channel.poll(now) {
                traffic.bytes_sent += frame.len() as u64;
                frames.push((node, frame));
            }
            traffic.frames_resent += std::mem::take(&mut link.channel.resent);
            next = next.min(link.channel.next_due());
        }
        next
    }

    /// Whether the other nodes have all that can be sent to them.
    pub fn is_flushed(&self) -> bool {
        self.lock().links.values().all(|link| link.ready.is_empty() && link.channel.is_flushed())
    }

    pub fn traffic(&self) -> Traffic {
        self.lock().traffic
    }

    #[cfg(test)]
    pub fn pipe_count(&self) -> usize {
        self.lock().pipes.len()
    }
}

impl NodeLink {
    /// Each pipe gets a turn, and then goes to the back if it has more.
    fn make_frames(&mut self, pipes: &mut Slab<PipeState>) {
        while self.channel.has_room() && !self.ready.is_empty() {
            let mut items = Vec::new();
            while items.len() < FRAME_BYTES
                && let Some(number) = self.ready.pop_front()
            {
                let Some(&key) = self.pipes.get(&number) else { continue };
                let endpoint = &mut pipes[key].endpoint;
                if endpoint.send(number, &mut items) {
                    self.pipes.remove(&number);
                    pipes.remove(key);
                } else {
                    endpoint.is_listed = endpoint.has_items();
                    self.ready.extend(endpoint.is_listed.then_some(number));
                }
            }
            if !items.is_empty() {
                self.channel.push(items);
            }
        }
    }
}

impl State {
    pub fn is(&self, me: Incarnation) -> bool {
        self.me == Some(me)
    }

    /// `None` unless the node is a member.
    pub fn open(&mut self, node: Incarnation, service: Service, greeting: Vec<u8>) -> Option<usize> {
        let link = self.links.get_mut(&node)?;
        link.next_number += 2;
        let (number, endpoint) = (link.next_number, Endpoint::opening(service, greeting));
        let key = self.pipes.insert(PipeState { node, number, endpoint });
        link.pipes.insert(number, key);
        self.list_or_remove(key);
        Some(key)
    }

    /// The next pipe to this service, with its node and greeting. Without one, `waker` is woken when there is.
    pub fn accept(&mut self, service: Service, waker: &Waker) -> Option<(usize, Incarnation, Vec<u8>)> {
        let queue = &mut self.accept_queues[service as usize];
        let Some((key, greeting)) = queue.waiting.pop_front() else {
            queue.waker = Some(waker.clone());
            return None;
        };
        Some((key, self.pipes[key].node, greeting))
    }

    pub fn with_endpoint<T>(&mut self, key: usize, act: impl FnOnce(&mut Endpoint) -> T) -> T {
        let outcome = act(&mut self.pipes[key].endpoint);
        self.list_or_remove(key);
        outcome
    }

    fn handle_item(&mut self, node: Incarnation, number: u64, item: Item<'_>) {
        let link = self.links.get_mut(&node).expect("the frame came on it");
        let key = match (link.pipes.get(&number), item) {
            (Some(&key), _) => key,
            // A number of this node's own kind would clash with a pipe that it opens later.
            (None, Item::Open(service, greeting)) if number % 2 != link.next_number % 2 => {
                let key = self.pipes.insert(PipeState { node, number, endpoint: Endpoint::default() });
                link.pipes.insert(number, key);
                let queue = &mut self.accept_queues[service as usize];
                if queue.waiting.len() < MAX_UNACCEPTED {
                    queue.waiting.push_back((key, greeting.into()));
                    if let Some(waker) = queue.waker.take() {
                        waker.wake();
                    }
                } else {
                    self.pipes[key].endpoint.note_dropped();
                }
                key
            }
            // This end has closed it.
            (None, _) => return,
        };
        if item == Item::Close {
            link.pipes.remove(&number);
        }
        self.with_endpoint(key, |endpoint| endpoint.handle(item));
    }

    /// Lists a pipe that has something to send, and forgets one that both ends are done with.
    fn list_or_remove(&mut self, key: usize) {
        let PipeState { node, number, endpoint } = &mut self.pipes[key];
        if endpoint.is_broken() && endpoint.is_dropped() {
            self.pipes.remove(key);
        } else if !endpoint.is_listed && endpoint.has_items() {
            endpoint.is_listed = true;
            self.links.get_mut(node).expect("a pipe without a link is broken").ready.push_back(*number);
            if let Some(carrier) = self.carrier.take() {
                carrier.wake();
            }
        }
    }
}
