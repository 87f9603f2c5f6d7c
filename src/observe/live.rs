//! A live view of topics: the last value and the count of each, in one window of time on one shard.
//!
//! Two bounds make its cost independent of the traffic. A window shuts once it has spent its budget, and the shard runs
//! unobserved until the next. And when it has too many topics it keeps a random half, as often as need be. Counts are
//! scaled up for both, so their sums stay right on average.

use std::sync::Arc;

use ahash::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::packets::shortened;
use super::payload::Payload;
use super::record::Who;
use crate::message::Content;
use crate::realm::RealmId;
use crate::topic::matches;

/// A message costs 1, and 1 more for each `BYTES_PER_UNIT` that are hashed or copied.
const BUDGET: usize = 16_384;
const BYTES_PER_UNIT: usize = 256;
const MAX_TOPICS: usize = 1000;
/// For the topics and payloads of a window together.
const MAX_BYTES: usize = 1 << 20;

pub(crate) struct LiveInterest {
    pub realm: RealmId,
    /// Without one, the topics that begin with `$` are seen too.
    pub pattern: Option<String>,
    pub payload_bytes: usize,
}

/// What one window saw.
pub(crate) struct LiveSample {
    pub topics: Vec<LiveTopic>,
    /// The part of the messages that was counted, from 0 to 1.
    pub share: f64,
}

/// A topic's last message, in the words of the HTTP API.
#[derive(Serialize, Deserialize)]
pub(crate) struct LiveTopic {
    pub topic: Box<str>,
    /// An estimate if the share is below 1.
    pub messages: f64,
    pub time: u64,
    from: Option<String>,
    qos: u8,
    retain: bool,
    bytes: usize,
    #[serde(flatten)]
    payload: Payload,
}

#[derive(Default)]
struct Seen {
    hash: u64,
    topic: Box<str>,
    count: u32,
    time: u64,
    from: String,
    qos: u8,
    retain: bool,
    bytes: usize,
    start: Vec<u8>,
}

pub(super) struct Window {
    pub interest: Arc<LiveInterest>,
    /// New for each window, so that each keeps other topics.
    hasher: RandomState,
    topics: HashTable<Seen>,
    /// What they may come to hold.
    bytes: usize,
    halvings: u32,
    spent: usize,
    looked_at: u64,
    /// The shard's count of messages when it opened.
    received_before: u64,
}

/// Goes by bits that the table has no use for.
fn survives(hash: u64, halvings: u32) -> bool {
    (hash >> 24).trailing_zeros() >= halvings
}

impl Window {
    pub fn open(interest: Arc<LiveInterest>, received_before: u64) -> Self {
        let (hasher, topics) = (RandomState::new(), HashTable::new());
        Self { interest, hasher, topics, bytes: 0, halvings: 0, spent: 0, looked_at: 0, received_before }
    }

    pub fn is_open(&self) -> bool {
        self.spent < BUDGET
    }

    pub fn received(&mut self, time: u64, from: Who<'_>, content: &Content<'_>) {
        let (LiveInterest { realm, pattern, payload_bytes }, topic) = (&*self.interest, content.topic);
        self.looked_at += 1;
        self.spent += 1 + topic.len() / BYTES_PER_UNIT;
        if *realm != content.realm || pattern.as_deref().is_some_and(|pattern| !matches(pattern, topic)) {
            return;
        }
        let hash = self.hasher.hash_one(topic);
        if !survives(hash, self.halvings) {
            return;
        }
        let seen = self.topics.entry(hash, |it| *it.topic == *topic, |it| it.hash).or_insert_with(|| {
            self.bytes += topic.len() + payload_bytes;
            Seen { hash, topic: topic.into(), ..Seen::default() }
        });
        let (seen, start) = (seen.into_mut(), &content.payload[..content.payload.len().min(*payload_bytes)]);
        (seen.count, seen.time, seen.bytes) = (seen.count + 1, time, content.payload.len());
        (seen.qos, seen.retain) = (content.qos as u8, content.retain);
        shortened(from.name).clone_into(&mut seen.from);
        start.clone_into(&mut seen.start);
        self.spent += start.len() / BYTES_PER_UNIT;
        while self.topics.len() > MAX_TOPICS || self.bytes > MAX_BYTES {
            self.halvings += 1;
            self.topics.retain(|it| survives(it.hash, self.halvings));
            self.bytes = self.topics.iter().map(|it| it.topic.len() + payload_bytes).sum();
        }
    }

    /// `received` is the shard's count of messages now.
    pub fn close(self, received: u64) -> LiveSample {
        let all = if self.is_open() { 0 } else { received - self.received_before };
        let weight = (all as f64 / self.looked_at.max(1) as f64).max(1.0) * 2f64.powi(self.halvings as i32);
        let topics = self.topics.into_iter().map(|it| LiveTopic {
            messages: (f64::from(it.count) * weight * 100.0).round() / 100.0,
            payload: Payload::new(&it.start, it.start.len() < it.bytes),
            from: Some(it.from).filter(|id| !id.is_empty()),
            topic: it.topic,
            time: it.time,
            qos: it.qos,
            retain: it.retain,
            bytes: it.bytes,
        });
        LiveSample { topics: topics.collect(), share: 1.0 / weight }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::ClientKey;
    use crate::realm::Realms;

    fn sample(topics: impl Iterator<Item = String>) -> LiveSample {
        let realm = Realms::new().default_realm();
        let interest = LiveInterest { realm: realm.id, pattern: None, payload_bytes: 4 };
        let (mut window, mut received) = (Window::open(Arc::new(interest), 0), 0);
        for topic in topics {
            received += 1;
            if window.is_open() {
                let from = Who { realm: &realm, key: ClientKey::NOBODY, name: "plug" };
                window.received(received, from, &Content::plain(realm.id, &topic, format!("{received}°C").as_bytes()));
            }
        }
        window.close(received)
    }

    #[test]
    fn light_traffic_is_counted_exactly() {
        let LiveSample { topics, share } = sample((0..300).map(|_| "a".into()));

        assert_eq!((share, topics.len(), topics[0].messages), (1.0, 1, 300.0));
        assert!(matches!(&topics[0].payload, Payload::Payload(text) if text == "300"), "cut before the °");
    }

    #[test]
    fn a_flood_is_looked_at_in_part_and_its_count_scaled_up() {
        let LiveSample { topics, share } = sample((0..10 * BUDGET).map(|n| format!("t/{}", n % 2)));

        assert_eq!((share, topics[0].messages), (0.1, 5.0 * BUDGET as f64));
    }

    #[test]
    fn of_too_many_topics_a_part_stands_for_all() {
        let LiveSample { topics, .. } = sample((0..12_000).map(|n| format!("t/{n}")));

        let total: f64 = topics.iter().map(|it| it.messages).sum();
        assert!(topics.len() <= MAX_TOPICS && (8_000.0..16_000.0).contains(&total), "{total}");
    }
}
