//! What the partitions' threads are to do, and how far they have got.

use std::time::Duration;

use super::Roster;
use crate::cluster::duties::{Duty, Holding};
use crate::cluster::records::{Incarnation, View};

impl Roster {
    pub(in crate::cluster) fn take_duty(&self, partition: u8) -> Duty {
        let known = &mut *self.lock();
        let seat = known.seat();
        known.duties.take(partition, &known.view, seat.as_ref())
    }

    pub(in crate::cluster) fn set_holding(&self, partition: u8, holding: Holding) {
        self.lock().duties.set(partition, holding);
    }

    /// Writes into the next view what only this node can say: that it drains, and how far its moves have got.
    pub(in crate::cluster) fn do_own_part(&self, view: &mut View, me: Incarnation) {
        let known = self.lock();
        view.members.iter_mut().filter(|it| it.incarnation == me).for_each(|it| it.is_draining = known.own.is_draining);
        known.duties.advance(view, me);
    }

    /// Whether it has a partition that a node which is not being drained could take.
    pub fn has_more_to_hand_over(&self) -> bool {
        let known = self.lock();
        known.seat().is_some_and(|seat| known.view.has_more_to_hand_over(seat.me))
    }

    /// Whether the partition's standby has got that far, or has no copy.
    pub(in crate::cluster) fn has_standby_passed(&self, partition: u8, position: u64) -> bool {
        let has_passed = |&(its, theirs): &(u8, u64)| its != partition || theirs >= position;
        self.lock().statuses.values().flat_map(|(status, _)| &status.positions).all(has_passed)
    }

    pub(in crate::cluster) fn set_copy_trouble(&self, partition: u8, trouble: Option<String>) {
        let troubles = &mut self.lock().copy_troubles;
        troubles.remove(&partition);
        troubles.extend(trouble.map(|why| (partition, why)));
    }

    /// Returns early if the revision is no longer the one that was `seen`.
    pub(in crate::cluster) fn await_change(&self, seen: u64, longest: Duration) {
        drop(self.changed.wait_timeout_while(self.lock(), longest, |_| self.revision() == seen));
    }

    pub(in crate::cluster) fn wake_partition_threads(&self) {
        self.raise_revision(&self.lock());
    }
}
