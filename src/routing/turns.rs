//! Which peer gets a group's next message. Each has a share in proportion to its connected members.

use super::runs::{Origin, Runs};
use crate::mesh::{MemberCount, PeerId};

/// What a message puts a peer with one member ahead by.
const STEP: u64 = 1 << 32;

struct PeerShare {
    peer: PeerId,
    member_count: MemberCount,
    /// How much more than its share it has had.
    ahead: u64,
}

#[derive(Default)]
pub(super) struct Turns {
    /// The peers that have members, in order.
    shares: Vec<PeerShare>,
    all: MemberCount,
    runs: Runs,
    /// The seat that got the last message.
    last: Option<usize>,
}

impl Turns {
    pub fn member_count(&self, peer: PeerId) -> MemberCount {
        self.shares.iter().find(|share| share.peer == peer).map(|share| share.member_count).unwrap_or_default()
    }

    pub fn shares(&self) -> impl Iterator<Item = (PeerId, MemberCount)> {
        self.shares.iter().map(|share| (share.peer, share.member_count))
    }

    pub fn set_member_count(&mut self, peer: PeerId, member_count: MemberCount) {
        self.last = None;
        match self.shares.binary_search_by_key(&peer, |share| share.peer) {
            Ok(at) if member_count.total == 0 => drop(self.shares.remove(at)),
            Ok(at) => self.shares[at].member_count = member_count,
            Err(at) if member_count.total > 0 => self.shares.insert(at, PeerShare { peer, member_count, ahead: 0 }),
            Err(_) => {}
        }
        let sum = |count: fn(MemberCount) -> u32| self.shares.iter().map(|share| count(share.member_count)).sum();
        self.all = MemberCount {
            connected: sum(|it| it.connected),
            persistent: sum(|it| it.persistent),
            total: sum(|it| it.total),
        };
    }

    /// On all peers together.
    #[inline]
    pub fn all(&self) -> MemberCount {
        self.all
    }

    /// The first peer with a connected member that comes after `start` and before `end`, going round. If the two are
    /// the same, that is any other peer.
    pub fn attended_between(&self, start: PeerId, end: PeerId) -> Option<PeerId> {
        let distance = |peer: &PeerId| peer.0.wrapping_sub(start.0).wrapping_sub(1);
        let attended = self.shares.iter().filter(|share| share.member_count.connected > 0).map(|share| share.peer);
        attended.min_by_key(distance).filter(|peer| distance(peer) < distance(&end))
    }

    /// While no member is known to be connected, one peer gets everything, in case one has just returned.
    #[inline]
    pub fn next(&mut self, origin: Option<Origin>) -> Option<PeerId> {
        if !self.runs.continues(origin) || self.last.is_none() {
            self.last = self.furthest_behind();
        }
        let share = &mut self.shares[self.last?];
        share.ahead += STEP.checked_div(share.member_count.connected.into()).unwrap_or(0);
        Some(share.peer)
    }

    /// It becomes the measure for the others, so a newcomer starts level with it.
    fn furthest_behind(&mut self) -> Option<usize> {
        let standing = |share: &PeerShare| if share.member_count.connected > 0 { share.ahead } else { u64::MAX };
        let (lead, at) = self.shares.iter().map(standing).zip(0..).min()?;
        self.shares.iter_mut().for_each(|share| share.ahead = share.ahead.saturating_sub(lead));
        Some(at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::ClientKey;
    use crate::time::Millis;

    const PERIOD: Millis = 100;

    fn turns(connected: &[u32]) -> Turns {
        let mut turns = Turns::default();
        for (&connected, peer) in connected.iter().zip(0..) {
            turns.set_member_count(PeerId(peer), MemberCount { connected, persistent: 0, total: connected.max(1) });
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

        turns.set_member_count(PeerId(1), MemberCount { connected: 1, persistent: 0, total: 1 });

        assert_eq!(deal(&mut turns, 1, 11, 0), [5, 6, 0, 0]);
    }

    #[test]
    fn a_refused_message_visits_each_attended_peer_once() {
        let turns = turns(&[1, 0, 2, 1]);

        let next = |&peer: &PeerId| turns.attended_between(peer, PeerId(2));

        assert_eq!(Vec::from_iter(std::iter::successors(Some(PeerId(2)), next)), [2, 3, 0].map(PeerId));
    }

    #[test]
    fn with_nobody_connected_one_peer_gets_everything() {
        assert_eq!(deal(&mut turns(&[0, 0, 0]), 1, 5, 0), [5, 0, 0, 0]);
        assert_eq!(turns(&[]).next(None), None);
    }
}
