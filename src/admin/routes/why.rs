//! `GET /api/why`: finds the two clients, and then asks the shards for a dry run of a publish. In a cluster, every
//! node is asked for each of those steps.

use std::sync::Arc;

use hyper::Uri;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::Api;
use crate::admin::http::reply::{Answer, Refusal, ok};
use crate::admin::http::request::Query;
use crate::admin::members::{Inquiry, ask_everywhere};
use crate::admin::reports::Findings;
use crate::auth::Identity;
use crate::delivery::GroupSelection;
use crate::packet::QoS;
use crate::realm::Realm;
use crate::server::ShardCommand;
use crate::shard::{ClientFacts, DisconnectRecord, DryRun, Routing, Settings};
use crate::topic::{TopicError, check_name};

pub(super) const KNOWN_CLIENTS: &str = "/node/why/clients";
pub(super) const TRIAL: &str = "/node/why/trial";

/// How many groups are listed.
const MAX_GROUPS: usize = 100;

/// With no `realm`, a client is looked for in the default one first. Failing that, it must be in only one.
#[derive(Serialize, Deserialize)]
pub(super) struct ClientQuery {
    client_id: String,
    realm: Option<String>,
}

/// What a node knows of a client id.
#[derive(Serialize, Deserialize)]
struct KnownClient {
    /// `None` if it never logged in.
    realm: Option<String>,
    user: Option<String>,
    /// The one that it came in by last.
    listener: Option<Box<str>>,
    mount_point: Option<String>,
    /// `None` while it has a session.
    end: Option<LastDisconnect>,
    /// It never leaves its node.
    #[serde(skip)]
    identity: Option<Arc<Identity>>,
}

#[derive(Serialize, Deserialize)]
struct LastDisconnect {
    at: u64,
    reason: String,
    /// It could not connect.
    refused: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct KnownClients {
    all: Vec<KnownClient>,
    /// The realm that was named is in use there.
    has_realm: bool,
}

/// A message that nobody publishes.
#[derive(Serialize, Deserialize)]
pub(super) struct Trial {
    realm: String,
    topic: String,
    qos: u8,
    from: Option<ClientQuery>,
    to: Option<String>,
}

/// What would become of it on one node.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Outcome {
    refusal: Option<String>,
    retained: Value,
    findings: Findings,
    groups: Vec<Value>,
    has_sessions: bool,
    has_history: bool,
}

impl KnownClient {
    fn new(
        identity: Option<Arc<Identity>>,
        listener: Option<Box<str>>,
        end: Option<LastDisconnect>,
        settings: &Settings,
    ) -> Self {
        let entrance = settings.listeners.iter().find(|it| Some(&*it.name) == listener.as_deref());
        Self {
            realm: identity.as_ref().map(|it| it.realm().name.to_string()),
            user: identity.as_ref().and_then(|it| it.user()).map(String::from),
            mount_point: entrance.and_then(|it| it.mount_point()).map(String::from),
            listener,
            end,
            identity,
        }
    }

    /// Why its last attempt to connect failed.
    fn refusal(&self) -> Option<&str> {
        self.end.as_ref().filter(|end| end.refused).map(|end| &*end.reason)
    }
}

impl ClientQuery {
    /// The client that is meant, of those of any number of nodes.
    fn choose<Node>(&self, mut all: Vec<(Node, KnownClient)>) -> Answer<Option<(Node, KnownClient)>> {
        let mut sessions = Vec::from_iter(all.extract_if(.., |(_, it)| it.end.is_none()));
        let first_choice = self.realm.as_deref().unwrap_or(Realm::DEFAULT_NAME);
        if let Some(place) = sessions.iter().position(|(_, it)| it.realm.as_deref() == Some(first_choice)) {
            return Ok(Some(sessions.swap_remove(place)));
        }
        let mut realms = sessions.iter().filter_map(|(_, it)| it.realm.as_deref());
        if let Some(one) = realms.next()
            && let Some(another) = realms.find(|realm| *realm != one)
        {
            let client_id = &self.client_id;
            return Err(Refusal::bad_request(format!("{client_id:?} is in {one:?} and {another:?}; name the realm")));
        }
        Ok(sessions.pop().or_else(|| all.into_iter().max_by_key(|(_, it)| it.end.as_ref().map(|end| end.at))))
    }
}

impl Api {
    pub(super) async fn why(&self, uri: &Uri, mut inquiry: Option<Inquiry>) -> Answer {
        let query = Query::of(uri, &["topic", "from", "to", "qos", "realm"])?;
        let topic = query.text("topic").unwrap_or_default();
        if let Err(error @ (TopicError::Empty | TopicError::TooLong)) = check_name(topic) {
            return Err(Refusal::bad_request(format!("{error}; send one as ?topic=home/door")));
        }
        let settings = self.hub.settings();
        let max_qos = settings.config.limits.max_qos;
        let qos = query.value("qos", "0, 1 or 2", QoS::from_level)?.unwrap_or(max_qos);
        let (from, to, named) = (query.text("from"), query.text("to"), query.text("realm"));
        if let Some(name) = named {
            self.check_realm(name, &mut inquiry).await?;
        }

        let sought =
            |id: &str, realm: Option<&str>| ClientQuery { client_id: id.into(), realm: realm.map(String::from) };
        let sought_publisher = from.map(|from| sought(from, named));
        let (publisher_node, publisher) = self.look_up(sought_publisher.as_ref(), &mut inquiry).await?.unzip();
        let realm = named.or(publisher.as_ref().and_then(|it| it.realm.as_deref()));
        let subscriber = self.look_up(to.map(|to| sought(to, realm)).as_ref(), &mut inquiry).await?.map(|it| it.1);
        let realm = realm.or(subscriber.as_ref().and_then(|it| it.realm.as_deref())).unwrap_or(Realm::DEFAULT_NAME);
        // A publisher cannot reach a topic outside its mount point, so such a one is meant as the publisher sends it.
        let prefix = publisher.as_ref().and_then(|it| it.mount_point.as_deref()).filter(|it| !topic.starts_with(it));
        let trial = Trial {
            realm: realm.into(),
            topic: [prefix.unwrap_or_default(), topic].concat(),
            qos: qos as u8,
            from: sought_publisher.filter(|_| publisher.as_ref().is_some_and(|it| it.realm.is_some())),
            to: to.map(String::from),
        };
        let outcomes = ask_everywhere(&mut inquiry, (TRIAL, &trial), self.try_out(&trial)).await?;
        let Outcome { refusal, retained, findings, groups, has_history, .. } = join(outcomes, publisher_node.flatten());

        let too_high = (qos > max_qos).then(|| "on MQTT 5, the QoS is above limits.max_qos".to_owned());
        let kept_out = publisher.as_ref().and_then(KnownClient::refusal);
        let refusal =
            kept_out.map(|reason| format!("the publisher could not connect: {reason}")).or(refusal).or(too_high);
        let summary = match (&refusal, to) {
            (Some(refusal), _) => format!("Nobody would get it: {refusal}."),
            (None, Some(to)) => about_subscriber(to, subscriber.as_ref(), &findings),
            (None, None) => findings.summary(),
        };
        let reply = json!({
            "topic": trial.topic,
            "realm": realm,
            "qos": trial.qos,
            "summary": summary,
            "publisher": from.map(|from| about_publisher(from, publisher.as_ref(), refusal.as_deref(), &settings)),
            "retained": retained,
            "subscribers": findings.subscribers,
            "subscriber_count": findings.subscriber_count,
            "groups": groups,
            "near_misses": Vec::from_iter(findings.near_misses.iter().map(|(_, miss)| miss)),
            "near_miss_count": findings.near_miss_count,
            "history": has_history,
        });
        inquiry.map_or_else(|| ok(&reply), |inquiry| inquiry.reply(&reply))
    }

    /// Refuses a realm that is in use on no node.
    async fn check_realm(&self, name: &str, inquiry: &mut Option<Inquiry>) -> Answer<()> {
        let Err(refusal) = self.realm_named(Some(name)) else { return Ok(()) };
        let nobody = ClientQuery { client_id: String::new(), realm: Some(name.into()) };
        let replies = ask_everywhere(inquiry, (KNOWN_CLIENTS, &nobody), self.known_clients(&nobody)).await?;
        // It may be in use on a node that is silent, which the reply will name.
        let is_unsure = inquiry.as_ref().is_some_and(|inquiry| !inquiry.silent.is_empty());
        if is_unsure || replies.iter().any(|(_, it)| it.has_realm) { Ok(()) } else { Err(refusal) }
    }

    /// With the node that knows it, in a cluster.
    async fn look_up(
        &self,
        sought: Option<&ClientQuery>,
        inquiry: &mut Option<Inquiry>,
    ) -> Answer<Option<(Option<String>, KnownClient)>> {
        let Some(sought) = sought else { return Ok(None) };
        let mut all = Vec::new();
        for (node, known) in ask_everywhere(inquiry, (KNOWN_CLIENTS, sought), self.known_clients(sought)).await? {
            all.extend(known.all.into_iter().map(|client| (node.clone(), client)));
        }
        sought.choose(all)
    }

    /// This node's sessions that may be meant, or without one the end of the last connection.
    pub(super) async fn known_clients(
        &self,
        ClientQuery { client_id, realm: name }: &ClientQuery,
    ) -> Answer<KnownClients> {
        let (settings, realm) = (self.hub.settings(), self.realm_named(name.as_deref()).ok());
        let mut sessions = Vec::new();
        if let Some(realm) = &realm {
            sessions.extend(self.find_client(realm.id, client_id).await?.map(|(client, _)| client));
        }
        if sessions.is_empty() && name.is_none() {
            sessions = self.sessions_named(client_id).await?;
        }
        let present = |it: ClientFacts| KnownClient::new(Some(it.identity), it.listener, None, &settings);
        let mut all = Vec::from_iter(sessions.into_iter().map(present));
        if all.is_empty() {
            let is_in_realm = |it: &Arc<Identity>| realm.as_ref().is_some_and(|realm| realm.id == it.realm().id);
            let fits = |record: &DisconnectRecord| name.is_none() || record.identity.as_ref().is_none_or(is_in_realm);
            all.extend(self.disconnects(client_id).await?.into_iter().rfind(fits).map(|it| {
                let end = LastDisconnect { at: it.at, reason: it.reason.describe(), refused: it.refused };
                KnownClient::new(it.identity, it.listener, Some(end), &settings)
            }));
        }
        Ok(KnownClients { all, has_realm: realm.is_some() })
    }

    pub(super) async fn try_out(&self, trial: &Trial) -> Answer<Outcome> {
        let mut from = None;
        if let Some(sought) = &trial.from {
            let known = self.known_clients(sought).await?.all.into_iter().map(|it| ((), it)).collect();
            let identity = sought.choose(known)?.and_then(|(_, it)| it.identity);
            from = identity.filter(|it| *it.realm().name == trial.realm).map(|it| (sought.client_id.clone(), it));
        }
        let run = Arc::new(DryRun {
            // Where it is not in use, its topic may still have subscribers in another realm.
            realm: self.hub.realms.named(&trial.realm),
            topic: trial.topic.clone(),
            qos: QoS::from_level(trial.qos).unwrap_or_default(),
            from,
            to: trial.to.clone(),
        });
        let (asked, config) = (run.clone(), self.hub.settings().config.clone());
        let Routing { refusal, filters, groups: mut ids, retained } =
            self.peers.ask(0, |reply| ShardCommand::DryRun(asked, reply)).await?;
        let (routed, mut findings) = (Arc::new(filters), Findings::default());
        for shard in 0..self.hub.shards() {
            let mut next = Some(0);
            while let Some(place) = next {
                let (asked, routed) = (run.clone(), routed.clone());
                let question = |reply| ShardCommand::Survey { run: asked, routed, from: place, reply };
                let mut survey = self.peers.ask(shard, question).await?;
                self.fill_queues(survey.recipients.iter_mut().map(|recipient| &mut recipient.queue)).await?;
                next = survey.next;
                findings.add(survey, &run, &config);
            }
        }
        ids.truncate(MAX_GROUPS);
        let groups = if ids.is_empty() { Vec::new() } else { self.ask_owners(GroupSelection::These(ids)).await? };
        let (retained, groups) = (json!(retained), groups.iter().map(|group| json!(group)).collect());
        let (has_sessions, has_history) = (self.hub.has_sessions(), self.hub.history.is_some());
        Ok(Outcome { refusal, retained, findings, groups, has_sessions, has_history })
    }
}

/// Whether the message is taken is for its publisher's node to say, or else for one that could have a publisher.
fn join(mut outcomes: Vec<(Option<String>, Outcome)>, publisher_node: Option<String>) -> Outcome {
    outcomes.sort_by_key(|(node, outcome)| (*node != publisher_node, !outcome.has_sessions));
    let refusal = outcomes.first_mut().and_then(|(_, outcome)| outcome.refusal.take());
    let mut total = Outcome { refusal, ..Outcome::default() };
    for (node, Outcome { retained, findings, groups, has_history, .. }) in outcomes {
        if total.retained.is_null() {
            total.retained = retained;
        }
        total.findings.join(findings);
        total.has_history |= has_history;
        for mut group in groups {
            if let Some((group, node)) = group.as_object_mut().zip(node.clone()) {
                group.insert("node".into(), node.into());
            }
            total.groups.push(group);
        }
    }
    total.groups.sort_by(|a, b| a["filter"].as_str().cmp(&b["filter"].as_str()));
    total.groups.truncate(MAX_GROUPS);
    total
}

fn about_publisher(client_id: &str, known: Option<&KnownClient>, refusal: Option<&str>, settings: &Settings) -> Value {
    let (user, listener) = (known.and_then(|it| it.user.as_deref()), known.and_then(|it| it.listener.as_deref()));
    let has_logged_in = known.is_some_and(|it| it.realm.is_some());
    let login = has_logged_in.then(|| user.map_or_else(|| " (anonymous)".into(), |user| format!(" (user {user:?})")));
    let mount_point = known.and_then(|it| it.mount_point.as_deref());
    let mounted = mount_point.map(|prefix| format!(", which puts {prefix:?} before its topics,")).unwrap_or_default();
    // The listeners of `[server]` and `[tls]` all have the same rules, so they explain nothing.
    let distinct = listener.filter(|_| !settings.config.listener.is_empty());
    let entrance = distinct.map(|name| format!(" on the listener {name:?}{mounted}")).unwrap_or_default();
    let who = format!("{client_id:?}{}{entrance}", login.unwrap_or_default());
    let (allowed, explanation) = match (refusal, known.map(|it| &it.end)) {
        (Some(_), Some(Some(LastDisconnect { refused: true, reason, .. }))) => {
            (Some(false), format!("{who} could not connect: {reason}"))
        }
        (Some(refusal), _) => (Some(false), format!("{who} would be refused: {refusal}")),
        (None, Some(None)) => (Some(true), format!("{who} may publish there")),
        (None, Some(Some(end))) => (Some(true), format!("{who} may publish there; it has left: {}", end.reason)),
        (None, None) => (None, format!("{who} has not been seen in this realm lately, so its rights are unknown")),
    };
    json!({ "client_id": client_id, "user": user, "listener": listener, "allowed": allowed, "explanation": explanation })
}

fn about_subscriber(client_id: &str, known: Option<&KnownClient>, findings: &Findings) -> String {
    match (known.map(|it| &it.end), findings.subscribers.first()) {
        (Some(None), _) if let Some(filters) = &findings.unmatched => {
            format!("{client_id:?} would not get it: {filters}.")
        }
        (_, Some(subscriber)) => format!("{client_id:?} {}.", subscriber.explanation),
        (Some(Some(LastDisconnect { refused: true, reason, .. })), None) => {
            format!("{client_id:?} could not connect: {reason}.")
        }
        (Some(Some(LastDisconnect { reason, .. })), None) => {
            format!("{client_id:?} would not get it: its session has ended, and its subscriptions with it ({reason}).")
        }
        _ => format!("There is no client {client_id:?} in this realm."),
    }
}
