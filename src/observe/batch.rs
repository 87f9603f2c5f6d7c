//! What one peer has noted about one realm in a short while. It becomes one block of the history.

use std::sync::Arc;

use ahash::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::event::Event;
use super::record::{Arrival, MessageRecord, Record, Step, Who};
use crate::message::{Content, Mark};
use crate::realm::Realm;
use crate::varint::{Put, take_bytes};

/// Each is read only by the questions that need it. The two dictionaries are the block's index.
#[derive(Clone, Copy)]
pub(crate) enum Section {
    /// The realm's name, and then client ids, groups and reasons.
    Names,
    Topics,
    Records,
    /// A line of JSON for each [`Event`].
    Events,
    Bodies,
}

impl Section {
    pub(crate) const COUNT: usize = 5;
}

/// The lowest and the highest of some numbers. With none, the first is above the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Span {
    pub first: u64,
    pub last: u64,
}

impl Span {
    pub(crate) const EMPTY: Self = Self { first: u64::MAX, last: 0 };

    /// The time that a gap covers, or the moment of any other event.
    pub(crate) fn of(event: &Event) -> Self {
        Self { first: event.time, last: event.end() }
    }

    #[inline]
    pub(crate) fn add(&mut self, number: u64) {
        (self.first, self.last) = (self.first.min(number), self.last.max(number));
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.first.max(other.first) <= self.last.min(other.last)
    }

    pub(crate) fn contains(self, number: u64) -> bool {
        (self.first..=self.last).contains(&number)
    }
}

/// The texts in a dictionary's section, in the order of their places.
pub(crate) fn entries(mut section: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || take_bytes(&mut section))
}

/// Gives each text a place, by a keyed digest that stands for it.
#[derive(Default)]
struct Dictionary(HashTable<(u64, u32)>);

impl Dictionary {
    #[inline(always)]
    fn place(&mut self, section: &mut Vec<u8>, digest: u64, text: &str) -> u32 {
        match self.0.find(digest, |entry| entry.0 == digest) {
            Some(&(_, place)) => place,
            None => self.add(section, digest, text),
        }
    }

    fn add(&mut self, section: &mut Vec<u8>, digest: u64, text: &str) -> u32 {
        let place = self.0.len() as u32;
        self.0.insert_unique(digest, (digest, place), |entry| entry.0);
        section.bytes(text);
        place
    }
}

/// A batch's memory, which is used again.
#[derive(Default)]
pub(super) struct Buffers {
    sections: [Vec<u8>; Section::COUNT],
    names: Dictionary,
    topics: Dictionary,
}

pub(crate) struct Batch {
    pub realm: Arc<Realm>,
    pub times: Span,
    /// Of its messages, and of the messages that its deliveries are about.
    pub marks: Span,
    pub delivered: Span,
    pub messages: u64,
    buffers: Buffers,
    hasher: RandomState,
    time: u64,
    last_mark: u64,
}

impl Batch {
    pub(super) fn new(realm: Arc<Realm>, buffers: Buffers, hasher: RandomState) -> Self {
        let [times, marks, delivered] = [Span::EMPTY; 3];
        let mut batch = Self { realm, times, marks, delivered, messages: 0, buffers, hasher, time: 0, last_mark: 0 };
        batch.text(&batch.realm.clone().name);
        batch
    }

    pub(crate) fn sections(&self) -> [&[u8]; Section::COUNT] {
        self.buffers.sections.each_ref().map(Vec::as_slice)
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.buffers.sections.iter().map(Vec::len).sum()
    }

    /// Roughly the memory that it takes.
    pub(super) fn capacity(&self) -> usize {
        let Buffers { sections, names, topics } = &self.buffers;
        size_of::<Self>()
            + sections.iter().map(Vec::capacity).sum::<usize>()
            + names.0.allocation_size()
            + topics.0.allocation_size()
    }

    pub(super) fn into_buffers(self) -> Buffers {
        let mut buffers = self.buffers;
        for section in &mut buffers.sections {
            section.clear();
        }
        buffers.names.0.clear();
        buffers.topics.0.clear();
        buffers
    }

    fn text(&mut self, text: &str) -> u32 {
        let Buffers { sections, names, .. } = &mut self.buffers;
        names.place(&mut sections[Section::Names as usize], self.hasher.hash_one(text), text)
    }

    #[inline(always)]
    fn name(&mut self, who: Who<'_>) -> u32 {
        if !who.is_client() {
            return self.text(who.name);
        }
        self.buffers.names.place(&mut self.buffers.sections[Section::Names as usize], who.key.0, who.name)
    }

    #[inline(always)]
    fn push(&mut self, time: u64, record: Record) {
        let out = &mut self.buffers.sections[Section::Records as usize];
        if std::mem::replace(&mut self.time, time) != time {
            self.times.add(time);
            Record::Time(time).encode(out, &mut self.last_mark);
        }
        record.encode(out, &mut self.last_mark);
    }

    #[inline]
    pub(super) fn add_message(
        &mut self,
        (time, mark): (u64, Mark),
        (from, is_will): (Who<'_>, bool),
        content: &Content<'_>,
        arrival: Arrival<&str>,
        with_body: bool,
    ) {
        let &Content { qos, retain, topic, properties, payload, .. } = content;
        let Buffers { sections, topics, .. } = &mut self.buffers;
        let topic = topics.place(&mut sections[Section::Topics as usize], self.hasher.hash_one(topic), topic);
        let property_bytes = with_body.then(|| {
            sections[Section::Bodies as usize].extend_from_slice(properties.listed());
            sections[Section::Bodies as usize].extend_from_slice(payload);
            properties.listed().len() as u32
        });
        let arrival = match arrival {
            Arrival::Routed => Arrival::Routed,
            Arrival::NoSubscriber => Arrival::NoSubscriber,
            Arrival::Refused(reason) => Arrival::Refused(self.text(reason)),
        };
        let (from, payload_bytes) = (self.name(from), payload.len() as u32);
        let record = MessageRecord { mark, from, topic, qos, retain, is_will, arrival, payload_bytes, property_bytes };
        self.push(time, Record::Message(record));
        self.marks.add(mark.number());
        self.messages += 1;
    }

    #[inline(always)]
    pub(super) fn add_delivery(&mut self, (time, mark): (u64, Mark), to: Who<'_>, step: Step<&str>) {
        let step = step.map(|reason| self.text(reason));
        let record = Record::Delivery { mark, to: self.name(to), is_group: !to.is_client(), step };
        self.push(time, record);
        self.delivered.add(mark.number());
    }

    #[inline]
    pub(super) fn add_ack(&mut self, time: u64, from: Who<'_>, packet_id: u16, code: u8) {
        let from = self.name(from);
        self.push(time, Record::Ack { from, packet_id, code });
    }

    pub(super) fn add_event(&mut self, event: &Event) {
        if let Some(client_id) = &event.client_id {
            self.text(client_id);
        }
        self.times.add(event.time);
        event.write_line(&mut self.buffers.sections[Section::Events as usize]);
    }
}
