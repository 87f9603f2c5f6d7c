//! The nodes and their troubles, as an operator is told of them.

use serde::Serialize;

use super::{Known, Roster};
use crate::cluster::records::{Incarnation, Member, Placement};
use crate::time::Millis;

/// Longer than the engine takes to replace one of its servers, which must not take every node out of service.
const CUT_OFF_AFTER: Millis = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NodeRole {
    Member,
    /// This node, while it is no member.
    Joining,
    Left,
    Evicted,
}

/// One node, or a former one, for an operator.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct NodeFacts {
    pub name: String,
    #[serde(skip)]
    pub incarnation: Option<Incarnation>,
    pub role: NodeRole,
    pub is_self: bool,
    /// When it joined or went, in wall-clock time.
    pub since: Option<u64>,
    pub release: Option<String>,
    pub draining: bool,
    pub connections: Option<u64>,
    /// Those that it owns, and those that it would take over. The highest of the cluster holds the retained messages.
    pub partitions: Vec<u8>,
    pub standby_for: Vec<u8>,
    /// Since its lease was last seen to be renewed.
    pub silent_ms: Option<u64>,
    /// The settings in which it differs from this node.
    pub differs_in: Vec<&'static str>,
}

impl NodeFacts {
    fn bare(name: &str, role: NodeRole, since: Option<u64>) -> Self {
        Self {
            name: name.into(),
            incarnation: None,
            role,
            is_self: false,
            since,
            release: None,
            draining: false,
            connections: None,
            partitions: Vec::new(),
            standby_for: Vec::new(),
            silent_ms: None,
            differs_in: Vec::new(),
        }
    }
}

impl Roster {
    /// Why clients should not be sent here, if they should not.
    pub fn why_not_ready(&self, now: Millis) -> Option<String> {
        let known = self.lock();
        let trouble = known.trouble.as_deref();
        match &known.me {
            None => Some(format!("this node is not in the cluster: {}", trouble.unwrap_or("it is joining"))),
            Some((_, lease)) if lease.is_over(now) || lease.age(now) > CUT_OFF_AFTER.min(lease.lasts() * 3 / 5) => {
                Some(format!("this node is cut off from the cluster: {}", trouble.unwrap_or("the engine is silent")))
            }
            Some(_) if !known.is_ready => {
                Some("this node has joined, and waits for every partition to be served".into())
            }
            Some(_) => None,
        }
    }

    /// What an operator should look into.
    pub fn warnings(&self, now: Millis) -> Vec<String> {
        let differs = |node: NodeFacts| {
            let (name, what) = (node.name, node.differs_in.join(" and "));
            (!what.is_empty()).then(|| format!("the node {name:?} has other {what} than this one; make them the same"))
        };
        let trouble = |(partition, why)| format!("this node cannot follow the log of partition {partition}: {why}");
        let copy = self.lock().copy_troubles.first_key_value().map(trouble);
        self.nodes(now).into_iter().filter_map(differs).chain(copy).collect()
    }

    /// What the start found wrong with the engine. It is in the log already.
    pub fn engine_warnings(&self) -> Vec<String> {
        self.lock().engine_warnings.clone()
    }

    pub(in crate::cluster) fn set_engine_warnings(&self, warnings: Vec<String>) {
        self.lock().engine_warnings = warnings;
    }

    /// By name.
    pub fn nodes(&self, now: Millis) -> Vec<NodeFacts> {
        let known = self.lock();
        let mut nodes = Vec::from_iter(known.view.members.iter().map(|member| known.describe(member, now)));
        for gone in &known.view.departed {
            let role = if gone.was_evicted { NodeRole::Evicted } else { NodeRole::Left };
            nodes.push(NodeFacts::bare(&gone.name, role, Some(gone.at)));
        }
        if known.me.is_none() {
            nodes.retain(|node| node.name != known.name);
            nodes.push(NodeFacts { is_self: true, ..NodeFacts::bare(&known.name, NodeRole::Joining, None) });
        }
        nodes.sort_by(|one, other| one.name.cmp(&other.name));
        nodes
    }
}

impl Known {
    fn describe(&self, member: &Member, now: Millis) -> NodeFacts {
        let own = self.me.as_ref().filter(|(me, _)| *me == member.incarnation);
        let other = || self.statuses.get(&member.incarnation).map(|(status, at)| (status, now.saturating_sub(*at)));
        let (status, silent_ms) = own.map(|(_, lease)| (&self.own, lease.age(now))).or_else(other).unzip();
        let with = |role: fn(&Placement) -> Option<Incarnation>| {
            let all = (0..).zip(&self.view.partitions);
            all.filter(|(_, placement)| role(placement) == Some(member.incarnation)).map(|(at, _)| at).collect()
        };
        NodeFacts {
            incarnation: Some(member.incarnation),
            is_self: own.is_some(),
            release: status.map(|status| status.release.clone()),
            draining: status.is_some_and(|status| status.is_draining),
            connections: status.map(|status| status.connections),
            partitions: with(|placement| placement.owner),
            standby_for: with(|placement| placement.standby),
            silent_ms,
            differs_in: status.map_or_else(Vec::new, |status| status.digests.differences(&self.own.digests)),
            ..NodeFacts::bare(&member.name, NodeRole::Member, Some(member.joined_at))
        }
    }
}
