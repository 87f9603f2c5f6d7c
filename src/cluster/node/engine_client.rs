//! A connection to the engine for an import or a backup, which use a cluster without being members.

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::ClusterError;
use crate::cluster::engine::Registry;
use crate::cluster::log::{Follower, LogError};
use crate::cluster::membership::JoinError;
use crate::cluster::nats::{Access, ConnectError, Nats, NatsStream};
use crate::cluster::records::{VIEW_KEY, View};
use crate::config;
use crate::runtime::TokioThread;
use crate::store;

/// Longer than the engine takes to replace one of its servers.
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(250);

pub(super) struct EngineClient {
    pub nats: Nats,
    /// As the settings have it. The connection knows the streams of no more.
    partitions: u8,
    tokio: TokioThread,
}

impl EngineClient {
    pub fn connect(cluster: &config::Cluster, purpose: &str) -> Result<Self, ClusterError> {
        let (access, tokio) = (Access::load(cluster, purpose)?, TokioThread::start(purpose)?);
        Ok(Self {
            nats: tokio.handle().block_on(Nats::connect(cluster, &access))?,
            partitions: cluster.partitions,
            tokio,
        })
    }

    pub fn wait_for<T>(&self, work: impl Future<Output = T>) -> T {
        self.tokio.handle().block_on(work)
    }

    pub fn make_streams(&self) -> Result<(), ConnectError> {
        patiently(|| self.wait_for(self.nats.make_streams()), ConnectError::may_pass)
    }

    /// With its revision.
    pub fn view(&self) -> Result<Option<(View, u64)>, JoinError> {
        let found = patiently(|| self.wait_for(self.nats.get(VIEW_KEY)), |_| true)?;
        let Some(found) = found else { return Ok(None) };
        let view = View::decode(&found.bytes)?;
        if view.key.partitions != self.partitions {
            return Err(JoinError::Partitions(view.key.partitions));
        }
        Ok(Some((view, found.number)))
    }

    /// A copy of each partition, in a folder of its own within `dir`.
    pub fn copy_partitions(&self, view: &View, dir: &Path) -> Result<Vec<Follower<NatsStream>>, LogError> {
        let copy = |partition: u8| {
            let streams = self.nats.streams(partition, self.tokio.handle(), &Arc::default());
            let volume = store::open_scratch(&dir.join(partition.to_string()))?;
            let mut follower = Follower::new(streams, volume, view.cluster_id, false);
            read_to_present(&mut follower).map(|()| follower)
        };
        view.key.all_partitions().map(copy).collect()
    }
}

fn patiently<T, E>(attempt: impl Fn() -> Result<T, E>, may_pass: impl Fn(&E) -> bool) -> Result<T, E> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Err(error) if may_pass(&error) && Instant::now() < deadline => thread::sleep(RETRY),
            outcome => return outcome,
        }
    }
}

/// It waits out an election among the engine's servers, and a snapshot that is replaced while it is read.
pub(super) fn read_to_present(follower: &mut Follower<NatsStream>) -> Result<(), LogError> {
    let (mut reached, mut deadline) = (None, Instant::now() + PATIENCE);
    loop {
        match follower.read_to_present() {
            Err(LogError::Engine(_) | LogError::Gap(_)) if follower.position() > reached => {
                (reached, deadline) = (follower.position(), Instant::now() + PATIENCE);
            }
            Err(LogError::Engine(_) | LogError::Gap(_)) if Instant::now() < deadline => thread::sleep(RETRY),
            outcome => return outcome,
        }
    }
}
