//! What other threads may read of the store's state.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Debug, Default)]
pub(crate) struct StoreStats {
    /// Commits that succeeded, and the time that they took in all.
    pub commits: Figure,
    pub commit_micros: Figure,
    /// Reads and commits that failed.
    pub failures: Figure,
    /// What the file takes of the disk.
    pub file_bytes: Figure,
    /// What counts against `persistence.max_size`.
    pub used_bytes: Figure,
    /// Copies above QoS 0 in all sessions and backlogs, those in flight included. A body counts once for each.
    pub queued_messages: Figure,
    pub queued_bytes: Figure,
    /// 1 while publishers are refused.
    pub full: Figure,
}

impl StoreStats {
    /// For a node of a cluster. Its counts go on from `earlier`, which has those of the partitions that it no longer has.
    pub(crate) fn set_to_sum(&self, earlier: &Self, parts: &[&Self]) {
        let sum = |figure: fn(&Self) -> &Figure| parts.iter().map(|part| figure(part).get()).sum::<u64>();
        let counts: [fn(&Self) -> &Figure; 3] = [|it| &it.commits, |it| &it.commit_micros, |it| &it.failures];
        for count in counts {
            count(self).set(count(earlier).get() + sum(count));
        }
        let levels: [fn(&Self) -> &Figure; 4] =
            [|it| &it.file_bytes, |it| &it.used_bytes, |it| &it.queued_messages, |it| &it.queued_bytes];
        for level in levels {
            level(self).set(sum(level));
        }
        self.full.set(sum(|it| &it.full).min(1));
    }
}

/// A number that only the store writes.
#[derive(Debug, Default)]
pub(crate) struct Figure(AtomicU64);

impl Figure {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(super) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub(super) fn add(&self, more: u64) {
        self.0.fetch_add(more, Relaxed);
    }
}
