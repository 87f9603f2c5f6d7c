//! The parts of a question that one history can answer by itself.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::archive::Archive;
use super::block::Owner;
use super::events::{self, ClientEvent, Subjects};
use super::messages::{self, Received};
use super::outcomes::{self, MessageRef, RecipientList};
use super::question::{Question, Scope};
use crate::observe::{Event, Span};
use crate::topic::covers;

/// In their order. Each goes to all nodes of a cluster, and is made from what they found for the one before.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Lookup {
    /// The marks of what went to this client or group.
    SentTo(String),
    /// The messages, or only those with these marks.
    Messages(Option<BTreeSet<u64>>),
    /// What became of these, which are in the order of their marks.
    Steps { messages: Vec<MessageRef>, is_partial: bool },
    /// The events that may explain that, and the restarts in these times.
    Causes(Subjects, Span),
}

/// A lookup fills the fields that concern it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Found {
    pub(super) marks: BTreeSet<u64>,
    pub(super) messages: Vec<(Owner, Received)>,
    /// One for each message that was asked about.
    pub(super) recipient_lists: Vec<RecipientList>,
    pub(super) events: Vec<ClientEvent>,
    /// Earlier messages or events are left out.
    pub(super) more: bool,
    pub(super) restarts: Vec<Event>,
    pub(super) recorded_since: Option<u64>,
    /// The question goes beyond `history.topics`.
    pub(super) is_beyond: bool,
    pub(super) gaps: Vec<Event>,
}

impl Lookup {
    /// `recorded` is `history.topics`.
    pub(super) fn run(&self, archive: &mut Archive, question: &Question, scope: &Scope, recorded: &[String]) -> Found {
        let mut found = Found::default();
        match self {
            Self::SentTo(to) => found.marks = messages::sent_to(archive, question, scope, to),
            Self::Messages(marks) => {
                (found.messages, found.more) = messages::find(archive, question, scope, marks.clone());
            }
            Self::Steps { messages, is_partial } => {
                found.recipient_lists = outcomes::follow(archive, messages, question.to.as_deref(), *is_partial);
            }
            Self::Causes(subjects, times) => {
                (found.events, found.more) = events::find(archive, question, scope, subjects);
                found.restarts = events::find_restarts(archive, *times);
                found.recorded_since = archive.first_time();
                let asked = question.patterns.first().map_or("#", String::as_str);
                found.is_beyond = !recorded.iter().any(|it| it == "#" || covers(it, asked));
            }
        }
        Found { gaps: std::mem::take(&mut archive.gaps), ..found }
    }
}
