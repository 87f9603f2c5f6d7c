//! What an operator asks of the history.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::block::Owner;
use crate::observe::Span;
use crate::realm::Realms;
use crate::topic::matches;

/// What is absent selects everything.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Question {
    pub since: u64,
    pub until: u64,
    pub realm: Option<String>,
    /// Any one of them has to match.
    pub patterns: Vec<String>,
    pub from: Option<String>,
    pub to: Option<String>,
    /// How many messages or topics to give, of the newest.
    pub limit: usize,
}

impl Question {
    pub(super) fn times(&self) -> Span {
        Span { first: self.since, last: self.until }
    }

    pub(super) fn has_topic(&self, topic: &[u8]) -> bool {
        self.patterns.is_empty() || self.patterns.iter().any(|pattern| matches_bytes(pattern, topic))
    }
}

/// Most topics differ from a pattern before its first wildcard, which is quick to see.
#[inline]
pub(super) fn matches_bytes(pattern: &str, topic: &[u8]) -> bool {
    let common = pattern.bytes().zip(topic).take_while(|(a, b)| a == *b).count();
    match &pattern.as_bytes()[common..] {
        [] => common == topic.len(),
        [b'+' | b'#', ..] | [b'/', b'#'] => str::from_utf8(topic).is_ok_and(|topic| matches(pattern, topic)),
        _ => false,
    }
}

/// The realms whose blocks a question may see. Those that have been deleted are never among them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Scope {
    One(Owner),
    /// With the ids of all that were made over HTTP.
    All(HashSet<u64>),
}

impl Scope {
    pub fn of(question: &Question, realms: &Realms) -> Self {
        match &question.realm {
            Some(name) => Self::One(Owner::of_name(name, realms)),
            None => {
                let managed = realms.list(None, usize::MAX).into_iter().filter(|(_, record)| record.is_some());
                Self::All(managed.map(|(realm, _)| realm.id.0).collect())
            }
        }
    }

    pub(super) fn has(&self, owner: Owner) -> bool {
        match (self, owner) {
            (Self::One(wanted), _) => *wanted == owner,
            (Self::All(alive), Owner::Managed(id)) => alive.contains(&id),
            (Self::All(_), _) => owner != Owner::Broker,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_match_agrees_with_the_full_one() {
        let topics = ["a", "a/", "a/b", "a/b/c", "ab", "/", "/a", "$SYS/a", "b/b", "a/bb"];
        for pattern in
            topics.into_iter().chain(["#", "+", "a/#", "a/+", "+/b", "a/+/c", "a/b/#", "$SYS/#", "/#", "a/+/#"])
        {
            for topic in topics {
                assert_eq!(matches_bytes(pattern, topic.as_bytes()), matches(pattern, topic), "{pattern} and {topic}");
            }
        }
    }
}
