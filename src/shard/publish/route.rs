//! Takes an accepted message to every peer and session that wants it.

use std::hint::cold_path;
use std::sync::Arc;

use super::Publisher;
use super::check::Audience;
use crate::delivery::{AclAction, AclCache};
use crate::mesh::node::{Detour, NodeRequest};
use crate::mesh::store::Publish;
use crate::mesh::store::{Request, StoredId};
use crate::mesh::{GroupMessage, PeerId, ShardMessage, Ticket};
use crate::message::{Affinity, DeliveryOptions, GroupId, LARGE_PAYLOAD, Message, MessageRef, Subscriber};
use crate::realm::{Realm, Reservation};
use crate::routing::{Destination, Origin, Readiness};
use crate::shard::context::{Context, SessionId};
use crate::shard::deliver::Courier;

/// What travels with a message.
#[derive(Default)]
pub(super) struct Route {
    /// It is to be retained.
    pub ticket: Option<(Ticket, Arc<Realm>)>,
    pub receipt: Option<(StoredId, u16)>,
    pub will: Option<StoredId>,
    /// The store gets it even if no durable subscription is known to match.
    pub to_store: bool,
    pub reservation: Option<Reservation>,
}

impl Audience<'_> {
    /// Routes a message that nothing travels with.
    #[inline(always)]
    pub(super) fn route_plainly(&mut self, courier: &mut Courier<'_>, message_ref: &mut MessageRef<'_>) {
        if self.matches.peers.is_empty() && self.matches.groups.is_empty() && courier.cx.mesh.own_link_is_clear() {
            self.fan_out(courier, message_ref);
        } else {
            self.route(courier, message_ref, Route::default());
        }
    }

    pub(super) fn route(&mut self, courier: &mut Courier<'_>, message_ref: &mut MessageRef<'_>, route: Route) {
        let Route { ticket, receipt, will, mut to_store, reservation } = route;
        let (me, store, mut groups) = (courier.cx.mesh.me(), courier.cx.mesh.topology().store(), Vec::new());
        // A retained message reaches its subscribers when each shard applies its ticket.
        if ticket.is_none() {
            for &peer in &self.matches.peers {
                if Some(peer) == store {
                    to_store = true;
                } else if !courier.cx.mesh.send_copy(peer, &message_ref.content, None) {
                    courier.cx.mesh.send(peer, ShardMessage::Publish(message_ref.share()));
                }
            }
            if courier.cx.mesh.own_link_is_clear() {
                self.fan_out(courier, message_ref);
            } else if self.matches.has_sessions() {
                courier.cx.mesh.send(me, ShardMessage::Publish(message_ref.share()));
            }
        }
        for &group in &self.matches.groups {
            let (limits, origin) = (&courier.cx.settings.config.limits, origin_of(courier, message_ref));
            let affinity = affinity_of(courier, message_ref);
            match courier.router.groups.destination(group, message_ref.content.qos, limits, origin, affinity) {
                None if courier.cx.observer.is_on() => courier.observe_unattended(group, &message_ref.content),
                None => {}
                Some(Destination::Backlog) if store.is_some() => groups.push(group),
                Some(Destination::Backlog) => {
                    courier.cx.mesh.send_to_owner(group, GroupMessage::Append { group, message: message_ref.share() });
                }
                Some(Destination::Peer(peer)) if Some(peer) == store => groups.push(group),
                Some(Destination::Peer(peer)) if peer == me && courier.cx.mesh.own_link_is_clear() => {
                    offer(courier, self.acl, group, message_ref, None);
                }
                Some(Destination::Peer(peer)) if courier.cx.mesh.send_copy(peer, &message_ref.content, Some(group)) => {
                }
                Some(Destination::Peer(peer)) => {
                    let message = message_ref.share();
                    courier.cx.mesh.send_group(peer, GroupMessage::Offer { group, message, refused_by: None });
                }
            }
        }
        let mesh = &mut courier.cx.mesh;
        if ticket.is_some()
            || (store.is_some() && (to_store || receipt.is_some() || will.is_some() || !groups.is_empty()))
        {
            let publish = Publish { message: message_ref.share(), retain: None, groups, receipt, will };
            match ticket {
                Some((ticket, realm)) => mesh.send_retained(ticket, &realm, publish),
                None => _ = mesh.ask_store(Request::Publish(publish)),
            }
        }
        if let Some(reservation) = reservation {
            mesh.hold_reservation(reservation);
        }
    }

    /// Whether the gateway may be sent it.
    pub(super) fn may_leave_node(&self, cx: &Context) -> bool {
        !self.matches.groups.is_empty()
            || self.matches.peers.iter().any(|&peer| Some(peer) == cx.mesh.topology().store())
    }

    /// Leaves all of that to the gateway. `retain` is the realm of a message that is to be retained.
    pub(super) fn detour(&self, cx: &mut Context, message: Message, retain: Option<Arc<Realm>>, route: Route) {
        let (Route { receipt, will, .. }, publisher) = (route, message.publisher());
        let detour = Detour { message, retain, groups: self.matches.groups.clone(), receipt, will };
        if !cx.has_detour(publisher) {
            cx.mesh.keep_order_for_gateway();
        }
        let request = cx.ask_gateway(NodeRequest::Detour(detour));
        cx.node.as_mut().expect("it has a gateway").detours.insert(publisher, request);
    }

    /// To the plain subscriptions on this shard.
    #[inline(always)]
    fn fan_out(&mut self, courier: &mut Courier<'_>, message_ref: &mut MessageRef<'_>) {
        match self.matches.only_subscriber() {
            Some(only) => self.give_copy(courier, message_ref, std::slice::from_ref(only)),
            None if self.matches.has_sessions() => self.fan_out_widely(courier, message_ref),
            None => {}
        }
    }

    #[inline(never)]
    fn fan_out_widely(&mut self, courier: &mut Courier<'_>, message_ref: &mut MessageRef<'_>) {
        if message_ref.content.payload.len() >= LARGE_PAYLOAD && self.matches.sessions().nth(1).is_some() {
            message_ref.share();
        }
        let mut position = 0;
        while let Some(matching) = self.matches.session_at(position) {
            position += matching.len();
            self.give_copy(courier, message_ref, matching);
        }
    }

    /// `matching` are the subscriptions of one session.
    #[inline(always)]
    fn give_copy(&mut self, courier: &mut Courier<'_>, message_ref: &mut MessageRef<'_>, matching: &[Subscriber]) {
        let id = SessionId(matching[0].session);
        let recipient = courier.sessions[id].recipient();
        let Some(options) = &recipient.live_copy(&message_ref.content, message_ref.mark, matching, self.acl) else {
            cold_path();
            if courier.cx.observer.is_on() {
                courier.observe_withheld(id, &message_ref.content);
            }
            return;
        };
        courier.deliver(id, message_ref, options);
    }
}

/// The messages that come over the mesh, which have been checked where they entered.
impl Publisher<'_> {
    #[inline(always)]
    pub fn deliver_here(&mut self, message_ref: &mut MessageRef<'_>) {
        self.checker.audience(self.courier.router, message_ref).fan_out(&mut self.courier, message_ref);
    }

    /// Updates the replica and fans out, in one step. `own` says that the ticket was taken here.
    pub fn apply_retained(&mut self, ticket: u64, message: &Message, realm: &Arc<Realm>, own: bool) {
        if self.retained.apply(self.courier.connections, ticket, message, realm, own) {
            self.deliver_here(&mut MessageRef::of(message));
        }
    }

    /// It is this shard's turn in a group.
    pub fn handle_offer(&mut self, group: GroupId, message_ref: &mut MessageRef<'_>, refused_by: Option<PeerId>) {
        offer(&mut self.courier, self.checker.acl(), group, message_ref, refused_by);
    }
}

#[inline]
fn origin_of(courier: &Courier<'_>, message_ref: &MessageRef<'_>) -> Option<Origin> {
    Some(Origin { publisher: message_ref.content.publisher, now: courier.cx.now.steady })
}

#[inline]
fn affinity_of(courier: &Courier<'_>, MessageRef { content, .. }: &MessageRef<'_>) -> Option<Affinity> {
    Affinity::of(courier.cx.mesh.topology().strategy, content.publisher, content.topic.as_bytes())
}

/// Gives a group's message to a member on this shard, or passes it on.
fn offer(
    courier: &mut Courier<'_>,
    acl: &mut AclCache,
    group: GroupId,
    message_ref: &mut MessageRef<'_>,
    refused_by: Option<PeerId>,
) {
    let (content, origin) = (&message_ref.content, origin_of(courier, message_ref));
    let (limits, affinity) = (&courier.cx.settings.config.limits, affinity_of(courier, message_ref));
    let readiness = |id| match &courier.sessions[SessionId(id)] {
        session if !acl.allows(session.permissions(), AclAction::Receive, content.topic, message_ref.mark) => {
            Readiness::Unable
        }
        session if session.is_ready(courier.connections, content.qos) => Readiness::Ready,
        _ => Readiness::Behind,
    };
    let groups = &mut courier.router.groups;
    let member = match affinity {
        None => groups.pick_member(group, content.qos, limits, origin, readiness),
        Some(affinity) => {
            groups.claiming_member(group, content.qos, limits, (courier.cx.mesh.me(), affinity), readiness)
        }
    };
    match member {
        Some(member) => {
            let options = DeliveryOptions::shared(content, member, group);
            courier.deliver(SessionId(member.session), message_ref, &options);
        }
        None => courier.pass_on(group, message_ref.share(), refused_by),
    }
}
