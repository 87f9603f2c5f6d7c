//! Judges what the clients of a cluster saw. It knows nothing of the nodes.

use std::collections::{BTreeMap, BTreeSet};

/// The order in which things happened.
pub(super) type Moment = u64;

/// Its number is its payload.
#[derive(Debug)]
pub(super) struct Sent {
    pub publisher: usize,
    pub connection: usize,
    pub is_from_durable: bool,
    pub topic: String,
    pub qos: u8,
    pub retain: bool,
    pub was_resent: bool,
    pub at: Moment,
    pub acknowledged_at: Option<Moment>,
}

/// One subscription: that of a durable session, that of one clean connection, or a group's.
#[derive(Debug, Default)]
pub(super) struct Inbox {
    pub name: String,
    /// When its SUBACK came.
    pub since: Option<Moment>,
    /// The messages in the order of their coming.
    pub got: Vec<usize>,
    /// By topic, the last of them that was to be retained.
    pub retained: BTreeMap<String, usize>,
    /// All that were, each with its packet identifier. One that its publisher has sent again comes under another.
    pub copies: BTreeSet<(usize, u16)>,
}

#[derive(Default)]
pub(super) struct Model {
    pub sent: Vec<Sent>,
    clock: Moment,
}

impl Model {
    pub fn moment(&mut self) -> Moment {
        self.clock += 1;
        self.clock
    }

    /// The acknowledged messages that were published after its SUBACK, and have not come.
    pub fn missing(&self, inbox: &Inbox) -> Vec<usize> {
        let got = BTreeSet::from_iter(&inbox.got);
        (0..self.sent.len()).filter(|number| self.is_owed(*number, inbox) && !got.contains(number)).collect()
    }

    fn is_owed(&self, number: usize, inbox: &Inbox) -> bool {
        self.sent[number].acknowledged_at.is_some() && inbox.since.is_some_and(|since| since < self.sent[number].at)
    }

    pub fn check_complete(&self, inbox: &Inbox) {
        if let Some(&number) = self.missing(inbox).first() {
            panic!("{} has lost {number}: {:?}", inbox.name, self.sent[number]);
        }
    }

    /// A subscriber that has gone may lack the last of a publisher's messages, but none before one that it has had.
    pub fn check_no_gap(&self, inbox: &Inbox) {
        for number in self.missing(inbox) {
            let is_later = |&&it: &&usize| it > number && self.sent[it].publisher == self.sent[number].publisher;
            if let Some(later) = inbox.got.iter().find(is_later) {
                panic!("{} has had {later}, but not {number}: {:?}", inbox.name, self.sent[number]);
            }
        }
    }

    /// Only QoS 1 may come twice, and what is replayed to a SUBSCRIBE that is sent again.
    pub fn check_once(&self, inbox: &Inbox) {
        let mut seen = BTreeSet::new();
        let may_be_replayed = |it: &Sent| it.retain && inbox.since.is_none_or(|since| it.at < since);
        for &number in inbox.got.iter().filter(|&&it| self.sent[it].qos != 1 && !may_be_replayed(&self.sent[it])) {
            assert!(seen.insert(number), "{} has had {number} twice: {:?}", inbox.name, self.sent[number]);
        }
    }

    /// Of the first copies. What a publisher has given up on may come after what it sent on its next connection.
    pub fn check_order(&self, inbox: &Inbox) {
        let (mut seen, mut by_publisher, mut by_connection) = (BTreeSet::new(), BTreeMap::new(), BTreeMap::new());
        for &number in inbox.got.iter().filter(|&&number| seen.insert(number)) {
            let sent = &self.sent[number];
            if inbox.since.is_none_or(|since| sent.at < since) {
                continue;
            }
            // A durable publisher sends again what may have been lost, but not at QoS 0.
            let same_connection =
                (sent.qos == 0 || !sent.is_from_durable).then_some((&mut by_connection, sent.connection));
            let same_publisher = sent.acknowledged_at.map(|_| (&mut by_publisher, sent.publisher));
            for (latest, key) in same_connection.into_iter().chain(same_publisher) {
                let before = latest.insert(key, number).unwrap_or(0);
                assert!(before <= number, "{} has had {before} before {number}: {sent:?}", inbox.name);
            }
        }
    }

    /// No acknowledged value may have come after the one that a topic has.
    pub fn check_retained(&self, values: &BTreeMap<String, usize>) {
        for (number, later) in self.sent.iter().enumerate().filter(|(_, it)| it.retain && it.acknowledged_at.is_some())
        {
            let Some(&value) = values.get(&later.topic) else { panic!("{number} is not retained: {later:?}") };
            let kept = &self.sent[value];
            let is_stale = match kept.acknowledged_at {
                // Of the two that a publisher sends again, only the one at QoS 2 is known for a repeat.
                _ if kept.was_resent && (kept.qos, later.qos) == (1, 2) && kept.publisher == later.publisher => false,
                Some(at) => at < later.at || (kept.publisher == later.publisher && value < number),
                None => kept.connection == later.connection && value < number,
            };
            assert!(!is_stale, "{value} is retained in place of {number}: {kept:?}, {later:?}");
        }
    }
}
