//! This node's end of one pipe: its two buffers, and the credit that bounds the other node's.

use std::mem;
use std::task::Waker;

use super::frame::{Item, Service};

/// How much may be on its way to a reader, or wait for it.
const CREDIT: usize = 128 << 10;
/// A writer has room while less than this waits for credit.
const WRITE_BUFFER: usize = 64 << 10;

/// Why nothing more comes from a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// The other end has said so, with a reason of its service's. It still reads.
    Finished(u8),
    Closed,
    /// One of the two nodes is no longer a member.
    Lost,
}

/// Bytes in order, with no memory held while there are none.
#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    taken: usize,
}

impl Buffer {
    fn len(&self) -> usize {
        self.bytes.len() - self.taken
    }

    fn extend(&mut self, more: &[u8]) {
        if self.taken > self.len() {
            self.bytes.drain(..mem::take(&mut self.taken));
        }
        self.bytes.extend_from_slice(more);
    }

    fn take(&mut self, count: usize, with: impl FnOnce(&[u8])) {
        with(&self.bytes[self.taken..][..count]);
        self.taken += count;
        if self.len() == 0 {
            *self = Self::default();
        }
    }
}

#[derive(Default)]
pub(super) struct Endpoint {
    /// What is still to be said, besides the data.
    opening: Option<(Service, Vec<u8>)>,
    finish: Option<u8>,
    ping: bool,
    pong: bool,
    /// Its user has let go of it.
    is_dropped: bool,
    outgoing: Buffer,
    /// What has been sent and not yet credited, and what has been read and not yet credited.
    in_flight: usize,
    consumed: usize,

    incoming: Buffer,
    end: Option<End>,
    is_broken: bool,
    pub was_pinged: bool,
    pub was_ponged: bool,

    waker: Option<Waker>,
    /// It has been woken, and has not looked since.
    is_woken: bool,
    /// It is on its link's list of those with something to send.
    pub is_listed: bool,
}

impl Endpoint {
    pub fn opening(service: Service, greeting: Vec<u8>) -> Self {
        Self { opening: Some((service, greeting)), ..Self::default() }
    }

    /// Has `waker` woken at the next change.
    pub fn watch(&mut self, waker: &Waker) {
        self.is_woken = false;
        if !self.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            self.waker = Some(waker.clone());
        }
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.as_ref().filter(|_| !self.is_woken) {
            self.is_woken = true;
            waker.wake_by_ref();
        }
    }

    /// The other end reads no more.
    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    pub fn is_dropped(&self) -> bool {
        self.is_dropped
    }

    pub fn has_room(&self) -> bool {
        self.outgoing.len() < WRITE_BUFFER
    }

    pub fn unread(&self) -> usize {
        self.incoming.len()
    }

    /// Once all that came has been read.
    pub fn end(&self) -> Option<End> {
        self.end.filter(|_| self.incoming.len() == 0)
    }

    pub fn read(&mut self, most: usize, with: impl FnOnce(&[u8])) {
        let count = most.min(self.incoming.len());
        self.incoming.take(count, with);
        self.consumed += count;
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if !self.is_broken() {
            self.outgoing.extend(bytes);
        }
    }

    pub fn finish(&mut self, reason: u8) {
        self.finish = Some(reason);
    }

    pub fn ping(&mut self) {
        self.ping = true;
    }

    pub fn pong(&mut self) {
        self.pong = true;
    }

    pub fn note_dropped(&mut self) {
        (self.is_dropped, self.incoming, self.waker) = (true, Buffer::default(), None);
    }

    pub fn break_off(&mut self, end: End) {
        if !self.is_broken() {
            (self.is_broken, self.outgoing) = (true, Buffer::default());
            self.end.get_or_insert(end);
            self.wake();
        }
    }

    pub fn handle(&mut self, item: Item<'_>) {
        match item {
            Item::Data(_) if self.is_dropped => {}
            Item::Data(bytes) => self.incoming.extend(bytes),
            // The writer is woken once that has made room.
            Item::Credit(bytes) => return self.in_flight = self.in_flight.saturating_sub(bytes as usize),
            Item::Finish(reason) => _ = self.end.get_or_insert(End::Finished(reason)),
            Item::Close => self.break_off(End::Closed),
            Item::Ping => self.was_pinged = true,
            Item::Pong => self.was_ponged = true,
            Item::Open(..) => {}
        }
        self.wake();
    }

    /// The last bytes need no credit, since nothing else would end the wait for a reader that has stopped.
    fn sendable(&self) -> usize {
        if self.is_dropped {
            self.outgoing.len()
        } else {
            self.outgoing.len().min(CREDIT.saturating_sub(self.in_flight))
        }
    }

    pub fn has_items(&self) -> bool {
        let has_control = self.opening.is_some() || self.ping || self.pong || self.is_dropped;
        let can_finish = self.finish.is_some() && self.outgoing.len() == 0;
        !self.is_broken() && (has_control || can_finish || self.sendable() > 0 || self.consumed >= CREDIT / 4)
    }

    /// Adds its items to a frame, with at most [`CREDIT`] of data. Says whether it has sent its last.
    pub fn send(&mut self, number: u64, items: &mut Vec<u8>) -> bool {
        if let Some((service, greeting)) = self.opening.take() {
            Item::Open(service, &greeting).encode(number, items);
        }
        let (count, had_room) = (self.sendable().min(CREDIT), self.has_room());
        if count > 0 {
            self.outgoing.take(count, |bytes| Item::Data(bytes).encode(number, items));
            self.in_flight += count;
        }
        if !had_room && self.has_room() {
            self.wake();
        }
        let is_drained = self.outgoing.len() == 0;
        let controls = [
            (self.consumed >= CREDIT / 4).then(|| Item::Credit(mem::take(&mut self.consumed) as u64)),
            mem::take(&mut self.ping).then_some(Item::Ping),
            mem::take(&mut self.pong).then_some(Item::Pong),
            self.finish.take_if(|_| is_drained).map(Item::Finish),
            (self.is_dropped && is_drained).then_some(Item::Close),
        ];
        for item in controls.into_iter().flatten() {
            item.encode(number, items);
        }
        self.is_dropped && is_drained
    }
}
