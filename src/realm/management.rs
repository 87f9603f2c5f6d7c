//! What may be asked of the directory, and by whom.

use std::time::Duration;

use serde::Deserialize;

use crate::config::{ManagementToken, parse_duration};

const MAX_NAME_BYTES: usize = 128;
const KEY_BYTES: std::ops::RangeInclusive<usize> = 32..=1024;
const DEFAULT_TTL_MS: u64 = 24 * 60 * 60 * 1000;
/// A hundred years, which keeps every deadline exact as a JSON number.
const MAX_TTL_MS: u64 = 36_500 * DEFAULT_TTL_MS;

/// What the sender of a request may do.
#[derive(Clone, Debug)]
pub(crate) enum Authority {
    /// The holder of `admin_token`, or the broker's own user on the local socket.
    Admin,
    Manager(ManagementToken),
}

impl Authority {
    pub(crate) fn check_prefix(&self, name: &str) -> Result<(), RealmError> {
        match self {
            Self::Manager(token) if !name.starts_with(&token.realm_prefix) => {
                Err(RealmError::OutsidePrefix(token.realm_prefix.clone()))
            }
            _ => Ok(()),
        }
    }
}

/// The body of `POST /api/realms`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RealmRequest {
    pub realm: String,
    pub manager_key: Option<String>,
    pub ephemeral: Option<bool>,
    /// Seconds, or text such as `"2h"`.
    pub ttl: Option<serde_json::Value>,
}

impl RealmRequest {
    pub(super) fn check(&self) -> Result<(), RealmError> {
        check_realm_name(&self.realm)?;
        if self.manager_key.as_ref().is_some_and(|key| !KEY_BYTES.contains(&key.len())) {
            return Err(RealmError::BadKey);
        }
        self.ttl_ms().map(drop)
    }

    fn ttl_ms(&self) -> Result<Option<u64>, RealmError> {
        let Some(ttl) = &self.ttl else { return Ok(None) };
        let seconds = match ttl.as_str() {
            Some(text) => parse_duration(text).map(|ttl| ttl.as_secs_f64()).or(text.parse().ok()),
            None => ttl.as_f64(),
        };
        let milliseconds = seconds.map(|seconds| (seconds * 1000.0) as u64).filter(|&milliseconds| milliseconds > 0);
        milliseconds.map(|milliseconds| Some(milliseconds.min(MAX_TTL_MS))).ok_or(RealmError::BadTtl)
    }

    /// When the realm is to end. One that has a deadline keeps having one, unless the request says otherwise.
    pub(super) fn deadline(
        &self,
        authority: &Authority,
        created_at: u64,
        was_ephemeral: bool,
        now: u64,
    ) -> Result<Option<u64>, RealmError> {
        let (forced, max_ttl) = match authority {
            Authority::Admin => (false, None),
            // A realm that never ends would outlive any `max_ttl`.
            Authority::Manager(token) => (token.ephemeral_only || token.max_ttl.is_some(), token.max_ttl),
        };
        let ttl = self.ttl_ms()?;
        if !forced && ttl.is_none() && !self.ephemeral.unwrap_or(was_ephemeral) {
            return Ok(None);
        }
        let latest = max_ttl.map_or(u64::MAX, |max| created_at + max.as_millis().min(MAX_TTL_MS.into()) as u64);
        if latest <= now {
            return Err(RealmError::PastMaxTtl);
        }
        Ok(Some(latest.min(now + ttl.unwrap_or(DEFAULT_TTL_MS))))
    }
}

/// A managed realm's name is also a username and a part of a URL.
pub(crate) fn check_realm_name(name: &str) -> Result<(), RealmError> {
    let unfit = |c: char| c.is_control() || c.is_whitespace() || matches!(c, '/' | '+' | '#');
    if matches!(name, "" | "." | "..") || name.len() > MAX_NAME_BYTES || name.contains(unfit) {
        return Err(RealmError::BadName);
    }
    Ok(())
}

/// Why a request about a realm was refused. The text is for its sender.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum RealmError {
    #[error("a realm's name is 1 to {MAX_NAME_BYTES} bytes, with no blank, control character, /, + or #")]
    BadName,
    #[error("manager_key must be 32 to 1,024 bytes; leave it out to have one made up")]
    BadKey,
    #[error("ttl must be a positive number of seconds, or text such as \"2h\"")]
    BadTtl,
    #[error("this token may only manage realms whose names begin with {0:?}")]
    OutsidePrefix(String),
    #[error("the realm is older than this token's max_ttl, so the token cannot renew it")]
    PastMaxTtl,
    #[error("no realm of that name was made over HTTP, or it has expired")]
    NotFound,
    #[error("the name belongs to a user, or to a realm that the settings name or that is in use; choose another")]
    Reserved,
    #[error("the realm exists; send its manager_key to renew it, or choose another name")]
    Exists,
    #[error("the broker holds as many realms as it can; delete one, or wait for one to expire")]
    Full,
    #[error("too many realms were made from this address (limits.realms_per_hour_per_ip)")]
    TooOften(Duration),
}

impl RealmError {
    pub(crate) fn status(&self) -> u16 {
        match self {
            Self::BadName | Self::BadKey | Self::BadTtl => 400,
            Self::OutsidePrefix(_) | Self::PastMaxTtl => 403,
            Self::NotFound => 404,
            Self::Reserved | Self::Exists | Self::Full => 409,
            Self::TooOften(_) => 429,
        }
    }
}
