//! A single broker's store as the partitions of a cluster, and those as one store again.

use std::fs::File;
use std::io::Read;

use super::*;
use crate::mesh::node::RowKey;
use crate::mesh::store::RecoveredSession;
use crate::message::{Lease, Stage};
use crate::realm::{Authority, ClusterKey, RealmRequest};
use crate::store::clock::{Clock, Reading};
use crate::store::engine::{QueueId, Storage};
use crate::store::format::{VERSION, key};
use crate::store::partition::encode_key;
use crate::store::queue::{Entry, Part};
use crate::store::recover::Contents;
use crate::store::{Beginning, CHECKPOINT, Standby, StoreError, StoreFile, join, read_note, split};

const KEY: ClusterKey = ClusterKey { secret: [1, 2], partitions: 5 };
const FILTER: &str = "$share/g/t";

struct Partitions {
    copies: Vec<Standby>,
    now: Time,
}

fn copy_into(target: &dyn StoreFile, mut file: File) {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).unwrap();
    target.set_len(bytes.len() as u64).and_then(|()| target.write(0, &bytes)).unwrap();
}

/// Here a deal's row is the position in the backlog of [`FILTER`], and a message's is empty.
fn lease_in(row: &[u8]) -> Option<Lease> {
    Some(Lease { group: group(), position: (*row.first()?).into() })
}

fn group() -> GroupId {
    GroupId::in_cluster(&KEY, RealmId::DEFAULT, "g", "t")
}

fn partition_of(id: u64) -> u8 {
    KEY.partition_of(&format!("client-{id}"))
}

impl Partitions {
    fn of(mut rig: Rig) -> Self {
        let dir = tempfile::tempdir().unwrap();
        rig.store.backup().unwrap().write_to(File::create_new(dir.path().join(CHECKPOINT)).unwrap()).unwrap();
        let load = |part| {
            let download = |file: &dyn StoreFile| {
                copy_into(file, part);
                Ok::<_, StoreError>(1)
            };
            Standby::restore(&Disk::default().volume(), 1, download).unwrap()
        };
        Self { copies: split(dir.path(), &KEY, rig.now).unwrap().into_iter().map(load).collect(), now: rig.now }
    }

    fn contents(&mut self, partition: u8) -> Contents {
        Contents::read(self.copies[usize::from(partition)].storage().unwrap(), VERSION, self.now).unwrap()
    }

    fn put(&mut self, partition: u8, key: RowKey, row: &[u8]) {
        self.copies[usize::from(partition)].storage().unwrap().put(Table::Gateway, &encode_key(key), row);
    }

    fn with_queue(&mut self, id: u64, change: impl FnOnce(&mut Storage, QueueId)) {
        let mut sessions = self.contents(partition_of(id)).sessions.into_values();
        let session = sessions.find(|it| *it.row.client_id == format!("client-{id}")).unwrap();
        change(self.copies[usize::from(partition_of(id))].storage().unwrap(), session.queue);
    }

    fn beginnings(&mut self) -> Vec<Beginning> {
        self.copies.iter_mut().map(|copy| Beginning::of(copy, lease_in).unwrap()).collect()
    }

    fn join(mut self) -> Rig {
        let beginnings = self.beginnings();
        self.join_since(beginnings)
    }

    fn join_since(mut self, beginnings: Vec<Beginning>) -> Rig {
        let (dir, disk) = (tempfile::tempdir().unwrap(), Disk::default());
        let parts = self.copies.iter_mut().zip(beginnings).collect();
        copy_into(&*disk.volume().checkpoint(), join(parts, &KEY, lease_in, dir.path(), self.now).unwrap());
        Rig::boot(disk, Config::default(), self.now, 1)
    }
}

impl Rig {
    fn found(&self, id: u64) -> &RecoveredSession {
        self.recovered.sessions.iter().find(|it| *it.client_id == format!("client-{id}")).unwrap()
    }

    /// For the session that had this id before it was imported.
    fn resume_imported(&mut self, id: u64) -> Vec<Delivery> {
        let (id, realm) = (self.found(id).id.0, self.found(id).realm.clone());
        self.attach_in(id, realm);
        self.drain(id)
    }
}

#[test]
fn each_thing_goes_to_its_partition_under_the_clusters_ids() {
    let mut rig = Rig::new();
    let request = RealmRequest { realm: "managed".into(), ..RealmRequest::default() };
    let managed = rig.realms.post(&Authority::Admin, &request, false, 0, || Ok(())).unwrap();
    rig.store.save_realm(&managed.realm, managed.record.clone()).unwrap();
    (1..=20).for_each(|id| rig.offline(id, FILTER));
    rig.attach_in(21, managed.realm.clone());
    rig.attach_in(22, rig.realms.named("named"));
    rig.ask(Request::SaveWill(will(23, rig.realms.named("named"), 5)));
    ["a", "b", "t"].into_iter().for_each(|topic| rig.publish(retained(topic, "kept", AtLeastOnce)));

    let mut parts = Partitions::of(rig);

    let mut realms = BTreeMap::new();
    for partition in 0..KEY.partitions {
        let found = parts.contents(partition);
        for row in found.sessions.values().map(|session| &session.row) {
            assert_eq!([KEY.partition_of(&row.client_id), row.id.partition()], [partition; 2]);
            realms.insert(row.client_id.to_string(), row.realm);
        }
        let wills = Vec::from_iter(found.wills.iter().map(|(id, it)| (id.partition(), it.message.realm())));
        let own = (partition == KEY.partition_of("plug")).then_some((partition, KEY.realm_id("named")));
        assert_eq!(wills, Vec::from_iter(own));
        assert_eq!(found.groups.len(), usize::from(partition == KEY.partition_for(group().0.get())));
        assert!(found.retained.is_empty() && found.realms.values().all(|realm| realm.record.is_none()));
    }
    assert_eq!((realms.len(), realms["client-21"], realms["client-22"]), (22, managed.realm.id, KEY.realm_id("named")));
    let shared = parts.contents(KEY.shared_partition());
    assert_eq!(Vec::from_iter(shared.retained.iter().map(|it| it.row.ticket)), [1, 2, 3]);
    assert_eq!((shared.gateway_rows[0].0, read_note(&shared.gateway_rows[0].1)), (RowKey::Counter, Some(3)));
    assert_eq!(shared.realms[&managed.realm.id].record.as_ref(), Some(&managed.record));

    let rig = parts.join();

    let Recovered { sessions, wills, retained } = &rig.recovered;
    assert_eq!((sessions.len(), retained.len(), rig.backlog()), (22, 3, 1));
    assert_eq!(
        [&*rig.found(21).realm.name, &rig.found(22).realm.name, &wills[0].realm.name],
        ["managed", "named", "named"]
    );
    assert_eq!(rig.realms.managed("managed").unwrap().1, managed.record);
    assert_eq!(retained[0].1.provenance().unwrap().client_id, PROVENANCE.client_id);
}

#[test]
fn queues_keep_their_packet_identifiers_their_deadlines_and_the_bodies_that_they_share() {
    // From here on the store's clock is a year ahead of the wall clock.
    let mut rig = Rig::new();
    rig.offline(1, "other");
    let mut rig = rig.crash_for(-365 * 24 * HOUR as i64);
    rig.online(1, "t");
    rig.publish_many("t", 0..100, 10);
    rig.drain(1);
    rig.publish(message("t", "100", ExactlyOnce));
    rig.publish(message("t", "101", ExactlyOnce));
    rig.detach(1, 102);
    (2..=40).for_each(|id| rig.offline(id, "t"));
    rig.publish_many("t", 102..400, 10_000);
    rig.publish(Content { expires_at: rig.now.steady + 60 * SECOND, ..message("t", "400", AtLeastOnce) });
    rig.wait(20 * SECOND);
    let used = rig.used();

    let mut rig = Partitions::of(rig).join();

    assert!(rig.used() < used * u64::from(KEY.partitions + 1), "{used} have become {}", rig.used());
    assert_eq!(rig.found(2).expires_at - rig.now.steady, HOUR - 20 * SECOND);
    let fed = rig.resume_imported(1);
    assert_eq!(numbers(&fed), Vec::from_iter(100..=400));
    assert_eq!(
        [0, 1, 2].map(|at| (fed[at].packet_id, fed[at].stage == Stage::Sent)),
        [(101, true), (102, true), (103, false)]
    );
    assert_eq!(fed[300].message.expires_at() - rig.now.steady, 40 * SECOND);
    rig.wait(41 * SECOND);
    assert_eq!(numbers(&rig.resume_imported(2)), Vec::from_iter(102..400));
}

#[test]
fn what_a_durable_member_holds_of_a_backlog_is_imported_once() {
    let mut rig = Rig::new();
    rig.offline(2, FILTER);
    rig.online(1, FILTER);
    rig.publish_many("t", 0..3, 10);
    rig.detach(1, 3);
    rig.publish_many("t", 3..6, 10);

    let mut rig = Partitions::of(rig).join();

    assert_eq!(numbers(&rig.resume_imported(2)), [3, 4, 5]);
    assert_eq!(numbers(&rig.resume_imported(1)), [0, 1, 2]);
}

#[test]
fn a_dealt_message_comes_out_once_whichever_partition_was_read_first() {
    let mut rig = Rig::new();
    (1..=2).for_each(|id| rig.offline(id, FILTER));
    rig.publish_many("t", 0..6, 10);
    let (mut parts, home) = (Partitions::of(rig), KEY.partition_for(group().0.get()));
    // The backlog has dealt all but the last in the rows 10 to 14. The deal of 0 has not arrived.
    (0..5).for_each(|position| parts.put(home, RowKey::Outbox(10 + u64::from(position)), &[position]));
    for (position, is_returned) in [(11, 0), (12, 1)] {
        parts.put(partition_of(1), RowKey::Settled(Lease { group: group(), position }), &[is_returned]);
    }
    let clock = Clock::resume(Reading { store: BOOT.wall, wall: BOOT.wall }, BOOT);
    parts.with_queue(1, |storage, queue| {
        for (payload, row, stage) in [("3", 13, Stage::Sent), ("4", 14, Stage::Released), ("5", 15, Stage::Sent)] {
            let entry = Entry::new(storage.add_body(&message("t", payload, ExactlyOnce), &clock), ExactlyOnce);
            let entry = Entry { share: group().0.get(), backlog_position: Some(row), stage, ..entry };
            storage.push(queue, Part::InFlight, entry);
        }
    });

    let mut rig = parts.join();

    assert_eq!(numbers(&rig.resume_imported(2)), [0, 2, 5]);
    let held = Vec::from_iter(rig.resume_imported(1).iter().map(|it| (it.packet_id, it.stage)));
    assert_eq!(held, [(1, Stage::Sent), (2, Stage::Released)]);
}

#[test]
fn a_receipt_is_kept_only_if_its_message_has_been_waited_for() {
    let mut rig = Rig::new();
    rig.offline(1, "t");
    let (mut parts, partition) = (Partitions::of(rig), partition_of(1));
    parts.with_queue(1, |storage, queue| [7, 8].into_iter().for_each(|id| storage.set_receipt(queue, id, true)));
    parts.put(partition, RowKey::Outbox(1), &[]);
    parts.put(partition, RowKey::Outbox(2), &[0]);

    let beginnings = parts.beginnings();

    let has_arrived = |parts: &mut Partitions| {
        beginnings[usize::from(partition)].has_arrived(&mut parts.copies[usize::from(partition)])
    };
    assert!(!has_arrived(&mut parts).unwrap());
    parts.with_queue(1, |storage, queue| {
        storage.remove(Table::Gateway, &encode_key(RowKey::Outbox(1)));
        storage.set_receipt(queue, 8, false);
        storage.set_receipt(queue, 9, true);
    });
    parts.put(partition, RowKey::Outbox(3), &[]);
    assert!(has_arrived(&mut parts).unwrap(), "neither a deal nor a later message is waited for");
    assert_eq!(Vec::from_iter(parts.join_since(beginnings).found(1).receipts.iter().copied()), [7]);
}

#[test]
fn a_realm_that_the_shared_partition_has_deleted_is_left_out_of_all() {
    let mut rig = Rig::new();
    let request = RealmRequest { realm: "managed".into(), ..RealmRequest::default() };
    let managed = rig.realms.post(&Authority::Admin, &request, false, 0, || Ok(())).unwrap();
    rig.store.save_realm(&managed.realm, managed.record).unwrap();
    rig.attach_in(1, managed.realm.clone());
    rig.attach(2);
    let mut parts = Partitions::of(rig);
    let shared = parts.copies.last_mut().unwrap().storage().unwrap();
    shared.remove(Table::Realms, &key(managed.realm.id.0, &[]));

    let rig = parts.join();

    assert_eq!(Vec::from_iter(rig.recovered.sessions.iter().map(|it| &*it.client_id)), ["client-2"]);
    assert!(rig.realms.find("managed").is_none());
}
