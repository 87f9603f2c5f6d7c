//! What waits for this node's shards to have heard all that they were sent, or for all nodes to pass a barrier.

use std::collections::VecDeque;

use super::Gateway;
use super::progress::ShardRequest;
use super::wire::Item;
use crate::cluster::Incarnation;
use crate::mesh::store::StoredId;

/// What follows a barrier.
pub(super) enum AfterBarrier {
    Request(ShardRequest),
    /// A durable session's request.
    Session(ShardRequest, StoredId),
    Call(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
pub(super) struct Gates {
    /// Each with its barrier.
    after_barriers: VecDeque<(u64, AfterBarrier)>,
    /// The barriers of all nodes, each with how many of the gateway's announcements the shards have to hear first.
    barriers: VecDeque<(u64, Incarnation, u64)>,
    /// Requests that are done once the shards have heard so many, and those that have no mark yet.
    marked: VecDeque<(u64, Vec<ShardRequest>)>,
    unmarked: Vec<ShardRequest>,
}

impl Gates {
    pub fn finish_once_heard(&mut self, asked: ShardRequest) {
        self.unmarked.push(asked);
    }

    pub fn add_barrier(&mut self, announced: u64, from: Incarnation, number: u64) {
        self.barriers.push_back((announced, from, number));
    }
}

impl Gateway {
    /// Once no publish on any node can miss what has been announced.
    pub(super) fn after_barrier(&mut self, then: AfterBarrier) {
        self.gates.after_barriers.push_back((self.peers.barrier(), then));
    }

    pub(super) fn open_gates(&mut self) {
        if !self.gates.unmarked.is_empty() {
            self.gates.marked.push_back((self.mesh.mark(), std::mem::take(&mut self.gates.unmarked)));
        }
        let (heard, passed) = (if self.has_shards { self.mesh.settled() } else { u64::MAX }, self.peers.passed());
        while let Some((_, node, number)) = self.gates.barriers.pop_front_if(|(announced, ..)| *announced <= heard) {
            self.send(node, Item::Passed(number));
        }
        while let Some((_, requests)) = self.gates.marked.pop_front_if(|(mark, _)| *mark <= heard) {
            for asked in requests {
                self.finish(asked);
            }
        }
        while let Some((_, then)) = self.gates.after_barriers.pop_front_if(|(barrier, _)| *barrier <= passed) {
            match then {
                AfterBarrier::Request(asked) => self.finish(asked),
                AfterBarrier::Session(asked, session) => self.finish_for_session(asked, session),
                AfterBarrier::Call(call) => call(),
            }
        }
    }
}
