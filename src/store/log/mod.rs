//! The commit log: one record for each commit since the last checkpoint. It does not know what a record holds.

mod ring;
mod shared;

pub(super) use self::ring::RingLog;
pub(crate) use self::shared::Replication;
pub(super) use self::shared::SharedLog;
use crate::store::error::Result;

/// Records at rising positions, of which those before the last checkpoint are no longer needed.
pub(crate) trait Log: Send {
    /// Tells this log's records from those of any other.
    fn id(&self) -> u64;
    /// Where the next record goes.
    fn end(&self) -> u64;
    /// The bytes that its records take, and the most that they may.
    fn used(&self) -> u64;
    fn capacity(&self) -> u64;
    fn has_room_for(&self, length: usize) -> bool;
    /// The record is safe when this returns `Ok`. After an error a start finds it whole or not at all, and the next
    /// append takes its place.
    fn append(&mut self, record: &[u8]) -> Result<()>;
    /// Moves the end past a record whose append may have failed, so that reading from there cannot find it. Nothing
    /// may be appended until the log has been trimmed to that end.
    fn skip(&mut self);
    /// A checkpoint holds all that the records before `position` did.
    fn trim(&mut self, position: u64);

    /// Other nodes follow it, so every change has to go through it: no checkpoint can commit in its place.
    fn is_shared(&self) -> bool {
        false
    }

    /// A checkpoint is being made of all that comes before the next record.
    fn note_checkpoint(&mut self) {}
}
