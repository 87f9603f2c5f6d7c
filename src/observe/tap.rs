//! Where the peers leave their work for the history's threads. No peer waits here.

use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;

use crossbeam_queue::{ArrayQueue, SegQueue};
use tokio::sync::Notify;

use super::batch::{Batch, Buffers};
use super::event::Event;
use super::lanes::Lanes;
use super::past::{Cuts, Past, Supplier, Wanted};
use crate::limit::Count;
use crate::realm::Realm;

/// The most that may wait to be written. One batch always fits.
const MAX_WAITING_BYTES: u64 = 32 << 20;
const MAX_REPLAYS: u64 = 1024;
/// For the replays of all nodes together.
const MAX_PARTS: u64 = 4096;
/// The buffers that are kept for reuse, and the size of the largest.
const SPARES: usize = 4;
const LARGEST_SPARE: usize = 1 << 20;

pub(crate) enum Offered {
    Batch(Box<Batch>),
    Gap(Box<Event>),
}

pub(crate) struct Tap {
    /// The tick of a mark when the steady clock was at 0.
    pub(super) first_tick: u64,
    /// No mark that is on record here has a higher one.
    pub(super) last_tick: u64,
    pub lanes: Lanes,
    pub writer: OnceLock<Thread>,
    pub reader: OnceLock<Thread>,
    offered: SegQueue<Offered>,
    waiting_bytes: Count,
    spare: ArrayQueue<Buffers>,
    new_replays: SegQueue<Weak<Past>>,
    replays: Arc<Count>,
    /// In a cluster, a subscription's past is joined from a part for each node, and the reader has only the parts.
    new_joint_replays: SegQueue<Weak<Past>>,
    has_joint_replays: Notify,
    parts: Arc<Count>,
}

impl Tap {
    pub(crate) fn new(first_tick: u64, last_tick: u64, lanes: Lanes) -> Self {
        let (writer, reader, offered, waiting_bytes, new_replays, replays) = Default::default();
        let (new_joint_replays, has_joint_replays, parts) = Default::default();
        Self {
            first_tick,
            last_tick,
            lanes,
            new_joint_replays,
            has_joint_replays,
            parts,
            writer,
            reader,
            offered,
            waiting_bytes,
            spare: ArrayQueue::new(SPARES),
            new_replays,
            replays,
        }
    }

    pub(super) fn take_buffers(&self) -> Buffers {
        self.spare.pop().unwrap_or_default()
    }

    /// Gives back the gap that it leaves if too much is waiting.
    pub(super) fn offer(&self, batch: Box<Batch>) -> Option<Event> {
        let limit = Some(MAX_WAITING_BYTES).filter(|_| self.waiting_bytes.get() > 0);
        if self.waiting_bytes.try_add(batch.capacity() as u64, limit) {
            self.push(Offered::Batch(batch));
            return None;
        }
        let gap = Event::gap(batch.times.first, batch.times.last, Some(batch.messages), "the history fell behind");
        self.keep_buffers(*batch);
        Some(gap)
    }

    pub(super) fn push(&self, offered: Offered) {
        self.offered.push(offered);
        if let Some(writer) = self.writer.get() {
            writer.unpark();
        }
    }

    /// What is waiting now. Each batch has to come back to [`Self::finish`].
    pub(crate) fn take_offered(&self) -> impl Iterator<Item = Offered> {
        (0..self.offered.len()).map_while(|_| self.offered.pop())
    }

    pub(crate) fn finish(&self, batch: Batch) {
        self.waiting_bytes.sub(batch.capacity() as u64);
        self.keep_buffers(batch);
    }

    fn keep_buffers(&self, batch: Batch) {
        if batch.capacity() <= LARGEST_SPARE {
            let _ = self.spare.push(batch.into_buffers());
        }
    }

    /// `None` if too many replays are under way.
    pub(crate) fn begin_replay(
        &self,
        (realm, pattern): (Arc<Realm>, &str),
        (since, not_from): (u64, Option<&str>),
        shards: usize,
    ) -> Option<Arc<Past>> {
        let wanted = Wanted { pattern: pattern.into(), since, not_from: not_from.map(Box::from) };
        let cuts = Cuts::awaited(shards, self.lanes.clone());
        if self.lanes.node().is_none() {
            return self.begin_reading(realm, wanted, cuts, (&self.replays, MAX_REPLAYS));
        }
        self.replays.try_add(1, Some(MAX_REPLAYS)).then(|| {
            let past = Arc::new(Past::new(realm, wanted, cuts, Supplier::Task(Arc::default()), self.replays.clone()));
            self.new_joint_replays.push(Arc::downgrade(&past));
            self.has_joint_replays.notify_one();
            past
        })
    }

    /// What this node has of a past that is joined here or elsewhere. `None` if too many are being read.
    pub(crate) fn begin_part(&self, realm: Arc<Realm>, wanted: Wanted, cuts: Cuts) -> Option<Arc<Past>> {
        self.begin_reading(realm, wanted, cuts, (&self.parts, MAX_PARTS))
    }

    fn begin_reading(
        &self,
        realm: Arc<Realm>,
        wanted: Wanted,
        cuts: Cuts,
        (all, most): (&Arc<Count>, u64),
    ) -> Option<Arc<Past>> {
        all.try_add(1, Some(most)).then(|| {
            let reader = Supplier::Reader(self.reader.get().cloned());
            let past = Arc::new(Past::new(realm, wanted, cuts, reader, all.clone()));
            self.new_replays.push(Arc::downgrade(&past));
            past
        })
    }

    pub(crate) async fn next_joint_replay(&self) -> Weak<Past> {
        loop {
            match self.new_joint_replays.pop() {
                Some(past) => return past,
                None => self.has_joint_replays.notified().await,
            }
        }
    }

    pub(crate) fn poll_replay(&self) -> Option<Weak<Past>> {
        self.new_replays.pop()
    }
}
