//! Short digests of the settings that have to be the same on every node of a cluster.

use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::error::ConfigError;
use super::schema::{Auth, Config};
use super::secret::Secret;
use super::text::read_text;

/// They are too short to confirm a guess at a password.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Digests {
    pub users: u16,
    pub acls: u16,
    pub bridges: u16,
}

impl Digests {
    /// It reads the password and ACL files. Comments, line endings and the order of users do not count.
    pub fn of(config: &Config) -> Result<Self, ConfigError> {
        let (mut users, mut acls) = (Vec::new(), Vec::new());
        for (policy, auth) in config.policies() {
            let under_policy = |line: String| format!("{policy:?} {line}");
            users.extend(lines_of(auth.password_file.as_deref())?.into_iter().chain(logins(auth)).map(under_policy));
            acls.extend(lines_of(auth.acl_file.as_deref())?.into_iter().chain(lists(auth)).map(under_policy));
        }
        let bridges = config.bridge.iter().map(|it| format!("{:?} {:?}", it.session_id(), it.realm));
        let mut bridges =
            Vec::from_iter(bridges.chain(config.webhook.iter().map(|it| format!("{:?} {:?}", it.name, it.realm))));
        users.sort_unstable();
        bridges.sort_unstable();
        Ok(Self { users: short(&users), acls: short(&acls), bridges: short(&bridges) })
    }

    /// The names of those that differ.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let all = [
            (self.users, other.users, "users"),
            (self.acls, other.acls, "ACLs"),
            (self.bridges, other.bridges, "bridges and webhooks"),
        ];
        all.into_iter().filter(|(own, other, _)| own != other).map(|(.., name)| name).collect()
    }
}

fn lines_of(file: Option<&Path>) -> Result<Vec<String>, ConfigError> {
    let text = file.map(read_text).transpose()?.unwrap_or_default();
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    Ok(lines.map(String::from).collect())
}

fn logins(auth: &Auth) -> impl Iterator<Item = String> {
    let ways = format!("{:?}", (auth.allow_anonymous, auth.trust_usernames, auth.jwt.is_some(), auth.http.is_some()));
    let users = auth.users.iter().map(|user| {
        let secret = user.password.as_ref().or(user.password_hash.as_ref()).map(Secret::expose);
        format!("{:?}", (&user.username, secret, &user.realm))
    });
    users.chain([ways])
}

fn lists(auth: &Auth) -> Vec<String> {
    let users = auth.users.iter().filter(|user| user.publish.is_some() || user.subscribe.is_some());
    let mut lists = Vec::from_iter(users.map(|user| format!("{:?}", (&user.username, &user.publish, &user.subscribe))));
    lists.sort_unstable();
    lists.push(format!("{:?}", (&auth.anonymous_publish, &auth.anonymous_subscribe)));
    lists
}

fn short(lines: &[String]) -> u16 {
    let hash = digest(&SHA256, lines.join("\n").as_bytes());
    u16::from_le_bytes([hash.as_ref()[0], hash.as_ref()[1]])
}
