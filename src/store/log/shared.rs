//! The log of a cluster, whose records are safe on other machines.

use std::collections::VecDeque;
use std::io;

use super::Log;
use crate::store::checkpoint::LogPosition;
use crate::store::error::{Result, StoreError};

/// As the longest local log: it bounds what a checkpoint has to write.
const CAPACITY: u64 = 32 << 20;

/// Where a cluster keeps the records.
pub(crate) trait Replication: Send {
    /// Waits until the record is safe, and returns its position. An error is final: this node has lost the store.
    /// Only ahead of a record that `follows_checkpoint` may a standby make a checkpoint of its own.
    fn append(&mut self, record: &[u8], follows_checkpoint: bool) -> io::Result<u64>;
}

pub(crate) struct SharedLog {
    replication: Box<dyn Replication>,
    last: LogPosition,
    follows_checkpoint: bool,
    /// The bytes of all records so far, and of those that a checkpoint holds.
    appended: u64,
    trimmed: u64,
    /// The position and `appended` at each checkpoint that is not yet written.
    checkpoints: VecDeque<(u64, u64)>,
}

impl SharedLog {
    pub fn new(replication: Box<dyn Replication>, last: LogPosition) -> Self {
        Self { replication, last, follows_checkpoint: false, appended: 0, trimmed: 0, checkpoints: VecDeque::new() }
    }
}

impl Log for SharedLog {
    fn id(&self) -> u64 {
        self.last.id
    }

    fn end(&self) -> u64 {
        self.last.position
    }

    fn used(&self) -> u64 {
        self.appended - self.trimmed
    }

    fn capacity(&self) -> u64 {
        CAPACITY
    }

    fn has_room_for(&self, length: usize) -> bool {
        self.used() + length as u64 <= CAPACITY
    }

    fn append(&mut self, record: &[u8]) -> Result<()> {
        self.last.position = self.replication.append(record, self.follows_checkpoint).map_err(StoreError::Replaced)?;
        (self.follows_checkpoint, self.appended) = (false, self.appended + record.len() as u64);
        Ok(())
    }

    fn skip(&mut self) {
        unreachable!("a shared log is never bypassed");
    }

    fn trim(&mut self, position: u64) {
        while let Some((_, appended)) = self.checkpoints.pop_front_if(|(at, _)| *at <= position) {
            self.trimmed = appended;
        }
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn note_checkpoint(&mut self) {
        self.follows_checkpoint = true;
        // While checkpoints fail, each try covers the one before.
        self.checkpoints.truncate(1);
        self.checkpoints.push_back((self.last.position, self.appended));
    }
}
