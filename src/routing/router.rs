//! Who wants what: this peer's subscriptions, and which other peers want which filters, in one index.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ahash::RandomState;
use smallvec::SmallVec;

use super::groups::{Group, Groups, Member, Presence};
use crate::config::Strategy;
use crate::mesh::{Announcement, Change, MemberCount, Mesh, PeerId, Role, Topology};
use crate::message::{GroupId, GroupName, Rank, Subscriber, Subscription};
use crate::realm::{ClusterKey, Realm, RealmId};
use crate::topic::{Filter, FilterKey, Index, TopicMark};

#[derive(Default)]
pub(super) struct Entry {
    subscribers: SmallVec<[Subscriber; 1]>,
    pub peers: SmallVec<[PeerId; 8]>,
    groups: Box<[u32]>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Filter(FilterKey),
    Group(u32),
}

/// The answer to [`Router::find`], reused from one message to the next.
#[derive(Default)]
pub(crate) struct Matches {
    subscribers: Vec<Subscriber>,
    /// The other peers that have a plain subscriber.
    pub peers: Vec<PeerId>,
    pub groups: Vec<GroupId>,
}

impl Matches {
    /// The matching plain subscriptions on this peer, a slice for each session.
    #[inline]
    pub(crate) fn sessions(&self) -> impl Iterator<Item = &[Subscriber]> {
        let mut position = 0;
        std::iter::from_fn(move || self.session_at(position).inspect(|matching| position += matching.len()))
    }

    /// The slice of [`Self::sessions`] that begins at this subscription.
    #[inline(always)]
    pub(crate) fn session_at(&self, position: usize) -> Option<&[Subscriber]> {
        let (session, mut end) = (self.subscribers.get(position)?.session, position + 1);
        while self.subscribers.get(end).is_some_and(|next| next.session == session) {
            end += 1;
        }
        Some(&self.subscribers[position..end])
    }

    #[inline(always)]
    pub(crate) fn only_subscriber(&self) -> Option<&Subscriber> {
        if let [only] = &self.subscribers[..] { Some(only) } else { None }
    }

    #[inline]
    pub(crate) fn has_sessions(&self) -> bool {
        !self.subscribers.is_empty()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.subscribers.is_empty() && self.peers.is_empty() && self.groups.is_empty()
    }

    #[inline(never)]
    fn add_peers_and_groups(&mut self, entry: &Entry, groups: &Groups) {
        for peer in &entry.peers {
            if !self.peers.contains(peer) {
                self.peers.push(*peer);
            }
        }
        for &slot in &entry.groups {
            self.groups.push(groups.table[slot as usize].id);
        }
    }
}

pub(crate) struct Router {
    hasher: RandomState,
    cluster: Option<ClusterKey>,
    pub(super) index: Index<Entry>,
    pub groups: Groups,
    /// Each session's subscriptions, and where in the target's list each one stands.
    positions: BTreeMap<(u32, Target), u32>,
}

impl Router {
    pub(crate) fn new(hasher: &RandomState) -> Self {
        Self {
            hasher: hasher.clone(),
            cluster: None,
            index: Index::new(hasher.clone()),
            groups: Groups::new(hasher),
            positions: BTreeMap::new(),
        }
    }

    pub(crate) fn of(topology: &Topology) -> Self {
        Self { cluster: topology.cluster, ..Self::new(&topology.hasher) }
    }

    /// A topic that is asked about often has a mark.
    #[inline(always)]
    pub(crate) fn find(&mut self, realm: RealmId, topic: &str, matches: &mut Matches) -> Option<TopicMark> {
        matches.subscribers.clear();
        matches.peers.clear();
        matches.groups.clear();
        let mut overlap = false;
        let mark = self.index.for_each_value(
            realm.0,
            topic,
            #[inline(always)]
            |entry| {
                overlap |= matches.has_sessions() && !entry.subscribers.is_empty();
                match *entry.subscribers {
                    [only] => matches.subscribers.push(only),
                    ref all => matches.subscribers.extend_from_slice(all),
                }
                if !entry.peers.is_empty() || !entry.groups.is_empty() {
                    matches.add_peers_and_groups(entry, &self.groups);
                }
            },
        );
        if overlap {
            matches.subscribers.sort_by_key(|subscriber| subscriber.session);
        }
        mark
    }

    /// The filters that [`Self::find`] goes by, as clients write them, whichever peer has their subscribers.
    pub(crate) fn matching_filters(&self, realm: RealmId, topic: &str) -> BTreeSet<String> {
        let mut filters = BTreeSet::new();
        self.index.for_each_match(realm.0, topic, |key, entry| {
            let pattern = &self.index.pattern(key).1;
            let groups = entry.groups.iter().map(|&slot| Some(&*self.groups.table[slot as usize].name));
            filters.extend(groups.chain([None]).map(|group| Filter { group, pattern }.to_string()));
        });
        filters
    }

    /// Adds or replaces a subscription, and says whether it is new.
    pub(crate) fn subscribe(
        &mut self,
        mesh: &mut Mesh<impl Role>,
        realm: &Arc<Realm>,
        filter: Filter<'_>,
        subscriber: Subscriber,
        presence: Presence,
    ) -> bool {
        let key = self.index.entry(realm.id.0, filter.pattern);
        let target = filter.group.map_or(Target::Filter(key), |name| Target::Group(self.group(realm, name, key)));
        let known = self.positions.get(&(subscriber.session, target)).map(|&position| position as usize);
        let position = match (target, known) {
            (Target::Filter(key), Some(position)) => {
                self.index[key].subscribers[position] = subscriber;
                return false;
            }
            (Target::Group(slot), Some(position)) => {
                self.groups.table[slot as usize].members[position].subscriber = subscriber;
                return false;
            }
            (Target::Filter(key), None) => {
                let subscribers = &mut self.index[key].subscribers;
                subscribers.push(subscriber);
                if subscribers.len() == 1 {
                    mesh.announce(|| Announcement {
                        realm: realm.id,
                        pattern: filter.pattern.into(),
                        change: Change::FirstSubscriber,
                    });
                }
                subscribers.len() - 1
            }
            (Target::Group(slot), None) => {
                let place = self.groups.table[slot as usize].members.push(Member { subscriber, presence });
                self.recount(mesh, slot, None, Some(presence));
                place
            }
        };
        self.positions.insert((subscriber.session, target), position as u32);
        true
    }

    pub(crate) fn subscription(&self, realm: RealmId, filter: Filter<'_>, session: u32) -> Option<Subscription> {
        let target = self.target(realm, filter)?;
        self.positions.get(&(session, target)).map(|&position| self.subscription_at(target, position))
    }

    /// A session's filters, as the client wrote them.
    pub(crate) fn subscriptions(&self, session: u32) -> impl Iterator<Item = (String, Subscription)> {
        self.targets(session).map(|(target, position)| {
            let (group, key) = match target {
                Target::Filter(key) => (None, key),
                Target::Group(slot) => {
                    (Some(&*self.groups.table[slot as usize].name), self.groups.table[slot as usize].filter)
                }
            };
            (Filter { group, pattern: &self.index.pattern(key).1 }.to_string(), self.subscription_at(target, position))
        })
    }

    /// Says whether there was such a subscription.
    pub(crate) fn unsubscribe(
        &mut self,
        mesh: &mut Mesh<impl Role>,
        realm: RealmId,
        filter: Filter<'_>,
        session: u32,
    ) -> bool {
        self.target(realm, filter).is_some_and(|target| self.remove(mesh, session, target))
    }

    pub(crate) fn unsubscribe_all(&mut self, mesh: &mut Mesh<impl Role>, session: u32) {
        while let Some((target, _)) = { self.targets(session).next() } {
            self.remove(mesh, session, target);
        }
    }

    /// Tells a session's groups that it came or went.
    pub(crate) fn set_connected(&mut self, mesh: &mut Mesh<impl Role>, session: u32, connected: bool) {
        for (slot, place) in Vec::from_iter(self.memberships(session)) {
            let presence = &mut self.groups.table[slot].members[place].presence;
            let before = std::mem::replace(presence, Presence { connected, ..*presence });
            if before.connected != connected {
                self.recount(mesh, slot as u32, Some(before), Some(Presence { connected, ..before }));
            }
        }
    }

    /// Tells every peer the rank of a connected member, or with `None` that it has gone or left.
    pub(crate) fn set_rank(&mut self, mesh: &mut Mesh<impl Role>, group: GroupId, session: u32, rank: Option<Rank>) {
        if mesh.topology().strategy != Strategy::RoundRobin
            && let Some(known) = self.groups.get_mut(group)
            && known.roster.set(mesh.me(), session, rank)
        {
            mesh.announce(|| announcement(&self.index, known.filter, Change::Rank { group, session, rank }));
        }
    }

    pub(crate) fn handle_announcement(&mut self, from: PeerId, announcement: &Announcement) {
        let key = self.index.entry(announcement.realm.0, &announcement.pattern);
        match &announcement.change {
            Change::FirstSubscriber => self.index[key].peers.push(from),
            Change::LastSubscriberGone => {
                self.index[key].peers.retain(|peer| *peer != from);
                self.tidy(key);
            }
            Change::Members { realm, name, member_count } => {
                let slot = self.group(realm, name, key);
                self.set_member_count(slot, from, *member_count);
            }
            &Change::Rank { group, session, rank } => match self.groups.get_mut(group) {
                Some(group) => _ = group.roster.set(from, session, rank),
                None => self.tidy(key),
            },
        }
    }

    /// The groups that a session is a member of.
    pub(crate) fn groups_of(&self, session: u32) -> impl Iterator<Item = GroupId> {
        self.memberships(session).map(|(slot, _)| self.groups.table[slot].id)
    }

    /// A session's subscription to a group.
    pub(crate) fn member(&self, group: GroupId, session: u32) -> Option<Subscriber> {
        let slot = *self.groups.slots.get(&group)?;
        let place = *self.positions.get(&(session, Target::Group(slot)))?;
        Some(self.groups.table[slot as usize].members[place as usize].subscriber)
    }

    /// `None` once it has ended.
    pub(crate) fn group_name(&self, group: GroupId) -> Option<GroupName> {
        let Group { realm, name, filter, .. } = self.groups.get(group)?;
        let filter = Filter { group: Some(name), pattern: &self.index.pattern(*filter).1 };
        Some(GroupName { realm: realm.clone(), filter: filter.to_string().into() })
    }

    pub(crate) fn group_id(&self, realm: RealmId, name: &str, pattern: &str) -> GroupId {
        match &self.cluster {
            None => GroupId::of_digest(self.hasher.hash_one((realm, name, pattern))),
            Some(key) => GroupId::in_cluster(key, realm, name, pattern),
        }
    }

    /// Its subscriptions, groups and filters together.
    #[cfg(test)]
    pub(crate) fn len(&self) -> usize {
        self.positions.len() + self.groups.table.len() + self.index.len()
    }

    fn targets(&self, session: u32) -> impl Iterator<Item = (Target, u32)> {
        let range = (session, Target::Filter(FilterKey(0)))..=(session, Target::Group(u32::MAX));
        self.positions.range(range).map(|(key, &position)| (key.1, position))
    }

    /// The slot of each of its groups, and its place there.
    fn memberships(&self, session: u32) -> impl Iterator<Item = (usize, usize)> {
        let range = (session, Target::Group(0))..=(session, Target::Group(u32::MAX));
        self.positions.range(range).filter_map(|(&(_, target), &place)| match target {
            Target::Group(slot) => Some((slot as usize, place as usize)),
            Target::Filter(_) => None,
        })
    }

    fn target(&self, realm: RealmId, filter: Filter<'_>) -> Option<Target> {
        match filter.group {
            Some(name) => {
                self.groups.slots.get(&self.group_id(realm, name, filter.pattern)).copied().map(Target::Group)
            }
            None => self.index.find(realm.0, filter.pattern).map(Target::Filter),
        }
    }

    fn subscription_at(&self, target: Target, position: u32) -> Subscription {
        match target {
            Target::Filter(key) => self.index[key].subscribers[position as usize].subscription,
            Target::Group(slot) => self.groups.table[slot as usize].members[position as usize].subscriber.subscription,
        }
    }

    fn remove(&mut self, mesh: &mut Mesh<impl Role>, session: u32, target: Target) -> bool {
        let Some(position) = self.positions.remove(&(session, target)) else { return false };
        let moved = match target {
            Target::Filter(key) => {
                let subscribers = &mut self.index[key].subscribers;
                subscribers.swap_remove(position as usize);
                let moved = subscribers.get(position as usize).copied();
                if subscribers.is_empty() {
                    mesh.announce(|| announcement(&self.index, key, Change::LastSubscriberGone));
                    self.tidy(key);
                }
                moved
            }
            Target::Group(slot) => {
                self.set_rank(mesh, self.groups.table[slot as usize].id, session, None);
                let (gone, moved) = self.groups.table[slot as usize].members.remove(position as usize);
                let moved = moved.map(|member| member.subscriber);
                self.recount(mesh, slot, Some(gone.presence), None);
                moved
            }
        };
        if let Some(moved) = moved {
            self.positions.insert((moved.session, target), position);
        }
        true
    }

    /// Finds a group, or makes it.
    fn group(&mut self, realm: &Arc<Realm>, name: &str, key: FilterKey) -> u32 {
        let id = self.group_id(realm.id, name, &self.index.pattern(key).1);
        *self.groups.slots.entry(id).or_insert_with(|| {
            let (members, turns, roster) = Default::default();
            let group = Group { id, realm: realm.clone(), name: name.into(), filter: key, members, turns, roster };
            let slot = self.groups.table.insert(group) as u32;
            self.index[key].groups = [&self.index[key].groups[..], &[slot]].concat().into();
            slot
        })
    }

    /// Announces this peer's members of a group, after one of them has changed from `before` to `after`.
    fn recount(&mut self, mesh: &mut Mesh<impl Role>, slot: u32, before: Option<Presence>, after: Option<Presence>) {
        let group = &self.groups.table[slot as usize];
        let old = group.turns.member_count(mesh.me());
        let changed = |count: u32, counts: fn(Presence) -> bool| {
            count + u32::from(after.is_some_and(counts)) - u32::from(before.is_some_and(counts))
        };
        let member_count = MemberCount {
            connected: changed(old.connected, |it| it.connected),
            persistent: changed(old.persistent, |it| it.persistent),
            total: group.members.len() as u32,
        };
        mesh.announce(|| {
            let change = Change::Members { realm: group.realm.clone(), name: group.name.clone(), member_count };
            announcement(&self.index, group.filter, change)
        });
        self.set_member_count(slot, mesh.me(), member_count);
    }

    fn set_member_count(&mut self, slot: u32, peer: PeerId, member_count: MemberCount) {
        let turns = &mut self.groups.table[slot as usize].turns;
        turns.set_member_count(peer, member_count);
        if turns.all().total == 0 {
            let group = self.groups.table.remove(slot as usize);
            self.groups.slots.remove(&group.id);
            self.groups.ended.push(group.id);
            let groups = &mut self.index[group.filter].groups;
            *groups = groups.iter().copied().filter(|&other| other != slot).collect();
            self.tidy(group.filter);
        }
    }

    fn tidy(&mut self, key: FilterKey) {
        let entry = &self.index[key];
        if entry.subscribers.is_empty() && entry.peers.is_empty() && entry.groups.is_empty() {
            self.index.remove(key);
        }
    }
}

pub(super) fn announcement(index: &Index<Entry>, key: FilterKey, change: Change) -> Announcement {
    let (realm, pattern) = index.pattern(key);
    Announcement { realm: RealmId(realm), pattern: pattern.into(), change }
}
