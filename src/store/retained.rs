//! The store's replica of the retained messages, and their rows.

use std::collections::HashMap;
use std::sync::Arc;

use ahash::RandomState;

use super::clock::Clock;
use super::engine::Storage;
use super::error::Result;
use super::format::{BodyRef, Reader, RetainedRow, Table, key, put_message, split_key};
use super::realms::StoredRealms;
use crate::message::{Content, Message, Provenance};
use crate::realm::{Realm, RealmId};
use crate::routing::Retained;
use crate::time::Millis;

/// A longer payload is stored as a body, which queues and replays then share. A shorter one lies in its row, where it
/// is cheaper to replace.
const LONGEST_IN_ROW: usize = 256;

/// A retained message as a start reads it.
pub(super) struct FoundRetained {
    pub row: RetainedRow,
    pub message: Message,
}

pub(super) struct StoredRetained {
    replica: Retained,
    numbering: Numbering,
    /// In a cluster only the shared partition writes them.
    has_rows: bool,
    /// By the address of a message in the replica. Never iterated.
    bodies: HashMap<usize, BodyRef, RandomState>,
    /// The realms that have ended, and still have messages here.
    ended_realms: Vec<RealmId>,
    row: Vec<u8>,
}

/// What stands for a ticket on disk, where tickets do not begin again at each start.
#[derive(Clone, Copy)]
pub(super) enum Numbering {
    /// The ticket, and this much more.
    From(u64),
    /// The cluster's number for the last message.
    Given(u64),
}

impl StoredRetained {
    /// `found` are the messages with their rows, all of which are in `replica` or will be forgotten.
    pub fn new(replica: Retained, found: &[FoundRetained], numbering: Numbering, has_rows: bool) -> Self {
        let bodies = found.iter().filter_map(|it| Some((address(&it.message), it.row.body?))).collect();
        Self { replica, numbering, has_rows, bodies, ended_realms: Vec::new(), row: Vec::new() }
    }

    pub fn replica(&self) -> &Retained {
        &self.replica
    }

    pub fn ticket_on_disk(&self, ticket: u64) -> u64 {
        match self.numbering {
            Numbering::From(base) => base + ticket,
            Numbering::Given(number) => number,
        }
    }

    pub fn set_number(&mut self, number: u64) {
        self.numbering = Numbering::Given(number);
    }

    fn is_written(&self, message: &Message) -> bool {
        self.has_rows && !message.topic_bytes().starts_with(b"$SYS/")
    }

    /// Stores a message, or clears its topic if it has no payload. Returns its body, if it is stored as one.
    pub fn apply(
        &mut self,
        (storage, realms): (&mut Storage, &mut StoredRealms),
        message: &Message,
        (ticket, realm): (u64, &Arc<Realm>),
        clock: &Clock,
    ) -> Option<BodyRef> {
        let old = self.replica.apply(message, ticket, None).message;
        if message.payload().is_empty() || !self.is_written(message) {
            self.forget(storage, realms, &old?);
            return None;
        }
        match old {
            Some(old) => self.release_body(storage, &old),
            None => realms.hold(storage, realm),
        }
        self.write(storage, message, RetainedRow { ticket: self.ticket_on_disk(ticket), body: None }, clock)
    }

    /// The body that a queue's copy of this message from the replica can share.
    pub fn body_of(&mut self, storage: &mut Storage, message: &Message, clock: &Clock) -> Option<BodyRef> {
        if message.payload().len() <= LONGEST_IN_ROW || !self.is_written(message) {
            return None;
        }
        self.bodies.get(&address(message)).copied().or_else(|| {
            // Format 1 kept every message in its row. If that cannot be read, the copy gets a body of its own.
            let row = storage.get(Table::Retained, &key(message.realm().0, message.topic_bytes())).ok()??;
            self.write(storage, message, RetainedRow::decode(&mut Reader(&row)).ok()?.0, clock)
        })
    }

    /// Has the realm's messages cleared away.
    pub fn end_realm(&mut self, realm: RealmId) {
        self.ended_realms.push(realm);
    }

    /// When [`Self::clear_one`] has something to do.
    pub fn next_clearing(&self) -> Millis {
        if self.ended_realms.is_empty() { self.replica.next_expiry() } else { 0 }
    }

    /// Deletes a message that has expired or whose realm has ended, and says whether there was one.
    pub fn clear_one(&mut self, storage: &mut Storage, realms: &mut StoredRealms, now: Millis) -> bool {
        let Some(message) = self.pop_dead(now) else { return false };
        self.forget(storage, realms, &message);
        true
    }

    /// For a message that is no longer in the replica.
    pub fn forget(&mut self, storage: &mut Storage, realms: &mut StoredRealms, message: &Message) {
        if self.is_written(message) {
            self.release_body(storage, message);
            storage.remove(Table::Retained, &key(message.realm().0, message.topic_bytes()));
            realms.release(storage, message.realm());
        }
    }

    fn pop_dead(&mut self, now: Millis) -> Option<Message> {
        while let Some(&realm) = self.ended_realms.last() {
            match self.replica.pop_in_realm(realm) {
                Some(message) => return Some(message),
                None => self.ended_realms.pop(),
            };
        }
        self.replica.pop_expired(now).map(|(message, _)| message)
    }

    fn write(
        &mut self,
        storage: &mut Storage,
        message: &Message,
        mut row: RetainedRow,
        clock: &Clock,
    ) -> Option<BodyRef> {
        if message.payload().len() > LONGEST_IN_ROW {
            let body = *row.body.insert(storage.add_body(&message.content(), clock));
            storage.hold_body(body);
            self.bodies.insert(address(message), body);
        }
        self.row.clear();
        row.encode(message.provenance_bytes(), &mut self.row);
        if row.body.is_none() {
            put_message(&mut self.row, &message.content(), clock);
        }
        storage.put(Table::Retained, &key(message.realm().0, message.topic_bytes()), &self.row);
        row.body
    }

    fn release_body(&mut self, storage: &mut Storage, message: &Message) {
        if !self.bodies.is_empty()
            && let Some(body) = self.bodies.remove(&address(message))
        {
            storage.release_body(body);
        }
    }
}

/// Every retained message, by realm and topic.
pub(super) fn read_all(storage: &mut Storage, clock: &Clock) -> Result<Vec<FoundRetained>> {
    let (mut rows, mut bodies) = (Vec::new(), Vec::new());
    storage.scan(Table::Retained, |key, row| {
        let (realm, mut rest) = (RealmId(split_key(key)?.0), Reader(row));
        let (row, provenance) = RetainedRow::decode(&mut rest)?;
        bodies.extend(row.body.map(|body| (body, realm, rows.len())));
        // Until its body is read, a message without content holds the provenance.
        let content = if row.body.is_some() { Content::plain(realm, "", &[]) } else { rest.content(realm, clock)? };
        rows.push(FoundRetained { row, message: assemble(&content, provenance) });
        Ok(())
    })?;
    // In this order each chunk is read once.
    bodies.sort_unstable_by_key(|(body, ..)| body.chunk);
    for (body, realm, index) in bodies {
        let (message, body) = (&mut rows[index].message, storage.read_body(body, realm, clock)?);
        *message = assemble(&body.content(), message.provenance());
        drop(body);
        storage.shed();
    }
    Ok(rows)
}

pub(super) fn assemble(content: &Content<'_>, provenance: Option<Provenance<'_>>) -> Message {
    provenance.map_or_else(|| Message::new(content), |provenance| Message::with_provenance(content, provenance))
}

fn address(message: &Message) -> usize {
    message.topic_bytes().as_ptr().addr()
}
