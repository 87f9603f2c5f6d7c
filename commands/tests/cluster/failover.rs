//! A node, its disk or a server of the engine fails.

use rand::Rng;

use super::traffic::Traffic;
use super::*;
use crate::support::cluster::{EVICTED, readiness};
use crate::support::engine::SYNCING;

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn killing_each_node_under_load_loses_nothing_and_repeats_no_qos_2_message() {
    let Some(mut cluster) = Cluster::start("") else { return };
    let traffic = Traffic::new(&cluster);
    traffic.run(|| {
        for victim in NODES {
            without(&mut cluster, victim, |_| traffic.wait_until_served());
            traffic.wait_until_served();
        }
    });
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn a_frozen_node_is_replaced_and_on_waking_changes_nothing_and_joins_again() {
    let Some(mut cluster) = Cluster::start(IMPATIENT) else { return };
    let traffic = Traffic::new(&cluster);
    traffic.run(|| {
        for victim in NODES {
            let mut stale = reconnect(&cluster[victim], &Connect::new("stale").persistent());
            cluster.freeze(victim);
            cluster.wait_until_at_rest();
            stale.send_publish(Message::new("state", "from the past").qos(1).retained());
            reconnect(&cluster[after(victim)], &Connect::new("fresh"))
                .publish(Message::new("state", "now").qos(1).retained());
            traffic.wait_until_served();

            cluster.thaw(victim);

            let answer = stale.next();
            assert!(matches!(answer, Packet::Disconnect(..) | Packet::Closed), "{answer:?}");
            cluster.wait_until_at_rest();
            reconnect(&cluster[victim], &Connect::new("fresh")).subscribed("state", 1).expect(&["now"]);
        }
    });
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn a_killed_or_frozen_server_of_the_engine_loses_nothing() {
    let Some(engine) = Engine::own() else { return };
    let cluster = Cluster::on(engine.clone()).with_nodes(3, |_| Setup::new(""));
    let traffic = Traffic::new(&cluster);
    traffic.run(|| {
        let victim = engine.busiest();
        engine.kill(victim);
        traffic.wait_until_served();
        engine.start(victim);
        engine.wait_until_whole();

        let victim = engine.busiest();
        engine.freeze(victim);
        traffic.wait_until_served();
        engine.thaw(victim);
        traffic.wait_until_served();
    });
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn without_the_engines_majority_nothing_is_acknowledged_and_the_nodes_recover_by_themselves() {
    let Some(engine) = Engine::own() else { return };
    let cluster = Cluster::on(engine.clone()).with_nodes(3, |_| Setup::new(IMPATIENT));
    leave_session(&cluster[0], "meter", "cmd");
    cluster[1].client("operator").publish(Message::new("cmd", "before").qos(1));
    let publishers = Vec::from_iter(NODES.map(|node| reconnect(&cluster[node], &Connect::new(&format!("p{node}")))));

    engine.kill(0);
    engine.kill(1);

    for (node, mut publisher) in NODES.zip(publishers) {
        publisher.send_publish(Message::new("cmd", "in doubt").qos(1));
        let answer = publisher.next();
        assert!(matches!(answer, Packet::Disconnect(..) | Packet::Closed), "{answer:?}");
        cluster[node].wait_for_log("a majority of the engine's servers has to be up");
        let says_why = |reply: &str| reply.starts_with("HTTP/1.1 503") && reply.contains("the cluster: ");
        eventually("the node says why it is not ready", || says_why(&readiness(&cluster[node])));
    }

    engine.start(0);
    engine.start(1);
    engine.wait_until_whole();
    cluster.wait_until_at_rest();

    reconnect(&cluster[2], &Connect::new("operator")).publish(Message::new("cmd", "after").qos(1));
    let mut meter = resume(&cluster[1], "meter");
    meter.expect(&["before"]);
    // What was never acknowledged may or may not have been kept.
    let next = std::iter::repeat_with(|| meter.receive()).find(|message| message.text() != "in doubt");
    assert_eq!(next.unwrap().text(), "after");
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn the_survivors_answer_every_probe_while_they_take_over() {
    let Some(mut cluster) = Cluster::start("") else { return };
    for victim in NODES {
        let evictions = |cluster: &Cluster| cluster[after(victim)].log().matches(EVICTED).count();
        let before = evictions(&cluster);
        cluster.stop(victim, Signal::KILL);
        let mut probes_after = 0;
        while probes_after < 500 {
            cluster.living().into_iter().for_each(|node| assert_ne!(readiness(&cluster[node]), ""));
            probes_after += usize::from(evictions(&cluster) > before);
        }
        cluster.start_again(victim);
        cluster.wait_until_at_rest();
    }
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn every_nodes_disk_can_be_wiped_at_once() {
    let Some(mut cluster) = Cluster::start("") else { return };
    let ids = client_ids("meter");
    for (id, node) in ids.iter().zip(NODES.cycle()) {
        leave_session(&cluster[node], id, "cmd");
    }
    cluster[1].client("operator").publish_all(numbered("cmd", 0..100, 2).map(Message::retained));

    for node in NODES {
        cluster.stop(node, Signal::KILL);
        cluster.wipe(node);
    }
    NODES.for_each(|node| cluster.start_again(node));
    cluster.wait_until_at_rest();

    for (id, node) in ids.iter().zip(NODES.rev().cycle()) {
        let mut meter = resume(&cluster[node], id);
        expect_numbers(&mut meter, 0..100);
        leave_for_now(meter, "cmd");
        cluster[node].client("late").subscribed("cmd", 1).expect(&["99"]);
    }
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn a_long_log_gives_way_to_a_snapshot_from_which_a_new_node_has_everything() {
    let Some(engine) = Engine::single(SYNCING, &[]) else { return };
    let mut cluster = Cluster::on(engine.clone()).with_nodes(2, |_| Setup::new(""));
    let ids = client_ids("meter");
    ids.iter().for_each(|id| leave_session(&cluster[0], id, "cmd"));
    leave_session(&cluster[1], "archive", "bulk");
    let mut publisher = cluster[1].client("operator");
    publisher.publish_all(numbered("cmd", 0..50, 1).map(Message::retained));

    let mut bulk = Message::new("bulk", vec![0; 1 << 20]).qos(1);
    rand::rng().fill_bytes(&mut bulk.payload);
    let is_cut_short = |stream: &serde_json::Value| {
        stream["name"].as_str().unwrap().contains("_LOG_") && stream["state"]["first_seq"].as_u64() > Some(1)
    };
    let mut mebibytes = 0;
    eventually("a log is cut short", || {
        if mebibytes < 160 {
            publisher.publish_all([bulk.clone(), bulk.clone()]);
            let mut archive = resume(&cluster[0], "archive");
            assert!((0..2).all(|_| archive.receive().payload == bulk.payload));
            leave_for_now(archive, "bulk");
            mebibytes += 2;
        }
        engine.streams(0).iter().any(is_cut_short)
    });
    publisher.publish_all(numbered("cmd", 50..100, 1).chain([bulk.clone()]));

    cluster.stop(0, Signal::KILL);
    cluster.stop(1, Signal::KILL);
    let cluster = cluster.with_nodes(1, |_| Setup::new(""));

    for id in &ids {
        expect_numbers(&mut resume(&cluster[2], id), 0..100);
    }
    let mut archive = resume(&cluster[2], "archive");
    assert!(archive.receive().payload == bulk.payload);
    leave_for_now(archive, "bulk");
    cluster[2].client("late").subscribed("cmd", 1).expect(&["49"]);
}
