//! What the view asks of this node for each partition, and how far it has got with that.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::lease::Lease;
use super::records::{Incarnation, Move, Placement, View};
use crate::realm::ClusterKey;

/// This node as a member.
#[derive(Clone)]
pub(crate) struct Seat {
    pub me: Incarnation,
    pub lease: Arc<Lease>,
    pub key: ClusterKey,
}

pub(crate) enum Duty {
    None,
    Follow,
    /// The same, and a move waits for it to be near the log's end.
    CatchUp,
    Own(Seat),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Holding {
    #[default]
    Nothing,
    /// `position` is `None` while it is being made.
    Copy { position: Option<u64>, is_near_end: bool },
    /// From before its fence until it is closed.
    Store,
}

#[derive(Default)]
pub(super) struct Duties {
    holdings: BTreeMap<u8, Holding>,
    /// By partition, the node that takes its clients, as this node's gateway has heard.
    pub routes: Vec<Option<Incarnation>>,
}

impl Duties {
    /// A partition counts as held from this moment, so that it is not handed on while it is being taken.
    pub fn take(&mut self, partition: u8, view: &View, seat: Option<&Seat>) -> Duty {
        let (placement, holding) =
            (view.partitions.get(usize::from(partition)), self.holdings.entry(partition).or_default());
        let duty = match seat.zip(placement) {
            Some((seat, it)) if it.owner == Some(seat.me) && it.moving != Move::Ready => Duty::Own(seat.clone()),
            Some((seat, it)) if it.standby == Some(seat.me) && it.moving == Move::Asked => Duty::CatchUp,
            Some((seat, it)) if it.standby == Some(seat.me) => Duty::Follow,
            _ => Duty::None,
        };
        *holding = match (&duty, *holding) {
            (Duty::Own(_), _) => Holding::Store,
            (Duty::Follow | Duty::CatchUp, copy @ Holding::Copy { .. }) => copy,
            _ => Holding::Nothing,
        };
        duty
    }

    pub fn set(&mut self, partition: u8, holding: Holding) {
        self.holdings.insert(partition, holding);
    }

    /// How far each copy has got in its log.
    pub fn positions(&self) -> Vec<(u8, u64)> {
        let position = |(&partition, holding): (&u8, &Holding)| match *holding {
            Holding::Copy { position, .. } => Some((partition, position?)),
            _ => None,
        };
        self.holdings.iter().filter_map(position).collect()
    }

    /// Takes each move as far as this node's part in it goes.
    pub fn advance(&self, view: &mut View, me: Incarnation) {
        for (partition, placement) in (0..).zip(&mut view.partitions) {
            let (Placement { owner, standby, moving }, holding) = (*placement, self.holdings.get(&partition).copied());
            match (moving, holding.unwrap_or_default()) {
                (Move::Asked, Holding::Copy { is_near_end: true, .. }) if standby == Some(me) => {
                    placement.moving = Move::Ready
                }
                (Move::Ready, holding) if owner == Some(me) && holding != Holding::Store => {
                    *placement = Placement { owner: standby, standby: owner, moving: Move::Landing };
                }
                (Move::Landing, _) if owner == Some(me) && self.routes.get(usize::from(partition)) == Some(&owner) => {
                    placement.moving = Move::No;
                }
                _ => {}
            }
        }
    }
}
