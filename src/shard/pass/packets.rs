//! What each packet of a client sets going, and what the client is told.

use super::Shard;
use crate::limit::LimitExceeded;
use crate::packet::{Ack, BarePublish, Disconnect, Header, PINGRESP, Packet};
use crate::shard::connection::{Connections, Hold, Pause};
use crate::shard::connection::{PacketHandler, Stop};
use crate::shard::context::{Context, DisconnectReason, Gate, Outlet, SessionId, Slot};

impl PacketHandler for Shard {
    #[inline(always)]
    fn parts(&mut self) -> (&mut Context, &mut Connections) {
        (&mut self.cx, &mut self.connections)
    }

    #[inline(never)]
    fn handle_connect(&mut self, slot: Slot, bytes: &[u8]) -> Result<usize, Stop> {
        let Some((size, progress)) = self.admission.read_connect(&mut self.cx, &mut self.connections[slot], bytes)?
        else {
            return Ok(0);
        };
        self.advance(slot, progress);
        Ok(size)
    }

    #[inline(always)]
    fn handle_packet(&mut self, slot: Slot, id: SessionId, header: Header, bytes: &[u8]) -> Result<usize, Stop> {
        let connection = &self.connections[slot];
        let (version, metered) = (connection.negotiated.version, self.cx.settings.has_rates || connection.is_metered());
        let exceeded = if metered { self.meter(slot, id, header)? } else { None };
        let Some(body) = bytes.get(header.body_at..header.size) else { return Ok(0) };
        if header.first == BarePublish::FIRST_BYTE
            && !metered
            && let size @ 1.. = self.handle_burst(slot, id, bytes)
        {
            return Ok(size);
        }
        if header.is_publish() {
            self.handle_publish(slot, id, (header.first, body), exceeded)?;
        } else if let Some(ack) = Ack::decode_plain(header.first, body) {
            self.courier().handle_ack(Outlet::Socket(slot), id, &ack)?;
        } else {
            self.handle_other(slot, id, Packet::decode(version, header.first, body)?)?;
        }
        if metered {
            self.connections[slot].end_metering(header, self.cx.settings.has_rates);
        }
        Ok(header.size)
    }

    fn observe_packet(&mut self, slot: Slot, packet: &[u8]) {
        self.observe_input(slot, packet);
    }

    fn note_exceeded(&mut self, id: SessionId, exceeded: LimitExceeded) {
        self.courier().note_exceeded(id, exceeded);
    }

    fn close(&mut self, slot: Slot, reason: DisconnectReason) {
        match self.connections[slot].session() {
            Some(id) => self.disconnect(id, reason),
            None if self.connections[slot].is_relaying() => self.connections.ask_to_close_relayed(slot, reason),
            None => {
                self.report_refusal(slot, &reason);
                self.admission.refuse(&mut self.cx, &mut self.connections, &mut self.history, slot, reason);
            }
        }
    }
}

impl Shard {
    fn meter(&mut self, slot: Slot, id: SessionId, header: Header) -> Result<Option<LimitExceeded>, Stop> {
        let limits = self.cx.settings.limits_of(self.sessions[id].identity().realm());
        self.connections[slot].meter(header, limits, self.cx.now.steady).map_err(|Pause { until, exceeded }| {
            if let Some(exceeded) = exceeded {
                self.note_exceeded(id, exceeded);
            }
            Stop::Wait(Hold::Until(until))
        })
    }

    #[inline(never)]
    fn handle_other(&mut self, slot: Slot, id: SessionId, packet: Packet<'_>) -> Result<(), Stop> {
        match packet {
            Packet::Ack(ack) => self.courier().handle_ack(Outlet::Socket(slot), id, &ack),
            Packet::Subscribe(subscribe) => self.handle_subscribe(slot, id, &subscribe),
            Packet::Unsubscribe(unsubscribe) => self.handle_unsubscribe(slot, id, &unsubscribe),
            Packet::Disconnect(disconnect) => Err(self.handle_disconnect(id, &disconnect).into()),
            Packet::Auth(auth) => {
                Ok(self.admission.handle_auth(&self.connections[slot], self.sessions[id].identity(), &auth)?)
            }
            Packet::PingReq => {
                self.connections.reply(&mut self.cx, slot, Gate::default(), |out| out.extend_from_slice(&PINGRESP));
                Ok(())
            }
            other => Err(DisconnectReason::Unexpected(other.name()).into()),
        }
    }

    fn handle_disconnect(&mut self, id: SessionId, disconnect: &Disconnect<'_>) -> DisconnectReason {
        match disconnect.properties.session_expiry() {
            Some(1..) if self.sessions[id].expiry == 0 => {
                return DisconnectReason::Protocol("DISCONNECT gives an expiry to a session that had none");
            }
            Some(asked) => self.sessions[id].expiry = self.cx.capped_expiry(asked),
            None => {}
        }
        DisconnectReason::Goodbye(disconnect.reason)
    }
}
