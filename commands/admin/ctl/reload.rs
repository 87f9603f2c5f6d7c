//! `ctl reload`.

use serde::Deserialize;

use crate::admin::table::{count, counted, name, one_line, optional_name, table};

#[derive(Deserialize)]
pub(super) struct Reloaded {
    /// In a cluster, those that have reloaded.
    #[serde(default)]
    nodes: Vec<String>,
    needs_restart: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct DryRun {
    auto_reload: bool,
    needs_restart: Vec<String>,
    keys_not_fetched: Vec<FailedFetch>,
    disconnected: Vec<Disconnected>,
    disconnected_count: u64,
    silenced: Vec<Silenced>,
    silenced_count: u64,
}

#[derive(Deserialize)]
struct FailedFetch {
    url: String,
    error: String,
}

#[derive(Deserialize)]
struct Disconnected {
    client_id: String,
    realm: String,
    user: Option<String>,
    reason: String,
}

#[derive(Deserialize)]
struct Silenced {
    client_id: String,
    realm: String,
    filter: String,
    entirely: bool,
    loses: String,
}

pub(super) fn render(reply: Reloaded) -> String {
    let nodes = Vec::from_iter(reply.nodes.iter().map(|node| name(node))).join(", ");
    let done = if nodes.is_empty() { "reloaded".into() } else { format!("reloaded on {nodes}") };
    match reply.needs_restart.join(", ") {
        keys if keys.is_empty() => format!("{done}\n"),
        keys => format!("{done}; these changes need a restart: {}\n", one_line(&keys)),
    }
}

pub(super) fn render_dry_run(run: DryRun) -> String {
    let (clients, subscriptions) =
        (counted(run.disconnected_count, "client"), counted(run.silenced_count, "subscription"));
    let mut text = format!("A reload would disconnect {clients}, and take topics from {subscriptions}.\n");
    for FailedFetch { url, error } in &run.keys_not_fetched {
        let (url, error) = (one_line(url), one_line(error));
        text += &format!("The keys at {url} could not be fetched, so more clients may go once it answers: {error}\n");
    }
    if !run.needs_restart.is_empty() {
        text += &format!("These changes need a restart: {}\n", one_line(&run.needs_restart.join(", ")));
    }
    if run.auto_reload {
        text +=
            "The broker reloads changed files by itself. To rehearse a change, first set server.auto_reload = false.\n";
    }
    if !run.disconnected.is_empty() {
        let row = |it: &Disconnected| {
            [name(&it.client_id), name(&it.realm), optional_name(it.user.as_deref()), it.reason.clone()]
        };
        let table = table(["DISCONNECTED", "REALM", "USER", "REASON"], run.disconnected.iter().map(row));
        text += &format!("\n{table}{}", unlisted(run.disconnected_count, run.disconnected.len()));
    }
    if !run.silenced.is_empty() {
        let row = |it: &Silenced| {
            let loses = if it.entirely { "everything".into() } else { format!("topics in {}", name(&it.loses)) };
            [name(&it.client_id), name(&it.realm), name(&it.filter), loses]
        };
        let table = table(["SUBSCRIBER", "REALM", "FILTER", "LOSES"], run.silenced.iter().map(row));
        text += &format!("\n{table}{}", unlisted(run.silenced_count, run.silenced.len()));
    }
    text
}

fn unlisted(all: u64, listed: usize) -> String {
    match all.saturating_sub(listed as u64) {
        0 => String::new(),
        more => format!("and {} more\n", count(more)),
    }
}
