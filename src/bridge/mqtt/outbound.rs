//! Messages to the other broker. Each goes under the session's packet identifier, and the answer is the session's.

use std::collections::VecDeque;

use super::failure::{Cause, Failure, explained};
use super::state::Context;
use super::suspects::ENDINGS_ALONE;
use super::throttle::Throttle;
use crate::message::{Delivery, Stage};
use crate::packet::{Ack, AckKind, PINGREQ, Properties, Property, Publish, QoS, ReasonCode, Version};
use crate::protocol::{Limits, Unsendable, Violation};
use crate::shard::LocalId;
use crate::time::{Millis, NEVER, seconds_until};
use crate::topic::check_name;

/// How often the oldest message in flight is looked at, to notice one that the other broker will never answer.
const WATCH_INTERVAL: Millis = 30_000;

pub(super) struct Outbound {
    local: LocalId,
    version: Version,
    limits: Limits,
    session_present: bool,
    /// Those that await PUBACK or PUBREC, oldest first.
    in_flight: VecDeque<InFlight>,
    last_turn: u64,
    throttle: Throttle,
    watched: Option<(u16, Watch)>,
    next_watch: Millis,
    /// Working space.
    topic: String,
    properties: Vec<u8>,
}

struct InFlight {
    delivery: Delivery,
    turn: u64,
    /// It may be below the delivery's.
    sent_qos: QoS,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watch {
    Seen,
    Pinged,
    /// The ping behind it has been answered.
    Read,
}

impl Outbound {
    pub fn new(local: LocalId, version: Version, limits: Limits, session_present: bool) -> Self {
        let (in_flight, topic, properties) = Default::default();
        Self {
            local,
            version,
            limits,
            session_present,
            in_flight,
            last_turn: 0,
            throttle: Throttle::new(version),
            watched: None,
            next_watch: 0,
            topic,
            properties,
        }
    }

    pub fn oldest(&self) -> Option<u16> {
        self.in_flight.front().map(|it| it.delivery.packet_id)
    }

    pub fn has_in_flight(&self, packet_id: u16) -> bool {
        self.in_flight.iter().any(|it| it.delivery.packet_id == packet_id) || self.throttle.holds(packet_id)
    }

    pub fn has_room(&self) -> bool {
        self.throttle.has_room(self.in_flight.len())
    }

    pub fn send(&mut self, cx: &mut Context<'_>, delivery: Delivery, out: &mut Vec<u8>) {
        self.last_turn += 1;
        self.send_in_turn(cx, self.last_turn, delivery, out);
    }

    /// Sends a refused message again when that is due, and gives up those for which it is no use.
    pub fn retry(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) {
        while let Some((delivery, why)) = self.throttle.poll_hopeless() {
            self.give_up(cx, &delivery, &why);
        }
        if self.in_flight.is_empty()
            && let Some((turn, delivery)) = self.throttle.poll_due(cx.shard.now().steady)
        {
            self.send_in_turn(cx, turn, delivery, out);
        }
    }

    fn give_up(&self, cx: &mut Context<'_>, delivery: &Delivery, why: &str) {
        cx.note_refused(delivery.message.topic(), &format_args!("the other broker refused it: {why}"));
        cx.shard.note_refused_local(self.local, delivery);
        cx.shard.finish_local(self.local, delivery.options.qos, delivery.packet_id);
    }

    fn send_in_turn(&mut self, cx: &mut Context<'_>, turn: u64, delivery: Delivery, out: &mut Vec<u8>) {
        let (given_qos, packet_id) = (delivery.options.qos, delivery.packet_id);
        match self.write(cx, &delivery, out) {
            Ok(QoS::AtMostOnce) => {
                cx.report.sent += 1;
                cx.shard.finish_local(self.local, given_qos, packet_id);
            }
            Ok(sent_qos) => {
                if delivery.stage == Stage::Fresh && turn == self.last_turn {
                    cx.state.last_packet_id = packet_id;
                }
                self.in_flight.push_back(InFlight { delivery, turn, sent_qos });
            }
            Err(reason) => {
                cx.note_refused(delivery.message.topic(), &reason);
                cx.shard.note_refused_local(self.local, &delivery);
                self.throttle.note_given_up(turn);
                cx.state.suspects.clear(packet_id);
                if given_qos == QoS::ExactlyOnce && delivery.stage == Stage::Sent {
                    // The other broker may hold its packet identifier, which only PUBREL frees.
                    cx.shard.acknowledge_local(self.local, AckKind::PubRec, packet_id);
                } else {
                    cx.shard.finish_local(self.local, given_qos, packet_id);
                }
            }
        }
    }

    /// Gives the QoS that it was written with, or why it cannot be.
    fn write(&mut self, cx: &Context<'_>, delivery: &Delivery, out: &mut Vec<u8>) -> Result<QoS, String> {
        let (content, packet_id) = (delivery.message.content(), delivery.packet_id);
        if cx.state.suspects.is_at_fault(packet_id) {
            return Err(format!(
                "the other broker did not take it on {ENDINGS_ALONE} connections that worked otherwise"
            ));
        }
        let topic = cx.plan.outgoing.rename(content.topic, &mut self.topic);
        let topic = topic.ok_or("it is on none of the bridge's topics any more")?;
        if topic != content.topic {
            check_name(topic).map_err(|error| format!("with its prefix changed, {error}"))?;
        }
        let mut properties = content.properties;
        if content.expires_at != NEVER {
            let left = Property::MessageExpiry(seconds_until(content.expires_at, cx.shard.now().steady));
            let aged = properties.iter().map(|it| if let Property::MessageExpiry(_) = it { left } else { it });
            properties = Properties::collect(&mut self.properties, aged);
        }
        let qos = delivery.options.qos.min(self.limits.max_qos);
        let retain = delivery.options.retain && self.limits.retain_available && cx.plan.config.outgoing_retain;
        let dup = delivery.stage == Stage::Sent && qos > QoS::AtMostOnce;
        let publish = Publish { dup, qos, retain, topic, packet_id, properties, payload: content.payload };
        if let Err(Unsendable::TooLarge { size, limit }) = self.limits.check_size(publish.size(self.version)) {
            return Err(format!("it takes {size} bytes, and the other broker's limit is {limit}"));
        }
        publish.encode(self.version, out);
        Ok(qos)
    }

    /// The session has noted a PUBREC for good.
    pub fn release(&mut self, cx: &mut Context<'_>, packet_id: u16, out: &mut Vec<u8>) {
        if self.limits.max_qos == QoS::ExactlyOnce {
            Ack::new(AckKind::PubRel, packet_id, ReasonCode::SUCCESS).encode(self.version, out);
        } else {
            cx.shard.acknowledge_local(self.local, AckKind::PubComp, packet_id);
        }
    }

    /// A PUBACK, PUBREC or PUBCOMP.
    pub fn handle_ack(&mut self, cx: &mut Context<'_>, ack: &Ack<'_>, out: &mut Vec<u8>) -> Result<(), Violation> {
        let &Ack { kind, packet_id, reason, properties } = ack;
        if kind == AckKind::PubComp {
            cx.shard.acknowledge_local(self.local, kind, packet_id);
            return Ok(());
        }
        let at = self.in_flight.iter().position(|it| it.delivery.packet_id == packet_id);
        let Some(InFlight { delivery, turn, sent_qos }) = at.and_then(|at| self.in_flight.remove(at)) else {
            // A session that was resumed may be about to send it again, and a PUBREL now would have it taken twice.
            if kind == AckKind::PubRec && !reason.is_failure() && !self.session_present {
                Ack::new(AckKind::PubRel, packet_id, ReasonCode::SUCCESS).encode(self.version, out);
            }
            return Ok(());
        };
        if AckKind::answering(sent_qos) != Some(kind) {
            return Err(Violation::Unexpected(kind.name()));
        }
        self.watched.take_if(|(watched, _)| *watched == packet_id);
        cx.state.suspects.clear(packet_id);
        if Throttle::may_pass(reason) {
            let (refused, now) = ((delivery, explained(reason, properties)), cx.shard.now().steady);
            self.throttle.note_refused(turn, refused, now, cx.shard.rng());
        } else if reason.is_failure() {
            self.throttle.note_given_up(turn);
            self.give_up(cx, &delivery, &explained(reason, properties));
        } else {
            self.throttle.note_taken(turn);
            cx.report.sent += 1;
            match kind {
                AckKind::PubRec => cx.shard.acknowledge_local(self.local, kind, packet_id),
                _ => cx.shard.finish_local(self.local, delivery.options.qos, packet_id),
            }
        }
        Ok(())
    }

    pub fn handle_pong(&mut self) {
        if let Some((_, watch @ Watch::Pinged)) = &mut self.watched {
            *watch = Watch::Read;
        }
    }

    pub fn watch(&mut self, now: Millis, out: &mut Vec<u8>) -> Result<(), Failure> {
        if now < self.next_watch {
            return Ok(());
        }
        self.next_watch = now + WATCH_INTERVAL;
        self.watched = match self.watched {
            None => self.oldest().map(|oldest| (oldest, Watch::Seen)),
            Some((oldest, Watch::Seen)) => {
                out.extend_from_slice(&PINGREQ);
                Some((oldest, Watch::Pinged))
            }
            Some((_, Watch::Pinged)) => self.watched,
            Some((_, Watch::Read)) => {
                let text = "the other broker has left a message unacknowledged for a minute".into();
                return Err(Failure { cause: Cause::Unanswered, text });
            }
        };
        Ok(())
    }
}
