//! Sessions without a socket, for clients inside this process. They have the queues, limits and persistence of any other.
//!
//! Such a client calls in where another would send a packet, and polls for [`LocalEvent`]s in each pass.

use std::sync::Arc;

use rand::rngs::StdRng;

use super::Shard;
use crate::auth::Identity;
use crate::limit::{Limit, LimitExceeded};
use crate::message::{Content, Delivery, Subscription};
use crate::packet::{Ack, AckKind, QoS, ReasonCode};
use crate::realm::RealmId;
use crate::shard::admission::Applicant;
use crate::shard::connection::{Hold, LocalEvent, Stop};
use crate::shard::context::{BYTES_PER_UNIT, DisconnectReason, Gate, LocalId, Outlet};
use crate::shard::publish::{Outcome, Source};
use crate::shard::session::FilterRefusal;
use crate::time::Time;

pub(crate) struct LocalClient<'a> {
    pub identity: Arc<Identity>,
    pub client_id: &'a str,
    pub clean_start: bool,
    /// `limits.max_session_expiry` does not apply.
    pub expiry: u32,
    /// How many deliveries it may have unacknowledged.
    pub receive_maximum: u16,
}

impl Shard {
    pub(crate) fn now(&self) -> Time {
        self.cx.now
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.cx.stopping
    }

    pub(crate) fn rng(&mut self) -> &mut StdRng {
        &mut self.cx.rng
    }

    pub(crate) fn is_home_of(&self, realm: RealmId, client_id: &str) -> bool {
        let client = self.cx.client_key(realm, client_id);
        self.cx.home_of(client) == self.cx.mesh.me() && self.cx.serves(client)
    }

    pub(crate) fn has_session(&self, realm: RealmId, client_id: &str) -> bool {
        self.sessions.find(&self.cx, realm, client_id).is_some()
    }

    /// The sessions that the broker has made for itself, and that never expire. It looks at every session.
    pub(crate) fn lasting_local_sessions(&self) -> Vec<(Arc<Identity>, String)> {
        let own = self.sessions.iter().filter(|(_, it)| it.expiry == u32::MAX && it.identity().is_internal());
        own.map(|(_, it)| (it.identity().clone(), it.client_id.to_string())).collect()
    }

    /// Opens once all that has been done on this shard so far is on disk, and in force on every peer.
    pub(crate) fn gate_now(&self) -> Gate {
        self.subscription_gate(0)
    }

    pub(crate) fn is_open(&self, gate: Gate) -> bool {
        self.cx.is_open(gate)
    }

    /// Publishes a retained message of the broker's own, in the default realm. An empty one clears the topic.
    pub(crate) fn publish_state(&mut self, topic: &str, payload: &[u8]) {
        let content =
            Content { qos: QoS::AtLeastOnce, retain: true, ..Content::plain(RealmId::DEFAULT, topic, payload) };
        let realm = self.cx.shared.default_realm.clone();
        let outcome = self.publisher().publish(Source::Broker(&realm), content);
        debug_assert!(matches!(outcome, Outcome::Routed { .. }));
    }

    /// This shard has to be the client's home. Says whether its session was resumed, and [`LocalEvent::Ready`] follows.
    pub(crate) fn connect_local(&mut self, client: LocalClient<'_>) -> Result<(LocalId, bool), DisconnectReason> {
        let LocalClient { identity, client_id, clean_start, expiry, receive_maximum } = client;
        let (key, before) = (self.cx.client_key(identity.realm().id, client_id), self.cx.mesh.last_awaited());
        assert_eq!(self.cx.home_of(key), self.cx.mesh.me(), "a local client connects at its home");
        if !self.cx.serves(key) {
            return Err(DisconnectReason::Moved);
        }
        // A socket with its id has been placed on another shard, and a local client cannot follow it there.
        if self.admission.placement().shard_of(key).is_some() {
            return Err(LimitExceeded::from(Limit::AdmissionDelay).into());
        }
        let local = self.connections.insert_local(receive_maximum);
        let taken = self.take_session(Outlet::Local(local), Applicant { identity, client_id, clean_start, expiry });
        let (_, resumed) = taken.inspect_err(|_| self.connections.remove_local(local))?;
        self.connections.confirm_local(local, Gate { leads: true, ..self.cx.gate_since(before) });
        Ok((local, resumed))
    }

    /// [`LocalEvent::Ready`] follows. Here and below, `None` means that the client has been closed.
    pub(crate) fn subscribe_local(
        &mut self,
        local: LocalId,
        filter: &str,
        subscription: Subscription,
    ) -> Option<Result<(), FilterRefusal>> {
        let (id, before) = (self.connections.local_session(local)?, self.cx.mesh.last_awaited());
        let outcome = self.subscribe(id, (filter, None), subscription);
        let gate = Gate { store_has_heard: filter.starts_with("$share/"), ..self.subscription_gate(before) };
        Some(outcome.inspect(|()| self.connections.confirm_local(local, gate)))
    }

    pub(crate) fn unsubscribe_local(&mut self, local: LocalId, filter: &str) {
        if let Some(id) = self.connections.local_session(local) {
            self.sessions.unsubscribe(&mut self.cx, &mut self.router, id, filter);
        }
    }

    pub(crate) fn subscriptions_local(&self, local: LocalId) -> Vec<(String, Subscription)> {
        let Some(id) = self.connections.local_session(local) else { return Vec::new() };
        self.sessions.subscriptions(&self.router, id).collect()
    }

    /// Above QoS 0, a message that is taken is acknowledged by an event once it is safe.
    pub(crate) fn publish_local(&mut self, local: LocalId, packet_id: u16, content: Content<'_>) -> Option<Outcome> {
        let id = self.connections.local_session(local)?;
        if let Some(hold) = self.hold_local(local, content.size()) {
            return Some(Outcome::Wait(hold));
        }
        let before = self.cx.spent;
        let content = Content { realm: self.sessions[id].realm, publisher: self.sessions[id].key, ..content };
        let outcome = self.publisher().publish(Source::Session { id, packet_id, exceeded: None }, content);
        self.cx.spent += 1 + (content.size() / BYTES_PER_UNIT) as u64;
        self.connections.charge_local(local, self.cx.spent - before);
        // Or the next client to publish would be made to wait for it.
        self.cx.mesh.take_congestion();
        let gate = match outcome {
            Outcome::Routed { gate, .. } => gate,
            Outcome::Repeated => Gate::default(),
            Outcome::Refused(_) | Outcome::Wait(_) => return Some(outcome),
        };
        if let Some(kind) = AckKind::answering(content.qos) {
            let (outlet, reason) = (Outlet::Local(local), ReasonCode::SUCCESS);
            self.connections.acknowledge(&mut self.cx, outlet, gate, kind, packet_id, reason);
        }
        Some(outcome)
    }

    /// What would keep a socket from being read.
    fn hold_local(&mut self, local: LocalId, size: usize) -> Option<Hold> {
        let mesh = &self.cx.mesh;
        if self.cx.stopping {
            Some(Hold::Admission)
        } else if let Some(peer) = mesh.topology().peers().find(|&peer| mesh.is_congested(peer)) {
            Some(Hold::Link(peer))
        } else if self.connections.has_had_turn(local) {
            Some(Hold::Turn)
        } else {
            self.connections.pace_local(&mut self.cx, local, size).map(Hold::Until)
        }
    }

    /// Has a message that was not taken answered in its turn, behind those that wait for the store.
    pub(crate) fn refuse_local(&mut self, local: LocalId, kind: AckKind, packet_id: u16, reason: ReasonCode) {
        if self.connections.local_session(local).is_some() {
            self.connections.acknowledge(&mut self.cx, Outlet::Local(local), Gate::default(), kind, packet_id, reason);
        }
    }

    pub(crate) fn acknowledge_local(&mut self, local: LocalId, kind: AckKind, packet_id: u16) {
        self.handle_local_ack(local, &Ack::new(kind, packet_id, ReasonCode::SUCCESS));
    }

    /// Ends a delivery in one step, whatever its QoS.
    pub(crate) fn finish_local(&mut self, local: LocalId, qos: QoS, packet_id: u16) {
        if let Some(kind) = AckKind::answering(qos) {
            self.handle_local_ack(local, &Ack::new(kind, packet_id, ReasonCode::UNSPECIFIED_ERROR));
        }
    }

    /// The other end will not take a delivery, which is then finished like any other.
    pub(crate) fn note_refused_local(&mut self, local: LocalId, delivery: &Delivery) {
        if let Some(id) = self.connections.local_session(local) {
            self.courier().observe_refused(id, delivery);
        }
    }

    fn handle_local_ack(&mut self, local: LocalId, ack: &Ack<'_>) {
        let Some(id) = self.connections.local_session(local) else { return };
        if let Err(Stop::End(reason)) = self.courier().handle_ack(Outlet::Local(local), id, ack) {
            self.disconnect(id, *reason);
        }
    }

    /// Forgets one packet identifier of its QoS 2 publishes, or all, because no PUBREL is going to come.
    pub(crate) fn forget_receipts_local(&mut self, local: LocalId, packet_id: Option<u16>) {
        let Some(id) = self.connections.local_session(local) else { return };
        let session = &mut self.sessions[id];
        for packet_id in packet_id.map_or_else(|| session.receipts.all(), |only| vec![only]) {
            if session.receipts.remove(packet_id) {
                session.note_released(&mut self.cx, packet_id);
            }
        }
    }

    /// Has its deliveries numbered from behind `last`, unless the store numbers them or some are in flight.
    pub(crate) fn skip_packet_ids_local(&mut self, local: LocalId, last: u16) {
        let Some(id) = self.connections.local_session(local) else { return };
        let session = &mut self.sessions[id];
        if !session.is_durable() && session.flow.as_ref().is_none_or(|flow| flow.window.is_empty()) {
            session.last_packet_id = last;
        }
    }

    pub(crate) fn poll_local(&mut self, local: LocalId) -> Option<LocalEvent> {
        self.take_local_event(local).or_else(|| {
            let id = self.connections.local_session(local).filter(|&id| self.sessions[id].has_backlog())?;
            self.local_is_behind |= self.pump(Outlet::Local(local), id);
            self.take_local_event(local)
        })
    }

    fn take_local_event(&mut self, local: LocalId) -> Option<LocalEvent> {
        self.poll_local_reply(local).or_else(|| self.connections.poll_local_delivery(local))
    }

    /// For a client that has no room for a delivery now.
    pub(crate) fn poll_local_reply(&mut self, local: LocalId) -> Option<LocalEvent> {
        self.connections.poll_local_reply(&self.cx, local)
    }

    pub(crate) fn disconnect_local(&mut self, local: LocalId) {
        if let Some(id) = self.connections.local_session(local) {
            self.disconnect(id, DisconnectReason::Goodbye(ReasonCode::SUCCESS));
        }
        self.connections.remove_local(local);
    }
}
