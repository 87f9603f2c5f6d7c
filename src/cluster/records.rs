//! What nodes write into the registry, as JSON. A field may be added, with a default; any other change needs a new
//! [`VERSION`]. An earlier release drops a field that it does not know when it rewrites the view.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::Digests;
use crate::realm::ClusterKey;
use crate::time::Millis;

/// Of these records, of the log's entries and of the links' frames. Each carries it. It covers all that is inside them
/// too: the store's records, the gateway's rows and items, and the hashes of [`ClusterKey`].
pub(crate) const VERSION: u8 = 1;

pub(crate) const VIEW_KEY: &str = "view";
/// The most nodes in a cluster, and the most former ones that it remembers.
pub(crate) const MAX_MEMBERS: usize = 64;

/// One node, from when it joins until it leaves or is evicted. Random, above 255, and never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Incarnation(pub u64);

impl Incarnation {
    /// Lower numbers name partitions, where either can be the source of a message.
    const LEAST: u64 = 256;

    /// The node that a message's source stands for, unless that is a partition.
    pub(crate) fn of_source(source: u64) -> Option<Self> {
        (source >= Self::LEAST).then_some(Self(source))
    }

    pub(super) fn random() -> Self {
        Self(rand::random_range(Self::LEAST..=u64::MAX))
    }

    pub(crate) fn lease_key(self) -> String {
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
    pub departed: Vec<FormerMember>,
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
pub(crate) struct FormerMember {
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

    /// Refuses one with numbers that the node would index past its tables with.
    pub fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let view: Self = decode(bytes)?;
        let is_sound = |it: &Member| it.incarnation.0 >= Incarnation::LEAST && usize::from(it.number) < MAX_MEMBERS;
        let is_valid = view.partitions.len() == usize::from(view.key.partitions) + 1
            && view.members.len() <= MAX_MEMBERS
            && view.members.iter().all(is_sound);
        if is_valid { Ok(view) } else { Err(FormatError::Malformed) }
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
            self.departed.push(FormerMember { name, at, was_evicted });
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
    #[error("it has version {0} of the cluster's formats, and this release reads up to {VERSION}; upgrade this node")]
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
    /// All that a later release has to keep of the envelope.
    #[derive(Deserialize)]
    struct Head {
        version: u8,
    }

    check_version(serde_json::from_slice::<Head>(bytes).map_err(|_| FormatError::Malformed)?.version)?;
    serde_json::from_slice(bytes).map(|it: Envelope<T>| it.record).map_err(|_| FormatError::Malformed)
}

pub(crate) fn check_version(version: u8) -> Result<(), FormatError> {
    match version {
        0 => Err(FormatError::Malformed),
        1..=VERSION => Ok(()),
        _ => Err(FormatError::Newer(version)),
    }
}

/// The texts and numbers here are those of version 1, which running clusters hold. They never change.
#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::message::{ClientKey, GroupId};

    const KEY: ClusterKey = ClusterKey { secret: [1, 2], partitions: 3 };
    const VIEW: &str = r#"{"version": 1, "record": {
        "cluster_id": 300,
        "members": [{"incarnation": 301, "name": "a", "joined_at": 5, "number": 6, "is_draining": true}],
        "key": {"secret": [1, 2], "partitions": 3},
        "partitions": [
            {"owner": 301, "standby": null, "moving": "no"}, {"owner": 301, "standby": null, "moving": "asked"},
            {"owner": 301, "standby": null, "moving": "ready"}, {"owner": 301, "standby": null, "moving": "landing"}
        ],
        "departed": [{"name": "b", "at": 7, "was_evicted": true}],
        "importer": 302
    }}"#;

    #[track_caller]
    fn assert_is_stored_as<T: Serialize + DeserializeOwned + PartialEq + fmt::Debug>(record: T, text: &str) {
        assert_eq!(serde_json::from_slice::<Value>(&encode(&record)).unwrap(), text.parse::<Value>().unwrap());
        assert_eq!(decode::<T>(text.as_bytes()).unwrap(), record);
    }

    #[test]
    fn the_view_and_the_leases_keep_their_format() {
        let incarnation = Incarnation(301);
        let placement = |moving| Placement { owner: Some(incarnation), standby: None, moving };
        let view = View {
            cluster_id: 300,
            members: vec![Member { incarnation, name: "a".into(), joined_at: 5, number: 6, is_draining: true }],
            key: KEY,
            partitions: [Move::No, Move::Asked, Move::Ready, Move::Landing].map(placement).into(),
            departed: vec![FormerMember { name: "b".into(), at: 7, was_evicted: true }],
            importer: Some(Incarnation(302)),
        };
        assert_is_stored_as(view, VIEW);

        let (positions, digests) = (vec![(1, 2)], Digests { users: 4, acls: 5, bridges: 6 });
        let status = Status { release: "0.2.0".into(), is_draining: true, positions, connections: 3, digests };
        let held = r#"{"version": 1, "record": {"state": "held", "length": 20000, "status": {
            "release": "0.2.0", "is_draining": true, "positions": [[1, 2]], "connections": 3,
            "digests": {"users": 4, "acls": 5, "bridges": 6}
        }}}"#;
        assert_is_stored_as(LeaseRecord::Held { length: 20_000, status }, held);
        assert_is_stored_as(LeaseRecord::Revoked, r#"{"version": 1, "record": {"state": "revoked"}}"#);
        assert_is_stored_as(LeaseRecord::Returned, r#"{"version": 1, "record": {"state": "returned"}}"#);
        assert_eq!((VIEW_KEY, &*incarnation.lease_key()), ("view", "lease.000000000000012d"));
    }

    #[test]
    fn the_hashes_that_say_where_things_are_stored_keep_their_values() {
        let realm = KEY.realm_id("tenant");
        let (client, group) = (ClientKey::in_cluster(&KEY, realm, "meter"), GroupId::in_cluster(&KEY, realm, "g", "t"));

        assert_eq!(
            [realm.0, client.0, group.0.get()],
            [0xBB1F_3232_54F0_E009, 0x7526_0C01_3F22_563A, 0x4C7C_2211_A0B6_61E0]
        );
        assert_eq!(
            ["a", "b", "c", "meter"].map(|id| ClusterKey { partitions: 60, ..KEY }.partition_of(id)),
            [39, 34, 45, 4]
        );
    }

    #[test]
    fn a_later_version_is_told_from_damage_and_a_new_field_is_passed_over() {
        let changed = |old, new| View::decode(VIEW.replace(old, new).as_bytes());

        assert!(matches!(View::decode(br#"{"version": 2, "all": "else differs"}"#), Err(FormatError::Newer(2))));
        assert!(changed(r#""cluster_id""#, r#""later": [], "cluster_id""#).is_ok());
        for (old, new) in [
            (r#""version": 1"#, r#""version": 0"#),
            (r#""partitions": 3"#, r#""partitions": 4"#),
            (r#""number": 6"#, r#""number": 64"#),
            (r#""incarnation": 301"#, r#""incarnation": 3"#),
        ] {
            assert!(matches!(changed(old, new), Err(FormatError::Malformed)), "{new}");
        }
    }
}
