//! The way out: what this node's clients publish, and the rows of its partitions' outboxes.

mod flights;
mod lanes;

mod dispatch;
mod publish;

pub(super) use flights::{Flights, Line, OnConfirmed};
pub(super) use lanes::{Lanes, Order, Outgoing, Sent, Step};
