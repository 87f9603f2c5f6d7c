//! One generation of the settings, with the files that they name already read.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::listeners::Listeners;
use crate::auth::Rules;
use crate::config::{Config, Digests, RealmLimits, Secret};
use crate::realm::Realm;
use crate::topic::Filter;
use crate::transport::{ClientTls, ServerTls};

/// Immutable: a reload makes a new one.
pub(crate) struct Settings {
    pub config: Arc<Config>,
    pub rules: Arc<Rules>,
    pub listeners: Listeners,
    /// The certificate of the HTTP listener.
    pub https: Option<ServerTls>,
    pub max_packet_size: usize,
    pub max_connect_size: usize,
    /// Whether any realm has a rate. Without one, no connection is metered.
    pub has_rates: bool,
    /// The same for `max_queued_per_realm`.
    pub has_queue_quotas: bool,
    /// Whether there is that, or a `max_payload_size`.
    pub has_publish_limits: bool,
    /// What the webhooks subscribe to. A message that matches is given a [`crate::message::Stamp`].
    pub stamped: Vec<String>,
    /// By the name of a bridge or a webhook.
    pub remotes: BTreeMap<String, RemoteFiles>,
    /// Only in a cluster.
    pub digests: Digests,
    general: RealmLimits,
    overridden: BTreeMap<String, RealmLimits>,
}

/// What a bridge or a webhook reads from files.
#[derive(Clone, Default)]
pub(crate) struct RemoteFiles {
    pub tls: Option<ClientTls>,
    pub password: Option<Secret>,
}

impl Settings {
    pub(crate) fn new(config: Config, rules: Rules, listeners: Listeners, https: Option<ServerTls>) -> Self {
        let limits = &config.limits;
        let size = |limit: Option<u64>| limit.map_or(usize::MAX, |bytes| bytes as usize);
        // No realm has an empty name.
        let general = limits.in_realm("");
        let overridden: BTreeMap<_, _> =
            limits.realms.keys().map(|name| (name.clone(), limits.in_realm(name))).collect();
        let has_rate =
            |it: &RealmLimits| it.max_message_rate.or(it.messages_per_second).or(it.bytes_per_second).is_some();
        let has_rates = overridden.values().chain([&general]).any(has_rate);
        let has_queue_quotas = overridden.values().chain([&general]).any(|it| it.max_queued_per_realm.is_some());
        let filters = config.webhook.iter().flat_map(|webhook| &webhook.topics);
        Self {
            stamped: filters.filter_map(|text| Some(Filter::parse(text).ok()?.pattern.to_owned())).collect(),
            remotes: BTreeMap::new(),
            digests: Digests::default(),
            max_packet_size: size(limits.max_packet_size),
            max_connect_size: size(limits.max_connect_size),
            has_rates,
            has_queue_quotas,
            has_publish_limits: has_queue_quotas || limits.max_payload_size.is_some(),
            general,
            overridden,
            config: Arc::new(config),
            rules: Arc::new(rules),
            listeners,
            https,
        }
    }

    /// The broker's own, each with its file unless the settings no longer name one.
    pub(crate) fn certificates(&self) -> impl Iterator<Item = (Option<&Path>, &ServerTls)> {
        let all = self.listeners.iter().map(|it| (&it.config.cert_file, &it.tls));
        all.chain([(&self.config.tls.cert_file, &self.https)])
            .filter_map(|(file, tls)| Some((file.as_deref(), tls.as_ref()?)))
    }

    #[inline]
    pub fn limits_of(&self, realm: &Realm) -> &RealmLimits {
        if self.overridden.is_empty() {
            &self.general
        } else {
            self.overridden.get(&*realm.name).unwrap_or(&self.general)
        }
    }
}
