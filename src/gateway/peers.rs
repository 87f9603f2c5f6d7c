//! The gateways of all members, this one included: items to and from each in order, and barriers across them all.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use tracing::error;

use super::wire::{Item, Reader, Wire, Writer};
use crate::cluster::{Exchange, Incarnation, Pipe, Service};
use crate::realm::Realms;
use crate::time::Millis;
use crate::varint::{Put, take_bytes};

/// A buffer that has grown past this is given up once it is empty.
const KEPT_CAPACITY: usize = 1 << 20;

pub(super) struct Peers {
    me: Incarnation,
    exchange: Arc<Exchange>,
    waker: Waker,
    all: BTreeMap<Incarnation, Peer>,
    /// Pipes from nodes that the exchange has heard of first.
    early: Vec<(Incarnation, Pipe)>,
    /// What this gateway has sent to itself.
    own: VecDeque<Item>,
    /// The last barrier that was sent, and whether the next is needed for what has been announced, and is awaited.
    barrier: u64,
    has_announced: bool,
    is_barrier_wanted: bool,
}

#[derive(Default)]
struct Peer {
    outgoing: Option<Pipe>,
    incoming: Option<Pipe>,
    /// The items of this step, which go out as one block behind their length.
    block: Vec<u8>,
    input: Vec<u8>,
    passed: u64,
}

impl Peers {
    /// `waker` brings on a step.
    pub fn new(me: Incarnation, exchange: Arc<Exchange>, waker: Waker) -> Self {
        let (all, early, own) = (BTreeMap::from([(me, Peer::default())]), Vec::new(), VecDeque::new());
        Self { me, exchange, waker, all, early, own, barrier: 0, has_announced: false, is_barrier_wanted: false }
    }

    pub fn nodes(&self) -> impl Iterator<Item = Incarnation> {
        self.all.keys().copied()
    }

    pub fn has(&self, node: Incarnation) -> bool {
        self.all.contains_key(&node)
    }

    /// It serves nobody before it has been told all that stands, so no earlier barrier waits for it.
    pub fn add(&mut self, node: Incarnation) {
        let outgoing = Pipe::open_as(&self.exchange, self.me, node, Service::Gateway);
        self.all.insert(node, Peer { outgoing, passed: self.barrier, ..Peer::default() });
    }

    pub fn remove(&mut self, node: Incarnation) {
        self.all.remove(&node);
    }

    /// Nothing goes to a node that is no member.
    pub fn send(&mut self, to: Incarnation, item: Item, now: Millis) {
        if to == self.me {
            self.own.push_back(item);
        } else if let Some(peer) = self.all.get_mut(&to) {
            item.put(&mut Writer { bytes: &mut peer.block, now });
        }
    }

    pub fn send_to_others(&mut self, item: &Item, now: Millis) {
        for (_, peer) in self.all.iter_mut().filter(|(node, _)| **node != self.me) {
            item.put(&mut Writer { bytes: &mut peer.block, now });
        }
    }

    pub fn send_to_all(&mut self, item: Item, now: Millis) {
        self.send_to_others(&item, now);
        self.own.push_back(item);
    }

    pub fn next_own(&mut self) -> Option<Item> {
        self.own.pop_front()
    }

    pub fn has_own(&self) -> bool {
        !self.own.is_empty() || self.is_barrier_wanted
    }

    /// The blocks that have come whole from a node, to be given to [`read_block`].
    pub fn receive(&mut self, node: Incarnation) -> Vec<u8> {
        let Some(Peer { incoming: Some(pipe), input, .. }) = self.all.get_mut(&node) else { return Vec::new() };
        pipe.read(usize::MAX, input, &self.waker);
        let (mut rest, mut whole) = (&input[..], 0);
        while take_bytes(&mut rest).is_some() {
            whole = input.len() - rest.len();
        }
        if whole == 0 {
            return Vec::new();
        }
        let rest = input.split_off(whole);
        std::mem::replace(input, rest)
    }

    pub fn accept(&mut self) {
        while let Some((pipe, node)) = Pipe::accept_as(&self.exchange, self.me, Service::Gateway, &self.waker) {
            self.early.push((node, pipe));
        }
        self.early.retain(|(_, pipe)| !pipe.is_broken());
        for (node, pipe) in Vec::from_iter(self.early.extract_if(.., |(node, _)| self.all.contains_key(node))) {
            self.all.entry(node).or_default().incoming = Some(pipe);
        }
    }

    /// Something has been announced that a barrier has to cover.
    pub fn note_announcement(&mut self) {
        self.has_announced = true;
    }

    /// The barrier behind all that has been announced.
    pub fn barrier(&mut self) -> u64 {
        self.is_barrier_wanted |= self.has_announced;
        self.barrier + u64::from(self.is_barrier_wanted)
    }

    /// A barrier behind all that has been sent.
    pub fn new_barrier(&mut self) -> u64 {
        self.note_announcement();
        self.barrier()
    }

    pub fn note_passed(&mut self, node: Incarnation, barrier: u64) {
        self.all.entry(node).and_modify(|peer| peer.passed = barrier);
    }

    /// The last barrier that all have passed.
    pub fn passed(&self) -> u64 {
        self.all.values().map(|peer| peer.passed).min().unwrap_or(self.barrier)
    }

    pub fn flush(&mut self, now: Millis) {
        if std::mem::take(&mut self.is_barrier_wanted) {
            (self.barrier, self.has_announced) = (self.barrier + 1, false);
            self.send_to_all(Item::Barrier(self.barrier), now);
        }
        for Peer { outgoing, block, .. } in self.all.values_mut().filter(|peer| !peer.block.is_empty()) {
            if let Some(pipe) = outgoing {
                pipe.write_both(Vec::new().number(block.len() as u64), block);
            }
            block.clear();
            block.shrink_to(KEPT_CAPACITY);
        }
    }
}

/// Takes the next block from the front of `blocks`. Its items are read one by one, since each may need the last.
pub(super) fn read_block<'a>(
    blocks: &mut &'a [u8],
    now: Millis,
    realms: &'a Realms,
) -> Option<impl Iterator<Item = Item> + use<'a>> {
    let mut input = Reader { bytes: take_bytes(blocks)?, now, age: 0, realms };
    Some(std::iter::from_fn(move || {
        let item = (!input.bytes.is_empty()).then(|| Item::take(&mut input))?;
        if item.is_none() {
            error!("another node has sent what this one cannot read; run the same release on all of them");
        }
        item
    }))
}
