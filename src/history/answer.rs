//! Puts together the answer to "what did happen?", from one history or from those of a cluster's nodes.

use std::collections::BTreeSet;
use std::mem::take;

use serde::Serialize;

use super::archive::add_gap;
use super::events::{ClientEvent, MAX_EVENTS, Subjects};
use super::lookup::{Found, Lookup};
use super::messages::Received;
use super::outcomes::{MAX_IN_ALL, MessageRef, Story};
use super::question::Question;
use super::timeline::{Facts, Sentence, plural};
use crate::observe::{Event, EventKind, Fate, Span};

/// A message's steps are nearly all recorded within this long.
const AFTERMATH: u64 = 1000;

#[derive(Debug, Serialize)]
pub(crate) struct Answer {
    since: u64,
    until: u64,
    /// The time of the oldest record that is kept.
    recorded_since: Option<u64>,
    summary: String,
    messages: Vec<Story>,
    /// Earlier messages or events of that time are left out.
    more: bool,
    events: Vec<ClientEvent>,
    gaps: Vec<Event>,
    timeline: Vec<Sentence>,
}

/// What one history has found, with its node's name in a cluster.
type Report = (Option<Box<str>>, Found);

/// A question on its way through the lookups.
#[derive(Default)]
pub(crate) struct Investigation {
    question: Question,
    in_cluster: bool,
    /// Those whose recipients are still being looked up.
    messages: Vec<Received>,
    stories: Vec<Story>,
    more_messages: bool,
    more_events: bool,
    events: Vec<ClientEvent>,
    restarts: Vec<Event>,
    gaps: Vec<Event>,
    recorded_since: Option<u64>,
    /// For some of the question's time, nothing was being recorded.
    was_off: bool,
    /// The question goes beyond `history.topics`.
    is_beyond: bool,
}

impl Investigation {
    /// With its first lookup.
    pub(crate) fn begin(question: Question, in_cluster: bool) -> (Self, Lookup) {
        let first = match (&question.to, &question.from, &question.patterns[..]) {
            (Some(to), None, []) => Lookup::SentTo(to.clone()),
            _ => Lookup::Messages(None),
        };
        (Self { question, in_cluster, ..Self::default() }, first)
    }

    /// Takes what was found for a lookup, and gives the next unless that was the last.
    pub(crate) fn advance(&mut self, done: &Lookup, mut reports: Vec<Report>) -> Option<Lookup> {
        for (node, found) in &mut reports {
            let events = found.events.iter_mut().map(|it| &mut it.event);
            for event in events.chain(&mut found.restarts).chain(&mut found.gaps) {
                event.node.clone_from(node);
            }
            for gap in take(&mut found.gaps) {
                add_gap(&mut self.gaps, gap);
            }
        }
        match done {
            Lookup::SentTo(_) => {
                let marks = BTreeSet::from_iter(reports.into_iter().flat_map(|(_, found)| found.marks));
                Some(Lookup::Messages(Some(marks.into_iter().rev().take(self.question.limit + 1).collect())))
            }
            Lookup::Messages(_) => Some(self.take_messages(reports)),
            Lookup::Steps { .. } => Some(self.take_recipients(reports)),
            Lookup::Causes(..) => {
                self.take_causes(reports);
                None
            }
        }
    }

    fn take_messages(&mut self, reports: Vec<Report>) -> Lookup {
        let mut all = Vec::new();
        for (node, found) in reports {
            self.more_messages |= found.more;
            all.extend(found.messages.into_iter().map(|(owner, it)| (owner, Received { node: node.clone(), ..it })));
        }
        all.sort_by_key(|(_, it)| (it.time, it.id));
        self.more_messages |= all.drain(..all.len().saturating_sub(self.question.limit)).count() > 0;
        all.sort_by_key(|(_, it)| it.id);
        let sought =
            all.iter().map(|&(owner, Received { id, time, retain, .. })| MessageRef { id, time, retain, owner });
        let messages = sought.collect();
        self.messages = all.into_iter().map(|(_, it)| it).collect();
        Lookup::Steps { messages, is_partial: self.in_cluster }
    }

    fn take_recipients(&mut self, reports: Vec<Report>) -> Lookup {
        let mut recipient_lists =
            Vec::from_iter(reports.into_iter().map(|(node, found)| (node, found.recipient_lists.into_iter())));
        let mut room = MAX_IN_ALL;
        for message in take(&mut self.messages) {
            let own = recipient_lists
                .iter_mut()
                .filter_map(|(node, recipient_lists)| Some((node.as_deref(), recipient_lists.next()?)));
            self.stories.push(Story::join(message, own, &mut room));
        }
        let touched = self.touched();
        let times = Span { last: if self.stories.is_empty() { u64::MAX } else { touched.last }, ..touched };
        Lookup::Causes(Subjects::of(&self.question, &self.stories), times)
    }

    /// The times in which a gap or a restart may have changed the stories.
    fn touched(&self) -> Span {
        let is_open = self.stories.iter().flat_map(|it| &it.recipients).any(|it| it.is_open());
        let first = self.stories.iter().map(|it| it.message.time).fold(self.question.since, u64::min);
        Span { first, last: if is_open { u64::MAX } else { self.question.until.saturating_add(AFTERMATH) } }
    }

    fn take_causes(&mut self, reports: Vec<Report>) {
        for (_, Found { events, more, restarts, recorded_since, is_beyond, .. }) in reports {
            let began_while_off =
                restarts.first().is_some_and(|it| it.event == EventKind::Started && Some(it.time) > recorded_since);
            let has_stopped =
                restarts.iter().any(|it| it.event == EventKind::Stopped && it.time <= self.question.until);
            self.was_off |= began_while_off || has_stopped;
            self.more_events |= more;
            self.is_beyond |= is_beyond;
            self.recorded_since = self.recorded_since.into_iter().chain(recorded_since).min();
            self.events.extend(events);
            self.restarts.extend(restarts);
        }
        self.events.sort_by_key(|it| it.event.time);
        self.restarts.sort_by_key(|it| it.time);
        // One history gives up to half as many.
        self.more_events |= self.events.drain(..self.events.len().saturating_sub(4 * MAX_EVENTS)).count() > 0;
    }

    pub(crate) fn answer(self) -> Answer {
        let touched = self.touched();
        let Self { question, stories: mut messages, mut events, restarts, mut gaps, recorded_since, .. } = self;
        for recipient in messages.iter_mut().flat_map(|it| &mut it.recipients) {
            recipient.note_restarts(&restarts);
        }
        gaps.retain(|gap| touched.overlaps(Span::of(gap)));
        gaps.sort_by_key(|gap| gap.time);

        let timeline = Facts { question: &question, events: &events, gaps: &gaps }.timeline(&messages, &restarts);
        events.retain(|it| it.event.time >= question.since);
        let mut summary = summary(&messages, self.more_messages, gaps.len());
        if messages.is_empty() && self.was_off {
            let who = if self.in_cluster { "a node" } else { "the broker" };
            summary += &format!(" For some of that time {who} was down, or had its history off.");
        }
        if self.is_beyond {
            summary += " What is outside history.topics is not recorded.";
        }
        let (Question { since, until, .. }, more) = (question, self.more_messages || self.more_events);
        Answer { since, until, recorded_since, summary, messages, more, events, gaps, timeline }
    }
}

fn summary(stories: &[Story], has_more: bool, gaps: usize) -> String {
    let fates = [(Fate::Routed, "routed"), (Fate::NoSubscriber, "with no subscriber"), (Fate::Refused, "refused")];
    let counted = fates.into_iter().filter_map(|(fate, words)| {
        let count = stories.iter().filter(|it| it.message.fate == fate).count();
        (count > 0).then(|| format!("{count} {words}"))
    });
    let counts = Vec::from_iter(counted).join(", ");
    let messages = match (stories.len(), has_more) {
        (0, _) => "No such message is on record.".into(),
        (count, false) => format!("{}: {counts}.", plural(count, "message")),
        (1, true) => format!("The last message: {counts}."),
        (count, true) => format!("The last {count} messages: {counts}."),
    };
    match gaps {
        0 => messages,
        _ => {
            format!("{messages} The history has {} here, and what fell into that is not recorded.", plural(gaps, "gap"))
        }
    }
}
