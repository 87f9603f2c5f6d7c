//! What this node knows of the cluster, and what it tells the others. Any thread may ask.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;

use serde::Serialize;

use super::duties::{Duties, Duty, Holding, Seat};
use super::lease::Lease;
use super::link::{Exchange, Pipe, Service};
use super::records::{Incarnation, Move, Placement, Status, View};
use crate::time::Millis;

/// Longer than the engine takes to replace one of its servers, which must not take every node out of service.
const CUT_OFF_AFTER: Millis = 10_000;

pub(crate) struct Roster {
    pub exchange: Arc<Exchange>,
    /// Its number as a member, or the last that it had.
    pub number: Arc<AtomicU8>,
    known: Mutex<Known>,
    /// It rises with each change of the view, under the lock.
    revision: AtomicU64,
    changed: Condvar,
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
    duties: Duties,
    /// This incarnation has learned what all nodes want, and has seen each partition served.
    is_ready: bool,
    gateway: Option<Waker>,
    /// By partition, why it has no copy, or cannot keep that up.
    copy_troubles: BTreeMap<u8, String>,
    engine_warnings: Vec<String>,
}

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

impl Roster {
    pub fn new(name: &str) -> Arc<Self> {
        let own = Status { release: env!("CARGO_PKG_VERSION").into(), ..Status::default() };
        let known = Known { name: name.into(), own, ..Known::default() };
        let (number, revision, changed) = Default::default();
        Arc::new(Self { exchange: Exchange::new(), number, known: Mutex::new(known), revision, changed })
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

    /// `None` while it is no member.
    pub fn seat(&self) -> Option<Seat> {
        self.lock().seat()
    }

    /// The one node that changes the directory of realms and makes backups.
    pub fn keeper(&self) -> Option<Incarnation> {
        *self.lock().duties.routes.last()?
    }

    /// By partition, the node that takes its clients.
    pub fn routes(&self) -> Vec<Option<Incarnation>> {
        self.lock().duties.routes.clone()
    }

    pub fn is_ready(&self) -> bool {
        self.lock().is_ready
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
            partitions: Vec::new(),
            standby_for: Vec::new(),
            silent_ms: None,
            differs_in: Vec::new(),
        };
        let mut nodes = Vec::new();
        for member in &known.view.members {
            let own = known.me.as_ref().filter(|(me, _)| *me == member.incarnation);
            let other =
                || known.statuses.get(&member.incarnation).map(|(status, at)| (status, now.saturating_sub(*at)));
            let (status, silent_ms) = own.map(|(_, lease)| (&known.own, lease.age(now))).or_else(other).unzip();
            let with = |role: fn(&Placement) -> Option<Incarnation>| {
                let all = (0..).zip(&known.view.partitions);
                all.filter(|(_, placement)| role(placement) == Some(member.incarnation)).map(|(at, _)| at).collect()
            };
            nodes.push(NodeFacts {
                incarnation: Some(member.incarnation),
                is_self: own.is_some(),
                release: status.map(|status| status.release.clone()),
                draining: status.is_some_and(|status| status.is_draining),
                connections: status.map(|status| status.connections),
                partitions: with(|placement| placement.owner),
                standby_for: with(|placement| placement.standby),
                silent_ms,
                differs_in: status.map_or_else(Vec::new, |status| status.digests.differences(&known.own.digests)),
                ..bare(&member.name, NodeRole::Member, Some(member.joined_at))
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
        let known = self.lock();
        Status { positions: known.duties.positions(), ..known.own.clone() }
    }

    /// Says whether that is news.
    pub(super) fn set_trouble(&self, trouble: Option<String>) -> bool {
        std::mem::replace(&mut self.lock().trouble, trouble.clone()) != trouble
    }

    /// `me` counts only if it is in the view.
    pub(super) fn set_view(&self, me: Option<(Incarnation, &Arc<Lease>)>, view: &View) {
        let mut known = self.lock();
        let member = me.and_then(|(me, _)| view.member(me));
        let me = me.filter(|_| member.is_some()).map(|(me, lease)| (me, lease.clone()));
        if std::mem::replace(&mut known.me, me).map(|(me, _)| me) != member.map(|member| member.incarnation) {
            (known.is_ready, known.duties.routes) = (false, Vec::new());
        }
        if let Some(member) = member {
            known.name.clone_from(&member.name);
            self.number.store(member.number, Ordering::Relaxed);
        }
        known.view.clone_from(view);
        known.statuses.retain(|node, _| view.member(*node).is_some());
        let members = Vec::from_iter(view.members.iter().map(|member| member.incarnation));
        self.exchange.set_members(member.map(|member| member.incarnation), &members);
        self.revision.fetch_add(1, Ordering::SeqCst);
        self.changed.notify_all();
        known.gateway.iter().for_each(Waker::wake_by_ref);
    }

    pub(super) fn set_status_of(&self, node: Incarnation, status: Status, now: Millis) {
        self.lock().statuses.insert(node, (status, now));
    }
}

impl Known {
    fn seat(&self) -> Option<Seat> {
        let (me, lease) = self.me.clone().filter(|(_, lease)| lease.why_over().is_none())?;
        Some(Seat { me, lease, key: self.view.key })
    }

    fn is(&self, me: Incarnation) -> bool {
        self.me.as_ref().is_some_and(|(known, _)| *known == me)
    }
}

/// For the gateway. What it says counts only while the node is the incarnation `me`.
impl Roster {
    pub fn revision(&self) -> u64 {
        self.revision.load(Ordering::SeqCst)
    }

    /// It is woken at each change of the view.
    pub fn set_gateway(&self, waker: Waker) {
        self.lock().gateway = Some(waker);
    }

    /// The members, and the partitions that it is to release.
    pub fn orders_for(&self, me: Incarnation) -> Option<(Vec<Incarnation>, Vec<u8>)> {
        let known = Some(self.lock()).filter(|known| known.is(me))?;
        let leaving =
            (0..).zip(&known.view.partitions).filter(|(_, it)| it.owner != Some(me) || it.moving == Move::Ready);
        Some((
            known.view.members.iter().map(|member| member.incarnation).collect(),
            leaving.map(|(at, _)| at).collect(),
        ))
    }

    pub fn set_routes(&self, me: Incarnation, routes: Vec<Option<Incarnation>>) {
        if let Some(mut known) = Some(self.lock()).filter(|known| known.is(me)) {
            known.duties.routes = routes;
        }
    }

    /// It has learned what all nodes want. Says whether each partition is served too.
    pub fn note_ready(&self, me: Incarnation) -> bool {
        let mut known = self.lock();
        known.is_ready |= known.is(me) && known.duties.routes.iter().all(Option::is_some);
        known.is_ready
    }
}

/// For those that keep the partitions, and move them.
impl Roster {
    pub fn take_duty(&self, partition: u8) -> Duty {
        let known = &mut *self.lock();
        let seat = known.seat();
        known.duties.take(partition, &known.view, seat.as_ref())
    }

    pub fn set_holding(&self, partition: u8, holding: Holding) {
        self.lock().duties.set(partition, holding);
    }

    pub(super) fn do_own_part(&self, view: &mut View, me: Incarnation) {
        let known = self.lock();
        view.members.iter_mut().filter(|it| it.incarnation == me).for_each(|it| it.is_draining = known.own.is_draining);
        known.duties.advance(view, me);
    }

    /// Whether it has a partition that a node which is not being drained could take.
    pub fn has_more_to_hand_over(&self) -> bool {
        let known = self.lock();
        known.seat().is_some_and(|seat| known.view.has_more_to_hand_over(seat.me))
    }

    /// Whether the partition's standby has got that far, or has no copy.
    pub fn has_standby_passed(&self, partition: u8, position: u64) -> bool {
        let has_passed = |&(its, theirs): &(u8, u64)| its != partition || theirs >= position;
        self.lock().statuses.values().flat_map(|(status, _)| &status.positions).all(has_passed)
    }

    pub(super) fn set_copy_trouble(&self, partition: u8, trouble: Option<String>) {
        let troubles = &mut self.lock().copy_troubles;
        troubles.remove(&partition);
        troubles.extend(trouble.map(|why| (partition, why)));
    }

    /// Returns early if the revision is no longer the one that was `seen`.
    pub(super) fn await_change(&self, seen: u64, longest: Duration) {
        drop(self.changed.wait_timeout_while(self.lock(), longest, |_| self.revision() == seen));
    }

    pub(super) fn wake_keepers(&self) {
        let _known = self.lock();
        self.revision.fetch_add(1, Ordering::SeqCst);
        self.changed.notify_all();
    }
}
