//! Requests to the members of a cluster, this node among them, each of which answers for itself alone.

mod inquiry;
mod member;

pub(super) use inquiry::{Inquiry, Replies, ask_everywhere, named, node_question, read_question};
pub(super) use member::{Member, Members, NodeRequest, PING, read_refusal};
