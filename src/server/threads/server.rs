//! The broker of a process. In a cluster it is replaced whenever the node gains or loses the store, so that nothing in
//! memory can outlast what it was true under.

use std::sync::Arc;

use tokio::runtime::Handle;
use tracing::{error, info};

use super::start::{Broker, Role};
use crate::cluster::{Node, Offer, boot_clock};
use crate::server::driver::Clock;
use crate::server::error::Cause;
use crate::server::hub::{CurrentHub, Hub};
use crate::server::premises::Premises;
use crate::store::StoreError;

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
        let (node, offer) = premises.started.cluster.is_on().then(join).transpose()?.unzip();
        let role = node.as_ref().map_or(Role::Alone, |node| Role::Node(node.roster.clone(), offer.flatten()));
        let broker = Broker::start(&premises, &current, role, tokio)?;
        Ok(Self { broker, node, premises, current, tokio: tokio.clone() })
    }

    pub fn hub(&self) -> &Arc<Hub> {
        &self.broker.hub
    }

    /// Starts another broker if the node's role has changed, and says whether it has.
    pub fn follow_role(&mut self) -> Result<bool, Cause> {
        let Some(node) = &self.node else { return Ok(false) };
        let offer = node.poll()?;
        if offer.is_none() && !self.hub().lease.as_ref().is_some_and(|lease| lease.is_over(boot_clock())) {
            return Ok(false);
        }
        let lease = offer.as_ref().map(|offer| offer.term.lease.clone());
        match (self.restart(offer), lease) {
            (Ok(()), Some(_)) => info!("this node serves the cluster's sessions"),
            (Err(cause), Some(lease)) => {
                error!(error = %cause, "this node cannot take the store over, and leaves that to another");
                lease.end("it could not take the store over");
                self.restart(None)?;
            }
            (outcome, None) => outcome?,
        }
        Ok(true)
    }

    fn restart(&mut self, offer: Option<Offer>) -> Result<(), Cause> {
        let _ = self.broker.halt();
        for listener in self.premises.settings().listeners.iter() {
            listener.figures.open.sub(listener.figures.open.get());
        }
        let roster = self.node.as_ref().expect("only a node changes its role").roster.clone();
        self.broker = Broker::start(&self.premises, &self.current, Role::Node(roster, offer), &self.tokio)?;
        Ok(())
    }

    /// Stops the broker in order, and then leaves the cluster.
    pub fn stop(&mut self) -> Result<(), StoreError> {
        let stopped = self.broker.stop();
        self.node = None;
        stopped
    }
}
