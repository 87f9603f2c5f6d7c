//! These bytes are those of version 1, which running clusters hold and speak. They never change.

use std::sync::Arc;

use super::*;
use crate::auth::Permissions;
use crate::cluster::Incarnation;
use crate::mesh::node::Claim;
use crate::mesh::store::{StoredId, Will};
use crate::mesh::{Announcement, Change, MemberCount, MemberTerms, Settlement};
use crate::message::{ClientKey, Content, GroupId, Lease, Message, Provenance, Rank};
use crate::packet::{Properties, QoS};
use crate::realm::{Realm, RealmId, RealmRecord, Realms};
use crate::time::{NEVER, Time};

const NOW: Time = Time { steady: 1000, wall: 300 };
const CLIENT: ClientKey = ClientKey(0x0102);
/// The bytes of [`CLIENT`], and of what the functions of these names return.
const PARTS: [(&str, &str); 7] = [
    ("row", "message 01 realm 01 share"),
    ("message", "09 client 33 03 0174 020101 0170 0b 0400000000000000 630000"),
    ("claim", "client realm 0163 01016f 09 312e322e332e343a35 01"),
    ("share", "06 0107 01 02"),
    ("member", "0003 04 05"),
    ("realm", "09 0172"),
    ("client", "0201000000000000"),
];

fn realm() -> Arc<Realm> {
    Realm::new(RealmId(9), "r")
}

fn group() -> GroupId {
    GroupId::of_digest(6)
}

fn lease() -> Lease {
    Lease { group: group(), position: 8 }
}

fn member() -> GroupMember {
    GroupMember { place: Place::Partition(3), shard: 4, session: 5 }
}

fn share() -> Share {
    Share { group: group(), place: Place::Node(Incarnation(7)), is_for_backlog: true, refusals: 2 }
}

fn message() -> Message {
    let content = Content {
        realm: RealmId(9),
        publisher: CLIENT,
        expires_at: NOW.steady + 50,
        qos: QoS::AtLeastOnce,
        retain: true,
        topic: "t",
        properties: Properties::from_encoded(&[1, 1]),
        payload: b"p",
    };
    Message::with_provenance(&content, Provenance { client_id: "c", owner: None, listener: None, time: 4 })
}

fn row() -> MessageRow {
    MessageRow { message: message(), retain: Some(realm()), shares: vec![share()] }
}

fn claim() -> Box<Claim> {
    let (client_id, owner, address) = ("c".into(), Some("o".into()), "1.2.3.4:5".parse().unwrap());
    Box::new(Claim { client: CLIENT, realm: realm(), client_id, owner, address, may_be_durable: true })
}

/// Of hexadecimal digits and the names of [`PARTS`].
fn bytes_of(text: &str) -> Vec<u8> {
    let digits = PARTS.iter().fold(text.to_owned(), |text, (name, part)| text.replace(name, part)).replace(' ', "");
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

fn encode(value: &impl Wire) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.put(&mut Writer { bytes: &mut bytes, now: NOW.steady });
    bytes
}

/// It also has to be read back whole, and from no part of its bytes.
#[track_caller]
fn assert_is_sent_as<T: Wire>(value: T, text: &str) {
    let (bytes, realms) = (bytes_of(text), Realms::new());
    let read = |bytes| T::take(&mut Reader { bytes, now: NOW.steady, age: 0, realms: &realms });
    assert_eq!(encode(&value), bytes, "{text}");
    assert_eq!(read(&bytes[..]).map(|it| encode(&it)).as_ref(), Some(&bytes), "{text}");
    assert!((0..bytes.len()).all(|length| read(&bytes[..length]).is_none()), "{text}");
}

#[test]
fn the_rows_of_an_outbox_keep_their_format() {
    let deal = DealRow { lease: lease(), member: member(), message: message(), expires_at: Deadline(NEVER) };
    for (row, text, its_lease) in
        [(Row::Message(row()), "ac02 00 row", None), (Row::Deal(deal), "ac02 01 0608 member message 00", Some(lease()))]
    {
        let (bytes, realms) = (bytes_of(text), Realms::new());
        let read = Row::decode(Reader { bytes: &bytes, now: NOW.steady, age: 0, realms: &realms }, NOW.wall).unwrap();

        assert_eq!([&row.encode(NOW), &read.encode(NOW)], [&bytes; 2]);
        assert!(lease_in_row(&bytes) == its_lease);
    }
}

#[test]
fn the_bodies_of_parcels_keep_their_format() {
    let (id, expires_at) = (StoredId(2), Deadline(NOW.steady + 1));
    let will = Will { id, realm: realm(), client_id: "c".into(), owner: None, message: message(), delay: 3 };
    for (body, text) in [
        (
            Body::Deliver { message: message(), retain: None, is_for_filters: true, shares: vec![share()] },
            "00 message 00 01 01 share",
        ),
        (Body::Post(Box::new(Post { row: row(), will: Some(id) })), "01 row 0102"),
        (Body::SaveWill(Box::new(will)), "02 02 realm 0163 00 message 03"),
        (Body::StartWillDelay(id), "03 02"),
        (Body::ForgetWill(id), "04 02"),
        (Body::Deal { member: member(), lease: lease(), message: message(), expires_at }, "05 member 0608 message 02"),
        (Body::Settle(lease(), Settlement::Done), "06 0608 00"),
        (Body::Settle(lease(), Settlement::Returned), "06 0608 01"),
        (Body::Commit, "07"),
    ] {
        assert_is_sent_as(body, text);
    }
}

#[test]
fn the_items_between_gateways_keep_their_format() {
    let announce = |change| {
        let announcement = Box::new(Announcement { realm: RealmId(9), pattern: "t".into(), change });
        Item::Announce { partition: Some(3), announcement }
    };
    let member_count = MemberCount { connected: 1, persistent: 2, total: 3 };
    let record = RealmRecord { manager_key: "k".into(), created_at: 2, expires_at: Some(3) };
    let places = PlaceSet::default().with(Place::Node(Incarnation(7))).with(Place::Partition(3));
    // The user `u`, no client id, no ACL file and one empty list.
    let permissions = Permissions::decode_reading(&bytes_of("010175 00 00 00")).map(Arc::new);
    let terms = Some(MemberTerms { permissions, receive_maximum: 2, rank: Rank(3) });
    let (grant, client, question) = (Grant { epoch: 4, serial: 5 }, CLIENT, 2);
    for (item, text) in [
        (Item::Begin { partition: 3, epoch: 4, term: 5, counter: 6 }, "00 03 04 05 06"),
        (announce(Change::FirstSubscriber), "01 0103 09 0174 00"),
        (announce(Change::LastSubscriberGone), "01 0103 09 0174 01"),
        (
            announce(Change::Members { realm: realm(), name: "g".into(), member_count }),
            "01 0103 09 0174 02 realm 0167 010203",
        ),
        (announce(Change::Rank { group: group(), session: 5, rank: Some(Rank(4)) }), "01 0103 09 0174 03 06 05 0104"),
        (Item::Listed { partition: None }, "02 00"),
        (Item::Serving(7), "03 07"),
        (Item::Gone(7), "04 07"),
        (Item::Space { partition: 3, is_full: true, largest: 4 }, "05 03 01 04"),
        (Item::Barrier(2), "06 02"),
        (Item::Passed(2), "07 02"),
        (
            Item::Realms { managed: vec![(RealmId(9), "r".into(), record)], is_whole: true },
            "08 01 realm 016b 02 0103 01",
        ),
        (Item::RealmEnded(RealmId(2)), "09 02"),
        (Item::WantRetained, "0a"),
        (Item::Retained { messages: vec![(2, realm(), message())], number: 3 }, "0b 01 02 realm message 03"),
        (
            Item::Attach { partition: 3, term: 2, clients: vec![(client, grant)], wills: vec![StoredId(6)] },
            "0c 03 02 01 client 0405 01 06",
        ),
        (Item::Parcel(Parcel { places, outbox: Some(3), number: 4, body: Body::Commit }), "0d 11 0103 04 07"),
        (Item::Confirm { inlet: Inlet::Shards, count: 4 }, "0e 00 04"),
        (Item::Confirm { inlet: Inlet::Partition(3), count: 4 }, "0e 0103 04"),
        (Item::Confirm { inlet: Inlet::Posts(3), count: 4 }, "0e 0203 04"),
        (Item::Join { group: group(), member: member(), terms }, "0f 06 member 01 01 06010175000000 02 03"),
        (Item::Claim { question, claim: claim() }, "10 02 claim"),
        (Item::Answer { question, grant: Some(grant) }, "11 02 01 0405"),
        (Item::Release(client), "12 client"),
        (Item::Displace { question, claim: claim(), is_forced: false }, "13 02 claim 00"),
        (Item::Displaced { question, client, is_granted: true }, "14 02 client 01"),
        (Item::Slow { publisher: client, fill: 3, is_passed_on: true }, "15 client 03 01"),
        (Item::Supersede(client), "16 client"),
        (Item::Yielding { question, client }, "17 02 client"),
        (Item::Queued(vec![(realm(), 3), (Realms::new().default_realm(), 4)]), "18 02 realm 03 00 04"),
    ] {
        assert_is_sent_as(item, text);
    }
}
