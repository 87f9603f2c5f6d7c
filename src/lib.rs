//! An MQTT 5.0, 3.1.1 and 3.1 broker, client and load generator.
//!
//! Programs use the modules `client` and `embedded`. The other public items are the entry points of the `rusquitto`
//! commands.
//!
//! | Feature | Gives |
//! | --- | --- |
//! | `client` | The blocking and the async client |
//! | `broker` | The embedded broker, and `serve` |
//! | `bench` | The load generator, with both of the above |
//! | `encrypted-keys` | Private keys under a passphrase |
//! | `idna` | Host names beyond ASCII in WebSocket URLs |
//! | `cli` (default) | The binary, with all of the above |

// The modules without a feature serve both ends of a connection, and only the binary uses all of each.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

// Each module imports only from those above it.
#[cfg(test)]
mod fuzz;

mod varint;

mod packet;

mod topic;

mod transport;

#[cfg(feature = "broker")]
mod config;

#[cfg(feature = "broker")]
mod outbound;

mod scram;

#[cfg(feature = "broker")]
mod time;

#[cfg(feature = "broker")]
mod limit;

#[cfg(feature = "broker")]
mod realm;

#[cfg(feature = "broker")]
mod auth;

mod protocol;

#[cfg(feature = "broker")]
mod message;

#[cfg(feature = "broker")]
mod observe;

#[cfg(feature = "broker")]
mod mesh;

#[cfg(feature = "broker")]
mod routing;

#[cfg(feature = "broker")]
mod delivery;

#[cfg(feature = "broker")]
mod shard;

#[cfg(feature = "broker")]
mod store;

#[cfg(feature = "broker")]
mod runtime;

#[cfg(feature = "broker")]
mod cluster;

#[cfg(feature = "broker")]
mod gateway;

#[cfg(feature = "broker")]
mod history;

#[cfg(feature = "broker")]
mod bridge;

#[cfg(feature = "broker")]
mod server;

#[cfg(feature = "broker")]
mod admin;

#[cfg(feature = "broker")]
mod serve;

#[cfg(feature = "broker")]
pub mod embedded;

#[cfg(feature = "broker")]
mod import;

#[cfg(feature = "client")]
pub mod client;

#[cfg(feature = "bench")]
pub mod bench;

#[cfg(test)]
mod simulation;

#[cfg(test)]
mod layout;

#[cfg(feature = "broker")]
pub use admin::{ApiClient, ApiError};
#[cfg(feature = "broker")]
pub use auth::{HashScheme, PasswdError, PasswdOutcome, PasswdTask, passwd};
#[cfg(feature = "broker")]
pub use config::default_settings;
pub use packet::{AuthMethod, QoS, ReasonCode, RetainHandling, Version};
#[cfg(feature = "broker")]
pub use serve::{ServeError, ServeOptions, serve, translate_mosquitto_conf};
pub use topic::{TopicError, TopicFilter, TopicName};

// Public only because the binary is a crate of its own. They are no part of the API, and may change in any release.
#[cfg(feature = "broker")]
#[doc(hidden)]
pub use {
    admin::Dashboard,
    import::{ImportError, import},
    store::Imported,
};
