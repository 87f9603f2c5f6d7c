//! Joins a shard's driver to the sockets of a runtime thread, and to the threads that check logins.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use socket2::SockRef;

use crate::auth::{Credentials, Pending, Rules};
use crate::bridge::{Call, LinkId};
use crate::cluster::{Lease, Standing, boot_clock};
use crate::mesh::LinkFaults;
use crate::message::Message;
use crate::runtime::{Event, Io, Next, Outgoing, Service, Waker};
use crate::server::driver::{Clock, Faults, Logins, ShardCommand, ShardDriver, Sockets};
use crate::server::hub::Hub;
use crate::shard::{ConnectionId, ListenerId, Shard, Slot};
use crate::time::Time;

/// What a client on a Unix socket counts as: one on this machine.
const UNIX_PEER: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

const DOUBT_POLL: Duration = Duration::from_millis(5);

pub(super) struct ShardThread {
    hub: Arc<Hub>,
    index: usize,
    driver: ShardDriver<Pending>,
    lease: Option<Arc<Lease>>,
    _guard: super::AbortOnPanic,
}

impl ShardThread {
    pub fn new(hub: Arc<Hub>, index: usize, shard: Shard, waker: Waker) -> Self {
        let mut driver = ShardDriver::new(shard, hub.now());
        match (&hub.cluster, &hub.lease) {
            (Some(roster), Some(_)) => driver.join_cluster(roster.clone(), Arc::new(waker).into()),
            (Some(_), None) => driver.refuse_everyone(),
            (None, _) => {}
        }
        Self { driver, lease: hub.lease.clone(), hub, index, _guard: super::AbortOnPanic }
    }

    /// Waits until this node is sure to be a member, and says whether it is. All that the pass has read came before
    /// that, so it may be answered.
    #[inline(never)]
    fn is_still_member(&mut self, io: &mut Io) -> bool {
        loop {
            match self.lease.as_ref().map_or(Standing::Sure, |lease| lease.standing(boot_clock())) {
                Standing::Sure => return true,
                Standing::Over => return false,
                Standing::InDoubt => {
                    self.driver.run_commands(&self.hub.channels, &mut Host { io, hub: &self.hub, index: self.index });
                    std::thread::sleep(DOUBT_POLL);
                }
            }
        }
    }
}

impl Service for ShardThread {
    #[inline]
    fn begin_pass(&mut self, now: Instant) {
        self.driver.begin_pass(self.hub.clock.uptime_at(now));
    }

    #[inline]
    fn handle(&mut self, io: &mut Io, event: Event<'_>) {
        match event {
            Event::Received { slot, bytes } => self.driver.handle_bytes(Slot(slot), bytes),
            Event::Sent { slot, buffer } => self.driver.handle_sent(Slot(slot), buffer),
            Event::Ended { slot, error } => self.driver.handle_ended(Slot(slot), error.map(|error| error.kind())),
            Event::Accepted { listener, socket } => {
                // It has no address only if it has already been reset.
                if let Ok(address) = SockRef::from(&socket).peer_addr() {
                    let mut host = Host { io, hub: &self.hub, index: self.index };
                    let (listener, address) = (ListenerId(listener as u32), address.as_socket().unwrap_or(UNIX_PEER));
                    drop(self.driver.handle_accept(&mut host, listener, address, socket));
                }
            }
            Event::Detached { slot, socket } => {
                drop(self.driver.handle_detached(&self.hub.channels, Slot(slot), socket))
            }
            Event::Connected { .. } => {}
        }
    }

    #[inline]
    fn end_pass(&mut self, io: &mut Io) -> Next {
        if self.lease.is_some() && !self.is_still_member(io) {
            return Next::Stop;
        }
        self.driver.end_pass(&self.hub.channels, &mut Host { io, hub: &self.hub, index: self.index })
    }

    #[inline]
    fn has_commands(&self) -> bool {
        self.hub.channels.has_commands(self.index)
    }

    #[inline]
    fn has_housekeeping(&self) -> bool {
        self.driver.has_housekeeping()
    }

    fn do_housekeeping(&mut self) {
        self.driver.do_housekeeping();
    }
}

/// What the thread lends to its driver for one call.
struct Host<'a> {
    io: &'a mut Io,
    hub: &'a Arc<Hub>,
    index: usize,
}

impl Sockets for Host<'_> {
    type Socket = OwnedFd;

    fn adopt(&mut self, slot: Slot, socket: OwnedFd) {
        self.io.adopt(slot.0, socket);
    }

    #[inline]
    fn send(&mut self, slot: Slot, bytes: Vec<u8>, splice: Option<(usize, Message)>) {
        self.io.send(slot.0, Outgoing { bytes, splice: splice.map(|(at, message)| (at, Box::new(message) as _)) });
    }

    fn set_reading(&mut self, slot: Slot, reading: bool) {
        self.io.set_reading(slot.0, reading);
    }

    fn close(&mut self, slot: Slot, last: Vec<u8>) {
        self.io.close(slot.0, last);
    }

    fn detach(&mut self, slot: Slot) {
        self.io.detach(slot.0);
    }

    fn listen(&mut self, listener: ListenerId, socket: OwnedFd) {
        self.io.listen(listener.0 as usize, socket);
    }

    fn close_listener(&mut self, listener: ListenerId) {
        self.io.close_listener(listener.0 as usize);
    }

    fn stop_listening(&mut self) {
        self.io.stop_listening();
    }

    fn call_out(&mut self, link: LinkId, call: Call) {
        // It fails only once the Tokio thread has gone, at the very end.
        let _ = self.hub.calls.send((self.index, link, call));
    }
}

impl Logins for Host<'_> {
    type Pending = Pending;

    fn verify(&mut self, id: ConnectionId, rules: Arc<Rules>, credentials: Credentials) -> Pending {
        // Weak, because the hub owns the verifier's queue.
        let (hub, index) = (Arc::downgrade(self.hub), self.index);
        self.hub.verifier.submit(rules, credentials, move |verdict| {
            if let Some(hub) = hub.upgrade() {
                hub.channels.post(index, ShardCommand::Verdict(id, verdict));
            }
        })
    }
}

impl Clock for Host<'_> {
    fn now(&self) -> Time {
        self.hub.now()
    }

    fn steady(&self) -> Duration {
        self.hub.clock.uptime_at(Instant::now())
    }
}

impl LinkFaults for Host<'_> {}

impl Faults for Host<'_> {}
