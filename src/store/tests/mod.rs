//! The store against stand-ins for the shards, on virtual time.

mod commits;
mod crashes;
mod delivery;
mod faults;
mod files;
mod fuzz;
mod groups;
mod lifetimes;
mod space;
mod transfer;

use crate::delivery::{GroupFacts, GroupSelection};
use crate::mesh::{Deal, Received, ShardMessage};
use crate::mesh::{Mesh, PeerId, Topology};
use crate::message::{ClientKey, Content, Delivery, DropReason, GroupId, Message, Provenance, Subscription};
use crate::realm::{Realm, RealmId, Realms};
use crate::routing::Router;
use crate::time::{Millis, NEVER, Time};
use std::collections::BTreeMap;
use std::sync::Arc;

use super::format::Table;
use super::{Disk, Store, open_disk};
use crate::config::Config;
use crate::mesh::store::{Attach, Publish, Recovered, Reply, Request, StoredId, Will};
use crate::packet::QoS::{self, AtLeastOnce, AtMostOnce, ExactlyOnce};
use crate::packet::{Properties, SubscriptionOptions};

const SECOND: Millis = 1000;
const HOUR: Millis = 3600 * SECOND;
/// Stands for a session's id where a group has lost messages.
const GROUP: u64 = u64::MAX;
const BOOT: Time = Time { steady: 5 * SECOND, wall: 1_800_000_000_000 };
const PROVENANCE: Provenance<'_> =
    Provenance { client_id: "plug", owner: Some("user:ada"), listener: Some("lan"), time: BOOT.wall };

struct Shard {
    mesh: Mesh<ShardMessage>,
    router: Router,
    requests: u64,
    committed: u64,
    full: bool,
    largest: u64,
    cut_off: Vec<u64>,
    /// What was dealt to members on this shard.
    dealt: Vec<Deal>,
}

struct Rig {
    disk: Disk,
    config: Config,
    now: Time,
    realms: Realms,
    store: Store,
    recovered: Recovered,
    shards: Vec<Shard>,
    feeds: BTreeMap<u64, u32>,
    fed: BTreeMap<u64, Vec<Delivery>>,
    dropped: Vec<(u64, u64, DropReason)>,
    was_full: bool,
}

impl Rig {
    fn new() -> Self {
        Self::with(|_| {})
    }

    fn with(configure: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::default();
        configure(&mut config);
        Self::boot(Disk::default(), config, BOOT, 1)
    }

    fn boot(disk: Disk, config: Config, now: Time, shards: u16) -> Self {
        let realms = Realms::new();
        let (opened, recovered) = open_disk(&disk, &realms, now).unwrap();
        let topology = Topology::new(shards, true, [now.wall, 2, 3, 4], recovered.retained.len() as u64);
        let shard = |index| Shard {
            mesh: Mesh::new(PeerId(index), topology.clone()),
            router: Router::new(&topology.hasher),
            requests: 0,
            committed: 0,
            full: false,
            largest: u64::MAX,
            cut_off: Vec::new(),
            dealt: Vec::new(),
        };
        let (shards, store) =
            ((0..shards).map(shard).collect(), opened.start(topology.clone(), Arc::new(config.clone())));
        let (feeds, fed, dropped) = Default::default();
        let mut rig =
            Self { disk, config, now, realms, store, recovered, shards, feeds, fed, dropped, was_full: false };
        rig.settle();
        rig
    }

    /// Cuts the power, and comes back a second later with another number of shards.
    fn crash(self) -> Self {
        self.crash_for(SECOND as i64)
    }

    fn crash_for(self, wall_millis: i64) -> Self {
        self.disk.cut_power();
        let now = Time { steady: BOOT.steady, wall: self.now.wall.saturating_add_signed(wall_millis) };
        Self::boot(self.disk, self.config, now, if self.shards.len() == 1 { 4 } else { 1 })
    }

    fn reconfigure(&mut self, change: impl FnOnce(&mut Config)) {
        change(&mut self.config);
        self.store.handle_config(Arc::new(self.config.clone()));
        self.settle();
    }

    /// Moves messages and steps the store until nothing is left to do at this instant.
    fn settle(&mut self) {
        for _ in 0..10_000 {
            let moved = self.exchange();
            if self.store.next_step() <= self.now.steady {
                self.store.step(self.now);
            } else if !moved {
                return;
            }
        }
        panic!("the store does not come to rest");
    }

    fn wait(&mut self, millis: Millis) {
        let end = self.now.steady + millis;
        while self.now.steady < end {
            self.settle();
            let next = self.store.next_step().min(end);
            self.now = Time { steady: next, wall: self.now.wall + (next - self.now.steady) };
        }
        self.settle();
    }

    fn exchange(&mut self) -> bool {
        let (store, mut moved) = (self.store.mesh(), false);
        for shard in &mut self.shards {
            if store.wants_batch(shard.mesh.me())
                && let Some(batch) = shard.mesh.poll_batch(store.me())
            {
                store.handle_batch(shard.mesh.me(), batch);
                moved = true;
            }
            let Some(batch) = store.poll_batch(shard.mesh.me()) else { continue };
            shard.mesh.handle_batch(store.me(), batch);
            moved = true;
            while let Some((from, message)) = shard.mesh.next_message() {
                let message = match message {
                    Received::Message(message) => message,
                    Received::Announcement(announcement) => {
                        shard.router.handle_announcement(from, &announcement);
                        continue;
                    }
                };
                match message {
                    ShardMessage::Deal(deal) => shard.dealt.push(deal),
                    ShardMessage::Slow { .. } => {}
                    ShardMessage::Reply(reply) => match *reply {
                        Reply::Committed(count) => shard.committed = count,
                        Reply::Feed { session, feed, deliveries, .. } if self.feeds.get(&session.0) == Some(&feed) => {
                            self.fed.entry(session.0).or_default().extend(deliveries);
                        }
                        Reply::Feed { .. } => {}
                        Reply::LargestMessage(bytes) => shard.largest = bytes,
                        Reply::Notice { json, .. } => panic!("no history is replayed here: {json}"),
                        Reply::CutOff { session, .. } => shard.cut_off.push(session.0),
                        Reply::Dropped { session, count, reason, .. } => self.dropped.push((session.0, count, reason)),
                        Reply::GroupDropped { count, reason, .. } => self.dropped.push((GROUP, count, reason)),
                        Reply::Full(full) => (shard.full, self.was_full) = (full, self.was_full | full),
                        Reply::Node(_) => panic!("only a gateway says that"),
                    },
                    _ => panic!("a message that the store has no reason to send"),
                }
            }
        }
        moved
    }

    /// Sends a request from the first shard, and returns its number.
    fn send(&mut self, request: Request) -> u64 {
        let shard = &mut self.shards[0];
        shard.requests = shard.mesh.ask_store(request);
        shard.requests
    }

    fn ask(&mut self, request: Request) {
        self.send(request);
        self.settle();
    }

    fn all_committed(&self) -> bool {
        self.shards[0].committed == self.shards[0].requests
    }

    fn attach(&mut self, id: u64) {
        self.attach_in(id, self.realms.default_realm());
    }

    fn attach_in(&mut self, id: u64, realm: Arc<Realm>) {
        let feed = self.shards[0].requests as u32;
        self.feeds.insert(id, feed);
        self.fed.remove(&id);
        let (client_id, owner) = (format!("client-{id}").into(), Some("u:ada".into()));
        let (session, receive_maximum) = (StoredId(id), u16::MAX);
        let attach = Attach {
            session,
            feed,
            realm,
            client_id,
            owner,
            expiry: 3600,
            permissions: None,
            receive_maximum,
            slows_publishers: true,
        };
        self.ask(Request::Attach(attach));
    }

    fn detach(&mut self, id: u64, last_sent: u16) {
        self.feeds.remove(&id);
        self.fed.remove(&id);
        self.ask(Request::Detach { session: StoredId(id), expiry: 3600, last_sent });
    }

    fn subscribe(&mut self, id: u64, filter: &str, qos: QoS) {
        let subscription = Subscription { options: SubscriptionOptions { qos, ..Default::default() }, id: 0 };
        self.subscribe_with(id, filter, subscription);
    }

    fn subscribe_with(&mut self, id: u64, filter: &str, subscription: Subscription) {
        let replay = !filter.starts_with("$share/");
        self.ask(Request::Subscribe {
            session: StoredId(id),
            filter: filter.into(),
            subscription,
            replay,
            past: None,
            after: 0,
        });
    }

    fn online(&mut self, id: u64, filter: &str) {
        self.attach(id);
        self.subscribe(id, filter, ExactlyOnce);
    }

    fn offline(&mut self, id: u64, filter: &str) {
        self.online(id, filter);
        self.detach(id, 0);
    }

    /// What a shard would make of a message: a ticket if it is retained, and the groups that it matches.
    fn publication(&mut self, content: Content<'_>) -> Publish {
        let (shard, mut matches) = (&mut self.shards[0], Default::default());
        shard.router.find(content.realm, content.topic, &mut matches);
        let retain = content.retain.then(|| (shard.mesh.take_ticket_number(), self.realms.default_realm()));
        let message =
            if content.retain { Message::with_provenance(&content, PROVENANCE) } else { Message::new(&content) };
        Publish { message, retain, groups: matches.groups, receipt: None, will: None }
    }

    fn post(&mut self, content: Content<'_>) -> u64 {
        let publish = self.publication(content);
        self.send(Request::Publish(publish))
    }

    fn publish(&mut self, content: Content<'_>) {
        self.post(content);
        self.settle();
    }

    /// Publishes messages whose payloads are their numbers, padded to `size`.
    fn publish_many(&mut self, topic: &str, numbers: std::ops::Range<usize>, size: usize) {
        for number in numbers.map(|number| number.to_string()) {
            self.post(message(topic, &(number.clone() + &" ".repeat(size.saturating_sub(number.len()))), AtLeastOnce));
        }
        self.settle();
    }

    /// What has been fed since the last call. Nothing is acknowledged or credited.
    fn take(&mut self, id: u64) -> Vec<Delivery> {
        self.fed.remove(&id).unwrap_or_default()
    }

    fn acknowledge(&mut self, id: u64, deliveries: &[Delivery]) {
        let session = StoredId(id);
        self.send(Request::Credit { session, bytes: deliveries.iter().map(Delivery::size).sum() });
        for &Delivery { packet_id, .. } in deliveries.iter().filter(|delivery| delivery.packet_id != 0) {
            self.send(Request::Done { session, packet_id });
        }
        self.settle();
    }

    /// Takes and acknowledges until nothing more comes.
    fn drain(&mut self, id: u64) -> Vec<Delivery> {
        let mut all = Vec::new();
        while let Some(deliveries) = self.fed.remove(&id) {
            self.acknowledge(id, &deliveries);
            all.extend(deliveries);
        }
        all
    }

    fn resume(&mut self, id: u64) -> Vec<Delivery> {
        self.attach(id);
        self.drain(id)
    }

    fn queued(&self, id: u64) -> u64 {
        self.store.queue_of(StoredId(id)).unwrap().messages
    }

    fn dropped(&self, id: u64, reason: DropReason) -> u64 {
        self.dropped.iter().filter(|drop| (drop.0, drop.2) == (id, reason)).map(|drop| drop.1).sum()
    }

    fn group(&self, name: &str, pattern: &str) -> GroupId {
        self.shards[0].router.group_id(RealmId::DEFAULT, name, pattern)
    }

    /// How many messages are in all backlogs.
    fn backlog(&self) -> u64 {
        let groups = self.store.groups(&GroupSelection::Page { after: None, limit: 100 });
        let count = |group: &GroupFacts| serde_json::json!(group)["queued_messages"].as_u64().unwrap();
        groups.iter().map(count).sum()
    }

    fn used(&self) -> u64 {
        self.store.stats().used_bytes.get()
    }

    fn checkpoint(&mut self) {
        self.store.committer.checkpoint_now(&mut self.store.storage, self.now.steady).unwrap();
        self.settle();
    }

    /// A table's keys and rows, after a checkpoint.
    fn rows(&mut self, table: Table) -> Vec<(Vec<u8>, Vec<u8>)> {
        self.checkpoint();
        let mut rows = Vec::new();
        let keep = |key: &[u8], row: &[u8]| {
            rows.push((key.into(), row.into()));
            Ok(())
        };
        self.store.storage.scan(table, keep).unwrap();
        rows
    }

    /// The tables but `meta` that have a row.
    fn tables_in_use(&mut self) -> Vec<Table> {
        self.wait(SECOND);
        Table::ALL[1..].iter().copied().filter(|&table| !self.rows(table).is_empty()).collect()
    }
}

fn message<'a>(topic: &'a str, payload: &'a str, qos: QoS) -> Content<'a> {
    let (realm, publisher, properties) = (RealmId::DEFAULT, ClientKey::NOBODY, Properties::NONE);
    Content { realm, publisher, expires_at: NEVER, qos, retain: false, topic, properties, payload: payload.as_bytes() }
}

fn retained<'a>(topic: &'a str, payload: &'a str, qos: QoS) -> Content<'a> {
    Content { retain: true, ..message(topic, payload, qos) }
}

fn will(id: u64, realm: Arc<Realm>, delay: u32) -> Will {
    let message = Message::new(&Content { realm: realm.id, ..retained("status/plug", "offline", AtLeastOnce) });
    Will { id: StoredId(id), realm, client_id: "plug".into(), owner: Some("u:ada".into()), message, delay }
}

fn payload(message: &Message) -> &str {
    str::from_utf8(message.payload()).unwrap().trim_end()
}

fn payloads(deliveries: &[Delivery]) -> Vec<&str> {
    deliveries.iter().map(|delivery| payload(&delivery.message)).collect()
}

fn numbers(deliveries: &[Delivery]) -> Vec<usize> {
    payloads(deliveries).iter().map(|payload| payload.parse().unwrap()).collect()
}
