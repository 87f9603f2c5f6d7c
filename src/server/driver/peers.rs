//! Builds the shards and the store of one broker, and gives the shards what the store has recovered.

use std::sync::Arc;

use rand::{Rng, RngExt};
use tracing::info;

use super::host::Clock;
use crate::mesh::store::Recovered;
use crate::mesh::{PeerId, Topology};
use crate::observe::Tap;
use crate::realm::{ClusterKey, Realms};
use crate::shard::{Settings, Shard, SharedCounters};
use crate::store::{Opened, Store};

/// Ready for their drivers. None has run a pass.
pub(crate) struct Peers {
    pub topology: Topology,
    pub shared_counters: Arc<SharedCounters>,
    pub shards: Vec<Shard>,
    pub store: Option<Store>,
}

impl Peers {
    /// Hash keys and assigned client ids come from `random`, so outside a test it has to be unpredictable.
    /// A member of a cluster has no store of its own, and its gateway is to take that seat.
    pub fn build(
        shard_count: u16,
        settings: &Arc<Settings>,
        realms: &Realms,
        opened: Option<(Opened, Recovered)>,
        (tap, cluster): (Option<Arc<Tap>>, Option<ClusterKey>),
        clock: &impl Clock,
        random: &mut impl Rng,
    ) -> Self {
        let (opened, recovered) = opened.unzip();
        let recovered = recovered.unwrap_or_default();
        let topology = Topology::new(
            shard_count,
            opened.is_some() || cluster.is_some(),
            random.random(),
            recovered.retained.len() as u64,
        );
        let topology = Topology { strategy: settings.config.startup.groups.strategy, tap, cluster, ..topology };
        let shared_counters = SharedCounters::new(&topology, realms.default_realm());
        let mut store = opened.map(|opened| opened.start(topology.clone(), settings.config.clone()));
        if let Some(store) = &mut store {
            store.handle_rules(settings.rules.clone());
        }
        let mut shards = Vec::new();
        for me in (0..shard_count).map(PeerId) {
            let (counters, seed) = (shared_counters.clone(), random.random());
            let mut shard = Shard::new(me, topology.clone(), settings.clone(), counters, seed, clock.now());
            if let Some(store) = &mut store {
                store.introduce(&mut shard, &recovered);
            }
            shards.push(shard);
        }
        if store.is_some() {
            let (sessions, retained, wills) =
                (recovered.sessions.len(), recovered.retained.len(), recovered.wills.len());
            info!(dir = %settings.config.startup.persistence.dir.display(), sessions, retained, wills, "opened the store");
        }
        Self { topology, shared_counters, shards, store }
    }
}
