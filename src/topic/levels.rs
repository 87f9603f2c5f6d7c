//! The texts of an index's levels, each stored once and counted.

use std::num::NonZeroU32;

use ahash::RandomState;
use hashbrown::HashTable;
use slab::Slab;
use smallvec::SmallVec;

struct Level {
    text: SmallVec<[u8; 16]>,
    /// Its niche spares the slab a tag.
    uses: NonZeroU32,
}

pub(super) struct Levels {
    hasher: RandomState,
    levels: Slab<Level>,
    by_text: HashTable<u32>,
}

impl Levels {
    pub fn new(hasher: RandomState) -> Self {
        Self { hasher, levels: Slab::new(), by_text: HashTable::new() }
    }

    #[inline]
    pub fn text(&self, id: u32) -> &[u8] {
        &self.levels[id as usize].text
    }

    pub fn acquire(&mut self, text: &[u8]) -> u32 {
        let hash = self.hasher.hash_one(text);
        if let Some(&id) = self.by_text.find(hash, |&id| self.text(id) == text) {
            let uses = &mut self.levels[id as usize].uses;
            *uses = uses.saturating_add(1);
            return id;
        }
        let id = self.levels.insert(Level { text: SmallVec::from_slice(text), uses: NonZeroU32::MIN }) as u32;
        self.by_text.insert_unique(hash, id, |&id| self.hasher.hash_one(&*self.levels[id as usize].text));
        id
    }

    pub fn release(&mut self, id: u32) {
        let uses = &mut self.levels[id as usize].uses;
        if let Some(fewer) = NonZeroU32::new(uses.get() - 1) {
            *uses = fewer;
        } else {
            let level = self.levels.remove(id as usize);
            if let Ok(entry) = self.by_text.find_entry(self.hasher.hash_one(&*level.text), |&other| other == id) {
                entry.remove();
            }
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.levels.len()
    }
}
