//! Starts a broker's threads, and stops them in order.

use std::fs::File;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_utils::sync::Parker;
use tokio::runtime::Handle;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::AbortHandle;

use super::shard::ShardThread;
use crate::auth::Verifier;
use crate::bridge::serve_calls;
use crate::cluster::{Offer, OwnStore, Promotion, Roster, Standing, Term, boot_clock};
use crate::config::Config;
use crate::history::{self, Recorder, Seat};
use crate::mesh::store::Recovered;
use crate::observe::Lanes;
use crate::realm::Realms;
use crate::runtime::{self, Waker};
use crate::server::driver::{Answers, Channels, Clock, Peers, Reply, ShardCommand, StoreCommand};
use crate::server::error::Cause;
use crate::server::hub::{CurrentHub, Hub, PeerWaker};
use crate::server::listeners::OpenListeners;
use crate::server::premises::{Premises, lock};
use crate::server::reset;
use crate::store::{self, Backup, Opened, Store, StoreError};
use crate::time::wall_clock;

/// How long a stop waits for wills and queues to reach the clients that are still connected.
const DRAIN_TIME: Duration = Duration::from_secs(1);

/// A broker that is running. Dropping it stops it.
pub(crate) struct Broker {
    pub hub: Arc<Hub>,
    shards: Vec<JoinHandle<()>>,
    store: Option<JoinHandle<Result<(), StoreError>>>,
    history: Option<history::Threads>,
    calls: AbortHandle,
    term: Option<Term>,
    _reset_lock: Option<File>,
}

/// What a broker is started as.
pub(super) enum Role {
    Alone,
    /// A node of a cluster, which owns the store if it has been offered that, and otherwise relays.
    Node(Arc<Roster>, Option<Offer>),
}

impl Broker {
    /// Bridges, webhooks and logins do their I/O on `tokio`.
    pub(super) fn start(
        premises: &Arc<Premises>,
        current: &CurrentHub,
        role: Role,
        tokio: &Handle,
    ) -> Result<Self, Cause> {
        // No reload may fall between two brokers.
        let _reloader = lock(&premises.reloader);
        let (Premises { started, cpus, backend, clock, .. }, settings) = (&**premises, premises.settings());
        let (backend, clock, realms) = (*backend, *clock, Arc::new(Realms::new()));
        let (mut reset_lock, mut term) = (None, None);
        let (opened, cluster) = match role {
            Role::Alone if started.persistence.enabled => {
                let opened;
                (opened, reset_lock) = open_own_store(premises, &realms)?;
                (Some(opened), None)
            }
            Role::Alone => (None, None),
            Role::Node(roster, None) => (None, Some(roster)),
            Role::Node(roster, Some(Offer { promotion: Promotion { standby, writer }, term: offered })) => {
                term = Some(offered);
                (Some(store::take_over(standby, writer, &realms, clock.now()).map_err(Cause::TakeOver)?), Some(roster))
            }
        };
        let sockets = lock(&premises.listeners).for_new_shards(&settings)?;
        let config = Config { startup: started.clone(), ..Config::clone(&settings.config) };
        let lanes = cluster.as_ref().map_or_else(Lanes::default, |it| Lanes::of_node(it.number.clone(), cpus.len()));
        let seat = Seat { lanes, lacks_realms: cluster.is_some() && term.is_none() };
        let open = || Recorder::open(&config, realms.clone(), seat, clock.now());
        let recorder = started.history.enabled.then(open).transpose()?;
        let history = recorder.as_ref().map(history::Threads::start).transpose()?;
        let tap = recorder.as_ref().map(|recorder| recorder.tap.clone());
        let Peers { topology, shared_counters, shards, store } =
            Peers::build(cpus.len() as u16, &settings, &realms, opened, tap, &clock, &mut rand::rng());

        let (wakers, parker) = (cpus.iter().map(|_| Waker::new()).collect::<Result<Vec<_>, _>>()?, Parker::new());
        let store_waker = store.is_some().then(|| PeerWaker::Store(parker.unparker().clone()));
        let peer_wakers = wakers.iter().cloned().map(PeerWaker::Shard).chain(store_waker).collect();
        let (calls, called) = unbounded_channel();
        let hub = Arc::new(Hub {
            calls,
            channels: Channels::new(&topology, peer_wakers, started.runtime.mesh_capacity),
            verifier: Verifier::start(realms.clone(), wall_clock, tokio.clone())?,
            store_stats: store.as_ref().map(Store::stats),
            history: recorder,
            premises: premises.clone(),
            current: current.clone(),
            lease: term.as_ref().map(|term| term.lease.clone()),
            cluster,
            shared_counters,
            realms,
            backend,
            clock,
        });
        *lock(current) = Arc::downgrade(&hub);
        let bridges = hub.has_sessions().then(|| hub.channels.change_bridges(&settings, &hub.realms));
        let reporter = hub.clone();
        let report = move |shard, link, event| reporter.channels.post(shard, ShardCommand::Link(link, event));
        let calls = tokio.spawn(serve_calls(called, report)).abort_handle();
        hub.follow_keys(&settings);
        hub.show_host_gauges();
        let mut broker =
            Self { hub: hub.clone(), shards: Vec::new(), store: None, history, calls, term, _reset_lock: reset_lock };
        if let Some(store) = store {
            let hub = hub.clone();
            let run = move || super::store::run(&hub, store, &parker);
            broker.store = Some(thread::Builder::new().name("store".into()).spawn(run)?);
        }
        for (index, ((shard, cpu), waker)) in shards.into_iter().zip(cpus.clone()).zip(wakers).enumerate() {
            let (hub, own_waker) = (hub.clone(), waker.clone());
            let make = move |_: &mut _| ShardThread::new(hub, index, shard, own_waker);
            broker.shards.push(runtime::spawn(format!("shard-{index}"), cpu, backend, waker, make)?);
        }
        // Until every shard knows what the bridges and webhooks want, a client's message could pass them by.
        bridges.map(Answers::wait);
        if hub.cluster.as_ref().is_some_and(|roster| roster.status().is_draining) {
            hub.channels.ask_all(|reply| ShardCommand::SetDrain(Some(0), reply));
        }
        if let Some(term) = &broker.term {
            term.begin(hub.clone());
        }
        hub.hand_out(sockets);
        Ok(broker)
    }

    /// Stops accepting, lets wills and queues drain, disconnects everyone, and closes the store and the history.
    pub fn stop(&mut self) -> Result<(), StoreError> {
        // Fewer run if the start failed halfway, and none if the broker has been stopped already.
        let (channels, running) = (&self.hub.channels, self.shards.len());
        if let Some(lease) = self.hub.lease.as_ref().filter(|lease| lease.standing(boot_clock()) != Standing::Sure) {
            lease.end("it was stopped while the engine did not answer");
            return self.halt().or(Ok(()));
        }
        channels.post_to_all(|| ShardCommand::Drain);
        lock(&self.hub.premises.listeners).clear();
        let deadline = Instant::now() + DRAIN_TIME;
        let is_quiet =
            || !channels.ask_all(ShardCommand::IsQuiet).wait().contains(&false) && channels.links.are_empty();
        // Twice, because a message can pass from a shard that has not been asked yet to one that has.
        while running == channels.shards() && !(is_quiet() && is_quiet()) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(2));
        }
        self.halt()
    }

    /// The rest of that, at once. The shards of an owner whose lease is over send nothing more.
    pub(super) fn halt(&mut self) -> Result<(), StoreError> {
        let channels = &self.hub.channels;
        channels.post_to_all(|| ShardCommand::Stop);
        for thread in self.shards.drain(..) {
            let _ = thread.join();
        }
        channels.post_to_store(StoreCommand::Stop);
        let closed = self.store.take().and_then(|thread| thread.join().ok());
        (self.history, self.term) = (None, None);
        closed.unwrap_or(Ok(()))
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if !self.shards.is_empty() || self.store.is_some() {
            let _ = self.stop();
        }
        self.calls.abort();
    }
}

/// With the lock of `persistence.reset_file`.
fn open_own_store(premises: &Premises, realms: &Realms) -> Result<((Opened, Recovered), Option<File>), Cause> {
    let (folder, settings, clock) = (&premises.started.persistence, premises.settings(), premises.clock);
    reset::open_store(folder, || {
        if store::awaits_import(folder) {
            // While Mosquitto still holds the ports, its file is out of date, and there is only one first start.
            OpenListeners::new(&premises.started, premises.cpus.len()).check(&settings)?;
        }
        store::import_at_first_start(&settings, clock.now())?;
        Ok(store::open(folder, settings.config.persistence.max_size, realms, clock.now())?)
    })
}

impl OwnStore for Arc<Hub> {
    fn used_bytes(&self) -> u64 {
        self.store_stats.as_ref().map_or(0, |stats| stats.used_bytes.get())
    }

    fn backup(&self) -> Result<Backup, StoreError> {
        let (reply, answer) = Reply::new();
        self.channels.post_to_store(StoreCommand::Backup(reply));
        // A store that has stopped leaves the question unanswered.
        while self.lease.as_ref().is_some_and(|lease| !lease.is_over(boot_clock())) {
            if let Ok(backup) = answer.recv_timeout(Duration::from_millis(100)) {
                return backup;
            }
        }
        Err(StoreError::Replaced(std::io::Error::other("its lease is over")))
    }
}
