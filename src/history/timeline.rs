//! Tells what happened in plain sentences. Whoever shows them writes the times, in the reader's zone.

use std::collections::BTreeMap;

use serde::Serialize;

use super::events::{ClientEvent, is_unheard};
use super::messages::Received;
use super::outcomes::{Outcome, PASSED_ON, RESTART, Recipient, Story};
use super::question::Question;
use crate::observe::{AWAY, Event, EventKind, Fate, REFUSED_BY_REMOTE};

/// More recipients than this with one outcome are counted and not named, and no more causes are given.
const MOST_NAMED: usize = 3;
/// A step that comes later than this after its message is given its own time.
const PROMPT: u64 = 1000;

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Part {
    Text(String),
    Time { time: u64 },
    Client { client_id: Box<str> },
    Topic { topic: Box<str> },
}

#[derive(Debug, Serialize)]
pub(crate) struct Sentence {
    pub time: u64,
    pub parts: Vec<Part>,
}

impl Sentence {
    fn new(time: u64) -> Self {
        Self { time, parts: Vec::new() }
    }

    fn say(&mut self, text: impl AsRef<str>) -> &mut Self {
        match self.parts.last_mut() {
            Some(Part::Text(before)) => *before += text.as_ref(),
            _ => self.parts.push(Part::Text(text.as_ref().into())),
        }
        self
    }

    fn add(&mut self, part: Part) -> &mut Self {
        self.parts.push(part);
        self
    }

    fn client(&mut self, client_id: &str) -> &mut Self {
        self.add(Part::Client { client_id: client_id.into() })
    }

    fn topic(&mut self, topic: &str) -> &mut Self {
        self.add(Part::Topic { topic: topic.into() })
    }

    fn at(&mut self, time: u64) -> &mut Self {
        self.say(" at ").add(Part::Time { time })
    }

    fn because(&mut self, reason: Option<&str>) -> &mut Self {
        match reason {
            Some(reason) => self.say(format!(" ({reason})")),
            None => self,
        }
    }
}

pub(super) fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// All that bears on a question, each kind oldest first.
pub(super) struct Facts<'a> {
    pub question: &'a Question,
    pub events: &'a [ClientEvent],
    pub gaps: &'a [Event],
}

impl Facts<'_> {
    fn tell(&self, story: &Story) -> Sentence {
        let Story { message, recipients, more_recipients } = story;
        let mut it = Sentence::new(message.time);
        match (&message.from, message.will) {
            (Some(from), false) => it.say("received from ").client(from),
            (Some(from), true) => it.say("the will of ").client(from).say(" went out"),
            (None, _) => it.say("published by the broker"),
        };
        let retained = if message.retain { ", retained" } else { "" };
        let size = plural(message.bytes as usize, "byte");
        it.say(" on ").topic(&message.topic).say(format!(" (QoS {}, {size}{retained})", message.qos));
        if let Some(reason) = &message.reason {
            it.say(format!("; refused: {reason}"));
        } else if is_unheard(story) {
            self.tell_unheard(&mut it, message);
        } else if recipients.len() <= MOST_NAMED {
            if message.fate == Fate::NoSubscriber {
                it.say("; nobody was subscribed yet");
            }
            for recipient in recipients {
                self.tell_outcome(it.say("; "), &message.realm, recipient);
            }
        } else {
            let mut alike = BTreeMap::<_, Vec<_>>::new();
            for recipient in recipients {
                alike.entry((recipient.outcome, recipient.reason.as_deref())).or_default().push(recipient);
            }
            for ((outcome, reason), recipients) in alike {
                if recipients.len() > MOST_NAMED {
                    let reason = reason.map(|it| if outcome == Outcome::Dropped { why_dropped(it) } else { it.into() });
                    it.say(format!("; {} {}", verb(outcome), plural(recipients.len(), "client")))
                        .because(reason.as_deref());
                    continue;
                }
                for recipient in recipients {
                    self.tell_outcome(it.say("; "), &message.realm, recipient);
                }
            }
        }
        if *more_recipients {
            it.say("; it had more recipients, and --to ID shows any one");
        }
        it
    }

    fn tell_unheard(&self, it: &mut Sentence, message: &Received) {
        let (time, to) = (message.time, self.question.to.as_deref());
        let is_in_gap = self.gaps.iter().any(|gap| gap.time <= time + PROMPT && time <= gap.end());
        match to {
            _ if message.fate == Fate::NoSubscriber => it.say("; nobody was subscribed"),
            Some(to) if is_in_gap => it.say("; what became of it for ").client(to).say(" was not recorded"),
            Some(to) => it.say("; it has not gone to ").client(to),
            None if is_in_gap => it.say("; what became of it was not recorded"),
            None => it.say("; no subscriber took it"),
        };
        let bears = |event: &&ClientEvent| {
            event.realm == message.realm
                && to.is_none_or(|to| event.event.client_id.as_deref() == Some(to))
                && event.has_filter_for(&message.topic)
        };
        let (before, after) = self.events.split_at(self.events.partition_point(|it| it.event.time <= time));
        let mut named = Vec::new();
        for ClientEvent { event, .. } in before.iter().rev().chain(after).filter(bears) {
            let (client_id, is_before) = (event.client_id.as_deref().unwrap_or_default(), event.time <= time);
            if named.contains(&client_id) || named.len() == MOST_NAMED {
                continue;
            }
            let what = match (event.event, is_before, &event.reason) {
                (EventKind::Unsubscribed, true, Some(_)) => " had left",
                (EventKind::Unsubscribed, true, None) => " had unsubscribed",
                (EventKind::SubscriptionRefused, true, _) => " had been refused its subscription",
                (EventKind::Subscribed, false, _) => " subscribed only",
                _ => continue,
            };
            it.say("; ").client(client_id).say(what).at(event.time).because(event.reason.as_deref());
            named.push(client_id);
        }
    }

    fn tell_outcome(&self, it: &mut Sentence, realm: &str, recipient: &Recipient) {
        let Recipient { client_id, outcome, time, reason, group, .. } = recipient;
        it.say(verb(*outcome)).say(if *group { " the group " } else { " " }).client(client_id);
        if *time > it.time + PROMPT {
            it.at(*time);
        }
        match (outcome, reason.as_deref()) {
            (Outcome::Dropped, Some(AWAY)) if *group => it.say(" (no member was connected)"),
            (Outcome::Dropped, Some(reason)) => it.because(Some(&why_dropped(reason))),
            (Outcome::Denied, _) => it.say(" (no permission to read the topic)"),
            (Outcome::Sent, _) if recipient.progress.awaits_ack => it.say(", and not acknowledged"),
            (_, reason) => it.because(reason),
        };
        if recipient.is_open() || reason.as_deref() == Some(AWAY) {
            let is_own = |event: &&ClientEvent| {
                *event.realm == *realm
                    && event.event.client_id.as_deref() == Some(client_id)
                    && matches!(event.event.event, EventKind::Connected | EventKind::Disconnected)
            };
            let mut own = self.events.iter().filter(is_own).map(|it| &it.event);
            // What was sent is explained by the connection's end after it, and the rest by the one before.
            let (what, cause) = match outcome {
                Outcome::Sent => ("; it left", own.find(|it| it.time >= *time && it.event == EventKind::Disconnected)),
                _ => ("; it had left", own.rfind(|it| it.time <= *time)),
            };
            if let Some(cause) = cause.filter(|it| it.event == EventKind::Disconnected) {
                it.say(what).at(cause.time).because(cause.reason.as_deref());
            }
        }
    }

    /// The messages and the events of the question's time, in order.
    pub fn timeline(&self, stories: &[Story], restarts: &[Event]) -> Vec<Sentence> {
        // The recipients' own events are only there as causes.
        let Question { from, to, .. } = self.question;
        let is_shown = |it: &&ClientEvent| {
            [from, to].contains(&&it.event.client_id) && it.event.client_id.is_some()
                || stories.iter().any(|story| is_unheard(story) && it.has_filter_for(&story.message.topic))
        };
        let shown = Vec::from_iter(self.events.iter().filter(is_shown).map(|it| &it.event));
        let events = shown.iter().copied().chain(restarts).filter(|it| self.question.times().contains(it.time));
        // Within one millisecond, a client comes before its messages and goes after them.
        let has_gone = |it: &&Event| {
            matches!(
                it.event,
                EventKind::Disconnected | EventKind::Unsubscribed | EventKind::SessionEnded | EventKind::Stopped
            )
        };
        let mut sentences = Vec::from_iter(events.clone().filter(|it| !has_gone(it)).filter_map(tell_event));
        sentences.extend(stories.iter().map(|story| self.tell(story)));
        let is_told_already = |it: &Event| {
            let same = |other: &Event| other.time == it.time && other.client_id == it.client_id;
            it.event == EventKind::SessionEnded
                && events.clone().any(|other| other.event == EventKind::Disconnected && same(other))
        };
        sentences.extend(
            events.clone().filter(has_gone).filter(|it| !is_told_already(it)).chain(self.gaps).filter_map(tell_event),
        );
        sentences.sort_by_key(|it| it.time);
        sentences
    }
}

fn verb(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Acknowledged => "acknowledged by",
        Outcome::Sent => "sent to",
        Outcome::Queued => "queued for",
        Outcome::Dropped => "dropped for",
        Outcome::Expired => "expired for",
        Outcome::Denied => "denied to",
    }
}

/// The reasons that name a setting speak for themselves.
fn why_dropped(reason: &str) -> String {
    match reason {
        AWAY => "QoS 0 is not kept for a client that is away".into(),
        PASSED_ON => "it went back to its group".into(),
        RESTART => "it was last seen in a queue in memory, and then the broker was restarted".into(),
        REFUSED_BY_REMOTE => "the other end refused it".into(),
        _ if reason.starts_with("max_") => format!("its queue had reached {reason}"),
        _ => reason.replace('_', " "),
    }
}

fn tell_event(event: &Event) -> Option<Sentence> {
    let (mut it, reason) = (Sentence::new(event.time), event.reason.as_deref());
    let (client_id, filter) =
        (event.client_id.as_deref().unwrap_or_default(), event.filter.as_deref().unwrap_or_default());
    let user = event.user.as_ref().map(|user| format!(" as {user:?}")).unwrap_or_default();
    let origin = event.address.map(|address| format!(" from {address}{user}")).unwrap_or_default();
    let on_node = event.node.as_ref().map(|node| format!(" on the node {node:?}")).unwrap_or_default();
    match event.event {
        EventKind::Connected if event.resumed == Some(true) => {
            it.client(client_id).say(format!(" connected{origin}, and found its session"))
        }
        EventKind::Connected => it.client(client_id).say(format!(" connected{origin}")),
        EventKind::Refused => it.client(client_id).say(format!(" tried to connect{origin}, and was refused")),
        EventKind::Disconnected => it.client(client_id).say(" left"),
        EventKind::SessionEnded => it.say("the session of ").client(client_id).say(" ended"),
        EventKind::Subscribed => it.client(client_id).say(" subscribed to ").topic(filter),
        EventKind::SubscriptionRefused => it.client(client_id).say(" was refused a subscription to ").topic(filter),
        // It is a part of the session's end.
        EventKind::Unsubscribed if reason.is_some() => return None,
        EventKind::Unsubscribed => it.client(client_id).say(" unsubscribed from ").topic(filter),
        EventKind::Started => it.say(format!("the broker started{on_node}")),
        EventKind::Stopped => it.say(format!("the broker stopped{on_node}")),
        EventKind::Gap => {
            let missing = event.messages.map(|count| format!(", without {}", plural(count as usize, "message")));
            it.say(format!("a gap in the history{on_node} until "))
                .add(Part::Time { time: event.end() })
                .say(missing.unwrap_or_default())
        }
    }
    .because(reason);
    Some(it)
}
