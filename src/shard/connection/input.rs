//! From a socket's bytes to packets.
//!
//! Packets are read where the host received them. Only an incomplete one, or what comes during a hold, is copied.

use std::{io, mem};

use super::Connections;
use super::state::{Connection, Phase};
use super::waiting::Hold;
use crate::limit::LimitExceeded;
use crate::packet::Header;
use crate::shard::context::{BYTES_PER_UNIT, Context, DisconnectReason, SessionId, Slot};
use crate::transport::Status;

/// The work that one connection may cause in a pass.
pub(super) const TURN: u64 = 2048;
/// During a hold, the socket is no longer read once this much waits.
const BUFFERED_WHILE_HELD: usize = 16 << 10;
/// The most replies that may wait for a client which does not read them.
const MAX_REPLY_BYTES: u32 = 1 << 20;

/// What deals with the packets. A packet may change any connection, so the handler owns them all and lends them back.
pub(crate) trait PacketHandler {
    fn parts(&mut self) -> (&mut Context, &mut Connections);

    /// Reads a packet that comes before CONNACK. Returns its size once it is whole, and 0 until then.
    fn handle_connect(&mut self, slot: Slot, bytes: &[u8]) -> Result<usize, Stop>;

    /// The same for a later packet, which `bytes` begin with. It may take some that follow too.
    fn handle_packet(&mut self, slot: Slot, id: SessionId, header: Header, bytes: &[u8]) -> Result<usize, Stop>;

    /// Is shown each whole packet once, ahead of the above, while the observer sees packets.
    fn observe_packet(&mut self, slot: Slot, packet: &[u8]);

    /// Counts a limit that the connection has passed, and tells its client.
    fn note_exceeded(&mut self, id: SessionId, exceeded: LimitExceeded);

    /// Closes a connection, if it is still open.
    fn close(&mut self, slot: Slot, reason: DisconnectReason);
}

/// Why a packet was not dealt with. After `Wait` it is read again.
pub(crate) enum Stop {
    Wait(Hold),
    End(Box<DisconnectReason>),
}

impl<E: Into<DisconnectReason>> From<E> for Stop {
    #[cold]
    fn from(reason: E) -> Self {
        Self::End(Box::new(reason.into()))
    }
}

impl Connection {
    #[inline]
    pub(super) fn wants_input(&self) -> bool {
        (self.hold.is_none() || self.input.unread().len() < BUFFERED_WHILE_HELD)
            && self.layered.as_ref().is_none_or(|layered| layered.backlog.len() < BUFFERED_WHILE_HELD)
    }
}

#[inline]
pub(crate) fn handle_bytes(handler: &mut impl PacketHandler, slot: Slot, bytes: &[u8]) {
    let (cx, connections) = handler.parts();
    cx.counters.bytes_received += bytes.len() as u64;
    let connection = &mut connections.sockets[slot.0 as usize];
    if connection.is_closed() || connection.input_end.is_some() {
        return;
    }
    connection.last_heard = cx.now.steady;
    match &mut connection.layered {
        None => take_in(handler, slot, bytes),
        Some(layered) if layered.layers.is_tls_handshaking() => {
            if layered.backlog.is_empty() {
                connections.waiting.queue_handshake(connection.id);
            }
            layered.backlog.extend_from_slice(bytes);
        }
        Some(_) => unwrap(handler, slot, bytes),
    }
    let (cx, connections) = handler.parts();
    if connections[slot].input.is_large()
        && let Err(exceeded) = connections[slot].count_input(cx)
    {
        if let Some(id) = connections[slot].session() {
            handler.note_exceeded(id, exceeded);
        }
        handler.close(slot, exceeded.into());
    }
    after_input(handler, slot);
}

/// The peer will send no more.
pub(crate) fn handle_ended(handler: &mut impl PacketHandler, slot: Slot, error: Option<io::ErrorKind>) {
    // What waits may be the last flight of a handshake with packets behind it, or an alert that says why it left.
    continue_handshake(handler, slot);
    let reason = match handler.parts().1[slot].layers().and_then(|layers| layers.interrupted()) {
        Some(error) => DisconnectReason::Transport(Box::new(error)),
        None => error.map_or(DisconnectReason::Hangup, DisconnectReason::Broken),
    };
    end_for(handler, slot, reason);
}

/// Writes the replies whose gates have opened, and reads the connections whose holds are over. Says whether any was.
pub(crate) fn resume(handler: &mut impl PacketHandler) -> bool {
    if !handler.parts().1.gated.is_empty() {
        release_replies(handler);
    }
    let (cx, connections) = handler.parts();
    connections.end_holds(cx);
    while let Some(slot) = handler.parts().1.next_handshake() {
        continue_handshake(handler, slot);
        after_input(handler, slot);
    }
    let turns = handler.parts().1.turns();
    for _ in 0..turns {
        let (cx, connections) = handler.parts();
        if let Some(slot) = connections.take_turn(cx.now.steady) {
            read_buffered(handler, slot);
            after_input(handler, slot);
        }
    }
    turns > 0
}

fn release_replies(handler: &mut impl PacketHandler) {
    let mut gated = mem::take(&mut handler.parts().1.gated);
    gated.retain(|&id| {
        let (cx, connections) = handler.parts();
        let Some(slot) = connections.locate(id) else { return false };
        let released = connections.write_open_replies(cx, slot);
        let more = connections[slot].has_held_replies();
        match connections[slot].hold {
            _ if !released => {}
            Some(Hold::Admission | Hold::Replies) => connections.release(slot, cx.now.steady),
            _ => after_input(handler, slot),
        }
        more
    });
    handler.parts().1.gated.append(&mut gated);
}

/// The connection is to be closed once all that it has sent is dealt with.
pub(crate) fn end_for(handler: &mut impl PacketHandler, slot: Slot, reason: DisconnectReason) {
    end_input(handler, slot, reason);
    after_input(handler, slot);
}

fn end_input(handler: &mut impl PacketHandler, slot: Slot, reason: DisconnectReason) {
    let (cx, connections) = handler.parts();
    connections[slot].input_end.get_or_insert_with(|| Box::new(reason));
    if connections[slot].hold == Some(Hold::Output) {
        connections.release(slot, cx.now.steady);
    }
}

fn continue_handshake(handler: &mut impl PacketHandler, slot: Slot) {
    let connection = &mut handler.parts().1[slot];
    let backlog = connection.layered.as_mut().map(|layered| mem::take(&mut layered.backlog)).unwrap_or_default();
    if !backlog.is_empty() && !connection.is_closed() {
        unwrap(handler, slot, &backlog);
    }
}

/// Takes bytes through PROXY, TLS and WebSocket.
fn unwrap(handler: &mut impl PacketHandler, slot: Slot, wire: &[u8]) {
    let connections = handler.parts().1;
    let connection = &mut connections.sockets[slot.0 as usize];
    let Some(layered) = &mut connection.layered else { return };
    let mut plain = mem::take(&mut connections.plain);
    let status = layered.layers.receive(wire, &mut plain, &mut layered.wire);
    let unsent = layered.wire.len();
    let is_before_connect = connection.hold.is_none() && connection.negotiated.auth_method.is_none();
    if matches!(connection.phase, Phase::Opening) && is_before_connect {
        if let Some(address) = layered.layers.proxied_address() {
            connection.set_address(address);
        }
        connection.layered.take_if(|it| it.layers.is_transparent() && !it.layers.has_client_certificate());
    }
    if unsent > 0 {
        connections.outbox.mark(connection);
    }
    take_in(handler, slot, &plain);
    plain.clear();
    handler.parts().1.plain = plain;
    match status {
        // Pings that are never read are answered below MQTT, where no hold applies.
        Ok(Status::Open) if unsent > MAX_REPLY_BYTES as usize => {
            handler.close(slot, DisconnectReason::Protocol("the client sends pings and does not read the answers"));
        }
        Ok(Status::Open) => {}
        Ok(Status::Closed) => end_input(handler, slot, DisconnectReason::Hangup),
        Err(error) => end_input(handler, slot, DisconnectReason::Transport(Box::new(error))),
    }
}

#[inline]
fn take_in(handler: &mut impl PacketHandler, slot: Slot, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let connection = &handler.parts().1[slot];
        if connection.is_closed() {
            return;
        } else if connection.hold.is_some() {
            return buffer(handler, slot, bytes);
        } else if connection.input.is_empty() {
            let read = read_packets(handler, slot, bytes);
            return buffer(handler, slot, &bytes[read..]);
        }
        let needed;
        (needed, bytes) = bytes.split_at(connection.input.missing().min(bytes.len()));
        buffer(handler, slot, needed);
        read_buffered(handler, slot);
    }
}

#[inline]
fn buffer(handler: &mut impl PacketHandler, slot: Slot, bytes: &[u8]) {
    let connections = handler.parts().1;
    connections.sockets[slot.0 as usize].input.extend(bytes, &mut connections.outbox.buffers);
}

fn read_buffered(handler: &mut impl PacketHandler, slot: Slot) {
    let mut input = mem::take(&mut handler.parts().1[slot].input);
    let read = read_packets(handler, slot, input.unread());
    let (cx, connections) = handler.parts();
    input.advance(read, &cx.shared, &mut connections.outbox.buffers);
    connections[slot].input = input;
}

/// Reads packets until the bytes run out, or the connection is held or closed. Returns how far it got.
fn read_packets(handler: &mut impl PacketHandler, slot: Slot, bytes: &[u8]) -> usize {
    let (cx, connections) = handler.parts();
    let (pass, connection) = (connections.pass, &mut connections[slot]);
    if mem::replace(&mut connection.pass, pass) != pass {
        connection.spent = 0;
    }
    let (start, before) = (cx.spent, u64::from(connection.spent));
    cx.mesh.take_congestion();
    let mut read = 0;
    let stop = loop {
        if read == bytes.len() {
            break None;
        }
        let (cx, connections) = handler.parts();
        if connections.is_over_budget(before + cx.spent - start, TURN) {
            break Some(Stop::Wait(Hold::Turn));
        }
        if cx.observer.sees_packets() {
            observe_packet(handler, slot, &bytes[read..]);
        }
        let size = match read_packet(handler, slot, &bytes[read..]) {
            Ok(0) => break None,
            Ok(size) => size,
            Err(stop) => {
                let (cx, connections) = handler.parts();
                connections[slot].is_packet_observed =
                    cx.observer.sees_packets() && whole_packet(&bytes[read..]).is_some();
                break Some(stop);
            }
        };
        let cx = handler.parts().0;
        read += size;
        cx.spent += 1 + (size / BYTES_PER_UNIT) as u64;
        cx.counters.packets_received += 1;
        if let Some(peer) = cx.mesh.take_congestion() {
            break Some(Stop::Wait(Hold::Link(peer)));
        }
    };
    let (cx, connections) = handler.parts();
    let (connection, spent) = (&mut connections[slot], (cx.spent - start) as u32);
    connection.spent = connection.spent.saturating_add(spent);
    connection.activity = connection.activity.saturating_add(spent);
    match stop {
        None => {}
        Some(Stop::Wait(hold)) => connections.hold(slot, hold),
        Some(Stop::End(reason)) => handler.close(slot, *reason),
    }
    read
}

#[cold]
fn whole_packet(bytes: &[u8]) -> Option<&[u8]> {
    bytes.get(..Header::parse(bytes).ok()??.size)
}

#[cold]
fn observe_packet(handler: &mut impl PacketHandler, slot: Slot, bytes: &[u8]) {
    let connection = &mut handler.parts().1[slot];
    if let Some(packet) = whole_packet(bytes)
        && connection.hold.is_none()
        && matches!(connection.phase, Phase::Opening | Phase::Connected(_))
        && !mem::take(&mut connection.is_packet_observed)
    {
        handler.observe_packet(slot, packet);
    }
}

/// The size of the packet that it dealt with, or 0 if there is none yet.
#[inline(always)]
fn read_packet(handler: &mut impl PacketHandler, slot: Slot, bytes: &[u8]) -> Result<usize, Stop> {
    let (cx, connections) = handler.parts();
    let connection = &connections[slot];
    let id = match connection.phase {
        _ if connection.hold.is_some() => return Ok(0),
        Phase::Connected(id) => id,
        Phase::Opening => return handler.handle_connect(slot, bytes),
        Phase::Leaving { .. } | Phase::Relaying(_) | Phase::Closed => return Ok(0),
    };
    let Some(header) = Header::parse(bytes)? else { return Ok(0) };
    let limit = cx.settings.max_packet_size;
    if header.size > limit {
        return Err(DisconnectReason::TooLarge { size: header.size, limit, key: "max_packet_size" }.into());
    }
    if connection.replied > MAX_REPLY_BYTES && connection.input_end.is_none() {
        return Err(Stop::Wait(Hold::Output));
    }
    if connection.replies.as_ref().is_some_and(|replies| replies.is_full()) {
        return Err(Stop::Wait(Hold::Replies));
    }
    handler.handle_packet(slot, id, header, bytes)
}

/// Closes a connection whose input is over and dealt with, and has the host pause or resume reading.
#[inline]
fn after_input(handler: &mut impl PacketHandler, slot: Slot) {
    let connections = handler.parts().1;
    let connection = &mut connections.sockets[slot.0 as usize];
    if connection.is_relaying() {
        connections.relaying.push_back(connection.id);
    } else if let Some(reason) = &connection.input_end {
        let is_done = match connection.hold {
            // A client that has only closed its sending side still gets its replies.
            None => connection.replies.is_none() || !matches!(**reason, DisconnectReason::Hangup),
            Some(_) => connection.input.is_empty(),
        };
        if let Some(reason) = connection.input_end.take_if(|_| is_done) {
            handler.close(slot, *reason);
        }
    } else if connection.wants_input() != connection.reading {
        connections.outbox.mark(connection);
    }
}
