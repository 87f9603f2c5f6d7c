//! What every part of a shard is lent, and the words that they share.

mod counters;
mod ids;
mod latency;
mod listeners;
mod node;
mod reason;
mod settings;
mod shared_counters;
mod timers;

use crate::mesh::node::NodeRequest;
use crate::mesh::store::{Request, StoredId};
use crate::mesh::{Mesh, PeerId, ShardMessage};
use crate::message::ClientKey;
use crate::observe::Observer;
use crate::realm::RealmId;
use crate::time::{Millis, NEVER, Time};
pub(crate) use counters::{ByCode, Counters};
pub(crate) use ids::{ConnectionId, LocalId, Outlet, SessionId, Slot};
pub(crate) use latency::Histogram;
use latency::Sampler;
pub(crate) use listeners::{Listener, ListenerId, Listeners};
pub(crate) use node::NodeState;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
pub(crate) use reason::{DisconnectReason, DisconnectRecord, excerpt};
pub(crate) use settings::{RemoteFiles, Settings};
pub(crate) use shared_counters::{Gauges, LoginPermit, SharedCounters};
use std::sync::Arc;
use timers::Wheel;
pub(crate) use timers::{TICK, Timer};

/// A packet is one unit of work, and one more for each this many bytes.
pub(crate) const BYTES_PER_UNIT: usize = 256;

pub(crate) struct Context {
    pub settings: Arc<Settings>,
    /// Counts reloads.
    pub generation: u32,
    pub shared: Arc<SharedCounters>,
    pub now: Time,
    pub rng: StdRng,
    pub counters: Counters,
    pub sampler: Sampler,
    pub observer: Observer,
    /// Working space for a message's properties with a note.
    pub noted: Vec<u8>,
    /// The next message may need a note: a mark, a stamp or a sample. One flag, because every publish reads it.
    pub may_add_note: bool,
    /// A message needs no note, no reservation and no change of its QoS, unless it is retained.
    pub is_plain: bool,
    pub mesh: Mesh<ShardMessage>,
    pub timers: Wheel,
    /// What the store last said: which request is safe, whether it is full, and the largest message that it takes.
    pub committed: u64,
    pub store_is_full: bool,
    pub largest_stored: u64,
    /// The work done in all passes. A packet or a delivery is about one unit.
    pub spent: u64,
    pub stopping: bool,
    /// `None` unless it is part of a member of a cluster.
    pub node: Option<Box<NodeState>>,
    /// It is part of a node that is no member at the moment, and refuses every client.
    pub is_outside: bool,
}

/// What a reply waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Gate {
    /// Every shard has heard this many of our announcements.
    pub announcements: u64,
    /// So has the store, which keeps the groups' backlogs and has to know their members.
    pub store_has_heard: bool,
    /// The store has committed our requests up to this one.
    pub requests: u64,
    /// No delivery may pass it, as with CONNACK and SUBACK.
    pub leads: bool,
}

impl Context {
    pub fn new(
        mesh: Mesh<ShardMessage>,
        settings: Arc<Settings>,
        shared: Arc<SharedCounters>,
        seed: [u8; 32],
        now: Time,
    ) -> Self {
        let (rng, counters, timers) = (StdRng::from_seed(seed), Counters::default(), Wheel::new(now.steady));
        let observer = mesh.topology().observer(mesh.me());
        let mut cx = Self {
            sampler: Sampler::new(mesh.topology().hasher.hash_one("start") as u32),
            may_add_note: false,
            is_plain: false,
            observer,
            noted: Vec::new(),
            settings,
            generation: 0,
            shared,
            now,
            rng,
            counters,
            node: mesh.topology().cluster.map(|_| NodeState::new(&mesh.topology().hasher)),
            mesh,
            timers,
            committed: 0,
            store_is_full: false,
            largest_stored: u64::MAX,
            spent: 0,
            stopping: false,
            is_outside: false,
        };
        cx.reconsider_notes();
        cx
    }

    /// After a change to the settings, the sampler or the observer.
    pub fn reconsider_notes(&mut self) {
        self.may_add_note = self.sampler.is_due || self.observer.is_on() || !self.settings.stamped.is_empty();
        let reserves = self.has_store() || self.settings.has_queue_quotas;
        self.is_plain = !self.may_add_note && !reserves && !self.settings.config.limits.upgrade_outgoing_qos;
    }

    #[inline]
    pub fn has_store(&self) -> bool {
        self.mesh.topology().has_store
    }

    /// Opens once the requests made since `before` are safe. That is an earlier [`Mesh::last_awaited`].
    #[inline]
    pub fn gate_since(&self, before: u64) -> Gate {
        let last = self.mesh.last_awaited();
        Gate { requests: if last > before { last } else { 0 }, ..Gate::default() }
    }

    #[inline]
    pub fn is_open(&self, gate: Gate) -> bool {
        self.is_safe(gate.requests) && (gate.announcements == 0 || self.is_heard(gate))
    }

    #[inline]
    fn is_safe(&self, request: u64) -> bool {
        request == 0
            || (request <= self.committed && self.node.as_ref().is_none_or(|node| !node.stalled.contains(&request)))
    }

    /// Whether the gateway still has a message of this publisher's that its shard has not routed.
    #[inline]
    pub fn has_detour(&self, publisher: ClientKey) -> bool {
        let detours = self.node.as_ref().map(|node| &node.detours).filter(|detours| !detours.is_empty());
        detours.and_then(|detours| detours.get(&publisher)).is_some_and(|&request| !self.is_safe(request))
    }

    pub fn forget_finished_detours(&mut self) {
        if let Some(node) = &mut self.node {
            node.detours.retain(|_, request| *request > self.committed || node.stalled.contains(request));
            node.detours.shrink_to(2 * node.detours.len());
        }
    }

    /// Whether a durable session of this client belongs on this broker.
    pub fn serves(&self, client: ClientKey) -> bool {
        !self.is_outside && self.node.as_ref().is_none_or(|node| node.serves(client.partition()))
    }

    /// For a session or a will of this client.
    pub fn new_stored_id(&mut self, client: ClientKey) -> StoredId {
        let id = StoredId(self.rng.random());
        if self.node.is_some() { id.within(client.partition()) } else { id }
    }

    pub fn ask_gateway(&mut self, request: NodeRequest) -> u64 {
        self.mesh.ask_store(Request::Node(request))
    }

    fn is_heard(&self, Gate { announcements, store_has_heard, .. }: Gate) -> bool {
        announcements <= self.mesh.settled() && (!store_has_heard || self.mesh.store_has_heard(announcements))
    }

    pub fn client_key(&self, realm: RealmId, client_id: &str) -> ClientKey {
        self.mesh.topology().client_key(realm, client_id)
    }

    /// The shard that knows where this client's session is.
    pub fn home_of(&self, client: ClientKey) -> PeerId {
        self.mesh.topology().shard_of(client.0)
    }

    /// By when a client has to send the next packet of its login.
    pub fn login_deadline(&self) -> Millis {
        let timeout = self.settings.config.limits.connect_timeout;
        timeout.map_or(NEVER, |timeout| self.now.steady + timeout.as_millis() as u64)
    }

    /// When a message with this Message Expiry Interval expires.
    pub fn deadline_of(&self, interval: Option<u32>) -> Millis {
        interval.map_or(NEVER, |seconds| self.now.steady + u64::from(seconds) * 1000)
    }

    pub fn wall_time(&self, deadline: Millis) -> Option<u64> {
        (deadline != NEVER).then(|| (self.now.wall + deadline).saturating_sub(self.now.steady))
    }

    /// The Session Expiry Interval that a client gets when it asks for this one.
    pub fn capped_expiry(&self, asked: u32) -> u32 {
        self.settings.config.limits.session_expiry(asked)
    }
}
