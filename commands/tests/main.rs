//! End-to-end tests that drive the real binary.

mod authentication;
mod bench;
mod bridge;
mod client;
mod cluster;
mod dashboard;
mod embedded;
mod hosts;
mod limits;
mod listeners;
mod operate;
mod passwd;
mod persistence;
mod protocol;
mod secure;
mod settings;
mod soak;
mod support;
mod together;
