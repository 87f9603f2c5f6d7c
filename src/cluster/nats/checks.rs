//! Whether the engine's servers can keep the cluster's promises.

use std::time::Duration;

use async_nats::Client;
use futures_util::future::join_all;
use serde_json::Value;

use super::connect::{Access, ConnectError};
use crate::config::{self, HttpUrl, NatsUrl};
use crate::outbound::{HttpTarget, load_https, read_body};

/// An entry or a frame, with its headers.
const SMALLEST_PAYLOAD: usize = 1_000_000;
const MONITOR_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_MONITOR_BYTES: usize = 1 << 20;
const SYNC_REMEDY: &str = "put `sync_interval: always` in the jetstream block of each server's configuration";

/// A server that is down is passed over, as long as `connected` has one.
pub(super) async fn check_servers(
    connected: &Client,
    servers: &[NatsUrl],
    access: &Access,
) -> Result<(), ConnectError> {
    let check_one = async |url: &NatsUrl| match access.connect(std::slice::from_ref(url)).await {
        Ok(client) => check(&client, url.to_string()),
        Err(_) => Ok(()),
    };
    join_all(Vec::from_iter(servers.iter().map(check_one))).await.into_iter().collect::<Result<(), _>>()?;
    check(connected, "a server of cluster.nats".into())
}

fn check(client: &Client, server: String) -> Result<(), ConnectError> {
    let info = client.server_info();
    if !client.is_server_compatible(2, 10, 27) {
        Err(ConnectError::TooOld { server, version: info.version.escape_debug().to_string() })
    } else if !info.jetstream {
        Err(ConnectError::NoJetStream(server))
    } else if info.max_payload < SMALLEST_PAYLOAD {
        Err(ConnectError::SmallPayloads(server))
    } else {
        Ok(())
    }
}

/// A server tells only its monitoring port how it syncs. So there is a warning unless each of those has said always.
pub(crate) async fn sync_warnings(cluster: &config::Cluster) -> Vec<String> {
    let risk = "so a power cut may lose what was acknowledged";
    if cluster.monitor.is_empty() {
        return vec![format!(
            "by default the engine does not sync each write, {risk}; {SYNC_REMEDY}, and name their monitoring ports \
             in cluster.monitor to have that checked"
        )];
    }
    let warning = async |url: &HttpUrl| {
        let answer = tokio::time::timeout(MONITOR_TIMEOUT, syncs_always(url, cluster)).await;
        match answer.unwrap_or_else(|_| Err("it does not answer".into())) {
            Ok(true) => None,
            Ok(false) => Some(format!("the engine's server at {url} does not sync each write, {risk}; {SYNC_REMEDY}")),
            Err(why) => Some(format!("cannot tell whether the engine's server at {url} syncs each write: {why}")),
        }
    };
    join_all(Vec::from_iter(cluster.monitor.iter().map(warning))).await.into_iter().flatten().collect()
}

async fn syncs_always(url: &HttpUrl, cluster: &config::Cluster) -> Result<bool, String> {
    let tls = load_https("cluster", url, [&cluster.ca_file, &None, &None]).map_err(|error| format!("{error:#}"))?;
    let reply = HttpTarget { url: &url.with_path("/varz"), tls: tls.as_ref(), headers: &[] }.get().await?;
    let variables: Value = serde_json::from_slice(&read_body(reply, MAX_MONITOR_BYTES).await?).unwrap_or_default();
    let config = variables["jetstream"].get("config").ok_or("it is not the http_port of a server with JetStream")?;
    Ok(config["sync_always"] == true)
}
