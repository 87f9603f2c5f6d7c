//! Real NATS servers with JetStream, for a cluster to run on.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use super::http::Response;
use super::turns::take_turn;
use super::{Host, Process, ReservedPort, Signal, eventually, skip_for_want_of};

const PROGRAM: &str = "nats-server";
const OLDEST_VERSION: [u32; 3] = [2, 10, 27];
/// The streams of a test that is over still cost heartbeats.
const MOST_SHARERS: usize = 6;
/// Between two servers: a pool of three, and one for the system account.
const ROUTES_PER_PEER: usize = 4;
/// The leader hears from each server every second.
const HEARD_WITHIN: Duration = Duration::from_secs(3);
const MUTE_AFTER: Duration = Duration::from_secs(12);

pub const SYNCING: &str = "jetstream { store_dir: store, sync_interval: always }";

/// Dropping it kills the servers.
pub struct Engine {
    servers: Vec<Server>,
}

struct Server {
    process: Mutex<Option<Process>>,
    program: &'static str,
    host: Host,
    clients: ReservedPort,
    routes: ReservedPort,
    monitor: ReservedPort,
    dir: TempDir,
}

impl Engine {
    /// Three servers that other tests use too, so they must come to no harm. `None` skips the test.
    pub fn shared() -> Option<Arc<Self>> {
        static SHARED: Mutex<(Weak<Engine>, usize)> = Mutex::new((Weak::new(), 0));
        take_turn();
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        match shared.0.upgrade().filter(|_| shared.1 < MOST_SHARERS) {
            Some(engine) => {
                shared.1 += 1;
                Some(engine)
            }
            None => Self::own().inspect(|engine| *shared = (Arc::downgrade(engine), 1)),
        }
    }

    /// Three servers for this test alone.
    pub fn own() -> Option<Arc<Self>> {
        Self::is_installed().then(|| Self::on(&[Host::LOCAL; 3]))
    }

    pub fn on(hosts: &[Host]) -> Arc<Self> {
        Self::of(PROGRAM, hosts, SYNCING, &[])
    }

    /// One server with this configuration, and these files beside it.
    pub fn single(configuration: &str, files: &[(&str, &str)]) -> Option<Arc<Self>> {
        Self::is_installed().then(|| Self::of(PROGRAM, &[Host::LOCAL], configuration, files))
    }

    pub fn is_installed() -> bool {
        // It prints `nats-server: v2.10.27`.
        let printed = Command::new(PROGRAM).arg("--version").output().map(|it| it.stdout).unwrap_or_default();
        let numbers = printed.split(|it| !it.is_ascii_digit()).filter_map(|it| str::from_utf8(it).ok()?.parse().ok());
        let is_recent = numbers.take(3).collect::<Vec<u32>>()[..] >= OLDEST_VERSION[..];
        if !is_recent {
            skip_for_want_of("nats-server 2.10.27 or later");
        }
        is_recent
    }

    pub fn of(program: &'static str, hosts: &[Host], configuration: &str, files: &[(&str, &str)]) -> Arc<Self> {
        take_turn();
        let server = |host: &Host| {
            let [clients, routes, monitor] = [(); 3].map(|()| ReservedPort::new());
            let (host, dir) = (host.clone(), TempDir::new().unwrap());
            Server { process: Mutex::default(), program, host, clients, routes, monitor, dir }
        };
        let count = hosts.len();
        let engine = Self { servers: hosts.iter().map(server).collect() };
        for (index, server) in engine.servers.iter().enumerate() {
            let (clients, monitor) = (server.address(&server.clients), server.address(&server.monitor));
            let mut text =
                format!("server_name: {}\nlisten: {clients}\nhttp: {monitor}\n{configuration}\n", name_of(index));
            if count > 1 {
                let routes =
                    Vec::from_iter(engine.servers.iter().map(|it| format!("nats://{}", it.address(&it.routes))));
                text +=
                    &format!("cluster {{ name: e, listen: {}, routes: {routes:?} }}\n", server.address(&server.routes));
            }
            for (name, content) in [("nats.conf", text.as_str())].iter().chain(files) {
                fs::write(server.dir.path().join(name), content).unwrap();
            }
            engine.start(index);
        }
        if count > 1 {
            engine.wait_until_whole();
        }
        Arc::new(engine)
    }

    pub fn len(&self) -> usize {
        self.servers.len()
    }

    /// Where each server takes clients.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.servers.iter().map(|server| server.address(&server.clients)).collect()
    }

    pub fn monitors(&self) -> Vec<SocketAddr> {
        self.servers.iter().map(|server| server.address(&server.monitor)).collect()
    }

    /// Starts a server that is not running, on what it has stored.
    #[track_caller]
    pub fn start(&self, index: usize) {
        let server = &self.servers[index];
        let mut command = Command::new(server.program);
        // With one thread it hardly ever starts mute, as `wait_until_whole` describes.
        command.current_dir(&server.dir).args(["-c", "nats.conf"]).env("GOMAXPROCS", "1");
        let process = server.host.within(|| Process::spawn(&mut command));
        process.stderr.wait_for("Server is ready");
        assert!(server.process.lock().unwrap().replace(process).is_none(), "server {index} was running");
    }

    pub fn kill(&self, index: usize) {
        self.servers[index].process.lock().unwrap().take().expect("the server runs");
    }

    pub fn freeze(&self, index: usize) {
        self.signal(index, Signal::STOP);
    }

    pub fn thaw(&self, index: usize) {
        self.signal(index, Signal::CONT);
    }

    fn signal(&self, index: usize, signal: Signal) {
        self.servers[index].process.lock().unwrap().as_ref().expect("the server runs").signal(signal);
    }

    /// Until every server has its routes, is heard by the leader and has caught up on every stream.
    ///
    /// A server of 2.10 can start mute: it starts the sender of its Raft messages before it has stored the account that
    /// this needs. It then follows the leader and looks healthy, but is never heard. Only a restart mends that.
    #[track_caller]
    pub fn wait_until_whole(&self) {
        for index in 0..self.len() {
            let mut heard_of_at = Instant::now();
            eventually("the leader hears every server", || match self.is_heard(index) {
                Some(true) => true,
                Some(false) if heard_of_at.elapsed() < MUTE_AFTER => false,
                is_heard => {
                    if is_heard.is_some() {
                        println!("{} is not heard, and is restarted", name_of(index));
                        self.kill(index);
                        self.start(index);
                    }
                    heard_of_at = Instant::now();
                    false
                }
            });
        }
        for index in 0..self.len() {
            let routes = ROUTES_PER_PEER * (self.len() - 1);
            eventually("a server has all its routes", || self.report(index, "/routez")["num_routes"] == routes);
            eventually("a server is healthy", || self.report(index, "/healthz")["status"] == "ok");
        }
    }

    /// `None` while there is no leader.
    fn is_heard(&self, index: usize) -> Option<bool> {
        let groups = Vec::from_iter((0..self.len()).map(|it| self.report(it, "/jsz")["meta_cluster"].take()));
        // A server that has been cut off may still take itself for the leader.
        let followers = |leader| groups.iter().filter(|group| group["leader"] == name_of(leader)).count();
        let leader =
            (0..self.len()).find(|&it| 2 * followers(it) > self.len() && groups[it]["leader"] == name_of(it))?;
        let group = &groups[leader];
        let is_recent = |nanoseconds: u64| (1..HEARD_WITHIN.as_nanos()).contains(&nanoseconds.into());
        let is_heard = |it: &Value| it["name"] == name_of(index) && it["active"].as_u64().is_some_and(is_recent);
        Some(leader == index || group["replicas"].as_array().is_some_and(|all| all.iter().any(is_heard)))
    }

    /// What one server knows of each stream.
    pub fn streams(&self, index: usize) -> Vec<Value> {
        let streams = self.report(index, "/jsz?streams=true")["account_details"][0]["stream_detail"].take();
        serde_json::from_value(streams).unwrap_or_default()
    }

    /// The server that leads the most streams.
    pub fn busiest(&self) -> usize {
        let led =
            |&index: &usize| self.streams(index).iter().filter(|it| it["cluster"]["leader"] == name_of(index)).count();
        (0..self.len()).max_by_key(led).unwrap()
    }

    /// A page of a server's monitoring port.
    #[track_caller]
    fn report(&self, index: usize, path: &str) -> Value {
        let response = Response::to(self.monitors()[index], format!("GET {path} HTTP/1.0\r\n\r\n"));
        serde_json::from_str(&response.body).unwrap()
    }
}

impl Server {
    fn address(&self, port: &ReservedPort) -> SocketAddr {
        (self.host.address, port.number).into()
    }
}

fn name_of(index: usize) -> String {
    format!("server-{index}")
}
