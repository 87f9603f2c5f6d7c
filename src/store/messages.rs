//! What the store does with each message.

use super::error::Result;
use super::format::{Table, encode_will, key};
use super::queue::{Part, position_of};
use super::{BUDGET, Store};
use crate::mesh::store::{Publish, Request, StoredId, Will};
use crate::mesh::{PeerId, Received, StoreMessage};
use crate::observe::Step;
use crate::time::after_seconds;

impl Store {
    pub(super) fn read_mesh(&mut self) {
        let most = self.uncommitted_bytes() + self.space.intake();
        // What a gateway sends together has to be committed together, and the gateway bounds it.
        while self.partition.is_some() || (self.budget > 0 && self.uncommitted_bytes() < most) {
            let Some((from, message)) = self.mesh.next_message() else { break };
            if self.partition.is_some() {
                self.budget = BUDGET;
            }
            self.spend(1);
            match message {
                Received::Announcement(announcement) => self.router.handle_announcement(from, &announcement),
                Received::Message(StoreMessage::Request(number, request)) => {
                    self.handle_request(from, number, request.into())
                }
                Received::Message(StoreMessage::Group(message)) => self.handle_group_message(from, message),
                // It only brings on a step.
                Received::Message(StoreMessage::Crowded | StoreMessage::Slow { .. } | StoreMessage::Ticket(_)) => {}
                Received::Message(StoreMessage::Reserved(reservation)) => drop(reservation),
                Received::Message(StoreMessage::CutMade(past)) => past.note_cut(),
            }
        }
    }

    fn handle_request(&mut self, from: PeerId, number: u64, request: Request) {
        self.replies.note_request(from, number);
        self.urgent |= request.is_awaited();
        match request {
            Request::Publish(publish) => self.publish(publish),
            Request::Attach(attach) => self.attach(from, attach),
            Request::Done { session, packet_id } => self.with_in_flight(session, packet_id, Self::finish),
            Request::Decline { session, packet_id } => self.with_in_flight(session, packet_id, Self::decline),
            Request::Received { session, packet_id } => self.with_in_flight(session, packet_id, Self::release),
            Request::Credit { session, bytes } => self.with(session, |store, slot| store.credit(slot, bytes as u64)),
            Request::Commit => {}
            Request::Release { session, packet_id } => self.set_receipt(session, packet_id, false),
            Request::Detach { session, expiry, last_sent } => {
                self.with(session, |store, slot| store.detach(slot, expiry, last_sent));
            }
            Request::End { session } => self.with(session, Self::end_session),
            Request::Permit { session, permissions } => {
                self.with(session, |store, slot| {
                    store.sessions[slot].permissions = permissions;
                    store.update_groups(slot);
                });
            }
            Request::Subscribe { session, filter, subscription, replay, past, .. } => {
                self.with(session, |store, slot| store.subscribe(slot, &filter, subscription, (replay, past)));
                self.replies.await_announcements(from, self.mesh.announced());
            }
            Request::Unsubscribe { session, filter } => {
                self.with(session, |store, slot| store.unsubscribe(slot, &filter));
            }
            Request::SaveWill(will) => self.save_will(will),
            Request::StartWillDelay { will } => self.start_will_delay(will),
            Request::ForgetWill { will } => self.forget_will(will),
            Request::Partition(request) => self.handle_partition_request(request),
            Request::Node(_) => unreachable!("it is for a gateway"),
        }
    }

    /// The session may have gone with its realm.
    fn with(&mut self, session: StoredId, act: impl FnOnce(&mut Self, usize)) {
        if let Some(&slot) = self.slots.get(&session) {
            act(self, slot);
        }
    }

    /// What has been fed is in memory, so no read can fail for an identifier that the client was given.
    #[inline]
    fn with_in_flight(&mut self, session: StoredId, id: u16, act: impl FnOnce(&mut Self, usize, u64) -> Result<()>) {
        self.with(session, |store, slot| {
            let tail = store.storage.queue(store.sessions[slot].queue).tail(Part::InFlight);
            if let Some(Err(error)) = position_of(id, tail).map(|position| act(store, slot, position)) {
                store.log_failure(&error);
            }
        });
    }

    pub(super) fn set_receipt(&mut self, session: StoredId, packet_id: u16, held: bool) {
        self.with(session, |store, slot| store.storage.set_receipt(store.sessions[slot].queue, packet_id, held));
    }

    fn publish(&mut self, publish: Publish) {
        let Publish { message, retain, groups, receipt, will } = publish;
        if let Some(next) = retain.as_ref().and_then(|_| self.mesh.retained_ahead()) {
            self.retained.replica().fetch_ahead(next);
        }
        let mut body = retain.filter(|(_, realm)| !realm.is_ended()).and_then(|(ticket, realm)| {
            self.retained.apply((&mut self.storage, &mut self.stored_realms), &message, (ticket, &realm), &self.clock)
        });
        if let Some((session, packet_id)) = receipt {
            self.set_receipt(session, packet_id, true);
        }
        if let Some(will) = will {
            self.forget_will(will);
        }
        let content = message.content();
        let mut matches = std::mem::take(&mut self.matches);
        let mark = self.router.find(content.realm, content.topic, &mut matches);
        for matching in matches.sessions() {
            let slot = matching[0].session as usize;
            if let Some(options) = self.sessions[slot].recipient().live_copy(&content, mark, matching, &mut self.acl) {
                self.enqueue(slot, &message, options, &mut body);
            } else if self.observer.is_on() && !self.sessions[slot].recipient().may_receive(content.topic) {
                self.observer.delivery(self.sessions[slot].who(), &content, Step::Denied);
            }
        }
        self.matches = matches;
        for group in groups {
            self.share(group, &message, None, &mut body);
        }
    }

    fn save_will(&mut self, will: Will) {
        if !will.realm.is_ended() {
            self.stored_realms.hold(&mut self.storage, &will.realm);
            self.forget_will(will.id);
            self.storage.put(Table::Wills, &key(will.id.0, &[]), &encode_will(&will, None, &self.clock));
            self.wills.insert(will.id, will);
        }
    }

    fn start_will_delay(&mut self, id: StoredId) {
        if let Some(will) = self.wills.get(&id) {
            let due = self.clock.on_disk(after_seconds(self.clock.now(), will.delay));
            self.storage.put(Table::Wills, &key(id.0, &[]), &encode_will(will, Some(due), &self.clock));
        }
    }

    pub(super) fn forget_will(&mut self, id: StoredId) {
        if let Some(will) = self.wills.remove(&id) {
            self.storage.remove(Table::Wills, &key(id.0, &[]));
            self.stored_realms.release(&mut self.storage, will.realm.id);
        }
    }
}
