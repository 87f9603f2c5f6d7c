//! For how long one incarnation may act.
//!
//! What is stored rests on the log's fence, and on no clock. The lease is for all that needs no commit: a node that
//! has been evicted must not acknowledge a message just because it knows of no durable subscriber.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use rustix::time::{ClockId, clock_gettime};

use crate::time::{Millis, NEVER};

/// For this long after it has sent a renewal that worked, a node cannot have been evicted.
pub(crate) const SURE_FOR: Millis = 1500;
/// The least that the others wait, from when they have seen that renewal.
pub(crate) const EARLIEST_EVICTION: Millis = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Sure,
    /// It may have been evicted, and has to wait for a renewal to tell.
    InDoubt,
    /// For good.
    Over,
}

#[derive(Debug)]
pub(crate) struct Lease {
    /// A little less than the others wait for a node that is frozen.
    lasts: Millis,
    renewed_at: AtomicU64,
    why_over: OnceLock<String>,
}

impl Lease {
    /// `now` is before the request that takes it.
    pub fn new(length: Millis, now: Millis) -> Arc<Self> {
        Arc::new(Self { lasts: length * 85 / 100, renewed_at: now.into(), why_over: OnceLock::new() })
    }

    /// For a writer that is no member, and only needs a limit on how long it tries.
    pub fn without_end(length: Millis) -> Arc<Self> {
        Self::new(length, NEVER)
    }

    pub fn standing(&self, now: Millis) -> Standing {
        match self.age(now) {
            _ if self.why_over.get().is_some() => Standing::Over,
            ..SURE_FOR => Standing::Sure,
            age if age < self.lasts => Standing::InDoubt,
            age => {
                self.end(format!("its lease was not renewed for {:.1} s", age as f64 / 1000.0));
                Standing::Over
            }
        }
    }

    pub fn is_over(&self, now: Millis) -> bool {
        self.standing(now) == Standing::Over
    }

    /// Since the last renewal that worked was sent.
    pub fn age(&self, now: Millis) -> Millis {
        now.saturating_sub(self.renewed_at.load(SeqCst))
    }

    pub fn lasts(&self) -> Millis {
        self.lasts
    }

    pub fn note_renewal(&self, sent_at: Millis) {
        self.renewed_at.fetch_max(sent_at, SeqCst);
    }

    /// The first reason stays.
    pub fn end(&self, why: impl Into<String>) {
        self.why_over.get_or_init(|| why.into());
    }

    pub fn why_over(&self) -> Option<&str> {
        self.why_over.get().map(String::as_str)
    }
}

/// Unlike the steady clock, it counts the time for which the machine was suspended.
#[inline]
pub(crate) fn boot_clock() -> Millis {
    let now = clock_gettime(ClockId::Boottime);
    now.tv_sec as Millis * 1000 + now.tv_nsec as Millis / 1_000_000
}
