//! An application message: borrowed while it passes through, or in one shared allocation when it has to wait.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use ahash::RandomState;
use triomphe::{Arc, ThinArc};

use super::{Affinity, Mark, Provenance};
use crate::packet::{BarePublish, Properties, QoS, Version, utf8};
use crate::realm::{ClusterKey, RealmId};
use crate::time::{Millis, NEVER};
use crate::topic::TopicMark;

/// A keyed digest of a realm and a client id. It chooses the home shard, and stands for the id in No Local.
///
/// Sixteen of its bits are the client's [`Affinity`], so that every message carries that at no cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClientKey(pub u64);

impl ClientKey {
    /// The publisher of the broker's own messages, and of those read from disk.
    pub(crate) const NOBODY: Self = Self(0);
    /// Hash tables go by the lowest bits and the highest seven, which stay keyed.
    const AFFINITY: u64 = 0xFFFF << 40;

    /// In a cluster these hold its partition.
    const PARTITION: u64 = 0xFF << 32;

    pub(crate) fn new(hasher: &RandomState, realm: RealmId, client_id: &str) -> Self {
        Self::with_affinity(hasher.hash_one((realm, client_id)), client_id)
    }

    /// The same on every node.
    pub(crate) fn in_cluster(key: &ClusterKey, realm: RealmId, client_id: &str) -> Self {
        let digest = key.digest(&[&realm.0.to_le_bytes(), client_id.as_bytes()]) & !Self::PARTITION;
        Self::with_affinity(
            digest | u64::from(key.partition_of(client_id)) << Self::PARTITION.trailing_zeros(),
            client_id,
        )
    }

    #[inline]
    pub(crate) fn partition(self) -> u8 {
        (self.0 >> Self::PARTITION.trailing_zeros()) as u8
    }

    fn with_affinity(digest: u64, client_id: &str) -> Self {
        let affinity = u64::from(Affinity::of_name(client_id.as_bytes()).0.get());
        Self(digest & !Self::AFFINITY | affinity << Self::AFFINITY.trailing_zeros())
    }

    #[inline]
    pub(crate) fn affinity(self) -> Affinity {
        Affinity::from_bits((self.0 >> Self::AFFINITY.trailing_zeros()) as u16)
    }

    /// A publisher with this client's affinity that is no client, for what the broker says about it.
    pub(crate) fn stand_in(self) -> Self {
        Self(self.0 & Self::AFFINITY)
    }
}

/// A message whose bytes lie somewhere else.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Content<'a> {
    pub realm: RealmId,
    pub publisher: ClientKey,
    /// From the Message Expiry Interval, which stays among the properties and is rewritten on the way out.
    pub expires_at: Millis,
    pub qos: QoS,
    pub retain: bool,
    pub topic: &'a str,
    /// Only those that are forwarded: no Topic Alias, Subscription Identifier or Will Delay Interval.
    pub properties: Properties<'a>,
    pub payload: &'a [u8],
}

impl<'a> Content<'a> {
    /// A message of the broker's own, at QoS 0.
    pub(crate) fn plain(realm: RealmId, topic: &'a str, payload: &'a [u8]) -> Self {
        let (publisher, properties) = (ClientKey::NOBODY, Properties::NONE);
        Self { realm, publisher, expires_at: NEVER, qos: QoS::AtMostOnce, retain: false, topic, properties, payload }
    }

    /// The memory that it takes as a [`Message`], which is what byte limits count.
    pub(crate) fn size(&self) -> usize {
        OVERHEAD + self.topic.len() + self.properties.as_bytes().len() + self.payload.len()
    }
}

struct Head {
    realm: RealmId,
    publisher: ClientKey,
    expires_at: Millis,
    payload_at: u32,
    provenance_at: u32,
    /// How many queues hold it, on all shards.
    queues: AtomicU32,
    topic_len: u16,
    qos: QoS,
    retain: bool,
}

/// The head, the reference count and the length.
const OVERHEAD: usize = size_of::<Head>() + 2 * size_of::<usize>();

/// What the allocator adds to a block, on average.
const ALLOCATOR_OVERHEAD: usize = 16;

/// An immutable message: topic, properties, payload and provenance in one allocation that all threads share.
#[derive(Clone)]
pub(crate) struct Message(ThinArc<Head, u8>);

impl Message {
    pub(crate) fn new(content: &Content<'_>) -> Self {
        Self::build(content, &[])
    }

    /// For a message that is to be retained.
    pub(crate) fn with_provenance(content: &Content<'_>, provenance: Provenance<'_>) -> Self {
        provenance.encode(|parts| Self::build(content, parts))
    }

    #[inline(always)]
    fn build(content: &Content<'_>, provenance: &[&[u8]]) -> Self {
        let &Content { realm, publisher, expires_at, qos, retain, topic, properties, payload } = content;
        let payload_at = (topic.len() + properties.as_bytes().len()) as u32;
        let (provenance_at, topic_len, queues) =
            (payload_at + payload.len() as u32, topic.len() as u16, AtomicU32::new(0));
        let head = Head { realm, publisher, expires_at, payload_at, provenance_at, queues, topic_len, qos, retain };
        let length = provenance_at as usize + provenance.iter().map(|part| part.len()).sum::<usize>();
        // Unlike `repeat_n`, a range lets the compiler turn the loop into a memset.
        let mut shared = ThinArc::from_header_and_iter(head, (0..length).map(|_| 0));
        shared.with_arc_mut(|shared| {
            let mut rest = Arc::get_mut(shared).expect("not shared yet").slice_mut();
            for part in
                [topic.as_bytes(), properties.as_bytes(), payload].iter().chain(provenance).filter(|it| !it.is_empty())
            {
                rest.split_off_mut(..part.len()).expect("it has room for all parts").copy_from_slice(part);
            }
        });
        Self(shared)
    }

    #[inline]
    pub(crate) fn content(&self) -> Content<'_> {
        let &Head { realm, publisher, expires_at, payload_at, topic_len, qos, retain, .. } = self.head();
        let properties = Properties::from_encoded(&self.0.slice[topic_len.into()..payload_at as usize]);
        Content { realm, publisher, expires_at, qos, retain, topic: self.topic(), properties, payload: self.payload() }
    }

    #[inline]
    pub(crate) fn topic(&self) -> &str {
        utf8(self.topic_bytes()).expect("copied from a string")
    }

    #[inline]
    pub(crate) fn topic_bytes(&self) -> &[u8] {
        &self.0.slice[..self.head().topic_len.into()]
    }

    #[inline]
    pub(crate) fn payload(&self) -> &[u8] {
        &self.0.slice[self.head().payload_at as usize..self.head().provenance_at as usize]
    }

    pub(crate) fn provenance(&self) -> Option<Provenance<'_>> {
        Provenance::decode(self.provenance_bytes())
    }

    /// Empty if it has none.
    pub(crate) fn provenance_bytes(&self) -> &[u8] {
        &self.0.slice[self.head().provenance_at as usize..]
    }

    #[inline]
    pub(crate) fn mark(&self) -> Option<Mark> {
        Mark::of(Properties::from_encoded(&self.0.slice[self.head().topic_len.into()..self.head().payload_at as usize]))
    }

    pub(crate) fn publisher(&self) -> ClientKey {
        self.head().publisher
    }

    pub(crate) fn realm(&self) -> RealmId {
        self.head().realm
    }

    pub(crate) fn qos(&self) -> QoS {
        self.head().qos
    }

    pub(crate) fn expires_at(&self) -> Millis {
        self.head().expires_at
    }

    /// [`Content::size`], and that of its provenance.
    pub(crate) fn size(&self) -> usize {
        OVERHEAD + self.0.slice.len()
    }

    /// Brings its head and topic into the CPU's cache, ahead of its being replaced.
    #[inline]
    pub(crate) fn fetch_ahead(&self) {
        black_box(self.0.slice.first().copied());
    }

    /// Whether it has a clone somewhere.
    pub(crate) fn is_shared(&self) -> bool {
        !self.0.with_arc(Arc::is_unique)
    }

    /// Notes that one more queue holds it, and returns the bytes that this adds to all queues together.
    pub(crate) fn enter_queue(&self) -> usize {
        if self.head().queues.fetch_add(1, Ordering::Relaxed) == 0 { self.size() + ALLOCATOR_OVERHEAD } else { 0 }
    }

    /// Undoes [`Self::enter_queue`].
    pub(crate) fn leave_queue(&self) -> usize {
        if self.head().queues.fetch_sub(1, Ordering::Relaxed) == 1 { self.size() + ALLOCATOR_OVERHEAD } else { 0 }
    }

    #[inline]
    fn head(&self) -> &Head {
        &self.0.header.header
    }
}

/// The payload, so that a socket can be written straight from the shared allocation.
impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        self.payload()
    }
}

impl std::fmt::Debug for Message {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Message").field("topic", &self.topic()).field("bytes", &self.payload().len()).finish()
    }
}

/// From this size, a payload that is in a [`Message`] is sent from there without a copy.
pub(crate) const LARGE_PAYLOAD: usize = 64 << 10;

/// A message while it is routed. It is copied out of the read buffer only if something has to keep it, and then once.
pub(crate) struct MessageRef<'a> {
    pub content: Content<'a>,
    /// The allocation that it came in, and one that has been made for it.
    lent: Option<&'a Message>,
    made: Option<Message>,
    /// Of its topic, from this shard's router.
    pub mark: Option<TopicMark>,
    /// The [`BarePublish`] that it came as, and in which version.
    pub as_received: Option<(Version, &'a [u8])>,
}

impl<'a> MessageRef<'a> {
    #[inline]
    pub fn new(content: Content<'a>) -> Self {
        Self { content, lent: None, made: None, mark: None, as_received: None }
    }

    #[inline]
    pub fn of(message: &'a Message) -> Self {
        Self { content: message.content(), lent: Some(message), made: None, mark: None, as_received: None }
    }

    /// Makes it the next message of the same publisher to the same topic.
    #[inline(always)]
    pub fn reuse_for(&mut self, publish: BarePublish<'a>, version: Version) {
        debug_assert!(self.lent.is_none() && self.content.topic.as_bytes() == publish.topic);
        (self.content.payload, self.as_received) = (publish.payload, Some((version, publish.packet)));
        self.made = None;
    }

    /// Its allocation, if it has one yet.
    #[inline(always)]
    pub fn shared(&self) -> Option<&Message> {
        self.made.as_ref().or(self.lent)
    }

    #[inline]
    pub fn share(&mut self) -> Message {
        self.lent.unwrap_or_else(|| self.made.get_or_insert_with(|| Message::new(&self.content))).clone()
    }

    /// Gives it an allocation that has the same content, and a provenance.
    #[inline]
    pub fn share_as(&mut self, message: Message) {
        (self.lent, self.made) = (None, Some(message));
    }
}
