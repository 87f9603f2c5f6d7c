//! Makes changes safe: a record in the log for each commit, and a checkpoint before the log fills.

use std::sync::Arc;

use super::Storage;
use crate::store::checkpoint::{Backup, LogPosition};
use crate::store::disk::Volume;
use crate::store::error::{Result, StoreError};
use crate::store::log::Log;
use crate::time::{Millis, NEVER};

/// A checkpoint begins after this many operations, which bounds a start where they are too small to fill the log.
/// Commits wait for it if as many again come meanwhile.
const MOST_OPERATIONS: u64 = 6 << 20;
/// How often a checkpoint that is being written is asked after.
const POLL: Millis = 10;
/// How long after a checkpoint failed the next is tried.
const RETRY: Millis = 500;
/// About what a checkpoint writes however little has changed.
const CHECKPOINT_OVERHEAD: u64 = 256 << 10;

enum Checkpointing {
    Idle,
    /// It holds the log up to `covers`.
    Writing {
        covers: u64,
        poll_at: Millis,
    },
}

pub(crate) struct Committer {
    volume: Arc<dyn Volume>,
    log: Box<dyn Log>,
    checkpointing: Checkpointing,
    /// The last checkpoint failed, and the next is due at this time.
    retry_at: Option<Millis>,
    /// Changes went to a checkpoint in place of the log, and it failed. Until one works, no commit can use the log.
    bypassing_log: bool,
    /// How the last checkpoint went, until somebody has asked.
    outcome: Option<Result<()>>,
}

impl Committer {
    pub(super) fn new(volume: Arc<dyn Volume>, log: Box<dyn Log>) -> Self {
        Self { volume, log, checkpointing: Checkpointing::Idle, retry_at: None, bypassing_log: false, outcome: None }
    }

    pub fn volume(&self) -> &dyn Volume {
        &*self.volume
    }

    /// The size of the changes that no commit has made safe. 0 means that there are none.
    #[inline]
    pub fn uncommitted_bytes(&self, storage: &Storage) -> usize {
        storage.record().len() + usize::from(self.bypassing_log)
    }

    /// The largest commit that the log can usually take without waiting for a checkpoint.
    pub fn comfortable_commit(&self) -> usize {
        (self.log.capacity() / 4) as usize
    }

    /// Makes every change safe, all or none. After an error they are part of the next commit.
    ///
    /// That is one record and one sync, unless the log has no room for the record. A checkpoint then does it, as it
    /// does with `fewest_bytes` where most of what the record tells has already been undone.
    pub fn commit(&mut self, storage: &mut Storage, fewest_bytes: bool, now: Millis) -> Result<()> {
        let length = storage.record().len();
        if !self.log.has_room_for(length) || storage.operations() >= 2 * MOST_OPERATIONS {
            self.finish_checkpoint(storage, true, now);
        }
        let is_wasteful = fewest_bytes
            && self.retry_at.is_none()
            && length as u64 > CHECKPOINT_OVERHEAD
            && length as u64 > CHECKPOINT_OVERHEAD + storage.checkpoint_cost();
        if !self.log.is_shared() && (self.bypassing_log || is_wasteful || !self.log.has_room_for(length)) {
            return self.checkpoint_now(storage, now);
        }
        self.log.append(storage.record())?;
        storage.clear_record();
        Ok(())
    }

    /// Makes every change safe in the checkpoint, and waits for that.
    pub fn checkpoint_now(&mut self, storage: &mut Storage, now: Millis) -> Result<()> {
        self.freeze(storage, now)?;
        let outcome = storage.checkpoint().write();
        self.note_outcome(outcome.is_ok(), self.log.end(), now);
        if outcome.is_ok() {
            self.outcome = Some(Ok(()));
        }
        outcome
    }

    /// When to call [`Self::start_checkpoint`]. `most_changed` bounds the bytes that wait for it in memory.
    pub fn next_checkpoint(&self, storage: &Storage, most_changed: u64) -> Millis {
        let is_due = self.log.used() >= self.log.capacity() / 2
            || storage.operations() >= MOST_OPERATIONS
            || storage.changed_bytes() >= most_changed;
        match self.retry_at {
            _ if self.is_checkpointing() => NEVER,
            Some(at) => at,
            None if is_due => 0,
            None => NEVER,
        }
    }

    pub fn is_checkpointing(&self) -> bool {
        matches!(self.checkpointing, Checkpointing::Writing { .. })
    }

    pub fn is_checkpoint_failing(&self) -> bool {
        self.retry_at.is_some()
    }

    /// Whether a checkpoint would have anything to write, and the bytes of its rows and bodies.
    pub fn awaiting_checkpoint(&self, storage: &Storage) -> Option<u64> {
        (storage.operations() > 0).then(|| storage.changed_bytes())
    }

    /// Begins a checkpoint, which commits do not wait for. Everything must be committed.
    pub fn start_checkpoint(&mut self, storage: &mut Storage, now: Millis) {
        debug_assert!(self.uncommitted_bytes(storage) == 0 && !self.is_checkpointing());
        match self.freeze(storage, now).and_then(|()| storage.checkpoint().start_write()) {
            Ok(()) => self.checkpointing = Checkpointing::Writing { covers: self.log.end(), poll_at: now + POLL },
            Err(error) => (self.retry_at, self.outcome) = (Some(now + RETRY), Some(Err(error))),
        }
    }

    /// Waits for the checkpoint that is being written, if as much as `most_changed` has gathered for the next.
    pub fn keep_pace(&mut self, storage: &mut Storage, most_changed: u64, now: Millis) {
        if storage.changed_bytes() >= most_changed {
            self.finish_checkpoint(storage, true, now);
        }
    }

    /// When to call [`Self::poll_checkpoint`].
    pub fn next_poll(&self) -> Millis {
        match self.checkpointing {
            _ if self.outcome.is_some() => 0,
            Checkpointing::Writing { poll_at, .. } => poll_at,
            Checkpointing::Idle => NEVER,
        }
    }

    /// How a checkpoint went, if one has ended since the last call.
    pub fn poll_checkpoint(&mut self, storage: &mut Storage, now: Millis) -> Option<Result<()>> {
        if let Checkpointing::Writing { poll_at, .. } = &mut self.checkpointing
            && *poll_at <= now
        {
            *poll_at = now + POLL;
            self.finish_checkpoint(storage, false, now);
        }
        self.outcome.take()
    }

    /// All that `storage` holds, whether or not the disk takes writes.
    pub fn backup(&mut self, storage: &mut Storage, now: Millis) -> Result<Backup> {
        self.freeze(storage, now)?;
        let backup = storage.checkpoint().backup(self.log.end());
        // What is frozen is only written with a checkpoint. If the log is bypassed, the next commit is one.
        if !self.bypassing_log {
            self.start_checkpoint(storage, now);
        }
        backup
    }

    /// Leaves a checkpoint that needs no log, or that says where a shared one goes on. Everything must be committed,
    /// and so is safe even after an error.
    pub fn close(mut self, mut storage: Storage, now: Millis) -> Result<(), StoreError> {
        debug_assert!(self.uncommitted_bytes(&storage) == 0);
        self.finish_checkpoint(&mut storage, true, now);
        storage.free_bodies(false)?;
        storage.freeze(self.log.is_shared().then(|| self.position()));
        storage.checkpoint().write()?;
        storage.into_checkpoint().close()
    }

    fn freeze(&mut self, storage: &mut Storage, now: Millis) -> Result<()> {
        self.finish_checkpoint(storage, true, now);
        storage.free_bodies(false)?;
        if !storage.record().is_empty() && self.log.is_shared() {
            self.log.append(storage.record())?;
        } else if !storage.record().is_empty() && !self.bypassing_log {
            // An append of these changes may have failed and yet be there, and they must not be made twice.
            self.log.skip();
            self.bypassing_log = true;
        }
        self.log.note_checkpoint();
        storage.freeze(Some(self.position()));
        Ok(())
    }

    fn position(&self) -> LogPosition {
        LogPosition { id: self.log.id(), position: self.log.end() }
    }

    fn finish_checkpoint(&mut self, storage: &mut Storage, wait: bool, now: Millis) {
        if let Checkpointing::Writing { covers, .. } = self.checkpointing
            && let Some(outcome) = storage.checkpoint().finish_write(wait)
        {
            debug_assert!(!self.bypassing_log);
            self.checkpointing = Checkpointing::Idle;
            self.note_outcome(outcome.is_ok(), covers, now);
            self.outcome = Some(outcome);
        }
    }

    fn note_outcome(&mut self, worked: bool, covers: u64, now: Millis) {
        self.retry_at = (!worked).then_some(now + RETRY);
        if worked {
            self.log.trim(covers);
            self.bypassing_log = false;
        }
    }
}
