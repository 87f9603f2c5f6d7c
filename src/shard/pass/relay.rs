//! What the host needs to relay this shard's clients to another node, and to serve those that are relayed to it.

use tracing::warn;

use super::Shard;
use crate::shard::admission::check_listener;
use crate::shard::connection::{PacketHandler, RelayRequest, input};
use crate::shard::context::{DisconnectReason, Slot};
use crate::shard::session::Session;

/// Where the socket is.
impl Shard {
    /// Before any client connects.
    pub(crate) fn relay_everyone(&mut self) {
        self.cx.relays = true;
    }

    pub(super) fn begin_relaying(&mut self, slot: Slot) {
        match (self.cx.stopping, &self.drain) {
            (true, _) => self.close(slot, DisconnectReason::Shutdown),
            (_, Some(_)) => self.close(slot, DisconnectReason::Draining),
            _ => self.connections[slot].begin_relaying(),
        }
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
        let connections = self.cx.relays.then(|| self.connections.iter()).into_iter().flatten();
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
