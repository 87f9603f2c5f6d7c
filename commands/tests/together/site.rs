//! A lone broker or a cluster, for a story that should not care which.

use std::fs;
use std::ops::Index;

use crate::support::engine::SYNCING;
use crate::support::{Broker, Cluster, Engine, SHARD_COUNTS, Setup, Signal};

const NODES: usize = 3;

#[derive(Clone, Copy)]
pub enum Layout {
    Lone { shards: usize },
    Cluster,
}

impl Layout {
    pub fn lone() -> impl Iterator<Item = Self> {
        SHARD_COUNTS.into_iter().map(|shards| Self::Lone { shards })
    }
}

/// It has persistence and HTTP on. `site[0]` to `site[2]` are a cluster's nodes, or all the same broker.
pub enum Site {
    Lone(Box<Broker>),
    Cluster(Cluster),
}

impl Site {
    /// `setup` is given the number of a node. `None` skips the test.
    #[track_caller]
    pub fn start(layout: Layout, setup: impl Fn(usize) -> Setup) -> Option<Self> {
        Some(match layout {
            Layout::Lone { shards } => {
                let setup = setup(0).set("persistence.enabled=true").set("http.enabled=true");
                Self::Lone(setup.shards(shards).start().into())
            }
            Layout::Cluster => Self::Cluster(Cluster::on(Engine::single(SYNCING, &[])?).with_nodes(NODES, setup)),
        })
    }

    /// Stops and starts one node after the other.
    #[track_caller]
    pub fn restart_in_turn(self, signal: Signal) -> Self {
        let Self::Cluster(mut cluster) = self else { return self.restart_at_once(signal) };
        (0..NODES).for_each(|node| cluster.restart(node, signal));
        Self::Cluster(cluster)
    }

    /// Stops all nodes before it starts any.
    #[track_caller]
    pub fn restart_at_once(self, signal: Signal) -> Self {
        match self {
            Self::Lone(broker) => Self::Lone(broker.stopped(signal).start().into()),
            Self::Cluster(mut cluster) => {
                (0..NODES).for_each(|node| cluster.stop(node, signal));
                (0..NODES).for_each(|node| cluster.start_again(node));
                cluster.wait_until_at_rest();
                Self::Cluster(cluster)
            }
        }
    }

    /// Replaces a file on every node, and returns once that is in force.
    #[track_caller]
    pub fn reload_with(&self, file: &str, text: &str) {
        for node in 0..NODES {
            fs::write(self[node].path("new"), text).unwrap();
            fs::rename(self[node].path("new"), self[node].path(file)).unwrap();
        }
        self[0].ctl(&["reload"]);
    }
}

impl Index<usize> for Site {
    type Output = Broker;

    #[track_caller]
    fn index(&self, node: usize) -> &Broker {
        match self {
            Self::Lone(broker) => broker,
            Self::Cluster(cluster) => &cluster[node],
        }
    }
}
