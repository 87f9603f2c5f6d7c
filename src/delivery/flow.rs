//! Everything that a shard has under way to one session: in flight, queued, or still to be replayed.

use std::collections::VecDeque;
use std::sync::Arc;

use super::account::Balance;
use super::expiry::Expiry;
use super::memory::MemoryQueue;
use super::pace::{MOST_IN_FLIGHT, Reading};
use super::queue::{QueueSize, Work};
use super::window::{Awaiting, Dropped, InFlight, Window};
use crate::message::{Delivery, DeliveryOptions, Lease, MessageRef};
use crate::realm::{Permit, Queued, Realm};
use crate::routing::Cursor;
use crate::time::{Millis, NEVER};

/// The most that a session's waiting replays may take.
const MAX_REPLAY_BYTES: usize = 16 << 20;
/// What a replay of the history counts for.
const RECALL_BYTES: usize = 256 << 10;
/// A flow whose lists have grown past this is freed instead of kept for reuse.
const LARGEST_SPARE: usize = 8192;

#[derive(Default)]
pub(crate) struct Flow {
    pub window: Window,
    /// Each with the number of replays that were made before it came.
    queue: MemoryQueue<u64>,
    replays: VecDeque<Cursor>,
    replays_done: u64,
    offline: Option<Offline>,
    /// The store feeds it, and its limits apply there.
    pub fed: bool,
    /// Of the window's copies; of those among them that are leased; and of the replays.
    copy_bytes: usize,
    leased_copy_bytes: usize,
    replay_bytes: usize,
    pub expiry: Expiry,
    pub reading: Reading,
    /// Its connection is about to be closed for a full queue.
    pub closing: bool,
}

struct Offline {
    /// Its queue counts against `max_queued_per_realm`.
    permit: Permit<Queued>,
    /// When it gives up what it has been sent for groups.
    reassign_at: Millis,
}

/// What is to be written next.
pub(crate) enum Next<'a> {
    Resend,
    Queued(&'a Delivery),
    Replay(&'a mut Cursor),
}

impl Flow {
    #[inline]
    pub fn has_backlog(&self) -> bool {
        !self.queue.is_empty() || !self.replays.is_empty() || self.window.has_unsent()
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.window.is_empty() && !self.has_backlog()
    }

    /// Readies an idle flow for another session. Says whether it is worth keeping.
    #[inline]
    pub fn reset(&mut self) -> bool {
        (self.fed, self.closing, self.offline, self.expiry) = Default::default();
        self.queue.capacity().max(self.window.capacity()).max(self.replays.capacity()) <= LARGEST_SPARE
    }

    /// Whether one more delivery above QoS 0 may be sent.
    #[inline]
    pub fn has_window(&self, receive_maximum: u16) -> bool {
        self.window.has_quota(receive_maximum) && self.window.has_free_id() && (self.copy_bytes as u64) < MOST_IN_FLIGHT
    }

    /// Its session, in this realm, has gone offline; or with `None` it is back.
    pub fn set_offline(&mut self, realm: Option<&Arc<Realm>>) {
        let offline = |realm| Offline { permit: Permit::new(realm, self.queue.len() as u64), reassign_at: NEVER };
        (self.offline, self.closing) = (realm.map(offline), false);
    }

    #[inline]
    fn count_offline(&mut self) {
        if let Some(offline) = &mut self.offline {
            offline.permit.set(self.queue.len() as u64);
        }
    }

    #[cfg(test)]
    pub fn check_invariants(&self, is_offline: bool) {
        let counted = self.offline.as_ref().map(|offline| offline.permit.amount());
        assert_eq!(counted, is_offline.then_some(self.queue.len() as u64), "its share of the realm's queued messages");
        assert!(!is_offline || self.queue.leased_bytes() == 0, "an absent member holds what it was never sent");
        self.queue.check_invariants();
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// What counts against the limits on one client's queue.
    pub fn own_size(&self) -> QueueSize {
        self.queue.own_size()
    }

    #[inline]
    pub fn held_bytes(&self) -> u64 {
        self.queue.own_size().bytes + self.queue.leased_bytes() + self.copy_bytes as u64
    }

    /// The part of that which it holds for the store or for a backlog, and can only give up with its connection.
    pub fn borrowed_bytes(&self) -> u64 {
        if self.fed { self.held_bytes() } else { self.queue.leased_bytes() + self.leased_copy_bytes as u64 }
    }

    /// What it could give up if all queues together are too large. While it reads, it keeps what it has borrowed.
    pub fn spare_bytes(&self, now: Millis) -> u64 {
        let keeps_borrowed = self.offline.is_none() && !self.reading.has_stopped(now);
        self.held_bytes() - if keeps_borrowed { self.borrowed_bytes() } else { 0 }
    }

    /// When it next has to be looked at.
    pub fn due(&self) -> Millis {
        self.expiry.due().min(self.offline.as_ref().map_or(NEVER, |offline| offline.reassign_at))
    }

    /// Says whether the time has come for it to give up what it was sent for groups, which it says only once.
    pub fn take_reassignment(&mut self, now: Millis) -> bool {
        let due = self.offline.as_mut().filter(|offline| offline.reassign_at <= now);
        due.map(|offline| offline.reassign_at = NEVER).is_some()
    }

    pub fn next(&mut self) -> Option<Next<'_>> {
        match self.queue.front() {
            _ if self.window.has_unsent() => Some(Next::Resend),
            Some((replays, delivery)) if *replays <= self.replays_done => Some(Next::Queued(delivery)),
            _ => self.replays.front_mut().map(Next::Replay),
        }
    }

    pub fn push(&mut self, delivery: Delivery, balance: &mut Balance) {
        self.queue.push(self.replays_done + self.replays.len() as u64, delivery, balance);
        balance.note_queue(self.held_bytes());
        self.count_offline();
    }

    pub fn pop(&mut self, balance: &mut Balance) -> Option<Delivery> {
        self.queue.pop(balance).inspect(|_| self.count_offline())
    }

    /// Changes its queue in any other way.
    pub fn change_queue<T>(&mut self, change: impl FnOnce(&mut MemoryQueue<u64>) -> T) -> T {
        let outcome = change(&mut self.queue);
        self.count_offline();
        outcome
    }

    /// Drops what has expired, if it is time to look.
    pub fn sweep(&mut self, now: Millis, work: &mut Work, balance: &mut Balance) {
        let Ok(()) = self.expiry.sweep(&mut self.queue.with(balance), now, work);
        self.count_offline();
    }

    pub fn has_room_for_replay(&self) -> bool {
        self.replay_bytes < MAX_REPLAY_BYTES
    }

    /// It follows what is queued now, and precedes whatever comes later.
    pub fn push_replay(&mut self, cursor: Cursor) {
        self.replay_bytes += replay_size(&cursor);
        self.replays.push_back(cursor);
    }

    pub fn replays(&mut self) -> impl Iterator<Item = &mut Cursor> {
        self.replays.iter_mut()
    }

    pub fn finish_replay(&mut self) {
        if let Some(cursor) = self.replays.pop_front() {
            self.replay_bytes -= replay_size(&cursor);
            self.replays_done += 1;
        }
    }

    /// Puts a delivery that has just been written in the window, with a copy.
    #[inline(always)]
    pub fn keep_copy(
        &mut self,
        packet_id: u16,
        message_ref: &mut MessageRef<'_>,
        options: DeliveryOptions,
        balance: &mut Balance,
    ) {
        if message_ref.shared().is_none()
            && let Some(size) = self.window.push_packed(packet_id, &message_ref.content, &options)
        {
            debug_assert!(options.lease().is_none(), "what is leased is shared already");
            self.copy_bytes += size;
            balance.change(size as i64);
        } else {
            let awaiting = Awaiting::first(options.qos);
            let copy = Delivery::sent(message_ref.share(), options, packet_id);
            self.copy_bytes += copy.size();
            self.leased_copy_bytes += copy.options.lease().map_or(0, |_| copy.size());
            balance.add(&copy.message, copy.own_size());
            self.window.push(InFlight::new(packet_id, awaiting, Some(Box::new(copy))));
        }
        // A client that reads and never acknowledges holds memory without having a queue.
        balance.note_queue(self.held_bytes());
    }

    /// Ends the delivery at this place in the window. Its lease, if it had one, is the caller's to settle.
    #[inline(always)]
    #[must_use]
    pub fn finish(&mut self, index: usize, balance: &mut Balance) -> Option<Lease> {
        let dropped = self.window.finish(index);
        self.drop_copy(dropped, balance)
    }

    /// The same, but its PUBREL is still owed.
    #[inline]
    #[must_use]
    pub fn release(&mut self, index: usize, balance: &mut Balance) -> Option<Lease> {
        let dropped = self.window.release(index);
        self.drop_copy(dropped, balance)
    }

    #[inline(always)]
    fn drop_copy(&mut self, Dropped { packed_size, copy }: Dropped, balance: &mut Balance) -> Option<Lease> {
        self.copy_bytes -= packed_size;
        balance.change(-(packed_size as i64));
        let copy = copy?;
        self.uncount_copy(&copy, balance);
        copy.options.lease()
    }

    #[inline]
    fn uncount_copy(&mut self, copy: &Delivery, balance: &mut Balance) {
        self.copy_bytes -= copy.size();
        self.leased_copy_bytes -= copy.options.lease().map_or(0, |_| copy.size());
        balance.remove(&copy.message, copy.own_size());
    }

    /// The connection has ended, so everything in the window is to be sent again, unless it is reassigned first.
    pub fn rewind(&mut self, reassign_at: Millis, balance: &mut Balance) {
        self.unpack(balance);
        self.window.rewind();
        if let Some(offline) = self.offline.as_mut().filter(|_| self.leased_copy_bytes > 0) {
            offline.reassign_at = reassign_at;
        }
    }

    fn unpack(&mut self, balance: &mut Balance) {
        self.window.unpack(|copy| {
            balance.change(-(copy.size() as i64));
            balance.add(&copy.message, copy.own_size());
        });
    }

    /// Takes the copies that `wanted` says yes to out of the window, oldest first.
    pub fn take_copies(&mut self, balance: &mut Balance, wanted: impl Fn(&Delivery) -> bool) -> Vec<Delivery> {
        self.unpack(balance);
        let copies = Vec::from_iter(self.window.take_copies(wanted).map(|copy| *copy));
        for copy in &copies {
            self.uncount_copy(copy, balance);
        }
        copies
    }
}

fn replay_size(cursor: &Cursor) -> usize {
    size_of::<Cursor>() + 2 * cursor.pattern().len() + cursor.recall.as_ref().map_or(0, |_| RECALL_BYTES)
}
