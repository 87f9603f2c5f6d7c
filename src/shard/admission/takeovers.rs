//! Makes a client that would displace a connection wait for one pass.
//!
//! A script that publishes, disconnects and at once connects again under the same id has sent its packets in order, but
//! its new CONNECT can reach this shard before the old socket is read. Displacing that would lose the message and
//! publish the will. The next pass begins by asking the kernel, and so has what was sent before the CONNECT.
//!
//! If another node has the old socket, the wait lasts until that has answered. One that does not is taken for dead, and
//! then the client has returned in time for its will to be withheld.

use std::collections::{BTreeMap, VecDeque};

use crate::message::ClientKey;
use crate::shard::context::ConnectionId;
use crate::time::{Millis, NEVER};

const NODE_PATIENCE: Millis = 1000;

#[derive(Default)]
pub(crate) struct Takeovers {
    /// Oldest first. A connection is here once at most.
    waiting: VecDeque<(ConnectionId, ClientKey)>,
    /// How many of them are from an earlier pass.
    due: usize,
    /// By the relayed connection that they would displace, with when its node has to have answered.
    asking: BTreeMap<ConnectionId, (Millis, Vec<(ConnectionId, ClientKey)>)>,
    deadlines: VecDeque<(Millis, ConnectionId)>,
    to_ask: VecDeque<ConnectionId>,
}

impl Takeovers {
    pub fn postpone(&mut self, connection: ConnectionId, key: ClientKey) {
        self.waiting.push_back((connection, key));
    }

    pub fn await_node(&mut self, old: ConnectionId, connection: ConnectionId, key: ClientKey, now: Millis) {
        let ask = || {
            self.deadlines.push_back((now + NODE_PATIENCE, old));
            self.to_ask.push_back(old);
            (now + NODE_PATIENCE, Vec::new())
        };
        self.asking.entry(old).or_insert_with(ask).1.push((connection, key));
    }

    /// The next relayed connection whose node is to be asked for a sign of life.
    pub fn poll_question(&mut self) -> Option<ConnectionId> {
        self.to_ask.pop_front()
    }

    /// Its node has answered, or it has closed.
    pub fn release(&mut self, old: ConnectionId) {
        self.waiting.extend(self.asking.remove(&old).into_iter().flat_map(|(_, waiting)| waiting));
    }

    /// The next relayed connection whose node has not answered in time.
    #[inline]
    pub fn poll_unanswered(&mut self, now: Millis) -> Option<ConnectionId> {
        while let Some((deadline, old)) = self.deadlines.pop_front_if(|(deadline, _)| *deadline <= now) {
            if self.asking.get(&old).is_some_and(|(current, _)| *current == deadline) {
                return Some(old);
            }
        }
        None
    }

    pub fn next_deadline(&self) -> Millis {
        self.deadlines.front().map_or(NEVER, |(deadline, _)| *deadline)
    }

    /// Its connection may have closed meanwhile.
    #[inline]
    pub fn poll_due(&mut self) -> Option<(ConnectionId, ClientKey)> {
        self.due = self.due.checked_sub(1)?;
        self.waiting.pop_front()
    }

    #[inline]
    pub fn end_pass(&mut self) {
        self.due = self.waiting.len();
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.to_ask.is_empty()
    }
}
