//! A broker inside a program or a test.
//!
//! ```
//! use rusquitto::client::{Client, Options};
//! use rusquitto::embedded::{Broker, Settings};
//!
//! let broker = Broker::start(Settings::default().set("limits.max_qos", 1))?;
//! let client = Client::connect(Options::from_url(broker.url())?)?;
//! client.subscribe("ping")?;
//! client.publish("ping", "hello")?;
//! assert_eq!(client.messages().recv()?.payload, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! It takes no signal, reads no `RUSQUITTO__` variable and installs no logger: its log is the program's `tracing`
//! subscriber, if there is one. Any number can run in one process.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::{fmt, io};

use percent_encoding::{CONTROLS, percent_encode};

use crate::ServeError;
use crate::config::{Config, ConfigError, ListenAddress, Placement, Source};
use crate::runtime;
use crate::serve::{Running, Upkeep};
use crate::server::{Cause, POLL_INTERVAL, Reloader, Watcher, prepare};
use crate::shard;

/// The settings of `rusquitto serve`, given in code. Two kinds of default differ: every port is a free one, and there is
/// one shard, which is not pinned to a CPU.
///
/// They are checked by [`Broker::start`], which refuses those that concern the whole process: `server.user`,
/// `server.pid_file`, and all of `[logging]` but `connections`.
#[derive(Clone, Default)]
#[must_use]
pub struct Settings {
    toml: String,
    assignments: Vec<(String, String)>,
}

impl Settings {
    /// Starts from the text of a settings file. Paths in it are relative to the working directory.
    pub fn from_toml(toml: impl Into<String>) -> Self {
        Self { toml: toml.into(), assignments: Vec::new() }
    }

    /// Sets a dotted key as `--set KEY=VALUE` does, over the text and over earlier calls.
    pub fn set(mut self, key: &str, value: impl fmt::Display) -> Self {
        self.assignments.push((key.to_owned(), value.to_string()));
        self
    }
}

/// Leaves out the values, which may be secrets.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").finish_non_exhaustive()
    }
}

/// A place where a [`Broker`] takes MQTT clients.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listener {
    /// As in the log and the metrics.
    pub name: String,
    /// What a client on this machine connects to, such as `mqtt://127.0.0.1:40123` or `unix:///tmp/mqtt.sock`.
    pub url: String,
    /// What it is bound to, or `None` for a Unix socket.
    pub address: Option<SocketAddr>,
}

/// A running broker. Dropping it stops it as [`Self::stop`] does.
#[must_use = "a broker that is dropped stops"]
pub struct Broker {
    listeners: Vec<Listener>,
    http: Vec<SocketAddr>,
    supervisor: Option<Supervisor>,
}

struct Supervisor {
    /// Dropping it ends the thread, which stops the broker.
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Result<(), Cause>>,
}

impl Broker {
    /// Starts the broker's threads, and returns once clients can connect.
    pub fn start(settings: Settings) -> Result<Self, ServeError> {
        Self::try_start(settings).map_err(ServeError)
    }

    fn try_start(Settings { toml, assignments }: Settings) -> Result<Self, Cause> {
        let source = Source::in_code(toml, &assignments, set_defaults)?;
        let mut watcher = Watcher::new(source.with_memory_cap(runtime::memory_cap().map(|cap| cap.bytes)));
        let settings = watcher.load(|config| {
            refuse_process_settings(&config)?;
            prepare(config, None)
        })?;
        let started = settings.config.startup.clone();
        let reloader = Reloader::new(watcher, None, None, started);
        let mut running = Running::start(settings.into(), reloader)?;
        running.announce();
        let listeners = running.hub().settings().listeners.iter().flat_map(describe).collect();
        let http = running.http.clone();
        let (stop, stopped) = mpsc::channel();
        let supervise = move || {
            let mut upkeep = Upkeep::new();
            while stopped.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                running.follow_role()?;
                running.hub().reload_if_changed();
                upkeep.run(running.hub());
            }
            running.stop()
        };
        let thread = thread::Builder::new().name("broker".into()).spawn(supervise)?;
        Ok(Self { listeners, http, supervisor: Some(Supervisor { stop, thread }) })
    }

    /// The URL of the first listener, which by default is plain MQTT.
    pub fn url(&self) -> &str {
        &self.listeners[0].url
    }

    /// The port of the first listener that has one.
    pub fn port(&self) -> Option<u16> {
        self.listeners.iter().find_map(|listener| listener.address).map(|address| address.port())
    }

    /// Each address of each listener, in the order of the settings. By default they are plain MQTT and WebSocket.
    pub fn listeners(&self) -> &[Listener] {
        &self.listeners
    }

    /// Where the HTTP API and the metrics are served, with `http.enabled`.
    pub fn http_addresses(&self) -> &[SocketAddr] {
        &self.http
    }

    /// Stops as `rusquitto serve` does on SIGTERM, and returns once the ports and the store are closed. Clients that are
    /// still connected get up to a second to receive what is queued for them. It fails if the store's last commit does.
    pub fn stop(mut self) -> Result<(), ServeError> {
        self.join().map_err(ServeError)
    }

    fn join(&mut self) -> Result<(), Cause> {
        let Some(Supervisor { stop, thread }) = self.supervisor.take() else { return Ok(()) };
        drop(stop);
        thread.join().unwrap_or_else(|_| Err(io::Error::other("the broker's supervisor has panicked").into()))
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Err(cause) = self.join() {
            tracing::error!(error = format!("{cause:#}"), "the broker did not stop cleanly");
        }
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("listeners", &self.listeners).field("http", &self.http).finish_non_exhaustive()
    }
}

fn set_defaults(config: &mut Config) {
    let startup = &mut config.startup;
    (startup.server.port, startup.server.websocket_port) = (0, 0);
    (startup.tls.port, startup.tls.websocket_port, startup.http.port) = (0, 0, 0);
    (startup.runtime.cores, startup.runtime.placement) = (Some(1), Placement::Unbound);
}

fn refuse_process_settings(config: &Config) -> Result<(), ConfigError> {
    let (startup, usual) = (&config.startup, Config::default());
    if startup.server.user.is_some() || startup.server.pid_file.is_some() {
        let cause = "server.user and server.pid_file concern the whole process, which is not an embedded broker's";
        Err(ConfigError::new(cause, "remove them, and have the program see to that"))
    } else if startup.logging != usual.startup.logging || config.logging.level != usual.logging.level {
        let remedy = "remove all of [logging] but connections, and install a tracing subscriber in the program";
        Err(ConfigError::new("an embedded broker has no log of its own", remedy))
    } else {
        Ok(())
    }
}

fn describe(listener: &shard::Listener) -> Vec<Listener> {
    let (name, url) = (listener.name.to_string(), &listener.config.url);
    if let ListenAddress::Unix(path) = &url.address {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
        let url = format!("unix://{}", percent_encode(path.as_os_str().as_bytes(), &const { CONTROLS.add(b'%') }));
        return vec![Listener { name, url, address: None }];
    }
    let bound = listener.figures.addresses.get().into_iter().flatten().filter_map(|address| address.parse().ok());
    let describe = |address: SocketAddr| {
        let reachable = match address {
            SocketAddr::V4(it) if it.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, it.port()).into(),
            SocketAddr::V6(it) if it.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, it.port()).into(),
            _ => address,
        };
        Listener { name: name.clone(), url: format!("{}://{reachable}", url.scheme()), address: Some(address) }
    };
    bound.map(describe).collect()
}
