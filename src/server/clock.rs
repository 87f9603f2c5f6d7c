//! The clock that all of a broker's threads share.

use std::time::{Duration, Instant};

use super::driver::Clock;
use crate::time::{Millis, Time, wall_clock};

#[derive(Clone, Copy)]
pub(crate) struct SystemClock {
    started: Instant,
}

impl SystemClock {
    pub fn start() -> Self {
        Self { started: Instant::now() }
    }

    /// What the steady clock showed at `instant`.
    #[inline]
    pub fn uptime_at(self, instant: Instant) -> Duration {
        instant.saturating_duration_since(self.started)
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Time {
        Time { steady: self.started.elapsed().as_millis() as Millis, wall: wall_clock() }
    }
}
