//! One request to one member, over a pipe of its own.
//!
//! A request may take long, as a backup does, so it has no time limit. Instead its node is pinged meanwhile, and is
//! *silent* once a ping is overdue. It stays so, and is asked nothing more, until that ping is answered.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::response::Response;
use futures_util::future::{Either, select};
use http_body_util::BodyExt;
use hyper::client::conn::http1;
use hyper::service::Service as _;
use hyper::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use crate::admin::http::Caller;
use crate::admin::http::reply::{Answer, Refusal};
use crate::cluster::{Incarnation, NodeFacts, NodeRole, Roster, Service, boot_clock};

pub(in crate::admin) const PING: &str = "/node/ping";
/// Together, what a frozen node costs.
const PING_INTERVAL: Duration = Duration::from_millis(500);
const PING_PATIENCE: Duration = Duration::from_millis(1500);
/// Of JSON, either way.
pub(super) const MAX_BODY_BYTES: usize = 256 << 20;

/// It can be cloned, for each member.
pub(in crate::admin) type NodeRequest = Request<Bytes>;

pub(in crate::admin) struct Members {
    roster: Arc<Roster>,
    /// What this node answers the others with, and itself.
    own: Router,
    overdue_pings: Mutex<BTreeMap<Incarnation, AbortHandle>>,
}

#[derive(Clone)]
pub(in crate::admin) struct Member {
    pub name: String,
    /// `None` for this node.
    other: Option<Incarnation>,
    all: Arc<Members>,
}

impl Members {
    pub(in crate::admin) fn new(roster: Arc<Roster>, own: Router) -> Arc<Self> {
        Arc::new(Self { roster, own, overdue_pings: Mutex::default() })
    }

    /// By name. This node is among them even while it is no member.
    pub(in crate::admin) fn list(self: &Arc<Self>) -> Vec<Member> {
        let nodes = self.roster.nodes(boot_clock()).into_iter();
        nodes.filter(|node| node.is_self || node.incarnation.is_some()).map(|node| self.member(node)).collect()
    }

    /// The node that changes the directory of realms and makes backups.
    pub(in crate::admin) fn coordinator(self: &Arc<Self>) -> Option<Member> {
        let coordinator = Some(self.roster.shared_host()?);
        self.roster.nodes(boot_clock()).into_iter().find(|it| it.incarnation == coordinator).map(|it| self.member(it))
    }

    fn member(self: &Arc<Self>, node: NodeFacts) -> Member {
        Member { other: node.incarnation.filter(|_| !node.is_self), name: node.name, all: self.clone() }
    }

    /// The nodes that have left or been evicted since then, each with its time. Their histories went with them.
    pub(in crate::admin) fn gone_since(&self, since: u64) -> Vec<(String, u64)> {
        let has_gone = |node: &NodeFacts| matches!(node.role, NodeRole::Left | NodeRole::Evicted);
        let gone = self.roster.nodes(boot_clock()).into_iter().filter(has_gone);
        gone.filter_map(|node| Some((node.name, node.since.filter(|&at| at >= since)?))).collect()
    }

    fn overdue_pings(&self) -> MutexGuard<'_, BTreeMap<Incarnation, AbortHandle>> {
        let mut pings = self.overdue_pings.lock().unwrap_or_else(PoisonError::into_inner);
        pings.retain(|_, ping| !ping.is_finished());
        pings
    }
}

impl Member {
    pub(in crate::admin) fn is_self(&self) -> bool {
        self.other.is_none()
    }

    /// Here and below, `None` means that the node is silent.
    pub(in crate::admin) async fn send(&self, request: NodeRequest) -> Option<Response> {
        let mut request = request.map(Body::from);
        let Some(node) = self.other else {
            request.extensions_mut().insert(Arc::new(Caller::node()));
            return TowerToHyperService::new(self.all.own.clone()).call(request).await.ok();
        };
        self.while_alive(exchange(self.all.roster.clone(), node, request)).await?
    }

    /// For a reply that is JSON.
    pub(in crate::admin) async fn ask<T: DeserializeOwned>(&self, request: NodeRequest) -> Option<Answer<T>> {
        let (head, body) = self.send(request).await?.into_parts();
        let body = self.while_alive(to_bytes(body, MAX_BODY_BYTES)).await?.ok()?;
        if !head.status.is_success() {
            return Some(Err(refusal_in(head.status, &body)));
        }
        let unreadable =
            |error| Refusal::unavailable(format!("the node {:?} cannot be understood: {error}", self.name));
        Some(serde_json::from_slice(&body).map_err(unreadable))
    }

    /// The next bytes of a reply that it streams. `None` also at the end.
    pub(in crate::admin) async fn read(&self, body: &mut Body) -> Option<Bytes> {
        Some(self.while_alive(body.frame()).await??.ok()?.into_data().unwrap_or_default())
    }

    async fn while_alive<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let Some(node) = self.other else { return Some(work.await) };
        if self.all.overdue_pings().contains_key(&node) {
            return None;
        }
        match select(pin!(work), pin!(self.ping_until_silent(node))).await {
            Either::Left((done, _)) => Some(done),
            Either::Right(_) => None,
        }
    }

    async fn ping_until_silent(&self, node: Incarnation) {
        loop {
            sleep(PING_INTERVAL).await;
            let mut request = Request::new(Body::empty());
            *request.uri_mut() = Uri::from_static(PING);
            // It ends at the latest when either node stops being a member.
            let mut ping = tokio::spawn(exchange(self.all.roster.clone(), node, request));
            if timeout(PING_PATIENCE, &mut ping).await.is_err() {
                self.all.overdue_pings().insert(node, ping.abort_handle());
                return;
            }
        }
    }
}

async fn exchange(roster: Arc<Roster>, node: Incarnation, request: Request<Body>) -> Option<Response> {
    let pipe = roster.open(node, Service::Api, Vec::new())?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(pipe)).await.ok()?;
    // It ends, and closes the pipe, when the reply has been read or dropped.
    tokio::spawn(connection);
    Some(sender.send_request(request).await.ok()?.map(Body::new))
}

fn refusal_in(status: StatusCode, body: &[u8]) -> Refusal {
    #[derive(Default, Deserialize)]
    struct Refused {
        message: String,
    }
    Refusal::new(status, serde_json::from_slice::<Refused>(body).unwrap_or_default().message)
}

/// For a reply of this node's that is no success.
pub(in crate::admin) async fn read_refusal(reply: Response) -> Refusal {
    refusal_in(reply.status(), &to_bytes(reply.into_body(), MAX_BODY_BYTES).await.unwrap_or_default())
}
