//! Who wants what: this node's shards, and every other place.

use std::collections::{BTreeMap, BTreeSet};

use slab::Slab;

use super::wire::{Place, Share};
use crate::cluster::Incarnation;
use crate::config::{Limits, Strategy};
use crate::mesh::{Announcement, Change, MemberCount, PeerId, Topology};
use crate::message::{Affinity, GroupId, Message};
use crate::realm::{ClusterKey, RealmId};
use crate::routing::{Matches, Origin, Router, takes_into_backlog};
use crate::time::Millis;

/// Among the peers of the remote router, nodes come after partitions.
const FIRST_NODE: u16 = 64;

pub(super) struct Interest {
    me: Incarnation,
    key: ClusterKey,
    strategy: Strategy,
    /// Its peers are the shards.
    local: Router,
    /// Its peers are all partitions and the other nodes.
    remote: Router,
    nodes: Slab<Incarnation>,
    /// What each partition's new host has announced so far.
    listings: BTreeMap<u8, BTreeSet<Subject>>,
    /// For a group with members here and elsewhere: how many of its messages have been shared between the two.
    turns: BTreeMap<GroupId, u32>,
    matches: Matches,
}

/// What an announcement is about.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Subject(RealmId, Box<str>, Option<Box<str>>, Option<(GroupId, u32)>);

impl Subject {
    fn of(Announcement { realm, pattern, change }: &Announcement) -> Self {
        match change {
            Change::FirstSubscriber | Change::LastSubscriberGone => Self(*realm, pattern.clone(), None, None),
            Change::Members { name, .. } => Self(*realm, pattern.clone(), Some(name.clone()), None),
            Change::Rank { group, session, .. } => Self(*realm, pattern.clone(), None, Some((*group, *session))),
        }
    }
}

/// Which members a message may go to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Among {
    All,
    /// A shard has found that it is their turn.
    Remote,
}

impl Interest {
    pub fn new(me: Incarnation, key: ClusterKey, topology: &Topology) -> Self {
        let (local, remote, strategy) = (Router::of(topology), Router::of(topology), topology.strategy);
        let (nodes, listings, turns, matches) = Default::default();
        Self { me, key, strategy, local, remote, nodes, listings, turns, matches }
    }

    pub fn add_node(&mut self, node: Incarnation) {
        self.nodes.insert(node);
    }

    /// Its announcements have to be taken back first.
    pub fn remove_node(&mut self, node: Incarnation) {
        self.nodes.retain(|_, known| *known != node);
    }

    fn peer(&self, place: Place) -> PeerId {
        PeerId(match place {
            Place::Partition(partition) => partition.into(),
            Place::Node(node) => {
                FIRST_NODE + self.nodes.iter().find(|(_, known)| **known == node).expect("it is a member").0 as u16
            }
        })
    }

    fn place(&self, peer: PeerId) -> Place {
        peer.0.checked_sub(FIRST_NODE).map_or(Place::Partition(peer.0 as u8), |at| Place::Node(self.nodes[at.into()]))
    }

    /// Returns what that changes for the other nodes.
    pub fn handle_shard_announcement(&mut self, shard: PeerId, announcement: &Announcement) -> Option<Announcement> {
        let sum = self.local.sum_up(shard, announcement)?;
        if let Some(group) = self.group_of(&sum).filter(|&group| self.local.groups.member_count(group).total == 0) {
            self.turns.remove(&group);
        }
        Some(sum)
    }

    /// Returns what that changes for the shards.
    pub fn hear(&mut self, place: Place, announcement: &Announcement) -> Option<Announcement> {
        if let Place::Partition(partition) = place
            && let Some(listing) = self.listings.get_mut(&partition)
        {
            listing.insert(Subject::of(announcement));
        }
        self.remote.sum_up(self.peer(place), announcement)
    }

    pub fn begin_listing(&mut self, partition: u8) {
        self.listings.insert(partition, BTreeSet::new());
    }

    /// The announcements that take back what a place no longer has: all but what it has just listed.
    pub fn retractions(&mut self, place: Place) -> Vec<Announcement> {
        let listed = if let Place::Partition(partition) = place { self.listings.remove(&partition) } else { None };
        let mut standing = self.standing(place);
        standing.retain(|it| listed.as_ref().is_none_or(|listed| !listed.contains(&Subject::of(it))));
        for Announcement { change, .. } in &mut standing {
            match change {
                Change::Members { member_count, .. } => *member_count = MemberCount::default(),
                Change::Rank { rank, .. } => *rank = None,
                _ => *change = Change::LastSubscriberGone,
            }
        }
        // Ranks go before their group.
        standing.reverse();
        standing
    }

    pub fn standing(&self, place: Place) -> Vec<Announcement> {
        match place {
            Place::Node(node) if node == self.me => self.local.standing_announcements(None),
            place => self.remote.standing_announcements(Some(self.peer(place))),
        }
    }

    /// The group whose members it counts.
    pub fn group_of(&self, Announcement { realm, pattern, change }: &Announcement) -> Option<GroupId> {
        if let Change::Members { name, .. } = change { Some(self.local.group_id(*realm, name, pattern)) } else { None }
    }

    /// The partition that has a group's backlog.
    pub fn home_of(&self, group: GroupId) -> u8 {
        self.key.partition_for(group.0.get())
    }

    /// The members that are not in that partition.
    pub fn members_beyond_home(&self, group: GroupId) -> MemberCount {
        let home = self.peer(Place::Partition(self.home_of(group)));
        let others = self.remote.member_counts(group).filter(|(peer, _)| *peer != home);
        others.fold(self.local.groups.member_count(group), |sum, (_, count)| sum + count)
    }

    /// What a partition is told of the groups whose backlogs it has.
    pub fn groups_at(&self, home: u8) -> Vec<(GroupId, Announcement)> {
        let groups = self.local.group_ids().chain(self.remote.group_ids()).filter(|&it| self.home_of(it) == home);
        let members = |group| {
            let count = self.members_beyond_home(group);
            Some((group, self.local.members_of(group, count).or_else(|| self.remote.members_of(group, count))?))
        };
        BTreeSet::from_iter(groups).into_iter().filter_map(members).collect()
    }

    /// Adds the places other than this node whose plain subscriptions match.
    pub fn find_remote(&mut self, message: &Message, places: &mut Vec<Place>) {
        self.remote.find(message.realm(), message.topic(), &mut self.matches);
        places.extend(self.matches.peers.iter().map(|&peer| self.place(peer)));
    }

    /// Whether a plain subscription there matches the message.
    pub fn is_wanted_at(&mut self, place: Place, message: &Message) -> bool {
        self.remote.find(message.realm(), message.topic(), &mut self.matches);
        self.matches.peers.iter().any(|&peer| self.place(peer) == place)
    }

    pub fn find_shards(&mut self, message: &Message) -> &[PeerId] {
        self.local.find(message.realm(), message.topic(), &mut self.matches);
        &self.matches.peers
    }

    fn affinity(&self, message: &Message) -> Option<Affinity> {
        Affinity::of(self.strategy, message.publisher(), message.topic_bytes())
    }

    /// `None` if the group has ended.
    pub fn share(
        &mut self,
        group: GroupId,
        message: &Message,
        among: Among,
        (limits, now): (&Limits, Millis),
    ) -> Option<Share> {
        let (here, afar) = (self.local.groups.member_count(group), self.remote.groups.member_count(group));
        if takes_into_backlog(here + afar, message.qos(), limits) {
            return Some(self.backlog_share(group));
        }
        let claims = self.affinity(message).map(|it| (self.local.claimant(group, it), self.remote.claimant(group, it)));
        let is_here = match claims {
            _ if here.total == 0 || afar.total == 0 => here.total > 0,
            _ if among == Among::Remote => false,
            Some((Some((own, _)), theirs)) => theirs.is_none_or(|(theirs, _)| own > theirs),
            Some((None, Some(_))) => false,
            _ => {
                let turn = self.turns.entry(group).or_default();
                *turn = (*turn + 1) % (here.connected + afar.connected).max(1);
                *turn < here.connected
            }
        };
        let place = match claims.and_then(|(_, theirs)| theirs) {
            _ if is_here => Place::Node(self.me),
            Some((_, peer)) => self.place(peer),
            None => {
                let peer = self.remote.take_turn(group, Some(Origin { publisher: message.publisher(), now }))?;
                self.place(peer)
            }
        };
        Some(Share { group, place, is_for_backlog: false, refusals: 0 })
    }

    pub fn backlog_share(&self, group: GroupId) -> Share {
        Share { group, place: Place::Partition(self.home_of(group)), is_for_backlog: true, refusals: 0 }
    }

    /// For a message that its first place has refused. Every node tries the places with connected members in one order.
    pub fn next_share(&self, group: GroupId, refusals: u16) -> Option<Share> {
        let afar = self.remote.member_counts(group).map(|(peer, count)| (self.place(peer), count));
        let all = afar.chain([(Place::Node(self.me), self.local.groups.member_count(group))]);
        let attended = BTreeSet::from_iter(all.filter(|(_, count)| count.connected > 0).map(|(place, _)| place));
        let place = attended.into_iter().nth(refusals.into())?;
        Some(Share { group, place, is_for_backlog: false, refusals: refusals + 1 })
    }

    /// The shard that a share for this node goes to. One that has been refused goes through all of them.
    pub fn shard_for(&mut self, share: Share, message: &Message, now: Millis) -> Option<PeerId> {
        if share.refusals > 0 {
            return self
                .local
                .member_counts(share.group)
                .find(|(_, count)| count.connected > 0)
                .map(|(shard, _)| shard);
        }
        let claimed = self.affinity(message).and_then(|affinity| self.local.claimant(share.group, affinity));
        let origin = Some(Origin { publisher: message.publisher(), now });
        claimed.map(|(_, shard)| shard).or_else(|| self.local.take_turn(share.group, origin))
    }
}
