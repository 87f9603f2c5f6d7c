//! A node's gateway to its cluster. It has the store's seat among the shards, which so still see one store.
//!
//! It tells the other gateways what its shards and its partitions want, takes each message once to every node that wants
//! it, and keeps it until all have confirmed it. Like a shard it does no I/O and reads no clock. docs/architecture.md has
//! the protocol.
//!
//! | Module | Job |
//! | --- | --- |
//! | `wire` | What gateways say, as types and as bytes |
//! | `peers` | The pipes to the other gateways, and barriers |
//! | `directory` | Where each partition is |
//! | `interest` | Who wants what |
//! | `replica` | The retained messages |
//! | `progress`, `gates` | When a shard's request is done |
//! | `send` | Each publisher's order, the roads, and the parcels that are unconfirmed |
//! | `claims`, `members` | The client ids and the members of groups that this node has |
//! | `quotas` | What the realms have queued on each node |
//! | `host` | The partitions on this node: their outboxes, client ids, wills and backlogs |
//! | `shards`, `nodes` | What to do with all that comes from those |

mod wire;

mod directory;
mod interest;
mod peers;
mod progress;
mod replica;

mod claims;
mod gates;
mod host;
mod members;
mod nodes;
mod quotas;
mod send;
mod shards;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

pub(crate) use self::host::{OpenedPartition, StoreStart};
use self::nodes::Learning;
pub(crate) use self::wire::lease_in_row;
use self::wire::{Item, Place};
use crate::cluster::{Exchange, Incarnation};
use crate::config::Config;
use crate::mesh::{Mesh, PeerId, StoreMessage, Topology};
use crate::message::DropReason;
use crate::realm::{ClusterKey, Realm, RealmId, RealmRecord, Realms};
use crate::shard::{Settings, SharedCounters};
use crate::time::{Millis, Time};

/// What the gateway's host has to act on.
pub(crate) enum Event {
    /// By partition, the node that takes its clients.
    Routes(Vec<Option<Incarnation>>),
    /// The store of this partition is to be dropped, with no further commit.
    Closed(u8),
    /// [`Realms`] has ended it, and its state is to be dropped.
    RealmEnded(RealmId),
    KeyReplaced,
    /// The directory of realms is complete from now on.
    RealmsKnown(Arc<Realms>),
}

/// What a gateway shares with the rest of its node.
pub(crate) struct Surroundings {
    pub me: Incarnation,
    pub exchange: Arc<Exchange>,
    /// It brings on a step.
    pub waker: Waker,
    pub realms: Arc<Realms>,
    pub counters: Arc<SharedCounters>,
}

pub(crate) struct Gateway {
    me: Incarnation,
    key: ClusterKey,
    now: Time,
    config: Arc<Config>,
    realms: Arc<Realms>,
    counters: Arc<SharedCounters>,
    events: VecDeque<Event>,
    /// The last number that was given to a term, a question or a grant.
    last_serial: u64,

    mesh: Mesh<StoreMessage>,
    /// False once the shards have stopped.
    has_shards: bool,
    progress: Vec<progress::Progress>,
    gates: gates::Gates,
    inlet: shards::ShardInlet,
    drops: BTreeMap<DropReason, u64>,

    peers: peers::Peers,
    directory: directory::Directory,
    learning: Learning,
    interest: interest::Interest,
    replica: replica::Replica,

    lanes: send::Lanes,
    flights: send::Flights,
    /// What follows the parcels that have just been confirmed by all.
    arrivals: VecDeque<send::OnConfirmed>,
    /// Always empty. It saves an allocation for each message.
    places: Vec<Place>,

    claims: claims::Claims,
    members: members::Members,
    quotas: quotas::Quotas,
    hosted: BTreeMap<u8, host::Hosted>,
}

impl Gateway {
    pub(crate) fn new(topology: Topology, settings: &Settings, surroundings: Surroundings, now: Time) -> Self {
        let Surroundings { me, exchange, waker, realms, counters } = surroundings;
        let key = topology.cluster.expect("it is part of a node");
        Self {
            me,
            key,
            now,
            config: settings.config.clone(),
            realms,
            counters,
            events: VecDeque::new(),
            last_serial: 0,
            has_shards: true,
            progress: (0..topology.shards).map(|_| Default::default()).collect(),
            gates: Default::default(),
            inlet: Default::default(),
            drops: BTreeMap::new(),
            peers: peers::Peers::new(me, exchange, waker),
            directory: directory::Directory::new(key.all_partitions()),
            learning: Learning::Underway { has_realms: false, has_retained: false, held: Vec::new() },
            interest: interest::Interest::new(me, key, &topology),
            replica: Default::default(),
            lanes: send::Lanes::new(&topology.hasher),
            flights: Default::default(),
            arrivals: VecDeque::new(),
            places: Vec::new(),
            claims: Default::default(),
            members: Default::default(),
            quotas: quotas::Quotas::new(settings.has_queue_quotas),
            hosted: BTreeMap::new(),
            mesh: Mesh::new(PeerId(topology.shards), topology),
        }
    }

    pub(crate) fn mesh(&mut self) -> &mut Mesh<StoreMessage> {
        &mut self.mesh
    }

    pub(crate) fn shared_partition(&self) -> u8 {
        self.key.shared_partition()
    }

    /// A bit for each partition that may be opened. All but the shared one need the retained messages, which come
    /// behind the directory of realms.
    pub(crate) fn openable(&self) -> u64 {
        if self.has_retained() { u64::MAX } else { 1 << self.shared_partition() }
    }

    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Ahead of all else in a pass.
    pub(crate) fn handle_time(&mut self, now: Time) {
        self.now = now;
    }

    pub(crate) fn handle_settings(&mut self, settings: &Settings) {
        (self.config, self.quotas.is_on) = (settings.config.clone(), settings.has_queue_quotas);
    }

    /// Deals with what has come from the shards, the partitions and the other nodes. The meshes then have the outcome.
    pub(crate) fn step(&mut self) {
        let (now, partitions) = (self.now.steady, self.hosted_partitions());
        self.read_nodes();
        for &partition in partitions.iter() {
            self.read_partition(partition);
        }
        self.read_shards();
        if self.flights.note_silences(now) {
            self.lanes.resume_all();
        }
        self.replica.sweep(now);
        self.report_queues();
        loop {
            self.read_own();
            self.finish_learning();
            self.confirm_for_shards();
            self.follow_arrivals();
            self.open_gates();
            for &partition in partitions.iter() {
                self.advance(partition);
            }
            self.seal_partitions();
            self.peers.flush(now);
            if !self.peers.has_own() && self.arrivals.is_empty() {
                break;
            }
        }
        self.report_to_shards();
        if !self.has_shards {
            (0..self.shards()).for_each(|shard| drop(self.mesh.poll_batch(PeerId(shard))));
        }
    }

    /// When to call [`Self::step`] if nothing comes first. 0 means now.
    pub(crate) fn next_step(&self) -> Millis {
        if self.mesh.has_message() || self.peers.has_own() || self.may_confirm_for_shards() {
            return 0;
        }
        let reports = self.progress.iter().map(progress::Progress::next_report).chain([self.next_queue_report()]);
        reports.fold(
            self.flights.next_silence().min(self.replica.next_sweep()).min(self.next_partition_work()),
            Millis::min,
        )
    }

    /// Whether it knows all that it needs to take clients.
    pub(crate) fn has_learned(&self) -> bool {
        matches!(self.learning, Learning::Done)
    }

    /// Whether all that it has sent is confirmed.
    pub(crate) fn is_quiet(&self) -> bool {
        self.flights.is_empty() && !self.mesh.has_message()
    }

    /// The shards have stopped, and all that they sent has been read.
    pub(crate) fn handle_end_of_shards(&mut self) {
        if std::mem::take(&mut self.has_shards) {
            for partition in self.hosted_partitions() {
                self.note_unloaded(partition);
            }
        }
    }

    /// Tells the other nodes of a realm that the shared partition here has saved.
    pub(crate) fn spread_realm(&mut self, realm: &Realm, record: RealmRecord) {
        let managed = vec![(realm.id, realm.name.clone(), record)];
        self.peers.send_to_others(&Item::Realms { managed, is_whole: false }, self.now.steady);
    }

    /// For a realm that [`Realms`] has ended.
    pub(crate) fn end_realm(&mut self, realm: RealmId) {
        self.replica.end_realm(realm);
        if self.hosted.contains_key(&self.key.shared_partition()) {
            self.peers.send_to_others(&Item::RealmEnded(realm), self.now.steady);
        }
    }

    /// Calls `then` once every node has dealt with all that it has been sent.
    pub(crate) fn after_all_have_heard(&mut self, then: impl FnOnce() + Send + 'static) {
        self.peers.note_announcement();
        self.after_barrier(gates::AfterBarrier::Call(Box::new(then)));
    }

    /// A copy, for a loop that changes the gateway.
    fn hosted_partitions(&self) -> Vec<u8> {
        self.hosted.keys().copied().collect()
    }

    /// For a node with no client left.
    #[cfg(test)]
    pub(crate) fn assert_empty(&self) {
        let left = [("lanes", self.lanes.len()), ("claims", self.claims.len()), ("members", self.members.len())];
        let left = left.into_iter().chain([("flights", usize::from(!self.flights.is_empty()))]);
        assert_eq!(Vec::from_iter(left.filter(|(_, count)| *count > 0)), [], "left in the gateway");
    }
}
