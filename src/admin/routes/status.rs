//! `/healthz`, `/metrics`, `/api/status` and `/api/nodes`.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::api::Api;
use crate::admin::http::reply::{Answer, content, ok};
use crate::admin::reports::{Totals, metrics};
use crate::cluster::boot_clock;
use crate::server::ShardCommand;
use crate::shard::{Figures, Listener};
use crate::store::StoreStats;

const STORE_PATIENCE: Duration = Duration::from_secs(2);

impl Api {
    pub(super) async fn health(&self) -> Answer {
        ok(json!({ "shards": self.peers.ask_all(ShardCommand::Ping).await?.len() }))
    }

    pub(super) async fn metrics(&self) -> Answer {
        let (totals, mut bridges) = (self.totals().await?, self.bridge_facts().await?);
        // A store that is stuck must not take all the other figures with it.
        let filled = timeout(STORE_PATIENCE, self.fill_queues(bridges.iter_mut().map(|it| &mut it.queue))).await;
        let has_backlogs = matches!(filled, Ok(Ok(())));
        Ok(content(metrics::CONTENT_TYPE, metrics::render(&self.hub, &totals, &bridges, has_backlogs)))
    }

    pub(super) async fn status(&self) -> Answer {
        let (hub, totals) = (&self.hub, self.totals().await?);
        let shard = |shard: &Figures| {
            json!({
                "connections": shard.connections,
                "sessions": shard.sessions,
                "subscriptions": shard.subscriptions,
                "scheduling_delay_ms": shard.delay.as_micros() as f64 / 1000.0,
            })
        };
        let listener = |it: &Listener| {
            json!({
                "name": it.config.name,
                "url": it.config.url.to_string(),
                "addresses": it.figures.addresses.get(),
                "policy": it.config.policy,
                "mount_point": it.config.mount_point,
                "connections": it.figures.open.get(),
                "max_connections": it.config.max_connections,
            })
        };
        let store = |store: &StoreStats| {
            json!({
                "file_bytes": store.file_bytes.get(),
                "used_bytes": store.used_bytes.get(),
                "queued": amount(store.queued_messages.get(), store.queued_bytes.get()),
                "commits": store.commits.get(),
                "failures": store.failures.get(),
                "full": store.full.get() == 1,
            })
        };
        let received = totals.count(|it| it.bytes_received).saturating_sub(totals.sum(|it| it.relayed_bytes.0));
        let sent = totals.count(|it| it.bytes_sent).saturating_sub(totals.sum(|it| it.relayed_bytes.1));
        ok(json!({
            "version": env!("CARGO_PKG_VERSION"),
            "pid": std::process::id(),
            "uptime_seconds": hub.now().steady / 1000,
            "io": hub.backend.to_string(),
            "draining": totals.is_draining(),
            "clients": {
                "connected": totals.sum(|it| it.connected),
                "offline": totals.sum(|it| it.sessions - it.connected),
            },
            "subscriptions": totals.sum(|it| it.subscriptions),
            "received": amount(totals.count(|it| it.messages_received), received),
            "sent": amount(totals.count(|it| it.messages_sent), sent),
            "retained": amount(totals.shards[0].retained_messages, totals.shards[0].retained_bytes),
            "queued_bytes": hub.shared_counters.queued_bytes(),
            "no_subscriber": totals.count(|it| it.no_subscriber),
            "dropped": totals.dropped(),
            "rate_limited": totals.rate_limited(),
            "refused_connections": totals.by_code(|it| &it.refused_connections),
            "refused_publishes": totals.by_code(|it| &it.refused_publishes),
            "refused_subscriptions": totals.by_code(|it| &it.refused_subscriptions),
            "disconnects": totals.by_code(|it| &it.disconnects),
            "store": hub.store_stats.as_deref().map(store),
            "history": hub.history.as_ref().map(|history| history.stats()),
            "warnings": hub.warnings(),
            "listeners": hub.settings().listeners.iter().map(listener).collect::<Vec<_>>(),
            "shards": totals.shards.iter().map(shard).collect::<Vec<_>>(),
        }))
    }

    /// A broker that is in no cluster has no name, and knows no nodes.
    pub(super) fn nodes(&self) -> Answer {
        let roster = self.hub.cluster.as_ref();
        let nodes = roster.map(|roster| roster.nodes(boot_clock())).unwrap_or_default();
        ok(json!({ "node": roster.map(|roster| roster.name()), "nodes": nodes }))
    }

    async fn totals(&self) -> Answer<Totals> {
        let shards = self.peers.ask_all(ShardCommand::Figures).await?;
        Ok(Totals { shards, refused_creations: self.creations.refused() })
    }
}

fn amount(messages: u64, bytes: u64) -> serde_json::Value {
    json!({ "messages": messages, "bytes": bytes })
}
