//! One session, and how it comes and goes.

use std::mem;
use std::net::SocketAddr;
use std::sync::Arc;

use super::durable::Durable;
use super::receipts::Receipts;
use super::reports::DropReport;
use super::will::Will;
use crate::auth::{Identity, Permissions};
use crate::delivery::{Flow, Recipient};
use crate::message::ClientKey;
use crate::observe::Who;
use crate::realm::{Permit, RealmId, Registration, Subscriptions};
use crate::shard::connection::Connections;
use crate::shard::context::{Context, DisconnectReason, DisconnectRecord, Outlet};
use crate::time::{Millis, NEVER, after_seconds};

pub(crate) struct Session {
    pub key: ClientKey,
    pub realm: RealmId,
    pub client_id: Box<str>,
    /// The Session Expiry Interval.
    pub expiry: u32,
    /// How many CONNECTs its home has forwarded here for it.
    pub forwards: u32,
    /// Of the last delivery above QoS 0.
    pub last_packet_id: u16,
    /// The client's, on its present connection.
    pub receive_maximum: u16,
    /// What is under way to it. `None` when nothing is.
    pub flow: Option<Box<Flow>>,
    pub receipts: Receipts,
    pub will: Option<Box<Will>>,
    pub reports: Option<Box<DropReport>>,
    /// `None` until it publishes.
    pub publishes: Option<Box<Publishes>>,

    /// Whoever connected last. That is its owner.
    pub(super) identity: Arc<Identity>,
    pub(super) permissions: Option<Arc<Permissions>>,
    /// The settings that `permissions` came from.
    generation: u32,
    outlet: Option<Outlet>,
    /// When it expires, while it is offline.
    pub(super) ends_at: Millis,
    _registration: Registration,
    pub(super) subscriptions: Permit<Subscriptions>,
    /// The length of its filters together.
    pub(super) filter_bytes: u32,
    pub(super) durable: Option<Box<Durable>>,
    last_disconnect: Option<Box<DisconnectRecord>>,
}

/// What a client has published since its session began, or since the broker started.
#[derive(Clone, Copy, Default)]
pub(crate) struct Publishes {
    /// On the wall clock.
    pub last_at: u64,
    pub taken: u64,
    /// Those among them that nobody wanted.
    pub unheard: u64,
    pub refused: u64,
}

impl Session {
    pub(super) fn new(cx: &Context, identity: Arc<Identity>, client_id: Box<str>, registration: Registration) -> Self {
        let realm = identity.realm().id;
        Self {
            key: cx.client_key(realm, &client_id),
            realm,
            client_id,
            expiry: 0,
            forwards: 0,
            last_packet_id: 0,
            receive_maximum: u16::MAX,
            flow: None,
            receipts: Receipts::default(),
            will: None,
            reports: None,
            publishes: None,
            permissions: None,
            generation: cx.generation,
            outlet: None,
            ends_at: NEVER,
            _registration: registration,
            subscriptions: Permit::new(identity.realm(), 0),
            filter_bytes: 0,
            durable: None,
            last_disconnect: None,
            identity,
        }
    }

    #[inline]
    pub fn identity(&self) -> &Arc<Identity> {
        &self.identity
    }

    /// `None` when nothing restricts it.
    #[inline]
    pub fn permissions(&self) -> Option<&Permissions> {
        self.permissions.as_deref()
    }

    /// `None` while it is offline.
    #[inline]
    pub fn outlet(&self) -> Option<Outlet> {
        self.outlet
    }

    /// Whether publishers wait when it is behind. None does for a bridge or a webhook, whose other end may be anywhere.
    #[inline]
    pub fn slows_publishers(&self) -> bool {
        matches!(self.outlet, Some(Outlet::Socket(_)))
    }

    pub fn ends_at(&self) -> Millis {
        self.ends_at
    }

    pub fn subscription_count(&self) -> u64 {
        self.subscriptions.amount()
    }

    pub fn last_disconnect(&self) -> Option<&DisconnectRecord> {
        self.last_disconnect.as_deref()
    }

    /// The listener that it came in by last, if that was since the broker started.
    pub fn listener<'a>(&'a self, connections: &'a Connections) -> Option<&'a str> {
        match self.outlet {
            Some(outlet) => connections.listener_name(outlet),
            None => self.last_disconnect()?.listener.as_deref(),
        }
    }

    /// For a log line, which leaves out the default realm.
    pub fn realm_name(&self) -> Option<&str> {
        (self.realm != RealmId::DEFAULT).then_some(&self.identity.realm().name)
    }

    #[inline(always)]
    pub fn recipient(&self) -> Recipient<'_> {
        Recipient { key: self.key, client_id: &self.client_id, permissions: self.permissions() }
    }

    #[inline(always)]
    pub fn who(&self) -> Who<'_> {
        Who { realm: self.identity.realm(), key: self.key, name: &self.client_id }
    }

    pub fn recipient_and_flow(&mut self) -> (Recipient<'_>, Option<&mut Flow>) {
        let recipient =
            Recipient { key: self.key, client_id: &self.client_id, permissions: self.permissions.as_deref() };
        (recipient, self.flow.as_deref_mut())
    }

    #[inline]
    pub fn may_receive(&self, topic: &str) -> bool {
        self.recipient().may_receive(topic)
    }

    /// Whether anything waits to be written.
    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.has_backlog())
    }

    pub fn queued(&self) -> u64 {
        self.flow.as_ref().map_or(0, |flow| flow.len() as u64)
    }

    /// Its client has connected. With persistence on, it is durable from now if it was `resumed` or is to outlast that.
    /// Until it next connects, it may receive only topics that begin with `prefix`.
    pub fn go_online(
        &mut self,
        cx: &mut Context,
        outlet: Outlet,
        identity: Arc<Identity>,
        prefix: Option<&str>,
        expiry: u32,
        resumed: bool,
    ) {
        debug_assert!(self.outlet.is_none() && identity.realm().id == self.realm);
        (self.permissions, self.generation) =
            (Permissions::within(cx.settings.rules.permissions(&identity, &self.client_id), prefix), cx.generation);
        (self.identity, self.outlet, self.expiry, self.ends_at) = (identity, Some(outlet), expiry, NEVER);
        if let Some(flow) = &mut self.flow {
            flow.set_offline(None);
            flow.reading.begin(cx.now.steady);
        }
        if cx.has_store() && (resumed || expiry > 0) {
            self.attach(cx);
        }
    }

    /// Its connection has ended, and its expiry counts from now.
    pub fn go_offline(
        &mut self,
        cx: &Context,
        address: SocketAddr,
        listener: Option<Box<str>>,
        reason: DisconnectReason,
    ) {
        debug_assert!(self.outlet.is_some());
        (self.outlet, self.ends_at) = (None, after_seconds(cx.now.steady, self.expiry));
        if let Some(flow) = &mut self.flow {
            flow.set_offline(Some(self.identity.realm()));
        }
        let identity = Some(self.identity.clone());
        self.last_disconnect =
            Some(Box::new(DisconnectRecord { at: cx.now.wall, address, listener, reason, identity, refused: false }));
    }

    /// Takes up the permissions of the current settings, if those are new. Says whether they may have changed.
    pub fn renew_permissions(&mut self, cx: &mut Context) -> bool {
        if mem::replace(&mut self.generation, cx.generation) == cx.generation {
            return false;
        }
        self.take_up_permissions(cx)
    }

    /// Its owner has logged in again on the same connection, perhaps with other permissions.
    pub fn renew_identity(&mut self, cx: &mut Context, identity: Arc<Identity>) {
        let earlier = mem::replace(&mut self.identity, identity);
        self.take_up_permissions(cx);
        // A stored will is judged by the claims that are stored with it.
        if let Some(mut will) = self.will.take() {
            if earlier.record() != self.identity.record() {
                will.store(cx, self);
            }
            self.will = Some(will);
        }
    }

    fn take_up_permissions(&mut self, cx: &mut Context) -> bool {
        let prefix = self.permissions().and_then(Permissions::prefix);
        let permissions = Permissions::within(cx.settings.rules.permissions(&self.identity, &self.client_id), prefix);
        let has_changed = mem::replace(&mut self.permissions, permissions).is_some() || self.permissions.is_some();
        if has_changed {
            self.send_permissions(cx);
        }
        has_changed
    }
}
