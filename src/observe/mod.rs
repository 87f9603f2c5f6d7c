//! What a peer notes of each message and client, for the history and for whoever runs a trace.
//!
//! Each shard and the store has an [`Observer`]. It is told of a message at the one entrance, and of each step of a
//! delivery. It only copies into bounded memory, so it never holds a peer up, and it does nothing while nobody is
//! interested.

// Each module imports only from those above it.
mod event;

mod record;

mod batch;

mod lanes;

mod past;

mod tap;

mod packets;

mod payload;

mod watch;

mod live;

mod observer;

pub(crate) use batch::{Batch, Section, Span, entries};
pub(crate) use event::{Event, EventKind};
pub(crate) use lanes::Lanes;
pub(crate) use live::{LiveInterest, LiveSample, LiveTopic};
pub(crate) use observer::Observer;
pub(crate) use packets::Direction;
pub(crate) use past::{Chunk, Cuts, Past, Recall, Recalled, Wanted, gap_notice};
pub(crate) use payload::Payload;
pub(crate) use record::{AWAY, Arrival, Fate, MessageRecord, REFUSED_BY_REMOTE, Record, Records, Step, Who};
pub(crate) use tap::{Offered, Tap};
pub(crate) use watch::{Interest, Watcher};
