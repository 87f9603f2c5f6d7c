//! HTTP apart from any route: sockets, connections and their limits, and the form of requests and replies.

mod connection;
mod listeners;
pub(super) mod reply;
pub(super) mod request;
mod stream;

pub(super) use connection::{Caller, MAX_READ_TIMEOUT, read_timeout};
pub(crate) use listeners::Listeners;
pub(super) use listeners::{serve_nodes, serve_without_broker};
