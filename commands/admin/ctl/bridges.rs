//! `ctl bridges`.

use serde::Deserialize;

use crate::admin::table::{count, name, one_line, optional_name, table_without, timestamp, unless_in_cluster};

#[derive(Deserialize)]
pub(super) struct Bridges {
    bridges: Vec<Bridge>,
}

#[derive(Deserialize)]
struct Bridge {
    name: String,
    kind: String,
    url: String,
    node: Option<String>,
    up: bool,
    queued_messages: u64,
    sent: u64,
    received: u64,
    refused: u64,
    dropped: u64,
    last_error: Option<LastError>,
}

#[derive(Deserialize)]
struct LastError {
    at: u64,
    reason: String,
}

pub(super) fn render(Bridges { bridges }: Bridges) -> String {
    if bridges.is_empty() {
        return "this broker has no bridge and no webhook; [[bridge]] or [[webhook]] in its settings adds one\n".into();
    }
    let row = |it: &Bridge| {
        let [backlog, sent, received, refused, dropped] =
            [it.queued_messages, it.sent, it.received, it.refused, it.dropped].map(count);
        let state = if it.up { "up" } else { "down" }.into();
        let node = optional_name(it.node.as_deref());
        [name(&it.name), it.kind.clone(), node, state, backlog, sent, received, refused, dropped, it.url.clone()]
    };
    let error = |it: &Bridge| {
        let LastError { at, reason } = it.last_error.as_ref()?;
        Some(format!("\nlast error of {}, {}:\n  {}\n", name(&it.name), timestamp(*at), one_line(reason)))
    };
    let headings = ["NAME", "KIND", "NODE", "STATE", "BACKLOG", "SENT", "RECEIVED", "REFUSED", "DROPPED", "URL"];
    let hidden = unless_in_cluster(bridges.iter().map(|it| &it.node));
    table_without(&hidden, headings, bridges.iter().map(row)) + &String::from_iter(bridges.iter().filter_map(error))
}
