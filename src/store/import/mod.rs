//! Fills an empty store from a mosquitto.db, or from a backup.
//!
//! The new store is made in a folder of its own, and one rename puts it in place. So an import that fails or is
//! interrupted leaves nothing, and can simply begin again. The file that it reads is never written.

mod database;
mod record;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use tracing::{info, warn};

use self::database::{Database, MAGIC, ReadError};
use self::writer::LeftOut;
use super::checkpoint::Checkpoint;
use super::disk::folder::{CHECKPOINT, Folder};
use super::engine;
use super::error::{OpenError, StoreError};
use super::format::{SessionRow, Table, split_key};
use super::recover::Found;
use super::space::usable_size;
use crate::config::StoreFolder;
use crate::shard::Settings;
use crate::time::Time;

const BACKUP_MAGIC: &[u8] = b"redb\x1A\n\xA9\r\n";
const SQLITE_MAGIC: &[u8] = b"SQLite format 3";

/// What an import has put into the store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Imported {
    /// The store's folder. It is empty for a cluster.
    pub dir: PathBuf,
    /// The name of the cluster, if it went into one.
    pub cluster: Option<String>,
    /// Durable sessions.
    pub sessions: u64,
    /// Their subscriptions.
    pub subscriptions: u64,
    /// The messages in their queues. One that is in two queues counts twice.
    pub queued: u64,
    /// Retained messages.
    pub retained: u64,
    /// What the file held besides, each kind with its number: `expired sessions: 2`.
    pub left_out: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ImportError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("nothing was imported from {}: {cause}", file.display())]
    Failed { file: PathBuf, cause: Failure },
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("cannot read it: {0}\n  check the path, and that this user may read the file")]
    Unreadable(io::Error),
    #[error("it is empty\n  restore a copy of it")]
    Empty,
    #[error(
        "it is neither a mosquitto.db nor a backup of this broker, or its first bytes are damaged\n  \
         check the path, and unpack the file if it is compressed"
    )]
    Unknown,
    #[error(
        "it is an SQLite database, as Mosquitto's persist-sqlite plugin writes\n  only a mosquitto.db can be imported"
    )]
    Sqlite,
    #[error(transparent)]
    Mosquitto(#[from] ReadError),
    #[error("the backup is damaged: {0}\n  import an earlier one")]
    DamagedBackup(String),
    #[error("the backup was made by a newer release\n  import it with that release")]
    NewerBackup,
    #[error(
        "it was copied from a broker that was running or had crashed, and is not whole without its store.log\n  \
         copy both files into persistence.dir, or make a backup with `rusquitto ctl backup`"
    )]
    NeedsLog,
    #[error("persistence is off\n  turn it on in the settings, or with --set persistence.enabled=true")]
    PersistenceOff,
    #[error(
        "the store in {} is not empty\n  move that folder away, or choose another with --set persistence.dir=DIR",
        .0.display()
    )]
    NotEmpty(PathBuf),
    #[error("it takes {} in the store, which would be full\n  raise persistence.max_size", ByteSize(*.0))]
    TooLarge(u64),
    #[error("cannot write the store: {0}\n  this user must be able to write to persistence.dir, on a disk with room")]
    Write(#[from] StoreError),
}

/// Whether this start has no store yet, and is to take one from `persistence.import`.
pub(crate) fn awaits_import(folder: &StoreFolder) -> bool {
    folder.enabled && folder.import.is_some() && fs::exists(folder.dir.join(CHECKPOINT)).is_ok_and(|exists| !exists)
}

/// Follows `persistence.import`. A store that exists is left alone even if it is empty by now, or what has been
/// delivered and deleted since the import would come back.
pub(crate) fn import_at_first_start(settings: &Settings, now: Time) -> Result<(), ImportError> {
    let folder = &settings.config.startup.persistence;
    let Some(file) = folder.import.as_deref().filter(|_| folder.enabled) else { return Ok(()) };
    if !awaits_import(folder) {
        warn_if_newer(file, &folder.dir);
        return Ok(());
    }
    match import(file, settings, now) {
        Ok(Imported { sessions, subscriptions, queued, retained, left_out, .. }) => {
            let left_out = Some(left_out.join(", ")).filter(|text| !text.is_empty());
            info!(file = %file.display(), sessions, subscriptions, queued, retained, left_out, "imported");
        }
        // Mosquitto starts empty in both cases.
        Err(ImportError::Failed { cause: Failure::Unreadable(error), .. })
            if error.kind() == io::ErrorKind::NotFound =>
        {
            info!(file = %file.display(), "nothing to import: there is no such file");
        }
        Err(ImportError::Failed { cause: Failure::Empty, .. }) => {
            warn!(file = %file.display(), "nothing to import: the file is empty");
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Somebody has gone back to Mosquitto, and now returns to a store that is out of date.
fn warn_if_newer(file: &Path, dir: &Path) {
    let changed = |path: &Path| path.metadata().ok().filter(|it| it.len() > 0)?.modified().ok();
    if changed(file).zip(changed(&dir.join(CHECKPOINT))).is_some_and(|(theirs, ours)| theirs > ours) {
        warn!(
            "{} is newer than the store, but only a first start imports it; \
             to import it again, stop the broker and move {} away",
            file.display(),
            dir.display()
        );
    }
}

/// The store that `settings` name has to be missing or empty, and no broker may be using it.
pub(crate) fn import(file: &Path, settings: &Settings, now: Time) -> Result<Imported, ImportError> {
    let StoreFolder { enabled, dir, .. } = &settings.config.startup.persistence;
    if !enabled {
        return Err(ImportError::Failed { file: file.into(), cause: Failure::PersistenceOff });
    }
    import_into(dir, file, settings, now)
}

pub(crate) fn import_into(dir: &Path, file: &Path, settings: &Settings, now: Time) -> Result<Imported, ImportError> {
    let failed = |cause| ImportError::Failed { file: file.into(), cause };
    let source = Source::open(file).map_err(failed)?;
    let folder = Folder::lock(dir, now.wall / 1000)?;
    let is_empty = || survey(&folder).is_ok_and(|it| it.realms == 0);
    if fs::exists(dir.join(CHECKPOINT)).unwrap_or(true) && !is_empty() {
        return Err(failed(Failure::NotEmpty(dir.into())));
    }
    let outcome = fill(&folder, source, settings, now);
    folder.discard_draft();
    outcome.map(|imported| Imported { dir: dir.into(), ..imported }).map_err(failed)
}

enum Source {
    /// The whole file. Mosquitto held all of that in memory too.
    Mosquitto(Vec<u8>),
    /// The first bytes, and the file after them, which may be a pipe.
    Backup(Vec<u8>, File),
}

impl Source {
    fn open(path: &Path) -> Result<Self, Failure> {
        let (mut file, mut bytes) = (File::open(path).map_err(Failure::Unreadable)?, Vec::new());
        (&file).take(MAGIC.len() as u64).read_to_end(&mut bytes).map_err(Failure::Unreadable)?;
        match &bytes[..] {
            [] => Err(Failure::Empty),
            SQLITE_MAGIC => Err(Failure::Sqlite),
            start if start.starts_with(BACKUP_MAGIC) => Ok(Self::Backup(bytes, file)),
            start if MAGIC.starts_with(start) => {
                file.read_to_end(&mut bytes).map_err(Failure::Unreadable)?;
                Ok(Self::Mosquitto(bytes))
            }
            _ => Err(Failure::Unknown),
        }
    }
}

fn fill(folder: &Folder, source: Source, settings: &Settings, now: Time) -> Result<Imported, Failure> {
    let (draft, left_out) = match source {
        Source::Mosquitto(bytes) => {
            let (database, draft) = (Database::read(&bytes)?, folder.draft()?);
            // Nothing is committed through the log, so the shortest will do.
            let files = Arc::new(draft.files(Some(0), Checkpoint::create)?);
            (draft, writer::write(&database, files, settings, now)?)
        }
        Source::Backup(start, rest) => {
            let draft = folder.draft()?;
            draft.copy_checkpoint_from(&mut start.as_slice().chain(rest))?;
            match Found::read(Arc::new(draft.files(None, Checkpoint::create)?), true, now) {
                Ok(_) => (draft, LeftOut::default()),
                Err(StoreError::Damaged(cause)) => return Err(Failure::DamagedBackup(cause)),
                Err(StoreError::Newer) => return Err(Failure::NewerBackup),
                Err(error) => return Err(error.into()),
            }
        }
    };
    let survey = survey(&draft)?;
    if survey.needs_log {
        return Err(Failure::NeedsLog);
    }
    if survey.used > usable_size(settings.config.persistence.max_size) {
        return Err(Failure::TooLarge(survey.used));
    }
    folder.adopt(&draft)?;
    let kinds = [
        ("expired sessions", left_out.expired_sessions),
        ("expired messages", left_out.expired_messages),
        ("messages queued at QoS 0", left_out.queued_at_qos_0),
        ("topics and filters of too many levels", left_out.too_deep),
    ];
    let left_out = kinds.iter().filter(|(_, count)| *count > 0).map(|(kind, count)| format!("{kind}: {count}"));
    Ok(Imported { left_out: left_out.collect(), ..survey.contents })
}

struct Survey {
    contents: Imported,
    /// Whatever is stored belongs to one.
    realms: u64,
    used: u64,
    needs_log: bool,
}

/// Counts what is in the folder's store, and changes nothing.
fn survey(folder: &Folder) -> Result<Survey, StoreError> {
    let (mut storage, ..) = engine::read(Arc::new(folder.files(None, Checkpoint::create)?), false)?;
    let mut sessions = HashSet::new();
    storage.scan(Table::Sessions, |key, row| {
        sessions.extend((!SessionRow::decode(row)?.ended).then_some(split_key(key)?.0));
        Ok(())
    })?;
    let mut count = |table, counts: &dyn Fn(u64) -> bool| {
        let mut rows = 0;
        storage.scan(table, |key, _| split_key(key).map(|(number, _)| rows += u64::from(counts(number)))).map(|()| rows)
    };
    let subscriptions = count(Table::Subscriptions, &|serial| sessions.contains(&serial))?;
    let (retained, realms) = (count(Table::Retained, &|_| true)?, count(Table::Realms, &|_| true)?);
    let (sessions, queued) = (sessions.len() as u64, storage.queued().messages);
    let contents = Imported { sessions, subscriptions, queued, retained, ..Imported::default() };
    Ok(Survey { contents, realms, used: storage.used(), needs_log: storage.checkpoint().log_position()?.is_some() })
}
