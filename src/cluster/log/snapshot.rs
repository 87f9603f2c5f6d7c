//! Backups of the store in a stream of their own, which let the log be cut short.
//!
//! Their positions in the log never fall from one entry to the next. The log is purged only after all that comes before
//! a whole snapshot has been. So if the log lacks its start, the first snapshot is whole and makes up for that.

use std::fs::File;
use std::io::{self, Read, Seek};

use super::append::{Author, append};
use super::entry::{Entry, LogError, PART_BYTES};
use crate::cluster::engine::Stream;
use crate::cluster::lease::Lease;
use crate::cluster::records::{FormatError, Incarnation};
use crate::store::{Backup, StoreError, StoreFile};

/// Puts a snapshot in place of the log before it. `scratch` is an empty file. `wait` gives the standbys time to pass
/// a position, since one that has not has to load the snapshot.
pub(crate) fn compact<S: Stream>(
    (log, snapshots): (&mut S, &mut S),
    (incarnation, lease): (Incarnation, &Lease),
    (backup, mut scratch): (Backup, File),
    wait: impl FnOnce(u64),
) -> Result<(), LogError> {
    let position = backup.position;
    backup.write_to(scratch.try_clone().map_err(StoreError::Io)?)?;
    scratch.rewind().map_err(StoreError::Io)?;
    let first = upload(snapshots, Author { incarnation, lease }, position, &mut scratch)?;
    snapshots.purge_before(first)?;
    wait(position);
    // The last entry stays, so that a reader can tell a gap from the end.
    Ok(log.purge_before(position)?)
}

/// Returns where the snapshot begins.
pub(super) fn upload(
    snapshots: &mut impl Stream,
    author: Author<'_>,
    position: u64,
    backup: &mut impl Read,
) -> Result<u64, LogError> {
    let (before, _) = snapshots.extent()?;
    if let Some(last) = snapshots.read_from_leader(before.max(1))?
        && !matches!(Entry::decode(&last.bytes)?.1, Entry::Snapshot { position: theirs, .. } if theirs <= position)
    {
        return Err(LogError::Fenced);
    }
    let (mut last, mut offset, mut part) = (before, 0, Vec::new());
    loop {
        part.clear();
        backup.take(PART_BYTES as u64).read_to_end(&mut part).map_err(StoreError::Io)?;
        let bytes = if part.is_empty() { Vec::new() } else { lz4_flex::block::compress(&part) };
        last = append(snapshots, author, last, Entry::Snapshot { position, offset, bytes: &bytes })?;
        if part.is_empty() {
            return Ok(before + 1);
        }
        offset += part.len() as u64;
    }
}

/// Writes out the first snapshot at or after `from`, and returns its position in the log. `None` if it is not whole,
/// as when a newer one has just taken its place.
pub(super) fn download(snapshots: &mut impl Stream, from: u64, file: &dyn StoreFile) -> Result<Option<u64>, LogError> {
    let (mut next, mut written, mut part, mut identity) = (from, 0, vec![0; PART_BYTES], None);
    loop {
        // A replica that is behind may still have a snapshot that the log no longer goes on from.
        let mut entries = if written == 0 { Vec::new() } else { snapshots.read(next)? };
        if entries.is_empty() {
            let Some(entry) = snapshots.read_from_leader(next)? else { return Ok(None) };
            entries.push(entry);
        }
        for entry in entries {
            let (writer, Entry::Snapshot { position, offset, bytes }) = Entry::decode(&entry.bytes)? else {
                return Err(FormatError::Malformed.into());
            };
            if offset != written || *identity.get_or_insert((writer, position)) != (writer, position) {
                return Ok(None);
            } else if bytes.is_empty() {
                return Ok(Some(position));
            }
            let length = lz4_flex::block::decompress_into(bytes, &mut part).map_err(|_| FormatError::Malformed)?;
            write_out(file, offset, &part[..length]).map_err(StoreError::Io)?;
            (next, written) = (entry.number + 1, written + length as u64);
        }
    }
}

/// A backup is as sparse as a store.
fn write_out(file: &dyn StoreFile, offset: u64, bytes: &[u8]) -> io::Result<()> {
    if bytes.iter().all(|&byte| byte == 0) {
        file.set_len(offset + bytes.len() as u64)
    } else {
        file.write(offset, bytes)
    }
}
