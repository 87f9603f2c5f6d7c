//! Builds the shards and the store, and runs their passes and commands, with no thread, socket or clock of its own.
//!
//! A host lends it those through the traits in [`host`]. The broker's threads are one host and the simulation is
//! another, so what the simulation tests is the code that serves.

mod channels;
mod commands;
#[cfg(test)]
mod footprint;
mod gateway;
mod host;
mod peers;
mod relays;
mod reply;
mod shard;
mod store;
mod watchdog;

pub(crate) use channels::Channels;
pub(crate) use commands::{ShardCommand, StoreCommand};
pub(crate) use gateway::{GatewayDriver, PartitionPort};
pub(crate) use host::{Clock, Faults, Logins, Sockets};
pub(crate) use peers::Peers;
pub(crate) use reply::Reply;
pub(crate) use shard::ShardDriver;
pub(crate) use store::StoreDriver;
pub(crate) use watchdog::Watchdog;
