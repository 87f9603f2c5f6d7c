//! Finds the newest messages that a question is about.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::archive::{Archive, Block, DISORDER, Order, Texts};
use super::block::Owner;
use super::question::{Question, Scope};
use crate::message::Mark;
use crate::observe::{Arrival, Fate, MessageRecord, Record, Records, Section, Span};

/// As much of a topic or a client id as an answer repeats.
const LONGEST_TEXT: usize = 4096;

pub(super) fn shortened(text: &str) -> Box<str> {
    text[..text.floor_char_boundary(LONGEST_TEXT)].into()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Received {
    pub id: Mark,
    pub time: u64,
    pub realm: Box<str>,
    pub topic: Box<str>,
    /// `None` for the broker's own.
    pub from: Option<Box<str>>,
    pub qos: u8,
    pub retain: bool,
    pub will: bool,
    pub bytes: u32,
    pub fate: Fate,
    /// Why it was refused.
    pub reason: Option<Box<str>>,
    /// In a cluster, the node where it entered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Box<str>>,
}

impl Received {
    pub(super) fn new(it: &MessageRecord, time: u64, names: &Texts<'_>, topics: &Texts<'_>) -> Option<Self> {
        Some(Self {
            id: it.mark,
            time,
            realm: names.get(0)?.into(),
            topic: shortened(topics.get(it.topic)?),
            from: Some(names.get(it.from)?).filter(|id| !id.is_empty()).map(shortened),
            qos: it.qos as u8,
            retain: it.retain,
            will: it.is_will,
            bytes: it.payload_bytes,
            fate: it.arrival.fate(),
            reason: if let Arrival::Refused(reason) = it.arrival { names.get(reason).map(Box::from) } else { None },
            node: None,
        })
    }
}

/// A block's records, each with its time.
pub(super) fn timed(records: &[u8]) -> impl Iterator<Item = (u64, Record)> {
    let mut time = 0;
    Records::new(records).map(move |record| {
        if let Record::Time(now) = record {
            time = now;
        }
        (time, record)
    })
}

/// Oldest first, and whether there are earlier ones beyond the limit. With `marks`, only those are looked for.
pub(super) fn find(
    archive: &mut Archive,
    question: &Question,
    scope: &Scope,
    marks: Option<BTreeSet<u64>>,
) -> (Vec<(Owner, Received)>, bool) {
    let mut search = Search { question, times: question.times(), marks, found: BTreeMap::new() };
    if search.marks.is_some() {
        // What a client was sent in that time may have been published long before.
        search.times.first = 0;
    }
    search.times.first = search.times.first.max(archive.oldest);
    archive.scan(search.times, Order::NewestFirst, |archive, block| {
        let oldest = search.found.first_key_value().filter(|_| search.found.len() > question.limit);
        if search.marks.as_ref().is_some_and(BTreeSet::is_empty)
            || oldest.is_some_and(|(_, (_, oldest))| block.header.times.last.saturating_add(DISORDER) < oldest.time)
        {
            return ControlFlow::Break(());
        }
        let Span { first, last } = block.header.marks;
        if scope.has(block.header.owner)
            && first <= last
            && oldest.is_none_or(|(mark, _)| mark.number() < last)
            && search.marks.as_ref().is_none_or(|marks| marks.range(first..=last).next().is_some())
        {
            search.read(archive, block);
        }
        ControlFlow::Continue(())
    });
    let has_more = search.found.len() > question.limit;
    (search.found.into_values().skip(has_more.into()).collect(), has_more)
}

struct Search<'a> {
    question: &'a Question,
    times: Span,
    /// With these, only they are looked for.
    marks: Option<BTreeSet<u64>>,
    /// One more than the limit at most.
    found: BTreeMap<Mark, (Owner, Received)>,
}

impl Search<'_> {
    fn read(&mut self, archive: &mut Archive, block: &Block) {
        let Question { from, patterns, limit, .. } = self.question;
        let has_any = |section: &[u8], passes: &dyn Fn(&[u8]) -> bool| crate::observe::entries(section).any(passes);
        let is_publisher = |name: &[u8]| from.as_ref().is_none_or(|id| id.as_bytes() == name);
        let names = from.is_some().then(|| archive.section(block, Section::Names));
        if names.as_ref().is_some_and(|names| !has_any(names, &is_publisher)) {
            return;
        }
        let topics = archive.section(block, Section::Topics);
        if !patterns.is_empty() && !has_any(&topics, &|topic| self.question.has_topic(topic)) {
            return;
        }
        let names = names.unwrap_or_else(|| archive.section(block, Section::Names));
        let (names, topics) = (Texts::of(&names), Texts::of(&topics));
        let (publishers, wanted) = (names.select(is_publisher), topics.select(|topic| self.question.has_topic(topic)));
        for (time, record) in timed(&archive.section(block, Section::Records)) {
            if let Record::Message(it) = record
                && publishers.has(it.from)
                && wanted.has(it.topic)
                && self.times.contains(time)
                && (self.found.len() <= *limit || self.found.first_key_value().is_some_and(|(mark, _)| *mark < it.mark))
                && self.marks.as_mut().is_none_or(|marks| marks.remove(&it.mark.number()))
                && let Some(received) = Received::new(&it, time, &names, &topics)
            {
                self.found.insert(it.mark, (block.header.owner, received));
                if self.found.len() > limit + 1 {
                    self.found.pop_first();
                }
            }
        }
    }
}

/// The marks of the last messages that had a step towards this client or group, one more than the limit at most.
pub(super) fn sent_to(archive: &mut Archive, question: &Question, scope: &Scope, to: &str) -> BTreeSet<u64> {
    let mut marks = BTreeSet::new();
    archive.scan(question.times(), Order::NewestFirst, |archive, block| {
        let oldest = marks.first().filter(|_| marks.len() > question.limit);
        if scope.has(block.header.owner) && block.header.delivered.last > *oldest.unwrap_or(&0) {
            let recipients = Texts::of(&archive.section(block, Section::Names)).select(|name| name == to.as_bytes());
            let records = if recipients.is_empty() { Vec::new() } else { archive.section(block, Section::Records) };
            for (time, record) in timed(&records) {
                if let Record::Delivery { mark, to, .. } = record
                    && recipients.has(to)
                    && question.times().contains(time)
                    && marks.insert(mark.number())
                    && marks.len() > question.limit + 1
                {
                    marks.pop_first();
                }
            }
        }
        ControlFlow::Continue(())
    });
    marks
}
