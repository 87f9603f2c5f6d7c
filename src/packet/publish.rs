//! PUBLISH and its four acknowledgements.

use super::property::{Properties, PropertyContext};
use super::wire::{Reader, put_packet, put_varint, varint_size};
use super::{DecodeError, QoS, ReasonCode, Version};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Publish<'a> {
    pub dup: bool,
    pub qos: QoS,
    pub retain: bool,
    /// A valid string, not yet checked as a topic name. Empty when an alias stands for it.
    pub topic: &'a str,
    /// 0 at QoS 0.
    pub packet_id: u16,
    pub properties: Properties<'a>,
    pub payload: &'a [u8],
}

impl<'a> Publish<'a> {
    #[inline(always)]
    pub(crate) fn decode(version: Version, first: u8, body: &'a [u8]) -> Result<Self, DecodeError> {
        let qos = QoS::from_level(first >> 1 & 3).ok_or(DecodeError::BadQoS)?;
        let dup = first & 0x08 != 0;
        if dup && qos == QoS::AtMostOnce && version != Version::V31 {
            return Err(DecodeError::DupWithoutQoS);
        }
        let mut reader = Reader::new(body);
        let topic = reader.string()?;
        let packet_id = if qos == QoS::AtMostOnce { 0 } else { reader.packet_id()? };
        let properties = Properties::decode(version, PropertyContext::Publish, &mut reader)?;
        Ok(Self { dup, qos, retain: first & 1 != 0, topic, packet_id, properties, payload: reader.rest() })
    }

    #[inline(always)]
    fn body_size(&self, version: Version) -> usize {
        let packet_id = if self.qos == QoS::AtMostOnce { 0 } else { 2 };
        2 + self.topic.len() + packet_id + self.properties.size(version) + self.payload.len()
    }

    /// The size of the whole packet. It can be encoded only if that is at most `MAX_PACKET_SIZE`.
    #[inline(always)]
    pub(crate) fn size(&self, version: Version) -> usize {
        let body = self.body_size(version);
        1 + varint_size(body) + body
    }

    #[inline(always)]
    pub(crate) fn encode(&self, version: Version, out: &mut Vec<u8>) {
        self.encode_head(version, out);
        out.extend_from_slice(self.payload);
    }

    /// Writes everything before the payload.
    #[inline(always)]
    pub(crate) fn encode_head(&self, version: Version, out: &mut Vec<u8>) {
        let first = 0x30 | u8::from(self.dup) << 3 | (self.qos as u8) << 1 | u8::from(self.retain);
        let [high, low] = (self.topic.len() as u16).to_be_bytes();
        match self.body_size(version) {
            size @ ..0x80 => out.extend_from_slice(&[first, size as u8, high, low]),
            size => {
                out.push(first);
                put_varint(out, size);
                out.extend_from_slice(&[high, low]);
            }
        }
        out.extend_from_slice(self.topic.as_bytes());
        if self.qos != QoS::AtMostOnce {
            out.extend_from_slice(&self.packet_id.to_be_bytes());
        }
        self.properties.encode(version, out);
    }
}

/// A PUBLISH at QoS 0 with no flag and no property, in under 16 KiB. It can be sent on byte for byte.
#[cfg(feature = "broker")]
#[derive(Clone, Copy)]
pub(crate) struct BarePublish<'a> {
    pub packet: &'a [u8],
    /// Not yet checked, even as a string.
    pub topic: &'a [u8],
    pub payload: &'a [u8],
}

#[cfg(feature = "broker")]
impl<'a> BarePublish<'a> {
    pub(crate) const FIRST_BYTE: u8 = 0x30;

    /// `None` unless `bytes` begin with a whole one, whose lengths are in their shortest form.
    #[inline(always)]
    pub(crate) fn parse(version: Version, bytes: &'a [u8]) -> Option<Self> {
        let (body_at, length) = match *bytes {
            [Self::FIRST_BYTE, low @ ..0x80, ..] => (2, usize::from(low)),
            [Self::FIRST_BYTE, low, high @ 1..0x80, ..] => (3, usize::from(low & 0x7F) | usize::from(high) << 7),
            _ => return None,
        };
        let packet = bytes.get(..body_at + length)?;
        let (topic_length, rest) = packet[body_at..].split_first_chunk()?;
        let (topic, rest) = rest.split_at_checked(u16::from_be_bytes(*topic_length).into())?;
        let payload = if version == Version::V5 { rest.strip_prefix(&[0])? } else { rest };
        Some(Self { packet, topic, payload })
    }
}

/// The discriminant is the packet's first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::enum_variant_names, reason = "the specification's names")]
pub(crate) enum AckKind {
    PubAck = 0x40,
    PubRec = 0x50,
    PubRel = 0x62,
    PubComp = 0x70,
}

impl AckKind {
    /// The first answer to a PUBLISH.
    #[inline]
    pub(crate) fn answering(qos: QoS) -> Option<Self> {
        match qos {
            QoS::AtMostOnce => None,
            QoS::AtLeastOnce => Some(Self::PubAck),
            QoS::ExactlyOnce => Some(Self::PubRec),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::PubAck => "PUBACK",
            Self::PubRec => "PUBREC",
            Self::PubRel => "PUBREL",
            Self::PubComp => "PUBCOMP",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ack<'a> {
    pub kind: AckKind,
    pub packet_id: u16,
    pub reason: ReasonCode,
    pub properties: Properties<'a>,
}

impl<'a> Ack<'a> {
    #[inline]
    pub(crate) fn new(kind: AckKind, packet_id: u16, reason: ReasonCode) -> Self {
        Self { kind, packet_id, reason, properties: Properties::NONE }
    }

    /// Decodes the usual form, which is a packet identifier alone. [`super::Packet::decode`] knows the rest.
    #[inline]
    pub(crate) fn decode_plain(first: u8, body: &[u8]) -> Option<Self> {
        let kinds = [AckKind::PubAck, AckKind::PubRec, AckKind::PubRel, AckKind::PubComp];
        let kind = kinds.into_iter().find(|&kind| kind as u8 == first)?;
        let packet_id = u16::from_be_bytes(body.try_into().ok()?);
        (packet_id != 0).then(|| Self::new(kind, packet_id, ReasonCode::SUCCESS))
    }

    #[inline(always)]
    pub(super) fn decode(version: Version, kind: AckKind, reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let packet_id = reader.packet_id()?;
        let (reason, properties) = reader.reason_and_properties(version, PropertyContext::Ack)?;
        match (kind, u8::from(reason)) {
            (_, 0x00) | (AckKind::PubAck | AckKind::PubRec, 0x10 | 0x80..) | (_, 0x92) => {
                Ok(Self { kind, packet_id, reason, properties })
            }
            (_, code) => Err(DecodeError::BadReasonCode(code)),
        }
    }

    #[inline(always)]
    pub(crate) fn encode(&self, version: Version, out: &mut Vec<u8>) {
        let [high, low] = self.packet_id.to_be_bytes();
        if version != Version::V5 || (self.reason == ReasonCode::SUCCESS && self.properties.is_empty()) {
            return out.extend_from_slice(&[self.kind as u8, 2, high, low]);
        }
        self.encode_with_reason(version, out);
    }

    #[inline(never)]
    fn encode_with_reason(self, version: Version, out: &mut Vec<u8>) {
        let [high, low] = self.packet_id.to_be_bytes();
        put_packet(out, self.kind as u8, |out| {
            out.extend_from_slice(&[high, low, self.reason.into()]);
            if !self.properties.is_empty() {
                self.properties.encode(version, out);
            }
        });
    }
}
