//! A client's PUBACK, PUBREC, PUBREL and PUBCOMP (section 4.3).

use std::hint::cold_path;

use super::Courier;
use crate::delivery::Awaiting;
use crate::mesh::Settlement;
use crate::mesh::store::Request;
use crate::message::Lease;
use crate::packet::{Ack, AckKind, ReasonCode};
use crate::shard::connection::Stop;
use crate::shard::context::{DisconnectReason, Gate, Outlet, SessionId};

impl Courier<'_> {
    #[inline(always)]
    pub fn handle_ack(&mut self, outlet: Outlet, id: SessionId, ack: &Ack<'_>) -> Result<(), Stop> {
        let &Ack { kind, packet_id, reason, .. } = ack;
        if kind == AckKind::PubRel {
            self.handle_release(outlet, id, packet_id);
            return Ok(());
        }
        if self.cx.observer.is_on() {
            self.observe_ack(outlet, id, packet_id, reason);
        }
        let session = &mut self.sessions[id];
        let outlives_connection = session.expiry > 0 || session.is_durable();
        let found = match &mut session.flow {
            Some(flow) => flow.window.find(packet_id).map(|index| (index, flow)),
            None => None,
        };
        let Some((index, flow)) = found else {
            cold_path();
            // A session that was resumed may be about to send it again.
            if kind == AckKind::PubRec && !reason.is_failure() && !outlives_connection {
                let reason = ReasonCode::PACKET_IDENTIFIER_NOT_FOUND;
                self.connections.acknowledge(self.cx, outlet, Gate::default(), AckKind::PubRel, packet_id, reason);
            }
            return Ok(());
        };
        match (kind, flow.window.awaiting(index)) {
            (AckKind::PubRec, Awaiting::PubRec | Awaiting::PubComp) if !reason.is_failure() => {
                let lease = flow.release(index, &mut self.queues.balance);
                if flow.has_backlog() {
                    self.connections.wake(outlet);
                }
                let mut gate = session.note_received(self.cx, packet_id);
                if let Some(lease) = lease {
                    self.finish_lease(id, lease);
                    // Once the client has its PUBREL, no crash may bring the message back for another member.
                    gate.requests = self.cx.mesh.ask_store(Request::Commit);
                }
                self.write_release(outlet, gate, packet_id);
            }
            (AckKind::PubAck, Awaiting::PubAck)
            | (AckKind::PubRec, Awaiting::PubRec | Awaiting::PubComp)
            | (AckKind::PubComp, Awaiting::PubComp) => {
                let lease = flow.finish(index, &mut self.queues.balance);
                if flow.has_backlog() {
                    self.connections.wake(outlet);
                }
                session.note_done(self.cx, packet_id);
                self.queues.tidy(session);
                if let Some(lease) = lease {
                    self.finish_lease(id, lease);
                }
            }
            _ => return Err(DisconnectReason::Unexpected(kind.name()).into()),
        }
        Ok(())
    }

    #[inline(never)]
    fn finish_lease(&mut self, id: SessionId, lease: Lease) {
        if let Some(flow) = &mut self.sessions[id].flow {
            flow.reading.begin(self.cx.now.steady);
        }
        self.settle(Some(lease), Settlement::Done);
    }

    #[inline]
    fn handle_release(&mut self, outlet: Outlet, id: SessionId, packet_id: u16) {
        let session = &mut self.sessions[id];
        let (mut gate, mut reason) = (Gate::default(), ReasonCode::PACKET_IDENTIFIER_NOT_FOUND);
        if session.receipts.remove(packet_id) {
            (gate, reason) = (session.note_released(self.cx, packet_id), ReasonCode::SUCCESS);
            if let Outlet::Socket(slot) = outlet {
                let open = &mut self.connections[slot].open_receipts;
                *open = open.saturating_sub(1);
            }
        }
        self.connections.acknowledge(self.cx, outlet, gate, AckKind::PubComp, packet_id, reason);
    }

    #[inline(always)]
    pub(super) fn write_release(&mut self, outlet: Outlet, gate: Gate, packet_id: u16) {
        self.connections.acknowledge(self.cx, outlet, gate, AckKind::PubRel, packet_id, ReasonCode::SUCCESS);
    }
}
