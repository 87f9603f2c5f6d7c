//! What a shard does with each message from the mesh.

use super::Shard;
use crate::delivery::MemberId;
use crate::mesh::store::Reply;
use crate::mesh::{GroupMessage, PeerId, Received, ShardMessage};
use crate::message::{Bundle, MessageRef};
use crate::shard::context::{DisconnectReason, SessionId};
use crate::shard::deliver::Loser;

/// The work that they may cause in one go.
const BUDGET: u64 = 16_384;

impl Shard {
    pub(super) fn read_mesh(&mut self) {
        let start = self.cx.spent;
        while !self.connections.is_over_budget(self.cx.spent - start, BUDGET)
            && let Some((from, received)) = self.cx.mesh.next_message()
        {
            self.cx.spent += 1;
            match received {
                Received::Message(message) => self.handle_message(from, message),
                Received::Announcement(announcement) => self.router.handle_announcement(from, &announcement),
            }
        }
    }

    #[inline]
    fn handle_message(&mut self, from: PeerId, message: ShardMessage) {
        match message {
            ShardMessage::Publish(message) => self.publisher().deliver_here(&mut MessageRef::of(&message)),
            ShardMessage::Retain { ticket, message, realm } => {
                let me = self.cx.mesh.me();
                let own = if Some(from) == self.cx.mesh.topology().store() {
                    // The gateway has taken its ticket.
                    self.cx.home_of(message.publisher()) == me
                } else {
                    from == me
                };
                if let Some(next) = self.cx.mesh.retained_ahead() {
                    self.retained.replica().fetch_ahead(next);
                }
                self.publisher().apply_retained(ticket, &message, &realm, own);
            }
            ShardMessage::Bundle(bundle) => self.unbundle(bundle),
            ShardMessage::Event(message, realm) => self.publisher().publish_event(&message, &realm),
            ShardMessage::Cut(past) => {
                self.cx.observer.cut(&past);
                self.cx.mesh.return_cut(from, past);
            }
            ShardMessage::CutMade(past) => past.note_cut(),
            ShardMessage::Group(message) => self.handle_group_message(from, message),
            ShardMessage::Deal(deal) => self.courier().handle_deal(deal),
            ShardMessage::Slow { publisher, fill } => match self.admission.placement().shard_of(publisher) {
                Some(shard) => self.cx.mesh.send(shard, ShardMessage::Slow { publisher, fill }),
                None if self.courier().handle_slow(publisher, fill)
                    || Some(from) == self.cx.mesh.topology().store() => {}
                None => self.cx.mesh.send_slow_afar(publisher, fill),
            },
            ShardMessage::Unforward { client, count } => {
                self.admission.placement().unforward(&mut self.cx, client, count)
            }
            ShardMessage::Address(message) => {
                if let Some((slot, verdict)) =
                    self.admission.addresses().handle(&mut self.cx, &self.connections, from, message)
                {
                    let progress =
                        self.admission.handle_address_verdict(&mut self.cx, &mut self.connections[slot], verdict);
                    self.advance(slot, progress);
                }
            }
            ShardMessage::Reply(reply) => self.handle_reply(*reply),
            // It only brings on a pass.
            ShardMessage::Crowded => {}
            ShardMessage::Reserved(reservation) => drop(reservation),
        }
    }

    fn handle_group_message(&mut self, peer: PeerId, message: GroupMessage) {
        match message {
            GroupMessage::Offer { group, message, refused_by } => {
                self.publisher().handle_offer(group, &mut MessageRef::of(&message), refused_by);
            }
            GroupMessage::Append { group, message } => self.courier().handle_append(group, message),
            GroupMessage::Join { group, session, terms } => {
                self.courier().handle_join(group, MemberId { peer, session }, terms);
            }
            GroupMessage::Leave { group, session } => self.courier().handle_leave(group, MemberId { peer, session }),
            GroupMessage::Settle(lease, settlement) => self.courier().handle_settle(lease, settlement),
        }
    }

    fn unbundle(&mut self, bundle: Box<Bundle>) {
        self.cx.spent += bundle.len() as u64;
        let mut publisher = self.publisher();
        for (content, &group) in bundle.iter() {
            match group {
                None => publisher.deliver_here(&mut MessageRef::new(content)),
                Some(group) => publisher.handle_offer(group, &mut MessageRef::new(content), None),
            }
        }
        self.cx.mesh.recycle(bundle);
    }

    fn handle_reply(&mut self, reply: Reply) {
        match reply {
            Reply::Committed(number) => self.cx.committed = number,
            Reply::Node(reply) => self.handle_node_reply(reply),
            Reply::Full(full) => self.cx.store_is_full = full,
            Reply::LargestMessage(bytes) => self.cx.largest_stored = bytes,
            Reply::CutOff { client, session, feed } => {
                let is_current =
                    |&id: &SessionId| self.sessions[id].outlet().is_some() && self.sessions[id].is_fed_by(feed);
                if let Some(id) = self.sessions.find_durable(client, session).filter(is_current) {
                    self.disconnect(id, DisconnectReason::CrowdsStore);
                    self.courier().settle_balance();
                }
            }
            Reply::Dropped { client, session, client_id, count, reason } => {
                let loser = self.sessions.find_durable(client, session).map(Loser::Session);
                self.courier().count_drops(loser.unwrap_or(Loser::Ended(Some(&client_id))), count, reason);
            }
            Reply::Notice { client, session, json } => {
                if let Some(id) = self.sessions.find_durable(client, session) {
                    self.courier().tell_gap(id, json);
                }
            }
            Reply::GroupDropped { group, count, reason } => {
                self.courier().count_drops(Loser::Group(group.as_ref()), count, reason);
            }
            Reply::Feed { client, session, feed, deliveries } => {
                let id = self.sessions.find_durable(client, session);
                self.courier().handle_feed(id, feed, deliveries);
            }
        }
    }
}
