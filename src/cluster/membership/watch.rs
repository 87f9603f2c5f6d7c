//! One incarnation's rounds: it reads the view and the others' leases, and swaps in the view that should follow.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use tracing::{info, warn};

use super::{Candidate, JoinError};
use crate::cluster::engine::{EngineError, Registry};
use crate::cluster::lease::{EARLIEST_EVICTION, Lease, Standing};
use crate::cluster::records::{self, Incarnation, LeaseRecord, MAX_MEMBERS, Member, VIEW_KEY, View};
use crate::cluster::roster::Roster;
use crate::time::Millis;

const ROUND_INTERVAL: Millis = 200;
/// While a partition moves, each step of which waits for one node to read what another has written.
const BRISK_INTERVAL: Millis = 20;
/// How often the lease of a member is read while it listens.
const LEASE_READ_INTERVAL: Millis = 1000;
/// A member that nobody has found listening for so many rounds, and whose lease stands still, has been killed.
const ABSENCES: u32 = 5;

pub(super) struct MemberWatch<'a, R> {
    registry: &'a R,
    roster: &'a Roster,
    candidate: &'a Candidate,
    me: Incarnation,
    lease: &'a Arc<Lease>,
    former: Option<Incarnation>,
    has_joined: bool,
    view: View,
    revision: u64,
    others: BTreeMap<Incarnation, SeenLease>,
    /// When the others are next looked at.
    next_look: Millis,
}

/// What is known of another member's lease.
#[derive(Clone)]
struct SeenLease {
    revision: u64,
    /// When that revision was first read, and when last.
    since: Millis,
    read_at: Millis,
    renewals: u32,
    absences: u32,
    record: LeaseRecord,
    /// The settings in which it has been reported to differ from this node.
    differs_in: Vec<&'static str>,
}

impl<'a, R: Registry> MemberWatch<'a, R> {
    /// `former` is this process's last incarnation, which is evicted without a wait.
    pub fn new(
        (registry, roster): (&'a R, &'a Roster),
        candidate: &'a Candidate,
        (me, lease): (Incarnation, &'a Arc<Lease>),
        former: Option<Incarnation>,
    ) -> Self {
        let (has_joined, view, revision, others, next_look) = Default::default();
        Self { registry, roster, candidate, me, lease, former, has_joined, view, revision, others, next_look }
    }

    /// Whether it has been a member, and the last view that it saw.
    pub fn finish(self) -> (bool, View) {
        (self.has_joined, self.view)
    }

    /// Returns when the lease is over, or the cluster refuses this node.
    pub async fn run(&mut self) -> Result<(), JoinError> {
        while !self.lease.is_over(self.registry.now()) {
            match self.round().await {
                Ok(true) => {}
                // The renewals report that.
                Err(JoinError::Engine(_)) => self.registry.sleep(ROUND_INTERVAL).await,
                Ok(false) if self.view.is_moving() => self.registry.sleep(BRISK_INTERVAL).await,
                Ok(false) => self.registry.sleep(ROUND_INTERVAL).await,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Says whether it has tried to change the view, and so has to read it again.
    async fn round(&mut self) -> Result<bool, JoinError> {
        if let Some(found) = self.registry.get(VIEW_KEY).await?.filter(|found| found.number > self.revision) {
            self.adopt(View::decode(&found.bytes)?, found.number);
        }
        if self.has_joined && self.view.member(self.me).is_none() {
            self.lease.end("the other nodes have evicted it");
            return Ok(false);
        }
        if self.revision > 0 && self.view.key.partitions != self.candidate.key.partitions {
            return Err(JoinError::Partitions(self.view.key.partitions));
        }
        if self.view.importer.is_some() {
            return Err(JoinError::Importing);
        }
        if !self.has_joined || self.next_look <= self.registry.now() {
            self.next_look = self.registry.now() + ROUND_INTERVAL;
            self.look_at_others().await?;
        }
        let next = self.next_view()?;
        if next == self.view {
            return Ok(false);
        }
        if let Some(revision) = self.registry.swap(VIEW_KEY, self.revision, records::encode(&next)).await? {
            let gone = Vec::from_iter(self.others.keys().copied().filter(|&node| next.member(node).is_none()));
            self.adopt(next, revision);
            for node in gone {
                self.registry.delete(&node.lease_key()).await?;
            }
        }
        Ok(true)
    }

    async fn look_at_others(&mut self) -> Result<(), JoinError> {
        let others = self.view.members.iter().map(|member| member.incarnation).filter(|&node| node != self.me);
        for looked in join_all(Vec::from_iter(others).into_iter().map(|node| self.look_at(node))).await {
            let (node, mut seen) = looked?;
            if let LeaseRecord::Held { status, .. } = &seen.record {
                self.roster.set_status_of(node, status.clone(), seen.since);
                seen.differs_in = status.digests.differences(&self.roster.status().digests);
                let is_news = self.others.get(&node).is_none_or(|known| known.differs_in != seen.differs_in);
                if let Some(member) = self.view.member(node).filter(|_| is_news && !seen.differs_in.is_empty()) {
                    let settings = seen.differs_in.join(", ");
                    warn!(node = member.name, settings, "a node's settings differ from this one's: give all the same");
                }
            }
            self.others.insert(node, seen);
        }
        Ok(())
    }

    /// The view without those whose leases have ended, with this node, and with the moves taken on.
    fn next_view(&self) -> Result<View, JoinError> {
        let (mut next, wall) = (self.view.clone(), self.candidate.wall_time(self.registry.now()));
        for (&node, seen) in self.others.iter().filter(|(_, seen)| !matches!(seen.record, LeaseRecord::Held { .. })) {
            next.remove(node, wall, seen.record != LeaseRecord::Returned);
        }
        if !self.has_joined
            && let Some(name) = self.free_name(&next)?
        {
            if self.revision == 0 {
                next = View::new(self.me.0, self.candidate.key);
            }
            next.add(Member {
                incarnation: self.me,
                name,
                joined_at: wall,
                number: next.free_number(),
                is_draining: false,
            });
        }
        if next.member(self.me).is_some() {
            self.roster.do_own_part(&mut next, self.me);
        }
        next.rebalance();
        Ok(next)
    }

    fn adopt(&mut self, view: View, revision: u64) {
        match (self.has_joined && self.view.is_moving(), view.is_moving()) {
            (false, true) if view.member(self.me).is_some() => info!("partitions begin to move"),
            (true, false) => info!("the partitions are in place"),
            _ => {}
        }
        if self.has_joined {
            log_changes(&self.view, &view);
        } else if let Some(member) = view.member(self.me) {
            self.has_joined = true;
            info!(node = member.name, nodes = view.members.len(), "joined the cluster");
            self.roster.set_trouble(None);
        }
        self.others.retain(|node, _| view.member(*node).is_some());
        self.roster.set_view(Some((self.me, self.lease)), &view);
        (self.view, self.revision) = (view, revision);
    }

    /// Reads a member's lease if that is due, and revokes it if the member is gone.
    async fn look_at(&self, node: Incarnation) -> Result<(Incarnation, SeenLease), JoinError> {
        let (registry, known) = (self.registry, self.others.get(&node));
        let absences = if registry.is_absent(node).await { known.map_or(0, |it| it.absences) + 1 } else { 0 };
        let is_fresh =
            |it: &&SeenLease| absences == 0 && self.has_joined && registry.now() < it.read_at + LEASE_READ_INTERVAL;
        if let Some(known) = known.filter(is_fresh) {
            return Ok((node, SeenLease { absences, ..known.clone() }));
        }
        let found = registry.get(&node.lease_key()).await?;
        let (revision, now) = (found.as_ref().map_or(0, |found| found.number), registry.now());
        let record = found.map_or(Ok(LeaseRecord::Revoked), |found| records::decode(&found.bytes))?;
        let mut seen = match known {
            // A server that has just lost the lead may answer from the past.
            Some(known) if revision != 0 && revision <= known.revision => {
                SeenLease { read_at: now, absences, ..known.clone() }
            }
            _ => SeenLease {
                revision,
                since: now,
                read_at: now,
                renewals: known.map_or(0, |it| it.renewals + 1),
                absences,
                record,
                differs_in: Vec::new(),
            },
        };
        let patience = match &seen.record {
            _ if Some(node) == self.former => 0,
            LeaseRecord::Held { .. } if absences >= ABSENCES => EARLIEST_EVICTION,
            LeaseRecord::Held { length, .. } => *length,
            // Only a swap proves that a key is missing.
            _ => 0,
        };
        let is_due = now >= seen.since.saturating_add(patience)
            && (revision == 0 || matches!(seen.record, LeaseRecord::Held { .. }));
        if is_due {
            let (key, is_sure) = (node.lease_key(), self.lease.standing(now) == Standing::Sure);
            let revoked = records::encode(&LeaseRecord::Revoked);
            match if is_sure { registry.swap(&key, seen.revision, revoked).await? } else { None } {
                Some(revision) => (seen.revision, seen.record) = (revision, LeaseRecord::Revoked),
                None if revision == 0 => return Err(EngineError("a lease is yet to be read".into()).into()),
                None => {}
            }
        }
        Ok((node, seen))
    }

    /// `None` while it is not known whether the members that have the name, or all the room, are alive.
    fn free_name(&self, view: &View) -> Result<Option<String>, JoinError> {
        let Candidate { name, may_rename, .. } = self.candidate;
        if view.members.len() >= MAX_MEMBERS {
            let are_all_alive = view.members.iter().all(|member| self.is_seen_alive(member));
            return if are_all_alive { Err(JoinError::Full) } else { Ok(None) };
        }
        for name in [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}"))) {
            let Some(holder) = view.members.iter().find(|member| member.name == name) else { return Ok(Some(name)) };
            if !self.is_seen_alive(holder) {
                break;
            } else if !may_rename {
                return Err(JoinError::NameTaken(name));
            }
        }
        Ok(None)
    }

    fn is_seen_alive(&self, member: &Member) -> bool {
        self.others.get(&member.incarnation).is_some_and(|seen| seen.renewals >= 2)
    }
}

fn log_changes(old: &View, new: &View) {
    for member in old.members.iter().filter(|member| new.member(member.incarnation).is_none()) {
        match new.departed.iter().rfind(|gone| gone.name == member.name) {
            Some(gone) if !gone.was_evicted => info!(node = member.name, "a node has left"),
            // The view forgets how a node went once it has joined again.
            None if new.members.iter().any(|it| it.name == member.name) => {
                info!(node = member.name, "a node has left or was lost, and is back already");
            }
            _ => warn!(node = member.name, "a node was evicted: it has died, frozen or been cut off"),
        }
    }
    for member in new.members.iter().filter(|member| old.member(member.incarnation).is_none()) {
        info!(node = member.name, "a node has joined");
    }
}
