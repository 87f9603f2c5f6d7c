//! Reads the past for `$history` subscriptions, a chunk at a time and in the order of the marks.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Weak;

use super::archive::{Archive, Block, Position, Texts};
use super::block::Owner;
use super::question::matches_bytes;
use crate::message::{Content, Mark, Message};
use crate::observe::{
    Arrival, Chunk, Event, EventKind, Past, Recalled, Record, Records, Section, Span, Tap, gap_notice,
};
use crate::packet::{Properties, Property};

pub(super) const CHUNK_BYTES: usize = 256 << 10;
/// The most blocks that are read for one chunk, so that a rare topic does not keep other replays waiting.
const BLOCKS_PER_CHUNK: usize = 256;
/// How many blocks are put in order at a time. One that comes later than that is still sent, out of its turn.
const LOOKAHEAD: usize = 512;
/// With more replays than this, a block that is half sent is read again and not kept in memory.
const MAX_CACHING_REPLAYS: usize = 8;

/// All that are under way.
#[derive(Default)]
pub(crate) struct Replays(Vec<(Weak<Past>, Option<Replay>)>);

impl Replays {
    /// Gives a chunk to each that has asked for one, and says whether any had.
    pub(super) fn serve(&mut self, tap: &Tap, open: impl Fn(&Past) -> (Archive, Option<Owner>, u64)) -> bool {
        self.0.extend(std::iter::from_fn(|| tap.poll_replay()).map(|past| (past, None)));
        let (are_few, mut was_asked) = (self.0.len() <= MAX_CACHING_REPLAYS, false);
        self.0.retain_mut(|(past, replay)| {
            let Some(past) = past.upgrade() else { return false };
            if !past.take_request() {
                return true;
            }
            was_asked = true;
            let chunk = replay.get_or_insert_with(|| Replay::new(&past, open(&past))).read(&past, are_few);
            let goes_on = !chunk.is_last;
            past.give(chunk);
            goes_on
        });
        was_asked
    }
}

struct Replay {
    archive: Archive,
    /// `None` if the realm has been deleted.
    owner: Option<Owner>,
    times: Span,
    /// `None` at the end.
    position: Option<Position>,
    blocks: BinaryHeap<Reverse<Box<PendingBlock>>>,
    /// Those that the subscriber has been told of, and those that the next message is to mention.
    told: Vec<Event>,
    pending_gaps: PendingGaps,
}

struct PendingBlock {
    /// No message with a lower mark is left in it.
    next_mark: u64,
    block: Block,
    messages: Option<VecDeque<LoadedMessage>>,
}

struct LoadedMessage {
    mark: Mark,
    time: u64,
    message: Message,
}

/// The gaps that no message has mentioned yet.
#[derive(Default)]
pub(super) struct PendingGaps(Vec<Event>);

impl PendingGaps {
    /// Gives the notice about it.
    pub fn add(&mut self, gap: Event) -> Recalled {
        let notice = gap_notice(Span::of(&gap), gap.reason.as_deref());
        self.0.push(gap);
        Recalled::Notice(notice)
    }

    /// The first message behind the start of a gap says so.
    pub fn mention(&mut self, time: u64, message: Message) -> Message {
        let mut gap = None;
        for passed in self.0.extract_if(.., |gap| gap.time < time) {
            Event::widen(&mut gap, passed);
        }
        let Some(gap) = gap else { return message };
        let (content, span, mut buffer) = (message.content(), format!("{}-{}", gap.time, gap.end()), Vec::new());
        let properties =
            Properties::collect(&mut buffer, content.properties.iter().chain([Property::User("gap", &span)]));
        Message::new(&Content { properties, ..content })
    }
}

impl Replay {
    fn new(past: &Past, (archive, owner, now): (Archive, Option<Owner>, u64)) -> Self {
        let times = Span { first: past.wanted.since.max(archive.oldest), last: now };
        let position = owner.map(|_| archive.start(times.first));
        Self {
            archive,
            owner,
            times,
            position,
            blocks: BinaryHeap::new(),
            told: Vec::new(),
            pending_gaps: PendingGaps::default(),
        }
    }

    fn look_ahead(&mut self) {
        while self.blocks.len() < 2 * LOOKAHEAD
            && let Some(position) = &mut self.position
        {
            match self.archive.next(position) {
                None => self.position = None,
                Some(block) if block.header.times.last < self.times.first => {}
                Some(block) if block.header.owner == Owner::Broker => {
                    for gap in self.archive.events(&block).into_iter().filter(|it| it.event == EventKind::Gap) {
                        self.archive.note_gap(gap);
                    }
                }
                Some(block) if Some(block.header.owner) == self.owner && block.header.has(Section::Topics) => {
                    self.blocks.push(Reverse(Box::new(PendingBlock {
                        next_mark: block.header.marks.first,
                        block,
                        messages: None,
                    })));
                }
                Some(_) => {}
            }
        }
    }

    fn read(&mut self, past: &Past, keeps_blocks: bool) -> Chunk {
        let (mut items, mut bytes, mut loaded) = (Vec::new(), 0, 0);
        while bytes < CHUNK_BYTES && (loaded < BLOCKS_PER_CHUNK || self.has_message_ready()) {
            if self.blocks.len() < LOOKAHEAD {
                self.look_ahead();
            }
            let Some(Reverse(mut pending)) = self.blocks.pop() else { break };
            match pending.messages.as_mut().and_then(VecDeque::pop_front) {
                Some(kept) => {
                    self.tell_gaps(&mut items);
                    bytes += kept.message.size();
                    items.push(Recalled::Message(
                        (kept.time, kept.mark),
                        self.pending_gaps.mention(kept.time, kept.message),
                    ));
                }
                None => {
                    pending.messages = Some(self.load(past, &pending));
                    loaded += 1;
                }
            }
            if let Some(next) = pending.messages.as_ref().and_then(VecDeque::front) {
                pending.next_mark = next.mark.number();
                self.blocks.push(Reverse(pending));
            }
        }
        self.tell_gaps(&mut items);
        self.archive.rest();
        if !keeps_blocks {
            let unloaded =
                |Reverse(it): Reverse<Box<PendingBlock>>| Reverse(Box::new(PendingBlock { messages: None, ..*it }));
            self.blocks = std::mem::take(&mut self.blocks).into_iter().map(unloaded).collect();
        }
        Chunk { items, is_last: self.blocks.is_empty() && self.position.is_none() }
    }

    fn has_message_ready(&self) -> bool {
        self.blocks.peek().is_some_and(|it| it.0.messages.is_some())
    }

    fn tell_gaps(&mut self, items: &mut Vec<Recalled>) {
        while let Some(gap) = self.archive.gaps.pop() {
            if Span::of(&gap).overlaps(self.times) && !self.told.contains(&gap) {
                self.told = vec![gap.clone()];
                items.push(self.pending_gaps.add(gap));
            }
        }
    }

    fn load(&mut self, past: &Past, PendingBlock { next_mark, block, .. }: &PendingBlock) -> VecDeque<LoadedMessage> {
        let topics = self.archive.section(block, Section::Topics);
        let (topics, mut kept) = (Texts::of(&topics), VecDeque::new());
        let wanted = topics.select(|topic| matches_bytes(&past.wanted.pattern, topic));
        if wanted.is_empty() {
            return kept;
        }
        let [names, records, bodies] =
            [Section::Names, Section::Records, Section::Bodies].map(|it| self.archive.section(block, it));
        let own =
            Texts::of(&names).select(|name| past.wanted.not_from.as_deref().is_some_and(|id| id.as_bytes() == name));
        let (mut bodies, mut time, mut digits, mut buffer) = (&bodies[..], 0, String::new(), Vec::new());
        for record in Records::new(&records) {
            let it = match record {
                Record::Message(it) => it,
                Record::Time(now) => {
                    (time, digits) = (now, now.to_string());
                    continue;
                }
                _ => continue,
            };
            let is_wanted = wanted.has(it.topic)
                && !own.has(it.from)
                && it.mark.number() >= *next_mark
                && time >= self.times.first
                && past.cuts.come_after(it.mark)
                && !matches!(it.arrival, Arrival::Refused(_));
            if it.property_bytes.is_none() {
                if is_wanted {
                    let Span { first, last } = block.header.times;
                    self.archive.note_gap(Event::gap(first, last, None, "history.payloads was off"));
                }
                continue;
            }
            let Some((properties, payload)) = it.take_body(&mut bodies) else { break };
            if let Some(topic) = topics.get(it.topic).filter(|topic| is_wanted && topic.len() <= u16::MAX.into()) {
                // It is asked for as the past, so it does not expire.
                let lasting =
                    Properties::from_encoded(properties).iter().filter(|it| !matches!(it, Property::MessageExpiry(_)));
                let properties = Properties::collect(&mut buffer, lasting.chain([Property::User("time", &digits)]));
                let content = Content {
                    qos: it.qos,
                    retain: it.retain,
                    properties,
                    ..Content::plain(past.realm.id, topic, payload)
                };
                kept.push_back(LoadedMessage { mark: it.mark, time, message: Message::new(&content) });
            }
        }
        kept
    }
}

impl Ord for PendingBlock {
    fn cmp(&self, other: &Self) -> Ordering {
        self.next_mark.cmp(&other.next_mark)
    }
}

impl PartialOrd for PendingBlock {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for PendingBlock {
    fn eq(&self, other: &Self) -> bool {
        self.next_mark == other.next_mark
    }
}

impl Eq for PendingBlock {}
