//! Reads TOML and overrides into typed fields, and says where a bad value came from. It knows no particular key.

pub(super) mod cluster_values;
mod node;
mod outline;
pub(super) mod remote_values;
mod tables;
pub(super) mod values;

pub(super) use node::{Node, quoted};
pub(super) use outline::Outline;
pub(super) use tables::{Nested, Section, sections, store, table};
