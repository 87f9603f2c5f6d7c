//! What keeps related messages with one member of a group, under `groups.strategy`.
//!
//! Each message has an [`Affinity`] and each member a [`Rank`]. The member whose claim to the affinity is highest gets
//! the message, which is rendezvous hashing: when a member comes or goes, only its own share moves.
//!
//! Both are digests without a key, because a backlog on disk has to mean the same after a restart.

use std::num::NonZeroU16;

use super::ClientKey;
use crate::config::Strategy;

/// A digest of a publisher's client id, or of a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Affinity(pub NonZeroU16);

/// A digest of a member's client id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rank(pub u32);

impl Affinity {
    /// `None` where members take turns.
    #[inline]
    pub(crate) fn of(strategy: Strategy, publisher: ClientKey, topic: &[u8]) -> Option<Self> {
        match strategy {
            Strategy::RoundRobin => None,
            Strategy::ByPublisher => Some(publisher.affinity()),
            Strategy::ByTopic => Some(Self::of_name(topic)),
        }
    }

    #[inline(never)]
    pub(super) fn of_name(name: &[u8]) -> Self {
        Self::from_bits(digest(name) as u16)
    }

    pub(super) fn from_bits(bits: u16) -> Self {
        Self(NonZeroU16::new(bits).unwrap_or(NonZeroU16::MIN))
    }
}

impl Rank {
    pub(crate) fn of(client_id: &str) -> Self {
        Self((digest(client_id.as_bytes()) >> 32) as u32)
    }

    #[inline]
    pub(crate) fn claim(self, affinity: Affinity) -> u64 {
        mix(u64::from(self.0) << 16 | u64::from(affinity.0.get()))
    }
}

/// FNV-1a, mixed so that names which differ in one digit share no bits.
fn digest(name: &[u8]) -> u64 {
    mix(name.iter().fold(0xCBF2_9CE4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3)))
}

/// The last step of SplitMix64.
#[inline]
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use ahash::RandomState;

    use super::*;
    use crate::realm::RealmId;

    fn owners(workers: usize) -> Vec<usize> {
        let ranks = Vec::from_iter((0..workers).map(|worker| Rank::of(&format!("worker-{worker}"))));
        let owner = |affinity| (0..workers).max_by_key(|&worker| ranks[worker].claim(affinity)).unwrap();
        (0..50_000).map(|device| owner(Affinity::of_name(format!("device-{device}").as_bytes()))).collect()
    }

    #[test]
    fn shares_are_even_and_a_newcomer_takes_only_its_own() {
        let (before, after) = (owners(9), owners(10));

        assert!(before.iter().zip(&after).all(|(old, new)| old == new || *new == 9));
        for worker in 0..10 {
            let share = after.iter().filter(|&&owner| owner == worker).count();
            assert!(share.abs_diff(5000) < 300, "worker {worker} has {share}");
        }
    }

    #[test]
    fn a_publishers_affinity_outlasts_a_restart() {
        let [first, second] =
            [1, 2].map(|seed| ClientKey::new(&RandomState::with_seeds(seed, 0, 0, 0), RealmId::DEFAULT, "a"));

        assert_ne!(first, second);
        // FNV-1a's published value for "a". Stores hold affinities, so this digest cannot change.
        let expected = Affinity::from_bits(mix(0xAF63_DC4C_8601_EC8C) as u16);
        assert_eq!([first, second, first.stand_in()].map(ClientKey::affinity), [expected; 3]);
        assert_eq!(mix(0x9E37_79B9_7F4A_7C15), 0xE220_A839_7B1D_CDAF, "SplitMix64's first value from the seed 0");
    }
}
