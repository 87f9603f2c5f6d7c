//! A shard's connections: their bytes, and when to read and write them. Of a session they know only its number.
//!
//! The files here share the private state of [`Connections`] and [`Connection`], and are one idea.

mod encode;
mod explanation;
mod greeting;
pub(super) mod input;
mod input_buffer;
mod lead;
mod local;
mod meter;
mod mount;
mod output;
mod relay;
mod replies;
mod state;
mod waiting;

use super::context::{ConnectionId, LocalId, Outlet, Slot};
use crate::mesh::PeerId;
pub(crate) use explanation::Explanation;
pub(crate) use greeting::{Welcome, asked_expiry};
pub(crate) use input::{PacketHandler, Stop};
use local::LocalConnection;
pub(crate) use local::LocalEvent;
pub(crate) use meter::Pause;
use output::Outbox;
pub(crate) use output::{Action, Turn};
pub(crate) use relay::RelayRequest;
use slab::Slab;
pub(crate) use state::Connection;
use state::Phase;
use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};
pub(crate) use waiting::Hold;
use waiting::Waiting;

#[derive(Default)]
pub(crate) struct Connections {
    sockets: Slab<Connection>,
    locals: BTreeMap<LocalId, LocalConnection>,
    /// How many of both there have been, and how many have a session now.
    made: u32,
    connected: u64,
    /// Counts passes.
    pass: u32,
    waiting: Waiting,
    outbox: Outbox,
    /// Those whose replies wait for the store or for the other shards.
    gated: Vec<ConnectionId>,
    /// Those that are relayed to another node, and have input or room for output.
    relaying: VecDeque<ConnectionId>,
    /// The bytes that have been passed on from those, and to them.
    pub relayed_bytes: (u64, u64),
    /// Working space: decrypted input, and properties or replies on their way out.
    plain: Vec<u8>,
    scratch: Vec<u8>,
}

impl Connections {
    #[inline]
    pub fn begin_pass(&mut self) {
        self.pass = self.pass.wrapping_add(1);
        self.waiting.begin_pass();
        self.outbox.begin_pass();
    }

    /// Sockets, those that have not logged in included.
    pub fn len(&self) -> usize {
        self.sockets.len()
    }

    pub fn connected(&self) -> u64 {
        self.connected
    }

    pub fn get(&self, slot: Slot) -> Option<&Connection> {
        self.sockets.get(slot.0 as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Connection> {
        self.sockets.iter().map(|(_, connection)| connection)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.sockets.iter_mut().map(|(_, connection)| connection)
    }

    /// Its slot, unless it has closed or left.
    pub fn locate(&self, id: ConnectionId) -> Option<Slot> {
        self.get(id.slot()).filter(|connection| connection.id == id && !connection.is_closed()).map(|_| id.slot())
    }

    /// The socket behind an outlet, if it has one.
    #[inline]
    pub fn socket(&self, outlet: Option<Outlet>) -> Option<&Connection> {
        if let Some(Outlet::Socket(slot)) = outlet { Some(&self[slot]) } else { None }
    }

    /// A client in this process has the unspecified address.
    pub fn address(&self, outlet: Outlet) -> SocketAddr {
        self.socket(Some(outlet)).map_or(([0, 0, 0, 0], 0).into(), |connection| connection.address())
    }

    /// The name of the listener that it came in by.
    pub fn listener_name(&self, outlet: Outlet) -> Option<&str> {
        self.socket(Some(outlet)).map(|connection| &*connection.listener.name)
    }

    /// Takes in a socket that is new, or that comes from another shard.
    pub fn insert(&mut self, connection: Connection) -> Slot {
        let slot = Slot(self.sockets.vacant_key() as u32);
        self.made = self.made.wrapping_add(1);
        let (id, phase) = (ConnectionId::new(slot, self.made), Phase::Opening);
        self.sockets.insert(Connection { id, phase, reading: true, sending: false, dirty: false, ..connection });
        slot
    }

    /// Has the host let go of a socket that has not got its session yet, to take it to another shard.
    pub fn send_away(&mut self, slot: Slot, to: PeerId) {
        let connection = &mut self.sockets[slot.0 as usize];
        debug_assert!(matches!(connection.phase, Phase::Opening));
        connection.phase = Phase::Leaving { to, told: false };
        self.outbox.mark(connection);
    }

    /// The host has let go of it. `None` if it has closed meanwhile.
    pub fn take_leaving(&mut self, slot: Slot) -> Option<(PeerId, Connection)> {
        let connection = self.sockets.remove(slot.0 as usize);
        if let Phase::Leaving { to, .. } = connection.phase { Some((to, connection)) } else { None }
    }

    /// Has a connection looked at in this pass, because its session has something for it.
    #[inline]
    pub fn wake(&mut self, outlet: Outlet) {
        if let Outlet::Socket(slot) = outlet {
            self.outbox.mark(&mut self.sockets[slot.0 as usize]);
        }
    }

    /// The client's Receive Maximum.
    #[inline]
    pub fn send_maximum(&self, outlet: Outlet) -> u16 {
        match outlet {
            Outlet::Socket(slot) => self[slot].negotiated.send_maximum,
            Outlet::Local(id) => self.locals[&id].receive_maximum,
        }
    }

    /// Whether a reply waits that deliveries may not pass.
    #[inline]
    pub fn is_blocked(&self, outlet: Outlet) -> bool {
        match outlet {
            Outlet::Socket(slot) => self[slot].is_blocked(),
            Outlet::Local(id) => self.locals[&id].is_blocked(),
        }
    }

    /// Whether a reply waits for its gate, or a large payload is only partly handed to the host.
    pub fn have_pending_output(&self) -> bool {
        !self.gated.is_empty() || self.sockets.iter().any(|(_, connection)| connection.splice.is_some())
    }

    /// Frees the buffers that nobody has needed since the last call.
    pub fn trim(&mut self) {
        self.outbox.buffers.trim();
        (self.plain, self.scratch) = Default::default();
    }

    #[cfg(test)]
    pub fn check_invariants(&self) {
        let mut connected = self.locals.values().filter(|local| local.session.is_some()).count();
        for (_, connection) in &self.sockets {
            connected += usize::from(connection.session().is_some());
            assert!(!connection.dirty || self.outbox.lists(connection.id), "a dirty connection is on no list");
            if !connection.is_closed() {
                assert!(connection.replies.is_none() || self.gated.contains(&connection.id), "replies wait unwatched");
                assert!(
                    connection.hold.is_none_or(|hold| self.waiting.will_end(hold, connection.id)),
                    "a hold has no end"
                );
            }
        }
        assert_eq!(self.connected, connected as u64, "connected clients");
    }
}

impl Index<Slot> for Connections {
    type Output = Connection;

    #[inline]
    fn index(&self, slot: Slot) -> &Connection {
        &self.sockets[slot.0 as usize]
    }
}

impl IndexMut<Slot> for Connections {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut Connection {
        &mut self.sockets[slot.0 as usize]
    }
}
