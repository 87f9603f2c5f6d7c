//! One partition's copy on this node. It follows the log while the node is the standby, and takes over as the owner.

use std::sync::Arc;
use std::time::Duration;

use super::duties::{Duty, Holding, Seat};
use super::engine::Stream;
use super::log::{Follower, LogError, Promotion};
use super::roster::Roster;
use crate::store::{StoreError, Volume};

/// A standby that has read fewer entries than this lets more gather, and one that lacks fewer may take over in a move.
const BEHIND: u64 = 16;
pub(super) const GATHER: Duration = Duration::from_millis(50);
const IDLE: Duration = Duration::from_millis(500);
const HOST_POLL: Duration = Duration::from_millis(5);

pub(crate) struct LocalPartition<S> {
    roster: Arc<Roster>,
    partition: u8,
    streams: (S, S),
    volume: Arc<dyn Volume>,
    check_every_page: bool,
    follower: Option<Follower<S>>,
    /// How often this process has tried to take the partition over.
    attempts: u64,
}

/// What follows a step.
pub(crate) enum NextStep<H> {
    /// Unless the view changes.
    Wait(Duration),
    /// The store is to run on that host, and then [`LocalPartition::note_closed`] is to be called.
    Own(H, Box<Promotion>, Seat),
}

impl<S: Stream + Clone> LocalPartition<S> {
    pub fn new(
        roster: Arc<Roster>,
        partition: u8,
        streams: (S, S),
        (volume, check_every_page): (Arc<dyn Volume>, bool),
    ) -> Self {
        Self { roster, partition, streams, volume, check_every_page, follower: None, attempts: 0 }
    }

    /// `host_for` gives the broker of that incarnation, once it can open the partition.
    pub fn step<H>(&mut self, host_for: impl FnOnce(&Seat) -> Option<H>) -> Result<NextStep<H>, LogError> {
        let (roster, partition) = (&self.roster, self.partition);
        let (duty, Some(id)) = (roster.take_duty(partition), roster.cluster_id()) else {
            return Ok(NextStep::Wait(IDLE));
        };
        // A node that is out for a moment may well be the next owner.
        self.follower
            .take_if(|follower| follower.cluster_id() != id || (matches!(duty, Duty::None) && roster.seat().is_some()));
        if matches!(duty, Duty::None) {
            return Ok(NextStep::Wait(IDLE));
        }
        let check_every_page = std::mem::take(&mut self.check_every_page);
        let new = || Follower::new(self.streams.clone(), self.volume.clone(), id, check_every_page);
        let follower = self.follower.get_or_insert_with(new);
        let Duty::Own(seat) = duty else {
            let before = follower.position();
            follower.advance()?;
            let read = follower.position().zip(before).map(|(now, before)| now.saturating_sub(before));
            // A short read proves nothing: the first few are short, and so are those of large entries.
            let is_awaited = matches!(duty, Duty::CatchUp);
            let is_near_end = is_awaited && follower.lag()?.is_some_and(|entries| entries < BEHIND);
            roster.set_holding(partition, Holding::Copy { position: follower.position(), is_near_end });
            return Ok(NextStep::Wait(match read {
                Some(0) if is_awaited => GATHER,
                Some(0) => IDLE,
                Some(..BEHIND) if !is_awaited => GATHER,
                _ => Duration::ZERO,
            }));
        };
        let Some(host) = host_for(&seat) else { return Ok(NextStep::Wait(HOST_POLL)) };
        self.attempts += 1;
        let outcome = follower.take_over(seat.me, self.attempts, &seat.lease);
        let Some(promotion) = outcome.inspect_err(|error| self.give_up(&seat, error))? else {
            return Ok(NextStep::Wait(Duration::ZERO));
        };
        Ok(NextStep::Own(host, Box::new(promotion), seat))
    }

    /// The store has stopped running, with this outcome.
    pub fn note_closed(&self, seat: &Seat, outcome: Result<(), StoreError>) -> Result<(), LogError> {
        self.roster.set_holding(self.partition, Holding::Nothing);
        outcome.map_err(LogError::from).inspect_err(|error| self.give_up(seat, error))
    }

    /// Another node may do better, unless it is the engine that fails.
    fn give_up(&self, seat: &Seat, error: &LogError) {
        if !matches!(error, LogError::Engine(_)) {
            seat.lease.end(format!("it cannot take partition {} over: {error}", self.partition));
        }
    }
}
