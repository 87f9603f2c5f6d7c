//! What each node adds: local traffic stays local, and partitions spread over the nodes.

use super::*;

const QUOTA_EXCEEDED: u8 = 0x97;
const SENT: &str = "rusquitto_cluster_link_sent_bytes_total";
const LOST: &str = r#"rusquitto_messages_dropped_total{reason="node_lost"}"#;

fn bulky(topic: &str, count: usize) -> impl Iterator<Item = Message> {
    (0..count).map(move |_| Message::new(topic, vec![b'x'; 10_000]).qos(1))
}

#[test]
fn a_message_stays_on_its_node_or_crosses_once_to_each_that_wants_it() {
    let Some(cluster) = Cluster::start("") else { return };
    let mut publisher = cluster[0].client("publisher");
    let mut near = cluster[0].client("near").subscribed("here", 1);
    let mut far = client_ids("far").map(|id| cluster[1].client(&id).subscribed("there", 1));

    let before = cluster[0].metric(SENT);
    publisher.publish_all(bulky("here", 50));
    (0..50).for_each(|_| drop(near.receive()));
    let between = cluster[0].metric(SENT);
    publisher.publish_all(bulky("there", 50));
    far.iter_mut().for_each(|client| (0..50).for_each(|_| drop(client.receive())));
    let resent = cluster[0].metric("rusquitto_cluster_link_resent_frames_total");

    assert!(between - before < 10_000.0, "{} bytes have left", between - before);
    let copies = (cluster[0].metric(SENT) - between) / 500_000.0;
    assert!(copies >= 1.0 && (copies < 1.1 || resent > 0.0), "{copies} copies have left");
}

#[test]
fn a_new_node_takes_its_share_of_the_sessions_and_disconnects_no_clean_client() {
    let Some(engine) = Engine::shared() else { return };
    let cluster = Cluster::on(engine).with_nodes(1, |_| Setup::new(""));
    let ids = Vec::from_iter((0..40).map(|number| format!("meter-{number}")));
    ids.iter().for_each(|id| leave_session(&cluster[0], id, "cmd"));
    let mut clean = cluster[0].client("clean").subscribed("cmd", 2);
    clean.publish_all(numbered("cmd", 0..5, 2));

    let cluster = cluster.with_nodes(2, |_| Setup::new(""));
    cluster[2].client("publisher").publish_all(numbered("cmd", 5..10, 2));

    expect_numbers(&mut clean, 0..10);
    for node in NODES {
        cluster[node].wait_for_log("this node serves a partition");
    }
    for (id, node) in ids.iter().zip(NODES.cycle()) {
        expect_numbers(&mut resume(&cluster[node], id), 0..10);
    }
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn a_frozen_node_holds_back_only_what_is_for_it_and_what_it_misses_is_counted() {
    let Some(mut cluster) = Cluster::start("cluster.lease = 3600") else { return };
    let _frozen = cluster[2].client("frozen").subscribed("for-it", 1);
    let mut subscriber = cluster[1].client("subscriber").subscribed("for-others", 1);
    let [mut held, mut free, mut careless] = ["held", "free", "careless"].map(|id| cluster[0].client(id));
    cluster.freeze(2);

    held.send_publish(Message::new("for-it", "waits").qos(1));
    free.publish_all(numbered("for-others", 0..100, 1));
    expect_numbers(&mut subscriber, 0..100);
    eventually("QoS 0 for a silent node is dropped", || {
        careless.send_publish(Message::new("for-it", "may be lost"));
        careless.ping();
        cluster[0].metric(LOST) > 0.0
    });

    cluster[2].process.signal(Signal::KILL);
    assert!(matches!(held.reply(), Packet::PubAck(_)));
}

#[test]
fn a_realms_queues_and_the_retained_messages_are_limited_through_every_node() {
    let limits = "limits.max_queued_per_realm = 5\nlimits.max_retained_messages = 10";
    let Some(cluster) = Cluster::start(limits) else { return };
    let (mut publisher, value) = (cluster[0].client("publisher"), |number| Message::new(&format!("v/{number}"), "1"));
    (0..100).for_each(|number| _ = publisher.send_publish(value(number).qos(1).retained()));
    let is_taken = |reply: &Packet| matches!(reply, Packet::PubAck(ack) if ack.code != QUOTA_EXCEEDED);
    assert_eq!((0..100).map(|_| publisher.reply()).filter(is_taken).count(), 10);

    leave_session(&cluster[0], "away", "cmd");
    for node in NODES {
        let mut publisher = cluster[node].client("publisher");
        eventually("a full realm refuses", || {
            publisher.try_publish(Message::new("cmd", "go").qos(1)) == QUOTA_EXCEEDED
        });
    }
}

#[test]
fn a_retained_message_that_follows_a_small_one_to_a_new_topic_is_held_to_the_cap() {
    let Some(cluster) = Cluster::start("limits.max_retained_bytes = '64 KiB'") else { return };
    let mut publisher = cluster[0].client("publisher");

    for number in 0..20 {
        for payload in ["1".to_owned(), "x".repeat(70_000)] {
            publisher.send_publish(Message::new(&format!("v/{number}"), &payload).qos(1).retained());
        }
    }

    let is_refused = |reply: &Packet| matches!(reply, Packet::PubAck(ack) if ack.code == QUOTA_EXCEEDED);
    assert_eq!((0..40).map(|_| publisher.reply()).filter(is_refused).count(), 20);
}

#[test]
fn a_node_with_another_number_of_partitions_is_refused() {
    let Some(engine) = Engine::shared() else { return };
    let cluster = Cluster::on(engine).with_nodes(1, |_| Setup::new(""));

    let other = cluster.member(Setup::new("")).set("cluster.partitions=7");

    assert!(run(&mut other.command()).expect_code(1).stderr.contains("set cluster.partitions = 5"));
}
