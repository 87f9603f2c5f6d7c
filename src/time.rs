//! Time, as the parts of the broker that read no clock are told it.

use std::time::Duration;

/// Milliseconds on a clock that never jumps and that all peers share.
pub(crate) type Millis = u64;
/// A deadline that does not come.
pub(crate) const NEVER: Millis = Millis::MAX;

/// One reading of both clocks. Deadlines use the steady one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Time {
    pub steady: Millis,
    /// Milliseconds since the Unix epoch.
    pub wall: u64,
}

/// The moment `seconds` from `now`, where `u32::MAX` is never, as in a Session Expiry Interval.
pub(crate) fn after_seconds(now: Millis, seconds: u32) -> Millis {
    if seconds == u32::MAX { NEVER } else { now + u64::from(seconds) * 1000 }
}

/// What is left of a Message Expiry Interval (MQTT-3.3.2-6).
pub(crate) fn seconds_until(deadline: Millis, now: Millis) -> u32 {
    deadline.saturating_sub(now).div_ceil(1000).min(u32::MAX.into()) as u32
}

/// When a message that is queued now expires: at its own deadline, or if it has none after `limits.default_ttl`.
#[inline]
pub(crate) fn queued_until(own: Millis, default_ttl: Option<Duration>, now: Millis) -> Millis {
    match (own, default_ttl) {
        (NEVER, Some(ttl)) => now + ttl.as_millis() as u64,
        _ => own,
    }
}

/// Milliseconds since the Unix epoch.
pub(crate) fn wall_clock() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
