//! A node's place in the view: it joins, renews its lease, evicts those that do not, and moves partitions.
//!
//! No node leads. Every change is a swap by the revision that its author has read, so of two that race one fails. An
//! eviction swaps the member's lease first. After that the member cannot renew it, and anyone may mend the view.

mod watch;

use std::sync::Arc;

use futures_util::future::{Either, select};
use tracing::{info, warn};

use self::watch::MemberWatch;
use super::engine::{EngineError, Registry};
use super::lease::Lease;
use super::records::{self, FormatError, Incarnation, LeaseRecord, MAX_MEMBERS, VIEW_KEY, View};
use super::roster::Roster;
use crate::realm::ClusterKey;
use crate::time::Millis;

const RENEWAL_INTERVAL: Millis = 400;
/// While renewals fail, the connection moves this often, since its server may be the one that is cut off.
pub(super) const SERVER_PATIENCE: Millis = 3000;

/// Who wants to join.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub name: String,
    /// The name was not chosen, so it may get a number if it is taken.
    pub may_rename: bool,
    pub lease: Millis,
    /// Wall-clock time, less that of the registry's clock.
    pub wall_offset: u64,
    /// For a cluster that it is the first to join.
    pub key: ClusterKey,
}

impl Candidate {
    fn wall_time(&self, now: Millis) -> u64 {
        now.wrapping_add(self.wall_offset)
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum JoinError {
    #[error("the engine does not answer: {0}")]
    Engine(#[from] EngineError),
    #[error(
        "the cluster's records cannot be read: {0}\n  run the release that the other nodes have, or choose another cluster.name"
    )]
    Format(#[from] FormatError),
    #[error("another node of the cluster is called {0:?}\n  give each its own name with cluster.node")]
    NameTaken(String),
    #[error("the cluster has {MAX_MEMBERS} nodes, which is the most that it can\n  stop one of them")]
    Full,
    #[error("the cluster was made with {0} partitions, and keeps them\n  set cluster.partitions = {0}")]
    Partitions(u8),
    #[error(
        "an import into the cluster is under way, or was cut short\n  wait for it, or run `rusquitto import` again"
    )]
    Importing,
}

pub(crate) struct Membership<R> {
    registry: R,
    roster: Arc<Roster>,
    candidate: Candidate,
    /// This process's last incarnation, which is known to have stopped.
    former: Option<(Incarnation, Arc<Lease>)>,
    has_joined: bool,
}

impl<R: Registry> Membership<R> {
    pub fn new(registry: R, roster: Arc<Roster>, candidate: Candidate) -> Self {
        Self { registry, roster, candidate, former: None, has_joined: false }
    }

    /// Whether an incarnation that is over has been a member.
    pub fn has_joined(&self) -> bool {
        self.has_joined
    }

    /// Joins as `me`, and returns when that incarnation is over. Only an error of the engine is worth another try.
    pub async fn live(&mut self, me: Incarnation) -> Result<(), JoinError> {
        let Self { registry, roster, candidate, .. } = &*self;
        let lease = Lease::new(candidate.lease, registry.now());
        let held = records::encode(&LeaseRecord::Held { length: candidate.lease, status: roster.status() });
        let taken = registry.swap(&me.lease_key(), 0, held).await?;
        let revision = taken.ok_or_else(|| EngineError("it has taken a request twice".into()))?;
        let earlier = self.former.replace((me, lease.clone())).map(|(former, _)| former);

        let Self { registry, roster, candidate, .. } = &*self;
        let mut watch = MemberWatch::new((registry, roster), candidate, (me, &lease), earlier);
        let outcome = match select(Box::pin(watch.run()), Box::pin(self.keep_renewing(me, &lease, revision))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(((), _)) => Ok(()),
        };
        let (has_joined, view) = watch.finish();
        if let Err(error) = &outcome {
            lease.end(error.to_string().replace("\n  ", "; "));
        }
        roster.set_view(None, &view);
        if has_joined {
            let why = lease.why_over().expect("it has run until then");
            warn!(reason = why, "this node is out of the cluster: its clients are disconnected, and it joins again");
            roster.set_trouble(Some(why.into()));
        } else if outcome.is_err() {
            // Nobody evicts one that was refused, and each further try would leave another key behind.
            let _ = registry.delete(&me.lease_key()).await;
        }
        self.has_joined |= has_joined;
        outcome
    }

    /// Gives up the last incarnation, so that nobody waits for it. The future of [`Self::live`] has to be gone.
    pub async fn leave(&mut self) -> Result<(), JoinError> {
        let Some((me, lease)) = &self.former else { return Ok(()) };
        lease.end("it has left");
        while let Some(held) = self.registry.get(&me.lease_key()).await?
            && self
                .registry
                .swap(&me.lease_key(), held.number, records::encode(&LeaseRecord::Returned))
                .await?
                .is_none()
        {}
        while let Some(found) = self.registry.get(VIEW_KEY).await? {
            let mut view = View::decode(&found.bytes)?;
            // A node that was refused must not raise the revision, which an import relies on.
            if view.member(*me).is_none() {
                break;
            }
            view.remove(*me, self.candidate.wall_time(self.registry.now()), false);
            view.rebalance();
            if self.registry.swap(VIEW_KEY, found.number, records::encode(&view)).await?.is_some() {
                self.roster.set_view(None, &view);
                break;
            }
        }
        Ok(self.registry.delete(&me.lease_key()).await?)
    }

    /// Returns when the lease is over.
    async fn keep_renewing(&self, me: Incarnation, lease: &Lease, mut revision: u64) {
        let (registry, mut moved_at) = (&self.registry, 0);
        let mut sent_at = registry.now();
        loop {
            registry.sleep((sent_at + RENEWAL_INTERVAL).saturating_sub(registry.now())).await;
            sent_at = registry.now();
            if lease.is_over(sent_at) {
                return;
            }
            let held = LeaseRecord::Held { length: self.candidate.lease, status: self.roster.status() };
            match self.renew(me, lease, &mut revision, records::encode(&held)).await {
                Ok(true) if !lease.is_over(registry.now()) => {
                    lease.note_renewal(sent_at);
                    if self.roster.set_trouble(None) {
                        info!("the engine answers again");
                    }
                }
                Ok(_) => {}
                Err(error) => {
                    if self.roster.set_trouble(Some(JoinError::Engine(error.clone()).to_string())) {
                        warn!(%error, "cannot renew this node's lease: a majority of the engine's servers has to be up");
                    }
                    if lease.age(registry.now()) >= SERVER_PATIENCE && registry.now() >= moved_at + SERVER_PATIENCE {
                        registry.change_server().await;
                        moved_at = registry.now();
                    }
                }
            }
        }
    }

    /// Says whether this very request has renewed it.
    async fn renew(
        &self,
        me: Incarnation,
        lease: &Lease,
        revision: &mut u64,
        held: Vec<u8>,
    ) -> Result<bool, EngineError> {
        for _ in 0..2 {
            if let Some(next) = self.registry.swap(&me.lease_key(), *revision, held.clone()).await? {
                *revision = next;
                return Ok(true);
            }
            // An earlier request may have worked after all.
            let found = self.registry.get(&me.lease_key()).await?;
            match found.filter(|it| matches!(records::decode(&it.bytes), Ok(LeaseRecord::Held { .. }))) {
                Some(found) => *revision = found.number.max(*revision),
                None => lease.end("the other nodes have evicted it"),
            }
            if lease.why_over().is_some() {
                break;
            }
        }
        Ok(false)
    }
}
