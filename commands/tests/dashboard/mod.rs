//! The dashboard: the routes that it stands on, who may use them, and the page in a browser.

mod access;
mod browser;
mod description;
mod routes;

use std::net::SocketAddr;

use crate::support::{Broker, Process, rusquitto};

const ADMIN: &str = "the admin's token";
const READER: &str = "the reader's token";
const HTTP: &str = "[http]\nenabled = true\nadmin_token = \"the admin's token\"\nread_token = \"the reader's token\"\n";

/// A running `rusquitto dashboard`.
pub struct Dashboard {
    process: Process,
    url: String,
    pub address: SocketAddr,
    pub token: String,
}

impl Dashboard {
    pub fn of(broker: &Broker, flags: &[&str]) -> Self {
        let process = Process::spawn(rusquitto().args(["dashboard", "-p", &broker.port().to_string()]).args(flags));
        let url = process.stdout.wait_for("http://");
        let (address, token) = url.strip_prefix("http://").unwrap().split_once("/#token=").unwrap();
        Self { address: address.parse().unwrap(), token: token.into(), url, process }
    }
}
