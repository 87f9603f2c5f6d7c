//! A group's connected members on all peers, by which each peer finds the same member for an [`Affinity`].

use std::collections::BTreeMap;

use crate::mesh::PeerId;
use crate::message::{Affinity, Rank};

/// By peer and session. It stays empty where members take turns.
#[derive(Default)]
pub(super) struct Roster(BTreeMap<(PeerId, u32), Rank>);

impl Roster {
    /// Says whether that changes anything.
    pub fn set(&mut self, peer: PeerId, session: u32, rank: Option<Rank>) -> bool {
        let before = match rank {
            Some(rank) => self.0.insert((peer, session), rank),
            None => self.0.remove(&(peer, session)),
        };
        before != rank
    }

    pub fn iter(&self) -> impl Iterator<Item = (PeerId, u32, Rank)> {
        self.0.iter().map(|(&(peer, session), &rank)| (peer, session, rank))
    }

    /// The peer of the member with the highest claim.
    #[inline(never)]
    pub fn peer_for(&self, affinity: Affinity) -> Option<PeerId> {
        self.0.iter().max_by_key(|(_, rank)| rank.claim(affinity)).map(|(&(peer, _), _)| peer)
    }

    /// The session with the highest claim among those on `peer` that are able.
    #[inline(never)]
    pub fn session_for(&self, affinity: Affinity, peer: PeerId, mut is_able: impl FnMut(u32) -> bool) -> Option<u32> {
        let mut best = None;
        for (&(_, session), rank) in self.0.range((peer, 0)..=(peer, u32::MAX)) {
            let candidate = Some((rank.claim(affinity), session));
            if candidate > best && is_able(session) {
                best = candidate;
            }
        }
        best.map(|(_, session)| session)
    }
}
