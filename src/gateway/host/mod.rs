//! The partitions on this node. Each is a store on a thread of its own, with the gateway as its only shard.

mod client_ids;
mod deals;
mod sessions;

mod hosted;

mod arbiter;
mod inlet;
mod lifecycle;
mod replies;

pub(super) use hosted::Hosted;
pub(crate) use lifecycle::{OpenedPartition, StoreStart};
