//! Takes a request to the nodes that have to answer it.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::FromRequestParts;
use hyper::http::request::Parts;

use crate::admin::http::read_timeout;
use crate::admin::http::reply::{Answer, Refusal};
use crate::admin::http::request::whole_body;
use crate::admin::members::{Inquiry, Members, NodeRequest, named};
use crate::admin::routes::access::{SENDER, Sender};
use crate::admin::routes::api::Api;
use crate::cluster::boot_clock;
use crate::server::Hub;

const NO_COORDINATOR: &str = "the cluster is changing the node that does this; try again in a few seconds";

/// Passes a request on to other nodes. Without a cluster, or if the request comes from a node, each method just awaits
/// this node's `own` answer. A handler has to take it after the extractor that checks the token.
pub(in crate::admin::routes) struct Forward {
    hub: Arc<Hub>,
    /// With the request for them, which has none of the caller's headers.
    cluster: Option<(Arc<Members>, NodeRequest)>,
}

impl FromRequestParts<Arc<Api>> for Forward {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, api: &Arc<Api>) -> Answer<Self> {
        let cluster = head.extensions.get::<Arc<Members>>().map(|members| {
            let mut request = NodeRequest::new(Bytes::new());
            (*request.method_mut(), *request.uri_mut()) = (head.method.clone(), head.uri.clone());
            (members.clone(), request)
        });
        Ok(Self { hub: api.hub.clone(), cluster })
    }
}

impl Forward {
    pub(in crate::admin::routes) fn sent_by(mut self, sender: &Sender) -> Self {
        if let Some((_, request)) = &mut self.cluster {
            request.headers_mut().insert(SENDER, sender.to_header());
        }
        self
    }

    /// Keeps a copy of the body for another node.
    pub(in crate::admin::routes) async fn with_body(mut self, body: Body) -> Answer<(Self, Body)> {
        let Some((_, request)) = &mut self.cluster else { return Ok((self, body)) };
        *request.body_mut() = whole_body(body, read_timeout(&self.hub.settings().config)).await?;
        let body = request.body().clone().into();
        Ok((self, body))
    }

    pub(in crate::admin::routes) fn inquiry(self) -> Option<Inquiry> {
        self.cluster.map(|(members, _)| Inquiry::new(members))
    }

    /// Asks every member, and merges the replies.
    pub(in crate::admin::routes) async fn all<Merged: Future<Output = Answer>>(
        self,
        own: impl Future<Output = Answer>,
        merge: impl FnOnce(Inquiry, NodeRequest) -> Merged,
    ) -> Answer {
        match self.cluster {
            Some((members, request)) => merge(Inquiry::new(members), request).await,
            None => own.await,
        }
    }

    /// Answers here if this node has sessions, and otherwise asks the coordinator.
    pub(in crate::admin::routes) async fn any(self, own: impl Future<Output = Answer>) -> Answer {
        if self.hub.has_sessions() { own.await } else { self.coordinator(own).await }
    }

    /// A request is passed on only once, so two nodes that disagree about the coordinator cannot make it go round.
    pub(in crate::admin::routes) async fn coordinator(self, own: impl Future<Output = Answer>) -> Answer {
        let Some((members, request)) = self.cluster else {
            return if is_coordinator(&self.hub) { own.await } else { Err(Refusal::unavailable(NO_COORDINATOR)) };
        };
        let coordinator = members.coordinator().ok_or_else(|| Refusal::unavailable(NO_COORDINATOR))?;
        coordinator.send(request).await.ok_or_else(|| {
            let remedy = "it may have been done all the same. See `rusquitto ctl nodes`, and try again";
            Refusal::unavailable(format!("{} has to do this, and did not answer; {remedy}", named([&coordinator.name])))
        })
    }
}

fn is_coordinator(hub: &Hub) -> bool {
    let Some(roster) = &hub.cluster else { return true };
    let me = roster.nodes(boot_clock()).into_iter().find(|node| node.is_self).and_then(|node| node.incarnation);
    hub.has_sessions() && me.is_some() && me == roster.shared_host()
}
