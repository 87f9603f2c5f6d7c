//! A copy of the store as of one moment, written on another thread while the store goes on.

use std::fs::File;
use std::sync::Arc;

use redb::backends::FileBackend;
use redb::{Database, ReadTransaction, ReadableTable};

use super::changes::Changes;
use super::{LOG_KEY, VERSION_KEY, open_table};
use crate::store::error::Result;
use crate::store::format::Table;

/// The copy is committed in pieces of about this size, which bounds its memory.
const PIECE_BYTES: usize = 8 << 20;

/// While one exists the store cannot reuse the space that it frees, so write it promptly.
pub(crate) struct Backup {
    pub(super) snapshot: ReadTransaction,
    pub(super) changes: Arc<Changes>,
    /// The end of the log at that moment.
    pub position: u64,
}

impl Backup {
    /// Writes and syncs a checkpoint that needs no log. `file` must be empty, and open for reading and writing.
    pub(crate) fn write_to(self, file: File) -> Result<()> {
        let copy = Database::builder().set_cache_size(PIECE_BYTES).create_with_backend(FileBackend::new(file))?;
        for table in Table::ALL {
            let Some(source) = open_table(&self.snapshot, table)? else { continue };
            let mut rows = source.iter()?.peekable();
            while rows.peek().is_some() {
                let transaction = copy.begin_write()?;
                let (mut target, mut bytes) = (transaction.open_table(table.definition())?, 0);
                while let Some((key, row)) = rows.next_if(|_| bytes < PIECE_BYTES).transpose()? {
                    // The version comes last, with the changes, so that a copy that was cut short is no store.
                    if (table, key.value()) != (Table::Meta, VERSION_KEY) {
                        bytes += key.value().len() + row.value().len();
                        target.insert(key.value(), row.value())?;
                    }
                }
                drop(target);
                transaction.commit()?;
            }
        }
        let transaction = copy.begin_write()?;
        self.changes.write(&transaction)?;
        transaction.open_table(Table::Meta.definition())?.remove(LOG_KEY)?;
        transaction.commit()?;
        Ok(copy.close()?)
    }
}
