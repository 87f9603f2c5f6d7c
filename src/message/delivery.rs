//! One session's copy of a message, and the options that it is sent with.

use std::num::NonZeroU64;

use super::{ClientKey, Content, GroupId, Mark, Message, Subscriber, Subscription};
use crate::packet::QoS;
use crate::time::{Millis, NEVER};

/// The Subscription Identifiers that go out with a message. Nearly always there is none or one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum SubscriptionIds {
    #[default]
    None,
    One(u32),
    #[allow(clippy::box_collection, reason = "keeps every queue entry small")]
    Many(Box<Vec<u32>>),
}

impl SubscriptionIds {
    /// 0 stands for no identifier.
    #[inline(always)]
    fn of(id: u32) -> Self {
        if id == 0 { Self::None } else { Self::One(id) }
    }

    /// 0 is ignored.
    #[inline]
    pub(crate) fn push(&mut self, id: u32) {
        match self {
            _ if id == 0 => {}
            Self::None => *self = Self::One(id),
            Self::One(first) => *self = Self::Many(Box::new(vec![*first, id])),
            Self::Many(ids) => ids.push(id),
        }
    }

    #[inline]
    pub(crate) fn as_slice(&self) -> &[u32] {
        match self {
            Self::None => &[],
            Self::One(id) => std::slice::from_ref(id),
            Self::Many(ids) => ids,
        }
    }
}

/// What a session's subscriptions make of one message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct DeliveryOptions {
    pub qos: QoS,
    pub retain: bool,
    pub ids: SubscriptionIds,
    /// The group whose turn it was. Another member may take the message over.
    pub group: Option<GroupId>,
    /// One more than its position in that group's backlog, if it is leased from there.
    leased: Option<NonZeroU64>,
}

/// An entry of a group's backlog that has been dealt to a member. It stays in the backlog, and goes to no other member,
/// until the lease is settled. That has to happen exactly once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lease {
    pub group: GroupId,
    pub position: u64,
}

impl DeliveryOptions {
    /// From no group.
    pub(crate) fn new(qos: QoS, retain: bool, ids: SubscriptionIds) -> Self {
        Self { qos, retain, ids, group: None, leased: None }
    }

    /// Merges the matching subscriptions of the session `client` into one copy (MQTT-3.3.4-2, MQTT-3.3.4-4).
    /// `None` when No Local excludes them all.
    #[inline(always)]
    pub(crate) fn live(content: &Content<'_>, client: ClientKey, matching: &[Subscriber]) -> Option<Self> {
        let is_wanted = |it: &&Subscriber| !(it.subscription.options.no_local && content.publisher == client);
        match matching {
            [only] => is_wanted(&only).then(|| Self::as_published(content, only.subscription)),
            _ => Self::merged(content, matching.iter().filter(is_wanted)),
        }
    }

    fn merged<'a>(content: &Content<'_>, matching: impl Iterator<Item = &'a Subscriber>) -> Option<Self> {
        let mut merged = None;
        for Subscriber { subscription: Subscription { options: asked, id }, .. } in matching {
            let options: &mut Self = merged.get_or_insert_default();
            options.qos = options.qos.max(asked.qos.min(content.qos));
            options.retain |= content.retain && asked.retain_as_published;
            options.ids.push(*id);
        }
        merged
    }

    pub(crate) fn shared(content: &Content<'_>, member: Subscriber, group: GroupId) -> Self {
        let mut options = Self::as_published(content, member.subscription);
        options.group = Some(group);
        options
    }

    /// For one subscription alone.
    #[inline(always)]
    pub(crate) fn as_published(content: &Content<'_>, subscription: Subscription) -> Self {
        let retain = content.retain && subscription.options.retain_as_published;
        Self { retain, ..Self::single(content, subscription) }
    }

    pub(crate) fn with_lease(self, Lease { group, position }: Lease) -> Self {
        Self { group: Some(group), leased: NonZeroU64::new(position + 1), ..self }
    }

    #[inline]
    pub(crate) fn lease(&self) -> Option<Lease> {
        let position = self.leased?.get() - 1;
        Some(Lease { group: self.group?, position })
    }

    /// For a retained message that is sent because of a SUBSCRIBE (MQTT-3.3.1-9).
    pub(crate) fn replayed(content: &Content<'_>, subscription: Subscription) -> Self {
        Self { retain: true, ..Self::single(content, subscription) }
    }

    /// What a delivery with these options takes apart from its message.
    #[inline]
    pub(crate) fn delivery_size(&self) -> usize {
        size_of::<Delivery>() + size_of_val(self.ids.as_slice())
    }

    #[inline(always)]
    fn single(content: &Content<'_>, subscription: Subscription) -> Self {
        Self::new(subscription.options.qos.min(content.qos), false, SubscriptionIds::of(subscription.id))
    }
}

/// How far an earlier connection got with a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Never sent. It may still expire, be dropped, or pass to another member of its group.
    Fresh,
    /// Perhaps sent: it goes out again with DUP and the same packet identifier.
    Sent,
    /// Its PUBREC came, so only PUBREL is owed.
    Released,
}

#[derive(Clone, Debug)]
pub(crate) struct Delivery {
    pub message: Message,
    pub options: DeliveryOptions,
    /// The message's own expiry, or `default_ttl` from when it was queued.
    pub expires_at: Millis,
    /// 0 until it has one, and always at QoS 0.
    pub packet_id: u16,
    pub stage: Stage,
}

impl Delivery {
    pub(crate) fn fresh(message: Message, options: DeliveryOptions, expires_at: Millis) -> Self {
        Self { message, options, expires_at, packet_id: 0, stage: Stage::Fresh }
    }

    /// The copy of one that is in flight, and so can no longer expire.
    pub(crate) fn sent(message: Message, options: DeliveryOptions, packet_id: u16) -> Self {
        Self { message, options, expires_at: NEVER, packet_id, stage: Stage::Sent }
    }

    /// What it counts for against one client's limits.
    pub(crate) fn size(&self) -> usize {
        self.message.size() + self.own_size()
    }

    /// What it takes apart from the message, which others may share.
    pub(crate) fn own_size(&self) -> usize {
        self.options.delivery_size()
    }
}

/// Messages that have ended undelivered, and the marks of those among them that have one.
#[derive(Debug, Default)]
pub(crate) struct Lost {
    pub count: u64,
    pub marks: Vec<Mark>,
}

impl Lost {
    pub(crate) fn one(mark: Option<Mark>) -> Self {
        Self::from_iter([mark])
    }

    #[inline]
    pub(crate) fn add(&mut self, mark: Option<Mark>) {
        self.count += 1;
        self.marks.extend(mark);
    }
}

impl FromIterator<Option<Mark>> for Lost {
    fn from_iter<I: IntoIterator<Item = Option<Mark>>>(marks: I) -> Self {
        let mut lost = Self::default();
        for mark in marks {
            lost.add(mark);
        }
        lost
    }
}

macro_rules! drop_reasons {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// Why a message did not reach a session or a group that was subscribed to it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum DropReason {
            $($(#[$doc])* $variant,)*
        }

        impl DropReason {
            pub(crate) const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// In notices, logs and metrics: the setting that was reached, where there is one.
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

drop_reasons! {
    ClientQueueFull = "max_queued_bytes_per_client",
    TooManyMessages = "max_queued_messages",
    AllQueuesFull = "max_queued_bytes",
    StoreFull = "store_full",
    Expired = "expired",
    TooLargeForClient = "client_maximum_packet_size",
    /// It lost the right to read the topic while the message waited, or no member of the group has that right.
    Forbidden = "forbidden",
    /// At QoS 0, and still unsent when the connection ended.
    Disconnected = "disconnected",
    /// Unsent or unacknowledged when the session ended.
    SessionEnded = "session_ended",
    /// The group lost its last member.
    GroupEnded = "group_ended",
    /// In a cluster: the node that wanted it was silent, or left without having confirmed it.
    NodeLost = "node_lost",
}
