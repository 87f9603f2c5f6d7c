//! `GET /api/live`: the topics that are being published to, twice a second, for as long as the caller reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream;
use hyper::Uri;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;

use crate::admin::http::reply::{Answer, json_line, json_lines};
use crate::admin::http::request::Query;
use crate::admin::routes::api::Api;
use crate::observe::{LiveInterest, LiveSample, LiveTopic};
use crate::server::ShardCommand;

pub(in crate::admin::routes) const WINDOW: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
pub(in crate::admin::routes) struct Line {
    pub time: u64,
    pub seconds: f64,
    pub share: f64,
    pub topics: Vec<LiveTopic>,
    /// Only in a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silent_nodes: Option<BTreeSet<String>>,
}

impl Line {
    /// From what the shards, or the nodes, have seen in one window.
    pub(in crate::admin::routes) fn of(time: u64, window: Duration, samples: impl Iterator<Item = LiveSample>) -> Self {
        let (mut share, mut topics) = (1.0_f64, BTreeMap::<Box<str>, LiveTopic>::new());
        for sample in samples {
            share = share.min(sample.share);
            for mut seen in sample.topics {
                if let Some(other) = topics.remove(&seen.topic) {
                    let messages = seen.messages + other.messages;
                    seen = std::cmp::max_by_key(seen, other, |it| it.time);
                    seen.messages = messages;
                }
                topics.insert(seen.topic.clone(), seen);
            }
        }
        let seconds = window.as_millis() as f64 / 1000.0;
        Self { time, seconds, share, topics: topics.into_values().collect(), silent_nodes: None }
    }

    pub(in crate::admin::routes) fn into_sample(self) -> LiveSample {
        LiveSample { topics: self.topics, share: self.share }
    }
}

/// Dropping it ends the view.
struct View {
    api: Arc<Api>,
    interest: Arc<LiveInterest>,
    opened: Instant,
    _permit: OwnedSemaphorePermit,
}

impl Drop for View {
    fn drop(&mut self) {
        self.api.hub.channels.post_to_all(|| ShardCommand::EndLiveView(self.interest.clone()));
    }
}

impl View {
    /// Closes each shard's window, and opens the next.
    async fn next_line(&mut self) -> Answer<String> {
        let samples = self.api.peers.ask_all(|reply| ShardCommand::TurnLiveView(self.interest.clone(), reply)).await?;
        let window = std::mem::replace(&mut self.opened, Instant::now()).elapsed();
        Ok(json_line(&Line::of(self.api.hub.now().wall, window, samples.into_iter())))
    }
}

impl Api {
    pub(in crate::admin::routes) async fn live(self: Arc<Self>, uri: &Uri) -> Answer {
        let query = Query::of(uri, &["filter", "realm", "payload_bytes"])?;
        let (realm, payload_bytes) = (self.realm_in(&query)?.id, query.payload_bytes()?.unwrap_or(0));
        let interest = Arc::new(LiveInterest { realm, pattern: query.pattern("filter")?, payload_bytes });
        let _permit = self.begin_live_view()?;
        let mut view = View { api: self, interest, opened: Instant::now(), _permit };
        let first = view.next_line().await?;
        let rest = stream::unfold(view, async |mut view| {
            tokio::time::sleep(WINDOW).await;
            Some((view.next_line().await.ok()?, view))
        });
        json_lines(first, rest)
    }
}
