//! Who wants what: subscribers, shared groups and the retained replica. A shard and the store each have their own.

mod groups;
mod retained;
mod roster;
mod rotation;
mod router;
mod runs;
mod summary;
mod turns;

pub(crate) use groups::{Destination, Presence, takes_into_backlog};
pub(crate) use retained::{Cursor, Retained, Step, TopicClaim};
pub(crate) use rotation::{Readiness, Rotation};
pub(crate) use router::{Matches, Router};
pub(crate) use runs::Origin;
