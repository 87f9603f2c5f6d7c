//! One stream, for a thread that blocks. It is read by sequence, since a consumer would die with its server.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{self, DirectGetErrorKind, LastRawMessageErrorKind};
use futures_util::future::join_all;
use hyper::body::Bytes;
use tokio::runtime::Handle;

use super::{Nats, failed};
use crate::cluster::engine::{Result, Stream, Versioned};
use crate::cluster::lease::boot_clock;
use crate::time::Millis;

const TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(50);
/// A server that is frozen or cut off still gets its share of the reads from any replica, until the others drop their
/// routes to it. That takes minutes, so after one such read has failed only leaders are asked for this long.
const LEADERS_ONLY_FOR: Millis = 300_000;
/// How many entries are asked for at once, and about how many bytes. Leases are renewed on the same connection.
const MOST_AT_ONCE: usize = 64;
const BYTES_AT_ONCE: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct NatsStream {
    nats: Nats,
    stream: stream::Stream<()>,
    subject: String,
    runtime: Handle,
    is_stopping: Arc<AtomicBool>,
    at_once: usize,
}

impl NatsStream {
    pub(super) fn new(
        nats: Nats,
        stream: stream::Stream<()>,
        subject: String,
        runtime: Handle,
        is_stopping: Arc<AtomicBool>,
    ) -> Self {
        Self { nats, stream, subject, runtime, is_stopping, at_once: 1 }
    }

    fn wait_for<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.is_stopping.load(SeqCst) {
            return Err(failed("this node is stopping"));
        }
        self.runtime.block_on(self.nats.within(TIMEOUT, work))
    }

    async fn ask_leader(&self, from: u64) -> Result<Option<Versioned>> {
        match self.stream.raw_message_builder().sequence(from).next_by_subject(&self.subject).send().await {
            Ok(message) => Ok(Some(entry(message))),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(failed(error)),
        }
    }

    async fn ask_replica(&self, from: u64) -> Result<Option<Versioned>> {
        match self.stream.direct_get_next_for_subject(&self.subject, Some(from)).await {
            Ok(message) => Ok(Some(entry(message))),
            Err(error) if error.kind() == DirectGetErrorKind::NotFound => Ok(None),
            Err(error) => Err(failed(error)),
        }
    }
}

fn entry(message: StreamMessage) -> Versioned {
    Versioned { number: message.sequence, bytes: message.payload }
}

impl Stream for NatsStream {
    fn append(&mut self, after: u64, entry: Bytes) -> Result<bool> {
        let message = PublishMessage::build().payload(entry).expected_last_sequence(after);
        match self.wait_for(self.nats.store(self.subject.clone(), message))? {
            Some(sequence) if sequence != after + 1 => {
                Err(failed(format!("it has put entry {} at {sequence}", after + 1)))
            }
            stored => Ok(stored.is_some()),
        }
    }

    fn read(&mut self, from: u64) -> Result<Vec<Versioned>> {
        let asks_replicas = self.nats.leaders_only_until.load(SeqCst) <= boot_clock();
        let read = async |at| if asks_replicas { self.ask_replica(at).await } else { self.ask_leader(at).await };
        let found = self.wait_for(async { Ok(join_all(Vec::from_iter((from..).take(self.at_once).map(&read))).await) });
        if found.is_err() && asks_replicas {
            self.nats.leaders_only_until.store(boot_clock() + LEADERS_ONLY_FOR, SeqCst);
        }
        self.at_once = 1;
        let mut entries = Vec::<Versioned>::new();
        for read in found? {
            match (read, entries.last()) {
                (Err(error), None) => return Err(error),
                (Ok(Some(entry)), last) if last.is_none_or(|last| entry.number == last.number + 1) => {
                    entries.push(entry)
                }
                _ => break,
            }
        }
        let largest = entries.iter().map(|entry| entry.bytes.len()).max().unwrap_or(0);
        let most = (BYTES_AT_ONCE / (largest + 1)).clamp(1, MOST_AT_ONCE);
        self.at_once = (entries.len() + entries.len() / 2 + 1).min(most);
        Ok(entries)
    }

    fn read_from_leader(&mut self, from: u64) -> Result<Option<Versioned>> {
        self.wait_for(self.ask_leader(from))
    }

    fn extent(&mut self) -> Result<(u64, u64)> {
        let info = self.wait_for(async { self.stream.get_info().await.map_err(failed) })?;
        // Any replica answers for a stream that has no leader, however far behind it is.
        if info.cluster.is_some_and(|cluster| cluster.leader.is_none()) {
            return Err(failed("the stream has no leader"));
        }
        Ok((info.state.last_sequence, info.state.bytes))
    }

    fn purge_before(&mut self, position: u64) -> Result<()> {
        // Nothing comes before 1. A server takes 0 for everything, and one of 2.10 takes 1 for that too.
        if position <= 1 {
            return Ok(());
        }
        self.wait_for(async { self.stream.purge().sequence(position).await.map(drop).map_err(failed) })
    }

    fn now(&self) -> Millis {
        boot_clock()
    }

    fn pause(&mut self) {
        std::thread::sleep(PAUSE);
    }
}
