//! The rows that are neither queues nor bodies.

use super::codec::{Put, Reader, malformed, put_message};
use crate::mesh::store::{StoredId, Will};
use crate::message::{Content, GroupId, Message, Provenance, Subscription};
use crate::observe::Span;
use crate::packet::SubscriptionOptions;
use crate::realm::{ClusterKey, RealmId, RealmRecord};
use crate::store::clock::{Clock, Reading};
use crate::store::error::Result;
use crate::time::NEVER;
use crate::topic::Filter;

/// Rewritten by every commit.
pub(crate) struct State {
    pub clock: Reading,
    /// The last number given to a session or to a group's backlog.
    pub serial: u64,
    /// No retained message has a later one.
    pub ticket: u64,
}

impl State {
    pub const KEY: &[u8] = b"state";

    pub fn encode(&self) -> Vec<u8> {
        let mut row = Vec::new();
        row.number(self.clock.store).number(self.clock.wall);
        row.number(self.serial).number(self.ticket);
        row
    }

    pub fn decode(row: &[u8]) -> Result<Self> {
        let mut row = Reader(row);
        let clock = Reading { store: row.number()?, wall: row.number()? };
        Ok(Self { clock, serial: row.number()?, ticket: row.number()? })
    }

    /// Format 1 had the next chunk's number before the ticket.
    pub fn decode_format_1(row: &[u8]) -> Result<Self> {
        let (state, mut row) = (Self::decode(row)?, Reader(row));
        for _ in 0..4 {
            row.number::<u64>()?;
        }
        Ok(Self { ticket: row.number()?, ..state })
    }
}

/// Where a stored message lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BodyRef {
    pub chunk: u64,
    pub index: u16,
    pub size: u32,
}

impl BodyRef {
    #[inline]
    pub fn encode(self, row: &mut Vec<u8>) {
        row.number(self.chunk).number(self.index).number(self.size);
    }

    #[inline]
    pub fn decode(row: &mut Reader<'_>) -> Result<Self> {
        Ok(Self { chunk: row.number()?, index: row.number()?, size: row.number()? })
    }
}

/// The start of a retained message's row: its ticket, then fields that each begin with a tag. The message follows
/// unless it is a body. A message begins with a byte below 8, so tags start there, and older rows simply lack a field.
#[derive(Default)]
pub(crate) struct RetainedRow {
    pub ticket: u64,
    pub body: Option<BodyRef>,
}

impl RetainedRow {
    const BODY: u8 = 8;
    const PROVENANCE: u8 = 9;

    /// `provenance` is [`Message::provenance_bytes`].
    pub fn encode(&self, provenance: &[u8], row: &mut Vec<u8>) {
        row.number(self.ticket);
        if let Some(body) = self.body {
            body.encode(row.number(Self::BODY));
        }
        if !provenance.is_empty() {
            row.number(Self::PROVENANCE).bytes(provenance);
        }
    }

    pub fn decode<'a>(row: &mut Reader<'a>) -> Result<(Self, Option<Provenance<'a>>)> {
        let (mut found, mut provenance) = (Self { ticket: row.number()?, ..Self::default() }, None);
        while row.0.first().is_some_and(|&byte| byte >= Self::BODY) {
            match row.number()? {
                Self::BODY => found.body = Some(BodyRef::decode(row)?),
                Self::PROVENANCE => provenance = Some(Provenance::decode(row.bytes()?).ok_or_else(malformed)?),
                _ => return Err(malformed()),
            }
        }
        Ok((found, provenance))
    }
}

/// A group whose backlog is the queue with the same serial.
pub(crate) struct GroupRow {
    pub realm: RealmId,
    /// With its `$share/NAME/`.
    pub filter: Box<str>,
}

impl GroupRow {
    /// `realm` is the id that the cluster has for its realm.
    pub fn id_in_cluster(&self, key: &ClusterKey, realm: RealmId) -> GroupId {
        let filter = Filter::parse(&self.filter).expect("checked when it was read");
        GroupId::in_cluster(key, realm, filter.group.unwrap_or_default(), filter.pattern)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut row = Vec::new();
        row.number(self.realm.0).bytes(&*self.filter);
        row
    }

    pub fn decode(row: &[u8]) -> Result<Self> {
        let mut row = Reader(row);
        let (realm, filter) = (RealmId(row.number()?), row.text()?);
        let is_shared = Filter::parse(filter).is_ok_and(|filter| filter.group.is_some());
        is_shared.then(|| Self { realm, filter: filter.into() }).ok_or_else(malformed)
    }
}

pub(crate) struct RealmRow {
    pub name: Box<str>,
    pub ended: bool,
    pub record: Option<RealmRecord>,
}

impl RealmRow {
    pub fn encode(&self) -> Vec<u8> {
        let mut row = Vec::new();
        row.bytes(&*self.name).number(self.ended).optional(self.record.as_ref(), |row, record| {
            row.bytes(record.manager_key.expose()).number(record.created_at);
            row.deadline(record.expires_at.unwrap_or(NEVER))
        });
        row
    }

    pub fn decode(row: &[u8]) -> Result<Self> {
        let mut row = Reader(row);
        let (name, ended) = (row.text()?.into(), row.flag()?);
        let record = row.optional(|row| {
            let (manager_key, created_at) = (row.text()?.into(), row.number()?);
            Ok(RealmRecord { manager_key, created_at, expires_at: Some(row.deadline()?).filter(|&at| at != NEVER) })
        })?;
        Ok(Self { name, ended, record })
    }
}

#[derive(Clone)]
pub(crate) struct SessionRow {
    pub id: StoredId,
    pub realm: RealmId,
    pub client_id: Box<str>,
    pub owner: Option<Box<str>>,
    pub expiry: u32,
    /// `None` while it is connected.
    pub deadline: Option<u64>,
    /// It is only here until its queue has been cleared away.
    pub ended: bool,
}

impl SessionRow {
    pub fn encode(&self) -> Vec<u8> {
        let mut row = Vec::new();
        row.number(self.id.0).number(self.realm.0).bytes(&*self.client_id).optional(self.owner.as_deref(), Put::bytes);
        row.number(self.expiry).optional(self.deadline, Put::deadline).number(self.ended);
        row
    }

    pub fn decode(row: &[u8]) -> Result<Self> {
        let mut row = Reader(row);
        Ok(Self {
            id: StoredId(row.number()?),
            realm: RealmId(row.number()?),
            client_id: row.text()?.into(),
            owner: row.optional(Reader::text)?.map(Box::from),
            expiry: row.number()?,
            deadline: row.optional(Reader::deadline)?,
            ended: row.flag()?,
        })
    }
}

#[derive(Clone, Default)]
pub(crate) struct SubscriptionRow {
    pub subscription: Subscription,
    /// In format 1, what marked the entries that came through this membership of a group. Otherwise 0.
    pub share: u64,
    pub replay: Option<ReplayRow>,
}

/// A replay that is not over.
#[derive(Clone)]
pub(crate) struct ReplayRow {
    /// It comes before the waiting entry at this position.
    pub before: u64,
    pub unsent: Unsent,
}

#[derive(Clone)]
pub(crate) enum Unsent {
    Retained {
        last_ticket: u64,
        from: Vec<u8>,
    },
    /// The history of these times.
    Past(Span),
}

impl SubscriptionRow {
    pub fn encode(&self) -> Vec<u8> {
        let mut row = Vec::new();
        row.number(self.subscription.options.to_byte()).number(self.subscription.id).number(self.share);
        match &self.replay {
            None => row.number(0_u8),
            Some(ReplayRow { before, unsent: Unsent::Retained { last_ticket, from } }) => {
                row.number(1_u8).number(*before).number(*last_ticket).bytes(from)
            }
            Some(ReplayRow { before, unsent: Unsent::Past(times) }) => {
                row.number(2_u8).number(*before).number(times.first).number(times.last)
            }
        };
        row
    }

    pub fn decode(row: &[u8]) -> Result<Self> {
        let mut row = Reader(row);
        let options = SubscriptionOptions::from_byte(row.number()?).ok_or_else(malformed)?;
        let (subscription, share) = (Subscription { options, id: row.number()? }, row.number()?);
        let (before, unsent) = match row.number::<u8>()? {
            0 => return Ok(Self { subscription, share, replay: None }),
            1 => (row.number()?, Unsent::Retained { last_ticket: row.number()?, from: row.bytes()?.into() }),
            2 => (row.number()?, Unsent::Past(Span { first: row.number()?, last: row.number()? })),
            _ => return Err(malformed()),
        };
        Ok(Self { subscription, share, replay: Some(ReplayRow { before, unsent }) })
    }
}

/// `due` is set once the will's connection has ended.
pub(crate) fn encode_will(will: &Will, due: Option<u64>, clock: &Clock) -> Vec<u8> {
    let mut row = Vec::new();
    row.number(will.realm.id.0).bytes(&*will.client_id).optional(will.owner.as_deref(), Put::bytes);
    row.number(will.delay).optional(due, Put::deadline);
    put_message(&mut row, &Content { expires_at: NEVER, ..will.message.content() }, clock);
    row
}

pub(crate) struct WillRow {
    pub client_id: Box<str>,
    pub owner: Option<Box<str>>,
    pub delay: u32,
    pub due: Option<u64>,
    pub message: Message,
}

impl WillRow {
    pub fn decode(row: &[u8], clock: &Clock) -> Result<Self> {
        let mut row = Reader(row);
        let realm = RealmId(row.number()?);
        Ok(Self {
            client_id: row.text()?.into(),
            owner: row.optional(Reader::text)?.map(Box::from),
            delay: row.number()?,
            due: row.optional(Reader::deadline)?,
            message: row.message(realm, clock)?,
        })
    }
}
