//! One connection of a bridge, from its dial to its end: the bytes, CONNECT and the keep-alive.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dialect::Dialect;
use super::failure::{Cause, Failure};
use super::relay::Relay;
use super::state::Context;
use crate::bridge::calls::{Call, Calls, LinkEvent, LinkId};
use crate::bridge::plan::BridgePlan;
use crate::packet::{Packet, Properties, ReasonCode};
use crate::protocol::{Event, Protocol};
use crate::shard::Shard;
use crate::time::Millis;

/// For the connection, and again for the answers to its greeting.
const ANSWER_TIMEOUT: Millis = 30_000;
/// With this much read since the last write began, no more is, because the answers to it pile up.
const MAX_READ_PER_WRITE: usize = 4 << 20;

pub(super) struct Connection {
    pub link: LinkId,
    /// From CONNACK on.
    pub relay: Option<Relay>,
    protocol: Protocol<()>,
    out: Vec<u8>,
    is_writing: bool,
    is_reading: bool,
    read_during_write: usize,
    /// Until the bridge is up.
    deadline: Millis,
    /// One moment in the protocol's terms and in the shard's. Only differences from it are used.
    began: (Instant, Millis),
}

impl Connection {
    pub fn dial(calls: &mut Calls, plan: &Arc<BridgePlan>, address: usize, dialect: &Dialect, now: Millis) -> Self {
        let (link, began, mut protocol, mut out) =
            (calls.new_link(), (Instant::now(), now), Protocol::new(), Vec::new());
        calls.push(link, Call::Dial(plan.clone(), address));
        protocol.connect(&dialect.connect(plan, address, &mut Vec::new()), began.0, &mut out);
        let deadline = now + ANSWER_TIMEOUT;
        Self {
            link,
            relay: None,
            protocol,
            out,
            is_writing: false,
            is_reading: false,
            read_during_write: 0,
            deadline,
            began,
        }
    }

    pub fn is_up(&self) -> bool {
        self.relay.as_ref().is_some_and(Relay::is_up)
    }

    pub fn handle(&mut self, cx: &mut Context<'_>, event: LinkEvent) -> Result<(), Failure> {
        match event {
            LinkEvent::Received(bytes) => self.handle_bytes(cx, &bytes)?,
            LinkEvent::Written => (self.is_writing, self.read_during_write) = (false, 0),
            LinkEvent::Uploading => self.protocol.reset_ping_timeout(),
            LinkEvent::Closed(text) => return Err(Failure { cause: Cause::Closed, text }),
            LinkEvent::Failed(text) => return Err(Failure::other(text)),
            LinkEvent::Opened | LinkEvent::Answered(_) => {}
        }
        Ok(())
    }

    fn handle_bytes(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Result<(), Failure> {
        self.is_reading = false;
        self.read_during_write += if self.is_writing { bytes.len() } else { 0 };
        let (mut input, deadline) = (self.protocol.input(bytes), cx.shard.now().steady + ANSWER_TIMEOUT);
        while let Some(packet) = self.protocol.poll_packet(&mut input)? {
            // The answers may be behind a long backlog.
            if let Packet::Publish(_) | Packet::ConnAck(_) = packet {
                self.deadline = deadline;
            }
            let other = match &mut self.relay {
                Some(relay) => relay.handle_packet(cx, packet, &mut self.out)?,
                None => Some(packet),
            };
            let Some(packet) = other else { continue };
            match self.protocol.handle_packet(packet, &mut self.out)? {
                Some(Event::Connected(ack)) => {
                    self.relay = Some(Relay::begin(cx, *self.protocol.limits(), ack.session_present)?);
                }
                Some(Event::Refused(ack)) => return Err(Failure::refused(ack.reason, ack.properties)),
                Some(Event::Disconnected(it)) => return Err(Failure::disconnected(it.reason, it.properties)),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn send(&mut self, cx: &mut Context<'_>, calls: &mut Calls) -> Result<(), Failure> {
        let (now, mut wants_input) = (cx.shard.now().steady, self.read_during_write < MAX_READ_PER_WRITE);
        if let Some(relay) = &mut self.relay {
            relay.send(cx, &mut self.out)?;
            wants_input &= relay.inbound.wants_input();
            // The other broker cannot be heard while this one chooses not to read. But room may only come from
            // acknowledgements that are not being read, so that wait is left to end in a new connection.
            if !relay.inbound.wants_input() && !relay.inbound.lacks_room() {
                self.protocol.reset_ping_timeout();
                self.deadline = now + ANSWER_TIMEOUT;
            }
        }
        if now >= self.deadline && !self.is_up() {
            let what = if self.relay.is_some() { "the bridge's subscriptions" } else { "CONNECT" };
            return Err(Failure::other(format!("the other broker did not answer {what} in 30 seconds")));
        }
        self.protocol.handle_timeout(self.began.0 + Duration::from_millis(now - self.began.1), &mut self.out)?;
        if !self.is_writing && !self.out.is_empty() {
            self.is_writing = true;
            self.protocol.note_sent();
            calls.push(self.link, Call::Write(std::mem::take(&mut self.out)));
        }
        if !self.is_reading && wants_input {
            self.is_reading = true;
            calls.push(self.link, Call::Read);
        }
        Ok(())
    }

    /// Sends DISCONNECT. A will, which says that the bridge is down, is to be published all the same.
    pub fn close(mut self, shard: &mut Shard, calls: &mut Calls, has_will: bool) {
        let reason = if has_will { ReasonCode::DISCONNECT_WITH_WILL } else { ReasonCode::SUCCESS };
        self.protocol.disconnect(reason, Properties::NONE, &mut self.out);
        let last = if self.relay.is_some() { std::mem::take(&mut self.out) } else { Vec::new() };
        self.end(shard, calls, last);
    }

    pub fn end(self, shard: &mut Shard, calls: &mut Calls, last: Vec<u8>) {
        calls.push(self.link, Call::Close(last));
        if let Some(relay) = self.relay {
            shard.disconnect_local(relay.local);
        }
    }
}
