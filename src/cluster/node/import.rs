//! Makes a backup the store of a cluster that is empty, and whose nodes are stopped.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use super::ClusterError;
use crate::cluster::engine::Registry;
use crate::cluster::lease::Lease;
use crate::cluster::log::Follower;
use crate::cluster::membership::JoinError;
use crate::cluster::nats::{Access, Nats};
use crate::cluster::records::{self, Incarnation, VIEW_KEY, View};
use crate::config;
use crate::runtime::TokioThread;
use crate::store;
use crate::time::Time;

pub(crate) struct Importer {
    nats: Nats,
    lease: Arc<Lease>,
    tokio: TokioThread,
}

impl Importer {
    pub fn connect(cluster: &config::Cluster) -> Result<Self, ClusterError> {
        let (access, tokio) = (Access::load(cluster, "import")?, TokioThread::start("cluster")?);
        let nats = tokio.handle().block_on(async {
            let nats = Nats::connect(cluster, &access).await?;
            nats.make_streams().await?;
            let view = nats.get(VIEW_KEY).await?.map(|found| records::decode::<View>(&found.bytes));
            for member in view.transpose().map_err(JoinError::from)?.unwrap_or_default().members {
                if !nats.is_absent(member.incarnation).await {
                    return Err(ClusterError::ImportIntoRunning(member.name));
                }
            }
            Ok(nats)
        })?;
        Ok(Self { nats, lease: Lease::without_end(cluster.lease.as_millis() as u64), tokio })
    }

    /// `scratch` is a folder in which it can read the log.
    pub fn import(self, mut backup: File, scratch: &Path, now: Time) -> Result<(), ClusterError> {
        let (volume, _) = store::open_copy(scratch, now)?;
        let streams = self.nats.streams(0, self.tokio.handle(), &Arc::default());
        let me = Incarnation(rand::random());
        let was_empty = Follower::new(streams, volume, me.0, false).import(me, &self.lease, &mut backup)?;
        was_empty.then_some(()).ok_or(ClusterError::ImportIntoFull)
    }
}
