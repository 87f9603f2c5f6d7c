//! What a shard keeps as part of a cluster's node.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ahash::RandomState;

use crate::message::ClientKey;

pub(crate) struct NodeState {
    /// A bit for each partition whose sessions this node serves.
    served: u64,
    /// The bridges have yet to follow a change of those.
    pub has_changed: bool,
    /// The requests that are passed over by those that are committed.
    pub stalled: BTreeSet<u64>,
    /// The publishers that feed a node or a partition which is behind.
    pub paused: BTreeSet<ClientKey>,
    /// By publisher, its last request that the gateway routes alone. Until that is done, its next goes the same way.
    pub detours: HashMap<ClientKey, u64, RandomState>,
    /// How many connections wait for a verdict on each client id.
    pub claims: BTreeMap<ClientKey, u32>,
}

impl NodeState {
    pub fn new(hasher: &RandomState) -> Box<Self> {
        let (stalled, paused, claims) = Default::default();
        Box::new(Self {
            served: 0,
            has_changed: false,
            stalled,
            paused,
            detours: HashMap::with_hasher(hasher.clone()),
            claims,
        })
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.stalled.len() + self.paused.len() + self.claims.len()
    }

    pub fn serves(&self, partition: u8) -> bool {
        self.served >> partition & 1 == 1
    }

    pub fn serves_any(&self) -> bool {
        self.served != 0
    }

    pub fn set_served(&mut self, partition: u8, is_served: bool) {
        self.served = self.served & !(1 << partition) | u64::from(is_served) << partition;
        self.has_changed = true;
    }
}
