//! The topics that have been published to, each with its last message.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::ControlFlow;

use ahash::RandomState;
use serde::{Deserialize, Serialize};

use super::archive::{Archive, DISORDER, Order, Texts, add_gap};
use super::events::find_restarts;
use super::messages::{Received, timed};
use super::question::{Question, Scope};
use crate::observe::{Arrival, Event, Record, Section, Span};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Topics {
    /// In the order of their names.
    pub(super) topics: Vec<Received>,
    /// Others were published to earlier in that time.
    more: bool,
    gaps: Vec<Event>,
}

impl Topics {
    /// From those of a cluster's nodes, each with its name.
    pub(crate) fn join(parts: impl Iterator<Item = (Box<str>, Self)>, limit: usize) -> Self {
        let (mut topics, mut more, mut gaps) = (Vec::new(), false, Vec::new());
        for (node, part) in parts {
            more |= part.more;
            topics.extend(part.topics.into_iter().map(|it| Received { node: Some(node.clone()), ..it }));
            for gap in part.gaps {
                add_gap(&mut gaps, Event { node: Some(node.clone()), ..gap });
            }
        }
        topics.sort_by(|a, b| (&a.topic, b.time, b.id).cmp(&(&b.topic, a.time, a.id)));
        topics.dedup_by(|earlier, last| earlier.topic == last.topic);
        if topics.len() > limit {
            topics.sort_by_key(|it| Reverse(it.time));
            topics.truncate(limit);
            topics.sort_by(|a, b| a.topic.cmp(&b.topic));
            more = true;
        }
        Self { topics, more, gaps }
    }
}

/// The question's scope is one realm.
pub(super) fn find(mut archive: Archive, question: &Question, scope: &Scope) -> Topics {
    let (mut last, mut full_at) = (HashMap::<Box<[u8]>, Received, RandomState>::default(), None);
    let times = Span { first: question.since.max(archive.oldest), last: question.until };
    archive.scan(times, Order::NewestFirst, |archive, block| {
        if full_at.is_some_and(|time| block.header.times.last.saturating_add(DISORDER) < time) {
            return ControlFlow::Break(());
        } else if !scope.has(block.header.owner) {
            return ControlFlow::Continue(());
        }
        let topics = archive.section(block, Section::Topics);
        let topics = Texts::of(&topics);
        let wanted = topics.select(|topic| match last.get(topic) {
            Some(known) => known.id.number() < block.header.marks.last,
            None => full_at.is_none() && question.has_topic(topic),
        });
        if wanted.is_empty() {
            return ControlFlow::Continue(());
        }
        let [names, records] = [Section::Names, Section::Records].map(|it| archive.section(block, it));
        let names = Texts::of(&names);
        for (time, record) in timed(&records) {
            if let Record::Message(it) = record
                && wanted.has(it.topic)
                && times.contains(time)
                && !matches!(it.arrival, Arrival::Refused(_))
                && let Some(received) = Received::new(&it, time, &names, &topics)
                && question.from.as_deref().is_none_or(|from| received.from.as_deref() == Some(from))
            {
                let has_room = last.len() < question.limit;
                match last.get_mut(received.topic.as_bytes()) {
                    Some(known) if known.id < it.mark => *known = received,
                    Some(_) => {}
                    None if has_room => _ = last.insert(received.topic.as_bytes().into(), received),
                    None => _ = full_at.get_or_insert(time),
                }
            }
        }
        ControlFlow::Continue(())
    });
    find_restarts(&mut archive, times);
    archive.gaps.retain(|gap| times.overlaps(Span::of(gap)));
    let mut topics = Vec::from_iter(last.into_values());
    topics.sort_by(|a, b| a.topic.cmp(&b.topic));
    Topics { topics, more: full_at.is_some(), gaps: archive.gaps }
}
