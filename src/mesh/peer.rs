//! What any peer may say to any other, whatever their roles.

use std::sync::Arc;

use super::topology::PeerId;
use crate::auth::Permissions;
use crate::message::{GroupId, Lease, Message, Rank};
use crate::realm::{Realm, RealmId};

/// A change in what the sender wants.
#[derive(Clone)]
pub(crate) struct Announcement {
    pub realm: RealmId,
    pub pattern: Box<str>,
    pub change: Change,
}

/// One peer's members of a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct MemberCount {
    pub connected: u32,
    /// Those whose sessions outlive their connections.
    pub persistent: u32,
    pub total: u32,
}

impl std::ops::Add for MemberCount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (connected, persistent) = (self.connected + other.connected, self.persistent + other.persistent);
        Self { connected, persistent, total: self.total + other.total }
    }
}

#[derive(Clone)]
pub(crate) enum Change {
    FirstSubscriber,
    LastSubscriberGone,
    Members {
        realm: Arc<Realm>,
        name: Box<str>,
        member_count: MemberCount,
    },
    /// A member is connected and has this rank, or no longer is. Not said where members take turns.
    Rank {
        group: GroupId,
        session: u32,
        rank: Option<Rank>,
    },
}

/// All but `Offer` go to the peer that keeps the group's backlog.
pub(crate) enum GroupMessage {
    /// For a connected member on the receiver. It goes round the peers once if they refuse it, from `refused_by` on.
    Offer {
        group: GroupId,
        message: Message,
        refused_by: Option<PeerId>,
    },
    Append {
        group: GroupId,
        message: Message,
    },
    /// The sender's session is a connected member. It is said again when the permissions change.
    Join {
        group: GroupId,
        session: u32,
        terms: MemberTerms,
    },
    /// It is no longer connected, or no longer a member. It still settles its leases.
    Leave {
        group: GroupId,
        session: u32,
    },
    Settle(Lease, Settlement),
}

/// What a member may be dealt.
#[derive(Clone)]
pub(crate) struct MemberTerms {
    pub permissions: Option<Arc<Permissions>>,
    pub receive_maximum: u16,
    pub rank: Rank,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Settlement {
    /// It was acknowledged, sent at QoS 0, or dropped and counted by the member's peer.
    Done,
    /// It waits for a member again, in its old place.
    Returned,
}

impl GroupMessage {
    /// Roughly the memory that it keeps alive.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Offer { message, .. } | Self::Append { message, .. } => message.size(),
            Self::Join { .. } | Self::Leave { .. } | Self::Settle(..) => 0,
        }
    }
}
