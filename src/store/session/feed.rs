//! Out of a session's queue to its shard, and what the shard says became of it.

use tracing::warn;

use super::{Session, Source};
use crate::delivery::{QueueSize, Replayed, feed_window};
use crate::mesh::Settlement;
use crate::message::{Delivery, DeliveryOptions, DropReason, Lost, Stage};
use crate::observe::gap_notice;
use crate::packet::QoS;
use crate::store::Store;
use crate::store::error::Result;
use crate::store::format::{BodyRef, SubscriptionRow, Table, key};
use crate::store::queue::{Entry, Part, packet_id};

/// What it counts for when a replay passes over a run of topics.
const SKIP_WORK: usize = 16;

impl Store {
    /// A delivery is over: acknowledged, or dropped and counted by the shard.
    #[inline]
    pub(in crate::store) fn finish(&mut self, slot: usize, position: u64) -> Result<()> {
        self.discard(slot, Part::InFlight, position, Settlement::Done)?;
        self.wake(slot);
        Ok(())
    }

    /// Its PUBREC has come.
    pub(in crate::store) fn release(&mut self, slot: usize, position: u64) -> Result<()> {
        let queue = self.sessions[slot].queue;
        let entry = self.storage.find(queue, Part::InFlight, position)?.filter(|it| it.position == position).cloned();
        if let Some(entry) = entry {
            self.storage.set_stage(queue, position, Stage::Released)?;
            self.settle_entry(&entry, Settlement::Done);
        }
        Ok(())
    }

    /// The session may no longer read it, and the client holds no state for it.
    pub(in crate::store) fn decline(&mut self, slot: usize, position: u64) -> Result<()> {
        let found = self.storage.find(self.sessions[slot].queue, Part::InFlight, position)?;
        if let Some(entry) = found.filter(|it| it.position == position).cloned() {
            self.give_up(slot, Part::InFlight, Entry { stage: Stage::Fresh, ..entry }, DropReason::Forbidden)?;
        }
        self.wake(slot);
        Ok(())
    }

    /// This much of its feed has left the shard's queue.
    pub(in crate::store) fn credit(&mut self, slot: usize, bytes: u64) {
        if let Some(feed) = &mut self.sessions[slot].feed {
            feed.set_uncredited(feed.uncredited.saturating_sub(bytes), &mut self.widely_fed);
            feed.reading.earn(bytes, self.clock.now());
        }
        self.wake(slot);
    }

    /// Takes an entry out of its queue for good, and settles its lease if it has one.
    #[inline]
    pub(super) fn discard(&mut self, slot: usize, part: Part, position: u64, settlement: Settlement) -> Result<()> {
        let session = &mut self.sessions[slot];
        if let Some(entry) = self.storage.remove_entry(session.queue, part, position)? {
            if let Some(feed) = session.feed.as_mut().filter(|feed| part == Part::InFlight && position < feed.fed) {
                feed.in_flight_bytes -= u64::from(entry.body.size);
            }
            session.count_queued(&self.storage);
            self.settle_entry(&entry, settlement);
        }
        Ok(())
    }

    pub(in crate::store) fn window(&self) -> u64 {
        feed_window(self.widely_fed, self.config.limits.max_queued_bytes)
    }

    /// Has the session fed later in this step, if it is connected and something may be waiting.
    pub(in crate::store) fn wake(&mut self, slot: usize) {
        self.wake_groups(slot);
        let (window, session) = (self.window(), &mut self.sessions[slot]);
        if session.has_credit(window)
            && !session.is_ready(&self.storage, window)
            && let Some(feed) = &mut session.feed
            && !std::mem::replace(&mut feed.ready_to_feed, true)
        {
            self.ready_to_feed.push_back(slot);
        }
    }

    pub(in crate::store) fn feed_ready(&mut self) {
        for slot in self.recalling.take_due(self.clock.now()) {
            if self.sessions.contains(slot) {
                self.wake(slot);
            }
        }
        while self.budget > 0
            && let Some(slot) = self.ready_to_feed.pop_front()
        {
            if let Some(feed) = self.sessions.get_mut(slot).and_then(|session| session.feed.as_mut()) {
                feed.ready_to_feed = false;
                self.feed(slot);
            }
        }
    }

    pub(in crate::store) fn feed(&mut self, slot: usize) {
        while self.sessions[slot].has_credit(self.window()) {
            if self.budget == 0 {
                return self.wake(slot);
            }
            self.spend(1);
            match self.feed_next(slot) {
                Ok(true) => {}
                Ok(false) => return self.wake_groups_if_room(slot),
                Err(error) => return self.stall(slot, &error),
            }
        }
    }

    fn wake_groups_if_room(&mut self, slot: usize) {
        if self.sessions[slot].has_room_in_flight(&self.storage, self.window()) {
            self.wake_groups(slot);
        }
    }

    /// Deals with whatever comes next for a connected session, and says whether there may be more.
    fn feed_next(&mut self, slot: usize) -> Result<bool> {
        let session = &mut self.sessions[slot];
        let (queue, feed) = (session.queue, session.feed.as_mut().expect("it is being fed"));
        if let Some(entry) = self.storage.find(queue, Part::InFlight, feed.fed)?.cloned() {
            return self.feed_stored(slot, Part::InFlight, entry).map(|()| true);
        }
        feed.fed = self.storage.queue(queue).tail(Part::InFlight);
        if !feed.has_window(self.storage.queue(queue)) {
            self.storage.find(queue, Part::InFlight, 0)?;
            if !feed.has_window(self.storage.queue(queue)) {
                return Ok(false);
            }
        }
        let entry = self.storage.find(queue, Part::Waiting, 0)?;
        let position = entry.map_or(u64::MAX, |entry| entry.position);
        let pending_qos0 = feed.pending_qos0.front().map(|(place, _)| *place).filter(|place| place.before <= position);
        let replay = session.replays.front().map(|replay| replay.place).filter(|place| place.before <= position);
        if replay.is_some_and(|replay| pending_qos0.is_none_or(|pending_qos0| replay < pending_qos0)) {
            return Ok(self.feed_replay(slot));
        } else if let Some(delivery) = pending_qos0.and_then(|_| feed.pending_qos0.pop(&mut self.balance)) {
            self.emit(slot, delivery);
        } else if let Some(entry) = entry.cloned() {
            self.feed_stored(slot, Part::Waiting, entry)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn feed_stored(&mut self, slot: usize, part: Part, entry: Entry) -> Result<()> {
        let Entry { mut position, body, qos, retain, stage, .. } = entry;
        let expires_at = self.clock.steady(entry.deadline);
        if stage == Stage::Fresh && expires_at <= self.clock.now() {
            self.discard(slot, part, position, Settlement::Done)?;
            self.report_session_drops(slot, Lost::one(entry.mark), DropReason::Expired);
            return Ok(());
        }
        let message = self.storage.read_body(body, self.sessions[slot].realm.id, &self.clock)?;
        let options = DeliveryOptions::new(qos, retain, entry.ids);
        if qos == QoS::AtMostOnce {
            self.discard(slot, part, position, Settlement::Done)?;
            self.emit(slot, Delivery::fresh(message, options, expires_at));
            return Ok(());
        }
        let session = &mut self.sessions[slot];
        if part == Part::Waiting {
            position = self.storage.start_flight(session.queue, position)?.expect("just found");
        } else if stage == Stage::Fresh {
            self.storage.set_stage(session.queue, position, Stage::Sent)?;
        }
        session.feed.as_mut().expect("it is being fed").advance(position, body);
        // It is on disk as sent, under its identifier, before it goes out.
        self.urgent |= stage == Stage::Fresh;
        self.emit(slot, Delivery { message, options, expires_at, packet_id: packet_id(position), stage });
        Ok(())
    }

    /// Goes on with the first replay until it is over or something runs out. Says whether there may be more at once.
    fn feed_replay(&mut self, slot: usize) -> bool {
        let Some(mut replay) = self.sessions[slot].replays.pop_front() else { return true };
        let mut has_more = true;
        let done = loop {
            self.spend(1);
            if let Source::BrokenOff(times) = replay.source {
                let (client_id, filter) = (&*self.sessions[slot].row.client_id, replay.cursor.pattern());
                warn!(client_id, filter, "a replay of the history was broken off; subscribe again for the rest");
                self.send_notice(slot, gap_notice(times, Some("a restart, or a move to another node")));
                break true;
            }
            if replay.cursor.recall.is_some() && !self.has_room_for_past(slot) {
                has_more = false;
                break false;
            }
            let (recipient, now) = (self.sessions[slot].recipient(), self.clock.now());
            match recipient.replay(
                self.retained.replica(),
                &mut replay.cursor,
                replay.subscription,
                self.rules.as_deref(),
                now,
            ) {
                Replayed::Send(message, options) => {
                    let is_stored = options.qos > QoS::AtMostOnce && replay.cursor.recall.is_none();
                    let body = is_stored.then(|| self.retained.body_of(&mut self.storage, &message, &self.clock));
                    let expires_at = message.expires_at();
                    self.feed_new(slot, Delivery::fresh(message, options, expires_at), &mut body.flatten());
                }
                Replayed::Skipped => self.spend(SKIP_WORK),
                Replayed::Notice(json) => self.send_notice(slot, json),
                Replayed::NotYet => {
                    self.recalling.add(slot, now);
                    has_more = false;
                    break false;
                }
                Replayed::Done => break true,
            }
            let session = &self.sessions[slot];
            if self.budget == 0 || !session.has_room_in_flight(&self.storage, self.window()) {
                break false;
            }
        };
        let session = &mut self.sessions[slot];
        if let Some(rest) = replay.row() {
            let row = SubscriptionRow { subscription: replay.subscription, share: 0, replay: (!done).then_some(rest) };
            self.storage.put(
                Table::Subscriptions,
                &key(session.serial, replay.cursor.pattern().as_bytes()),
                &row.encode(),
            );
        }
        if !done {
            session.replays.push_front(replay);
        }
        has_more
    }

    /// If not, an acknowledgement is to come, which wakes the session.
    fn has_room_for_past(&mut self, slot: usize) -> bool {
        let Session { queue, ref feed, .. } = self.sessions[slot];
        let tail = self.storage.queue(queue).tail(Part::InFlight);
        let first = self.storage.find(queue, Part::InFlight, 0).ok().flatten().map_or(tail, |entry| entry.position);
        let bytes = feed.as_ref().map_or(0, |feed| feed.in_flight_bytes);
        self.queue_limits().has_room_for_past(QueueSize { messages: tail - first, bytes })
    }

    /// Feeds a message that is in memory, and whose turn it is.
    pub(super) fn feed_new(&mut self, slot: usize, delivery: Delivery, body: &mut Option<BodyRef>) {
        if delivery.options.qos == QoS::AtMostOnce {
            return self.emit(slot, delivery);
        }
        let entry = self.new_entry(&delivery.message, &delivery.options, delivery.expires_at, body);
        self.feed_entry(slot, entry, delivery);
    }

    /// Puts a new entry in flight.
    pub(super) fn feed_entry(&mut self, slot: usize, entry: Entry, delivery: Delivery) {
        let session = &mut self.sessions[slot];
        let (queue, position) = (session.queue, self.storage.queue(session.queue).tail(Part::InFlight));
        session.feed.as_mut().expect("it is being fed").advance(position, entry.body);
        self.push_entry(queue, Part::InFlight, Entry { stage: Stage::Sent, first_feed: true, ..entry });
        self.emit(slot, Delivery { packet_id: packet_id(position), ..delivery });
    }

    pub(super) fn emit(&mut self, slot: usize, delivery: Delivery) {
        // A large message counts for more work, which bounds the memory that one step feeds.
        self.spend(delivery.size() / 256);
        let feed = self.sessions[slot].feed.as_mut().expect("it is being fed");
        feed.set_uncredited(feed.uncredited + delivery.size() as u64, &mut self.widely_fed);
        if feed.out.is_empty() {
            self.replies.note_feed(slot);
            feed.out.reserve_exact(feed.last_batch.into());
        }
        feed.out.push(delivery);
    }
}
