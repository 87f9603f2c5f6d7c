//! The owner's end of the log.

use std::io;
use std::sync::Arc;

use super::append::{Author, append};
use super::entry::{Entry, PART_BYTES};
use crate::cluster::engine::Stream;
use crate::cluster::lease::Lease;
use crate::cluster::records::Incarnation;
use crate::store::Replication;

pub(super) struct Writer<S> {
    pub log: S,
    pub me: Incarnation,
    pub lease: Arc<Lease>,
    /// Of its fence, and then of its last entry.
    pub position: u64,
}

impl<S: Stream> Replication for Writer<S> {
    fn append(&mut self, record: &[u8], follows_checkpoint: bool) -> io::Result<u64> {
        let (author, mut rest) = (Author { incarnation: self.me, lease: &self.lease }, record);
        loop {
            let bytes = rest.split_off(..rest.len().min(PART_BYTES)).expect("it has that many");
            let part = Entry::Part { is_last: rest.is_empty(), follows_checkpoint, bytes };
            self.position = append(&mut self.log, author, self.position, part).map_err(|error| {
                // Before the store hears of it, so that no shard acts on what the store does next.
                self.lease.end(format!("a commit failed, because {error}"));
                io::Error::other(error)
            })?;
            if rest.is_empty() {
                return Ok(self.position);
            }
        }
    }
}
