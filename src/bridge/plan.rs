//! The settings of one bridge or webhook, with its files read and its realm found.

use std::sync::Arc;

use super::session::Session;
use super::topics::TopicMap;
use crate::auth::Identity;
use crate::config::{self, Config, Direction, HttpUrl};
use crate::packet::{QoS, RetainHandling, SubscriptionOptions, Version};
use crate::realm::Realms;
use crate::shard::{RemoteFiles, Settings};
use crate::transport::ClientTls;

pub(crate) enum Plan {
    Bridge(Arc<BridgePlan>),
    Webhook(Arc<WebhookPlan>),
}

pub(crate) struct BridgePlan {
    pub(super) config: config::Bridge,
    pub(super) files: RemoteFiles,
    pub(super) session: Session,
    pub(super) remote_client_id: String,
    pub(super) state_topic: Option<String>,
    pub(super) outgoing: TopicMap,
    pub(super) incoming: TopicMap,
}

pub(crate) struct WebhookPlan {
    pub(super) config: config::Webhook,
    pub(super) url: HttpUrl,
    pub(super) tls: Option<ClientTls>,
    pub(super) session: Session,
}

impl Plan {
    pub(super) fn session(&self) -> &Session {
        match self {
            Self::Bridge(plan) => &plan.session,
            Self::Webhook(plan) => &plan.session,
        }
    }
}

impl BridgePlan {
    pub(super) fn is_clean_here(&self) -> bool {
        self.config.local_clean_start.unwrap_or(self.config.clean_start)
    }

    /// Whether the other broker sends back what it is sent, unless it is asked not to.
    pub(super) fn can_echo(&self) -> bool {
        goes_both_ways(&self.config)
    }
}

fn goes_both_ways(bridge: &config::Bridge) -> bool {
    let filters = |unless| bridge.topics.iter().filter(move |it| it.direction != unless).map(|it| it.remote_filter());
    let incoming: Vec<_> = filters(Direction::Out).collect();
    filters(Direction::In).any(|outgoing| incoming.iter().any(|incoming| overlap(incoming, &outgoing)))
}

/// Whether some topic matches both filters.
fn overlap(one: &str, other: &str) -> bool {
    let (mut one, mut other) = (one.split('/'), other.split('/'));
    loop {
        match (one.next(), other.next()) {
            (Some("#"), _) | (_, Some("#")) | (None, None) => return true,
            (Some(one), Some(other)) if one == other || one == "+" || other == "+" => {}
            _ => return false,
        }
    }
}

/// It takes the lock of `realms`, so it is not for a shard to call.
pub(crate) fn plans(settings: &Settings, realms: &Realms) -> Arc<[Plan]> {
    let files = |name: &String| settings.remotes.get(name).cloned().unwrap_or_default();
    let bridge = |config: &config::Bridge| {
        let outgoing = TopicMap::new(&config.topics, Direction::Out);
        let (identity, filters) = (Arc::new(Identity::of_bridge(config, realms)), outgoing.subscriptions());
        Plan::Bridge(Arc::new(BridgePlan {
            config: config.clone(),
            files: files(&config.name),
            session: Session { identity, client_id: config.session_id(), filters },
            remote_client_id: config.remote_client_id(),
            state_topic: config.state_topic(),
            outgoing,
            incoming: TopicMap::new(&config.topics, Direction::In),
        }))
    };
    let webhook = |config: &config::Webhook| {
        let (qos, retain_handling) = (QoS::AtLeastOnce, RetainHandling::Never);
        let options = SubscriptionOptions { qos, no_local: false, retain_as_published: true, retain_handling };
        let filters = config.topics.iter().map(|filter| (filter.clone(), options)).collect();
        let identity = Arc::new(Identity::of_webhook(config, realms));
        Some(Plan::Webhook(Arc::new(WebhookPlan {
            config: config.clone(),
            url: config.url.clone()?,
            tls: files(&config.name).tls,
            session: Session { identity, client_id: config.session_id(), filters },
        })))
    };
    settings.config.bridge.iter().map(bridge).chain(settings.config.webhook.iter().filter_map(webhook)).collect()
}

/// What works, but is probably not what the operator wants.
pub(crate) fn warnings(config: &Config) -> Vec<String> {
    let mut warnings = Vec::new();
    for bridge in &config.bridge {
        let name = &bridge.name;
        if bridge.protocol != Version::V5 && !bridge.try_private && goes_both_ways(bridge) {
            warnings.push(format!("the bridge {name:?} {ECHO}; use protocol = \"5\" or try_private = true"));
        }
        if !bridge.check_hostname && bridge.url.iter().any(|url| url.tls) {
            warnings.push(format!("the bridge {name:?} does not check the name in the certificate, so any host of the same CA can pose as the other broker"));
        }
    }
    warnings
}

pub(super) const ECHO: &str = "cannot ask the other broker not to send its own messages back, so subscribers here get \
                               those on a topic that goes both ways twice";
