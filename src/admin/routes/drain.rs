//! `/readyz` and `/api/drain`.

use hyper::Uri;
use serde_json::json;
use tracing::info;

use super::api::Api;
use crate::admin::http::reply::{Answer, Refusal, ok};
use crate::admin::http::request::Query;
use crate::cluster::boot_clock;
use crate::server::ShardCommand;
use crate::time::Millis;

const DEFAULT_SECONDS: f64 = 30.0;
const MAX_SECONDS: f64 = 86_400.0;

impl Api {
    pub(super) async fn readiness(&self) -> Answer {
        if let Some(why) = self.hub.cluster.as_ref().and_then(|roster| roster.why_not_ready(boot_clock())) {
            return Err(Refusal::unavailable(why));
        }
        match self.left_to_drain().await? {
            None => ok(json!({ "ready": true })),
            Some(_) => Err(Refusal::unavailable("the broker is draining; `rusquitto ctl drain --cancel` ends that")),
        }
    }

    pub(super) async fn begin_drain(&self, uri: &Uri) -> Answer {
        let in_range = |seconds: f64| (0.0..=MAX_SECONDS).contains(&seconds).then_some(seconds);
        let expected = format!("from 0 to {MAX_SECONDS} seconds");
        let seconds = Query::of(uri, &["over"])?.value("over", expected, in_range)?.unwrap_or(DEFAULT_SECONDS);
        info!(over_seconds = seconds, "draining");
        self.set_drain(Some((seconds * 1000.0) as Millis)).await
    }

    pub(super) async fn cancel_drain(&self) -> Answer {
        info!("no longer draining");
        self.set_drain(None).await
    }

    async fn set_drain(&self, over: Option<Millis>) -> Answer {
        if let Some(roster) = &self.hub.cluster {
            roster.change_status(|status| status.is_draining = over.is_some());
        }
        self.peers.ask_all(|reply| ShardCommand::SetDrain(over, reply)).await?;
        self.drain_progress().await
    }

    pub(super) async fn drain_progress(&self) -> Answer {
        let left = self.left_to_drain().await?;
        ok(json!({ "draining": left.is_some(), "clients": left }))
    }

    async fn left_to_drain(&self) -> Answer<Option<u64>> {
        Ok(self.peers.ask_all(ShardCommand::LeftToDrain).await?.into_iter().flatten().reduce(|sum, left| sum + left))
    }
}
