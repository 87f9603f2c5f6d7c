//! Messages from the other broker. Each is published here under its own packet identifier, and the session's answer
//! is the answer.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::mem;

use super::state::Context;
use crate::limit::Limit;
use crate::message::{Content, Message};
use crate::packet::{AckKind, Properties, Property, Publish, QoS, ReasonCode, Version};
use crate::protocol::Violation;
use crate::realm::RealmId;
use crate::shard::{Hold, LocalId, Outcome, Refusal, excerpt};
use crate::time::{Millis, NEVER, after_seconds};
use crate::topic::{TopicError, check_name};

/// With this much waiting to be published, or this many answers waiting for the store, no more is read.
const MAX_WAITING_BYTES: usize = 4 << 20;
const MAX_UNANSWERED: usize = 65_535;
/// How often a message is tried while there is no room for it.
const ROOM_PAUSE: Millis = 100;

pub(super) struct Inbound {
    local: LocalId,
    /// Each under its topic on the other broker, with its packet identifier and DUP.
    waiting: VecDeque<(Message, u16, bool)>,
    waiting_bytes: usize,
    retry_at: Millis,
    /// The first of those waits for room in the store or in a quota, which may take long.
    lacks_room: bool,
    unanswered: usize,
    aliases: BTreeMap<u16, String>,
    /// Working space.
    topic: String,
}

impl Inbound {
    pub fn new(local: LocalId) -> Self {
        let (waiting, aliases, topic) = Default::default();
        Self { local, waiting, waiting_bytes: 0, retry_at: 0, lacks_room: false, unanswered: 0, aliases, topic }
    }

    pub fn wants_input(&self) -> bool {
        self.waiting_bytes < MAX_WAITING_BYTES && self.unanswered < MAX_UNANSWERED
    }

    pub fn lacks_room(&self) -> bool {
        self.lacks_room
    }

    pub fn next_pass(&self) -> Millis {
        if self.waiting.is_empty() { NEVER } else { self.retry_at }
    }

    /// One of the session's answers has been passed on.
    pub fn note_answered(&mut self) {
        self.unanswered = self.unanswered.saturating_sub(1);
    }

    pub fn handle_release(&mut self, cx: &mut Context<'_>, packet_id: u16) {
        self.unanswered += 1;
        cx.shard.acknowledge_local(self.local, AckKind::PubRel, packet_id);
    }

    pub fn handle_publish(&mut self, cx: &mut Context<'_>, publish: &Publish<'_>) -> Result<(), Violation> {
        let &Publish { dup, qos, retain, mut topic, packet_id, mut properties, payload } = publish;
        let (mut buffer, aliased, mut expires_at) = (Vec::new(), self.resolve_alias(cx, publish)?, NEVER);
        if !properties.is_empty() {
            let is_forwarded = |it: &Property<'_>| !matches!(it, Property::TopicAlias(_) | Property::SubscriptionId(_));
            properties = Properties::collect(&mut buffer, publish.properties.iter().filter(is_forwarded));
            expires_at = properties.message_expiry().map_or(NEVER, |left| after_seconds(cx.shard.now().steady, left));
            topic = aliased.as_deref().unwrap_or(topic);
        }
        if let Err(TopicError::Empty | TopicError::Wildcard) = check_name(topic) {
            return Err(Violation::BadTopic);
        }
        let content =
            Content { qos, retain, properties, expires_at, ..Content::plain(RealmId::DEFAULT, topic, payload) };
        if self.lacks_room && qos == QoS::AtMostOnce {
            // Or it would fill the room for waiting, and the acknowledgements that may free the store would go unread.
            cx.note_refused(topic, &"it is at QoS 0, and an earlier one still waits for room here");
        } else if !self.waiting.is_empty() || !self.take(cx, content, packet_id, dup) {
            self.waiting_bytes += content.size();
            self.waiting.push_back((Message::new(&content), packet_id, dup));
        }
        Ok(())
    }

    /// The topic, if the packet has only its alias.
    fn resolve_alias(&mut self, cx: &Context<'_>, publish: &Publish<'_>) -> Result<Option<String>, Violation> {
        match publish.properties.iter().find_map(|it| if let Property::TopicAlias(it) = it { Some(it) } else { None }) {
            None => Ok(None),
            Some(alias) if alias > cx.plan.config.topic_alias_maximum => Err(Violation::BadAlias),
            Some(alias) if publish.topic.is_empty() => {
                self.aliases.get(&alias).cloned().map(Some).ok_or(Violation::BadAlias)
            }
            Some(alias) => {
                self.aliases.insert(alias, publish.topic.into());
                Ok(None)
            }
        }
    }

    pub fn retry(&mut self, cx: &mut Context<'_>) {
        while self.retry_at <= cx.shard.now().steady
            && let Some((message, packet_id, dup)) = self.waiting.pop_front()
        {
            if !self.take(cx, message.content(), packet_id, dup) {
                return self.waiting.push_front((message, packet_id, dup));
            }
            self.waiting_bytes -= message.size();
        }
    }

    /// Publishes a message or refuses it, and says whether it did either.
    fn take(&mut self, cx: &mut Context<'_>, content: Content<'_>, packet_id: u16, dup: bool) -> bool {
        let (now, qos) = (cx.shard.now().steady, content.qos);
        let lacked_room = mem::take(&mut self.lacks_room);
        // MQTT 3.1 does not say when a session was lost, and another URL may be another broker. There only DUP tells
        // a repeat from a new message that has the same identifier.
        let trusts_dup = cx.state.dialect.version == Version::V31 || cx.plan.config.url.len() > 1;
        if qos == QoS::ExactlyOnce && trusts_dup && !dup {
            cx.shard.forget_receipts_local(self.local, Some(packet_id));
        }
        let size = content.topic.len() + content.properties.as_bytes().len() + content.payload.len();
        if size > cx.shard.settings().max_packet_size {
            return self.refuse(
                cx,
                &content,
                packet_id,
                ReasonCode::QUOTA_EXCEEDED,
                &"it is over limits.max_packet_size",
            );
        }
        let Some(topic) = cx.plan.incoming.rename(content.topic, &mut self.topic) else {
            return self.refuse(
                cx,
                &content,
                packet_id,
                ReasonCode::SUCCESS,
                &"it came in on none of the bridge's topics",
            );
        };
        self.retry_at = match cx.shard.publish_local(self.local, packet_id, Content { topic, ..content }) {
            // The session has been closed, and the connection is about to be.
            None => NEVER,
            Some(outcome @ (Outcome::Routed { .. } | Outcome::Repeated)) => {
                cx.report.received += u64::from(matches!(outcome, Outcome::Routed { .. }));
                self.unanswered += usize::from(qos > QoS::AtMostOnce);
                return true;
            }
            Some(Outcome::Wait(Hold::Turn)) => now,
            Some(Outcome::Wait(Hold::Until(time))) => time,
            Some(Outcome::Wait(_)) => now + 1,
            Some(Outcome::Refused(refusal)) if qos > QoS::AtMostOnce && lacks_room(refusal) => {
                // A full store or quota has a warning of its own.
                if !lacked_room && matches!(refusal, Refusal::TooLargeToStore(_)) {
                    cx.note_trouble(format!("a message on {:?} waits: {refusal}", excerpt(content.topic)));
                }
                self.lacks_room = true;
                now + ROOM_PAUSE
            }
            Some(Outcome::Refused(refusal)) => return self.refuse(cx, &content, packet_id, refusal.code(), &refusal),
        };
        false
    }

    fn refuse(
        &mut self,
        cx: &mut Context<'_>,
        content: &Content<'_>,
        packet_id: u16,
        code: ReasonCode,
        why: &dyn Display,
    ) -> bool {
        cx.note_refused(content.topic, why);
        if let Some(kind) = AckKind::answering(content.qos) {
            self.unanswered += 1;
            cx.shard.refuse_local(self.local, kind, packet_id, code);
        }
        true
    }
}

fn lacks_room(refusal: Refusal) -> bool {
    refusal.passing_limit().is_some_and(|it| matches!(it.limit, Limit::StoreSize | Limit::QueuedPerRealm))
}
