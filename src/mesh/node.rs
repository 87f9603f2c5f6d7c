//! What a node's gateway says and hears: in the store's seat among the shards, and as the only shard of a partition.

use std::net::SocketAddr;
use std::sync::Arc;

use super::shard::Deal;
use super::store::{Recovered, StoredId, Will};
use crate::message::{ClientKey, GroupId, Lease, Message};
use crate::realm::Realm;

/// From a shard.
pub(crate) enum NodeRequest {
    Detour(Detour),
    /// It is done once every node has heard of the filters that the shard has announced.
    Barrier,
    /// May the connection with this number have that client id? [`NodeReply::Verdict`] follows.
    Claim(u64, Claim),
    /// Nobody here is connected under it, or waits to be.
    Release(ClientKey),
    /// The answer to [`NodeReply::Displace`].
    Displaced {
        client: ClientKey,
        question: u64,
        is_granted: bool,
    },
    /// It stays in the store, and is no longer this node's to publish.
    AbandonWill(StoredId),
    /// The answer to [`NodeReply::Unload`].
    Unloaded(u8),
}

/// A message that its shard has not routed at all. It has to be committed before anyone gets it, or follows such a one.
pub(crate) struct Detour {
    pub message: Message,
    /// Its realm, if it is to be retained.
    pub retain: Option<Arc<Realm>>,
    /// All that match.
    pub groups: Vec<GroupId>,
    /// As in [`super::store::Publish`].
    pub receipt: Option<(StoredId, u16)>,
    pub will: Option<StoredId>,
}

/// A client that has logged in.
#[derive(Clone)]
pub(crate) struct Claim {
    pub client: ClientKey,
    pub realm: Arc<Realm>,
    pub client_id: Box<str>,
    pub owner: Option<Box<str>>,
    pub address: SocketAddr,
    /// So only the host of its partition can serve it.
    pub may_be_durable: bool,
}

/// To a shard.
pub(crate) enum NodeReply {
    /// These requests are not safe, whatever [`super::store::Reply::Committed`] says, until they are resumed.
    Stalled(Vec<u64>),
    Resumed(Vec<u64>),
    /// While this is true, the client's messages for other nodes or for a partition have to wait.
    Pause(ClientKey, bool),
    Verdict {
        connection: u64,
        client: ClientKey,
        is_granted: bool,
    },
    /// The client is about to connect to another node, so its session here has to end. Unless that is forced, another
    /// user's stays.
    Displace {
        claim: Claim,
        question: u64,
        is_forced: bool,
    },
    /// It has connected to another node already.
    Supersede(ClientKey),
    /// This node serves the sessions of that partition from now on.
    Load(u8, Arc<Recovered>),
    Unload(u8),
    /// Their clients have `persistence.will_grace` to return.
    Wills(Vec<Will>),
}

/// To a partition's store, which reads all that has come before it commits.
pub(crate) enum PartitionRequest {
    /// A row that only the gateway reads.
    Put(RowKey, Vec<u8>),
    Remove(RowKey),
    /// A number that is written with the next commit, and brings none on.
    Note(RowKey, u64),
    Receipt(StoredId, u16),
    /// For the replica alone. `number` is the message's place in the cluster's order, which lasts.
    Retain {
        ticket: u64,
        number: u64,
        message: Message,
        realm: Arc<Realm>,
    },
    /// For a durable member here. Its lease is settled by a row, and then a message to the gateway.
    Deal(Deal),
    /// An entry of a backlog here that was with a member before the start.
    RestoreLease(Lease),
    /// This group, whose backlog belongs here, has members.
    OpenBacklog(GroupId),
    /// It has heard of all members and leases, so the backlogs may deal, and end.
    TendBacklogs,
}

/// Names one of the gateway's rows in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RowKey {
    /// The number of the last parcel from a source. Posts have marks of their own.
    Mark {
        source: u64,
        is_for_posts: bool,
    },
    /// The last number that the outbox has given.
    Counter,
    Outbox(u64),
    /// A lease of another partition's backlog that a member here is done with. The row has a byte, which is 1 if the
    /// entry is returned.
    Settled(Lease),
}
