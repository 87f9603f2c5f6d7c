//! Keeps the marks of different shards and nodes apart.
//!
//! A lone broker's shard has a mark's last eight bits to itself. In a cluster, six of them are the node's number. Two
//! are left for the shard, so a node with more than four shards also divides the ticks among them.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::message::Mark;

const SHARD_BITS: u32 = 2;
const SHARD_MASK: u8 = (1 << SHARD_BITS) - 1;

/// The default is a lone broker's.
#[derive(Clone, Default)]
pub(crate) struct Lanes {
    node: Option<Arc<AtomicU8>>,
    /// The bits of a tick that belong to the shard's number.
    tick_mask: u64,
}

impl Lanes {
    /// The node's `number` is below 64, and may change.
    pub(crate) fn of_node(number: Arc<AtomicU8>, shards: usize) -> Self {
        Self { node: Some(number), tick_mask: shards.div_ceil(1 << SHARD_BITS).next_power_of_two() as u64 - 1 }
    }

    /// This node's number. `None` without a cluster.
    #[inline]
    pub(crate) fn node(&self) -> Option<u8> {
        self.node.as_ref().map(|number| number.load(Relaxed))
    }

    /// The shard's first tick from `least` on, and its lane.
    #[inline]
    pub(super) fn place(&self, shard: u8, least: u64) -> (u64, u8) {
        let Some(node) = self.node() else { return (least, shard) };
        let wait = u64::from(shard >> SHARD_BITS).wrapping_sub(least) & self.tick_mask;
        (least + wait, node << SHARD_BITS | shard & SHARD_MASK)
    }

    /// For a mark that was made here.
    pub(super) fn shard_of(&self, mark: Mark) -> usize {
        match self.node {
            None => mark.lane().into(),
            Some(_) => ((mark.tick() & self.tick_mask) << SHARD_BITS) as usize | usize::from(mark.lane() & SHARD_MASK),
        }
    }

    /// The number of the node that made it, unless that is this one.
    pub(super) fn other_node_of(&self, mark: Mark) -> Option<u8> {
        Some(mark.lane() >> SHARD_BITS).filter(|&maker| self.node().is_some_and(|own| own != maker))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_two_shards_of_any_nodes_make_the_same_mark() {
        let (mut all, first) = (HashSet::new(), Lanes::of_node(Arc::new(0.into()), 1));
        for (node, shards) in [(0, 1), (1, 4), (2, 5), (3, 33), (63, 256)] {
            let lanes = Lanes::of_node(Arc::new(node.into()), shards);
            for shard in 0..shards {
                let mut tick = 1000;
                for _ in 0..100 {
                    let (next, lane) = lanes.place(shard as u8, tick + 1);
                    let mark = Mark::new(next, true, lane).unwrap();

                    assert!(next > tick && all.insert(mark));
                    assert_eq!((lanes.shard_of(mark), lanes.other_node_of(mark)), (shard, None));
                    assert_eq!(first.other_node_of(mark), Some(node).filter(|&node| node != 0));
                    tick = next;
                }
            }
        }
    }
}
