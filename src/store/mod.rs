//! Durable sessions, wills and retained messages, in a commit log and a checkpoint.
//!
//! The store is a peer of the mesh, and like a shard it is driven from outside: messages and the time go in, and each
//! [`Store::step`] changes memory, makes one group commit and then replies. What it says to the shards is in
//! [`crate::mesh::store`].
//!
//! Each folder imports only from those above it here:
//!
//! | Folder | Job |
//! | --- | --- |
//! | `disk` | The two files, real or simulated |
//! | `format` | Tables, and rows as bytes |
//! | `checkpoint` | redb, and the rows that have changed since it was written |
//! | `log` | One checksummed record and one sync for each commit |
//! | `queue` | Durable queues, and the bodies that they share |
//! | `engine` | Logs each change to those, commits, and recovers. The rest of the store goes through it |
//! | `session` | Durable sessions and their feeds, and the groups' backlogs |
//! | `import` | Fills an empty store from a mosquitto.db or a backup |
//! | `transfer` | Splits a single broker's store into the partitions of a cluster, and joins those into one |

mod checkpoint;
mod clock;
mod commit;
mod disk;
mod engine;
mod error;
mod evict;
mod format;
mod import;
mod log;
mod messages;
mod open;
mod partition;
mod queue;
mod realms;
mod recover;
mod replies;
mod retained;
mod session;
mod space;
mod stats;
#[cfg(test)]
mod tests;
mod transfer;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use ahash::RandomState;
use slab::Slab;

pub(crate) use self::checkpoint::Backup;
pub(crate) use self::disk::folder::CHECKPOINT;
#[cfg(test)]
pub(crate) use self::disk::memory::Disk;
pub(crate) use self::disk::{StoreFile, Volume};
pub(crate) use self::engine::Standby;
use self::engine::{Committer, Storage};
pub(crate) use self::error::{EndError, OpenError, StoreError};
pub use self::import::Imported;
pub(crate) use self::import::{ImportError, awaits_import, import, import_at_first_start, import_into};
pub(crate) use self::log::Replication;
#[cfg(test)]
pub(crate) use self::open::open_disk;
pub(crate) use self::open::{open, open_copy, take_over};
pub(crate) use self::partition::{Numbered, read_note};
pub(crate) use self::recover::Opened;
use self::retained::StoredRetained;
pub(crate) use self::stats::StoreStats;
pub(crate) use self::transfer::{Beginning, LeaseReader, join, open_scratch, split};
use crate::auth::Rules;
use crate::config::Config;
use crate::delivery::{AclCache, Backlogs, Balance, GroupFacts, GroupSelection, QueueSize, Recalling, Work};
use crate::mesh::store::{StoredId, Will};
use crate::mesh::{Mesh, StoreMessage, Topology};
use crate::message::{ClientKey, GroupId};
use crate::observe::Observer;
use crate::realm::{Realm, RealmId, RealmRecord};
use crate::routing::{Matches, Router};
use crate::time::{Millis, Time};

/// The messages, entries and topics that each part of a step may deal with.
const BUDGET: usize = 1 << 16;

pub(crate) struct Store {
    config: Arc<Config>,
    /// For `check_retain_source`, once the host has given them.
    rules: Option<Arc<Rules>>,
    clock: clock::Clock,
    mesh: Mesh<StoreMessage>,
    router: Router,
    matches: Matches,
    acl: AclCache,
    replies: replies::Replies,
    observer: Observer,
    stats: Arc<StoreStats>,
    /// What is left of [`BUDGET`].
    budget: usize,

    storage: Storage,
    committer: Committer,
    schedule: commit::Schedule,
    /// A reply or a delivery waits for the next commit.
    urgent: bool,
    space: space::SpaceLimit,

    /// The router knows a session by its slot here. One that has ended stays until its queue is cleared away.
    sessions: Slab<session::Session>,
    /// Never iterated.
    slots: HashMap<StoredId, usize, RandomState>,
    /// The last number given to a session or to a group's backlog.
    serial: u64,
    /// Orders replays and QoS 0 messages.
    arrivals: u64,
    /// For the QoS 0 messages that wait in memory.
    balance: Balance,
    /// The publisher that was last told to slow down in this step.
    slowed: Option<ClientKey>,
    /// What the shards hold of all feeds, beyond a narrow window for each.
    widely_fed: u64,
    ready_to_feed: VecDeque<usize>,
    recalling: Recalling<usize>,
    sweeps: VecDeque<usize>,
    sweep_times: BTreeSet<(Millis, usize)>,

    backlogs: Backlogs<session::StoredBacklog>,
    /// By the serials of their backlogs.
    groups: BTreeMap<u64, GroupId>,
    /// What durable members are leased, and so is in two queues.
    leased: QueueSize,

    retained: StoredRetained,
    wills: BTreeMap<StoredId, Will>,
    stored_realms: realms::StoredRealms,
    /// A realm has ended whose sessions and wills are still to be deleted.
    realm_ended: bool,
    /// `None` without a cluster.
    partition: Option<partition::Partition>,
}

impl Store {
    fn new(
        (storage, committer): (Storage, Committer),
        retained: StoredRetained,
        clock: clock::Clock,
        topology: Topology,
        config: Arc<Config>,
    ) -> Self {
        let mesh = Mesh::new(topology.store().expect("the topology has a store"), topology.clone());
        Self {
            config,
            rules: None,
            clock,
            router: Router::of(&topology),
            matches: Matches::default(),
            acl: AclCache::default(),
            replies: replies::Replies::new(topology.shards),
            observer: topology.observer(mesh.me()),
            stats: Arc::default(),
            budget: 0,
            storage,
            committer,
            schedule: commit::Schedule::default(),
            urgent: false,
            space: space::SpaceLimit::default(),
            sessions: Slab::new(),
            slots: HashMap::with_hasher(topology.hasher.clone()),
            serial: 0,
            arrivals: 0,
            balance: Balance::new(&mesh),
            slowed: None,
            widely_fed: 0,
            ready_to_feed: VecDeque::new(),
            recalling: Recalling::default(),
            sweeps: VecDeque::new(),
            sweep_times: BTreeSet::new(),
            backlogs: Backlogs::default(),
            groups: BTreeMap::new(),
            leased: QueueSize::default(),
            retained,
            wills: BTreeMap::new(),
            stored_realms: realms::StoredRealms::default(),
            realm_ended: false,
            partition: topology.partition.map(|_| partition::Partition::default()),
            mesh,
        }
    }

    pub(crate) fn mesh(&mut self) -> &mut Mesh<StoreMessage> {
        &mut self.mesh
    }

    pub(crate) fn observer(&mut self) -> &mut Observer {
        &mut self.observer
    }

    pub(crate) fn stats(&self) -> Arc<StoreStats> {
        self.stats.clone()
    }

    /// Does a bounded amount of work, commits if that is due, and leaves the replies in the mesh.
    pub(crate) fn step(&mut self, now: Time) {
        if self.clock.advance(now) {
            self.note_state();
        }
        self.slowed = None;
        self.observer.handle_time(now);
        self.resume_postponed();
        for part in [
            Self::checkpoint_if_due,
            Self::housekeep,
            Self::read_mesh,
            Self::tend_backlogs,
            Self::feed_ready,
            Self::relieve_memory,
            Self::commit_if_due,
            Self::enforce_space_limit,
        ] {
            self.budget = BUDGET;
            part(self);
        }
        self.reply();
        self.observer.tend();
        self.storage.shed();
        self.publish_stats();
    }

    /// When to call [`Self::step`] if no message comes first. 0 means now.
    pub(crate) fn next_step(&self) -> Millis {
        if self.mesh.has_message() || !self.ready_to_feed.is_empty() || self.replies.are_due() {
            return 0;
        }
        let observed = self.observer.due().min(self.recalling.due());
        let disk = self.next_commit().min(self.next_checkpoint_work()).min(self.next_space_check());
        disk.min(self.next_housekeeping()).min(self.next_backlog_work()).min(self.next_resumption()).min(observed)
    }

    pub(crate) fn handle_rules(&mut self, rules: Arc<Rules>) {
        self.rules = Some(rules);
    }

    pub(crate) fn handle_config(&mut self, config: Arc<Config>) {
        self.config = config;
        self.measure_space();
        self.replies.set_due();
    }

    /// The realm is on disk when this returns `Ok`. After an error it will be once a commit succeeds.
    pub(crate) fn save_realm(&mut self, realm: &Arc<Realm>, record: RealmRecord) -> Result<(), StoreError> {
        if !realm.is_ended() {
            self.stored_realms.manage(&mut self.storage, realm, record);
        }
        self.save_between_steps()
    }

    /// The next step commits the realm's end, and its contents are cleared away from then on.
    pub(crate) fn end_realm(&mut self, realm: RealmId) {
        if self.stored_realms.end(&mut self.storage, realm) {
            self.realm_ended = true;
        }
        self.retained.end_realm(realm);
        self.urgent = true;
    }

    /// Holds everything that has been acknowledged, even while commits fail.
    pub(crate) fn backup(&mut self) -> Result<Backup, StoreError> {
        let _ = self.save_between_steps();
        self.check_room_for_copy()?;
        self.committer.backup(&mut self.storage, self.clock.now())
    }

    /// For a session that a shard has been told to end: whether that is on disk, once there is an answer. A store
    /// that cannot be written first deletes the queue, which may be what makes room.
    pub(crate) fn confirm_end(&mut self, session: StoredId) -> Option<Result<(), EndError>> {
        let checkpoint_fails = self.committer.is_checkpoint_failing();
        let is_deleting = || {
            self.sweeps.iter().any(|&slot| self.sessions.get(slot).is_some_and(|it| it.row.id == session))
                || self.next_backlog_work() == 0
        };
        if self.slots.contains_key(&session) || ((checkpoint_fails || self.is_failing()) && is_deleting()) {
            return None;
        }
        if let Err(cause) = self.save_between_steps() {
            return Some(Err(EndError::NotSaved(cause)));
        }
        let needs_checkpoint = self.committer.is_checkpoint_failing();
        let outcome = needs_checkpoint.then(|| self.committer.checkpoint_now(&mut self.storage, self.clock.now()));
        Some(outcome.unwrap_or(Ok(())).map_err(EndError::NoRoomFreed))
    }

    pub(crate) fn queue_of(&self, session: StoredId) -> Option<QueueSize> {
        self.slots.get(&session).map(|&slot| self.storage.queue(self.sessions[slot].queue).size())
    }

    pub(crate) fn groups(&self, selection: &GroupSelection) -> Vec<GroupFacts> {
        self.backlogs.list(&self.router, selection, true)
    }

    /// Reads the messages that it has been handed, syncs everything and closes the files.
    pub(crate) fn stop(mut self, now: Time) -> Result<(), StoreError> {
        self.clock.advance(now);
        while self.mesh.has_message() {
            self.budget = BUDGET;
            self.read_mesh();
        }
        self.save()?;
        if let Err(error) = self.committer.close(self.storage, self.clock.now()) {
            tracing::warn!(%error, "cannot write a last checkpoint: nothing is lost, but the store needs its log too");
        }
        Ok(())
    }

    /// All that it has been told is on disk when this returns `Ok`.
    pub(crate) fn save_between_steps(&mut self) -> Result<(), StoreError> {
        self.replies.set_due();
        self.save()
    }

    /// For a broker with no session left.
    #[cfg(test)]
    pub(crate) fn assert_empty(&self) {
        let left = [
            ("sessions", self.sessions.len() + self.slots.len()),
            ("backlogs", self.backlogs.len() + self.groups.len()),
            ("queues", self.storage.queues().count()),
            ("entries", self.storage.queued().messages as usize),
            ("leased bytes", (self.leased.bytes + self.backlogs.leased_bytes()) as usize),
            ("fed bytes", self.widely_fed as usize),
            ("entries in memory", self.balance.entries() as usize),
        ];
        assert_eq!(Vec::from_iter(left.into_iter().filter(|(_, count)| *count > 0)), [], "left in the store");
    }

    fn spend(&mut self, work: usize) {
        self.budget = self.budget.saturating_sub(work);
    }

    /// Lends what is left of the budget to a rule.
    fn with_work<T>(&mut self, act: impl FnOnce(&mut Self, &mut Work) -> T) -> T {
        let (lent, mut work) = (self.budget, Work::new(self.budget));
        let outcome = act(self, &mut work);
        self.spend(lent - work.budget);
        outcome
    }

    fn publish_stats(&self) {
        let queued = self.storage.queued().less(self.leased);
        self.stats.used_bytes.set(self.storage.used());
        self.stats.queued_messages.set(queued.messages);
        self.stats.queued_bytes.set(queued.bytes);
    }
}
