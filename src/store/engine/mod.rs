//! The storage engine, which knows rows, queues and bodies, and nothing of sessions or of delivery.
//!
//! [`Storage`] is what the store holds. Each change to it takes effect in memory, and adds itself to the record of the
//! next commit. The [`Committer`] appends that record to the log, and now and then has all that changed written to the
//! checkpoint. A start reads the checkpoint, and makes the log's changes again through the same methods.

mod committer;
mod record;
mod recovery;
mod standby;
mod storage;

pub(super) use self::committer::Committer;
#[cfg(test)]
pub(super) use self::recovery::replay;
pub(super) use self::recovery::{FoundLog, read};
pub(crate) use self::standby::Standby;
pub(super) use self::storage::{QueueId, Storage};
