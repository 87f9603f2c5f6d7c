//! `GET /api/trace`: lines of JSON, for as long as the caller reads them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use futures_util::{StreamExt, stream};
use hyper::{StatusCode, Uri};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use crate::admin::http::reply::{Answer, Refusal, content};
use crate::admin::http::request::Query;
use crate::admin::routes::api::{Api, MAX_TRACES};
use crate::observe::{Interest, Watcher};
use crate::server::logging::safe_json;
use crate::server::{Hub, ShardCommand, StoreCommand};

/// How often the lines are collected. With the size of a trace's queue, this bounds their rate.
const INTERVAL: Duration = Duration::from_millis(100);
/// An empty line after this long without any is how either end learns that the other has gone.
pub(in crate::admin::routes) const HEARTBEAT: Duration = Duration::from_secs(1);

/// Dropping it ends the trace.
struct Trace {
    hub: Arc<Hub>,
    watcher: Arc<Watcher>,
    _turn: OwnedSemaphorePermit,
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
            let lines: String =
                self.watcher.take_lines(self.hub.now().wall).iter().map(|line| safe_json(line) + "\n").collect();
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
        let too_many =
            |_| Refusal::new(StatusCode::TOO_MANY_REQUESTS, format!("{MAX_TRACES} traces are running; end one"));
        let _turn = self.trace_turns.clone().try_acquire_owned().map_err(too_many)?;
        let trace = Trace { hub: self.hub.clone(), watcher: Watcher::new(interest), _turn };
        self.hub.channels.set_watching(&trace.watcher, true);
        self.peers.ask_all(ShardCommand::Ping).await?;
        self.peers.ask_store(StoreCommand::Ping).await?;

        let first = safe_json(&json!({ "time": self.hub.now().wall, "event": "tracing" })) + "\n";
        let rest = stream::unfold(trace, async |trace| Some((trace.next_lines().await, trace)));
        Ok(content(
            "application/x-ndjson",
            Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>)),
        ))
    }
}
