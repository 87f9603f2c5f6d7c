//! The futures that wait for the driver. Each says what for, so that one answer does not wake a thousand tasks.

use std::collections::BTreeMap;
use std::task::Waker;

use crate::ReasonCode;
use crate::client::session::{Answers, Outcome};

/// What a thread or a task waits for.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::client) enum WaitingFor {
    Answer,
    Message,
}

/// What ends a wait, apart from the end of the client.
#[derive(Clone)]
pub(in crate::client) enum Until {
    Accepted,
    /// For what came when [`State::queued`] had this value.
    Room(u64),
    Published(Outcome<ReasonCode>),
    Answered(Outcome<Answers>),
    /// In the stream with this key.
    Message(usize),
    /// The same, or the refusal of the request.
    Reply(usize, Outcome<ReasonCode>),
    Ended,
}

impl Until {
    pub(super) fn waiting_for(&self) -> WaitingFor {
        if matches!(self, Self::Message(_) | Self::Reply(..)) { WaitingFor::Message } else { WaitingFor::Answer }
    }
}

/// A future's place among the [`Tasks`]. It is never given out twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::client) struct TaskId(u64);

/// Wakers are handed back instead of being woken or dropped here, because either may drop a future, which takes the
/// lock that this is under.
#[derive(Default)]
pub(super) struct Tasks {
    waiting: BTreeMap<TaskId, (Until, Waker)>,
    last: TaskId,
    awaiting_broker: usize,
}

impl Tasks {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn awaits_broker(&self) -> bool {
        self.awaiting_broker > 0
    }

    pub fn add(&mut self, until: Until, waker: Waker) -> TaskId {
        self.last.0 += 1;
        self.awaiting_broker += usize::from(until.waiting_for() == WaitingFor::Answer);
        self.waiting.insert(self.last, (until, waker));
        self.last
    }

    #[must_use]
    pub fn remove(&mut self, id: TaskId) -> Option<Waker> {
        let (until, waker) = self.waiting.remove(&id)?;
        self.awaiting_broker -= usize::from(until.waiting_for() == WaitingFor::Answer);
        Some(waker)
    }

    /// Those whose wait is over, oldest first.
    pub fn take_ready(&mut self, is_over: impl Fn(&Until) -> bool) -> Vec<Waker> {
        let ready = self.waiting.extract_if(.., |_, (until, _)| is_over(until));
        let leave = |(_, (until, waker)): (TaskId, (Until, Waker))| {
            self.awaiting_broker -= usize::from(until.waiting_for() == WaitingFor::Answer);
            waker
        };
        ready.map(leave).collect()
    }
}
