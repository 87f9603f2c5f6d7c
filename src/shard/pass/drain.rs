//! `ctl drain`: the shard takes no more clients, and disconnects those that it has at an even pace.

use super::Shard;
use crate::shard::connection::{Connection, PacketHandler};
use crate::shard::context::{ConnectionId, DisconnectReason};
use crate::time::{Millis, NEVER};

pub(super) struct Drain {
    /// Those that were connected when it began and are still to go, the next one last.
    left: Vec<ConnectionId>,
    total: u64,
    began: Millis,
    over: Millis,
}

impl Drain {
    /// Each client has an equal part of the time, and each shard its own moment within such a part.
    fn next_due(&self, shard: u64, shards: u64) -> Millis {
        if self.left.is_empty() {
            return NEVER;
        }
        let turn = (self.total - self.left.len() as u64) * shards + shard;
        self.began + (u128::from(self.over) * u128::from(turn) / u128::from(self.total * shards)) as Millis
    }
}

impl Shard {
    /// Begins a drain that takes so long, in place of any under way. `None` lets clients in again.
    pub(crate) fn set_drain(&mut self, over: Option<Millis>) {
        let is_own = |it: &&Connection| it.is_relaying() || (it.session().is_some() && it.relayed_by().is_none());
        self.drain = over.map(|over| {
            let left = Vec::from_iter(self.connections.iter().filter(is_own).map(|it| it.id));
            Drain { total: left.len() as u64, left, began: self.cx.now.steady, over }
        });
    }

    /// How many clients are still to go, if it is draining.
    pub(crate) fn left_to_drain(&self) -> Option<u64> {
        let is_connected = |&&id: &&ConnectionId| self.connections.locate(id).is_some();
        Some(self.drain.as_ref()?.left.iter().filter(is_connected).count() as u64)
    }

    pub(super) fn is_drain_due(&self) -> bool {
        let (shard, shards) = (self.cx.mesh.me().0.into(), self.cx.mesh.topology().shards.into());
        self.drain.as_ref().is_some_and(|drain| drain.next_due(shard, shards) <= self.cx.now.steady)
    }

    pub(super) fn drain_one(&mut self) {
        if self.is_drain_due()
            && let Some(slot) = self.drain.as_mut().and_then(|drain| self.connections.locate(drain.left.pop()?))
        {
            self.close(slot, DisconnectReason::Draining);
        }
    }
}
