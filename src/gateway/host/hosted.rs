//! One partition on this node: what is asked of its store, its outbox, and what waits for its commits.
//!
//! All that one step asks is committed together. So a message is with the mark of its number, and a row of the outbox
//! with the receipt that it was made for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;

use super::client_ids::ClientIds;
use super::deals::Deals;
use super::sessions::Sessions;
use crate::cluster::Incarnation;
use crate::gateway::progress::ShardRequest;
use crate::gateway::send::Sent;
use crate::gateway::wire::{DealRow, MessageRow, Row};
use crate::mesh::node::{PartitionRequest, RowKey};
use crate::mesh::store::{Publish, Recovered, Request, StoredId};
use crate::mesh::{GroupMessage, Mesh, PeerId, Settlement, ShardMessage};
use crate::message::{ClientKey, Lease, Message};
use crate::observe::Past;
use crate::realm::Realm;
use crate::time::Time;

pub(super) const STORE: PeerId = PeerId(1);

pub(super) enum Phase {
    /// The store's first announcements are to come. The nodes that have joined meanwhile may have missed some.
    Listing(Box<FoundState>, Vec<Incarnation>),
    /// The rows that were found are to be sent, once this node knows what all places want.
    Learning(Box<FoundState>),
    /// Until all nodes have passed the barrier, and the rows up to that number have arrived.
    Recovering {
        recovered: Arc<Recovered>,
        barrier: u64,
        last_row: u64,
    },
    Serving,
    /// So many shards have yet to let go of its sessions.
    Unloading(u16),
    /// Its last commit is under way.
    Closing,
}

#[derive(Default)]
pub(super) struct FoundState {
    pub recovered: Recovered,
    pub rows: Vec<(u64, Row)>,
    /// Those that this host has committed since, which have to follow them.
    pub new_rows: Vec<(u64, Row)>,
    pub settled: Vec<(Lease, Settlement)>,
}

/// What follows a commit.
pub(super) enum AfterCommit {
    Request(ShardRequest),
    Session { asked: ShardRequest, session: StoredId, needs_barrier: bool },
    Confirm(Incarnation, u64),
    Send(u64, Box<Row>, Option<Sent>),
    Grant(ClientKey),
    Listed,
    Closed,
}

pub(crate) struct Hosted {
    pub(in crate::gateway) term: u64,
    pub(super) epoch: u64,
    pub(super) phase: Phase,
    pub(super) mesh: Mesh<ShardMessage>,
    pub(super) sessions: Sessions,
    pub(super) client_ids: ClientIds,
    pub(super) deals: Deals,
    /// The nodes that have answered its beginning. What others send was meant for an earlier term.
    pub(super) attached: BTreeSet<Incarnation>,
    /// Whether it is full, and the largest message that it takes.
    pub(super) space: (bool, u64),
    /// Each replay of the history whose cut is passing through the shards, with how many have yet to return it.
    pub(super) cuts: Vec<(Arc<Past>, u16)>,

    /// The outbox's last number, and those of its messages that have not arrived.
    pub(super) counter: u64,
    pub(super) unarrived: BTreeSet<u64>,
    /// The rows that were found have been sent.
    pub(super) has_resumed: bool,
    /// The posts to confirm, each once the rows up to a number have arrived.
    pub(super) posts: VecDeque<(u64, Incarnation)>,

    pub(super) marks: BTreeMap<RowKey, u64>,
    /// The marks that have moved in this step.
    moved: BTreeSet<RowKey>,
    /// How many parcels each node has brought in this step, to be confirmed after its commit.
    pub(super) parcels: BTreeMap<Incarnation, u64>,
    /// What else waits for this step's commit.
    unnumbered: Vec<AfterCommit>,
    /// Someone waits for this step, so the store is asked to commit at once.
    pub(super) is_urgent: bool,
    /// By the number of the last request of their step.
    waiting: VecDeque<(u64, Vec<AfterCommit>)>,
}

impl Hosted {
    pub(super) fn new(mesh: Mesh<ShardMessage>, (epoch, term): (u64, u64), phase: Phase) -> Self {
        Self {
            term,
            epoch,
            phase,
            sessions: Sessions::new(&mesh.topology().hasher),
            mesh,
            client_ids: ClientIds::default(),
            deals: Deals::default(),
            attached: BTreeSet::new(),
            space: (false, u64::MAX),
            cuts: Vec::new(),
            counter: 0,
            unarrived: BTreeSet::new(),
            has_resumed: false,
            posts: VecDeque::new(),
            marks: BTreeMap::new(),
            moved: BTreeSet::new(),
            parcels: BTreeMap::new(),
            unnumbered: Vec::new(),
            is_urgent: false,
            waiting: VecDeque::new(),
        }
    }

    pub(in crate::gateway) fn mesh(&mut self) -> &mut Mesh<ShardMessage> {
        &mut self.mesh
    }

    /// Whether the other nodes know, or are about to, that it is here.
    pub(super) fn is_open(&self) -> bool {
        !matches!(self.phase, Phase::Unloading(_) | Phase::Closing)
    }

    pub(in crate::gateway) fn ask(&mut self, request: Request) {
        if !matches!(self.phase, Phase::Closing) {
            self.mesh.ask_store(request);
        }
    }

    pub(super) fn after_commit(&mut self, then: AfterCommit) {
        self.unnumbered.push(then);
    }

    pub(in crate::gateway) fn is_closing(&self) -> bool {
        matches!(self.phase, Phase::Closing)
    }

    pub(in crate::gateway) fn is_serving(&self) -> bool {
        matches!(self.phase, Phase::Serving)
    }

    pub(in crate::gateway) fn is_subscribing(&self, client: ClientKey) -> bool {
        self.sessions.is_gated(client)
    }

    pub(in crate::gateway) fn holder_of(&self, client: ClientKey) -> Option<Incarnation> {
        self.client_ids.holders_of(client).next()
    }

    /// For its plain subscriptions.
    pub(in crate::gateway) fn publish(&mut self, message: Message) {
        self.ask(Request::Publish(Publish { message, retain: None, groups: Vec::new(), receipt: None, will: None }));
    }

    pub(in crate::gateway) fn replicate(&mut self, number: u64, message: &Message, realm: &Arc<Realm>) {
        self.mesh.replicate(number, message.clone(), realm.clone());
    }

    /// Says whether the number is a new one for that mark.
    pub(super) fn move_mark(&mut self, key: RowKey, number: u64) -> bool {
        let mark = self.marks.entry(key).or_default();
        let is_new = number > *mark;
        if is_new {
            *mark = number;
            self.moved.insert(key);
        }
        is_new
    }

    /// Takes an outbox's `counter` from its host. What that said before it knew of this term may be older than the marks.
    pub(in crate::gateway) fn limit_marks(&mut self, host: Incarnation, outbox: u8, counter: u64) {
        if !self.attached.contains(&host) {
            return;
        }
        for key in [false, true].map(|is_for_posts| RowKey::Mark { source: outbox.into(), is_for_posts }) {
            if let Some(mark) = self.marks.get_mut(&key).filter(|mark| **mark > counter) {
                *mark = counter;
                self.moved.insert(key);
            }
        }
    }

    pub(super) fn forget_marks(&mut self, source: u64) {
        for key in [false, true].map(|is_for_posts| RowKey::Mark { source, is_for_posts }) {
            self.moved.remove(&key);
            if self.marks.remove(&key).is_some() {
                self.remove_row(key);
            }
        }
    }

    /// It is sent once it is committed. The shared partition retains it first.
    pub(in crate::gateway) fn add_message_row(&mut self, row: MessageRow, sent: Option<Sent>, now: Time) {
        let topology = self.mesh.topology();
        if let Some(realm) =
            row.retain.as_ref().filter(|_| topology.partition == topology.cluster.map(|key| key.shared_partition()))
        {
            self.replicate(self.counter + 1, &row.message, realm);
        }
        self.unarrived.insert(self.counter + 1);
        self.add_row(Row::Message(row), sent, now);
    }

    pub(super) fn add_deal_row(&mut self, row: DealRow, now: Time) {
        self.deals.lend(self.counter + 1, row.lease, row.member.place);
        self.add_row(Row::Deal(row), None, now);
    }

    fn add_row(&mut self, row: Row, sent: Option<Sent>, now: Time) {
        (self.counter, self.is_urgent) = (self.counter + 1, true);
        self.ask(Request::Partition(PartitionRequest::Put(RowKey::Outbox(self.counter), row.encode(now))));
        self.after_commit(AfterCommit::Send(self.counter, Box::new(row), sent));
    }

    pub(in crate::gateway) fn remove_row(&mut self, key: RowKey) {
        if let RowKey::Outbox(number) = key {
            self.unarrived.remove(&number);
        }
        self.ask(Request::Partition(PartitionRequest::Remove(key)));
    }

    /// A lease may be reported twice, and its row's number is never used again.
    pub(super) fn settle(&mut self, row: u64, settlement: Settlement) {
        if let Some(lease) = self.deals.settle(row) {
            self.mesh.send_group(STORE, GroupMessage::Settle(lease, settlement));
            self.remove_row(RowKey::Outbox(row));
        }
    }

    pub(super) fn have_rows_arrived(&self, last: u64) -> bool {
        self.unarrived.first().is_none_or(|&first| first > last)
    }

    /// Ends the step's requests with one that covers them all.
    pub(super) fn seal(&mut self) {
        self.unnumbered
            .extend(mem::take(&mut self.parcels).into_iter().map(|(node, count)| AfterCommit::Confirm(node, count)));
        for key in mem::take(&mut self.moved) {
            self.mesh.ask_store(Request::Partition(PartitionRequest::Note(key, self.marks[&key])));
        }
        if !self.unnumbered.is_empty() {
            let mut last =
                self.mesh.ask_store(Request::Partition(PartitionRequest::Note(RowKey::Counter, self.counter)));
            if self.is_urgent {
                last = self.mesh.ask_store(Request::Commit);
            }
            self.waiting.push_back((last, mem::take(&mut self.unnumbered)));
        }
        self.is_urgent = false;
    }

    pub(super) fn take_committed(&mut self, number: u64) -> Option<Vec<AfterCommit>> {
        self.waiting.pop_front_if(|(last, _)| *last <= number).map(|(_, committed)| committed)
    }
}
