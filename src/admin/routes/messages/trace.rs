//! `GET /api/trace`: lines of JSON, for as long as the caller reads them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream;
use hyper::Uri;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use crate::admin::http::reply::{Answer, json_line, json_lines};
use crate::admin::http::request::Query;
use crate::admin::routes::api::Api;
use crate::observe::{Interest, Watcher};
use crate::server::{Hub, ShardCommand, StoreCommand};

/// How often the lines are collected. With the size of a trace's queue, this bounds their rate.
const INTERVAL: Duration = Duration::from_millis(100);
/// An empty line after this long without any is how either end learns that the other has gone.
pub(in crate::admin::routes) const HEARTBEAT: Duration = Duration::from_secs(1);

/// Dropping it ends the trace.
struct Trace {
    hub: Arc<Hub>,
    watcher: Arc<Watcher>,
    _permit: OwnedSemaphorePermit,
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.hub.channels.set_watching(&self.watcher, false);
    }
}

impl Trace {
    async fn next_lines(&self) -> String {
        let heartbeat = Instant::now() + HEARTBEAT;
        loop {
            tokio::time::sleep(INTERVAL).await;
            let lines: String = self.watcher.take_lines(self.hub.now().wall).iter().map(json_line).collect();
            if !lines.is_empty() {
                return lines;
            } else if Instant::now() >= heartbeat {
                return "\n".into();
            }
        }
    }
}

impl Api {
    pub(in crate::admin::routes) async fn trace(&self, uri: &Uri) -> Answer {
        let query = Query::of(uri, &["client", "filter", "realm", "payloads"])?;
        let [realm, client_id] = ["realm", "client"].map(|name| query.text(name).map(String::from));
        let (pattern, payloads) = (query.pattern("filter")?, query.flag("payloads")?);
        let cluster = self.hub.cluster.as_ref().and_then(|roster| roster.seat()).map(|seat| seat.key);
        let interest = Interest { realm, client_id, pattern, payloads, cluster };
        let _permit = self.begin_trace()?;
        let trace = Trace { hub: self.hub.clone(), watcher: Watcher::new(interest), _permit };
        self.hub.channels.set_watching(&trace.watcher, true);
        self.peers.ask_all(ShardCommand::Ping).await?;
        self.peers.ask_store(StoreCommand::Ping).await?;

        let first = json_line(&json!({ "time": self.hub.now().wall, "event": "tracing" }));
        let rest = stream::unfold(trace, async |trace| Some((trace.next_lines().await, trace)));
        json_lines(first, rest)
    }
}
