//! What happens to a client, or to the broker, apart from messages.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// The history's files and the HTTP API both have it as this JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Event {
    pub time: u64,
    pub event: EventKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listener: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed: Option<bool>,
    /// The end of a gap, and how many messages are missing from it if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages: Option<u64>,
    /// Only in a cluster's answer: the node that recorded it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EventKind {
    Connected,
    Disconnected,
    Refused,
    SessionEnded,
    Subscribed,
    SubscriptionRefused,
    /// With a reason, the subscription ended with its session.
    Unsubscribed,
    Started,
    Stopped,
    Gap,
}

impl Event {
    pub(crate) fn new(time: u64, event: EventKind) -> Self {
        let (client_id, user, address, listener, filter, reason, resumed, until, messages, node) = Default::default();
        Self { time, event, client_id, user, address, listener, filter, reason, resumed, until, messages, node }
    }

    /// A time of which some records are missing.
    pub(crate) fn gap(time: u64, until: u64, messages: Option<u64>, reason: impl Into<String>) -> Self {
        Self { until: Some(until), messages, reason: Some(reason.into()), ..Self::new(time, EventKind::Gap) }
    }

    pub(crate) fn write_line(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(&mut *out, self).expect("it is only text and numbers");
        out.push(b'\n');
    }

    pub(crate) fn end(&self) -> u64 {
        self.until.unwrap_or(self.time)
    }

    /// Makes one gap of two.
    pub(crate) fn widen(gap: &mut Option<Self>, other: Self) {
        let Some(gap) = gap else { return *gap = Some(other) };
        (gap.time, gap.until) = (gap.time.min(other.time), gap.until.max(other.until));
        gap.messages = gap.messages.zip(other.messages).map(|(some, more)| some + more);
    }
}
