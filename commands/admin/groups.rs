//! `ctl groups`, and the same table in `why`.

use serde::Deserialize;

use super::api::Api;
use super::table::{count, name, optional_name, size, table_without, unless_in_cluster};
use crate::shared::failure::Failure;

#[derive(Deserialize)]
pub(super) struct Group {
    realm: String,
    filter: String,
    members: u64,
    connected: u64,
    persistent: u64,
    durable: bool,
    queued_messages: u64,
    queued_bytes: u64,
    in_flight: u64,
    dropped: u64,
    node: Option<String>,
}

pub(super) fn list(api: &Api, realm: Option<&str>) -> Result<(), Failure> {
    let mut groups = api.list("/api/groups", &[("realm", realm)], "groups")?;
    groups.sort_by_cached_key(|group| ["realm", "filter"].map(|key| group[key].as_str().map(str::to_owned)));
    api.show_list("groups", groups, render)
}

pub(super) fn render(groups: Vec<Group>) -> String {
    let row = |group: Group| {
        let kept = match group {
            Group { durable: true, .. } => "on disk",
            Group { persistent: 0, .. } => "while connected",
            _ => "in memory",
        };
        [
            name(&group.filter),
            name(&group.realm),
            count(group.members),
            count(group.connected),
            format!("{} ({})", count(group.queued_messages), size(group.queued_bytes)),
            count(group.in_flight),
            count(group.dropped),
            kept.into(),
            optional_name(group.node.as_deref()),
        ]
    };
    let headings = ["GROUP", "REALM", "MEMBERS", "CONNECTED", "BACKLOG", "IN FLIGHT", "DROPPED", "KEPT", "NODE"];
    table_without(&unless_in_cluster(groups.iter().map(|it| &it.node)), headings, groups.into_iter().map(row))
}
