//! Starts a broker's threads, and stops them in order.

use std::fs::File;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_utils::sync::Parker;
use tokio::runtime::Handle;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::AbortHandle;

use super::gateway::{self, Partitions};
use super::shard::ShardThread;
use crate::auth::Verifier;
use crate::bridge::serve_calls;
use crate::cluster::{Node, Seat, Standing, boot_clock};
use crate::config::Config;
use crate::gateway::Surroundings;
use crate::history::{self, Recorder};
use crate::mesh::Topology;
use crate::mesh::store::Recovered;
use crate::observe::Lanes;
use crate::realm::Realms;
use crate::runtime::{self, Waker};
use crate::server::driver::{Channels, Clock, GatewayDriver, Peers, ShardCommand, StoreCommand};
use crate::server::error::Cause;
use crate::server::hub::{CurrentHub, Hub, PeerWaker};
use crate::server::listeners::OpenListeners;
use crate::server::premises::{Premises, lock};
use crate::server::reset;
use crate::store::{self, Opened, Store, StoreError};
use crate::time::wall_clock;

/// How long a stop waits for wills and queues to reach the clients that are still connected.
const DRAIN_TIME: Duration = Duration::from_secs(1);

/// A broker that is running. Dropping it stops it.
pub(crate) struct Broker {
    pub hub: Arc<Hub>,
    shards: Vec<JoinHandle<()>>,
    /// Or the gateway.
    store: Option<JoinHandle<Result<(), StoreError>>>,
    history: Option<history::Threads>,
    calls: AbortHandle,
    _reset_lock: Option<File>,
}

/// What a broker is started as.
pub(super) enum Role<'a> {
    Alone,
    Member(&'a Node, Seat),
    /// It refuses every client.
    Outside(&'a Node),
}

impl Broker {
    /// Bridges, webhooks and logins do their I/O on `tokio`.
    pub(super) fn start(
        premises: &Arc<Premises>,
        current: &CurrentHub,
        role: Role<'_>,
        tokio: &Handle,
    ) -> Result<Self, Cause> {
        // No reload may fall between two brokers.
        let _reloader = lock(&premises.reloader);
        let (Premises { started, cpus, backend, clock, .. }, settings) = (&**premises, premises.settings());
        let (node, seat) = match role {
            Role::Alone => (None, None),
            Role::Member(node, seat) => (Some(node), Some(seat)),
            Role::Outside(node) => (Some(node), None),
        };
        let (cluster, key) = (node.map(|node| node.roster.clone()), seat.as_ref().map(|seat| seat.key));
        let without_key = if node.is_some() { Realms::incomplete } else { Realms::new };
        let (backend, clock, realms) = (*backend, *clock, Arc::new(key.map_or_else(without_key, Realms::of_cluster)));
        let has_own_store = node.is_none() && started.persistence.enabled;
        let (opened, reset_lock) = has_own_store.then(|| open_own_store(premises, &realms)).transpose()?.unzip();
        let sockets = lock(&premises.listeners).for_new_shards(&settings)?;
        let config = Config { startup: started.clone(), ..Config::clone(&settings.config) };
        let lanes = cluster.as_ref().map_or_else(Lanes::default, |it| Lanes::of_node(it.number.clone(), cpus.len()));
        let open = || Recorder::open(&config, realms.clone(), lanes, clock.now());
        let recorder = started.history.enabled.then(open).transpose()?;
        let history = recorder.as_ref().map(history::Threads::start).transpose()?;
        let tap = recorder.as_ref().map(|recorder| recorder.tap.clone());
        let Peers { topology, shared_counters, shards, store } =
            Peers::build(cpus.len() as u16, &settings, &realms, opened, (tap, key), &clock, &mut rand::rng());

        let (wakers, parker) = (cpus.iter().map(|_| Waker::new()).collect::<Result<Vec<_>, _>>()?, Parker::new());
        let store_waker = topology.has_store.then(|| PeerWaker::Store(parker.unparker().clone()));
        let peer_wakers = wakers.iter().cloned().map(PeerWaker::Shard).chain(store_waker).collect();
        let (calls, called) = unbounded_channel();
        let hub = Arc::new(Hub {
            calls,
            channels: Channels::new(&topology, peer_wakers, started.runtime.mesh_capacity),
            verifier: Verifier::start(realms.clone(), wall_clock, tokio.clone())?,
            store_stats: store.as_ref().map(Store::stats).or_else(|| key.map(|_| Arc::default())),
            history: recorder,
            premises: premises.clone(),
            current: current.clone(),
            lease: seat.as_ref().map(|seat| seat.lease.clone()),
            cluster,
            shared_counters,
            realms,
            backend,
            clock,
        });
        *lock(current) = Arc::downgrade(&hub);
        let bridges = hub.channels.change_bridges(&settings, &hub.realms);
        let reporter = hub.clone();
        let report = move |shard, link, event| reporter.channels.post(shard, ShardCommand::Link(link, event));
        let calls = tokio.spawn(serve_calls(called, report)).abort_handle();
        hub.follow_keys(&settings);
        hub.show_host_gauges();
        let mut broker = Self {
            hub: hub.clone(),
            shards: Vec::new(),
            store: None,
            history,
            calls,
            _reset_lock: reset_lock.flatten(),
        };
        if let Some(store) = store {
            let hub = hub.clone();
            let run = move || super::store::run(&hub, store, &parker);
            broker.store = Some(thread::Builder::new().name("store".into()).spawn(run)?);
        } else if let Some((node, seat)) = node.zip(seat) {
            broker.store = Some(start_gateway(&hub, (node, seat), topology, parker)?);
        } else if let Some(node) = node {
            node.set_host(None);
        }
        for (index, ((shard, cpu), waker)) in shards.into_iter().zip(cpus.clone()).zip(wakers).enumerate() {
            let (hub, own_waker) = (hub.clone(), waker.clone());
            let make = move |_: &mut _| ShardThread::new(hub, index, shard, own_waker);
            broker.shards.push(runtime::spawn(format!("shard-{index}"), cpu, backend, waker, make)?);
        }
        // Until every shard knows what the bridges and webhooks want, a client's message could pass them by.
        bridges.wait();
        if hub.cluster.as_ref().is_some_and(|roster| roster.status().is_draining) {
            hub.channels.ask_all(|reply| ShardCommand::SetDrain(Some(0), reply));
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

    /// The rest of that, at once. The shards of a node whose lease is over send nothing more.
    pub(super) fn halt(&mut self) -> Result<(), StoreError> {
        let channels = &self.hub.channels;
        channels.post_to_all(|| ShardCommand::Stop);
        for thread in self.shards.drain(..) {
            let _ = thread.join();
        }
        channels.post_to_store(StoreCommand::Stop);
        let closed = self.store.take().and_then(|thread| thread.join().ok());
        self.history = None;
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

fn start_gateway(
    hub: &Arc<Hub>,
    (node, seat): (&Node, Seat),
    topology: Topology,
    parker: Parker,
) -> Result<JoinHandle<Result<(), StoreError>>, Cause> {
    let (me, roster, settings, waker) = (seat.me, node.roster.clone(), hub.settings(), gateway::waker(&parker));
    let (exchange, realms, counters) = (roster.exchange.clone(), hub.realms.clone(), hub.shared_counters.clone());
    let surroundings = Surroundings { me, exchange, waker, realms, counters };
    let stats = hub.store_stats.clone().unwrap_or_default();
    let driver = GatewayDriver::new((topology, surroundings), roster, settings, stats, hub.now());
    let (partitions, run) = Partitions::new(hub.clone(), seat, driver, parker);
    node.set_host(Some((me, partitions)));
    let run = move || {
        run();
        Ok(())
    };
    Ok(thread::Builder::new().name("gateway".into()).spawn(run)?)
}
