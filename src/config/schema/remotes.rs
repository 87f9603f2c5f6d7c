//! `[[bridge]]` and `[[webhook]]`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::config::parse::remote_values::*;
use crate::config::parse::values::*;
use crate::config::parse::{Node, sections};
use crate::config::secret::Secret;
use crate::packet::{QoS, Version};
use crate::transport::BrokerUrl;

/// The most messages in one request of a webhook.
pub(crate) const MAX_BATCH: u16 = 10_000;
/// Half of the packet identifiers.
pub(in crate::config) const MAX_IN_FLIGHT: u16 = 32_768;

sections! {
    /// Has a name, at least one URL and at least one topic.
    struct Bridge in "[[bridge]]" {
        name: String = String::new() => name,
        url: Vec<BrokerUrl> = Vec::new() => broker_urls,
        round_robin: bool = true => flag,
        bind: Option<IpAddr> = None => local_address,
        client_id: Option<String> = None => mqtt_text,
        username: Option<String> = None => mqtt_text,
        password: Option<Secret> = None => |node| mqtt_text(node).map(|text| Secret::from(text.as_str())),
        password_file: Option<PathBuf> = None => path,
        ca_file: Option<PathBuf> = None => path,
        ca_dir: Option<PathBuf> = None => path,
        system_roots: bool = false => flag,
        cert_file: Option<PathBuf> = None => path,
        key_file: Option<PathBuf> = None => path,
        alpn: Option<String> = None => text,
        require_tls_1_3: bool = false => flag,
        check_hostname: bool = true => flag,
        protocol: Version = Version::V5 => version,
        try_private: bool = true => flag,
        keep_alive: Option<Duration> = Some(Duration::from_secs(60)) => |node| whole_seconds(node, u16::MAX.into()),
        clean_start: bool = false => flag,
        session_expiry: Option<Duration> = Some(NEVER) => |node| whole_seconds(node, u32::MAX),
        receive_maximum: u16 = 1024 => |node| number(node, 1..=u16::MAX),
        topic_alias_maximum: u16 = 0 => |node| number(node, 0..=u16::MAX),
        max_in_flight: u16 = 1024 => |node| number(node, 1..=MAX_IN_FLIGHT),
        max_packet_size: Option<u64> = None => packet_size,
        outgoing_retain: bool = true => flag,
        attempt_unsubscribe: bool = false => flag,
        notifications: Notifications = Notifications::Both => notifications,
        notification_topic: Option<String> = None => text,
        min_backoff: Duration = Duration::from_secs(1) => pause,
        max_backoff: Duration = Duration::from_secs(30) => pause,
        lazy_reload: bool = false => flag,
        realm: Option<String> = None => text,
        local_client_id: Option<String> = None => mqtt_text,
        /// `None` is the same as `clean_start`.
        local_clean_start: Option<bool> = None => flag;
        topics: Vec<BridgeTopic>,
    }

    /// The filter is valid behind the prefix of each side that it is subscribed to on.
    struct BridgeTopic in "[[bridge.topics]]" {
        filter: String = String::new() => maybe_empty_text,
        direction: Direction = Direction::Out => |node| choice(node, DIRECTIONS),
        qos: QoS = QoS::AtLeastOnce => qos,
        local_prefix: String = String::new() => maybe_empty_text,
        remote_prefix: String = String::new() => maybe_empty_text,
    }

    /// Has a name, a URL and at least one topic.
    struct Webhook in "[[webhook]]" {
        name: String = String::new() => name,
        url: Option<HttpUrl> = None => http_url,
        topics: Vec<String> = Vec::new() => subscriptions,
        batch: u16 = 500 => |node| number(node, 1..=MAX_BATCH),
        headers: Vec<(String, Secret)> = Vec::new() => headers,
        ca_file: Option<PathBuf> = None => path,
        cert_file: Option<PathBuf> = None => path,
        key_file: Option<PathBuf> = None => path,
        timeout: Duration = Duration::from_secs(10) => pause,
        min_backoff: Duration = Duration::from_millis(250) => pause,
        max_backoff: Duration = Duration::from_secs(30) => pause,
        retry_refused_for: Option<Duration> = Some(Duration::from_secs(600)) => duration,
        realm: Option<String> = None => text,
    }
}

const NEVER: Duration = Duration::from_secs(u32::MAX as u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Out,
    In,
    Both,
}

const DIRECTIONS: &[(&str, Direction)] = &[("out", Direction::Out), ("in", Direction::In), ("both", Direction::Both)];

/// On which brokers a bridge's state is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notifications {
    Off,
    Local,
    Both,
}

fn notifications<'a>(node: &Node<'a>) -> Read<'a, Notifications> {
    use Notifications::*;
    let named = |_| choice(node, &[("both", Both), ("local", Local), ("off", Off)]);
    flag(node).map(|on| if on { Both } else { Off }).or_else(named)
}

/// As in Mosquitto.
pub(in crate::config) fn default_remote_client_id(name: &str) -> String {
    format!("{}.{name}", rustix::system::uname().nodename().to_string_lossy())
}

/// What Mosquitto calls the local session of a bridge that the other broker knows by this id.
pub(in crate::config) fn mosquitto_session_id(remote_client_id: &str) -> String {
    format!("local.{remote_client_id}")
}

impl Bridge {
    /// What the other broker knows it as.
    pub(crate) fn remote_client_id(&self) -> String {
        self.client_id.clone().unwrap_or_else(|| default_remote_client_id(&self.name))
    }

    /// The client id of its session here.
    pub(crate) fn session_id(&self) -> String {
        self.local_client_id.clone().unwrap_or_else(|| format!("bridge.{}", self.name))
    }

    pub(crate) fn state_topic(&self) -> Option<String> {
        let usual = || format!("$SYS/broker/connection/{}/state", self.remote_client_id());
        (self.notifications != Notifications::Off).then(|| self.notification_topic.clone().unwrap_or_else(usual))
    }

    pub(crate) fn files(&self) -> [&Option<PathBuf>; 4] {
        [&self.password_file, &self.ca_file, &self.cert_file, &self.key_file]
    }
}

impl BridgeTopic {
    pub(crate) fn local_filter(&self) -> String {
        format!("{}{}", self.local_prefix, self.filter)
    }

    pub(crate) fn remote_filter(&self) -> String {
        format!("{}{}", self.remote_prefix, self.filter)
    }
}

impl Webhook {
    pub(crate) fn session_id(&self) -> String {
        format!("webhook.{}", self.name)
    }

    pub(crate) fn files(&self) -> [&Option<PathBuf>; 3] {
        [&self.ca_file, &self.cert_file, &self.key_file]
    }
}
