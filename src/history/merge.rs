//! Joins the parts of a past, one from each node of a cluster, in the order of their times. Nothing here does I/O.

use std::collections::VecDeque;

use super::replay::{CHUNK_BYTES, PendingGaps};
use crate::message::{Content, Mark, Message};
use crate::observe::{Chunk, Event, Recalled};
use crate::packet::{Properties, QoS};
use crate::realm::RealmId;
use crate::varint::{Put, take_bytes, take_number};

/// An item's kind, between nodes. Only a part that has its end is whole.
const END: u8 = 0;
const NOTICE: u8 = 1;
const MESSAGE: u8 = 2;

/// Adds an item of a part, or with `None` its end, to what goes to another node.
pub(crate) fn encode_item(item: Option<&Recalled>, out: &mut Vec<u8>) {
    let mut bytes = Vec::new();
    match item {
        None => bytes.number(END),
        Some(Recalled::Notice(json)) => bytes.number(NOTICE).bytes(json),
        Some(Recalled::Message((time, mark), message)) => {
            let Content { qos, retain, topic, properties, payload, .. } = message.content();
            let head = bytes.number(MESSAGE).number(*time).number(mark.number()).number(qos as u8).number(retain);
            head.bytes(topic).bytes(properties.listed()).bytes(payload)
        }
    };
    out.bytes(bytes);
}

fn decode_item(mut bytes: &[u8], realm: RealmId) -> Option<Recalled> {
    let rest = &mut bytes;
    match take_number(rest)? {
        NOTICE => Some(Recalled::Notice(str::from_utf8(take_bytes(rest)?).ok()?.into())),
        MESSAGE => {
            let place = (take_number(rest)?, Mark::from_number(take_number(rest)?)?);
            let (qos, retain) = (QoS::from_level(take_number(rest)?)?, take_number::<u8>(rest)? != 0);
            let (topic, properties) = (str::from_utf8(take_bytes(rest)?).ok()?, take_bytes(rest)?);
            let plain = Content::plain(realm, topic, take_bytes(rest)?);
            let content = Content { qos, retain, properties: Properties::from_encoded(properties), ..plain };
            Some(Recalled::Message(place, Message::new(&content)))
        }
        _ => None,
    }
}

#[derive(Default)]
struct Part {
    items: VecDeque<Recalled>,
    /// The start of an item.
    unfinished: Vec<u8>,
    has_ended: bool,
    /// Of the last message that has come.
    reached: u64,
}

pub(crate) struct ReplayMerger {
    realm: RealmId,
    since: u64,
    parts: Vec<Part>,
    pending_gaps: PendingGaps,
    chunk: Vec<Recalled>,
    chunk_bytes: usize,
}

impl ReplayMerger {
    pub(crate) fn new(realm: RealmId, since: u64, parts: usize) -> Self {
        let parts = (0..parts).map(|_| Part { reached: since, ..Part::default() }).collect();
        Self { realm, since, parts, pending_gaps: PendingGaps::default(), chunk: Vec::new(), chunk_bytes: 0 }
    }

    /// The next chunk, or the part that has to be given more first.
    pub(crate) fn poll(&mut self) -> Result<Chunk, usize> {
        let mut is_last = false;
        while self.chunk_bytes < CHUNK_BYTES && !is_last {
            if let Some(empty) = self.parts.iter().position(|part| part.items.is_empty() && !part.has_ended) {
                return Err(empty);
            }
            let place = |part: &&mut Part| match part.items[0] {
                Recalled::Message(place, _) => Some(place),
                Recalled::Notice(_) => None,
            };
            let first = self.parts.iter_mut().filter(|part| !part.items.is_empty()).min_by_key(place);
            match first.and_then(|part| part.items.pop_front()) {
                Some(Recalled::Message(place, message)) => {
                    self.chunk_bytes += message.size();
                    self.chunk.push(Recalled::Message(place, self.pending_gaps.mention(place.0, message)));
                }
                Some(notice) => self.chunk.push(notice),
                None => is_last = true,
            }
        }
        self.chunk_bytes = 0;
        Ok(Chunk { items: std::mem::take(&mut self.chunk), is_last })
    }

    /// `None` ends the part.
    pub(crate) fn add_item(&mut self, part: usize, item: Option<Recalled>) {
        let part = &mut self.parts[part];
        if let Some(Recalled::Message((time, _), _)) = item {
            part.reached = time;
        }
        part.has_ended |= item.is_none();
        part.items.extend(item);
    }

    /// Takes the next bytes of another node's part. An item of a kind that this release lacks is passed over.
    pub(crate) fn add_bytes(&mut self, part: usize, bytes: &[u8]) {
        let mut all = std::mem::take(&mut self.parts[part].unfinished);
        all.extend_from_slice(bytes);
        let (mut rest, mut taken) = (&all[..], 0);
        while let Some(item) = take_bytes(&mut rest) {
            taken = all.len() - rest.len();
            if item == [END] {
                self.add_item(part, None);
            } else if let Some(item) = decode_item(item, self.realm) {
                self.add_item(part, Some(item));
            }
        }
        all.drain(..taken);
        self.parts[part].unfinished = all;
    }

    /// The rest of this part will not come.
    pub(crate) fn break_off(&mut self, part: usize, now: u64, reason: String) {
        self.parts[part].has_ended = true;
        self.chunk.push(self.pending_gaps.add(Event::gap(self.parts[part].reached, now, None, reason)));
    }

    /// Something from the start of the past `until` then is in no part.
    pub(crate) fn note_missing(&mut self, until: u64, reason: String) {
        self.chunk.push(self.pending_gaps.add(Event::gap(self.since, until, None, reason)));
    }
}
