//! What is asked of a token, and what it says.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::runtime::Handle;

use super::jwks::parse_jwks;
use super::key::Key;
use super::pem::read_public_keys;
use super::signature::{MALFORMED, open};
use super::source::{KeySource, Schedule};
use crate::auth::fingerprint::Fingerprint;
use crate::auth::identity::{Denial, KeyVersion, Token};
use crate::auth::text::is_printable;
use crate::config::{self, ConfigError, read_text};

/// An issuer's clock may run this far ahead of ours. `exp` gets no such allowance.
const NOT_BEFORE_LEEWAY_MS: u64 = 60_000;

/// The keys that sign one issuer's tokens, and what is asked of those.
pub(in crate::auth) struct JwtKey {
    keys: Keys,
    settings: config::Jwt,
    /// Changes with what is asked of a token, but not with the keys.
    requirements: u64,
}

enum Keys {
    Fixed(Vec<Key>),
    Fetched(Arc<KeySource>, Schedule),
}

/// What a valid token says.
pub(in crate::auth) struct Claims {
    pub subject: String,
    pub realm: Option<String>,
    pub token: Box<Token>,
    /// For [`JwtKey::has_version`].
    pub key_version: KeyVersion,
}

/// A `jwks_url` that gave no keys.
#[derive(serde::Serialize)]
pub(crate) struct FailedFetch {
    url: String,
    error: String,
}

struct RawClaims {
    sub: Option<String>,
    exp: Option<f64>,
    nbf: Option<f64>,
    realm: Option<String>,
    publish: Option<Vec<String>>,
    subscribe: Option<Vec<String>>,
}

impl JwtKey {
    /// Reads the files, and fetches nothing. `previous` is what a reload replaces.
    pub(in crate::auth) fn load(settings: &config::Jwt, previous: Option<&Self>) -> Result<Self, ConfigError> {
        let keys = if let Some(url) = &settings.jwks_url {
            Keys::Fetched(KeySource::new(url, previous.and_then(Self::source)), Schedule::load(url, settings)?)
        } else if let Some(path) = &settings.jwks_file {
            Keys::Fixed(parse_jwks(read_text(path)?.as_bytes()).map_err(|why| {
                let remedy = "give the JSON Web Key Set with the issuer's public keys, which begins with {\"keys\": [";
                ConfigError::new(format!("auth.jwt.jwks_file cannot be used: {why}"), remedy).in_file(path)
            })?)
        } else if let Some(path) = &settings.public_key_file {
            Keys::Fixed(read_public_keys(path)?)
        } else {
            let empty = || ConfigError::new("auth.jwt.secret is empty", "make one with `openssl rand -hex 32`");
            Keys::Fixed(vec![settings.secret.as_ref().and_then(|it| Key::secret(it.expose())).ok_or_else(empty)?])
        };
        Ok(Self::new(keys, config::Jwt { secret: None, ..settings.clone() }))
    }

    pub(in crate::auth) fn for_realm(manager_key: &str) -> Option<Self> {
        Some(Self::new(Keys::Fixed(vec![Key::secret(manager_key)?]), config::Jwt::default()))
    }

    fn new(keys: Keys, settings: config::Jwt) -> Self {
        let it = &settings;
        let claims = [&it.subject_claim, &it.audience_claim, &it.realm_claim, &it.publish_claim, &it.subscribe_claim];
        let requirements = format!("{:?} {:?} {claims:?}", it.issuer, it.audience);
        Self { keys, requirements: Fingerprint::of(&[requirements.as_bytes()]).short(), settings }
    }

    pub(in crate::auth) fn source(&self) -> Option<&Arc<KeySource>> {
        if let Keys::Fetched(source, _) = &self.keys { Some(source) } else { None }
    }

    /// Has the keys of a `jwks_url` kept up to date. `withdrawn` is called whenever some may have gone.
    pub(in crate::auth) fn follow(&self, tokio: &Handle, withdrawn: impl Fn() + Send + 'static) {
        if let Keys::Fetched(source, schedule) = &self.keys {
            source.follow(schedule.clone(), tokio, withdrawn);
        }
    }

    pub(in crate::auth) fn fetch_now(&self) {
        if let Some(source) = self.source() {
            source.fetch_now();
        }
    }

    /// Replaces a `jwks_url` by the keys that it gives now. Whoever shares its source keeps the keys that it has. The
    /// fetch begins before the result is awaited.
    pub(in crate::auth) fn freeze(&mut self) -> Option<impl Future<Output = Result<(), FailedFetch>>> {
        let Keys::Fetched(source, schedule) = &self.keys else { return None };
        let (url, source, schedule) = (source.url().to_string(), source.clone(), schedule.clone());
        let fetch = tokio::spawn(async move { source.fetch(&schedule).await });
        Some(async move {
            let fetched = fetch.await.unwrap_or_else(|error| Err(error.to_string()));
            self.keys = Keys::Fixed(fetched.map_err(|error| FailedFetch { url, error })?);
            Ok(())
        })
    }

    /// Whether the key that passed a token is still among these, under the same requirements. It takes no lock.
    pub(in crate::auth) fn has_version(&self, version: KeyVersion) -> bool {
        version.requirements == self.requirements
            && match &self.keys {
                Keys::Fixed(keys) => keys.iter().any(|key| key.digest == version.key),
                Keys::Fetched(source, _) => source.keeps(version.key),
            }
    }

    fn read(&self, claims: &Map<String, Value>) -> Result<RawClaims, &'static str> {
        let names = &self.settings;
        if let Some(issuer) = &names.issuer
            && !holds(claims.get("iss").filter(|it| !it.is_null()).ok_or("has no iss claim")?, issuer)
        {
            return Err("is from another issuer");
        }
        if let Some(audience) = &names.audience {
            let is_ours = match claims.get(&names.audience_claim) {
                None | Some(Value::Null) if names.audience_claim == "aud" => return Err("has no aud claim"),
                None | Some(Value::Null) => return Err("lacks the claim that auth.jwt.audience_claim names"),
                Some(claim) => holds(claim, audience),
            };
            if !is_ours {
                return Err("is for another audience");
            }
        }
        Ok(RawClaims {
            sub: claim(claims, &names.subject_claim)?,
            exp: claim(claims, "exp")?,
            nbf: claim(claims, "nbf")?,
            realm: if names.realm_claim.is_empty() { None } else { claim(claims, &names.realm_claim)? },
            publish: claim(claims, &names.publish_claim)?,
            subscribe: claim(claims, &names.subscribe_claim)?,
        })
    }

    pub(in crate::auth) fn verify(&self, token: &[u8], now: u64) -> Result<Claims, Denial> {
        let refuse = |why| Err(Denial::Token(why));
        let (claims, key) = match &self.keys {
            Keys::Fixed(keys) => open(token, keys, self.settings.jwks_file.is_some())?,
            Keys::Fetched(source, _) => open(token, &source.keys(), true)?,
        };
        let claims = self.read(&claims).map_err(Denial::Token)?;
        let milliseconds = |seconds: f64| (seconds * 1000.0) as u64;
        let Some(expires_at) = claims.exp.map(milliseconds) else { return refuse("has no exp claim") };
        if expires_at <= now {
            return refuse("has expired");
        }
        if claims.nbf.is_some_and(|start| milliseconds(start) > now.saturating_add(NOT_BEFORE_LEEWAY_MS)) {
            return refuse("is not valid yet");
        }
        let Some(subject) = claims.sub.filter(|subject| is_printable(subject)) else {
            return refuse(match &*self.settings.subject_claim {
                "sub" => "has no usable sub claim",
                _ => "has no usable name in the claim that auth.jwt.subject_claim names",
            });
        };
        let token = Token::new(expires_at, claims.realm.is_some(), claims.publish, claims.subscribe.as_deref());
        let key_version = KeyVersion { key, requirements: self.requirements };
        Ok(Claims { subject, realm: claims.realm, token: token.map_err(Denial::Token)?, key_version })
    }
}

/// Whether a claim is this text, or a list that has it.
fn holds(claim: &Value, wanted: &str) -> bool {
    claim.as_array().map_or(claim == wanted, |several| several.iter().any(|one| one == wanted))
}

fn claim<T: DeserializeOwned>(claims: &Map<String, Value>, name: &str) -> Result<Option<T>, &'static str> {
    claims.get(name).map_or(Ok(None), |value| serde::Deserialize::deserialize(value).map_err(|_| MALFORMED))
}
