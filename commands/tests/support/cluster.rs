//! Real brokers as one cluster. Nothing here knows which node serves which client.
//!
//! ```ignore
//! let Some(mut cluster) = Cluster::start("") else { return };
//! let mut meter = Connect::new("meter").persistent().to(&cluster[0]).subscribed("cmd/#", 1);
//! cluster.stop(0, Signal::KILL);
//! cluster.wait_until_at_rest();
//! ```

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::Index;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::mqtt::{Client, Connect, tcp};
use super::process::PATIENCE;
use super::{Broker, Engine, Host, ReservedPort, SHARD_COUNTS, Setup, Signal, eventually};

pub const JOINED: &str = "joined the cluster";
pub const EVICTED: &str = "a node was evicted";
const MOVING: &str = "partitions begin to move";
const IN_PLACE: &str = "the partitions are in place";
pub const LEFT: &str = "a node has left";

/// `cluster[1]` is the running broker that is called `node-1`. Dropping it kills the nodes.
pub struct Cluster {
    nodes: Vec<Node>,
    /// The departures that the other nodes have yet to notice.
    awaited: Vec<Departure>,
    pub name: String,
    pub engine: Arc<Engine>,
}

/// Either `broker` or `stopped` is there.
struct Node {
    broker: Option<Broker>,
    stopped: Option<Setup>,
    is_frozen: bool,
    host: Host,
    /// Of plain MQTT, and the same after a restart.
    port: ReservedPort,
}

struct Departure {
    node: usize,
    witness: usize,
    /// How many of that node the witness had logged before.
    earlier: usize,
}

impl Cluster {
    /// Three nodes at rest, with 1, 4 and 1 shards, on the shared engine. `None` skips the test.
    #[track_caller]
    pub fn start(settings: &str) -> Option<Self> {
        Some(Self::on(Engine::shared()?).with_nodes(3, |_| Setup::new(settings)))
    }

    /// With no nodes yet.
    pub fn on(engine: Arc<Engine>) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test{}", COUNT.fetch_add(1, Ordering::Relaxed));
        Self { nodes: Vec::new(), awaited: Vec::new(), name, engine }
    }

    /// Adds nodes with 1 and 4 shards in turn, and waits until the cluster is at rest.
    #[track_caller]
    pub fn with_nodes(mut self, count: usize, setup: impl Fn(usize) -> Setup) -> Self {
        for index in self.nodes.len()..self.nodes.len() + count {
            self.add(self.member(setup(index)).shards(SHARD_COUNTS[index % 2]));
        }
        self.wait_until_at_rest();
        self
    }

    /// Makes `setup` that of the next node, with HTTP on. What is set later overrides this.
    pub fn member(&self, setup: Setup) -> Setup {
        let urls = |scheme: &str, addresses: Vec<_>| {
            Vec::from_iter(addresses.iter().map(|address| format!("{scheme}://{address}"))).join(",")
        };
        setup
            .set(&format!("cluster.nats={}", urls("nats", self.engine.addresses())))
            .set(&format!("cluster.monitor={}", urls("http", self.engine.monitors())))
            .set(&format!("cluster.replicas={}", self.engine.len()))
            .set(&format!("cluster.name={}", self.name))
            .set(&format!("cluster.node={}", name_of(self.nodes.len())))
            .set("cluster.partitions=5")
            .set("persistence.dir=data")
            .set("http.enabled=true")
    }

    /// Starts what [`Self::member`] has made, and returns its index once it listens.
    #[track_caller]
    pub fn add(&mut self, member: Setup) -> usize {
        self.add_on(Host::LOCAL, member)
    }

    #[track_caller]
    pub fn add_on(&mut self, host: Host, member: Setup) -> usize {
        let (port, address) = (ReservedPort::new(), host.address);
        let member = member.set(&format!("server.bind={address}")).set(&format!("http.bind={address}"));
        let stopped = Some(member.set(&format!("server.port={}", port.number)));
        self.nodes.push(Node { broker: None, stopped, is_frozen: false, host, port });
        self.start_again(self.nodes.len() - 1);
        self.nodes.len() - 1
    }

    /// The nodes that are neither stopped nor frozen.
    pub fn living(&self) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&it| self.nodes[it].broker.is_some() && !self.nodes[it].is_frozen).collect()
    }

    /// Of plain MQTT, whether the node runs or not.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.nodes.iter().map(|node| (node.host.address, node.port.number).into()).collect()
    }

    /// Until the living nodes have joined, have noticed who is gone, move no partition, are ready, and answer a
    /// CONNECT. That one has an empty client id and no login, so it may well be refused.
    #[track_caller]
    pub fn wait_until_at_rest(&self) {
        for &Departure { node, witness, earlier } in &self.awaited {
            eventually("a node's departure is noticed", || self.departures(node, witness) > earlier);
        }
        for index in self.living() {
            self[index].wait_for_log(JOINED);
            eventually("no partition moves", || {
                let log = self[index].log();
                log.rfind(MOVING) <= log.rfind(IN_PLACE)
            });
            let probe = || try_to_connect(self[index].address("mqtt"), &Connect::new(""));
            eventually("every node answers a CONNECT", || probe().is_some());
            eventually("every node is ready", || readiness(&self[index]).starts_with("HTTP/1.1 200"));
        }
    }

    /// Sends `signal` and waits for the exit, which has to be a clean one unless that is `KILL`.
    #[track_caller]
    pub fn stop(&mut self, index: usize, signal: Signal) {
        self.await_departure(index);
        let node = &mut self.nodes[index];
        node.stopped = Some(node.broker.take().expect("the node runs").stopped(signal));
        node.is_frozen = false;
    }

    /// Starts a stopped node, and returns once it listens.
    #[track_caller]
    pub fn start_again(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        let setup = node.stopped.take().expect("the node is stopped");
        node.broker = Some(node.host.within(|| setup.start()));
    }

    /// Overrides a setting of a stopped node.
    #[track_caller]
    pub fn set(&mut self, index: usize, assignment: &str) {
        let stopped = &mut self.nodes[index].stopped;
        *stopped = Some(stopped.take().expect("the node is stopped").set(assignment));
    }

    /// Stops a node, starts it again at once, and waits until the cluster is at rest.
    #[track_caller]
    pub fn restart(&mut self, index: usize, signal: Signal) {
        self.stop(index, signal);
        self.start_again(index);
        self.wait_until_at_rest();
    }

    /// Deletes all that a stopped node has stored.
    #[track_caller]
    pub fn wipe(&self, index: usize) {
        fs::remove_dir_all(self.nodes[index].stopped.as_ref().expect("the node is stopped").path("data")).unwrap();
    }

    /// The cluster comes to rest once it is evicted, so give the nodes a short `cluster.lease`.
    pub fn freeze(&mut self, index: usize) {
        self.await_departure(index);
        self[index].process.signal(Signal::STOP);
        self.nodes[index].is_frozen = true;
    }

    /// Wakes a node that has been evicted meanwhile, and returns once it has joined again.
    #[track_caller]
    pub fn thaw(&mut self, index: usize) {
        let joins = self[index].log().matches(JOINED).count();
        self[index].process.signal(Signal::CONT);
        self.nodes[index].is_frozen = false;
        self[index].process.stderr.wait_for_nth(JOINED, joins + 1);
    }

    fn await_departure(&mut self, node: usize) {
        self.awaited.retain(|it| it.witness != node);
        let living = self.living();
        for &witness in living.iter().filter(|&&it| it != node && living.contains(&node)) {
            self.awaited.push(Departure { node, witness, earlier: self.departures(node, witness) });
        }
    }

    /// A witness that has been out of the cluster itself has missed what happened meanwhile, so its return counts too.
    fn departures(&self, node: usize, witness: usize) -> usize {
        let is_departure =
            |line: &&str| (line.contains(EVICTED) || line.contains(LEFT)) && line.contains(&name_of(node));
        self[witness].log().lines().filter(|line| is_departure(line) || line.contains(JOINED)).count()
    }
}

impl Index<usize> for Cluster {
    type Output = Broker;

    #[track_caller]
    fn index(&self, index: usize) -> &Broker {
        self.nodes[index].broker.as_ref().expect("the node runs")
    }
}

/// The client with its CONNACK, whatever the code, or `None` if the node is not serving for now.
pub fn try_to_connect(address: SocketAddr, connect: &Connect) -> Option<Client> {
    let socket = TcpStream::connect(address).ok()?;
    socket.set_nodelay(true).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    connect.try_over(socket)
}

/// The whole reply to `/readyz`. A node whose role changes may cut it off.
pub fn readiness(node: &Broker) -> String {
    let (mut socket, mut reply) = (tcp(node.address("http")), String::new());
    let _ = socket.write_all(b"GET /readyz HTTP/1.1\r\nHost: node\r\nConnection: close\r\n\r\n");
    let _ = socket.read_to_string(&mut reply);
    reply
}

pub fn name_of(index: usize) -> String {
    format!("node-{index}")
}
