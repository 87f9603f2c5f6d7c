//! The cluster's totals, beside what is this node's own.

use serde_json::{Value, json};

use super::{Fields, add_fields};
use crate::admin::http::reply::{Answer, Refusal};
use crate::admin::members::{Inquiry, NodeRequest};

/// With `retained`, these are of the cluster. All others describe the node that was asked.
const SUMS: [&str; 14] = [
    "clients",
    "subscriptions",
    "received",
    "sent",
    "queued_bytes",
    "no_subscriber",
    "dropped",
    "rate_limited",
    "refused_connections",
    "refused_publishes",
    "refused_subscriptions",
    "disconnects",
    "store",
    "history",
];

pub(in crate::admin::routes) async fn status(mut inquiry: Inquiry, request: NodeRequest) -> Answer {
    let mut replies = inquiry.collect::<Fields>(&request).await?;
    let counted = json!(Vec::from_iter(replies.iter().map(|(member, _)| &member.name)));
    for (member, Fields { all, .. }) in &mut replies {
        if let Some(Value::String(why)) = all.get_mut("history").and_then(|it| it.get_mut("failure")) {
            *why += &format!(", on the node {:?}", member.name);
        }
    }
    let own = replies.iter().position(|(member, _)| member.is_self());
    let stuck = || Refusal::unavailable("a shard of this node does not answer; it is overloaded, stuck or stopping");
    let (me, Fields { all: mut total, .. }) = replies.remove(own.ok_or_else(stuck)?);
    for (_, Fields { all: mut other, .. }) in replies {
        add_fields(&mut total, &other, SUMS);
        // Each node that has any has them all.
        let both = [total.remove("retained"), other.remove("retained")].into_iter().flatten();
        total.extend(both.max_by_key(|it| it["messages"].as_u64()).map(|most| ("retained".into(), most)));
    }
    total.extend([("node".into(), me.name.into()), ("counted_nodes".into(), counted)]);
    inquiry.reply(total)
}
