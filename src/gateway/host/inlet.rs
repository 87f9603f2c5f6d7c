//! What reaches a partition: parcels and members from any node, and requests about its sessions from the shards here.

use super::hosted::{AfterCommit, Hosted, Phase, STORE};
use crate::cluster::Incarnation;
use crate::gateway::Gateway;
use crate::gateway::progress::ShardRequest;
use crate::gateway::wire::{Body, GroupMember, Item, Parcel, Place};
use crate::mesh::node::{PartitionRequest, RowKey};
use crate::mesh::store::{Request, StoredId};
use crate::mesh::{Announcement, Change, Deal, GroupMessage, MemberTerms};
use crate::message::GroupId;
use crate::packet::QoS;

impl Hosted {
    pub(super) fn join(&mut self, node: Incarnation, group: GroupId, member: GroupMember, terms: Option<MemberTerms>) {
        let message = match terms {
            Some(terms) => Some(GroupMessage::Join { group, session: self.deals.join(node, group, member), terms }),
            None => self.deals.leave(node, group, member).map(|session| GroupMessage::Leave { group, session }),
        };
        if let Some(message) = message {
            self.mesh.send_group(STORE, message);
        }
    }

    pub(super) fn count_members(&mut self, group: GroupId, members: Announcement) {
        self.mesh.announce(|| members);
        self.ask(Request::Partition(PartitionRequest::OpenBacklog(group)));
    }
}

impl Gateway {
    /// `None` unless that node knows that the partition is here in this term.
    pub(super) fn hosted_for(&mut self, partition: u8, node: Incarnation) -> Option<&mut Hosted> {
        self.hosted.get_mut(&partition).filter(|hosted| hosted.attached.contains(&node))
    }

    pub(in crate::gateway) fn handle_as_host(&mut self, from: Incarnation, item: Item) {
        match item {
            Item::Attach { partition, term, clients, wills } => {
                if let Some(hosted) = self.hosted.get_mut(&partition).filter(|it| it.term == term && it.is_open()) {
                    hosted.attached.insert(from);
                    for (client, grant) in clients {
                        if let Some(node) = hosted.client_ids.hold_again(client, from, grant) {
                            self.peers.send(node, Item::Supersede(client), self.now.steady);
                        }
                    }
                    for will in wills {
                        hosted.client_ids.reclaim_will(will, from);
                    }
                }
            }
            Item::Join { group, member, terms } => {
                if let Some(hosted) = self.hosted_for(self.interest.home_of(group), from) {
                    hosted.join(from, group, member, terms);
                }
            }
            Item::Claim { question, claim } => self.handle_claim(from, question, claim),
            Item::Displaced { question, client, is_granted } => {
                self.handle_displaced(from, question, client, is_granted)
            }
            Item::Yielding { question, client } => self.handle_yielding(from, question, client),
            Item::Release(client) => {
                if let Some(hosted) = self.hosted_for(client.partition(), from) {
                    hosted.client_ids.release(client, from);
                }
            }
            _ => unreachable!("it is not for a host"),
        }
    }

    pub(in crate::gateway) fn take_for_partition(&mut self, partition: u8, from: Incarnation, parcel: &Parcel) {
        let Some(hosted) = self.hosted.get_mut(&partition).filter(|hosted| hosted.attached.contains(&from)) else {
            return;
        };
        let (source, is_for_posts) = (parcel.outbox.map_or(from.0, u64::from), matches!(parcel.body, Body::Post(_)));
        if hosted.move_mark(RowKey::Mark { source, is_for_posts }, parcel.number) {
            let outbox_host = || self.directory.host_of(parcel.outbox?);
            match parcel.body.clone() {
                // The outbox's new host has counted it as lost, and its publisher's next may have come.
                Body::Deliver { message, .. }
                    if message.qos() == QoS::AtMostOnce && outbox_host().is_some_and(|host| host != from) => {}
                Body::Deliver { message, is_for_filters, shares, .. } => {
                    if is_for_filters {
                        hosted.publish(message.clone());
                    }
                    for share in shares.into_iter().filter(|share| share.place == Place::Partition(partition)) {
                        let (group, message) = (share.group, message.clone());
                        hosted.is_urgent |= message.qos() > QoS::AtMostOnce;
                        let message = if share.is_for_backlog {
                            GroupMessage::Append { group, message }
                        } else {
                            GroupMessage::Offer { group, message, refused_by: share.refused_by() }
                        };
                        hosted.mesh.send_group(STORE, message);
                    }
                }
                Body::Post(post) if post.will.is_none_or(|will| hosted.client_ids.forget_will(will)) => {
                    if let Some(will) = post.will {
                        hosted.ask(Request::ForgetWill { will });
                    }
                    hosted.add_message_row(post.row, None, self.now);
                }
                Body::Post(_) => {}
                Body::SaveWill(will) => {
                    let client = self.mesh.topology().client_key(will.realm.id, &will.client_id);
                    hosted.client_ids.save_will(client, (*will).clone(), Some(from));
                    hosted.ask(Request::SaveWill(*will));
                }
                Body::StartWillDelay(will) => hosted.ask(Request::StartWillDelay { will }),
                Body::ForgetWill(will) => {
                    hosted.client_ids.forget_will(will);
                    hosted.ask(Request::ForgetWill { will });
                }
                Body::Deal { member, lease, message, expires_at } => {
                    self.members.note_lent(lease, partition, hosted.term);
                    hosted.is_urgent = true;
                    let deal = Deal { session: member.session, lease, message, expires_at: expires_at.0 };
                    hosted.ask(Request::Partition(PartitionRequest::Deal(deal)));
                }
                Body::Settle(lease, settlement) => hosted.settle(lease.position, settlement),
                Body::Commit => hosted.is_urgent = true,
            }
        }
        if is_for_posts {
            hosted.posts.push_back((hosted.counter, from));
        } else {
            *hosted.parcels.entry(from).or_default() += 1;
        }
    }

    /// Tells the partition that has a group's backlog, if that is here, of the members elsewhere.
    pub(in crate::gateway) fn tell_backlog(&mut self, announcement: &Announcement) {
        if let Some(group) = self.interest.group_of(announcement)
            && let Some(hosted) = self.hosted.get_mut(&self.interest.home_of(group))
        {
            let mut members = announcement.clone();
            if let Change::Members { member_count, .. } = &mut members.change {
                *member_count = self.interest.members_beyond_home(group);
            }
            hosted.count_members(group, members);
        }
    }

    /// For a shard's request about a durable session.
    pub(in crate::gateway) fn pass_to_partition(&mut self, asked: ShardRequest, mut request: Request) {
        // What the shard has published comes first.
        self.read_own();
        let session = request.session().expect("the gateway takes all others itself");
        let is_here = |it: &&mut Hosted| matches!(it.phase, Phase::Serving | Phase::Unloading(_));
        let Some(hosted) = self.hosted.get_mut(&session.partition()).filter(is_here) else { return self.finish(asked) };
        let mut then = request.is_awaited().then_some(AfterCommit::Request(asked));
        match &mut request {
            Request::Attach(attach) => {
                let client = self.mesh.topology().client_key(attach.realm.id, &attach.client_id);
                hosted.sessions.insert(session, client, asked.shard);
                then = Some(AfterCommit::Session { asked, session, needs_barrier: false });
            }
            Request::Subscribe { after, .. } => {
                // It has been read after that ticket of the node's, and so follows the same of the partition's.
                *after = 0;
                then = Some(AfterCommit::Session { asked, session, needs_barrier: true });
            }
            Request::End { .. } => hosted.sessions.remove(session),
            _ => {}
        }
        if let Some(AfterCommit::Session { .. }) = then {
            hosted.sessions.close_gate(session);
        }
        hosted.ask(request);
        if let Some(then) = then {
            hosted.after_commit(then);
        }
    }

    pub(in crate::gateway) fn finish_for_session(&mut self, asked: ShardRequest, session: StoredId) {
        let hosted = self.hosted.get_mut(&session.partition());
        let fed = hosted.map(|hosted| hosted.sessions.open_gate(session)).unwrap_or_default();
        self.finish(asked);
        self.progress[asked.shard.index()].follow_with(fed);
    }
}
