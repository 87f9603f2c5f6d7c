//! A client's PUBLISH: what only a packet can get wrong, and the reply.

use std::hint::cold_path;
use std::mem;

use tracing::warn;

use super::Shard;
use crate::limit::LimitExceeded;
use crate::message::Content;
use crate::packet::{Ack, AckKind, Properties, Property, Publish, QoS, ReasonCode};
use crate::shard::connection::Stop;
use crate::shard::connection::{Explanation, Hold};
use crate::shard::context::{DisconnectReason, Gate, Outlet, SessionId, Slot, excerpt};
use crate::shard::publish::{Outcome, Refusal, Source, allows_bursts};
use crate::time::{Millis, NEVER};
use crate::topic::TopicError;

impl Shard {
    /// Takes as many QoS 0 messages as can be taken together, and returns their size. That may be none.
    #[inline(never)]
    pub(super) fn handle_burst(&mut self, slot: Slot, id: SessionId, input: &[u8]) -> usize {
        if !allows_bursts(&self.cx) || self.connections[slot].negotiated.is_mounted {
            return 0;
        }
        let burst = self.publisher().publish_burst(slot, id, input);
        // The caller counts them as one packet.
        self.cx.spent += burst.messages.saturating_sub(1);
        self.cx.counters.packets_received += burst.messages.saturating_sub(1);
        self.cx.counters.messages_received += burst.messages;
        self.cx.counters.payload_bytes_received += burst.payload_bytes;
        burst.bytes
    }

    /// `first` is the packet's first byte, and `exceeded` the meter's verdict on it.
    #[inline(never)]
    pub(super) fn handle_publish(
        &mut self,
        slot: Slot,
        id: SessionId,
        (first, body): (u8, &[u8]),
        exceeded: Option<LimitExceeded>,
    ) -> Result<(), Stop> {
        let negotiated = &self.connections[slot].negotiated;
        let publish = Publish::decode(negotiated.version, first, body)?;
        if self.cx.stopping {
            cold_path();
            return Err(Stop::Wait(Hold::Admission));
        }
        if !publish.properties.is_empty() || negotiated.is_mounted {
            self.adapt_and_take(slot, id, &publish, exceeded)?;
        } else if self.cx.is_plain && !publish.retain {
            self.take_as::<true>(slot, id, &publish, NEVER, exceeded)?;
        } else {
            self.take_publish(slot, id, &publish, NEVER, exceeded)?;
        }
        self.cx.counters.messages_received += 1;
        self.cx.counters.payload_bytes_received += publish.payload.len() as u64;
        Ok(())
    }

    /// For a publish with properties, or from a listener with a mount point.
    #[inline(never)]
    fn adapt_and_take(
        &mut self,
        slot: Slot,
        id: SessionId,
        publish: &Publish<'_>,
        exceeded: Option<LimitExceeded>,
    ) -> Result<(), Stop> {
        let (mut alias, mut expiry) = (None, None);
        for property in publish.properties.iter() {
            match property {
                Property::TopicAlias(number) => alias = Some(number),
                Property::MessageExpiry(seconds) => expiry = Some(seconds),
                Property::SubscriptionId(_) => {
                    return Err(DisconnectReason::Protocol("a client's PUBLISH has a Subscription Identifier").into());
                }
                _ => {}
            }
        }
        let expires_at = self.cx.deadline_of(expiry);
        let mounted = self.connections[slot].mount_topic(publish.topic);
        let publish = &Publish { topic: &mounted, ..*publish };
        let Some(alias) = alias else { return self.take_publish(slot, id, publish, expires_at, exceeded) };
        let topic = self.connections[slot].resolve_alias(alias, publish.topic, &self.cx.mesh.topology().hasher)?;
        let mut buffer = mem::take(&mut self.properties);
        let others = publish.properties.iter().filter(|property| !matches!(property, Property::TopicAlias(_)));
        let publish = Publish { topic: &topic, properties: Properties::collect(&mut buffer, others), ..*publish };
        let result = self.take_publish(slot, id, &publish, expires_at, exceeded);
        self.properties = buffer;
        result
    }

    /// The publish has its topic, and only the properties that are forwarded.
    #[inline(never)]
    fn take_publish(
        &mut self,
        slot: Slot,
        id: SessionId,
        publish: &Publish<'_>,
        expires_at: Millis,
        exceeded: Option<LimitExceeded>,
    ) -> Result<(), Stop> {
        self.take_as::<false>(slot, id, publish, expires_at, exceeded)
    }

    #[inline(always)]
    fn take_as<const IS_PLAIN: bool>(
        &mut self,
        slot: Slot,
        id: SessionId,
        publish: &Publish<'_>,
        expires_at: Millis,
        exceeded: Option<LimitExceeded>,
    ) -> Result<(), Stop> {
        let (connection, session) = (&self.connections[slot], &self.sessions[id]);
        let &Publish { qos, retain, topic, packet_id, properties, payload, .. } = publish;
        let negotiated = &connection.negotiated;
        // Only a client that was told these two limits is closed over them: not on 3.x, nor from before a reload.
        if qos > negotiated.max_qos {
            return Err(DisconnectReason::QosNotSupported.into());
        }
        if retain && !negotiated.retain_available && !self.cx.settings.config.limits.retain_available {
            return Err(DisconnectReason::RetainNotSupported.into());
        }
        if qos > QoS::AtMostOnce
            && connection.open_receipts >= negotiated.receive_maximum
            && connection.is_v5()
            && !(qos == QoS::ExactlyOnce && session.receipts.contains(packet_id))
        {
            return Err(DisconnectReason::ReceiveMaximum(negotiated.receive_maximum).into());
        }
        let (realm, publisher) = (session.realm, session.key);
        let content = Content { realm, publisher, expires_at, qos, retain, topic, properties, payload };
        let (gate, reason) =
            match self.publisher().publish_as::<IS_PLAIN>(Source::Session { id, packet_id, exceeded }, content) {
                Outcome::Routed { wanted, gate } => {
                    if qos == QoS::ExactlyOnce {
                        let open = &mut self.connections[slot].open_receipts;
                        *open = open.saturating_add(1);
                    }
                    (gate, if wanted { ReasonCode::SUCCESS } else { ReasonCode::NO_MATCHING_SUBSCRIBERS })
                }
                Outcome::Repeated => (Gate::default(), ReasonCode::SUCCESS),
                Outcome::Wait(hold) => return Err(Stop::Wait(hold)),
                Outcome::Refused(refusal) => return self.refuse_publish(slot, id, (topic, qos, packet_id), refusal),
            };
        if let Some(kind) = AckKind::answering(qos) {
            self.connections.acknowledge(&mut self.cx, Outlet::Socket(slot), gate, kind, packet_id, reason);
        }
        Ok(())
    }

    #[cold]
    fn refuse_publish(
        &mut self,
        slot: Slot,
        id: SessionId,
        (topic, qos, packet_id): (&str, QoS, u16),
        refusal: Refusal,
    ) -> Result<(), Stop> {
        let (negotiated, topic) = (self.connections[slot].negotiated, excerpt(topic));
        self.cx.counters.refused_publishes.add(refusal.code());
        let noticed = match refusal {
            Refusal::Topic(TopicError::Empty) => {
                return Err(DisconnectReason::Protocol("a PUBLISH has no topic").into());
            }
            Refusal::Topic(error @ TopicError::Wildcard) => {
                return Err(DisconnectReason::Topic { error, topic: topic.into() }.into());
            }
            Refusal::LimitExceeded(exceeded) => self.courier().note_exceeded(id, exceeded),
            _ => {
                let (client_id, addr) = (excerpt(&self.sessions[id].client_id), self.connections[slot].address());
                warn!(client_id, %addr, reason = refusal.to_string(), topic, "publish refused");
                None
            }
        };
        let Some(kind) = AckKind::answering(qos) else { return Ok(()) };
        let reason = refusal.code();
        if !self.connections[slot].is_v5() {
            // 3.x cannot say no. What could succeed later is left unacknowledged; closing over the rest would only loop.
            if let Some(exceeded) = refusal.passing_limit() {
                return Err(exceeded.into());
            }
            self.connections.acknowledge(
                &mut self.cx,
                Outlet::Socket(slot),
                Gate::default(),
                kind,
                packet_id,
                ReasonCode::SUCCESS,
            );
            return Ok(());
        }
        self.connections.explain(
            &mut self.cx,
            slot,
            Gate::default(),
            Explanation::new(&refusal, noticed),
            |properties, out| {
                Ack { kind, packet_id, reason, properties }.encode(negotiated.version, out);
            },
        );
        Ok(())
    }
}
