//! What nodes write into the registry, as JSON. A field may be added; any other change needs a new [`VERSION`].

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::Digests;
use crate::realm::ClusterKey;
use crate::time::Millis;

/// Of these records, of the log's entries and of the links' frames. Each carries it.
pub(crate) const VERSION: u8 = 1;

pub(crate) const VIEW_KEY: &str = "view";
/// The most nodes in a cluster, and the most former ones that it remembers.
pub(crate) const MAX_MEMBERS: usize = 64;

/// One node, from when it joins until it leaves or is evicted. Random, above 255, and never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Incarnation(pub u64);

impl Incarnation {
    pub fn lease_key(self) -> String {
        format!("lease.{self}")
    }
}

impl fmt::Display for Incarnation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Who is in the cluster. Whoever changes it has read it, and swaps it by that revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct View {
    /// Its first member's incarnation, so that a node's copy of another cluster's store is never taken for this one's.
    pub cluster_id: u64,
    /// The oldest first.
    pub members: Vec<Member>,
    pub key: ClusterKey,
    /// The shared one is the last.
    pub partitions: Vec<Placement>,
    /// Those that have not come back under their name, the oldest first.
    pub departed: Vec<Departure>,
    /// An import has begun to fill the partitions, and has not filled them all. No node may serve them.
    #[serde(default)]
    pub importer: Option<Incarnation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub incarnation: Incarnation,
    pub name: String,
    /// Wall-clock time.
    pub joined_at: u64,
    /// Below [`MAX_MEMBERS`], and no other member's. It is a part of the marks of the messages that enter there.
    pub number: u8,
    /// It gives its partitions up, and is given none while another can have them.
    pub is_draining: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Placement {
    /// `None` only while there is no member.
    pub owner: Option<Incarnation>,
    /// It follows the log, and is the next owner.
    pub standby: Option<Incarnation>,
    pub moving: Move,
}

/// How far a partition has got in passing to its standby while its owner lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Move {
    #[default]
    No,
    Asked,
    /// The standby has caught up, and the owner is to close the store.
    Ready,
    /// The two have changed places, and the new owner does not serve it yet.
    Landing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Departure {
    pub name: String,
    /// Wall-clock time.
    pub at: u64,
    pub was_evicted: bool,
}

impl View {
    pub fn new(cluster_id: u64, key: ClusterKey) -> Self {
        Self {
            cluster_id,
            key,
            partitions: key.all_partitions().map(|_| Placement::default()).collect(),
            ..Self::default()
        }
    }

    pub fn member(&self, node: Incarnation) -> Option<&Member> {
        self.members.iter().find(|member| member.incarnation == node)
    }

    /// The numbers go round, so that a node which has just gone does not leave its own to the next that comes.
    pub fn free_number(&self) -> u8 {
        let newest = self.members.last().map_or(0, |member| usize::from(member.number));
        let mut numbers = (1..=MAX_MEMBERS).map(|step| ((newest + step) % MAX_MEMBERS) as u8);
        numbers.find(|&number| self.members.iter().all(|member| member.number != number)).unwrap_or(0)
    }

    pub fn add(&mut self, member: Member) {
        self.departed.retain(|it| it.name != member.name);
        self.members.push(member);
    }

    pub fn remove(&mut self, node: Incarnation, at: u64, was_evicted: bool) {
        for Member { name, .. } in self.members.extract_if(.., |member| member.incarnation == node) {
            self.departed.push(Departure { name, at, was_evicted });
        }
        self.departed.drain(..self.departed.len().saturating_sub(MAX_MEMBERS));
        for Placement { owner, standby, moving } in &mut self.partitions {
            if owner.take_if(|it| *it == node).or(standby.take_if(|it| *it == node)).is_some() {
                *moving = Move::No;
            }
        }
    }
}

/// A member swaps its own again and again. Once another has swapped it, the member can never renew it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum LeaseRecord {
    Held { length: Millis, status: Status },
    Revoked,
    Returned,
}

/// What a node tells the others with each renewal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub release: String,
    pub is_draining: bool,
    /// How far its copy of each partition that it follows has got in the log.
    pub positions: Vec<(u8, u64)>,
    /// The sockets of MQTT clients that it holds.
    pub connections: u64,
    pub digests: Digests,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum FormatError {
    #[error("it has version {0} of the cluster's formats, and this release reads up to {VERSION}")]
    Newer(u8),
    #[error("it cannot be decoded")]
    Malformed,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u8,
    record: T,
}

pub(crate) fn encode(record: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Envelope { version: VERSION, record }).expect("it has no map with other keys than text")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, FormatError> {
    let envelope: Envelope<serde_json::Value> = serde_json::from_slice(bytes).map_err(|_| FormatError::Malformed)?;
    check_version(envelope.version)?;
    serde_json::from_value(envelope.record).map_err(|_| FormatError::Malformed)
}

pub(crate) fn check_version(version: u8) -> Result<(), FormatError> {
    if version > VERSION { Err(FormatError::Newer(version)) } else { Ok(()) }
}
