//! What has gone wrong for one session, and when its client and the log may next be told: at most once a second.

use std::mem;

use crate::message::DropReason;
use crate::time::{Millis, NEVER};

const INTERVAL: Millis = 1000;
const MOST_UNTOLD_GAPS: usize = 16;

type ByReason = [u64; DropReason::ALL.len()];

/// Most sessions never have one.
#[derive(Default)]
pub(crate) struct DropReport {
    /// Since the session began.
    dropped: u64,
    unlogged: ByReason,
    /// Kept until it is connected and subscribed.
    untold: ByReason,
    /// Notices about gaps in its replays, kept in the same way.
    untold_gaps: Vec<String>,
    /// Drops are to be reported, no earlier than `next_report`.
    pending: bool,
    next_report: Millis,
    next_limit_notice: Millis,
}

impl DropReport {
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn due(&self) -> Millis {
        if self.pending { self.next_report } else { NEVER }
    }

    pub fn add(&mut self, reason: DropReason, count: u64) {
        self.dropped += count;
        self.unlogged[reason as usize] += count;
        self.untold[reason as usize] += count;
        self.pending = true;
    }

    /// The client may now be able to hear what it missed.
    pub fn recall(&mut self) {
        self.pending |= self.untold != ByReason::default() || !self.untold_gaps.is_empty();
    }

    /// Says whether a report is due, and if so counts it as made. With `again`, another is to follow.
    pub fn begin_report(&mut self, now: Millis, again: bool) -> bool {
        let is_due = self.due() <= now;
        if is_due {
            (self.next_report, self.pending) = (now + INTERVAL, again);
        }
        is_due
    }

    /// The same for a notice about a limit.
    pub fn begin_limit_notice(&mut self, now: Millis) -> bool {
        let is_due = self.next_limit_notice <= now;
        if is_due {
            self.next_limit_notice = now + INTERVAL;
        }
        is_due
    }

    pub fn take_unlogged(&mut self) -> impl Iterator<Item = (DropReason, u64)> + use<> {
        counted(mem::take(&mut self.unlogged))
    }

    pub fn untold(&self) -> impl Iterator<Item = (DropReason, u64)> + use<> {
        counted(self.untold)
    }

    pub fn keep_gap(&mut self, json: String) {
        if self.untold_gaps.len() < MOST_UNTOLD_GAPS {
            self.untold_gaps.push(json);
        }
    }

    pub fn take_gaps(&mut self) -> Vec<String> {
        mem::take(&mut self.untold_gaps)
    }

    pub fn note_told(&mut self, reason: DropReason) {
        self.untold[reason as usize] = 0;
    }
}

fn counted(counts: ByReason) -> impl Iterator<Item = (DropReason, u64)> {
    DropReason::ALL.into_iter().zip(counts).filter(|(_, count)| *count > 0)
}
