//! The routes: which path and method leads where, who may use it, and which nodes of a cluster answer it.

mod access;
mod api;
mod backup;
mod bridges;
mod clients;
mod cluster;
mod creations;
mod drain;
mod groups;
mod messages;
mod realms;
mod reload;
mod status;
mod why;

use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::routing::{MethodRouter, any, delete, get, post};
use axum::{Extension, Router};
use hyper::{StatusCode, Uri, header};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::dashboard;
use super::http::reply::{Refusal, content, ok};
use super::http::request::{Name, NoQuery};
use super::http::{Listeners, serve_nodes};
use super::members::Members;
use crate::server::Hub;
use access::{Admin, Manager, OwnOrigin, Reader};
use api::Api;
use cluster::{Forward, merge};

/// Serves the API, to the other nodes of a cluster too, until the result is dropped.
pub(crate) fn serve(hub: Arc<Hub>, listeners: &Listeners, runtime: &Handle) -> io::Result<JoinSet<()>> {
    let api = Arc::new(Api::new(hub.clone()));
    let Some(roster) = hub.cluster.clone() else { return listeners.serve(router().with_state(api), hub, runtime) };
    let for_nodes = router().merge(cluster::node_routes()).with_state(api.clone());
    let members = Members::new(roster.clone(), for_nodes.clone());
    let for_operators = router().layer(Extension(members.clone())).with_state(api.clone());
    let mut tasks = listeners.serve(for_operators, hub, runtime)?;
    tasks.spawn_on(serve_nodes(roster, for_nodes), runtime);
    tasks.spawn_on(cluster::join_replays(api, members), runtime);
    Ok(tasks)
}

/// A handler's extractors run from left to right, and the first that refuses the request gives the reply.
fn router() -> Router<Arc<Api>> {
    // This node answers these. The first three ignore the query, because monitors add parameters of their own to get
    // past caches.
    let health = async |api: State<Arc<Api>>| api.health().await;
    let readiness = async |api: State<Arc<Api>>| api.readiness().await;
    let metrics = async |api: State<Arc<Api>>| api.metrics().await;
    let access = async |OwnOrigin, Reader(_, is_admin), NoQuery| ok(json!({ "read_only": !is_admin }));
    let description = async |_: Reader, NoQuery| content("application/json", include_str!("openapi.json"));
    let nodes = async |OwnOrigin, Reader(api, _), NoQuery| api.nodes();
    let progress = async |Reader(api, _), NoQuery| api.drain_progress().await;
    let drain = async |Admin(api), uri: Uri| api.begin_drain(&uri).await;
    let cancel_drain = async |Admin(api), NoQuery| api.cancel_drain().await;

    // All members get the same request, and their replies are merged.
    let status = async |Reader(api, _), NoQuery, to: Forward| to.all(api.status(), merge::status).await;
    let clients = async |Reader(api, _), uri: Uri, to: Forward| to.all(api.clients(&uri), merge::clients).await;
    let client =
        async |Name(id), Reader(api, _), uri: Uri, to: Forward| to.all(api.client(&id, &uri), merge::client).await;
    let kick = async |Name(id), Admin(api), uri: Uri, to: Forward| to.all(api.kick(&id, &uri), merge::kick).await;
    let client_by_query =
        async |OwnOrigin, Reader(api, _), uri: Uri, to: Forward| to.all(api.client("", &uri), merge::client).await;
    let kick_by_query =
        async |OwnOrigin, Admin(api), uri: Uri, to: Forward| to.all(api.kick("", &uri), merge::kick).await;
    let groups = async |Reader(api, _), uri: Uri, to: Forward| to.all(api.groups(&uri), merge::groups).await;
    let bridges = async |Reader(api, _), NoQuery, to: Forward| to.all(api.bridges(), merge::bridges).await;
    let realms = async |Reader(api, _), uri: Uri, to: Forward| to.all(async { api.realms(&uri) }, merge::realms).await;
    let reload = async |Admin(api), uri: Uri, to: Forward| to.all(api.reload(&uri), merge::reload).await;
    let trace = async |Reader(api, _), uri: Uri, to: Forward| to.all(api.trace(&uri), merge::trace).await;
    let live = async |OwnOrigin, Reader(api, _), uri: Uri, to: Forward| to.all(api.live(&uri), merge::live).await;

    // These put questions of their own to all members, some of them in several rounds.
    let why = async |Reader(api, _), uri: Uri, to: Forward| api.why(&uri, to.inquiry()).await;
    let history = async |Reader(api, _), uri: Uri, to: Forward| api.history(&uri, to.inquiry()).await;
    let history_topics = async |Reader(api, _), uri: Uri, to: Forward| api.history_topics(&uri, to.inquiry()).await;
    let values = async |OwnOrigin, Reader(api, _), uri: Uri, to: Forward| api.history_values(&uri, to.inquiry()).await;

    // Any node with sessions has all retained messages. One without passes these to the coordinator.
    let topics = async |Reader(api, _), uri: Uri, to: Forward| to.any(api.topics(&uri, false)).await;
    let clear_topics = async |Admin(api), uri: Uri, to: Forward| to.any(api.topics(&uri, true)).await;
    let tree = async |OwnOrigin, Reader(api, _), uri: Uri, to: Forward| to.any(api.tree(&uri)).await;
    let publish = async |OwnOrigin, Admin(api), NoQuery, to: Forward, body: Body| {
        let (to, body) = to.with_body(body).await?;
        to.any(api.publish(body)).await
    };

    // The coordinator answers these: the one node that changes the directory of realms and makes backups.
    let post_realm = async |Manager(api, sender), NoQuery, to: Forward, body: Body| {
        let (to, body) = to.sent_by(&sender).with_body(body).await?;
        to.coordinator(api.post_realm(sender, body)).await
    };
    let delete_realm = async |Name(name), Manager(api, sender), NoQuery, to: Forward| {
        to.sent_by(&sender).coordinator(api.delete_realm(sender, &name)).await
    };
    let backup = async |Admin(api), NoQuery, to: Forward| to.coordinator(api.backup()).await;

    let unknown = async || {
        Refusal::not_found("no such route; there are /, /healthz, /readyz, /metrics, and those in /api/openapi.json")
    };

    dashboard::routes()
        .route("/healthz", only("GET, HEAD", get(health)))
        .route("/readyz", only("GET, HEAD", get(readiness)))
        .route("/metrics", only("GET, HEAD", get(metrics)))
        .route("/api/status", only("GET", get(status)))
        .route("/api/nodes", only("GET", get(nodes)))
        .route("/api/clients", only("GET", get(clients)))
        // An id may hold slashes, and a proxy may well have decoded them.
        .route("/api/clients/{*id}", only("GET, DELETE", get(client).delete(kick)))
        .route("/api/client", only("GET, DELETE", get(client_by_query).delete(kick_by_query)))
        .route("/api/groups", only("GET", get(groups)))
        .route("/api/bridges", only("GET", get(bridges)))
        .route("/api/why", only("GET", get(why)))
        .route("/api/history", only("GET", get(history)))
        .route("/api/history/topics", only("GET", get(history_topics)))
        .route("/api/topics", only("GET, DELETE", get(topics).delete(clear_topics)))
        .route("/api/history/values", only("GET", get(values)))
        .route("/api/tree", only("GET", get(tree)))
        .route("/api/live", only("GET", get(live)))
        .route("/api/publish", only("POST", post(publish)))
        .route("/api/access", only("GET", get(access)))
        .route("/api/openapi.json", only("GET", get(description)))
        .route("/api/trace", only("GET", get(trace)))
        .route("/api/realms", only("GET, POST", get(realms).post(post_realm)))
        .route("/api/realms/{*name}", only("DELETE", delete(delete_realm)))
        .route("/api/reload", only("POST", post(reload)))
        .route("/api/drain", only("GET, POST, DELETE", get(progress).post(drain).delete(cancel_drain)))
        .route("/api/backup", only("GET", get(backup)))
        .fallback(unknown)
}

/// Refuses every method that is not `allowed`. axum would otherwise answer a HEAD by running the GET, even a backup.
fn only(allowed: &'static str, methods: MethodRouter<Arc<Api>>) -> MethodRouter<Arc<Api>> {
    // An unreadable name is reported ahead of the method.
    let refuse = move |_: Name| async move {
        Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route takes {allowed}"))
            .with_header(header::ALLOW, allowed)
    };
    let methods = if allowed.contains("HEAD") { methods } else { methods.head(refuse) };
    // With `fallback` in place of `any`, axum would add an Allow header of its own, which lists HEAD.
    methods.merge(any(refuse))
}
