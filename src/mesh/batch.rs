//! Messages that cross a link together, and what a link has to know about each role's messages.

use std::collections::VecDeque;
use std::sync::Arc;

use super::peer::Announcement;
use super::shard::ShardMessage;
use super::store::{InlineRequest, Request, StoreMessage};
use crate::message::Message;

/// One entry on a link to a peer that receives `M`.
pub(crate) enum PeerMessage<M> {
    Message(M),
    Announce(Arc<Announcement>),
    /// An announcement of nothing. It is only there to be heard.
    Mark,
    /// The sender has applied this many of the receiver's announcements.
    Heard(u64),
}

/// What waits for one link, or crosses it together.
pub(crate) struct Batch {
    pub(super) messages: Messages,
    pub(super) bytes: usize,
}

pub(crate) enum Messages {
    ForShard(VecDeque<PeerMessage<ShardMessage>>),
    ForStore(VecDeque<PeerMessage<StoreMessage>>),
}

impl Batch {
    pub(super) fn new(for_store: bool) -> Self {
        let messages =
            if for_store { Messages::ForStore(VecDeque::new()) } else { Messages::ForShard(VecDeque::new()) };
        Self { messages, bytes: 0 }
    }

    /// Roughly the memory that it keeps alive.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        match &self.messages {
            Messages::ForShard(messages) => messages.is_empty(),
            Messages::ForStore(messages) => messages.is_empty(),
        }
    }

    /// Those of its messages that are for a shard.
    #[cfg(test)]
    pub(crate) fn shard_messages(&self) -> Vec<&ShardMessage> {
        let Messages::ForShard(entries) = &self.messages else { return Vec::new() };
        entries
            .iter()
            .filter_map(|it| if let PeerMessage::Message(message) = it { Some(message) } else { None })
            .collect()
    }
}

/// The type of message that one kind of peer receives.
pub(crate) trait Role: Sized {
    /// The messages of a batch that is addressed to a peer of this role.
    fn of(messages: &Messages) -> &VecDeque<PeerMessage<Self>>;
    fn of_mut(messages: &mut Messages) -> &mut VecDeque<PeerMessage<Self>>;

    /// The ticket that it carries. It waits, and its link with it, until all earlier tickets are applied.
    fn ticket(&self) -> Option<u64>;

    /// The message that it is to retain.
    fn retained(&self) -> Option<&Message>;

    /// The ticket that has to be applied before it.
    fn follows(&self) -> u64 {
        self.ticket().map_or(0, |ticket| ticket - 1)
    }

    /// Roughly the memory that it keeps alive, apart from its own.
    fn size(&self) -> usize;
}

impl Role for ShardMessage {
    #[inline]
    fn of(messages: &Messages) -> &VecDeque<PeerMessage<Self>> {
        let Messages::ForShard(messages) = messages else { panic!("the store's link was taken for a shard's") };
        messages
    }

    #[inline]
    fn of_mut(messages: &mut Messages) -> &mut VecDeque<PeerMessage<Self>> {
        let Messages::ForShard(messages) = messages else { panic!("the store's link was taken for a shard's") };
        messages
    }

    fn ticket(&self) -> Option<u64> {
        if let Self::Retain { ticket, .. } = self { Some(*ticket) } else { None }
    }

    fn retained(&self) -> Option<&Message> {
        if let Self::Retain { message, .. } = self { Some(message) } else { None }
    }

    fn size(&self) -> usize {
        match self {
            Self::Publish(message) | Self::Event(message, _) | Self::Retain { message, .. } => message.size(),
            Self::Group(message) => message.size(),
            Self::Deal(deal) => deal.message.size(),
            Self::Reply(reply) => reply.size(),
            _ => 0,
        }
    }
}

impl Role for StoreMessage {
    #[inline]
    fn of(messages: &Messages) -> &VecDeque<PeerMessage<Self>> {
        let Messages::ForStore(messages) = messages else { panic!("a shard's link was taken for the store's") };
        messages
    }

    #[inline]
    fn of_mut(messages: &mut Messages) -> &mut VecDeque<PeerMessage<Self>> {
        let Messages::ForStore(messages) = messages else { panic!("a shard's link was taken for the store's") };
        messages
    }

    fn ticket(&self) -> Option<u64> {
        match self {
            Self::Request(_, InlineRequest::Retain(_, ticket, _)) => Some(*ticket),
            Self::Request(_, InlineRequest::Boxed(request)) => request.ticket(),
            Self::Ticket(ticket) => Some(*ticket),
            _ => None,
        }
    }

    fn retained(&self) -> Option<&Message> {
        if let Self::Request(_, InlineRequest::Retain(message, ..)) = self { Some(message) } else { None }
    }

    fn follows(&self) -> u64 {
        match self {
            Self::Request(_, InlineRequest::Boxed(request)) if let Request::Subscribe { after, .. } = **request => {
                after
            }
            _ => self.ticket().map_or(0, |ticket| ticket - 1),
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Request(_, InlineRequest::Publish(message) | InlineRequest::Retain(message, ..)) => message.size(),
            Self::Request(_, InlineRequest::Boxed(request)) => request.size(),
            Self::Group(message) => message.size(),
            _ => 0,
        }
    }
}
