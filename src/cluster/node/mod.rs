//! The threads of a node: one for its membership and its links, and one for each partition.

mod backup;
mod engine_client;
mod import;
mod member;
mod partition_thread;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

pub(crate) use self::backup::back_up;
pub(crate) use self::import::Importer;
#[cfg(test)]
pub(crate) use self::member::LEAVE_PATIENCE;
use self::member::MemberTask;
#[cfg(test)]
pub(crate) use self::partition_thread::RETRY as PARTITION_RETRY;
pub(crate) use self::partition_thread::{Host, OwnStore};
use self::partition_thread::{PartitionThread, Shared};
use super::engine::EngineError;
use super::log::LogError;
use super::membership::JoinError;
use super::nats::{Access, ConnectError, Nats};
use super::records::Incarnation;
use super::roster::Roster;
use crate::config::{self, ConfigError, Digests, Startup};
use crate::runtime::TokioThread;
use crate::store::{self, OpenError};
use crate::time::Time;

/// How long a start waits to be a member, before it listens only to refuse.
const START_PATIENCE: Duration = Duration::from_secs(15);
/// How long a stop waits for the other nodes to have the last bytes of their clients.
pub(crate) const FLUSH_PATIENCE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClusterError {
    #[error(transparent)]
    Settings(#[from] ConfigError),
    #[error(transparent)]
    Folder(#[from] OpenError),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error("cannot start a thread: {0}\n  raise this user's limits on threads and open files")]
    Thread(#[from] io::Error),
    #[error(
        "the import is not complete: {0}\n  \
         see that a majority of the engine's servers is up and that persistence.dir has room, and import again"
    )]
    Import(#[from] LogError),
    #[error(
        "the import is not complete, because a node or another import has begun meanwhile\n  stop that, and import again"
    )]
    ImportOvertaken,
    #[error("nothing was imported, because the node {0:?} is running\n  stop every node of the cluster first")]
    ImportIntoRunning(String),
    #[error("nothing was imported, because the cluster is not empty\n  choose another cluster.name")]
    ImportIntoFull,
}

impl From<EngineError> for ClusterError {
    fn from(error: EngineError) -> Self {
        Self::Join(error.into())
    }
}

enum Event {
    /// The engine is not to be had for now, so there is no point in waiting to be a member.
    Waiting,
    /// It has never joined, and never will.
    Refused(ClusterError),
}

/// Dropping it leaves the cluster. The broker has to have stopped by then.
pub(crate) struct Node {
    pub roster: Arc<Roster>,
    events: mpsc::Receiver<Event>,
    shared: Arc<Shared>,
    /// Dropping the sender has the task leave.
    member: Option<(oneshot::Sender<()>, tokio::task::JoinHandle<()>)>,
    partition_threads: Vec<JoinHandle<()>>,
    tokio: TokioThread,
}

impl Node {
    /// Returns once the node is a member, or has found that it has to wait for that.
    pub fn start(startup: &Startup, digests: Digests, now: Time) -> Result<Self, ClusterError> {
        let cluster = startup.cluster.clone();
        let name = cluster.node.clone().unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
        let (access, roster) = (Access::load(&cluster, &name)?, Roster::new(&name));
        warn_of_lone_store(&startup.persistence.dir);
        roster.change_status(|status| status.digests = digests);
        let shared = Arc::new(Shared { roster: roster.clone(), host: None.into(), is_stopping: Arc::default() });
        let (tokio, mut partition_threads, mut connected) = (TokioThread::start("cluster")?, Vec::new(), Vec::new());
        for partition in 0..=cluster.partitions {
            let dir = copy_folder(startup).join(partition.to_string());
            let (volume, check_every_page) = store::open_copy(&dir, now)?;
            let (runtime, is_stopping) = (tokio.handle().clone(), shared.is_stopping.clone());
            let work = PartitionThread { shared: shared.clone(), partition, dir, volume, check_every_page };
            let (sender, connection) = mpsc::channel::<Nats>();
            let run = move || {
                if let Ok(nats) = connection.recv() {
                    work.run(&nats.streams(partition, &runtime, &is_stopping));
                }
            };
            partition_threads.push(thread::Builder::new().name(format!("partition-{partition}")).spawn(run)?);
            connected.push(sender);
        }
        let ((sender, events), (stop, stopped)) = (mpsc::channel(), oneshot::channel());
        let task = MemberTask { cluster, access, roster: roster.clone(), events: sender, connected, has_joined: false };
        let member = Some((stop, tokio.handle().spawn(task.run(stopped))));
        let node = Self { roster, events, shared, member, partition_threads, tokio };

        let deadline = Instant::now() + START_PATIENCE;
        while node.roster.seat().is_none() && Instant::now() < deadline {
            match node.events.recv_timeout(POLL) {
                Ok(Event::Refused(error)) => return Err(error),
                Ok(Event::Waiting) => break,
                Err(_) => {}
            }
        }
        Ok(node)
    }

    /// An error if the cluster will never have it.
    pub fn check(&self) -> Result<(), ClusterError> {
        for event in self.events.try_iter() {
            if let Event::Refused(error) = event {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Gives it the broker that runs the partitions of an incarnation, in place of the last.
    pub fn set_host(&self, host: Option<(Incarnation, Arc<dyn Host>)>) {
        *self.shared.host.lock().unwrap_or_else(PoisonError::into_inner) = host;
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let deadline = Instant::now() + FLUSH_PATIENCE;
        while !self.roster.exchange.is_flushed() && Instant::now() < deadline {
            thread::sleep(POLL);
        }
        self.shared.is_stopping.store(true, SeqCst);
        self.roster.wake_partition_threads();
        if let Some((stop, task)) = self.member.take() {
            drop(stop);
            // Not on this thread, which may be one of another runtime's.
            thread::scope(|scope| _ = scope.spawn(|| self.tokio.handle().block_on(task)));
        }
        self.partition_threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

/// Reads the files that the settings name, as a start does.
pub(crate) fn check_files(cluster: &config::Cluster) -> Result<(), ConfigError> {
    Access::load(cluster, "check").map(drop)
}

fn copy_folder(startup: &Startup) -> PathBuf {
    startup.persistence.dir.join(format!("cluster-{}", startup.cluster.name))
}

fn warn_of_lone_store(dir: &Path) {
    let file = dir.join(store::CHECKPOINT);
    if file.exists() {
        let remedy = "to bring it in, stop the nodes of an empty cluster and run `rusquitto import` on it";
        tracing::warn!(file = %file.display(), "a cluster does not use the store of a single broker; {remedy}");
    }
}
