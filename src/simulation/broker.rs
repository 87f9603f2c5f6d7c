//! One life of the broker's process: its start, and which of its threads runs when.

use std::sync::Arc;

use rand::rngs::SmallRng;

use super::client::Client;
use super::faults::Faults;
use super::host::{Alarm, Channels, Round, ShardThread, StoreThread};
use crate::history::{Recorder, Replays};
use crate::mesh::Topology;
use crate::realm::Realms;
use crate::realm::{Realm, RealmId};
use crate::server::driver::Peers;
use crate::shard::{Settings, SharedCounters};
use crate::store::{Disk, Store, StoreStats, open_disk};
use crate::time::{Millis, NEVER, Time};

/// The realms of the users `ann`, `bob` and `eve`, after that of anonymous clients.
pub(super) const REALMS: [&str; 3] = ["default", "north", "south"];

pub(super) struct Broker {
    pub shard_threads: Vec<ShardThread>,
    pub channels: Channels,
    pub shared_counters: Arc<SharedCounters>,
    pub store_stats: Option<Arc<StoreStats>>,
    pub topology: Topology,
    /// In the order of [`REALMS`].
    pub realms: [Arc<Realm>; 3],
    pub all_realms: Arc<Realms>,
    /// In real files, if the settings turn it on.
    pub history: Option<(Arc<Recorder>, Replays)>,
    pub store: Option<StoreThread>,
}

impl Broker {
    pub fn start(shards: u16, settings: &Arc<Settings>, disk: &Disk, now: Time, random: &mut SmallRng) -> Self {
        let (all_realms, config) = (Arc::new(Realms::new()), &settings.config);
        // With ids that are not random, so that a seed repeats.
        let realms = [0, 1, 2].map(|index| all_realms.restore(RealmId(index as u64), REALMS[index], None));
        let opened =
            config.startup.persistence.enabled.then(|| open_disk(disk, &all_realms, now).expect("the store opens"));
        let open = || {
            (
                Recorder::open(config, all_realms.clone(), Default::default(), now).expect("the history opens"),
                Replays::default(),
            )
        };
        let history = config.startup.history.enabled.then(open);
        let tap = history.as_ref().map(|(recorder, _)| recorder.tap.clone());
        let Peers { topology, shared_counters, shards, store } =
            Peers::build(shards, settings, &all_realms, opened, (tap, None), &now, random);
        let alarms: Vec<_> = topology.peers().map(|_| Alarm::default()).collect();
        let store_stats = store.as_ref().map(Store::stats);
        let store = store.map(|store| StoreThread::new(store, alarms[shards.len()].clone()));
        let thread = |(index, shard)| ShardThread::new(index, shard, Alarm::clone(&alarms[index]), now);
        let shard_threads = shards.into_iter().enumerate().map(thread).collect();
        let channels = Channels::new(&topology, alarms, config.startup.runtime.mesh_capacity);
        channels.change_bridges(settings, &all_realms);
        Self { shard_threads, channels, shared_counters, store_stats, topology, realms, all_realms, history, store }
    }

    /// When a peer next wants a pass of its own accord.
    pub fn next_timer(&self) -> Millis {
        let shards = self.shard_threads.iter().filter(|thread| !thread.stopped).map(|thread| &thread.alarm);
        shards.chain(self.store.iter().map(|store| &store.alarm)).map(Alarm::due_at).min().unwrap_or(NEVER)
    }

    /// Whether a shard holds input back until a rate limit allows it.
    pub fn is_pacing(&self) -> bool {
        self.shard_threads.iter().any(|thread| thread.shard().next_pass() != NEVER)
    }

    pub fn has_stopped(&self) -> bool {
        self.shard_threads.iter().all(|thread| thread.stopped) && self.store.is_none()
    }

    /// Gives a pass to each peer that has something to do and is not held up. Says whether any had.
    pub fn round(&mut self, now: Time, clients: &mut [Client], faults: &mut Faults) -> bool {
        let round = &mut Round { now, peers: self.topology.peers().len(), channels: &self.channels, clients, faults };
        let mut busy = false;
        for (index, thread) in self.shard_threads.iter_mut().enumerate() {
            busy |= thread.check_logins(&self.all_realms, round);
            if thread.is_due(round) {
                busy = true;
                if !round.faults.holds_up(index) {
                    thread.pass(round);
                }
            }
        }
        if self.store.as_ref().is_some_and(|store| store.alarm.due_at() <= now.steady) {
            busy = true;
            if !round.faults.holds_up(self.shard_threads.len())
                && let Some(stopped) = self.store.take_if(|store| !store.pass(round))
            {
                stopped.close(round);
            }
        }
        if let Some((recorder, replays)) = &mut self.history {
            busy |= recorder.serve(replays, now.wall);
        }
        busy
    }

    /// Gives each shard passes until it has run the commands that were posted to it.
    pub fn run_commands(&mut self, now: Time, clients: &mut [Client], faults: &mut Faults) {
        let round = &mut Round { now, peers: self.topology.peers().len(), channels: &self.channels, clients, faults };
        for (index, thread) in self.shard_threads.iter_mut().enumerate() {
            while self.channels.has_commands(index) {
                thread.pass(round);
            }
        }
    }
}
