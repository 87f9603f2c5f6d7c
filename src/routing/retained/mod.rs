//! One peer's replica of the retained messages. The bodies are shared between the replicas.

mod table;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use self::table::{LevelHashes, Name, Table, name_of};
use crate::message::Message;
use crate::observe::{Past, Recall};
use crate::realm::{Realm, RealmId, TopicRegistration};
use crate::time::{Millis, NEVER};
use crate::topic::matches;

/// How many topics a step of a replay may pass over by their hashes, before it looks for a jump.
const RUN: usize = 256;

/// One of a realm's registrations, held for a retained topic by the replica of the shard where it was made.
pub(crate) struct TopicClaim {
    _registration: TopicRegistration,
    /// The connection that made the topic, in that shard's terms.
    pub creator: u64,
}

impl TopicClaim {
    /// `None` when the realm is at `limit`.
    pub(crate) fn take(realm: &Arc<Realm>, limit: Option<u64>, creator: u64) -> Option<Self> {
        TopicRegistration::take(realm, limit).map(|_registration| Self { _registration, creator })
    }
}

struct Entry {
    ticket: u64,
    claim: Option<TopicClaim>,
}

/// Where a replay has got to. It stays valid whatever is stored or cleared meanwhile.
#[derive(Debug)]
pub(crate) struct Cursor {
    realm: RealmId,
    pattern: Box<str>,
    /// Later tickets reach the subscription as live messages.
    last_ticket: u64,
    /// No topic before this is left to look at.
    from: Vec<u8>,
    /// Of the pattern's levels that are no wildcards.
    levels: LevelHashes,
    /// With this, the replay is of the history and not of retained messages.
    pub recall: Option<Box<Recall>>,
}

impl Cursor {
    pub(crate) fn new(realm: RealmId, pattern: &str, last_ticket: u64) -> Self {
        let literal = pattern.find(['+', '#']).map_or(pattern, |at| &pattern[..at.saturating_sub(1)]);
        let levels = LevelHashes::of(pattern.as_bytes(), |level| !matches!(level, b"+" | b"#"));
        Self { realm, pattern: pattern.into(), last_ticket, from: literal.into(), levels, recall: None }
    }

    pub(crate) fn or_recalling(self, past: Option<Arc<Past>>, is_new: bool) -> Self {
        Self { recall: past.map(|past| Box::new(Recall::new(past, is_new))), ..self }
    }

    pub(crate) fn pattern(&self) -> &str {
        &self.pattern
    }

    /// What to store, so that [`Self::resumed_at`] can go on from here.
    pub(crate) fn position(&self) -> &[u8] {
        &self.from
    }

    pub(crate) fn resumed_at(self, position: impl Into<Vec<u8>>) -> Self {
        Self { from: position.into(), ..self }
    }
}

pub(crate) enum Step<'a> {
    Found(&'a Message),
    /// Looked at some topics, which are not to be sent.
    Skipped,
    Done,
}

/// What a topic held before [`Retained::apply`], and the claims that are no longer needed.
pub(crate) struct Replaced {
    pub message: Option<Message>,
    pub spare_claims: [Option<TopicClaim>; 2],
}

#[derive(Default)]
pub(crate) struct Retained {
    table: Table<Entry>,
    /// By deadline and ticket.
    expiring: BTreeMap<(Millis, u64), Message>,
    count: u64,
    bytes: u64,
}

impl Retained {
    /// For a start: messages with their tickets and claims, one for each topic, by realm and then by topic.
    pub(crate) fn from_sorted(messages: impl Iterator<Item = (Message, u64, Option<TopicClaim>)>) -> Self {
        let mut retained = Self::default();
        retained.table = Table::from_sorted(messages.map(|(message, ticket, claim)| {
            retained.note_added(&message, ticket);
            (message, Entry { ticket, claim })
        }));
        retained
    }

    /// How many there are, the broker's own under `$SYS` aside.
    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// It may have expired and not yet been swept.
    pub(crate) fn get(&self, realm: RealmId, topic: &str) -> Option<&Message> {
        self.table.get((realm, topic.as_bytes())).map(|(message, _)| message)
    }

    /// Makes it quicker to apply these messages, which are about to come.
    pub(crate) fn fetch_ahead<'a>(&self, messages: impl Iterator<Item = &'a Message>) {
        self.table.fetch_ahead(messages.map(name_of));
    }

    /// A realm's messages whose topics do not come before `from`, expired or not.
    pub(crate) fn in_order<'a>(&'a self, realm: RealmId, from: &[u8]) -> impl Iterator<Item = &'a Message> + use<'a> {
        self.table.in_order((realm, from)).take_while(move |message| message.realm() == realm)
    }

    pub(crate) fn ticket_of(&self, message: &Message) -> Option<u64> {
        self.table.get(name_of(message)).map(|(_, entry)| entry.ticket)
    }

    /// How many topics there are from `start` up to `end`. It does not look at them.
    pub(crate) fn count_between(&self, realm: RealmId, start: &[u8], end: &[u8]) -> usize {
        self.table.count_between((realm, start), (realm, end))
    }

    /// Stores a message, or clears its topic if it has no payload. A topic keeps the claim that it was made with.
    pub(crate) fn apply(&mut self, message: &Message, ticket: u64, claim: Option<TopicClaim>) -> Replaced {
        if message.payload().is_empty() {
            let (message, old) = self.take(name_of(message)).unzip();
            return Replaced { message, spare_claims: [old.and_then(|old| old.claim), claim] };
        }
        if let Some(old) = self.replace_if(message, ticket, |_| true) {
            return Replaced { message: Some(old), spare_claims: [claim, None] };
        }
        self.note_added(message, ticket);
        self.table.insert(message.clone(), Entry { ticket, claim });
        Replaced { message: None, spare_claims: [None, None] }
    }

    /// The usual case of [`Self::apply`]: a message with a payload takes the place of one that `is_fit` accepts.
    #[inline]
    pub(crate) fn replace_if(
        &mut self,
        message: &Message,
        ticket: u64,
        is_fit: impl Fn(&Message) -> bool,
    ) -> Option<Message> {
        let (held, entry) =
            self.table.get_mut(name_of(message)).filter(|it| is_fit(&it.0) && !message.payload().is_empty())?;
        let (old, old_ticket) = (mem::replace(held, message.clone()), mem::replace(&mut entry.ticket, ticket));
        self.note_removed(&old, old_ticket);
        self.note_added(message, ticket);
        Some(old)
    }

    /// Clears a topic, and returns its claim if this replica held that.
    pub(crate) fn remove(&mut self, realm: RealmId, topic: &str) -> Option<TopicClaim> {
        self.take((realm, topic.as_bytes()))?.1.claim
    }

    pub(crate) fn next_expiry(&self) -> Millis {
        self.expiring.first_key_value().map_or(NEVER, |((deadline, _), _)| *deadline)
    }

    /// Removes one message whose time is up.
    pub(crate) fn pop_expired(&mut self, now: Millis) -> Option<(Message, Option<TopicClaim>)> {
        let message = self.expiring.first_key_value().filter(|((deadline, _), _)| *deadline <= now)?.1.clone();
        self.take(name_of(&message)).map(|(message, entry)| (message, entry.claim))
    }

    /// Removes one message of a realm, if it has any left.
    pub(crate) fn pop_in_realm(&mut self, realm: RealmId) -> Option<Message> {
        let message = self.table.first_from((realm, &[]), |_| true)?.0.clone();
        self.take(name_of(&message)).map(|(message, _)| message)
    }

    /// Looks at the next topic that may be owed to a replay, and jumps over whole ranges that the filter cannot match.
    pub(crate) fn step(&self, cursor: &mut Cursor, now: Millis) -> Step<'_> {
        let (may_match, mut looked_at) = (cursor.levels.sieve(), 0);
        let is_worth_a_look = |levels| {
            looked_at += 1;
            may_match(levels) || looked_at > RUN
        };
        let Some((message, entry)) = self.table.first_from((cursor.realm, &cursor.from), is_worth_a_look) else {
            return Step::Done;
        };
        let topic = message.topic();
        let hit = matches(&cursor.pattern, topic);
        let (stem, tail) = match if hit { Jump::Next } else { jump(&cursor.pattern, topic) } {
            Jump::Next => (topic, "\0"),
            Jump::To { parent, level } => (parent, level),
            Jump::Below(stem) => (stem, "/"),
            Jump::Past("") => return Step::Done,
            // '0' follows '/'.
            Jump::Past(parent) => (&parent[..parent.len() - 1], "0"),
        };
        cursor.from.clear();
        cursor.from.extend_from_slice(stem.as_bytes());
        cursor.from.extend_from_slice(tail.as_bytes());
        if hit && entry.ticket <= cursor.last_ticket && message.expires_at() > now {
            Step::Found(message)
        } else {
            Step::Skipped
        }
    }

    fn take(&mut self, name: Name<'_>) -> Option<(Message, Entry)> {
        self.table.remove(name).inspect(|(message, entry)| self.note_removed(message, entry.ticket))
    }

    fn note_added(&mut self, message: &Message, ticket: u64) {
        if is_counted(message) {
            self.count += 1;
            self.bytes += message.size() as u64;
        }
        if message.expires_at() != NEVER {
            self.expiring.insert((message.expires_at(), ticket), message.clone());
        }
    }

    fn note_removed(&mut self, message: &Message, ticket: u64) {
        if is_counted(message) {
            self.count -= 1;
            self.bytes -= message.size() as u64;
        }
        if message.expires_at() != NEVER {
            self.expiring.remove(&(message.expires_at(), ticket));
        }
    }
}

fn is_counted(message: &Message) -> bool {
    !message.topic_bytes().starts_with(b"$") || !crate::topic::is_reserved(message.topic())
}

/// Where the next match can be, in byte order. A `parent` is empty or ends in a slash.
enum Jump<'a> {
    Next,
    To { parent: &'a str, level: &'a str },
    Below(&'a str),
    Past(&'a str),
}

fn jump<'a>(pattern: &'a str, topic: &'a str) -> Jump<'a> {
    let mut wanted = pattern.split('/');
    let mut at = 0;
    for level in topic.split('/') {
        let (parent, rest) = topic.split_at(at);
        match wanted.next() {
            None => return Jump::Past(parent),
            // Only a `$` topic fails to match a wildcard, and '%' follows '$'.
            Some("+" | "#") if at == 0 && level.starts_with('$') => return Jump::To { parent: "", level: "%" },
            Some(want) if want == "+" || want == level => at += level.len() + 1,
            Some(want) if rest < want => return Jump::To { parent, level: want },
            Some(want) if rest.strip_prefix(want).is_some_and(|more| more < "/") => {
                return Jump::Below(&topic[..at + want.len()]);
            }
            Some(_) => return Jump::Past(parent),
        }
    }
    Jump::Next
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::prelude::*;

    use super::*;
    use crate::message::{ClientKey, Content};
    use crate::packet::{Properties, QoS};

    fn replica<'a>(topics: impl IntoIterator<Item = &'a String>) -> Retained {
        let mut retained = Retained::default();
        for topic in topics {
            let content = Content {
                realm: RealmId::DEFAULT,
                publisher: ClientKey::NOBODY,
                expires_at: NEVER,
                qos: QoS::AtMostOnce,
                retain: true,
                topic,
                properties: Properties::NONE,
                payload: b"x",
            };
            retained.apply(&Message::new(&content), 1, None);
        }
        retained
    }

    /// The topics found, and the steps that it took.
    fn replay(retained: &Retained, pattern: &str) -> (Vec<String>, usize) {
        let (mut cursor, mut found) = (Cursor::new(RealmId::DEFAULT, pattern, 1), Vec::new());
        for steps in 0..10_000 {
            match retained.step(&mut cursor, 0) {
                Step::Found(message) => found.push(message.topic().to_owned()),
                Step::Skipped => {}
                Step::Done => return (found, steps),
            }
        }
        panic!("the replay of {pattern} does not end");
    }

    #[test]
    fn a_replay_finds_what_a_full_scan_finds() {
        let mut rng = StdRng::seed_from_u64(3);
        let mut path = |levels: &[&str]| {
            (0..rng.random_range(1..5)).map(|_| *levels.choose(&mut rng).unwrap()).collect::<Vec<_>>().join("/")
        };
        let topics: BTreeSet<_> = (0..600).map(|_| path(&["a", "a!", "a0", "b", "", "$s", "é"])).collect();
        let retained = replica(&topics);
        for round in 0..400 {
            let pattern = path(&["a", "a!", "b", "", "$s", "é", "+", "+"]) + ["", "/#"][round % 2];
            let expected: Vec<_> = topics.iter().filter(|topic| matches(&pattern, topic)).cloned().collect();
            assert_eq!(replay(&retained, &pattern).0, expected, "{pattern}");
        }
    }

    #[test]
    fn a_replay_jumps_over_what_cannot_match() {
        let topics: Vec<_> = (0..5_000).map(|n| format!("site/{}/sensor-{n}", n % 5)).collect();

        let (found, steps) = replay(&replica(&topics), "site/+/sensor-42");

        assert_eq!(found, ["site/2/sensor-42"]);
        assert!(steps < 20, "{steps} steps");
    }

    #[test]
    fn a_replay_passes_over_runs_of_topics_where_it_cannot_jump() {
        let topics: Vec<_> = (0..5_000).map(|n| format!("a/{n}/{}", if n == 777 { "x" } else { "y" })).collect();

        let (found, steps) = replay(&replica(&topics), "a/+/x");

        assert_eq!(found, ["a/777/x"]);
        assert!(steps < 30, "{steps} steps");
    }
}
