//! The history: a record on disk of each message, of what became of it, and of who came and went.
//!
//! The peers' observers hand over batches, and the [`Recorder`] appends each to a file as one compressed block. It is a
//! record and not a promise: nothing waits for it, and what it cannot keep becomes a gap that answers mention.
//! docs/file-formats.md has the format.

// Each module imports only from those above it.
mod block;

mod files;

mod archive;

mod writer;

mod erase;

mod question;

mod replay;

mod merge;

mod messages;

mod outcomes;

mod events;

mod timeline;

mod lookup;

mod answer;

mod topics;

mod values;

mod recorder;

#[cfg(test)]
mod tests;

pub(crate) use answer::Investigation;
pub(crate) use lookup::{Found, Lookup};
pub(crate) use merge::{ReplayMerger, encode_item};
pub(crate) use question::{Question, Scope};
pub(crate) use recorder::{Recorder, Threads};
#[cfg(test)]
pub(crate) use replay::Replays;
pub(crate) use topics::Topics;
pub(crate) use values::Values;
pub(crate) use writer::{HistoryError, HistoryStats};
