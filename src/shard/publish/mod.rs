//! The one entrance for a message, whatever its source: whether it is taken, and where it goes.

mod burst;
mod check;
mod entrance;
mod events;
mod retained;
mod route;
mod sys;
mod wills;

use super::deliver::Courier;

pub(crate) use burst::allows_bursts;
pub(crate) use check::{Author, Checker, Refusal, check_topic};
pub(crate) use entrance::{Outcome, Source};
pub(crate) use events::{Event, Report, Subject, why_it_ended};
pub(crate) use retained::RetainedMessages;
pub(crate) use sys::SysFigures;
pub(crate) use wills::RestoredWills;

/// The parts that a publish touches, lent together.
pub(crate) struct Publisher<'a> {
    pub courier: Courier<'a>,
    pub checker: &'a mut Checker,
    pub retained: &'a mut RetainedMessages,
}
