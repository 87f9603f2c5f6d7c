//! What became of some messages for each of their recipients, from the steps that were recorded since.

use std::collections::HashMap;
use std::ops::ControlFlow;

use ahash::RandomState;
use serde::{Deserialize, Serialize};

use super::archive::{Archive, Block, DISORDER, Order, Selected, Texts};
use super::block::Owner;
use super::messages::{Received, shortened, timed};
use crate::message::{DropReason, Mark};
use crate::observe::{Event, EventKind, Record, Section, Span, Step};
use crate::packet::ReasonCode;

/// How many recipients are listed for one message, and for all together.
const MAX_RECIPIENTS: usize = 1000;
pub(super) const MAX_IN_ALL: usize = 100_000;
/// Two peers' clocks can differ by this much.
const SKEW: u64 = 2;
/// And two nodes' by this much, before a step on one is not found for a message on the other.
const NODE_SKEW: u64 = 60_000;

/// The reasons for a drop that only an answer gives.
pub(super) const PASSED_ON: &str = "passed_on";
pub(super) const RESTART: &str = "restart";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Acknowledged,
    Sent,
    Queued,
    Dropped,
    Expired,
    Denied,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Recipient {
    /// For a group, its filter.
    pub client_id: Box<str>,
    pub outcome: Outcome,
    /// When it came to that.
    pub time: u64,
    pub reason: Option<Box<str>>,
    pub group: bool,
    /// In a cluster, the node that recorded the outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Box<str>>,
    #[serde(skip)]
    pub(super) progress: Progress,
}

/// What the next step's effect depends on, and no answer shows.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub awaits_ack: bool,
    is_on_disk: bool,
    /// For a group: how often it joined the backlog, less how often it was dealt.
    waiting: i32,
}

/// A message whose steps are looked for, which another node may have recorded.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct MessageRef {
    pub(super) id: Mark,
    pub(super) time: u64,
    pub(super) retain: bool,
    pub(super) owner: Owner,
}

/// What one history has of a message's recipients.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct RecipientList {
    recipients: Vec<(Progress, Recipient)>,
    has_more: bool,
}

impl Recipient {
    /// The steps come from several peers, and so not in their order.
    fn take(&mut self, time: u64, step: Step<&str>) {
        let (has_ended, is_later) = (self.outcome > Outcome::Queued, time > self.time.saturating_add(SKEW));
        let was_passed_on = self.reason.as_deref() == Some(PASSED_ON) && time >= self.time;
        let (outcome, reason) = match step {
            Step::Queued { on_disk } => {
                self.progress.waiting = self.progress.waiting.saturating_add(1);
                self.progress.is_on_disk |= on_disk;
                if self.outcome == Outcome::Queued {
                    self.time = self.time.min(time);
                }
                return;
            }
            Step::Dealt => return self.progress.waiting = self.progress.waiting.saturating_sub(1),
            _ if self.outcome == Outcome::Acknowledged => return,
            Step::Sent { .. } if has_ended && !is_later && !was_passed_on => return,
            Step::Sent { packet_id } => {
                self.progress.awaits_ack = packet_id != 0;
                (Outcome::Sent, None)
            }
            _ if self.outcome == Outcome::Sent
                && (!self.progress.awaits_ack || time.saturating_add(SKEW) < self.time) =>
            {
                return;
            }
            Step::PassedOn => (Outcome::Dropped, Some(PASSED_ON)),
            Step::Denied => (Outcome::Denied, None),
            Step::Dropped(reason) if reason == DropReason::Forbidden.name() => (Outcome::Denied, None),
            Step::Dropped(reason) if reason == DropReason::Expired.name() => (Outcome::Expired, None),
            Step::Dropped(reason) => (Outcome::Dropped, Some(reason)),
        };
        (self.outcome, self.time, self.reason) = (outcome, time, reason.map(Box::from));
    }

    /// Takes what another node has recorded for the same recipient, as if its outcome were one more step.
    fn join(&mut self, other: Self) {
        let before = (self.outcome, self.time);
        let Progress { awaits_ack, is_on_disk, waiting } = other.progress;
        self.progress.waiting = self.progress.waiting.saturating_add(waiting);
        self.progress.is_on_disk |= is_on_disk;
        match other.outcome {
            Outcome::Queued if self.outcome == Outcome::Queued => self.time = self.time.min(other.time),
            Outcome::Queued => {}
            Outcome::Acknowledged => (self.outcome, self.time, self.reason) = (other.outcome, other.time, other.reason),
            Outcome::Sent => self.take(other.time, Step::Sent { packet_id: awaits_ack.into() }),
            Outcome::Dropped => self.take(other.time, Step::Dropped(other.reason.as_deref().unwrap_or_default())),
            Outcome::Expired => self.take(other.time, Step::Dropped(DropReason::Expired.name())),
            Outcome::Denied => self.take(other.time, Step::Denied),
        }
        if (self.outcome, self.time) != before {
            self.node = other.node;
        }
    }

    /// Whether a later record could change it.
    pub(super) fn is_open(&self) -> bool {
        (self.outcome == Outcome::Queued && !self.is_dealt())
            || (self.outcome == Outcome::Sent && self.progress.awaits_ack)
    }

    fn is_dealt(&self) -> bool {
        self.group && self.outcome == Outcome::Queued && self.progress.waiting <= 0
    }

    /// What waited in memory did not outlast a restart.
    pub(super) fn note_restarts(&mut self, restarts: &[Event]) {
        let ends_it = |it: &&Event| it.event == EventKind::Started && it.time > self.time && it.node == self.node;
        let restart = restarts.iter().find(ends_it).map(|it| it.time);
        if let Some(start) = restart.filter(|_| self.outcome == Outcome::Queued && !self.progress.is_on_disk) {
            (self.outcome, self.time, self.reason) = (Outcome::Dropped, start, Some(RESTART.into()));
        }
    }
}

/// A message, and what became of it for each recipient.
#[derive(Debug, Serialize)]
pub(crate) struct Story {
    #[serde(flatten)]
    pub message: Received,
    pub recipients: Vec<Recipient>,
    /// It had more than are listed.
    pub more_recipients: bool,
}

impl Story {
    /// From what each node has. `room` is how many recipients may still be listed in all.
    pub(super) fn join<'a>(
        message: Received,
        recipient_lists: impl Iterator<Item = (Option<&'a str>, RecipientList)>,
        room: &mut usize,
    ) -> Self {
        let (mut recipients, mut more_recipients) = (Vec::<Recipient>::new(), false);
        let mut places = HashMap::<Box<str>, usize, RandomState>::default();
        for (node, list) in recipient_lists {
            more_recipients |= list.has_more;
            let known = recipients.len();
            for (progress, recipient) in list.recipients {
                let recipient = Recipient { node: node.map(Box::from), progress, ..recipient };
                // Two long names of one node may have been shortened to the same.
                match places.get(&recipient.client_id).filter(|&&place| place < known) {
                    Some(&place) => recipients[place].join(recipient),
                    None if recipients.len() >= MAX_RECIPIENTS.min(*room) => more_recipients = true,
                    None => {
                        places.insert(recipient.client_id.clone(), recipients.len());
                        recipients.push(recipient);
                    }
                }
            }
        }
        *room -= recipients.len();
        recipients.retain(|recipient| !recipient.is_dealt());
        Self { message, recipients, more_recipients }
    }
}

/// A [`RecipientList`] while it is searched for.
struct Followed {
    message: MessageRef,
    recipients: Vec<Recipient>,
    more_recipients: bool,
}

/// A recipient of a message, by their places.
type Key = (usize, usize);

/// The deliveries that await an acknowledgement, by client and packet identifier.
type Unacknowledged = HashMap<Box<str>, HashMap<u16, Key>, RandomState>;

struct Search<'a> {
    stories: Vec<Followed>,
    only: Option<&'a str>,
    by_mark: HashMap<Mark, usize, RandomState>,
    recipients: HashMap<(usize, Box<str>), usize, RandomState>,
    unacknowledged: HashMap<Owner, Unacknowledged>,
    /// Whether nothing is open, unless that has to be worked out again.
    is_settled: Option<bool>,
}

/// `messages` are in the order of their marks. With `only`, other recipients are left out.
///
/// Where the history `is_partial`, another node may have a step that is still open, so it is read to its end.
pub(super) fn follow(
    archive: &mut Archive,
    messages: &[MessageRef],
    only: Option<&str>,
    is_partial: bool,
) -> Vec<RecipientList> {
    let mut times = Span::EMPTY;
    for message in messages {
        times.add(message.time);
    }
    let by_mark = messages.iter().map(|it| it.id).zip(0..).collect();
    let stories =
        messages.iter().map(|&message| Followed { message, recipients: Vec::new(), more_recipients: false }).collect();
    let (recipients, unacknowledged, is_settled) = Default::default();
    let mut search = Search { stories, only, by_mark, recipients, unacknowledged, is_settled };
    if times != Span::EMPTY {
        archive.scan(
            Span { first: times.first.saturating_sub(if is_partial { NODE_SKEW } else { SKEW }), last: u64::MAX },
            Order::OldestFirst,
            |archive, block| {
                if !is_partial && block.header.times.first > times.last.saturating_add(DISORDER) && search.is_settled()
                {
                    return ControlFlow::Break(());
                }
                search.read(archive, block);
                ControlFlow::Continue(())
            },
        );
    }
    let with_progress = |it: Recipient| (it.progress, it);
    let list = |it: Followed| RecipientList {
        recipients: it.recipients.into_iter().map(with_progress).collect(),
        has_more: it.more_recipients,
    };
    search.stories.into_iter().map(list).collect()
}

impl Search<'_> {
    /// A retained message can be sent to a new subscriber at any time.
    fn is_settled(&mut self) -> bool {
        let is_open = |story: &Followed| story.message.retain || story.recipients.iter().any(Recipient::is_open);
        *self.is_settled.get_or_insert_with(|| !self.stories.iter().any(is_open))
    }

    fn read(&mut self, archive: &mut Archive, block: &Block) {
        let (owner, Span { first, last }) = (block.header.owner, block.header.delivered);
        let from = self.stories.partition_point(|it| it.message.id.number() < first);
        let mut in_span = self.stories[from..].iter().take_while(|it| it.message.id.number() <= last);
        let has_steps = in_span.any(|it| it.message.owner == owner);
        let awaited = self.unacknowledged.get(&owner).filter(|clients| !clients.is_empty());
        if !has_steps && awaited.is_none() {
            return;
        }
        let names = archive.section(block, Section::Names);
        let names = Texts::of(&names);
        let is_awaited =
            |name: &[u8]| awaited.is_some_and(|all| str::from_utf8(name).is_ok_and(|it| all.contains_key(it)));
        let mut awaited = names.select(is_awaited);
        let listed = names.select(|name| has_steps && self.only.is_none_or(|only| only.as_bytes() == name));
        if awaited.is_empty() && listed.is_empty() {
            return;
        }
        for (time, record) in timed(&archive.section(block, Section::Records)) {
            match record {
                Record::Delivery { mark, to, is_group, step } => {
                    if let (Step::Sent { packet_id }, true) = (step, awaited.has(to)) {
                        self.end_wait(owner, (&names, &mut awaited, to), packet_id);
                    }
                    if let Some(&story) = self.by_mark.get(&mark).filter(|_| listed.has(to))
                        && let Some((name, step)) = names.get(to).zip(with_text(step, &names))
                        && self.take_step(story, (name, is_group), time, step)
                    {
                        awaited.set(to, true);
                    }
                }
                Record::Ack { from, packet_id, code } if awaited.has(from) => {
                    if let Some((story, place)) = self.end_wait(owner, (&names, &mut awaited, from), packet_id) {
                        let (it, code) = (&mut self.stories[story].recipients[place], ReasonCode::from(code));
                        (it.outcome, it.time) = (Outcome::Acknowledged, time);
                        it.reason = code.is_failure().then(|| code.to_string().into());
                        self.is_settled = None;
                    }
                }
                _ => {}
            }
        }
    }

    /// Says whether an acknowledgement is now awaited.
    fn take_step(&mut self, index: usize, (name, group): (&str, bool), time: u64, step: Step<&str>) -> bool {
        let (story, key) = (&mut self.stories[index], (index, Box::<str>::from(name)));
        let place = match self.recipients.get(&key) {
            Some(&place) => place,
            None if story.recipients.len() >= MAX_RECIPIENTS || self.recipients.len() >= MAX_IN_ALL => {
                story.more_recipients = true;
                return false;
            }
            None => {
                let (client_id, outcome) = (shortened(name), Outcome::Queued);
                let (reason, node, progress) = Default::default();
                story.recipients.push(Recipient { client_id, outcome, time, reason, group, node, progress });
                *self.recipients.entry(key).or_insert(story.recipients.len() - 1)
            }
        };
        story.recipients[place].take(time, step);
        self.is_settled = None;
        let Step::Sent { packet_id: packet_id @ 1.. } = step else { return false };
        let clients = self.unacknowledged.entry(story.message.owner).or_default();
        clients.entry(name.into()).or_default().insert(packet_id, (index, place));
        true
    }

    /// The packet identifier has been acknowledged, or is used again.
    fn end_wait(
        &mut self,
        owner: Owner,
        (names, awaited, client): (&Texts<'_>, &mut Selected, u32),
        id: u16,
    ) -> Option<Key> {
        let (clients, name) = (self.unacknowledged.get_mut(&owner)?, names.get(client)?);
        let key = clients.get_mut(name)?.remove(&id)?;
        if clients[name].is_empty() {
            clients.remove(name);
            awaited.set(client, false);
        }
        Some(key)
    }
}

fn with_text<'a>(step: Step<u32>, names: &Texts<'a>) -> Option<Step<&'a str>> {
    let reason = if let Step::Dropped(reason) = step { names.get(reason)? } else { "" };
    Some(step.map(|_| reason))
}
