//! Supplies a `$history` subscription with what all members have recorded. `observe/past.rs` says where that ends.

use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::body::Body;
use futures_util::future::join_all;
use futures_util::stream;
use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::admin::http::reply::{Answer, Refusal, content};
use crate::admin::members::{Inquiry, Member, Members, named, node_question};
use crate::admin::routes::api::Api;
use crate::history::{ReplayMerger, encode_item};
use crate::observe::{Cuts, Past, Recall, Recalled, Wanted};
use crate::server::ShardCommand;

pub(super) const LAST_TICK: &str = "/node/replay/last-tick";
pub(super) const PART: &str = "/node/replay/part";

/// How long the live copies of what lies before the line get to arrive, and be known for what they are. One that
/// comes only after the replay has ended is a repeat.
const SETTLING: Duration = Duration::from_millis(200);
/// How often it looks whether a gate has opened, or the history's reader has a chunk.
const POLL: Duration = Duration::from_millis(1);
/// What is gathered for one write to another node.
const WRITE_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct LastTick {
    number: u8,
    tick: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PartRequest {
    realm: Box<str>,
    wanted: Wanted,
    line: u64,
}

/// Where a part comes from.
enum Source {
    Own(Recall),
    Other(Member, Body),
}

/// Runs for as long as the API does.
pub(in crate::admin::routes) async fn join_replays(api: Arc<Api>, members: Arc<Members>) {
    let (Some(history), mut replays) = (&api.hub.history, JoinSet::new()) else { return };
    loop {
        let past = history.tap.next_joint_replay().await;
        while replays.try_join_next().is_some() {}
        replays.spawn(supply(api.clone(), members.clone(), past));
    }
}

/// Ends with the past, or with its subscription.
async fn supply(api: Arc<Api>, members: Arc<Members>, past: Weak<Past>) -> Option<()> {
    Past::await_request(&past).await?;
    while api.await_subscriptions().await.is_err() {
        sleep(SETTLING).await;
        past.upgrade()?;
    }
    let (mut merger, mut sources) = open_parts(&api, Inquiry::new(members), &*past.upgrade()?).await;
    loop {
        match merger.poll() {
            Ok(chunk) => {
                let is_last = chunk.is_last;
                past.upgrade()?.give(chunk);
                if is_last {
                    return Some(());
                }
                Past::await_request(&past).await?;
            }
            Err(part) => match &mut sources[part] {
                Source::Own(recall) => merger.add_item(part, next_item(recall).await),
                Source::Other(member, body) => match member.read(body).await {
                    Some(bytes) => merger.add_bytes(part, &bytes),
                    None => merger.break_off(part, api.hub.now().wall, did_not_answer(&member.name)),
                },
            },
        }
    }
}

fn did_not_answer(node: &str) -> String {
    format!("{} did not answer, or keeps no history", named([node]))
}

/// Draws the line, and asks each node for what lies before it.
async fn open_parts(api: &Api, mut inquiry: Inquiry, past: &Past) -> (ReplayMerger, Vec<Source>) {
    inquiry.asked.retain(|member| !member.is_self());
    let ticks = inquiry.collect::<LastTick>(&node_question(LAST_TICK, &())).await.unwrap_or_default();
    let (line, lacks_node) = past.draw_line(ticks.iter().map(|(_, it)| (it.number, it.tick)));

    let wanted = past.wanted.clone();
    let request = node_question(PART, &PartRequest { realm: past.realm.name.clone(), wanted, line });
    let replies = join_all(ticks.iter().map(|(member, _)| member.send(request.clone()))).await;
    let mut sources = Vec::new();
    for ((member, _), reply) in ticks.into_iter().zip(replies) {
        match reply.filter(|reply| reply.status() == StatusCode::OK) {
            Some(reply) => sources.push(Source::Other(member, reply.into_body())),
            None => inquiry.leave_out(&member),
        }
    }
    if !sources.is_empty() {
        sleep(SETTLING).await;
    }
    let tap = api.hub.history.as_ref().map(|history| &history.tap);
    let own = tap.and_then(|tap| tap.begin_part(past.realm.clone(), past.wanted.clone(), past.cuts.copy()));
    let lacks_own = own.is_none();
    sources.extend(own.map(|part| Source::Own(Recall::new(part, true))));

    let (mut merger, now) = (ReplayMerger::new(past.realm.id, past.wanted.since, sources.len()), api.hub.now().wall);
    for node in &inquiry.silent {
        merger.note_missing(now, did_not_answer(node));
    }
    for (node, at) in inquiry.members.gone_since(past.wanted.since) {
        merger.note_missing(at, format!("{} has gone, and its history with it", named([node])));
    }
    if lacks_node && inquiry.silent.is_empty() {
        merger.note_missing(now, "a node joined or left just then".into());
    }
    if lacks_own {
        merger.note_missing(now, "too many replays are under way".into());
    }
    (merger, sources)
}

/// `None` at the end.
async fn next_item(recall: &mut Recall) -> Option<Recalled> {
    loop {
        match recall.next() {
            None if !recall.is_over() => sleep(POLL).await,
            item => return item,
        }
    }
}

impl Api {
    /// Until no publish on any node can miss the subscriptions that this node has now.
    async fn await_subscriptions(&self) -> Answer<()> {
        for (shard, gate) in self.peers.ask_all(ShardCommand::Subscribed).await?.into_iter().enumerate() {
            let mut pause = POLL;
            while !self.peers.ask(shard, |reply| ShardCommand::IsOpen(gate, reply)).await? {
                sleep(pause).await;
                pause = (2 * pause).min(SETTLING);
            }
        }
        Ok(())
    }

    pub(super) async fn last_tick(&self) -> Answer<LastTick> {
        let number = self.recorder()?.tap.lanes.node().unwrap_or_default();
        let ticks = self.peers.ask_all(|reply| ShardCommand::PassTick(0, reply)).await?;
        Ok(LastTick { number, tick: ticks.into_iter().max().unwrap_or(0) })
    }

    pub(super) async fn part_of_replay(&self, PartRequest { realm, wanted, line }: PartRequest) -> Answer {
        let history = self.recorder()?;
        self.check_directory(Some(&realm))?;
        self.peers.ask_all(|reply| ShardCommand::PassTick(line, reply)).await?;
        let part = history.tap.begin_part(self.hub.realms.named(&realm), wanted, Cuts::at(line));
        let part = part.ok_or_else(|| Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too many replays are under way"))?;
        let writes = stream::unfold(Some(Recall::new(part, true)), async |recall| {
            let (mut recall, mut bytes) = (recall?, Vec::new());
            while bytes.len() < WRITE_BYTES {
                let item = next_item(&mut recall).await;
                encode_item(item.as_ref(), &mut bytes);
                if item.is_none() {
                    return Some((Ok::<_, Infallible>(bytes), None));
                }
            }
            Some((Ok(bytes), Some(recall)))
        });
        Ok(content("application/octet-stream", Body::from_stream(writes)))
    }
}
