//! Several brokers as one, on NATS JetStream, which is called the engine here. docs/cluster.md has the promises.
//!
//! This is what holds the nodes together: who is a member, who has which partition, the partitions' logs, and the links.
//! What the nodes say to each other about messages is the [gateway](crate::gateway)'s. Each module imports only from
//! those above it here, and all but the last two run in the simulation too:
//!
//! | Module | Job |
//! | --- | --- |
//! | `records` | What nodes write there about themselves and the cluster |
//! | `engine` | What the engine has to offer |
//! | `placement` | Which member has each partition |
//! | `lease` | For how long this node may act |
//! | `link` | Byte streams between nodes, over messages that may be lost |
//! | `log` | A partition's commits in the engine: writing, following, fencing and snapshots |
//! | `duties` | What the view asks of this node for each partition |
//! | `roster` | What this node knows of the cluster, for its other threads |
//! | `membership` | Joining, renewing, evicting, and moving partitions |
//! | `partition` | Following a partition's log, and taking it over |
//! | `nats` | The real engine |
//! | `node` | The threads that run all that |

mod engine;
mod records;

mod placement;

mod lease;
mod link;
mod log;

mod duties;

mod roster;

mod membership;
mod partition;

mod nats;

mod node;

pub(crate) use duties::Seat;
#[cfg(test)]
pub(crate) use engine::{EngineError, Registry, Stream, Versioned};
pub(crate) use lease::{Lease, Standing, boot_clock};
pub(crate) use link::{End, Exchange, Pipe, Service};
pub(crate) use log::Promotion;
#[cfg(test)]
pub(crate) use log::compact;
#[cfg(test)]
pub(crate) use membership::{Candidate, Membership};
pub(crate) use node::{ClusterError, Host, Importer, Node, OwnStore, back_up, check_files};
#[cfg(test)]
pub(crate) use node::{FLUSH_PATIENCE, LEAVE_PATIENCE, PARTITION_RETRY};
#[cfg(test)]
pub(crate) use partition::{LocalPartition, NextStep};
pub(crate) use records::Incarnation;
#[cfg(test)]
pub(crate) use records::{MAX_MEMBERS, Member, VIEW_KEY, View, encode};
pub(crate) use roster::{NodeFacts, NodeRole, Roster, ViewChange, ViewWatcher};
