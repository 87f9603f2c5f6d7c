//! The store as the owner of every group's backlog, and as the peer of the durable members.
//!
//! A backlog is a queue like a session's. A durable member's lease is on disk too: its entry in flight names the backlog
//! and the position there. Any other lease is forgotten by a crash, and its entry then simply waits again.

use std::mem;

use super::Session;
use super::stored_queue::StoredQueue;
use crate::config::Config;
use crate::delivery::{BacklogQueue, Backlogs, Incoming, MemberId, Owner, QueueLimits};
use crate::mesh::{Deal, GroupMessage, MemberTerms, PeerId, Settlement, ShardMessage};
use crate::message::{
    Affinity, Delivery, DeliveryOptions, DropReason, GroupId, GroupName, Lease, Lost, Mark, Message, Rank, Stage,
};
use crate::observe::{Step, Who};
use crate::packet::QoS;
use crate::routing::{Readiness, Router};
use crate::store::Store;
use crate::store::engine::QueueId;
use crate::store::error::StoreError;
use crate::store::format::{BodyRef, GroupRow, Table, key};
use crate::store::partition::GATEWAY;
use crate::store::queue::{Entry, Part};
use crate::time::{Millis, NEVER, queued_until};

pub(crate) struct StoredBacklog {
    pub serial: u64,
    pub queue: QueueId,
    /// It has its row, which is written with its first entry.
    pub is_saved: bool,
}

impl Store {
    pub(in crate::store) fn with_backlogs<T>(
        &mut self,
        act: impl FnOnce(&mut Backlogs<StoredBacklog>, &mut Self) -> T,
    ) -> T {
        let mut backlogs = mem::take(&mut self.backlogs);
        let outcome = act(&mut backlogs, self);
        self.backlogs = backlogs;
        outcome
    }

    pub(in crate::store) fn handle_group_message(&mut self, peer: PeerId, message: GroupMessage) {
        match message {
            GroupMessage::Offer { group, message, refused_by } => self.share(group, &message, refused_by, &mut None),
            GroupMessage::Append { group, message } => self.append(group, &message, &mut None),
            GroupMessage::Join { group, session, terms } => {
                self.with_backlogs(|backlogs, store| backlogs.join(store, group, MemberId { peer, session }, terms));
            }
            GroupMessage::Leave { group, session } => self.backlogs.leave(group, MemberId { peer, session }),
            GroupMessage::Settle(lease, settlement) => self.settle(lease, settlement),
        }
    }

    pub(in crate::store) fn tend_backlogs(&mut self) {
        while let Some(group) = self.router.groups.poll_ended() {
            self.backlogs.wake(group);
        }
        if self.next_backlog_work() <= self.clock.now() {
            self.with_work(|store, work| store.with_backlogs(|backlogs, store| backlogs.tend(store, work)));
        }
    }

    pub(in crate::store) fn next_backlog_work(&self) -> Millis {
        match &self.partition {
            _ if self.router.groups.have_ended() => 0,
            Some(partition) if !partition.may_tend_backlogs => NEVER,
            _ => self.backlogs.next_due(),
        }
    }

    /// Takes a group's message into its backlog, or at QoS 0 gives it to a durable member who is connected.
    pub(in crate::store) fn share(
        &mut self,
        group: GroupId,
        message: &Message,
        refused_by: Option<PeerId>,
        body: &mut Option<BodyRef>,
    ) {
        let (content, limits, window) = (message.content(), &self.config.limits, self.window());
        let is_for_backlog =
            content.qos > QoS::AtMostOnce || self.router.groups.takes_into_backlog(group, content.qos, limits);
        if is_for_backlog && self.partition.is_none() {
            return self.append(group, message, body);
        }
        let readiness = |slot| match &self.sessions[slot as usize] {
            session if !session.recipient().may_receive(content.topic) => Readiness::Unable,
            session if session.is_ready(&self.storage, window) => Readiness::Ready,
            _ => Readiness::Behind,
        };
        let member = match self.affinity_of(message) {
            None => self.router.groups.pick_member(group, content.qos, limits, None, readiness),
            Some(it) => self.router.groups.claiming_member(group, content.qos, limits, (self.mesh.me(), it), readiness),
        };
        match member {
            Some(it) => self.enqueue(it.session as usize, message, DeliveryOptions::shared(&content, it, group), body),
            None if self.partition.is_some() => {
                let (message, refused_by) = (message.clone(), refused_by.or(Some(self.mesh.me())));
                self.mesh.send_group(GATEWAY, GroupMessage::Offer { group, message, refused_by });
            }
            None => {
                let outcome = self.router.groups.pass_on(&mut self.mesh, limits, group, message.clone(), refused_by);
                self.report_if_lost(outcome);
            }
        }
    }

    fn affinity_of(&self, message: &Message) -> Option<Affinity> {
        Affinity::of(self.mesh.topology().strategy, message.publisher(), message.topic_bytes())
    }

    /// For a message at QoS 0 that went straight to a member who has gone.
    pub(super) fn hand_back(&mut self, group: GroupId, message: Message) {
        if self.partition.is_some() {
            return self.mesh.send_group(GATEWAY, GroupMessage::Offer { group, message, refused_by: None });
        }
        let outcome = self.router.groups.hand_back(&mut self.mesh, &self.config.limits, group, message);
        self.report_if_lost(outcome);
    }

    fn report_if_lost(&mut self, outcome: Result<(), DropReason>) {
        if let Err(reason) = outcome {
            self.replies.note_group_drops(None, 1, reason);
        }
    }

    fn append(&mut self, group: GroupId, message: &Message, body: &mut Option<BodyRef>) {
        let expires_at = queued_until(message.expires_at(), self.config.limits.default_ttl, self.clock.now());
        let entry =
            self.new_entry(message, &DeliveryOptions::new(message.qos(), false, Default::default()), expires_at, body);
        let entry = Entry { affinity: self.affinity_of(message), ..entry };
        if let Some(fill) = self.append_entry(group, entry, self.queue_limits()) {
            self.slow_publisher(message.publisher(), fill);
        }
    }

    /// Returns how hard the publisher is to be slowed.
    pub(super) fn append_entry(&mut self, group: GroupId, entry: Entry, limits: QueueLimits) -> Option<u8> {
        self.spend(1);
        let expires_at = self.clock.steady(entry.deadline);
        let incoming = Incoming { size: entry.body.size.into(), qos: entry.qos, expires_at, limits, mark: entry.mark };
        let push = |store: &mut Self, name: &GroupName, backlog: &mut StoredBacklog| {
            if !mem::replace(&mut backlog.is_saved, true) {
                let row = GroupRow { realm: name.realm.id, filter: (*name.filter).into() };
                store.stored_realms.hold(&mut store.storage, &name.realm);
                store.storage.put(Table::Groups, &key(backlog.serial, &[]), &row.encode());
            }
            store.push_entry(backlog.queue, Part::Waiting, entry);
        };
        self.with_backlogs(|backlogs, store| backlogs.append(store, group, incoming, push))
    }

    pub(super) fn settle(&mut self, lease: Lease, settlement: Settlement) {
        if settlement == Settlement::Returned {
            self.space.note_evictable();
        }
        self.with_backlogs(|backlogs, store| backlogs.settle(store, lease, settlement));
    }

    /// The lease that a durable member's entry stands for. It ends with the PUBREC.
    #[inline]
    pub(in crate::store) fn lease_of(&self, entry: &Entry) -> Option<Lease> {
        let position = entry.backlog_position.filter(|_| entry.stage != Stage::Released)?;
        let group =
            if self.partition.is_some() { GroupId::of_digest(entry.share) } else { *self.groups.get(&entry.share)? };
        Some(Lease { group, position })
    }

    /// For an entry that has just left a member's queue, or been released.
    #[inline]
    pub(super) fn settle_entry(&mut self, entry: &Entry, settlement: Settlement) {
        if let Some(lease) = self.lease_of(entry) {
            if self.partition.is_none() {
                self.leased.sub(entry.body.size.into());
            }
            self.settle_for_member(lease, settlement);
        }
    }

    pub(super) fn settle_for_member(&mut self, lease: Lease, settlement: Settlement) {
        if self.partition.is_some() {
            self.report_settlement(lease, settlement)
        } else {
            self.settle(lease, settlement)
        }
    }

    /// The session has come, has gone, or has other permissions.
    pub(in crate::store) fn update_groups(&mut self, slot: usize) {
        let is_connected = self.sessions[slot].feed.is_some();
        self.router.set_connected(&mut self.mesh, slot as u32, is_connected);
        for group in Vec::from_iter(self.router.groups_of(slot as u32)) {
            self.update_group(slot, group);
        }
    }

    pub(in crate::store) fn update_group(&mut self, slot: usize, group: GroupId) {
        let (session, member) = (&self.sessions[slot], MemberId { peer: self.mesh.me(), session: slot as u32 });
        let feed = session.feed.as_ref().filter(|_| self.router.member(group, member.session).is_some());
        let terms = feed.map(|feed| MemberTerms {
            permissions: session.permissions.clone(),
            receive_maximum: feed.receive_maximum,
            rank: Rank::of(&session.row.client_id),
        });
        self.router.set_rank(&mut self.mesh, group, member.session, terms.as_ref().map(|terms| terms.rank));
        if self.partition.is_some() {
            let session = member.session;
            let message = terms.map_or(GroupMessage::Leave { group, session }, |terms| GroupMessage::Join {
                group,
                session,
                terms,
            });
            return self.mesh.send_group(GATEWAY, message);
        }
        self.with_backlogs(|backlogs, store| match terms {
            Some(terms) => backlogs.join(store, group, member, terms),
            None => {
                backlogs.open(store, group);
                backlogs.leave(group, member);
            }
        });
    }

    /// If a backlog has passed the session over, it is told that this may have changed.
    #[inline]
    pub(super) fn wake_groups(&mut self, slot: usize) {
        if self.sessions[slot].feed.as_mut().is_some_and(|feed| mem::take(&mut feed.was_passed_over)) {
            for group in self.router.groups_of(slot as u32) {
                self.backlogs.wake(group);
            }
        }
    }

    /// In a partition. The member may have gone, left the group or lost its permissions since it was dealt this.
    pub(in crate::store) fn take_deal(&mut self, Deal { session, lease, message, expires_at }: Deal) {
        let slot = session as usize;
        let can_take = |it: &Session| {
            it.feed.is_some()
                && it.recipient().may_receive(message.topic())
                && self.storage.queue(it.queue).has_free_id()
        };
        let Some(member) = self.router.member(lease.group, session).filter(|_| can_take(&self.sessions[slot])) else {
            return self.report_settlement(lease, Settlement::Returned);
        };
        let options = DeliveryOptions::shared(&message.content(), member, lease.group);
        let on_disk = options.qos > QoS::AtMostOnce;
        self.observer.delivery_of(self.sessions[slot].who(), message.mark(), Step::Queued { on_disk });
        if !on_disk {
            // Its shard settles the lease when it has sent it. After a crash nobody knows, and it counts as sent.
            self.record_settlement(lease, Settlement::Done);
            return self.emit(slot, Delivery::fresh(message, options.with_lease(lease), expires_at));
        }
        let entry = self.new_entry(&message, &options, expires_at, &mut None);
        let entry = Entry { share: lease.group.0.get(), backlog_position: Some(lease.position), ..entry };
        let (queue, fed) = (self.sessions[slot].queue, self.sessions[slot].feed.as_ref().map(|feed| feed.fed));
        if fed == Some(self.storage.queue(queue).tail(Part::InFlight)) {
            self.feed_entry(slot, entry, Delivery::fresh(message, options, expires_at));
        } else {
            self.push_entry(queue, Part::InFlight, entry);
            self.wake(slot);
        }
    }

    fn deal_to_durable(&mut self, backlog: &StoredBacklog, Deal { session, lease, message, expires_at }: Deal) {
        let member = self.router.member(lease.group, session).expect("it has joined, and not left");
        let (slot, options) = (session as usize, DeliveryOptions::shared(&message.content(), member, lease.group));
        let on_disk = options.qos > QoS::AtMostOnce;
        self.observer.delivery_of(self.sessions[slot].who(), message.mark(), Step::Queued { on_disk });
        if !on_disk {
            // Its shard settles the lease when it has sent it.
            return self.emit(slot, Delivery::fresh(message, options.with_lease(lease), expires_at));
        }
        let leased = self.storage.find(backlog.queue, Part::Waiting, lease.position);
        let (mut body, affinity) =
            leased.ok().flatten().map_or((None, None), |entry| (Some(entry.body), entry.affinity));
        let entry = self.new_entry(&message, &options, expires_at, &mut body);
        self.leased.add(entry.body.size.into());
        let entry = Entry { share: backlog.serial, backlog_position: Some(lease.position), affinity, ..entry };
        self.feed_entry(slot, entry, Delivery::fresh(message, options, expires_at));
    }
}

impl Owner for Store {
    type Entries = StoredBacklog;
    type Error = StoreError;

    const IS_ON_DISK: bool = true;

    fn now(&self) -> Millis {
        self.clock.now()
    }

    fn config(&self) -> &Config {
        &self.config
    }

    fn router(&self) -> &Router {
        &self.router
    }

    fn open(&mut self, group: GroupId) -> StoredBacklog {
        self.serial += 1;
        let queue = self.storage.create_queue(self.serial);
        self.storage.set_reader(queue, true);
        self.groups.insert(self.serial, group);
        StoredBacklog { serial: self.serial, queue, is_saved: false }
    }

    fn close(&mut self, name: &GroupName, StoredBacklog { serial, queue, is_saved }: StoredBacklog) {
        self.groups.remove(&serial);
        if !is_saved {
            return self.storage.forget_queue(queue);
        }
        self.storage.delete_queue(queue);
        self.storage.remove(Table::Groups, &key(serial, &[]));
        self.stored_realms.release(&mut self.storage, name.realm.id);
    }

    fn queue<'a>(
        &'a mut self,
        name: &GroupName,
        backlog: &'a mut StoredBacklog,
    ) -> impl BacklogQueue<Error = StoreError> + use<'a> {
        let (storage, clock) = (&mut self.storage, &self.clock);
        StoredQueue { storage, clock, id: backlog.queue, realm: name.realm.id, kept_before: None }
    }

    fn can_deal(&mut self, MemberId { peer, session }: MemberId) -> bool {
        if peer != self.mesh.me() {
            return true;
        }
        let (window, session) = (self.window(), &mut self.sessions[session as usize]);
        let has_room = session.has_room_in_flight(&self.storage, window);
        if let Some(feed) = &mut session.feed {
            feed.was_passed_over |= !has_room;
        }
        has_room
    }

    fn deal(&mut self, backlog: &StoredBacklog, to: PeerId, deal: Deal) {
        if to == self.mesh.me() {
            self.deal_to_durable(backlog, deal)
        } else {
            self.mesh.send(to, ShardMessage::Deal(deal))
        }
    }

    fn report_drops(&mut self, group: Option<&GroupName>, lost: Lost, reason: DropReason) {
        if let Some(group) = group {
            self.observer.lost(Who::group(group), &lost, reason);
        }
        self.replies.note_group_drops(group, lost.count, reason);
    }

    #[inline]
    fn observe(&mut self, group: &GroupName, mark: Option<Mark>, step: Step<&str>) {
        self.observer.delivery_of(Who::group(group), mark, step);
    }

    fn report_failure(&mut self, error: StoreError) {
        self.log_failure(&error);
    }
}
