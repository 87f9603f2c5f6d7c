//! When changes are committed and checkpoints begin, and what happens when the disk fails.

use std::time::Instant;

use super::Store;
use super::error::{Result, StoreError};
use super::format::{State, Table};
use crate::time::{Millis, NEVER};

/// How long a change that nobody waits for may wait for a commit to ride on.
const LINGER: Millis = 20;
/// How long after a failure the disk is tried again.
const RETRY: Millis = 250;
/// A failure that lasts is logged this often.
const FAILURE_LOG_GAP: Millis = 10_000;
/// After this long without a commit, this many bytes that wait for a checkpoint are not kept in memory any longer.
const QUIET: Millis = 1000;
const WORTH_A_CHECKPOINT: u64 = 4 << 20;
/// Only a checkpoint tells how much room deleted rows have made, so a full store writes one this often.
const FULL_CHECKPOINT_GAP: Millis = 500;

/// When the disk was last used, and when it is next.
#[derive(Default)]
pub(super) struct Schedule {
    /// Since when there have been changes.
    changed_at: Option<Millis>,
    committed_at: Millis,
    checkpointed_at: Millis,
    /// The last commit failed, and the next is due at this time.
    retry_at: Option<Millis>,
    /// The sessions whose work has been put off, and when it goes on.
    postponed: Vec<usize>,
    postponed_until: Millis,
    quiet_until: Millis,
}

impl Store {
    pub(super) fn has_changes(&self) -> bool {
        self.uncommitted_bytes() > 0
    }

    pub(super) fn uncommitted_bytes(&self) -> usize {
        self.committer.uncommitted_bytes(&self.storage)
    }

    pub(super) fn is_failing(&self) -> bool {
        self.schedule.retry_at.is_some()
    }

    pub(super) fn next_commit(&self) -> Millis {
        let bytes = self.uncommitted_bytes();
        let wait = match self.config.persistence.snapshot_interval {
            _ if let Some(at) = self.schedule.retry_at => return at,
            _ if bytes == 0 => return NEVER,
            _ if bytes >= self.committer.comfortable_commit() => return 0,
            Some(interval) => interval.as_millis().try_into().unwrap_or(NEVER),
            None if self.urgent => return 0,
            None => LINGER,
        };
        self.schedule.changed_at.unwrap_or(self.clock.now()).saturating_add(wait)
    }

    pub(super) fn commit_if_due(&mut self) {
        self.free_bodies();
        if self.has_changes() {
            self.schedule.changed_at.get_or_insert(self.clock.now());
        }
        if self.next_commit() <= self.clock.now() {
            // The failure is logged, and holds the replies back.
            let _ = self.save();
        }
        self.urgent = false;
    }

    /// One group commit of everything that has changed. If it fails, all of that is part of the next one.
    pub(super) fn save(&mut self) -> Result<()> {
        let (started, now) = (Instant::now(), self.clock.now());
        self.note_state();
        self.write_notes();
        let fewest_bytes = self.config.persistence.snapshot_interval.is_some();
        if let Err(error) = self.committer.commit(&mut self.storage, fewest_bytes, now) {
            self.schedule.retry_at = Some(now + RETRY);
            self.log_failure(&error);
            return Err(error);
        }
        self.stats.commits.add(1);
        self.stats.commit_micros.add(started.elapsed().as_micros() as u64);
        (self.schedule.changed_at, self.schedule.committed_at) = (None, now);
        if self.schedule.retry_at.take().is_some() {
            self.schedule.quiet_until = 0;
        }
        Ok(())
    }

    /// When [`Self::checkpoint_if_due`] next has something to do.
    pub(super) fn next_checkpoint_work(&self) -> Millis {
        self.committer.next_poll().min(self.next_checkpoint())
    }

    fn next_checkpoint(&self) -> Millis {
        if self.is_failing() || self.committer.is_checkpointing() {
            return NEVER;
        }
        let syncs_each_commit = self.config.persistence.snapshot_interval.is_none();
        let early = match self.committer.awaiting_checkpoint(&self.storage) {
            _ if self.committer.is_checkpoint_failing() => NEVER,
            Some(_) if self.space.is_full() => self.schedule.checkpointed_at + FULL_CHECKPOINT_GAP,
            Some(WORTH_A_CHECKPOINT..) if syncs_each_commit => self.schedule.committed_at + QUIET,
            _ => NEVER,
        };
        // What waits for a checkpoint is in memory, and a small budget for queues means that there is little of that.
        let affordable = self.config.limits.max_queued_bytes.map_or(u64::MAX, |budget| (budget / 4).max(1 << 20));
        early.min(self.committer.next_checkpoint(&self.storage, self.space.most_changed().min(affordable)))
    }

    pub(super) fn checkpoint_if_due(&mut self) {
        let now = self.clock.now();
        if self.space.is_near_ceiling(self.storage.used()) {
            self.committer.keep_pace(&mut self.storage, self.space.most_changed(), now);
        }
        if let Some(outcome) = self.committer.poll_checkpoint(&mut self.storage, now) {
            if let Err(error) = outcome {
                self.log_failure(&error);
            }
            // A read may have failed with the write, and ended an eviction.
            self.space.note_evictable();
            self.measure_space();
        }
        if self.next_checkpoint() <= now && (!self.has_changes() || self.save().is_ok()) {
            self.schedule.checkpointed_at = now;
            self.committer.start_checkpoint(&mut self.storage, now);
        }
    }

    /// If a read fails, the next step tries again.
    pub(super) fn free_bodies(&mut self) {
        if let Err(error) = self.storage.free_bodies(self.space.is_tight(self.storage.used())) {
            self.log_failure(&error);
        }
    }

    pub(super) fn note_state(&mut self) {
        let (clock, ticket) = (self.clock.reading(), self.retained.ticket_on_disk(self.mesh.applied_ticket()));
        self.storage.put(Table::Meta, State::KEY, &State { clock, serial: self.serial, ticket }.encode());
    }

    /// A read for this session failed.
    pub(super) fn stall(&mut self, slot: usize, error: &StoreError) {
        self.postpone(slot);
        self.log_failure(error);
    }

    /// The session's feed and its sweep are taken up again in a while.
    pub(super) fn postpone(&mut self, slot: usize) {
        if self.schedule.postponed.is_empty() {
            self.schedule.postponed_until = self.clock.now() + RETRY;
        }
        if self.schedule.postponed.last() != Some(&slot) {
            self.schedule.postponed.push(slot);
        }
    }

    pub(super) fn next_resumption(&self) -> Millis {
        if self.schedule.postponed.is_empty() { NEVER } else { self.schedule.postponed_until }
    }

    pub(super) fn resume_postponed(&mut self) {
        if self.next_resumption() > self.clock.now() {
            return;
        }
        let mut postponed = std::mem::take(&mut self.schedule.postponed);
        postponed.sort_unstable();
        postponed.dedup();
        for slot in postponed {
            if self.sessions.contains(slot) {
                self.list_for_sweep(slot);
                self.wake(slot);
            }
        }
    }

    pub(super) fn log_failure(&mut self, error: &StoreError) {
        self.stats.failures.add(1);
        self.space.note_failure(error);
        // The cluster says why this node has lost the store.
        if self.schedule.quiet_until > self.clock.now() || matches!(error, StoreError::Replaced(_)) {
            return;
        }
        self.schedule.quiet_until = self.clock.now() + FAILURE_LOG_GAP;
        let dir = self.config.startup.persistence.dir.display();
        if let StoreError::Damaged(_) = error {
            self.committer.volume().suspect();
            tracing::error!(%dir, %error, "restart the broker, which will check the whole store");
        } else if self.is_failing() {
            tracing::error!(%dir, %error, "cannot write the store: nothing durable is acknowledged until that works");
        } else if self.committer.is_checkpoint_failing() {
            tracing::error!(%dir, %error, "cannot write the store's checkpoint: publishers are refused until that works");
        } else {
            tracing::error!(%dir, %error, "cannot read the store: queued messages wait until that works");
        }
    }
}
