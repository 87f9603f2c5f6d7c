//! `ctl status`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::admin::table::{count, counted, key_values, name, optional_name, short_duration, size, table};

#[derive(Deserialize)]
pub(super) struct Status {
    version: String,
    pid: u32,
    uptime_seconds: u64,
    io: String,
    /// In a cluster: the node that was asked, and those that the totals are of.
    node: Option<String>,
    #[serde(default)]
    counted_nodes: Vec<String>,
    clients: Clients,
    subscriptions: u64,
    received: Amount,
    sent: Amount,
    retained: Amount,
    queued_bytes: u64,
    /// An older broker has neither of these two.
    #[serde(default)]
    draining: bool,
    #[serde(default)]
    no_subscriber: u64,
    dropped: Reasons,
    refused_connections: Reasons,
    refused_publishes: Reasons,
    refused_subscriptions: Reasons,
    disconnects: Reasons,
    rate_limited: Reasons,
    store: Option<Store>,
    history: Option<History>,
    /// An older broker does not list them.
    #[serde(default)]
    listeners: Vec<Listener>,
    shards: Vec<Shard>,
}

type Reasons = BTreeMap<String, u64>;

#[derive(Deserialize)]
struct Clients {
    connected: u64,
    offline: u64,
}

#[derive(Deserialize)]
struct Amount {
    messages: u64,
    bytes: u64,
}

#[derive(Deserialize)]
struct Store {
    file_bytes: u64,
    queued: Amount,
    commits: u64,
    failures: u64,
    full: bool,
}

#[derive(Deserialize)]
struct History {
    bytes: u64,
    messages: u64,
    gaps: u64,
    missed: u64,
    failure: Option<String>,
}

#[derive(Deserialize)]
struct Listener {
    name: String,
    addresses: Vec<String>,
    policy: Option<String>,
    mount_point: Option<String>,
    connections: u64,
}

#[derive(Deserialize)]
struct Shard {
    connections: u64,
    sessions: u64,
    subscriptions: u64,
    scheduling_delay_ms: f64,
}

pub(super) fn render(status: Status) -> String {
    let Status { version, pid, io, clients, .. } = &status;
    let draining = if status.draining { ", draining" } else { "" };
    let node = status.node.as_deref().map(name);
    let counted = Vec::from_iter(status.counted_nodes.iter().map(|node| name(node))).join(", ");
    let own = [
        ("node", node.clone()),
        ("broker", Some(format!("rusquitto {version}, process {pid}, on {io}{draining}"))),
        ("uptime", Some(short_duration(status.uptime_seconds))),
        ("totals of", node.as_ref().map(|_| counted)),
    ];
    let only_here = node.map(|node| format!("On {node} alone:\n")).unwrap_or_default();
    let summary = [
        ("clients", format!("{} connected, {} offline", count(clients.connected), count(clients.offline))),
        ("subscriptions", count(status.subscriptions)),
        ("received", amount(&status.received)),
        ("sent", amount(&status.sent)),
        ("retained", amount(&status.retained)),
        ("queued", format!("{} in memory", size(status.queued_bytes))),
        ("no subscriber", count(status.no_subscriber)),
        ("dropped", reasons(&status.dropped)),
        ("refused clients", reasons(&status.refused_connections)),
        ("refused publishes", reasons(&status.refused_publishes)),
        ("refused filters", reasons(&status.refused_subscriptions)),
        ("disconnected", reasons(&status.disconnects)),
        ("rate limited", reasons(&status.rate_limited)),
        ("store", status.store.as_ref().map_or_else(|| "off".into(), store)),
    ];
    let row = |(number, shard): (usize, &Shard)| {
        let delay = format!("{:.1} ms", shard.scheduling_delay_ms);
        [number.to_string(), count(shard.connections), count(shard.sessions), count(shard.subscriptions), delay]
    };
    let headings = ["SHARD", "CONNECTIONS", "SESSIONS", "SUBSCRIPTIONS", "DELAY"];
    key_values(
        own.into_iter()
            .chain(summary.map(|(label, value)| (label, Some(value))))
            .chain([("history", status.history.as_ref().map(history))]),
    ) + "\n"
        + &only_here
        + &table(
            ["LISTENER", "ADDRESSES", "POLICY", "MOUNT POINT", "CONNECTIONS"],
            status.listeners.iter().map(listener),
        )
        + "\n"
        + &table(headings, status.shards.iter().enumerate().map(row))
}

fn listener(it: &Listener) -> [String; 5] {
    let [policy, mount_point] = [&it.policy, &it.mount_point].map(|text| optional_name(text.as_deref()));
    [name(&it.name), name(&it.addresses.join(",")), policy, mount_point, count(it.connections)]
}

fn amount(amount: &Amount) -> String {
    format!("{}, {}", counted(amount.messages, "message"), size(amount.bytes))
}

fn reasons(reasons: &Reasons) -> String {
    let seen = reasons.iter().filter(|(_, number)| **number > 0);
    let seen: Vec<_> = seen.map(|(reason, number)| format!("{} {reason}", count(*number))).collect();
    if seen.is_empty() { "none".into() } else { seen.join(", ") }
}

fn store(store: &Store) -> String {
    format!(
        "{}{} on disk; {} queued; {} commits, {} failures",
        if store.full { "FULL, " } else { "" },
        size(store.file_bytes),
        amount(&store.queued),
        count(store.commits),
        count(store.failures),
    )
}

fn history(history: &History) -> String {
    format!(
        "{}{} on disk; {} messages recorded, {} missed in {} gaps",
        history.failure.as_ref().map(|why| format!("STOPPED, as {why}; ")).unwrap_or_default(),
        size(history.bytes),
        count(history.messages),
        count(history.missed),
        count(history.gaps),
    )
}
