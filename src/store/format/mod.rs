//! The checkpoint's tables and the encoding of their rows. docs/file-formats.md describes both.
//!
//! A change that an earlier release would misread needs a new [`VERSION`], and testdata/ must still open.

mod codec;
mod rows;

use smallvec::SmallVec;

pub(super) use self::codec::{Put, Reader, malformed, put_message, text};
pub(super) use self::rows::{
    BodyRef, GroupRow, RealmRow, ReplayRow, RetainedRow, SessionRow, State, SubscriptionRow, Unsent, WillRow,
    encode_will,
};
use crate::store::error::Result;

pub(crate) const VERSION: u64 = 2;

/// The log names a table by its place here, so a new one goes last. A table that the checkpoint lacks is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Table {
    Meta,
    Realms,
    Retained,
    Wills,
    Sessions,
    Subscriptions,
    Queues,
    Pages,
    Bodies,
    Uses,
    Groups,
    /// Only in a partition of a cluster.
    Gateway,
}

impl Table {
    pub const ALL: [Self; 12] = {
        use Table::*;
        [Meta, Realms, Retained, Wills, Sessions, Subscriptions, Queues, Pages, Bodies, Uses, Groups, Gateway]
    };

    /// The engine keeps these rows itself, from what is done to queues and bodies.
    pub fn belongs_to_engine(self) -> bool {
        matches!(self, Self::Queues | Self::Pages | Self::Bodies | Self::Uses)
    }

    pub fn definition(self) -> redb::TableDefinition<'static, &'static [u8], &'static [u8]> {
        redb::TableDefinition::new(match self {
            Self::Meta => "meta",
            Self::Realms => "realms",
            Self::Retained => "retained",
            Self::Wills => "wills",
            Self::Sessions => "sessions",
            Self::Subscriptions => "subscriptions",
            Self::Queues => "queues",
            Self::Pages => "pages",
            Self::Bodies => "bodies",
            Self::Uses => "uses",
            Self::Groups => "groups",
            Self::Gateway => "gateway",
        })
    }
}

pub(crate) type Key = SmallVec<[u8; 24]>;

/// A big-endian number, so that keys sort by it, and whatever tells its rows apart.
pub(crate) fn key(number: u64, rest: &[u8]) -> Key {
    let mut key = Key::from_slice(&number.to_be_bytes());
    key.extend_from_slice(rest);
    key
}

pub(crate) fn split_key(key: &[u8]) -> Result<(u64, &[u8])> {
    key.split_first_chunk().map(|(number, rest)| (u64::from_be_bytes(*number), rest)).ok_or_else(malformed)
}
