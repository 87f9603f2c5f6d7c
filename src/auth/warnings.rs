//! Settings that work, but that the operator would probably not choose knowingly.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::rules::Rules;
use crate::config::{Auth, Config, Hosts, HttpUrl, ListenAddress, Listener};

/// RFC 7518, section 3.2.
const MIN_SECRET_BYTES: usize = 32;

impl Rules {
    /// One line each, for the log at start-up.
    pub(crate) fn warnings(config: &Config) -> Vec<String> {
        let (Config { startup, tls, .. }, listeners, mut warnings) = (config, config.listeners(), Vec::new());
        for (name, auth) in config.policies() {
            let table = name.map_or_else(|| "auth".into(), |name| format!("policy.{name}"));
            let mut own = listeners.iter().filter(|listener| listener.policy.as_deref() == name).peekable();
            if own.peek().is_none() && (name.is_some() || *auth != Auth::default()) {
                warnings.push(format!("no listener uses [{table}]; a listener's `policy` says which it uses"));
            }
            warnings.extend(own.find_map(|listener| open_address(listener, auth)).map(|address| {
                format!(
                    "anyone who can reach {address} may read and publish every topic; \
                     set {table}.password_file, or limit {table}.anonymous_publish and {table}.anonymous_subscribe"
                )
            }));
            warnings.extend(auth.password_file.as_deref().and_then(world_readable));
            warnings.extend(policy_warnings(&table, auth));
        }
        let key_files = listeners.iter().map(|it| &it.key_file).chain(startup.http.tls.then_some(&tls.key_file));
        warnings.extend(key_files.filter_map(Option::as_deref).filter_map(world_readable));
        warnings
    }

    /// The same for the settings file at `path`, from which `config` was read.
    pub(crate) fn settings_file_warning(config: &Config, path: &Path) -> Option<String> {
        (config.has_secrets() && !config.secrets_are_overrides).then(|| world_readable(path)).flatten()
    }
}

/// `table` is `auth` or `policy.NAME`.
fn policy_warnings(table: &str, auth: &Auth) -> Vec<String> {
    let mut warnings = Vec::new();
    let secret = auth.jwt.as_ref().and_then(|jwt| jwt.secret.as_ref());
    if secret.is_some_and(|secret| secret.expose().len() < MIN_SECRET_BYTES) {
        warnings.push(format!(
            "{table}.jwt.secret is shorter than {MIN_SECRET_BYTES} bytes, so it could be guessed from any token; \
             make one with `openssl rand -hex 32`"
        ));
    }
    if auth.jwt.as_ref().is_some_and(|jwt| jwt.audience.is_none()) {
        warnings.push(format!(
            "{table}.jwt.audience is not set, so a token that the same key signed for any other service gets in too; \
             set it to the aud claim of this broker's tokens"
        ));
    }
    if auth.jwt.as_ref().and_then(|jwt| jwt.jwks_url.as_ref()).is_some_and(HttpUrl::is_exposed) {
        warnings.push(format!(
            "{table}.jwt.jwks_url is plain HTTP, so anyone on the way can put in a key and make tokens; use https://"
        ));
    }
    if auth.http.as_ref().and_then(|service| service.url.as_ref()).is_some_and(HttpUrl::is_exposed) {
        warnings.push(format!(
            "{table}.http.url is plain HTTP, so anyone on the way can read passwords and let clients in; use https://"
        ));
    }
    warnings
}

/// Where other machines reach a listener that asks nothing of them.
fn open_address(listener: &Listener, auth: &Auth) -> Option<String> {
    let anonymous = auth.allow_anonymous.unwrap_or(!auth.has_credentials());
    let limited = auth.acl_file.is_some() || auth.anonymous_publish.is_some() || auth.anonymous_subscribe.is_some();
    if !anonymous
        || limited
        || listener.requires_certificate()
        || listener.cert_login_only
        || listener.mount_point.is_some()
    {
        return None;
    }
    match (&listener.url.address, &listener.url.known_addresses()[..]) {
        (ListenAddress::Tcp(Hosts::Name(name), _), []) => Some(name.clone()),
        (_, addresses) => addresses.iter().find(|it| !it.to_canonical().is_loopback()).map(ToString::to_string),
    }
}

fn world_readable(path: &Path) -> Option<String> {
    let mode = path.metadata().ok()?.permissions().mode();
    let path = path.display();
    (mode & 0o004 != 0).then(|| format!("{path} holds secrets and every user can read it; run `chmod o-r {path}`"))
}
