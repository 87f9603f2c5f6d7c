//! The keys that only a restart applies. Port 0 means any free port.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use crate::config::parse::cluster_values::*;
use crate::config::parse::remote_values::{HttpUrl, name};
use crate::config::parse::sections;
use crate::config::parse::values::*;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// Declares sections, and [`Startup`] with a field for each, named after its table.
macro_rules! startup {
    ($(
        $table:ident: struct $name:ident in $header:literal {
            $($(#[$doc:meta])* $key:ident: $type:ty = $default:expr => $read:expr,)*
        }
    )*) => {
        sections! { $(struct $name in $header { $($(#[$doc])* $key: $type = $default => $read,)* })* }

        /// What is read once, when the broker starts.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub(crate) struct Startup {
            $(pub $table: $name,)*
        }

        impl Startup {
            fn changed_keys(&self, new: &Self) -> Vec<&'static str> {
                let mut keys = Vec::new();
                $($(if self.$table.$key != new.$table.$key {
                    keys.push(concat!(stringify!($table), ".", stringify!($key)));
                })*)*
                keys
            }
        }
    };
}

startup! {
    server: struct PlainListeners in "[server]" {
        /// Never empty, here and below.
        bind: Vec<IpAddr> = vec![LOOPBACK] => addresses,
        tcp: bool = true => flag,
        port: u16 = 1883 => port,
        websocket: bool = true => flag,
        websocket_port: u16 = 1884 => port,
        listen_backlog: i32 = 4096 => |node| number(node, 1..=i32::MAX),
        proxy_protocol: bool = false => flag,
        /// Whom to run as, when started as root.
        user: Option<String> = None => text,
        pid_file: Option<PathBuf> = None => path,
    }

    tls: struct TlsListeners in "[tls]" {
        enabled: bool = false => flag,
        /// `server.bind` unless the key is given.
        bind: Vec<IpAddr> = vec![LOOPBACK] => addresses,
        port: u16 = 8883 => port,
        websocket: bool = true => flag,
        websocket_port: u16 = 8884 => port,
    }

    runtime: struct Runtime in "[runtime]" {
        /// At least 1. `None` is as many as the affinity mask and the cgroup allow.
        cores: Option<usize> = None => |node| number(node, 0..=256_usize).map(|cores| (cores > 0).then_some(cores)),
        placement: Placement = Placement::MaxSpread => |node| choice(node, PLACEMENTS),
        mesh_capacity: usize = 1024 => |node| number(node, 1..=65_536_usize),
        io: Io = Io::Auto => |node| choice(node, BACKENDS),
    }

    logging: struct LogOutputs in "[logging]" {
        enable_terminal: bool = true => flag,
        stdout: bool = false => flag,
        /// One file, which something else rotates.
        path: Option<PathBuf> = None => path,
        /// The facility's number.
        syslog: Option<u8> = None => |node| choice(node, FACILITIES),
        format: LogFormat = LogFormat::Pretty => |node| choice(node, FORMATS),
        dir: Option<PathBuf> = None => path,
        /// A name within `dir`, as is `error_file`.
        file: String = "rusquitto.log".into() => file_name,
        error_file: String = "rusquitto.error.log".into() => file_name,
        /// How many daily files of each name are kept. `None` keeps all.
        max_files: Option<u64> = Some(14) => count,
    }

    persistence: struct StoreFolder in "[persistence]" {
        enabled: bool = false => flag,
        dir: PathBuf = "data".into() => path,
        /// A mosquitto.db that a new store starts from. It need not exist.
        import: Option<PathBuf> = None => path,
        /// An empty file that is made with the store. If it is deleted, the next start has a new store.
        reset_file: Option<PathBuf> = None => path,
    }

    groups: struct GroupDealing in "[groups]" {
        strategy: Strategy = Strategy::RoundRobin => |node| choice(node, STRATEGIES),
    }

    history: struct HistoryFolder in "[history]" {
        enabled: bool = false => flag,
        dir: PathBuf = "history".into() => path,
    }

    http: struct HttpListener in "[http]" {
        enabled: bool = false => flag,
        bind: Vec<IpAddr> = vec![LOOPBACK] => addresses,
        port: u16 = 8083 => port,
        tls: bool = false => flag,
    }

    cluster: struct Cluster in "[cluster]" {
        /// Empty without a cluster.
        nats: Vec<NatsUrl> = Vec::new() => nats_urls,
        name: String = "rusquitto".into() => cluster_name,
        /// `None` is the host's name, with a number if another node has that.
        node: Option<String> = None => name,
        replicas: usize = 3 => |node| number(node, 1..=5_usize),
        partitions: u8 = 12 => |node| number(node, 1..=60_u8),
        lease: Duration = Duration::from_secs(20) => lease,
        credentials_file: Option<PathBuf> = None => path,
        ca_file: Option<PathBuf> = None => path,
        cert_file: Option<PathBuf> = None => path,
        key_file: Option<PathBuf> = None => path,
        /// The monitoring ports of the engine's servers, which alone tell whether they sync each write.
        monitor: Vec<HttpUrl> = Vec::new() => monitor_urls,
    }
}

impl Cluster {
    pub(crate) fn is_on(&self) -> bool {
        !self.nats.is_empty()
    }
}

impl Startup {
    /// The keys that `new` changes. `self` is what the broker started with.
    pub(crate) fn keys_needing_restart(&self, new: &Self) -> Vec<&'static str> {
        // Without TLS, its addresses do not matter, and `tls.bind` would be named whenever `server.bind` is.
        let tls = if self.tls.enabled { &new.tls } else { &self.tls };
        self.changed_keys(&Self { tls: TlsListeners { enabled: new.tls.enabled, ..tls.clone() }, ..new.clone() })
    }
}

/// Which CPUs the shards are pinned to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    MaxSpread,
    MaxPack,
    Unbound,
}

const PLACEMENTS: &[(&str, Placement)] =
    &[("max-spread", Placement::MaxSpread), ("max-pack", Placement::MaxPack), ("unbound", Placement::Unbound)];

/// Which member of a shared group gets a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    RoundRobin,
    ByPublisher,
    ByTopic,
}

const STRATEGIES: &[(&str, Strategy)] =
    &[("round-robin", Strategy::RoundRobin), ("by-publisher", Strategy::ByPublisher), ("by-topic", Strategy::ByTopic)];

/// What drives the sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Io {
    Auto,
    Uring,
    Epoll,
}

const BACKENDS: &[(&str, Io)] = &[("auto", Io::Auto), ("uring", Io::Uring), ("epoll", Io::Epoll)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogFormat {
    Pretty,
    Json,
}

const FORMATS: &[(&str, LogFormat)] = &[("pretty", LogFormat::Pretty), ("json", LogFormat::Json)];

/// RFC 5424, section 6.2.1.
const FACILITIES: &[(&str, u8)] = &[
    ("user", 1),
    ("daemon", 3),
    ("local0", 16),
    ("local1", 17),
    ("local2", 18),
    ("local3", 19),
    ("local4", 20),
    ("local5", 21),
    ("local6", 22),
    ("local7", 23),
];
