//! A bridge to another broker.
//!
//! It keeps no queue and no window of its own. Its session here is online exactly while the other broker is connected,
//! and each packet identifier and acknowledgement passes straight between the two. So whatever makes the session
//! survive a crash does the same for the bridge, QoS 2 included.

// Each module imports only from those above it.
mod dialect;
mod failure;
mod suspects;
mod throttle;

mod state;

mod greeting;
mod inbound;
mod outbound;

mod relay;

mod connection;

mod bridge;

pub(super) use bridge::Bridge;
