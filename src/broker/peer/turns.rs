//! Which peer gets a group's next message. Each has a share in proportion to its connected members.

use super::PeerId;
use super::runs::{Origin, Runs};

/// What a message puts a peer with one member ahead by.
const STEP: u64 = 1 << 32;

/// One peer's members of a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Census {
    pub connected: u32,
    pub total: u32,
}

struct Seat {
    peer: PeerId,
    census: Census,
    /// How much more than its share it has had.
    ahead: u64,
}

#[derive(Default)]
pub(super) struct Turns {
    /// The peers that have members, in order.
    seats: Vec<Seat>,
    runs: Runs,
    /// The seat that got the last message.
    last: Option<usize>,
}

impl Turns {
    pub fn census(&self, peer: PeerId) -> Census {
        self.seats.iter().find(|seat| seat.peer == peer).map(|seat| seat.census).unwrap_or_default()
    }

    pub fn set_census(&mut self, peer: PeerId, census: Census) {
        self.last = None;
        match self.seats.binary_search_by_key(&peer, |seat| seat.peer) {
            Ok(at) if census.total == 0 => drop(self.seats.remove(at)),
            Ok(at) => self.seats[at].census = census,
            Err(at) if census.total > 0 => self.seats.insert(at, Seat { peer, census, ahead: 0 }),
            Err(_) => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.seats.is_empty()
    }

    pub fn connected(&self) -> u32 {
        self.seats.iter().map(|seat| seat.census.connected).sum()
    }

    /// While no member is connected, one peer gets everything, so that the messages wait in order.
    #[inline]
    pub fn next(&mut self, origin: Option<Origin>) -> Option<PeerId> {
        if !self.runs.continues(origin) || self.last.is_none() {
            self.last = self.furthest_behind();
        }
        let seat = &mut self.seats[self.last?];
        seat.ahead += STEP.checked_div(seat.census.connected.into()).unwrap_or(0);
        Some(seat.peer)
    }

    /// It becomes the measure for the others, so a newcomer starts level with it.
    fn furthest_behind(&mut self) -> Option<usize> {
        let standing = |seat: &Seat| if seat.census.connected > 0 { seat.ahead } else { u64::MAX };
        let (lead, at) = self.seats.iter().map(standing).zip(0..).min()?;
        self.seats.iter_mut().for_each(|seat| seat.ahead = seat.ahead.saturating_sub(lead));
        Some(at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::broker::peer::{ClientKey, Millis};

    const PERIOD: Millis = 100;

    fn turns(connected: &[u32]) -> Turns {
        let mut turns = Turns::default();
        for (&connected, peer) in connected.iter().zip(0..) {
            turns.set_census(PeerId(peer), Census { connected, total: connected.max(1) });
        }
        turns
    }

    /// How many of one publisher's burst each of four peers gets.
    fn deal(turns: &mut Turns, publisher: u64, count: u32, now: Millis) -> [u32; 4] {
        let (mut shares, origin) = ([0; 4], Origin { publisher: ClientKey(publisher), now });
        (0..count).for_each(|_| shares[turns.next(Some(origin)).unwrap().index()] += 1);
        shares
    }

    #[test]
    fn in_a_quiet_group_every_member_gets_one_of_each_round() {
        let mut turns = turns(&[3, 0, 1, 7]);

        (0..1000).for_each(|round| assert_eq!(deal(&mut turns, 1, 11, round * PERIOD), [3, 0, 1, 7]));
    }

    #[test]
    fn in_a_busy_group_bursts_stay_whole_and_the_shares_stay_fair() {
        let mut turns = turns(&[3, 0, 1, 4]);
        deal(&mut turns, 1, 8000, 0);

        let bursts: Vec<_> = (2..802).map(|publisher| deal(&mut turns, publisher, 16, PERIOD)).collect();

        assert!(bursts.iter().all(|shares| shares.contains(&16)));
        assert_eq!([0, 1, 2, 3].map(|peer| bursts.iter().filter(|it| it[peer] > 0).count()), [300, 0, 100, 400]);
        assert_eq!(deal(&mut turns, 1, 8, 3 * PERIOD), [3, 0, 1, 4], "after a lull it is quiet again");
    }

    #[test]
    fn a_lone_publisher_at_full_speed_still_reaches_every_peer() {
        let mut turns = turns(&[1, 1]);
        deal(&mut turns, 1, 100_000, 0);

        let [first, second, ..] = deal(&mut turns, 1, 2000, PERIOD);

        assert!(first.abs_diff(second) <= 256, "{first} and {second}");
    }

    #[test]
    fn a_peer_that_returns_is_not_owed_what_it_missed() {
        let mut turns = turns(&[1, 0]);
        deal(&mut turns, 1, 100, 0);

        turns.set_census(PeerId(1), Census { connected: 1, total: 1 });

        assert_eq!(deal(&mut turns, 1, 11, 0), [5, 6, 0, 0]);
    }

    #[test]
    fn with_nobody_connected_one_peer_gets_everything() {
        assert_eq!(deal(&mut turns(&[0, 0, 0]), 1, 5, 0), [5, 0, 0, 0]);
        assert_eq!(turns(&[]).next(None), None);
    }
}
