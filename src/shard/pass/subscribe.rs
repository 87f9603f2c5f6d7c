//! A client's SUBSCRIBE and UNSUBSCRIBE.

use std::time::Duration;

use tracing::warn;

use super::Shard;
use crate::limit::LimitExceeded;
use crate::mesh::node::NodeRequest;
use crate::message::Subscription;
use crate::observe::EventKind;
use crate::packet::{Properties, Property, SubAck, Subscribe, Unsubscribe};
use crate::shard::connection::Explanation;
use crate::shard::connection::{Hold, Stop};
use crate::shard::context::{DisconnectReason, Gate, SessionId, Slot, excerpt};
use crate::shard::session::{FilterRefusal, check_filters, split_span};

impl Shard {
    pub(super) fn handle_subscribe(
        &mut self,
        slot: Slot,
        id: SessionId,
        subscribe: &Subscribe<'_>,
    ) -> Result<(), Stop> {
        self.await_detours(id)?;
        let connection = &mut self.connections[slot];
        connection.await_retained(&self.cx.mesh).map_err(Stop::Wait)?;
        let (negotiated, is_v5) = (connection.negotiated, connection.is_v5());
        let max_qos = self.cx.settings.config.limits.max_qos.min(connection.listener().config.max_qos);
        check_filters(subscribe.filters().map(|(text, _)| text), is_v5)?;
        if subscribe.filters().any(|(text, options)| options.no_local && text.starts_with("$share/")) {
            return Err(DisconnectReason::Protocol("No Local on a shared subscription").into());
        }
        let subscription_id = subscribe.properties.iter().find_map(|property| match property {
            Property::SubscriptionId(number) => Some(number),
            _ => None,
        });
        let (before, mut codes, mut explanation) = (self.cx.mesh.last_awaited(), Vec::new(), None);
        for (text, mut options) in subscribe.filters() {
            let asked = split_span(text);
            let text = &*self.connections[slot].mount_filter(asked.map_or(text, |(live, _)| live));
            options.qos = options.qos.min(max_qos);
            options.no_local |= negotiated.bridge && !text.starts_with("$share/");
            options.retain_as_published |= negotiated.bridge;
            let subscription = Subscription { options, id: subscription_id.unwrap_or(0) };
            codes.push(match asked.and_then(|(_, span)| self.subscribe(id, (text, span), subscription)) {
                Ok(()) => options.qos as u8,
                Err(refusal) => {
                    let noticed = self.note_refused_filter(slot, id, text, refusal);
                    explanation.get_or_insert_with(|| Explanation::new(&refusal, noticed));
                    refusal.code().into()
                }
            });
        }
        let store_has_heard = subscribe.filters().any(|(text, _)| text.starts_with("$share/"));
        let (gate, packet_id) = (Gate { store_has_heard, ..self.subscription_gate(before) }, subscribe.packet_id);
        self.connections.explain(&mut self.cx, slot, gate, explanation.unwrap_or_default(), |properties, out| {
            SubAck { packet_id, properties, codes: &codes }.encode_suback(negotiated.version, out);
        });
        self.courier().recall_notices(id);
        Ok(())
    }

    pub(super) fn subscribe(
        &mut self,
        id: SessionId,
        asked: (&str, Option<Duration>),
        subscription: Subscription,
    ) -> Result<(), FilterRefusal> {
        if let Some(cursor) = self.sessions.subscribe(&mut self.cx, &mut self.router, id, asked, subscription)? {
            self.courier().start_replay(id, cursor);
        }
        if self.cx.node.is_some() && !self.sessions[id].is_durable() {
            self.cx.ask_gateway(NodeRequest::Barrier);
        }
        Ok(())
    }

    /// What a client has published comes before what it then subscribes to.
    fn await_detours(&self, id: SessionId) -> Result<(), Stop> {
        if self.cx.has_detour(self.sessions[id].key) {
            Err(Stop::Wait(Hold::Until(self.cx.now.steady + 1)))
        } else {
            Ok(())
        }
    }

    /// Opens once no publish on any shard can miss the subscriptions made since `before`.
    pub(super) fn subscription_gate(&self, before: u64) -> Gate {
        Gate { announcements: self.cx.mesh.announced(), leads: true, ..self.cx.gate_since(before) }
    }

    fn note_refused_filter(
        &mut self,
        slot: Slot,
        id: SessionId,
        text: &str,
        refusal: FilterRefusal,
    ) -> Option<LimitExceeded> {
        self.cx.counters.refused_subscriptions.add(refusal.code());
        self.sessions[id].observe_filter(&mut self.cx, EventKind::SubscriptionRefused, text, Some(refusal.to_string()));
        if let FilterRefusal::LimitExceeded(exceeded) = refusal {
            return self.courier().note_exceeded(id, exceeded);
        }
        let (client_id, addr) = (excerpt(&self.sessions[id].client_id), self.connections[slot].address());
        warn!(client_id, %addr, reason = refusal.to_string(), filter = excerpt(text), "subscription refused");
        None
    }

    pub(super) fn handle_unsubscribe(
        &mut self,
        slot: Slot,
        id: SessionId,
        unsubscribe: &Unsubscribe<'_>,
    ) -> Result<(), Stop> {
        self.await_detours(id)?;
        let (connection, before) = (&self.connections[slot], self.cx.mesh.last_awaited());
        let version = connection.negotiated.version;
        check_filters(unsubscribe.filters(), connection.is_v5())?;
        let codes: Vec<_> = unsubscribe
            .filters()
            .map(|text| connection.mount_filter(split_span(text).map_or(text, |(live, _)| live)))
            .map(|text| u8::from(self.sessions.unsubscribe(&mut self.cx, &mut self.router, id, &text)))
            .collect();
        let unsuback = SubAck { packet_id: unsubscribe.packet_id, properties: Properties::NONE, codes: &codes };
        let gate = self.cx.gate_since(before);
        self.connections.reply(&mut self.cx, slot, gate, |out| unsuback.encode_unsuback(version, out));
        Ok(())
    }
}
