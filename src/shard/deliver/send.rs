//! Gives a session its copy of a message: straight to the socket's buffer if nothing stands in the way.

use std::hint::cold_path;

use super::Courier;
use super::drops::Loser;
use crate::delivery::{Awaiting, InFlight, next_packet_id};
use crate::message::{Content, Delivery, DeliveryOptions, DropReason, Lost, Mark, MessageRef};
use crate::observe::{AWAY, Step};
use crate::packet::QoS;
use crate::routing::Cursor;
use crate::shard::connection::Connections;
use crate::shard::context::{BYTES_PER_UNIT, Outlet, SessionId};
use crate::shard::session::Session;

impl Session {
    /// Whether a new delivery could go to its outlet at once.
    #[inline(always)]
    pub fn is_ready(&self, connections: &Connections, qos: QoS) -> bool {
        let (has_room, maximum) = match self.outlet() {
            Some(Outlet::Socket(slot)) => (connections[slot].has_room(), connections[slot].negotiated.send_maximum),
            Some(local) => (true, connections.send_maximum(local)),
            None => return false,
        };
        let Some(flow) = &self.flow else { return has_room };
        has_room && !flow.has_backlog() && (qos == QoS::AtMostOnce || flow.has_window(maximum))
    }
}

impl Courier<'_> {
    /// For a session that is not durable, and that may read the topic.
    #[inline(always)]
    pub fn deliver(&mut self, id: SessionId, message_ref: &mut MessageRef<'_>, options: &DeliveryOptions) {
        self.cx.spent += 1;
        let session = &self.sessions[id];
        debug_assert!(!session.is_durable());
        match session.outlet() {
            Some(outlet @ Outlet::Socket(_)) if session.is_ready(self.connections, options.qos) => {
                self.transmit(outlet, id, message_ref, options);
            }
            None if options.qos == QoS::AtMostOnce && !self.cx.settings.config.limits.queue_qos0_messages => {
                cold_path();
                if self.cx.observer.is_on() {
                    self.observe(id, &message_ref.content, Step::Dropped(AWAY));
                }
            }
            _ => {
                cold_path();
                self.enqueue(id, message_ref, options.clone());
            }
        }
    }

    /// Has retained messages, or the history, follow what is queued now.
    pub fn start_replay(&mut self, id: SessionId, cursor: Cursor) {
        self.queues.flow_of(&mut self.sessions[id]).push_replay(cursor);
    }

    /// Takes what the store feeds a durable session, unless that was for an earlier connection.
    pub fn handle_feed(&mut self, id: Option<SessionId>, feed: u32, deliveries: Vec<Delivery>) {
        let Some(id) = id else { return self.give_up_feed(Loser::Ended(None), deliveries) };
        let session = &mut self.sessions[id];
        let Some(outlet) = session.outlet().filter(|_| session.is_fed_by(feed)) else {
            return self.give_up_feed(Loser::Session(id), deliveries);
        };
        let flow = self.queues.flow_of(session);
        flow.fed = true;
        if flow.len() == 0 {
            flow.reading.begin(self.cx.now.steady);
        }
        self.cx.spent += deliveries.len() as u64;
        for delivery in deliveries {
            flow.push(delivery, &mut self.queues.balance);
        }
        self.connections.wake(outlet);
    }

    /// Sends a delivery for the first time. The window has room for it. Says whether it awaits an acknowledgement.
    #[inline(always)]
    pub(super) fn transmit(
        &mut self,
        outlet: Outlet,
        id: SessionId,
        message_ref: &mut MessageRef<'_>,
        options: &DeliveryOptions,
    ) -> bool {
        let packet_id = match options.qos {
            QoS::AtMostOnce => 0,
            _ => next_packet_id(self.sessions[id].last_packet_id),
        };
        if !self.write(outlet, id, message_ref, options, packet_id, false) {
            return false;
        }
        if packet_id != 0 {
            self.await_ack(id, message_ref, options, packet_id);
        }
        if self.cx.observer.is_on() {
            self.observe_sent(id, &message_ref.content, packet_id);
        }
        packet_id != 0
    }

    #[inline(always)]
    fn await_ack(
        &mut self,
        id: SessionId,
        message_ref: &mut MessageRef<'_>,
        options: &DeliveryOptions,
        packet_id: u16,
    ) {
        let session = &mut self.sessions[id];
        session.last_packet_id = packet_id;
        let is_owed_to_group =
            options.group.is_some() && (options.qos == QoS::AtLeastOnce || options.lease().is_some());
        let needs_copy = session.expiry > 0 || is_owed_to_group;
        let flow = self.queues.flow_of(session);
        if needs_copy {
            flow.keep_copy(packet_id, message_ref, options.clone(), &mut self.queues.balance);
        } else {
            flow.window.push(InFlight::new(packet_id, Awaiting::first(options.qos), None));
        }
    }

    /// Writes a PUBLISH, or reports that it is too large for the client or outside its mount point.
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        outlet: Outlet,
        id: SessionId,
        message_ref: &mut MessageRef<'_>,
        options: &DeliveryOptions,
        packet_id: u16,
        dup: bool,
    ) -> bool {
        let written = self.connections.write_publish(self.cx, outlet, message_ref, options, packet_id, dup);
        if written {
            self.cx.spent += (message_ref.content.payload.len() / (4 * BYTES_PER_UNIT)) as u64;
            self.cx.counters.messages_sent += 1;
            self.cx.counters.payload_bytes_sent += message_ref.content.payload.len() as u64;
            if message_ref.content.properties.has_note() && !dup {
                self.cx.sampler.note_written(message_ref.content.properties);
            }
        } else {
            self.note_unwritten(outlet, id, &message_ref.content, options);
        }
        written
    }

    #[cold]
    fn note_unwritten(&mut self, outlet: Outlet, id: SessionId, content: &Content<'_>, options: &DeliveryOptions) {
        let reason = match self.connections.socket(Some(outlet)) {
            // The client never asked for it. But a group's might have gone to another member.
            Some(socket) if socket.is_mount_point(content.topic) && options.group.is_none() => return,
            Some(socket) if socket.unmount_topic(content.topic).is_none() => DropReason::Forbidden,
            _ => DropReason::TooLargeForClient,
        };
        self.note_drops(Loser::Session(id), Lost::one(Mark::of(content.properties)), reason);
    }
}
