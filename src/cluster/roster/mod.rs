//! What this node knows of the cluster, and what it tells the others. The membership writes it, and any thread may ask.
//!
//! | Module | For |
//! | --- | --- |
//! | `partitions` | The partitions' threads |
//! | `report` | An operator |
//! | `watcher` | The gateway |

mod partitions;
mod report;
mod watcher;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

pub(crate) use self::report::{NodeFacts, NodeRole};
pub(crate) use self::watcher::{ViewChange, ViewWatcher};
use super::duties::{Duties, Seat};
use super::lease::Lease;
use super::link::{Exchange, Pipe, Service};
use super::records::{Incarnation, Status, View};
use crate::time::Millis;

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
    pub(super) fn cluster_id(&self) -> Option<u64> {
        Some(self.lock().view.cluster_id).filter(|&id| id != 0)
    }

    /// `None` while it is no member.
    pub fn seat(&self) -> Option<Seat> {
        self.lock().seat()
    }

    /// The host of the shared partition: the one node that changes the directory of realms and makes backups.
    pub fn shared_host(&self) -> Option<Incarnation> {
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

    /// The others learn of it with the next renewal.
    pub fn change_status<T>(&self, change: impl FnOnce(&mut Status) -> T) -> T {
        change(&mut self.lock().own)
    }

    pub fn status(&self) -> Status {
        let known = self.lock();
        Status { positions: known.duties.positions(), ..known.own.clone() }
    }

    /// Says whether it differs from the last, and so is worth logging.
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
        self.raise_revision(&known);
        if let Some(gateway) = &known.gateway {
            gateway.wake_by_ref();
        }
    }

    pub fn revision(&self) -> u64 {
        self.revision.load(Ordering::SeqCst)
    }

    /// It takes the lock's guard, since a thread that is about to wait would otherwise miss the change.
    fn raise_revision(&self, _: &MutexGuard<'_, Known>) {
        self.revision.fetch_add(1, Ordering::SeqCst);
        self.changed.notify_all();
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
}
