//! TLS, WebSocket and PROXY as byte-in, byte-out layers.
//!
//! Nothing here touches a socket: the owner of a connection hands [`Layers`] what it read and writes what comes back.

mod address;
mod detect;
mod error;
mod layers;
mod proxy;
mod records;
#[cfg(test)]
mod tests;
mod tls;
mod websocket;

pub(crate) use address::{BrokerUrl, parse_scheme, scheme};
pub(crate) use detect::misdirected;
pub(crate) use error::TransportError;
pub(crate) use layers::{ClientOptions, Layers, Relayed, ServerOptions};
pub(crate) use proxy::ProxyRules;
pub(crate) use tls::{
    ClientTls, ClientTlsBase, ClientTlsOptions, OptionNames, Passphrase, ServerTls, TlsFileError, TlsFiles, TlsRules,
    TlsVersion, certificate_key_info, remedy_for_unreadable,
};

/// Which end of the connection we are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Server,
    Client,
}

/// Whether the peer may send more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Open,
    /// The peer said goodbye with a close frame or a close_notify. What it sent before that was delivered.
    Closed,
}
