//! Opens the store in its folder, and starts an empty one where that is damaged.

use std::path::Path;
use std::sync::Arc;

use super::checkpoint::Checkpoint;
use super::disk::Volume;
use super::disk::folder::{CHECKPOINT, Folder};
use super::engine::Standby;
use super::error::{OpenError, StoreError};
use super::format::VERSION;
use super::log::Replication;
use super::recover::{Found, Opened};
use crate::config::StoreFolder;
use crate::mesh::store::Recovered;
use crate::realm::Realms;
use crate::time::Time;

/// Locks the folder and reads all but the queues. The folder and the files are made if they are missing.
pub(crate) fn open(
    settings: &StoreFolder,
    max_size: Option<u64>,
    realms: &Realms,
    now: Time,
) -> Result<(Opened, Recovered), OpenError> {
    let (folder, path) = (Folder::lock(&settings.dir, now.wall / 1000)?, settings.dir.join(CHECKPOINT));
    let read = || {
        let files = folder.files(max_size, Checkpoint::create)?;
        let check_every_page = files.need_check()?;
        Found::read(Arc::new(files), check_every_page, now)
    };
    folder.suspect_on_panic();
    let found = read().or_else(|error| {
        let StoreError::Damaged(cause) = error else { return Err(error) };
        let aside = folder.move_aside()?;
        tracing::error!(
            cause,
            moved_to = %aside.display(),
            "THE STORE IS DAMAGED: starting with an empty one, without its sessions, queues and retained messages; \
             to go back to a backup, stop the broker and copy it to {}",
            path.display()
        );
        read()
    });
    let opened = found.and_then(|found| found.restore(realms)).map_err(|cause| match cause {
        StoreError::Newer => OpenError::Newer(path),
        cause => OpenError::Unusable { path, cause },
    })?;
    folder.note_checked();
    Ok(opened)
}

/// Locks the folder of a node's copy of a cluster's store. Says too whether every page of it should be checked.
pub(crate) fn open_copy(dir: &Path, now: Time) -> Result<(Arc<dyn Volume>, bool), OpenError> {
    let folder = Folder::lock(dir, now.wall / 1000)?;
    let unusable = |cause| OpenError::Unusable { path: dir.join(CHECKPOINT), cause };
    let files = folder.files(None, Checkpoint::create).map_err(unusable)?;
    let check_every_page = files.need_check().unwrap_or(true);
    folder.suspect_on_panic();
    folder.note_checked();
    Ok((Arc::new(files), check_every_page))
}

/// Makes a store of a standby that has passed its own fence.
pub(crate) fn take_over(
    standby: Standby,
    replication: Box<dyn Replication>,
    realms: &Realms,
    now: Time,
) -> Result<(Opened, Recovered), StoreError> {
    let (storage, log) = standby.promote(replication)?;
    Found::of(storage, log, VERSION, now)?.restore(realms)
}

/// As [`open`], but a damaged checkpoint is an error.
#[cfg(test)]
pub(crate) fn open_disk(disk: &super::Disk, realms: &Realms, now: Time) -> Result<(Opened, Recovered), StoreError> {
    let volume = disk.volume();
    if volume.checkpoint().len()? == 0 {
        Checkpoint::create(volume.checkpoint())?;
    }
    Found::read(volume, false, now)?.restore(realms)
}
