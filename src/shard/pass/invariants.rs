//! Lets a test see that a shard's parts agree with each other, and that they have leaked nothing.

use super::Shard;
use crate::shard::context::Counters;

impl Shard {
    pub(crate) fn counters(&self) -> &Counters {
        &self.cx.counters
    }

    /// What has to hold between any two passes.
    pub(crate) fn check_invariants(&self) {
        self.connections.check_invariants();
        self.sessions.check_invariants(&self.connections);
        self.queues.check_invariants(&self.sessions);
        self.admission.check_invariants(&self.connections);
        self.retained.in_transit(&self.cx);
    }

    /// For a broker with no connection and no session left, and this many retained topics.
    pub(crate) fn assert_empty(&self, retained: u64) {
        self.check_invariants();
        let (claims, ticketed_bytes) = self.retained.in_transit(&self.cx);
        let left = [
            ("connections", self.connections.len()),
            ("sessions", self.sessions.len()),
            ("forwarding entries and counted addresses", self.admission.held()),
            ("backlogs", self.queues.backlog_count()),
            ("entries of queues", self.queues.entries() as usize),
            ("claims", claims),
            ("incoming bytes", self.cx.shared.incoming_bytes.get() as usize),
            ("stalls, pauses and claims in a cluster", self.cx.node.as_ref().map_or(0, |node| node.len())),
            ("routes", self.router.len()),
            ("ticketed bytes", ticketed_bytes as usize),
        ];
        let left: Vec<_> = left.into_iter().filter(|(_, count)| *count > 0).collect();
        assert_eq!(left, [], "left on shard {}", self.cx.mesh.me().0);
        assert_eq!(self.retained.replica().count(), retained, "retained topics and their registrations");
    }
}
