//! What all nodes of a cluster derive the same numbers from: for realms, clients and groups, and their partitions.

use std::hash::Hasher;

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::tenant::RealmId;

/// Fixed when the cluster is made. Tables in memory use ahash, which differs from one machine to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClusterKey {
    /// Clients choose what is hashed, so this is random.
    pub secret: [u64; 2],
    /// Those that hold sessions and backlogs. With the shared one and a node itself, they fit the bits of a `u64`.
    pub partitions: u8,
}

impl ClusterKey {
    pub(crate) fn digest(&self, parts: &[&[u8]]) -> u64 {
        let mut hasher = SipHasher13::new_with_keys(self.secret[0], self.secret[1]);
        for part in parts {
            hasher.write(&(part.len() as u64).to_le_bytes());
            hasher.write(part);
        }
        hasher.finish()
    }

    /// Whatever its realm, which is not known before its login.
    pub(crate) fn partition_of(&self, client_id: &str) -> u8 {
        self.partition_for(self.digest(&[client_id.as_bytes()]))
    }

    pub(crate) fn partition_for(&self, digest: u64) -> u8 {
        (digest % u64::from(self.partitions)) as u8
    }

    /// The one after those, which holds the retained messages and the managed realms.
    pub(crate) fn shared_partition(&self) -> u8 {
        self.partitions
    }

    pub(crate) fn all_partitions(&self) -> std::ops::RangeInclusive<u8> {
        0..=self.shared_partition()
    }

    /// Of a realm that a user or a token names. A managed one's is random.
    pub(crate) fn realm_id(&self, name: &str) -> RealmId {
        RealmId(self.digest(&[b"realm", name.as_bytes()]).max(1))
    }
}
