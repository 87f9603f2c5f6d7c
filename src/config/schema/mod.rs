//! Every key, each declared once with its type, its default and its reader. `defaults.toml` describes them for users.
//!
//! A key that is declared in `startup` needs a restart, and a reload that changes it says so.

mod auth;
mod limits;
mod listener;
mod reloadable;
mod remotes;
mod startup;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::parse::values::Read;
use super::parse::{Nested, Node, Outline, Section, table};
pub(crate) use auth::{Auth, Jwt, LoginService, User};
pub(crate) use limits::{Limits, RealmLimits};
pub(super) use listener::MAX_NAME;
pub(crate) use listener::{CertificateName, Listener};
use reloadable::Groups;
pub(crate) use reloadable::{
    History, Http, Logging, ManagementToken, Overload, Persistence, Server, Sys, Tls, WhenFull, WillOnTakeover,
};
pub(crate) use remotes::{Bridge, BridgeTopic, Direction, MAX_BATCH, Notifications, Webhook};
pub(super) use remotes::{MAX_IN_FLIGHT, default_remote_client_id, mosquitto_session_id};
pub(crate) use startup::{Cluster, HttpListener, Io, LogFormat, LogOutputs, Placement, Startup, StoreFolder, Strategy};

/// The broker's settings. A loaded one has passed every check, and its paths are resolved against its file.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Config {
    /// A reload applies everything but this, which is then what the next start will use.
    pub startup: Startup,
    pub server: Server,
    pub tls: Tls,
    pub logging: Logging,
    pub auth: Auth,
    pub limits: Limits,
    pub overload: Overload,
    pub persistence: Persistence,
    pub groups: Groups,
    pub history: History,
    pub sys: Sys,
    pub http: Http,
    /// As they were written. [`Self::listeners`] has the ones in force.
    pub listener: Vec<Listener>,
    pub policy: BTreeMap<String, Auth>,
    /// What the operator should know about how a mosquitto.conf was read.
    pub notes: Vec<String>,
    /// All its secrets come from flags or variables, and none from the file.
    pub secrets_are_overrides: bool,
    pub bridge: Vec<Bridge>,
    pub webhook: Vec<Webhook>,
}

impl Config {
    /// Every file that these settings name and use. The settings file is not among them.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let (Self { startup, tls, .. }, listeners) = (self, self.listeners());
        let https = [&tls.cert_file, &tls.key_file].into_iter().filter(|_| startup.http.enabled && startup.http.tls);
        let remotes = self.bridge.iter().flat_map(Bridge::files).chain(self.webhook.iter().flat_map(Webhook::files));
        let files = https.chain(remotes).filter_map(Option::as_deref).chain(listeners.iter().flat_map(Listener::files));
        files.chain(self.policies().flat_map(|(_, auth)| auth.files())).map(Path::to_owned).collect()
    }

    /// The `[[listener]]` tables with what they inherit, or else the listeners of `[server]` and `[tls]`.
    pub(crate) fn listeners(&self) -> Vec<Listener> {
        self.listeners_since(&self.startup)
    }

    /// The same in a broker that was `started` with other values of the keys that need a restart.
    pub(crate) fn listeners_since(&self, started: &Startup) -> Vec<Listener> {
        listener::resolve(&self.listener, started, &self.server, &self.tls)
    }

    /// `[auth]`, which has no name, and then each `[policy.NAME]`.
    pub(crate) fn policies(&self) -> impl Iterator<Item = (Option<&str>, &Auth)> {
        [(None, &self.auth)].into_iter().chain(self.policy.iter().map(|(name, auth)| (Some(&**name), auth)))
    }

    /// Whether it has a password, a token or a key that lets someone in.
    pub(crate) fn has_secrets(&self) -> bool {
        let (policies, http) = (|| self.policies().map(|(_, auth)| auth), &self.http);
        let passwords =
            policies().flat_map(|auth| &auth.users).flat_map(|user| [&user.password, &user.password_hash]).flatten();
        let tokens =
            http.management_tokens.iter().map(|entry| &entry.token).chain(&http.admin_token).chain(&http.read_token);
        let mut secrets =
            passwords.chain(tokens).chain(policies().flat_map(|auth| &auth.jwt).flat_map(|jwt| &jwt.secret));
        let has_headers = policies().flat_map(|auth| &auth.http).any(|service| !service.headers.is_empty());
        secrets.next().is_some() || has_headers
    }

    /// Whether a certificate can log a client in under this policy.
    pub(crate) fn has_certificate_names(&self, policy: Option<&str>) -> bool {
        if self.listener.is_empty() {
            return policy.is_none() && self.tls.cert_cn_as_username;
        }
        self.listeners().iter().any(|it| it.policy.as_deref() == policy && it.certificate_name().is_some())
    }

    pub(crate) fn has_user_in(&self, realm: &str) -> bool {
        self.policies().flat_map(|(_, auth)| &auth.users).any(|user| user.realm.as_deref() == Some(realm))
    }

    /// The realms that bridges and webhooks name.
    pub(crate) fn remote_realms(&self) -> impl Iterator<Item = &str> {
        let realms = self.bridge.iter().map(|it| &it.realm).chain(self.webhook.iter().map(|it| &it.realm));
        realms.filter_map(Option::as_deref)
    }

    /// A cluster has persistence, and its bridges have the same id on the other broker whichever node runs them.
    pub(super) fn fit_to_cluster(&mut self) {
        if self.startup.cluster.is_on() {
            self.startup.persistence.enabled = true;
            for bridge in &mut self.bridge {
                bridge.client_id.get_or_insert_with(|| format!("{}.{}", self.startup.cluster.name, bridge.name));
            }
        }
    }

    pub(super) fn outline() -> Outline {
        let mut outline = Outline::default();
        Self::default().describe(&mut outline);
        outline
    }

    /// Each table of a file, and the fields that hold its keys.
    fn tables(&mut self) -> Vec<(&'static str, Vec<&mut dyn Section>)> {
        let Self {
            startup, server, tls, logging, auth, limits, overload, persistence, groups, history, sys, http, ..
        } = self;
        vec![
            ("server", vec![&mut startup.server, server]),
            ("tls", vec![&mut startup.tls, tls]),
            ("runtime", vec![&mut startup.runtime]),
            ("logging", vec![logging, &mut startup.logging]),
            ("auth", vec![auth]),
            ("limits", vec![limits]),
            ("overload", vec![overload]),
            ("persistence", vec![&mut startup.persistence, persistence]),
            ("groups", vec![&mut startup.groups, groups]),
            ("history", vec![&mut startup.history, history]),
            ("sys", vec![sys]),
            ("http", vec![&mut startup.http, http]),
            ("cluster", vec![&mut startup.cluster]),
        ]
    }
}

impl Section for Config {
    fn header(&self) -> &'static str {
        ""
    }

    fn describe(&mut self, outline: &mut Outline) {
        for (name, parts) in self.tables() {
            outline.add("", &[name]);
            for part in parts {
                part.describe(outline);
            }
        }
        outline.add("", &["listener", "policy"]);
        Listener::default().describe(outline);
        outline.add("", &["bridge", "webhook"]);
        <Vec<Bridge>>::describe(outline);
        <Vec<Webhook>>::describe(outline);
    }

    fn set<'a>(&mut self, key: &str, node: &Node<'a>, outline: &Outline) -> Option<Read<'a, ()>> {
        match key {
            "listener" => return Some(self.listener.read(node, outline)),
            "policy" => return Some(self.policy.read(node, outline)),
            "bridge" => return Some(self.bridge.read(node, outline)),
            "webhook" => return Some(self.webhook.read(node, outline)),
            _ => {}
        }
        let (_, mut parts) = self.tables().into_iter().find(|(name, _)| *name == key)?;
        Some(table(&mut parts, node, outline))
    }
}
