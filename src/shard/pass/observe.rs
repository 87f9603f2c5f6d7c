//! The shard's side of traces, of live views and of the log of packets.

use std::sync::Arc;

use super::Shard;
use crate::observe::{Direction, LiveInterest, LiveSample, Watcher};
use crate::realm::Realm;
use crate::shard::admission::Admission;
use crate::shard::connection::Connection;
use crate::shard::context::{Gate, Slot};
use crate::shard::session::Sessions;

impl Shard {
    pub(crate) fn set_watching(&mut self, watcher: Arc<Watcher>, is_watching: bool) {
        self.cx.observer.set_watching(watcher, is_watching);
        self.cx.reconsider_notes();
    }

    pub(crate) fn turn_live_view(&mut self, interest: Arc<LiveInterest>) -> LiveSample {
        let sample = self.cx.observer.turn_live_view(interest, self.cx.counters.messages_received);
        self.cx.reconsider_notes();
        sample
    }

    pub(crate) fn end_live_view(&mut self, interest: &Arc<LiveInterest>) {
        self.cx.observer.end_live_view(interest);
        self.cx.reconsider_notes();
    }

    pub(crate) fn flush_history(&mut self) {
        self.cx.observer.flush();
    }

    pub(crate) fn pass_tick(&mut self, tick: u64) -> u64 {
        self.cx.observer.pass_tick(tick)
    }

    pub(crate) fn subscribed(&mut self) -> Gate {
        if self.cx.node.is_some() {
            self.cx.ask_gateway(crate::mesh::node::NodeRequest::Barrier);
        }
        self.subscription_gate(0)
    }

    /// For one whole packet.
    pub(super) fn observe_input(&mut self, slot: Slot, packet: &[u8]) {
        let connection = &self.connections[slot];
        let client = client_of(connection, &self.sessions, &self.admission);
        if self.cx.observer.sees_packets_of(client.0, client.1) {
            self.cx.observer.packets(client, (Direction::In, connection.negotiated.version), packet);
        }
    }

    /// For what is about to be sent.
    #[cold]
    pub(super) fn observe_output(&mut self, slot: Slot) {
        let connection = &self.connections[slot];
        connection.observe_output(&mut self.cx.observer, client_of(connection, &self.sessions, &self.admission));
    }
}

/// Its realm and its client id, as far as they are known.
fn client_of<'a>(
    connection: &Connection,
    sessions: &'a Sessions,
    admission: &'a Admission,
) -> (Option<&'a Realm>, Option<&'a str>) {
    match connection.session() {
        Some(id) => (Some(sessions[id].identity().realm()), Some(&sessions[id].client_id)),
        None => (None, admission.applicant(connection.id.slot()).and_then(|(request, _)| Some(&*request?.client_id))),
    }
}
