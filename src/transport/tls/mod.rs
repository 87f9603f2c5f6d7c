//! TLS 1.3 and 1.2 through rustls, whose only suites are ECDHE with an AEAD.

mod certificate;
mod client;
#[cfg(feature = "encrypted-keys")]
mod encrypted;
mod failure;
mod files;
mod hello;
mod names;
mod relaxed;
mod revocation;
mod server;
mod stream;
mod subject;
mod verify;

pub(crate) use certificate::certificate_key_info;
pub(crate) use client::{ClientTls, ClientTlsBase, ClientTlsOptions, TlsVersion};
pub(crate) use files::{Passphrase, TlsFileError, remedy_for_unreadable};
pub(crate) use names::OptionNames;
pub(crate) use server::{ServerTls, TlsFiles, TlsRules};
pub(super) use stream::Tls;
