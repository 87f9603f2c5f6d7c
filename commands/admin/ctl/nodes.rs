//! `ctl nodes`.

use serde::Deserialize;

use crate::admin::table::{count, name, optional_name, table, timestamp};

#[derive(Deserialize)]
pub(super) struct Nodes {
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    name: String,
    role: String,
    is_self: bool,
    since: Option<u64>,
    release: Option<String>,
    draining: bool,
    connections: Option<u64>,
    partitions: Vec<u8>,
    standby_for: Vec<u8>,
    silent_ms: Option<u64>,
    differs_in: Vec<String>,
}

pub(super) fn render(Nodes { nodes }: Nodes) -> String {
    if nodes.is_empty() {
        return "this broker is not in a cluster; cluster.nats in its settings makes it join one\n".into();
    }
    let row = |node: Node| {
        let notes = [
            node.is_self.then(|| "this node".to_owned()),
            node.draining.then(|| "draining".into()),
            (!node.differs_in.is_empty()).then(|| format!("has other {}", node.differs_in.join(" and "))),
        ];
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        let number_of = |partitions: &[u8]| or_dash((node.role == "member").then(|| count(partitions.len() as u64)));
        [
            name(&node.name),
            node.role.clone(),
            number_of(&node.partitions),
            number_of(&node.standby_for),
            or_dash(node.connections.map(count)),
            or_dash(node.silent_ms.map(|millis| format!("{:.1}s ago", millis as f64 / 1000.0))),
            optional_name(node.release.as_deref()),
            or_dash(node.since.map(timestamp)),
            Vec::from_iter(notes.into_iter().flatten()).join(", "),
        ]
    };
    let head = ["NODE", "ROLE", "PARTITIONS", "STANDBY", "CONNECTIONS", "HEARD", "RELEASE", "SINCE", "NOTES"];
    table(head, nodes.into_iter().map(row))
}
