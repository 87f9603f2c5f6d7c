//! A router as a gateway uses it: with no subscribers of its own, and speaking for all its peers together.

use super::router::{Router, announcement};
use super::runs::Origin;
use crate::mesh::{Announcement, Change, MemberCount, PeerId};
use crate::message::{Affinity, GroupId};

impl Router {
    /// Applies a peer's announcement, even one that it has made before. Returns what that changes for them all.
    pub(crate) fn sum_up(&mut self, from: PeerId, told: &Announcement) -> Option<Announcement> {
        let peers = self.index.find(told.realm.0, &told.pattern).map_or(&[][..], |key| &self.index[key].peers);
        let (is_among, count) = (peers.contains(&from), peers.len());
        let change = match &told.change {
            Change::FirstSubscriber if is_among => return None,
            Change::LastSubscriberGone if !is_among => return None,
            Change::FirstSubscriber => (count == 0).then_some(Change::FirstSubscriber),
            Change::LastSubscriberGone => (count == 1).then_some(Change::LastSubscriberGone),
            &Change::Rank { group, session, rank } => {
                Some(Change::Rank { group, session: joint_number(from, session), rank })
            }
            members => Some(members.clone()),
        };
        self.handle_announcement(from, told);
        while self.groups.poll_ended().is_some() {}
        let mut change = change?;
        if let Change::Members { name, member_count, .. } = &mut change {
            *member_count = self.groups.member_count(self.group_id(told.realm, name, &told.pattern));
        }
        Some(Announcement { change, ..told.clone() })
    }

    /// All that a peer has announced and not taken back, or with `None` all that [`Self::sum_up`] has.
    pub(crate) fn standing_announcements(&self, of: Option<PeerId>) -> Vec<Announcement> {
        let is_meant = |peer: &PeerId| of.is_none_or(|it| it == *peer);
        let filters = self.index.iter().filter(|(_, entry)| entry.peers.iter().any(is_meant));
        let mut all = Vec::from_iter(filters.map(|(key, _)| announcement(&self.index, key, Change::FirstSubscriber)));
        for (_, group) in &self.groups.table {
            let member_count = of.map_or(group.turns.all(), |peer| group.turns.member_count(peer));
            all.extend(self.members_of(group.id, member_count).filter(|_| member_count.total > 0));
            for (peer, session, rank) in group.roster.iter().filter(|(peer, ..)| is_meant(peer)) {
                let session = if of.is_some() { session } else { joint_number(peer, session) };
                all.push(announcement(
                    &self.index,
                    group.filter,
                    Change::Rank { group: group.id, session, rank: Some(rank) },
                ));
            }
        }
        all
    }

    /// The announcement that a group has these members. `None` if it is not known here.
    pub(crate) fn members_of(&self, group: GroupId, member_count: MemberCount) -> Option<Announcement> {
        let group = self.groups.get(group)?;
        let change = Change::Members { realm: group.realm.clone(), name: group.name.clone(), member_count };
        Some(announcement(&self.index, group.filter, change))
    }

    pub(crate) fn group_ids(&self) -> impl Iterator<Item = GroupId> {
        self.groups.table.iter().map(|(_, group)| group.id)
    }

    /// The peers that have members of a group, in order.
    pub(crate) fn member_counts(&self, group: GroupId) -> impl Iterator<Item = (PeerId, MemberCount)> {
        self.groups.get(group).into_iter().flat_map(|group| group.turns.shares())
    }

    /// The peer of the member with the highest claim, and that claim.
    pub(crate) fn claimant(&self, group: GroupId, affinity: Affinity) -> Option<(u64, PeerId)> {
        self.groups.get(group)?.roster.iter().map(|(peer, _, rank)| (rank.claim(affinity), peer)).max()
    }

    pub(crate) fn take_turn(&mut self, group: GroupId, origin: Option<Origin>) -> Option<PeerId> {
        self.groups.get_mut(group)?.turns.next(origin)
    }
}

/// One number for a peer's session, among those of all peers.
fn joint_number(peer: PeerId, session: u32) -> u32 {
    u32::from(peer.0).wrapping_mul(0x9E37_79B1) ^ session
}
