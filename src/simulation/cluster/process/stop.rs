//! A graceful stop, one step at a time. The real one blocks on threads: `Server::stop` hands the partitions over,
//! `Broker::stop` ends the shards and the gateway, and dropping the `Node` flushes and leaves. Change them together.

use super::Process;
use crate::cluster::{FLUSH_PATIENCE, LEAVE_PATIENCE, Standing};
use crate::mesh::Wake;
use crate::server::driver::{ShardCommand, StoreCommand};
use crate::simulation::client::Client;
use crate::simulation::cluster::broker::Broker;
use crate::time::{Millis, NEVER};

const HAND_OVER_PATIENCE: Millis = 10_000;
const DRAIN_PATIENCE: Millis = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    HandingOver,
    Draining,
    Shards,
    Gateway,
    Flushing,
    Leaving,
    Done,
}

impl Process {
    /// As SIGTERM.
    pub fn begin_stop(&mut self, now: Millis) {
        if self.stop.is_none() {
            if self.roster.has_more_to_hand_over() {
                self.set_draining(true);
            }
            self.stop = Some((Stop::HandingOver, now + HAND_OVER_PATIENCE));
        }
    }

    /// Says whether it has taken a step.
    pub(super) fn go_on_stopping(&mut self, now: Millis, clients: &mut [Client]) -> bool {
        let Some((step, deadline)) = self.stop else { return false };
        let is_late = deadline <= now;
        self.stop = Some(match (step, &self.broker) {
            (Stop::HandingOver, Some(broker)) if broker.seat.lease.standing(now) != Standing::Sure => {
                broker.seat.lease.end("it was stopped while the engine did not answer");
                (Stop::Gateway, NEVER)
            }
            (Stop::HandingOver, Some(broker)) if is_late || !self.roster.has_more_to_hand_over() => {
                broker.channels.post_to_all(|| ShardCommand::Drain);
                (Stop::Draining, now + DRAIN_PATIENCE)
            }
            (Stop::Draining, Some(broker)) if is_late || is_quiet(broker) => {
                broker.channels.post_to_all(|| ShardCommand::Stop);
                (Stop::Shards, NEVER)
            }
            (Stop::Shards, Some(broker)) if broker.shards.iter().all(|thread| thread.stopped) => {
                broker.channels.post_to_store(StoreCommand::Stop);
                (Stop::Gateway, NEVER)
            }
            (Stop::HandingOver | Stop::Draining | Stop::Shards | Stop::Gateway, broker)
                if broker.as_ref().is_none_or(|broker| broker.gateway.is_none()) =>
            {
                self.halt(clients);
                (Stop::Flushing, now + FLUSH_PATIENCE.as_millis() as Millis)
            }
            (Stop::Flushing, _) if is_late || self.roster.exchange.is_flushed() => {
                self.is_leaving.set(true);
                if let Some((_, alarm)) = &self.member {
                    alarm.wake();
                }
                (Stop::Leaving, now + LEAVE_PATIENCE.as_millis() as Millis)
            }
            (Stop::Leaving, _) if is_late || self.member.is_none() => (Stop::Done, NEVER),
            _ => return false,
        });
        true
    }
}

fn is_quiet(broker: &Broker) -> bool {
    let mut shards = broker.shards.iter().enumerate();
    shards.all(|(index, thread)| !broker.channels.has_commands(index) && thread.shard().is_quiet())
        && broker.channels.links.are_empty()
}
