//! A durable session as the store holds it, and how it begins, comes, goes and ends.

mod enqueue;
mod feed;
mod groups;
mod replay;
mod stored_queue;
mod sweep;

use std::collections::VecDeque;
use std::sync::Arc;

pub(super) use self::groups::StoredBacklog;
pub(super) use self::replay::Replay;
use self::replay::Source;
use self::stored_queue::StoredQueue;
use self::sweep::Walk;
use crate::auth::Permissions;
use crate::delivery::{Expiry, MemoryQueue, NARROW_WINDOW, Reading, Recipient, reassign_at};
use crate::mesh::store::{Attach, Reply};
use crate::mesh::{Mesh, PeerId, Settlement, StoreMessage};
use crate::message::{ClientKey, Delivery, DropReason, GroupId, Lost, Subscriber, Subscription};
use crate::observe::{Past, Who};
use crate::realm::{Permit, Queued, Realm};
use crate::routing::{Cursor, Presence};
use crate::store::Store;
use crate::store::clock::Clock;
use crate::store::engine::{QueueId, Storage};
use crate::store::format::{BodyRef, SessionRow, SubscriptionRow, Table, key};
use crate::store::queue::{Part, Queue, position_of};
use crate::time::{Millis, NEVER, after_seconds};
use crate::topic::Filter;

pub(crate) struct Session {
    /// Begins the keys of its rows. A later session has a higher one.
    pub serial: u64,
    pub row: SessionRow,
    pub realm: Arc<Realm>,
    pub client: ClientKey,
    /// Where it was last attached.
    pub shard: PeerId,
    pub permissions: Option<Arc<Permissions>>,
    pub queue: QueueId,
    /// Its share of `max_queued_per_realm`.
    queued: Permit<Queued>,
    /// The groups that it joined in format 1, with the numbers that marked their entries in its queue.
    pub old_shares: Vec<(u64, GroupId)>,
    pub replays: VecDeque<Replay>,
    pub feed: Option<Box<Feed>>,
    /// While it is offline, the entries in flight before this position are known not to give way.
    pub kept_before: u64,
    pub expiry: Expiry,
    /// While it is away: when it gives up what it has been sent for groups.
    pub reassign_at: Millis,
    pub walk: Option<Box<Walk>>,
    /// Its places in the store's `sweep_times` and `sweeps`.
    pub sweep_at: Millis,
    pub is_listed: bool,
    /// Once it has ended: the subscriptions whose rows are still to be deleted.
    pub last_filters: Vec<Box<str>>,
}

/// The feed to a connection.
pub(crate) struct Feed {
    pub number: u32,
    /// What has been fed and not yet credited.
    pub uncredited: u64,
    pub receive_maximum: u16,
    pub slows_publishers: bool,
    pub reading: Reading,
    /// The entries in flight before this position have been fed.
    pub fed: u64,
    /// The bodies of those entries, which cannot give way.
    pub in_flight_bytes: u64,
    pub most_in_flight: u32,
    /// QoS 0 messages that wait for their turn or for credit.
    pub pending_qos0: MemoryQueue<Place>,
    /// Fed, and to be sent to the shard after the commit.
    pub out: Vec<Delivery>,
    /// How many were sent together last time, so that `out` is allocated once.
    pub last_batch: u8,
    /// Its CONNACK or a SUBACK waits for a commit, and nothing may overtake that.
    pub confirming: bool,
    /// It is on the list of those to be fed.
    pub ready_to_feed: bool,
    /// A backlog had something for it while it had no room.
    pub was_passed_over: bool,
}

impl Feed {
    /// The entry in flight at this position has been fed.
    #[inline]
    pub fn advance(&mut self, position: u64, body: BodyRef) {
        self.fed = position + 1;
        self.in_flight_bytes += u64::from(body.size);
    }

    /// Whether one more entry may join those in flight.
    #[inline]
    pub fn has_window(&self, queue: &Queue) -> bool {
        self.in_flight_bytes < self.most_in_flight.into() && queue.has_free_id()
    }

    /// Changes what is uncredited, and keeps `total` the sum over all links of what a narrow window would not hold.
    pub fn set_uncredited(&mut self, bytes: u64, total: &mut u64) {
        *total -= self.uncredited.saturating_sub(NARROW_WINDOW);
        *total += bytes.saturating_sub(NARROW_WINDOW);
        self.uncredited = bytes;
    }
}

/// The place of something that is not an entry: before a waiting position, and then in the order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub before: u64,
    pub arrival: u64,
}

impl Session {
    pub fn new(serial: u64, row: SessionRow, realm: Arc<Realm>, queue: QueueId, mesh: &Mesh<StoreMessage>) -> Self {
        let client = mesh.topology().client_key(realm.id, &row.client_id);
        Self {
            serial,
            row,
            queued: Permit::new(&realm, 0),
            realm,
            client,
            shard: mesh.topology().shard_of(client.0),
            permissions: None,
            queue,
            old_shares: Vec::new(),
            replays: VecDeque::new(),
            feed: None,
            kept_before: 0,
            expiry: Expiry::default(),
            reassign_at: NEVER,
            walk: None,
            sweep_at: NEVER,
            is_listed: false,
            last_filters: Vec::new(),
        }
    }

    #[inline]
    pub fn recipient(&self) -> Recipient<'_> {
        Recipient { key: self.client, client_id: &self.row.client_id, permissions: self.permissions.as_deref() }
    }

    pub fn who(&self) -> Who<'_> {
        Who { realm: &self.realm, key: self.client, name: &self.row.client_id }
    }

    /// Its queue for the delivery policy's rules, and when that is searched for expired entries.
    pub fn parts<'a>(&'a mut self, storage: &'a mut Storage, clock: &'a Clock) -> (StoredQueue<'a>, &'a mut Expiry) {
        let kept_before = self.feed.is_none().then_some(&mut self.kept_before);
        (StoredQueue { storage, clock, id: self.queue, realm: self.realm.id, kept_before }, &mut self.expiry)
    }

    /// Whether its entries count towards `max_queued_per_realm`.
    pub fn is_offline(&self) -> bool {
        self.feed.is_none() && !self.row.ended
    }

    /// Brings its share of `max_queued_per_realm` up to date.
    pub fn count_queued(&mut self, storage: &Storage) {
        self.queued.set(if self.is_offline() { storage.queue(self.queue).size().messages } else { 0 });
    }

    pub fn has_credit(&self, window: u64) -> bool {
        self.feed.as_ref().is_some_and(|feed| feed.uncredited < window)
    }

    /// Whether one more entry could be put in flight and fed, ahead of whatever waits.
    #[inline]
    pub fn has_room_in_flight(&self, storage: &Storage, window: u64) -> bool {
        let Some(feed) = &self.feed else { return false };
        let queue = storage.queue(self.queue);
        feed.uncredited < window && feed.fed == queue.tail(Part::InFlight) && feed.has_window(queue)
    }

    /// Whether a new message can be fed at once, with nothing before it.
    #[inline]
    pub fn is_ready(&self, storage: &Storage, window: u64) -> bool {
        let Some(feed) = &self.feed else { return false };
        let queue = storage.queue(self.queue);
        self.has_room_in_flight(storage, window)
            && feed.pending_qos0.is_empty()
            && queue.head(Part::Waiting) == queue.tail(Part::Waiting)
            && self.replays.is_empty()
    }

    pub fn save(&self, storage: &mut Storage) {
        storage.put(Table::Sessions, &key(self.serial, &[]), &self.row.encode());
    }
}

impl Store {
    pub(in crate::store) fn attach(&mut self, shard: PeerId, attach: Attach) {
        let Attach {
            session: id,
            feed,
            realm,
            client_id,
            owner,
            expiry,
            permissions,
            receive_maximum,
            slows_publishers,
        } = attach;
        if realm.is_ended() {
            return;
        }
        let slot = *self.slots.entry(id).or_insert_with(|| {
            self.serial += 1;
            self.stored_realms.hold(&mut self.storage, &realm);
            let row = SessionRow { id, realm: realm.id, client_id, owner: None, expiry, deadline: None, ended: false };
            let queue = self.storage.create_queue(self.serial);
            self.sessions.insert(Session::new(self.serial, row, realm, queue, &self.mesh))
        });
        self.end_feed(slot, u64::MAX);
        let session = &mut self.sessions[slot];
        self.storage.set_reader(session.queue, true);
        (session.row.owner, session.row.expiry, session.row.deadline) = (owner, expiry, None);
        (session.shard, session.permissions, session.reassign_at) = (shard, permissions, NEVER);
        let mut reading = Reading::default();
        reading.begin(self.clock.now());
        session.feed = Some(Box::new(Feed {
            number: feed,
            uncredited: 0,
            receive_maximum,
            slows_publishers,
            reading,
            fed: self.storage.queue(session.queue).head(Part::InFlight),
            in_flight_bytes: 0,
            most_in_flight: self.space.most_in_flight() as u32,
            pending_qos0: MemoryQueue::default(),
            out: Vec::new(),
            last_batch: 0,
            confirming: false,
            ready_to_feed: false,
            was_passed_over: false,
        }));
        session.count_queued(&self.storage);
        session.save(&mut self.storage);
        self.update_groups(slot);
        self.confirm_first(slot);
        self.wake(slot);
    }

    pub(in crate::store) fn detach(&mut self, slot: usize, expiry: u32, last_sent: u16) {
        let fed = self.sessions[slot].feed.as_ref().map_or(0, |feed| feed.fed);
        self.end_feed(slot, position_of(last_sent, fed).map_or(0, |position| position + 1));
        let session = &mut self.sessions[slot];
        session.row.expiry = expiry;
        session.row.deadline = Some(self.clock.on_disk(after_seconds(self.clock.now(), expiry)));
        session.save(&mut self.storage);
        self.space.note_evictable();
        self.note_absence(slot, false);
        if self.storage.queue(self.sessions[slot].queue).expiring() > 0 {
            self.sweep_by(slot, self.clock.now());
        }
    }

    /// Ends a session's feed and has its shard close the connection, so that what is in flight can give way. Returns
    /// how much that is.
    pub(in crate::store) fn cut_off(&mut self, slot: usize) -> u64 {
        let Session { feed: Some(feed), client, shard, row, .. } = &self.sessions[slot] else { return 0 };
        let (bytes, reply) =
            (feed.in_flight_bytes, Reply::CutOff { client: *client, session: row.id, feed: feed.number });
        self.replies.send_after_feeds(*shard, reply);
        self.end_feed(slot, u64::MAX);
        bytes
    }

    /// Has an offline session give back what it holds for groups: the unsent part now, and the rest in a while.
    pub(in crate::store) fn note_absence(&mut self, slot: usize, has_old_entries: bool) {
        let session = &mut self.sessions[slot];
        if self.storage.queue(session.queue).shared() > 0 {
            session.reassign_at = reassign_at(&self.config, self.clock.now());
            self.start_walk(slot, has_old_entries, false);
        }
    }

    /// The session is gone at once. Its queue is cleared away over the next steps.
    pub(in crate::store) fn end_session(&mut self, slot: usize) {
        self.end_feed(slot, u64::MAX);
        let session = &mut self.sessions[slot];
        session.row.ended = true;
        session.count_queued(&self.storage);
        session.replays.clear();
        session.last_filters = self.router.subscriptions(slot as u32).map(|(filter, _)| filter.into()).collect();
        session.save(&mut self.storage);
        self.slots.remove(&session.row.id);
        self.router.unsubscribe_all(&mut self.mesh, slot as u32);
        self.start_walk(slot, true, true);
    }

    /// For a session that has ended, and whose queue is empty.
    fn delete_session(&mut self, slot: usize) {
        let session = self.sessions.remove(slot);
        debug_assert!(session.row.ended && session.feed.is_none());
        self.sweep_times.remove(&(session.sweep_at, slot));
        for filter in session.last_filters {
            self.storage.remove(Table::Subscriptions, &key(session.serial, filter.as_bytes()));
        }
        self.storage.delete_queue(session.queue);
        self.storage.remove(Table::Sessions, &key(session.serial, &[]));
        self.stored_realms.release(&mut self.storage, session.realm.id);
    }

    /// Leaves the session offline. The entries in flight from `unsent` on did not reach the client.
    fn end_feed(&mut self, slot: usize, unsent: u64) {
        let session = &mut self.sessions[slot];
        let Some(mut feed) = session.feed.take() else { return };
        feed.set_uncredited(0, &mut self.widely_fed);
        self.storage.end_feed(session.queue, unsent);
        session.kept_before = 0;
        session.count_queued(&self.storage);
        self.update_groups(slot);
        let pending = feed.pending_qos0.take_if(&mut self.balance, |_| true);
        for Delivery { message, options, .. } in feed.out.into_iter().filter(|it| it.packet_id == 0).chain(pending) {
            match (options.lease(), options.group) {
                (Some(lease), _) => self.settle_for_member(lease, Settlement::Returned),
                (None, Some(group)) => self.hand_back(group, message),
                (None, None) => self.report_session_drops(slot, Lost::one(message.mark()), DropReason::Disconnected),
            }
        }
    }

    pub(in crate::store) fn subscribe(
        &mut self,
        slot: usize,
        text: &str,
        subscription: Subscription,
        (replay, past): (bool, Option<Arc<Past>>),
    ) {
        let Ok(filter) = Filter::parse(text) else { return };
        let place = self.next_place(slot);
        let session = &mut self.sessions[slot];
        let (realm, subscriber) = (session.realm.id, Subscriber { session: slot as u32, subscription });
        let presence = Presence { connected: session.feed.is_some(), persistent: true };
        let new = self.router.subscribe(&mut self.mesh, &session.realm, filter, subscriber, presence);
        let mut row = SubscriptionRow { subscription, ..SubscriptionRow::default() };
        let group = filter.group.map(|name| self.router.group_id(realm, name, filter.pattern));
        if let Some(group) = group {
            row.share = session.old_shares.iter().find(|(_, other)| *other == group).map_or(0, |(share, _)| *share);
        } else if replay || past.is_some() {
            if let Some(past) = &past {
                self.mesh.send_cuts(past);
            }
            if !new {
                session.replays.retain(|replay| replay.cursor.pattern() != text);
            }
            let ticket = self.mesh.applied_ticket();
            let source = match past {
                Some(_) => Source::History { asked_at: self.clock.reading().wall },
                None => Source::Retained { last_ticket: self.retained.ticket_on_disk(ticket) },
            };
            let cursor = Cursor::new(realm, text, ticket).or_recalling(past, new);
            row.replay = session.replays.push_back_mut(Replay { place, subscription, cursor, source }).row();
        } else if !new && let Some(replay) = session.replays.iter_mut().find(|it| it.cursor.pattern() == text) {
            replay.subscription = subscription;
            row.replay = replay.row();
        }
        self.storage.put(Table::Subscriptions, &key(session.serial, text.as_bytes()), &row.encode());
        self.confirm_first(slot);
        if let Some(group) = group.filter(|_| new) {
            self.update_group(slot, group);
        }
        // At once, so that the replay is not lost to a second SUBSCRIBE in the same step.
        self.feed(slot);
    }

    pub(in crate::store) fn unsubscribe(&mut self, slot: usize, text: &str) {
        let Ok(filter) = Filter::parse(text) else { return };
        let session = &mut self.sessions[slot];
        if !self.router.unsubscribe(&mut self.mesh, session.realm.id, filter, slot as u32) {
            return;
        }
        self.storage.remove(Table::Subscriptions, &key(session.serial, text.as_bytes()));
        match filter.group.map(|name| self.router.group_id(session.realm.id, name, filter.pattern)) {
            Some(group) => {
                session.old_shares.retain(|(_, other)| *other != group);
                self.update_group(slot, group);
            }
            None => session.replays.retain(|replay| replay.cursor.pattern() != text),
        }
        self.wake(slot);
    }

    pub(in crate::store) fn next_place(&mut self, slot: usize) -> Place {
        self.arrivals += 1;
        Place { before: self.storage.queue(self.sessions[slot].queue).tail(Part::Waiting), arrival: self.arrivals }
    }

    fn confirm_first(&mut self, slot: usize) {
        if let Some(feed) = &mut self.sessions[slot].feed
            && !std::mem::replace(&mut feed.confirming, true)
        {
            self.replies.note_feed(slot);
        }
    }
}
