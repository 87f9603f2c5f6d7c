//! The engine on NATS JetStream: a stream of keys, two streams for each partition, and a subject for each node.

mod checks;
mod connect;
mod links;
mod registry;
mod stream;

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use async_nats::jetstream::context::{CreateStreamErrorKind, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{Config, DiscardPolicy, Stream};
use async_nats::jetstream::{self, ErrorCode};
use futures_util::future::try_join_all;
use tokio::runtime::Handle;

pub(super) use self::checks::sync_warnings;
pub(super) use self::connect::{Access, ConnectError};
pub(super) use self::stream::NatsStream;
use super::engine::{EngineError, Result};
use crate::config;

/// A stream's first election takes a moment.
const SETUP_TIMEOUT: Duration = Duration::from_secs(5);

const MADE_AT_ONCE: usize = 14;
/// The answers which mean that the login's account may not have the streams.
const ACCOUNT_ERRORS: [ErrorCode; 5] = [
    ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT,
    ErrorCode::NO_LIMITS,
    ErrorCode::ACCOUNT_RESOURCES_EXCEEDED,
    ErrorCode::MAXIMUM_STREAMS_LIMIT,
    ErrorCode::STREAM_MAX_BYTES_REQUIRED,
];

/// Clones share one connection.
#[derive(Clone)]
pub(super) struct Nats {
    client: async_nats::Client,
    jetstream: jetstream::Context,
    /// Begins every subject of this cluster.
    prefix: Arc<str>,
    keys: Stream<()>,
    /// Until when logs are read from their leaders alone.
    leaders_only_until: Arc<AtomicU64>,
    /// In the order of [`stream_configs`].
    streams: Arc<[(Config, Stream<()>)]>,
}

impl Nats {
    /// It reconnects by itself from then on.
    pub async fn connect(cluster: &config::Cluster, access: &Access) -> Result<Self, ConnectError> {
        let client = access.connect(&cluster.nats).await?;
        checks::check_servers(&client, &cluster.nats, access).await?;
        let (jetstream, mut streams) = (jetstream::new(client.clone()), Vec::new());
        for config in stream_configs(&cluster.name, cluster.partitions, cluster.replicas) {
            let stream = jetstream.get_stream_no_info(&config.name).await.expect("the name has been checked");
            streams.push((config, stream));
        }
        Ok(Self {
            client,
            jetstream,
            prefix: subject_prefix(&cluster.name).into(),
            keys: streams[0].1.clone(),
            leaders_only_until: Arc::default(),
            streams: streams.into(),
        })
    }

    /// Makes the streams of a cluster that is new. The keys come last, so that no node joins a cluster without its logs.
    pub async fn make_streams(&self) -> Result<(), ConnectError> {
        if !matches!(tokio::time::timeout(SETUP_TIMEOUT, self.keys.get_info()).await, Ok(Ok(_))) {
            for some in self.streams[1..].chunks(MADE_AT_ONCE).chain([&self.streams[..1]]) {
                try_join_all(some.iter().map(|(config, _)| self.make_stream(config))).await?;
            }
        }
        Ok(())
    }

    async fn make_stream(&self, config: &Config) -> Result<(), ConnectError> {
        let cause = match tokio::time::timeout(SETUP_TIMEOUT, self.jetstream.get_or_create_stream(config.clone())).await
        {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => match error.kind() {
                CreateStreamErrorKind::JetStream(it) if it.error_code() == ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED => {
                    return Err(ConnectError::NotClustered(config.num_replicas));
                }
                CreateStreamErrorKind::JetStream(it) if ACCOUNT_ERRORS.contains(&it.error_code()) => {
                    return Err(ConnectError::Account(it.to_string()));
                }
                _ => error.to_string(),
            },
            Err(_) => "timed out".into(),
        };
        Err(ConnectError::NoStreams { replicas: config.num_replicas, cause })
    }

    /// A partition's log and snapshots, for a thread that is not `runtime`'s. Once `is_stopping`, every call fails.
    pub fn streams(&self, partition: u8, runtime: &Handle, is_stopping: &Arc<AtomicBool>) -> (NatsStream, NatsStream) {
        let stream = |offset: usize| {
            let (config, stream) = &self.streams[2 * usize::from(partition) + offset];
            NatsStream::new(
                self.clone(),
                stream.clone(),
                config.subjects[0].clone(),
                runtime.clone(),
                is_stopping.clone(),
            )
        };
        (stream(1), stream(2))
    }

    fn subject(&self, rest: impl Display) -> String {
        format!("{}.{rest}", self.prefix)
    }

    /// The message's sequence, or `None` if what it expects of the stream is not so.
    async fn store(&self, subject: String, message: PublishMessage) -> Result<Option<u64>> {
        match async { self.jetstream.send_publish(subject, message).await?.await }.await {
            Ok(acknowledgement) => Ok(Some(acknowledgement.sequence)),
            Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(None),
            Err(error) if error.kind() == PublishErrorKind::StreamNotFound => Err(failed("the stream has no leader")),
            Err(error) => Err(failed(error)),
        }
    }

    /// The library's own limits do not cover the wait for a connection.
    async fn within<T>(&self, limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        if !self.is_connected() {
            return Err(failed("none of its servers can be reached"));
        }
        tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(failed("timed out")))
    }

    fn is_connected(&self) -> bool {
        self.client.connection_state() == async_nats::connection::State::Connected
    }
}

fn subject_prefix(cluster: &str) -> String {
    format!("rq.{cluster}")
}

/// The keys, and then the log and the snapshots of each partition.
fn stream_configs(cluster: &str, partitions: u8, replicas: usize) -> Vec<Config> {
    let config = |name: &str, subject: &str| Config {
        name: format!("RQ_{cluster}_{name}"),
        subjects: vec![format!("{}.{subject}", subject_prefix(cluster))],
        num_replicas: replicas,
        discard: DiscardPolicy::New,
        allow_direct: true,
        ..Config::default()
    };
    let mut configs = vec![Config { max_messages_per_subject: 1, allow_direct: false, ..config("KEYS", "key.>") }];
    for at in 0..=partitions {
        configs.push(config(&format!("LOG_{at}"), &format!("log.{at}")));
        configs.push(config(&format!("SNAPSHOTS_{at}"), &format!("snapshot.{at}")));
    }
    configs
}

fn failed(cause: impl Display) -> EngineError {
    EngineError(cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Running clusters have their data under these names.
    #[test]
    fn the_streams_keep_their_names_and_subjects() {
        let streams = stream_configs("x", 1, 3).into_iter().map(|it| format!("{} {}", it.name, it.subjects.join(" ")));

        assert_eq!(
            Vec::from_iter(streams),
            [
                "RQ_x_KEYS rq.x.key.>",
                "RQ_x_LOG_0 rq.x.log.0",
                "RQ_x_SNAPSHOTS_0 rq.x.snapshot.0",
                "RQ_x_LOG_1 rq.x.log.1",
                "RQ_x_SNAPSHOTS_1 rq.x.snapshot.1"
            ]
        );
    }
}
