//! A broker and its clients on virtual time, driven from one thread.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::broker::Broker;
use super::client::{Client, Event};
use super::faults::Faults;
use super::marks::Marks;
use super::wire::{Connect, PASSWORD, Publish};
use crate::config::Source;
use crate::message::ClientKey;
use crate::realm::RealmId;
use crate::server::{ShardCommand, StoreCommand};
use crate::shard::{Counters, Settings};
use crate::store::Disk;
use crate::time::{Millis, NEVER, Time};

/// Each with its realm.
const USERS: [(&str, &str); 3] = [("ann", "north"), ("bob", "south"), ("eve", "south")];
const BOOT: Time = Time { steady: 1000, wall: 1_800_000_000_000 };
/// How often a slow client reads.
const SLOW_READ: Millis = 50;

/// One connection of one client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Connection(usize);

pub(super) struct World {
    pub broker: Broker,
    pub disk: Disk,
    pub now: Time,
    pub faults: Faults,
    /// What the kernel takes for a new socket whose client does not read.
    pub window: usize,
    settings: Arc<Settings>,
    clients: Vec<Client>,
    /// The clients that may still see something.
    live: Vec<usize>,
}

/// Each of `assignments` is as for `serve --set`.
pub(super) fn settings(assignments: &[&str]) -> Arc<Settings> {
    let user = |(index, (name, realm))| {
        format!("auth.users.{index}={{username='{name}', password='{PASSWORD}', realm='{realm}'}}")
    };
    let fixed = ["auth.allow_anonymous=true", "sys.enabled=false"].iter().chain(assignments).map(|it| it.to_string());
    let all: Vec<_> = USERS.into_iter().enumerate().map(user).chain(fixed).collect();
    let config = Source::new(None, [], &all).and_then(|source| source.load()).unwrap();
    Arc::new(crate::server::prepare(config, None).unwrap())
}

impl World {
    /// Nothing in it is held up or fragmented.
    pub fn new(shards: u16, assignments: &[&str]) -> Self {
        Self::seeded(0, shards, settings(assignments))
    }

    pub fn seeded(seed: u64, shards: u16, settings: Arc<Settings>) -> Self {
        let (mut random, disk) = (SmallRng::seed_from_u64(seed), Disk::default());
        let broker = Broker::start(shards, &settings, &disk, BOOT, &mut random);
        let faults = Faults { random, lags: vec![0.0], fragmenting: 0.0, stuck: 0, marks: Marks::default() };
        Self { broker, disk, now: BOOT, faults, window: 64 << 10, settings, clients: Vec::new(), live: Vec::new() }
    }

    /// Gives everything that can move one chance to. Says whether there was anything.
    pub fn round(&mut self) -> bool {
        let mut busy = self.broker.round(self.now, &mut self.clients, &mut self.faults);
        busy |= let_clients_read(&mut self.live, &mut self.clients, &mut self.faults);
        busy
    }

    pub fn rounds(&mut self, count: usize) {
        for _ in 0..count {
            self.round();
        }
    }

    /// Runs until nothing more can happen at this instant.
    pub fn settle(&mut self) {
        self.faults.stuck = 0;
        assert!((0..200_000).any(|_| !self.round()), "the broker does not come to rest");
    }

    pub fn wait(&mut self, millis: Millis) {
        let end = self.now.steady + millis;
        self.settle();
        while self.now.steady < end {
            let is_slow = |&index: &usize| self.clients[index].pace.is_some_and(|pace| pace > 0);
            let read = if self.live.iter().any(is_slow) { self.now.steady + SLOW_READ } else { NEVER };
            self.leap(end.min(self.broker.next_timer()).min(read) - self.now.steady);
            self.settle();
        }
    }

    /// Waits until `done`, and says how long that took.
    pub fn wait_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) -> Millis {
        let start = self.now.steady;
        self.settle();
        while !done(self) {
            assert!(self.now.steady - start < 600_000, "it has not happened after ten minutes");
            self.wait(SLOW_READ);
        }
        self.now.steady - start
    }

    /// Moves the clocks, and nothing else.
    pub fn leap(&mut self, millis: Millis) {
        self.now = Time { steady: self.now.steady + millis, wall: self.now.wall + millis };
        for &index in &self.live {
            let client = &mut self.clients[index];
            client.allowance = client.pace.unwrap_or(0) * millis as usize;
        }
    }

    /// Returns once every shard has carried it out, as `ctl kick` and `ctl forget` do.
    pub fn kick(&mut self, realm: RealmId, client_id: &str, forget: bool) {
        self.broker.channels.ask_all(|reply| ShardCommand::Kick { realm, client_id: client_id.into(), forget, reply });
        self.broker.run_commands(self.now, &mut self.clients, &mut self.faults);
    }

    /// Returns once the settings are in force on every shard, as a real reload does.
    pub fn reload(&mut self, settings: Arc<Settings>) {
        self.broker.channels.change_settings(&settings);
        self.broker.run_commands(self.now, &mut self.clients, &mut self.faults);
        self.broker.channels.change_bridges(&settings, &self.broker.all_realms);
        self.broker.run_commands(self.now, &mut self.clients, &mut self.faults);
        self.settings = settings;
    }

    /// Stops the broker as SIGTERM does. A restart is to follow.
    pub fn stop(&mut self) {
        self.broker.channels.post_to_all(|| ShardCommand::Drain);
        self.settle();
        self.broker.channels.post_to_all(|| ShardCommand::Stop);
        self.settle();
        self.broker.channels.post_to_store(StoreCommand::Stop);
        self.settle();
        assert!(self.broker.has_stopped(), "a shard or the store runs on after it was told to stop");
    }

    /// Cuts the power, and starts again a second later. Each write that is not synced has this chance to survive.
    pub fn restart(&mut self, shards: u16, survival: f64) {
        self.disk.cut_power_keeping(|| self.faults.random.random_bool(survival));
        for client in &mut self.clients {
            client.socket.closed = true;
        }
        self.now = Time { steady: BOOT.steady, wall: self.now.wall + 1000 };
        if self.broker.history.take().is_some() {
            // Its files are real, and their age has to follow the virtual clock.
            for entry in std::fs::read_dir(&self.settings.config.startup.history.dir).unwrap() {
                let modified = std::time::UNIX_EPOCH + std::time::Duration::from_millis(self.now.wall);
                std::fs::File::open(entry.unwrap().path()).unwrap().set_modified(modified).unwrap();
            }
        }
        self.broker = Broker::start(shards, &self.settings, &self.disk, self.now, &mut self.faults.random);
    }

    /// Opens a connection to any shard, and writes nothing.
    pub fn open(&mut self, connect: Connect) -> Connection {
        let (index, mut client) = (self.clients.len(), Client::default());
        (client.connect, client.socket.window) = (connect, self.window);
        self.clients.push(client);
        self.live.push(index);
        let shard = self.faults.random.random_range(0..self.broker.shard_threads.len());
        self.broker.shard_threads[shard].connect(index);
        Connection(index)
    }

    /// Writes a CONNECT. The client gives up its last connection, without closing it, and brings its session along.
    pub fn send_connect(&mut self, connect: Connect) -> Connection {
        let last = self.clients.iter_mut().rfind(|it| (&it.connect.id, it.connect.user) == (&connect.id, connect.user));
        let session = last.map(|last| {
            last.ignores_input = true;
            std::mem::take(&mut last.session)
        });
        let (packet, connection) = (connect.encode(), self.open(connect));
        self[connection].session = session.unwrap_or_default();
        self[connection].write(&packet);
        connection
    }

    /// Connects, and returns the CONNACK's Session Present flag or its refusal.
    pub fn attempt(&mut self, connect: Connect) -> (Connection, Result<bool, u8>) {
        let connection = self.send_connect(connect);
        self.settle();
        match self[connection].events.remove(0) {
            Event::Connected { present } => (connection, Ok(present)),
            Event::Refused(code) => (connection, Err(code)),
            other => panic!("{other:?} in place of a CONNACK"),
        }
    }

    pub fn connect(&mut self, connect: Connect) -> Connection {
        let (connection, outcome) = self.attempt(connect);
        outcome.expect("the client is let in");
        connection
    }

    /// Connects and subscribes.
    pub fn subscriber(&mut self, connect: Connect, filter: &str, qos: u8) -> Connection {
        let connection = self.connect(connect);
        assert_eq!(self.subscribe(connection, filter, qos), qos);
        connection
    }

    /// Returns the code in the SUBACK.
    pub fn subscribe(&mut self, connection: Connection, filter: &str, options: u8) -> u8 {
        self[connection].subscribe(filter, options, 0);
        self.settle();
        self.take(connection, |event| if let Event::Confirmed(_, codes) = event { Some(codes[0]) } else { None })[0]
    }

    pub fn publish(&mut self, connection: Connection, publish: Publish) {
        self[connection].publish(publish);
        self.settle();
    }

    pub fn cut(&mut self, connection: Connection) {
        self[connection].socket.reset();
        self.settle();
    }

    /// The messages that have come since the last call.
    pub fn received(&mut self, connection: Connection) -> Vec<Publish> {
        self.take(connection, |event| if let Event::Message(publish) = event { Some(publish.clone()) } else { None })
    }

    pub fn texts(&mut self, connection: Connection) -> Vec<String> {
        self.received(connection).iter().map(|publish| publish.text().into()).collect()
    }

    /// The reason codes that its publishes have got since the last call.
    pub fn answers(&mut self, connection: Connection) -> Vec<u8> {
        self.take(connection, |event| if let Event::Answered(_, code) = event { Some(*code) } else { None })
    }

    /// How the broker closed it, if it has.
    pub fn ending(&self, connection: Connection) -> Option<Option<u8>> {
        self[connection]
            .events
            .iter()
            .find_map(|event| if let Event::Closed(code) = event { Some(*code) } else { None })
    }

    fn take<T>(&mut self, connection: Connection, pick: impl Fn(&Event) -> Option<T>) -> Vec<T> {
        let mut taken = Vec::new();
        self[connection].events.retain(|event| pick(event).map(|it| taken.push(it)).is_none());
        taken
    }

    /// A client id of the default realm whose home is that shard.
    pub fn id_on(&self, shard: usize, name: &str) -> String {
        let topology = &self.broker.topology;
        let home = |id: &String| topology.shard_of(ClientKey::new(&topology.hasher, RealmId::DEFAULT, id).0).index();
        (0..).map(|number| format!("{name}-{number}")).find(|id| home(id) == shard).expect("ids spread evenly")
    }

    /// The shard that has the connection.
    pub fn shard_of(&self, connection: Connection) -> Option<usize> {
        self.broker.shard_threads.iter().position(|thread| thread.has_client(connection.0))
    }

    /// One counter of all shards together.
    pub fn count(&self, counter: impl Fn(&Counters) -> u64) -> u64 {
        self.broker.shard_threads.iter().map(|thread| counter(thread.shard().counters())).sum()
    }

    /// Every client has left and every session has ended, so nothing but retained messages may remain.
    pub fn assert_empty(&self) {
        let Broker { shard_threads, store, shared_counters, realms, .. } = &self.broker;
        for realm in realms {
            let counts = [&realm.subscriptions, &realm.queued, &realm.in_transit].map(|count| count.get());
            assert_eq!(counts, [0; 3], "subscriptions, queued and in transit in {}", realm.name);
        }
        assert_eq!(
            (shared_counters.pending_logins.get(), shared_counters.queued_balance()),
            (0, 0),
            "logins and queued bytes"
        );
        assert_eq!(
            (shared_counters.connections.get(), shared_counters.sessions.get()),
            (0, 0),
            "connections and sessions"
        );
        if let Some(thread) = store {
            thread.store().assert_empty();
        }
        let topics = realms.iter().map(|realm| realm.registrations.get()).sum();
        for thread in shard_threads {
            thread.shard().assert_empty(topics);
        }
    }
}

impl Index<Connection> for World {
    type Output = Client;

    fn index(&self, connection: Connection) -> &Client {
        &self.clients[connection.0]
    }
}

impl IndexMut<Connection> for World {
    fn index_mut(&mut self, connection: Connection) -> &mut Client {
        &mut self.clients[connection.0]
    }
}

/// Forgets those that are gone. Says whether any had something to read.
pub(super) fn let_clients_read(live: &mut Vec<usize>, clients: &mut [Client], faults: &mut Faults) -> bool {
    let mut busy = false;
    live.retain(|&index| {
        let client = &mut clients[index];
        if client.can_read() {
            busy = true;
            if !faults.holds_up(3 * index + 1) {
                client.read(faults.fragment());
            }
        }
        !client.is_gone()
    });
    busy
}
