//! What the host is to do with the sockets. Each connection gets one send a pass, whatever was written to it.

use std::collections::VecDeque;
use std::mem;

use super::Connections;
use super::state::{Connection, Phase};
use super::waiting::Hold;
use crate::auth::Credentials;
use crate::delivery::Pool;
use crate::message::Message;
use crate::observe::{Direction, Observer};
use crate::realm::Realm;
use crate::shard::context::{ConnectionId, Context, SessionId, Slot};

/// Sockets served in one pass. A wider fan-out takes several, with the input that has come read in between.
const SOCKETS_PER_PASS: usize = 1024;
/// What a send costs, in units of work.
const SEND_COST: u32 = 128;

/// How much of a large payload goes through TLS or WebSocket for one send, since each connection needs its own copy.
const PART_BYTES: usize = 128 << 10;
/// A connection that closes with more than this of such a payload to go is cut off inside the packet.
const LAST_PART_BYTES: usize = 1 << 20;

pub(crate) enum Action {
    /// Write `bytes`, with a message's payload at that offset, and then call `handle_sent`.
    Send {
        slot: Slot,
        bytes: Vec<u8>,
        splice: Option<(usize, Message)>,
    },
    Read {
        slot: Slot,
        reading: bool,
    },
    /// Finish the send under way, write `last` and close.
    Close {
        slot: Slot,
        last: Vec<u8>,
    },
    /// Stop using the socket, and then call `handle_detached`.
    Detach {
        slot: Slot,
    },
    /// Have the credentials checked, and then call `handle_verdict`.
    Verify {
        id: ConnectionId,
        credentials: Box<Credentials>,
    },
}

#[derive(Default)]
pub(super) struct Outbox {
    pub buffers: Pool<Vec<u8>>,
    /// The connections that may have something for the host.
    dirty: VecDeque<ConnectionId>,
    /// Those to be looked at in the next pass.
    later: Vec<ConnectionId>,
    served: usize,
}

impl Outbox {
    #[inline]
    pub fn begin_pass(&mut self) {
        self.served = 0;
        if !self.later.is_empty() {
            self.dirty.extend(self.later.drain(..));
        }
    }

    #[cfg(test)]
    pub fn lists(&self, id: ConnectionId) -> bool {
        self.dirty.contains(&id) || self.later.contains(&id)
    }

    pub fn has_actions(&self) -> bool {
        !self.dirty.is_empty() || !self.later.is_empty()
    }

    #[inline]
    pub fn mark(&mut self, connection: &mut Connection) {
        if !mem::replace(&mut connection.dirty, true) {
            self.dirty.push_back(connection.id);
        }
    }

    pub fn mark_for_next_pass(&mut self, connection: &mut Connection) {
        if !mem::replace(&mut connection.dirty, true) {
            self.later.push(connection.id);
        }
    }

    /// Readies a connection to be written to.
    #[inline(always)]
    pub fn open(&mut self, connection: &mut Connection) {
        self.mark(connection);
        if connection.out.capacity() == 0 {
            connection.out = self.buffers.take();
        }
    }
}

impl Connection {
    /// Whether a message may be written now. Beyond this it waits in the session's queue, where limits see it.
    #[inline]
    pub fn has_room(&self) -> bool {
        let most = if self.sending { 16 << 10 } else { 256 << 10 };
        self.out.len() < most && self.splice.is_none() && !self.is_blocked()
    }

    /// Shows the observer the packets that are written. The next send, or the close, has to take them.
    #[cold]
    pub fn observe_output(&self, observer: &mut Observer, client: (Option<&Realm>, Option<&str>)) {
        let is_under_way = self.layered.as_ref().is_some_and(|layered| layered.spliced > 0);
        if !is_under_way && observer.sees_packets_of(client.0, client.1) {
            let whole =
                self.splice.as_deref().map(|(at, it)| [&self.out[..*at], it.payload(), &self.out[*at..]].concat());
            observer.packets(client, (Direction::Out, self.negotiated.version), whole.as_ref().unwrap_or(&self.out));
        }
    }

    fn has_output(&self) -> bool {
        !self.out.is_empty()
            || self.splice.is_some()
            || self.layered.as_ref().is_some_and(|layered| !layered.wire.is_empty())
    }

    /// Takes what is written, as it goes on the wire. Through layers it stops after `part` bytes of a spliced payload.
    #[inline]
    fn take_output(&mut self, buffers: &mut Pool<Vec<u8>>, part: usize) -> Vec<u8> {
        let Some(layered) = &mut self.layered else { return mem::take(&mut self.out) };
        let mut wire = if layered.wire.is_empty() { buffers.take() } else { mem::take(&mut layered.wire) };
        if let Some((at, message)) = self.splice.as_deref() {
            let (payload, from) = (message.payload(), layered.spliced);
            if from == 0 {
                layered.layers.expect_parts(at + payload.len(), &mut wire);
                layered.layers.send(self.out.drain(..*at).as_slice(), &mut wire);
            }
            layered.spliced = payload.len().min(from + part);
            layered.layers.send(&payload[from..layered.spliced], &mut wire);
            if layered.spliced < payload.len() {
                return wire;
            }
            (self.splice, layered.spliced) = (None, 0);
        }
        let out = mem::take(&mut self.out);
        if !out.is_empty() {
            layered.layers.send(&out, &mut wire);
        }
        buffers.recycle(out);
        wire
    }
}

/// What [`Connections::next_turn`] finds.
pub(crate) enum Turn {
    Act(Action),
    /// The socket is free to send. Its session may add to that, and [`Connections::take_send`] is to follow.
    Write(Slot, Option<SessionId>),
}

impl Connections {
    /// A budget grows with the sends that the pass has to make anyway. Cutting a wide fan-out short would only repeat
    /// them, each with fewer messages.
    #[inline]
    pub fn is_over_budget(&self, spent: u64, budget: u64) -> bool {
        spent >= budget && spent >= budget + u64::from(SEND_COST) * self.outbox.dirty.len() as u64
    }

    /// A send is over. `has_backlog` says whether a session has more.
    #[inline]
    pub fn handle_sent(&mut self, slot: Slot, buffer: Vec<u8>, has_backlog: impl FnOnce(SessionId) -> bool) {
        self.outbox.buffers.recycle(buffer);
        let connection = &mut self.sockets[slot.0 as usize];
        connection.sending = false;
        if connection.has_output() || connection.session().is_some_and(has_backlog) {
            self.outbox.mark(connection);
        }
        if connection.is_relaying() {
            self.relaying.push_back(connection.id);
        }
    }

    /// The next connection that has something for the host in this pass.
    #[inline]
    pub fn next_turn(&mut self, cx: &mut Context) -> Option<Turn> {
        while self.outbox.served < SOCKETS_PER_PASS {
            let id = self.outbox.dirty.pop_front()?;
            let slot = id.slot();
            // One that has left for another shard is still listed.
            let Some(connection) = self.sockets.get_mut(slot.0 as usize).filter(|it| it.id == id) else { continue };
            let action = match connection.phase {
                Phase::Closed => self.remove(cx, slot),
                _ if connection.wants_input() != connection.reading => {
                    connection.reading ^= true;
                    self.outbox.dirty.push_front(id);
                    Action::Read { slot, reading: connection.reading }
                }
                Phase::Leaving { to, told: false } => {
                    (connection.phase, connection.dirty) = (Phase::Leaving { to, told: true }, false);
                    Action::Detach { slot }
                }
                Phase::Opening | Phase::Connected(_) | Phase::Relaying(_) if !connection.sending => {
                    return Some(Turn::Write(slot, connection.session()));
                }
                _ => {
                    connection.dirty = false;
                    if connection.out.is_empty() {
                        self.outbox.buffers.recycle(mem::take(&mut connection.out));
                    }
                    continue;
                }
            };
            self.outbox.served += 1;
            return Some(Turn::Act(action));
        }
        None
    }

    /// Ends a [`Turn::Write`]. With `unfinished` the connection gets another in the next pass.
    #[inline]
    pub fn take_send(&mut self, cx: &mut Context, slot: Slot, unfinished: bool) -> Option<Action> {
        let connection = &mut self.sockets[slot.0 as usize];
        debug_assert!(!connection.sending);
        connection.dirty = false;
        if !connection.has_output() {
            self.outbox.buffers.recycle(mem::take(&mut connection.out));
            if unfinished {
                self.outbox.mark_for_next_pass(connection);
            }
            return None;
        }
        self.outbox.served += 1;
        let bytes = connection.take_output(&mut self.outbox.buffers, PART_BYTES);
        let splice = connection.splice.take_if(|_| connection.layered.is_none()).map(|it| *it);
        connection.sending = true;
        connection.activity = connection.activity.saturating_add(SEND_COST);
        cx.counters.bytes_sent += (bytes.len() + splice.as_ref().map_or(0, |(_, it)| it.payload().len())) as u64;
        // Replies stay behind a payload that is not finished.
        if connection.splice.is_none() {
            connection.replied = 0;
            if connection.hold == Some(Hold::Output) {
                self.release(slot, cx.now.steady);
            }
        }
        Some(Action::Send { slot, bytes, splice })
    }

    fn remove(&mut self, cx: &mut Context, slot: Slot) -> Action {
        let mut connection = self.sockets.remove(slot.0 as usize);
        connection.input.uncount(&cx.shared);
        if let Some((at, message)) = connection.splice.take_if(|_| connection.layered.is_none()).map(|it| *it) {
            connection.out.splice(at..at, message.payload().iter().copied());
        }
        let mut last = connection.take_output(&mut self.outbox.buffers, LAST_PART_BYTES);
        if let Some(layered) = &mut connection.layered {
            layered.layers.close(&mut last);
        }
        cx.counters.bytes_sent += last.len() as u64;
        Action::Close { slot, last }
    }
}
