//! Appends blocks, and keeps the folder within its age, its size and its share of the disk.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use serde::Serialize;
use tracing::{info, warn};

use super::archive::Archive;
use super::block::{Header, Owner};
use super::files::{self, FileFacts, path_of};
use crate::config::History;
use crate::observe::{Batch, Event, EventKind, Span};
use crate::realm::{Realm, Realms};

/// A file is closed at this size or age, or sooner at an eighth of a limit, so that the oldest part can go by itself.
const FILE_BYTES: u64 = 16 << 20;
const FILE_AGE: u64 = 3_600_000;
/// What is left free of the disk: more than the store wants free before it counts as short of room.
const MOST_RESERVE: u64 = 512 << 20;
/// Blocks are gathered up to this size for one write.
const WRITE_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum HistoryError {
    #[error("cannot use {} for the history: {cause}\n  set history.dir to a folder that this user can write", .dir.display())]
    Unusable { dir: PathBuf, cause: io::Error },
    #[error("another broker keeps its history in {}\n  give each broker a history.dir of its own", .0.display())]
    InUse(PathBuf),
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct HistoryStats {
    pub bytes: u64,
    /// Since the start: the messages that were written, the gaps, and the messages that are missing from those.
    pub messages: u64,
    pub gaps: u64,
    pub missed: u64,
    /// Why nothing can be written at the moment.
    pub failure: Option<String>,
}

pub(super) struct Writer {
    dir: PathBuf,
    /// It holds the lock.
    folder: File,
    /// Another writer may have the folder by now, as when a node of a cluster changes its role.
    has_ended: bool,
    shares_disk_with_store: bool,
    pub settings: History,
    files: VecDeque<FileFacts>,
    last_number: u64,
    /// The last of `files` while it is appended to, and when it was begun.
    open: Option<(File, u64)>,
    /// Blocks that are not yet written, with their times and how many messages they have.
    pending: (Vec<u8>, Span, u64),
    packer: Vec<u8>,
    /// It goes ahead of the next blocks that can be written.
    pub gap: Option<Event>,
    /// The realms made over HTTP that may have blocks. Each has a marker in the folder, and is `None` until the
    /// directory has been asked what that stands for.
    managed: HashMap<u64, Option<Weak<Realm>>>,
    pub stats: HistoryStats,
}

pub(super) fn marker_of(dir: &Path, realm: u64) -> PathBuf {
    dir.join(format!("{realm:016x}.realm"))
}

fn make_folder(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path)
}

impl Writer {
    pub fn open(dir: &Path, settings: History, store: Option<&Path>) -> Result<Self, HistoryError> {
        let unusable = |cause| HistoryError::Unusable { dir: dir.into(), cause };
        make_folder(dir).map_err(unusable)?;
        rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).map_err(|errno| unusable(errno.into()))?;
        let folder = create(&dir.join("history.lock")).map_err(unusable)?;
        folder.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => HistoryError::InUse(dir.into()),
            TryLockError::Error(cause) => unusable(cause),
        })?;
        let files = VecDeque::from(files::list(dir).map_err(unusable)?);
        let marked = |entry: fs::DirEntry| {
            let id = u64::from_str_radix(entry.file_name().to_str()?.strip_suffix(".realm")?, 16).ok()?;
            Some((id, None))
        };
        let device = |path: &Path| fs::metadata(path).ok().map(|it| it.dev());
        Ok(Self {
            dir: dir.into(),
            folder,
            has_ended: false,
            shares_disk_with_store: store.is_some_and(|store| device(store) == device(dir)),
            settings,
            last_number: files.back().map_or(0, |file| file.number),
            open: None,
            pending: (Vec::new(), Span::EMPTY, 0),
            packer: Vec::new(),
            gap: None,
            managed: fs::read_dir(dir).map_err(unusable)?.flatten().filter_map(marked).collect(),
            stats: HistoryStats { bytes: files.iter().map(|file| file.bytes).sum(), ..HistoryStats::default() },
            files,
        })
    }

    /// Forgets the realms with blocks that have ended, and returns their ids. `realms` has to be complete.
    pub fn take_deleted(&mut self, realms: &Realms) -> HashSet<u64> {
        if self.managed.values().any(Option::is_none) {
            for (realm, _) in realms.list(None, usize::MAX) {
                self.managed.entry(realm.id.0).and_modify(|known| *known = Some(Arc::downgrade(&realm)));
            }
        }
        let is_alive = |realm: &Weak<Realm>| realm.upgrade().is_some_and(|realm| !realm.is_ended());
        self.managed.extract_if(|_, realm| !realm.as_ref().is_some_and(is_alive)).map(|(id, _)| id).collect()
    }

    fn max_age(&self) -> u64 {
        self.settings.max_age.map_or(u64::MAX, |age| age.as_millis() as u64)
    }

    pub fn archive(&self, now: u64) -> Archive {
        let (files, gaps) = (self.files.iter().cloned().collect(), self.gap.iter().cloned().collect());
        Archive::new(self.dir.clone(), files, now.saturating_sub(self.max_age()), gaps)
    }

    /// Notes the start, and a gap if the last run did not note its stop. Returns the highest mark of that run.
    pub fn begin(&mut self, now: u64) -> u64 {
        let newest = self.files.iter().rfind(|file| file.bytes > 0).cloned();
        let mut archive = Archive::new(self.dir.clone(), newest.iter().cloned().collect(), 0, Vec::new());
        let (mut position, mut last, mut last_mark) = (archive.start(0), None, 0);
        while let Some(block) = archive.next(&mut position) {
            (last, last_mark) = (Some(block), last_mark.max(block.header.marks.last).max(block.header.delivered.last));
        }
        let events = last.filter(|block| block.header.owner == Owner::Broker).map(|block| archive.events(&block));
        if let Some(newest) = newest
            && !events.unwrap_or_default().iter().any(|it| it.event == EventKind::Stopped)
        {
            let since = last.map_or(newest.modified, |block| block.header.times.last).min(now);
            self.note_gap(Event::gap(
                since,
                now,
                None,
                "the broker was killed or lost power, and its last records with it",
            ));
        }
        self.add_event(&Event::new(now, EventKind::Started), last_mark);
        self.write(now);
        last_mark
    }

    pub fn end(&mut self, now: u64, last_mark: u64) {
        self.add_event(&Event::new(now, EventKind::Stopped), last_mark);
        self.write(now);
        if let Some(Err(error)) = self.open.take().map(|(file, _)| file.sync_data()) {
            warn!(%error, "cannot sync the history");
        }
        // Requests that are under way keep this writer alive for a while.
        self.has_ended = true;
        if let Err(error) = self.folder.unlock() {
            warn!(%error, "cannot unlock the history");
        }
    }

    /// The block carries the highest mark so far, so that a start finds that in the newest file.
    fn add_event(&mut self, event: &Event, last_mark: u64) {
        self.pending.1.add(event.time);
        event_block(event, last_mark, &mut self.packer, &mut self.pending.0);
    }

    pub fn note_gap(&mut self, gap: Event) {
        self.stats.gaps += u64::from(self.gap.is_none());
        self.stats.missed += gap.messages.unwrap_or(0);
        if self.gap.is_none() {
            warn!(reason = gap.reason, "the history has a gap");
        }
        Event::widen(&mut self.gap, gap);
    }

    /// [`Self::write`] has to follow.
    pub fn add(&mut self, batch: &Batch, realms: &Realms, now: u64) {
        let Some(owner) = Owner::of(&batch.realm, realms) else { return };
        if let Owner::Managed(id) = owner
            && !self.managed.contains_key(&id)
        {
            // Without its marker, a realm's past could outlive it.
            if let Err(error) = create(&marker_of(&self.dir, id)) {
                return self.fail(batch.times, batch.messages, &error);
            }
            self.managed.insert(id, Some(Arc::downgrade(&batch.realm)));
        }
        let (blocks, times, messages) = &mut self.pending;
        Header::write(owner, [batch.times, batch.marks, batch.delivered], batch.sections(), &mut self.packer, blocks);
        times.add(batch.times.first);
        times.add(batch.times.last);
        *messages += batch.messages;
        if blocks.len() as u64 >= self.file_bytes().min(WRITE_BYTES as u64) {
            self.write(now);
        }
    }

    fn file_bytes(&self) -> u64 {
        self.settings.max_size.map_or(FILE_BYTES, |size| (size / 8).min(FILE_BYTES))
    }

    /// Writes what is pending, and deletes what is too old or too much.
    pub fn write(&mut self, now: u64) {
        let (mut blocks, times, messages) = std::mem::replace(&mut self.pending, (Vec::new(), Span::EMPTY, 0));
        if self.has_ended {
            return;
        }
        let is_spent = |begun: u64| {
            now.abs_diff(begun) >= FILE_AGE.min(self.max_age() / 8)
                || self.files.back().is_none_or(|file| file.bytes >= self.file_bytes())
        };
        if self.open.as_ref().is_some_and(|&(_, begun)| is_spent(begun)) {
            self.open = None;
        }
        let has_room = self.make_room(blocks.len() as u64, now);
        if let Some(gap) = self.gap.as_ref().filter(|_| has_room) {
            let mut block = Vec::new();
            event_block(gap, 0, &mut self.packer, &mut block);
            blocks.splice(..0, block);
        }
        if blocks.is_empty() {
            return;
        }
        match if has_room { self.append(&blocks, now) } else { Err(ErrorKind::StorageFull.into()) } {
            Ok(()) => {
                (self.gap, self.stats.messages) = (None, self.stats.messages + messages);
                if self.stats.failure.take().is_some() {
                    info!("the history is written again");
                }
            }
            Err(error) if times != Span::EMPTY => self.fail(times, messages, &error),
            Err(_) => {}
        }
        blocks.clear();
        blocks.shrink_to(2 * WRITE_BYTES);
        self.packer.truncate(2 * WRITE_BYTES);
        self.packer.shrink_to(2 * WRITE_BYTES);
        self.pending.0 = blocks;
    }

    fn fail(&mut self, times: Span, messages: u64, error: &io::Error) {
        let reason = match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "the disk was nearly full".into(),
            _ => format!("the history could not be written: {error}"),
        };
        self.note_gap(Event::gap(times.first, times.last, Some(messages), &*reason));
        self.stats.failure = Some(reason);
    }

    fn append(&mut self, blocks: &[u8], now: u64) -> io::Result<()> {
        if self.open.take_if(|(file, _)| file.metadata().is_ok_and(|it| it.nlink() == 0)).is_some() {
            warn!(dir = %self.dir.display(), "the history's newest file has been deleted; another is begun");
        }
        if self.open.is_none() {
            make_folder(&self.dir)?;
            self.open = Some((create(&path_of(&self.dir, self.last_number + 1))?, now));
            self.last_number += 1;
            self.files.push_back(FileFacts { number: self.last_number, bytes: 0, modified: now });
        }
        let (Some((file, _)), Some(facts)) = (&self.open, self.files.back_mut()) else { unreachable!("it is open") };
        file.write_all_at(blocks, facts.bytes).inspect_err(|_| _ = file.set_len(facts.bytes))?;
        (facts.bytes, facts.modified) = (facts.bytes + blocks.len() as u64, now);
        self.stats.bytes += blocks.len() as u64;
        Ok(())
    }

    /// Says whether the disk can take `more`. Only for the store's sake does the history give up what it has.
    fn make_room(&mut self, more: u64, now: u64) -> bool {
        let max_age = self.max_age();
        loop {
            let is_short = rustix::fs::fstatvfs(&self.folder).is_ok_and(|disk| {
                let (free, total) =
                    (disk.f_bavail.saturating_mul(disk.f_frsize), disk.f_blocks.saturating_mul(disk.f_frsize));
                free < (total / 8 * 3).min(MOST_RESERVE) + more && total > 0
            });
            let has_to_go = |oldest: &mut FileFacts| {
                oldest.modified.saturating_add(max_age) < now
                    || self.settings.max_size.is_some_and(|most| self.stats.bytes + more > most)
                    || (is_short && self.shares_disk_with_store)
            };
            let Some(oldest) = self.files.pop_front_if(has_to_go) else { return !is_short };
            self.open.take_if(|_| self.files.is_empty());
            self.stats.bytes -= oldest.bytes;
            let path = path_of(&self.dir, oldest.number);
            match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    warn!(file = %path.display(), %error, "cannot delete")
                }
                _ if is_short => {
                    warn!(file = %path.display(), "deleted the oldest history, to leave the disk to the store")
                }
                _ => {}
            }
        }
    }
}

fn event_block(event: &Event, last_mark: u64, packer: &mut Vec<u8>, out: &mut Vec<u8>) {
    let mut line = Vec::new();
    event.write_line(&mut line);
    let spans = [Span::of(event), Span { first: u64::MAX, last: last_mark }, Span::EMPTY];
    Header::write(Owner::Broker, spans, [&[], &[], &[], &line, &[]], packer, out);
}
