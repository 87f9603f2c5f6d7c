//! `GET` and `DELETE /api/topics`, and `GET /api/tree`: the retained messages.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::Uri;
use serde_json::json;

use crate::admin::http::reply::{Answer, Refusal, ok};
use crate::admin::http::request::Query;
use crate::admin::routes::api::Api;
use crate::server::ShardCommand;
use crate::shard::{Gate, LevelSelection, TopicSelection};

/// With payloads, a page is shortened so that they come to no more than this.
const MAX_PAYLOADS_BYTES: usize = 4 << 20;
const COMMIT_PATIENCE: Duration = Duration::from_secs(30);
const COMMIT_POLL: Duration = Duration::from_millis(2);

fn page_size(query: &Query) -> Answer<usize> {
    Ok(query.page_size()?.min(MAX_PAYLOADS_BYTES / query.payload_bytes()?.unwrap_or(0).max(1)))
}

impl Api {
    /// With `clear`, the page's messages are deleted, and the reply waits until that is on disk.
    pub(in crate::admin::routes) async fn topics(&self, uri: &Uri, clear: bool) -> Answer {
        let query =
            Query::of(uri, &["filter", "realm", "before", "from", "contains", "payload_bytes", "after", "limit"])?;
        let pattern = match query.pattern("filter")? {
            None if clear => return Err(Refusal::bad_request("say what to clear, as with ?filter=old/%23")),
            pattern => pattern.unwrap_or_else(|| "#".into()),
        };
        let realm = self.realm_in(&query)?;
        let (before, from) = (query.time("before", self.hub.now().wall)?, query.text("from").map(String::from));
        let (contains, payload_bytes) = (query.text("contains").map(String::from), query.payload_bytes()?);
        let wanted = Arc::new(TopicSelection { realm, pattern, before, from, contains, payload_bytes });
        let limit = page_size(&query)?;
        let mut next = Some(query.text("after").map(|topic| [topic.as_bytes(), &[0]].concat()).unwrap_or_default());
        let (mut topics, mut gate) = (Vec::new(), Gate::default());
        while let Some(from) = next.take_if(|_| topics.len() < limit) {
            let (wanted, limit) = (wanted.clone(), limit - topics.len());
            let page;
            (page, gate) =
                self.peers.ask(0, |reply| ShardCommand::Topics { wanted, from, limit, clear, reply }).await?;
            topics.extend(page.topics);
            next = page.next;
        }
        if clear {
            self.await_commit(gate, "they are cleared").await?;
        }
        let after = next.and(topics.last()).map(|last| &last.topic);
        ok(json!({ "topics": topics, "next": after }))
    }

    pub(in crate::admin::routes) async fn tree(&self, uri: &Uri) -> Answer {
        let query = Query::of(uri, &["under", "realm", "payload_bytes", "after", "limit"])?;
        let under = query.text("under").map(|topic| format!("{topic}/")).unwrap_or_default();
        let wanted = LevelSelection { realm: self.realm_in(&query)?, under, payload_bytes: query.payload_bytes()? };
        let (wanted, limit, mut branches) = (Arc::new(wanted), page_size(&query)?, Vec::new());
        let mut next = Some(query.text("after").unwrap_or_default().to_owned());
        while let Some(from) = next.take_if(|_| branches.len() < limit) {
            let (wanted, limit) = (wanted.clone(), limit - branches.len());
            let page = self.peers.ask(0, |reply| ShardCommand::Level { wanted, from, limit, reply }).await?;
            branches.extend(page.branches);
            next = page.next;
        }
        ok(json!({ "branches": branches, "next": next }))
    }

    /// For a gate of the first shard. `done` says what has happened all the same.
    pub(super) async fn await_commit(&self, gate: Gate, done: &str) -> Answer<()> {
        let deadline = Instant::now() + COMMIT_PATIENCE;
        while !self.peers.ask(0, |reply| ShardCommand::IsOpen(gate, reply)).await? {
            if Instant::now() > deadline {
                return Err(Refusal::unavailable(format!("{done}, but the store cannot record that; check its disk")));
            }
            tokio::time::sleep(COMMIT_POLL).await;
        }
        Ok(())
    }
}
