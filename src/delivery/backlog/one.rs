//! One group's backlog, and the connected members that take from it.

use std::collections::BTreeMap;
use std::mem;

use super::claims::{Claimant, Holds};
use super::leases::{Holder, Leased, Leases};
use super::{BacklogQueue, Incoming, MemberId, Owner};
use crate::delivery::expiry::Expiry;
use crate::delivery::pace::{Reading, feed_window};
use crate::delivery::queue::{Queue, QueueSize, Verdict, Work};
use crate::delivery::room::{drop_from, give_way};
use crate::mesh::{Deal, MemberTerms, Settlement};
use crate::message::{Affinity, DropReason, GroupId, GroupName, Lease, Lost};
use crate::observe::Step;
use crate::realm::{Permit, Queued};
use crate::routing::{Readiness, Rotation, Router};
use crate::time::{Millis, NEVER};

/// The most entries that one member holds, whatever its Receive Maximum.
const MOST_LEASES: u16 = 1024;
/// A limit that was lowered is reached this many entries at a time.
const MOST_DROPPED_AT_ONCE: usize = 1 << 16;
/// A message is one unit of work, and one more for each this many bytes.
const BYTES_PER_UNIT: u64 = 256;
/// How long after a failed read it is tried again.
const RETRY: Millis = 250;

struct Taker {
    holder: Holder,
    terms: MemberTerms,
    held: QueueSize,
    claimant: Claimant,
    /// It may have none of the entries that wait before this position.
    cursor: u64,
}

impl Taker {
    fn has_credit(&self, window: u64) -> bool {
        self.held.messages < self.terms.receive_maximum.min(MOST_LEASES).into() && self.held.bytes < window
    }
}

pub(super) struct Backlog<E> {
    name: GroupName,
    entries: E,
    /// Of the entries, leased or not, as of the last change.
    size: QueueSize,
    pub leases: Leases,
    /// Entries that are done, but that a failed read has kept in the queue. They stay leased.
    undeleted: Vec<u64>,
    takers: Rotation<Taker>,
    places: BTreeMap<MemberId, usize>,
    joins: u64,
    /// The first position that members have to look at again, as when its entry has returned.
    returned: Option<u64>,
    holds: Holds,
    /// A member has passed over an entry that was another's, so a change of members has all look again.
    has_claims: bool,
    expiry: Expiry,
    reading: Reading,
    /// While no member is connected, it counts against `max_queued_per_realm`.
    queued: Permit<Queued>,
    dropped: u64,
    /// Its places in the lists of [`super::Backlogs`].
    pub is_due: bool,
    pub timer: Millis,
}

impl<E> Backlog<E> {
    pub fn new(name: GroupName, entries: E) -> Self {
        Self {
            queued: Permit::new(&name.realm, 0),
            name,
            entries,
            size: QueueSize::default(),
            leases: Leases::default(),
            undeleted: Vec::new(),
            takers: Rotation::default(),
            places: BTreeMap::new(),
            joins: 0,
            returned: None,
            holds: Holds::default(),
            has_claims: false,
            expiry: Expiry::default(),
            reading: Reading::default(),
            dropped: 0,
            is_due: false,
            timer: NEVER,
        }
    }

    pub fn found(owner: &mut impl Owner<Entries = E>, name: GroupName, entries: E) -> Self {
        let (mut backlog, now) = (Self::new(name, entries), owner.now());
        backlog.expiry = Expiry::of_found(&owner.queue(&backlog.name, &mut backlog.entries), now);
        backlog.recount(owner);
        backlog
    }

    pub fn into_parts(self) -> (GroupName, E) {
        (self.name, self.entries)
    }

    pub fn entries(&self) -> &E {
        &self.entries
    }

    pub fn name(&self) -> &GroupName {
        &self.name
    }

    pub fn size(&self) -> QueueSize {
        self.size
    }

    pub fn unleased(&self) -> QueueSize {
        self.size.less(self.leases.size())
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn is_over(&self, router: &Router, group: GroupId) -> bool {
        self.size.messages == 0 && self.has_ended(router, group)
    }

    fn has_ended(&self, router: &Router, group: GroupId) -> bool {
        self.places.is_empty() && router.groups.member_count(group).total == 0
    }

    pub fn join(&mut self, member: MemberId, terms: MemberTerms, now: Millis) {
        self.reconsider_claims();
        let claimant = Claimant::new(terms.rank);
        if let Some(&place) = self.places.get(&member) {
            let taker = &mut self.takers[place];
            (taker.terms, taker.claimant, taker.cursor) = (terms, claimant, 0);
            return;
        }
        self.joins += 1;
        let holder = Holder { member, serial: self.joins };
        let taker = Taker { holder, terms, held: QueueSize::default(), claimant, cursor: 0 };
        self.places.insert(member, self.takers.push(taker));
        self.reading.begin(now);
    }

    pub fn leave(&mut self, member: MemberId) {
        self.reconsider_claims();
        if let Some(place) = self.places.remove(&member)
            && let (_, Some(moved)) = self.takers.remove(place)
        {
            self.places.insert(moved.holder.member, place);
        }
    }

    fn reconsider_claims(&mut self) {
        if mem::take(&mut self.has_claims) {
            self.look_again(0);
        }
    }

    fn look_again(&mut self, position: u64) {
        self.returned = Some(self.returned.map_or(position, |first| first.min(position)));
    }

    pub fn restore_lease(&mut self, position: u64, size: u64, expires_at: Millis, affinity: Option<Affinity>) {
        self.leases.restore(position, size, expires_at, affinity);
        if let Some(affinity) = affinity {
            self.holds.add(affinity, None);
        }
    }

    pub fn append<O: Owner<Entries = E>>(
        &mut self,
        owner: &mut O,
        Incoming { size, qos, expires_at, limits, mark }: Incoming,
        push: impl FnOnce(&mut O, &GroupName, &mut E),
    ) -> Option<u8> {
        let (held, is_attended) = (self.unleased(), !self.places.is_empty());
        match limits.admit(held, size, qos, is_attended) {
            Ok(excess) => {
                if excess > 0 {
                    self.give_way(owner, excess, DropReason::ClientQueueFull, &mut Work::new(MOST_DROPPED_AT_ONCE));
                }
                push(owner, &self.name, &mut self.entries);
                owner.observe(&self.name, mark, Step::Queued { on_disk: O::IS_ON_DISK });
                self.expiry.note(expires_at);
                self.recount(owner);
            }
            Err(reason) => self.report(owner, Lost::one(mark), reason),
        }
        self.reading.pressure(held, limits, qos, owner.now()).filter(|_| is_attended)
    }

    /// Returns the size of the entry, if it was leased.
    pub fn settle<O: Owner<Entries = E>>(
        &mut self,
        owner: &mut O,
        position: u64,
        settlement: Settlement,
    ) -> Option<u64> {
        let leased = match settlement {
            Settlement::Done => {
                let leased = self.leases.end(position)?;
                self.reading.earn(leased.size, owner.now());
                if owner.queue(&self.name, &mut self.entries).remove(position).is_err() {
                    self.leases.restore(position, 0, NEVER, None);
                    self.undeleted.push(position);
                }
                leased
            }
            Settlement::Returned => {
                let leased = self.leases.give_back(position)?;
                self.look_again(position);
                self.expiry.note(leased.expires_at);
                owner.observe(&self.name, leased.mark, Step::Queued { on_disk: O::IS_ON_DISK });
                leased
            }
        };
        if let Some(waiting) = leased.affinity.and_then(|affinity| self.holds.release(affinity)) {
            self.look_again(waiting);
        }
        if let Some(holder) = leased.holder
            && let Some(taker) = self.places.get(&holder.member).map(|&place| &mut self.takers[place])
            && taker.holder == holder
        {
            taker.held.sub(leased.size);
        }
        self.recount(owner);
        Some(leased.size)
    }

    pub fn give_way(&mut self, owner: &mut impl Owner<Entries = E>, bytes: u64, reason: DropReason, work: &mut Work) {
        let outcome = give_way(&mut self.leases.hide_in(&mut owner.queue(&self.name, &mut self.entries)), bytes, work);
        self.report(owner, work.take_dropped(), reason);
        if let Err(error) = outcome {
            owner.report_failure(error);
        }
    }

    /// Drops what is not leased, from the position that `find` gives.
    pub fn drop_newest<O: Owner<Entries = E>>(
        &mut self,
        owner: &mut O,
        reason: DropReason,
        find: impl FnOnce(&mut O, &E) -> Result<u64, O::Error>,
    ) -> Result<(), O::Error> {
        let (from, mut work) = (find(owner, &self.entries)?, Work::unbounded());
        let outcome =
            drop_from(&mut self.leases.hide_in(&mut owner.queue(&self.name, &mut self.entries)), from, &mut work);
        self.report(owner, work.take_dropped(), reason);
        outcome
    }

    /// Returns when it next has something to do of its own accord. `leased` are the bytes of all backlogs' leases.
    pub fn tend(
        &mut self,
        owner: &mut impl Owner<Entries = E>,
        group: GroupId,
        leased: &mut u64,
        work: &mut Work,
    ) -> Millis {
        let has_ended = self.has_ended(owner.router(), group);
        let outcome = self
            .delete_done(owner)
            .and_then(|()| if has_ended { self.clear(owner, work) } else { self.serve(owner, group, leased, work) });
        self.report(owner, work.take_dropped(), if has_ended { DropReason::GroupEnded } else { DropReason::Expired });
        match outcome {
            Ok(()) if work.budget == 0 => 0,
            Ok(()) => self.expiry.due(),
            Err(error) => {
                owner.report_failure(error);
                owner.now() + RETRY
            }
        }
    }

    fn delete_done<O: Owner<Entries = E>>(&mut self, owner: &mut O) -> Result<(), O::Error> {
        while let Some(&position) = self.undeleted.last() {
            owner.queue(&self.name, &mut self.entries).remove(position)?;
            self.leases.end(position);
            self.undeleted.pop();
        }
        Ok(())
    }

    /// What its former members still hold stays until they settle it.
    fn clear<O: Owner<Entries = E>>(&mut self, owner: &mut O, work: &mut Work) -> Result<(), O::Error> {
        self.expiry = Expiry::default();
        give_way(&mut self.leases.hide_in(&mut owner.queue(&self.name, &mut self.entries)), u64::MAX, work)?;
        if work.budget == 0 {
            // A new member may inherit the rest.
            self.expiry.note(0);
        }
        Ok(())
    }

    fn serve<O: Owner<Entries = E>>(
        &mut self,
        owner: &mut O,
        group: GroupId,
        leased: &mut u64,
        work: &mut Work,
    ) -> Result<(), O::Error> {
        let (now, tail) = (owner.now(), owner.queue(&self.name, &mut self.entries).tail());
        while work.budget > 0 && self.unleased().messages > 0 {
            if let Some(position) = mem::take(&mut self.returned) {
                self.takers.iter_mut().for_each(|taker| taker.cursor = taker.cursor.min(position));
            }
            let window = feed_window(*leased, owner.config().limits.max_queued_bytes);
            let readiness = |taker: &Taker| {
                let is_ready = taker.cursor < tail && taker.has_credit(window) && owner.can_deal(taker.holder.member);
                if is_ready { Readiness::Ready } else { Readiness::Unable }
            };
            let Some(place) = self.takers.pick(None, readiness) else { break };
            if let Some((deal, size)) = self.lease_next(owner, group, place, work)? {
                *leased += size;
                owner.deal(&self.entries, self.takers[place].holder.member.peer, deal);
            }
        }
        self.expiry.sweep(&mut self.leases.hide_in(&mut owner.queue(&self.name, &mut self.entries)), now, work)
    }

    /// Leases the oldest entry that this member may have, and returns its size too. The rest waits for another.
    fn lease_next<O: Owner<Entries = E>>(
        &mut self,
        owner: &mut O,
        group: GroupId,
        place: usize,
        work: &mut Work,
    ) -> Result<Option<(Deal, u64)>, O::Error> {
        let (now, holder) = (owner.now(), self.takers[place].holder);
        let mut queue = owner.queue(&self.name, &mut self.entries);
        while work.spend(1) {
            let (mut found, takers) = (None, &self.takers);
            let stopped_at = self.leases.hide_in(&mut queue).sift(takers[place].cursor, |entry| {
                if entry.expires_at.is_some_and(|deadline| deadline <= now) && work.spend(1) {
                    return work.drop_one(entry);
                }
                if let Some(affinity) = entry.affinity
                    && !(takers[place].claimant.is_first(affinity, takers.iter().map(|it| &it.claimant))
                        && self.holds.admit(affinity, holder, entry.position))
                {
                    self.has_claims = true;
                    return if work.spend(1) { Verdict::Keep } else { Verdict::Stop };
                }
                found = Some(entry);
                Verdict::Stop
            })?;
            let taker = &mut self.takers[place];
            let Some(entry) = found else {
                taker.cursor = stopped_at.unwrap_or(queue.tail());
                break;
            };
            if !work.spend((entry.size / BYTES_PER_UNIT) as usize) {
                taker.cursor = entry.position;
                break;
            }
            let (message, position, affinity) = (queue.read(entry.position)?, entry.position, entry.affinity);
            taker.cursor = position + 1;
            if taker.terms.permissions.as_ref().is_none_or(|it| it.may_receive(message.topic())) {
                let (size, expires_at) = (entry.size, entry.expires_at.unwrap_or(NEVER));
                taker.held.add(size);
                self.leases
                    .insert(position, Leased { holder: Some(holder), size, expires_at, affinity, mark: entry.mark });
                if let Some(affinity) = affinity {
                    self.holds.add(affinity, Some(holder));
                }
                drop(queue);
                owner.observe(&self.name, entry.mark, Step::Dealt);
                let lease = Lease { group, position };
                return Ok(Some((Deal { session: holder.member.session, lease, message, expires_at }, size)));
            }
            if affinity.is_some_and(|affinity| taker.claimant.refuse(affinity)) {
                drop(queue);
                self.look_again(position);
                break;
            }
        }
        Ok(None)
    }

    fn report(&mut self, owner: &mut impl Owner<Entries = E>, lost: Lost, reason: DropReason) {
        if lost.count > 0 {
            self.dropped += lost.count;
            owner.report_drops(Some(&self.name), lost, reason);
        }
        self.recount(owner);
    }

    fn recount(&mut self, owner: &mut impl Owner<Entries = E>) {
        self.size = owner.queue(&self.name, &mut self.entries).size();
        self.queued.set(if self.places.is_empty() { self.unleased().messages } else { 0 });
    }
}
