//! The two threads of a node: one for its membership and its links, and one for its copy of the store.

mod import;
mod member;
mod standby;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

pub(crate) use self::import::Importer;
use self::member::MemberTask;
use self::standby::StandbyThread;
pub(crate) use self::standby::{Offer, OwnStore, Term};
use super::engine::EngineError;
use super::log::LogError;
use super::membership::JoinError;
use super::nats::{Access, ConnectError};
use super::roster::Roster;
use crate::config::{ConfigError, Digests, Startup};
use crate::runtime::TokioThread;
use crate::store::{self, OpenError};
use crate::time::Time;

/// How long a start waits to learn its role, before it listens without one.
const START_PATIENCE: Duration = Duration::from_secs(15);
/// How long a stop waits for the other nodes to have the last bytes of their clients.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);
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
    #[error("nothing was imported: {0}\n  see that a majority of the engine's servers is up, and try again")]
    Import(#[from] LogError),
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
    Offer(Box<Offer>),
    /// The engine is not to be had for now, so there is no point in waiting for a role.
    Waiting,
    /// It has never joined, and never will.
    Refused(ClusterError),
}

/// Dropping it leaves the cluster. The broker has to have stopped by then.
pub(crate) struct Node {
    pub roster: Arc<Roster>,
    events: mpsc::Receiver<Event>,
    is_stopping: Arc<AtomicBool>,
    /// Dropping the sender has the task leave.
    member: Option<(oneshot::Sender<()>, tokio::task::JoinHandle<()>)>,
    standby: Option<JoinHandle<()>>,
    tokio: TokioThread,
}

impl Node {
    /// Returns once the node has its role, or has found that it has to wait for one. With an offer, it is the owner.
    pub fn start(startup: &Startup, digests: Digests, now: Time) -> Result<(Self, Option<Offer>), ClusterError> {
        let (cluster, dir) = (startup.cluster.clone(), copy_folder(startup));
        let name = cluster.node.clone().unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
        let (access, roster) = (Access::load(&cluster, &name)?, Roster::new(&name));
        let (volume, check_every_page) = store::open_copy(&dir, now)?;
        warn_of_lone_store(&startup.persistence.dir);
        roster.change_status(|status| status.digests = digests);

        let (tokio, is_stopping) = (TokioThread::start("cluster")?, Arc::<AtomicBool>::default());
        let ((sender, events), (connected, engine), (stop, stopped)) =
            (mpsc::channel(), mpsc::channel(), oneshot::channel());
        let standby =
            StandbyThread { roster: roster.clone(), events: sender.clone(), is_stopping: is_stopping.clone(), dir };
        let runtime = tokio.handle().clone();
        let follow = move || engine.recv().map_or((), |nats| standby.run(&nats, &runtime, volume, check_every_page));
        let standby = thread::Builder::new().name("standby".into()).spawn(follow)?;
        let task = MemberTask { cluster, access, roster: roster.clone(), events: sender, connected, has_joined: false };
        let member = Some((stop, tokio.handle().spawn(task.run(stopped))));
        let node = Self { roster, events, is_stopping, member, standby: Some(standby), tokio };

        let deadline = Instant::now() + START_PATIENCE;
        while node.roster.other_owner().is_none() && Instant::now() < deadline {
            match node.events.recv_timeout(POLL) {
                Ok(Event::Offer(offer)) => return Ok((node, Some(*offer))),
                Ok(Event::Refused(error)) => return Err(error),
                Ok(Event::Waiting) => break,
                Err(_) => {}
            }
        }
        Ok((node, None))
    }

    /// The store, if this node has just become its owner.
    pub fn poll(&self) -> Result<Option<Offer>, ClusterError> {
        for event in self.events.try_iter() {
            match event {
                Event::Offer(offer) => return Ok(Some(*offer)),
                Event::Refused(error) => return Err(error),
                Event::Waiting => {}
            }
        }
        Ok(None)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let deadline = Instant::now() + FLUSH_PATIENCE;
        while !self.roster.exchange.is_flushed() && Instant::now() < deadline {
            thread::sleep(POLL);
        }
        self.is_stopping.store(true, SeqCst);
        if let Some((stop, task)) = self.member.take() {
            drop(stop);
            // Not on this thread, which may be one of another runtime's.
            thread::scope(|scope| _ = scope.spawn(|| self.tokio.handle().block_on(task)));
        }
        // An offer that nobody takes would keep the thread waiting.
        self.events = mpsc::channel().1;
        if let Some(thread) = self.standby.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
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
