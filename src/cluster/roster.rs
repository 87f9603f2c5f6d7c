//! What this node knows of the cluster, and what it tells the others. Any thread may ask.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;

use super::lease::Lease;
use super::link::{Exchange, Pipe, Service};
use super::records::{Incarnation, Status, View};
use crate::time::Millis;

/// Longer than the engine takes to replace one of its servers, which must not take every node out of service.
const CUT_OFF_AFTER: Millis = 10_000;

pub(crate) struct Roster {
    pub exchange: Arc<Exchange>,
    /// Its number as a member, or the last that it had.
    pub number: Arc<AtomicU8>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    name: String,
    /// `None` while it is no member.
    me: Option<(Incarnation, Arc<Lease>)>,
    view: View,
    /// Of the other members, each with when its renewal was first seen.
    statuses: BTreeMap<Incarnation, (Status, Millis)>,
    own: Status,
    /// Why it is no member, or cannot renew its lease.
    trouble: Option<String>,
    /// Why it has no copy of the store, or cannot keep that up.
    copy_trouble: Option<String>,
    engine_warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NodeRole {
    /// It has the store, and serves every session.
    Owner,
    /// It relays its clients, and has a copy of the store.
    Standby,
    /// It relays its clients, and has no copy yet.
    Loading,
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
    /// How far its copy has got in the log. An owner does not say.
    pub log_position: Option<u64>,
    /// Since its lease was last seen to be renewed.
    pub silent_ms: Option<u64>,
    /// The settings in which it differs from this node.
    pub differs_in: Vec<&'static str>,
}

impl Roster {
    pub fn new(name: &str) -> Arc<Self> {
        let own = Status { release: env!("CARGO_PKG_VERSION").into(), ..Status::default() };
        let known = Known { name: name.into(), own, ..Known::default() };
        Arc::new(Self { exchange: Exchange::new(), number: Arc::default(), known: Mutex::new(known) })
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn name(&self) -> String {
        self.lock().name.clone()
    }

    pub fn name_of(&self, node: Incarnation) -> Option<String> {
        self.lock().view.member(node).map(|member| member.name.clone())
    }

    /// `None` until it has seen the view.
    pub fn cluster_id(&self) -> Option<u64> {
        Some(self.lock().view.cluster_id).filter(|&id| id != 0)
    }

    /// This node's incarnation and lease, if the view makes it the owner.
    pub fn ownership(&self) -> Option<(Incarnation, Arc<Lease>)> {
        let known = self.lock();
        known.me.clone().filter(|(me, _)| known.view.owner == Some(*me))
    }

    /// The owner, if this node is a member and that is another.
    pub fn other_owner(&self) -> Option<Incarnation> {
        let known = self.lock();
        known.view.owner.filter(|&owner| known.me.as_ref().is_some_and(|(me, _)| *me != owner))
    }

    /// The one node that changes the directory of realms and makes backups.
    pub fn keeper(&self) -> Option<Incarnation> {
        self.lock().view.owner
    }

    /// `None` unless both are members.
    pub fn open(&self, node: Incarnation, service: Service, greeting: Vec<u8>) -> Option<Pipe> {
        Pipe::open(&self.exchange, node, service, greeting)
    }

    /// Why clients should not be sent here, if they should not.
    pub fn why_not_ready(&self, now: Millis) -> Option<String> {
        let known = self.lock();
        let trouble = known.trouble.as_deref();
        match &known.me {
            None => Some(format!("this node is not in the cluster: {}", trouble.unwrap_or("it is joining"))),
            Some((_, lease)) if lease.is_over(now) || lease.age(now) > CUT_OFF_AFTER.min(lease.lasts() * 3 / 5) => {
                Some(format!("this node is cut off from the cluster: {}", trouble.unwrap_or("the engine is silent")))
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
        let copy = self.lock().copy_trouble.as_ref().map(|why| format!("this node cannot follow the log: {why}"));
        self.nodes(now).into_iter().filter_map(differs).chain(copy).collect()
    }

    /// What the start found wrong with the engine. It is in the log already.
    pub fn engine_warnings(&self) -> Vec<String> {
        self.lock().engine_warnings.clone()
    }

    pub(super) fn set_engine_warnings(&self, warnings: Vec<String>) {
        self.lock().engine_warnings = warnings;
    }

    /// By name.
    pub fn nodes(&self, now: Millis) -> Vec<NodeFacts> {
        let known = self.lock();
        let bare = |name: &str, role, since| NodeFacts {
            name: name.into(),
            incarnation: None,
            role,
            is_self: false,
            since,
            release: None,
            draining: false,
            connections: None,
            log_position: None,
            silent_ms: None,
            differs_in: Vec::new(),
        };
        let mut nodes = Vec::new();
        for member in &known.view.members {
            let own = known.me.as_ref().filter(|(me, _)| *me == member.incarnation);
            let other =
                || known.statuses.get(&member.incarnation).map(|(status, at)| (status, now.saturating_sub(*at)));
            let (status, silent_ms) = own.map(|(_, lease)| (&known.own, lease.age(now))).or_else(other).unzip();
            let role = match status.and_then(|status| status.position) {
                _ if known.view.owner == Some(member.incarnation) => NodeRole::Owner,
                Some(_) => NodeRole::Standby,
                None => NodeRole::Loading,
            };
            nodes.push(NodeFacts {
                incarnation: Some(member.incarnation),
                is_self: own.is_some(),
                release: status.map(|status| status.release.clone()),
                draining: status.is_some_and(|status| status.is_draining),
                connections: status.map(|status| status.connections),
                log_position: status.and_then(|status| status.position),
                silent_ms,
                differs_in: status.map_or_else(Vec::new, |status| status.digests.differences(&known.own.digests)),
                ..bare(&member.name, role, Some(member.joined_at))
            });
        }
        for gone in &known.view.departed {
            nodes.push(bare(
                &gone.name,
                if gone.was_evicted { NodeRole::Evicted } else { NodeRole::Left },
                Some(gone.at),
            ));
        }
        if known.me.is_none() {
            nodes.retain(|node| node.name != known.name);
            nodes.push(NodeFacts { is_self: true, ..bare(&known.name, NodeRole::Joining, None) });
        }
        nodes.sort_by(|one, other| one.name.cmp(&other.name));
        nodes
    }

    /// The others learn of it with the next renewal.
    pub fn change_status<T>(&self, change: impl FnOnce(&mut Status) -> T) -> T {
        change(&mut self.lock().own)
    }

    pub fn status(&self) -> Status {
        self.lock().own.clone()
    }

    /// Whether every other member's copy has got that far, or is none.
    pub fn have_standbys_passed(&self, position: u64) -> bool {
        self.lock().statuses.values().all(|(status, _)| status.position.is_none_or(|theirs| theirs >= position))
    }

    /// Each says whether that is news.
    pub(super) fn set_trouble(&self, trouble: Option<String>) -> bool {
        std::mem::replace(&mut self.lock().trouble, trouble.clone()) != trouble
    }

    pub(super) fn set_copy_trouble(&self, trouble: Option<String>) -> bool {
        std::mem::replace(&mut self.lock().copy_trouble, trouble.clone()) != trouble
    }

    /// `me` counts only if it is in the view.
    pub(super) fn set_view(&self, me: Option<(Incarnation, &Arc<Lease>)>, view: &View) {
        let mut known = self.lock();
        let member = me.and_then(|(me, _)| view.member(me));
        known.me = me.filter(|_| member.is_some()).map(|(me, lease)| (me, lease.clone()));
        if let Some(member) = member {
            known.name.clone_from(&member.name);
            self.number.store(member.number, Ordering::Relaxed);
        }
        known.view.clone_from(view);
        known.statuses.retain(|node, _| view.member(*node).is_some());
        let members = Vec::from_iter(view.members.iter().map(|member| member.incarnation));
        self.exchange.set_members(member.map(|member| member.incarnation), &members);
    }

    pub(super) fn set_status_of(&self, node: Incarnation, status: Status, now: Millis) {
        self.lock().statuses.insert(node, (status, now));
    }
}
