//! The settings: their schema, defaults and checks.

// Each module imports only from those above it.
mod error;

mod address;
mod proxy;
mod secret;
mod text;

mod parse;

mod schema;

mod budgets;
mod check;
mod digests;
mod mosquitto;

mod source;

#[cfg(test)]
mod tests;

pub(crate) use address::{Hosts, ListenAddress};
pub(crate) use digests::Digests;
pub(crate) use error::ConfigError;
pub(crate) use parse::cluster_values::NatsUrl;
pub(crate) use parse::remote_values::HttpUrl;
pub(crate) use parse::values::parse_duration;
pub(crate) use schema::{
    Auth, CertificateName, Cluster, Config, History, Http, HttpListener, Io, Jwt, Limits, Listener, LogFormat,
    LogOutputs, LoginService, ManagementToken, Placement, RealmLimits, Startup, StoreFolder, Strategy, User, WhenFull,
    WillOnTakeover,
};
pub(crate) use schema::{Bridge, BridgeTopic, Direction, MAX_BATCH, Notifications, Webhook};
pub(crate) use secret::Secret;
pub(crate) use source::Source;
pub(crate) use text::{Snapshot, read_bytes, read_text, with_snapshot};

/// A settings file that holds every key, with its default and a comment.
pub fn default_settings() -> &'static str {
    include_str!("defaults.toml")
}
