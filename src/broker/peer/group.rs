//! A shared subscription (section 4.8.2), as one peer sees it: its own members, and a count of everyone else's.

use std::num::NonZeroU64;

use super::Subscriber;
use super::turns::Turns;
use crate::topic::FilterKey;

/// A keyed digest of a group's realm, name and filter, the same on every peer. It changes at a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GroupId(pub(super) NonZeroU64);

/// How well a member could take a message now, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fitness {
    Forbidden,
    Offline,
    Behind,
    Ready,
}

pub(super) struct Member {
    pub subscriber: Subscriber,
    pub connected: bool,
}

pub(super) struct Group {
    pub id: GroupId,
    pub name: Box<str>,
    pub filter: FilterKey,
    pub members: Vec<Member>,
    /// Of the peers, this one included.
    pub turns: Turns,
    member_turn: usize,
}

impl Group {
    pub fn new(id: GroupId, name: &str, filter: FilterKey) -> Self {
        Self { id, name: name.into(), filter, members: Vec::new(), turns: Turns::default(), member_turn: 0 }
    }

    /// The fittest member, the next in turn among equals. An offline one keeps its turn, again for order's sake.
    pub fn pick_member(&mut self, mut fitness: impl FnMut(u32) -> Fitness) -> Option<(Subscriber, Fitness)> {
        let start = self.member_turn.min(self.members.len());
        let mut best = (0, Fitness::Forbidden);
        for position in (start..self.members.len()).chain(0..start) {
            let fitness = fitness(self.members[position].subscriber.session);
            if fitness > best.1 {
                best = (position, fitness);
            }
            if fitness == Fitness::Ready {
                break;
            }
        }
        let (position, fitness) = best;
        if fitness > Fitness::Offline {
            self.member_turn = position + 1;
        }
        (fitness > Fitness::Forbidden).then(|| (self.members[position].subscriber, fitness))
    }
}
