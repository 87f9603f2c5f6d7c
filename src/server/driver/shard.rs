//! One shard's pass: it turns the sockets' events into the shard's inputs, and its actions into calls on the host.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::channels::Channels;
use super::commands::ShardCommand;
use super::host::{Clock, Faults, Logins, Sockets};
use super::relays::Relays;
use super::reply::Reply;
use crate::bridge::Bridges;
use crate::cluster::Roster;
use crate::mesh::Wake;
use crate::runtime::Next;
use crate::shard::{Action, Gate, ListenerId, Shard, Slot, TICK};
use crate::time::{Millis, NEVER, Time};

/// The rest wait, so that a burst of commands does not hold up the sockets.
const COMMANDS_PER_PASS: usize = 32;
/// A start or a reload waits no longer for the sessions of bridges, since the store may be unable to commit them.
const BRIDGES_PATIENCE: Millis = 5000;

/// A pass is [`Self::begin_pass`], a `handle_*` call for each event on a socket, and [`Self::end_pass`].
pub(crate) struct ShardDriver<Pending> {
    shard: Shard,
    index: usize,
    /// The logins being checked.
    logins: HashMap<Slot, Pending>,
    /// `None` without a cluster.
    relays: Option<Box<Relays>>,
    bridges: Bridges,
    /// Whoever has changed the bridges, and waits for their subscriptions until that time.
    bridges_awaited: Option<(Gate, Millis, Reply<()>)>,
    /// On the steady clock, as is `next_tick`.
    pass_began: Duration,
    /// The same in whole milliseconds.
    now: Millis,
    /// Both clocks, as read at the last tick. A pass works out the wall clock from it, to save a reading.
    last_tick: Time,
    next_tick: Duration,
    /// The longest that an event can have waited since the last tick.
    delay: Duration,
    /// The last pass left work behind, so all the time until this one was spent on it.
    behind: bool,
    stopping: bool,
}

impl<Pending> ShardDriver<Pending> {
    pub fn new(mut shard: Shard, now: Time) -> Self {
        Self {
            index: shard.mesh().me().index(),
            shard,
            logins: HashMap::new(),
            relays: None,
            bridges: Bridges::default(),
            bridges_awaited: None,
            pass_began: Duration::from_millis(now.steady),
            now: now.steady,
            last_tick: now,
            next_tick: Duration::from_millis(now.steady),
            delay: Duration::ZERO,
            behind: false,
            stopping: false,
        }
    }

    /// For a node that is no member of its cluster.
    pub fn refuse_everyone(&mut self) {
        self.shard.refuse_everyone();
    }

    /// For a member of a cluster. `waker` brings on a pass.
    pub fn join_cluster(&mut self, roster: Arc<Roster>, waker: Waker) {
        self.relays = Some(Box::new(Relays::new(roster, &mut self.shard, waker)));
    }

    /// `steady` is the time on the steady clock, as finely as the host has it.
    #[inline]
    pub fn begin_pass(&mut self, steady: Duration) {
        if self.behind {
            self.delay = self.delay.max(steady.saturating_sub(self.pass_began));
        }
        // Not `as_millis`, which works in 128 bits.
        (self.pass_began, self.now) = (steady, steady.as_secs() * 1000 + u64::from(steady.subsec_millis()));
        let wall = self.last_tick.wall + self.now.saturating_sub(self.last_tick.steady);
        self.shard.handle_time(Time { steady: self.now, wall });
        self.shard.handle_fine_time(steady);
    }

    /// Gives the socket back to be closed if it is not taken.
    pub fn handle_accept<H: Sockets>(
        &mut self,
        host: &mut H,
        listener: ListenerId,
        from: SocketAddr,
        socket: H::Socket,
    ) -> Option<H::Socket> {
        let Some(slot) = self.shard.handle_accept(listener, from) else { return Some(socket) };
        host.adopt(slot, socket);
        None
    }

    #[inline]
    pub fn handle_bytes(&mut self, slot: Slot, bytes: &[u8]) {
        self.shard.handle_bytes(slot, bytes);
    }

    #[inline]
    pub fn handle_sent(&mut self, slot: Slot, buffer: Vec<u8>) {
        self.shard.handle_sent(slot, buffer);
    }

    pub fn handle_ended(&mut self, slot: Slot, error: Option<ErrorKind>) {
        self.shard.handle_ended(slot, error);
    }

    /// Sends the socket on to its next shard, or gives it back to be closed if its connection has ended meanwhile.
    pub fn handle_detached<S>(&mut self, channels: &Channels<impl Wake, S>, slot: Slot, socket: S) -> Option<S> {
        let Some((to, handoff)) = self.shard.handle_detached(slot) else { return Some(socket) };
        channels.post(to.index(), ShardCommand::Handoff(socket, handoff));
        None
    }

    /// Takes in what other peers and threads have sent, lets the shard work, and sends out what comes of it.
    #[inline]
    pub fn end_pass<H>(&mut self, channels: &Channels<impl Wake, H::Socket>, host: &mut H) -> Next
    where
        H: Sockets + Logins<Pending = Pending> + Clock + Faults,
    {
        channels.links.receive(self.shard.mesh(), host);
        if channels.has_commands(self.index) {
            self.run_commands(channels, host);
        }
        if self.pass_began >= self.next_tick {
            self.tick(host);
        }
        if let Some(relays) = &mut self.relays {
            relays.work(&mut self.shard, self.now);
        }
        let mut next_due = if self.bridges.is_unused() {
            self.shard.work();
            NEVER
        } else {
            self.work_with_bridges(host)
        };
        if self.relays.is_none() {
            while let Some(action) = self.shard.poll_action() {
                self.act(host, action);
            }
        } else {
            next_due = next_due.min(self.act_with_relays(channels, host));
        }
        self.shard.handle_actions_taken(|| host.steady());
        channels.links.send(self.shard.mesh(), self.stopping, host);
        if self.stopping && !self.shard.has_connections() {
            return Next::Stop;
        }
        let next = if channels.links.has_incoming(self.shard.mesh()) { 0 } else { self.shard.next_pass() };
        let next = next.min(next_due);
        self.behind = next <= self.now;
        let until_tick = self.next_tick.saturating_sub(self.pass_began);
        Next::Wait(Duration::from_millis(next.saturating_sub(self.now)).min(until_tick))
    }

    /// Says when they need another pass.
    #[inline(never)]
    fn act_with_relays<H>(&mut self, channels: &Channels<impl Wake, H::Socket>, host: &mut H) -> Millis
    where
        H: Sockets + Logins<Pending = Pending>,
    {
        let mut relays = self.relays.take().expect("it is a node of a cluster");
        while let Some(action) = self.shard.poll_action() {
            if let Action::Close { slot, .. } = &action {
                self.logins.remove(slot);
            }
            if let Some(action) = relays.act(&mut self.shard, action) {
                self.act(host, action);
            }
        }
        for (shard, arrival) in relays.take_departures() {
            channels.post(shard, ShardCommand::Relayed(Box::new(arrival)));
        }
        let have_moved = self.shard.have_partitions_changed() && !self.stopping;
        if have_moved {
            self.bridges.follow_partitions(&mut self.shard);
        }
        self.relays.insert(relays).next_work().min(if have_moved { 0 } else { NEVER })
    }

    /// Says when they next need a pass.
    #[inline(never)]
    fn work_with_bridges(&mut self, host: &mut impl Sockets) -> Millis {
        self.bridges.receive(&mut self.shard);
        self.shard.work();
        self.bridges.send(&mut self.shard);
        while let Some((link, call)) = self.bridges.poll_call() {
            host.call_out(link, call);
        }
        let is_due = |(gate, until, _): &mut (Gate, Millis, _)| self.shard.is_open(*gate) || *until <= self.now;
        if let Some((.., reply)) = self.bridges_awaited.take_if(is_due) {
            reply.send(());
        }
        self.bridges.next_pass()
    }

    #[inline]
    pub fn has_housekeeping(&self) -> bool {
        self.shard.has_housekeeping()
    }

    /// Does one short slice of it, between two passes. A pass has to follow.
    pub fn do_housekeeping(&mut self) {
        self.shard.do_housekeeping();
    }

    /// Nothing that they do leaves the shard before [`Self::end_pass`], but for their answers.
    pub fn run_commands<H: Sockets + Faults>(&mut self, channels: &Channels<impl Wake, H::Socket>, host: &mut H) {
        for _ in 0..COMMANDS_PER_PASS {
            if host.delays_command() {
                return;
            }
            let Some(command) = channels.next_command(self.index) else { return };
            self.run(host, command);
        }
    }

    fn run<H: Sockets>(&mut self, host: &mut H, command: ShardCommand<H::Socket>) {
        let shard = &mut self.shard;
        match command {
            ShardCommand::Handoff(socket, handoff) => host.adopt(shard.handle_handoff(handoff), socket),
            ShardCommand::Relayed(arrival) => {
                self.relays.as_mut().expect("only a cluster relays").handle_arrival(shard, *arrival);
            }
            ShardCommand::Verdict(id, verdict) => {
                if shard.handle_verdict(id, verdict) {
                    self.logins.remove(&id.slot());
                }
            }
            ShardCommand::Link(link, event) => self.bridges.handle(shard, link, event),
            ShardCommand::BridgeFacts(reply) => reply.send(self.bridges.facts(shard)),
            ShardCommand::Ping(reply) => reply.send(()),
            ShardCommand::Figures(reply) => reply.send(shard.figures()),
            ShardCommand::ListClients { wanted, from, limit, reply } => {
                reply.send(shard.list_clients(&wanted, from, limit));
            }
            ShardCommand::Client { realm, client_id, reply } => reply.send(shard.client(realm, &client_id)),
            ShardCommand::Disconnects { client_id, reply } => reply.send(shard.disconnects(&client_id)),
            ShardCommand::Groups(selection, reply) => reply.send(shard.groups(&selection)),
            ShardCommand::DryRun(run, reply) => reply.send(shard.route_dry(&run)),
            ShardCommand::Survey { run, routed, from, reply } => reply.send(shard.survey(&run, &routed, from)),
            ShardCommand::Topics { wanted, from, limit, clear, reply } => {
                reply.send((shard.topics(&wanted, &from, limit, clear), shard.gate_now()));
            }
            ShardCommand::Level { wanted, from, limit, reply } => reply.send(shard.level(&wanted, &from, limit)),
            ShardCommand::Publish(realm, message, reply) => reply.send(shard.publish_for_operator(&realm, &message)),
            ShardCommand::TurnLiveView(interest, reply) => reply.send(shard.turn_live_view(interest)),
            ShardCommand::EndLiveView(interest) => shard.end_live_view(&interest),
            ShardCommand::IsOpen(gate, reply) => reply.send(shard.is_open(gate)),
            ShardCommand::Watch(watcher, is_watching) => shard.set_watching(watcher, is_watching),
            ShardCommand::PassTick(tick, reply) => reply.send(shard.pass_tick(tick)),
            ShardCommand::Subscribed(reply) => reply.send(shard.subscribed()),
            ShardCommand::FlushHistory(reply) => {
                shard.flush_history();
                reply.send(());
            }
            ShardCommand::Rehearse { settings, from, reply } => reply.send(shard.rehearse(&settings, from)),
            ShardCommand::Kick { realm, client_id, forget, reply } => reply.send(shard.kick(realm, &client_id, forget)),
            ShardCommand::Settings(settings, reply) => {
                shard.handle_settings(settings);
                reply.send(());
            }
            ShardCommand::Listen(listener, socket) => host.listen(listener, socket),
            ShardCommand::CloseListener(listener) => host.close_listener(listener),
            ShardCommand::Bridges(plans, reply) => {
                self.bridges.configure(shard, &plans);
                if self.bridges.is_empty() {
                    reply.send(());
                } else {
                    self.bridges_awaited = Some((shard.gate_now(), self.now + BRIDGES_PATIENCE, reply));
                }
            }
            ShardCommand::EndRealm(realm) => shard.handle_realm_end(realm),
            ShardCommand::ReviewSessions => shard.review_sessions(),
            ShardCommand::SetDrain(over, reply) => {
                shard.set_drain(over);
                reply.send(());
            }
            ShardCommand::LeftToDrain(reply) => reply.send(shard.left_to_drain()),
            ShardCommand::Drain => {
                host.stop_listening();
                shard.begin_shutdown();
            }
            ShardCommand::IsQuiet(reply) => reply.send(shard.is_quiet() && self.bridges.is_quiet()),
            ShardCommand::Stop => {
                self.stopping = true;
                self.bridges.stop(shard);
                shard.finish_shutdown();
            }
        }
    }

    fn tick(&mut self, host: &(impl Clock + Faults)) {
        let delay = std::mem::take(&mut self.delay).max(self.pass_began - self.next_tick);
        self.last_tick = host.now();
        // On the grid of the shard's timers, so that a deadline is not missed by nearly a tick.
        self.next_tick = Duration::from_millis((self.now / TICK + 1) * TICK);
        self.shard.handle_tick(host.scheduling_delay(delay));
    }

    #[inline]
    fn act(&mut self, host: &mut (impl Sockets + Logins<Pending = Pending>), action: Action) {
        match action {
            Action::Send { slot, bytes, splice } => host.send(slot, bytes, splice),
            Action::Read { slot, reading } => host.set_reading(slot, reading),
            Action::Close { slot, last } => {
                self.logins.remove(&slot);
                host.close(slot, last);
            }
            Action::Detach { slot } => host.detach(slot),
            Action::Verify { id, credentials } => {
                self.logins.insert(id.slot(), host.verify(id, self.shard.settings().rules.clone(), *credentials));
            }
        }
    }
}

/// For tests to look at the shard between passes.
#[cfg(test)]
impl<Pending> ShardDriver<Pending> {
    pub fn shard(&self) -> &Shard {
        &self.shard
    }

    pub fn bridge_facts(&self) -> Vec<crate::bridge::BridgeFacts> {
        self.bridges.facts(&self.shard)
    }

    pub fn shard_mut(&mut self) -> &mut Shard {
        &mut self.shard
    }

    pub fn mesh(&mut self) -> &crate::mesh::Mesh<crate::mesh::ShardMessage> {
        self.shard.mesh()
    }
}
