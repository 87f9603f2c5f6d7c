//! What comes from this node's shards, and the parcels that are for them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Gateway;
use super::gates::AfterBarrier;
use super::progress::ShardRequest;
use super::send::{Line, OnConfirmed, Outgoing, Step};
use super::wire::{Body, Inlet, Item, Parcel, Place, Share};
use crate::cluster::Incarnation;
use crate::mesh::node::{Detour, NodeReply, NodeRequest};
use crate::mesh::store::{Publish, Reply, Request, StoredId};
use crate::mesh::{Announcement, Change, Deal, GroupMessage, PeerId, Received, Settlement, ShardMessage, StoreMessage};
use crate::message::{ClientKey, DropReason, Message};
use crate::realm::Realm;
use crate::topic::is_node_figure;

/// So many of the shards' messages are read in one step.
const BUDGET: usize = 8192;

/// The parcels for the shards.
#[derive(Default)]
pub(super) struct ShardInlet {
    /// By outbox, the last number that it has had. No node sends its own parcels twice to another.
    marks: BTreeMap<u8, u64>,
    unconfirmed: BTreeMap<Incarnation, u64>,
}

impl ShardInlet {
    pub fn mark(&mut self, outbox: u8) -> &mut u64 {
        self.marks.entry(outbox).or_default()
    }
}

impl Gateway {
    pub(super) fn read_shards(&mut self) {
        for _ in 0..BUDGET {
            let Some((shard, received)) = self.mesh.next_message() else { return };
            match received {
                Received::Announcement(announcement) => self.handle_shard_announcement(shard, &announcement),
                Received::Message(StoreMessage::Request(number, request)) => {
                    self.handle_request(ShardRequest { shard, number }, request.into())
                }
                Received::Message(StoreMessage::Group(message)) => {
                    self.handle_group_message((Place::Node(self.me), shard), message)
                }
                Received::Message(StoreMessage::Slow { publisher, fill }) => self.slow(publisher, fill, false),
                Received::Message(StoreMessage::CutMade(past)) => self.return_cut(past),
                Received::Message(StoreMessage::Crowded | StoreMessage::Ticket(_) | StoreMessage::Reserved(_)) => {}
            }
        }
    }

    fn handle_shard_announcement(&mut self, shard: PeerId, announcement: &Announcement) {
        if let Some(sum) = self.interest.handle_shard_announcement(shard, announcement) {
            self.tell_backlog(&sum);
            self.spread(None, sum);
        }
    }

    /// Passes an announcement on to the other nodes.
    pub(super) fn spread(&mut self, partition: Option<u8>, announcement: Announcement) {
        if !matches!(announcement.change, Change::LastSubscriberGone) {
            self.peers.note_announcement();
        }
        self.peers.send_to_others(&Item::Announce { partition, announcement: Box::new(announcement) }, self.now.steady);
    }

    fn handle_request(&mut self, asked: ShardRequest, request: Request) {
        if request.is_awaited() || matches!(request, Request::Node(NodeRequest::Detour(_))) {
            self.progress[asked.shard.index()].begin(asked.number);
        }
        match request {
            Request::Publish(publish) if publish.retain.is_some() || is_node_figure(publish.message.topic()) => {
                self.publish_figure(publish);
                self.finish(asked);
            }
            Request::Publish(Publish { message, groups, .. }) => {
                let outgoing =
                    Outgoing { asked, message, groups, is_detour: false, retain: None, receipt: None, will: None };
                self.enqueue_step(outgoing.message.publisher(), Step::Message(outgoing));
            }
            Request::Node(request) => self.handle_node_request(asked, request),
            Request::SaveWill(will) => {
                self.claims.keep_will(will.id);
                self.send_about_will(will.id, Body::SaveWill(Box::new(will)), Some(asked));
            }
            Request::StartWillDelay { will } => self.send_about_will(will, Body::StartWillDelay(will), None),
            Request::ForgetWill { will } => {
                self.claims.forget_will(will);
                self.send_about_will(will, Body::ForgetWill(will), Some(asked));
            }
            Request::Commit => self.commit_settlement(asked),
            request => self.pass_to_partition(asked, request),
        }
    }

    fn handle_node_request(&mut self, asked: ShardRequest, request: NodeRequest) {
        match request {
            NodeRequest::Detour(Detour { message, retain, groups, receipt, will }) => {
                let outgoing = Outgoing { asked, message, groups, is_detour: true, retain, receipt, will };
                self.enqueue_step(outgoing.message.publisher(), Step::Message(outgoing));
            }
            NodeRequest::Barrier => self.after_barrier(AfterBarrier::Request(asked)),
            NodeRequest::Claim(connection, claim) => self.claim(asked.shard, connection, claim),
            NodeRequest::Release(client) => self.release_claim(asked.shard, client),
            NodeRequest::Displaced { client, question, is_granted } => {
                self.note_displaced(client, question, is_granted)
            }
            NodeRequest::AbandonWill(will) => self.claims.forget_will(will),
            NodeRequest::Unloaded(partition) => self.note_unloaded(partition),
        }
    }

    fn send_about_will(&mut self, will: StoredId, body: Body, request: Option<ShardRequest>) {
        self.send_parcel(
            Line::To(Place::Partition(will.partition())),
            body,
            OnConfirmed { request, ..OnConfirmed::default() },
        );
    }

    /// What this node says of itself is only for the sessions that it serves.
    fn publish_figure(&mut self, Publish { message, retain, .. }: Publish) {
        if let Some((_, realm)) = retain {
            self.replicate(&message, &realm);
        }
        for hosted in self.hosted.values_mut() {
            hosted.publish(message.clone());
        }
    }

    /// Into the replicas of the gateway and the partitions.
    fn replicate(&mut self, message: &Message, realm: &Arc<Realm>) {
        let shared = self.key.shared_partition();
        let number = *self.inlet.mark(shared);
        self.replica.apply(number, message, realm);
        for (_, hosted) in self.hosted.range_mut(..shared) {
            hosted.replicate(number, message, realm);
        }
    }

    pub(super) fn retain_in_shards(&mut self, message: &Message, realm: &Arc<Realm>) {
        self.counters.ticketed_bytes.add(message.size() as u64);
        self.mesh.spread_retained(message, realm);
    }

    pub(super) fn take_for_shards(&mut self, from: Incarnation, Parcel { outbox, number, body, .. }: &Parcel) {
        *self.inlet.unconfirmed.entry(from).or_default() += 1;
        if let Some(mark) = outbox.map(|outbox| self.inlet.mark(outbox)) {
            if *number <= *mark {
                return;
            }
            *mark = *number;
        }
        match body {
            Body::Deliver { message, retain, is_for_filters, shares } => {
                if let Some(realm) = retain {
                    self.replicate(message, realm);
                    self.retain_in_shards(message, realm);
                } else if *is_for_filters {
                    for &shard in self.interest.find_shards(message) {
                        if !self.mesh.send_copy(shard, &message.content(), None) {
                            self.mesh.send(shard, ShardMessage::Publish(message.clone()));
                        }
                    }
                }
                let here = Place::Node(self.me);
                shares
                    .iter()
                    .filter(|share| share.place == here)
                    .for_each(|&share| self.offer_to_shard(share, message));
            }
            &Body::Deal { lease, member, .. } if !self.has_shards || member.shard >= self.shards() => {
                self.settle(lease, Settlement::Returned, None);
            }
            Body::Deal { member, lease, message, expires_at } => {
                let deal =
                    Deal { session: member.session, lease: *lease, message: message.clone(), expires_at: expires_at.0 };
                self.mesh.send(PeerId(member.shard), ShardMessage::Deal(deal));
            }
            _ => {}
        }
    }

    fn offer_to_shard(&mut self, share: Share, message: &Message) {
        let (group, refused_by) = (share.group, share.refused_by());
        match self.interest.shard_for(share, message, self.now.steady) {
            Some(shard) if refused_by.is_none() && self.mesh.send_copy(shard, &message.content(), Some(group)) => {}
            Some(shard) => {
                self.mesh.send_group(shard, GroupMessage::Offer { group, message: message.clone(), refused_by })
            }
            // Counted as a refusal, since the sender may still believe that it has a member here.
            None => self.offer_again(group, message.clone(), refused_by.or(Some(self.mesh.me()))),
        }
    }

    /// While a shard is behind, the senders' windows fill.
    pub(super) fn confirm_for_shards(&mut self) {
        if self.may_confirm_for_shards() {
            for (node, count) in std::mem::take(&mut self.inlet.unconfirmed) {
                self.send(node, Item::Confirm { inlet: Inlet::Shards, count });
            }
        }
    }

    pub(super) fn may_confirm_for_shards(&self) -> bool {
        !self.inlet.unconfirmed.is_empty() && !(0..self.shards()).any(|shard| self.mesh.is_congested(PeerId(shard)))
    }

    pub(super) fn report_to_shards(&mut self) {
        for (shard, client, is_paused) in self.lanes.take_pauses() {
            self.tell_shard(shard, NodeReply::Pause(client, is_paused));
        }
        for (reason, count) in std::mem::take(&mut self.drops) {
            self.reply(PeerId(0), Reply::GroupDropped { group: None, count, reason });
        }
        for (shard, progress) in (0..).map(PeerId).zip(&mut self.progress) {
            progress.report(self.now.steady, |reply| self.mesh.send(shard, ShardMessage::Reply(Box::new(reply))));
        }
    }

    pub(super) fn finish(&mut self, ShardRequest { shard, number }: ShardRequest) {
        self.progress[shard.index()].finish(number);
    }

    pub(super) fn count_drop(&mut self, reason: DropReason) {
        #[cfg(test)]
        crate::delivery::ledger::note(crate::delivery::ledger::Account::Unnamed, 1, reason);
        *self.drops.entry(reason).or_default() += 1;
    }

    pub(super) fn reply(&mut self, shard: PeerId, reply: Reply) {
        self.mesh.send(shard, ShardMessage::Reply(Box::new(reply)));
    }

    pub(super) fn tell_shard(&mut self, shard: PeerId, reply: NodeReply) {
        self.reply(shard, Reply::Node(reply));
    }

    pub(super) fn tell_shards(&mut self, reply: impl Fn() -> NodeReply) {
        (0..self.shards()).for_each(|shard| self.tell_shard(PeerId(shard), reply()));
    }

    pub(super) fn shards(&self) -> u16 {
        self.mesh.topology().shards
    }

    pub(super) fn home_of(&self, client: ClientKey) -> PeerId {
        self.mesh.topology().shard_of(client.0)
    }
}
