//! Where every message enters the broker.

use std::mem;
use std::sync::Arc;

use rand::RngExt;
use tracing::warn;

use super::Publisher;
use super::check::{Audience, Author, Refusal};
use super::retained::{NoTicket, RetainedMessages, take_uncapped_ticket};
use super::route::Route;
use crate::auth::{Identity, Permissions};
use crate::limit::{Limit, LimitExceeded};
use crate::mesh::store::StoredId;
use crate::message::{ClientKey, Content, Message, MessageId, MessageRef, Note, Provenance, Stamp};
use crate::observe::{Arrival, Who};
use crate::packet::{Properties, QoS};
use crate::realm::{Realm, Reservation};
use crate::shard::connection::Hold;
use crate::shard::context::{Context, DisconnectReason, Gate, Outlet, SessionId, excerpt};
use crate::shard::deliver::Courier;
use crate::shard::session::Sessions;
use crate::time::Millis;
use crate::topic::{self, is_node_figure};

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    /// A connected client. `exceeded` is what its rates say of this message.
    Session {
        id: SessionId,
        packet_id: u16,
        exceeded: Option<LimitExceeded>,
    },
    /// `stored` is forgotten by the commit that holds the message.
    Will {
        identity: &'a Identity,
        client_id: &'a str,
        listener: Option<&'a str>,
        permissions: Option<&'a Permissions>,
        stored: Option<StoredId>,
    },
    Broker(&'a Arc<Realm>),
    /// Through the HTTP API. No permissions bind it, but the limits on a client's message do.
    Operator(&'a Arc<Realm>),
}

/// How often a publisher that the gateway has paused tries again.
const PAUSE_POLL: Millis = 2;

/// Stands for a client id in what the operator publishes.
const OPERATOR: &str = "$http";

impl<'a> Source<'a> {
    #[inline]
    fn who(self, sessions: &'a Sessions, key: ClientKey) -> Who<'a> {
        match self {
            Self::Session { id, .. } => sessions[id].who(),
            Self::Will { identity, client_id, .. } => Who { realm: identity.realm(), key, name: client_id },
            Self::Broker(realm) => Who { realm, key: ClientKey::NOBODY, name: "" },
            Self::Operator(realm) => Who { realm, key: ClientKey::NOBODY, name: OPERATOR },
        }
    }
}

#[must_use]
pub(crate) enum Outcome {
    /// It may be acknowledged once the gate opens. `wanted` says whether anyone or anything takes it.
    Routed {
        wanted: bool,
        gate: Gate,
    },
    /// A QoS 2 message that has been routed before (MQTT-4.3.3-10).
    Repeated,
    Refused(Refusal),
    /// It can be decided after this hold.
    Wait(Hold),
}

impl Publisher<'_> {
    pub fn publish(&mut self, source: Source<'_>, content: Content<'_>) -> Outcome {
        self.publish_as::<false>(source, content)
    }

    /// With `IS_PLAIN`, the message is not retained and [`Context::is_plain`](crate::shard::context::Context) holds.
    /// That copy calls nothing that is handed the message or gives back an outcome, so both stay in registers.
    #[inline(always)]
    pub fn publish_as<const IS_PLAIN: bool>(&mut self, source: Source<'_>, content: Content<'_>) -> Outcome {
        debug_assert!(!IS_PLAIN || (self.courier.cx.is_plain && !content.retain));
        if IS_PLAIN {
            return self.take::<true>(source, content);
        }
        let mut buffer = None;
        let noted = self.courier.cx.may_add_note.then(|| {
            let buffer = buffer.insert(mem::take(&mut self.courier.cx.noted));
            add_note(&mut self.courier, source, &content, buffer)
        });
        let outcome = self
            .take::<false>(source, Content { properties: noted.flatten().unwrap_or(content.properties), ..content });
        if let Some(buffer) = buffer {
            self.courier.cx.noted = buffer;
        }
        outcome
    }

    #[inline(always)]
    fn take<const IS_PLAIN: bool>(&mut self, source: Source<'_>, mut content: Content<'_>) -> Outcome {
        let courier = &mut self.courier;
        if !IS_PLAIN && content.retain && !courier.cx.settings.config.limits.retain_available {
            content.retain = may_retain_regardless(courier, source, content.topic);
        }
        let needs_receipt = content.qos == QoS::ExactlyOnce;
        if !IS_PLAIN && courier.cx.settings.config.limits.upgrade_outgoing_qos {
            // Each subscription then brings it down to its own QoS.
            content.qos = QoS::ExactlyOnce;
        }
        let author = match source {
            Source::Session { id, packet_id, exceeded } => {
                let session = &courier.sessions[id];
                if needs_receipt && session.receipts.contains(packet_id) {
                    return Outcome::Repeated;
                }
                Author::Client { realm: session.identity().realm(), permissions: session.permissions(), exceeded }
            }
            Source::Will { permissions, .. } => Author::Will { permissions },
            Source::Broker(_) => Author::Broker,
            Source::Operator(realm) => Author::Client { realm, permissions: None, exceeded: None },
        };
        let mut message_ref = MessageRef::new(content);
        let mut audience = match self.checker.check(courier.cx, courier.router, author, &mut message_ref) {
            Ok(audience) => audience,
            Err(refusal) => {
                note_refusal(courier, source, &message_ref.content, refusal);
                return Outcome::Refused(refusal);
            }
        };
        let reserves = !IS_PLAIN && (content.retain || courier.cx.has_store() || courier.cx.settings.has_queue_quotas);
        let outcome = if reserves {
            reserve_and_route(courier, self.retained, audience, source, needs_receipt, &mut message_ref)
        } else {
            if !IS_PLAIN {
                observe_taken(courier, source, &message_ref.content, &audience);
            }
            audience.route_plainly(courier, &mut message_ref);
            Outcome::Routed { wanted: !audience.matches.is_empty(), gate: Gate::default() }
        };
        if let (Outcome::Routed { wanted, .. }, Source::Session { id, packet_id, .. }) = (&outcome, source) {
            count_taken(courier, id, 1, u64::from(!wanted));
            if needs_receipt {
                courier.sessions[id].receipts.insert(packet_id);
            }
        }
        outcome
    }
}

/// A client has had so many messages taken, and nobody wanted `unheard` of them.
#[inline(always)]
pub(super) fn count_taken(courier: &mut Courier<'_>, id: SessionId, taken: u64, unheard: u64) {
    let publishes = courier.sessions[id].publishes.get_or_insert_default();
    (publishes.last_at, publishes.taken) = (courier.cx.now.wall, publishes.taken + taken);
    publishes.unheard += unheard;
    courier.cx.counters.no_subscriber += unheard;
}

/// The message's properties with a note, if it is to have one.
#[inline(never)]
fn add_note<'a>(
    courier: &mut Courier<'_>,
    source: Source<'_>,
    content: &Content<'_>,
    buffer: &'a mut Vec<u8>,
) -> Option<Properties<'a>> {
    let (cx, from, mut note) = (&mut *courier.cx, source.who(courier.sessions, content.publisher), Note::default());
    if cx.observer.is_on() {
        note.mark = cx.observer.mark(&cx.settings.config.history, cx.sampler.pass_began, from, content.topic);
    }
    if cx.settings.stamped.iter().any(|pattern| topic::matches(pattern, content.topic)) {
        note.stamp = Some(Stamp { id: MessageId::new(cx.now.wall, cx.rng.random()), client_id: from.name });
    }
    // What is retained is sent again and again, so it makes no sample.
    if cx.sampler.is_due && !content.retain && matches!(source, Source::Session { .. }) {
        note.sample = Some(cx.sampler.take());
        cx.reconsider_notes();
    }
    (note != Note::default()).then(|| note.put_on(content.properties, buffer))
}

#[inline(always)]
fn observe_taken(courier: &mut Courier<'_>, source: Source<'_>, content: &Content<'_>, audience: &Audience<'_>) {
    if courier.cx.observer.is_on() {
        let arrival = if audience.matches.is_empty() { Arrival::NoSubscriber } else { Arrival::Routed };
        observe(courier, source, content, arrival);
    }
}

fn observe(courier: &mut Courier<'_>, source: Source<'_>, content: &Content<'_>, arrival: Arrival<&str>) {
    let from = (source.who(courier.sessions, content.publisher), matches!(source, Source::Will { .. }));
    courier.cx.observer.received(&courier.cx.settings.config.history, from, content, arrival);
    if !courier.cx.observer.is_on() {
        courier.cx.reconsider_notes();
    }
}

#[cold]
fn note_refusal(courier: &mut Courier<'_>, source: Source<'_>, content: &Content<'_>, refusal: Refusal) {
    if let Source::Session { id, .. } = source {
        let publishes = courier.sessions[id].publishes.get_or_insert_default();
        (publishes.last_at, publishes.refused) = (courier.cx.now.wall, publishes.refused + 1);
    }
    if courier.cx.observer.is_on() {
        observe(courier, source, content, Arrival::Refused(&refusal.to_string()));
    }
}

/// With `limits.retain_available` off, only the broker's own messages are retained.
#[cold]
fn may_retain_regardless(courier: &Courier<'_>, source: Source<'_>, topic: &str) -> bool {
    if let Source::Session { id, .. } = source {
        let session = &courier.sessions[id];
        let addr = courier.connections.socket(session.outlet()).map(|it| tracing::field::display(it.address()));
        let (client_id, reason) = (excerpt(&session.client_id), DisconnectReason::RetainNotSupported.to_string());
        warn!(client_id, addr, topic = excerpt(topic), reason, "published, but not retained");
    }
    matches!(source, Source::Broker(_))
}

/// A retained message remembers who published it, and when.
fn to_retain(courier: &Courier<'_>, source: Source<'_>, content: &Content<'_>) -> Message {
    let (client_id, identity, listener) = match source {
        Source::Session { id, .. } => {
            let session = &courier.sessions[id];
            (&*session.client_id, &**session.identity(), session.listener(courier.connections))
        }
        Source::Will { identity, client_id, listener, .. } => (client_id, identity, listener),
        Source::Broker(_) => return Message::new(content),
        Source::Operator(_) => {
            let (owner, time) = (Identity::operator(), courier.cx.now.wall);
            let provenance = Provenance { client_id: OPERATOR, owner: Some(&owner), listener: None, time };
            return Message::with_provenance(content, provenance);
        }
    };
    let provenance = Provenance { client_id, owner: identity.stored_owner(), listener, time: courier.cx.now.wall };
    Message::with_provenance(content, provenance)
}

/// Routes a message that is retained, durable or under a quota, and reserves what it needs first.
#[inline(never)]
fn reserve_and_route(
    courier: &mut Courier<'_>,
    retained: &mut RetainedMessages,
    mut audience: Audience<'_>,
    source: Source<'_>,
    needs_receipt: bool,
    message_ref: &mut MessageRef<'_>,
) -> Outcome {
    if message_ref.content.retain {
        message_ref.share_as(to_retain(courier, source, &message_ref.content));
    }
    let (cx, content, mut route) = (&mut *courier.cx, &message_ref.content, Route::default());
    let to_retain = message_ref.shared();
    let before = cx.mesh.last_awaited();
    // A node's own figures are retained here alone. The cluster orders any other, which so takes no ticket here.
    let for_cluster = to_retain.filter(|_| cx.node.is_some() && !is_node_figure(content.topic));
    let (to_retain, mut retained_in) = (to_retain.filter(|_| for_cluster.is_none()), None);
    match source {
        Source::Session { id, packet_id, .. } => {
            let session = &courier.sessions[id];
            let (realm, outlet) = (session.identity().realm(), session.outlet().expect("a publisher is connected"));
            if let Some(stored) = session.stored_id() {
                route.receipt = needs_receipt.then_some((stored, packet_id));
                // Its own subscription may not have come back from the store yet.
                route.to_store = courier.connections.is_blocked(outlet);
            }
            if cx.node.as_ref().is_some_and(|node| node.paused.contains(&content.publisher))
                && (content.retain || route.receipt.is_some() || audience.may_leave_node(cx))
            {
                return Outcome::Wait(Hold::Until(cx.now.steady + PAUSE_POLL));
            }
            if let Some(limit) = audience.queue_quota(cx, realm, content) {
                let Some(reservation) = Reservation::take(realm, limit) else {
                    return Outcome::Wait(Hold::Until(cx.now.steady + 1));
                };
                route.reservation = Some(reservation);
            }
            if let Some(message) = for_cluster {
                let creator =
                    if let Outlet::Socket(slot) = outlet { Some(&mut courier.connections[slot]) } else { None };
                if let Err(limit) = retained.admit_to_cluster(cx, creator, message, realm) {
                    note_refusal(courier, source, content, limit.into());
                    return Outcome::Refused(limit.into());
                }
                retained_in = Some(realm.clone());
            } else if let Some(message) = to_retain {
                let creator =
                    if let Outlet::Socket(slot) = outlet { Some(&mut courier.connections[slot]) } else { None };
                match retained.take_ticket(cx, creator, message, realm) {
                    Ok(ticket) => route.ticket = Some((ticket, realm.clone())),
                    Err(NoTicket::Over(limit)) => {
                        note_refusal(courier, source, content, limit.into());
                        return Outcome::Refused(limit.into());
                    }
                    Err(NoTicket::Until(ticket)) => return Outcome::Wait(Hold::Ticket(ticket)),
                }
            }
        }
        Source::Will { identity, client_id, stored, .. } => {
            route.will = stored;
            match retain_now(cx, retained, (to_retain, for_cluster), identity.realm(), &mut route) {
                Ok(realm) => retained_in = realm,
                Err(limit) => {
                    cx.counters.limits_exceeded[limit as usize] += 1;
                    let (topic, reason) = (excerpt(content.topic), Refusal::from(limit).to_string());
                    warn!(client_id = excerpt(client_id), topic, reason, "its will was published, but not retained");
                }
            }
        }
        Source::Operator(realm) => match retain_now(cx, retained, (to_retain, for_cluster), realm, &mut route) {
            Ok(realm) => retained_in = realm,
            Err(limit) => {
                note_refusal(courier, source, content, limit.into());
                return Outcome::Refused(limit.into());
            }
        },
        Source::Broker(realm) => {
            route.ticket = to_retain.map(|message| (take_uncapped_ticket(cx, message), realm.clone()));
            retained_in = for_cluster.map(|_| realm.clone());
        }
    }
    let is_kept = content.retain && cx.settings.config.server.retaining_is_a_match;
    let wanted = !audience.matches.is_empty() || is_kept || route.to_store;
    let must_commit_first = retained_in.is_some() || route.receipt.is_some() || route.will.is_some();
    let is_detour =
        cx.node.is_some() && route.ticket.is_none() && (must_commit_first || cx.has_detour(content.publisher));
    observe_taken(courier, source, content, &audience);
    if is_detour {
        audience.detour(courier.cx, message_ref.share(), retained_in, route);
    } else {
        audience.route(courier, message_ref, route);
    }
    Outcome::Routed { wanted, gate: courier.cx.gate_since(before) }
}

/// For a message that cannot wait, and is to be retained here or else in the cluster. For that it returns the realm.
fn retain_now(
    cx: &mut Context,
    retained: &mut RetainedMessages,
    (here, in_cluster): (Option<&Message>, Option<&Message>),
    realm: &Arc<Realm>,
    route: &mut Route,
) -> Result<Option<Arc<Realm>>, Limit> {
    if let Some(message) = here {
        route.ticket = Some((retained.take_ticket_now(cx, message, realm)?, realm.clone()));
    }
    in_cluster.map(|message| retained.admit_to_cluster(cx, None, message, realm).map(|()| realm.clone())).transpose()
}
