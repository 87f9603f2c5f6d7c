//! What the threads of one broker share.

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use crossbeam_utils::sync::Unparker;
use tracing::info;

use super::clock::SystemClock;
use super::driver::{Channels, Clock, ShardCommand};
use super::error::Cause;
use super::premises::{Premises, lock};
use crate::auth::Verifier;
use crate::bridge::CallSender;
use crate::cluster::{Lease, Roster, boot_clock};
use crate::config::Startup;
use crate::history::Recorder;
use crate::mesh::Wake;
use crate::realm::{Realm, Realms};
use crate::runtime::{self, Backend, Waker};
use crate::shard::{ListenerId, Settings, SharedCounters};
use crate::store::StoreStats;
use crate::time::Time;

pub(crate) struct Hub {
    pub channels: Channels<PeerWaker, OwnedFd>,
    pub shared_counters: Arc<SharedCounters>,
    pub realms: Arc<Realms>,
    pub backend: Backend,
    /// `None` with persistence off.
    pub store_stats: Option<Arc<StoreStats>>,
    /// `None` with the history off.
    pub history: Option<Arc<Recorder>>,
    /// `None` without a cluster.
    pub cluster: Option<Arc<Roster>>,
    /// Under which it is a member of a cluster.
    pub(super) lease: Option<Arc<Lease>>,
    pub(super) clock: SystemClock,
    pub(super) verifier: Verifier,
    pub(super) calls: CallSender,
    pub(super) premises: Arc<Premises>,
    pub(super) current: CurrentHub,
}

/// The hub of the broker that runs now, for what may outlast one.
pub(crate) type CurrentHub = Arc<Mutex<Weak<Hub>>>;

pub(crate) enum PeerWaker {
    Shard(Waker),
    Store(Unparker),
}

impl Wake for PeerWaker {
    #[inline]
    fn wake(&self) {
        match self {
            Self::Shard(waker) => waker.wake(),
            Self::Store(unparker) => unparker.unpark(),
        }
    }
}

impl Hub {
    pub fn settings(&self) -> Arc<Settings> {
        lock(&self.premises.settings).clone()
    }

    /// The settings that no reload changes.
    pub fn started(&self) -> &Startup {
        &self.premises.started
    }

    pub fn shards(&self) -> usize {
        self.channels.shards()
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// Shows the shards the figures for `$SYS` that they cannot see for themselves.
    pub fn show_host_gauges(&self) {
        if !self.settings().config.sys.enabled {
            return;
        }
        let (gauges, memory) = (&self.shared_counters.host, runtime::resident_memory().unwrap_or(0));
        gauges.most_memory.fetch_max(memory, Relaxed);
        gauges.memory.store(memory, Relaxed);
        if let Some(store) = &self.store_stats {
            gauges.stored_messages.store(store.queued_messages.get(), Relaxed);
            gauges.stored_bytes.store(store.queued_bytes.get(), Relaxed);
        }
    }

    /// Has all the state of a realm dropped. [`Realms`] has already ended it.
    pub fn end_realm(&self, realm: &Realm) {
        self.channels.end_realm(realm.id);
    }

    /// Disconnects the clients whose login no longer holds, as after a realm's key is replaced.
    pub fn recheck_logins(&self) {
        self.channels.post_to_all(|| ShardCommand::ReviewSessions);
    }

    /// Keeps the keys of each `jwks_url` in these settings up to date.
    pub(super) fn follow_keys(&self, settings: &Settings) {
        let current = self.current.clone();
        self.verifier.follow(&settings.rules, move || {
            if let Some(hub) = lock(&current).upgrade() {
                hub.recheck_logins();
            }
        });
    }

    /// Reloads now. It returns the changed keys that need a restart, or why the old settings stay.
    pub fn reload(self: &Arc<Self>) -> Result<Vec<&'static str>, String> {
        self.settings().rules.fetch_keys();
        let mut reloader = lock(&self.premises.reloader);
        // The broker may have been replaced while this waited for the lock.
        let hub = lock(&self.current).upgrade().unwrap_or_else(|| self.clone());
        reloader.reload(&self.settings(), |settings| hub.put_in_force(settings))
    }

    /// Loads what [`Self::reload`] would, and applies none of it.
    pub fn rehearse_reload(&self) -> Result<(Settings, Vec<&'static str>), String> {
        lock(&self.premises.reloader).rehearse(&self.settings()).map_err(|cause| cause.to_string())
    }

    /// Reloads if a file has changed and settled, unless `server.auto_reload` is off.
    pub fn reload_if_changed(self: &Arc<Self>) {
        if self.settings().config.server.auto_reload {
            lock(&self.premises.reloader).reload_if_changed(&self.settings(), |settings| self.put_in_force(settings));
        }
    }

    /// Logs the warnings that are new, such as one about a certificate that has come near its end.
    pub fn warn_of_settings(&self) {
        lock(&self.premises.reloader).log_new_warnings(&self.settings(), self.cluster_warnings());
    }

    /// Those that hold now. `None` during a reload, which this must not wait for.
    pub fn warnings(&self) -> Option<Vec<String>> {
        let mut warnings = self.premises.reloader.try_lock().ok()?.warnings();
        warnings.extend(self.cluster.iter().flat_map(|roster| roster.engine_warnings()));
        Some(warnings)
    }

    fn cluster_warnings(&self) -> Vec<String> {
        self.cluster.as_ref().map_or_else(Vec::new, |roster| roster.warnings(boot_clock()))
    }

    /// Whether it has the sessions. A node of a cluster has to be a member, and to have heard from the others.
    pub fn has_sessions(&self) -> bool {
        self.cluster.as_ref().is_none_or(|roster| self.lease.is_some() && roster.is_ready())
    }

    /// Tells the other nodes of a cluster how this one is.
    pub fn update_status(&self) {
        if let Some(roster) = &self.cluster {
            let (connections, digests) = (self.shared_counters.connections.get(), self.settings().digests);
            roster.change_status(|status| (status.connections, status.digests) = (connections, digests));
        }
    }

    /// Has each shard accept on its own sockets.
    pub(super) fn hand_out(&self, sockets: Vec<Vec<(ListenerId, OwnedFd)>>) {
        for (shard, sockets) in sockets.into_iter().enumerate() {
            for (id, socket) in sockets {
                self.channels.post(shard, ShardCommand::Listen(id, socket));
            }
        }
    }

    /// It waits for the shards, so that whoever learns of the reload finds it in force on each.
    fn put_in_force(self: &Arc<Self>, settings: &Arc<Settings>) -> Result<(), Cause> {
        let changes = lock(&self.premises.listeners).follow(settings)?;
        let old = std::mem::replace(&mut *lock(&self.premises.settings), settings.clone());
        self.follow_keys(settings);
        if let Some(history) = &self.history {
            history.change_settings(&settings.config.history);
        }
        for id in changes.closed {
            self.channels.post_to_all(|| ShardCommand::CloseListener(id));
        }
        let answers = self.channels.change_settings(settings);
        // After the settings, so that no shard accepts for a listener that it does not know.
        self.hand_out(changes.opened);
        answers.wait();
        self.channels.change_bridges(settings, &self.realms).wait();
        for (these, others, what) in [(&old, settings, "listener removed"), (settings, &old, "listener added")] {
            for listener in these.listeners.iter().filter(|it| others.listeners.get(it.id).is_none()) {
                let addresses = listener.figures.addresses.get().map(|it| it.join(","));
                info!(listener = &*listener.name, addresses, "{what}");
            }
        }
        Ok(())
    }
}
