//! Rows, queues and bodies. Every change to them is logged here.

use std::mem;

use slab::Slab;

use super::record::RecordWriter;
use crate::delivery::QueueSize;
use crate::message::{Content, Message, Stage};
use crate::realm::RealmId;
use crate::store::checkpoint::{Checkpoint, LogPosition, PAGE_BYTES};
use crate::store::clock::Clock;
use crate::store::error::Result;
use crate::store::format::{BodyRef, Table, put_message, split_key};
use crate::store::queue::{Bodies, Entry, Part, Queue};

/// A queue, from its making or the start until it is deleted. On disk its serial names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueId(u32);

struct QueueSlot {
    queue: Queue,
    /// Whether it is on the list of that name.
    changed: bool,
    loaded: bool,
}

pub(crate) struct Storage {
    rows: Checkpoint,
    bodies: Bodies,
    queues: Slab<QueueSlot>,
    /// The queues that differ from their rows, and those that may have pages in memory that nobody needs.
    changed: Vec<QueueId>,
    loaded: Vec<QueueId>,
    queued: QueueSize,
    record: RecordWriter,
    /// Since the last checkpoint began. A start has to make them again.
    operations: u64,
}

impl Storage {
    pub(super) fn new(rows: Checkpoint, next_chunk: u64) -> Self {
        let (queues, changed, loaded, queued, record) = Default::default();
        Self { rows, bodies: Bodies::new(next_chunk), queues, changed, loaded, queued, record, operations: 0 }
    }

    /// An estimate of the space that it all takes in the checkpoint. Other rows than those of queues and bodies count
    /// from when they are there.
    pub fn used(&self) -> u64 {
        self.rows.used() + self.bodies.open_bytes()
    }

    /// The space for the bodies that a checkpoint is writing, or has failed to write.
    pub fn unwritten(&self) -> u64 {
        self.rows.frozen_cost(Table::Bodies)
    }

    /// Where a queue's waiting entries begin whose bodies no checkpoint holds.
    pub fn first_unwritten(&mut self, id: QueueId) -> Result<u64> {
        let last_key = self.rows.last_key(Table::Bodies)?;
        let last_written = last_key.map(|key| split_key(&key).map(|(chunk, _)| chunk)).transpose()?;
        let (mut low, mut high) = (self.queue(id).head(Part::Waiting), self.queue(id).tail(Part::Waiting));
        while low < high {
            let middle = low.midpoint(high);
            match self.find(id, Part::Waiting, middle)? {
                Some(entry) if Some(entry.body.chunk) <= last_written => low = entry.position + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    /// In all queues.
    pub fn queued(&self) -> QueueSize {
        self.queued
    }

    pub fn get(&mut self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.rows.get(table, key)
    }

    /// Visits a table's rows in the order of their keys. Only for a start.
    pub fn scan(&mut self, table: Table, visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        self.rows.scan(table, visit)
    }

    pub fn put(&mut self, table: Table, key: &[u8], row: &[u8]) {
        debug_assert!(!table.belongs_to_engine());
        self.operations += 1;
        self.record.put_row(table, key, row);
        self.rows.put_copy(table, key, row);
    }

    pub fn remove(&mut self, table: Table, key: &[u8]) {
        debug_assert!(!table.belongs_to_engine());
        self.operations += 1;
        self.record.remove_row(table, key);
        self.rows.remove(table, key.into());
    }

    /// A body lasts while an entry or [`Self::hold_body`] refers to it. It needs its first reference before another
    /// is added.
    #[inline]
    pub fn add_body(&mut self, content: &Content<'_>, clock: &Clock) -> BodyRef {
        let most = 20 + content.topic.len() + content.properties.as_bytes().len() + content.payload.len();
        self.add_body_to(self.bodies.chunk_for(most), |bytes| put_message(bytes, content, clock))
    }

    #[inline]
    pub(super) fn add_body_to(&mut self, chunk: u64, write: impl FnOnce(&mut Vec<u8>)) -> BodyRef {
        let (body, bytes) = self.bodies.add(&mut self.rows, chunk, write);
        self.record.add_body(chunk, bytes);
        body
    }

    /// A reference from a row.
    pub fn hold_body(&mut self, body: BodyRef) {
        self.record.hold_body(body);
        self.bodies.hold(body);
    }

    pub fn release_body(&mut self, body: BodyRef) {
        self.record.release_body(body);
        self.bodies.release(body);
    }

    pub fn read_body(&mut self, body: BodyRef, realm: RealmId, clock: &Clock) -> Result<Message> {
        self.bodies.read(&mut self.rows, body, realm, clock)
    }

    /// No other queue may have this serial. One that has never changed takes nothing on disk.
    pub fn create_queue(&mut self, serial: u64) -> QueueId {
        self.adopt_queue(Queue::new(serial))
    }

    pub(super) fn adopt_queue(&mut self, queue: Queue) -> QueueId {
        self.queued.messages = self.queued.messages.saturating_add(queue.size().messages);
        self.queued.bytes = self.queued.bytes.saturating_add(queue.size().bytes);
        QueueId(self.queues.insert(QueueSlot { queue, changed: false, loaded: false }) as u32)
    }

    /// Every queue with its serial, for its owner to claim after a start.
    pub fn queues(&self) -> impl Iterator<Item = (u64, QueueId)> {
        self.queues.iter().map(|(index, slot)| (slot.queue.serial(), QueueId(index as u32)))
    }

    #[inline]
    pub fn queue(&self, id: QueueId) -> &Queue {
        &self.queues[id.0 as usize].queue
    }

    /// Its entries must have been removed.
    pub fn delete_queue(&mut self, id: QueueId) {
        let queue = self.queues.remove(id.0 as usize).queue;
        self.operations += 1;
        self.record.delete_queue(queue.serial());
        queue.delete(&mut self.rows);
    }

    /// For a queue that has never changed, and so is not on disk.
    pub fn forget_queue(&mut self, id: QueueId) {
        let slot = self.queues.remove(id.0 as usize);
        debug_assert!(!slot.changed);
    }

    /// While a queue has a reader, its entries in flight and the next that wait stay in memory once they are found.
    pub fn set_reader(&mut self, id: QueueId, has_reader: bool) {
        self.queues[id.0 as usize].queue.set_reader(has_reader);
        self.note_loaded(id, Part::Waiting);
    }

    /// Adds an entry at the part's tail, with a reference to its body.
    #[inline]
    pub fn push(&mut self, id: QueueId, part: Part, entry: Entry) {
        self.note_changed(id);
        let queue = &mut self.queues[id.0 as usize].queue;
        self.record.push(queue.serial(), part, &entry);
        self.bodies.hold(entry.body);
        self.queued.add(entry.body.size.into());
        queue.push(&mut self.rows, part, entry);
    }

    /// Has the part's next entry get this position. It is not logged, so only a checkpoint may commit what follows.
    pub fn skip_to(&mut self, id: QueueId, part: Part, position: u64) {
        self.note_changed(id);
        self.queues[id.0 as usize].queue.skip_to(&mut self.rows, part, position);
    }

    /// The part's first entry at or after `from`.
    #[inline]
    pub fn find(&mut self, id: QueueId, part: Part, from: u64) -> Result<Option<&Entry>> {
        self.note_loaded(id, part);
        self.queues[id.0 as usize].queue.find(&mut self.rows, part, from)
    }

    /// Takes an entry out for good, with its reference to its body. One that was just found needs no read.
    #[inline]
    pub fn remove_entry(&mut self, id: QueueId, part: Part, position: u64) -> Result<Option<Entry>> {
        self.note_loaded(id, part);
        let queue = &mut self.queues[id.0 as usize].queue;
        let Some(entry) = queue.remove(&mut self.rows, part, position)? else { return Ok(None) };
        self.record.remove_entry(queue.serial(), part, position);
        self.bodies.release(entry.body);
        self.queued.sub(entry.body.size.into());
        self.note_changed(id);
        Ok(Some(entry))
    }

    /// Moves a waiting entry to the tail of those in flight, as sent by the current feed. Returns its position there.
    pub fn start_flight(&mut self, id: QueueId, position: u64) -> Result<Option<u64>> {
        self.note_loaded(id, Part::Waiting);
        let queue = &mut self.queues[id.0 as usize].queue;
        let Some(entry) = queue.remove(&mut self.rows, Part::Waiting, position)? else { return Ok(None) };
        self.record.start_flight(queue.serial(), position);
        let position = queue.tail(Part::InFlight);
        queue.push(&mut self.rows, Part::InFlight, Entry { stage: Stage::Sent, first_feed: true, ..entry });
        self.note_changed(id);
        Ok(Some(position))
    }

    /// For an entry in flight. Says whether there is one.
    pub fn set_stage(&mut self, id: QueueId, position: u64, stage: Stage) -> Result<bool> {
        self.note_loaded(id, Part::InFlight);
        let queue = &mut self.queues[id.0 as usize].queue;
        let Some(entry) = queue.in_flight_mut(&mut self.rows, position)? else { return Ok(false) };
        (entry.first_feed, entry.stage) = (entry.stage == Stage::Fresh && stage == Stage::Sent, stage);
        self.record.set_stage(queue.serial(), position, stage);
        self.note_changed(id);
        Ok(true)
    }

    /// The queue's reader has gone. What it was the first to be fed from `unsent` on counts as never sent.
    pub fn end_feed(&mut self, id: QueueId, unsent: u64) {
        let entries = self.queues[id.0 as usize].queue.loaded_in_flight();
        let fed_first = entries.filter_map(|entry| mem::take(&mut entry.first_feed).then_some(&*entry));
        let unsent = fed_first.filter(|entry| entry.position >= unsent && entry.stage == Stage::Sent);
        for position in Vec::from_iter(unsent.map(|entry| entry.position)) {
            let outcome = self.set_stage(id, position, Stage::Fresh);
            debug_assert!(matches!(outcome, Ok(true)), "it is in memory");
        }
        self.set_reader(id, false);
    }

    /// Notes or forgets a QoS 2 packet identifier of the queue's own client.
    pub fn set_receipt(&mut self, id: QueueId, packet_id: u16, held: bool) {
        let queue = &mut self.queues[id.0 as usize].queue;
        if queue.set_receipt(packet_id, held) {
            self.record.set_receipt(queue.serial(), packet_id, held);
            self.note_changed(id);
        }
    }

    /// Frees the bodies that have lost their last reference. With `squeeze`, at any cost in writes.
    pub fn free_bodies(&mut self, squeeze: bool) -> Result<()> {
        self.bodies.settle(&mut self.rows, squeeze)
    }

    /// Gives up the pages and bodies in memory that nobody is reading.
    pub fn shed(&mut self) {
        for id in self.loaded.drain(..) {
            if let Some(slot) = self.queues.get_mut(id.0 as usize) {
                slot.loaded = false;
                slot.queue.shed(&mut self.rows);
            }
        }
        self.bodies.forget_unused();
    }

    #[inline]
    fn note_changed(&mut self, id: QueueId) {
        self.operations += 1;
        if !mem::replace(&mut self.queues[id.0 as usize].changed, true) {
            self.changed.push(id);
        }
    }

    #[inline]
    fn note_loaded(&mut self, id: QueueId, part: Part) {
        let slot = &mut self.queues[id.0 as usize];
        if !slot.loaded && slot.queue.may_need_shedding(part) {
            slot.loaded = true;
            self.loaded.push(id);
        }
    }

    /// The changes since the last commit.
    pub(super) fn record(&self) -> &[u8] {
        self.record.bytes()
    }

    pub(super) fn clear_record(&mut self) {
        self.record.clear();
    }

    pub(super) fn operations(&self) -> u64 {
        self.operations
    }

    pub(super) fn loaded_queues(&self) -> usize {
        self.loaded.len()
    }

    /// The bytes of the rows and bodies that the next checkpoint has to write.
    pub(super) fn changed_bytes(&self) -> u64 {
        self.rows.pending_bytes() as u64
    }

    /// The most that it would write to the disk for those and for the queues.
    pub(super) fn checkpoint_cost(&self) -> u64 {
        self.rows.pending_write_cost() + 2 * PAGE_BYTES * self.changed.len() as u64
    }

    /// Seals the open chunk, and goes on from the one with this number.
    pub(super) fn restart_chunks(&mut self, next: u64) {
        debug_assert!(self.bodies.is_settled());
        self.bodies.seal(&mut self.rows);
        self.bodies = Bodies::new(next);
    }

    pub(in crate::store) fn bodies(&self) -> &Bodies {
        &self.bodies
    }

    /// Changes that are made through this are not logged.
    pub(in crate::store) fn checkpoint(&mut self) -> &mut Checkpoint {
        &mut self.rows
    }

    pub(super) fn into_checkpoint(self) -> Checkpoint {
        self.rows
    }

    /// Makes rows of every change, and sets them apart for the checkpoint. Later changes are in the log from `log` on.
    pub(super) fn freeze(&mut self, log: Option<LogPosition>) {
        debug_assert!(self.bodies.is_settled());
        self.bodies.seal(&mut self.rows);
        self.rows.reserve(Table::Queues, self.changed.len());
        self.rows.reserve(Table::Pages, self.changed.len());
        for id in self.changed.drain(..) {
            if let Some(slot) = self.queues.get_mut(id.0 as usize).filter(|slot| slot.changed) {
                slot.changed = false;
                slot.queue.save(&mut self.rows);
            }
        }
        self.rows.freeze(log);
        self.record.clear();
        self.operations = 0;
    }
}
