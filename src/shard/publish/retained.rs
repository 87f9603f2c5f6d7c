//! The caps on retained messages, their tickets, and this shard's replica.
//!
//! A cap is exact, although each replica lags. While everything in transit would fit even if it were all new, a
//! message takes a ticket at once. Nearer the cap it waits until the replica is up to date.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::limit::Limit;
use crate::mesh::{PeerId, Ticket};
use crate::message::Message;
use crate::realm::{Realm, RealmId};
use crate::routing::{Retained, TopicClaim};
use crate::shard::connection::{Connection, Connections};
use crate::shard::context::{ConnectionId, Context};
use crate::time::{Millis, NEVER};
use crate::topic::is_reserved;

/// A message that has not come back from the cluster by then was never acknowledged.
const CLUSTER_CLAIM_TIME: Millis = 60_000;

struct Awaited {
    claim: Option<TopicClaim>,
    bytes: u64,
    lapses_at: Millis,
}

/// A retained publish of this shard that has a ticket.
struct Ticketed {
    ticket: u64,
    /// Quota that is held for it.
    claim: Option<TopicClaim>,
    creator: ConnectionId,
}

#[derive(Default)]
pub(crate) struct RetainedMessages {
    replica: Retained,
    /// The share of [`SharedCounters::ticketed_bytes`](crate::shard::SharedCounters) that is in the replica, or was.
    applied_bytes: u64,
    /// Those that the replica has not applied yet, oldest first.
    ticketed: VecDeque<Ticketed>,
    /// In a cluster, where they take no ticket here: the new topics that have not come back yet, and their bytes.
    awaited: BTreeMap<(RealmId, Box<str>), Awaited>,
    awaited_bytes: u64,
    /// Realms whose messages are still to be dropped.
    ended_realms: Vec<RealmId>,
}

pub(super) enum NoTicket {
    Over(Limit),
    /// It can be decided once this ticket is applied.
    Until(u64),
}

/// For a message that no cap applies to.
pub(super) fn take_uncapped_ticket(cx: &mut Context, message: &Message) -> Ticket {
    cx.shared.ticketed_bytes.add(message.size() as u64);
    cx.mesh.take_ticket()
}

impl RetainedMessages {
    pub fn replica(&self) -> &Retained {
        &self.replica
    }

    /// Takes what the store found. The first shard holds the registrations.
    pub fn restore(&mut self, cx: &Context, found: &[(Arc<Realm>, Message)]) {
        self.replica = Retained::from_sorted(found.iter().zip(1..).map(|((realm, message), ticket)| {
            let claim = (cx.mesh.me() == PeerId(0)).then(|| TopicClaim::take(realm, None, ConnectionId::NONE.0));
            (message.clone(), ticket, claim.flatten())
        }));
    }

    /// For a client's retained publish.
    pub(super) fn take_ticket(
        &mut self,
        cx: &mut Context,
        creator: Option<&mut Connection>,
        message: &Message,
        realm: &Arc<Realm>,
    ) -> Result<Ticket, NoTicket> {
        // Without a limit nothing has to be held, so the search for the topic is left until the ticket is applied.
        let limits = cx.settings.limits_of(realm);
        let is_limited = limits.max_registrations_per_socket.or(limits.max_registrations_per_realm).is_some();
        loop {
            let last = cx.mesh.last_ticket();
            let in_transit = last - cx.mesh.applied_ticket();
            let admitted = match in_transit {
                0 => self.check_caps(cx, message),
                _ => {
                    let bytes = cx.shared.ticketed_bytes.get() - self.applied_bytes;
                    self.check_growth(cx, message, in_transit + 1, bytes + message.size() as u64)
                }
            };
            let claim =
                |()| if is_limited { self.claim_topic(cx, creator.as_deref(), message, realm) } else { Ok(None) };
            let claim = match admitted.and_then(claim) {
                Ok(claim) => claim,
                Err(_) if in_transit > 0 => return Err(NoTicket::Until(last)),
                Err(limit) => return Err(NoTicket::Over(limit)),
            };
            cx.shared.ticketed_bytes.add(message.size() as u64);
            if let Some(ticket) = cx.mesh.take_ticket_after(last) {
                let creator = creator.map_or(ConnectionId::NONE, |connection| {
                    connection.retained_topics += u32::from(claim.is_some());
                    connection.id
                });
                self.ticketed.push_back(Ticketed { ticket: ticket.number(), claim, creator });
                return Ok(ticket);
            }
            cx.shared.ticketed_bytes.sub(message.size() as u64);
        }
    }

    /// For a will, which cannot wait, and so is judged by the replica as it stands.
    pub(super) fn take_ticket_now(
        &mut self,
        cx: &mut Context,
        message: &Message,
        realm: &Arc<Realm>,
    ) -> Result<Ticket, Limit> {
        if cx.store_is_full && !message.payload().is_empty() {
            return Err(Limit::StoreSize);
        }
        self.check_caps(cx, message)?;
        let claim = self.claim_topic(cx, None, message, realm)?;
        let ticket = take_uncapped_ticket(cx, message);
        self.ticketed.push_back(Ticketed { ticket: ticket.number(), claim, creator: ConnectionId::NONE });
        Ok(ticket)
    }

    /// For a message that the cluster puts in order. It is judged by the replica, and what this shard awaits.
    pub(super) fn admit_to_cluster(
        &mut self,
        cx: &Context,
        creator: Option<&mut Connection>,
        message: &Message,
        realm: &Arc<Realm>,
    ) -> Result<(), Limit> {
        if message.payload().is_empty() || self.replica.get(realm.id, message.topic()).is_some() {
            return self.check_caps(cx, message);
        }
        let (key, bytes) = ((realm.id, message.topic().into()), message.size() as u64);
        let held = self.awaited.get(&key).map(|awaited| awaited.bytes);
        let more = bytes.saturating_sub(held.unwrap_or(0));
        if more == 0 {
            return Ok(());
        }
        let topics = if held.is_some() { 0 } else { self.awaited.len() as u64 + 1 };
        self.check_growth(cx, message, topics, self.awaited_bytes + more)?;
        if let Some(awaited) = self.awaited.get_mut(&key) {
            awaited.bytes = bytes;
        } else {
            let claim = self.claim_topic(cx, creator.as_deref(), message, realm)?;
            if let Some(creator) = creator.filter(|_| claim.is_some()) {
                creator.retained_topics += 1;
            }
            self.awaited.insert(key, Awaited { claim, bytes, lapses_at: cx.now.steady + CLUSTER_CLAIM_TIME });
        }
        self.awaited_bytes += more;
        Ok(())
    }

    pub fn drop_lapsed_claims(&mut self, connections: &mut Connections, now: Millis) {
        for (_, Awaited { claim, bytes, .. }) in self.awaited.extract_if(.., |_, it| it.lapses_at <= now) {
            self.awaited_bytes -= bytes;
            return_claim(connections, claim);
        }
    }

    /// Only growth is refused, so a cap that has been lowered does not stop updates.
    fn check_caps(&self, cx: &Context, message: &Message) -> Result<(), Limit> {
        let old = self.replica.get(message.realm(), message.topic());
        let growth = message.size().saturating_sub(old.map_or(0, Message::size));
        self.check_growth(cx, message, old.is_none().into(), growth as u64)
    }

    fn check_growth(&self, cx: &Context, message: &Message, topics: u64, bytes: u64) -> Result<(), Limit> {
        let limits = &cx.settings.config.limits;
        let passes = |now: u64, more: u64, cap: Option<u64>| more > 0 && cap.is_some_and(|cap| now + more > cap);
        if message.payload().is_empty() {
            Ok(())
        } else if passes(self.replica.count(), topics, limits.max_retained_messages) {
            Err(Limit::RetainedMessages)
        } else if passes(self.replica.bytes(), bytes, limits.max_retained_bytes) {
            Err(Limit::RetainedBytes)
        } else {
            Ok(())
        }
    }

    /// Takes a registration if the topic looks new.
    fn claim_topic(
        &self,
        cx: &Context,
        connection: Option<&Connection>,
        message: &Message,
        realm: &Arc<Realm>,
    ) -> Result<Option<TopicClaim>, Limit> {
        if message.payload().is_empty() || self.replica.get(message.realm(), message.topic()).is_some() {
            return Ok(None);
        }
        let limits = cx.settings.limits_of(realm);
        if connection
            .zip(limits.max_registrations_per_socket)
            .is_some_and(|(it, most)| u64::from(it.retained_topics) >= most)
        {
            return Err(Limit::RegistrationsPerSocket);
        }
        let creator = connection.map_or(ConnectionId::NONE, |connection| connection.id);
        TopicClaim::take(realm, limits.max_registrations_per_realm, creator.0)
            .map(Some)
            .ok_or(Limit::RegistrationsPerRealm)
    }

    /// Says whether the message is to be delivered, which it is not once its realm has ended.
    pub(super) fn apply(
        &mut self,
        connections: &mut Connections,
        ticket: u64,
        message: &Message,
        realm: &Arc<Realm>,
        own: bool,
    ) -> bool {
        self.applied_bytes += message.size() as u64;
        let ticketed = self.ticketed.pop_front_if(|it| it.ticket == ticket);
        let (mut claim, creator) = ticketed.map_or((None, ConnectionId::NONE), |it| (it.claim, it.creator));
        if !self.awaited.is_empty()
            && let Some(awaited) = self.awaited.remove(&(realm.id, message.topic().into()))
        {
            (claim, self.awaited_bytes) = (claim.or(awaited.claim), self.awaited_bytes - awaited.bytes);
        }
        if realm.is_ended() {
            return_claim(connections, claim);
            return false;
        }
        let is_lasting = |old: &Message| old.expires_at() == NEVER;
        if self.replica.replace_if(message, ticket, is_lasting).is_some() {
            return_claim(connections, claim);
            return true;
        }
        // The topic may have been cleared since the ticket was taken. And replicas see an expiry at different times,
        // so the claim of a message that can expire always passes to the shard that replaces it.
        let topic = message.topic();
        if self.replica.get(realm.id, topic).is_none_or(|old| !is_lasting(old)) {
            let mut spare = self.replica.remove(realm.id, topic);
            if own && !is_reserved(topic) {
                claim = claim.or_else(|| spare.take()).or_else(|| take_claim(connections, creator, realm));
            }
            return_claim(connections, spare);
        }
        for claim in self.replica.apply(message, ticket, claim).spare_claims {
            return_claim(connections, claim);
        }
        true
    }

    pub fn end_realm(&mut self, realm: RealmId) {
        self.ended_realms.push(realm);
    }

    /// Whether [`Self::drop_one`] has something to do.
    pub fn has_dead(&self, now: Millis) -> bool {
        !self.ended_realms.is_empty() || self.replica.next_expiry() <= now
    }

    /// Drops a message of a realm that has ended, and one that has expired.
    pub fn drop_one(&mut self, connections: &mut Connections, now: Millis) {
        if self.ended_realms.last().is_some_and(|&realm| self.replica.pop_in_realm(realm).is_none()) {
            self.ended_realms.pop();
        }
        if let Some((_, claim)) = self.replica.pop_expired(now) {
            return_claim(connections, claim);
        }
    }

    /// The claims and the bytes of the messages that have a ticket and are not yet in this replica.
    #[cfg(test)]
    pub fn in_transit(&self, cx: &Context) -> (usize, u64) {
        assert!(self.ticketed.iter().map(|it| it.ticket).is_sorted(), "tickets out of order");
        assert!(
            self.ticketed.front().is_none_or(|it| it.ticket > cx.mesh.applied_ticket()),
            "a ticket was passed over"
        );
        (self.ticketed.len(), cx.shared.ticketed_bytes.get() - self.applied_bytes)
    }
}

/// Counts a topic that no limit can refuse any more.
fn take_claim(connections: &mut Connections, creator: ConnectionId, realm: &Arc<Realm>) -> Option<TopicClaim> {
    if let Some(slot) = connections.locate(creator) {
        connections[slot].retained_topics += 1;
    }
    TopicClaim::take(realm, None, creator.0)
}

/// The connection that made the topic may make another.
fn return_claim(connections: &mut Connections, claim: Option<TopicClaim>) {
    if let Some(slot) = claim.and_then(|claim| connections.locate(ConnectionId(claim.creator))) {
        connections[slot].retained_topics -= 1;
    }
}
