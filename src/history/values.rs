//! One topic's payloads over time, thinned out to what a chart can show.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::archive::{Archive, Order, Texts};
use super::messages::timed;
use super::question::{Question, Scope};
use crate::observe::{Arrival, Payload, Record, Section, Span};

const LONGEST_PAYLOAD: usize = 4096;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Values {
    /// Oldest first.
    values: Vec<Value>,
    /// Time ran out before the earlier ones were read.
    more: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Value {
    /// Higher for a later one.
    #[serde(skip)]
    order: u64,
    time: u64,
    bytes: u32,
    #[serde(flatten)]
    payload: Payload,
}

/// Each value is the last in its bucket of time. The buckets begin a millisecond wide, and double until at most
/// `limit` have a value.
struct Buckets {
    last: BTreeMap<u64, Value>,
    doublings: u32,
    limit: usize,
}

impl Buckets {
    fn new(limit: usize) -> Self {
        Self { last: BTreeMap::new(), doublings: 0, limit }
    }

    fn offer(&mut self, time: u64, order: u64, bytes: u32, payload: impl FnOnce() -> Payload) {
        if self.last.get(&(time >> self.doublings)).is_none_or(|known| known.order < order) {
            self.last.insert(time >> self.doublings, Value { order, time, bytes, payload: payload() });
        }
        while self.last.len() > self.limit {
            self.doublings += 1;
            for (bucket, value) in std::mem::take(&mut self.last) {
                self.last.insert(bucket >> 1, value);
            }
        }
    }
}

impl Values {
    /// From those of a cluster's nodes.
    pub(crate) fn join(parts: impl Iterator<Item = Self>, limit: usize) -> Self {
        let (mut buckets, mut more) = (Buckets::new(limit), false);
        for part in parts {
            more |= part.more;
            for Value { time, bytes, payload, .. } in part.values {
                buckets.offer(time, time, bytes, || payload);
            }
        }
        Self { values: buckets.last.into_values().collect(), more }
    }
}

pub(super) fn find(mut archive: Archive, question: &Question, scope: &Scope, deadline: Instant) -> Values {
    let times = Span { first: question.since.max(archive.oldest), last: question.until };
    let (mut buckets, mut more) = (Buckets::new(question.limit), false);
    archive.scan(times, Order::NewestFirst, |archive, block| {
        more = Instant::now() > deadline;
        if more {
            return ControlFlow::Break(());
        } else if !scope.has(block.header.owner) {
            return ControlFlow::Continue(());
        }
        let wanted = Texts::of(&archive.section(block, Section::Topics)).select(|topic| question.has_topic(topic));
        if wanted.is_empty() {
            return ControlFlow::Continue(());
        }
        let [records, bodies] = [Section::Records, Section::Bodies].map(|it| archive.section(block, it));
        let (mut bodies, mut found) = (&bodies[..], Vec::new());
        for (time, record) in timed(&records) {
            if let Record::Message(it) = record
                && let Some((_, payload)) = it.take_body(&mut bodies)
                && wanted.has(it.topic)
                && times.contains(time)
                && !matches!(it.arrival, Arrival::Refused(_))
            {
                found.push((time, it, payload));
            }
        }
        // Newest first, so that a payload is seldom copied only to be replaced.
        for (time, it, payload) in found.into_iter().rev() {
            buckets.offer(time, it.mark.number(), it.payload_bytes, || Payload::start_of(payload, LONGEST_PAYLOAD));
        }
        ControlFlow::Continue(())
    });
    Values { values: buckets.last.into_values().collect(), more }
}
