//! The groups' backlogs, on the peer that owns them: the store if there is one, or else a shard for each group.
//!
//! A message joins its group's backlog once, and stays there until a member has acknowledged it. Connected members are
//! dealt entries in turn or by affinity, each as far as its own credit goes. Such an entry is leased to that member, and
//! returns to its old place if the member gives it up. A backlog ends with the group's last member.

mod claims;
mod leases;
mod memory;
mod one;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;

use serde::Serialize;

pub(crate) use self::memory::MemoryBacklog;
use self::one::Backlog;
use super::queue::{Queue, Work};
use super::room::QueueLimits;
use crate::config::Config;
use crate::mesh::{Deal, MemberTerms, PeerId, Settlement};
use crate::message::{Affinity, DropReason, GroupId, GroupName, Lease, Lost, Mark, Message};
use crate::observe::Step;
use crate::packet::QoS;
use crate::routing::Router;
use crate::time::{Millis, NEVER};

/// A queue whose positions last.
pub(crate) trait BacklogQueue: Queue {
    /// The position of the next entry.
    fn tail(&self) -> u64;
    /// For an entry that [`Queue::sift`] has just shown.
    fn read(&mut self, position: u64) -> Result<Message, Self::Error>;
    fn remove(&mut self, position: u64) -> Result<(), Self::Error>;
}

/// The peer that keeps backlogs. It has lent its [`Backlogs`] out, so none of these may reach for them.
pub(crate) trait Owner {
    /// Where one backlog's entries are.
    type Entries;
    type Error;

    const IS_ON_DISK: bool;

    fn now(&self) -> Millis;
    fn config(&self) -> &Config;
    fn router(&self) -> &Router;

    fn open(&mut self, group: GroupId) -> Self::Entries;
    /// For entries of which none is left.
    fn close(&mut self, name: &GroupName, entries: Self::Entries);
    fn queue<'a>(
        &'a mut self,
        name: &GroupName,
        entries: &'a mut Self::Entries,
    ) -> impl BacklogQueue<Error = Self::Error> + use<'a, Self>;

    /// Whether a member that has credit could be dealt something now. If not, [`Backlogs::wake`] has to follow.
    fn can_deal(&mut self, _member: MemberId) -> bool {
        true
    }
    fn deal(&mut self, entries: &Self::Entries, to: PeerId, deal: Deal);

    /// A group that has ended may have no name.
    fn report_drops(&mut self, group: Option<&GroupName>, lost: Lost, reason: DropReason);
    fn observe(&mut self, group: &GroupName, mark: Option<Mark>, step: Step<&str>);
    /// What failed is tried again in a while.
    fn report_failure(&mut self, error: Self::Error);
}

/// A session, by the peer that holds its subscriptions and that peer's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MemberId {
    pub peer: PeerId,
    pub session: u32,
}

/// A message that is to join a backlog.
#[derive(Clone, Copy)]
pub(crate) struct Incoming {
    pub size: u64,
    pub qos: QoS,
    pub expires_at: Millis,
    pub limits: QueueLimits,
    pub mark: Option<Mark>,
}

/// Which groups an operator asks about.
#[derive(Clone)]
pub(crate) enum GroupSelection {
    These(Vec<GroupId>),
    Page { after: Option<GroupId>, limit: usize },
}

/// A group, in the words of the HTTP API.
#[derive(Serialize)]
pub(crate) struct GroupFacts {
    #[serde(skip)]
    pub id: GroupId,
    pub realm: Box<str>,
    pub filter: Box<str>,
    members: u32,
    connected: u32,
    persistent: u32,
    durable: bool,
    /// All that its backlog holds, and how many of those messages are with members.
    queued_messages: u64,
    queued_bytes: u64,
    in_flight: u64,
    dropped: u64,
}

pub(crate) struct Backlogs<E> {
    groups: BTreeMap<GroupId, Box<Backlog<E>>>,
    /// Those that may have something to do now, and those that will.
    due: VecDeque<GroupId>,
    timers: BTreeSet<(Millis, GroupId)>,
    /// Of all leases.
    leased_bytes: u64,
}

impl<E> Default for Backlogs<E> {
    fn default() -> Self {
        Self { groups: BTreeMap::new(), due: VecDeque::new(), timers: BTreeSet::new(), leased_bytes: 0 }
    }
}

impl<E> Backlogs<E> {
    #[cfg(test)]
    pub(crate) fn len(&self) -> usize {
        self.groups.len()
    }

    #[cfg(test)]
    pub(crate) fn leased_bytes(&self) -> u64 {
        self.leased_bytes
    }

    /// When [`Self::tend`] next has something to do. 0 means now.
    #[inline]
    pub(crate) fn next_due(&self) -> Millis {
        if self.due.is_empty() { self.timers.first().map_or(NEVER, |(at, _)| *at) } else { 0 }
    }

    /// Has a group looked at, because it has ended or a member can be dealt more.
    pub(crate) fn wake(&mut self, group: GroupId) {
        self.touch(group);
    }

    pub(crate) fn entries(&self, group: GroupId) -> Option<&E> {
        self.groups.get(&group).map(|backlog| backlog.entries())
    }

    fn touch(&mut self, group: GroupId) -> Option<&mut Backlog<E>> {
        let backlog = self.groups.get_mut(&group)?;
        if !std::mem::replace(&mut backlog.is_due, true) {
            self.due.push_back(group);
        }
        Some(backlog)
    }

    /// Makes sure that a group which has members has its backlog.
    pub(crate) fn open(&mut self, owner: &mut impl Owner<Entries = E>, group: GroupId) {
        if let Entry::Vacant(place) = self.groups.entry(group)
            && let Some(name) = owner.router().group_name(group)
        {
            place.insert(Box::new(Backlog::new(name, owner.open(group))));
        }
    }

    /// Takes in a backlog that a start has found.
    pub(crate) fn restore(&mut self, owner: &mut impl Owner<Entries = E>, group: GroupId, name: GroupName, entries: E) {
        self.groups.insert(group, Box::new(Backlog::found(owner, name, entries)));
        self.wake(group);
    }

    /// Takes in a lease that a start has found with a member.
    pub(crate) fn restore_lease(&mut self, lease: Lease, size: u64, expires_at: Millis, affinity: Option<Affinity>) {
        if let Some(backlog) = self.touch(lease.group) {
            backlog.restore_lease(lease.position, size, expires_at, affinity);
            self.leased_bytes += size;
        }
    }

    pub(crate) fn join(
        &mut self,
        owner: &mut impl Owner<Entries = E>,
        group: GroupId,
        id: MemberId,
        terms: MemberTerms,
    ) {
        self.open(owner, group);
        if let Some(backlog) = self.touch(group) {
            backlog.join(id, terms, owner.now());
        }
    }

    pub(crate) fn leave(&mut self, group: GroupId, member: MemberId) {
        if let Some(backlog) = self.touch(group) {
            backlog.leave(member);
        }
    }

    /// Makes room for a message, and has `push` add it. Returns how hard its publisher is to be slowed.
    pub(crate) fn append<O: Owner<Entries = E>>(
        &mut self,
        owner: &mut O,
        group: GroupId,
        incoming: Incoming,
        push: impl FnOnce(&mut O, &GroupName, &mut E),
    ) -> Option<u8> {
        self.open(owner, group);
        let Some(backlog) = self.touch(group) else {
            owner.report_drops(None, Lost::one(incoming.mark), DropReason::GroupEnded);
            return None;
        };
        backlog.append(owner, incoming, push)
    }

    pub(crate) fn settle(&mut self, owner: &mut impl Owner<Entries = E>, lease: Lease, settlement: Settlement) {
        let size = self.touch(lease.group).and_then(|backlog| backlog.settle(owner, lease.position, settlement));
        debug_assert!(size.is_some(), "{lease:?} is settled twice");
        self.leased_bytes -= size.unwrap_or(0);
    }

    /// Deals to the members that have credit, drops what has expired, and clears away the groups that have ended.
    pub(crate) fn tend(&mut self, owner: &mut impl Owner<Entries = E>, work: &mut Work) {
        while let Some(&(_, group)) = self.timers.first().filter(|(at, _)| *at <= owner.now()) {
            self.timers.pop_first();
            self.wake(group);
        }
        while work.spend(1)
            && let Some(group) = self.due.pop_front()
        {
            let Some(backlog) = self.groups.get_mut(&group) else { continue };
            let next = backlog.tend(owner, group, &mut self.leased_bytes, work);
            self.timers.remove(&(std::mem::replace(&mut backlog.timer, next), group));
            backlog.is_due = false;
            if backlog.is_over(owner.router(), group) {
                let (name, entries) = self.groups.remove(&group).expect("it was just there").into_parts();
                owner.close(&name, entries);
            } else if next != NEVER {
                self.timers.insert((next, group));
            }
        }
    }

    /// What each backlog could give up.
    pub(crate) fn spare_bytes(&self) -> impl Iterator<Item = (u64, GroupId)> {
        self.groups.iter().map(|(&group, backlog)| (backlog.unleased().bytes, group))
    }

    /// Has a backlog free `bytes`, and returns what it could still give up.
    pub(crate) fn give_way(
        &mut self,
        owner: &mut impl Owner<Entries = E>,
        group: GroupId,
        (bytes, reason): (u64, DropReason),
        work: &mut Work,
    ) -> u64 {
        self.touch(group).map_or(0, |backlog| {
            backlog.give_way(owner, bytes, reason, work);
            backlog.unleased().bytes
        })
    }

    /// Has a backlog drop what waits from the position that `find` gives.
    pub(crate) fn drop_newest<O: Owner<Entries = E>>(
        &mut self,
        owner: &mut O,
        group: GroupId,
        reason: DropReason,
        find: impl FnOnce(&mut O, &E) -> Result<u64, O::Error>,
    ) -> Result<(), O::Error> {
        self.touch(group).map_or(Ok(()), |backlog| backlog.drop_newest(owner, reason, find))
    }

    /// In the order of their ids. `on_disk` says that the owner is the store.
    pub(crate) fn list(&self, router: &Router, selection: &GroupSelection, on_disk: bool) -> Vec<GroupFacts> {
        let facts = |(&id, backlog): (&GroupId, &Backlog<E>)| {
            let (count, GroupName { realm, filter }) = (router.groups.member_count(id), backlog.name());
            GroupFacts {
                id,
                realm: realm.name.clone(),
                filter: (**filter).into(),
                members: count.total,
                connected: count.connected,
                persistent: count.persistent,
                durable: on_disk && count.persistent > 0,
                queued_messages: backlog.size().messages,
                queued_bytes: backlog.size().bytes,
                in_flight: backlog.leases.size().messages,
                dropped: backlog.dropped(),
            }
        };
        match selection {
            GroupSelection::These(ids) => ids.iter().filter_map(|id| Some(facts((id, self.groups.get(id)?)))).collect(),
            GroupSelection::Page { after, limit } => {
                let later = self.groups.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
                later.take(*limit).map(|(id, backlog)| facts((id, backlog))).collect()
            }
        }
    }
}
