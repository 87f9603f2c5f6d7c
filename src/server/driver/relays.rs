//! Joins a shard's relayed connections to their pipes: those whose sockets are here, and those whose sessions are.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::sync::Arc;
use std::task::{Wake, Waker};

use ahash::RandomState;
use crossbeam_queue::SegQueue;

use crate::cluster::{End, Incarnation, Pipe, Roster, Service};
use crate::shard::{Action, DisconnectReason, Handoff, RelayRequest, Shard, Slot};
use crate::time::{Millis, NEVER};

/// What one connection is read of its pipe in a pass.
const READ_BYTES: usize = 64 << 10;
/// Pipes that are looked at in one pass, and new ones that are taken.
const PIPES_PER_PASS: usize = 2048;
const ACCEPTS_PER_PASS: usize = 64;

/// How often the clients that have no answer yet are looked at.
const RETRY: Millis = 25;
/// A node that does not have a client's partition finishes its pipe with this, plus that partition.
const REDIRECT: u8 = 128;
/// Partitions are the bits of a `u64`.
const LAST_REDIRECT: u8 = REDIRECT + 63;

/// Why the node with the socket passes on no more input. A reason is sent as its index here, so the order is a part of
/// the cluster's format. Any other reason counts as the first.
const ENDINGS: [DisconnectReason; 6] = [
    DisconnectReason::Broken(ErrorKind::ConnectionReset),
    DisconnectReason::Hangup,
    DisconnectReason::Draining,
    DisconnectReason::Shutdown,
    DisconnectReason::Revoked,
    DisconnectReason::ListenerChanged,
];

/// A relayed connection on its way to a shard.
#[expect(clippy::large_enum_variant, reason = "it travels boxed")]
pub(crate) enum Arrival {
    New(Pipe, String, RelayRequest),
    Moved(Pipe, Handoff),
}

pub(crate) struct Relays {
    roster: Arc<Roster>,
    /// Only one shard takes new pipes, and it deals them out in turn. This is whose turn it is.
    next_shard: Option<usize>,
    /// Never iterated.
    ends: HashMap<Slot, PipeEnd, RandomState>,
    /// Those whose sockets are here and that have had no answer, each with its partition and its deadline. Only their
    /// CONNECT has been sent, if they have a pipe at all, so they can still be taken to another node.
    unanswered: BTreeMap<Slot, (u8, Millis)>,
    next_retry: Millis,
    ready: Arc<Ready>,
    scratch: Vec<u8>,
    /// With the shard that each is for.
    departures: Vec<(usize, Arrival)>,
}

/// The slots whose pipes have news. It may name one that has since closed, or become another's.
struct Ready {
    slots: SegQueue<Slot>,
    shard: Waker,
}

struct SlotWaker(Arc<Ready>, Slot);

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.slots.push(self.1);
        self.0.shard.wake_by_ref();
    }
}

struct PipeEnd {
    pipe: Pipe,
    waker: Waker,
    /// This node has said, or has heard, that no more input comes.
    is_finished: bool,
    side: Side,
}

enum Side {
    Socket,
    /// The pipe stands for the socket. `sent` is the buffer of the send that is under way.
    Session {
        is_reading: bool,
        sent: Option<Vec<u8>>,
    },
}

impl Relays {
    /// `waker` brings on a pass of the shard.
    pub fn new(roster: Arc<Roster>, shard: &mut Shard, waker: Waker) -> Self {
        Self {
            roster,
            next_shard: (shard.mesh().me().index() == 0).then_some(0),
            ends: HashMap::with_hasher(shard.mesh().topology().hasher.clone()),
            unanswered: BTreeMap::new(),
            next_retry: 0,
            ready: Arc::new(Ready { slots: SegQueue::new(), shard: waker }),
            scratch: Vec::new(),
            departures: Vec::new(),
        }
    }

    /// 0 means now.
    pub fn next_work(&self) -> Millis {
        match self.unanswered.is_empty() {
            _ if !self.ready.slots.is_empty() => 0,
            true => NEVER,
            false => self.next_retry,
        }
    }

    /// Each has to be posted to its shard.
    pub fn take_departures(&mut self) -> impl Iterator<Item = (usize, Arrival)> {
        self.departures.drain(..)
    }

    pub fn handle_arrival(&mut self, shard: &mut Shard, arrival: Arrival) {
        let (pipe, slot) = match arrival {
            Arrival::New(pipe, node, request) => (pipe, shard.handle_relayed(&node, request)),
            Arrival::Moved(pipe, handoff) => (pipe, Some(shard.handle_handoff(handoff))),
        };
        if let Some(slot) = slot {
            self.insert(slot, pipe, Side::Session { is_reading: true, sent: None });
            self.ready.slots.push(slot);
        }
    }

    fn insert(&mut self, slot: Slot, pipe: Pipe, side: Side) {
        let waker = Arc::new(SlotWaker(self.ready.clone(), slot)).into();
        self.ends.insert(slot, PipeEnd { pipe, waker, is_finished: false, side });
    }

    /// Moves bytes between the pipes and the shard, ahead of the shard's own work.
    pub fn work(&mut self, shard: &mut Shard, now: Millis) {
        self.accept(shard.mesh().topology().shards.into());
        while let Some(slot) = shard.poll_relay_question() {
            if let Some(end) = self.ends.get(&slot) {
                end.pipe.ping();
            }
        }
        for _ in 0..self.ready.slots.len().min(PIPES_PER_PASS) {
            let slot = self.ready.slots.pop().expect("nobody else takes from it");
            match self.ends.get(&slot).map(|end| &end.side) {
                Some(Side::Session { .. }) => self.serve(shard, slot),
                Some(Side::Socket) if shard.is_relaying(slot) => self.relay(shard, slot),
                _ => {}
            }
        }
        while let Some(slot) = shard.poll_relaying() {
            match self.ends.get(&slot) {
                Some(PipeEnd { pipe, side: Side::Session { .. }, .. }) => {
                    pipe.finish(REDIRECT + shard.relay_target(slot).0);
                    shard.end_relaying(slot, None);
                }
                Some(_) => self.relay(shard, slot),
                None if self.unanswered.contains_key(&slot) => {}
                None => {
                    self.unanswered.insert(slot, shard.relay_target(slot));
                    self.find_host(shard, slot, &self.roster.routes(), now);
                }
            }
        }
        if !self.unanswered.is_empty() && self.next_retry <= now {
            self.next_retry = now + RETRY;
            let routes = self.roster.routes();
            for slot in Vec::from_iter(self.unanswered.keys().copied()) {
                self.find_host(shard, slot, &routes, now);
            }
        }
    }

    fn accept(&mut self, shards: usize) {
        let Some(next_shard) = &mut self.next_shard else { return };
        for _ in 0..ACCEPTS_PER_PASS {
            let Some((pipe, node, greeting)) = Pipe::accept(&self.roster.exchange, Service::Mqtt, &self.ready.shard)
            else {
                return;
            };
            if let Some((node, request)) = self.roster.name_of(node).zip(serde_json::from_slice(&greeting).ok()) {
                *next_shard = (*next_shard + 1) % shards;
                self.departures.push((*next_shard, Arrival::New(pipe, node, request)));
            }
        }
        self.ready.shard.wake_by_ref();
    }

    /// Takes a client that has had no answer to the node that serves its partition, if there is one by now.
    fn find_host(&mut self, shard: &mut Shard, slot: Slot, routes: &[Option<Incarnation>], now: Millis) {
        let ((partition, deadline), has_pipe) = (self.unanswered[&slot], self.ends.contains_key(&slot));
        if !shard.is_relaying(slot) {
            return;
        }
        let late = (deadline <= now).then_some(DisconnectReason::NoOwner("no node serves its partition"));
        if let Some(reason) = shard.relay_ending(slot).or(late) {
            shard.end_relaying(slot, Some(reason));
        } else if !has_pipe && shard.serve_after_all(slot, partition) {
            self.unanswered.remove(&slot);
        } else if !has_pipe && let Some(&Some(node)) = routes.get(usize::from(partition)) {
            let greeting = serde_json::to_vec(&shard.relay_request(slot)).expect("it has no map");
            if let Some(pipe) = self.roster.open(node, Service::Mqtt, greeting) {
                pipe.write(&shard.connect_packet(slot));
                self.insert(slot, pipe, Side::Socket);
                self.relay(shard, slot);
            }
        }
    }

    /// Moves the bytes of a connection whose socket is on this node.
    fn relay(&mut self, shard: &mut Shard, slot: Slot) {
        let Some(PipeEnd { pipe, waker, is_finished, .. }) = self.ends.get_mut(&slot) else { return };
        self.scratch.clear();
        let mut status =
            pipe.read(if shard.has_room_to_relay(slot) { usize::MAX } else { 0 }, &mut self.scratch, waker);
        if status.is_broken && status.unread > 0 {
            status = pipe.read(usize::MAX, &mut self.scratch, waker);
        }
        if !self.scratch.is_empty() {
            self.unanswered.remove(&slot);
            shard.write_relayed(slot, &self.scratch);
        }
        if status.was_pinged && self.unanswered.contains_key(&slot) {
            pipe.pong();
        }
        match (self.unanswered.get_mut(&slot), status.end) {
            (Some((partition, _)), Some(End::Finished(told @ REDIRECT..=LAST_REDIRECT))) => {
                *partition = told - REDIRECT;
                return drop(self.ends.remove(&slot));
            }
            (Some(_), Some(End::Lost)) => return drop(self.ends.remove(&slot)),
            (Some(_), Some(_)) => {
                return shard
                    .end_relaying(slot, Some(DisconnectReason::NoOwner("the node with its session has not taken it")));
            }
            (Some(_), None) => return,
            (None, _) if status.is_broken => return shard.end_relaying(slot, None),
            (None, _) => {}
        }
        let ending = shard.take_relayed_input(slot, status.has_room.then_some(|bytes: &[u8]| pipe.write(bytes)));
        if let Some(ending) = ending.filter(|_| !*is_finished) {
            let is_it = |known: &DisconnectReason| std::mem::discriminant(known) == std::mem::discriminant(ending);
            pipe.finish(ENDINGS.iter().position(is_it).unwrap_or(0) as u8);
            *is_finished = true;
        }
        if status.was_pinged {
            pipe.pong();
        }
    }

    /// Moves the bytes of a connection whose session is on this node.
    fn serve(&mut self, shard: &mut Shard, slot: Slot) {
        let Some(PipeEnd { pipe, waker, is_finished, side: Side::Session { is_reading, sent } }) =
            self.ends.get_mut(&slot)
        else {
            return;
        };
        self.scratch.clear();
        let mut status = pipe.read(if *is_reading { READ_BYTES } else { 0 }, &mut self.scratch, waker);
        // As with a socket, one that is broken is read to its end even when paused.
        if status.is_broken && status.unread > 0 {
            status = pipe.read(usize::MAX, &mut self.scratch, waker);
        }
        if let Some(buffer) = sent.take_if(|_| status.has_room) {
            shard.handle_sent(slot, buffer);
        }
        if !self.scratch.is_empty() {
            shard.handle_bytes(slot, &self.scratch);
        }
        if status.was_ponged {
            shard.handle_relay_answer(slot);
        }
        match status.end.filter(|_| !*is_finished) {
            None if *is_reading && status.unread > 0 => self.ready.slots.push(slot),
            None => {}
            Some(end) => {
                *is_finished = true;
                let reason = match end {
                    End::Finished(number) => ENDINGS.get(usize::from(number)).unwrap_or(&ENDINGS[0]).clone(),
                    End::Closed => ENDINGS[0].clone(),
                    End::Lost => DisconnectReason::NodeLost,
                };
                shard.handle_relayed_end(slot, reason);
            }
        }
    }

    /// Carries out an action on a pipe, and gives back one that is for the host.
    pub fn act(&mut self, shard: &mut Shard, action: Action) -> Option<Action> {
        let (Action::Send { slot, .. }
        | Action::Read { slot, .. }
        | Action::Close { slot, .. }
        | Action::Detach { slot }) = action
        else {
            return Some(action);
        };
        let Some(PipeEnd { pipe, side: Side::Session { is_reading, sent }, .. }) = self.ends.get_mut(&slot) else {
            if let Action::Close { .. } = action {
                self.ends.remove(&slot);
                self.unanswered.remove(&slot);
            }
            return Some(action);
        };
        match action {
            // A relayed connection counts as layered, so no payload is left to be spliced into `bytes`.
            Action::Send { mut bytes, .. } => {
                pipe.write(&bytes);
                bytes.clear();
                *sent = Some(bytes);
            }
            Action::Read { reading, .. } => *is_reading = reading,
            Action::Close { last, .. } => {
                pipe.write(&last);
                self.ends.remove(&slot);
                return None;
            }
            Action::Detach { .. } | Action::Verify { .. } => {
                let PipeEnd { pipe, .. } = self.ends.remove(&slot)?;
                let (to, handoff) = shard.handle_detached(slot)?;
                self.departures.push((to.index(), Arrival::Moved(pipe, handoff)));
                return None;
            }
        }
        self.ready.slots.push(slot);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::DisconnectReason::*;
    use super::*;

    #[test]
    fn the_endings_of_a_relay_keep_their_numbers() {
        assert!(matches!(ENDINGS, [Broken(_), Hangup, Draining, Shutdown, Revoked, ListenerChanged, ..]));
        assert_eq!(REDIRECT..=LAST_REDIRECT, 128..=191);
    }
}
