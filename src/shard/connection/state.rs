//! One socket's state. While it is idle, nothing here points to a buffer.

use std::collections::HashMap;
use std::mem;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ahash::RandomState;

use super::input_buffer::InputBuffer;
use super::meter::Meter;
use super::replies::Replies;
use super::waiting::Hold;
use crate::limit::{Limit, LimitExceeded};
use crate::mesh::{Mesh, PeerId, ShardMessage};
use crate::message::Message;
use crate::packet::{AuthMethod, MAX_PACKET_SIZE, QoS, Version};
use crate::shard::context::{ConnectionId, DisconnectReason, Listener, SessionId, Settings, SharedCounters};
use crate::time::{Millis, NEVER};
use crate::transport::Layers;

pub(crate) struct Connection {
    pub id: ConnectionId,
    /// In this form it is 12 bytes smaller than a `SocketAddr`.
    pub(super) address: (IpAddr, u16),
    pub negotiated: Negotiated,
    /// Wall-clock time of its CONNACK.
    pub since: u64,
    /// What it counts for against the limits on one connection or address.
    pub is_counted_at_address: bool,
    pub open_receipts: u16,
    pub retained_topics: u32,

    pub(super) phase: Phase,
    /// It counts among this one's open connections, and the broker's, until it is closed.
    pub(super) listener: Arc<Listener>,
    pub(super) layered: Option<Box<Layered>>,
    pub(super) aliases: Option<Box<Aliases>>,
    /// Work done for it since shedding last looked.
    pub(super) activity: u32,

    pub(super) input: InputBuffer,
    pub(super) hold: Option<Hold>,
    /// What the host was last told.
    pub(super) reading: bool,
    /// Its input has ended. It closes for this reason once all that it sent has been dealt with.
    pub(super) input_end: Option<Box<DisconnectReason>>,
    pub(super) last_heard: Millis,
    /// The last pass in which it was read, and the work that took.
    pub(super) pass: u32,
    pub(super) spent: u32,
    pub(super) meter: Option<Box<Meter>>,
    /// The SUBSCRIBE at the head of its input has already waited for the retained messages before it.
    pub(super) ticket_awaited: bool,
    /// The packet at the head of its input has had to wait, and the observer has seen it already.
    pub(super) is_packet_observed: bool,

    /// Whole packets, but for the payload of `splice`, which belongs at that offset.
    pub(super) out: Vec<u8>,
    pub(super) splice: Option<Box<(usize, Message)>>,
    /// How much of `out` is replies, which grow with its input.
    pub(super) replied: u32,
    pub(super) replies: Option<Box<Replies>>,
    pub(super) sending: bool,
    /// It is on the outbox's list.
    pub(super) dirty: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Phase {
    /// It has no session yet.
    Opening,
    /// It is on its way to another shard. Says whether the host has been told.
    Leaving {
        to: PeerId,
        told: bool,
    },
    Connected(SessionId),
    /// Its plain bytes pass to and from the node that serves this partition. It is on hold all the time, and the host
    /// empties its input.
    Relaying(u8),
    /// Its last bytes are yet to be handed to the host.
    Closed,
}

/// What CONNECT and CONNACK settled.
#[derive(Clone, Copy)]
pub(crate) struct Negotiated {
    pub version: Version,
    pub bridge: bool,
    pub problem_information: bool,
    pub auth_method: Option<AuthMethod>,
    /// Its listener has a mount point.
    pub is_mounted: bool,
    /// That, or it takes topic aliases, so a topic may not go out as it is.
    pub rewrites_topics: bool,
    pub keep_alive: u16,
    /// The client's limits, on what we send.
    pub max_packet_size: u32,
    pub send_maximum: u16,
    pub aliases_out: u16,
    /// Ours, which a reload does not change for it.
    pub receive_maximum: u16,
    pub aliases_in: u16,
    pub max_qos: QoS,
    pub retain_available: bool,
}

// Every idle connection has one.
const _: () = assert!(size_of::<Negotiated>() <= 24);

pub(super) struct Layered {
    pub layers: Layers,
    /// What the layers have to send.
    pub wire: Vec<u8>,
    /// Handshake bytes that wait for their turn.
    pub backlog: Vec<u8>,
    /// How much of the payload of the connection's `splice` has gone through the layers.
    pub spliced: usize,
}

pub(super) struct Aliases {
    /// By alias, less one.
    pub inbound: Vec<Option<Arc<str>>>,
    pub outbound: HashMap<Box<str>, u16, RandomState>,
}

impl Aliases {
    pub fn new(hasher: &RandomState) -> Box<Self> {
        Box::new(Self { inbound: Vec::new(), outbound: HashMap::with_hasher(hasher.clone()) })
    }
}

impl Connection {
    /// Fails if its listener, or the broker, has all the connections that it may.
    pub fn open(
        listener: &Arc<Listener>,
        address: SocketAddr,
        settings: &Settings,
        shared: &SharedCounters,
    ) -> Result<Self, LimitExceeded> {
        if !listener.figures.open.try_add(1, listener.config.max_connections) {
            return Err(Limit::Connections.into());
        }
        if !shared.connections.try_add(1, settings.config.limits.max_connections) {
            listener.figures.open.sub(1);
            return Err(Limit::Connections.into());
        }
        let (layers, is_mounted) =
            (listener.layers(settings.max_connect_size).map(Layers::server), listener.mount_point().is_some());
        Ok(Self {
            listener: listener.clone(),
            id: ConnectionId::NONE,
            phase: Phase::Opening,
            address: (address.ip().to_canonical(), address.port()),
            layered: layers
                .map(|layers| Box::new(Layered { layers, wire: Vec::new(), backlog: Vec::new(), spliced: 0 })),
            negotiated: Negotiated {
                version: Version::V311,
                bridge: false,
                problem_information: true,
                auth_method: None,
                is_mounted,
                rewrites_topics: is_mounted,
                keep_alive: 0,
                max_packet_size: MAX_PACKET_SIZE as u32,
                send_maximum: u16::MAX,
                aliases_out: 0,
                receive_maximum: u16::MAX,
                aliases_in: 0,
                max_qos: QoS::ExactlyOnce,
                retain_available: true,
            },
            aliases: None,
            since: 0,
            is_counted_at_address: false,
            activity: 0,
            input: InputBuffer::default(),
            hold: None,
            reading: true,
            input_end: None,
            last_heard: 0,
            pass: 0,
            spent: 0,
            meter: None,
            ticket_awaited: false,
            is_packet_observed: false,
            open_receipts: 0,
            retained_topics: 0,
            out: Vec::new(),
            splice: None,
            replied: 0,
            replies: None,
            sending: false,
            dirty: false,
        })
    }

    /// The client's own, where a proxy is trusted to tell it.
    pub fn address(&self) -> SocketAddr {
        self.address.into()
    }

    pub fn set_address(&mut self, address: SocketAddr) {
        self.address = (address.ip(), address.port());
    }

    pub(super) fn mark_closed(&mut self, shared: &SharedCounters) {
        debug_assert!(!self.is_closed());
        self.phase = Phase::Closed;
        self.listener.figures.open.sub(1);
        shared.connections.sub(1);
    }

    pub fn listener(&self) -> &Listener {
        &self.listener
    }

    /// Moves on to its listener's generation in these settings, so that the old one can be freed.
    pub fn follow_listener(&mut self, settings: &Settings) {
        if let Some(current) = settings.listeners.get(self.listener.id).filter(|it| !Arc::ptr_eq(it, &self.listener)) {
            current.figures.open.add(1);
            mem::replace(&mut self.listener, current.clone()).figures.open.sub(1);
        }
    }

    #[inline]
    pub fn session(&self) -> Option<SessionId> {
        match self.phase {
            Phase::Connected(id) => Some(id),
            _ => None,
        }
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    #[inline]
    pub fn is_v5(&self) -> bool {
        self.negotiated.version == Version::V5
    }

    pub fn layers(&self) -> Option<&Layers> {
        self.layered.as_ref().map(|layered| &layered.layers)
    }

    pub fn transport(&self) -> &'static str {
        match self.layers().map_or("tcp", Layers::name) {
            "tcp" if self.relayed_by().is_none() && self.listener.config.url.port().is_none() => "unix",
            name => name,
        }
    }

    /// The work done for it since the last call.
    pub fn take_activity(&mut self) -> u64 {
        mem::take(&mut self.activity).into()
    }

    /// When it has been silent for too long (MQTT-3.1.2-22).
    pub fn keep_alive_deadline(&mut self, now: Millis) -> Millis {
        // The client cannot be heard while the broker chooses not to read.
        if self.hold.is_some_and(|hold| hold != Hold::Output) {
            self.last_heard = now;
        }
        match self.negotiated.keep_alive {
            0 => NEVER,
            seconds => self.last_heard + 1500 * u64::from(seconds) + 1,
        }
    }

    /// Makes a SUBSCRIBE wait, once, until the retained messages acknowledged before it are in the replica.
    pub fn await_retained(&mut self, mesh: &Mesh<ShardMessage>) -> Result<(), Hold> {
        let ticket = mesh.last_ticket();
        self.ticket_awaited = !self.ticket_awaited && ticket > mesh.applied_ticket();
        if self.ticket_awaited { Err(Hold::Ticket(ticket)) } else { Ok(()) }
    }

    /// The topic that a client's Topic Alias stands for (section 3.3.2.3.4).
    pub fn resolve_alias(
        &mut self,
        alias: u16,
        topic: &str,
        hasher: &RandomState,
    ) -> Result<Arc<str>, DisconnectReason> {
        if alias > self.negotiated.aliases_in {
            return Err(DisconnectReason::AliasTooHigh(alias));
        }
        let known = &mut self.aliases.get_or_insert_with(|| Aliases::new(hasher)).inbound;
        known.resize(known.len().max(alias.into()), None);
        let known = &mut known[usize::from(alias) - 1];
        if !topic.is_empty() && known.as_deref() != Some(topic) {
            *known = Some(topic.into());
        }
        known.clone().ok_or(DisconnectReason::Protocol("a topic alias is used before it is set"))
    }
}
