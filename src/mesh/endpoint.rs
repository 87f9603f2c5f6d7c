//! One peer's end of its links: a FIFO to and from every peer, itself included. Nothing is ever dropped.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::batch::{Batch, Messages, PeerMessage, Role};
use super::node::PartitionRequest;
use super::peer::{Announcement, GroupMessage};
use super::shard::ShardMessage;
use super::store::{Publish, Request, StoreMessage};
use super::ticket::Ticket;
use super::topology::{PeerId, Topology};
use crate::message::{Bundle, ClientKey, Content, GroupId, LARGEST_BUNDLED, Message};
use crate::observe::Past;
use crate::realm::{Realm, Reservation};

/// What the links from the other shards to one peer hold together, down to the least for each. They share it because
/// backpressure comes too late for what is on its way, so all of that has to fit in a subscriber's queue.
const INCOMING_BYTES: usize = 4 << 20;
const LEAST_LINK_BYTES: usize = 256 << 10;

/// A bundle is delivered in one go, so it holds no more messages than this.
const MOST_BUNDLED: usize = 256;
/// Bundles that have been read and are kept for reuse.
const SPARE_BUNDLES: usize = 8;
/// How many tickets [`Mesh::retained_ahead`] looks ahead.
const LOOK_AHEAD: u64 = 32;

struct PeerLink<M> {
    outbox: Batch,
    inbox: VecDeque<PeerMessage<M>>,
    /// How many of our announcements the other end has applied.
    heard_there: u64,
    /// How many of its announcements we have applied, and how many of those it knows of.
    heard_here: u64,
    confirmed: u64,
}

/// What [`Mesh::next_message`] hands its peer.
pub(crate) enum Received<M> {
    Message(M),
    Announcement(Arc<Announcement>),
}

/// `M` is what this peer receives.
pub(crate) struct Mesh<M> {
    me: PeerId,
    topology: Topology,
    links: Vec<PeerLink<M>>,
    link_bytes: usize,
    /// The link that is being read.
    turn: usize,
    applied: u64,
    announced: u64,
    /// The number of the last request to the store, and of the last that a client waits for.
    last_request: u64,
    last_awaited: u64,
    congested: Option<PeerId>,
    /// What waits for the gateway must not pass what has been sent to the other shards.
    must_park: bool,
    /// Such a batch, until they have heard this many announcements.
    parked: Option<Box<(u64, Batch)>>,
    /// One has left in this pass, so it takes another to send what has gathered behind it.
    was_parked: bool,
    #[expect(clippy::vec_box, reason = "they travel boxed")]
    spare: Vec<Box<Bundle>>,
}

impl<M: Role> Mesh<M> {
    /// Every peer is made before any takes a ticket.
    pub(crate) fn new(me: PeerId, topology: Topology) -> Self {
        let link = |peer| {
            let outbox = Batch::new(Some(peer) == topology.store());
            PeerLink { outbox, inbox: VecDeque::new(), heard_there: 0, heard_here: 0, confirmed: 0 }
        };
        Self {
            me,
            links: topology.peers().map(link).collect(),
            link_bytes: (INCOMING_BYTES / usize::from(topology.shards.max(2) - 1)).max(LEAST_LINK_BYTES),
            turn: 0,
            applied: topology.tickets.load(SeqCst),
            announced: 0,
            last_request: 0,
            last_awaited: 0,
            congested: None,
            must_park: false,
            parked: None,
            was_parked: false,
            spare: Vec::new(),
            topology,
        }
    }

    pub(crate) fn me(&self) -> PeerId {
        self.me
    }

    pub(crate) fn topology(&self) -> &Topology {
        &self.topology
    }

    pub(crate) fn send(&mut self, shard: PeerId, message: ShardMessage) {
        self.push(shard, message);
    }

    pub(crate) fn send_group(&mut self, to: PeerId, message: GroupMessage) {
        if Some(to) == self.topology.store() {
            self.push(to, StoreMessage::Group(message));
        } else {
            self.push(to, ShardMessage::Group(message));
        }
    }

    /// Sends to the peer that keeps the group's backlog, which may be this one.
    pub(crate) fn send_to_owner(&mut self, group: GroupId, message: GroupMessage) {
        self.send_group(self.topology.owner_of(group), message);
    }

    /// Follows the announcement of the past's filter.
    pub(crate) fn send_cuts(&mut self, past: &Arc<Past>) {
        for shard in (0..self.topology.shards).map(PeerId) {
            self.push(shard, ShardMessage::Cut(past.clone()));
        }
    }

    pub(crate) fn return_cut(&mut self, to: PeerId, past: Arc<Past>) {
        if Some(to) == self.topology.store() {
            self.push(to, StoreMessage::CutMade(past));
        } else {
            self.push(to, ShardMessage::CutMade(past));
        }
    }

    /// For a publisher that may be on another node. Without a cluster it does nothing.
    pub(crate) fn send_slow_afar(&mut self, publisher: ClientKey, fill: u8) {
        if let Some(gateway) = self.topology.cluster.and(self.topology.store()) {
            self.push(gateway, StoreMessage::Slow { publisher, fill });
        }
    }

    pub(crate) fn send_crowded(&mut self, to: PeerId) {
        if Some(to) == self.topology.store() {
            self.push(to, StoreMessage::Crowded);
        } else {
            self.push(to, ShardMessage::Crowded);
        }
    }

    #[inline]
    fn push<R: Role>(&mut self, to: PeerId, message: R) {
        self.charge(to, size_of::<PeerMessage<R>>() + message.size());
        R::of_mut(&mut self.links[to.index()].outbox.messages).push_back(PeerMessage::Message(message));
    }

    /// Counts bytes that are to wait for a link, and notes if they congest it.
    #[inline]
    fn charge(&mut self, to: PeerId, bytes: usize) {
        self.links[to.index()].outbox.bytes += bytes;
        if self.is_congested(to) {
            self.congested = Some(to);
        }
    }

    /// Sends a shard a copy of a message, for its plain subscriptions or for a group, if it is small enough for that
    /// to be cheaper than sharing it. Says whether it did.
    #[inline(always)]
    pub(crate) fn send_copy(&mut self, shard: PeerId, content: &Content<'_>, group: Option<GroupId>) -> bool {
        if content.size() > LARGEST_BUNDLED {
            return false;
        }
        let outbox = ShardMessage::of_mut(&mut self.links[shard.index()].outbox.messages);
        match outbox.back_mut() {
            Some(PeerMessage::Message(ShardMessage::Bundle(bundle))) if bundle.len() < MOST_BUNDLED => {
                bundle.push(content, group);
            }
            _ => {
                let mut bundle = self.spare.pop().unwrap_or_default();
                bundle.push(content, group);
                outbox.push_back(PeerMessage::Message(ShardMessage::Bundle(bundle)));
            }
        }
        self.charge(shard, content.size());
        true
    }

    /// Whether something waits to go to another peer.
    pub(crate) fn has_outgoing(&self, to: PeerId) -> bool {
        let link = &self.links[to.index()];
        if self.is_parking() && Some(to) == self.topology.store() {
            return self.parked.as_ref().is_some_and(|parked| parked.0 <= self.settled());
        }
        to != self.me && (!link.outbox.is_empty() || link.confirmed < link.heard_here)
    }

    /// Whether something for the gateway waits for the other shards.
    #[inline]
    pub(crate) fn is_parking(&self) -> bool {
        self.must_park || self.parked.is_some()
    }

    /// Takes all that waits for `to`. Call it only when the link has room, since that is what holds feeders back.
    pub(crate) fn poll_batch(&mut self, to: PeerId) -> Option<Batch> {
        self.has_outgoing(to).then(|| {
            if let Some(parked) = self.parked.take_if(|_| Some(to) == self.topology.store()) {
                self.was_parked = true;
                return parked.1;
            }
            let link = &mut self.links[to.index()];
            if link.confirmed < link.heard_here {
                link.confirmed = link.heard_here;
                match &mut link.outbox.messages {
                    Messages::ForShard(messages) => messages.push_back(PeerMessage::Heard(link.heard_here)),
                    Messages::ForStore(messages) => messages.push_back(PeerMessage::Heard(link.heard_here)),
                }
            }
            mem::replace(&mut link.outbox, Batch::new(Some(to) == self.topology.store()))
        })
    }

    /// Whether all that came from that peer is used up. Until then the next batches stay on the link.
    pub(crate) fn wants_batch(&self, from: PeerId) -> bool {
        self.links[from.index()].inbox.is_empty()
    }

    pub(crate) fn handle_batch(&mut self, from: PeerId, mut batch: Batch) {
        let (inbox, messages) = (&mut self.links[from.index()].inbox, M::of_mut(&mut batch.messages));
        if inbox.is_empty() { mem::swap(inbox, messages) } else { inbox.append(messages) }
    }

    /// The next message that is due, and its sender.
    pub(crate) fn next_message(&mut self) -> Option<(PeerId, Received<M>)> {
        let own = &mut self.links[self.me.index()];
        if own.inbox.is_empty() && !own.outbox.is_empty() {
            mem::swap(&mut own.inbox, M::of_mut(&mut own.outbox.messages));
            own.outbox.bytes = 0;
        }
        for _ in 0..self.links.len() {
            let (from, link) = (PeerId(self.turn as u16), &mut self.links[self.turn]);
            while let Some(entry) = link.inbox.pop_front_if(|entry| is_due(entry, self.applied)) {
                match entry {
                    PeerMessage::Heard(count) => link.heard_there = count,
                    PeerMessage::Mark => link.heard_here += 1,
                    PeerMessage::Announce(announcement) => {
                        link.heard_here += 1;
                        return Some((from, Received::Announcement(announcement)));
                    }
                    PeerMessage::Message(message) => {
                        self.applied = message.ticket().unwrap_or(self.applied);
                        return Some((from, Received::Message(message)));
                    }
                }
            }
            self.turn = (self.turn + 1) % self.links.len();
        }
        None
    }

    /// To be called after each ticket. Now and then it has the retained messages that are next, for a replica to
    /// prepare for.
    #[inline]
    pub(crate) fn retained_ahead(&self) -> Option<impl Iterator<Item = &Message>> {
        let is_near = |entry: &&PeerMessage<M>| is_due(entry, self.applied + LOOK_AHEAD - 1);
        let near =
            self.links.iter().flat_map(move |link| link.inbox.iter().take(2 * LOOK_AHEAD as usize).take_while(is_near));
        let messages = near.filter_map(|entry| if let PeerMessage::Message(it) = entry { it.retained() } else { None });
        self.applied.is_multiple_of(LOOK_AHEAD).then_some(messages)
    }

    /// Whether [`Self::next_message`] has something to do.
    pub(crate) fn has_message(&self) -> bool {
        let own = &self.links[self.me.index()];
        let own_next = own.inbox.front().or(M::of(&own.outbox.messages).front());
        let heads = self.links.iter().filter_map(|link| link.inbox.front());
        heads.chain(own_next).any(|entry| is_due(entry, self.applied))
    }

    /// Whether the link to itself is empty, so that a peer may deliver its own traffic directly.
    #[inline(always)]
    pub(crate) fn own_link_is_clear(&self) -> bool {
        let own = &self.links[self.me.index()];
        own.inbox.is_empty() && own.outbox.is_empty()
    }

    /// A link that was found congested by a `send` since the last call.
    #[inline]
    pub(crate) fn take_congestion(&mut self) -> Option<PeerId> {
        self.congested.take()
    }

    /// A link that holds this much takes no more, and the rest waits at the sender.
    pub(super) fn link_bytes(&self) -> usize {
        self.link_bytes
    }

    /// Whether so much waits for a link that whoever feeds it is no longer read.
    pub(crate) fn is_congested(&self, to: PeerId) -> bool {
        self.links[to.index()].outbox.bytes > self.link_bytes / 4
    }

    /// The last ticket that any peer took.
    pub(crate) fn last_ticket(&self) -> u64 {
        self.topology.tickets.load(SeqCst)
    }

    /// The last ticket that [`Self::next_message`] returned.
    pub(crate) fn applied_ticket(&self) -> u64 {
        self.applied
    }

    /// Tells every other peer, if there is one.
    pub(crate) fn announce(&mut self, announcement: impl FnOnce() -> Announcement) {
        if self.links.len() == 1 {
            return;
        }
        self.announced += 1;
        let (announcement, me) = (Arc::new(announcement()), self.me);
        for peer in self.topology.peers().filter(|&peer| peer != me) {
            self.charge(peer, size_of::<PeerMessage<M>>() + size_of::<Announcement>() + announcement.pattern.len());
            match &mut self.links[peer.index()].outbox.messages {
                Messages::ForShard(messages) => messages.push_back(PeerMessage::Announce(announcement.clone())),
                Messages::ForStore(messages) => messages.push_back(PeerMessage::Announce(announcement.clone())),
            }
        }
    }

    /// Returns a count of announcements that a peer has heard once it has dealt with all that it was sent so far.
    pub(crate) fn mark(&mut self) -> u64 {
        self.announced += 1;
        for peer in self.topology.peers().filter(|&peer| peer != self.me) {
            match &mut self.links[peer.index()].outbox.messages {
                Messages::ForShard(messages) => messages.push_back(PeerMessage::Mark),
                Messages::ForStore(messages) => messages.push_back(PeerMessage::Mark),
            }
        }
        self.announced
    }

    /// How many announcements this peer has made.
    pub(crate) fn announced(&self) -> u64 {
        self.announced
    }

    /// Whether the store, if there is one, has applied so many of them.
    pub(crate) fn store_has_heard(&self, announcements: u64) -> bool {
        self.topology.store().is_none_or(|store| self.links[store.index()].heard_there >= announcements)
    }

    /// How many of them every shard has applied.
    pub(crate) fn settled(&self) -> u64 {
        let shards = self.links.iter().enumerate().take(self.topology.shards.into());
        let others = shards.filter(|(index, _)| *index != self.me.index());
        others.map(|(_, link)| link.heard_there).min().unwrap_or(self.announced)
    }
}

/// What only a shard does.
impl Mesh<ShardMessage> {
    pub(crate) fn recycle(&mut self, mut bundle: Box<Bundle>) {
        if self.spare.len() < SPARE_BUNDLES {
            bundle.clear();
            self.spare.push(bundle);
        }
    }

    /// Sends the store a request, and returns the number that it goes by. With persistence off it does nothing.
    #[inline]
    pub(crate) fn ask_store(&mut self, request: Request) -> u64 {
        if let Some(store) = self.topology.store() {
            self.last_request += 1;
            if request.is_awaited() {
                self.last_awaited = self.last_request;
            }
            self.push(store, StoreMessage::Request(self.last_request, request.into()));
        }
        self.last_request
    }

    /// The number of the last request that the store commits promptly.
    #[inline]
    pub(crate) fn last_awaited(&self) -> u64 {
        self.last_awaited
    }

    /// Puts a reservation behind what waits for each link, so that it lasts until every copy of its message has arrived.
    pub(crate) fn hold_reservation(&mut self, reservation: Reservation) {
        let reservation = Arc::new(reservation);
        for peer in self.topology.peers() {
            if !self.has_outgoing(peer) && (peer != self.me || self.own_link_is_clear()) {
                continue;
            } else if Some(peer) == self.topology.store() {
                self.push(peer, StoreMessage::Reserved(reservation.clone()));
            } else {
                self.push(peer, ShardMessage::Reserved(reservation.clone()));
            }
        }
    }

    pub(crate) fn take_ticket(&mut self) -> Ticket {
        Ticket::new(self.topology.tickets.fetch_add(1, SeqCst) + 1)
    }

    /// Takes the ticket after `last`, unless another peer has.
    pub(crate) fn take_ticket_after(&mut self, last: u64) -> Option<Ticket> {
        self.topology.tickets.compare_exchange(last, last + 1, SeqCst, SeqCst).ok().map(|_| Ticket::new(last + 1))
    }

    /// Sends a retained message to every peer, this one included. The store gets all of `publish`.
    pub(crate) fn send_retained(&mut self, ticket: Ticket, realm: &Arc<Realm>, publish: Publish) {
        let ticket = ticket.spend();
        for shard in (0..self.topology.shards).map(PeerId) {
            self.push(shard, ShardMessage::Retain { ticket, message: publish.message.clone(), realm: realm.clone() });
        }
        if self.topology.has_store {
            self.ask_store(Request::Publish(Publish { retain: Some((ticket, realm.clone())), ..publish }));
        }
    }

    /// Has what the gateway has been sent so far wait until the other shards have what they have been sent. It may
    /// bring them a later message of the same publisher.
    pub(crate) fn keep_order_for_gateway(&mut self) {
        self.must_park = self.topology.shards > 1;
    }

    /// To be called at the end of a pass, ahead of sending.
    #[inline]
    pub(crate) fn park_if_due(&mut self) {
        self.was_parked = false;
        if self.must_park && self.parked.is_none() {
            let (mark, gateway) = (self.mark(), usize::from(self.topology.shards));
            let batch = mem::replace(&mut self.links[gateway].outbox, Batch::new(true));
            (self.must_park, self.parked) = (false, Some(Box::new((mark, batch))));
        }
    }

    /// Whether a batch has just been let through, with more behind it.
    #[inline]
    pub(crate) fn has_unparked(&self) -> bool {
        self.was_parked
    }

    /// From a gateway: puts a retained message into a partition's replica.
    pub(crate) fn replicate(&mut self, number: u64, message: Message, realm: Arc<Realm>) {
        let ticket = self.take_ticket().spend();
        self.ask_store(Request::Partition(PartitionRequest::Retain { ticket, number, message, realm }));
    }

    /// For a stand-in that sends a retained message to the store alone.
    #[cfg(test)]
    pub(crate) fn take_ticket_number(&mut self) -> u64 {
        self.take_ticket().spend()
    }
}

/// What only a gateway does.
impl Mesh<StoreMessage> {
    /// Sends every shard a retained message that has come through the cluster.
    pub(crate) fn spread_retained(&mut self, message: &Message, realm: &Arc<Realm>) {
        let ticket = self.topology.tickets.fetch_add(1, SeqCst) + 1;
        for shard in (0..self.topology.shards).map(PeerId) {
            self.push(shard, ShardMessage::Retain { ticket, message: message.clone(), realm: realm.clone() });
        }
        self.push(self.me, StoreMessage::Ticket(ticket));
    }
}

fn is_due<M: Role>(entry: &PeerMessage<M>, applied: u64) -> bool {
    if let PeerMessage::Message(message) = entry { message.follows() <= applied } else { true }
}
