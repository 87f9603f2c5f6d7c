//! The end of a connection, and what becomes of its session and its will.

use tracing::{info, warn};

use super::Shard;
use super::events::SessionEnd;
use crate::config::WillOnTakeover;
use crate::packet::ReasonCode;
use crate::shard::admission::release_address;
use crate::shard::context::{DisconnectReason, Outlet, SessionId, excerpt};

impl Shard {
    /// Ends a session's connection, if it has one. The session goes too, unless it has an expiry.
    pub(super) fn disconnect(&mut self, id: SessionId, why: DisconnectReason) {
        let session = &mut self.sessions[id];
        let Some(outlet) = session.outlet() else { return };
        let (client_id, addr, realm) =
            (excerpt(&session.client_id), self.connections.address(outlet), session.realm_name());
        let listener = self.connections.listener_name(outlet);
        if !why.is_ordinary() {
            warn!(client_id, %addr, realm, reason = why.to_string(), topic = why.topic(), listener, "disconnected");
        } else if self.cx.settings.config.logging.connections && matches!(outlet, Outlet::Socket(_)) {
            info!(client_id, %addr, realm, reason = why.to_string(), listener, "disconnected");
        }
        let listener = listener.map(Box::from);
        let discards_will = match why {
            DisconnectReason::Goodbye(reason) => reason == ReasonCode::SUCCESS,
            DisconnectReason::TakenOver(_) => self.cx.settings.config.server.will_on_takeover == WillOnTakeover::Never,
            DisconnectReason::Draining | DisconnectReason::Shutdown | DisconnectReason::Moved => {
                !self.cx.settings.config.server.will_on_shutdown
            }
            _ => false,
        };
        let defers_will = matches!(why, DisconnectReason::NodeLost | DisconnectReason::Moved);
        self.connections.disconnect(&mut self.cx, outlet, &why);
        if let Outlet::Socket(slot) = outlet
            && self.cx.observer.sees_packets()
        {
            let client = (Some(&**session.identity().realm()), Some(&*session.client_id));
            self.connections[slot].observe_output(&mut self.cx.observer, client);
        }
        session.go_offline(&self.cx, addr, listener, why);
        session.detach(&mut self.cx);
        if let Outlet::Socket(slot) = outlet {
            self.admission.end_renewal(slot);
            self.takeovers.release(self.connections[slot].id);
            release_address(&mut self.cx, &mut self.connections[slot], session.key);
        }
        if discards_will {
            self.discard_will_of(id);
        } else if defers_will {
            self.restored_wills.defer(&mut self.cx, &mut self.sessions[id]);
        }
        let client = self.sessions[id].key;
        if self.sessions[id].expiry == 0 {
            self.remove_session(id, SessionEnd::WithConnection);
        } else {
            self.suspend_session(id);
        }
        if let Outlet::Socket(_) = outlet {
            self.release_if_unused(client);
        }
    }

    /// Disconnects the clients whose queues have overflowed.
    #[inline]
    pub(super) fn disconnect_overflowing(&mut self) {
        while let Some((id, reason)) = self.courier().poll_overflowing() {
            self.disconnect(id, DisconnectReason::QueueFull(reason));
            self.courier().settle_balance();
        }
    }

    /// Keeps a session whose connection has ended.
    fn suspend_session(&mut self, id: SessionId) {
        self.sessions.update_groups(&mut self.cx, &mut self.router, id);
        self.courier().suspend_flow(id);
        match &mut self.sessions[id].will {
            Some(will) if will.delay() > 0 => will.start_delay(&mut self.cx),
            _ => self.publisher().publish_will_of(id),
        }
        self.sessions.arm(&mut self.cx, id);
        self.report_disconnected(id);
    }

    /// Deletes a session, closing its connection for that reason if it has one. A will that was waiting goes out.
    pub(super) fn end_session(&mut self, id: SessionId, reason: DisconnectReason) {
        if self.sessions[id].outlet().is_none() {
            return self.remove_session(id, SessionEnd::Deleted(reason));
        }
        self.sessions[id].expiry = 0;
        self.disconnect(id, reason);
    }

    /// The session is offline.
    pub(super) fn remove_session(&mut self, id: SessionId, end: SessionEnd) {
        self.observe_last_filters(id, &end);
        self.sessions.unsubscribe_all(&mut self.cx, &mut self.router, id);
        self.courier().end_flow(id);
        self.courier().log_drops(id);
        self.publisher().publish_will_of(id);
        let session = self.sessions.remove(&mut self.cx, id);
        // First, so that its home has heard of this session before it lets the client have another.
        self.report_end(&session, &end);
        self.admission.placement().unforward(&mut self.cx, session.key, session.forwards);
        if let Some(record) = session.last_disconnect() {
            self.history.remember(&session.client_id, record.clone());
        }
    }

    pub(super) fn discard_will_of(&mut self, id: SessionId) {
        if let Some(will) = self.sessions[id].will.take() {
            will.discard(&mut self.cx);
        }
    }
}
