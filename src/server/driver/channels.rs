//! The ways to reach a shard or the store: the links between them, and a queue of commands for each.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_queue::SegQueue;

use super::commands::{ShardCommand, StoreCommand};
use super::reply::Reply;
use crate::bridge;
use crate::mesh::{Links, PeerId, Topology, Wake};
use crate::observe::Watcher;
use crate::realm::{RealmId, Realms};
use crate::shard::Settings;

/// How long a thread that blocks waits for the shards' answers.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// The senders bound the queues: a connection has at most one command in them, and the API counts its questions.
pub(crate) struct Channels<W, Socket> {
    pub links: Links<W>,
    shard_commands: Vec<SegQueue<ShardCommand<Socket>>>,
    store_commands: SegQueue<StoreCommand>,
    store: Option<PeerId>,
}

impl<W: Wake, Socket> Channels<W, Socket> {
    /// There is a waker for each peer, in order. A link holds `link_capacity` batches.
    pub fn new(topology: &Topology, wakers: Vec<W>, link_capacity: usize) -> Self {
        assert_eq!(wakers.len(), topology.peers().len(), "each peer has a waker");
        Self {
            links: Links::new(wakers, link_capacity),
            shard_commands: (0..topology.shards).map(|_| SegQueue::new()).collect(),
            store_commands: SegQueue::new(),
            store: topology.store(),
        }
    }

    pub fn shards(&self) -> usize {
        self.shard_commands.len()
    }

    pub fn post(&self, shard: usize, command: ShardCommand<Socket>) {
        self.shard_commands[shard].push(command);
        self.links.wake(PeerId(shard as u16));
    }

    pub fn post_to_all(&self, command: impl Fn() -> ShardCommand<Socket>) {
        for shard in 0..self.shards() {
            self.post(shard, command());
        }
    }

    /// Says whether there is a store to run it.
    pub fn post_to_store(&self, command: StoreCommand) -> bool {
        let Some(store) = self.store else { return false };
        self.store_commands.push(command);
        self.links.wake(store);
        true
    }

    /// Posts a question to every shard.
    pub fn ask_all<T>(&self, question: impl Fn(Reply<T>) -> ShardCommand<Socket>) -> Answers<T> {
        let ask = |shard| {
            let (reply, answer) = Reply::new();
            self.post(shard, question(reply));
            answer
        };
        Answers((0..self.shards()).map(ask).collect())
    }

    /// Each shard answers once the settings are in force there.
    pub fn change_settings(&self, settings: &Arc<Settings>) -> Answers<()> {
        self.post_to_store(StoreCommand::Settings(settings.clone()));
        self.ask_all(|reply| ShardCommand::Settings(settings.clone(), reply))
    }

    /// Follows [`Self::change_settings`], so that every shard stamps the messages that a new webhook will get.
    ///
    /// A node of a cluster has none until it knows the realms, since it would take a managed one's name for another.
    pub fn change_bridges(&self, settings: &Settings, realms: &Realms) -> Answers<()> {
        if !realms.is_complete() {
            return Answers(Vec::new());
        }
        let plans = bridge::plans(settings, realms);
        self.ask_all(|reply| ShardCommand::Bridges(plans.clone(), reply))
    }

    pub fn set_watching(&self, watcher: &Arc<Watcher>, is_watching: bool) {
        self.post_to_store(StoreCommand::Watch(watcher.clone(), is_watching));
        self.post_to_all(|| ShardCommand::Watch(watcher.clone(), is_watching));
    }

    /// Has all the state of a realm dropped. The realm has to be marked as ended first.
    pub fn end_realm(&self, realm: RealmId) {
        self.post_to_all(|| ShardCommand::EndRealm(realm));
        self.post_to_store(StoreCommand::EndRealm(realm));
    }

    #[inline]
    pub fn has_commands(&self, shard: usize) -> bool {
        !self.shard_commands[shard].is_empty()
    }

    pub(super) fn next_command(&self, shard: usize) -> Option<ShardCommand<Socket>> {
        self.shard_commands[shard].pop()
    }

    /// For a store that has stopped, so that nobody waits for its answers.
    pub fn drop_store_commands(&self) {
        while self.store_commands.pop().is_some() {}
    }

    pub(super) fn next_store_command(&self) -> Option<StoreCommand> {
        self.store_commands.pop()
    }
}

/// What the shards are going to answer to one question, in their order.
pub(crate) struct Answers<T>(Vec<oneshot::Receiver<T>>);

impl<T> Answers<T> {
    /// Blocks. A shard that takes longer than [`ANSWER_TIMEOUT`] is left out.
    pub fn wait(self) -> Vec<T> {
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        self.0.into_iter().filter_map(|answer| answer.recv_deadline(deadline).ok()).collect()
    }
}
