//! The store's commits in one of the engine's streams, and snapshots of the store in another.
//!
//! Every entry is appended only if the last one is where its writer believes. So of two writers one fails, and a new
//! owner shuts the old one out with one entry, its *fence*. There is one append under way at a time: a second could be
//! accepted just because a fence had taken the position that it expected of the first.

mod entry;

mod append;

mod snapshot;
mod writer;

mod follower;

pub(crate) use entry::LogError;
pub(crate) use follower::{Follower, Promotion};
pub(crate) use snapshot::compact;
