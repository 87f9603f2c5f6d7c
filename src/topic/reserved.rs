//! The topics that begin with `$`, and whose they are (section 4.7.2).

/// Where a client is told of its own drops and limits.
pub(crate) const NOTICES: &str = "$SYS/client/notices";

/// First levels that mean something to this broker, or to Mosquitto's clients.
const RESERVED: [&str; 4] = ["$SYS", "$share", "$history", "$CONTROL"];

/// Whether no client may publish to a topic, whatever the settings.
pub(crate) fn is_reserved(topic: &str) -> bool {
    topic.starts_with('$') && RESERVED.contains(&topic.split('/').next().unwrap_or_default()) && !is_bridge_state(topic)
}

/// The duration and the filter of `$history/DURATION/FILTER`. Either may be empty.
pub(crate) fn split_history(filter: &str) -> Option<(&str, &str)> {
    filter.strip_prefix("$history/").map(|rest| rest.split_once('/').unwrap_or((rest, "")))
}

/// Whether it is `$SYS/broker/connection/ID/state`, where a bridge from another broker says whether it is up.
pub(crate) fn is_bridge_state(topic: &str) -> bool {
    let id = topic.strip_prefix("$SYS/broker/connection/").and_then(|rest| rest.strip_suffix("/state"));
    id.is_some_and(|id| !id.contains('/'))
}

/// Whether each node of a cluster has its own value for it. A bridge's state is the same for all.
pub(crate) fn is_node_figure(topic: &str) -> bool {
    topic.starts_with("$SYS/broker/") && !is_bridge_state(topic)
}
