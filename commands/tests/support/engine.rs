//! Real NATS servers with JetStream, for a cluster to run on.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde_json::Value;
use tempfile::TempDir;

use super::http::Response;
use super::{Process, ReservedPort, Signal, eventually, run, skip_for_want_of};

const OLDEST_VERSION: [u32; 3] = [2, 10, 27];
/// The streams of a test that is over still cost heartbeats.
const MOST_SHARERS: usize = 6;
/// Between two servers: a pool of three, and one for the system account.
const ROUTES_PER_PEER: usize = 4;

pub const SYNCING: &str = "jetstream { store_dir: store, sync_interval: always }";

/// Dropping it kills the servers.
pub struct Engine {
    servers: Vec<Server>,
}

struct Server {
    process: Mutex<Option<Process>>,
    program: PathBuf,
    clients: ReservedPort,
    routes: ReservedPort,
    monitor: ReservedPort,
    dir: TempDir,
}

impl Engine {
    /// Three servers that other tests use too, so they must come to no harm. `None` skips the test.
    pub fn shared() -> Option<Arc<Self>> {
        static SHARED: Mutex<(Weak<Engine>, usize)> = Mutex::new((Weak::new(), 0));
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
        Self::is_installed().then(|| Self::of("nats-server".into(), 3, SYNCING, &[]))
    }

    /// One server with this configuration, and these files beside it.
    pub fn single(configuration: &str, files: &[(&str, &str)]) -> Option<Arc<Self>> {
        Self::is_installed().then(|| Self::of("nats-server".into(), 1, configuration, files))
    }

    pub fn is_installed() -> bool {
        let program = "nats-server 2.10.27 or later";
        let is_there = Command::new("nats-server").arg("--version").output().is_ok();
        let is_recent = is_there && version_of("nats-server".into())[..] >= OLDEST_VERSION[..];
        if !is_recent {
            skip_for_want_of(program);
        }
        is_recent
    }

    pub fn of(program: PathBuf, count: usize, configuration: &str, files: &[(&str, &str)]) -> Arc<Self> {
        let server = |_| {
            let [clients, routes, monitor] = [(); 3].map(|()| ReservedPort::new());
            let (program, dir) = (program.clone(), TempDir::new().unwrap());
            Server { process: Mutex::default(), program, clients, routes, monitor, dir }
        };
        let engine = Self { servers: (0..count).map(server).collect() };
        for (index, server) in engine.servers.iter().enumerate() {
            let (clients, monitor) = (server.address(&server.clients), server.address(&server.monitor));
            let mut text = format!("server_name: s{index}\nlisten: {clients}\nhttp: {monitor}\n{configuration}\n");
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
        let process = Process::spawn(Command::new(&server.program).current_dir(&server.dir).args(["-c", "nats.conf"]));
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

    /// Until every server has its routes, knows the leader and has caught up on every stream.
    #[track_caller]
    pub fn wait_until_whole(&self) {
        for index in 0..self.len() {
            let routes = ROUTES_PER_PEER * (self.len() - 1);
            eventually("a server has all its routes", || self.report(index, "/routez")["num_routes"] == routes);
            eventually("a server is healthy", || self.report(index, "/healthz")["status"] == "ok");
        }
    }

    /// A page of a server's monitoring port.
    #[track_caller]
    pub fn report(&self, index: usize, path: &str) -> Value {
        let response = Response::to(self.monitors()[index], format!("GET {path} HTTP/1.0\r\n\r\n"));
        serde_json::from_str(&response.body).unwrap()
    }
}

impl Server {
    fn address(&self, port: &ReservedPort) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, port.number).into()
    }
}

/// From `nats-server: v2.10.27`.
pub fn version_of(program: PathBuf) -> Vec<u32> {
    let text = run(Command::new(program).arg("--version")).stdout;
    text.split(|it: char| !it.is_ascii_digit()).filter_map(|number| number.parse().ok()).take(3).collect()
}
