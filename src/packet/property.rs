//! MQTT 5 properties (section 2.2.2), kept as checked raw bytes so that they can be forwarded as they came.

use super::wire::{Reader, put_binary, put_varint, varint_size};
use super::{DecodeError, MAX_PROPERTIES, ReasonCode, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Property<'a> {
    PayloadFormat(u8),
    MessageExpiry(u32),
    ContentType(&'a str),
    ResponseTopic(&'a str),
    CorrelationData(&'a [u8]),
    SubscriptionId(u32),
    SessionExpiry(u32),
    AssignedClientId(&'a str),
    ServerKeepAlive(u16),
    AuthenticationMethod(&'a str),
    AuthenticationData(&'a [u8]),
    RequestProblemInformation(u8),
    WillDelay(u32),
    RequestResponseInformation(u8),
    ResponseInformation(&'a str),
    ServerReference(&'a str),
    ReasonString(&'a str),
    ReceiveMaximum(u16),
    TopicAliasMaximum(u16),
    TopicAlias(u16),
    MaximumQoS(u8),
    RetainAvailable(u8),
    User(&'a str, &'a str),
    MaximumPacketSize(u32),
    WildcardsAvailable(u8),
    SubscriptionIdsAvailable(u8),
    SharedSubscriptionsAvailable(u8),
}

/// Where a list of properties stands, which decides what it may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PropertyContext {
    Connect,
    Will,
    ConnAck,
    Publish,
    Ack,
    Subscribe,
    Unsubscribe,
    Disconnect,
    Auth,
}

impl PropertyContext {
    /// Table 2-4.
    fn allows(self, id: u8) -> bool {
        id == 0x26
            || match self {
                Self::Connect => matches!(id, 0x11 | 0x15..=0x17 | 0x19 | 0x21 | 0x22 | 0x27),
                Self::Will => matches!(id, 0x01..=0x03 | 0x08 | 0x09 | 0x18),
                Self::ConnAck => {
                    matches!(id, 0x11..=0x13 | 0x15 | 0x16 | 0x1A | 0x1C | 0x1F | 0x21 | 0x22 | 0x24..=0x2A)
                }
                Self::Publish => matches!(id, 0x01..=0x03 | 0x08 | 0x09 | 0x0B | 0x23),
                Self::Ack => id == 0x1F,
                Self::Subscribe => id == 0x0B,
                Self::Unsubscribe => false,
                Self::Disconnect => matches!(id, 0x11 | 0x1C | 0x1F),
                Self::Auth => matches!(id, 0x15 | 0x16 | 0x1F),
            }
    }
}

impl<'a> Property<'a> {
    fn decode(id: u8, reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(match id {
            0x01 => Self::PayloadFormat(reader.u8()?),
            0x02 => Self::MessageExpiry(reader.u32()?),
            0x03 => Self::ContentType(reader.string()?),
            0x08 => Self::ResponseTopic(reader.string()?),
            0x09 => Self::CorrelationData(reader.binary()?),
            0x0B => Self::SubscriptionId(reader.varint()?),
            0x11 => Self::SessionExpiry(reader.u32()?),
            0x12 => Self::AssignedClientId(reader.string()?),
            0x13 => Self::ServerKeepAlive(reader.u16()?),
            0x15 => Self::AuthenticationMethod(reader.string()?),
            0x16 => Self::AuthenticationData(reader.binary()?),
            0x17 => Self::RequestProblemInformation(reader.u8()?),
            0x18 => Self::WillDelay(reader.u32()?),
            0x19 => Self::RequestResponseInformation(reader.u8()?),
            0x1A => Self::ResponseInformation(reader.string()?),
            0x1C => Self::ServerReference(reader.string()?),
            0x1F => Self::ReasonString(reader.string()?),
            0x21 => Self::ReceiveMaximum(reader.u16()?),
            0x22 => Self::TopicAliasMaximum(reader.u16()?),
            0x23 => Self::TopicAlias(reader.u16()?),
            0x24 => Self::MaximumQoS(reader.u8()?),
            0x25 => Self::RetainAvailable(reader.u8()?),
            0x26 => Self::User(reader.string()?, reader.string()?),
            0x27 => Self::MaximumPacketSize(reader.u32()?),
            0x28 => Self::WildcardsAvailable(reader.u8()?),
            0x29 => Self::SubscriptionIdsAvailable(reader.u8()?),
            0x2A => Self::SharedSubscriptionsAvailable(reader.u8()?),
            _ => return Err(DecodeError::MisplacedProperty(id)),
        })
    }

    fn has_valid_value(&self) -> bool {
        match *self {
            Self::PayloadFormat(flag)
            | Self::RequestProblemInformation(flag)
            | Self::RequestResponseInformation(flag)
            | Self::MaximumQoS(flag)
            | Self::RetainAvailable(flag)
            | Self::WildcardsAvailable(flag)
            | Self::SubscriptionIdsAvailable(flag)
            | Self::SharedSubscriptionsAvailable(flag) => flag <= 1,
            Self::SubscriptionId(number) | Self::MaximumPacketSize(number) => number != 0,
            Self::ReceiveMaximum(number) => number != 0,
            // MQTT-3.3.2-14
            Self::ResponseTopic(topic) => !topic.is_empty() && !topic.contains(['+', '#']),
            _ => true,
        }
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        fn number(out: &mut Vec<u8>, id: u8, bytes: &[u8]) {
            out.push(id);
            out.extend_from_slice(bytes);
        }
        fn binary(out: &mut Vec<u8>, id: u8, bytes: impl AsRef<[u8]>) {
            out.push(id);
            put_binary(out, bytes.as_ref());
        }
        match *self {
            Self::PayloadFormat(value) => number(out, 0x01, &[value]),
            Self::MessageExpiry(value) => number(out, 0x02, &value.to_be_bytes()),
            Self::ContentType(value) => binary(out, 0x03, value),
            Self::ResponseTopic(value) => binary(out, 0x08, value),
            Self::CorrelationData(value) => binary(out, 0x09, value),
            Self::SubscriptionId(value) => {
                out.push(0x0B);
                put_varint(out, value as usize);
            }
            Self::SessionExpiry(value) => number(out, 0x11, &value.to_be_bytes()),
            Self::AssignedClientId(value) => binary(out, 0x12, value),
            Self::ServerKeepAlive(value) => number(out, 0x13, &value.to_be_bytes()),
            Self::AuthenticationMethod(value) => binary(out, 0x15, value),
            Self::AuthenticationData(value) => binary(out, 0x16, value),
            Self::RequestProblemInformation(value) => number(out, 0x17, &[value]),
            Self::WillDelay(value) => number(out, 0x18, &value.to_be_bytes()),
            Self::RequestResponseInformation(value) => number(out, 0x19, &[value]),
            Self::ResponseInformation(value) => binary(out, 0x1A, value),
            Self::ServerReference(value) => binary(out, 0x1C, value),
            Self::ReasonString(value) => binary(out, 0x1F, value),
            Self::ReceiveMaximum(value) => number(out, 0x21, &value.to_be_bytes()),
            Self::TopicAliasMaximum(value) => number(out, 0x22, &value.to_be_bytes()),
            Self::TopicAlias(value) => number(out, 0x23, &value.to_be_bytes()),
            Self::MaximumQoS(value) => number(out, 0x24, &[value]),
            Self::RetainAvailable(value) => number(out, 0x25, &[value]),
            Self::User(name, value) => {
                binary(out, 0x26, name);
                put_binary(out, value.as_bytes());
            }
            Self::MaximumPacketSize(value) => number(out, 0x27, &value.to_be_bytes()),
            Self::WildcardsAvailable(value) => number(out, 0x28, &[value]),
            Self::SubscriptionIdsAvailable(value) => number(out, 0x29, &[value]),
            Self::SharedSubscriptionsAvailable(value) => number(out, 0x2A, &[value]),
        }
    }
}

/// No property has this identifier, so no packet can bring a note.
const NOTE: u8 = 0x00;

/// Encoded properties, without the length in front of them.
///
/// They may begin with a note of the broker's own. It is copied and stored with them, and never goes into a packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Properties<'a>(&'a [u8]);

impl<'a> Properties<'a> {
    pub(crate) const NONE: Self = Self(&[]);

    /// Wraps bytes that were checked when they arrived, or written by [`Property::encode`].
    pub(crate) fn from_encoded(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Encodes `properties` into `buffer`, replacing what it held.
    pub(crate) fn collect<'p>(buffer: &'a mut Vec<u8>, properties: impl IntoIterator<Item = Property<'p>>) -> Self {
        buffer.clear();
        for property in properties {
            property.encode(buffer);
        }
        Self(buffer)
    }

    pub(crate) fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// The same properties in `buffer`, with the note that `write` appends. That is shorter than 64 KiB.
    #[inline]
    pub(crate) fn with_note(self, buffer: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> Properties<'_> {
        buffer.clear();
        buffer.extend_from_slice(&[NOTE, 0, 0]);
        write(buffer);
        let length = (buffer.len() - 3) as u16;
        buffer[1..3].copy_from_slice(&length.to_be_bytes());
        buffer.extend_from_slice(self.listed());
        Properties(buffer)
    }

    #[inline(always)]
    pub(crate) fn has_note(self) -> bool {
        self.0.first() == Some(&NOTE)
    }

    #[inline]
    pub(crate) fn note(self) -> Option<&'a [u8]> {
        self.0.get(3..self.0.len() - self.listed().len())
    }

    /// All but the note.
    #[inline(always)]
    pub(crate) fn listed(self) -> &'a [u8] {
        match self.0 {
            [NOTE, high, low, rest @ ..] => rest.get(usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or(&[]),
            all => all,
        }
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Property<'a>> {
        let mut reader = Reader::new(self.listed());
        std::iter::from_fn(move || Property::decode(reader.u8().ok()?, &mut reader).ok())
    }

    pub(crate) fn session_expiry(self) -> Option<u32> {
        self.iter().find_map(|property| if let Property::SessionExpiry(it) = property { Some(it) } else { None })
    }

    pub(crate) fn message_expiry(self) -> Option<u32> {
        self.iter().find_map(|property| if let Property::MessageExpiry(it) = property { Some(it) } else { None })
    }

    #[inline(always)]
    pub(super) fn decode(
        version: Version,
        context: PropertyContext,
        reader: &mut Reader<'a>,
    ) -> Result<Self, DecodeError> {
        if version != Version::V5 {
            return Ok(Self::NONE);
        }
        let length = reader.varint()?;
        let properties = Self(reader.take(length as usize)?);
        if length > 0 {
            properties.check(context)?;
        }
        Ok(properties)
    }

    fn check(self, context: PropertyContext) -> Result<(), DecodeError> {
        let (mut reader, mut seen, mut count) = (Reader::new(self.0), 0u64, 0);
        while let Ok(id) = reader.u8() {
            if !context.allows(id) {
                return Err(DecodeError::MisplacedProperty(id));
            }
            let property = Property::decode(id, &mut reader)?;
            if property == Property::TopicAlias(0) {
                return Err(DecodeError::ZeroTopicAlias);
            }
            if !property.has_valid_value() {
                return Err(DecodeError::BadPropertyValue(id));
            }
            if context == PropertyContext::Publish && matches!(property, Property::SubscriptionId(_)) {
                continue;
            }
            if seen & (1 << id) != 0 && !matches!(property, Property::User(..)) {
                return Err(DecodeError::RepeatedProperty(id));
            }
            seen |= 1 << id;
            count += 1;
            if count > MAX_PROPERTIES {
                return Err(DecodeError::TooManyProperties);
            }
        }
        // Section 3.1.2.11.10
        if seen & (1 << 0x16) != 0 && seen & (1 << 0x15) == 0 {
            return Err(DecodeError::AuthenticationDataAlone);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn size(self, version: Version) -> usize {
        match version {
            Version::V5 if self.is_empty() => 1,
            Version::V5 => varint_size(self.listed().len()) + self.listed().len(),
            Version::V31 | Version::V311 => 0,
        }
    }

    #[inline(always)]
    pub(super) fn encode(self, version: Version, out: &mut Vec<u8>) {
        match version {
            Version::V5 if self.is_empty() => out.push(0),
            Version::V5 => {
                put_varint(out, self.listed().len());
                out.extend_from_slice(self.listed());
            }
            Version::V31 | Version::V311 => {}
        }
    }
}

impl<'a> Reader<'a> {
    /// The optional tail of an acknowledgement, DISCONNECT or AUTH.
    #[inline(always)]
    pub fn reason_and_properties(
        &mut self,
        version: Version,
        context: PropertyContext,
    ) -> Result<(ReasonCode, Properties<'a>), DecodeError> {
        if self.is_empty() || version != Version::V5 {
            return Ok((ReasonCode::SUCCESS, Properties::NONE));
        }
        let reason = ReasonCode::from(self.u8()?);
        let properties = if self.is_empty() { Properties::NONE } else { Properties::decode(version, context, self)? };
        Ok((reason, properties))
    }
}
