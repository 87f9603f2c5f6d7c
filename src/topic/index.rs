//! A trie from topic filters to values, in which the text of each distinct level is stored once.

use std::hash::{BuildHasher, Hasher};
use std::ops::{Index as Get, IndexMut};

use ahash::RandomState;
use hashbrown::HashTable;
use slab::Slab;
use smallvec::SmallVec;

use super::cache::{MatchCache, TopicMark};
use super::levels::Levels;
use crate::packet::{find_byte, same_bytes};

const NONE: u32 = u32::MAX;
/// The root of scope 0. It is never removed, so the commonest scope costs no look-up.
const FIRST_ROOT: u32 = 0;

/// Names one filter in an [`Index`], until it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FilterKey(pub u32);

/// A root has no parent, and its level is the bytes of its scope.
struct Node {
    parent: u32,
    level: u32,
    value: u32,
    plus: u32,
    hash: u32,
    literal_children: u32,
    /// The ids of those, XORed together. With one it is that one, which is then found without a hash.
    literal_ids: u32,
}

/// Filters in different scopes never see each other's topics.
pub(crate) struct Index<T> {
    hasher: RandomState,
    levels: Levels,
    nodes: Slab<Node>,
    /// Every node, by its parent and the text of its level.
    edges: HashTable<u32>,
    values: Slab<T>,
    cache: MatchCache,
}

impl<T> Index<T> {
    pub(crate) fn new(hasher: RandomState) -> Self {
        let levels = Levels::new(hasher.clone());
        let (nodes, edges, values, cache) = Default::default();
        let mut index = Self { hasher, levels, nodes, edges, values, cache };
        index.add_child(NONE, &0u64.to_le_bytes());
        index
    }

    /// Finds the valid `pattern`, or adds it with a default value.
    pub(crate) fn entry(&mut self, scope: u64, pattern: &str) -> FilterKey
    where
        T: Default,
    {
        let mut node = self.root(scope).unwrap_or_else(|| self.add_child(NONE, &scope.to_le_bytes()));
        for level in pattern.split('/').map(str::as_bytes) {
            node = self.child(node, level).unwrap_or_else(|| self.add_child(node, level));
        }
        if self.node(node).value == NONE {
            self.cache.forget(scope, split_level(pattern.as_bytes()).0);
            self.nodes[node as usize].value = self.values.insert(T::default()) as u32;
        }
        FilterKey(node)
    }

    pub(crate) fn find(&self, scope: u64, pattern: &str) -> Option<FilterKey> {
        let node = pattern.split('/').try_fold(self.root(scope)?, |node, level| self.child(node, level.as_bytes()))?;
        (self.node(node).value != NONE).then_some(FilterKey(node))
    }

    pub(crate) fn remove(&mut self, key: FilterKey) {
        let mut first = self.node(key.0);
        while self.node(first.parent).parent != NONE {
            first = self.node(first.parent);
        }
        let (scope, start) = (self.scope_of(self.node(first.parent)), first.level);
        self.cache.forget(scope, self.levels.text(start));
        let mut id = key.0;
        self.values.remove(std::mem::replace(&mut self.nodes[id as usize].value, NONE) as usize);
        while id != FIRST_ROOT && id != NONE {
            let node = self.node(id);
            if node.value != NONE || node.plus != NONE || node.hash != NONE || node.literal_children > 0 {
                break;
            }
            id = self.remove_leaf(id);
        }
    }

    /// Every filter, in no order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (FilterKey, &T)> {
        self.nodes.iter().filter_map(|(key, node)| Some((FilterKey(key as u32), self.values.get(node.value as usize)?)))
    }

    /// The scope and the pattern that `key` names.
    pub(crate) fn pattern(&self, key: FilterKey) -> (u64, String) {
        let mut path = SmallVec::<[&[u8]; 16]>::new();
        let mut node = self.node(key.0);
        while node.parent != NONE {
            path.push(self.levels.text(node.level));
            node = self.node(node.parent);
        }
        path.reverse();
        (self.scope_of(node), String::from_utf8(path.join(&b'/')).expect("levels are cut from strings"))
    }

    /// Visits the values that [`Self::for_each_match`] would, more quickly if it has lately done so for this topic.
    /// It then returns the topic's mark.
    #[inline(always)]
    pub(crate) fn for_each_value(&mut self, scope: u64, topic: &str, mut visit: impl FnMut(&T)) -> Option<TopicMark> {
        let hash = hash_within(&self.hasher, scope, topic.as_bytes());
        if let Some((mark, values)) = self.cache.get(hash, scope, topic.as_bytes()) {
            for &value in values {
                visit(&self.values[value as usize]);
            }
            return Some(mark);
        }
        if self.cache.admits(hash) && !self.values.is_empty() {
            self.walk_and_remember(hash, scope, topic, &mut visit);
        } else {
            self.walk(scope, topic, &mut visit);
        }
        None
    }

    #[inline(never)]
    fn walk(&self, scope: u64, topic: &str, visit: &mut impl FnMut(&T)) {
        self.for_each_match(scope, topic, |_, value| visit(value));
    }

    #[inline(never)]
    fn walk_and_remember(&mut self, hash: u64, scope: u64, topic: &str, visit: &mut impl FnMut(&T)) {
        let mut values = SmallVec::<[u32; 16]>::new();
        self.for_each_match(scope, topic, |key, value| {
            values.push(self.node(key.0).value);
            visit(value);
        });
        self.cache.put(hash, scope, topic.as_bytes(), &values);
    }

    /// Visits each filter that matches the valid name `topic`, once.
    #[inline]
    pub(crate) fn for_each_match(&self, scope: u64, topic: &str, mut visit: impl FnMut(FilterKey, &T)) {
        let Some(root) = self.root(scope) else { return };
        let topic = topic.as_bytes();
        // MQTT-4.7.2-1
        if topic.first() == Some(&b'$') {
            let (level, rest) = split_level(topic);
            if let Some(child) = self.child(root, level) {
                self.descend(child, rest, &mut visit);
            }
        } else {
            self.descend(root, Some(topic), &mut visit);
        }
    }

    /// Recurses only where both a literal and a `+` match, so never deeper than a filter has levels.
    fn descend(&self, mut id: u32, mut rest: Option<&[u8]>, visit: &mut impl FnMut(FilterKey, &T)) {
        loop {
            let node = self.node(id);
            if node.hash != NONE {
                visit(FilterKey(node.hash), &self[FilterKey(node.hash)]);
            }
            let Some(topic) = rest else {
                if node.value != NONE {
                    visit(FilterKey(id), &self.values[node.value as usize]);
                }
                return;
            };
            let level;
            (level, rest) = split_level(topic);
            let literal = match node.literal_children {
                0 => None,
                1 => Some(node.literal_ids).filter(|&only| self.has_level(only, level)),
                _ => self.child(id, level),
            };
            id = match (literal, node.plus) {
                (None, NONE) => return,
                (None, plus) => plus,
                (Some(literal), NONE) => literal,
                (Some(literal), plus) => {
                    self.descend(plus, rest, visit);
                    literal
                }
            };
        }
    }

    #[cfg(test)]
    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    #[inline]
    fn node(&self, id: u32) -> &Node {
        &self.nodes[id as usize]
    }

    #[inline]
    fn root(&self, scope: u64) -> Option<u32> {
        if scope == 0 { Some(FIRST_ROOT) } else { self.child(NONE, &scope.to_le_bytes()) }
    }

    fn scope_of(&self, root: &Node) -> u64 {
        u64::from_le_bytes(self.levels.text(root.level).try_into().expect("a root's level is its scope"))
    }

    #[inline(always)]
    fn child(&self, parent: u32, level: &[u8]) -> Option<u32> {
        let is_it = |&id: &u32| self.node(id).parent == parent && self.has_level(id, level);
        self.edges.find(hash_within(&self.hasher, parent.into(), level), is_it).copied()
    }

    #[inline(always)]
    fn has_level(&self, id: u32, level: &[u8]) -> bool {
        same_bytes(self.levels.text(self.node(id).level), level)
    }

    fn add_child(&mut self, parent: u32, text: &[u8]) -> u32 {
        let level = self.levels.acquire(text);
        let node = Node { parent, level, value: NONE, plus: NONE, hash: NONE, literal_children: 0, literal_ids: 0 };
        let id = self.nodes.insert(node) as u32;
        let edge_hash = |&id: &u32| {
            let node = &self.nodes[id as usize];
            hash_within(&self.hasher, node.parent.into(), self.levels.text(node.level))
        };
        self.edges.insert_unique(edge_hash(&id), id, edge_hash);
        if let Some(parent) = self.nodes.get_mut(parent as usize) {
            match text {
                b"+" => parent.plus = id,
                b"#" => parent.hash = id,
                _ => {
                    parent.literal_children += 1;
                    parent.literal_ids ^= id;
                }
            }
        }
        id
    }

    /// Returns the parent.
    fn remove_leaf(&mut self, id: u32) -> u32 {
        let node = self.nodes.remove(id as usize);
        let text = self.levels.text(node.level);
        if let Ok(edge) =
            self.edges.find_entry(hash_within(&self.hasher, node.parent.into(), text), |&other| other == id)
        {
            edge.remove();
        }
        if let Some(parent) = self.nodes.get_mut(node.parent as usize) {
            match text {
                b"+" => parent.plus = NONE,
                b"#" => parent.hash = NONE,
                _ => {
                    parent.literal_children -= 1;
                    parent.literal_ids ^= id;
                }
            }
        }
        self.levels.release(node.level);
        node.parent
    }
}

/// Not `hash_one`, which would also hash the length.
#[inline(always)]
fn hash_within(hasher: &RandomState, outer: u64, text: &[u8]) -> u64 {
    let mut hasher = hasher.build_hasher();
    hasher.write_u64(outer);
    hasher.write(text);
    hasher.finish()
}

#[inline(always)]
fn split_level(topic: &[u8]) -> (&[u8], Option<&[u8]>) {
    match find_byte(topic, b'/') {
        Some(slash) => (&topic[..slash], Some(&topic[slash + 1..])),
        None => (topic, None),
    }
}

impl<T> Get<FilterKey> for Index<T> {
    type Output = T;

    #[inline]
    fn index(&self, key: FilterKey) -> &T {
        &self.values[self.node(key.0).value as usize]
    }
}

impl<T> IndexMut<FilterKey> for Index<T> {
    fn index_mut(&mut self, key: FilterKey) -> &mut T {
        &mut self.values[self.nodes[key.0 as usize].value as usize]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::prelude::*;

    use super::*;
    use crate::topic::matches;

    fn index() -> Index<()> {
        Index::new(RandomState::with_seeds(1, 2, 3, 4))
    }

    /// Section 4.7, word for word.
    fn naive(filter: &[&str], topic: &[&str], first: bool) -> bool {
        match (filter, topic) {
            (["#" | "+", ..], [level, ..]) if first && level.starts_with('$') => false,
            (["#"], _) | ([], []) => true,
            ([want, filter @ ..], [level, topic @ ..]) => {
                (*want == "+" || want == level) && naive(filter, topic, false)
            }
            _ => false,
        }
    }

    fn path(rng: &mut StdRng, levels: &[&'static str]) -> Vec<&'static str> {
        (0..rng.random_range(1..5)).map(|_| *levels.choose(rng).unwrap()).collect()
    }

    #[test]
    fn agrees_with_a_naive_matcher_while_filters_come_and_go() {
        let mut rng = StdRng::seed_from_u64(7);
        let (mut index, mut model) = (index(), BTreeSet::new());
        let mut marks = std::collections::BTreeMap::new();
        for _ in 0..3_000 {
            let scope = rng.random_range(0..3);
            let mut filter = path(&mut rng, &["a", "b", "", "$s", "+"]);
            if rng.random_bool(0.3) {
                *filter.last_mut().unwrap() = "#";
            }
            match index.find(scope, &filter.join("/")) {
                Some(key) => {
                    assert!(model.remove(&(scope, filter)));
                    index.remove(key);
                }
                None => {
                    index.entry(scope, &filter.join("/"));
                    assert!(model.insert((scope, filter)));
                }
            }

            let levels = path(&mut rng, &["a", "b", "c", "", "$s"]);
            let topic = levels.join("/");
            let mut found = Vec::new();
            index.for_each_match(scope, &topic, |key, ()| found.push(index.pattern(key)));
            found.sort();
            let mut expected = Vec::new();
            for (_, filter) in model.iter().filter(|(own, _)| *own == scope) {
                let hit = naive(filter, &levels, true);
                assert_eq!(matches(&filter.join("/"), &topic), hit, "{filter:?} {topic}");
                expected.extend(hit.then(|| (scope, filter.join("/"))));
            }
            expected.sort();
            assert_eq!(found, expected, "{topic}");
            for _ in 0..rng.random_range(1..5) {
                let mut count = 0;
                if let Some(mark) = index.for_each_value(scope, &topic, |()| count += 1) {
                    assert_eq!(marks.entry(mark).or_insert_with(|| topic.clone()), &topic);
                }
                assert_eq!(count, expected.len(), "{topic}");
            }
        }
    }

    fn mark_of(index: &mut Index<()>, topic: &str) -> Option<TopicMark> {
        (0..3).map(|_| index.for_each_value(0, topic, |()| {})).last().flatten()
    }

    #[test]
    fn a_busy_topic_stays_cached_beside_rare_topics_and_filters_elsewhere() {
        let mut index = index();
        index.entry(0, "fleet/#");
        let mark = mark_of(&mut index, "fleet/busy").unwrap();

        for number in 0..20_000 {
            index.for_each_value(0, &format!("fleet/{number}"), |()| {});
        }
        let key = index.entry(0, "replies/+");
        index.remove(key);

        assert_eq!(index.for_each_value(0, "fleet/busy", |()| {}), Some(mark));
        index.entry(0, "+/busy");
        assert!(mark_of(&mut index, "fleet/busy").unwrap() > mark);
    }

    #[test]
    fn a_repeated_level_is_stored_once_and_nothing_outlives_its_filters() {
        let mut index = index();
        let keys: Vec<_> = (0..100).map(|n| index.entry(9, &format!("fleet/{n}/telemetry/+"))).collect();
        assert_eq!(index.levels.len(), 2 + 100 + 3, "two scopes, the devices and three shared levels");

        for key in keys {
            index.remove(key);
        }

        assert_eq!((index.levels.len(), index.nodes.len(), index.edges.len(), index.values.len()), (1, 1, 1, 0));
    }
}
