//! Several brokers as one, on NATS JetStream, which is called the engine here. docs/cluster.md has the promises.
//!
//! One node owns the store and serves every session. The others relay their clients to it, and follow its log so that
//! any of them can take its place. Each module imports only from those above it here, and all but the last two run in
//! the simulation too:
//!
//! | Module | Job |
//! | --- | --- |
//! | `engine` | What the engine has to offer |
//! | `records` | What nodes write there about themselves and the cluster |
//! | `lease` | For how long this node may act |
//! | `link` | Byte streams between nodes, over messages that may be lost |
//! | `log` | The store's commits in the engine: writing, following, fencing and snapshots |
//! | `roster` | What this node knows of the cluster, for its other threads |
//! | `membership` | Joining, renewing, evicting, and choosing the owner |
//! | `nats` | The real engine |
//! | `node` | The threads that run all that |

mod engine;
mod records;

mod lease;
mod link;
mod log;

mod roster;

mod membership;

mod nats;

mod node;

#[cfg(test)]
pub(crate) use engine::{EngineError, Registry, Stream, Versioned};
pub(crate) use lease::{Lease, Standing, boot_clock};
pub(crate) use link::{End, Pipe, Service};
pub(crate) use log::Promotion;
#[cfg(test)]
pub(crate) use log::{Follower, compact};
#[cfg(test)]
pub(crate) use membership::{Candidate, Membership};
pub(crate) use node::{ClusterError, Importer, Node, Offer, OwnStore, Term};
pub(crate) use records::Incarnation;
pub(crate) use roster::{NodeFacts, NodeRole, Roster};
