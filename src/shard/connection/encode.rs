//! Writes a message as the PUBLISH that one connection is to get.

use std::hint::cold_path;

use super::Connections;
use super::local::LocalEvent;
use super::state::Connection;
use super::state::Negotiated;
use crate::message::{Delivery, DeliveryOptions, LARGE_PAYLOAD, MessageRef, Stage, SubscriptionIds};
use crate::packet::{Properties, Property, Publish, Version};
use crate::shard::context::{Context, Gate, Outlet};
use crate::time::{Millis, NEVER, seconds_until};

/// A longer topic gets no alias, which bounds what a connection remembers.
const LONGEST_ALIASED_TOPIC: usize = 1024;

/// What differs between two sendings of one delivery.
#[derive(Clone, Copy)]
struct Sending {
    packet_id: u16,
    dup: bool,
    now: Millis,
}

/// The most that a backlog puts in one send.
const LARGEST_SEND: usize = 512 << 10;
/// A client that has this much unsent gets no more notices until it reads.
const MAX_UNSENT: usize = 32 << 20;

impl Connections {
    /// Writes a PUBLISH. Says whether it did, which it does not if that is too large for the client, or outside its
    /// mount point.
    #[inline(always)]
    pub fn write_publish(
        &mut self,
        cx: &mut Context,
        outlet: Outlet,
        message_ref: &mut MessageRef<'_>,
        options: &DeliveryOptions,
        packet_id: u16,
        dup: bool,
    ) -> bool {
        let connection = match outlet {
            Outlet::Socket(slot) => &mut self.sockets[slot.0 as usize],
            Outlet::Local(id) => {
                let (message, expires_at) = (message_ref.share(), message_ref.content.expires_at);
                let stage = if dup { Stage::Sent } else { Stage::Fresh };
                let delivery = Delivery { message, options: options.clone(), expires_at, packet_id, stage };
                self.local(id).push(Gate::default(), LocalEvent::Message(delivery));
                return true;
            }
        };
        self.outbox.open(connection);
        let written = connection.write_publish(
            message_ref,
            options,
            Sending { packet_id, dup, now: cx.now.steady },
            &mut self.scratch,
        );
        cx.counters.packets_sent += u64::from(written);
        written
    }

    /// Whether more of a backlog may be written for the next send.
    #[inline]
    pub fn takes_backlog(&self, outlet: Outlet) -> bool {
        match outlet {
            Outlet::Socket(slot) => {
                !self[slot].is_blocked() && self[slot].splice.is_none() && self[slot].out.len() < LARGEST_SEND
            }
            Outlet::Local(id) => self.locals[&id].has_room(),
        }
    }

    /// Whether a notice may be written, ahead of the queue.
    pub fn takes_notice(&self, outlet: Outlet) -> bool {
        !self.is_blocked(outlet) && self.unsent(outlet) < MAX_UNSENT
    }

    /// The bytes that are written and not yet taken.
    #[inline]
    pub fn unsent(&self, outlet: Outlet) -> usize {
        match outlet {
            Outlet::Socket(slot) => {
                self[slot].out.len() + self[slot].splice.as_deref().map_or(0, |(_, it)| it.payload().len())
            }
            Outlet::Local(id) => self.locals[&id].unsent(),
        }
    }
}

impl Connection {
    /// Says whether it was written. It is not if it is over the client's Maximum Packet Size (MQTT-3.1.2-25).
    #[inline(always)]
    fn write_publish(
        &mut self,
        message_ref: &MessageRef<'_>,
        options: &DeliveryOptions,
        sending: Sending,
        scratch: &mut Vec<u8>,
    ) -> bool {
        let Negotiated { version, rewrites_topics, max_packet_size, .. } = self.negotiated;
        if let Some((came_in, packet)) = message_ref.as_received
            && came_in == version
            && !rewrites_topics
            && matches!(options.ids, SubscriptionIds::None)
            && packet.len() <= max_packet_size as usize
        {
            self.out.extend_from_slice(packet);
            return true;
        }
        let content = &message_ref.content;
        let publish = Publish {
            dup: sending.dup,
            qos: options.qos,
            retain: options.retain,
            topic: content.topic,
            packet_id: sending.packet_id,
            properties: content.properties,
            payload: content.payload,
        };
        let keeps_properties = content.expires_at == NEVER && matches!(options.ids, SubscriptionIds::None);
        if !rewrites_topics && (keeps_properties || version != Version::V5) {
            self.write_fitting(&publish, message_ref)
        } else {
            cold_path();
            self.write_adapted(publish, message_ref, options, sending.now, scratch)
        }
    }

    #[inline(never)]
    fn write_adapted(
        &mut self,
        publish: Publish<'_>,
        message_ref: &MessageRef<'_>,
        options: &DeliveryOptions,
        now: Millis,
        properties: &mut Vec<u8>,
    ) -> bool {
        let Some(topic) = self.unmount_topic(publish.topic) else { return false };
        let publish = Publish { topic, ..publish };
        properties.clear();
        if message_ref.content.expires_at == NEVER {
            properties.extend_from_slice(publish.properties.as_bytes());
        } else {
            let left = seconds_until(message_ref.content.expires_at, now);
            for property in publish.properties.iter() {
                match property {
                    Property::MessageExpiry(_) => Property::MessageExpiry(left).encode(properties),
                    other => other.encode(properties),
                }
            }
        }
        for &id in options.ids.as_slice() {
            Property::SubscriptionId(id).encode(properties);
        }
        let without_alias = properties.len();
        if let Some((alias, known)) = self.alias_for(publish.topic) {
            Property::TopicAlias(alias).encode(properties);
            let topic = if known { "" } else { publish.topic };
            if self.write_fitting(
                &Publish { topic, properties: Properties::from_encoded(properties), ..publish },
                message_ref,
            ) {
                if !known && let Some(aliases) = &mut self.aliases {
                    aliases.outbound.insert(publish.topic.into(), alias);
                }
                return true;
            }
        }
        self.write_fitting(
            &Publish { properties: Properties::from_encoded(&properties[..without_alias]), ..publish },
            message_ref,
        )
    }

    /// The first topics to come keep the aliases. Says whether the client already knows this one.
    fn alias_for(&self, topic: &str) -> Option<(u16, bool)> {
        let given = &self.aliases.as_ref()?.outbound;
        let is_free = given.len() < self.negotiated.aliases_out.into() && topic.len() <= LONGEST_ALIASED_TOPIC;
        given.get(topic).map(|&alias| (alias, true)).or(is_free.then(|| (given.len() as u16 + 1, false)))
    }

    #[inline(always)]
    fn write_fitting(&mut self, publish: &Publish<'_>, message_ref: &MessageRef<'_>) -> bool {
        let version = self.negotiated.version;
        if publish.size(version) > self.negotiated.max_packet_size as usize {
            cold_path();
            return false;
        }
        match message_ref.shared() {
            Some(message) if publish.payload.len() >= LARGE_PAYLOAD && self.splice.is_none() => {
                cold_path();
                publish.encode_head(version, &mut self.out);
                self.splice = Some(Box::new((self.out.len(), message.clone())));
            }
            _ => publish.encode(version, &mut self.out),
        }
        true
    }
}
