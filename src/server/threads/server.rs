//! The broker of a process. In a cluster each incarnation of the node has its own, so that nothing in memory can outlast
//! what it was true under.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tracing::warn;

use super::start::{Broker, Role};
use crate::cluster::{Node, Standing, boot_clock};
use crate::server::driver::{Clock, ShardCommand};
use crate::server::error::Cause;
use crate::server::hub::{CurrentHub, Hub};
use crate::server::premises::Premises;
use crate::store::StoreError;

/// How long a start waits for every partition to be served, and a stop for those here to have moved.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(10);

/// The fields are in the order of stopping.
pub(crate) struct Server {
    broker: Broker,
    node: Option<Node>,
    premises: Arc<Premises>,
    current: CurrentHub,
    tokio: Handle,
}

impl Server {
    pub fn start(premises: Premises, tokio: &Handle) -> Result<Self, Cause> {
        let (premises, current) = (Arc::new(premises), CurrentHub::default());
        let join = || Node::start(&premises.started, premises.settings().digests, premises.clock.now());
        let node = premises.started.cluster.is_on().then(join).transpose()?;
        let broker = Broker::start(&premises, &current, role(node.as_ref()), tokio)?;
        let server = Self { broker, node, premises, current, tokio: tokio.clone() };
        server.wait_as_member(|| server.hub().has_sessions());
        Ok(server)
    }

    pub fn hub(&self) -> &Arc<Hub> {
        &self.broker.hub
    }

    /// Starts another broker if the node has joined its cluster or is out of it, and says whether it has.
    pub fn follow_role(&mut self) -> Result<bool, Cause> {
        let Some(node) = &self.node else { return Ok(false) };
        node.check()?;
        let has_changed = match &self.hub().lease {
            Some(lease) => lease.is_over(boot_clock()),
            None => matches!(role(Some(node)), Role::Member(..)),
        };
        if has_changed {
            let _ = self.broker.halt();
            for listener in self.premises.settings().listeners.iter() {
                listener.figures.open.sub(listener.figures.open.get());
            }
            self.broker = Broker::start(&self.premises, &self.current, role(Some(node)), &self.tokio)?;
        }
        Ok(has_changed)
    }

    /// Hands its partitions over, stops the broker in order, and then leaves the cluster.
    pub fn stop(&mut self) -> Result<(), StoreError> {
        if let Some(Node { roster, .. }) = self.node.as_ref().filter(|node| node.roster.has_more_to_hand_over()) {
            roster.change_status(|status| status.is_draining = true);
            self.hub().channels.ask_all(|reply| ShardCommand::SetDrain(Some(0), reply));
            if !self.wait_as_member(|| !roster.has_more_to_hand_over()) {
                warn!("stopping before every partition has moved, so the other nodes take the rest all at once");
            }
        }
        let stopped = self.broker.stop();
        self.node = None;
        stopped
    }

    /// Says whether it has come true. Without a lease that is sure it does not wait.
    fn wait_as_member(&self, is_done: impl Fn() -> bool) -> bool {
        let is_sure = || self.hub().lease.as_ref().is_some_and(|lease| lease.standing(boot_clock()) == Standing::Sure);
        let deadline = Instant::now() + PATIENCE;
        while !is_done() && is_sure() && Instant::now() < deadline {
            thread::sleep(POLL);
        }
        is_done()
    }
}

fn role(node: Option<&Node>) -> Role<'_> {
    let Some(node) = node else { return Role::Alone };
    node.roster.seat().map_or(Role::Outside(node), |seat| Role::Member(node, seat))
}
