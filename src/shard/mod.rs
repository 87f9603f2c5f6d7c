//! One shard: a state machine that owns its clients outright. It does no I/O, takes no lock and reads no clock.
//!
//! [`Shard`] holds parts whose state is private, and puts them in order. A part is lent what it needs for one call,
//! and imports only from the folders above it here:
//!
//! | Folder | Its part knows |
//! | --- | --- |
//! | `context` | What every part is lent: settings, time, counters, timers and the mesh |
//! | `connection` | Bytes, and when to read and write them |
//! | `session` | Who the clients are, and what they have subscribed to |
//! | `deliver` | How a message reaches one session, or waits for it |
//! | `publish` | Whether a message is taken, and where it goes |
//! | `admission` | Who gets in, and on which shard |
//! | `inspect` | What an operator may see |
//! | `pass` | The order of all that |
//!
//! # The way of one PUBLISH
//!
//! 1. [`Shard::handle_bytes`] gives the bytes to `connection`, which takes off TLS and WebSocket and finds whole
//!    packets, unless the connection has to wait.
//! 2. `pass` decodes the packet where it lies, and takes it to the one entrance in `publish`.
//! 3. `publish` checks topic, permissions and limits, asks the router who wants the message, and sends it over the
//!    mesh to the peers that do.
//! 4. For each matching session here, `deliver` has `connection` encode it into that socket's buffer, or queues it.
//! 5. `pass` has `connection` write the PUBACK, behind a gate if the store has to commit first.
//! 6. [`Shard::poll_action`] hands the host one send for each socket that was written to.
//!
//! That whole way is `#[inline(always)]`, so that the message's fields stay in registers.

mod context;

mod connection;

mod session;

mod deliver;

mod publish;

mod admission;

mod inspect;

mod pass;

pub(crate) use admission::{Handoff, address_group};

pub(crate) use connection::{Action, RelayRequest};
pub(crate) use context::{
    ByCode, ConnectionId, Counters, DisconnectRecord, Histogram, Listener, ListenerId, Listeners, Settings,
    SharedCounters, Slot, TICK,
};
pub(crate) use inspect::{
    ClientFacts, DryRun, Figures, LevelPage, LevelSelection, QueueFacts, Recipient, Rehearsal, Routing, Selection,
    Standing, SubscriptionFacts, Survey, TopicPage, TopicSelection,
};
pub(crate) use pass::Shard;
pub(crate) use {
    connection::{Hold, LocalEvent},
    context::{DisconnectReason, Gate, LocalId, RemoteFiles, excerpt},
    pass::LocalClient,
    publish::{Outcome, Refusal},
};
