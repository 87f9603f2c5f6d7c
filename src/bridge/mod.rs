//! Bridges and webhooks: the sessions through which messages leave for another broker or a web server.
//!
//! Each is a session without a socket, and runs in the pass of that session's shard with no I/O and no clock. It asks
//! for what it needs with a [`Call`], which [`io`] carries out on the Tokio thread and answers with a [`LinkEvent`].
//! The simulation answers in its place.

// Each module imports only from those above it.
mod backoff;
mod files;
mod report;
mod session;
mod topics;

mod plan;

mod calls;

mod mqtt;
mod webhook;

mod all;

mod io;

pub(crate) use all::Bridges;
#[cfg(test)]
pub(crate) use calls::Answer;
pub(crate) use calls::{Call, LinkEvent, LinkId};
pub(crate) use files::load_files;
pub(crate) use io::{CallSender, serve_calls};
pub(crate) use plan::{Plan, plans, warnings};
pub(crate) use report::BridgeFacts;
