//! A connection from CONNACK on: it passes packets and events between the other broker and the session.

use super::failure::Failure;
use super::greeting::Greeting;
use super::inbound::Inbound;
use super::outbound::Outbound;
use super::state::Context;
use crate::message::{Delivery, Subscription};
use crate::packet::{Ack, AckKind, PINGRESP, Packet, ReasonCode, RetainHandling, SubscriptionOptions, Version};
use crate::protocol::{Limits, OLD_QOS_2_WINDOW, Violation};
use crate::shard::{Gate, LocalEvent, LocalId};
use crate::time::Millis;

/// No further message is written once this much waits to be sent.
const BATCH_BYTES: usize = 256 << 10;
/// After this many connections that were closed early, retained messages are left out: one may be the cause.
const CLOSED_BEFORE_NO_RETAINED: u8 = 3;

pub(super) struct Relay {
    pub local: LocalId,
    pub since: Millis,
    pub inbound: Inbound,
    pub outbound: Outbound,
    limits: Limits,
    session_present: bool,
    /// Nothing is sent until the session's subscriptions are in force.
    gate: Gate,
    greeting: Option<Greeting>,
    /// Taken from the session, and held up by the greeting.
    held: Option<Delivery>,
}

impl Relay {
    pub fn begin(cx: &mut Context<'_>, mut limits: Limits, session_present: bool) -> Result<Self, Failure> {
        let (config, version) = (&cx.plan.config, cx.state.dialect.version);
        // MQTT 3.1 has no such flag.
        let session_present = session_present || (version == Version::V31 && !config.clean_start);
        limits.max_packet_size =
            limits.max_packet_size.min(config.max_packet_size.map_or(u32::MAX, |size| size as u32));
        let mut window = limits.receive_maximum.min(config.max_in_flight);
        if version != Version::V5 && cx.plan.outgoing.has_qos_2() {
            window = window.min(OLD_QOS_2_WINDOW as u16);
        }
        let opened = cx.plan.session.open(cx.shard, window).map_err(Failure::other)?;
        let local = opened.local;
        cx.state.owes_retained |= opened.has_grown || !session_present;
        replay_retained(cx, local);
        if !session_present {
            cx.shard.forget_receipts_local(local, None);
        }
        Ok(Self {
            local,
            since: cx.shard.now().steady,
            inbound: Inbound::new(local),
            outbound: Outbound::new(local, version, limits, session_present),
            limits,
            session_present,
            gate: cx.shard.gate_now(),
            greeting: None,
            held: None,
        })
    }

    /// Whether the subscriptions are in force on both sides.
    pub fn is_up(&self) -> bool {
        self.greeting.as_ref().is_some_and(Greeting::is_answered)
    }

    /// Gives back a packet that is not for it.
    pub fn handle_packet<'p>(
        &mut self,
        cx: &mut Context<'_>,
        packet: Packet<'p>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Packet<'p>>, Violation> {
        match packet {
            Packet::Publish(publish) => self.inbound.handle_publish(cx, &publish)?,
            Packet::Ack(Ack { kind: AckKind::PubRel, packet_id, .. }) => self.inbound.handle_release(cx, packet_id),
            Packet::Ack(ack) => {
                let greeting = self.greeting.as_mut().filter(|_| ack.kind == AckKind::PubAck);
                if !greeting.is_some_and(|greeting| greeting.handle_puback(ack.packet_id)) {
                    self.outbound.handle_ack(cx, &ack, out)?;
                }
            }
            Packet::SubAck(ack) | Packet::UnsubAck(ack) => {
                if let Some(greeting) = &mut self.greeting {
                    greeting.handle_suback(cx, &ack, |packet_id| self.outbound.has_in_flight(packet_id), out);
                }
            }
            Packet::PingResp => {
                self.outbound.handle_pong();
                if let Some(greeting) = &mut self.greeting {
                    greeting.handle_pong();
                }
            }
            // Only a client should ping, but Mosquitto's bridges answer one.
            Packet::PingReq => out.extend_from_slice(&PINGRESP),
            other => return Ok(Some(other)),
        }
        Ok(None)
    }

    /// Writes what the session has for the other broker.
    pub fn send(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Result<(), Failure> {
        if self.greeting.is_none() && cx.shard.is_open(self.gate) {
            self.greeting = Some(Greeting::send(cx, &self.limits, self.session_present, out));
            cx.shard.skip_packet_ids_local(self.local, cx.state.last_packet_id);
        }
        self.outbound.retry(cx, out);
        loop {
            if let Some(greeting) = &self.greeting
                && let Some(delivery) = self.held.take_if(|held| !greeting.holds_up(held.packet_id))
            {
                self.outbound.send(cx, delivery, out);
            }
            let has_room = self.greeting.is_some()
                && self.held.is_none()
                && self.outbound.has_room()
                && out.len() < BATCH_BYTES
                && (!cx.state.suspects.go_one_at_a_time() || (self.is_up() && self.outbound.oldest().is_none()));
            match if has_room { cx.shard.poll_local(self.local) } else { cx.shard.poll_local_reply(self.local) } {
                None => return self.outbound.watch(cx.shard.now().steady, out),
                Some(LocalEvent::Ready) => {}
                Some(LocalEvent::Message(delivery)) => self.held = Some(delivery),
                Some(LocalEvent::Ack { kind: AckKind::PubRel, packet_id, .. }) => {
                    self.outbound.release(cx, packet_id, out)
                }
                Some(LocalEvent::Ack { kind, packet_id, mut reason }) => {
                    if kind == AckKind::PubComp {
                        // That it did not know the identifier is no news after a reconnection.
                        reason = ReasonCode::SUCCESS;
                    }
                    self.inbound.note_answered();
                    Ack::new(kind, packet_id, reason).encode(cx.state.dialect.version, out);
                }
                Some(LocalEvent::Closed(reason)) => return Err(Failure::other(cx.plan.session.describe(&reason))),
            }
        }
    }
}

/// Subscribes again to the topics whose retained messages are to go out, which puts those behind the backlog.
fn replay_retained(cx: &mut Context<'_>, local: LocalId) {
    let (plan, owes_all) = (cx.plan, cx.state.owes_retained);
    let mut due = plan.outgoing.filters.iter().filter(|it| owes_all || it.repeats_retained).peekable();
    if cx.state.closed_early >= CLOSED_BEFORE_NO_RETAINED && due.peek().is_some() {
        return cx.note_trouble(
            "the other broker keeps closing the connection, so no retained messages go on this one".into(),
        );
    }
    for wanted in due {
        let options = SubscriptionOptions { retain_handling: RetainHandling::Always, ..wanted.options };
        // It is refused only while earlier replays still wait, and those will do.
        let _ = cx.shard.subscribe_local(local, &wanted.filter, Subscription { options, id: 0 });
    }
    cx.state.owes_retained = false;
}
