//! The `[limits]` section. Throughout, `None` is unlimited and `Some` is above zero.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{GIB, KIB, MIB, TrustProxy};
use crate::packet::QoS;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Limits {
    pub(crate) max_packet_size: Option<u64>,
    pub(crate) max_connect_size: Option<u64>,
    pub(crate) max_qos: QoS,
    pub(crate) retain_available: bool,
    /// Never 0.
    pub(crate) receive_maximum: u16,
    pub(crate) topic_alias_maximum: u16,
    /// Whole seconds that fit a `u16`.
    pub(crate) max_keep_alive: Option<Duration>,
    pub(crate) connect_timeout: Option<Duration>,
    /// Whole seconds that fit a `u32`, as is `default_ttl`.
    pub(crate) max_session_expiry: Option<Duration>,
    pub(crate) max_retained_messages: Option<u64>,
    pub(crate) max_retained_bytes: Option<u64>,
    pub(crate) max_queued_bytes_per_client: Option<u64>,
    pub(crate) max_queued_bytes: Option<u64>,
    pub(crate) max_incoming_bytes: Option<u64>,
    pub(crate) pause_publishers: bool,
    pub(crate) max_connections_per_shard: Option<u64>,
    pub(crate) default_ttl: Option<Duration>,
    pub(crate) max_connections_per_ip: Option<u64>,
    pub(crate) connections_per_minute_per_ip: Option<u64>,
    pub(crate) max_pending_authorization_requests: Option<u64>,
    pub(crate) realms_per_hour_per_ip: Option<u64>,
    pub(crate) trust_proxy: TrustProxy,

    // A realm can override these, so read them through `in_realm`. A burst that is `None` has its default.
    pub(crate) max_subscriptions_per_client: Option<u64>,
    pub(crate) max_message_rate: Option<u64>,
    pub(crate) messages_per_second: Option<u64>,
    pub(crate) message_burst: Option<u64>,
    pub(crate) bytes_per_second: Option<u64>,
    pub(crate) bytes_burst: Option<u64>,
    pub(crate) max_registrations_per_socket: Option<u64>,
    pub(crate) max_registrations_per_realm: Option<u64>,
    pub(crate) max_subscriptions_per_realm: Option<u64>,
    pub(crate) max_queued_per_realm: Option<u64>,
    pub(crate) realms: BTreeMap<String, RealmOverrides>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_packet_size: Some(16 * MIB),
            max_connect_size: Some(512 * KIB),
            max_qos: QoS::ExactlyOnce,
            retain_available: true,
            receive_maximum: 1024,
            topic_alias_maximum: 64,
            max_keep_alive: None,
            connect_timeout: Some(Duration::from_secs(10)),
            max_session_expiry: None,
            max_retained_messages: Some(1_000_000),
            max_retained_bytes: Some(GIB),
            max_queued_bytes_per_client: Some(64 * MIB),
            max_queued_bytes: Some(GIB),
            max_incoming_bytes: Some(GIB),
            pause_publishers: true,
            max_connections_per_shard: None,
            default_ttl: None,
            max_connections_per_ip: None,
            connections_per_minute_per_ip: None,
            max_pending_authorization_requests: None,
            realms_per_hour_per_ip: None,
            trust_proxy: TrustProxy::No,
            max_subscriptions_per_client: Some(10_000),
            max_message_rate: None,
            messages_per_second: None,
            message_burst: None,
            bytes_per_second: None,
            bytes_burst: None,
            max_registrations_per_socket: None,
            max_registrations_per_realm: None,
            max_subscriptions_per_realm: None,
            max_queued_per_realm: None,
            realms: BTreeMap::new(),
        }
    }
}

impl Limits {
    /// The limits of the realm `name` and of each connection in it.
    pub(crate) fn in_realm(&self, name: &str) -> RealmLimits {
        let own = self.realms.get(name).copied().unwrap_or_default();
        let (messages_per_second, message_burst) =
            bucket((self.messages_per_second, self.message_burst), (own.messages_per_second, own.message_burst), 3);
        let (bytes_per_second, bytes_burst) =
            bucket((self.bytes_per_second, self.bytes_burst), (own.bytes_per_second, own.bytes_burst), 2);
        RealmLimits {
            max_subscriptions_per_client: own.max_subscriptions_per_client.unwrap_or(self.max_subscriptions_per_client),
            max_message_rate: own.max_message_rate.unwrap_or(self.max_message_rate),
            messages_per_second,
            message_burst,
            bytes_per_second,
            bytes_burst,
            max_registrations_per_socket: own.max_registrations_per_socket.unwrap_or(self.max_registrations_per_socket),
            max_registrations_per_realm: own.max_registrations_per_realm.unwrap_or(self.max_registrations_per_realm),
            max_subscriptions_per_realm: own.max_subscriptions_per_realm.unwrap_or(self.max_subscriptions_per_realm),
            max_queued_per_realm: own.max_queued_per_realm.unwrap_or(self.max_queued_per_realm),
        }
    }
}

type Limit = Option<u64>;

/// A realm with a rate of its own does not inherit the general burst, which was chosen for another rate.
fn bucket(general: (Limit, Limit), own: (Option<Limit>, Option<Limit>), seconds: u64) -> (Limit, Limit) {
    let (rate, burst) = match own {
        (Some(rate), burst) => (rate, burst.flatten()),
        (None, burst) => (general.0, burst.unwrap_or(general.1)),
    };
    (rate, rate.map(|rate| burst.unwrap_or(rate.saturating_mul(seconds))))
}

/// One `[limits.realms."name"]` table. `None` inherits, and `Some(None)` lifts the limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RealmOverrides {
    pub(crate) max_subscriptions_per_client: Option<Limit>,
    pub(crate) max_message_rate: Option<Limit>,
    pub(crate) messages_per_second: Option<Limit>,
    pub(crate) message_burst: Option<Limit>,
    pub(crate) bytes_per_second: Option<Limit>,
    pub(crate) bytes_burst: Option<Limit>,
    pub(crate) max_registrations_per_socket: Option<Limit>,
    pub(crate) max_registrations_per_realm: Option<Limit>,
    pub(crate) max_subscriptions_per_realm: Option<Limit>,
    pub(crate) max_queued_per_realm: Option<Limit>,
}

/// What holds in one realm. A burst is `Some` exactly when its rate is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RealmLimits {
    pub(crate) max_subscriptions_per_client: Option<u64>,
    pub(crate) max_message_rate: Option<u64>,
    pub(crate) messages_per_second: Option<u64>,
    pub(crate) message_burst: Option<u64>,
    pub(crate) bytes_per_second: Option<u64>,
    pub(crate) bytes_burst: Option<u64>,
    pub(crate) max_registrations_per_socket: Option<u64>,
    pub(crate) max_registrations_per_realm: Option<u64>,
    pub(crate) max_subscriptions_per_realm: Option<u64>,
    pub(crate) max_queued_per_realm: Option<u64>,
}
