//! How a partition comes to this node, begins to serve, and goes.

use std::mem;
use std::sync::Arc;

use tracing::{error, info};

use super::hosted::{AfterCommit, FoundState, Hosted, Phase};
use crate::cluster::Incarnation;
use crate::gateway::nodes::Learning;
use crate::gateway::wire::{Item, Reader, Row};
use crate::gateway::{Event, Gateway};
use crate::mesh::node::{NodeReply, PartitionRequest, RowKey};
use crate::mesh::store::{Recovered, Request};
use crate::mesh::{Mesh, PeerId, Settlement, ShardMessage, Topology};
use crate::realm::{Realm, RealmId, RealmRecord};
use crate::store::{Numbered, Opened, read_note, read_settlement};
use crate::time::{Millis, NEVER};

/// What has been found in a partition that this node has taken over.
pub(crate) struct OpenedPartition {
    partition: u8,
    epoch: u64,
    recovered: Recovered,
    rows: Vec<(RowKey, Vec<u8>)>,
    retained: Vec<Numbered>,
    managed: Vec<(Arc<Realm>, RealmRecord)>,
}

impl OpenedPartition {
    /// `epoch` is the position of this node's fence.
    pub(crate) fn new(partition: u8, epoch: u64, opened: &mut Opened, mut recovered: Recovered) -> Self {
        recovered.retained = Vec::new();
        let (rows, retained, managed) = (opened.take_gateway_rows(), opened.retained(), opened.managed_realms());
        Self { partition, epoch, recovered, rows, retained, managed }
    }

    pub(crate) fn partition(&self) -> u8 {
        self.partition
    }
}

/// What a partition's store is to be started with.
pub(crate) struct StoreStart {
    pub topology: Topology,
    /// As for [`Opened::start_partition`].
    pub replica: Option<(Vec<Numbered>, u64)>,
}

fn listing(managed: impl IntoIterator<Item = (Arc<Realm>, RealmRecord)>) -> Vec<(RealmId, Box<str>, RealmRecord)> {
    managed.into_iter().map(|(realm, record)| (realm.id, realm.name.clone(), record)).collect()
}

impl Gateway {
    /// Its store must not have been opened before [`Self::openable`] allowed that.
    pub(crate) fn host(
        &mut self,
        OpenedPartition { partition, epoch, mut recovered, rows, retained, managed }: OpenedPartition,
    ) -> StoreStart {
        let shared = self.key.shared_partition();
        let replica = (partition != shared).then(|| (Vec::from_iter(self.replica.all()), *self.inlet.mark(shared)));
        let topology = self
            .mesh
            .topology()
            .of_partition(partition, replica.as_ref().map_or(retained.len(), |it| it.0.len()) as u64);
        self.last_serial += 1;
        let mut hosted = Hosted::new(Mesh::new(PeerId(0), topology.clone()), (epoch, self.last_serial), Phase::Closing);
        for session in &recovered.sessions {
            let client = topology.client_key(session.realm.id, &session.client_id);
            hosted.sessions.insert(session.id, client, self.home_of(client));
        }
        for will in mem::take(&mut recovered.wills) {
            hosted.client_ids.save_will(topology.client_key(will.realm.id, &will.client_id), will, None);
        }
        self.read_rows(&mut hosted, recovered, rows);
        for (group, members) in self.interest.groups_at(partition) {
            hosted.count_members(group, members);
        }
        hosted.after_commit(AfterCommit::Listed);
        if partition == shared {
            self.adopt_realms(listing(managed), true);
            self.adopt_retained(retained, hosted.counter);
        }
        let begin = Item::Begin { partition, epoch, term: hosted.term, counter: hosted.counter };
        self.hosted.insert(partition, hosted);
        self.peers.send_to_all(begin, self.now.steady);
        self.read_own();
        if partition == shared {
            self.peers.send_to_others(&self.all_realms(), self.now.steady);
        }
        StoreStart { topology, replica }
    }

    fn read_rows(&self, hosted: &mut Hosted, recovered: Recovered, rows: Vec<(RowKey, Vec<u8>)>) {
        let mut found = FoundState { recovered, ..FoundState::default() };
        for (key, bytes) in rows {
            let input = Reader { bytes: &bytes, now: self.now.steady, age: 0, realms: &self.realms };
            match key {
                RowKey::Mark { .. } => _ = hosted.marks.insert(key, read_note(&bytes).unwrap_or(0)),
                RowKey::Counter => hosted.counter = read_note(&bytes).unwrap_or(0),
                RowKey::Settled(lease) => found.settled.push((lease, read_settlement(&bytes))),
                RowKey::Outbox(number) => match Row::decode(input, self.now.wall) {
                    Some(row) => found.rows.push((number, row)),
                    None => error!(number, "a message that was on its way between nodes cannot be read"),
                },
            }
        }
        for (number, row) in &found.rows {
            match row {
                Row::Message(_) => _ = hosted.unarrived.insert(*number),
                Row::Deal(deal) => {
                    hosted.deals.lend(*number, deal.lease, deal.member.place);
                    hosted.mesh.ask_store(Request::Partition(PartitionRequest::RestoreLease(deal.lease)));
                }
            }
        }
        hosted.phase = Phase::Listing(Box::new(found), Vec::new());
        // No node that has left can send anything again.
        let is_gone = |source: u64| Incarnation::of_source(source).is_some_and(|node| !self.peers.has(node));
        for key in Vec::from_iter(hosted.marks.keys().copied()) {
            if let RowKey::Mark { source, .. } = key
                && is_gone(source)
            {
                hosted.forget_marks(source);
            }
        }
    }

    fn all_realms(&self) -> Item {
        let managed =
            self.realms.list(None, usize::MAX).into_iter().filter_map(|(realm, record)| Some((realm, record?)));
        Item::Realms { managed: listing(managed), is_whole: true }
    }

    /// Tells a node that has joined all that the others have been told of a partition.
    pub(in crate::gateway) fn introduce(&mut self, partition: u8, node: Incarnation) {
        let Some(hosted) = self.hosted.get_mut(&partition).filter(|hosted| hosted.is_open()) else { return };
        let (mut is_listed, is_serving) = (true, matches!(hosted.phase, Phase::Serving));
        if let Phase::Listing(_, latecomers) = &mut hosted.phase {
            latecomers.push(node);
            is_listed = false;
        }
        let Hosted { epoch, term, counter, space: (is_full, largest), .. } = *hosted;
        self.send(node, Item::Begin { partition, epoch, term, counter });
        self.send(node, Item::Space { partition, is_full, largest });
        if partition == self.key.shared_partition() {
            self.send(node, self.all_realms());
        }
        if is_listed {
            self.list_for(node, Some(partition));
        }
        if is_serving {
            self.send(node, Item::Serving(partition));
        }
    }

    /// The store has announced all that it had.
    pub(super) fn note_listed(&mut self, partition: u8) {
        let hosted = self.hosted.get_mut(&partition).expect("it has just spoken");
        if let Phase::Listing(found, latecomers) = &mut hosted.phase {
            let (latecomers, listed) = (mem::take(latecomers), Item::Listed { partition: Some(partition) });
            hosted.phase = Phase::Learning(mem::take(found));
            self.handle_item(self.me, listed.clone());
            for node in Vec::from_iter(self.peers.nodes().filter(|&node| node != self.me)) {
                if latecomers.contains(&node) {
                    self.list_for(node, Some(partition))
                } else {
                    self.send(node, listed.clone())
                }
            }
        }
    }

    /// Takes a partition as far as it can go now.
    pub(in crate::gateway) fn advance(&mut self, partition: u8) {
        let Some(hosted) = self.hosted.get_mut(&partition) else { return };
        match mem::replace(&mut hosted.phase, Phase::Serving) {
            Phase::Learning(found) if matches!(self.learning, Learning::Done) => {
                let (FoundState { recovered, rows, new_rows, settled }, term) = (*found, hosted.term);
                hosted.has_resumed = true;
                let (barrier, last_row) = (self.peers.new_barrier(), hosted.counter);
                hosted.phase = Phase::Recovering { recovered: Arc::new(recovered), barrier, last_row };
                for (rows, is_found) in [(rows, true), (new_rows, false)] {
                    for (number, row) in rows {
                        self.send_row((partition, number), row, is_found, None);
                    }
                }
                settled
                    .into_iter()
                    .for_each(|(lease, settlement)| self.settle(lease, settlement, Some((partition, term))));
            }
            Phase::Recovering { recovered, barrier, last_row }
                if barrier <= self.peers.passed() && hosted.have_rows_arrived(last_row) =>
            {
                hosted.ask(Request::Partition(PartitionRequest::TendBacklogs));
                let claimed = Vec::from_iter(hosted.client_ids.pending.keys().copied());
                if partition != self.key.shared_partition() {
                    self.tell_shards(|| NodeReply::Load(partition, recovered.clone()));
                }
                info!(partition, sessions = recovered.sessions.len(), "this node serves a partition");
                self.peers.send_to_all(Item::Serving(partition), self.now.steady);
                self.adopt_wills(partition, None);
                for client in claimed {
                    self.decide(client);
                }
            }
            phase => hosted.phase = phase,
        }
        self.end_waits(partition);
    }

    pub(in crate::gateway) fn next_partition_work(&self) -> Millis {
        let next = |hosted: &Hosted| if hosted.mesh.has_message() { 0 } else { hosted.client_ids.next_deadline() };
        self.hosted.values().map(next).min().unwrap_or(NEVER)
    }

    /// That node is no longer a member.
    pub(in crate::gateway) fn detach(&mut self, partition: u8, node: Incarnation) {
        let hosted = self.hosted.get_mut(&partition).expect("it is here");
        hosted.attached.remove(&node);
        hosted.forget_marks(node.0);
        for (group, member) in hosted.deals.members_on(node) {
            hosted.join(node, group, member, None);
        }
        for row in hosted.deals.lent_to(node) {
            hosted.settle(row, Settlement::Returned);
        }
        hosted.client_ids.forget_node(node, None);
        self.adopt_wills(partition, None);
    }

    /// Lets a partition go, for another node to take. [`Event::Closed`] follows.
    pub(crate) fn release(&mut self, partition: u8) {
        let shards = if self.has_shards && partition != self.key.shared_partition() { self.shards() } else { 0 };
        let Some(hosted) = self.hosted.get_mut(&partition).filter(|hosted| hosted.is_open()) else { return };
        let shards = if matches!(hosted.phase, Phase::Serving) { shards } else { 0 };
        hosted.phase = Phase::Unloading(shards + 1);
        hosted.attached.clear();
        hosted.posts.clear();
        hosted.client_ids = Default::default();
        self.peers.send_to_all(Item::Gone(partition), self.now.steady);
        (0..shards).for_each(|shard| self.tell_shard(PeerId(shard), NodeReply::Unload(partition)));
        self.withdraw_durable_claims(partition);
        self.note_unloaded(partition);
    }

    pub(in crate::gateway) fn note_unloaded(&mut self, partition: u8) {
        let Some(hosted) = self.hosted.get_mut(&partition) else { return };
        match &mut hosted.phase {
            Phase::Unloading(shards @ 2..) if self.has_shards => *shards -= 1,
            Phase::Unloading(_) => {
                (hosted.phase, hosted.is_urgent) = (Phase::Closing, true);
                hosted.after_commit(AfterCommit::Closed);
                self.cancel_receipts(partition);
            }
            _ => {}
        }
    }

    pub(super) fn note_closed(&mut self, partition: u8) {
        self.forget_members_of(partition);
        self.hosted.remove(&partition);
        self.events.push_back(Event::Closed(partition));
    }

    /// The link to a partition's store.
    pub(crate) fn mesh_of(&mut self, partition: u8) -> Option<&mut Mesh<ShardMessage>> {
        self.hosted.get_mut(&partition).map(Hosted::mesh)
    }
}
