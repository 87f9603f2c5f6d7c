//! What one node sends another: a header, and in a numbered frame the items of any number of pipes.

use crate::cluster::records::{FormatError, Incarnation, VERSION, check_version};
use crate::varint::{Put, take_array, take_bytes, take_number};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub from: Incarnation,
    /// The sender has all of the receiver's frames up to this one.
    pub acknowledged: u64,
    /// It has seen a later one too, so the next is lost.
    pub has_gap: bool,
    /// Frames count from 1. With 0 there are no items.
    pub number: u64,
}

impl Header {
    pub fn encode(&self, items: &[u8]) -> Vec<u8> {
        let mut frame = Vec::with_capacity(32 + items.len());
        frame.push(VERSION);
        frame.extend_from_slice(&self.from.0.to_le_bytes());
        frame.number(self.acknowledged).number(self.has_gap).number(self.number).extend_from_slice(items);
        frame
    }

    /// Leaves the items in `frame`.
    pub fn decode(frame: &mut &[u8]) -> Result<Self, FormatError> {
        check_version(*frame.split_off_first().ok_or(FormatError::Malformed)?)?;
        let mut read = || {
            let from = Incarnation(u64::from_le_bytes(take_array(frame)?));
            let (acknowledged, has_gap) = (take_number(frame)?, take_number::<u8>(frame)? != 0);
            Some(Self { from, acknowledged, has_gap, number: take_number(frame)? })
        };
        read().ok_or(FormatError::Malformed)
    }
}

/// What is at the far end of a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    /// The pipe carries an MQTT client's plain bytes.
    Mqtt,
    /// It carries HTTP/1.1, from the API of the other node.
    Api,
    /// It carries all that one gateway says to another.
    Gateway,
}

impl Service {
    pub(super) const ALL: [Self; 3] = [Self::Mqtt, Self::Api, Self::Gateway];
}

/// One step in the life of a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Item<'a> {
    /// With what the opener has to say first.
    Open(Service, &'a [u8]),
    Data(&'a [u8]),
    /// So many more bytes may be sent.
    Credit(u64),
    /// No more data follows, for a reason that the service gives a number.
    Finish(u8),
    /// The sender has let go of the pipe.
    Close,
    Ping,
    Pong,
}

impl<'a> Item<'a> {
    pub fn encode(self, pipe: u64, items: &mut Vec<u8>) {
        let items = items.number(pipe);
        match self {
            Self::Open(service, greeting) => items.number(0_u8).number(service as u8).bytes(greeting),
            Self::Data(bytes) => items.number(1_u8).bytes(bytes),
            Self::Credit(bytes) => items.number(2_u8).number(bytes),
            Self::Finish(reason) => items.number(3_u8).number(reason),
            Self::Close => items.number(4_u8),
            Self::Ping => items.number(5_u8),
            Self::Pong => items.number(6_u8),
        };
    }

    /// The next item, with the number of its pipe.
    pub fn decode(items: &mut &'a [u8]) -> Option<(u64, Self)> {
        let pipe = take_number(items)?;
        let item = match take_number::<u8>(items)? {
            0 => Self::Open(*Service::ALL.get(take_number::<usize>(items)?)?, take_bytes(items)?),
            1 => Self::Data(take_bytes(items)?),
            2 => Self::Credit(take_number(items)?),
            3 => Self::Finish(take_number(items)?),
            4 => Self::Close,
            5 => Self::Ping,
            6 => Self::Pong,
            _ => return None,
        };
        Some((pipe, item))
    }
}
