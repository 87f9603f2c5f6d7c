//! Pins what a shard and its driver allocate: nothing for a message, and little for an idle client.
//!
//! `cargo test --lib footprint -- --nocapture` prints the idle heap by size class.

use std::sync::Arc;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::channels::Channels;
use super::host::{Clock, Faults, Logins, Sockets};
use super::peers::Peers;
use super::shard::ShardDriver;
use crate::auth::{Credentials, Rules};
use crate::config::Config;
use crate::mesh::{LinkFaults, Wake};
use crate::message::Message;
use crate::packet::{
    Ack, AckKind, Connect, Properties, Property, Publish, QoS, ReasonCode, Subscribe, SubscriptionOptions, Version,
};
use crate::realm::Realms;
use crate::runtime::heap::Heap;
use crate::shard::{ConnectionId, ListenerId, Slot};
use crate::time::Time;

/// Its sockets take everything at once, and its clients are anonymous.
#[derive(Default)]
struct Host {
    now: Time,
    adopted: Option<Slot>,
    sent: Vec<(Slot, Vec<u8>)>,
}

impl Sockets for Host {
    type Socket = ();

    fn adopt(&mut self, slot: Slot, (): ()) {
        self.adopted = Some(slot);
    }

    fn send(&mut self, slot: Slot, bytes: Vec<u8>, _: Option<(usize, Message)>) {
        self.sent.push((slot, bytes));
    }

    fn set_reading(&mut self, _: Slot, _: bool) {
        panic!("a client was held up");
    }

    fn close(&mut self, _: Slot, _: Vec<u8>) {
        panic!("a client was closed");
    }

    fn detach(&mut self, _: Slot) {
        panic!("there is no other shard");
    }

    fn stop_listening(&mut self) {}

    fn call_out(&mut self, _: crate::bridge::LinkId, _: crate::bridge::Call) {
        panic!("there is no bridge");
    }
}

impl Logins for Host {
    type Pending = ();

    fn verify(&mut self, _: ConnectionId, _: Arc<Rules>, _: Credentials) {
        panic!("no client has credentials");
    }
}

impl Clock for Host {
    fn now(&self) -> Time {
        self.now
    }
}

impl LinkFaults for Host {}

impl Faults for Host {
    /// Its clock leaps, which is no sign of overload.
    fn scheduling_delay(&self, _: Duration) -> Duration {
        Duration::ZERO
    }
}

struct NeverAsleep;

impl Wake for NeverAsleep {
    fn wake(&self) {}
}

/// A broker of one shard, which is always within a pass.
struct Rig {
    driver: ShardDriver<()>,
    channels: Channels<NeverAsleep, ()>,
    host: Host,
    bytes: Vec<u8>,
}

impl Rig {
    fn new() -> Self {
        let (config, host) = (Config::default(), Host::default());
        let settings = Arc::new(crate::server::prepare(config, None).unwrap());
        let mut peers =
            Peers::build(1, &settings, &Realms::new(), None, (None, None), &host, &mut SmallRng::seed_from_u64(0));
        let channels = Channels::new(&peers.topology, vec![NeverAsleep], 1);
        let driver = ShardDriver::new(peers.shards.remove(0), host.now);
        let mut rig = Self { driver, channels, host, bytes: Vec::new() };
        rig.wait_a_second();
        rig
    }

    fn next_pass(&mut self) {
        self.driver.end_pass(&self.channels, &mut self.host);
        self.driver.begin_pass(Duration::from_millis(self.host.now.steady));
        for (slot, bytes) in self.host.sent.drain(..) {
            self.driver.handle_sent(slot, bytes);
        }
    }

    fn wait_a_second(&mut self) {
        self.host.now.steady += 1000;
        // The first begins at the new time, and the second ends with the tick.
        self.next_pass();
        self.next_pass();
    }

    fn send(&mut self, slot: Slot, encode: impl FnOnce(&mut Vec<u8>)) {
        self.bytes.clear();
        encode(&mut self.bytes);
        self.driver.handle_bytes(slot, &self.bytes);
        self.next_pass();
    }

    fn subscriber(&mut self, client_id: &str, filter: &str) -> Slot {
        self.subscriber_with(Properties::NONE, client_id, filter)
    }

    fn subscriber_with(&mut self, properties: Properties<'_>, client_id: &str, filter: &str) -> Slot {
        self.driver.handle_accept(&mut self.host, ListenerId::default(), ([127, 0, 0, 1], 50_000).into(), ());
        let slot = self.host.adopted.take().unwrap();
        let version = Version::V5;
        let (will, username, password) = (None, None, None);
        let connect = Connect {
            version,
            bridge: false,
            clean_start: true,
            keep_alive: 60,
            properties,
            client_id,
            will,
            username,
            password,
        };
        self.send(slot, |out| connect.encode(out));
        let options = SubscriptionOptions { qos: QoS::ExactlyOnce, ..SubscriptionOptions::default() };
        self.send(slot, |out| Subscribe::encode(version, 1, Properties::NONE, [(filter, options)], out));
        slot
    }

    /// One message with all its acknowledgements.
    fn exchange(&mut self, from: Slot, to: Slot, qos: QoS, packet_id: u16) {
        let properties = Properties::NONE;
        let publish = Publish {
            dup: false,
            qos,
            retain: false,
            topic: "home/hall/temp",
            packet_id,
            properties,
            payload: &[7; 64],
        };
        self.send(from, |out| publish.encode(Version::V5, out));
        let acks: &[_] = match qos {
            QoS::AtMostOnce => &[],
            QoS::AtLeastOnce => &[(to, AckKind::PubAck)],
            QoS::ExactlyOnce => &[(from, AckKind::PubRel), (to, AckKind::PubRec), (to, AckKind::PubComp)],
        };
        for &(slot, kind) in acks {
            self.send(slot, |out| Ack::new(kind, packet_id, ReasonCode::SUCCESS).encode(Version::V5, out));
        }
    }
}

#[test]
fn a_message_between_clients_that_keep_up_allocates_nothing() {
    let receivers = [(0, "home/+/temp"), (3600, "home/+/temp"), (0, "$share/displays/home/#")];
    let levels = [QoS::AtMostOnce, QoS::AtLeastOnce, QoS::ExactlyOnce];
    for (qos, (expiry, filter)) in levels.into_iter().flat_map(|qos| receivers.map(|it| (qos, it))) {
        let (mut rig, mut buffer) = (Rig::new(), Vec::new());
        let properties = Properties::collect(&mut buffer, [Property::SessionExpiry(expiry)]);
        let (from, to) = (rig.subscriber("sensor", "commands"), rig.subscriber_with(properties, "display", filter));
        for packet_id in 1..=100 {
            rig.exchange(from, to, qos, packet_id);
        }

        let before = Heap::now();
        for packet_id in 101..=1100 {
            rig.exchange(from, to, qos, packet_id);
        }

        let counts = (Heap::since(before).allocations, rig.driver.shard().counters().messages_sent);
        assert_eq!(counts, (0, 1100), "{qos:?} to {filter} with an expiry of {expiry}");
    }
}

#[test]
fn an_idle_client_with_a_subscription_takes_under_750_bytes() {
    // Just under a power of two, so that the tables' spare capacity is not counted.
    const CLIENTS: isize = 4000;
    let mut rig = Rig::new();

    let before = Heap::now();
    for n in 0..CLIENTS {
        rig.subscriber(&format!("device-{n}"), &format!("fleet/device-{n}/commands"));
    }
    for _ in 0..3 {
        rig.wait_a_second();
    }
    let heap = Heap::since(before);

    for (class, bytes) in heap.live.iter().enumerate().filter(|(_, bytes)| **bytes >= CLIENTS) {
        println!("blocks of up to {:>8} bytes: {:>4} bytes a client", 1u32 << class, bytes / CLIENTS);
    }
    let each = heap.live.iter().sum::<isize>() / CLIENTS;
    assert!(each < 750, "{each} bytes a client");
}
