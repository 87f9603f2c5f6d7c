//! A node's place in the view: it joins, renews its lease, evicts those that do not, and moves partitions.
//!
//! No node leads. Every change is a swap by the revision that its author has read, so of two that race one fails. An
//! eviction swaps the member's lease first. After that the member cannot renew it, and anyone may mend the view.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::{Either, join_all, select};
use tracing::{info, warn};

use super::engine::{EngineError, Registry};
use super::lease::{EARLIEST_EVICTION, Lease, Standing};
use super::records::{self, FormatError, Incarnation, LeaseRecord, MAX_MEMBERS, Member, VIEW_KEY, View};
use super::roster::Roster;
use crate::realm::ClusterKey;
use crate::time::Millis;

const RENEWAL_INTERVAL: Millis = 400;
const ROUND_INTERVAL: Millis = 200;
/// While a partition moves, each step of which waits for one node to read what another has written.
const BRISK_INTERVAL: Millis = 20;
/// How often the lease of a member is read while it listens.
const LEASE_READ_INTERVAL: Millis = 1000;
/// A member that nobody has found listening for so many rounds, and whose lease stands still, has been killed.
const ABSENCES: u32 = 5;
/// While renewals fail, the connection moves this often, since its server may be the one that is cut off.
pub(super) const SERVER_PATIENCE: Millis = 3000;

/// Who wants to join.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub name: String,
    /// The name was not chosen, so it may get a number if it is taken.
    pub may_rename: bool,
    pub lease: Millis,
    /// Wall-clock time, less that of the registry's clock.
    pub wall_offset: u64,
    /// For a cluster that it is the first to join.
    pub key: ClusterKey,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum JoinError {
    #[error("the engine does not answer: {0}")]
    Engine(#[from] EngineError),
    #[error("the cluster's records cannot be read: {0}\n  run the release that the other nodes have")]
    Format(#[from] FormatError),
    #[error("another node of the cluster is called {0:?}\n  give each its own name with cluster.node")]
    NameTaken(String),
    #[error("the cluster has {MAX_MEMBERS} nodes, which is the most that it can\n  stop one of them")]
    Full,
    #[error("the cluster was made with {0} partitions, and keeps them\n  set cluster.partitions = {0}")]
    Partitions(u8),
    #[error(
        "an import into the cluster is under way, or was cut short\n  wait for it, or run `rusquitto import` again"
    )]
    Importing,
}

pub(crate) struct Membership<R> {
    registry: R,
    roster: Arc<Roster>,
    candidate: Candidate,
    /// This process's last incarnation, which is known to have stopped.
    former: Option<(Incarnation, Arc<Lease>)>,
    has_joined: bool,
}

/// One incarnation's look at the others.
struct Watch<'a, R> {
    registry: &'a R,
    roster: &'a Roster,
    candidate: &'a Candidate,
    me: Incarnation,
    lease: &'a Arc<Lease>,
    former: Option<Incarnation>,
    has_joined: bool,
    view: View,
    revision: u64,
    others: BTreeMap<Incarnation, Seen>,
    /// When the others are next looked at.
    next_look: Millis,
}

/// What is known of another member's lease.
#[derive(Clone)]
struct Seen {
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

impl<R: Registry> Membership<R> {
    pub fn new(registry: R, roster: Arc<Roster>, candidate: Candidate) -> Self {
        Self { registry, roster, candidate, former: None, has_joined: false }
    }

    /// Whether an incarnation that is over has been a member.
    pub fn has_joined(&self) -> bool {
        self.has_joined
    }

    /// Joins as `me`, and returns when that incarnation is over. Only an error of the engine is worth another try.
    pub async fn live(&mut self, me: Incarnation) -> Result<(), JoinError> {
        let Self { registry, roster, candidate, .. } = &*self;
        let lease = Lease::new(candidate.lease, registry.now());
        let held = records::encode(&LeaseRecord::Held { length: candidate.lease, status: roster.status() });
        let taken = registry.swap(&me.lease_key(), 0, held).await?;
        let revision = taken.ok_or_else(|| EngineError("it has taken a request twice".into()))?;
        let earlier = self.former.replace((me, lease.clone())).map(|(former, _)| former);

        let Self { registry, roster, candidate, .. } = &*self;
        let (view, others) = Default::default();
        let mut watch = Watch {
            registry,
            roster,
            candidate,
            me,
            lease: &lease,
            former: earlier,
            has_joined: false,
            view,
            revision: 0,
            others,
            next_look: 0,
        };
        let outcome = match select(Box::pin(watch.run()), Box::pin(self.keep_renewing(me, &lease, revision))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(((), _)) => Ok(()),
        };
        lease.end("it could not join");
        roster.set_view(None, &watch.view);
        if let Some(why) = lease.why_over().filter(|_| watch.has_joined) {
            warn!(reason = why, "this node is out of the cluster: its clients are disconnected, and it joins again");
            roster.set_trouble(Some(why.into()));
        }
        self.has_joined |= watch.has_joined;
        outcome
    }

    /// Gives up the last incarnation, so that nobody waits for it. The future of [`Self::live`] has to be gone.
    pub async fn leave(&mut self) -> Result<(), JoinError> {
        let Some((me, lease)) = &self.former else { return Ok(()) };
        lease.end("it has left");
        while let Some(held) = self.registry.get(&me.lease_key()).await?
            && self
                .registry
                .swap(&me.lease_key(), held.number, records::encode(&LeaseRecord::Returned))
                .await?
                .is_none()
        {}
        while let Some(found) = self.registry.get(VIEW_KEY).await? {
            let mut view: View = records::decode(&found.bytes)?;
            view.remove(*me, self.registry.now().wrapping_add(self.candidate.wall_offset), false);
            view.rebalance();
            if self.registry.swap(VIEW_KEY, found.number, records::encode(&view)).await?.is_some() {
                self.roster.set_view(None, &view);
                break;
            }
        }
        Ok(self.registry.delete(&me.lease_key()).await?)
    }

    /// Returns when the lease is over.
    async fn keep_renewing(&self, me: Incarnation, lease: &Lease, mut revision: u64) {
        let (registry, mut moved_at) = (&self.registry, 0);
        let mut sent_at = registry.now();
        loop {
            registry.sleep((sent_at + RENEWAL_INTERVAL).saturating_sub(registry.now())).await;
            sent_at = registry.now();
            if lease.is_over(sent_at) {
                return;
            }
            let held = LeaseRecord::Held { length: self.candidate.lease, status: self.roster.status() };
            match self.renew(me, lease, &mut revision, records::encode(&held)).await {
                Ok(true) if !lease.is_over(registry.now()) => {
                    lease.note_renewal(sent_at);
                    if self.roster.set_trouble(None) {
                        info!("the engine answers again");
                    }
                }
                Ok(_) => {}
                Err(error) => {
                    if self.roster.set_trouble(Some(JoinError::Engine(error.clone()).to_string())) {
                        warn!(%error, "cannot renew this node's lease: a majority of the engine's servers has to be up");
                    }
                    if lease.age(registry.now()) >= SERVER_PATIENCE && registry.now() >= moved_at + SERVER_PATIENCE {
                        registry.change_server().await;
                        moved_at = registry.now();
                    }
                }
            }
        }
    }

    /// Says whether this very request has renewed it.
    async fn renew(
        &self,
        me: Incarnation,
        lease: &Lease,
        revision: &mut u64,
        held: Vec<u8>,
    ) -> Result<bool, EngineError> {
        for _ in 0..2 {
            if let Some(next) = self.registry.swap(&me.lease_key(), *revision, held.clone()).await? {
                *revision = next;
                return Ok(true);
            }
            // An earlier request may have worked after all.
            let found = self.registry.get(&me.lease_key()).await?;
            match found.filter(|it| matches!(records::decode(&it.bytes), Ok(LeaseRecord::Held { .. }))) {
                Some(found) => *revision = found.number.max(*revision),
                None => lease.end("the other nodes have evicted it"),
            }
            if lease.why_over().is_some() {
                break;
            }
        }
        Ok(false)
    }
}

impl<R: Registry> Watch<'_, R> {
    async fn run(&mut self) -> Result<(), JoinError> {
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
            self.adopt(records::decode(&found.bytes)?, found.number);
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
        let is_due = !self.has_joined || self.next_look <= self.registry.now();
        self.next_look = if is_due { self.registry.now() + ROUND_INTERVAL } else { self.next_look };
        let others =
            self.view.members.iter().map(|member| member.incarnation).filter(|&node| is_due && node != self.me);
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

        let (mut next, now) = (self.view.clone(), self.registry.now());
        let wall = now.wrapping_add(self.candidate.wall_offset);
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
    async fn look_at(&self, node: Incarnation) -> Result<(Incarnation, Seen), JoinError> {
        let (registry, known) = (self.registry, self.others.get(&node));
        let absences = if registry.is_absent(node).await { known.map_or(0, |it| it.absences) + 1 } else { 0 };
        let is_fresh =
            |it: &&Seen| absences == 0 && self.has_joined && registry.now() < it.read_at + LEASE_READ_INTERVAL;
        if let Some(known) = known.filter(is_fresh) {
            return Ok((node, Seen { absences, ..known.clone() }));
        }
        let found = registry.get(&node.lease_key()).await?;
        let (revision, now) = (found.as_ref().map_or(0, |found| found.number), registry.now());
        let record = found.map_or(Ok(LeaseRecord::Revoked), |found| records::decode(&found.bytes))?;
        let mut seen = match known {
            // A server that has just lost the lead may answer from the past.
            Some(known) if revision != 0 && revision <= known.revision => {
                Seen { read_at: now, absences, ..known.clone() }
            }
            _ => Seen {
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
        let is_due = now >= seen.since + patience && (revision == 0 || matches!(seen.record, LeaseRecord::Held { .. }));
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

    /// `None` while it is not known whether the member that has the name is alive.
    fn free_name(&self, view: &View) -> Result<Option<String>, JoinError> {
        let Candidate { name, may_rename, .. } = self.candidate;
        if view.members.len() >= MAX_MEMBERS {
            return Err(JoinError::Full);
        }
        for name in [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}"))) {
            let Some(holder) = view.members.iter().find(|member| member.name == name) else { return Ok(Some(name)) };
            match self.others.get(&holder.incarnation) {
                Some(seen) if seen.renewals >= 2 && *may_rename => {}
                Some(seen) if seen.renewals >= 2 => return Err(JoinError::NameTaken(name)),
                _ => break,
            }
        }
        Ok(None)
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
