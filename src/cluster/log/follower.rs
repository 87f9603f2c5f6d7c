//! Keeps a node's copy of the store up with the log, and makes it the store when the node's turn comes.

use std::io::Read;
use std::sync::Arc;

use tracing::{error, info, warn};

use super::append::{Author, append};
use super::entry::{Entry, LogError};
use super::snapshot::{download, upload};
use super::writer::Writer;
use crate::cluster::engine::{Stream, Versioned};
use crate::cluster::lease::Lease;
use crate::cluster::records::{FormatError, Incarnation};
use crate::store::{Replication, Standby, StoreError, Volume};

pub(crate) struct Follower<S> {
    log: S,
    snapshots: S,
    volume: Arc<dyn Volume>,
    cluster_id: u64,
    copy: LocalCopy,
    /// The position of the last entry that was read, and the parts so far of a record that is not whole.
    read: u64,
    parts: Vec<u8>,
}

enum LocalCopy {
    /// What the volume has is yet to be looked at.
    Unopened {
        check_every_page: bool,
    },
    /// It is to be made again: from the snapshot at or after this position, or else from nothing.
    Unusable {
        snapshot: Option<u64>,
    },
    Open(Box<Standby>),
}

/// All that a store needs to go on from its fence.
pub(crate) struct Promotion {
    pub standby: Standby,
    pub writer: Box<dyn Replication>,
}

impl<S: Stream + Clone> Follower<S> {
    pub fn new((log, snapshots): (S, S), volume: Arc<dyn Volume>, cluster_id: u64, check_every_page: bool) -> Self {
        let copy = LocalCopy::Unopened { check_every_page };
        Self { log, snapshots, volume, cluster_id, copy, read: 0, parts: Vec::new() }
    }

    pub fn cluster_id(&self) -> u64 {
        self.cluster_id
    }

    /// `None` while it has no copy.
    pub fn position(&self) -> Option<u64> {
        matches!(self.copy, LocalCopy::Open(_)).then_some(self.read)
    }

    /// How many entries it has yet to read. `None` while it has no copy.
    pub fn lag(&mut self) -> Result<Option<u64>, LogError> {
        let (last, _) = self.log.extent()?;
        Ok(self.position().map(|read| last.saturating_sub(read)))
    }

    /// Does some of what there is to do, and says whether there was any. It can be called again after an error.
    pub fn advance(&mut self) -> Result<bool, LogError> {
        if self.position().is_none() {
            return self.open().map(|()| true);
        }
        let entries = self.log.read(self.read + 1)?;
        self.apply_all(&entries).map(|()| !entries.is_empty())
    }

    /// Tries to put a fence behind the entries that it has. Otherwise it reads on, and has to be called again.
    /// `attempt` has to be new with each call for this log.
    pub fn take_over(
        &mut self,
        me: Incarnation,
        attempt: u64,
        lease: &Arc<Lease>,
    ) -> Result<Option<Promotion>, LogError> {
        let LocalCopy::Open(standby) = &self.copy else { return self.advance().map(|_| None) };
        let fence = Entry::Fence { attempt, next_chunk: standby.next_chunk() };
        match append(&mut self.log, Author { incarnation: me, lease }, self.read, fence) {
            Ok(number) => self.apply_all(&[Versioned { number, bytes: fence.encode(me) }])?,
            Err(LogError::Fenced) => {
                while self.advance_to_leader()? {}
                return Ok(None);
            }
            Err(error) => return self.check_length().and(Err(error)),
        }
        let unopened = LocalCopy::Unopened { check_every_page: false };
        let LocalCopy::Open(standby) = std::mem::replace(&mut self.copy, unopened) else { unreachable!("it is open") };
        let writer = Writer { log: self.log.clone(), me, lease: lease.clone(), position: self.read };
        Ok(Some(Promotion { standby: *standby, writer: Box::new(writer) }))
    }

    /// Reads on until the copy has all that was committed before this call.
    pub fn read_to_present(&mut self) -> Result<(), LogError> {
        let (last, _) = self.log.extent()?;
        while self.position().is_none_or(|read| read < last) {
            if !self.advance_to_leader()? {
                return Err(LogError::Gap(self.read + 1));
            }
        }
        Ok(())
    }

    /// After [`Self::read_to_present`] has succeeded.
    pub fn copy(&mut self) -> &mut Standby {
        let LocalCopy::Open(standby) = &mut self.copy else { unreachable!("it has just been read") };
        standby
    }

    /// Puts a backup in the store's place, unless the log has more than this has read.
    pub fn import(&mut self, me: Incarnation, lease: &Lease, backup: &mut impl Read) -> Result<(), LogError> {
        let author = Author { incarnation: me, lease };
        let snapshot = upload(&mut self.snapshots, author, self.read + 1, backup)?;
        append(&mut self.log, author, self.read, Entry::Import { snapshot }).map(drop)
    }

    /// As [`Self::advance`], but it has nothing to do only if the leader has no further entry either.
    fn advance_to_leader(&mut self) -> Result<bool, LogError> {
        if !self.advance()? {
            let Some(entry) = self.log.read_from_leader(self.read + 1)? else { return Ok(false) };
            self.apply_all(&[entry])?;
        }
        Ok(true)
    }

    fn open(&mut self) -> Result<(), LogError> {
        let (volume, id) = (&self.volume, self.cluster_id);
        let standby = match self.copy {
            LocalCopy::Unopened { check_every_page } => match Standby::open(volume, check_every_page) {
                Ok(Some(standby)) if standby.log_id() == id => standby,
                Ok(Some(other)) => {
                    error!("THE CLUSTER IS A NEW ONE: the engine no longer has the store that this node had a copy of");
                    drop(other);
                    Standby::empty(volume, id)?
                }
                Ok(None) => Standby::empty(volume, id)?,
                Err(error) => {
                    warn!(%error, "this node's copy of the store is made again");
                    Standby::empty(volume, id)?
                }
            },
            LocalCopy::Unusable { snapshot: None } => Standby::empty(volume, id)?,
            LocalCopy::Unusable { snapshot: Some(from) } => {
                let (snapshots, needed) = (&mut self.snapshots, self.read + 1);
                let whole = |position: Option<u64>| position.filter(|&it| it >= needed).ok_or(LogError::Gap(needed));
                let standby = Standby::restore(volume, id, |file| whole(download(snapshots, from, file)?))?;
                info!(position = standby.position(), "loaded a snapshot of the store");
                standby
            }
            LocalCopy::Open(_) => return Ok(()),
        };
        (self.read, self.parts) = (standby.position(), Vec::new());
        self.copy = LocalCopy::Open(Box::new(standby));
        self.check_length().inspect_err(|_| self.copy = LocalCopy::Unopened { check_every_page: false })
    }

    /// The engine is what counts, even where it has less than this copy.
    fn check_length(&mut self) -> Result<(), LogError> {
        let (last, _) = self.log.extent()?;
        if last < self.read {
            error!(log = last, copy = self.read, "THE ENGINE HAS LOST COMMITS: going on from those that it has");
            (self.copy, self.read) = (LocalCopy::Unusable { snapshot: None }, 0);
        }
        Ok(())
    }

    fn apply_all(&mut self, entries: &[Versioned]) -> Result<(), LogError> {
        for entry in entries {
            match self.apply(entry) {
                Ok(()) if self.position().is_some() => {}
                Ok(()) => break,
                Err(LogError::Store(error)) => {
                    self.copy = match error {
                        StoreError::Damaged(_) => LocalCopy::Unusable { snapshot: None },
                        _ => LocalCopy::Unopened { check_every_page: true },
                    };
                    return Err(error.into());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn apply(&mut self, Versioned { number, bytes }: &Versioned) -> Result<(), LogError> {
        let LocalCopy::Open(standby) = &mut self.copy else { unreachable!("entries are read for an open copy") };
        if *number != self.read + 1 {
            self.copy = LocalCopy::Unusable { snapshot: Some(1) };
            return Ok(());
        }
        match Entry::decode(bytes)?.1 {
            Entry::Part { is_last: false, bytes, .. } => self.parts.extend_from_slice(bytes),
            Entry::Part { follows_checkpoint, bytes, .. } if self.parts.is_empty() => {
                standby.apply(bytes, *number, follows_checkpoint)?;
            }
            Entry::Part { follows_checkpoint, bytes, .. } => {
                self.parts.extend_from_slice(bytes);
                standby.apply(&std::mem::take(&mut self.parts), *number, follows_checkpoint)?;
            }
            Entry::Fence { next_chunk, .. } => {
                self.parts = Vec::new();
                standby.pass_fence(*number, next_chunk);
            }
            Entry::Import { snapshot } => {
                self.copy = LocalCopy::Unusable { snapshot: Some(snapshot) };
                return Ok(());
            }
            Entry::Snapshot { .. } => return Err(FormatError::Malformed.into()),
        }
        self.read = *number;
        Ok(())
    }
}
