//! `/api/clients`.

use std::collections::BTreeSet;
use std::sync::Arc;

use hyper::Uri;
use serde::Serialize;
use serde_json::json;

use super::api::Api;
use crate::admin::http::reply::{Answer, Refusal, ok};
use crate::admin::http::request::Query;
use crate::realm::{Realm, RealmId};
use crate::server::{ShardCommand, StoreCommand};
use crate::shard::{ClientFacts, DisconnectRecord, QueueFacts, Selection, SubscriptionFacts};

/// How many realms with the same client id are looked for.
const MAX_SESSIONS_NAMED: usize = 100;

/// A shard, and a place among its sessions. A session keeps its place for as long as it lasts.
type Cursor = (usize, usize);

#[derive(Serialize)]
struct Detail {
    #[serde(flatten)]
    client: ClientFacts,
    subscriptions: Vec<SubscriptionFacts>,
    last_refusal: Option<DisconnectRecord>,
}

/// `/api/client` has the id as a parameter, because a browser cannot put `.` or `..` in a path.
fn id_and_query(in_path: &str, uri: &Uri, known: &[&str]) -> Answer<(String, Query)> {
    if !in_path.is_empty() {
        return Ok((in_path.into(), Query::of(uri, known)?));
    }
    let query = Query::of(uri, &[&["id"], known].concat())?;
    Ok((query.text("id").ok_or_else(|| Refusal::bad_request("say which client, as with ?id=plug"))?.into(), query))
}

impl Api {
    pub(super) async fn clients(&self, uri: &Uri) -> Answer {
        let query =
            Query::of(uri, &["realm", "user", "prefix", "contains", "listener", "state", "dropped", "limit", "after"])?;
        let text = |name| query.text(name).map(str::to_owned);
        let state = |state: String| ["offline", "connected"].iter().position(|it| *it == state).map(|it| it == 1);
        let connected = query.value("state", "connected or offline", state)?;
        let wanted = Selection {
            realm: text("realm"),
            user: text("user"),
            prefix: text("prefix"),
            listener: text("listener"),
            contains: text("contains"),
            dropped: query.flag("dropped")?,
            connected,
            client_id: None,
        };
        let cursor = |text: String| {
            let (shard, place) = text.split_once('.')?;
            Some((shard.parse().ok().filter(|&shard| shard < self.hub.shards())?, place.parse().ok()?))
        };
        let start = query.value("after", "the `next` of the page before", cursor)?.unwrap_or((0, 0));

        let (mut clients, next) = self.page(wanted, start, query.page_size()?).await?;
        self.fill_queues(clients.iter_mut().map(|client| &mut client.queue)).await?;
        ok(json!({ "clients": clients, "next": next.map(|(shard, place)| format!("{shard}.{place}")) }))
    }

    async fn page(&self, wanted: Selection, start: Cursor, size: usize) -> Answer<(Vec<ClientFacts>, Option<Cursor>)> {
        let (wanted, mut clients, mut next) = (Arc::new(wanted), Vec::new(), Some(start));
        while let Some((shard, place)) = next.filter(|_| clients.len() < size) {
            let (wanted, room) = (wanted.clone(), size - clients.len());
            let question = |reply| ShardCommand::ListClients { wanted, from: place, limit: room, reply };
            let (found, place) = self.peers.ask(shard, question).await?;
            clients.extend(found);
            next = place.map(|place| (shard, place)).or((shard + 1 < self.hub.shards()).then_some((shard + 1, 0)));
        }
        Ok((clients, next))
    }

    /// Asks the store for the sizes of those queues that are on disk.
    pub(super) async fn fill_queues(&self, queues: impl Iterator<Item = &mut QueueFacts>) -> Answer<()> {
        let (ids, queues): (Vec<_>, Vec<_>) = queues.filter_map(|queue| Some((queue.stored?, queue))).unzip();
        if ids.is_empty() {
            return Ok(());
        }
        let sizes = self.peers.ask_store(|reply| StoreCommand::QueueSizes(ids, reply));
        for (queue, size) in queues.into_iter().zip(sizes.await?.unwrap_or_default()) {
            let size = size.unwrap_or_default();
            (queue.queued_messages, queue.queued_bytes) = (size.messages, size.bytes);
        }
        Ok(())
    }

    pub(super) async fn client(&self, in_path: &str, uri: &Uri) -> Answer {
        let (client_id, query) = id_and_query(in_path, uri, &["realm"])?;
        let client_id = client_id.as_str();
        let name = query.text("realm").unwrap_or(Realm::DEFAULT_NAME);
        let realm = self.hub.realms.find(name).map(|realm| realm.id);
        let found = match realm {
            Some(realm) => self.find_client(realm, client_id).await?,
            None => None,
        };
        let mut disconnects = self.disconnects(client_id).await?;
        disconnects.retain(|record| record.identity.as_ref().is_none_or(|identity| Some(identity.realm().id) == realm));
        let last = |refused| disconnects.iter().rfind(|record| record.refused == refused).cloned();

        if let Some((mut client, mut subscriptions)) = found {
            self.fill_queues([&mut client.queue].into_iter()).await?;
            subscriptions.sort_by(|a, b| a.filter.cmp(&b.filter));
            client.last_disconnect = client.last_disconnect.or_else(|| last(false));
            return ok(Detail { client, subscriptions, last_refusal: last(true) });
        }
        // A refused login has no realm. If the id has a session in another one, pointing there is more help.
        let identity = disconnects.iter().rev().find_map(|record| record.identity.as_ref());
        if identity.is_none() && (disconnects.is_empty() || !self.sessions_named(client_id).await?.is_empty()) {
            return Err(self.no_session(client_id, name).await);
        }
        ok(json!({
            "client_id": client_id,
            "realm": identity.map(|identity| &identity.realm().name),
            "user": identity.and_then(|identity| identity.user()),
            "state": "gone",
            "last_disconnect": last(false),
            "last_refusal": last(true),
        }))
    }

    pub(super) async fn find_client(
        &self,
        realm: RealmId,
        client_id: &str,
    ) -> Answer<Option<(ClientFacts, Vec<SubscriptionFacts>)>> {
        let question = |reply| ShardCommand::Client { realm, client_id: client_id.into(), reply };
        Ok(self.peers.ask_all(question).await?.into_iter().flatten().next())
    }

    pub(super) async fn kick(&self, in_path: &str, uri: &Uri) -> Answer {
        let (client_id, query) = id_and_query(in_path, uri, &["realm", "forget"])?;
        let client_id = client_id.as_str();
        let (name, forget) = (query.text("realm").unwrap_or(Realm::DEFAULT_NAME), query.flag("forget")?);
        // First, because the client may be back at once, and also for one that was refused and has no session.
        let rules = self.hub.settings().rules.clone();
        if rules.has_login_service() {
            let sessions = self.sessions_named(client_id).await?;
            rules.forget_verdicts(client_id, &Vec::from_iter(sessions.iter().map(|it| &*it.identity)));
        }
        let Some(realm) = self.hub.realms.find(name).map(|realm| realm.id) else {
            return Err(self.no_session(client_id, name).await);
        };
        let sessions = if forget { self.sessions_named(client_id).await? } else { Vec::new() };
        let stored = sessions.iter().find(|it| it.identity.realm().id == realm).and_then(|it| it.queue.stored);
        let kick = |reply| ShardCommand::Kick { realm, client_id: client_id.into(), forget, reply };
        let outcomes = self.peers.ask_all(kick).await?;
        let Some(was_connected) = outcomes.into_iter().flatten().next() else {
            return Err(self.no_session(client_id, name).await);
        };
        if let Some(session) = stored {
            let outcome = self.peers.ask_store(|reply| StoreCommand::ConfirmEnd(session, reply)).await?;
            outcome.unwrap_or(Ok(())).map_err(|error| Refusal::unavailable(error.to_string()))?;
        }
        if forget && !was_connected {
            tracing::info!(client_id, realm = name, "a session was deleted by the operator");
        }
        ok(json!({ "client_id": client_id, "realm": name, "was_connected": was_connected, "forgotten": forget }))
    }

    async fn no_session(&self, client_id: &str, realm: &str) -> Refusal {
        let elsewhere = match self.realms_of(client_id).await {
            Ok(realms) => realms.into_iter().filter(|other| **other != *realm).take(5),
            Err(refusal) => return refusal,
        };
        let hint = match elsewhere.map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => names,
            names => format!("; that id is known in {names}, so name the realm"),
        };
        Refusal::not_found(format!("{client_id:?} has no session in the realm {realm:?}{hint}"))
    }

    /// Where this client id has a session, or had one lately.
    async fn realms_of(&self, client_id: &str) -> Answer<BTreeSet<Box<str>>> {
        let present = self.sessions_named(client_id).await?.into_iter().map(|client| client.identity);
        let past = self.disconnects(client_id).await?.into_iter().filter_map(|record| record.identity);
        Ok(present.chain(past).map(|identity| identity.realm().name.clone()).collect())
    }

    /// The sessions with this client id, in any realm.
    pub(super) async fn sessions_named(&self, client_id: &str) -> Answer<Vec<ClientFacts>> {
        let wanted = Selection { client_id: Some(client_id.into()), ..Selection::default() };
        Ok(self.page(wanted, (0, 0), MAX_SESSIONS_NAMED).await?.0)
    }

    /// Oldest first.
    pub(super) async fn disconnects(&self, client_id: &str) -> Answer<Vec<DisconnectRecord>> {
        let question = |reply| ShardCommand::Disconnects { client_id: client_id.into(), reply };
        let mut disconnects: Vec<_> = self.peers.ask_all(question).await?.into_iter().flatten().collect();
        disconnects.sort_by_key(|record| record.at);
        Ok(disconnects)
    }
}
