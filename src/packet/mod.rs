//! MQTT 3.1, 3.1.1 and 5 on the wire, in both directions.
//!
//! Decoding borrows from the read buffer and allocates nothing. Encoding appends to a `Vec<u8>`, and leaves
//! out whatever the given version cannot carry. Clause numbers are those of MQTT 5.0.

mod auth;
mod connect;
mod error;
mod limits;
mod property;
mod publish;
mod qos;
mod reason;
mod scan;
mod subscribe;
#[cfg(test)]
mod tests;
mod version;
mod wire;

pub use auth::AuthMethod;
pub(crate) use auth::{Auth, AuthStep};
pub(crate) use connect::{ConnAck, Connect, Disconnect, Will};
pub(crate) use error::DecodeError;
pub(crate) use limits::{MAX_PACKET_SIZE, MAX_PROPERTIES, MAX_VARINT};
pub(crate) use property::{Properties, Property};
#[cfg(feature = "broker")]
pub(crate) use publish::BarePublish;
pub(crate) use publish::{Ack, AckKind, Publish};
pub use qos::QoS;
pub use reason::ReasonCode;
pub(crate) use scan::{any_byte, utf8};
#[cfg(feature = "broker")]
pub(crate) use scan::{find_byte, same_bytes};
pub use subscribe::RetainHandling;
pub(crate) use subscribe::{SubAck, Subscribe, SubscriptionOptions, Unsubscribe};
pub use version::Version;
pub(crate) use wire::Header;

use wire::Reader;

pub(crate) const PINGREQ: [u8; 2] = [0xC0, 0];
pub(crate) const PINGRESP: [u8; 2] = [0xD0, 0];

/// Any control packet.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Packet<'a> {
    Connect(Connect<'a>),
    ConnAck(ConnAck<'a>),
    Publish(Publish<'a>),
    Ack(Ack<'a>),
    Subscribe(Subscribe<'a>),
    SubAck(SubAck<'a>),
    Unsubscribe(Unsubscribe<'a>),
    UnsubAck(SubAck<'a>),
    PingReq,
    PingResp,
    Disconnect(Disconnect<'a>),
    Auth(Auth<'a>),
}

impl<'a> Packet<'a> {
    /// Decodes the `body` behind a fixed header that starts with `first`. A CONNECT names its own version.
    pub(crate) fn decode(version: Version, first: u8, body: &'a [u8]) -> Result<Self, DecodeError> {
        let kind = first >> 4;
        if kind == 3 {
            return Publish::decode(version, first, body).map(Self::Publish);
        }
        check_flags(version, first, body)?;
        let mut reader = Reader::new(body);
        let packet = match kind {
            1 => Self::Connect(Connect::decode(&mut reader)?),
            2 => Self::ConnAck(ConnAck::decode(version, &mut reader)?),
            4 => Self::Ack(Ack::decode(version, AckKind::PubAck, &mut reader)?),
            5 => Self::Ack(Ack::decode(version, AckKind::PubRec, &mut reader)?),
            6 => Self::Ack(Ack::decode(version, AckKind::PubRel, &mut reader)?),
            7 => Self::Ack(Ack::decode(version, AckKind::PubComp, &mut reader)?),
            8 => Self::Subscribe(Subscribe::decode(version, &mut reader)?),
            9 => Self::SubAck(SubAck::decode_suback(version, &mut reader)?),
            10 => Self::Unsubscribe(Unsubscribe::decode(version, &mut reader)?),
            11 => Self::UnsubAck(SubAck::decode_unsuback(version, &mut reader)?),
            12 => Self::PingReq,
            13 => Self::PingResp,
            14 => Self::Disconnect(Disconnect::decode(version, &mut reader)?),
            15 if version == Version::V5 => Self::Auth(Auth::decode(&mut reader)?),
            _ => return Err(DecodeError::UnknownPacketType(kind)),
        };
        reader.finish()?;
        Ok(packet)
    }

    /// The packet's name in the specification.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Connect(_) => "CONNECT",
            Self::ConnAck(_) => "CONNACK",
            Self::Publish(_) => "PUBLISH",
            Self::Ack(ack) => ack.kind.name(),
            Self::Subscribe(_) => "SUBSCRIBE",
            Self::SubAck(_) => "SUBACK",
            Self::Unsubscribe(_) => "UNSUBSCRIBE",
            Self::UnsubAck(_) => "UNSUBACK",
            Self::PingReq => "PINGREQ",
            Self::PingResp => "PINGRESP",
            Self::Disconnect(_) => "DISCONNECT",
            Self::Auth(_) => "AUTH",
        }
    }
}

/// MQTT-2.1.3-1. MQTT 3.1 calls these flags unused, and its libraries set them at will.
fn check_flags(version: Version, first: u8, body: &[u8]) -> Result<(), DecodeError> {
    let (kind, flags) = (first >> 4, first & 0x0F);
    let expected = if matches!(kind, 6 | 8 | 10) { 0b0010 } else { 0 };
    let version = || if kind == 1 { Connect::version_of(body) } else { Ok(version) };
    if flags == expected || version() == Ok(Version::V31) { Ok(()) } else { Err(DecodeError::ReservedFlags) }
}
