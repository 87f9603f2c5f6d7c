//! `GET /api/history`, and the routes under it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::{StatusCode, Uri};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use crate::admin::http::reply::{Answer, Refusal, ok};
use crate::admin::http::request::Query;
use crate::admin::members::{Inquiry, node_question};
use crate::admin::routes::api::Api;
use crate::history::{Found, Investigation, Lookup, Question, Recorder, Scope, Topics, Values};
use crate::realm::Realm;
use crate::server::{ShardCommand, StoreCommand};
use crate::topic::check_name;

const DEFAULT_MESSAGES: usize = 1000;
const MAX_MESSAGES: usize = 10_000;
const DEFAULT_TOPICS: usize = 10_000;
const MAX_TOPICS: usize = 100_000;
const DEFAULT_VALUES: usize = 500;
const MAX_VALUES: usize = 2000;
/// How long a search for values reads, from the newest back.
const VALUES_PATIENCE: Duration = Duration::from_millis(700);

pub(in crate::admin::routes) const LOOKUP: &str = "/node/history/lookup";
pub(in crate::admin::routes) const TOPICS: &str = "/node/history/topics";
pub(in crate::admin::routes) const VALUES: &str = "/node/history/values";

/// A question for one node's history. All nodes get the same scope, since one that has just joined may not know the realms.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::admin::routes) struct Scoped {
    question: Question,
    scope: Scope,
}

impl Api {
    pub(in crate::admin::routes) async fn history(&self, uri: &Uri, inquiry: Option<Inquiry>) -> Answer {
        let query = Query::of(uri, &["since", "until", "topic", "from", "to", "realm", "limit"])?;
        let mut question = self.question(&query, "topic", (DEFAULT_MESSAGES, MAX_MESSAGES))?;
        if question.from.is_some() || question.to.is_some() {
            // A client is found in any realm, and under its own name for a topic.
            question.realm = query.text("realm").map(String::from);
            let settings = self.hub.settings();
            let prefixes = settings.listeners.iter().filter_map(|listener| listener.mount_point());
            let mounted = prefixes.flat_map(|prefix| query.text("topic").map(|topic| [prefix, topic].concat()));
            question.patterns.extend(mounted);
        }
        match inquiry {
            Some(inquiry) => self.investigate(question, inquiry).await,
            None => self.ask_history(move |history, now| history.answer(&question, now)).await,
        }
    }

    async fn investigate(&self, asked: Question, mut inquiry: Inquiry) -> Answer {
        let scoped = self.scoped(asked, Some(&mut inquiry))?;
        let (mut investigation, first) = Investigation::begin(scoped.question.clone(), true);
        let mut next = Some(first);
        while let Some(lookup) = next {
            let replies = inquiry.collect::<Found>(&node_question(LOOKUP, &(&scoped, &lookup))).await?;
            let reports = replies.into_iter().map(|(member, found)| (Some(member.name.into()), found));
            next = investigation.advance(&lookup, reports.collect());
        }
        spawn_blocking(move || inquiry.reply(investigation.answer())).await.map_err(Refusal::unavailable)?
    }

    pub(in crate::admin::routes) async fn look_up_for_node(&self, (it, lookup): (Scoped, Lookup)) -> Answer {
        self.ask_history(move |history, now| history.look_up(&lookup, &it.question, &it.scope, now)).await
    }

    pub(in crate::admin::routes) async fn history_topics(&self, uri: &Uri, inquiry: Option<Inquiry>) -> Answer {
        let query = Query::of(uri, &["since", "until", "filter", "from", "realm", "limit"])?;
        let question = self.question(&query, "filter", (DEFAULT_TOPICS, MAX_TOPICS))?;
        let Some(mut inquiry) = inquiry else { return self.recorded_topics(self.scoped(question, None)?).await };
        let scoped = self.scoped(question, Some(&mut inquiry))?;
        let parts = inquiry.collect::<Topics>(&node_question(TOPICS, &scoped)).await?.into_iter();
        inquiry.reply(Topics::join(parts.map(|(member, part)| (member.name.into(), part)), scoped.question.limit))
    }

    pub(in crate::admin::routes) async fn recorded_topics(&self, Scoped { question, scope }: Scoped) -> Answer {
        self.ask_history(move |history, now| history.topics(&question, &scope, now)).await
    }

    pub(in crate::admin::routes) async fn history_values(&self, uri: &Uri, inquiry: Option<Inquiry>) -> Answer {
        let query = Query::of(uri, &["since", "until", "topic", "realm", "limit"])?;
        check_name(query.text("topic").unwrap_or_default())
            .map_err(|error| Refusal::bad_request(format!("topic has to name one topic: {error}")))?;
        let question = self.question(&query, "topic", (DEFAULT_VALUES, MAX_VALUES))?;
        let Some(mut inquiry) = inquiry else { return self.recorded_values(self.scoped(question, None)?).await };
        let scoped = self.scoped(question, Some(&mut inquiry))?;
        let parts = inquiry.collect::<Values>(&node_question(VALUES, &scoped)).await?.into_iter();
        inquiry.reply(Values::join(parts.map(|(_, part)| part), scoped.question.limit))
    }

    pub(in crate::admin::routes) async fn recorded_values(&self, Scoped { question, scope }: Scoped) -> Answer {
        self.ask_history(move |it, now| it.values(&question, &scope, now, Instant::now() + VALUES_PATIENCE)).await
    }

    /// It also counts the nodes that have gone since the question's start as silent.
    fn scoped(&self, asked: Question, inquiry: Option<&mut Inquiry>) -> Answer<Scoped> {
        self.check_directory(asked.realm.as_deref())?;
        if let Some(inquiry) = inquiry {
            inquiry.silent.extend(inquiry.members.gone_since(asked.since).into_iter().map(|(node, _)| node));
        }
        Ok(Scoped { scope: Scope::of(&asked, &self.hub.realms), question: asked })
    }

    /// Any realm but the default one may have been made over HTTP, and its past then goes by its id.
    pub(in crate::admin::routes) fn check_directory(&self, realm: Option<&str>) -> Answer<()> {
        let unknown = "this node has yet to learn the cluster's realms; ask another, or name the default realm";
        let is_known = realm == Some(Realm::DEFAULT_NAME) || self.hub.realms.is_complete();
        is_known.then_some(()).ok_or_else(|| Refusal::unavailable(unknown))
    }

    pub(in crate::admin::routes) fn recorder(&self) -> Answer<Arc<Recorder>> {
        let off = "this broker keeps no history, so `why` can describe only the present; \
                   to record from now on, start it with --set history.enabled=true";
        self.hub.history.clone().ok_or_else(|| Refusal::new(StatusCode::CONFLICT, off))
    }

    fn question(&self, query: &Query, filter: &str, (usual, most): (usize, usize)) -> Answer<Question> {
        let now = self.hub.now().wall;
        let (since, until) = (query.time("since", now)?.unwrap_or(0), query.time("until", now)?);
        if since > until.unwrap_or(now) {
            return Err(Refusal::bad_request("since is later than until, or than the broker's clock"));
        }
        let in_range = |limit| (1..=most).contains(&limit).then_some(limit);
        Ok(Question {
            since,
            // A shard's clock may be a moment ahead.
            until: until.unwrap_or(now + 1),
            realm: Some(query.text("realm").unwrap_or(Realm::DEFAULT_NAME).into()),
            patterns: query.pattern(filter)?.into_iter().collect(),
            from: query.text("from").map(String::from),
            to: query.text("to").map(String::from),
            limit: query.value("limit", format!("from 1 to {most}"), in_range)?.unwrap_or(usual),
        })
    }

    async fn ask_history<T: Serialize>(&self, ask: impl FnOnce(&Recorder, u64) -> T + Send + 'static) -> Answer {
        let history = self.recorder()?;
        let permit = Arc::clone(&self.history_permits).acquire_owned().await.map_err(Refusal::unavailable)?;
        self.peers.ask_all(ShardCommand::FlushHistory).await?;
        self.peers.ask_store(StoreCommand::FlushHistory).await?;
        let now = self.hub.now().wall;
        // The permit goes with the work, which runs on even if the request is cancelled.
        spawn_blocking(move || (ok(ask(&history, now)), permit).0).await.map_err(Refusal::unavailable)?
    }
}
