//! Finds the comings and goings that bear on a question.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::archive::{Archive, Order};
use super::block::Owner;
use super::outcomes::{Outcome, Story};
use super::question::{Question, Scope};
use crate::observe::{Event, EventKind, Section, Span, entries};
use crate::topic::{Filter, matches};

/// How far before a question's time the cause of a loss is looked for, and through how many bytes of events.
const LOOKBACK: u64 = 24 * 3_600_000;
const LOOKBACK_BYTES: usize = 64 << 20;
/// The most events from within its time, and the most from before.
pub(super) const MAX_EVENTS: usize = 1000;
/// For how many recipients and how many topics a cause is looked for.
const MAX_SUBJECTS: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ClientEvent {
    pub realm: Box<str>,
    #[serde(flatten)]
    pub event: Event,
}

impl ClientEvent {
    pub(super) fn has_filter_for(&self, topic: &str) -> bool {
        self.event
            .filter
            .as_deref()
            .and_then(|text| Filter::parse(text).ok())
            .is_some_and(|it| matches(it.pattern, topic))
    }
}

/// Whether the question wants to know who was not subscribed to it.
pub(super) fn is_unheard(story: &Story) -> bool {
    story.message.reason.is_none() && story.recipients.is_empty() && !story.more_recipients
}

/// The clients and the topics whose events may explain some stories.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Subjects {
    clients: BTreeSet<String>,
    topics: BTreeSet<String>,
}

impl Subjects {
    pub(super) fn of(question: &Question, stories: &[Story]) -> Self {
        let mut clients = BTreeSet::from_iter(question.from.iter().chain(&question.to).cloned());
        let mut topics = BTreeSet::new();
        for story in stories.iter().rev() {
            for it in story.recipients.iter().filter(|it| it.is_open() || it.outcome == Outcome::Dropped) {
                clients.extend((clients.len() < MAX_SUBJECTS).then(|| it.client_id.to_string()));
            }
            topics.extend((is_unheard(story) && topics.len() < MAX_SUBJECTS).then(|| story.message.topic.to_string()));
        }
        Self { clients, topics }
    }
}

/// Oldest first, and whether some from within the question's time are left out. Of those before that time, only the
/// last of each kind is given.
pub(super) fn find(
    archive: &mut Archive,
    question: &Question,
    scope: &Scope,
    Subjects { clients, topics }: &Subjects,
) -> (Vec<ClientEvent>, bool) {
    let (mut found, mut seen, mut within, mut budget) = (Vec::new(), HashSet::new(), 0, LOOKBACK_BYTES);
    if clients.is_empty() && topics.is_empty() {
        return (found, false);
    }
    let times = Span { first: question.since.saturating_sub(LOOKBACK).max(archive.oldest), last: question.until };
    let has_filter = memmem::Finder::new(r#""filter":"#);
    archive.scan(times, Order::NewestFirst, |archive, block| {
        if !scope.has(block.header.owner) || !block.header.has(Section::Events) {
            return ControlFlow::Continue(());
        }
        let names = archive.section(block, Section::Names);
        let present = entries(&names).filter_map(|name| clients.get(str::from_utf8(name).ok()?));
        let present = Vec::from_iter(present.filter_map(|id| serde_json::to_vec(id).ok()));
        if present.is_empty() && topics.is_empty() {
            return ControlFlow::Continue(());
        }
        let (realm, lines) = (
            String::from_utf8_lossy(entries(&names).next().unwrap_or_default()),
            archive.section(block, Section::Events),
        );
        let may_bear = |line: &&[u8]| {
            (!topics.is_empty() && has_filter.find(line).is_some())
                || present.iter().any(|id| memmem::find(line, id).is_some())
        };
        for event in
            lines.rsplit(|&byte| byte == b'\n').filter(may_bear).filter_map(|line| serde_json::from_slice(line).ok())
        {
            let it = ClientEvent { realm: (*realm).into(), event };
            let Event { time, event, client_id, filter, .. } = &it.event;
            let bears = client_id.as_deref().is_some_and(|id| clients.contains(id))
                || (question.to.is_none() && topics.iter().any(|topic| it.has_filter_for(topic)));
            if !bears || !times.contains(*time) {
                continue;
            }
            within += usize::from(*time >= question.since);
            // Past the limit, an event can still be the cause of something.
            if (*time >= question.since && within <= MAX_EVENTS)
                || (seen.len() < MAX_EVENTS
                    && seen.insert((block.header.owner, *event, client_id.clone(), filter.clone())))
            {
                found.push(it);
            }
        }
        if block.header.times.last < question.since || within > MAX_EVENTS {
            budget = budget.saturating_sub(lines.len());
        }
        if budget == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    found.reverse();
    found.sort_by_key(|it| it.event.time);
    (found, within > MAX_EVENTS)
}

/// The broker's starts and stops in these times, oldest first. Its gaps join the archive's.
pub(super) fn find_restarts(archive: &mut Archive, times: Span) -> Vec<Event> {
    let mut restarts = Vec::new();
    archive.scan(times, Order::NewestFirst, |archive, block| {
        if block.header.owner == Owner::Broker {
            for event in archive.events(block).into_iter().rev() {
                match event.event {
                    EventKind::Gap => archive.note_gap(event),
                    _ if restarts.len() < MAX_EVENTS => restarts.push(event),
                    _ => {}
                }
            }
        }
        ControlFlow::Continue(())
    });
    restarts.reverse();
    restarts
}
