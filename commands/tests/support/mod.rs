//! What the end-to-end tests share.

mod broker;
pub mod cluster;
pub mod engine;
pub mod http;
mod mosquitto;
pub mod mqtt;
mod network;
pub mod pki;
mod process;
mod turns;

use std::env;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;

pub use broker::{Broker, Setup};
pub use cluster::Cluster;
pub use engine::Engine;
pub use http::eventually;
pub use mosquitto::Mosquitto;
pub use network::Host;
pub use process::{Finished, Process, run, run_with_input};
pub use rustix::process::Signal;
use socket2::{Domain, Socket, Type};

/// The shard counts that a test of the broker should pass with.
pub const SHARD_COUNTS: [usize; 2] = [1, 4];

/// The real binary, shielded from the developer's own variables and profiles. `RUSQUITTO__RUNTIME__IO` is let
/// through, so that the whole suite can run on either back end, and `RUSQUITTO_BINARY` is the absolute path of another
/// build to test.
pub fn rusquitto() -> Command {
    let mut command = Command::new(env::var_os("RUSQUITTO_BINARY").unwrap_or(env!("CARGO_BIN_EXE_rusquitto").into()));
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        let ours = text.starts_with("RUSQUITTO_") && text != "RUSQUITTO__RUNTIME__IO";
        if ours || text == "RUST_LOG" || text == "CLICOLOR_FORCE" {
            command.env_remove(&name);
        }
    }
    command.env("RUSQUITTO_PROFILE", "none");
    command
}

/// A port that nothing listens on, for now.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A free port that stays so, for a server that is restarted. Linux gives a port that is bound to nobody who asks for
/// any, and still lets a server listen there.
pub struct ReservedPort {
    pub number: u16,
    _bound: Socket,
}

impl ReservedPort {
    pub fn new() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        socket.set_reuse_address(true).unwrap();
        Self { number: socket.local_addr().unwrap().as_socket().unwrap().port(), _bound: socket }
    }
}

/// Whether an outside program is installed: `if !require("nginx") { return; }`. Under CI it has to be.
#[must_use]
pub fn require(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    if env::split_paths(&path).any(|dir| Path::is_file(&dir.join(program))) {
        return true;
    }
    skip_for_want_of(program);
    false
}

#[expect(clippy::explicit_write, reason = "`eprintln!` would be captured, and hidden because the test passes")]
pub fn skip_for_want_of(program: &str) {
    assert!(env::var_os("CI").is_none(), "{program} is not installed, and CI must skip nothing");
    let test = std::thread::current();
    writeln!(io::stderr(), "skipped {}: {program} is not installed", test.name().unwrap_or("a test")).unwrap();
}

/// Runs `test` against a fresh broker with each of the shard counts.
#[track_caller]
pub fn with_brokers(settings: &str, test: impl Fn(&Broker)) {
    for shards in SHARD_COUNTS {
        test(&Broker::start(settings, shards));
    }
}
