//! Moving into a cluster, and out of it.

use std::fs;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::*;
use crate::support::mqtt::{Ack, Property, tcp};
use crate::support::{Finished, Mosquitto, Process, require, rusquitto};

const USERS: &str =
    "auth.allow_anonymous = true\nauth.users = [{ username = 'ann', password = 'secret', realm = 'ann' }]\n";
const GROUP: &str = "$share/workers/jobs";

/// `import` of the file `imported`, with the settings that `setup` would serve with.
fn importer(setup: &Setup) -> Command {
    let (serve, mut command) = (setup.command(), rusquitto());
    command.current_dir(setup.path("")).args(["import", "imported"]).args(serve.get_args().skip(1));
    command
}

fn import(setup: Setup, content: impl AsRef<[u8]>) -> Finished {
    run(&mut importer(&setup.file("imported", content)))
}

fn single_from(content: &[u8], settings: &str) -> Broker {
    let setup = Setup::new(&format!("persistence.enabled = true\n{settings}")).file("imported", content);
    run(&mut importer(&setup)).expect_code(0);
    setup.start()
}

fn backup_of(broker: &Broker) -> Vec<u8> {
    broker.ctl(&["backup", broker.path("store.bak").to_str().unwrap()]);
    fs::read(broker.path("store.bak")).unwrap()
}

fn cluster_from(content: &[u8]) -> Option<Cluster> {
    let cluster = Cluster::on(Engine::shared()?);
    let done = import(cluster.member(Setup::new("")), content).expect_code(0).stdout;
    assert!(done.contains(&format!("the cluster {}", cluster.name)), "{done}");
    Some(cluster.with_nodes(3, |_| Setup::new(USERS)))
}

#[test]
#[ignore = "long: it moves much data"]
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

    let single = single_from(&backup_of(&cluster[0]), "");

    ids.iter().for_each(|id| expect_numbers(&mut resume(&single, id), 50..80));
    single.client("late").subscribed("cmd", 1).expect(&["79"]);

    let refusal = |cluster: &Cluster| import(cluster.member(Setup::new("")), &backup).expect_code(1).stderr;
    assert!(refusal(&cluster).contains("stop every node of the cluster first"));
    NODES.for_each(|node| cluster.stop(node, Signal::TERM));
    assert!(refusal(&cluster).contains("the cluster is not empty"));
}

/// A session in each kind of realm, a group and a publisher, each in the middle of something.
struct Scene {
    key: String,
    /// What was sent to each meter and to the first worker, and has not been acknowledged.
    in_flight: Vec<Message>,
}

impl Scene {
    fn tenants(&self, client_id: &str) -> [Connect; 3] {
        let connect = || Connect::new(client_id);
        [connect(), connect().login("ann", "secret"), connect().login("acme", &self.key)]
    }

    fn meters(&self) -> impl Iterator<Item = Connect> {
        client_ids("meter").into_iter().flat_map(|id| self.tenants(&id)).map(Connect::persistent)
    }

    /// Returns a client too, whose will is armed for as long as that is kept.
    fn set(broker: &Broker, key: &str) -> (Self, Client) {
        let (mut scene, one_at_a_time) = (Self { key: key.into(), in_flight: Vec::new() }, Property::ReceiveMaximum(1));
        let connect = |it: Connect| reconnect(broker, &it.with(one_at_a_time.clone()));
        let mut clients = Vec::from_iter(scene.meters().map(|it| connect(it).subscribed("cmd", 2 + 0x20)));
        clients.push(connect(Connect::new("worker-0").persistent()).subscribed(GROUP, 2));
        leave_session(broker, "worker-1", GROUP);
        leave_session(broker, "watcher", "status/#");
        for (operator, name) in scene.tenants("operator").iter().zip(["default", "ann", "acme"]) {
            let mut operator = operator.to(broker);
            operator.publish_all(numbered("cmd", 0..20, 2));
            operator.publish(Message::new("name", name.repeat(100)).qos(1).retained());
        }
        broker.client("boss").publish_all(numbered("jobs", 0..20, 2));
        for mut client in clients {
            client.expect(&["0"]);
            scene.in_flight.push(client.receive_unacknowledged());
            assert_eq!(client.subscribe("committed", 1), 1);
            client.disconnect();
        }
        let mut sender = reconnect(broker, &Connect::new("sender").persistent());
        sender.send_publish(Message { id: 77, ..Message::new("status/sender", "once").qos(2) });
        assert_eq!(sender.reply(), Packet::PubRec(Ack::success(77)));
        let will = Message::new("status/plug", "offline").qos(1);
        (scene, Connect::new("plug").persistent().will(will).to(broker))
    }

    fn play_out(&self, broker: &Broker) {
        let go_on = |connect: &Connect, sent: &Message| {
            let mut client = reconnect(broker, connect);
            assert_eq!(client.receive(), Message { dup: true, ..sent.clone() }, "{}", connect.client_id);
            client
        };
        for (meter, sent) in self.meters().zip(&self.in_flight) {
            let mut meter = go_on(&meter, sent);
            expect_numbers(&mut meter, 2..20);
            leave_for_now(meter, "cmd");
        }
        let mut other = resume(broker, "worker-1");
        expect_numbers(&mut other, 2..20);
        leave_for_now(other, GROUP);
        leave_for_now(go_on(&Connect::new("worker-0").persistent(), self.in_flight.last().unwrap()), GROUP);
        for (late, name) in self.tenants("late").iter().zip(["default", "ann", "acme"]) {
            late.to(broker).subscribed("name", 1).expect(&[&name.repeat(100)]);
        }
        let mut watcher = resume(broker, "watcher");
        watcher.expect(&["once", "offline"]);
        resume(broker, "sender").publish(Message { id: 77, dup: true, ..Message::new("status/sender", "once").qos(2) });
        leave_for_now(watcher, "status/#");
    }
}

#[test]
fn sessions_groups_wills_and_realms_move_in_and_out_in_the_middle_of_their_work() {
    let settings = format!("{USERS}persistence.will_grace = 1");
    let single = Broker::start(&format!("persistence.enabled = true\n{settings}"), 4);
    let key = single.ctl_json(&["realm", "create", "acme"])["manager_key"].as_str().unwrap().to_owned();
    let (scene, _plug) = Scene::set(&single, &key);
    let Some(engine) = Engine::shared() else { return };
    let cluster = Cluster::on(engine);
    import(cluster.member(Setup::new(&settings)), backup_of(&single)).expect_code(0);
    let cluster = cluster.with_nodes(3, |_| Setup::new(&settings));

    scene.play_out(&cluster[1]);

    let (scene, _plug) = Scene::set(&cluster[2], &key);
    let backup = backup_of(&cluster[0]);
    scene.play_out(&single_from(&backup, &settings));

    let mut other = Cluster::on(cluster.engine.clone());
    import(other.member(Setup::new(&settings).set("cluster.partitions=2")), backup).expect_code(0);
    other.add(other.member(Setup::new(&settings).set("cluster.partitions=2")));
    scene.play_out(&other[0]);
}

#[test]
#[ignore = "long: it moves much data"]
fn a_backup_under_load_has_all_that_was_acknowledged_before_it_once() {
    let Some(cluster) = Cluster::start("") else { return };
    let ids = client_ids("meter");
    ids.iter().for_each(|id| leave_session(&cluster[0], id, "jobs"));
    let worker = |id: &String| Connect::new(id).persistent().to(&cluster[1]).subscribed(GROUP, 2);
    // They take what they are dealt, and acknowledge none of it.
    let _workers = client_ids("worker").each_ref().map(worker);
    let (acknowledged, is_done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let mut boss = Connect::new("boss").persistent().to(&cluster[2]);

    let (before, backup) = std::thread::scope(|scope| {
        scope.spawn(|| {
            for message in numbered("jobs", 0..900, 2).take_while(|_| !is_done.load(SeqCst)) {
                boss.publish(message);
                acknowledged.fetch_add(1, SeqCst);
            }
        });
        eventually("some are acknowledged", || acknowledged.load(SeqCst) >= 20);
        let made = (acknowledged.load(SeqCst), backup_of(&cluster[0]));
        is_done.store(true, SeqCst);
        made
    });

    let single = single_from(&backup, "");
    let all_of = |id: &String| {
        let (mut client, mut numbers) = (resume(&single, id), Vec::<usize>::new());
        while single.ctl_json(&["client", id])["queued_messages"] != 0 || client.has_early_message() {
            numbers.push(client.receive().text().parse().unwrap());
            assert_eq!(client.subscribe("committed", 1), 1);
        }
        numbers
    };
    for numbers in ids.each_ref().map(all_of) {
        assert!(numbers.len() >= before && numbers == Vec::from_iter(0..numbers.len()), "{before}: {numbers:?}");
    }
    let mut jobs = client_ids("worker").each_ref().map(all_of).concat();
    jobs.sort_unstable();
    assert!(jobs.starts_with(&Vec::from_iter(0..before)) && jobs.is_sorted_by(|a, b| a < b), "{before}: {jobs:?}");
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn a_backup_is_made_without_one_of_the_engines_servers_and_leaves_nothing_behind() {
    let Some(engine) = Engine::own() else { return };
    let cluster = Cluster::on(engine.clone()).with_nodes(1, |_| Setup::new("").set("cluster.partitions=3"));
    let ids = client_ids("meter");
    ids.iter().for_each(|id| leave_session(&cluster[0], id, "cmd"));
    cluster[0].client("operator").publish_all(numbered("cmd", 0..5, 1));

    engine.kill(0);
    let single = single_from(&backup_of(&cluster[0]), "");

    ids.iter().for_each(|id| expect_numbers(&mut resume(&single, id), 0..5));
    assert!(!cluster[0].path(&format!("data/cluster-{}/backup", cluster.name)).exists());
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn an_import_that_was_cut_short_is_served_by_no_node_until_it_is_repeated() {
    let (single, ids) = (Broker::start("persistence.enabled = true", 1), client_ids("meter"));
    ids.iter().for_each(|id| leave_session(&single, id, "cmd"));
    single.client("operator").publish_all(numbered("cmd", 0..5, 1));
    // These make the last partition take long.
    let noise = |number| Message::new(&format!("noise/{number}"), [(); 100_000].map(|()| rand::random::<u8>()));
    single.client("operator").publish_all((0..40).map(noise).map(Message::retained));
    let Some(engine) = Engine::shared() else { return };
    let (backup, mut cluster) = (backup_of(&single), Cluster::on(engine.clone()));
    let setup = cluster.member(Setup::new("")).file("imported", &backup);
    let name = format!("RQ_{}_SNAPSHOTS_0", cluster.name);
    let has_begun = || engine.streams(0).iter().any(|it| it["name"] == name && it["state"]["messages"] != 0);

    // It runs only in short spells, and so cannot get from the first partition to the end between two looks.
    let process = Process::spawn(&mut importer(&setup));
    eventually("the first partition is being filled", || {
        process.signal(Signal::CONT);
        std::thread::sleep(std::time::Duration::from_millis(10));
        process.signal(Signal::STOP);
        has_begun()
    });
    drop(process);

    let refusal = run(&mut setup.command()).expect_code(1).stderr;
    assert!(refusal.contains("was cut short") && refusal.contains("`rusquitto import` again"), "{refusal}");
    run(&mut importer(&setup)).expect_code(0);
    cluster.add(setup);
    ids.iter().for_each(|id| expect_numbers(&mut resume(&cluster[0], id), 0..5));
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
