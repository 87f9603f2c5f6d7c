//! The checkpoint: a redb file, behind the changes that have not reached it yet. Reads see those changes.
//!
//! Changes gather in memory until they are frozen and written in one transaction, beside the store's other work. If
//! that fails they stay, and later ones join them, so that what has been deleted meanwhile needs no room.

mod backend;
mod backup;
mod changes;
mod writer;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use redb::{Database, ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable, StorageBackend, TableError};

use self::backend::{ReadOnlyBackend, WritableBackend};
pub(crate) use self::backup::Backup;
use self::changes::{Change, Changes, USED_KEY};
pub(super) use self::changes::{PAGE_BYTES, cost};
use self::writer::{Job, Writer};
use crate::store::disk::StoreFile;
use crate::store::error::{Result, StoreError};
use crate::store::format::{Key, Put, Reader, Table, VERSION, malformed};

/// redb's own default is 1 GiB. The kernel caches the file as well.
const CACHE_BYTES: usize = 4 << 20;
/// Beyond doubling its file, redb asks for no more than twice the largest row.
const MOST_ASKED_FOR: u64 = 1 << 30;
pub(crate) const VERSION_KEY: &[u8] = b"version";
/// The log that goes on from this checkpoint, and from where. Without this row the checkpoint is all there is.
const LOG_KEY: &[u8] = b"log";

type View = ReadOnlyTable<&'static [u8], &'static [u8]>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct LogPosition {
    pub id: u64,
    pub position: u64,
}

pub(crate) struct Checkpoint {
    /// Tables that are open for reading. They go before the database does.
    views: [Option<View>; Table::ALL.len()],
    writer: Writer,
    writing: bool,
    /// After any I/O error redb must be opened again.
    database: Option<Arc<Database>>,
    writable: bool,
    file: Arc<dyn StoreFile>,
    /// redb has asked for a longer file than the disk could hold.
    is_outgrown: Arc<AtomicBool>,
    /// The changes that are being written, or whose write failed, and the later ones.
    frozen: Option<Arc<Changes>>,
    pending: Changes,
    /// The space that the file's rows take.
    used: u64,
}

impl Checkpoint {
    /// Opens the file without changing it, and returns its format too. That lasts until [`Self::make_writable`].
    pub fn inspect(file: Arc<dyn StoreFile>, check_every_page: bool) -> Result<(Self, u64)> {
        let database = match open(ReadOnlyBackend::new(file.clone())?, check_every_page) {
            Err(StoreError::Newer) if !slots_agree(&*file)? => {
                return Err(StoreError::Damaged("its header gives two different formats".into()));
            }
            opened => Some(opened?),
        };
        let mut checkpoint = Self { database, ..Self::closed(file) };
        let version = match Reader(&checkpoint.require(Table::Meta, VERSION_KEY)?).number()? {
            0 => return Err(malformed()),
            version @ ..=VERSION => version,
            _ if check_every_page => return Err(StoreError::Newer),
            // Only the checksums can tell that from a flipped bit.
            _ => return Self::inspect(checkpoint.file.clone(), true),
        };
        checkpoint.used = Reader(&checkpoint.require(Table::Meta, USED_KEY)?).number()?;
        Ok((checkpoint, version))
    }

    /// Makes an empty store in an empty file.
    pub fn create(file: Arc<dyn StoreFile>) -> Result<()> {
        let mut checkpoint = Self::closed(file);
        checkpoint.freeze(None);
        checkpoint.write()?;
        checkpoint.close()
    }

    fn closed(file: Arc<dyn StoreFile>) -> Self {
        let (views, database, is_outgrown, frozen, pending) = Default::default();
        let writer = Writer::Deferred(None);
        Self { views, writer, writing: false, database, writable: false, file, is_outgrown, frozen, pending, used: 0 }
    }

    /// Has later checkpoints written on a thread of their own.
    pub fn spawn_writer(&mut self) -> Result<()> {
        debug_assert!(!self.writing);
        self.writer = Writer::spawn()?;
        Ok(())
    }

    pub fn make_writable(&mut self) -> Result<Arc<Database>> {
        if !self.writable {
            self.abandon();
            let backend = WritableBackend { file: self.file.clone(), is_outgrown: self.is_outgrown.clone() };
            self.database = Some(open(backend, false)?);
            self.writable = true;
        }
        Ok(self.database.clone().expect("it is open while it is writable"))
    }

    pub fn log_position(&mut self) -> Result<Option<LogPosition>> {
        let Some(row) = self.get(Table::Meta, LOG_KEY)? else { return Ok(None) };
        let mut row = Reader(&row);
        // Far beyond any real position, and far from overflowing.
        let found = LogPosition { id: row.number()?, position: row.number()? };
        if found.position < 1 << 62 { Ok(Some(found)) } else { Err(malformed()) }
    }

    /// An estimate of the space that the rows take, with the changes.
    pub fn used(&self) -> u64 {
        self.used.saturating_add_signed(self.growth())
    }

    /// The part of that which the file does not have yet.
    fn growth(&self) -> i64 {
        self.pending.growth + self.frozen.as_ref().map_or(0, |frozen| frozen.growth)
    }

    /// A change is not compared with the row that it replaces, so whoever knows the difference says so here.
    #[inline]
    pub fn note_growth(&mut self, bytes: i64) {
        self.pending.growth += bytes;
    }

    /// The bytes of the changes that are not yet frozen.
    pub fn pending_bytes(&self) -> usize {
        self.pending.bytes()
    }

    /// The most that writing those costs.
    pub fn pending_write_cost(&self) -> u64 {
        self.pending.write_cost()
    }

    /// The space that a table's frozen rows need in the file.
    pub fn frozen_cost(&self, table: Table) -> u64 {
        self.frozen.as_ref().map_or(0, |frozen| frozen.cost_of(table))
    }

    pub fn reserve(&mut self, table: Table, rows: usize) {
        self.pending.reserve(table, rows);
    }

    pub fn put(&mut self, table: Table, key: Key, row: Vec<u8>) {
        self.pending.add(table, key, Change::Put(row));
    }

    pub fn put_copy(&mut self, table: Table, key: &[u8], row: &[u8]) {
        self.pending.put(table, key, row);
    }

    /// After a failed write the row may hold `more` twice.
    pub fn append(&mut self, table: Table, key: Key, more: Vec<u8>) {
        self.pending.add(table, key, Change::Append(more));
    }

    pub fn remove(&mut self, table: Table, key: Key) {
        self.pending.add(table, key, Change::Remove);
    }

    pub fn require(&mut self, table: Table, key: &[u8]) -> Result<Vec<u8>> {
        self.get(table, key)?.ok_or_else(malformed)
    }

    pub fn get(&mut self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let newest = self.pending.get(table, key);
        let older = self.frozen.as_ref().and_then(|frozen| frozen.get(table, key));
        let needs_file = [newest, older].iter().flatten().all(|change| matches!(change, Change::Append(_)));
        let stored = if needs_file { self.read(table, key).inspect_err(|_| self.abandon())? } else { None };
        let older = || match self.frozen.as_ref().and_then(|frozen| frozen.get(table, key)) {
            Some(change) => change.applied_to(|| Ok(stored)),
            None => Ok(stored),
        };
        match self.pending.get(table, key) {
            Some(change) => change.applied_to(older),
            None => older(),
        }
    }

    fn read(&mut self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(view) = self.view(table)? else { return Ok(None) };
        Ok(view.get(key)?.map(|row| row.value().to_vec()))
    }

    /// Visits the rows of a table, in the order of their keys. It is for a start, when nothing is frozen.
    pub fn scan(&mut self, table: Table, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        debug_assert!(self.frozen.is_none());
        self.view(table)?;
        let mut changes = self.pending.sorted(table).into_iter().peekable();
        let mut visit = |key: &[u8], stored: Option<&[u8]>, change: Option<&Change>| match change {
            Some(change) => change.applied_to(|| Ok(stored.map(Vec::from)))?.map_or(Ok(()), |row| visit(key, &row)),
            None => stored.map_or(Ok(()), |row| visit(key, row)),
        };
        for row in self.views[table as usize].as_ref().map(View::iter).transpose()?.into_iter().flatten() {
            let (key, row) = row?;
            while let Some((new, change)) = changes.next_if(|(new, _)| *new < key.value()) {
                visit(new, None, Some(change))?;
            }
            let change = changes.next_if(|(changed, _)| *changed == key.value()).map(|(_, change)| change);
            visit(key.value(), Some(row.value()), change)?;
        }
        changes.try_for_each(|(new, change)| visit(new, None, Some(change)))
    }

    /// The file's last key in a table, whatever has changed since.
    pub fn last_key(&mut self, table: Table) -> Result<Option<Key>> {
        let Some(view) = self.view(table)? else { return Ok(None) };
        Ok(view.last()?.map(|(key, _)| key.value().into()))
    }

    fn snapshot(&mut self) -> Result<ReadTransaction> {
        let database = match self.database.take() {
            Some(database) => database,
            None => open(ReadOnlyBackend::new(self.file.clone())?, false)?,
        };
        Ok(self.database.insert(database).begin_read()?)
    }

    fn view(&mut self, table: Table) -> Result<Option<&View>> {
        if self.views[table as usize].is_none() {
            self.views[table as usize] = open_table(&self.snapshot()?, table)?;
        }
        Ok(self.views[table as usize].as_ref())
    }

    /// Sets the changes so far apart for the next write. `log` is where the changes after them begin.
    pub fn freeze(&mut self, log: Option<LogPosition>) {
        debug_assert!(!self.writing);
        self.put_copy(Table::Meta, VERSION_KEY, Vec::new().number(VERSION));
        match log {
            Some(log) => self.put_copy(Table::Meta, LOG_KEY, Vec::new().number(log.id).number(log.position)),
            None => self.remove(Table::Meta, LOG_KEY.into()),
        }
        let changes = std::mem::take(&mut self.pending);
        match &mut self.frozen {
            Some(frozen) => Arc::make_mut(frozen).absorb(changes),
            None => self.frozen = Some(Arc::new(changes)),
        }
    }

    /// The file with the frozen changes.
    pub fn backup(&mut self, position: u64) -> Result<Backup> {
        debug_assert!(!self.writing);
        Ok(Backup { snapshot: self.snapshot()?, changes: self.frozen.clone().unwrap_or_default(), position })
    }

    /// Begins to write the frozen changes.
    pub fn start_write(&mut self) -> Result<()> {
        debug_assert!(!self.writing);
        let job = Job { database: self.make_writable()?, changes: self.frozen.clone().expect("changes are frozen") };
        // An open view would keep the pages that the write frees from being used again.
        self.views = Default::default();
        self.writer.start(job);
        self.writing = true;
        Ok(())
    }

    /// How the write went, if one has just ended.
    pub fn finish_write(&mut self, wait: bool) -> Option<Result<()>> {
        match self.take_outcome(wait)? {
            Err(_) if self.is_outgrown.swap(false, Relaxed) && self.lengthen() => {
                Some(self.start_write().and_then(|()| self.take_outcome(true).expect("it was just started")))
            }
            outcome => Some(outcome),
        }
    }

    /// Makes the closed file as long as the disk allows, and says whether that gained anything. redb takes up the new
    /// length when it is next opened.
    fn lengthen(&self) -> bool {
        let (file, longest) = (&self.file, self.file.longest());
        // More room than it asked for may have come free meanwhile.
        let grow = |len: u64| file.set_len(longest.min(2 * len + MOST_ASKED_FOR)).and_then(|()| file.sync());
        file.len().is_ok_and(|len| len < longest && grow(len).is_ok())
    }

    fn take_outcome(&mut self, wait: bool) -> Option<Result<()>> {
        let outcome = self.writing.then(|| self.writer.outcome(wait))??;
        (self.writing, self.views) = (false, Default::default());
        if let (Ok(used), Some(written)) = (&outcome, self.frozen.take_if(|_| outcome.is_ok())) {
            self.used = *used;
            self.writer.free(written);
        }
        Some(outcome.map(drop).inspect_err(|_| self.abandon()))
    }

    /// Writes the frozen changes, and waits for that.
    pub fn write(&mut self) -> Result<()> {
        self.start_write()?;
        self.finish_write(true).expect("it was just started")
    }

    pub fn close(mut self) -> Result<()> {
        debug_assert!(!self.writing);
        self.views = Default::default();
        Ok(self.database.take().and_then(Arc::into_inner).map_or(Ok(()), Database::close)?)
    }

    /// Closes the database, and keeps the changes. The next read or write opens it again. During a write it has to
    /// stay open, and a read that fails tries again later.
    pub fn abandon(&mut self) {
        self.views = Default::default();
        if !self.writing {
            (self.database, self.writable) = (None, false);
        }
    }
}

fn open(backend: impl StorageBackend, check: bool) -> Result<Arc<Database>> {
    let mut builder = Database::builder();
    Ok(Arc::new(builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(check).create_with_backend(backend)?))
}

/// redb reads the format in each of its two commit slots before their checksums. A newer release writes both.
fn slots_agree(file: &dyn StoreFile) -> Result<bool> {
    let (mut first, mut second) = ([0], [0]);
    file.read(64, &mut first)?;
    file.read(192, &mut second)?;
    // A header that is wiped to all zeros or all ones agrees with itself too.
    Ok(first == second && !matches!(first, [0 | 0xFF]))
}

fn open_table(snapshot: &ReadTransaction, table: Table) -> Result<Option<View>> {
    match snapshot.open_table(table.definition()) {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        view => Ok(Some(view?)),
    }
}
