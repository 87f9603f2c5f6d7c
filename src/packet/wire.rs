//! The data types of section 1.5, and the fixed header.

use super::scan::{any_byte, utf8};
use super::{DecodeError, MAX_VARINT};

/// A fixed header, which says how long its packet is before the rest has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    /// Packet type and flags.
    pub first: u8,
    /// Where the body starts.
    pub body_at: usize,
    /// The size of the whole packet.
    pub size: usize,
}

impl Header {
    /// Reads the header at the start of `bytes`; `None` until all of it is there.
    #[inline(always)]
    pub(crate) fn parse(bytes: &[u8]) -> Result<Option<Self>, DecodeError> {
        match *bytes {
            [first, length @ 0..0x80, ..] => Ok(Some(Self { first, body_at: 2, size: 2 + usize::from(length) })),
            [first, ref rest @ ..] => {
                let mut reader = Reader::new(rest);
                match reader.varint() {
                    Ok(length) => {
                        let body_at = bytes.len() - reader.remaining();
                        Ok(Some(Self { first, body_at, size: body_at + length as usize }))
                    }
                    Err(DecodeError::Truncated) => Ok(None),
                    Err(error) => Err(error),
                }
            }
            [] => Ok(None),
        }
    }

    #[inline]
    pub(crate) fn is_publish(self) -> bool {
        self.first >> 4 == 3
    }

    /// Whether it is SUBSCRIBE or UNSUBSCRIBE.
    pub(crate) fn changes_subscriptions(self) -> bool {
        matches!(self.first >> 4, 8 | 10)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn remaining(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    pub fn finish(self) -> Result<(), DecodeError> {
        if self.is_empty() { Ok(()) } else { Err(DecodeError::TrailingBytes) }
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], DecodeError> {
        self.0.split_off(..count).ok_or(DecodeError::Truncated)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (head, rest) = self.0.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, DecodeError> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, DecodeError> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, DecodeError> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn packet_id(&mut self) -> Result<u16, DecodeError> {
        match self.u16()? {
            0 => Err(DecodeError::ZeroPacketId),
            id => Ok(id),
        }
    }

    /// Small clients pad their lengths to a fixed width, so a form longer than necessary is read too.
    #[inline(always)]
    pub fn varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.u8()?;
            value |= u32::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(DecodeError::BadVarint)
    }

    #[inline]
    pub fn binary(&mut self) -> Result<&'a [u8], DecodeError> {
        let length = self.u16()?;
        self.take(length.into())
    }

    #[inline(always)]
    pub fn string(&mut self) -> Result<&'a str, DecodeError> {
        text(self.binary()?)
    }
}

/// MQTT-1.5.4-1 and MQTT-1.5.4-2.
#[inline(always)]
pub(super) fn text(bytes: &[u8]) -> Result<&str, DecodeError> {
    let text = utf8(bytes).ok_or(DecodeError::NotUtf8)?;
    if any_byte(bytes, |byte| byte == 0) { Err(DecodeError::NulInString) } else { Ok(text) }
}

#[inline]
pub(super) fn varint_size(value: usize) -> usize {
    1 + usize::from(value >= 1 << 7) + usize::from(value >= 1 << 14) + usize::from(value >= 1 << 21)
}

#[inline]
pub(super) fn put_varint(out: &mut Vec<u8>, mut value: usize) {
    debug_assert!(value <= MAX_VARINT as usize);
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Callers hold strings and binary data to 65,535 bytes.
#[inline]
pub(super) fn put_binary(out: &mut Vec<u8>, bytes: &[u8]) {
    debug_assert!(bytes.len() <= usize::from(u16::MAX));
    out.extend_from_slice(&(bytes.len() as u16).to_be_bytes());
    out.extend_from_slice(bytes);
}

/// Writes a packet whose size is known only once `body` has written it.
pub(super) fn put_packet(out: &mut Vec<u8>, first: u8, body: impl FnOnce(&mut Vec<u8>)) {
    out.push(first);
    let start = out.len();
    body(out);
    let length = out.len() - start;
    put_varint(out, length);
    out[start..].rotate_left(length);
}
