//! From a checkpoint and a log to a working engine.

use std::collections::HashMap;
use std::sync::Arc;

use ahash::RandomState;

use super::record::{Operation, QueueOperation, RecordReader};
use super::{Committer, QueueId, Storage};
use crate::store::checkpoint::{Checkpoint, LogPosition};
use crate::store::disk::Volume;
use crate::store::error::Result;
use crate::store::format::{Table, malformed, split_key};
use crate::store::log::{Log, RingLog, SharedLog};
use crate::store::queue::Queue;

/// How many queues may have pages in memory while the log is read.
const MOST_LOADED: usize = 8192;

pub(super) type Serials = HashMap<u64, QueueId, RandomState>;

/// The log as a start found it.
pub(crate) struct FoundLog {
    volume: Arc<dyn Volume>,
    state: LogState,
}

enum LogState {
    /// The checkpoint is all there is: after a graceful stop, in a backup, and in format 1.
    Unneeded,
    Sound(RingLog),
    /// With the cause. Its records have been applied as far as they go.
    Damaged(String),
    /// A standby has followed it to its end.
    Shared(SharedLog),
}

/// Reads the queues' sizes from the checkpoint, and changes no file. Returns its format too.
pub(super) fn read_checkpoint(volume: &dyn Volume, check_every_page: bool) -> Result<(Storage, Serials, u64)> {
    let (mut rows, version) = Checkpoint::inspect(volume.checkpoint(), check_every_page)?;
    let last_chunk = rows.last_key(Table::Uses)?.map(|key| split_key(&key).map(|(chunk, _)| chunk)).transpose()?;
    let mut queues = Vec::new();
    rows.scan(Table::Queues, |key, row| {
        queues.push(Queue::decode(split_key(key)?.0, row)?);
        Ok(())
    })?;
    let mut storage = Storage::new(rows, last_chunk.map_or(0, |chunk| chunk.saturating_add(1)));
    let serials = Serials::from_iter(queues.into_iter().map(|queue| (queue.serial(), storage.adopt_queue(queue))));
    Ok((storage, serials, version))
}

/// The same, with what the log adds.
pub(crate) fn read(volume: Arc<dyn Volume>, check_every_page: bool) -> Result<(Storage, FoundLog, u64)> {
    let (mut storage, mut serials, version) = read_checkpoint(&*volume, check_every_page)?;
    let state = match storage.checkpoint().log_position()? {
        None => LogState::Unneeded,
        Some(_) if !volume.has_log()? => LogState::Damaged("the log is missing".into()),
        Some(LogPosition { id, position }) => {
            RingLog::read(volume.log()?, id, position, |record| replay(&mut storage, &mut serials, record))?
                .map_or_else(LogState::Damaged, LogState::Sound)
        }
    };
    storage.shed();
    Ok((storage, FoundLog { volume, state }, version))
}

impl FoundLog {
    pub(super) fn shared(volume: Arc<dyn Volume>, log: SharedLog) -> Self {
        Self { volume, state: LogState::Shared(log) }
    }

    /// Opens the files for writing. A new log is whole before one transaction makes the checkpoint name it, and gives
    /// the checkpoint this release's format. So a start that is cut short, or a migration, simply begins again.
    pub fn resume(self, storage: &mut Storage) -> Result<Committer> {
        let volume = self.volume;
        storage.checkpoint().make_writable()?;
        let log = match self.state {
            LogState::Shared(log) => return Ok(Committer::new(volume, Box::new(log))),
            LogState::Sound(log) => log.sync().map(|()| log)?,
            LogState::Unneeded => start_log(&*volume, storage)?,
            LogState::Damaged(cause) => {
                volume.set_log_aside(&cause)?;
                // What the log still gave has to be safe before it is written over.
                storage.freeze(None);
                storage.checkpoint().write()?;
                start_log(&*volume, storage)?
            }
        };
        volume.reserve(log.capacity());
        if volume.allows_threads() {
            storage.checkpoint().spawn_writer()?;
        }
        Ok(Committer::new(volume, Box::new(log)))
    }
}

fn start_log(volume: &dyn Volume, storage: &mut Storage) -> Result<RingLog> {
    let log = RingLog::create(volume.log()?, volume.new_log_id(), volume.log_length()?)?;
    storage.freeze(Some(LogPosition { id: log.id(), position: log.end() }));
    storage.checkpoint().write()?;
    Ok(log)
}

/// Makes a record's changes again. One that does not fit what is there is an error.
pub(crate) fn replay(storage: &mut Storage, serials: &mut Serials, record: &[u8]) -> Result<()> {
    let mut record = RecordReader::new(record);
    while let Some(operation) = record.next_operation()? {
        match operation {
            Operation::PutRow(table, key, row) if !table.belongs_to_engine() => storage.put(table, key, row),
            Operation::RemoveRow(table, key) if !table.belongs_to_engine() => storage.remove(table, key),
            Operation::AddBody { chunk, bytes } if storage.bodies().is_open_or_later(chunk) => {
                storage.add_body_to(chunk, |body| body.extend_from_slice(bytes));
            }
            Operation::HoldBody(body) if storage.bodies().may_exist(body) => storage.hold_body(body),
            Operation::ReleaseBody(body) => storage.release_body(body),
            Operation::Queue(serial, operation) => replay_on_queue(storage, serials, serial, operation)?,
            _ => return Err(malformed()),
        }
        if storage.loaded_queues() > MOST_LOADED {
            storage.shed();
        }
    }
    storage.clear_record();
    storage.free_bodies(false)
}

fn replay_on_queue(storage: &mut Storage, serials: &mut Serials, serial: u64, operation: QueueOperation) -> Result<()> {
    let queue = *serials.entry(serial).or_insert_with(|| storage.create_queue(serial));
    let mut fits = true;
    match operation {
        QueueOperation::Push(part, entry) if storage.bodies().may_exist(entry.body) => storage.push(queue, part, entry),
        QueueOperation::Push(..) => fits = false,
        QueueOperation::Remove(part, position) => fits = storage.remove_entry(queue, part, position)?.is_some(),
        QueueOperation::StartFlight(position) => fits = storage.start_flight(queue, position)?.is_some(),
        QueueOperation::SetStage(position, stage) => fits = storage.set_stage(queue, position, stage)?,
        QueueOperation::SetReceipt(packet_id, held) => storage.set_receipt(queue, packet_id, held),
        QueueOperation::Delete => {
            storage.delete_queue(queue);
            serials.remove(&serial);
        }
    }
    if fits { Ok(()) } else { Err(malformed()) }
}
