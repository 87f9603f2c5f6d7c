//! What a cluster adds to the routes. An operator's request is answered for all members, and a node's for one.

mod forward;
pub(super) mod merge;
mod replay;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::routing::{get, post};
use serde_json::json;

use super::api::Api;
use super::messages::history;
use super::why;
use crate::admin::http::reply::ok;
use crate::admin::members::{PING, read_question};
pub(super) use forward::Forward;
pub(super) use replay::join_replays;

type Node = State<Arc<Api>>;

/// Those that only nodes can reach. Their JSON may gain fields, with defaults, and must not change otherwise.
pub(super) fn node_routes() -> Router<Arc<Api>> {
    let clients = async |api: Node, body: Body| ok(api.known_clients(&read_question(body).await?).await?);
    let trial = async |api: Node, body: Body| ok(api.try_out(&read_question(body).await?).await?);
    let lookup = async |api: Node, body: Body| api.look_up_for_node(read_question(body).await?).await;
    let topics = async |api: Node, body: Body| api.recorded_topics(read_question(body).await?).await;
    let values = async |api: Node, body: Body| api.recorded_values(read_question(body).await?).await;
    let last_tick = async |api: Node| ok(api.last_tick().await?);
    let part = async |api: Node, body: Body| api.part_of_replay(read_question(body).await?).await;

    Router::new()
        .route(PING, get(async || ok(json!({}))))
        .route(why::KNOWN_CLIENTS, post(clients))
        .route(why::TRIAL, post(trial))
        .route(history::LOOKUP, post(lookup))
        .route(history::TOPICS, post(topics))
        .route(history::VALUES, post(values))
        .route(replay::LAST_TICK, post(last_tick))
        .route(replay::PART, post(part))
}
