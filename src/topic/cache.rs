//! A cache of the matches of recent topics: one hash and one comparison instead of a walk of the trie.
//!
//! A topic is cached when it comes twice with no rival for its slot in between. So a stream of topics that seldom repeat
//! costs only a look at the tags, which are few enough to stay in the CPU's cache, and evicts none that do.

use std::num::NonZeroU64;

use crate::packet::same_bytes;

/// The cache is direct-mapped: a topic has one slot.
const SLOTS: usize = 2048;
/// Longer topics, and those that match more filters, are always looked up.
const LONGEST_TOPIC: usize = 94;
const MOST_VALUES: usize = 4;
/// A filter can only match topics of its scope that begin as it does. Those that share a lane are invalidated together.
const LANES: usize = 64;

/// Identifies a cached topic, and is never reused within one index. A topic gets a new one each time it is cached.
pub(crate) type TopicMark = NonZeroU64;

#[derive(Clone, Copy)]
#[repr(align(64), C)]
struct Slot {
    mark: u64,
    scope: u64,
    values: [u32; MOST_VALUES],
    count: u8,
    length: u8,
    topic: [u8; LONGEST_TOPIC],
}

/// Sixteen bits of the hashes of two topics.
#[derive(Clone, Copy, Default)]
struct Tags {
    /// The one in the slot.
    held: u16,
    /// The last one that missed.
    missed: u16,
}

pub(super) struct MatchCache {
    /// Both are empty until the first miss.
    tags: Box<[Tags]>,
    slots: Box<[Slot]>,
    last_mark: u64,
    /// For each lane, the slots with a mark up to this are stale.
    stale_up_to: [u64; LANES],
}

impl Default for MatchCache {
    fn default() -> Self {
        Self { tags: Box::default(), slots: Box::default(), last_mark: 0, stale_up_to: [0; _] }
    }
}

impl MatchCache {
    /// Invalidates the topics that a filter may match, when it is added or removed. `start` is its first level.
    pub fn forget(&mut self, scope: u64, start: &[u8]) {
        match start {
            b"+" | b"#" => self.stale_up_to.fill(self.last_mark),
            _ => self.stale_up_to[lane(scope, start)] = self.last_mark,
        }
    }

    #[inline(always)]
    pub fn get(&self, hash: u64, scope: u64, topic: &[u8]) -> Option<(TopicMark, &[u32])> {
        if self.tags.get(position(hash))?.held != tag(hash) {
            return None;
        }
        let slot = self.slots.get(position(hash))?;
        let is_hit = slot.mark > self.stale_up_to[lane(scope, topic)]
            && slot.scope == scope
            && same_bytes(slot.topic.get(..slot.length.into())?, topic);
        Some((TopicMark::new(slot.mark).filter(|_| is_hit)?, slot.values.get(..slot.count.into())?))
    }

    /// Notes a miss, and says whether that topic is to be cached.
    #[inline(always)]
    pub fn admits(&mut self, hash: u64) -> bool {
        self.tags.get_mut(position(hash)).is_none_or(|tags| std::mem::replace(&mut tags.missed, tag(hash)) == tag(hash))
    }

    pub fn put(&mut self, hash: u64, scope: u64, topic: &[u8], values: &[u32]) {
        if self.slots.is_empty() {
            let empty = Slot { mark: 0, scope: 0, values: [0; _], count: 0, length: 0, topic: [0; _] };
            (self.tags, self.slots) = (vec![Tags::default(); SLOTS].into(), vec![empty; SLOTS].into());
        }
        if topic.len() > LONGEST_TOPIC || values.len() > MOST_VALUES {
            return;
        }
        self.tags[position(hash)].held = tag(hash);
        let slot = &mut self.slots[position(hash)];
        self.last_mark += 1;
        (slot.mark, slot.scope, slot.count, slot.length) =
            (self.last_mark, scope, values.len() as u8, topic.len() as u8);
        slot.values[..values.len()].copy_from_slice(values);
        slot.topic[..topic.len()].copy_from_slice(topic);
    }
}

#[inline(always)]
fn position(hash: u64) -> usize {
    hash as usize % SLOTS
}

#[inline(always)]
fn tag(hash: u64) -> u16 {
    (hash >> 48) as u16
}

/// `text` is a topic, or its first level.
#[inline(always)]
fn lane(scope: u64, text: &[u8]) -> usize {
    (scope as usize ^ usize::from(text.first().copied().unwrap_or(b'/'))) % LANES
}
