//! One life of a node's process, in place of `cluster::node` and `server::threads::server`.

mod stop;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::future::{LocalBoxFuture, select};
use rand::RngExt;

use self::stop::Stop;
use super::broker::{Broker, OwnedStore};
use super::engine::{Engine, Entries, Keys, LEASE};
use crate::cluster::{Candidate, Incarnation, LocalPartition, Membership, NextStep, PARTITION_RETRY, Registry, Roster};
use crate::mesh::Wake;
use crate::realm::ClusterKey;
use crate::runtime::Next;
use crate::server::driver::ShardCommand;
use crate::shard::Settings;
use crate::simulation::client::Client;
use crate::simulation::faults::Faults;
use crate::simulation::host::Alarm;
use crate::store::Disk;
use crate::time::{Millis, NEVER, Time};

const STOP_POLL: Millis = 10;

/// What a process is started with.
pub(super) struct Launch<'a> {
    pub node: usize,
    pub engine: &'a Engine,
    pub key: ClusterKey,
    pub shards: u16,
    pub settings: &'a Arc<Settings>,
    /// One for each partition.
    pub disks: &'a [Disk],
}

/// A thread that can be held up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Thread {
    /// A shard, or after those the gateway.
    Peer(usize),
    Partition(u8),
    Membership,
}

pub(super) struct Process {
    pub roster: Arc<Roster>,
    /// `None` while it is no member.
    pub broker: Option<Broker>,
    pub is_frozen: bool,
    /// Each with when it runs again.
    pub stalls: BTreeMap<Thread, Millis>,
    node: usize,
    engine: Engine,
    shards: u16,
    settings: Arc<Settings>,
    /// The engine's clock, less its own steady one.
    lag: Millis,
    partitions: Vec<PartitionThread>,
    /// Its alarm, like the carrier's, is on the engine's clock.
    member: Option<(LocalBoxFuture<'static, ()>, Alarm)>,
    is_leaving: Rc<Cell<bool>>,
    carrier: Alarm,
    /// With when that step is given up.
    stop: Option<(Stop, Millis)>,
}

struct PartitionThread {
    local: LocalPartition<Entries>,
    streams: (Entries, Entries),
    store: Option<OwnedStore>,
    alarm: Alarm,
    /// Of the roster, before its last step.
    revision: u64,
}

impl Process {
    pub fn start(Launch { node, engine, key, shards, settings, disks }: Launch<'_>, now: Time) -> Self {
        let (roster, alarm, is_leaving) = (Roster::new(&format!("node-{node}")), Alarm::default(), Rc::default());
        let thread = |(partition, disk): (u8, &Disk)| {
            let streams = engine.streams(node, partition);
            let local = LocalPartition::new(roster.clone(), partition, streams.clone(), (disk.volume(), false));
            PartitionThread { local, streams, store: None, alarm: Alarm::default(), revision: 0 }
        };
        let partitions = (0..).zip(disks).map(thread).collect();
        let wall_offset = now.wall - now.steady;
        let candidate = Candidate { name: roster.name(), may_rename: false, lease: LEASE, wall_offset, key };
        let keys = engine.registry(node, alarm.clone());
        let membership = Membership::new(keys.clone(), roster.clone(), candidate);
        let member = Box::pin(stay(membership, keys, (engine.clone(), node), Rc::clone(&is_leaving)));
        Self {
            roster,
            broker: None,
            is_frozen: false,
            stalls: BTreeMap::new(),
            node,
            engine: engine.clone(),
            shards,
            settings: settings.clone(),
            lag: now.steady - 1,
            partitions,
            member: Some((member, alarm)),
            is_leaving,
            carrier: Alarm::default(),
            stop: None,
        }
    }

    pub fn takes_clients(&self) -> bool {
        self.broker.is_some() && self.stop.is_none_or(|(step, _)| step == Stop::HandingOver)
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_some()
    }

    pub fn has_stopped(&self) -> bool {
        matches!(self.stop, Some((Stop::Done, _)))
    }

    pub fn stores(&mut self) -> impl Iterator<Item = &mut OwnedStore> {
        self.partitions.iter_mut().filter_map(|thread| thread.store.as_mut())
    }

    /// Gives each of its threads one chance to move. Says whether any had something to do.
    pub fn round(&mut self, now: Time, clients: &mut [Client], faults: &mut Faults) -> bool {
        if self.is_frozen {
            return false;
        }
        self.stalls.retain(|_, until| *until > now.steady);
        let own = Time { steady: now.steady - self.lag, ..now };
        let mut busy = self.run_membership(now.steady) | self.carry(now.steady, faults);
        self.follow_role((now.steady, own), clients, faults);
        if let Some(broker) = &mut self.broker {
            let standing = broker.seat.lease.standing(now.steady);
            busy |= broker.round((own, standing), clients, faults, |it| !self.stalls.contains_key(&Thread::Peer(it)));
        }
        // Their calls would block.
        if self.engine.state().answers(self.node) {
            for partition in 0..self.partitions.len() as u8 {
                busy |= self.run_partition(partition, own, clients, faults);
            }
        }
        busy | self.go_on_stopping(now.steady, clients)
    }

    /// On the engine's clock. What is due and has not run waits for something else, which has a timer of its own.
    pub fn next_timer(&self, now: Millis) -> Millis {
        if self.is_frozen {
            return NEVER;
        }
        let own = self.partitions.iter().map(|it| it.alarm.due_at()).chain(self.broker.iter().flat_map(Broker::alarms));
        let member = self.member.iter().map(|(_, alarm)| alarm.due_at());
        let links = [self.carrier.due_at(), self.engine.state().next_frame_at(self.node)];
        let all = own.map(|at| at.saturating_add(self.lag)).chain(member).chain(links);
        let all = all.chain(self.stalls.values().copied()).chain(self.stop.map(|_| now + STOP_POLL));
        all.filter(|&at| at > now).min().unwrap_or(NEVER)
    }

    fn run_membership(&mut self, now: Millis) -> bool {
        let may_run = !self.stalls.contains_key(&Thread::Membership);
        let Some((task, alarm)) = self.member.as_mut().filter(|(_, alarm)| may_run && alarm.due_at() <= now) else {
            return false;
        };
        alarm.clear();
        if task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            self.member = None;
        }
        true
    }

    fn carry(&mut self, now: Millis, faults: &mut Faults) -> bool {
        if self.carrier.due_at().min(self.engine.state().next_frame_at(self.node)) > now {
            return false;
        }
        if !faults.holds_up(self.node + 11) {
            let (mut engine, mut frames) = (self.engine.state(), Vec::new());
            while let Some((to, frame)) = engine.take_frame(self.node) {
                self.roster.exchange.handle_frame(to, &frame, now).expect("a frame can be read");
            }
            self.carrier.clear();
            self.carrier.set_at(self.roster.exchange.poll_frames(now, &self.carrier.waker(), &mut frames));
            for (to, frame) in frames {
                engine.send_frame(self.node, to, frame);
            }
        }
        true
    }

    fn follow_role(&mut self, (now, own): (Millis, Time), clients: &mut [Client], faults: &mut Faults) {
        if self.broker.as_ref().is_some_and(|broker| broker.seat.lease.is_over(now)) {
            self.halt(clients);
        }
        if self.broker.is_none()
            && self.stop.is_none()
            && let Some(seat) = self.roster.seat()
        {
            let broker = Broker::start((&self.roster, seat), self.shards, &self.settings, own, &mut faults.random);
            self.broker = Some(broker);
            self.set_draining(self.roster.status().is_draining);
        }
    }

    /// Ends its broker at once, with all its sockets.
    pub fn halt(&mut self, clients: &mut [Client]) {
        for client in self.broker.take().map(|broker| broker.clients).unwrap_or_default() {
            clients[client].socket.closed = true;
        }
        self.partitions.iter_mut().for_each(PartitionThread::close);
    }

    fn run_partition(&mut self, partition: u8, now: Time, clients: &mut [Client], faults: &mut Faults) -> bool {
        let (thread, revision) = (&mut self.partitions[usize::from(partition)], self.roster.revision());
        let is_due = thread.alarm.due_at() <= now.steady || (thread.store.is_none() && thread.revision != revision);
        if !is_due || self.stalls.contains_key(&Thread::Partition(partition)) {
            return false;
        }
        if faults.holds_up(usize::from(partition) + self.node + 5) {
            return true;
        }
        thread.alarm.clear();
        if let Some((store, broker)) = thread.store.as_mut().zip(self.broker.as_ref()) {
            match store.pass(&mut broker.lend(now, clients, faults), &mut thread.streams) {
                Next::Wait(wait) => thread.alarm.set(now, wait),
                Next::Stop => thread.close(),
            }
            return true;
        }
        thread.revision = revision;
        match thread
            .local
            .step(|seat| self.broker.as_mut().filter(|it| it.seat.me == seat.me && it.can_open(partition)))
        {
            Ok(NextStep::Wait(wait)) => thread.alarm.set(now, wait),
            Ok(NextStep::Own(broker, promotion, _)) => {
                thread.store = Some(broker.open(partition, *promotion, &thread.alarm, now));
                thread.alarm.wake();
            }
            Err(_) => thread.alarm.set(now, PARTITION_RETRY),
        }
        true
    }

    /// As `ctl drain`, and its undoing.
    pub fn set_draining(&mut self, is_draining: bool) {
        self.roster.change_status(|status| status.is_draining = is_draining);
        if let Some(broker) = &self.broker {
            broker.channels.ask_all(|reply| ShardCommand::SetDrain(is_draining.then_some(0), reply));
        }
    }
}

impl PartitionThread {
    fn close(&mut self) {
        if let Some(store) = self.store.take() {
            self.local.note_closed(&store.seat, Ok(())).expect("it has not failed");
            self.alarm.wake();
        }
    }
}

/// One incarnation after another, until it is to leave.
async fn stay(
    mut membership: Membership<Keys>,
    keys: Keys,
    (engine, node): (Engine, usize),
    is_leaving: Rc<Cell<bool>>,
) {
    let lives = async {
        loop {
            let me = Incarnation(engine.state().random.random_range(256..1 << 16) << 8 | node as u64);
            engine.state().listeners.insert(node, me);
            if membership.live(me).await.is_err() {
                keys.sleep(500).await;
            }
        }
    };
    select(pin!(lives), poll_fn(|_| if is_leaving.get() { Poll::Ready(()) } else { Poll::Pending })).await;
    engine.state().listeners.remove(&node);
    // The others evict it if this fails.
    let _ = membership.leave().await;
}
