//! The peers of one broker.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use ahash::RandomState;

use crate::config::Strategy;
use crate::limit::MemoryAccount;
use crate::message::{ClientKey, GroupId};
use crate::observe::{Observer, Tap};
use crate::realm::{ClusterKey, RealmId};

/// Shards count from 0, and the store comes after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PeerId(pub u16);

impl PeerId {
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

/// What all peers of one broker have in common.
#[derive(Clone)]
pub(crate) struct Topology {
    pub shards: u16,
    pub has_store: bool,
    /// `groups.strategy`, as it was at the start.
    pub strategy: Strategy,
    /// Keyed at start-up, since clients choose what is hashed.
    pub hasher: RandomState,
    /// The last ticket that a retained message took.
    pub tickets: Arc<AtomicU64>,
    pub memory: Arc<MemoryAccount>,
    /// `None` unless the history is on.
    pub tap: Option<Arc<Tap>>,
    /// In a cluster. A node has its gateway in the store's seat.
    pub cluster: Option<ClusterKey>,
    /// The peers are a partition's store, and the gateway as its only shard.
    pub partition: Option<u8>,
}

impl Topology {
    /// `retained` messages came from disk, and hold the tickets from 1 up to that.
    pub(crate) fn new(shards: u16, has_store: bool, key: [u64; 4], retained: u64) -> Self {
        let hasher = RandomState::with_seeds(key[0], key[1], key[2], key[3]);
        let memory = Arc::new(MemoryAccount::new(usize::from(shards) + usize::from(has_store)));
        Self {
            shards,
            has_store,
            strategy: Strategy::RoundRobin,
            hasher,
            tickets: Arc::new(AtomicU64::new(retained)),
            memory,
            tap: None,
            cluster: None,
            partition: None,
        }
    }

    /// For a partition of this node, whose replica begins with so many retained messages.
    pub(crate) fn of_partition(&self, partition: u8, retained: u64) -> Self {
        let (tickets, memory) = (Arc::new(AtomicU64::new(retained)), Arc::new(MemoryAccount::new(2)));
        Self { shards: 1, tickets, memory, partition: Some(partition), ..self.clone() }
    }

    pub(crate) fn client_key(&self, realm: RealmId, client_id: &str) -> ClientKey {
        match &self.cluster {
            None => ClientKey::new(&self.hasher, realm, client_id),
            Some(key) => ClientKey::in_cluster(key, realm, client_id),
        }
    }

    pub(crate) fn observer(&self, peer: PeerId) -> Observer {
        Observer::new(peer.0, self.tap.clone(), &self.hasher)
    }

    pub(crate) fn peers(&self) -> impl ExactSizeIterator<Item = PeerId> + use<> {
        (0..self.shards + u16::from(self.has_store)).map(PeerId)
    }

    pub(crate) fn store(&self) -> Option<PeerId> {
        self.has_store.then_some(PeerId(self.shards))
    }

    /// The peer that keeps a group's backlog.
    pub(crate) fn owner_of(&self, group: GroupId) -> PeerId {
        self.store().unwrap_or_else(|| self.shard_of(group.0.get()))
    }

    /// The shard that a keyed digest belongs to.
    pub(crate) fn shard_of(&self, digest: u64) -> PeerId {
        PeerId(((digest >> 16) % u64::from(self.shards)) as u16)
    }
}
