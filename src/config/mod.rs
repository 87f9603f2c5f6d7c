//! The settings: their schema, defaults and checks.

mod auth;
mod check;
mod error;
mod keys;
mod limits;
mod node;
mod proxy;
mod reload;
mod schema;
mod source;
#[cfg(test)]
mod tests;
mod text;
mod values;

pub(crate) use auth::{Auth, Jwt, Secret, User};
pub(crate) use error::ConfigError;
pub(crate) use limits::{Limits, RealmLimits};
pub(crate) use proxy::TrustProxy;
pub(crate) use schema::{
    Config, Http, Io, LogFormat, Logging, ManagementToken, Overload, Persistence, Placement, Runtime, Server, Sys, Tls,
    WhenFull,
};
pub(crate) use source::Source;
pub(crate) use text::{MAX_TEXT_SIZE, read_text};
pub(crate) use values::parse_duration;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// A settings file that holds every key, with its default and a comment.
pub fn default_settings() -> &'static str {
    include_str!("defaults.toml")
}
