//! The records about messages, and their bytes. A text is a `&str` when it is written, and a place in the batch's
//! dictionary when it is read.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::message::{ClientKey, GroupName, Mark};
use crate::packet::QoS;
use crate::realm::Realm;
use crate::varint::{Put, take_number};

/// The reasons for a drop that no counter has. A QoS 0 message is not kept for a client that is away.
pub(crate) const AWAY: &str = "away";
/// The other end of a bridge or a webhook would not take it.
pub(crate) const REFUSED_BY_REMOTE: &str = "refused_by_remote";

/// A publisher or a recipient.
#[derive(Clone, Copy)]
pub(crate) struct Who<'a> {
    pub realm: &'a Arc<Realm>,
    /// [`ClientKey::NOBODY`] for a group and for the broker.
    pub key: ClientKey,
    /// A client id, or a group's filter. The broker's is empty.
    pub name: &'a str,
}

impl<'a> Who<'a> {
    pub(crate) fn group(group: &'a GroupName) -> Self {
        Self { realm: &group.realm, key: ClientKey::NOBODY, name: &group.filter }
    }

    pub(super) fn is_client(self) -> bool {
        self.key != ClientKey::NOBODY
    }
}

/// What the entrance made of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival<Text> {
    Routed,
    NoSubscriber,
    Refused(Text),
}

/// The same in the words of the HTTP API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fate {
    Routed,
    NoSubscriber,
    Refused,
}

impl<Text> Arrival<Text> {
    pub(crate) fn fate(&self) -> Fate {
        match self {
            Self::Routed => Fate::Routed,
            Self::NoSubscriber => Fate::NoSubscriber,
            Self::Refused(_) => Fate::Refused,
        }
    }
}

/// One step of one recipient's copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step<Text> {
    Queued {
        on_disk: bool,
    },
    /// The identifier is 0 at QoS 0.
    Sent {
        packet_id: u16,
    },
    /// From a group's backlog to one of its members.
    Dealt,
    /// From a member back to its group.
    PassedOn,
    Denied,
    Dropped(Text),
}

impl<Text> Step<Text> {
    #[inline(always)]
    pub(crate) fn map<Other>(self, convert: impl FnOnce(Text) -> Other) -> Step<Other> {
        match self {
            Self::Queued { on_disk } => Step::Queued { on_disk },
            Self::Sent { packet_id } => Step::Sent { packet_id },
            Self::Dealt => Step::Dealt,
            Self::PassedOn => Step::PassedOn,
            Self::Denied => Step::Denied,
            Self::Dropped(reason) => Step::Dropped(convert(reason)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MessageRecord {
    pub mark: Mark,
    pub from: u32,
    pub topic: u32,
    pub qos: QoS,
    pub retain: bool,
    pub is_will: bool,
    pub arrival: Arrival<u32>,
    pub payload_bytes: u32,
    /// With this, its properties and its payload are next among the bodies.
    pub property_bytes: Option<u32>,
}

impl MessageRecord {
    /// Splits its properties and its payload off the front of a block's remaining bodies.
    pub(crate) fn take_body<'a>(&self, bodies: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        bodies.split_off(..self.property_bytes? as usize).zip(bodies.split_off(..self.payload_bytes as usize))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Record {
    /// Of the records that follow.
    Time(u64),
    Message(MessageRecord),
    Delivery {
        mark: Mark,
        to: u32,
        is_group: bool,
        step: Step<u32>,
    },
    /// The PUBACK or PUBREC for what that client was last sent with this identifier.
    Ack {
        from: u32,
        packet_id: u16,
        code: u8,
    },
}

/// A message's first byte has the top bit, and then the fate in two bits, these three, and the QoS.
const MESSAGE: u8 = 0x80;
const WILL: u8 = 0x10;
const RETAIN: u8 = 0x08;
const HAS_BODY: u8 = 0x04;
/// Any other record's first byte is its kind, and for a delivery this.
const TO_GROUP: u8 = 0x10;

fn flag(is_set: bool, bit: u8) -> u8 {
    if is_set { bit } else { 0 }
}

impl Record {
    /// A mark is written as its distance from the `last` one, with the sign in the lowest bit.
    #[inline(always)]
    pub(super) fn encode(self, out: &mut Vec<u8>, last: &mut u64) {
        let mut distance = |mark: Mark| {
            let distance = mark.number().wrapping_sub(std::mem::replace(last, mark.number())) as i64;
            (distance << 1 ^ distance >> 63) as u64
        };
        match self {
            Self::Time(time) => _ = out.number(0_u8).number(time),
            Self::Ack { from, packet_id, code } => _ = out.number(1_u8).number(from).number(packet_id).number(code),
            Self::Delivery { mark, to, is_group, step } => {
                let (kind, more) = match step {
                    Step::Queued { on_disk } => (2 + u8::from(on_disk), None),
                    Step::Sent { packet_id } => (4, Some(packet_id.into())),
                    Step::Dealt => (5, None),
                    Step::PassedOn => (6, None),
                    Step::Denied => (7, None),
                    Step::Dropped(reason) => (8, Some(reason)),
                };
                out.push(kind | flag(is_group, TO_GROUP));
                out.number(distance(mark)).number(to);
                if let Some(more) = more {
                    out.number(more);
                }
            }
            Self::Message(it) => {
                let (fate, reason) = match it.arrival {
                    Arrival::Routed => (0, None),
                    Arrival::NoSubscriber => (1, None),
                    Arrival::Refused(reason) => (2, Some(reason)),
                };
                let flags =
                    flag(it.is_will, WILL) | flag(it.retain, RETAIN) | flag(it.property_bytes.is_some(), HAS_BODY);
                out.push(MESSAGE | fate << 5 | flags | it.qos as u8);
                out.number(distance(it.mark)).number(it.from).number(it.topic).number(it.payload_bytes);
                for more in [it.property_bytes, reason].into_iter().flatten() {
                    out.number(more);
                }
            }
        }
    }
}

/// The records in a batch's section, as far as they can be read.
pub(crate) struct Records<'a> {
    rest: &'a [u8],
    last_mark: u64,
}

impl<'a> Records<'a> {
    pub(crate) fn new(section: &'a [u8]) -> Self {
        Self { rest: section, last_mark: 0 }
    }

    #[inline(always)]
    fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        take_number(&mut self.rest)
    }

    #[inline(always)]
    fn mark(&mut self) -> Option<Mark> {
        let distance: u64 = self.number()?;
        self.last_mark = self.last_mark.wrapping_add(distance >> 1 ^ (distance & 1).wrapping_neg());
        Mark::from_number(self.last_mark)
    }

    #[inline(always)]
    fn message(&mut self, first: u8) -> Option<MessageRecord> {
        let (mark, from, topic, payload_bytes) = (self.mark()?, self.number()?, self.number()?, self.number()?);
        let property_bytes = if first & HAS_BODY != 0 { Some(self.number()?) } else { None };
        let arrival = match first >> 5 & 3 {
            0 => Arrival::Routed,
            1 => Arrival::NoSubscriber,
            _ => Arrival::Refused(self.number()?),
        };
        let (qos, retain, is_will) = (QoS::from_level(first & 3)?, first & RETAIN != 0, first & WILL != 0);
        Some(MessageRecord { mark, from, topic, qos, retain, is_will, arrival, payload_bytes, property_bytes })
    }
}

impl Iterator for Records<'_> {
    type Item = Record;

    #[inline(always)]
    fn next(&mut self) -> Option<Record> {
        Some(match *self.rest.split_off_first()? {
            0 => Record::Time(self.number()?),
            1 => Record::Ack { from: self.number()?, packet_id: self.number()?, code: self.number()? },
            first @ MESSAGE.. => Record::Message(self.message(first)?),
            first => {
                let (mark, to) = (self.mark()?, self.number()?);
                let step = match first & !TO_GROUP {
                    kind @ (2 | 3) => Step::Queued { on_disk: kind == 3 },
                    4 => Step::Sent { packet_id: self.number()? },
                    5 => Step::Dealt,
                    6 => Step::PassedOn,
                    7 => Step::Denied,
                    8 => Step::Dropped(self.number()?),
                    _ => return None,
                };
                Record::Delivery { mark, to, is_group: first & TO_GROUP != 0, step }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_record_is_read_back_whichever_way_the_marks_go() {
        let mark = |tick| Mark::new(tick, true, 3).unwrap();
        let message = MessageRecord {
            mark: mark(1 << 54),
            from: 300,
            topic: 0,
            qos: QoS::ExactlyOnce,
            retain: true,
            is_will: false,
            arrival: Arrival::Routed,
            payload_bytes: u32::MAX,
            property_bytes: Some(0),
        };
        let refused = MessageRecord { arrival: Arrival::Refused(9), property_bytes: None, is_will: true, ..message };
        let steps = [Step::Queued { on_disk: true }, Step::Sent { packet_id: 65_535 }, Step::Dealt, Step::PassedOn];
        let steps = steps.into_iter().chain([Step::Queued { on_disk: false }, Step::Denied, Step::Dropped(4)]);
        let mut records = vec![Record::Time(u64::MAX), Record::Message(message), Record::Message(refused)];
        records.extend(steps.zip(1..).map(|(step, n)| Record::Delivery {
            mark: mark(n * 5 % 7 + 1),
            to: 1,
            is_group: n == 3,
            step,
        }));
        records.push(Record::Ack { from: 1, packet_id: 2, code: 0x80 });
        let (mut bytes, mut last) = (Vec::new(), 0);

        for record in &records {
            record.encode(&mut bytes, &mut last);
        }

        assert_eq!(Vec::from_iter(Records::new(&bytes)), records);
    }
}
