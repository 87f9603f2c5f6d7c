//! The bodies of messages: each stored once, many to a row, with a count of the references to it.

use std::collections::BTreeMap;

use crate::message::Message;
use crate::realm::RealmId;
use crate::store::checkpoint::{Checkpoint, cost};
use crate::store::clock::Clock;
use crate::store::error::Result;
use crate::store::format::{BodyRef, Put, Reader, Table, key, malformed};

/// With redb's own header this fills four pages. A larger body has a chunk to itself.
const CHUNK_BYTES: usize = (16 << 10) - 64;
/// The most that a body's length takes, in a chunk that holds several.
const LENGTH_BYTES: usize = 2;

/// A row of `uses`, which changes far more often than its chunk.
#[derive(Default)]
pub(crate) struct RefCounts {
    /// The bytes of the bodies in the chunk, and of those among them that are still used.
    stored: u64,
    live: u64,
    counts: Vec<u32>,
}

impl RefCounts {
    pub fn encode(&self) -> Vec<u8> {
        let mut row = Vec::with_capacity(8 + self.counts.len());
        row.number(self.stored).number(self.live);
        for &count in &self.counts {
            row.number(count);
        }
        row
    }

    pub fn decode(row: &[u8]) -> Result<Self> {
        let mut row = Reader(row);
        let (stored, live) = (row.number::<u32>()?.into(), row.number()?);
        let mut counts = Vec::with_capacity(row.0.len());
        while !row.0.is_empty() {
            counts.push(row.number()?);
        }
        Ok(Self { stored, live, counts })
    }

    /// About what this row and its chunk take in the checkpoint.
    fn cost(&self) -> i64 {
        (cost(10 + self.stored as usize + self.counts.len()) + cost(12 + self.counts.len())) as i64
    }
}

#[derive(Default)]
pub(crate) struct Chunk {
    ends: Vec<u32>,
    bytes: Vec<u8>,
}

impl Chunk {
    pub fn body(&self, index: usize) -> Result<&[u8]> {
        let end = *self.ends.get(index).ok_or_else(malformed)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.bytes.get(start as usize..end as usize).ok_or_else(malformed)
    }

    /// The row, in which the bodies that nothing uses are empty.
    fn encode(&self, uses: &RefCounts) -> Result<Vec<u8>> {
        let body = |(index, &count)| if count > 0 { self.body(index) } else { Ok(&[][..]) };
        let mut row =
            Vec::with_capacity(8 + LENGTH_BYTES * uses.counts.len() + self.bytes.len().min(uses.live as usize));
        row.number(uses.counts.len() as u64);
        for body in uses.counts.iter().enumerate().map(body) {
            row.number(body?.len() as u64);
        }
        for body in uses.counts.iter().enumerate().map(body) {
            row.extend_from_slice(body?);
        }
        Ok(row)
    }

    fn load(rows: &mut Checkpoint, number: u64) -> Result<Self> {
        Self::decode(rows.require(Table::Bodies, &key(number, &[]))?)
    }

    pub fn decode(mut bytes: Vec<u8>) -> Result<Self> {
        let (mut row, mut ends, mut end) = (Reader(&bytes), Vec::new(), 0u32);
        for _ in 0..row.number::<u16>()? {
            end = end.saturating_add(row.number()?);
            ends.push(end);
        }
        bytes.drain(..bytes.len() - row.0.len());
        Ok(Self { ends, bytes })
    }
}

pub(crate) struct Bodies {
    /// The chunk that is being filled, which has no rows yet.
    number: u64,
    open: Chunk,
    uses: RefCounts,
    last_read: Option<(u64, Chunk)>,
    /// By chunk, the large bodies that have been read and are still under way, so that all who wait share one copy.
    shared: BTreeMap<u64, Message>,
    /// Changes to the counts of sealed chunks, which take a read to make: a body, and how many references.
    held: Vec<(BodyRef, u32)>,
    released: Vec<(BodyRef, u32)>,
}

impl Bodies {
    pub fn new(next_chunk: u64) -> Self {
        let (open, uses, last_read, shared, held, released) = Default::default();
        Self { number: next_chunk, open, uses, last_read, shared, held, released }
    }

    /// No chunk that has rows has this number, or a later one.
    pub fn open_chunk(&self) -> u64 {
        self.number
    }

    /// The bytes in use that the checkpoint has not been handed.
    pub fn open_bytes(&self) -> u64 {
        self.uses.live
    }

    /// The chunk for a body of at most `size` bytes.
    #[inline]
    pub fn chunk_for(&self, size: usize) -> u64 {
        let is_full = self.open.bytes.len() + LENGTH_BYTES * self.open.ends.len() + size > CHUNK_BYTES;
        self.number + u64::from(is_full && !self.open.ends.is_empty())
    }

    /// Whether a body can go to this chunk.
    pub fn is_open_or_later(&self, chunk: u64) -> bool {
        (chunk > self.number && chunk < u64::MAX / 2) || (chunk == self.number && self.open.ends.len() < CHUNK_BYTES)
    }

    /// Adds the body that `write` appends, and returns its bytes too. The caller must [`Self::hold`] it before it
    /// adds another, or it may be gone.
    #[inline]
    pub fn add(&mut self, rows: &mut Checkpoint, chunk: u64, write: impl FnOnce(&mut Vec<u8>)) -> (BodyRef, &[u8]) {
        debug_assert!(self.is_open_or_later(chunk));
        if chunk != self.number {
            self.seal(rows);
            self.number = chunk;
        }
        let (start, index) = (self.open.bytes.len(), self.open.ends.len() as u16);
        write(&mut self.open.bytes);
        self.open.ends.push(self.open.bytes.len() as u32);
        self.uses.counts.push(0);
        let bytes = &self.open.bytes[start..];
        (BodyRef { chunk, index, size: bytes.len() as u32 }, bytes)
    }

    /// Whether it can be a body that was added. Only a read would tell for certain.
    pub fn may_exist(&self, body: BodyRef) -> bool {
        let is_open = || self.open.body(body.index.into()).is_ok_and(|bytes| bytes.len() == body.size as usize);
        body.chunk < self.number || (body.chunk == self.number && is_open())
    }

    /// One more reference to a body that was just added, or that has another.
    #[inline]
    pub fn hold(&mut self, body: BodyRef) {
        debug_assert!(self.may_exist(body));
        if body.chunk != self.number {
            return note(&mut self.held, body);
        }
        let count = &mut self.uses.counts[usize::from(body.index)];
        self.uses.live += if *count == 0 { body.size.into() } else { 0 };
        *count += 1;
    }

    #[inline]
    pub fn release(&mut self, body: BodyRef) {
        let count = self.uses.counts.get_mut(usize::from(body.index));
        match count.filter(|count| body.chunk == self.number && **count > 0) {
            Some(count) => {
                *count -= 1;
                self.uses.live = self.uses.live.saturating_sub(if *count == 0 { body.size.into() } else { 0 });
            }
            None => note(&mut self.released, body),
        }
    }

    pub fn read(&mut self, rows: &mut Checkpoint, body: BodyRef, realm: RealmId, clock: &Clock) -> Result<Message> {
        if body.size as usize <= CHUNK_BYTES {
            return self.read_copy(rows, body, realm, clock);
        }
        if !self.shared.contains_key(&body.chunk) {
            let message = self.read_copy(rows, body, realm, clock)?;
            self.shared.insert(body.chunk, message);
            self.last_read = None;
        }
        Ok(self.shared[&body.chunk].clone())
    }

    /// Forgets the large bodies that are no longer under way.
    pub fn forget_unused(&mut self) {
        self.shared.retain(|_, message| message.is_shared());
    }

    #[cfg(test)]
    pub fn in_memory(&self) -> usize {
        self.shared.len()
    }

    fn read_copy(&mut self, rows: &mut Checkpoint, body: BodyRef, realm: RealmId, clock: &Clock) -> Result<Message> {
        let chunk = match &mut self.last_read {
            _ if body.chunk == self.number => &self.open,
            Some((number, chunk)) if *number == body.chunk => chunk,
            last => &last.insert((body.chunk, Chunk::load(rows, body.chunk)?)).1,
        };
        Reader(chunk.body(body.index.into())?).message(realm, clock)
    }

    pub fn is_settled(&self) -> bool {
        self.held.is_empty() && self.released.is_empty()
    }

    /// Brings the counts of sealed chunks up to date. A chunk is written again without the bodies that nothing uses
    /// once they are three quarters of it, or with `squeeze` as soon as there is one. After an error it can be called
    /// again.
    pub fn settle(&mut self, rows: &mut Checkpoint, squeeze: bool) -> Result<()> {
        for_each_chunk(&mut self.held, |number, held| {
            let mut uses = RefCounts::decode(&rows.require(Table::Uses, &key(number, &[]))?)?;
            for (body, more) in held {
                let count = uses.counts.get_mut(usize::from(body.index)).filter(|count| **count > 0);
                *count.ok_or_else(malformed)? += more;
            }
            rows.put(Table::Uses, key(number, &[]), uses.encode());
            Ok(())
        })?;
        for_each_chunk(&mut self.released, |number, released| release_in(rows, number, released, squeeze))
    }

    /// Hands the open chunk to `rows`.
    pub fn seal(&mut self, rows: &mut Checkpoint) {
        if self.open.ends.is_empty() {
            return;
        }
        if self.uses.live > 0 {
            self.uses.stored = self.uses.live;
            let row = self.open.encode(&self.uses).expect("it has a count for each body");
            rows.put(Table::Bodies, key(self.number, &[]), row);
            rows.put(Table::Uses, key(self.number, &[]), self.uses.encode());
            rows.note_growth(self.uses.cost());
        }
        self.uses.live = 0;
        self.uses.counts.clear();
        self.open.ends.clear();
        self.open.bytes.clear();
        self.open.bytes.shrink_to(2 * CHUNK_BYTES);
        self.number += 1;
    }
}

#[inline]
fn note(changes: &mut Vec<(BodyRef, u32)>, body: BodyRef) {
    match changes.last_mut() {
        Some((last, count)) if *last == body => *count += 1,
        _ => changes.push((body, 1)),
    }
}

/// Takes each chunk's changes off the list once `apply` has made them.
fn for_each_chunk(
    changes: &mut Vec<(BodyRef, u32)>,
    mut apply: impl FnMut(u64, &[(BodyRef, u32)]) -> Result<()>,
) -> Result<()> {
    changes.sort_unstable_by_key(|(body, _)| body.chunk);
    while let Some(&(BodyRef { chunk, .. }, _)) = changes.last() {
        let from = changes.partition_point(|(body, _)| body.chunk < chunk);
        apply(chunk, &changes[from..])?;
        changes.truncate(from);
    }
    Ok(())
}

/// Reads all that it needs before it changes anything.
fn release_in(rows: &mut Checkpoint, number: u64, released: &[(BodyRef, u32)], squeeze: bool) -> Result<()> {
    let key = key(number, &[]);
    let mut uses = RefCounts::decode(&rows.require(Table::Uses, &key)?)?;
    let (cost, mut freed) = (uses.cost(), 0);
    for &(body, fewer) in released {
        let count = uses.counts.get_mut(usize::from(body.index)).ok_or_else(malformed)?;
        *count = count.checked_sub(fewer).ok_or_else(malformed)?;
        freed += if *count == 0 { body.size.into() } else { 0 };
    }
    uses.live = uses.live.saturating_sub(freed);
    if uses.live == 0 {
        rows.remove(Table::Bodies, key.clone());
        rows.remove(Table::Uses, key);
        rows.note_growth(-cost);
        return Ok(());
    }
    if freed > 0 && (squeeze || uses.live <= uses.stored / 4) {
        let row = Chunk::load(rows, number)?.encode(&uses)?;
        uses.stored = uses.live;
        rows.put(Table::Bodies, key.clone(), row);
        rows.note_growth(uses.cost() - cost);
    }
    rows.put(Table::Uses, key, uses.encode());
    Ok(())
}
