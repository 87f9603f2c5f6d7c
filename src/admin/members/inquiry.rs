//! The rounds of questions to all members that one reply is made from.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use futures_util::future::join_all;
use hyper::{Method, Request, StatusCode, Uri};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::member::{MAX_BODY_BYTES, Member, Members, NodeRequest};
use crate::admin::http::reply::{Answer, Refusal, ok};

/// In the order of the members' names.
pub(in crate::admin) type Replies<T> = Vec<(Member, T)>;

/// A member that is silent in one round is left out of the later ones.
pub(in crate::admin) struct Inquiry {
    pub members: Arc<Members>,
    pub asked: Vec<Member>,
    pub silent: BTreeSet<String>,
}

impl Inquiry {
    pub(in crate::admin) fn new(members: Arc<Members>) -> Self {
        Self { asked: members.list(), members, silent: BTreeSet::new() }
    }

    /// All are asked at once.
    pub(in crate::admin) async fn ask<T: DeserializeOwned>(&mut self, request: &NodeRequest) -> Replies<Answer<T>> {
        let answers = join_all(self.asked.iter().map(|member| member.ask(request.clone()))).await;
        let mut replies = Vec::new();
        for (member, answer) in self.asked.clone().into_iter().zip(answers) {
            match answer {
                Some(answer) => replies.push((member, answer)),
                None => self.leave_out(&member),
            }
        }
        replies
    }

    /// The same, where a member that refuses counts as silent. It fails if the request is bad, or if all refuse.
    pub(in crate::admin) async fn collect<T: DeserializeOwned>(&mut self, request: &NodeRequest) -> Answer<Replies<T>> {
        let (mut replies, mut own_refusal) = (Vec::new(), None);
        for (member, answer) in self.ask(request).await {
            match answer {
                Ok(reply) => replies.push((member, reply)),
                Err(refusal) if refusal.status == StatusCode::BAD_REQUEST => return Err(refusal),
                Err(refusal) => {
                    self.leave_out(&member);
                    own_refusal = own_refusal.or(member.is_self().then_some(refusal));
                }
            }
        }
        if replies.is_empty() {
            return Err(own_refusal.unwrap_or_else(|| Refusal::unavailable(self.who_is_silent())));
        }
        Ok(replies)
    }

    pub(in crate::admin) fn leave_out(&mut self, member: &Member) {
        self.asked.retain(|other| other.name != member.name);
        self.silent.insert(member.name.clone());
    }

    /// For a refusal, with its remedy.
    pub(in crate::admin) fn who_is_silent(&self) -> String {
        format!("{} did not answer; see `rusquitto ctl nodes`, and try again", named(&self.silent))
    }

    /// The fields of `body`, and `silent_nodes`.
    pub(in crate::admin) fn reply(&self, body: impl Serialize) -> Answer {
        #[derive(Serialize)]
        struct Merged<'a, T> {
            #[serde(flatten)]
            body: T,
            silent_nodes: &'a BTreeSet<String>,
        }
        ok(Merged { body, silent_nodes: &self.silent })
    }
}

/// As in `the nodes "a", "b"`.
pub(in crate::admin) fn named(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = Vec::from_iter(names.into_iter().map(|name| format!("{:?}", name.as_ref())));
    format!("the node{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", "))
}

/// For one of the routes that only nodes use.
pub(in crate::admin) fn node_question(path: &'static str, body: &impl Serialize) -> NodeRequest {
    let mut request = Request::new(serde_json::to_vec(body).expect("every key is text").into());
    (*request.method_mut(), *request.uri_mut()) = (Method::POST, Uri::from_static(path));
    request
}

/// One that cannot be read comes from another release, and not from a mistake of the operator's.
pub(in crate::admin) async fn read_question<T: DeserializeOwned>(body: Body) -> Answer<T> {
    let bytes = to_bytes(body, MAX_BODY_BYTES).await.map_err(Refusal::unavailable)?;
    serde_json::from_slice(&bytes).map_err(Refusal::unavailable)
}

/// What each member answers, with its name. Without a cluster, `own` is all.
pub(in crate::admin) async fn ask_everywhere<T: DeserializeOwned>(
    inquiry: &mut Option<Inquiry>,
    (path, body): (&'static str, &impl Serialize),
    own: impl Future<Output = Answer<T>>,
) -> Answer<Vec<(Option<String>, T)>> {
    let Some(inquiry) = inquiry else { return Ok(vec![(None, own.await?)]) };
    let replies = inquiry.collect(&node_question(path, body)).await?;
    Ok(replies.into_iter().map(|(member, reply)| (Some(member.name), reply)).collect())
}
