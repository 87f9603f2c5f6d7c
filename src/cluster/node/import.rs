//! Fills the partitions of a cluster that is empty, and whose nodes are stopped, from a single broker's store.
//!
//! The view names the importer from before the first partition is filled until after the last. No node joins meanwhile,
//! and an import that finds another's name there writes over whatever that one has left.

use std::path::Path;

use super::ClusterError;
use super::visitor::Visitor;
use crate::cluster::engine::Registry;
use crate::cluster::lease::Lease;
use crate::cluster::log::LogError;
use crate::cluster::membership::JoinError;
use crate::cluster::records::{self, Incarnation, VIEW_KEY, View};
use crate::config;
use crate::realm::ClusterKey;
use crate::store;
use crate::time::{Millis, Time};

pub(crate) struct Importer {
    visitor: Visitor,
    me: Incarnation,
    view: View,
    /// 0 while the engine has no view.
    revision: u64,
    /// For how long one append is tried.
    patience: Millis,
}

impl Importer {
    pub fn connect(cluster: &config::Cluster) -> Result<Self, ClusterError> {
        let (visitor, me) = (Visitor::connect(cluster, "import")?, Incarnation(rand::random_range(256..=u64::MAX)));
        visitor.wait_for(visitor.nats.make_streams())?;
        let new = || (View::new(me.0, ClusterKey { secret: rand::random(), partitions: cluster.partitions }), 0);
        let (view, revision) = visitor.view()?.unwrap_or_else(new);
        if view.key.partitions != cluster.partitions {
            return Err(JoinError::Partitions(view.key.partitions).into());
        }
        if let Some(member) = view.members.iter().find(|it| !visitor.wait_for(visitor.nats.is_absent(it.incarnation))) {
            return Err(ClusterError::ImportIntoRunning(member.name.clone()));
        }
        Ok(Self { visitor, me, view, revision, patience: cluster.lease.as_millis() as u64 })
    }

    /// `dir` has the store, and room for two more copies of it.
    pub fn import(mut self, dir: &Path, now: Time) -> Result<(), ClusterError> {
        let mut followers = self.visitor.copy_partitions(&self.view, &dir.join("copies"))?;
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
        let swap = self.visitor.nats.swap(VIEW_KEY, self.revision, records::encode(&self.view));
        self.revision = self.visitor.wait_for(swap).map_err(LogError::Engine)?.ok_or(ClusterError::ImportOvertaken)?;
        Ok(())
    }
}
