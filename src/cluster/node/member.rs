//! The task that keeps a node in the cluster, one incarnation after another.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::{ClusterError, Event};
use crate::cluster::engine::Registry;
use crate::cluster::lease::boot_clock;
use crate::cluster::membership::{Candidate, JoinError, Membership, SERVER_PATIENCE};
use crate::cluster::nats::{Access, Nats, sync_warnings};
use crate::cluster::records::Incarnation;
use crate::cluster::roster::Roster;
use crate::config;
use crate::realm::ClusterKey;
use crate::time::wall_clock;

const RETRY: Duration = Duration::from_millis(500);
/// How long a stop tries to take the node out of the view.
pub(crate) const LEAVE_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct MemberTask {
    pub cluster: config::Cluster,
    pub access: Access,
    pub roster: Arc<Roster>,
    pub events: mpsc::Sender<Event>,
    /// Each partition's thread waits at one of these for the connection.
    pub connected: Vec<mpsc::Sender<Nats>>,
    pub has_joined: bool,
}

impl MemberTask {
    pub async fn run(mut self, stopped: oneshot::Receiver<()>) {
        let mut membership = None;
        select(pin!(self.stay(&mut membership)), stopped).await;
        if let Some(mut membership) = membership
            && !matches!(timeout(LEAVE_PATIENCE, membership.leave()).await, Ok(Ok(())))
        {
            warn!("could not tell the cluster that this node has left, so the others are going to evict it");
        }
    }

    /// Returns only if the cluster will not have it.
    async fn stay(&mut self, membership: &mut Option<Membership<Nats>>) {
        let nats = loop {
            match Nats::connect(&self.cluster, &self.access).await {
                Ok(nats) => break nats,
                Err(error) => {
                    if !self.should_retry(error.into()).await {
                        return;
                    }
                }
            }
        };
        let warnings = sync_warnings(&self.cluster).await;
        for warning in &warnings {
            warn!("{warning}");
        }
        self.roster.set_engine_warnings(warnings);
        for partition_thread in &self.connected {
            let _ = partition_thread.send(nats.clone());
        }

        let candidate = Candidate {
            name: self.roster.name(),
            may_rename: self.cluster.node.is_none(),
            lease: self.cluster.lease.as_millis() as u64,
            wall_offset: wall_clock().wrapping_sub(boot_clock()),
            key: ClusterKey { secret: rand::random(), partitions: self.cluster.partitions },
        };
        let membership = membership.insert(Membership::new(nats.clone(), self.roster.clone(), candidate));
        let mut moved_at = boot_clock();
        loop {
            let outcome = live(&nats, membership, &self.roster).await;
            self.has_joined |= membership.has_joined();
            // Its server may be the one that is cut off from the others.
            if outcome.is_err() && boot_clock() >= moved_at + SERVER_PATIENCE {
                nats.change_server().await;
                moved_at = boot_clock();
            }
            if let Err(error) = outcome
                && !self.should_retry(error).await
            {
                return;
            }
        }
    }

    /// Reports the error, and pauses if it is worth another try. A node that has served never gives up.
    async fn should_retry(&self, error: ClusterError) -> bool {
        let may_pass = match &error {
            ClusterError::Connect(error) => error.may_pass(),
            ClusterError::Join(JoinError::Engine(_)) => true,
            _ => false,
        };
        if !may_pass && !self.has_joined {
            let _ = self.events.send(Event::Refused(error));
            return false;
        }
        let text = error.to_string().replace("\n  ", "; ");
        if self.roster.set_trouble(Some(text.clone())) {
            warn!(error = text, "cannot join the cluster, and goes on trying");
            let _ = self.events.send(Event::Waiting);
        }
        sleep(RETRY).await;
        true
    }
}

async fn live(nats: &Nats, membership: &mut Membership<Nats>, roster: &Roster) -> Result<(), ClusterError> {
    nats.make_streams().await?;
    let me = Incarnation::random();
    let carrier = nats.carry(me, nats.listen(me).await?, &roster.exchange);
    match select(pin!(membership.live(me)), pin!(carrier)).await {
        Either::Left((outcome, _)) => Ok(outcome?),
        Either::Right(((), _)) => Ok(()),
    }
}
