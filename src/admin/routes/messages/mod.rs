//! The routes about messages: those that are retained, passing or past, and publishing one.

pub(super) mod history;
pub(super) mod live;
mod publish;
mod topics;
pub(super) mod trace;
