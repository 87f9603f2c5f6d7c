//! The broker's figures in Prometheus's text format. No label holds a client's text, so the series are bounded.

use std::fmt;
use std::time::UNIX_EPOCH;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use super::totals::{ByReason, Totals};
use crate::bridge::BridgeFacts;
use crate::cluster::{Roster, boot_clock};
use crate::history::HistoryStats;
use crate::server::Hub;
use crate::shard::{Figures, Histogram, Listener};
use crate::store::StoreStats;

pub(in crate::admin) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(in crate::admin) fn render(hub: &Hub, totals: &Totals, bridges: &[BridgeFacts], has_backlogs: bool) -> String {
    let mut metrics = Metrics::default();
    metrics.describe_broker(hub, totals);
    metrics.describe_clients(hub, totals);
    metrics.describe_traffic(hub, totals);
    if let Some(store) = &hub.store_stats {
        metrics.describe_store(store);
    }
    if let Some(history) = &hub.history {
        metrics.describe_history(&history.stats());
    }
    if let Some(roster) = &hub.cluster {
        metrics.describe_cluster(roster);
    }
    if !bridges.is_empty() {
        metrics.describe_bridges(bridges, has_backlogs);
    }
    let (mut registry, mut text) = (Registry::with_prefix("rusquitto"), String::new());
    registry.register_collector(Box::new(metrics));
    prometheus_text::encode(&mut text, &registry).expect("writing to a string cannot fail");
    text
}

#[derive(Debug, Default)]
struct Metrics(Vec<Metric>);

#[derive(Debug)]
struct Metric {
    kind: MetricType,
    name: &'static str,
    help: &'static str,
    samples: Samples,
}

#[derive(Debug)]
enum Samples {
    One(f64),
    /// The label's name, and a sample for each of its values.
    By(&'static str, Vec<(String, f64)>),
    /// One for each shard, of times in seconds.
    Histograms(Vec<Histogram>),
}

impl From<u64> for Samples {
    fn from(value: u64) -> Self {
        Self::One(value as f64)
    }
}

impl From<ByReason> for Samples {
    fn from(counts: ByReason) -> Self {
        Self::By("reason", counts.into_iter().map(|(reason, count)| (reason, count as f64)).collect())
    }
}

impl Metrics {
    fn gauge(&mut self, name: &'static str, help: &'static str, samples: impl Into<Samples>) {
        self.0.push(Metric { kind: Gauge, name, help, samples: samples.into() });
    }

    /// The encoder adds `_total` to the name.
    fn counter(&mut self, name: &'static str, help: &'static str, samples: impl Into<Samples>) {
        self.0.push(Metric { kind: Counter, name, help, samples: samples.into() });
    }

    fn describe_broker(&mut self, hub: &Hub, totals: &Totals) {
        let each = |figure: fn(&Figures) -> f64| {
            Samples::By("shard", totals.shards.iter().enumerate().map(|(n, it)| (n.to_string(), figure(it))).collect())
        };
        let version = Samples::By("version", vec![(env!("CARGO_PKG_VERSION").into(), 1.0)]);
        self.gauge("build_info", "The release that is running.", version);
        self.gauge("uptime_seconds", "Time since the start.", hub.now().steady / 1000);
        self.gauge("draining", "1 while clients are moved away and refused.", u64::from(totals.is_draining()));
        let delays = each(|it| it.delay.as_secs_f64());
        self.gauge("scheduling_delay_seconds", "How long an event waits for its shard, smoothed.", delays);
        self.gauge("connections", "Open MQTT sockets.", each(|it| it.connections as f64));
        let settings = hub.settings();
        let by_listener = |figure: fn(&Listener) -> u64| {
            Samples::By(
                "listener",
                settings.listeners.iter().map(|it| (it.name.to_string(), figure(it) as f64)).collect(),
            )
        };
        self.gauge("listener_connections", "Open MQTT sockets.", by_listener(|it| it.figures.open.get()));
        self.counter("listener_connections_accepted", "Sockets accepted.", by_listener(|it| it.figures.accepted.get()));
        if let Some(end) = settings.certificates().map(|(_, tls)| tls.expires_at()).min() {
            let end = end.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
            self.gauge(
                "certificate_expiry_timestamp_seconds",
                "When the first of the broker's certificates ends.",
                end,
            );
        }
    }

    fn describe_clients(&mut self, hub: &Hub, totals: &Totals) {
        let (connected, sessions) = (totals.sum(|it| it.connected), totals.sum(|it| it.sessions));
        let states = vec![("connected".into(), connected as f64), ("offline".into(), (sessions - connected) as f64)];
        self.gauge("clients", "Sessions.", Samples::By("state", states));
        self.gauge(
            "pending_logins",
            "Connections that are not yet authenticated.",
            hub.shared_counters.pending_logins.get(),
        );
        self.gauge("subscriptions", "Subscriptions, of offline sessions too.", totals.sum(|it| it.subscriptions));
        self.counter("connections_accepted", "Sockets accepted.", totals.count(|it| it.accepted));
        self.counter("connects", "Clients that were let in.", totals.count(|it| it.connects));
        self.counter("connections_refused", "Clients turned away.", totals.by_code(|it| &it.refused_connections));
        self.counter("certificates_refused", "Those turned away over a certificate.", totals.refused_certificates());
        self.counter("disconnects", "Clients that the broker disconnected.", totals.by_code(|it| &it.disconnects));
        self.counter("subscriptions_refused", "Filters refused.", totals.by_code(|it| &it.refused_subscriptions));
        self.counter("rate_limited", "Breaches of a limit, by its key.", totals.rate_limited());
    }

    fn describe_traffic(&mut self, hub: &Hub, totals: &Totals) {
        self.counter("messages_received", "PUBLISH packets from clients.", totals.count(|it| it.messages_received));
        self.counter("messages_sent", "PUBLISH packets to clients.", totals.count(|it| it.messages_sent));
        let unwanted = totals.count(|it| it.no_subscriber);
        self.counter("messages_no_subscriber", "Messages that matched no subscription.", unwanted);
        self.0.push(Metric {
            kind: MetricType::Histogram,
            name: "message_latency_seconds",
            help: "From a message's receipt to its send, sampled.",
            samples: Samples::Histograms(totals.shards.iter().map(|it| it.counters.latency.clone()).collect()),
        });
        self.counter("messages_refused", "Publishes refused.", totals.by_code(|it| &it.refused_publishes));
        self.counter("messages_dropped", "Messages that a subscriber lost.", totals.dropped());
        self.counter("packets_received", "MQTT packets from clients.", totals.count(|it| it.packets_received));
        self.counter("packets_sent", "MQTT packets to clients.", totals.count(|it| it.packets_sent));
        self.counter("received_bytes", "Bytes read from MQTT sockets.", totals.count(|it| it.bytes_received));
        self.counter("sent_bytes", "Bytes written to MQTT sockets.", totals.count(|it| it.bytes_sent));
        self.gauge("queued_bytes", "Messages waiting in memory.", hub.shared_counters.queued_bytes());
        self.gauge("retained_messages", "Retained messages.", totals.shards[0].retained_messages);
        self.gauge("retained_bytes", "Their size.", totals.shards[0].retained_bytes);
    }

    fn describe_bridges(&mut self, bridges: &[BridgeFacts], has_backlogs: bool) {
        let each = |figure: fn(&BridgeFacts) -> u64| {
            Samples::By("name", bridges.iter().map(|it| (it.name().into(), figure(it) as f64)).collect())
        };
        self.gauge("bridge_up", "1 while a bridge or a webhook gets through.", each(|it| it.is_up().into()));
        self.counter("bridge_failures", "Its connections and requests that failed.", each(BridgeFacts::failures));
        self.counter("bridge_messages_sent", "Messages that the other end took.", each(BridgeFacts::sent));
        self.counter("bridge_messages_received", "Messages taken from it.", each(BridgeFacts::received));
        self.counter("bridge_messages_refused", "Messages given up, either way.", each(BridgeFacts::refused));
        self.counter("bridge_messages_dropped", "Messages that its queue lost.", each(|it| it.dropped));
        if has_backlogs {
            self.gauge("bridge_queued_messages", "Its backlog.", each(|it| it.queue.queued_messages));
            self.gauge("bridge_queued_bytes", "The size of that.", each(|it| it.queue.queued_bytes));
        }
    }

    fn describe_cluster(&mut self, roster: &Roster) {
        let (now, traffic) = (boot_clock(), roster.exchange.traffic());
        let members = Vec::from_iter(roster.nodes(now).into_iter().filter(|node| node.incarnation.is_some()));
        self.gauge("cluster_members", "The cluster's members, as this node last saw them.", members.len() as u64);
        let is_ready = roster.why_not_ready(now).is_none();
        self.gauge("cluster_ready", "1 while this node is a member and not cut off.", u64::from(is_ready));
        if let Some(age) = members.iter().find(|node| node.is_self).and_then(|node| node.silent_ms) {
            let seconds = Samples::One(age as f64 / 1000.0);
            self.gauge("cluster_lease_age_seconds", "Time since this node renewed its lease.", seconds);
        }
        let own = members.iter().find(|node| node.is_self);
        let (owned, followed) = own.map_or((0, 0), |node| (node.partitions.len(), node.standby_for.len()));
        self.gauge("cluster_partitions_owned", "The partitions that this node owns.", owned as u64);
        self.gauge("cluster_partitions_standby", "The partitions that it would take over.", followed as u64);
        let unserved = roster.routes().iter().filter(|host| host.is_none()).count() as u64;
        self.gauge("cluster_partitions_unserved", "The partitions that it knows no server of.", unserved);
        let differing = members.iter().filter(|node| !node.differs_in.is_empty()).count() as u64;
        self.gauge("cluster_differing_nodes", "Members whose settings differ from this node's.", differing);
        self.counter("cluster_link_sent_bytes", "Bytes sent to other nodes.", traffic.bytes_sent);
        self.counter("cluster_link_received_bytes", "Bytes received from other nodes.", traffic.bytes_received);
        self.counter("cluster_link_resent_frames", "Frames that had to be sent again.", traffic.frames_resent);
    }

    fn describe_history(&mut self, history: &HistoryStats) {
        self.gauge("history_bytes", "The history's size on disk.", history.bytes);
        self.counter("history_messages", "Messages that were recorded.", history.messages);
        self.counter("history_gaps", "Times that the history could not keep everything.", history.gaps);
        self.counter("history_missed_messages", "Messages that fell into those gaps.", history.missed);
    }

    fn describe_store(&mut self, store: &StoreStats) {
        self.counter("store_commits", "Commits that succeeded.", store.commits.get());
        let seconds = Samples::One(store.commit_micros.get() as f64 / 1e6);
        self.counter("store_commit_seconds", "The time that they took.", seconds);
        self.counter("store_failures", "Reads and commits that failed.", store.failures.get());
        self.gauge("store_file_bytes", "The store's size on disk.", store.file_bytes.get());
        self.gauge("store_used_bytes", "What counts against persistence.max_size.", store.used_bytes.get());
        self.gauge("store_queued_messages", "Messages waiting on disk.", store.queued_messages.get());
        self.gauge("store_queued_bytes", "Their size.", store.queued_bytes.get());
        self.gauge("store_full", "1 while publishers are refused for lack of room.", store.full.get());
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for Metric { kind, name, help, samples } in &self.0 {
            // A count is written with no decimal point, for the shell scripts that read it too.
            let write = |mut encoder: MetricEncoder<'_>, value: &f64| match (kind, value.fract() == 0.0) {
                (Counter, true) => encoder.encode_counter::<NoLabelSet, _, f64>(&(*value as u64), None),
                (Counter, false) => encoder.encode_counter::<NoLabelSet, _, f64>(value, None),
                (_, true) => encoder.encode_gauge(&(*value as i64)),
                (_, false) => encoder.encode_gauge(value),
            };
            let mut encoder = encoder.encode_descriptor(name, help, None, *kind)?;
            match samples {
                Samples::One(value) => write(encoder, value)?,
                Samples::Histograms(all) => {
                    let bounds = Histogram::BOUNDS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::INFINITY]);
                    let count_at = |place: usize| all.iter().map(|it| it.counts[place]).sum::<u64>();
                    let buckets = Vec::from_iter(bounds.zip((0..).map(count_at)));
                    let sum = all.iter().map(|it| it.sum_micros as f64 / 1e6).sum();
                    let count = buckets.iter().map(|(_, count)| count).sum();
                    encoder.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
                }
                Samples::By(label, samples) => {
                    for (text, value) in samples {
                        write(encoder.encode_family(&[(*label, text.as_str())])?, value)?;
                    }
                }
            }
        }
        Ok(())
    }
}
