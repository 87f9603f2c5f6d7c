//! The shard's side of a session whose queue and subscriptions are in the store.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::Sessions;
use super::state::Session;
use crate::auth::Identity;
use crate::delivery::NARROW_WINDOW;
use crate::mesh::store::{Attach, RecoveredSession, Request, StoredId};
use crate::message::Subscription;
use crate::realm::Registration;
use crate::shard::context::{Context, Gate};

pub(super) struct Durable {
    id: StoredId,
    /// Counts its connections.
    feed: u32,
    pub filters: BTreeMap<Box<str>, Subscription>,
    /// What has left its queue here that the store has not been told of.
    uncredited: usize,
}

impl Durable {
    fn new(id: StoredId, filters: BTreeMap<Box<str>, Subscription>) -> Box<Self> {
        Box::new(Self { id, feed: 0, filters, uncredited: 0 })
    }
}

impl Session {
    #[inline]
    pub fn is_durable(&self) -> bool {
        self.durable.is_some()
    }

    #[inline]
    pub fn stored_id(&self) -> Option<StoredId> {
        self.durable.as_ref().map(|durable| durable.id)
    }

    /// It goes on elsewhere, so its removal here is not to end it.
    pub fn disown(&mut self) {
        self.durable = None;
    }

    /// Whether this feed is for its present connection.
    pub fn is_fed_by(&self, feed: u32) -> bool {
        self.durable.as_ref().is_some_and(|durable| durable.feed == feed)
    }

    pub(super) fn attach(&mut self, cx: &mut Context) {
        let slows_publishers = self.slows_publishers();
        let durable = self.durable.get_or_insert_with(|| Durable::new(cx.new_stored_id(self.key), BTreeMap::new()));
        (durable.feed, durable.uncredited, self.last_packet_id) = (durable.feed.wrapping_add(1), 0, 0);
        let attach = Attach {
            session: durable.id,
            feed: durable.feed,
            realm: self.identity.realm().clone(),
            client_id: self.client_id.clone(),
            owner: self.identity.stored_owner().map(Box::from),
            expiry: self.expiry,
            permissions: self.permissions.clone(),
            receive_maximum: self.receive_maximum,
            slows_publishers,
        };
        cx.mesh.ask_store(Request::Attach(attach));
    }

    /// The connection has ended. What was fed to it comes again on the next.
    pub fn detach(&self, cx: &mut Context) {
        if let Some(session) = self.stored_id() {
            cx.mesh.ask_store(Request::Detach { session, expiry: self.expiry, last_sent: self.last_packet_id });
        }
    }

    pub(super) fn send_permissions(&self, cx: &mut Context) {
        if let Some(session) = self.stored_id() {
            cx.mesh.ask_store(Request::Permit { session, permissions: self.permissions.clone() });
        }
    }

    /// A delivery's PUBREC came. Its PUBREL waits for the gate.
    #[inline]
    pub fn note_received(&self, cx: &mut Context, packet_id: u16) -> Gate {
        self.ask_gated(cx, |session| Request::Received { session, packet_id })
    }

    /// The client's PUBREL came. Its PUBCOMP waits for the gate.
    #[inline]
    pub fn note_released(&self, cx: &mut Context, packet_id: u16) -> Gate {
        self.ask_gated(cx, |session| Request::Release { session, packet_id })
    }

    #[inline]
    fn ask_gated(&self, cx: &mut Context, request: impl FnOnce(StoredId) -> Request) -> Gate {
        Gate { requests: self.stored_id().map_or(0, |id| cx.mesh.ask_store(request(id))), ..Gate::default() }
    }

    #[inline]
    pub fn note_done(&self, cx: &mut Context, packet_id: u16) {
        if let Some(session) = self.stored_id() {
            cx.mesh.ask_store(Request::Done { session, packet_id });
        }
    }

    /// It may no longer read a delivery that it was fed.
    pub fn decline(&self, cx: &mut Context, packet_id: u16) {
        if let Some(session) = self.stored_id() {
            cx.mesh.ask_store(Request::Decline { session, packet_id });
        }
    }

    /// So much of the feed has left its queue.
    #[inline]
    pub fn earn_credit(&mut self, bytes: usize) {
        if let Some(durable) = &mut self.durable {
            durable.uncredited += bytes;
        }
    }

    pub fn send_credit(&mut self, cx: &mut Context) {
        if let Some(durable) = self.durable.as_mut().filter(|it| it.uncredited as u64 >= NARROW_WINDOW / 2) {
            cx.mesh.ask_store(Request::Credit { session: durable.id, bytes: mem::take(&mut durable.uncredited) });
        }
    }
}

impl Sessions {
    /// Brings back a session that the store found at start-up.
    pub fn restore(&mut self, cx: &mut Context, found: &RecoveredSession) {
        self.subscriptions += found.subscriptions.len() as u64;
        cx.shared.sessions.add(1);
        let identity = Arc::new(Identity::restored(found.realm.clone(), found.owner.as_deref()));
        let id = self.insert(cx, identity, found.client_id.clone(), Registration::force(&found.realm));
        for (filter, _) in &found.subscriptions {
            self.count_if_shared(id, filter, 1);
        }
        let session = &mut self[id];
        (session.expiry, session.ends_at) = (found.expiry, found.expires_at);
        session.subscriptions.set(found.subscriptions.len() as u64);
        session.filter_bytes = found.subscriptions.iter().map(|(filter, _)| filter.len() as u32).sum();
        for &packet_id in &found.receipts {
            session.receipts.insert(packet_id);
        }
        session.durable = Some(Durable::new(found.id, found.subscriptions.iter().cloned().collect()));
        session.permissions = cx.settings.rules.permissions(&session.identity, &session.client_id);
        if session.permissions.is_some() {
            session.send_permissions(cx);
        }
        self.arm(cx, id);
    }
}
