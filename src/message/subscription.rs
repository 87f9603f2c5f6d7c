//! Who has asked for messages, and how.

use std::num::NonZeroU64;
use std::sync::Arc;

use crate::packet::SubscriptionOptions;
use crate::realm::{ClusterKey, Realm, RealmId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Subscription {
    pub options: SubscriptionOptions,
    /// The Subscription Identifier, or 0.
    pub id: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Subscriber {
    /// The peer's own number for the session.
    pub session: u32,
    pub subscription: Subscription,
}

/// A keyed digest of a group's realm, name and filter, the same on every peer. It changes at a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GroupId(pub NonZeroU64);

impl GroupId {
    pub(crate) fn of_digest(digest: u64) -> Self {
        Self(NonZeroU64::new(digest).unwrap_or(NonZeroU64::MIN))
    }

    /// The same on every node, and for good.
    pub(crate) fn in_cluster(key: &ClusterKey, realm: RealmId, name: &str, pattern: &str) -> Self {
        Self::of_digest(key.digest(&[&realm.0.to_le_bytes(), name.as_bytes(), pattern.as_bytes()]))
    }
}

/// A group as an operator knows it.
#[derive(Clone, Debug)]
pub(crate) struct GroupName {
    pub realm: Arc<Realm>,
    /// With its `$share/NAME/`.
    pub filter: Arc<str>,
}
