//! `POST /api/reload`, and its dry run.

use std::sync::Arc;

use hyper::Uri;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::api::Api;
use crate::admin::http::reply::{Answer, Refusal, ok};
use crate::admin::http::request::Query;
use crate::server::ShardCommand;

/// A dry run names up to this many clients, and as many subscriptions.
pub(super) const MAX_LISTED: usize = 1000;

impl Api {
    pub(super) async fn reload(&self, uri: &Uri) -> Answer {
        if Query::of(uri, &["dry_run"])?.flag("dry_run")? {
            return self.rehearse_reload().await;
        }
        let hub = self.hub.clone();
        let outcome = spawn_blocking(move || hub.reload()).await.map_err(Refusal::unavailable)?;
        let refused = |error| Refusal::bad_request(format!("not reloaded, so the old settings stay: {error}"));
        ok(json!({ "needs_restart": outcome.map_err(refused)? }))
    }

    async fn rehearse_reload(&self) -> Answer {
        let hub = self.hub.clone();
        let outcome = spawn_blocking(move || hub.rehearse_reload()).await.map_err(Refusal::unavailable)?;
        let refused = |error| Refusal::bad_request(format!("a reload would fail: {error}"));
        let (mut settings, needs_restart) = outcome.map_err(refused)?;
        let rules = Arc::get_mut(&mut settings.rules).expect("nobody else has rules that were just loaded");
        let keys_not_fetched = rules.freeze_keys().await;
        let (settings, mut clients, mut subscriptions) = (Arc::new(settings), Vec::new(), Vec::new());
        let (mut client_count, mut subscription_count) = (0, 0);
        for shard in 0..self.hub.shards() {
            let mut next = Some(0);
            while let Some(from) = next {
                let question = |reply| ShardCommand::Rehearse { settings: settings.clone(), from, reply };
                let slice = self.peers.ask(shard, question).await?;
                client_count += slice.disconnected.len();
                subscription_count += slice.silenced.len();
                clients.extend(slice.disconnected.into_iter().take(MAX_LISTED - clients.len()));
                subscriptions.extend(slice.silenced.into_iter().take(MAX_LISTED - subscriptions.len()));
                next = slice.next;
            }
        }
        clients.sort();
        subscriptions.sort();
        ok(json!({
            "dry_run": true,
            "auto_reload": self.hub.settings().config.server.auto_reload,
            "needs_restart": needs_restart,
            "keys_not_fetched": keys_not_fetched,
            "disconnected": clients,
            "disconnected_count": client_count,
            "silenced": subscriptions,
            "silenced_count": subscription_count,
        }))
    }
}
