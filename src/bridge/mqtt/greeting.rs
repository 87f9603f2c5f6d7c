//! What a bridge sends of its own accord after CONNACK: its state and its subscriptions.

use super::failure::explained;
use super::state::Context;
use crate::config::Direction;
use crate::delivery::next_packet_id;
use crate::packet::{
    PINGREQ, Properties, Publish, QoS, ReasonCode, RetainHandling, SubAck, Subscribe, SubscriptionOptions, Unsubscribe,
    Version,
};
use crate::protocol::Limits;
use crate::shard::excerpt;
use crate::topic::Filter;

/// The requests that await their answers.
#[derive(Default)]
pub(super) struct Greeting {
    requests: Vec<(u16, Request)>,
    awaits_pong: bool,
}

enum Request {
    State,
    Subscribe(String, SubscriptionOptions),
    Unsubscribe,
}

impl Greeting {
    pub fn send(cx: &mut Context<'_>, limits: &Limits, session_present: bool, out: &mut Vec<u8>) -> Self {
        let (mut greeting, plan, version) = (Self::default(), cx.plan, cx.state.dialect.version);
        if let Some(topic) = plan.state_topic.as_deref().filter(|_| cx.state.dialect.notifies) {
            // The other broker may hold packet identifiers of QoS 2 messages that the session has yet to name, and
            // Mosquitto drops such a message when a PUBLISH has the same.
            let qos = if plan.outgoing.has_qos_2() { QoS::AtMostOnce } else { QoS::AtLeastOnce.min(limits.max_qos) };
            let packet_id = if qos == QoS::AtMostOnce { 0 } else { greeting.add(cx, Request::State) };
            let (retain, properties) = (limits.retain_available && plan.config.outgoing_retain, Properties::NONE);
            Publish { dup: false, qos, retain, topic, packet_id, properties, payload: b"1" }.encode(version, out);
            greeting.awaits_pong = qos == QoS::AtMostOnce;
        }
        cx.state.has_subscribed &= session_present;
        for wanted in &plan.incoming.filters {
            let repeats = wanted.repeats_retained || !session_present;
            let retain_handling = if repeats { RetainHandling::Always } else { RetainHandling::IfNew };
            let qos = wanted.options.qos.min(limits.max_qos);
            if !is_supported(&wanted.filter, limits) {
                cx.note_trouble(format!("the other broker has no subscriptions such as {:?}", excerpt(&wanted.filter)));
            } else if repeats || version == Version::V5 || !cx.state.has_subscribed {
                greeting.subscribe(
                    cx,
                    &wanted.filter,
                    SubscriptionOptions { qos, retain_handling, ..wanted.options },
                    out,
                );
            }
        }
        let only_out =
            plan.config.topics.iter().filter(|it| it.direction == Direction::Out && plan.config.attempt_unsubscribe);
        for filter in only_out.map(|it| it.remote_filter()).chain(cx.state.old_filters.clone()) {
            if !plan.incoming.has(&filter) && is_supported(&filter, limits) {
                let packet_id = greeting.add(cx, Request::Unsubscribe);
                Unsubscribe::encode(version, packet_id, Properties::NONE, [filter.as_str()], out);
            }
        }
        greeting.awaits_pong |= cx.state.suspects.go_one_at_a_time();
        if greeting.awaits_pong {
            out.extend_from_slice(&PINGREQ);
        }
        greeting
    }

    fn subscribe(&mut self, cx: &mut Context<'_>, filter: &str, options: SubscriptionOptions, out: &mut Vec<u8>) {
        let packet_id = self.add(cx, Request::Subscribe(filter.into(), options));
        Subscribe::encode(cx.state.dialect.version, packet_id, Properties::NONE, [(filter, options)], out);
    }

    fn add(&mut self, cx: &mut Context<'_>, request: Request) -> u16 {
        cx.state.last_packet_id = next_packet_id(cx.state.last_packet_id);
        self.requests.push((cx.state.last_packet_id, request));
        cx.state.last_packet_id
    }

    pub fn is_answered(&self) -> bool {
        self.requests.is_empty() && !self.awaits_pong
    }

    /// Whether a message has to wait: its identifier is in use, or it could be one more than the Receive Maximum.
    pub fn holds_up(&self, packet_id: u16) -> bool {
        self.requests.iter().any(|(id, request)| *id == packet_id || matches!(request, Request::State))
    }

    pub fn handle_pong(&mut self) {
        self.awaits_pong = false;
    }

    /// Says whether the PUBACK was for the state.
    pub fn handle_puback(&mut self, packet_id: u16) -> bool {
        let is_it = |(id, request): &mut (u16, Request)| *id == packet_id && matches!(request, Request::State);
        self.requests.extract_if(.., is_it).next().is_some()
    }

    /// A SUBACK or an UNSUBACK. `is_in_flight` says whether a message has a packet identifier.
    pub fn handle_suback(
        &mut self,
        cx: &mut Context<'_>,
        ack: &SubAck<'_>,
        is_in_flight: impl Fn(u16) -> bool,
        out: &mut Vec<u8>,
    ) {
        let Some(at) = self.requests.iter().position(|(id, _)| *id == ack.packet_id) else { return };
        let (_, Request::Subscribe(filter, options)) = self.requests.remove(at) else { return };
        match ack.codes.first().map(|&code| ReasonCode::from(code)) {
            // The other broker still holds it for a QoS 2 message.
            Some(ReasonCode::PACKET_IDENTIFIER_IN_USE) => {
                cx.state.last_packet_id = ack.packet_id.wrapping_add(0x5555);
                while is_in_flight(next_packet_id(cx.state.last_packet_id)) {
                    cx.state.last_packet_id = next_packet_id(cx.state.last_packet_id);
                }
                self.subscribe(cx, &filter, options, out);
            }
            Some(reason) if reason.is_failure() => {
                let (filter, reason) = (excerpt(&filter), explained(reason, ack.properties));
                cx.note_trouble(format!("the other broker refused the subscription to {filter:?}: {reason}"));
            }
            _ => {}
        }
    }
}

/// Any other would have the connection closed.
fn is_supported(filter: &str, limits: &Limits) -> bool {
    Filter::parse(filter).is_ok_and(|Filter { group, pattern }| {
        (group.is_none() || limits.shared_available) && (limits.wildcards_available || !pattern.contains(['+', '#']))
    })
}
