//! The start of a payload, as the HTTP API shows it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

/// Flattened, it is the field `payload` or `payload_base64`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Payload {
    Payload(String),
    PayloadBase64(String),
}

impl Payload {
    /// Up to `most` of its bytes.
    pub(crate) fn start_of(bytes: &[u8], most: usize) -> Self {
        Self::new(&bytes[..bytes.len().min(most)], bytes.len() > most)
    }

    pub(super) fn new(start: &[u8], is_cut: bool) -> Self {
        match str::from_utf8(start) {
            Ok(text) => Self::Payload(text.into()),
            // It has been cut within a character.
            Err(error) if error.error_len().is_none() && is_cut => Self::new(&start[..error.valid_up_to()], false),
            Err(_) => Self::PayloadBase64(BASE64_STANDARD.encode(start)),
        }
    }
}
