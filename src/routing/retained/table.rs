//! Retained messages by realm and topic: hashed for a publish, and in order for a replay.
//!
//! Comparing two topics means fetching both messages, which are seldom in the CPU's cache. So only a topic that comes or
//! goes is searched for in the order, and one that is replaced costs a single comparison.

use ahash::RandomState;
use hashbrown::HashTable;
use slab::Slab;
use smallvec::SmallVec;

use crate::message::Message;
use crate::realm::RealmId;

/// A block of the order is halved when it grows past this.
const LONGEST_BLOCK: usize = 512;
/// A table up to this size keeps its memory however empty it becomes.
const ALWAYS_KEPT: usize = 1024;

pub(super) type Name<'a> = (RealmId, &'a [u8]);

pub(super) fn name_of(message: &Message) -> Name<'_> {
    (message.realm(), message.topic_bytes())
}

/// A byte for each of a topic's first eight levels, which is never 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct LevelHashes([u8; 8]);

impl LevelHashes {
    pub fn of(topic: &[u8], counts: impl Fn(&[u8]) -> bool) -> Self {
        let mut hashes = [0; 8];
        for (hash, level) in hashes.iter_mut().zip(topic.split(|&byte| byte == b'/')).filter(|(_, level)| counts(level))
        {
            *hash = level.iter().fold(7u8, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte)).max(1);
        }
        Self(hashes)
    }

    /// Tells the topics that may have these levels from those that cannot.
    pub fn sieve(self) -> impl Fn(Self) -> bool {
        let mask = u64::from_le_bytes(self.0.map(|hash| if hash == 0 { 0 } else { 0xFF }));
        move |topic| u64::from_le_bytes(topic.0) & mask == u64::from_le_bytes(self.0)
    }
}

struct Hashed {
    /// Kept, so that the table can grow without a look at the messages.
    hash: u32,
    slot: u32,
}

struct Ordered {
    /// Lets a replay pass over the topic without a look at the message.
    levels: LevelHashes,
    slot: u32,
}

/// Each message has a `T` beside it.
pub(super) struct Table<T> {
    entries: Slab<(Message, T)>,
    /// Never iterated.
    by_name: HashTable<Hashed>,
    hasher: RandomState,
    /// No block is empty.
    order: Vec<Vec<Ordered>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { entries: Slab::new(), by_name: HashTable::new(), hasher: RandomState::new(), order: Vec::new() }
    }
}

impl<T> Table<T> {
    /// The names have to rise, which spares every search.
    pub fn from_sorted(entries: impl Iterator<Item = (Message, T)>) -> Self {
        let mut table = Self::default();
        let (least, most) = entries.size_hint();
        table.entries.reserve(most.unwrap_or(least));
        table.by_name.reserve(most.unwrap_or(least), |it| widen(it.hash));
        for (message, value) in entries {
            let last = table.order.last().and_then(|block| block.last());
            debug_assert!(last.is_none_or(|last| table.name(last) < name_of(&message)), "the names rise");
            let ordered = table.add(message, value);
            match table.order.last_mut().filter(|block| block.len() < LONGEST_BLOCK / 2) {
                Some(block) => block.push(ordered),
                None => table.order.push(vec![ordered]),
            }
        }
        table
    }

    pub fn get(&self, name: Name<'_>) -> Option<&(Message, T)> {
        self.slot_of(name).map(|slot| &self.entries[slot])
    }

    /// A message that is put in its place must have the same name.
    pub fn get_mut(&mut self, name: Name<'_>) -> Option<&mut (Message, T)> {
        self.slot_of(name).map(|slot| &mut self.entries[slot])
    }

    /// Brings what a look-up of these names needs into the CPU's cache. Each of its three steps waits for memory, and
    /// here one step is taken for all the names before the next, so that those waits overlap.
    pub fn fetch_ahead<'a>(&self, names: impl Iterator<Item = Name<'a>>) {
        let mut found: SmallVec<[u32; 32]> = names.map(|name| self.hash(name)).collect();
        for it in &mut found {
            let hash = *it;
            *it = self.by_name.find(widen(hash), |other| other.hash == hash).map_or(u32::MAX, |other| other.slot);
        }
        for (message, _) in found.iter().filter_map(|&slot| self.entries.get(slot as usize)) {
            message.fetch_ahead();
        }
    }

    /// For a name that it does not hold.
    pub fn insert(&mut self, message: Message, value: T) {
        debug_assert!(self.get(name_of(&message)).is_none());
        let ((index, at), ordered) = (self.place_of(name_of(&message)), self.add(message, value));
        let Some(block) = self.order.get_mut(index) else { return self.order.push(vec![ordered]) };
        block.insert(at, ordered);
        if block.len() == LONGEST_BLOCK {
            let later = block.split_off(LONGEST_BLOCK / 2);
            block.shrink_to_fit();
            self.order.insert(index + 1, later);
        }
    }

    pub fn remove(&mut self, name: Name<'_>) -> Option<(Message, T)> {
        let (hash, entries) = (self.hash(name), &self.entries);
        let found = self.by_name.find_entry(widen(hash), |it| name_of(&entries[it.slot as usize].0) == name);
        let slot = found.ok()?.remove().0.slot;
        let (index, at) = self.place_of(name);
        self.order[index].remove(at);
        if self.order[index].is_empty() {
            self.order.remove(index);
        }
        let removed = self.entries.remove(slot as usize);
        if self.entries.capacity() > ALWAYS_KEPT.max(8 * self.entries.len()) {
            let Self { mut entries, order, .. } = std::mem::take(self);
            *self = Self::from_sorted(order.into_iter().flatten().map(|it| entries.remove(it.slot as usize)));
        }
        Some(removed)
    }

    /// The first entry from `from` on that `wanted` does not pass over, if it is in the same realm.
    pub fn first_from(&self, from: Name<'_>, mut wanted: impl FnMut(LevelHashes) -> bool) -> Option<&(Message, T)> {
        let (index, at) = self.place_of(from);
        let (block, later) = self.order[index..].split_first()?;
        let found = block[at..].iter().chain(later.iter().flatten()).find(|it| wanted(it.levels))?;
        Some(&self.entries[found.slot as usize]).filter(|(message, _)| message.realm() == from.0)
    }

    /// The messages from `from` on, in all realms.
    pub fn in_order<'a>(&'a self, from: Name<'_>) -> impl Iterator<Item = &'a Message> + use<'a, T> {
        let (index, at) = self.place_of(from);
        self.order[index..].iter().flatten().skip(at).map(|it| &self.entries[it.slot as usize].0)
    }

    /// How many names there are from `start` up to `end`, which is not before it.
    pub fn count_between(&self, start: Name<'_>, end: Name<'_>) -> usize {
        let ((first, skipped), (last, taken)) = (self.place_of(start), self.place_of(end));
        self.order[first..last].iter().map(Vec::len).sum::<usize>() + taken - skipped
    }

    /// The caller has to put it in the order.
    fn add(&mut self, message: Message, value: T) -> Ordered {
        let (hash, levels) = (self.hash(name_of(&message)), LevelHashes::of(message.topic_bytes(), |_| true));
        let slot = self.entries.insert((message, value)) as u32;
        self.by_name.insert_unique(widen(hash), Hashed { hash, slot }, |it| widen(it.hash));
        Ordered { levels, slot }
    }

    fn slot_of(&self, name: Name<'_>) -> Option<usize> {
        let hash = self.hash(name);
        let is_it = |it: &Hashed| it.hash == hash && name_of(&self.entries[it.slot as usize].0) == name;
        self.by_name.find(widen(hash), is_it).map(|it| it.slot as usize)
    }

    /// The block, and the place in it, where this name is or would go.
    fn place_of(&self, name: Name<'_>) -> (usize, usize) {
        let index = self.order.partition_point(|block| self.name(&block[0]) <= name).saturating_sub(1);
        (index, self.order.get(index).map_or(0, |block| block.partition_point(|it| self.name(it) < name)))
    }

    fn name(&self, ordered: &Ordered) -> Name<'_> {
        name_of(&self.entries[ordered.slot as usize].0)
    }

    fn hash(&self, name: Name<'_>) -> u32 {
        self.hasher.hash_one(name) as u32
    }
}

/// hashbrown looks at both ends of a hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::prelude::*;

    use super::*;
    use crate::message::Content;

    #[test]
    fn it_agrees_with_a_sorted_map_as_it_fills_and_empties() {
        let (mut table, mut model, mut rng) = (Table::default(), BTreeMap::new(), StdRng::seed_from_u64(1));
        let mut most_room = 0;
        for step in 0..40_000 {
            let (realm, topic) = (RealmId(rng.random_range(0..3)), format!("t/{}", rng.random_range(0..1500)));
            let (name, key) = ((realm, topic.as_bytes()), (realm, topic.clone()));
            let next = model.range(&key..).next().filter(|((other, _), _)| *other == realm).map(|(_, value)| value);
            assert_eq!(table.first_from(name, |_| true).map(|(_, value)| value), next);
            if step % 100 == 0 {
                let count = model.range(key.clone()..(realm, "u".into())).count();
                assert_eq!(table.count_between(name, (realm, b"u")), count);
                assert_eq!(table.in_order(name).count(), model.range(&key..).count());
            }
            assert_eq!(table.get(name).map(|(_, value)| value), model.get(&key));
            if rng.random_bool(if step < 10_000 { 0.2 } else { 0.99 }) {
                assert_eq!(table.remove(name).map(|(_, value)| value), model.remove(&key));
            } else if *model.entry(key).or_insert(step) == step {
                table.insert(Message::new(&Content::plain(realm, &topic, b"x")), step);
            }
            most_room = most_room.max(table.entries.capacity());
        }
        assert!(table.entries.capacity() <= ALWAYS_KEPT && most_room > 2 * ALWAYS_KEPT, "its memory was given back");
    }
}
