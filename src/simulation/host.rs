//! Hosts the broker's drivers in place of its threads and the kernel: simulated sockets, wakers and login checks.

use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use super::client::Client;
use super::faults::Faults;
use super::marks::{Mark, Marks};
use super::socket::Socket;
use crate::auth::{Credentials, Rules};
use crate::bridge::{BridgeFacts, Call, LinkId};
use crate::cluster::Roster;
use crate::mesh::{Batch, GroupMessage, LinkFaults, Mesh, PeerId, Role, Settlement, ShardMessage, Wake};
use crate::message::Message;
use crate::realm::Realms;
use crate::runtime::Next;
use crate::server::driver::{self, Clock, Logins, ShardCommand, ShardDriver, Sockets, StoreDriver};
use crate::shard::{ConnectionId, ListenerId, Shard, Slot};
use crate::store::Store;
use crate::time::{Millis, NEVER, Time};

/// A socket is the number of its client.
pub(super) type Channels = driver::Channels<Alarm, usize>;

/// When a peer next gets a pass if nothing happens on its sockets. A wake-up that the broker forgets is missed here too.
#[derive(Clone, Default)]
pub(super) struct Alarm(Arc<AtomicU64>);

impl Alarm {
    pub fn due_at(&self) -> Millis {
        self.0.load(Relaxed)
    }

    pub fn waker(&self) -> Waker {
        Arc::new(self.clone()).into()
    }

    pub fn clear(&self) {
        self.0.store(NEVER, Relaxed);
    }

    /// A wake-up that came during the pass still counts.
    pub fn set(&self, now: Time, wait: Duration) {
        self.set_at(now.steady.saturating_add(wait.as_millis() as Millis));
    }

    pub fn set_at(&self, time: Millis) {
        self.0.fetch_min(time, Relaxed);
    }
}

impl Wake for Alarm {
    fn wake(&self) {
        self.set_at(0);
    }
}

impl std::task::Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.set_at(0);
    }
}

/// What all peers see in one round.
pub(super) struct Round<'a> {
    pub now: Time,
    pub peers: usize,
    pub channels: &'a Channels,
    pub clients: &'a mut [Client],
    pub faults: &'a mut Faults,
}

/// A shard's thread.
pub(super) struct ShardThread {
    /// The scheduling delay that the shard is told of.
    pub delay: Duration,
    pub alarm: Alarm,
    pub stopped: bool,
    index: usize,
    driver: ShardDriver<Rc<()>>,
    io: ThreadIo,
}

#[derive(Default)]
struct ThreadIo {
    /// The connections that wait to be accepted.
    backlog: VecDeque<usize>,
    sockets: BTreeMap<Slot, usize>,
    logins: VecDeque<Login>,
    calls: VecDeque<(LinkId, Call)>,
}

struct Login {
    id: ConnectionId,
    rules: Arc<Rules>,
    credentials: Credentials,
    /// Dead once the driver no longer waits for the verdict.
    awaited: Weak<()>,
}

impl ShardThread {
    pub fn new(index: usize, shard: Shard, alarm: Alarm, now: Time) -> Self {
        let driver = ShardDriver::new(shard, now);
        Self { delay: Duration::ZERO, alarm, stopped: false, index, driver, io: ThreadIo::default() }
    }

    pub fn join_cluster(&mut self, roster: Arc<Roster>) {
        self.driver.join_cluster(roster, self.alarm.waker());
    }

    pub fn shard(&self) -> &Shard {
        self.driver.shard()
    }

    /// For a client inside the process, whose calls bring on a pass.
    pub fn shard_mut(&mut self) -> &mut Shard {
        self.alarm.wake();
        self.driver.shard_mut()
    }

    pub fn bridge_facts(&self) -> Vec<BridgeFacts> {
        self.driver.bridge_facts()
    }

    /// What its bridges and webhooks have asked for.
    pub fn next_call(&mut self) -> Option<(LinkId, Call)> {
        self.io.calls.pop_front()
    }

    pub fn connect(&mut self, client: usize) {
        self.io.backlog.push_back(client);
    }

    pub fn has_client(&self, client: usize) -> bool {
        self.io.sockets.values().any(|&it| it == client)
    }

    pub fn is_due(&self, round: &Round<'_>) -> bool {
        !self.stopped
            && (self.alarm.due_at() <= round.now.steady
                || round.channels.has_commands(self.index)
                || self.driver.has_housekeeping()
                || !self.io.backlog.is_empty()
                || self.io.sockets.values().any(|&client| round.clients[client].socket.has_event()))
    }

    pub fn pass(&mut self, round: &mut Round<'_>) {
        let (channels, driver) = (round.channels, &mut self.driver);
        let mut host = Host { round, io: &mut self.io, delay: self.delay };
        self.alarm.clear();
        driver.begin_pass(Duration::from_millis(host.now().steady));
        host.report_events(driver);
        match driver.end_pass(channels, &mut host) {
            Next::Wait(wait) => self.alarm.set(round.now, wait),
            Next::Stop => self.stopped = true,
        }
        self.check_after_pass(&mut round.faults.marks);
        if !self.stopped && self.driver.has_housekeeping() && !round.faults.holds_up(self.index + 1) {
            self.driver.do_housekeeping();
            self.alarm.wake();
        }
    }

    /// Runs after every pass of every shard.
    fn check_after_pass(&mut self, marks: &mut Marks) {
        self.driver.shard().check_invariants();
        mark_links(self.driver.mesh(), marks);
    }

    /// Stands in for the verifier's threads. Says whether they had work.
    pub fn check_logins(&mut self, realms: &Realms, round: &mut Round<'_>) -> bool {
        let (logins, had_work) = (self.io.logins.len(), !self.io.logins.is_empty());
        while let Some(login) = self.io.logins.pop_front_if(|_| !round.faults.holds_up(logins + 5)) {
            // The verdict is posted all the same, as when a client leaves while its password is being hashed.
            round.faults.marks.note(Mark::ClosedBeforeVerdict, login.awaited.strong_count() == 0);
            let verdict = login.rules.verify(&login.credentials, realms, round.now.wall);
            round.channels.post(self.index, ShardCommand::Verdict(login.id, verdict));
        }
        had_work
    }
}

/// The store's thread.
pub(super) struct StoreThread {
    pub alarm: Alarm,
    driver: StoreDriver,
}

impl StoreThread {
    pub fn new(store: Store, alarm: Alarm) -> Self {
        Self { alarm, driver: StoreDriver::new(store) }
    }

    pub fn store(&self) -> &Store {
        self.driver.store()
    }

    /// Says whether it goes on.
    pub fn pass(&mut self, round: &mut Round<'_>) -> bool {
        self.alarm.clear();
        let Next::Wait(wait) = self.driver.pass(round.channels, round) else { return false };
        self.alarm.set(round.now, wait);
        mark_links(self.driver.mesh(), &mut round.faults.marks);
        true
    }

    pub fn close(self, round: &mut Round<'_>) {
        self.driver.close(round.channels, round).expect("the store closes");
    }
}

/// After a pass, what is still to be sent has found no room, and what is unread but not due waits for a ticket.
fn mark_links(mesh: &Mesh<impl Role>, marks: &mut Marks) {
    for peer in mesh.topology().peers().filter(|&peer| peer != mesh.me()) {
        marks.note(Mark::LinkFull, mesh.has_outgoing(peer));
        marks.note(Mark::LinkCongested, mesh.is_congested(peer));
        marks.note(Mark::MessageWaitedForTicket, !mesh.wants_batch(peer) && !mesh.has_message());
    }
}

impl Clock for Round<'_> {
    fn now(&self) -> Time {
        self.now
    }
}

impl LinkFaults for Round<'_> {
    fn delays_batch(&mut self, from: PeerId, to: PeerId) -> bool {
        let link = to.index() * self.peers + from.index();
        self.faults.stuck >> link & 1 == 1 || self.faults.holds_up(link + 7)
    }

    fn observe(&mut self, batch: &Batch) {
        let marks = &mut self.faults.marks;
        for message in batch.shard_messages() {
            marks.note(Mark::DealtFromBacklog, matches!(message, ShardMessage::Deal(_)));
            let is_returned = matches!(message, ShardMessage::Group(GroupMessage::Settle(_, Settlement::Returned)));
            marks.note(Mark::LeaseReturned, is_returned);
            marks.note(Mark::QueueRoomReserved, matches!(message, ShardMessage::Reserved(_)));
            marks.note(Mark::PlacementReleased, matches!(message, ShardMessage::Unforward { .. }));
        }
    }
}

/// What a thread lends to its driver for one pass.
struct Host<'a, 'r> {
    round: &'a mut Round<'r>,
    io: &'a mut ThreadIo,
    delay: Duration,
}

impl Host<'_, '_> {
    fn report_events(&mut self, driver: &mut ShardDriver<Rc<()>>) {
        let Round { channels, clients, faults, .. } = self.round;
        self.io.sockets.retain(|&slot, &mut client| {
            let socket = &mut clients[client].socket;
            if !socket.has_event() || faults.holds_up(3 * client) {
                return true;
            }
            if let Some(buffer) = socket.send(faults.fragment()) {
                driver.handle_sent(slot, buffer);
            }
            // A pass can bring several buffers from one socket.
            for _ in 0..12 {
                if socket.can_receive() {
                    driver.handle_bytes(slot, &socket.receive(faults.fragment()));
                }
                if faults.fragment() != usize::MAX {
                    break;
                }
            }
            if socket.can_end() {
                socket.end_reported = true;
                driver.handle_ended(slot, socket.broken.then_some(ErrorKind::ConnectionReset));
            }
            if !socket.can_detach() {
                return true;
            }
            (socket.detaching, socket.paused, socket.end_reported) = (false, false, false);
            socket.moves += 1;
            faults.marks.note(Mark::MovedHome, true);
            faults.marks.note(Mark::PlacedElsewhere, socket.moves == 2);
            if driver.handle_detached(channels, slot, client).is_some() {
                socket.close(&[]);
            }
            false
        });
        while let Some(client) = self.io.backlog.pop_front_if(|client| !self.round.faults.holds_up(3 * *client + 2)) {
            let address = ([10, 0, 0, self.round.clients[client].connect.host], client as u16).into();
            let listener = ListenerId(self.round.clients[client].connect.listener);
            if driver.handle_accept(self, listener, address, client).is_some() {
                self.round.clients[client].socket.close(&[]);
            }
        }
    }

    fn socket(&mut self, slot: Slot) -> &mut Socket {
        &mut self.round.clients[self.io.sockets[&slot]].socket
    }
}

impl Sockets for Host<'_, '_> {
    type Socket = usize;

    fn adopt(&mut self, slot: Slot, client: usize) {
        assert_eq!(self.io.sockets.insert(slot, client), None, "{slot:?} is in use");
    }

    fn send(&mut self, slot: Slot, mut bytes: Vec<u8>, splice: Option<(usize, Message)>) {
        if let Some((at, message)) = splice {
            self.round.faults.marks.note(Mark::PayloadSpliced, true);
            bytes = [&bytes[..at], message.payload(), &bytes[at..]].concat();
        }
        let socket = self.socket(slot);
        assert!(socket.sending.replace((bytes, 0)).is_none() && !socket.detaching, "{slot:?} cannot send");
    }

    fn set_reading(&mut self, slot: Slot, reading: bool) {
        self.round.faults.marks.note(Mark::ReadingPaused, !reading);
        self.socket(slot).paused = !reading;
    }

    fn close(&mut self, slot: Slot, last: Vec<u8>) {
        self.socket(slot).close(&last);
        self.io.sockets.remove(&slot);
    }

    fn detach(&mut self, slot: Slot) {
        self.socket(slot).detaching = true;
    }

    fn call_out(&mut self, link: LinkId, call: Call) {
        self.io.calls.push_back((link, call));
    }

    fn stop_listening(&mut self) {
        for client in self.io.backlog.drain(..) {
            self.round.clients[client].socket.close(&[]);
        }
    }
}

impl Logins for Host<'_, '_> {
    type Pending = Rc<()>;

    fn verify(&mut self, id: ConnectionId, rules: Arc<Rules>, credentials: Credentials) -> Rc<()> {
        let pending = Rc::new(());
        self.io.logins.push_back(Login { id, rules, credentials, awaited: Rc::downgrade(&pending) });
        pending
    }
}

impl Clock for Host<'_, '_> {
    fn now(&self) -> Time {
        self.round.now
    }
}

impl LinkFaults for Host<'_, '_> {
    fn delays_batch(&mut self, from: PeerId, to: PeerId) -> bool {
        self.round.delays_batch(from, to)
    }

    fn observe(&mut self, batch: &Batch) {
        self.round.observe(batch);
    }
}

impl driver::Faults for Host<'_, '_> {
    fn delays_command(&mut self) -> bool {
        self.round.faults.holds_up(self.io.sockets.len() + 5)
    }

    /// Virtual time leaps, so what the driver measures means nothing.
    fn scheduling_delay(&self, _measured: Duration) -> Duration {
        self.delay
    }
}
