//! Where each partition is, as its host has said, and how far this node has got in learning what all places want.

use std::collections::BTreeSet;

use super::wire::Place;
use crate::cluster::Incarnation;

#[derive(Clone, Default)]
struct Location {
    /// The position of its host's fence. The word of an earlier host may come later.
    epoch: u64,
    host: Option<Incarnation>,
    is_served: bool,
    is_full: bool,
    largest: Option<u64>,
}

pub(super) struct Directory {
    partitions: Vec<Location>,
    /// Those whose filters have yet to be listed for the first time.
    unlisted: BTreeSet<Place>,
}

impl Directory {
    pub fn new(partitions: impl Iterator<Item = u8>) -> Self {
        let unlisted = BTreeSet::from_iter(partitions.map(Place::Partition));
        Self { partitions: vec![Location::default(); unlisted.len()], unlisted }
    }

    pub fn host_of(&self, partition: u8) -> Option<Incarnation> {
        self.partitions.get(usize::from(partition))?.host
    }

    /// That of its host, if it has one.
    pub fn epoch_of(&self, partition: u8) -> Option<u64> {
        self.partitions.get(usize::from(partition)).filter(|known| known.host.is_some()).map(|known| known.epoch)
    }

    pub fn node_of(&self, place: Place) -> Option<Incarnation> {
        match place {
            Place::Partition(partition) => self.host_of(partition),
            Place::Node(node) => Some(node),
        }
    }

    /// Says whether that is the latest word.
    pub fn begin(&mut self, partition: u8, host: Incarnation, epoch: u64) -> bool {
        let known = self.partitions.get_mut(usize::from(partition)).filter(|known| known.epoch <= epoch);
        known.map(|known| (known.epoch, known.host, known.is_served) = (epoch, Some(host), false)).is_some()
    }

    pub fn note_served(&mut self, partition: u8) {
        self.partitions[usize::from(partition)].is_served = true;
    }

    pub fn note_gone(&mut self, partition: u8) {
        let known = &mut self.partitions[usize::from(partition)];
        (known.host, known.is_served) = (None, false);
    }

    pub fn add_node(&mut self, node: Incarnation) {
        self.unlisted.insert(Place::Node(node));
    }

    pub fn remove_node(&mut self, node: Incarnation) {
        self.unlisted.remove(&Place::Node(node));
        for known in self.partitions.iter_mut().filter(|known| known.host == Some(node)) {
            (known.host, known.is_served) = (None, false);
        }
    }

    pub fn note_listed(&mut self, place: Place) {
        self.unlisted.remove(&place);
    }

    pub fn are_all_listed(&self) -> bool {
        self.unlisted.is_empty()
    }

    /// By partition, the node that takes its clients.
    pub fn routes(&self) -> Vec<Option<Incarnation>> {
        self.partitions.iter().map(|known| known.host.filter(|_| known.is_served)).collect()
    }

    /// Returns what holds for all partitions together: whether one is full, and the largest message that each takes.
    pub fn note_space(&mut self, partition: u8, is_full: bool, largest: u64) -> (bool, u64) {
        let known = &mut self.partitions[usize::from(partition)];
        (known.is_full, known.largest) = (is_full, Some(largest));
        let least = self.partitions.iter().filter_map(|known| known.largest).min();
        (self.partitions.iter().any(|known| known.is_full), least.unwrap_or(largest))
    }
}
