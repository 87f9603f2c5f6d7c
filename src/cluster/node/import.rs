//! Fills the partitions of a cluster that is empty, and whose nodes are stopped, from a single broker's store.
//!
//! The view names the importer from before the first partition is filled until after the last. No node joins meanwhile,
//! and an import that finds another's name there writes over whatever that one has left.

use std::path::Path;

use super::ClusterError;
use super::engine_client::EngineClient;
use crate::cluster::engine::Registry;
use crate::cluster::lease::Lease;
use crate::cluster::log::LogError;
use crate::cluster::records::{self, Incarnation, VIEW_KEY, View};
use crate::config;
use crate::realm::ClusterKey;
use crate::store;
use crate::time::{Millis, Time};

pub(crate) struct Importer {
    engine: EngineClient,
    me: Incarnation,
    view: View,
    /// 0 while the engine has no view.
    revision: u64,
    /// For how long one append is tried.
    patience: Millis,
}

impl Importer {
    pub fn connect(cluster: &config::Cluster) -> Result<Self, ClusterError> {
        let (engine, me) = (EngineClient::connect(cluster, "import")?, Incarnation::random());
        engine.make_streams()?;
        let new = || (View::new(me.0, ClusterKey { secret: rand::random(), partitions: cluster.partitions }), 0);
        let (view, revision) = engine.view()?.unwrap_or_else(new);
        if let Some(member) = view.members.iter().find(|it| !engine.wait_for(engine.nats.is_absent(it.incarnation))) {
            return Err(ClusterError::ImportIntoRunning(member.name.clone()));
        }
        Ok(Self { engine, me, view, revision, patience: cluster.lease.as_millis() as u64 })
    }

    /// `dir` has the store, and room for two more copies of it.
    pub fn import(mut self, dir: &Path, now: Time) -> Result<(), ClusterError> {
        let mut followers = self.engine.copy_partitions(&self.view, &dir.join("copies"))?;
        for follower in followers.iter_mut().filter(|_| self.view.importer.is_none()) {
            if !follower.copy().is_empty().map_err(LogError::Store)? {
                return Err(ClusterError::ImportIntoFull);
            }
        }
        let parts = store::split(dir, &self.view.key, now).map_err(LogError::Store)?;
        // The logs were read before this, so if another import takes over, only one of the two can fill each.
        self.set_importer(Some(self.me))?;
        let lease = Lease::without_end(self.patience);
        for (mut follower, mut part) in followers.into_iter().zip(parts) {
            follower.import(self.me, &lease, &mut part)?;
        }
        self.set_importer(None)
    }

    fn set_importer(&mut self, importer: Option<Incarnation>) -> Result<(), ClusterError> {
        self.view.importer = importer;
        let swap = self.engine.nats.swap(VIEW_KEY, self.revision, records::encode(&self.view));
        self.revision = self.engine.wait_for(swap).map_err(LogError::Engine)?.ok_or(ClusterError::ImportOvertaken)?;
        Ok(())
    }
}
