//! Which copy of a message one session gets: as it is published, or replayed for a new subscription.

use std::collections::BTreeSet;

use super::acl_cache::{AclAction, AclCache};
use crate::auth::{Permissions, Rules};
use crate::message::{ClientKey, Content, DeliveryOptions, Message, Subscriber, Subscription};
use crate::observe::{Recall, Recalled};
use crate::routing::{Cursor, Retained, Router, Step};
use crate::time::{Millis, NEVER};
use crate::topic::{Filter, TopicMark, matches};

/// A session, on a shard or in the store.
#[derive(Clone, Copy)]
pub(crate) struct Recipient<'a> {
    pub key: ClientKey,
    pub client_id: &'a str,
    pub permissions: Option<&'a Permissions>,
}

/// The sessions whose replays wait for the history to be read. They are tried again after a millisecond.
pub(crate) struct Recalling<Id> {
    sessions: BTreeSet<Id>,
    due: Millis,
}

impl<Id> Default for Recalling<Id> {
    fn default() -> Self {
        Self { sessions: BTreeSet::new(), due: NEVER }
    }
}

impl<Id: Ord> Recalling<Id> {
    pub(crate) fn add(&mut self, session: Id, now: Millis) {
        self.sessions.insert(session);
        self.due = self.due.min(now + 1);
    }

    #[inline]
    pub(crate) fn due(&self) -> Millis {
        self.due
    }

    /// Some of them may have ended.
    #[inline]
    pub(crate) fn take_due(&mut self, now: Millis) -> BTreeSet<Id> {
        if self.due <= now { std::mem::take(self).sessions } else { BTreeSet::new() }
    }
}

pub(crate) enum Replayed {
    Send(Message, DeliveryOptions),
    /// It looked at some topics, which are not to be sent.
    Skipped,
    /// The JSON of a notice for the client.
    Notice(String),
    /// The history is being read. The session has to join the [`Recalling`].
    NotYet,
    Done,
}

impl Recipient<'_> {
    /// Its one copy for all its `matching` plain subscriptions, if it is to have one. `mark` is that of the topic.
    #[inline(always)]
    pub(crate) fn live_copy(
        self,
        content: &Content<'_>,
        mark: Option<TopicMark>,
        matching: &[Subscriber],
        acl: &mut AclCache,
    ) -> Option<DeliveryOptions> {
        if !acl.allows(self.permissions, AclAction::Receive, content.topic, mark) {
            return None;
        }
        DeliveryOptions::live(content, self.key, matching)
    }

    pub(crate) fn may_receive(self, topic: &str) -> bool {
        self.permissions.is_none_or(|permissions| permissions.may_receive(topic))
    }

    /// Takes one step in the retained messages or the history that a subscription is owed.
    pub(crate) fn replay(
        self,
        retained: &Retained,
        cursor: &mut Cursor,
        asked: Subscription,
        rules: Option<&Rules>,
        now: Millis,
    ) -> Replayed {
        if let Some(recall) = &mut cursor.recall {
            return self.recall(recall, asked);
        }
        // By the client id, since keys change at a restart.
        let is_own = |message: &Message| message.provenance().is_some_and(|it| it.client_id == self.client_id);
        match retained.step(cursor, now) {
            Step::Found(message)
                if self.may_receive(message.topic())
                    && !(asked.options.no_local && is_own(message))
                    && !rules.is_some_and(|rules| is_withheld(rules, message)) =>
            {
                Replayed::Send(message.clone(), DeliveryOptions::replayed(&message.content(), asked))
            }
            Step::Found(_) | Step::Skipped => Replayed::Skipped,
            Step::Done => Replayed::Done,
        }
    }

    fn recall(self, recall: &mut Recall, asked: Subscription) -> Replayed {
        match recall.next() {
            Some(Recalled::Message(_, message)) if self.may_receive(message.topic()) => {
                let options = DeliveryOptions::as_published(&message.content(), asked);
                Replayed::Send(message, options)
            }
            Some(Recalled::Message(..)) => Replayed::Skipped,
            Some(Recalled::Notice(json)) => Replayed::Notice(json),
            None if recall.is_over() => Replayed::Done,
            None => Replayed::NotYet,
        }
    }
}

/// Whether a live message is not to be queued for a session, because one of its replays will have it.
pub(crate) fn is_left_to_replay<'a>(
    replays: impl Iterator<Item = &'a mut Cursor>,
    (router, session): (&Router, u32),
    content: &Content<'_>,
    options: &DeliveryOptions,
) -> bool {
    let is_matching =
        |text: &str| Filter::parse(text).is_ok_and(|it| it.group.is_none() && matches(it.pattern, content.topic));
    let is_sole = || router.subscriptions(session).filter(|(text, _)| is_matching(text)).count() == 1;
    let mut recalls = replays.filter_map(|cursor| cursor.recall.as_mut());
    options.group.is_none() && recalls.any(|recall| recall.takes_over(content, is_sole))
}

/// Whether a retained message's publisher may no longer write there, and its policy has `check_retain_source`.
#[inline]
pub(crate) fn is_withheld(rules: &Rules, message: &Message) -> bool {
    rules.checks_retain_source
        && message.provenance().is_some_and(|it| rules.withholds(it.owner, it.client_id, message.topic()))
}
