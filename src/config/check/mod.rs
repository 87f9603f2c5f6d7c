//! Checks that span several keys.

mod conflict;
mod listeners;
mod remotes;

use std::collections::HashSet;

use super::parse::cluster_values::NatsUrl;
use super::parse::quoted;
use super::schema::{Auth, Config, Http, MAX_NAME, default_remote_client_id, mosquitto_session_id};
use conflict::{Conflict, conflict};

pub(super) fn check(config: &Config) -> Result<(), Conflict> {
    listeners::check(config)?;
    remotes::check(config)?;
    certificates(config)?;
    for (name, auth) in config.policies() {
        let table = name.map_or_else(|| "auth".into(), |name| format!("policy.{name}"));
        name.map(policy_name).transpose()?;
        users(&table, auth, config.has_certificate_names(name))?;
        jwt(&table, auth)?;
        login_service(&table, auth)?;
    }
    tokens(&config.http)?;
    cluster(config)?;
    if config.startup.logging.file == config.startup.logging.error_file {
        let keys = ["logging.error_file", "logging.file"];
        return conflict(&keys, "logging.file and logging.error_file are the same", "give each a name of its own");
    }
    Ok(())
}

fn cluster(Config { startup, persistence, overload, bridge, .. }: &Config) -> Result<(), Conflict> {
    let (cluster, folder) = (&startup.cluster, &startup.persistence);
    if !cluster.is_on() {
        return Ok(());
    }
    let unfit = [
        (
            persistence.snapshot_interval.is_some(),
            "persistence.snapshot_interval",
            "set it to 0: a cluster commits first",
        ),
        (overload.shed_delay_ms.is_some(), "overload.shed_delay_ms", "leave it out, and add a node"),
        (folder.import.is_some(), "persistence.import", "leave it out, and run `rusquitto import` once"),
        (folder.reset_file.is_some(), "persistence.reset_file", "leave it out; a new cluster.name starts afresh"),
    ];
    if let Some((_, key, remedy)) = unfit.into_iter().find(|(is_set, ..)| *is_set) {
        return conflict(&[key, "cluster.nats"], format!("{key} cannot be used in a cluster"), remedy);
    }
    // A mosquitto.conf names the session after the host, so each node would look for it under another id.
    for bridge in bridge {
        let by_host = default_remote_client_id(&bridge.name);
        if bridge.session_id() == mosquitto_session_id(&by_host) && bridge.client_id.as_ref() != Some(&by_host) {
            let cause = format!("in a cluster the bridge {} cannot be named after this host", quoted(&bridge.name));
            let remedy = format!("add `remote_clientid {by_host}` to it on every node, or in TOML that `client_id`");
            return conflict(&["cluster.nats"], cause, remedy);
        }
    }
    if cluster.cert_file.is_some() != cluster.key_file.is_some() {
        let keys = ["cluster.cert_file", "cluster.key_file"];
        return conflict(&keys, "[cluster] has only one of cert_file and key_file", "give both");
    }
    let [first, others @ ..] = &cluster.nats[..] else { return Ok(()) };
    let login = |url: &NatsUrl| (url.expose().username().to_owned(), url.expose().password().map(str::to_owned));
    if others.iter().any(|url| login(url) != login(first) && !url.expose().username().is_empty()) {
        let remedy = "give the login in the first URL, where it counts for all";
        return conflict(&["cluster.nats"], "the URLs of cluster.nats have different logins", remedy);
    }
    Ok(())
}

/// It is stored with sessions, before a `/`.
fn policy_name(name: &str) -> Result<(), Conflict> {
    if (1..=MAX_NAME).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c)) {
        return Ok(());
    }
    let remedy = format!("use up to {MAX_NAME} letters, digits, -, _ and :");
    conflict(&[&format!("policy.{name}"), "policy"], format!("a policy cannot be called {}", quoted(name)), remedy)
}

fn certificates(Config { startup, tls, listener, .. }: &Config) -> Result<(), Conflict> {
    let (mqtts, https) = (startup.tls.enabled && listener.is_empty(), startup.http.enabled && startup.http.tls);
    let (cert, key, ca) = (tls.cert_file.is_some(), tls.key_file.is_some(), tls.client_ca_file.is_some());
    let cert = (cert, "tls.cert_file", "the certificate chain");
    let key = (key, "tls.key_file", "the certificate's private key");
    let ca = (ca, "tls.client_ca_file", "the authorities that sign client certificates");
    let needs = [
        (mqtts, "tls.enabled", cert),
        (mqtts, "tls.enabled", key),
        (https, "http.tls", cert),
        (https, "http.tls", key),
        (mqtts && tls.require_client_cert, "tls.require_client_cert", ca),
        (mqtts && tls.cert_cn_as_username, "tls.cert_cn_as_username", ca),
        (mqtts && tls.crl_file.is_some(), "tls.crl_file", ca),
    ];
    match needs.into_iter().find(|(on, _, (given, ..))| *on && !given) {
        Some((_, key, (_, needed, content))) => {
            conflict(&[key], format!("{key} needs {needed}"), format!("set {needed} to a PEM file with {content}"))
        }
        None => Ok(()),
    }
}

fn users(table: &str, auth: &Auth, certificate_names: bool) -> Result<(), Conflict> {
    if auth.trust_usernames && auth.has_credentials() {
        let key = format!("{table}.trust_usernames");
        let cause = format!("{key} would let anyone pass for a user who has a password or a token");
        return conflict(&[&key], cause, "leave it out, or give those users a policy of their own");
    }
    let other_logins = certificate_names || auth.password_file.is_some() || auth.jwt.is_some() || auth.http.is_some();
    let mut names = HashSet::new();
    for (position, user) in auth.users.iter().enumerate() {
        let refuse = |complaint: &str, remedy| {
            let cause = format!("the user {} {complaint}", quoted(&user.username));
            conflict(&[&format!("{table}.users.{position}")], cause, remedy)
        };
        if user.username.is_empty() {
            return conflict(
                &[&format!("{table}.users.{position}")],
                "a user has no username",
                "add username = \"NAME\"",
            );
        }
        if !names.insert(&user.username) {
            return refuse("is given twice", "merge the two, or rename one");
        }
        match (&user.password, &user.password_hash) {
            (Some(_), Some(_)) => return refuse("has both password and password_hash", "keep only one"),
            (None, None) if !other_logins => {
                return refuse("has no way to log in", "add password_hash, from `rusquitto passwd`, or password");
            }
            _ => {}
        }
    }
    Ok(())
}

fn jwt(table: &str, auth: &Auth) -> Result<(), Conflict> {
    let (key, Some(jwt)) = (format!("{table}.jwt"), &auth.jwt) else { return Ok(()) };
    let remedy = "give one of jwks_url, jwks_file, public_key_file and secret";
    let given = [jwt.secret.is_some(), jwt.public_key_file.is_some(), jwt.jwks_file.is_some(), jwt.jwks_url.is_some()];
    match given.into_iter().filter(|&is_given| is_given).count() {
        0 => conflict(&[&key], format!("{key} has no key"), remedy),
        2.. => conflict(&[&key], format!("{key} has two keys"), remedy),
        1 if jwt.ca_file.is_some() && !jwt.jwks_url.as_ref().is_some_and(|url| url.uses_tls()) => {
            let key = format!("{key}.ca_file");
            conflict(&[&key], format!("{key} needs a jwks_url that begins with https://"), "give one, or leave it out")
        }
        1 => Ok(()),
    }
}

fn login_service(table: &str, auth: &Auth) -> Result<(), Conflict> {
    let (key, Some(service)) = (format!("{table}.http"), &auth.http) else { return Ok(()) };
    let (complaint, remedy) = match &service.url {
        None => ("has no url", "add one such as url = \"https://example.com/mqtt/login\""),
        Some(url) if !url.uses_tls() && service.files().iter().any(|file| file.is_some()) => {
            ("has keys for TLS and a url without", "begin it with https://, or leave out those keys")
        }
        Some(_) if service.cert_file.is_some() != service.key_file.is_some() => {
            ("has only one of cert_file and key_file", "give both")
        }
        Some(_) => return Ok(()),
    };
    conflict(&[&key], format!("{key} {complaint}"), remedy)
}

fn tokens(http: &Http) -> Result<(), Conflict> {
    let mut seen: HashSet<_> = http.admin_token.iter().map(|token| token.expose()).collect();
    if http.read_token.as_ref().is_some_and(|token| !seen.insert(token.expose())) {
        return conflict(
            &["http.read_token"],
            "http.read_token is the same as http.admin_token",
            "make them different",
        );
    }
    for (position, entry) in http.management_tokens.iter().enumerate() {
        let key = format!("http.management_tokens.{position}");
        if entry.token.expose().is_empty() {
            return conflict(&[&key], "a management token has no token", "add token = \"A LONG RANDOM TEXT\"");
        }
        if !seen.insert(entry.token.expose()) {
            return conflict(&[&key], "this management token is the same as another token", "make each one different");
        }
    }
    Ok(())
}
