//! The gateway's pass: the view, the store's commands, which go to the partitions here, and one step.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use oneshot::TryRecvError;

use super::channels::Channels;
use super::commands::{ShardCommand, StoreCommand};
use super::host::Clock;
use super::reply::Reply;
use crate::cluster::{Roster, ViewChange, ViewWatcher};
use crate::delivery::GroupSelection;
use crate::gateway::{Event, Gateway, OpenedPartition, StoreStart, Surroundings};
use crate::mesh::{LinkFaults, Topology, Wake};
use crate::observe::Watcher;
use crate::runtime::Next;
use crate::shard::Settings;
use crate::store::{EndError, StoreError, StoreStats};
use crate::time::{Millis, NEVER, Time};

/// A partition's store takes all that has come, so few batches wait for it.
const LINK_CAPACITY: usize = 64;
/// How long a stop waits for the other nodes to confirm what is on its way.
const STOP_PATIENCE: Millis = 1000;
const STATS_INTERVAL: Millis = 100;

/// The way to a partition's store.
pub(crate) struct PartitionPort<W> {
    pub channels: Channels<W, ()>,
    /// Set once the store has started.
    pub stats: OnceLock<Arc<StoreStats>>,
}

/// A question to some partitions. Each call checks for their answers, and returns true once it has passed them all on.
type PendingQuery = Box<dyn FnMut(&mut Gateway) -> bool + Send>;

pub(crate) struct GatewayDriver<W> {
    gateway: Gateway,
    view: ViewWatcher,
    is_ready: bool,
    ports: BTreeMap<u8, Arc<PartitionPort<W>>>,
    /// What a partition that comes is to be told.
    settings: Arc<Settings>,
    watchers: Vec<Arc<Watcher>>,
    queries: Vec<PendingQuery>,
    /// Of the partitions here together, and of those that have gone.
    stats: Arc<StoreStats>,
    earlier_stats: StoreStats,
    stats_due: Millis,
    /// Once the shards have stopped: when the partitions are released at the latest.
    stop_by: Option<Millis>,
}

impl<W: Wake> GatewayDriver<W> {
    pub fn new(
        (topology, surroundings): (Topology, Surroundings),
        roster: Arc<Roster>,
        settings: Arc<Settings>,
        stats: Arc<StoreStats>,
        now: Time,
    ) -> Self {
        let (ports, watchers, queries, earlier_stats) = Default::default();
        Self {
            view: ViewWatcher::new(roster, surroundings.me, surroundings.waker.clone()),
            gateway: Gateway::new(topology, &settings, surroundings, now),
            is_ready: false,
            ports,
            settings,
            watchers,
            queries,
            stats,
            earlier_stats,
            stats_due: 0,
            stop_by: None,
        }
    }

    /// A bit for each partition that may be opened. One that a stop has released is still this node's in the view.
    pub fn openable(&self) -> u64 {
        if self.stop_by.is_some() { 0 } else { self.gateway.openable() }
    }

    /// `wakers` are those of the gateway and of the partition's store. A pass has to follow.
    pub fn host(
        &mut self,
        arrived: OpenedPartition,
        wakers: [W; 2],
        clock: &impl Clock,
    ) -> (StoreStart, Arc<PartitionPort<W>>) {
        self.gateway.handle_time(clock.now());
        self.follow_view();
        let (partition, start) = (arrived.partition(), self.gateway.host(arrived));
        let channels = Channels::new(&start.topology, wakers.into(), LINK_CAPACITY);
        channels.post_to_store(StoreCommand::Settings(self.settings.clone()));
        for watcher in self.watchers.iter() {
            _ = channels.post_to_store(StoreCommand::Watch(watcher.clone(), true));
        }
        let port = Arc::new(PartitionPort { channels, stats: OnceLock::new() });
        self.ports.insert(partition, port.clone());
        // The view may already want it released.
        self.view.look_again();
        (start, port)
    }

    /// After [`Next::Stop`] no partition is left.
    pub fn pass<S>(&mut self, channels: &Channels<impl Wake, S>, host: &mut (impl Clock + LinkFaults)) -> Next {
        let now = host.now();
        self.gateway.handle_time(now);
        self.follow_view();
        channels.links.receive(self.gateway.mesh(), host);
        while let Some(command) = channels.next_store_command() {
            self.run(command, now.steady);
        }
        for (&partition, port) in &self.ports {
            if let Some(mesh) = self.gateway.mesh_of(partition) {
                port.channels.links.receive(mesh, host);
            }
        }
        self.queries.retain_mut(|query| !query(&mut self.gateway));
        if self.stop_by.is_some()
            && !channels.links.has_incoming(self.gateway.mesh())
            && !self.gateway.mesh().has_message()
        {
            self.wind_up(now.steady);
        }
        self.gateway.step();
        self.follow_events(channels);
        channels.links.send(self.gateway.mesh(), false, host);
        let mut has_incoming = channels.links.has_incoming(self.gateway.mesh());
        for (&partition, port) in &self.ports {
            let Some(mesh) = self.gateway.mesh_of(partition) else { continue };
            port.channels.links.send(mesh, false, host);
            has_incoming |= port.channels.links.has_incoming(mesh);
        }
        if self.stats_due <= now.steady {
            self.stats_due = now.steady + STATS_INTERVAL;
            self.sum_stats();
        }
        if self.stop_by.is_some_and(|by| self.ports.is_empty() && (by <= now.steady || self.gateway.is_quiet())) {
            return Next::Stop;
        }
        let poll = if self.queries.is_empty() && self.stop_by.is_none() { NEVER } else { now.steady + 1 };
        let next = if has_incoming { 0 } else { self.gateway.next_step().min(poll).min(self.stats_due) };
        Next::Wait(Duration::from_millis(next.saturating_sub(now.steady)))
    }

    /// For a node whose lease is over. Its stores commit nothing more.
    pub fn abandon(&mut self) {
        self.post_to_all(|| StoreCommand::Stop);
        self.ports.clear();
    }

    fn follow_view(&mut self) {
        if let Some(ViewChange { members, to_release }) = self.view.poll_change() {
            self.gateway.handle_members(&members);
            for partition in to_release {
                self.gateway.release(partition);
            }
        }
    }

    fn wind_up(&mut self, now: Millis) {
        self.gateway.handle_end_of_shards();
        if self.gateway.is_quiet() || self.stop_by.is_some_and(|by| by <= now) {
            self.ports.keys().for_each(|&partition| self.gateway.release(partition));
        }
    }

    fn follow_events<S>(&mut self, channels: &Channels<impl Wake, S>) {
        while let Some(event) = self.gateway.poll_event() {
            match event {
                Event::Routes(routes) => self.view.set_routes(routes),
                Event::Closed(partition) => {
                    let port = self.ports.remove(&partition).expect("it was hosted");
                    port.channels.post_to_store(StoreCommand::Stop);
                    self.earlier_stats.set_to_sum(&self.earlier_stats, port.stats.get().map(|it| &**it).as_slice());
                }
                Event::RealmEnded(realm) => channels.end_realm(realm),
                Event::KeyReplaced => channels.post_to_all(|| ShardCommand::ReviewSessions),
                Event::RealmsKnown(realms) => drop(channels.change_bridges(&self.settings, &realms)),
            }
        }
        if !self.is_ready && self.gateway.has_learned() {
            self.is_ready = self.view.note_learned();
        }
    }

    fn sum_stats(&self) {
        let parts = Vec::from_iter(self.ports.values().filter_map(|port| port.stats.get().map(|it| &**it)));
        self.stats.set_to_sum(&self.earlier_stats, &parts);
    }

    fn run(&mut self, command: StoreCommand, now: Millis) {
        let shared = Some(self.gateway.shared_partition());
        match command {
            StoreCommand::Ping(reply) => self.ask_partitions(None, StoreCommand::Ping, |_, _| reply.send(())),
            StoreCommand::FlushHistory(reply) => {
                self.ask_partitions(None, StoreCommand::FlushHistory, |_, _| reply.send(()))
            }
            StoreCommand::Settings(settings) => {
                self.gateway.handle_settings(&settings);
                self.post_to_all(|| StoreCommand::Settings(settings.clone()));
                self.settings = settings;
            }
            StoreCommand::Watch(watcher, is_watching) => {
                self.post_to_all(|| StoreCommand::Watch(watcher.clone(), is_watching));
                self.watchers.retain(|known| !Arc::ptr_eq(known, &watcher));
                self.watchers.extend(is_watching.then_some(watcher));
            }
            StoreCommand::EndRealm(realm) => {
                self.gateway.end_realm(realm);
                self.post_to_all(|| StoreCommand::EndRealm(realm));
            }
            StoreCommand::SaveRealm(realm, record, reply) => {
                let (saved, kept) = (realm.clone(), record.clone());
                self.ask_partitions(
                    shared,
                    |reply| StoreCommand::SaveRealm(saved.clone(), kept.clone(), reply),
                    move |gateway, mut outcome| {
                        let outcome = outcome.pop().unwrap_or_else(|| Err(moved()));
                        if outcome.is_ok() && !realm.is_ended() {
                            gateway.spread_realm(&realm, record);
                        }
                        gateway.after_all_have_heard(move || reply.send(outcome));
                    },
                );
            }
            StoreCommand::Commit(reply) => self.ask_partitions(shared, StoreCommand::Commit, |gateway, mut outcome| {
                gateway.after_all_have_heard(move || reply.send(outcome.pop().unwrap_or_else(|| Err(moved()))));
            }),
            StoreCommand::ConfirmEnd(session, reply) => {
                self.ask_partitions(
                    Some(session.partition()),
                    |reply| StoreCommand::ConfirmEnd(session, reply),
                    |_, mut outcome| {
                        reply.send(outcome.pop().unwrap_or_else(|| Err(EndError::NotSaved(moved()))));
                    },
                );
            }
            StoreCommand::QueueSizes(ids, reply) => {
                let count = ids.len();
                self.ask_partitions(
                    None,
                    |reply| StoreCommand::QueueSizes(ids.clone(), reply),
                    move |_, parts| {
                        reply.send((0..count).map(|at| parts.iter().find_map(|sizes| sizes[at])).collect());
                    },
                );
            }
            StoreCommand::Groups(selection, reply) => {
                let limit = if let GroupSelection::Page { limit, .. } = selection { limit } else { usize::MAX };
                self.ask_partitions(
                    None,
                    |reply| StoreCommand::Groups(selection.clone(), reply),
                    move |_, parts| {
                        let mut groups = Vec::from_iter(parts.into_iter().flatten());
                        groups.sort_by_key(|group| group.id);
                        groups.truncate(limit);
                        reply.send(groups);
                    },
                );
            }
            // A cluster's backup is read from its engine.
            StoreCommand::Backup(_) => {}
            StoreCommand::Stop => self.stop_by = Some(now + STOP_PATIENCE),
        }
    }

    fn post_to_all(&self, command: impl Fn() -> StoreCommand) {
        self.ports.values().for_each(|port| _ = port.channels.post_to_store(command()));
    }

    /// Asks one partition, or all. One that is not here, or goes meanwhile, is left out of the answers.
    fn ask_partitions<T: Send + 'static>(
        &mut self,
        only: Option<u8>,
        question: impl Fn(Reply<T>) -> StoreCommand,
        then: impl FnOnce(&mut Gateway, Vec<T>) + Send + 'static,
    ) {
        let (mut awaited, mut answers, mut then) = (Vec::new(), Vec::new(), Some(then));
        for (_, port) in self.ports.iter().filter(|(partition, _)| only.is_none_or(|only| only == **partition)) {
            let (reply, answer) = Reply::new();
            port.channels.post_to_store(question(reply));
            awaited.push(answer);
        }
        self.queries.push(Box::new(move |gateway| {
            awaited.retain(|answer| answer.try_recv().map(|it| answers.push(it)) == Err(TryRecvError::Empty));
            then.take_if(|_| awaited.is_empty()).map(|then| then(gateway, std::mem::take(&mut answers))).is_some()
        }));
    }

    /// For the simulation to look at between passes.
    #[cfg(test)]
    pub fn gateway(&mut self) -> &mut Gateway {
        &mut self.gateway
    }
}

fn moved() -> StoreError {
    StoreError::Replaced(std::io::Error::other("its partition has just moved to another node"))
}
