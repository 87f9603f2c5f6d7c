//! Behaviour that needs virtual time, or exact control of who reads and where a client lives.

mod affinity;
mod bridges;
mod bursts;
mod deadlines;
mod groups;
mod links;
mod listeners;
mod local;
mod logins;
mod operate;
mod overload;
mod queues;
mod quotas;
mod restarts;
mod slow;
mod webhooks;
mod wills;

use std::ops::Range;

use super::wire::{Connect, Publish, numbered};
use super::world::{Connection, World};
use crate::message::DropReason;

const SECOND: u64 = 1000;
const NOTICES: &str = "$SYS/client/notices";
const STORE: &str = "persistence.enabled=true";
const NO_STORE: &str = "persistence.enabled=false";

const NO_SUBSCRIBERS: u8 = 0x10;
const SERVER_BUSY: u8 = 0x89;
const QUOTA_EXCEEDED: u8 = 0x97;
const NOTHING: [&str; 0] = [];

/// With one shard, with four, and with the store.
fn worlds(assignments: &[&str]) -> impl Iterator<Item = World> {
    let world = move |(shards, store)| World::new(shards, &[assignments, &[store]].concat());
    [(1, NO_STORE), (4, NO_STORE), (3, STORE)].into_iter().map(world)
}

impl World {
    fn client_on(&self, shard: usize, name: &str) -> Connect {
        Connect::new(self.id_on(shard, name))
    }

    /// Has a client begin to publish numbered messages of that size.
    fn publish_numbered(&mut self, connection: Connection, topic: &str, numbers: Range<usize>, size: usize, qos: u8) {
        for number in numbers {
            self[connection].publish(Publish::new(topic, numbered(number, size), qos));
        }
    }

    /// Publishes from a client of its own, and returns the reason code.
    fn publish_once(&mut self, publish: Publish) -> Option<u8> {
        let connection = self.connect(Connect::new("passer-by"));
        self.publish(connection, publish);
        self[connection].disconnect(None);
        self.settle();
        self.answers(connection).pop()
    }

    /// The numbers of the messages that have come, and how many the notices among them say were dropped.
    fn numbers(&mut self, connection: Connection) -> (Vec<usize>, usize) {
        let (notices, publishes): (Vec<_>, Vec<_>) =
            self.received(connection).into_iter().partition(|it| it.topic == NOTICES);
        let count = |publish: &Publish| {
            serde_json::from_slice::<serde_json::Value>(&publish.payload).unwrap()["count"].as_u64()
        };
        let dropped = notices.iter().filter_map(count).sum::<u64>() as usize;
        (publishes.iter().map(|publish| publish.text().parse().unwrap()).collect(), dropped)
    }

    /// The drops for one reason, which have to be all that there were.
    #[track_caller]
    fn dropped_for(&self, reason: DropReason) -> usize {
        let count = self.count(|counters| counters.dropped[reason as usize]) as usize;
        let all = DropReason::ALL.map(|reason| (reason, self.count(|counters| counters.dropped[reason as usize])));
        assert_eq!(count, self.dropped(), "{all:?}");
        count
    }

    fn leave(&mut self, connection: Connection) {
        self[connection].disconnect(None);
        self.settle();
    }

    /// Publishes numbered messages from a client of its own, until all are answered.
    fn flood(&mut self, topic: &str, numbers: Range<usize>, size: usize, qos: u8) {
        let publisher = self.connect(Connect::new("flood"));
        self.publish_numbered(publisher, topic, numbers, size, qos);
        self.wait_until(|world| world[publisher].session.is_idle() && world[publisher].socket.up.is_empty());
        self.leave(publisher);
    }

    fn dropped(&self) -> usize {
        self.count(|counters| counters.dropped.iter().sum()) as usize
    }
}
