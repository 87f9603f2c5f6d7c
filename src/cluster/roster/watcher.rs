//! How the gateway of one incarnation follows the view, and reports what it has learned.

use std::sync::{Arc, MutexGuard};
use std::task::Waker;

use super::{Known, Roster};
use crate::cluster::records::{Incarnation, Move};

/// It hears nothing and changes nothing once the node is another incarnation.
pub(crate) struct ViewWatcher {
    roster: Arc<Roster>,
    me: Incarnation,
    /// The roster's revision at the last poll.
    seen: Option<u64>,
}

pub(crate) struct ViewChange {
    pub members: Vec<Incarnation>,
    /// The partitions that this node may not host.
    pub to_release: Vec<u8>,
}

impl ViewWatcher {
    /// `waker` is woken at each change of the view, in place of an earlier watcher's.
    pub fn new(roster: Arc<Roster>, me: Incarnation, waker: Waker) -> Self {
        roster.lock().gateway = Some(waker);
        Self { roster, me, seen: None }
    }

    pub fn poll_change(&mut self) -> Option<ViewChange> {
        let revision = self.roster.revision();
        if self.seen.replace(revision) == Some(revision) {
            return None;
        }
        let view = &self.lock_if_current()?.view;
        let placements = (0..).zip(&view.partitions);
        let not_mine = placements.filter(|(_, it)| it.owner != Some(self.me) || it.moving == Move::Ready);
        Some(ViewChange {
            members: view.members.iter().map(|member| member.incarnation).collect(),
            to_release: not_mine.map(|(partition, _)| partition).collect(),
        })
    }

    /// Has the next poll give the view even if it has not changed.
    pub fn look_again(&mut self) {
        self.seen = None;
    }

    pub fn set_routes(&self, routes: Vec<Option<Incarnation>>) {
        if let Some(mut known) = self.lock_if_current() {
            known.duties.routes = routes;
        }
    }

    /// The gateway has learned what all nodes want. Says whether each partition is served too, so the node is ready.
    pub fn note_learned(&self) -> bool {
        let Some(mut known) = self.lock_if_current() else { return false };
        known.is_ready |= known.duties.routes.iter().all(Option::is_some);
        known.is_ready
    }

    fn lock_if_current(&self) -> Option<MutexGuard<'_, Known>> {
        Some(self.roster.lock()).filter(|known| known.me.as_ref().is_some_and(|(me, _)| *me == self.me))
    }
}
