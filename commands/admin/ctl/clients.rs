//! `ctl clients`, `client`, `kick` and `forget`.

use clap::builder::NonEmptyStringValueParser;
use serde::Deserialize;

use crate::admin::api::{Api, target};
use crate::admin::table::{
    count, is_built_in_listener, key_values, name, optional_name, short_duration, size, table, table_without,
    timestamp, unless_in_cluster,
};
use crate::shared::failure::Failure;

#[derive(clap::Args)]
pub(super) struct Selection {
    /// Only those in this realm
    #[arg(long)]
    realm: Option<String>,
    /// Only those of this user
    #[arg(short, long)]
    user: Option<String>,
    /// Only those whose id begins with this
    #[arg(long)]
    prefix: Option<String>,
    /// Only those that came in by the listener of this name
    #[arg(long, value_name = "NAME")]
    listener: Option<String>,
    /// Only those that are connected
    #[arg(long)]
    connected: bool,
    /// Only those that are not
    #[arg(long, conflicts_with = "connected")]
    offline: bool,
}

#[derive(clap::Args)]
pub(super) struct ClientName {
    /// The client id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: String,
    /// The client's realm [default: default]
    #[arg(long)]
    realm: Option<String>,
}

/// A client whose session has ended has only its names and its last disconnection.
#[derive(Deserialize)]
struct Client {
    client_id: String,
    /// Unknown for one that never logged in.
    realm: Option<String>,
    user: Option<String>,
    state: String,
    /// In a cluster, where its socket is and where its session is.
    node: Option<String>,
    session_node: Option<String>,
    address: Option<String>,
    listener: Option<String>,
    policy: Option<String>,
    mount_point: Option<String>,
    protocol: Option<String>,
    transport: Option<String>,
    connected_at: Option<u64>,
    keep_alive: Option<u64>,
    session_expiry: Option<u64>,
    expires_at: Option<u64>,
    durable: Option<bool>,
    will_topic: Option<String>,
    shard: Option<u64>,
    subscription_count: Option<u64>,
    queued_messages: Option<u64>,
    queued_bytes: Option<u64>,
    in_flight: Option<u64>,
    dropped: Option<u64>,
    last_publish_at: Option<u64>,
    published: Option<u64>,
    unheard: Option<u64>,
    refused: Option<u64>,
    #[serde(default)]
    subscriptions: Vec<Subscription>,
    last_disconnect: Option<Disconnect>,
    last_refusal: Option<Disconnect>,
}

#[derive(Deserialize)]
struct Subscription {
    filter: String,
    qos: u8,
    no_local: bool,
    retain_as_published: bool,
    id: Option<u32>,
}

#[derive(Deserialize)]
struct Disconnect {
    at: u64,
    address: String,
    reason: String,
    listener: Option<String>,
}

pub(super) fn list(api: &Api, selection: &Selection) -> Result<(), Failure> {
    let state = selection.connected.then_some("connected").or(selection.offline.then_some("offline"));
    let Selection { realm, user, prefix, listener, .. } = selection;
    let query = [
        ("realm", realm.as_deref()),
        ("user", user.as_deref()),
        ("prefix", prefix.as_deref()),
        ("listener", listener.as_deref()),
        ("state", state),
    ];
    let mut clients = api.list("/api/clients", &query, "clients")?;
    clients.sort_by_cached_key(|client| ["realm", "client_id"].map(|key| client[key].as_str().map(str::to_owned)));
    let row = |client: Client| {
        let figure = |number: Option<u64>| count(number.unwrap_or(0));
        [
            name(&client.client_id),
            optional_name(client.realm.as_deref()),
            optional_name(client.user.as_deref()),
            client.state,
            optional_name(client.address.as_deref()),
            figure(client.subscription_count),
            figure(client.queued_messages),
            figure(client.dropped),
            optional_name(client.listener.as_deref()),
            optional_name(client.node.as_deref()),
        ]
    };
    api.show_list("clients", clients, |clients: Vec<Client>| {
        let headings =
            ["CLIENT", "REALM", "USER", "STATE", "ADDRESS", "SUBSCRIPTIONS", "QUEUED", "DROPPED", "LISTENER", "NODE"];
        let is_built_in = |it: &Client| it.listener.as_deref().is_none_or(is_built_in_listener);
        let mut hidden = unless_in_cluster(clients.iter().map(|it| &it.session_node));
        hidden.extend(clients.iter().all(is_built_in).then_some("LISTENER"));
        table_without(&hidden, headings, clients.into_iter().map(row))
    })
}

pub(super) fn show(api: &Api, client_name: &ClientName) -> Result<(), Failure> {
    api.show(
        ("GET", &target("/api/clients", Some(&client_name.id), &[("realm", client_name.realm.as_deref())]), ""),
        render,
    )
}

fn render(client: Client) -> String {
    let session = client.session_expiry.map(|seconds| {
        let life = match (seconds, client.expires_at) {
            (_, Some(deadline)) => format!("ends at {}", timestamp(deadline)),
            (0, None) => "ends with its connection".into(),
            (0xFFFF_FFFF, None) => "never ends".into(),
            (_, None) => format!("ends {} after its connection", short_duration(seconds)),
        };
        life + if client.durable == Some(true) { ", on disk" } else { "" }
    });
    let queue = client.queued_messages.zip(client.queued_bytes);
    let (last, refusal) = (client.last_disconnect.as_ref(), client.last_refusal.as_ref());
    let mut text = key_values([
        ("client", Some(name(&client.client_id))),
        ("realm", client.realm.as_deref().map(name)),
        ("user", client.realm.map(|_| client.user.as_deref().map_or_else(|| "(anonymous)".into(), name))),
        ("state", Some(client.state)),
        ("address", client.address),
        ("node", client.node.as_deref().map(name)),
        ("listener", client.listener.as_deref().map(name)),
        ("policy", client.policy.as_deref().map(name)),
        ("mount point", client.mount_point.as_deref().map(name)),
        ("since", client.connected_at.map(timestamp)),
        (
            "protocol",
            client.protocol.zip(client.transport).map(|(version, over)| format!("MQTT {version} over {over}")),
        ),
        (
            "keep-alive",
            client.keep_alive.map(|seconds| if seconds == 0 { "none".into() } else { short_duration(seconds) }),
        ),
        ("session", session),
        ("will", client.will_topic.as_deref().map(name)),
        ("session node", client.session_node.as_deref().map(name)),
        ("shard", client.shard.map(count)),
        ("queued", queue.map(|(messages, bytes)| format!("{} ({})", count(messages), size(bytes)))),
        ("in flight", client.in_flight.map(count)),
        ("dropped", client.dropped.map(count)),
        ("published", client.published.map(count)),
        ("  unheard", client.unheard.map(count)),
        ("refused", client.refused.map(count)),
        ("last publish", client.last_publish_at.map(timestamp)),
        ("last disconnect", last.map(|last| last.reason.clone())),
        ("  at", last.map(|last| timestamp(last.at))),
        ("  from", last.map(|last| last.address.clone())),
        ("last refusal", refusal.map(|refusal| refusal.reason.clone())),
        ("  at", refusal.map(|refusal| timestamp(refusal.at))),
        ("  from", refusal.map(|refusal| refusal.address.clone())),
        ("  on", refusal.and_then(|refusal| refusal.listener.as_deref().map(name))),
        ("subscriptions", client.subscription_count.map(count)),
    ]);
    let row = |subscription: &Subscription| {
        let options = [
            subscription.no_local.then(|| "no-local".into()),
            subscription.retain_as_published.then(|| "retain-as-published".into()),
            subscription.id.map(|id| format!("id={id}")),
        ];
        let options: Vec<_> = options.into_iter().flatten().collect();
        [name(&subscription.filter), subscription.qos.to_string(), options.join(" ")]
    };
    if !client.subscriptions.is_empty() {
        text += "\n";
        text += &table(["FILTER", "QOS", "OPTIONS"], client.subscriptions.iter().map(row));
    }
    let unlisted = client.subscription_count.unwrap_or(0).saturating_sub(client.subscriptions.len() as u64);
    if unlisted > 0 {
        text += &format!("and {} more\n", count(unlisted));
    }
    text
}

#[derive(Deserialize)]
struct Ended {
    was_connected: bool,
}

pub(super) fn end(api: &Api, client_name: &ClientName, forget: bool) -> Result<(), Failure> {
    let query = [("realm", client_name.realm.as_deref()), ("forget", forget.then_some("true"))];
    let id = name(&client_name.id);
    api.show(("DELETE", &target("/api/clients", Some(&client_name.id), &query), ""), |ended: Ended| {
        match (forget, ended.was_connected) {
            (true, true) => format!("disconnected {id} and deleted its session\n"),
            (true, false) => format!("deleted the session of {id}\n"),
            (false, true) => format!("disconnected {id}\n"),
            (false, false) => format!("{id} was not connected; `ctl forget` deletes its session\n"),
        }
    })
}
