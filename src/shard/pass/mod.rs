//! The shard itself, which puts its parts in order.
//!
//! Its host runs it in passes. A pass gives it the time and whatever has happened (`handle_*`), lets it
//! [`Shard::work`], and then pulls what is to be done from [`Shard::poll_action`] and from its mesh.

mod close;
mod connect;
mod drain;
mod events;
mod housekeeping;
#[cfg(test)]
mod invariants;
mod local;
mod mesh;
mod node;
mod observe;
mod operator;
mod packets;
mod publish;
mod relay;
mod shutdown;
mod subscribe;

pub(crate) use local::LocalClient;

use super::admission::{Admission, Takeovers};
use super::connection::input;
use super::connection::{Action, Connections, PacketHandler, Turn};
use super::context::{Context, DisconnectReason, Outlet, SessionId, Settings, SharedCounters, Slot};
use super::deliver::{Courier, Queues};
use super::publish::{Checker, Publisher, RestoredWills, RetainedMessages, SysFigures};
use super::session::{DisconnectHistory, Sessions};
use crate::mesh::store::Recovered;
use crate::mesh::{Mesh, PeerId, ShardMessage, Topology};
use crate::routing::Router;
use crate::time::{Millis, Time};
use drain::Drain;
use housekeeping::Housekeeping;
use std::io;
use std::sync::Arc;
use std::time::Duration;

pub(crate) struct Shard {
    cx: Context,
    connections: Connections,
    sessions: Sessions,
    history: DisconnectHistory,
    router: Router,
    queues: Queues,
    checker: Checker,
    retained: RetainedMessages,
    restored_wills: RestoredWills,
    sys: SysFigures,
    admission: Admission,
    takeovers: Takeovers,
    housekeeping: Housekeeping,
    drain: Option<Drain>,
    /// [`Context::spent`] as this pass began.
    spent_before_pass: u64,
    /// A session without a socket has used up its turn in this pass, and has more to look at.
    local_is_behind: bool,
    /// Working space for a PUBLISH's properties without its Topic Alias.
    properties: Vec<u8>,
}

impl Shard {
    /// `seed` has to be secret, since assigned client ids come from it.
    pub(crate) fn new(
        me: PeerId,
        topology: Topology,
        settings: Arc<Settings>,
        shared: Arc<SharedCounters>,
        seed: [u8; 32],
        now: Time,
    ) -> Self {
        let cx = Context::new(Mesh::new(me, topology), settings, shared, seed, now);
        Self {
            connections: Connections::default(),
            sessions: Sessions::default(),
            history: DisconnectHistory::default(),
            router: Router::of(cx.mesh.topology()),
            queues: Queues::new(&cx),
            checker: Checker::default(),
            retained: RetainedMessages::default(),
            restored_wills: RestoredWills::default(),
            sys: SysFigures::new(now.steady),
            admission: Admission::new(&cx),
            takeovers: Takeovers::default(),
            housekeeping: Housekeeping::default(),
            drain: None,
            spent_before_pass: 0,
            local_is_behind: false,
            properties: Vec::new(),
            cx,
        }
    }

    /// Takes what the store found and has its home here, before any client connects.
    pub(crate) fn restore(&mut self, recovered: &Recovered) {
        self.retained.restore(&self.cx, &recovered.retained);
        let is_here = |cx: &Context, realm, client_id| cx.home_of(cx.client_key(realm, client_id)) == cx.mesh.me();
        for session in &recovered.sessions {
            if is_here(&self.cx, session.realm.id, &session.client_id) {
                self.sessions.restore(&mut self.cx, session);
            }
        }
        for will in recovered.wills.iter().filter(|will| is_here(&self.cx, will.realm.id, &will.client_id)) {
            self.restored_wills.restore(&self.cx, will);
        }
    }

    pub(crate) fn mesh(&mut self) -> &mut Mesh<ShardMessage> {
        &mut self.cx.mesh
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.cx.settings
    }

    /// Begins a pass.
    #[inline]
    pub(crate) fn handle_time(&mut self, now: Time) {
        (self.cx.now, self.spent_before_pass) = (now, self.cx.spent);
        self.local_is_behind = false;
        self.cx.observer.handle_time(now);
        self.connections.begin_pass();
    }

    /// The same moment on the steady clock, as finely as the host has it.
    #[inline]
    pub(crate) fn handle_fine_time(&mut self, steady: Duration) {
        self.cx.sampler.pass_began = steady;
    }

    /// The host has taken the actions of this pass. It is asked for the time only if a sampled message was among them.
    #[inline]
    pub(crate) fn handle_actions_taken(&mut self, steady: impl FnOnce() -> Duration) {
        self.cx.mesh.park_if_due();
        if self.cx.sampler.has_written() {
            self.cx.sampler.note_sent(steady(), &mut self.cx.counters.latency);
        }
    }

    #[inline]
    pub(crate) fn handle_bytes(&mut self, slot: Slot, bytes: &[u8]) {
        input::handle_bytes(self, slot, bytes);
    }

    /// The peer will send no more.
    pub(crate) fn handle_ended(&mut self, slot: Slot, error: Option<io::ErrorKind>) {
        input::handle_ended(self, slot, error);
    }

    #[inline]
    pub(crate) fn handle_sent(&mut self, slot: Slot, buffer: Vec<u8>) {
        self.connections.handle_sent(slot, buffer, |id| self.sessions[id].has_backlog());
    }

    /// Does a bounded amount of what the pass's events have made possible.
    pub(crate) fn work(&mut self) {
        self.read_mesh();
        while let Some(old) = self.takeovers.poll_unanswered(self.cx.now.steady) {
            self.close(old.slot(), DisconnectReason::NodeLost);
        }
        while let Some((id, key)) = self.takeovers.poll_due() {
            if let Some(slot) = self.connections.locate(id) {
                self.admit(slot, key);
            }
        }
        if input::resume(self) {
            self.read_mesh();
        }
        self.takeovers.end_pass();
        self.disconnect_overflowing();
        let work = self.cx.spent - self.spent_before_pass;
        self.courier().tend(work as usize);
        self.disconnect_overflowing();
    }

    /// The next thing for the host to do in this pass.
    #[inline]
    pub(crate) fn poll_action(&mut self) -> Option<Action> {
        loop {
            let (slot, session) = match self.connections.next_turn(&mut self.cx) {
                None => return self.admission.poll_verification(&self.cx, &self.connections),
                Some(Turn::Act(action)) => return Some(action),
                Some(Turn::Write(slot, session)) => (slot, session),
            };
            let behind = session.filter(|&id| self.sessions[id].has_backlog());
            let unfinished = behind.is_some_and(|id| self.pump(Outlet::Socket(slot), id));
            if self.cx.observer.sees_packets() {
                self.observe_output(slot);
            }
            if let Some(send) = self.connections.take_send(&mut self.cx, slot, unfinished) {
                return Some(send);
            }
        }
    }

    /// When the next pass is needed if nothing happens first, the tick aside. 0 means now.
    pub(crate) fn next_pass(&self) -> Millis {
        let busy = self.cx.mesh.has_message()
            || self.router.groups.have_ended()
            || self.queues.has_work(self.cx.now.steady)
            || self.local_is_behind
            || self.cx.mesh.has_unparked()
            || self.connections.has_relaying()
            || !self.takeovers.is_empty()
            || self.admission.has_verifications();
        if busy {
            0
        } else {
            self.connections.next_work(&self.cx).min(self.queues.next_recall()).min(self.takeovers.next_deadline())
        }
    }

    fn pump(&mut self, outlet: Outlet, id: SessionId) -> bool {
        let Publisher { mut courier, retained, .. } = self.publisher();
        courier.pump(outlet, id, retained.replica())
    }

    #[inline(always)]
    fn courier(&mut self) -> Courier<'_> {
        self.publisher().courier
    }

    #[inline(always)]
    fn publisher(&mut self) -> Publisher<'_> {
        self.publishers().0
    }

    /// With the parts that publish of their own accord.
    #[inline(always)]
    fn publishers(&mut self) -> (Publisher<'_>, &mut SysFigures, &mut RestoredWills) {
        let Self { cx, connections, sessions, router, queues, checker, retained, sys, restored_wills, .. } = self;
        (
            Publisher { courier: Courier { cx, connections, sessions, router, queues }, checker, retained },
            sys,
            restored_wills,
        )
    }
}
