//! What the broker writes on a message for its own use.
//!
//! The note travels among the message's properties, so it is queued and stored with no further help, and it never
//! reaches a packet. It is a byte that says which parts it has, and then those parts in the order of [`Note`].

use std::fmt;
use std::num::NonZeroU64;

use crate::packet::Properties;
use crate::varint::take_array;

/// A note is shorter than 64 KiB, and a client id can fill that alone.
const LONGEST_CLIENT_ID: usize = 65_000;

const HAS_MARK: u8 = 1;
const HAS_SAMPLE: u8 = 2;
const HAS_STAMP: u8 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Note<'a> {
    pub mark: Option<Mark>,
    pub sample: Option<Sample>,
    pub stamp: Option<Stamp<'a>>,
}

/// Names a message that is recorded or traced. Marks rise with the time of receipt, across shards and restarts.
///
/// From the top: a tick, a bit that says whether the history has the message, and eight bits that tell it from the
/// marks of other shards and nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Mark(pub NonZeroU64);

/// When a message that is sampled for its latency was received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sample {
    /// Tells one start of the broker from another, since the steady clock begins anew.
    pub start: u32,
    pub received_micros: u64,
}

/// Who published a message that a webhook wants, and an id for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp<'a> {
    pub id: MessageId,
    /// Empty for the broker's own messages.
    pub client_id: &'a str,
}

/// A version 7 UUID (RFC 9562): the time in milliseconds, and 74 random bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MessageId(u128);

impl<'a> Note<'a> {
    #[inline]
    pub(crate) fn of(properties: Properties<'a>) -> Self {
        properties.note().and_then(Self::decode).unwrap_or_default()
    }

    #[inline]
    fn decode(mut rest: &'a [u8]) -> Option<Self> {
        let ([parts], mut note) = (take_array(&mut rest)?, Self::default());
        if parts & HAS_MARK != 0 {
            note.mark = Mark::from_number(u64::from_be_bytes(take_array(&mut rest)?));
        }
        if parts & HAS_SAMPLE != 0 {
            let (start, received_micros) =
                (u32::from_be_bytes(take_array(&mut rest)?), u64::from_be_bytes(take_array(&mut rest)?));
            note.sample = Some(Sample { start, received_micros });
        }
        if parts & HAS_STAMP != 0 {
            let id = MessageId(u128::from_be_bytes(take_array(&mut rest)?));
            note.stamp = Some(Stamp { id, client_id: str::from_utf8(rest).ok()? });
        }
        Some(note)
    }

    /// Encodes `properties` with this note into `buffer`, replacing what that held.
    #[inline]
    pub(crate) fn put_on<'b>(self, properties: Properties<'_>, buffer: &'b mut Vec<u8>) -> Properties<'b> {
        properties.with_note(buffer, |out| {
            let flag = |is_there: bool, bit: u8| if is_there { bit } else { 0 };
            let Self { mark, sample, stamp } = self;
            out.push(
                flag(mark.is_some(), HAS_MARK) | flag(sample.is_some(), HAS_SAMPLE) | flag(stamp.is_some(), HAS_STAMP),
            );
            if let Some(mark) = mark {
                out.extend_from_slice(&mark.number().to_be_bytes());
            }
            if let Some(Sample { start, received_micros }) = sample {
                out.extend_from_slice(&start.to_be_bytes());
                out.extend_from_slice(&received_micros.to_be_bytes());
            }
            if let Some(Stamp { id, client_id }) = stamp {
                out.extend_from_slice(&id.0.to_be_bytes());
                out.extend_from_slice(&client_id.as_bytes()[..client_id.floor_char_boundary(LONGEST_CLIENT_ID)]);
            }
        })
    }
}

impl Mark {
    /// More than a shard can take messages.
    pub(crate) const TICKS_PER_MICROSECOND: u64 = 8;
    const RECORDED: u64 = 1 << 8;

    /// `tick` is above 0.
    #[inline]
    pub(crate) fn new(tick: u64, is_recorded: bool, lane: u8) -> Option<Self> {
        Self::from_number(tick << 9 | if is_recorded { Self::RECORDED } else { 0 } | u64::from(lane))
    }

    #[inline]
    pub(crate) fn of(properties: Properties<'_>) -> Option<Self> {
        let (&parts, rest) = properties.note()?.split_first()?;
        Self::from_number(u64::from_be_bytes(*rest.first_chunk().filter(|_| parts & HAS_MARK != 0)?))
    }

    #[inline]
    pub(crate) fn from_number(number: u64) -> Option<Self> {
        NonZeroU64::new(number).map(Self)
    }

    #[inline]
    pub(crate) fn number(self) -> u64 {
        self.0.get()
    }

    pub(crate) fn tick(self) -> u64 {
        self.number() >> 9
    }

    #[inline]
    pub(crate) fn is_recorded(self) -> bool {
        self.number() & Self::RECORDED != 0
    }

    pub(crate) fn lane(self) -> u8 {
        self.number() as u8
    }
}

/// As text, since JavaScript has no numbers so large.
impl serde::Serialize for Mark {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:x}", self.0))
    }
}

impl<'de> serde::Deserialize<'de> for Mark {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = u64::from_str_radix(&String::deserialize(deserializer)?, 16).ok();
        number.and_then(Self::from_number).ok_or_else(|| serde::de::Error::custom("it is not a mark"))
    }
}

impl MessageId {
    pub(crate) fn new(wall: u64, random: u128) -> Self {
        const RANDOM_BITS: u128 = 0x0FFF_3FFF_FFFF_FFFF_FFFF;
        const VERSION_AND_VARIANT: u128 = 0x7000_8000_0000_0000_0000;
        Self((u128::from(wall) << 80) | VERSION_AND_VARIANT | (random & RANDOM_BITS))
    }

    /// Milliseconds since the Unix epoch.
    pub(crate) fn time(self) -> u64 {
        (self.0 >> 80) as u64
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.0.to_be_bytes(), &mut digits).map_err(|_| fmt::Error)?;
        let text = str::from_utf8(&digits).map_err(|_| fmt::Error)?;
        write!(f, "{}-{}-{}-{}-{}", &text[..8], &text[8..12], &text[12..16], &text[16..20], &text[20..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::packet::{Property, Publish, QoS, Version};

    #[test]
    fn an_id_is_written_as_in_the_example_of_rfc_9562() {
        let id = MessageId::new(0x017F_22E2_79B0, 0xFCC3_D8C4_DC0C_0C07_398F);

        assert_eq!((id.to_string().as_str(), id.time()), ("017f22e2-79b0-7cc3-98c4-dc0c0c07398f", 0x017F_22E2_79B0));
    }

    #[test]
    fn a_note_with_any_of_its_parts_is_read_back_and_never_reaches_a_packet() {
        let encoded = |properties: Properties<'_>| {
            let (qos, mut out) = (QoS::AtMostOnce, Vec::new());
            let publish =
                Publish { dup: false, qos, retain: false, topic: "t", packet_id: 0, properties, payload: b"" };
            publish.encode(Version::V5, &mut out);
            assert_eq!(publish.size(Version::V5), out.len());
            out
        };
        let (mut given, mut buffer) = (Vec::new(), Vec::new());
        for plain in [Properties::NONE, Properties::collect(&mut given, [Property::ContentType("a")])] {
            for parts in 0..8 {
                let note = Note {
                    mark: Mark::new(7, true, 255).filter(|_| parts & 1 != 0),
                    sample: (parts & 2 != 0).then_some(Sample { start: u32::MAX, received_micros: 5 }),
                    stamp: (parts & 4 != 0).then_some(Stamp { id: MessageId::new(1, 2), client_id: "plug" }),
                };
                let noted = note.put_on(plain, &mut buffer);

                assert_eq!((Note::of(plain), Note::of(noted), Mark::of(noted)), (Note::default(), note, note.mark));
                assert!(noted.iter().eq(plain.iter()));
                assert_eq!(encoded(noted), encoded(plain));
            }
        }
    }
}
