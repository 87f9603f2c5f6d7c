//! The keys in a `public_key_file`.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::key::{Key, KeyKind, MIN_RSA_KEY_BYTES, unwrap_key_info};
use crate::config::{ConfigError, read_text};
use crate::transport::certificate_key_info;

/// A token is tried against each key in turn.
const MAX_KEYS: usize = 16;

pub(super) fn read_public_keys(path: &Path) -> Result<Vec<Key>, ConfigError> {
    const BEGIN: &str = "-----BEGIN ";
    let text = read_text(path)?;
    let mut starts: Vec<_> = text.match_indices(BEGIN).map(|(at, _)| at).collect();
    starts.retain(|&at| !text[at + BEGIN.len()..].starts_with("EC PARAMETERS"));
    if starts.len() > MAX_KEYS {
        let cause = format!("auth.jwt.public_key_file holds more than {MAX_KEYS} keys");
        return Err(ConfigError::new(cause, "delete those that no longer sign tokens").in_file(path));
    }
    if starts.is_empty() {
        starts.push(0);
    }
    let read = |&at: &usize| {
        let line = 1 + text[..at].matches('\n').count();
        parse_public_key(&text[at..]).map_err(|error| error.in_file(path).at_line(line))
    };
    starts.iter().map(read).collect()
}

/// Reads the PEM block that `text` begins with.
fn parse_public_key(text: &str) -> Result<Key, ConfigError> {
    let fail = |cause: &str, remedy: &str| Err(ConfigError::new(cause, remedy));
    let mut parts = text.split("-----").skip(1);
    let header = parts.next().unwrap_or_default();
    if header.ends_with("PRIVATE KEY") {
        return fail(
            "auth.jwt.public_key_file holds a private key",
            "extract the public one: openssl pkey -pubout -in FILE",
        );
    }
    let body: String = parts.next().unwrap_or_default().split_whitespace().collect();
    let found = BASE64_STANDARD.decode(body).ok().and_then(|der| match header {
        "BEGIN RSA PUBLIC KEY" => Some((KeyKind::Rsa, der)),
        "BEGIN PUBLIC KEY" => unwrap_key_info(&der),
        "BEGIN CERTIFICATE" => unwrap_key_info(&certificate_key_info(&der)?),
        _ => None,
    });
    let key = match found {
        Some((KeyKind::Rsa, der)) if der.len() < MIN_RSA_KEY_BYTES => {
            return fail("the RSA key has fewer than 2,048 bits", "sign tokens with a larger key");
        }
        Some((KeyKind::Rsa, der)) => Key::public("RS256", true, der),
        Some((_, point)) => Key::public("ES256", true, point),
        None => None,
    };
    match key {
        Some(key) => Ok(key),
        None => fail(
            "there is no RSA or P-256 public key here",
            "give the PEM file that begins with -----BEGIN PUBLIC KEY-----, for RS256 or ES256; jwks_file takes others",
        ),
    }
}
