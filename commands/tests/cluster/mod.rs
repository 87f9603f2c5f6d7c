//! Several brokers as one, on real NATS servers. No test knows which node holds which session.

mod bridges;
mod chaos;
mod engine;
mod failover;
mod growth;
mod history;
mod import;
mod one_broker;
mod operate;
mod quickstart;
mod settings;
mod traffic;
mod wills;

use std::ops::Range;

use crate::support::cluster::try_to_connect;
use crate::support::mqtt::{Client, Connect, Message, Packet};
use crate::support::{Broker, Cluster, Engine, Setup, Signal, eventually, run};

const NODES: Range<usize> = 0..3;
/// The shortest lease.
const IMPATIENT: &str = "cluster.lease = 3\n";

/// Several, since the id may decide where the session is.
fn client_ids(stem: &str) -> [String; 6] {
    std::array::from_fn(|number| format!("{stem}-{number}"))
}

fn numbered(topic: &str, numbers: Range<usize>, qos: u8) -> impl Iterator<Item = Message> {
    numbers.map(move |number| Message::new(topic, number.to_string()).qos(qos))
}

#[track_caller]
fn expect_numbers(client: &mut Client, numbers: Range<usize>) {
    for number in numbers {
        client.expect(&[&number.to_string()]);
    }
}

/// Tries until the node serves it.
#[track_caller]
fn reconnect(node: &Broker, connect: &Connect) -> Client {
    let mut client = None;
    eventually("a client is served", || {
        client = try_to_connect(node.address("mqtt"), connect);
        client.is_some()
    });
    client.inspect(|it| assert_eq!(it.connack.code, 0, "{} was refused", connect.client_id)).unwrap()
}

#[track_caller]
fn leave_session(node: &Broker, client_id: &str, filter: &str) {
    Connect::new(client_id).persistent().to(node).subscribed(filter, 2).disconnect();
}

#[track_caller]
fn resume(node: &Broker, client_id: &str) -> Client {
    let client = reconnect(node, &Connect::new(client_id).persistent());
    assert!(client.connack.session_present, "the session of {client_id} is gone");
    client
}

/// Leaves after a request whose answer follows a commit, so that no crash brings back what it has acknowledged.
#[track_caller]
fn leave_for_now(mut client: Client, filter: &str) {
    const NO_RETAINED: u8 = 0x20;
    assert_eq!(client.subscribe(filter, 2 + NO_RETAINED), 2);
    assert!(!client.has_early_message(), "there was more: {:?}", client.next());
    client.disconnect();
}

/// Kills a node, runs `meanwhile` on the cluster at rest without it, and brings it back.
#[track_caller]
fn without(cluster: &mut Cluster, victim: usize, meanwhile: impl FnOnce(&Cluster)) {
    cluster.stop(victim, Signal::KILL);
    cluster.wait_until_at_rest();
    meanwhile(cluster);
    cluster.start_again(victim);
    cluster.wait_until_at_rest();
}

fn after(node: usize) -> usize {
    (node + 1) % NODES.end
}
