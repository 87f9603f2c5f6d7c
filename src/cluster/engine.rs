//! What the cluster needs of its engine. NATS is one, and the simulation another.

use hyper::body::Bytes;

use super::records::Incarnation;
use crate::time::Millis;

/// The engine has not answered, or has said no. What was asked may still have been done, or be done later.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct EngineError(pub String);

pub(crate) type Result<T, E = EngineError> = std::result::Result<T, E>;

/// A value with its revision, or an entry with its position. Neither number is ever 0.
#[derive(Clone, Debug)]
pub(crate) struct Versioned {
    pub number: u64,
    pub bytes: Bytes,
}

/// Replicated keys, and a clock to wait by.
pub(crate) trait Registry {
    async fn get(&self, key: &str) -> Result<Option<Versioned>>;

    /// Sets a key if it has this revision, or with 0 if it has none. Returns the new revision, or `None` if it has another.
    async fn swap(&self, key: &str, revision: u64, value: Vec<u8>) -> Result<Option<u64>>;

    async fn delete(&self, key: &str) -> Result<()>;

    /// Whether the engine knows that nobody listens as this incarnation. One that is frozen still listens.
    async fn is_absent(&self, node: Incarnation) -> bool;

    /// Has the connection move to the next of the engine's servers.
    async fn change_server(&self);

    /// It runs on while the machine is suspended.
    fn now(&self) -> Millis;

    async fn sleep(&self, time: Millis);
}

/// Replicated entries at consecutive positions. Every call blocks.
pub(crate) trait Stream: Send + 'static {
    /// Adds an entry, and says so, if the last one is at `after`.
    fn append(&mut self, after: u64, entry: Bytes) -> Result<bool>;

    /// Some consecutive entries, the first at or after `from`. They may come from a replica that is behind.
    fn read(&mut self, from: u64) -> Result<Vec<Versioned>>;

    /// The first entry at or after `from`, as the leader has it.
    fn read_from_leader(&mut self, from: u64) -> Result<Option<Versioned>>;

    /// The last position, and the bytes of all entries.
    fn extent(&mut self) -> Result<(u64, u64)>;

    fn purge_before(&mut self, position: u64) -> Result<()>;

    /// As [`Registry::now`].
    fn now(&self) -> Millis;

    /// Waits a moment, before something is tried again.
    fn pause(&mut self);
}
