//! The connected members of groups on this node, as the hosts of the groups' backlogs are told of them.

use std::collections::BTreeMap;

use super::Gateway;
use super::interest::Among;
use super::progress::ShardRequest;
use super::send::{Line, OnConfirmed};
use super::wire::{Body, GroupMember, Item, Place};
use crate::cluster::Incarnation;
use crate::mesh::node::RowKey;
use crate::mesh::{GroupMessage, MemberTerms, PeerId, Settlement};
use crate::message::{GroupId, Lease};

#[derive(Default)]
pub(super) struct Members {
    joined: BTreeMap<(GroupId, GroupMember), MemberTerms>,
    /// The leases that a partition here was dealt, with its term. It writes a row for each when it is done with it.
    lent: BTreeMap<Lease, (u8, u64)>,
    /// The home of the lease that was settled last.
    last_home: u8,
}

impl Members {
    pub fn note_lent(&mut self, lease: Lease, partition: u8, term: u64) {
        self.lent.insert(lease, (partition, term));
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.joined.len() + self.lent.len()
    }
}

impl Gateway {
    /// From a shard, or from a partition here.
    pub(super) fn handle_group_message(&mut self, (place, PeerId(shard)): (Place, PeerId), message: GroupMessage) {
        match message {
            GroupMessage::Offer { group, message, refused_by: None } if matches!(place, Place::Partition(_)) => {
                self.offer(group, message, Among::All);
            }
            GroupMessage::Offer { group, message, refused_by } => self.offer_again(group, message, refused_by),
            GroupMessage::Append { group, message } => self.send_share(self.interest.backlog_share(group), message),
            GroupMessage::Join { group, session, terms } => {
                self.join(group, GroupMember { place, shard, session }, Some(terms))
            }
            GroupMessage::Leave { group, session } => self.join(group, GroupMember { place, shard, session }, None),
            GroupMessage::Settle(lease, settlement) => {
                let lent = self.members.lent.remove(&lease);
                let recorded_in = if let Place::Partition(partition) = place {
                    Some((partition, self.hosted[&partition].term))
                } else {
                    lent
                };
                self.settle(lease, settlement, recorded_in);
            }
        }
    }

    fn join(&mut self, group: GroupId, member: GroupMember, terms: Option<MemberTerms>) {
        let was_joined = match terms.clone() {
            Some(terms) => self.members.joined.insert((group, member), terms),
            None => self.members.joined.remove(&(group, member)),
        };
        if terms.is_some() || was_joined.is_some() {
            self.send_to_host(self.interest.home_of(group), Item::Join { group, member, terms });
        }
    }

    /// `recorded_in` is the partition, with its term, that has a row of it until the backlog's has committed that.
    pub(super) fn settle(&mut self, lease: Lease, settlement: Settlement, recorded_in: Option<(u8, u64)>) {
        let row = recorded_in.map(|(partition, term)| (partition, term, RowKey::Settled(lease)));
        self.members.last_home = self.interest.home_of(lease.group);
        let line = Line::To(Place::Partition(self.members.last_home));
        self.send_parcel(line, Body::Settle(lease, settlement), OnConfirmed { row, ..OnConfirmed::default() });
    }

    /// A shard asks for this right after it has settled a lease.
    pub(super) fn commit_settlement(&mut self, asked: ShardRequest) {
        let line = Line::To(Place::Partition(self.members.last_home));
        self.send_parcel(line, Body::Commit, OnConfirmed { request: Some(asked), ..OnConfirmed::default() });
    }

    pub(super) fn join_again(&mut self, partition: u8, host: Incarnation) {
        for (&(group, member), terms) in &self.members.joined {
            if self.interest.home_of(group) == partition {
                self.peers.send(host, Item::Join { group, member, terms: Some(terms.clone()) }, self.now.steady);
            }
        }
    }

    /// The partition is no longer here.
    pub(super) fn forget_members_of(&mut self, partition: u8) {
        self.members.lent.retain(|_, (recorded_in, _)| *recorded_in != partition);
        let its = self.members.joined.keys().filter(|(_, member)| member.place == Place::Partition(partition));
        for (group, member) in Vec::from_iter(its.copied()) {
            self.join(group, member, None);
        }
    }
}
