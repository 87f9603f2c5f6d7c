//! The shared subscriptions (section 4.8.2) that one peer knows: its own members, and a count of everyone else's.
//!
//! A group with a persistent member has a backlog, which its messages above QoS 0 join. Any other message goes straight
//! to a connected member: its publisher's shard chooses the peer, and that peer chooses among its own members. They go
//! by turns, or by the message's affinity if `groups.strategy` gives it one.

use std::collections::HashMap;
use std::sync::Arc;

use ahash::RandomState;
use slab::Slab;

use super::roster::Roster;
use super::rotation::{Readiness, Rotation};
use super::runs::Origin;
use super::turns::Turns;
use crate::config::Limits;
use crate::mesh::{GroupMessage, MemberCount, Mesh, PeerId, Role};
use crate::message::{Affinity, DropReason, GroupId, Message, Subscriber};
use crate::packet::QoS;
use crate::realm::Realm;
use crate::topic::FilterKey;

/// What a session is to its groups.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Presence {
    pub connected: bool,
    pub persistent: bool,
}

pub(super) struct Member {
    pub subscriber: Subscriber,
    pub presence: Presence,
}

pub(super) struct Group {
    pub id: GroupId,
    pub realm: Arc<Realm>,
    pub name: Box<str>,
    pub filter: FilterKey,
    pub members: Rotation<Member>,
    /// Of the peers, this one included.
    pub turns: Turns,
    pub roster: Roster,
}

/// Where a group's message goes first.
pub(crate) enum Destination {
    Backlog,
    Peer(PeerId),
}

pub(crate) struct Groups {
    pub(super) table: Slab<Group>,
    pub(super) slots: HashMap<GroupId, u32, RandomState>,
    pub(super) ended: Vec<GroupId>,
}

impl Group {
    #[inline]
    fn takes_into_backlog(&self, qos: QoS, limits: &Limits) -> bool {
        takes_into_backlog(self.turns.all(), qos, limits)
    }
}

/// For a group with these members.
#[inline]
pub(crate) fn takes_into_backlog(count: MemberCount, qos: QoS, limits: &Limits) -> bool {
    count.persistent > 0 && (qos > QoS::AtMostOnce || (limits.queue_qos0_messages && count.connected == 0))
}

impl Groups {
    pub(super) fn new(hasher: &RandomState) -> Self {
        Self { table: Slab::new(), slots: HashMap::with_hasher(hasher.clone()), ended: Vec::new() }
    }

    pub(super) fn get(&self, group: GroupId) -> Option<&Group> {
        Some(&self.table[*self.slots.get(&group)? as usize])
    }

    #[inline]
    pub(super) fn get_mut(&mut self, group: GroupId) -> Option<&mut Group> {
        Some(&mut self.table[*self.slots.get(&group)? as usize])
    }

    /// On all peers together. A group that has ended has none.
    pub(crate) fn member_count(&self, group: GroupId) -> MemberCount {
        self.get(group).map(|group| group.turns.all()).unwrap_or_default()
    }

    pub(crate) fn takes_into_backlog(&self, group: GroupId, qos: QoS, limits: &Limits) -> bool {
        self.get(group).is_some_and(|group| group.takes_into_backlog(qos, limits))
    }

    /// `None` once the group has no member anywhere.
    #[inline]
    pub(crate) fn destination(
        &mut self,
        group: GroupId,
        qos: QoS,
        limits: &Limits,
        origin: Option<Origin>,
        affinity: Option<Affinity>,
    ) -> Option<Destination> {
        match self.get_mut(group)? {
            group if group.takes_into_backlog(qos, limits) => Some(Destination::Backlog),
            group => {
                let claimed = affinity.and_then(|affinity| group.roster.peer_for(affinity));
                claimed.or_else(|| group.turns.next(origin)).map(Destination::Peer)
            }
        }
    }

    /// The connected member on this peer that gets a message straight away. With `None`, [`Self::pass_on`] follows.
    #[inline]
    pub(crate) fn pick_member(
        &mut self,
        group: GroupId,
        qos: QoS,
        limits: &Limits,
        origin: Option<Origin>,
        mut readiness: impl FnMut(u32) -> Readiness,
    ) -> Option<Subscriber> {
        let members = &mut self.get_mut(group).filter(|group| !group.takes_into_backlog(qos, limits))?.members;
        let place =
            members.pick(
                origin,
                |Member { subscriber, presence }| {
                    if presence.connected { readiness(subscriber.session) } else { Readiness::Unable }
                },
            )?;
        Some(members[place].subscriber)
    }

    /// The same for a message with an affinity. It stays with its member even while that is behind.
    pub(crate) fn claiming_member(
        &self,
        group: GroupId,
        qos: QoS,
        limits: &Limits,
        (me, affinity): (PeerId, Affinity),
        mut readiness: impl FnMut(u32) -> Readiness,
    ) -> Option<Subscriber> {
        let group = self.get(group).filter(|group| !group.takes_into_backlog(qos, limits))?;
        let session = group.roster.session_for(affinity, me, |session| readiness(session) != Readiness::Unable)?;
        group.members.iter().map(|member| member.subscriber).find(|subscriber| subscriber.session == session)
    }

    /// Sends a message on its way as if it had just been published.
    pub(crate) fn hand_back(
        &mut self,
        mesh: &mut Mesh<impl Role>,
        limits: &Limits,
        group: GroupId,
        message: Message,
    ) -> Result<(), DropReason> {
        let affinity = Affinity::of(mesh.topology().strategy, message.publisher(), message.topic_bytes());
        match self.destination(group, message.qos(), limits, None, affinity).ok_or(DropReason::GroupEnded)? {
            Destination::Backlog => mesh.send_to_owner(group, GroupMessage::Append { group, message }),
            Destination::Peer(peer) => mesh.send_group(peer, GroupMessage::Offer { group, message, refused_by: None }),
        }
        Ok(())
    }

    /// Sends on a message that no member here took. `refused_by` is the first peer whose members did not.
    pub(crate) fn pass_on(
        &mut self,
        mesh: &mut Mesh<impl Role>,
        limits: &Limits,
        group: GroupId,
        message: Message,
        refused_by: Option<PeerId>,
    ) -> Result<(), DropReason> {
        let (me, qos) = (mesh.me(), message.qos());
        let has_refused = |it: &&Group| it.turns.member_count(me).total > 0 && !it.takes_into_backlog(qos, limits);
        let Some(known) = self.get(group).filter(has_refused) else {
            return self.hand_back(mesh, limits, group, message);
        };
        let first = refused_by.unwrap_or(me);
        match known.turns.attended_between(me, first) {
            Some(peer) => mesh.send_group(peer, GroupMessage::Offer { group, message, refused_by: Some(first) }),
            // As for a plain subscriber who is away or may not read it, it was never owed.
            None if qos == QoS::AtMostOnce => {}
            None => return Err(DropReason::Forbidden),
        }
        Ok(())
    }

    /// A group that has lost its last member. It may have another by now.
    pub(crate) fn poll_ended(&mut self) -> Option<GroupId> {
        self.ended.pop()
    }

    pub(crate) fn have_ended(&self) -> bool {
        !self.ended.is_empty()
    }
}
