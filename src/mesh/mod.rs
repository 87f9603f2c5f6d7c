//! The peers of one broker, the messages between them, and the links that carry those.
//!
//! A peer is a shard or the store, and each of the two roles receives a type of its own: [`ShardMessage`] or
//! [`StoreMessage`]. What both can receive is in [`peer`].

mod batch;
mod endpoint;
mod links;
pub(crate) mod node;
mod peer;
mod shard;
pub(crate) mod store;
mod ticket;
mod topology;

#[cfg(test)]
pub(crate) use batch::Batch;
pub(crate) use batch::Role;
pub(crate) use endpoint::{Mesh, Received};
pub(crate) use links::{LinkFaults, Links, Wake};
pub(crate) use peer::{Announcement, Change, GroupMessage, MemberCount, MemberTerms, Settlement};
pub(crate) use shard::{AddressMessage, Deal, ShardMessage};
pub(crate) use store::StoreMessage;
pub(crate) use ticket::Ticket;
pub(crate) use topology::{PeerId, Topology};
