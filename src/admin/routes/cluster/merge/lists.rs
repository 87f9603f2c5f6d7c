//! The lists of clients, groups, bridges and realms.

use std::collections::BTreeMap;

use hyper::{StatusCode, Uri};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::locate;
use super::{Fields, Object, add_fields, take_list, text};
use crate::admin::http::reply::{Answer, Refusal};
use crate::admin::http::request::Query;
use crate::admin::members::{Inquiry, NodeRequest, PING};

#[derive(Deserialize)]
struct Page {
    #[serde(alias = "clients", alias = "groups", alias = "realms")]
    items: Vec<Object>,
    next: Option<String>,
}

pub(in crate::admin::routes) async fn clients(mut inquiry: Inquiry, request: NodeRequest) -> Answer {
    let Page { items, next } = page_by_node(&mut inquiry, &request, locate).await?;
    inquiry.reply(json!({ "clients": items, "next": next }))
}

/// A group is listed by the node that has its backlog.
pub(in crate::admin::routes) async fn groups(mut inquiry: Inquiry, request: NodeRequest) -> Answer {
    let locate = |group: &mut Object, node: &str| _ = group.insert("node".into(), node.into());
    let Page { items, next } = page_by_node(&mut inquiry, &request, locate).await?;
    inquiry.reply(json!({ "groups": items, "next": next }))
}

/// Goes through one node after another. A cursor is `PLACE@NODE`, with that node's own cursor or none for a place.
async fn page_by_node(inquiry: &mut Inquiry, request: &NodeRequest, locate: fn(&mut Object, &str)) -> Answer<Page> {
    let (paging, others) = Query::of_paging(request.uri())?;
    let cursor = |text: String| text.split_once('@').map(|(place, node)| (place.to_owned(), node.to_owned()));
    let (place, first) = paging.value("after", "the `next` of the page before", cursor)?.unwrap_or_default();
    let (size, mut items) = (paging.page_size()?, Vec::new());
    // First, so that several silent nodes cost one wait.
    let mut ping = NodeRequest::default();
    *ping.uri_mut() = Uri::from_static(PING);
    inquiry.collect::<Fields>(&ping).await?;

    for member in inquiry.asked.clone().into_iter().filter(|member| member.name >= first) {
        if items.len() >= size {
            return Ok(Page { items, next: Some(format!("@{}", member.name)) });
        }
        let mut pairs = Vec::from_iter(others.iter().map(|&pair| pair.to_owned()));
        pairs.push(format!("limit={}", size - items.len()));
        if member.name == first && !place.is_empty() {
            pairs.push(format!("after={}", utf8_percent_encode(&place, NON_ALPHANUMERIC)));
        }
        let (target, mut request) = (format!("{}?{}", request.uri().path(), pairs.join("&")), request.clone());
        *request.uri_mut() = target.parse().map_err(Refusal::bad_request)?;
        match member.ask::<Page>(request).await {
            Some(Ok(page)) => {
                for mut item in page.items {
                    locate(&mut item, &member.name);
                    items.push(item);
                }
                if let Some(place) = page.next {
                    return Ok(Page { items, next: Some(format!("{place}@{}", member.name)) });
                }
            }
            Some(Err(refusal)) if refusal.status == StatusCode::BAD_REQUEST => return Err(refusal),
            _ => inquiry.leave_out(&member),
        }
    }
    Ok(Page { items, next: None })
}

pub(in crate::admin::routes) async fn bridges(mut inquiry: Inquiry, request: NodeRequest) -> Answer {
    let mut bridges = Vec::new();
    for (member, mut reply) in inquiry.collect::<Fields>(&request).await? {
        bridges.extend(take_list(&mut reply.all, "bridges", &member.name));
    }
    bridges.sort_by(|one, other| text(one, "name").cmp(text(other, "name")));
    inquiry.reply(json!({ "bridges": bridges }))
}

/// Each node gives its first page in the order of the names, so the first page of all is among them.
pub(in crate::admin::routes) async fn realms(mut inquiry: Inquiry, request: NodeRequest) -> Answer {
    let (size, mut has_more) = (Query::of_paging(request.uri())?.0.page_size()?, false);
    let mut realms = BTreeMap::<String, Object>::new();
    for (_, page) in inquiry.collect::<Page>(&request).await? {
        has_more |= page.next.is_some();
        for mut realm in page.items {
            if let Some(mut known) = realms.remove(text(&realm, "realm")) {
                if known.get("managed") == Some(&true.into()) {
                    std::mem::swap(&mut known, &mut realm);
                }
                add_counts(&mut realm, &known);
            }
            realms.insert(text(&realm, "realm").into(), realm);
        }
    }
    has_more |= realms.len() > size;
    let (mut names, page): (Vec<_>, Vec<_>) = realms.into_iter().take(size).unzip();
    inquiry.reply(json!({ "realms": page, "next": names.pop().filter(|_| has_more) }))
}

/// Each node counts its own sessions among a realm's registrations, and all the retained topics.
fn add_counts(total: &mut Object, more: &Object) {
    let count = |realm: &Object, key: &str| realm.get(key).and_then(Value::as_u64).unwrap_or(0);
    let sessions = |realm: &Object| count(realm, "registrations").saturating_sub(count(realm, "retained_topics"));
    let topics = count(total, "retained_topics").max(count(more, "retained_topics"));
    let registrations = sessions(total) + sessions(more) + topics;
    total.extend([("registrations".into(), registrations.into()), ("retained_topics".into(), topics.into())]);
    add_fields(total, more, ["subscriptions", "queued"]);
}
