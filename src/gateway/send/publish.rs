//! Puts a client's message on its road.
//!
//! | Message | Road |
//! | --- | --- |
//! | QoS 2 from a durable session; a stored will | The outbox of the publisher's partition |
//! | Retained | The outbox of the shared partition, after that one where both apply |
//! | Any other | Direct |

use std::mem;
use std::sync::Arc;

use super::flights::{Line, OnConfirmed};
use super::lanes::{Outgoing, Sent, Step};
use crate::gateway::Gateway;
use crate::gateway::interest::Among;
use crate::gateway::wire::{Body, MessageRow, Place, Post, Share};
use crate::mesh::PeerId;
use crate::mesh::node::PartitionRequest;
use crate::mesh::store::Request;
use crate::message::{ClientKey, DropReason, GroupId, Message};
use crate::packet::QoS;
use crate::realm::Realm;

/// From here on, the peer that is said to have refused a group's message counts the places that have.
const REFUSALS: u16 = 0x8000;

impl Share {
    /// For a shard or a partition, which gives it back with the message if it has no member for that.
    pub(in crate::gateway) fn refused_by(self) -> Option<PeerId> {
        (self.refusals > 0).then_some(PeerId(REFUSALS | self.refusals))
    }
}

impl Gateway {
    /// Takes a step as soon as the client's earlier messages allow.
    pub(in crate::gateway) fn enqueue_step(&mut self, client: ClientKey, step: Step) {
        if let Some(step) = self.lanes.enter(client, step) {
            self.take_step(client, step);
        }
    }

    pub(super) fn note_arrival(&mut self, Sent { publisher, asked, is_detour }: Sent) {
        match asked {
            // The publisher's next may go straight to another shard, which has to have this one by then.
            Some(asked) if is_detour && self.shards() > 1 => self.gates.finish_once_heard(asked),
            Some(asked) => self.finish(asked),
            None => {}
        }
        self.lanes.arrive(publisher);
        while let Some(step) = self.lanes.next(publisher) {
            self.take_step(publisher, step);
        }
    }

    /// The partition takes nothing more here. Its clients have been disconnected with no answer to these messages, and
    /// send them again to its next host. None that follows one of them may overtake that.
    pub(in crate::gateway) fn cancel_receipts(&mut self, partition: u8) {
        for Outgoing { asked, message, .. } in self.lanes.cancel_receipts(partition) {
            if message.qos() == QoS::AtMostOnce {
                self.count_drop(DropReason::NodeLost);
            }
            self.finish(asked);
        }
    }

    fn take_step(&mut self, client: ClientKey, step: Step) {
        match step {
            Step::Message(outgoing) => self.publish(outgoing),
            Step::Tell(item) => self.tell_host_of(client, item),
            Step::Verdict(question) => self.pass_verdict(question, true),
            Step::Obey(epoch, order) => self.obey(client, epoch, order),
        }
    }

    fn publish(&mut self, Outgoing { asked, message, groups, is_detour, retain, receipt, will }: Outgoing) {
        let (publisher, is_awaited) = (message.publisher(), is_detour || message.qos() > QoS::AtMostOnce);
        let then = OnConfirmed {
            sent: Some(Sent { publisher, asked: is_awaited.then_some(asked), is_detour }),
            ..OnConfirmed::default()
        };
        let among = if is_detour { Among::All } else { Among::Remote };
        let shares = groups.into_iter().filter_map(|group| self.share(group, &message, among, is_detour)).collect();
        let mut row = MessageRow { message, retain, shares };
        if let Some((session, packet_id)) = receipt {
            match self.hosted.get_mut(&session.partition()).filter(|hosted| !hosted.is_closing()) {
                // The store takes no receipt for a session that has ended meanwhile.
                Some(hosted) => {
                    hosted.ask(Request::Partition(PartitionRequest::Receipt(session, packet_id)));
                    hosted.add_message_row(row, then.sent, self.now);
                }
                None => self.arrivals.push_back(then),
            }
        } else if let Some(will) = will {
            self.claims.forget_will(will);
            self.send_parcel(Line::Posts(will.partition()), Body::Post(Box::new(Post { row, will: Some(will) })), then);
        } else if row.retain.is_some() {
            self.send_parcel(
                Line::Posts(self.key.shared_partition()),
                Body::Post(Box::new(Post { row, will: None })),
                then,
            );
        } else {
            // Its shard has served this node's plain subscriptions, which a share for here must not reach again.
            let here = Place::Node(self.me);
            for share in Vec::from_iter(row.shares.extract_if(.., |share| !is_detour && share.place == here)) {
                self.send_share(share, row.message.clone());
            }
            let mut places = self.places_wanting(&row.message, is_detour);
            // The publisher may have just subscribed to it.
            let own = Place::Partition(publisher.partition());
            if self.hosted.get(&publisher.partition()).is_some_and(|it| it.is_subscribing(publisher))
                && !places.contains(&own)
            {
                places.push(own);
            }
            self.deliver(places, delivery(row.message, None, row.shares), None, then);
        }
    }

    fn places_wanting(&mut self, message: &Message, with_shards: bool) -> Vec<Place> {
        let mut places = mem::take(&mut self.places);
        self.interest.find_remote(message, &mut places);
        if with_shards && !self.interest.find_shards(message).is_empty() {
            places.push(Place::Node(self.me));
        }
        places
    }

    /// For a row that is committed. `is_found` says that an earlier host may have sent it.
    pub(in crate::gateway) fn send_message_row(
        &mut self,
        (outbox, number): (u8, u64),
        mut row: MessageRow,
        is_found: bool,
        then: OnConfirmed,
    ) {
        let shared = self.key.shared_partition();
        let mut places = match row.retain {
            None => self.places_wanting(&row.message, true),
            // Each replica has to have it, and a subscription may be made meanwhile in any partition.
            Some(_) if outbox == shared => {
                (0..shared).map(Place::Partition).chain(self.peers.nodes().map(Place::Node)).collect()
            }
            Some(_) => {
                let post = Body::Post(Box::new(Post { row, will: None }));
                return self.launch_row((outbox, number), Line::Posts(shared), post, then);
            }
        };
        // As in `send_again`, a partition may have delivered it and forgotten that.
        if is_found && row.message.qos() == QoS::AtMostOnce {
            let is_partition = |place: &Place| matches!(place, Place::Partition(_));
            places.retain(|place| !is_partition(place));
            let shares = Vec::from_iter(row.shares.extract_if(.., |share| is_partition(&share.place)));
            for place in (0..shared).map(Place::Partition) {
                let was_wanted = self.interest.is_wanted_at(place, &row.message);
                self.give_up(place, &row.message, &shares, was_wanted);
            }
        }
        self.deliver(places, delivery(row.message, row.retain, row.shares), Some((outbox, number)), then);
    }

    fn share(&mut self, group: GroupId, message: &Message, among: Among, is_unowed: bool) -> Option<Share> {
        let share = self.interest.share(group, message, among, (&self.config.limits, self.now.steady));
        if share.is_none() && !is_unowed {
            self.count_drop(DropReason::GroupEnded);
        }
        share
    }

    /// Sends a group's message on its way as if it had just been published.
    pub(in crate::gateway) fn offer(&mut self, group: GroupId, message: Message, among: Among) {
        if let Some(share) = self.share(group, &message, among, false) {
            self.send_share(share, message);
        }
    }

    /// For a message that a shard or a partition has given back.
    pub(in crate::gateway) fn offer_again(&mut self, group: GroupId, message: Message, refused_by: Option<PeerId>) {
        let Some(PeerId(refused_by)) = refused_by else { return self.offer(group, message, Among::Remote) };
        match self.interest.share(group, &message, Among::All, (&self.config.limits, self.now.steady)) {
            None => self.count_drop(DropReason::GroupEnded),
            Some(share) if share.is_for_backlog => self.send_share(share, message),
            Some(_) => match self.interest.next_share(group, refused_by.saturating_sub(REFUSALS)) {
                Some(share) => self.send_share(share, message),
                // As for a plain subscriber who is away or may not read it, it was never owed.
                None if message.qos() == QoS::AtMostOnce => {}
                None => self.count_drop(DropReason::Forbidden),
            },
        }
    }

    pub(in crate::gateway) fn send_share(&mut self, share: Share, message: Message) {
        let body = Body::Deliver { message, retain: None, is_for_filters: false, shares: vec![share] };
        self.deliver(Vec::new(), body, None, OnConfirmed::default());
    }
}

fn delivery(message: Message, retain: Option<Arc<Realm>>, shares: Vec<Share>) -> Body {
    Body::Deliver { message, retain, is_for_filters: true, shares }
}
