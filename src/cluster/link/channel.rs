//! Frames to and from one node, each once and in order. The sender goes back to the first that is missing.

use std::collections::VecDeque;

use super::frame::Header;
use crate::cluster::records::Incarnation;
use crate::time::{Millis, NEVER};

/// With this much unacknowledged, no new frame is made.
const WINDOW: usize = 4 << 20;
/// An acknowledgement waits this long for a frame to ride on, unless this much has come.
const ACK_DELAY: Millis = 20;
const ACK_BYTES: usize = WINDOW / 8;
const FIRST_TIMEOUT: Millis = 200;
const LONGEST_TIMEOUT: Millis = 800;
/// With so many unacknowledged, the next waits for an acknowledgement or a millisecond. The engine's cost is by the frame.
const FRAMES_AHEAD: usize = 2;
/// What a frame counts for beyond its items, so that the window bounds the number of small ones too.
const FRAME_COST: usize = 256;

pub(super) struct Channel {
    me: Incarnation,
    /// The items of each frame that is not acknowledged, and the number of the one before them.
    unacknowledged: VecDeque<Vec<u8>>,
    acknowledged: u64,
    bytes: usize,
    pushed_at: Millis,
    /// How many of them have been sent since it last went back.
    sent: usize,
    /// After a timeout only the first is sent, until there is an answer.
    is_probing: bool,
    timeout: Millis,
    resend_at: Millis,

    received: u64,
    unanswered_bytes: usize,
    ack_at: Millis,
    /// The other node is to be told of a gap, and has been of this one.
    has_gap: bool,
    told_gap: bool,
    pub resent: u64,
}

impl Channel {
    pub fn new(me: Incarnation) -> Self {
        Self {
            me,
            unacknowledged: VecDeque::new(),
            acknowledged: 0,
            bytes: 0,
            pushed_at: 0,
            sent: 0,
            is_probing: false,
            timeout: FIRST_TIMEOUT,
            resend_at: NEVER,
            received: 0,
            unanswered_bytes: 0,
            ack_at: NEVER,
            has_gap: false,
            told_gap: false,
            resent: 0,
        }
    }

    pub fn has_room(&self) -> bool {
        self.bytes < WINDOW
    }

    /// Whether more should gather before the next frame is made.
    pub fn is_gathering(&self, now: Millis) -> bool {
        self.unacknowledged.len() >= FRAMES_AHEAD && self.pushed_at == now
    }

    /// Whether the other node has all that was pushed.
    pub fn is_flushed(&self) -> bool {
        self.unacknowledged.is_empty()
    }

    pub fn push(&mut self, items: Vec<u8>, now: Millis) {
        self.pushed_at = now;
        self.bytes += FRAME_COST + items.len();
        self.unacknowledged.push_back(items);
    }

    /// Says whether the frame's items are the next, and so are to be read.
    pub fn handle(&mut self, header: &Header, length: usize, now: Millis) -> bool {
        self.handle_acknowledgement(header, now);
        if header.number == 0 {
            return false;
        }
        let is_next = header.number == self.received + 1;
        if is_next {
            (self.received, self.has_gap, self.told_gap) = (header.number, false, false);
            self.unanswered_bytes += FRAME_COST + length;
        } else if header.number > self.received && !self.told_gap {
            (self.has_gap, self.told_gap) = (true, true);
        }
        let is_urgent = self.has_gap || self.unanswered_bytes >= ACK_BYTES;
        self.ack_at = self.ack_at.min(if is_urgent { now } else { now + ACK_DELAY });
        is_next
    }

    fn handle_acknowledgement(&mut self, header: &Header, now: Millis) {
        let Some(count) = header.acknowledged.checked_sub(self.acknowledged) else { return };
        let count = count.min(self.unacknowledged.len() as u64) as usize;
        if count > 0 {
            self.bytes -= self.unacknowledged.drain(..count).map(|items| FRAME_COST + items.len()).sum::<usize>();
            (self.acknowledged, self.sent) = (self.acknowledged + count as u64, self.sent.saturating_sub(count));
            (self.is_probing, self.timeout) = (false, FIRST_TIMEOUT);
            self.resend_at = if self.sent == 0 { NEVER } else { now + self.timeout };
        }
        if header.has_gap {
            self.go_back();
        }
    }

    fn go_back(&mut self) {
        self.resent += std::mem::take(&mut self.sent) as u64;
        self.resend_at = NEVER;
    }

    /// The next frame to send.
    pub fn poll(&mut self, now: Millis) -> Option<Vec<u8>> {
        if self.resend_at <= now {
            self.go_back();
            (self.is_probing, self.timeout) = (true, (2 * self.timeout).min(LONGEST_TIMEOUT));
        }
        let items = self.unacknowledged.get(self.sent).filter(|_| !self.is_probing || self.sent == 0);
        if items.is_none() && self.ack_at > now {
            return None;
        }
        let mut header = Header { from: self.me, acknowledged: self.received, has_gap: self.has_gap, number: 0 };
        if items.is_some() {
            self.sent += 1;
            (header.number, self.resend_at) =
                (self.acknowledged + self.sent as u64, self.resend_at.min(now + self.timeout));
        }
        (self.ack_at, self.unanswered_bytes, self.has_gap) = (NEVER, 0, false);
        Some(header.encode(items.map_or(&[], Vec::as_slice)))
    }

    /// When [`Self::poll`] has something, if it has nothing now.
    pub fn next_due(&self) -> Millis {
        self.ack_at.min(self.resend_at)
    }
}
