//! What shards and the store say to each other.
//!
//! With persistence on, a session that begins with an expiry above 0 is durable. The store holds its
//! subscriptions and its queue, matches every message for it, replays retained messages to it, and feeds its shard
//! on credit while it is connected. The shard keeps the connection, the deadlines and the will.

use std::sync::Arc;

use super::node::{NodeReply, NodeRequest, PartitionRequest};
use super::peer::GroupMessage;
use crate::auth::Permissions;
use crate::message::{ClientKey, Delivery, DropReason, GroupId, GroupName, Message, Subscription};
use crate::observe::Past;
use crate::packet::QoS;
use crate::realm::{Realm, Reservation};
use crate::time::Millis;

/// Names a durable session or a will on disk. Random, and chosen by the shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StoredId(pub u64);

impl StoredId {
    /// In a cluster its lowest byte is the partition.
    pub(crate) fn within(self, partition: u8) -> Self {
        Self(self.0 << 8 | u64::from(partition))
    }

    pub(crate) fn partition(self) -> u8 {
        self.0 as u8
    }
}

/// What the store receives.
pub(crate) enum StoreMessage {
    /// Each shard numbers its requests from 1, and [`Reply::Committed`] quotes a number.
    Request(u64, InlineRequest),
    Group(GroupMessage),
    /// All queues in memory together are over their limit, and the store has the largest.
    Crowded,
    /// Follows a message that counts against `max_queued_per_realm`, and holds its room until it has arrived.
    Reserved(Arc<Reservation>),
    /// The answer to [`super::ShardMessage::Cut`].
    CutMade(Arc<Past>),
    /// Only for a gateway: as [`super::ShardMessage::Slow`], for a publisher that is not on this node.
    Slow {
        publisher: ClientKey,
        fill: u8,
    },
    /// From a gateway to itself, in place of a retained message that it has sent to the shards.
    Ticket(u64),
}

/// A [`Request`] on its way. Those that come with every message travel without a box: one that a thread allocates and
/// another frees would be much of their cost.
pub(crate) enum InlineRequest {
    Publish(Message),
    Retain(Message, u64, Arc<Realm>),
    Release(StoredId, u16),
    Received(StoredId, u16),
    Done(StoredId, u16),
    Boxed(Box<Request>),
}

impl From<Request> for InlineRequest {
    #[inline]
    fn from(request: Request) -> Self {
        match request {
            Request::Publish(Publish { message, retain, groups, receipt: None, will: None }) if groups.is_empty() => {
                match retain {
                    None => Self::Publish(message),
                    Some((ticket, realm)) => Self::Retain(message, ticket, realm),
                }
            }
            Request::Release { session, packet_id } => Self::Release(session, packet_id),
            Request::Received { session, packet_id } => Self::Received(session, packet_id),
            Request::Done { session, packet_id } => Self::Done(session, packet_id),
            request => Self::Boxed(Box::new(request)),
        }
    }
}

impl From<InlineRequest> for Request {
    #[inline]
    fn from(inline: InlineRequest) -> Self {
        let publish =
            |message, retain| Self::Publish(Publish { message, retain, groups: Vec::new(), receipt: None, will: None });
        match inline {
            InlineRequest::Publish(message) => publish(message, None),
            InlineRequest::Retain(message, ticket, realm) => publish(message, Some((ticket, realm))),
            InlineRequest::Release(session, packet_id) => Self::Release { session, packet_id },
            InlineRequest::Received(session, packet_id) => Self::Received { session, packet_id },
            InlineRequest::Done(session, packet_id) => Self::Done { session, packet_id },
            InlineRequest::Boxed(request) => *request,
        }
    }
}

pub(crate) enum Request {
    /// Makes the session if it is new, records its owner and expiry, and starts feeding it from the oldest
    /// delivery that is not `Done`, with a full window.
    Attach(Attach),
    /// The connection ended, and the shard has forgotten what it was fed. Deliveries after `last_sent` (all of this
    /// feed, if that is 0) did not go out on it. `expiry` counts from now.
    Detach {
        session: StoredId,
        expiry: u32,
        last_sent: u16,
    },
    /// Deletes the session. What it holds for groups passes to other members, but for a QoS 2 that was sent.
    End {
        session: StoredId,
    },
    /// After a reload. The store queues nothing that the session may not read.
    Permit {
        session: StoredId,
        permissions: Option<Arc<Permissions>>,
    },
    /// `filter` is valid, and may begin with `$share/`. With `replay`, retained messages follow what is queued.
    Subscribe {
        session: StoredId,
        filter: Box<str>,
        subscription: Subscription,
        replay: bool,
        /// What follows in place of retained messages.
        past: Option<Arc<Past>>,
        /// The ticket that the store applies first.
        after: u64,
    },
    Unsubscribe {
        session: StoredId,
        filter: Box<str>,
    },
    Publish(Publish),
    /// The client's PUBREL came: forget that receipt.
    Release {
        session: StoredId,
        packet_id: u16,
    },
    /// The client's PUBREC came. The shard sends PUBREL once this is committed.
    Received {
        session: StoredId,
        packet_id: u16,
    },
    /// A QoS 1 or 2 delivery is over: acknowledged, refused, or dropped by the shard (which reports that itself).
    Done {
        session: StoredId,
        packet_id: u16,
    },
    /// The session may no longer read a delivery that it was fed. That has not been sent, or is at QoS 1.
    Decline {
        session: StoredId,
        packet_id: u16,
    },
    /// Does nothing, so that a reply can wait for what went before it.
    Commit,
    /// This much of the current feed has left the shard's queue.
    Credit {
        session: StoredId,
        bytes: usize,
    },
    SaveWill(Will),
    /// The will's connection ended, and its delay counts from now.
    StartWillDelay {
        will: StoredId,
    },
    ForgetWill {
        will: StoredId,
    },
    /// Only for a gateway.
    Node(NodeRequest),
    /// Only for a partition.
    Partition(PartitionRequest),
}

pub(crate) struct Attach {
    pub session: StoredId,
    /// Quoted in what is fed, so that the shard can tell this connection's feed from an earlier one's.
    pub feed: u32,
    pub realm: Arc<Realm>,
    pub client_id: Box<str>,
    pub owner: Option<Box<str>>,
    /// Seconds; `u32::MAX` is never. It can be 0 on a resume.
    pub expiry: u32,
    pub permissions: Option<Arc<Permissions>>,
    pub receive_maximum: u16,
    /// Whether publishers wait when it is behind.
    pub slows_publishers: bool,
}

/// Everything that one message changes, so that it all commits together.
pub(crate) struct Publish {
    /// For every durable session with a matching plain subscription. A copy at QoS 0 never touches the disk, and
    /// is only for a connected session, behind what is queued for it.
    pub message: Message,
    /// The ticket of a retained message. Those under `$SYS` are not written.
    pub retain: Option<(u64, Arc<Realm>)>,
    /// The groups whose backlog it joins, or at QoS 0 those in which it is the store's turn.
    pub groups: Vec<GroupId>,
    /// A durable publisher's QoS 2 packet identifier, kept until its `Release`.
    pub receipt: Option<(StoredId, u16)>,
    /// The will that this message is, to be forgotten.
    pub will: Option<StoredId>,
}

#[derive(Clone)]
pub(crate) struct Will {
    pub id: StoredId,
    pub realm: Arc<Realm>,
    pub client_id: Box<str>,
    pub owner: Option<Box<str>>,
    /// Its `expires_at` means nothing: the interval among its properties counts from when it is published.
    pub message: Message,
    /// Seconds. When it is restored: what is left of them.
    pub delay: u32,
}

impl Request {
    /// Whether a client waits for it to be safe. Anything else rides on the next commit.
    pub(crate) fn is_awaited(&self) -> bool {
        match self {
            Self::Publish(publish) => publish.message.qos() > QoS::AtMostOnce || publish.will.is_some(),
            Self::Done { .. }
            | Self::Decline { .. }
            | Self::Credit { .. }
            | Self::Detach { .. }
            | Self::Permit { .. }
            | Self::Partition(_)
            | Self::StartWillDelay { .. } => false,
            Self::Node(NodeRequest::Detour(detour)) => detour.message.qos() > QoS::AtMostOnce || detour.will.is_some(),
            Self::Node(request) => matches!(request, NodeRequest::Barrier),
            _ => true,
        }
    }

    /// The durable session that it is about.
    pub(crate) fn session(&self) -> Option<StoredId> {
        match *self {
            Self::Attach(Attach { session, .. })
            | Self::Detach { session, .. }
            | Self::End { session }
            | Self::Permit { session, .. }
            | Self::Subscribe { session, .. }
            | Self::Unsubscribe { session, .. }
            | Self::Release { session, .. }
            | Self::Received { session, .. }
            | Self::Done { session, .. }
            | Self::Decline { session, .. }
            | Self::Credit { session, .. } => Some(session),
            _ => None,
        }
    }

    pub(super) fn ticket(&self) -> Option<u64> {
        match self {
            Self::Publish(publish) => publish.retain.as_ref().map(|(ticket, _)| *ticket),
            Self::Partition(PartitionRequest::Retain { ticket, .. }) => Some(*ticket),
            _ => None,
        }
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Publish(Publish { message, .. }) | Self::SaveWill(Will { message, .. }) => message.size(),
                Self::Node(NodeRequest::Detour(detour)) => detour.message.size(),
                Self::Partition(PartitionRequest::Put(_, row)) => row.len(),
                Self::Subscribe { filter, .. } | Self::Unsubscribe { filter, .. } => filter.len(),
                _ => 0,
            }
    }
}

pub(crate) enum Reply {
    /// The shard's requests up to this number are safe, and every shard has heard the filters that they added.
    Committed(u64),
    /// Committed deliveries, in order. Above QoS 0 each has its packet identifier, and no two that are not yet
    /// `Done` have the same.
    Feed { client: ClientKey, session: StoredId, feed: u32, deliveries: Vec<Delivery> },
    /// The store dropped messages from this session's queue. The shard logs, counts and tells the client.
    Dropped { client: ClientKey, session: StoredId, client_id: Box<str>, count: u64, reason: DropReason },
    /// The same for a group, which has no name once it has ended.
    GroupDropped { group: Option<GroupName>, count: u64, reason: DropReason },
    /// To every shard. While it is true, they refuse whatever would add to the store.
    Full(bool),
    /// To every shard. They refuse a message that would be stored, if its topic, properties and payload take more.
    LargestMessage(u64),
    /// For the client, on `$SYS/client/notices`.
    Notice { client: ClientKey, session: StoredId, json: String },
    /// The store has ended this feed for what it held in flight. The shard closes its connection.
    CutOff { client: ClientKey, session: StoredId, feed: u32 },
    /// Only from a gateway.
    Node(NodeReply),
}

impl Reply {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Feed { deliveries, .. } => deliveries.iter().map(Delivery::size).sum(),
            _ => size_of::<Self>(),
        }
    }
}

/// What the store found on disk. Every shard is shown it before it starts, and takes what has its home there.
#[derive(Default)]
pub(crate) struct Recovered {
    /// By realm and then by topic. They stand for the first tickets, which count from 1.
    pub retained: Vec<(Arc<Realm>, Message)>,
    pub sessions: Vec<RecoveredSession>,
    pub wills: Vec<Will>,
}

pub(crate) struct RecoveredSession {
    pub id: StoredId,
    pub realm: Arc<Realm>,
    pub client_id: Box<str>,
    pub owner: Option<Box<str>>,
    pub expiry: u32,
    /// It may have passed: the shard then ends the session in the usual way.
    pub expires_at: Millis,
    pub subscriptions: Vec<(Box<str>, Subscription)>,
    /// The QoS 2 packet identifiers that wait for a PUBREL.
    pub receipts: Vec<u16>,
}
