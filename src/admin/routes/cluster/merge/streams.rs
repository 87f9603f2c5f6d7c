//! A trace or a live view of all members. A node that joins, or answers again, is taken in within a second.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::Response;
use futures_util::future::join_all;
use futures_util::stream;
use hyper::StatusCode;
use serde_json::json;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::JoinSet;
use tokio::time::timeout_at;

use crate::admin::http::reply::{Answer, json_line, json_lines};
use crate::admin::members::{Inquiry, Member, Members, NodeRequest, read_refusal};
use crate::admin::routes::messages::{live, trace};
use crate::server::logging::safe_json;
use crate::time::wall_clock;

const RETRY: Duration = Duration::from_secs(1);
/// How many reads may wait for the caller. Behind that, each node skips lines as it does for a slow caller.
const WAITING_READS: usize = 16;

enum News {
    Lines(Vec<String>),
    /// Whether its stream is open, or it has nothing to show.
    Answers(bool),
}

/// With the name of its node.
type NodeNews = (String, News);

/// The members' streams. Dropping it ends them.
struct Streams {
    members: Arc<Members>,
    request: NodeRequest,
    news: (Sender<NodeNews>, Receiver<NodeNews>),
    /// Each gives its node's name when it ends.
    readers: JoinSet<String>,
    being_read: BTreeSet<String>,
    silent: BTreeSet<String>,
    next_retry: Instant,
}

/// A realm that is not in use on a node is no reason to call that silent.
fn answers(reply: Option<&Response>) -> bool {
    reply.is_some_and(|reply| matches!(reply.status(), StatusCode::OK | StatusCode::NOT_FOUND))
}

impl Streams {
    /// Returns once every member has begun, or is silent.
    async fn open(Inquiry { members, asked, .. }: Inquiry, request: NodeRequest) -> Answer<Self> {
        let replies = join_all(asked.iter().map(|member| member.send(request.clone()))).await;
        let has_any = replies.iter().flatten().any(|reply| reply.status() == StatusCode::OK);
        let (readers, being_read, silent) = Default::default();
        let (news, next_retry) = (channel(WAITING_READS), Instant::now() + RETRY);
        let mut streams = Self { members, request, news, readers, being_read, silent, next_retry };
        for (member, reply) in asked.into_iter().zip(replies) {
            let is_answer = answers(reply.as_ref());
            match reply {
                Some(reply) if reply.status() == StatusCode::OK => streams.read(member, Some(reply)),
                Some(reply) if member.is_self() && !(has_any && is_answer) => return Err(read_refusal(reply).await),
                _ => streams.silent.extend((!is_answer).then_some(member.name)),
            }
        }
        Ok(streams)
    }

    fn read(&mut self, member: Member, opened: Option<Response>) {
        let (request, news) = (self.request.clone(), self.news.0.clone());
        self.being_read.insert(member.name.clone());
        self.readers.spawn(async move {
            let reply = if opened.is_some() { opened } else { member.send(request).await };
            let _ = news.send((member.name.clone(), News::Answers(answers(reply.as_ref())))).await;
            if let Some(reply) = reply.filter(|reply| reply.status() == StatusCode::OK) {
                let (mut body, mut unfinished) = (reply.into_body(), Vec::new());
                while let Some(bytes) = member.read(&mut body).await {
                    unfinished.extend_from_slice(&bytes);
                    let whole = memchr::memrchr(b'\n', &unfinished).map_or(0, |end| end + 1);
                    let text = String::from_utf8_lossy(unfinished.drain(..whole).as_slice()).into_owned();
                    let lines = text.lines().filter(|line| !line.is_empty()).map(String::from).collect();
                    let _ = news.send((member.name.clone(), News::Lines(lines))).await;
                }
                let _ = news.send((member.name.clone(), News::Answers(false))).await;
            }
            member.name
        });
    }

    /// `None` at the deadline. Whether a node answers is news only when it changes.
    async fn next(&mut self, deadline: Instant) -> Option<NodeNews> {
        while Instant::now() < deadline {
            if Instant::now() >= self.next_retry {
                self.retry();
            }
            match timeout_at(deadline.into(), self.news.1.recv()).await.ok()?? {
                (node, News::Answers(true)) if !self.silent.remove(&node) => {}
                (node, News::Answers(false)) if !self.silent.insert(node.clone()) => {}
                news => return Some(news),
            }
        }
        None
    }

    fn retry(&mut self) {
        self.next_retry = Instant::now() + RETRY;
        while let Some(Ok(node)) = self.readers.try_join_next() {
            self.being_read.remove(&node);
        }
        let members = self.members.list();
        self.silent.retain(|node| members.iter().any(|member| member.name == *node));
        for member in members {
            if !self.being_read.contains(&member.name) {
                self.read(member, None);
            }
        }
    }

    async fn next_trace_lines(&mut self) -> String {
        let heartbeat = Instant::now() + trace::HEARTBEAT;
        loop {
            let text = match self.next(heartbeat).await {
                None => return "\n".into(),
                Some((node, News::Answers(answers))) => {
                    let event = if answers { "node_answers" } else { "node_silent" };
                    json_line(&json!({ "time": wall_clock(), "event": event, "node": node }))
                }
                Some((node, News::Lines(lines))) => {
                    // Parsing 20,000 lines a second from each node would keep this thread busy.
                    let end = format!(",\"node\":{}}}\n", safe_json(&node));
                    let lines = lines.iter().filter(|line| !line.contains(r#""event":"tracing""#));
                    lines.filter_map(|line| line.strip_suffix('}')).flat_map(|start| [start, &end]).collect()
                }
            };
            if !text.is_empty() {
                return text;
            }
        }
    }

    async fn next_live_line(&mut self, window: Duration) -> String {
        let (opened, mut seen) = (Instant::now(), Vec::new());
        while let Some((_, news)) = self.next(opened + window).await {
            if let News::Lines(lines) = news {
                seen.extend(lines.iter().filter_map(|line| serde_json::from_str::<live::Line>(line).ok()));
            }
        }
        let line = live::Line::of(wall_clock(), opened.elapsed(), seen.into_iter().map(live::Line::into_sample));
        json_line(&live::Line { silent_nodes: Some(self.silent.clone()), ..line })
    }
}

pub(in crate::admin::routes) async fn trace(inquiry: Inquiry, request: NodeRequest) -> Answer {
    let streams = Streams::open(inquiry, request).await?;
    let first = json_line(&json!({ "time": wall_clock(), "event": "tracing", "silent_nodes": streams.silent }));
    let rest = stream::unfold(streams, async |mut streams| Some((streams.next_trace_lines().await, streams)));
    json_lines(first, rest)
}

pub(in crate::admin::routes) async fn live(inquiry: Inquiry, request: NodeRequest) -> Answer {
    let mut streams = Streams::open(inquiry, request).await?;
    let first = streams.next_live_line(Duration::ZERO).await;
    // Half a window out of step with the nodes, so that each line has one window of each.
    let rest = stream::unfold((streams, live::WINDOW / 2), async |(mut streams, window)| {
        Some((streams.next_live_line(window).await, (streams, live::WINDOW)))
    });
    json_lines(first, rest)
}
