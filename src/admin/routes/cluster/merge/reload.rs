//! A reload, in which each node reads its own files, and its dry run.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Fields, Object, add_fields, take_list, text};
use crate::admin::http::reply::Answer;
use crate::admin::http::request::Query;
use crate::admin::members::{Inquiry, NodeRequest, named};
use crate::admin::routes::reload::MAX_LISTED;

pub(in crate::admin::routes) async fn reload(mut inquiry: Inquiry, request: NodeRequest) -> Answer {
    let is_dry = Query::of(request.uri(), &["dry_run"])?.flag("dry_run")?;
    let (mut replies, mut refusals) = (Vec::new(), Vec::new());
    for (member, answer) in inquiry.ask::<Fields>(&request).await {
        match answer {
            Ok(reply) => replies.push((member.name, reply.all)),
            Err(refusal) => refusals.push((member.name, refusal)),
        }
    }
    let nodes = Vec::from_iter(replies.iter().map(|(node, _)| node.clone()));
    let mut lines = Vec::from_iter(refusals.iter().map(|(node, it)| format!("on {}: {}", named([node]), it.message)));
    if let Some((_, refusal)) = refusals.pop() {
        lines.extend((!is_dry && !nodes.is_empty()).then(|| format!("reloaded on {}", named(&nodes))));
        lines.extend((!inquiry.silent.is_empty()).then(|| inquiry.who_is_silent()));
        return Err(refusal.with_message(&lines.join("\n")));
    }

    let keys = replies.iter().filter_map(|(_, reply)| reply.get("needs_restart")?.as_array()).flatten();
    let needs_restart = json!(BTreeSet::from_iter(keys.filter_map(Value::as_str)));
    let mut total = Object::from_iter([("needs_restart".into(), needs_restart), ("nodes".into(), json!(nodes))]);
    for (_, reply) in &replies {
        add_fields(&mut total, reply, ["dry_run", "auto_reload", "disconnected_count", "silenced_count"]);
    }
    for key in ["keys_not_fetched", "disconnected", "silenced"].into_iter().filter(|_| is_dry) {
        let mut list = Vec::from_iter(replies.iter_mut().flat_map(|(node, reply)| take_list(reply, key, node)));
        list.sort_by_cached_key(|it| ["realm", "client_id"].map(|key| text(it, key).to_owned()));
        list.truncate(MAX_LISTED);
        total.insert(key.into(), json!(list));
    }
    inquiry.reply(total)
}
