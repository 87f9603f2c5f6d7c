//! The HTTP API, on TCP and on a local socket, and the client that `ctl` and `why` reach it with.
//!
//! A request comes in through `http` and is answered by one of the `routes`, on the Tokio thread. A route asks the
//! shards and the store short questions through `peers`, so no request can hold them up for long. In a cluster it
//! asks the other nodes through `members`, and they answer with the same routes.

// Each module imports only from those above it.
mod local;

mod client;

mod http;

mod peers;

mod members;

mod reports;

mod dashboard;

mod routes;

pub use client::{ApiClient, ApiError};
pub use dashboard::Dashboard;
pub(crate) use http::Listeners;
pub(crate) use routes::serve;
