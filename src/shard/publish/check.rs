//! The first step of a publish, which changes nothing: may it be taken, and who wants it?

use std::sync::Arc;

use crate::auth::Permissions;
use crate::delivery::{AclAction, AclCache};
use crate::limit::{Limit, LimitExceeded};
use crate::message::{Content, MessageRef};
use crate::packet::{QoS, ReasonCode};
use crate::realm::Realm;
use crate::routing::{Matches, Router};
use crate::shard::context::Context;
use crate::topic::{TopicError, check_name, is_bridge_state, is_reserved};

/// Why one message is not taken, though its connection may go on.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Topic(TopicError),
    #[error("topics that begin with $ are the broker's own")]
    Reserved,
    #[error("the client may not publish to this topic")]
    Forbidden,
    #[error("the payload is larger than limits.max_payload_size")]
    TooLarge,
    #[error("the store takes no message of over {0} bytes; raise persistence.max_size, or give it more disk")]
    TooLargeToStore(u64),
    #[error("{0}")]
    LimitExceeded(LimitExceeded),
}

impl Refusal {
    pub fn code(self) -> ReasonCode {
        match self {
            Self::Topic(_) => ReasonCode::TOPIC_NAME_INVALID,
            Self::Reserved | Self::Forbidden => ReasonCode::NOT_AUTHORIZED,
            // The nearest that an acknowledgement may carry (section 3.4.2.1).
            Self::TooLarge | Self::TooLargeToStore(_) => ReasonCode::QUOTA_EXCEEDED,
            Self::LimitExceeded(exceeded) => exceeded.code(),
        }
    }

    /// The limit in its way, if the same message could be taken later.
    pub fn passing_limit(self) -> Option<LimitExceeded> {
        match self {
            Self::LimitExceeded(exceeded) => Some(exceeded),
            Self::TooLargeToStore(_) => Some(Limit::StoreSize.into()),
            Self::Topic(_) | Self::Reserved | Self::Forbidden | Self::TooLarge => None,
        }
    }
}

impl From<Limit> for Refusal {
    fn from(limit: Limit) -> Self {
        Self::LimitExceeded(limit.into())
    }
}

/// The rules that bind whoever a message is from.
#[derive(Clone, Copy)]
pub(crate) enum Author<'a> {
    /// `exceeded` is what its rates say of this message.
    Client { realm: &'a Arc<Realm>, permissions: Option<&'a Permissions>, exceeded: Option<LimitExceeded> },
    /// A will cannot be tried again later, so no quota refuses it.
    Will { permissions: Option<&'a Permissions> },
    /// It may publish to any topic that begins with `$`.
    Broker,
}

#[inline(always)]
pub(crate) fn check_topic(cx: &Context, topic: &str, permissions: Option<&Permissions>) -> Result<(), Refusal> {
    check_name(topic).map_err(Refusal::Topic)?;
    if topic.starts_with('$') && !is_open_to_clients(cx, topic) {
        Err(Refusal::Reserved)
    } else if permissions.is_some_and(|permissions| !permissions.may_publish(topic)) {
        Err(Refusal::Forbidden)
    } else {
        Ok(())
    }
}

#[cold]
fn is_open_to_clients(cx: &Context, topic: &str) -> bool {
    is_bridge_state(topic) || (cx.settings.config.server.allow_dollar_topics && !is_reserved(topic))
}

/// Working space for [`Checker::check`], and what permissions have lately said.
#[derive(Default)]
pub(crate) struct Checker {
    matches: Matches,
    acl: AclCache,
}

/// Who wants one message. Routing needs it, and only the [`Checker`] makes one.
pub(crate) struct Audience<'a> {
    pub(super) matches: &'a Matches,
    pub(super) acl: &'a mut AclCache,
}

impl Checker {
    #[inline(always)]
    pub fn check(
        &mut self,
        cx: &Context,
        router: &mut Router,
        author: Author<'_>,
        message_ref: &mut MessageRef<'_>,
    ) -> Result<Audience<'_>, Refusal> {
        let permissions = match author {
            Author::Client { permissions, .. } | Author::Will { permissions } => {
                check_topic(cx, message_ref.content.topic, None)?;
                permissions
            }
            Author::Broker => check_name(message_ref.content.topic).map(|()| None).map_err(Refusal::Topic)?,
        };
        let audience = self.audience(router, message_ref);
        if !audience.acl.allows(permissions, AclAction::Publish, message_ref.content.topic, message_ref.mark) {
            return Err(Refusal::Forbidden);
        }
        match author {
            Author::Client { exceeded: Some(exceeded), .. } => return Err(Refusal::LimitExceeded(exceeded)),
            Author::Client { realm, .. }
                if cx.store_is_full
                    || cx.settings.has_publish_limits
                    || is_too_large_to_store(cx, &message_ref.content) =>
            {
                audience.check_room(cx, router, realm, &message_ref.content)?
            }
            _ => {}
        }
        Ok(audience)
    }

    /// For a message that has been checked, perhaps on another shard.
    #[inline(always)]
    pub(super) fn audience(&mut self, router: &mut Router, message_ref: &mut MessageRef<'_>) -> Audience<'_> {
        message_ref.mark = router.find(message_ref.content.realm, message_ref.content.topic, &mut self.matches);
        Audience { matches: &self.matches, acl: &mut self.acl }
    }

    pub(super) fn acl(&mut self) -> &mut AclCache {
        &mut self.acl
    }
}

impl Audience<'_> {
    #[inline(never)]
    fn check_room(&self, cx: &Context, router: &Router, realm: &Realm, content: &Content<'_>) -> Result<(), Refusal> {
        if cx.settings.config.limits.max_payload_size.is_some_and(|most| content.payload.len() as u64 > most) {
            Err(Refusal::TooLarge)
        } else if cx.store_is_full && self.would_fill_store(cx, router, content) {
            Err(Limit::StoreSize.into())
        } else if is_too_large_to_store(cx, content) && self.would_fill_store(cx, router, content) {
            Err(Refusal::TooLargeToStore(cx.largest_stored))
        } else if self.queue_quota(cx, realm, content).is_some_and(|limit| realm.queued_anywhere() >= limit) {
            Err(Limit::QueuedPerRealm.into())
        } else {
            Ok(())
        }
    }

    /// The realm's `max_queued_per_realm`, if the message could come to count against it.
    pub(super) fn queue_quota(&self, cx: &Context, realm: &Realm, content: &Content<'_>) -> Option<u64> {
        let may_wait = is_kept(cx, content) && !self.matches.is_empty();
        cx.settings.limits_of(realm).max_queued_per_realm.filter(|_| may_wait)
    }

    fn would_fill_store(&self, cx: &Context, router: &Router, content: &Content<'_>) -> bool {
        let Some(store) = cx.mesh.topology().store() else { return false };
        let queued = self.matches.peers.contains(&store)
            || self.matches.groups.iter().any(|&group| router.groups.member_count(group).persistent > 0);
        (content.retain && !content.payload.is_empty()) || (is_kept(cx, content) && queued)
    }
}

#[inline(always)]
fn is_too_large_to_store(cx: &Context, content: &Content<'_>) -> bool {
    (content.topic.len() + content.properties.as_bytes().len() + content.payload.len()) as u64 > cx.largest_stored
}

/// Whether it would wait for a client that is away.
fn is_kept(cx: &Context, content: &Content<'_>) -> bool {
    content.qos > QoS::AtMostOnce || cx.settings.config.limits.queue_qos0_messages
}
