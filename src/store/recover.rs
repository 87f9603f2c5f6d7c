//! From the files to a running store. Everything is read but the bodies, and the queues' pages that
//! hold no leases.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::Store;
use super::clock::{Clock, Reading};
use super::disk::Volume;
use super::engine::{self, Committer, FoundLog, QueueId, Storage};
use super::error::Result;
use super::format::{
    GroupRow, RealmRow, SessionRow, State, SubscriptionRow, Table, VERSION, WillRow, key, malformed, split_key, text,
};
use super::partition::{self, Numbered};
use super::queue::{Entry, Part};
use super::realms::StoredRealms;
use super::retained::{self, FoundRetained, Numbering, StoredRetained};
use super::session::{Replay, Session, StoredBacklog};
use crate::config::Config;
use crate::delivery::Expiry;
use crate::mesh::Topology;
use crate::mesh::node::RowKey;
use crate::mesh::store::{Recovered, RecoveredSession, StoredId, Will};
use crate::message::{GroupName, Message, Subscriber};
use crate::realm::{Realm, RealmId, RealmRecord, Realms};
use crate::routing::{Presence, Retained};
use crate::shard::Shard;
use crate::time::{Time, after_seconds};
use crate::topic::Filter;

/// A store that has proved sound, and whose files have not been changed.
pub(super) struct Found {
    storage: Storage,
    log: FoundLog,
    version: u64,
    contents: Contents,
}

pub(super) struct Contents {
    pub state: State,
    pub clock: Clock,
    pub realms: BTreeMap<RealmId, RealmRow>,
    pub wills: Vec<(StoredId, WillRow)>,
    /// By realm and topic.
    pub retained: Vec<FoundRetained>,
    pub sessions: BTreeMap<u64, FoundSession>,
    pub groups: Vec<(GroupRow, StoredBacklog)>,
    /// Only in a partition.
    pub gateway_rows: Vec<(RowKey, Vec<u8>)>,
}

pub(super) struct FoundSession {
    pub row: SessionRow,
    pub queue: QueueId,
    pub subscriptions: Vec<(Box<str>, SubscriptionRow)>,
    /// Its entries that are leased from a backlog.
    pub leased: Vec<Entry>,
}

impl Contents {
    pub fn read(storage: &mut Storage, version: u64, now: Time) -> Result<Self> {
        let state = match storage.get(Table::Meta, State::KEY)? {
            Some(row) if version == 1 => State::decode_format_1(&row)?,
            Some(row) => State::decode(&row)?,
            None => State { clock: Reading { store: now.wall, wall: now.wall }, serial: 0, ticket: 0 },
        };
        let clock = Clock::resume(state.clock, now);
        let (mut realms, mut wills) = (BTreeMap::new(), Vec::new());
        storage.scan(Table::Realms, |key, row| {
            realms.insert(RealmId(split_key(key)?.0), RealmRow::decode(row)?);
            Ok(())
        })?;
        let retained = retained::read_all(storage, &clock)?;
        storage.scan(Table::Wills, |key, row| {
            wills.push((StoredId(split_key(key)?.0), WillRow::decode(row, &clock)?));
            Ok(())
        })?;
        let mut queues = BTreeMap::from_iter(storage.queues());
        let (sessions, groups) = (read_sessions(storage, &mut queues)?, read_groups(storage, &mut queues)?);
        let messages = retained.iter().map(|it| &it.message).chain(wills.iter().map(|(_, it)| &it.message));
        let owners = sessions.values().map(|session| session.row.realm).chain(groups.iter().map(|(row, _)| row.realm));
        // Every queue has an owner, and everything has its realm.
        if !queues.is_empty() || !messages.map(Message::realm).chain(owners).all(|realm| realms.contains_key(&realm)) {
            return Err(malformed());
        }
        let gateway_rows = partition::read_rows(storage)?;
        Ok(Self { state, clock, realms, wills, retained, sessions, groups, gateway_rows })
    }
}

impl Found {
    pub fn read(volume: Arc<dyn Volume>, check_every_page: bool, now: Time) -> Result<Self> {
        let (storage, log, version) = engine::read(volume, check_every_page)?;
        Self::of(storage, log, version, now)
    }

    pub fn of(mut storage: Storage, log: FoundLog, version: u64, now: Time) -> Result<Self> {
        Ok(Self { contents: Contents::read(&mut storage, version, now)?, storage, log, version })
    }

    /// Opens the files for writing, in this release's format, and brings the realms back.
    pub fn restore(self, realms: &Realms) -> Result<(Opened, Recovered)> {
        let Self { mut storage, log, version, mut contents } = self;
        if version < VERSION {
            // Every other row of format 1 reads the same in format 2.
            storage.put(Table::Meta, State::KEY, &contents.state.encode());
        }
        let committer = log.resume(&mut storage)?;
        if version < VERSION {
            tracing::info!(from = version, to = VERSION, "migrated the store to a format that earlier releases refuse");
        }
        let (mut stored_realms, managed) = restore_realms(mem::take(&mut contents.realms), realms);
        let mut hold = |storage: &mut Storage, id| {
            let realm = stored_realms.get(id).expect("checked when it was read").clone();
            stored_realms.hold(storage, &realm);
            realm
        };
        let (mut recovered, mut wills, clock) = (Recovered::default(), BTreeMap::new(), contents.clock);
        for FoundRetained { message, .. } in &contents.retained {
            let realm = hold(&mut storage, message.realm());
            recovered.retained.extend((!realm.is_ended()).then(|| (realm, message.clone())));
        }
        for (id, WillRow { client_id, owner, delay, due, message }) in mem::take(&mut contents.wills) {
            let left = |due| clock.steady(due).saturating_sub(clock.now()).div_ceil(1000).min(delay.into()) as u32;
            let realm = hold(&mut storage, message.realm());
            let will = Will { id, realm, client_id, owner, message, delay: due.map_or(delay, left) };
            recovered.wills.extend((!will.realm.is_ended()).then(|| will.clone()));
            wills.insert(id, will);
        }
        for (row, _) in &contents.groups {
            hold(&mut storage, row.realm);
        }
        // A crash can fall between a new session and the end of the one it replaces, if they were on two shards.
        let live = contents.sessions.iter().filter(|(_, session)| !session.row.ended);
        let newest: BTreeMap<_, _> =
            live.map(|(&serial, it)| ((it.row.realm, it.row.client_id.clone()), serial)).collect();
        for (&serial, FoundSession { row, queue, subscriptions, .. }) in &mut contents.sessions {
            let realm = hold(&mut storage, row.realm);
            let replaced = !row.ended && newest[&(row.realm, row.client_id.clone())] != serial;
            let rewrite = replaced || row.deadline.is_none();
            row.ended |= replaced || realm.is_ended();
            // Nobody knows when a crash happened, and its clients could not come back before now.
            let deadline = *row.deadline.get_or_insert(clock.on_disk(after_seconds(clock.now(), row.expiry)));
            if rewrite {
                storage.put(Table::Sessions, &key(serial, &[]), &row.encode());
            }
            recovered.sessions.extend((!row.ended).then(|| RecoveredSession {
                id: row.id,
                realm,
                client_id: row.client_id.clone(),
                owner: row.owner.clone(),
                expiry: row.expiry,
                expires_at: clock.steady(deadline),
                subscriptions: subscriptions.iter().map(|(filter, row)| (filter.clone(), row.subscription)).collect(),
                receipts: storage.queue(*queue).receipts().collect(),
            }));
        }
        stored_realms.forget_empty(&mut storage);
        Ok((Opened { engine: (storage, committer), contents, stored_realms, managed, wills }, recovered))
    }
}

/// Each takes its queue out of `queues`.
fn read_groups(storage: &mut Storage, queues: &mut BTreeMap<u64, QueueId>) -> Result<Vec<(GroupRow, StoredBacklog)>> {
    let mut rows = Vec::new();
    storage.scan(Table::Groups, |key, row| {
        rows.push((split_key(key)?.0, GroupRow::decode(row)?));
        Ok(())
    })?;
    let with_queue = |(serial, row)| {
        Ok((row, StoredBacklog { serial, queue: queues.remove(&serial).ok_or_else(malformed)?, is_saved: true }))
    };
    rows.into_iter().map(with_queue).collect()
}

fn read_leases(storage: &mut Storage, queue: QueueId) -> Result<Vec<Entry>> {
    let (mut leased, mut from) = (Vec::new(), 0);
    while storage.queue(queue).shared() > leased.len() as u64
        && let Some(entry) = storage.find(queue, Part::InFlight, from)?
    {
        from = entry.position + 1;
        leased.extend(entry.backlog_position.map(|_| entry.clone()));
    }
    Ok(leased)
}

/// Each takes its queue out of `queues`.
fn read_sessions(storage: &mut Storage, queues: &mut BTreeMap<u64, QueueId>) -> Result<BTreeMap<u64, FoundSession>> {
    let (mut rows, mut sessions) = (Vec::new(), BTreeMap::new());
    storage.scan(Table::Sessions, |key, row| {
        rows.push((split_key(key)?.0, SessionRow::decode(row)?));
        Ok(())
    })?;
    for (serial, row) in rows {
        let queue = queues.remove(&serial).unwrap_or_else(|| storage.create_queue(serial));
        sessions.insert(
            serial,
            FoundSession { row, queue, subscriptions: Vec::new(), leased: read_leases(storage, queue)? },
        );
    }
    storage.scan(Table::Subscriptions, |key, row| {
        let (serial, filter) = split_key(key)?;
        let session = sessions.get_mut(&serial).ok_or_else(malformed)?;
        Filter::parse(text(filter)?).map_err(|_| malformed())?;
        session.subscriptions.push((text(filter)?.into(), SubscriptionRow::decode(row)?));
        Ok(())
    })?;
    Ok(sessions)
}

/// Where two have one name, a managed realm comes before a named one, and a later before an earlier.
pub(super) fn restore_realms(
    rows: BTreeMap<RealmId, RealmRow>,
    realms: &Realms,
) -> (StoredRealms, Vec<(Arc<Realm>, RealmRecord)>) {
    let (mut rows, mut stored_realms) = (Vec::from_iter(rows), StoredRealms::default());
    let mut all_managed = Vec::new();
    rows.sort_by_key(|(_, row)| Reverse(row.record.as_ref().map(|record| record.created_at)));
    for (id, RealmRow { name, ended, record }) in rows {
        let managed = record.is_some();
        let realm = if ended { Realm::new(id, name) } else { realms.restore(id, &name, record.clone()) };
        if ended {
            realm.end();
        }
        all_managed.extend(record.filter(|_| !realm.is_ended()).map(|record| (realm.clone(), record)));
        stored_realms.restore(realm, managed);
    }
    (stored_realms, all_managed)
}

/// A store that has been read, and waits to learn how many shards there are.
pub(crate) struct Opened {
    engine: (Storage, Committer),
    contents: Contents,
    stored_realms: StoredRealms,
    managed: Vec<(Arc<Realm>, RealmRecord)>,
    wills: BTreeMap<StoredId, Will>,
}

impl Opened {
    /// What the gateway has written into a partition.
    pub(crate) fn take_gateway_rows(&mut self) -> Vec<(RowKey, Vec<u8>)> {
        mem::take(&mut self.contents.gateway_rows)
    }

    /// Those in realms that have not ended, by realm and topic.
    pub(crate) fn retained(&self) -> Vec<Numbered> {
        let with_realm =
            |it: &FoundRetained| Some((it.row.ticket, self.live_realm(&it.message)?.clone(), it.message.clone()));
        self.contents.retained.iter().filter_map(with_realm).collect()
    }

    pub(crate) fn managed_realms(&self) -> Vec<(Arc<Realm>, RealmRecord)> {
        self.managed.clone()
    }

    fn live_realm(&self, message: &Message) -> Option<&Arc<Realm>> {
        self.stored_realms.get(message.realm()).filter(|realm| !realm.is_ended())
    }

    /// The store announces its subscriptions. No client may publish until its mesh has settled.
    pub(crate) fn start(self, topology: Topology, config: Arc<Config>) -> Store {
        let numbering = Numbering::From(self.contents.state.ticket);
        self.start_with(None, numbering, topology, config)
    }

    /// The same for a partition. Unless it is the shared one, it is given the retained messages up to a number.
    pub(crate) fn start_partition(
        self,
        replica: Option<(Vec<Numbered>, u64)>,
        topology: Topology,
        config: Arc<Config>,
    ) -> Store {
        let (replica, number) = replica.unzip();
        let numbering = Numbering::Given(number.unwrap_or(self.contents.state.ticket));
        self.start_with(replica, numbering, topology, config)
    }

    fn start_with(
        self,
        given: Option<Vec<Numbered>>,
        numbering: Numbering,
        topology: Topology,
        config: Arc<Config>,
    ) -> Store {
        let (has_rows, live) = (given.is_none(), given.unwrap_or_else(|| self.retained()));
        let dead =
            self.contents.retained.iter().map(|it| &it.message).filter(|message| self.live_realm(message).is_none());
        let dead = Vec::from_iter(dead.cloned());
        let Contents { state, clock, retained, sessions, groups, .. } = self.contents;
        // Tickets count from 1 again, and here keep their order, which unfinished replays go by.
        let mut order = Vec::from_iter(live.iter().map(|(number, ..)| *number).zip(0..));
        order.sort_unstable();
        let mut renumbered = vec![0; order.len()];
        for (&(_, index), ticket) in order.iter().zip(1..) {
            renumbered[index] = ticket;
        }
        let replica = Retained::from_sorted(
            live.into_iter().zip(renumbered).map(|((.., message), ticket)| (message, ticket, None)),
        );
        let tickets = Vec::from_iter(order.into_iter().map(|(ticket, _)| ticket));

        let stored = StoredRetained::new(replica, &retained, numbering, has_rows);
        let mut store = Store::new(self.engine, stored, clock, topology, config);
        (store.serial, store.stored_realms, store.wills) = (state.serial, self.stored_realms, self.wills);
        for message in &dead {
            store.retained.forget(&mut store.storage, &mut store.stored_realms, message);
        }
        for (row, backlog) in groups {
            store.adopt_backlog(row, backlog);
        }
        for (serial, session) in sessions {
            store.adopt(serial, session, &tickets);
        }
        for realm in Vec::from_iter(store.stored_realms.ended()) {
            store.end_realm(realm);
        }
        store.warn_of_small_disk();
        store.measure_space();
        store.publish_stats();
        store
    }
}

impl Store {
    /// Shows a shard what the store holds and wants, so that its very first message is routed rightly.
    pub(crate) fn introduce(&mut self, shard: &mut Shard, recovered: &Recovered) {
        shard.restore(recovered);
        if let Some(batch) = self.mesh.poll_batch(shard.mesh().me()) {
            shard.mesh().handle_batch(self.mesh.me(), batch);
        }
        while shard.mesh().has_message() {
            shard.work();
        }
    }

    /// If no member turns out to have outlived the last run, the first step ends it.
    fn adopt_backlog(&mut self, row: GroupRow, backlog: StoredBacklog) {
        let realm = self.stored_realms.get(row.realm).expect("the backlog holds it").clone();
        let filter = Filter::parse(&row.filter).expect("checked when it was read");
        let group = self.router.group_id(realm.id, filter.group.unwrap_or_default(), filter.pattern);
        let name = GroupName { realm, filter: row.filter.into() };
        self.groups.insert(backlog.serial, group);
        self.storage.set_reader(backlog.queue, true);
        self.with_backlogs(|backlogs, store| backlogs.restore(store, group, name, backlog));
    }

    fn adopt(&mut self, serial: u64, found: FoundSession, tickets: &[u64]) {
        let realm = self.stored_realms.get(found.row.realm).expect("the session holds it").clone();
        let mut session = Session::new(serial, found.row, realm, found.queue, &self.mesh);
        let (slot, realm, ended) = (self.sessions.vacant_key(), session.realm.id, session.row.ended);
        for (text, SubscriptionRow { subscription, share, replay }) in found.subscriptions {
            let filter = Filter::parse(&text).expect("checked when it was read");
            let group = filter.group.map(|name| self.router.group_id(realm, name, filter.pattern));
            session.old_shares.extend(group.filter(|_| share != 0).map(|group| (share, group)));
            if ended {
                session.last_filters.push(text);
                continue;
            }
            let subscriber = Subscriber { session: slot as u32, subscription };
            let presence = Presence { connected: false, persistent: true };
            self.router.subscribe(&mut self.mesh, &session.realm, filter, subscriber, presence);
            session.replays.extend(replay.map(|row| Replay::restore(row, (realm, &text), subscription, tickets)));
        }
        session.replays.make_contiguous().sort_by_key(|replay| replay.place);
        let (queue, expiry) = session.parts(&mut self.storage, &self.clock);
        *expiry = Expiry::of_found(&queue, self.clock.now());
        let has_old_entries = self.storage.queue(session.queue).shared() > found.leased.len() as u64;
        for entry in &found.leased {
            if let Some(lease) = self.lease_of(entry).filter(|_| self.partition.is_none()) {
                self.leased.add(entry.body.size.into());
                self.backlogs.restore_lease(
                    lease,
                    entry.body.size.into(),
                    self.clock.steady(entry.deadline),
                    entry.affinity,
                );
            }
        }
        if !ended {
            session.count_queued(&self.storage);
            self.slots.insert(session.row.id, slot);
        }
        self.sessions.insert(session);
        if ended {
            self.start_walk(slot, true, true);
        } else {
            self.update_groups(slot);
            self.note_absence(slot, has_old_entries);
            self.arm(slot);
        }
    }
}
