//! What the host needs to relay this shard's clients to another node, and to serve those that are relayed to it.

use tracing::warn;

use super::Shard;
use crate::shard::admission::check_listener;
use crate::shard::connection::{PacketHandler, RelayRequest, Stop, input};
use crate::shard::context::{DisconnectReason, Slot};
use crate::shard::session::Session;
use crate::time::Millis;

/// Where the socket is.
impl Shard {
    /// Its CONNECT is for the node that serves this partition.
    pub(super) fn begin_relaying(&mut self, slot: Slot, partition: u8) {
        match (self.cx.stopping, &self.drain) {
            _ if self.connections[slot].relayed_by().is_some() => self.connections.begin_relaying(slot, partition),
            (true, _) => self.close(slot, DisconnectReason::Shutdown),
            (_, Some(_)) => self.close(slot, DisconnectReason::Draining),
            _ => self.connections.begin_relaying(slot, partition),
        }
    }

    /// The partition that a connection is relayed to, and by when that has to have taken it.
    pub(crate) fn relay_target(&self, slot: Slot) -> (u8, Millis) {
        (self.connections[slot].relayed_to().expect("it is relayed"), self.cx.login_deadline())
    }

    pub(crate) fn connect_packet(&self, slot: Slot) -> Vec<u8> {
        self.admission.connect_packet(slot)
    }

    /// Reads its CONNECT again, if this node has come to serve that partition. Says whether it has.
    pub(crate) fn serve_after_all(&mut self, slot: Slot, partition: u8) -> bool {
        if !self.cx.node.as_ref().is_some_and(|node| node.serves(partition)) {
            return false;
        }
        let packet = self.admission.connect_packet(slot);
        self.connections.end_relaying(slot);
        self.admission.start_over(&self.cx, slot);
        if let Err(Stop::End(reason)) = self.handle_connect(slot, &packet) {
            self.close(slot, *reason);
        }
        true
    }

    /// Why a client that has had no answer need not wait for one: it has gone, or is to be closed.
    pub(crate) fn relay_ending(&self, slot: Slot) -> Option<DisconnectReason> {
        self.connections[slot].reason_not_to_wait().cloned()
    }

    /// The next connection that is new, or may have input, or room for output.
    pub(crate) fn poll_relaying(&mut self) -> Option<Slot> {
        self.connections.poll_relaying()
    }

    pub(crate) fn is_relaying(&self, slot: Slot) -> bool {
        self.connections.get(slot).is_some_and(|connection| connection.is_relaying())
    }

    pub(crate) fn relay_request(&self, slot: Slot) -> RelayRequest {
        self.connections[slot].relay_request()
    }

    /// Hands `forward` all that has come, unless that is `None`. Once nothing is left, says why no more will come.
    pub(crate) fn take_relayed_input(
        &mut self,
        slot: Slot,
        forward: Option<impl FnOnce(&[u8])>,
    ) -> Option<&DisconnectReason> {
        self.connections.take_relayed_input(&self.cx, slot, forward)
    }

    pub(crate) fn has_room_to_relay(&self, slot: Slot) -> bool {
        self.connections[slot].has_room()
    }

    pub(crate) fn write_relayed(&mut self, slot: Slot, bytes: &[u8]) {
        self.connections.write_relayed(slot, bytes);
    }

    /// Closes the socket. A `refusal` is for a client that has had no answer yet.
    pub(crate) fn end_relaying(&mut self, slot: Slot, refusal: Option<DisconnectReason>) {
        self.connections.end_relaying(slot);
        self.close(slot, refusal.unwrap_or(DisconnectReason::Hangup));
    }

    /// The other node knows neither this one's listeners nor the certificate, so a reload here has to look at them.
    pub(super) fn review_relaying(&mut self) {
        for slot in self.relaying_slots() {
            match check_listener(&self.cx.settings, None, &self.connections[slot]) {
                Ok(()) => self.connections[slot].follow_listener(&self.cx.settings),
                Err(reason) => self.close(slot, reason),
            }
        }
    }

    pub(super) fn relaying_slots(&self) -> Vec<Slot> {
        let connections = self.cx.node.as_ref().map(|_| self.connections.iter()).into_iter().flatten();
        connections.filter(|it| it.is_relaying()).map(|it| it.id.slot()).collect()
    }
}

/// Where the session is.
impl Shard {
    /// As [`Self::handle_accept`], for a client whose socket `node` has.
    pub(crate) fn handle_relayed(&mut self, node: &str, request: RelayRequest) -> Option<Slot> {
        let Some(listener) = request.choose_listener(&self.cx.settings.listeners).map(|listener| listener.id) else {
            warn!(addr = %request.address, node, reason = %DisconnectReason::NoSuchListener, "refused");
            return None;
        };
        let slot = self.handle_accept(listener, request.address)?;
        self.connections[slot].take_as_relayed(node, request);
        Some(slot)
    }

    /// As [`Self::handle_ended`].
    pub(crate) fn handle_relayed_end(&mut self, slot: Slot, reason: DisconnectReason) {
        input::end_for(self, slot, reason);
    }

    /// The next connection whose node is to be asked for a sign of life.
    pub(crate) fn poll_relay_question(&mut self) -> Option<Slot> {
        std::iter::from_fn(|| self.takeovers.poll_question()).find_map(|id| self.connections.locate(id))
    }

    pub(crate) fn handle_relay_answer(&mut self, slot: Slot) {
        self.takeovers.release(self.connections[slot].id);
    }

    pub(super) fn is_relayed_here(&self, session: &Session) -> bool {
        self.connections.socket(session.outlet()).is_some_and(|connection| connection.relayed_by().is_some())
    }
}
