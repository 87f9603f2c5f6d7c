//! A shard's figures and its clients, in the words of the HTTP API.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::{Inspector, contains};
use crate::auth::Identity;
use crate::mesh::store::StoredId;
use crate::message::Subscription;
use crate::realm::RealmId;
use crate::shard::context::{Counters, DisconnectRecord, SessionId};
use crate::shard::session::Session;

/// How many places for sessions one call looks at.
pub(super) const SLICE: usize = 4096;
const MAX_LISTED_SUBSCRIPTIONS: usize = 1000;
const MAX_FILTER_BYTES: usize = 1 << 20;

pub(crate) struct Figures {
    pub counters: Counters,
    /// Sockets, those that have not logged in included.
    pub connections: u64,
    /// Of the bytes received and sent, those that another node counts too.
    pub relayed_bytes: (u64, u64),
    pub connected: u64,
    pub sessions: u64,
    pub subscriptions: u64,
    /// Every shard has all the retained messages.
    pub retained_messages: u64,
    pub retained_bytes: u64,
    pub delay: Duration,
    pub is_draining: bool,
}

/// What is absent selects everything.
#[derive(Default)]
pub(crate) struct Selection {
    pub realm: Option<String>,
    pub user: Option<String>,
    pub client_id: Option<String>,
    pub prefix: Option<String>,
    pub contains: Option<String>,
    /// Only those that have lost messages.
    pub dropped: bool,
    pub connected: Option<bool>,
    pub listener: Option<String>,
}

impl Selection {
    fn holds(&self, session: &Session, listener: Option<&str>) -> bool {
        let realm = session.identity().realm();
        self.client_id.as_deref().is_none_or(|id| *id == *session.client_id)
            && self.prefix.as_deref().is_none_or(|prefix| session.client_id.starts_with(prefix))
            && self.contains.as_deref().is_none_or(|part| contains(session.client_id.as_bytes(), part))
            && (!self.dropped || session.reports.as_ref().is_some_and(|reports| reports.dropped() > 0))
            && self.connected.is_none_or(|connected| connected == session.outlet().is_some())
            && self.realm.as_deref().is_none_or(|name| *name == *realm.name)
            && self.user.as_deref().is_none_or(|user| Some(user) == session.identity().user())
            && self.listener.as_deref().is_none_or(|name| Some(name) == listener)
            && !realm.is_ended()
    }
}

/// A session, in the words of the HTTP API.
#[derive(Serialize)]
pub(crate) struct ClientFacts {
    pub client_id: Box<str>,
    pub realm: Box<str>,
    user: Option<Box<str>>,
    state: &'static str,
    address: Option<SocketAddr>,
    /// The node that has its socket, if that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<Box<str>>,
    /// The one that it came in by last.
    pub listener: Option<Box<str>>,
    policy: Option<Box<str>>,
    mount_point: Option<Box<str>>,
    protocol: Option<String>,
    transport: Option<&'static str>,
    connected_at: Option<u64>,
    keep_alive: Option<u16>,
    session_expiry: u32,
    expires_at: Option<u64>,
    durable: bool,
    will_topic: Option<Box<str>>,
    shard: u16,
    subscription_count: u64,
    #[serde(flatten)]
    pub queue: QueueFacts,
    in_flight: u64,
    pub dropped: u64,
    last_publish_at: Option<u64>,
    published: u64,
    unheard: u64,
    refused: u64,
    pub last_disconnect: Option<DisconnectRecord>,
    #[serde(skip)]
    pub identity: Arc<Identity>,
}

/// What a session has not been sent, or has not acknowledged.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct QueueFacts {
    pub queued_messages: u64,
    pub queued_bytes: u64,
    /// With this, the figures are the store's to give.
    #[serde(skip)]
    pub stored: Option<StoredId>,
}

#[derive(Serialize)]
pub(crate) struct SubscriptionFacts {
    pub filter: String,
    qos: u8,
    no_local: bool,
    retain_as_published: bool,
    id: Option<u32>,
}

impl Inspector<'_> {
    pub(crate) fn figures(&self, delay: Duration, is_draining: bool) -> Figures {
        Figures {
            counters: self.cx.counters.clone(),
            connections: self.connections.len() as u64,
            relayed_bytes: self.connections.relayed_bytes,
            connected: self.connections.connected(),
            sessions: self.sessions.len() as u64,
            subscriptions: self.sessions.subscription_count(),
            retained_messages: self.retained.count(),
            retained_bytes: self.retained.bytes(),
            delay,
            is_draining,
        }
    }

    /// Up to `limit` sessions from the place `from` on, and where to go on unless that was the end.
    pub(crate) fn list_clients(
        &self,
        wanted: &Selection,
        from: usize,
        limit: usize,
    ) -> (Vec<ClientFacts>, Option<usize>) {
        let (mut found, mut place) = (Vec::new(), from);
        while place < self.sessions.capacity() && place - from < SLICE && found.len() < limit {
            found.extend(
                self.sessions
                    .get(SessionId(place as u32))
                    .filter(|it| wanted.holds(it, it.listener(self.connections)))
                    .map(|it| self.client_facts(it)),
            );
            place += 1;
        }
        (found, (place < self.sessions.capacity()).then_some(place))
    }

    pub(crate) fn client(&self, realm: RealmId, client_id: &str) -> Option<(ClientFacts, Vec<SubscriptionFacts>)> {
        let id = self.sessions.find(self.cx, realm, client_id)?;
        let facts = |(filter, Subscription { options, id })| SubscriptionFacts {
            filter,
            qos: options.qos as u8,
            no_local: options.no_local,
            retain_as_published: options.retain_as_published,
            id: (id != 0).then_some(id),
        };
        let subscriptions = self.filters_of(id, MAX_LISTED_SUBSCRIPTIONS).into_iter().map(facts).collect();
        Some((self.client_facts(&self.sessions[id]), subscriptions))
    }

    fn client_facts(&self, session: &Session) -> ClientFacts {
        let connection = self.connections.socket(session.outlet());
        let publishes = session.publishes.as_deref().copied().unwrap_or_default();
        ClientFacts {
            client_id: session.client_id.clone(),
            realm: session.identity().realm().name.clone(),
            user: session.identity().user().map(Box::from),
            state: if session.outlet().is_some() { "connected" } else { "offline" },
            address: connection.map(|it| it.address()),
            node: connection.and_then(|it| it.relayed_by()).map(Box::from),
            listener: session.listener(self.connections).map(Box::from),
            policy: session.identity().policy().map(Box::from),
            mount_point: connection.and_then(|it| it.listener().mount_point()).map(Box::from),
            protocol: connection.map(|it| it.negotiated.version.to_string()),
            transport: session.outlet().map(|_| connection.map_or("local", |it| it.transport())),
            connected_at: connection.map(|it| it.since),
            keep_alive: connection.map(|it| it.negotiated.keep_alive),
            session_expiry: session.expiry,
            expires_at: self.cx.wall_time(session.ends_at()),
            durable: session.is_durable(),
            will_topic: session.will.as_ref().map(|will| will.message().topic().into()),
            shard: self.cx.mesh.me().0,
            subscription_count: session.subscription_count(),
            queue: queue_facts(session),
            in_flight: in_flight(session),
            dropped: session.reports.as_ref().map_or(0, |reports| reports.dropped()),
            last_publish_at: session.publishes.as_ref().map(|it| it.last_at),
            published: publishes.taken,
            unheard: publishes.unheard,
            refused: publishes.refused,
            last_disconnect: session.last_disconnect().cloned(),
            identity: session.identity().clone(),
        }
    }

    /// Up to `limit` of a session's filters, and no more once they come to [`MAX_FILTER_BYTES`].
    pub(super) fn filters_of(&self, id: SessionId, limit: usize) -> Vec<(String, Subscription)> {
        let all = self.sessions.subscriptions(self.router, id);
        let mut bytes = 0;
        let fits = |(text, _): &(String, _)| {
            bytes += text.len();
            bytes <= MAX_FILTER_BYTES
        };
        all.take(limit).take_while(fits).collect()
    }
}

fn in_flight(session: &Session) -> u64 {
    session.flow.as_ref().map_or(0, |flow| flow.window.iter().count() as u64)
}

pub(super) fn queue_facts(session: &Session) -> QueueFacts {
    QueueFacts {
        queued_messages: session.queued() + in_flight(session),
        queued_bytes: session.flow.as_ref().map_or(0, |flow| flow.held_bytes()),
        stored: session.stored_id(),
    }
}
