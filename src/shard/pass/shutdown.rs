//! Stopping in two steps, so that wills and what was acknowledged reach subscribers before anyone is disconnected.

use super::Shard;
use crate::shard::connection::PacketHandler;
use crate::shard::context::{DisconnectReason, SessionId};
use crate::shard::session::Session;

impl Shard {
    /// Takes no more clients or publishes, and publishes the wills that have no delay.
    pub(crate) fn begin_shutdown(&mut self) {
        if std::mem::replace(&mut self.cx.stopping, true) {
            return;
        }
        self.drain = None;
        if !self.cx.settings.config.server.will_on_shutdown {
            for id in self.sessions_where(|session| session.outlet().is_some()) {
                self.discard_will_of(id);
            }
        }
        let is_due =
            |session: &Session| session.will.as_ref().is_some_and(|will| will.delay().min(session.expiry) == 0);
        for id in self.sessions_where(|session| is_due(session) && !self.is_relayed_here(session)) {
            self.publisher().publish_will_of(id);
        }
        for slot in self.relaying_slots() {
            self.close(slot, DisconnectReason::Shutdown);
        }
        self.report_shutdown();
    }

    /// Whether nothing is left to pass on, to commit or to write.
    pub(crate) fn is_quiet(&self) -> bool {
        let mesh = &self.cx.mesh;
        self.next_pass() > 0
            && mesh.last_awaited() <= self.cx.committed
            && self.cx.node.as_ref().is_none_or(|node| node.stalled.is_empty() && !mesh.is_parking())
            && mesh.applied_ticket() == mesh.last_ticket()
            && !mesh.topology().peers().any(|peer| mesh.has_outgoing(peer))
            && !self.connections.have_pending_output()
            && self.relaying_slots().is_empty()
            && !self.sessions.iter().any(|(_, session)| session.outlet().is_some() && session.has_backlog())
    }

    /// Disconnects everyone.
    pub(crate) fn finish_shutdown(&mut self) {
        // Their nodes are not stopping. The store keeps their wills, and its next owner gives them time to return.
        for id in self.sessions_where(|session| self.is_relayed_here(session)) {
            self.sessions[id].will.take().inspect(|will| will.abandon(&mut self.cx));
        }
        for slot in self.relaying_slots() {
            self.end_relaying(slot, None);
        }
        for slot in self.connections.iter().map(|connection| connection.id.slot()).collect::<Vec<_>>() {
            self.close(slot, DisconnectReason::Shutdown);
        }
        for id in self.sessions_where(|session| session.outlet().is_some()) {
            self.disconnect(id, DisconnectReason::Shutdown);
        }
        self.queues.log_group_drops();
    }

    pub(crate) fn has_connections(&self) -> bool {
        self.connections.len() > 0
    }

    pub(super) fn sessions_where(&self, wanted: impl Fn(&Session) -> bool) -> Vec<SessionId> {
        self.sessions.iter().filter(|(_, session)| wanted(session)).map(|(id, _)| id).collect()
    }
}
