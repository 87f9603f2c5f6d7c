//! A disk in memory for tests, which can lose power, fill up and fail.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use super::{BLOCK, Space, StoreFile, Volume, longest_file};

const CHECKPOINT: usize = 0;
const LOG: usize = 1;
/// Short, so that a few dozen commits bring a checkpoint.
const LOG_LENGTH: u64 = 256 << 10;

/// Clones are handles to the same disk.
#[derive(Clone, Debug, Default)]
pub(crate) struct Disk(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    files: [Contents; 2],
    /// A store from an earlier boot can no longer reach the disk, not even as it is dropped.
    boot: u64,
    failing_writes: bool,
    failing_syncs: bool,
    failing_reads: bool,
    /// Writes and syncs that still work, before all fail.
    countdown: Option<u64>,
    free: Option<u64>,
    /// The size of a disk that holds nothing else, and the blocks of the checkpoint that have been written to it.
    capacity: Option<u64>,
    blocks: BTreeSet<u64>,
    /// The checkpoint cannot be written beyond this.
    checkpoint_limit: Option<u64>,
    log_length: Option<u64>,
    logs: u64,
    log_damage: Option<String>,
    syncs: u64,
    written: u64,
}

#[derive(Debug, Default)]
struct Contents {
    /// What reads see.
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

#[derive(Debug)]
enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Change {
    fn apply(&self, bytes: &mut Vec<u8>) {
        let mut resize = |len: usize| match len.checked_sub(bytes.len()) {
            Some(more) => bytes.append(&mut vec![0; more]),
            None => bytes.truncate(len),
        };
        match self {
            Self::Resize(len) => resize(*len),
            Self::Write(at, data) => bytes.get_mut(*at..at + data.len()).map_or((), |to| to.copy_from_slice(data)),
        }
    }
}

impl Disk {
    /// With this checkpoint, and no log.
    pub(crate) fn holding(checkpoint: Vec<u8>) -> Self {
        Self::holding_both([checkpoint, Vec::new()])
    }

    pub(crate) fn holding_both(files: [Vec<u8>; 2]) -> Self {
        let files = files.map(|bytes| Contents { cached: bytes.clone(), durable: bytes, unsynced: Vec::new() });
        // Its logs are not those of the disk that the files came from.
        Self(Arc::new(Mutex::new(State { files, logs: 1 << 32, ..State::default() })))
    }

    /// Forgets every write since the last sync, and cuts off the store that has the disk open.
    pub(crate) fn cut_power(&self) {
        self.cut_power_keeping(|| false);
    }

    /// As a real power cut, which any of the unsynced writes may survive. Keeping them all is a kill.
    pub(crate) fn cut_power_keeping(&self, mut survives: impl FnMut() -> bool) {
        let state = &mut *self.state();
        for file in &mut state.files {
            for change in file.unsynced.drain(..).filter(|_| survives()) {
                change.apply(&mut file.durable);
            }
            file.cached.clone_from(&file.durable);
        }
        state.boot += 1;
        (state.failing_writes, state.failing_syncs, state.failing_reads, state.countdown) = Default::default();
    }

    pub(crate) fn fail_writes(&self, failing: bool) {
        self.state().failing_writes = failing;
    }

    /// As on Linux, what a failed sync was to write stays readable, and no later sync writes it.
    pub(crate) fn fail_syncs(&self, failing: bool) {
        self.state().failing_syncs = failing;
    }

    pub(crate) fn fail_reads(&self, failing: bool) {
        self.state().failing_reads = failing;
    }

    /// Lets this many more writes and syncs through, to stop a commit halfway. `None` mends the disk.
    pub(crate) fn fail_after(&self, operations: Option<u64>) {
        self.state().countdown = operations;
    }

    /// The free space that the file system reports.
    pub(crate) fn set_free(&self, bytes: u64) {
        self.state().free = Some(bytes);
    }

    /// Makes the checkpoint a sparse file on a disk of this size. The first call comes before a store is opened.
    pub(crate) fn set_capacity(&self, bytes: u64) {
        self.state().capacity = Some(bytes);
    }

    pub(crate) fn syncs(&self) -> u64 {
        self.state().syncs
    }

    /// Writes to the checkpoint beyond this offset find the disk full.
    pub(crate) fn limit_checkpoint(&self, bytes: Option<u64>) {
        self.state().checkpoint_limit = bytes;
    }

    /// For the logs that are made from now on.
    pub(crate) fn set_log_length(&self, bytes: u64) {
        self.state().log_length = Some(bytes);
    }

    /// The bytes of all writes so far.
    pub(crate) fn written(&self) -> u64 {
        self.state().written
    }

    /// Why a log was last set aside.
    pub(crate) fn log_damage(&self) -> Option<String> {
        self.state().log_damage.clone()
    }

    /// The checkpoint and the log.
    pub(crate) fn contents(&self) -> [Vec<u8>; 2] {
        self.state().files.each_ref().map(|file| file.cached.clone())
    }

    pub(crate) fn volume(&self) -> Arc<dyn Volume> {
        let boot = self.state().boot;
        Arc::new(Handle { disk: self.clone(), boot, file: CHECKPOINT })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

#[derive(Clone, Debug)]
struct Handle {
    disk: Disk,
    boot: u64,
    file: usize,
}

impl Handle {
    fn state(&self) -> io::Result<MutexGuard<'_, State>> {
        Some(self.disk.state()).filter(|state| state.boot == self.boot).ok_or_else(|| io::Error::other("no power"))
    }

    /// The state, if one more write or change of length works.
    fn writable(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state()?;
        if state.count_down() || state.failing_writes { Err(io::ErrorKind::StorageFull.into()) } else { Ok(state) }
    }
}

impl State {
    fn space(&self) -> Space {
        let [length, set_aside] = self.files.each_ref().map(|file| file.cached.len() as u64);
        let Some(total) = self.capacity else {
            return Space { checkpoint: length, set_aside, free: self.free.unwrap_or(1 << 40), total: 1 << 40 };
        };
        let checkpoint = (self.blocks.len() * BLOCK) as u64;
        Space { checkpoint, set_aside, free: total.saturating_sub(checkpoint + set_aside), total }
    }

    /// For a write to the checkpoint. One that does not fit still takes what is free.
    fn take_blocks(&mut self, start: u64, end: u64) -> io::Result<()> {
        for block in start / BLOCK as u64..end.div_ceil(BLOCK as u64) {
            if !self.blocks.contains(&block) && self.space().free < BLOCK as u64 {
                return Err(io::ErrorKind::StorageFull.into());
            }
            self.blocks.insert(block);
        }
        Ok(())
    }

    fn count_down(&mut self) -> bool {
        let expired = self.countdown == Some(0);
        self.countdown = self.countdown.map(|left| left.saturating_sub(1));
        expired
    }
}

impl Contents {
    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }
}

impl StoreFile for Handle {
    fn len(&self) -> io::Result<u64> {
        Ok(self.state()?.files[self.file].cached.len() as u64)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let mut state = self.writable()?;
        if self.file == CHECKPOINT {
            state.blocks.retain(|block| block * (BLOCK as u64) < len);
        }
        state.files[self.file].change(Change::Resize(len as usize));
        Ok(())
    }

    fn longest(&self) -> u64 {
        let state = self.disk.state();
        let Space { checkpoint, free, total, .. } = state.space();
        state.capacity.map_or(u64::MAX, |_| longest_file(checkpoint, free, total))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let state = self.state()?;
        if state.failing_reads {
            return Err(io::Error::other("the read failed"));
        }
        let range = offset as usize..offset as usize + out.len();
        out.copy_from_slice(state.files[self.file].cached.get(range).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let (mut state, end) = (self.writable()?, offset as usize + data.len());
        if self.file == CHECKPOINT && state.checkpoint_limit.is_some_and(|limit| end as u64 > limit) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        if self.file == CHECKPOINT && state.capacity.is_some() {
            state.take_blocks(offset, end as u64)?;
        }
        state.written += data.len() as u64;
        let file = &mut state.files[self.file];
        if end > file.cached.len() {
            file.change(Change::Resize(end));
        }
        // A power cut may keep any of a write's blocks.
        for (at, block) in (offset as usize..).step_by(BLOCK).zip(data.chunks(BLOCK)) {
            file.change(Change::Write(at, block.into()));
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.state()?;
        if state.count_down() {
            return Err(io::Error::other("the disk has stopped"));
        }
        let file = &mut state.files[self.file];
        if state.failing_syncs {
            file.unsynced.retain(|change| matches!(change, Change::Resize(_)));
            return Err(io::Error::other("the sync failed"));
        }
        for change in file.unsynced.drain(..) {
            change.apply(&mut file.durable);
        }
        state.syncs += 1;
        Ok(())
    }
}

impl Volume for Handle {
    fn checkpoint(&self) -> Arc<dyn StoreFile> {
        Arc::new(Self { file: CHECKPOINT, ..self.clone() })
    }

    fn has_log(&self) -> io::Result<bool> {
        Ok(!self.state()?.files[LOG].cached.is_empty())
    }

    fn log(&self) -> io::Result<Arc<dyn StoreFile>> {
        Ok(Arc::new(Self { file: LOG, ..self.clone() }))
    }

    fn log_length(&self) -> io::Result<u64> {
        Ok(self.state()?.log_length.unwrap_or(LOG_LENGTH))
    }

    fn new_log_id(&self) -> u64 {
        let mut state = self.disk.state();
        state.logs += 1;
        state.logs.wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }

    fn set_log_aside(&self, cause: &str) -> io::Result<()> {
        self.state()?.log_damage = Some(cause.into());
        Ok(())
    }

    fn reserve(&self, _: u64) {}

    fn space(&self) -> io::Result<Space> {
        Ok(self.state()?.space())
    }

    fn suspect(&self) {}

    fn allows_threads(&self) -> bool {
        false
    }
}
