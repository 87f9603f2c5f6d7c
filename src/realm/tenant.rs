//! A realm as the shards see it: a tenant's name and its counters, with no lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::limit::Count;

/// Random and never reused, so that a realm made again under the same name is a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RealmId(pub u64);

impl RealmId {
    pub(crate) const DEFAULT: Self = Self(0);

    pub(crate) fn random() -> Self {
        Self(rand::random_range(1..=u64::MAX))
    }
}

/// How much of one quota is in use, on all threads together. Only the permits of `quota` change it.
#[derive(Debug, Default)]
pub(crate) struct Usage(pub(super) Count);

impl Usage {
    pub(crate) fn get(&self) -> u64 {
        self.0.get()
    }
}

/// A tenant. Whatever keeps state in a realm (a session, a retained message) must hold its `Arc`: the directory
/// forgets a named realm that nothing holds.
#[derive(Debug)]
pub(crate) struct Realm {
    pub id: RealmId,
    pub name: Box<str>,
    pub registrations: Usage,
    /// Those of its registrations that are not sessions.
    pub retained_topics: Usage,
    pub subscriptions: Usage,
    pub queued: Usage,
    pub(super) queued_elsewhere: Usage,
    /// Messages on their way to offline queues.
    pub in_transit: Usage,
    ended: AtomicBool,
    key_changes: AtomicU64,
}

impl Realm {
    pub(crate) const DEFAULT_NAME: &str = "default";

    pub(crate) fn new(id: RealmId, name: impl Into<Box<str>>) -> Arc<Self> {
        Arc::new(Self {
            id,
            name: name.into(),
            registrations: Usage::default(),
            retained_topics: Usage::default(),
            subscriptions: Usage::default(),
            queued: Usage::default(),
            queued_elsewhere: Usage::default(),
            in_transit: Usage::default(),
            ended: AtomicBool::new(false),
            key_changes: AtomicU64::new(0),
        })
    }

    /// What counts against `max_queued_per_realm`.
    pub(crate) fn queued_anywhere(&self) -> u64 {
        self.queued.get() + self.queued_elsewhere.get()
    }

    /// Whether it has expired or was deleted. It is set before the shards are told, so a late login sees it.
    pub(crate) fn is_ended(&self) -> bool {
        self.ended.load(SeqCst)
    }

    pub(crate) fn end(&self) {
        self.ended.store(true, SeqCst);
    }

    /// How often its `manager_key` was replaced.
    pub(crate) fn key_changes(&self) -> u64 {
        self.key_changes.load(SeqCst)
    }

    pub(crate) fn note_key_change(&self) {
        self.key_changes.fetch_add(1, SeqCst);
    }
}
