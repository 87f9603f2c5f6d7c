//! The nodes of a cluster and their clients on virtual time, and what may befall a node.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::engine::Engine;
use super::process::{Launch, Process};
use crate::realm::ClusterKey;
use crate::shard::Settings;
use crate::simulation::client::{Client, Event};
use crate::simulation::faults::Faults;
use crate::simulation::marks::Marks;
use crate::simulation::wire::{Connect, Publish};
use crate::simulation::world::let_clients_read;
use crate::simulation::world::settings;
use crate::store::Disk;
use crate::time::{Millis, Time};

const BOOT: Time = Time { steady: 1000, wall: 1_800_000_000_000 };

/// Nodes and connections go by their numbers.
pub(super) struct Cluster {
    pub engine: Engine,
    pub key: ClusterKey,
    pub now: Time,
    pub faults: Faults,
    pub nodes: Vec<Node>,
    pub clients: Vec<Client>,
    /// The clients that may still see something.
    live: Vec<usize>,
    settings: Arc<Settings>,
}

pub(super) struct Node {
    pub process: Option<Process>,
    disks: Vec<Disk>,
}

impl Cluster {
    /// It has no node yet, and nothing in it fails.
    pub fn new(seed: u64, partitions: u8, assignments: &[&str]) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let (engine, key) =
            (Engine::new(random.random(), BOOT.steady), ClusterKey { secret: random.random(), partitions });
        let faults = Faults { random, lags: vec![0.0], fragmenting: 0.0, stuck: 0, marks: Marks::default() };
        let settings = settings(&[&["persistence.enabled=true"], assignments].concat());
        Self { engine, key, now: BOOT, faults, nodes: Vec::new(), clients: Vec::new(), live: Vec::new(), settings }
    }

    /// Starts a node that is down, or with the next number a new one.
    pub fn start(&mut self, node: usize, shards: u16) {
        if node == self.nodes.len() {
            self.nodes.push(Node { process: None, disks: Vec::new() });
            self.wipe(node);
        }
        let (engine, settings, disks) = (&self.engine, &self.settings, &self.nodes[node].disks);
        let process = Process::start(Launch { node, engine, key: self.key, shards, settings, disks }, self.now);
        assert!(self.nodes[node].process.replace(process).is_none(), "it runs already");
    }

    /// Gives a node that is down new disks.
    pub fn wipe(&mut self, node: usize) {
        self.nodes[node].disks = self.key.all_partitions().map(|_| Disk::default()).collect();
    }

    /// Each write that is not synced has this chance to survive.
    pub fn kill(&mut self, node: usize, survival: f64) {
        let Node { process, disks } = &mut self.nodes[node];
        for disk in disks {
            disk.cut_power_keeping(|| self.faults.random.random_bool(survival));
        }
        if let Some(mut process) = process.take() {
            process.halt(&mut self.clients);
        }
        self.engine.state().listeners.remove(&node);
    }

    pub fn process(&mut self, node: usize) -> &mut Process {
        self.nodes[node].process.as_mut().expect("it runs")
    }

    pub fn running(&self) -> impl Iterator<Item = (usize, &Process)> {
        self.nodes.iter().enumerate().filter_map(|(index, node)| Some((index, node.process.as_ref()?)))
    }

    /// Whether all nodes that run are ready, know of each other alone, and agree on where the partitions are served.
    pub fn is_whole(&self) -> bool {
        let Some((_, first)) = self.running().next() else { return false };
        let members = Vec::from_iter(self.running().filter_map(|(_, it)| Some(it.broker.as_ref()?.seat.me)));
        let is_settled = |process: &Process| {
            let known =
                Vec::from_iter(process.roster.nodes(self.now.steady).into_iter().filter_map(|it| it.incarnation));
            let routes = process.roster.routes();
            process.broker.is_some()
                && known.len() == members.len()
                && known.iter().all(|it| members.contains(it))
                && process.roster.why_not_ready(self.now.steady).is_none()
                && !process.is_stopping()
                && routes.iter().all(Option::is_some)
                && routes == first.roster.routes()
        };
        self.running().all(|(_, process)| is_settled(process))
    }

    /// Gives everything that can move one chance to. Says whether there was anything.
    pub fn round(&mut self) -> bool {
        let mut busy = false;
        for node in 0..self.nodes.len() {
            let Some(process) = &mut self.nodes[node].process else { continue };
            let _span = tracing::error_span!("node", node, at = self.now.steady).entered();
            busy |= process.round(self.now, &mut self.clients, &mut self.faults);
            if process.has_stopped() {
                self.kill(node, 1.0);
            }
        }
        busy |= let_clients_read(&mut self.live, &mut self.clients, &mut self.faults);
        busy
    }

    /// Runs until nothing more can happen at this instant.
    pub fn settle(&mut self) {
        assert!((0..50_000).any(|_| !self.round()), "the cluster does not come to rest");
    }

    /// Moves the clocks to the next timer, but by no more than `most`.
    pub fn leap(&mut self, most: Millis) {
        let now = self.now.steady;
        let millis = self.running().map(|(_, it)| it.next_timer(now) - now).fold(most, Millis::min);
        self.now = Time { steady: now + millis, wall: self.now.wall + millis };
        self.engine.state().advance_to(self.now.steady);
    }

    pub fn wait(&mut self, millis: Millis) {
        let end = self.now.steady + millis;
        self.settle();
        while self.now.steady < end {
            self.leap(end - self.now.steady);
            self.settle();
        }
    }

    /// Waits until `done`, and says how long that took.
    #[track_caller]
    pub fn wait_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) -> Millis {
        let start = self.now.steady;
        self.settle();
        while !done(self) {
            assert!(self.now.steady - start < 60_000, "it has not happened after a minute");
            self.leap(100);
            self.settle();
        }
        self.now.steady - start
    }

    /// Writes a CONNECT to a node. The client gives up its `last` connection, without closing it, and brings its session.
    pub fn send_connect(&mut self, node: usize, connect: Connect, last: Option<usize>) -> usize {
        let (index, mut client) = (self.clients.len(), Client::default());
        if let Some(last) = last.map(|last| &mut self.clients[last]) {
            (client.session, last.ignores_input) = (std::mem::take(&mut last.session), true);
        }
        client.write(&connect.encode());
        (client.connect, client.socket.window) = (connect, 64 << 10);
        match self.nodes[node].process.as_mut().filter(|it| it.takes_clients()).and_then(|it| it.broker.as_mut()) {
            Some(broker) => {
                let shard = self.faults.random.random_range(0..broker.shards.len());
                broker.shards[shard].connect(index);
                broker.clients.push(index);
            }
            None => client.socket.closed = true,
        }
        self.clients.push(client);
        self.live.push(index);
        index
    }

    #[track_caller]
    pub fn connect(&mut self, node: usize, connect: Connect) -> usize {
        let client = self.send_connect(node, connect, None);
        self.wait_until(|cluster| !cluster.clients[client].events.is_empty());
        let event = self.clients[client].events.remove(0);
        assert!(matches!(event, Event::Connected { .. }), "{event:?} in place of a CONNACK");
        client
    }

    /// Connects and subscribes.
    #[track_caller]
    pub fn subscriber(&mut self, node: usize, connect: Connect, filter: &str, options: u8) -> usize {
        let client = self.connect(node, connect);
        self.clients[client].subscribe(filter, options, 0);
        self.wait_until(|it| it.clients[client].events.iter().any(|event| matches!(event, Event::Confirmed(..))));
        client
    }

    /// All messages that have come.
    pub fn received(&self, client: usize) -> impl Iterator<Item = &Publish> {
        self.clients[client].events.iter().filter_map(|it| if let Event::Message(it) = it { Some(it) } else { None })
    }

    /// Every client has left and every session has ended, so nothing but so many retained messages may remain.
    pub fn assert_empty(&mut self, retained: u64) {
        for process in self.nodes.iter_mut().filter_map(|node| node.process.as_mut()) {
            process.stores().for_each(|store| store.driver.store().assert_empty());
            let broker = process.broker.as_mut().expect("it is a member");
            broker.gateway.as_mut().expect("it runs").gateway().assert_empty();
            broker.shards.iter().for_each(|thread| thread.shard().assert_empty(retained));
        }
    }
}
