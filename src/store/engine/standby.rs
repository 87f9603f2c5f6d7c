//! A copy of a cluster's store that follows the owner's records, so that it can take over at once.
//!
//! The copy is disposable: whatever is wrong with it, it can be made again from a snapshot and the log.

use std::sync::Arc;

use super::recovery::{Serials, read_checkpoint, replay};
use super::{FoundLog, Storage};
use crate::store::checkpoint::{Checkpoint, LogPosition};
use crate::store::disk::{StoreFile, Volume};
use crate::store::error::{Result, StoreError};
use crate::store::format::{State, Table};
use crate::store::log::{Replication, SharedLog};

pub(crate) struct Standby {
    volume: Arc<dyn Volume>,
    storage: Storage,
    serials: Serials,
    /// Of the last record that it holds.
    last: LogPosition,
}

impl Standby {
    /// The copy that `volume` has, if it has one.
    pub(crate) fn open(volume: &Arc<dyn Volume>, check_every_page: bool) -> Result<Option<Self>> {
        if volume.checkpoint().len()? == 0 {
            return Ok(None);
        }
        let (mut storage, serials, _) = read_checkpoint(&**volume, check_every_page)?;
        let last = storage.checkpoint().log_position()?;
        last.map(|last| Self { volume: volume.clone(), storage, serials, last }.made_writable()).transpose()
    }

    /// A copy of a store that nothing has happened to.
    pub(crate) fn empty(volume: &Arc<dyn Volume>, id: u64) -> Result<Self> {
        volume.checkpoint().set_len(0)?;
        Checkpoint::create(volume.checkpoint())?;
        Self::adopt(volume, LogPosition { id, position: 0 })
    }

    /// A copy from a backup, which `download` writes to the empty file. That returns the position that it was made at.
    pub(crate) fn restore<E: From<StoreError>>(
        volume: &Arc<dyn Volume>,
        id: u64,
        download: impl FnOnce(&dyn StoreFile) -> Result<u64, E>,
    ) -> Result<Self, E> {
        let file = volume.checkpoint();
        file.set_len(0).map_err(StoreError::Io)?;
        let position = download(&*file)?;
        file.sync().map_err(StoreError::Io)?;
        Ok(Self::adopt(volume, LogPosition { id, position })?)
    }

    /// The file names no log until this has checked it, so one that is cut short is never taken for a copy.
    fn adopt(volume: &Arc<dyn Volume>, last: LogPosition) -> Result<Self> {
        let (mut storage, serials, version) = read_checkpoint(&**volume, true)?;
        if version == 1
            && let Some(row) = storage.get(Table::Meta, State::KEY)?
        {
            storage.put(Table::Meta, State::KEY, &State::decode_format_1(&row)?.encode());
        }
        let mut standby = Self { volume: volume.clone(), storage, serials, last }.made_writable()?;
        standby.storage.freeze(Some(last));
        standby.storage.checkpoint().write()?;
        Ok(standby)
    }

    fn made_writable(mut self) -> Result<Self> {
        self.storage.checkpoint().make_writable()?;
        if self.volume.allows_threads() {
            self.storage.checkpoint().spawn_writer()?;
        }
        Ok(self)
    }

    pub(crate) fn log_id(&self) -> u64 {
        self.last.id
    }

    pub(crate) fn position(&self) -> u64 {
        self.last.position
    }

    /// To be read, and not changed.
    pub(in crate::store) fn storage(&mut self) -> Result<&mut Storage> {
        self.finish_checkpoint(true)?;
        Ok(&mut self.storage)
    }

    /// Whatever is stored belongs to a realm.
    pub(crate) fn is_empty(&mut self) -> Result<bool> {
        let mut is_empty = true;
        self.storage()?.scan(Table::Realms, |_, _| {
            is_empty = false;
            Ok(())
        })?;
        Ok(is_empty)
    }

    /// Makes one commit's changes. It writes its checkpoints where the owner did, because each ends a chunk of bodies.
    pub(crate) fn apply(&mut self, record: &[u8], position: u64, follows_checkpoint: bool) -> Result<()> {
        self.finish_checkpoint(follows_checkpoint)?;
        if follows_checkpoint {
            self.storage.freeze(Some(self.last));
            self.storage.checkpoint().start_write()?;
        }
        replay(&mut self.storage, &mut self.serials, record)?;
        self.storage.shed();
        self.last.position = position;
        Ok(())
    }

    /// For the fence with which this node would take over: the number of the first chunk that it would fill.
    pub(crate) fn next_chunk(&self) -> u64 {
        self.storage.bodies().open_chunk() + 1
    }

    /// A new owner begins here, with this chunk.
    pub(crate) fn pass_fence(&mut self, position: u64, next_chunk: u64) {
        self.storage.restart_chunks(next_chunk);
        self.last.position = position;
    }

    /// Its own fence is the last that it has passed.
    pub(in crate::store) fn promote(mut self, replication: Box<dyn Replication>) -> Result<(Storage, FoundLog)> {
        self.finish_checkpoint(true)?;
        Ok((self.storage, FoundLog::shared(self.volume, SharedLog::new(replication, self.last))))
    }

    fn finish_checkpoint(&mut self, wait: bool) -> Result<()> {
        self.storage.checkpoint().finish_write(wait).unwrap_or(Ok(()))
    }
}
