//! A store that is being copied.

use std::mem;
use std::sync::Arc;

use crate::delivery::Fate;
use crate::realm::{Realm, RealmId, RealmRecord, Realms};
use crate::store::clock::Clock;
use crate::store::engine::Storage;
use crate::store::error::Result;
use crate::store::queue::Entry;
use crate::store::realms::StoredRealms;
use crate::store::recover::{Contents, FoundSession, restore_realms};
use crate::time::Time;

/// All that a start would read of it.
pub(super) struct Source {
    pub contents: Contents,
    pub managed: Vec<(Arc<Realm>, RealmRecord)>,
    /// The entries that its sessions have from backlogs, less those that an ended session is about to give back.
    pub leased: Vec<Entry>,
    realms: StoredRealms,
}

impl Source {
    /// Its realms join `directory`, which decides whether they have ended.
    pub fn read(storage: &mut Storage, version: u64, directory: &Realms, now: Time) -> Result<Self> {
        let mut contents = Contents::read(storage, version, now)?;
        let (realms, managed) = restore_realms(mem::take(&mut contents.realms), directory);
        let mut leased = Vec::new();
        for FoundSession { row, leased: entries, .. } in contents.sessions.values_mut() {
            leased.extend(
                entries.drain(..).filter(|it| !row.ended || Fate::of(true, it.qos, it.stage) != Fate::PassedOn),
            );
        }
        contents.sessions.retain(|_, session| !session.row.ended);
        Ok(Self { contents, managed, leased, realms })
    }

    /// `None` if it has ended.
    pub fn realm(&self, id: RealmId) -> Option<&Arc<Realm>> {
        self.realms.get(id).filter(|realm| !realm.is_ended())
    }

    pub fn reader<'a>(&self, storage: &'a mut Storage) -> QueueReader<'a> {
        QueueReader { storage, clock: self.contents.clock }
    }
}

/// The way to its queues and bodies, which are read only as they are copied.
pub(super) struct QueueReader<'a> {
    pub storage: &'a mut Storage,
    pub clock: Clock,
}
