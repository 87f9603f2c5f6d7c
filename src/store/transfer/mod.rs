//! Copies what stores hold into new ones: a single broker's into the partitions of a cluster, and those into one.
//!
//! Queues keep their positions, and so their packet identifiers. What has ended is left behind. A group's message that
//! is with a durable member leaves the backlog and becomes that member's own, since the two kinds of store write a
//! lease down differently.

mod source;

mod target;

mod join;
mod split;

pub(crate) use self::join::{Beginning, LeaseReader, join};
pub(crate) use self::split::split;
pub(crate) use self::target::open_scratch;
