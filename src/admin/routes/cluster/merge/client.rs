//! One client, which any member may have or remember.

use hyper::StatusCode;
use serde_json::Value;

use super::{Fields, Object, text};
use crate::admin::http::reply::{Answer, Refusal};
use crate::admin::members::{Inquiry, NodeRequest, Replies};

/// Adds where its session is, and where its socket is if the session's node has not named another.
pub(super) fn locate(client: &mut Object, session_node: &str) {
    let state = text(client, "state");
    let (is_connected, has_session) = (state == "connected", state != "gone");
    client.entry("node").or_insert_with(|| is_connected.then_some(session_node).into());
    client.insert("session_node".into(), has_session.then_some(session_node).into());
}

fn time_of(record: Option<&Value>) -> Option<u64> {
    record?["at"].as_u64()
}

pub(in crate::admin::routes) async fn client(mut inquiry: Inquiry, request: NodeRequest) -> Answer {
    let found = ask_who_knows(&mut inquiry, &request).await?;
    let last = ["last_disconnect", "last_refusal"].map(|key| {
        let records = found.iter().map(|(_, client)| client.get(key));
        (key.to_owned(), records.max_by_key(|record| time_of(*record)).flatten().cloned().unwrap_or_default())
    });
    let rank = |client: &Object| {
        let state = ["gone", "offline", "connected"].iter().position(|it| *it == text(client, "state"));
        (state, client.get("connected_at").and_then(Value::as_u64), time_of(client.get("last_disconnect")))
    };
    let (member, mut client) = found.into_iter().max_by_key(|(_, client)| rank(client)).expect("one knows it");
    locate(&mut client, &member.name);
    client.extend(last);
    inquiry.reply(client)
}

pub(in crate::admin::routes) async fn kick(mut inquiry: Inquiry, request: NodeRequest) -> Answer {
    let replies = ask_who_knows(&mut inquiry, &request).await?.into_iter().map(|(_, reply)| reply);
    inquiry.reply(replies.max_by_key(|reply| reply.get("was_connected").and_then(Value::as_bool)))
}

/// At least one reply. That nobody knows the client is said only if every member has said so.
async fn ask_who_knows(inquiry: &mut Inquiry, request: &NodeRequest) -> Answer<Replies<Object>> {
    let (mut found, mut refusals) = (Vec::new(), Vec::new());
    for (member, answer) in inquiry.ask::<Fields>(request).await {
        match answer {
            Ok(reply) => found.push((member, reply.all)),
            Err(refusal) if refusal.status == StatusCode::BAD_REQUEST => return Err(refusal),
            Err(refusal) if refusal.status == StatusCode::NOT_FOUND => refusals.push(refusal),
            Err(refusal) => {
                inquiry.leave_out(&member);
                let message = format!("on the node {:?}, {}", member.name, refusal.message);
                refusals.push(refusal.with_message(&message));
            }
        }
    }
    // Of two that say "no session", the longer names the realms that the id is known in.
    match refusals.into_iter().max_by_key(|refusal| (refusal.status, refusal.message.len())) {
        Some(refusal) if found.is_empty() && refusal.status == StatusCode::NOT_FOUND && !inquiry.silent.is_empty() => {
            Err(Refusal::unavailable(format!(
                "no node that answered has that session, and {}",
                inquiry.who_is_silent()
            )))
        }
        Some(refusal) if found.is_empty() => Err(refusal),
        None if found.is_empty() => Err(Refusal::unavailable(inquiry.who_is_silent())),
        _ => Ok(found),
    }
}
