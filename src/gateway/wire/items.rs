//! The items on a pipe between two gateways, and the rows of an outbox.

use std::sync::Arc;

use super::codec::{Deadline, Reader, Wire, Writer, wire_enum, wire_struct};
use crate::cluster::Incarnation;
use crate::mesh::node::Claim;
use crate::mesh::store::{StoredId, Will};
use crate::mesh::{Announcement, MemberTerms, Settlement};
use crate::message::{ClientKey, GroupId, Lease, Message};
use crate::realm::{Realm, RealmId, RealmRecord, Realms};
use crate::store::Numbered;
use crate::time::Time;

/// Where `partition` is `None`, it is about the sender's own shards.
#[derive(Clone)]
pub(crate) enum Item {
    /// The sender hosts this partition, and lists its filters next. `term` tells its times as a host apart, and
    /// `counter` is the last number of the partition's outbox.
    Begin {
        partition: u8,
        epoch: u64,
        term: u64,
        counter: u64,
    },
    Announce {
        partition: Option<u8>,
        announcement: Box<Announcement>,
    },
    /// What has not been announced again since the beginning no longer stands.
    Listed {
        partition: Option<u8>,
    },
    /// It takes that partition's clients.
    Serving(u8),
    Gone(u8),
    Space {
        partition: u8,
        is_full: bool,
        largest: u64,
    },
    /// To be answered once the receiver's shards have heard all that came before it.
    Barrier(u64),
    Passed(u64),

    /// From the shared partition. With `is_whole` there are no others.
    Realms {
        managed: Vec<(RealmId, Box<str>, RealmRecord)>,
        is_whole: bool,
    },
    RealmEnded(RealmId),
    /// What waits on the sender for each realm's clients that are offline.
    Queued(Vec<(Arc<Realm>, u64)>),
    WantRetained,
    /// All of them, up to this number of the shared partition's outbox.
    Retained {
        messages: Vec<Numbered>,
        number: u64,
    },

    /// The answer to `Begin`, with the partition's clients and wills that the sender has. Whatever is unconfirmed follows.
    Attach {
        partition: u8,
        term: u64,
        clients: Vec<(ClientKey, Grant)>,
        wills: Vec<StoredId>,
    },
    Parcel(Parcel),
    /// For so many more of the parcels to this inlet, in their order.
    Confirm {
        inlet: Inlet,
        count: u64,
    },
    /// To the host of the group's backlog. Without terms, the member has left.
    Join {
        group: GroupId,
        member: GroupMember,
        terms: Option<MemberTerms>,
    },

    /// To the host of the client's partition.
    Claim {
        question: u64,
        claim: Box<Claim>,
    },
    Answer {
        question: u64,
        grant: Option<Grant>,
    },
    /// Another node has a later grant of that id.
    Supersede(ClientKey),
    Release(ClientKey),
    Displace {
        question: u64,
        claim: Box<Claim>,
        is_forced: bool,
    },
    /// `Displaced` follows once the client's retained messages have arrived, since they could replace its later ones.
    Yielding {
        question: u64,
        client: ClientKey,
    },
    Displaced {
        question: u64,
        client: ClientKey,
        is_granted: bool,
    },
    /// For that host to pass on, unless it has.
    Slow {
        publisher: ClientKey,
        fill: u8,
        is_passed_on: bool,
    },
}

/// When a node was given a client id: under which fence, and in what order by that host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Grant {
    pub epoch: u64,
    pub serial: u64,
}

/// What a sender keeps until it is confirmed. A receiver passes over the numbers that it has had from that source.
#[derive(Clone)]
pub(crate) struct Parcel {
    pub places: PlaceSet,
    /// The partition whose outbox has numbered it. Otherwise the sending node has.
    pub outbox: Option<u8>,
    pub number: u64,
    pub body: Body,
}

#[derive(Clone)]
pub(crate) enum Body {
    /// `retain` is the realm of a message that the shared partition has retained.
    Deliver {
        message: Message,
        retain: Option<Arc<Realm>>,
        is_for_filters: bool,
        shares: Vec<Share>,
    },
    /// For the partition's outbox. It is confirmed once that has delivered it.
    Post(Box<Post>),
    SaveWill(Box<Will>),
    StartWillDelay(StoredId),
    ForgetWill(StoredId),
    /// The lease's position is the number of its row.
    Deal {
        member: GroupMember,
        lease: Lease,
        message: Message,
        expires_at: Deadline,
    },
    Settle(Lease, Settlement),
    /// It is confirmed once all before it is committed.
    Commit,
}

#[derive(Clone)]
pub(crate) struct Post {
    pub row: MessageRow,
    /// It is this will, and is void if the partition no longer has that.
    pub will: Option<StoredId>,
}

/// Who gets a message for a group.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub group: GroupId,
    pub place: Place,
    pub is_for_backlog: bool,
    /// How many places have had no member for it.
    pub refusals: u16,
}

/// What has subscribers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Partition(u8),
    /// Its shards.
    Node(Incarnation),
}

/// A line of parcels into the receiving node. Posts have their own, since they wait for other parcels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Inlet {
    Shards,
    Partition(u8),
    Posts(u8),
}

/// Some of the places on one node.
#[derive(Clone, Copy, Default)]
pub(crate) struct PlaceSet(u64);

impl PlaceSet {
    pub fn with(self, place: Place) -> Self {
        Self(self.0 | Self::bit(place))
    }

    pub fn has_shards(self) -> bool {
        self.0 & 1 == 1
    }

    pub fn partitions(self) -> impl Iterator<Item = u8> {
        let rests = std::iter::successors(Some(self.0 >> 1), |bits| Some(bits & bits.wrapping_sub(1)));
        rests.take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as u8)
    }

    fn bit(place: Place) -> u64 {
        if let Place::Partition(partition) = place { 2_u64.unbounded_shl(partition.into()) } else { 1 }
    }
}

/// A connected member of a group, in the terms of its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupMember {
    pub place: Place,
    /// 0 in a partition.
    pub shard: u16,
    pub session: u32,
}

#[derive(Clone)]
pub(crate) enum Row {
    /// It stays until all who want it have confirmed it.
    Message(MessageRow),
    /// It stays until its lease is settled.
    Deal(DealRow),
}

#[derive(Clone)]
pub(crate) struct MessageRow {
    pub message: Message,
    /// Its realm, if it is to be retained.
    pub retain: Option<Arc<Realm>>,
    /// They are chosen once, so that a row which is sent again reaches no second member.
    pub shares: Vec<Share>,
}

#[derive(Clone)]
pub(crate) struct DealRow {
    pub lease: Lease,
    pub member: GroupMember,
    pub message: Message,
    pub expires_at: Deadline,
}

impl Row {
    pub fn encode(&self, now: Time) -> Vec<u8> {
        let mut bytes = Vec::new();
        let out = &mut Writer { bytes: &mut bytes, now: now.steady };
        now.wall.put(out);
        self.put(out);
        bytes
    }

    pub fn decode(mut input: Reader<'_>, wall: u64) -> Option<Self> {
        input.age = wall.saturating_sub(u64::take(&mut input)?);
        Self::take(&mut input)
    }
}

/// The lease of a backlog's entry, if this row of an outbox is a deal.
pub(crate) fn lease_in_row(bytes: &[u8]) -> Option<Lease> {
    match Row::decode(Reader { bytes, now: 0, age: 0, realms: &Realms::new() }, 0)? {
        Row::Deal(deal) => Some(deal.lease),
        Row::Message(_) => None,
    }
}

impl Body {
    /// Roughly the memory that it keeps alive.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Deliver { message, .. } | Self::Deal { message, .. } => message.size(),
                Self::Post(post) => post.row.message.size(),
                Self::SaveWill(will) => will.message.size(),
                _ => 0,
            }
    }
}

wire_struct!(Grant { epoch, serial });
wire_struct!(PlaceSet { 0 });
wire_struct!(Parcel { places, outbox, number, body });
wire_struct!(Post { row, will });
wire_struct!(Share { group, place, is_for_backlog, refusals });
wire_struct!(GroupMember { place, shard, session });
wire_struct!(MessageRow { message, retain, shares });
wire_struct!(DealRow { lease, member, message, expires_at });
wire_enum!(Place { 0 => Partition(partition), 1 => Node(node), });
wire_enum!(Inlet { 0 => Shards, 1 => Partition(partition), 2 => Posts(partition), });
wire_enum!(Row { 0 => Message(row), 1 => Deal(row), });
wire_enum!(Body {
    0 => Deliver { message, retain, is_for_filters, shares },
    1 => Post(post),
    2 => SaveWill(will),
    3 => StartWillDelay(will),
    4 => ForgetWill(will),
    5 => Deal { member, lease, message, expires_at },
    6 => Settle(lease, settlement),
    7 => Commit,
});
wire_enum!(Item {
    0 => Begin { partition, epoch, term, counter },
    1 => Announce { partition, announcement },
    2 => Listed { partition },
    3 => Serving(partition),
    4 => Gone(partition),
    5 => Space { partition, is_full, largest },
    6 => Barrier(number),
    7 => Passed(number),
    8 => Realms { managed, is_whole },
    9 => RealmEnded(realm),
    10 => WantRetained,
    11 => Retained { messages, number },
    12 => Attach { partition, term, clients, wills },
    13 => Parcel(parcel),
    14 => Confirm { inlet, count },
    15 => Join { group, member, terms },
    16 => Claim { question, claim },
    17 => Answer { question, grant },
    18 => Release(client),
    19 => Displace { question, claim, is_forced },
    20 => Displaced { question, client, is_granted },
    21 => Slow { publisher, fill, is_passed_on },
    22 => Supersede(client),
    23 => Yielding { question, client },
    24 => Queued(counts),
});
