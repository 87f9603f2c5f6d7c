//! Moving into a cluster, and out of it.

use std::fs;

use super::*;
use crate::support::mqtt::tcp;
use crate::support::{Finished, Mosquitto, require, rusquitto};

/// Runs `import` with the settings that `setup` would serve with.
fn import(setup: Setup, content: impl AsRef<[u8]>) -> Finished {
    let setup = setup.file("imported", content);
    let serve = setup.command();
    run(rusquitto().current_dir(setup.path("")).args(["import", "imported"]).args(serve.get_args().skip(1)))
}

fn backup_of(broker: &Broker) -> Vec<u8> {
    broker.ctl(&["backup", broker.path("store.bak").to_str().unwrap()]);
    fs::read(broker.path("store.bak")).unwrap()
}

fn cluster_from(content: &[u8]) -> Option<Cluster> {
    let cluster = Cluster::on(Engine::shared()?);
    let done = import(cluster.member(Setup::new("")), content).expect_code(0).stdout;
    assert!(done.contains(&format!("the cluster {}", cluster.name)), "{done}");
    Some(cluster.with_nodes(3, |_| Setup::new("")))
}

#[test]
fn a_single_brokers_backup_goes_into_a_cluster_and_the_clusters_into_a_single_broker() {
    let (single, ids) = (Broker::start("persistence.enabled = true", 4), client_ids("meter"));
    ids.iter().for_each(|id| leave_session(&single, id, "cmd"));
    single.client("operator").publish_all(numbered("cmd", 0..50, 2).map(Message::retained));
    let backup = backup_of(&single);

    let Some(mut cluster) = cluster_from(&backup) else { return };

    for (id, node) in ids.iter().zip(NODES.cycle()) {
        cluster[node].client("late").subscribed("cmd", 1).expect(&["49"]);
        let mut meter = resume(&cluster[node], id);
        expect_numbers(&mut meter, 0..50);
        leave_for_now(meter, "cmd");
    }
    cluster[2].client("operator").publish_all(numbered("cmd", 50..80, 2).map(Message::retained));

    let setup = Setup::new("persistence.enabled = true").file("store.bak", backup_of(&cluster[0]));
    run(rusquitto().current_dir(setup.path("")).args(["import", "store.bak", "rusquitto.toml"])).expect_code(0);
    let single = setup.start();

    ids.iter().for_each(|id| expect_numbers(&mut resume(&single, id), 50..80));
    single.client("late").subscribed("cmd", 1).expect(&["79"]);

    let refusal = |cluster: &Cluster| import(cluster.member(Setup::new("")), &backup).expect_code(1).stderr;
    assert!(refusal(&cluster).contains("stop every node of the cluster first"));
    NODES.for_each(|node| cluster.stop(node, Signal::TERM));
    assert!(refusal(&cluster).contains("the cluster is not empty"));
}

#[test]
fn a_store_of_format_1_goes_into_a_cluster() {
    let sample = include_bytes!("../../../testdata/store-format-1.redb");
    let Some(cluster) = cluster_from(sample) else { return };
    // Its sessions expire, by the calendar. Its realm and what is retained there do not.
    for node in NODES {
        let member = Connect::new("reader").login("org:a", "a key of at least thirty-two bytes");
        member.to(&cluster[node]).subscribed("name", 1).expect(&["org:a"]);
    }
}

#[test]
fn a_mosquitto_db_goes_into_a_cluster() {
    if !require("mosquitto") {
        return;
    }
    let (dir, ids) = (tempfile::tempdir().unwrap(), client_ids("meter"));
    let mosquitto = Mosquitto::start(dir.path(), "persistence true\nallow_anonymous true");
    for id in &ids {
        Connect::new(id).persistent().over(tcp(mosquitto.address)).subscribed("cmd", 1).disconnect();
    }
    Connect::new("operator").over(tcp(mosquitto.address)).publish_all(numbered("cmd", 0..15, 1).map(Message::retained));
    mosquitto.stop();

    let Some(cluster) = cluster_from(&fs::read(dir.path().join("mosquitto.db")).unwrap()) else { return };

    cluster[1].client("operator").publish_all(numbered("cmd", 15..20, 1));
    for (id, node) in ids.iter().zip(NODES.cycle()) {
        expect_numbers(&mut resume(&cluster[node], id), 0..20);
        cluster[node].client("late").subscribed("cmd", 1).expect(&["14"]);
    }
}
