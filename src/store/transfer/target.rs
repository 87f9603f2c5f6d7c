//! A new store that is filled from others.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::RandomState;

use super::source::QueueReader;
use crate::mesh::node::RowKey;
use crate::mesh::store::{StoredId, Will};
use crate::message::Content;
use crate::realm::{Realm, RealmId, RealmRecord};
use crate::routing::Retained;
use crate::store::checkpoint::Checkpoint;
use crate::store::clock::{Clock, Reading};
use crate::store::disk::Volume;
use crate::store::disk::folder::{CHECKPOINT, Folder};
use crate::store::engine::{self, Committer, QueueId, Storage};
use crate::store::error::{Result, StoreError};
use crate::store::format::{BodyRef, GroupRow, SessionRow, State, SubscriptionRow, Table, WillRow, encode_will, key};
use crate::store::partition::put_note;
use crate::store::queue::{Entry, Part};
use crate::store::realms::StoredRealms;
use crate::store::recover::FoundSession;
use crate::store::retained::{FoundRetained, Numbering, StoredRetained, assemble};
use crate::time::Time;

/// The checkpoint is written in pieces of about this size, and a source gives up what it has in memory as often.
const PIECE_BYTES: usize = 16 << 20;

/// The files of a store that lasts no longer than this process. Nothing is committed through its log.
pub(crate) fn open_scratch(dir: &Path) -> Result<Arc<dyn Volume>> {
    let folder = Folder::lock(dir, 0).map_err(|error| StoreError::Io(io::Error::other(error)))?;
    Ok(Arc::new(folder.files(Some(0), Checkpoint::create)?))
}

pub(super) struct Target {
    path: PathBuf,
    pub storage: Storage,
    committer: Committer,
    /// It reads the same as the wall clock.
    clock: Clock,
    realms: StoredRealms,
    retained: StoredRetained,
    /// The copy of each body of the current source, so that queues which share one go on doing so. Never iterated.
    bodies: HashMap<(u64, u16), BodyRef, RandomState>,
    serial: u64,
}

impl Target {
    pub fn create(dir: &Path, now: Time) -> Result<Self> {
        let (mut storage, log, _) = engine::read(open_scratch(dir)?, false)?;
        Ok(Self {
            path: dir.join(CHECKPOINT),
            committer: log.resume(&mut storage)?,
            storage,
            clock: Clock::resume(Reading { store: now.wall, wall: now.wall }, now),
            realms: StoredRealms::default(),
            retained: StoredRetained::new(Retained::default(), &[], Numbering::From(0), true),
            bodies: HashMap::default(),
            serial: 0,
        })
    }

    /// Before the queues of another source.
    pub fn forget_bodies(&mut self) {
        self.bodies.clear();
    }

    pub fn add_managed(&mut self, realms: &[(Arc<Realm>, RealmRecord)]) {
        for (realm, record) in realms {
            self.realms.manage(&mut self.storage, realm, record.clone());
        }
    }

    /// It keeps its ticket, which unfinished replays go by.
    pub fn add_retained(&mut self, FoundRetained { row, message }: &FoundRetained, realm: &Arc<Realm>) -> Result<()> {
        let message = assemble(&Content { realm: realm.id, ..message.content() }, message.provenance());
        self.retained.apply((&mut self.storage, &mut self.realms), &message, (row.ticket, realm), &self.clock);
        self.write_piece(None)
    }

    pub fn add_will(&mut self, clock: &Clock, row: &WillRow, (id, realm): (StoredId, &Arc<Realm>)) -> Result<()> {
        let (client_id, owner, message) = (row.client_id.clone(), row.owner.clone(), row.message.clone());
        let will = Will { id, realm: realm.clone(), client_id, owner, message, delay: row.delay };
        let row = encode_will(&will, row.due.map(|due| self.deadline(clock, due)), &self.clock);
        self.realms.hold(&mut self.storage, realm);
        self.storage.put(Table::Wills, &key(id.0, &[]), &row);
        self.write_piece(None)
    }

    /// Returns its queue, which has no receipts yet.
    pub fn add_session(
        &mut self,
        from: &mut QueueReader<'_>,
        FoundSession { row, queue, subscriptions, .. }: &FoundSession,
        (id, realm): (StoredId, &Arc<Realm>),
        is_kept: impl Fn(&Entry) -> bool,
    ) -> Result<QueueId> {
        let deadline = row.deadline.map(|deadline| self.deadline(&from.clock, deadline));
        let row = SessionRow { id, realm: realm.id, deadline, ..row.clone() };
        self.add_owner(Table::Sessions, &row.encode(), realm);
        for (filter, row) in subscriptions {
            let row = SubscriptionRow { share: 0, ..row.clone() };
            self.storage.put(Table::Subscriptions, &key(self.serial, filter.as_bytes()), &row.encode());
        }
        let as_own = |entry: &Entry| Entry { share: 0, backlog_position: None, affinity: None, ..entry.clone() };
        self.copy_queue(from, *queue, |entry| is_kept(entry).then(|| as_own(entry)))
    }

    pub fn add_backlog(
        &mut self,
        from: &mut QueueReader<'_>,
        (row, queue): (&GroupRow, QueueId),
        realm: &Arc<Realm>,
        is_kept: impl Fn(u64) -> bool,
    ) -> Result<()> {
        self.add_owner(Table::Groups, &GroupRow { realm: realm.id, filter: row.filter.clone() }.encode(), realm);
        self.copy_queue(from, queue, |entry| is_kept(entry.position).then(|| entry.clone())).map(drop)
    }

    /// The row of whatever owns the next queue.
    fn add_owner(&mut self, table: Table, row: &[u8], realm: &Arc<Realm>) {
        self.serial += 1;
        self.realms.hold(&mut self.storage, realm);
        self.storage.put(table, &key(self.serial, &[]), row);
    }

    fn copy_queue(
        &mut self,
        from: &mut QueueReader<'_>,
        queue: QueueId,
        convert: impl Fn(&Entry) -> Option<Entry>,
    ) -> Result<QueueId> {
        let copy = self.storage.create_queue(self.serial);
        for part in [Part::InFlight, Part::Waiting] {
            let mut next = 0;
            while let Some(found) = from.storage.find(queue, part, next)? {
                next = found.position + 1;
                let Some(entry) = convert(found) else { continue };
                let (body, deadline) = (self.copy_body(from, entry.body)?, self.deadline(&from.clock, entry.deadline));
                self.storage.skip_to(copy, part, entry.position);
                self.storage.push(copy, part, Entry { body, deadline, ..entry });
                self.write_piece(Some(from.storage))?;
            }
            self.storage.skip_to(copy, part, from.storage.queue(queue).tail(part));
        }
        from.storage.shed();
        self.write_piece(None).map(|()| copy)
    }

    fn copy_body(&mut self, from: &mut QueueReader<'_>, body: BodyRef) -> Result<BodyRef> {
        if let Some(&copy) = self.bodies.get(&(body.chunk, body.index)) {
            return Ok(copy);
        }
        // A body does not name its realm.
        let message = from.storage.read_body(body, RealmId::DEFAULT, &from.clock)?;
        let copy = self.storage.add_body(&message.content(), &self.clock);
        self.bodies.insert((body.chunk, body.index), copy);
        Ok(copy)
    }

    fn deadline(&self, clock: &Clock, on_disk: u64) -> u64 {
        self.clock.on_disk(clock.steady(on_disk))
    }

    fn write_piece(&mut self, source: Option<&mut Storage>) -> Result<()> {
        if self.committer.uncommitted_bytes(&self.storage) < PIECE_BYTES {
            return Ok(());
        }
        if let Some(source) = source {
            source.shed();
        }
        self.committer.checkpoint_now(&mut self.storage, self.clock.now())
    }

    /// For the shared partition, whose outbox numbers the retained messages that are to come.
    pub fn set_counter(&mut self, ticket: u64) {
        put_note(&mut self.storage, RowKey::Counter, ticket);
    }

    /// Returns a checkpoint that needs no log. No retained message or replay has a later ticket than this one.
    pub fn finish(mut self, ticket: u64) -> Result<File> {
        let state = State { clock: self.clock.reading(), serial: self.serial, ticket };
        self.storage.put(Table::Meta, State::KEY, &state.encode());
        self.committer.checkpoint_now(&mut self.storage, self.clock.now())?;
        self.committer.close(self.storage, self.clock.now())?;
        File::open(self.path).map_err(StoreError::Io)
    }
}
