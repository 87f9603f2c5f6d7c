//! While nothing fails, clients cannot tell that they are on different nodes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::*;
use crate::secure::links::{connect_over, secured};
use crate::support::mqtt::tcp;
use crate::support::pki::Ca;
use crate::support::rusquitto;

fn pairs_of_nodes() -> impl Iterator<Item = (usize, usize)> {
    NODES.flat_map(|one| NODES.map(move |other| (one, other)))
}

#[test]
fn a_client_id_has_one_session_and_a_takeover_carries_it_to_any_node() {
    let Some(cluster) = Cluster::start("") else { return };
    for (old, new) in pairs_of_nodes() {
        let (id, mut publisher) = (format!("meter-{old}-{new}"), cluster[after(old)].client("operator"));
        let mut first = Connect::new(&id).persistent().to(&cluster[old]).subscribed(&id, 2);
        publisher.publish(Message::new(&id, "under way").qos(2));
        let sent = first.receive_unacknowledged();

        let mut second = resume(&cluster[new], &id);
        first.expect_disconnect(0x8E);
        assert_eq!(second.receive(), Message { dup: true, ..sent });

        let clean = cluster[old].client(&id);
        second.expect_disconnect(0x8E);
        let mut last = cluster[new].client(&id).subscribed("end", 1);
        clean.expect_disconnect(0x8E);
        assert!(!last.connack.session_present);
        publisher.publish_all([&*id, "end"].map(|topic| Message::new(topic, topic)));
        last.expect(&["end"]);
        last.disconnect();
        publisher.disconnect();
    }
}

#[test]
fn messages_reach_every_node_in_order_from_the_moment_of_the_suback() {
    let Some(cluster) = Cluster::start("") else { return };
    for (from, qos) in pairs_of_nodes() {
        let (topic, qos) = (format!("t/{from}/{qos}"), qos as u8);
        let connect = |id: &str, index: usize| match index % 2 {
            0 => Connect::new(&format!("{topic}/{id}")),
            _ => Connect::new(&format!("{topic}/{id}")).level(4).persistent(),
        };
        let mut publisher = connect("publisher", from + usize::from(qos)).to(&cluster[from]);
        let subscribe =
            |(index, id): (usize, &String)| connect(id, index).to(&cluster[index % 3]).subscribed(&topic, qos);
        let subscribers = Vec::from_iter(client_ids("sub").iter().enumerate().map(subscribe));

        match qos {
            0 => numbered(&topic, 0..30, 0).for_each(|message| publisher.publish(message)),
            _ => publisher.publish_all(numbered(&topic, 0..30, qos)),
        }

        for mut subscriber in subscribers {
            expect_numbers(&mut subscriber, 0..30);
            subscriber.expect_nothing();
        }
    }
}

#[test]
fn a_retained_value_is_on_every_node_once_it_is_acknowledged_even_if_it_is_larger_than_the_engines_messages() {
    let Some(cluster) = Cluster::start("") else { return };
    for (writer, reader) in pairs_of_nodes() {
        let value = format!("{writer}{reader}").repeat(if after(writer) == reader { 800_000 } else { 1 });
        let mut publisher = cluster[writer].client("writer");

        publisher.publish(Message::new("state", &value).qos(1).retained());
        let kept = cluster[reader].client("reader").subscribed("state", 1).receive();
        assert!(kept.retain && kept.text() == value);

        publisher.publish(Message::new("state", "").qos(1).retained());
        let mut late = cluster[reader].client("late").subscribed("state", 1);
        publisher.publish(Message::new("state", "live").qos(1));
        late.expect(&["live"]);
    }
}

/// Twelve publishers, on all nodes and each with a topic, feed six members. Returns who got the jobs of each.
fn share_out(cluster: &Cluster, is_persistent: bool) -> BTreeMap<String, BTreeSet<usize>> {
    let root = format!("jobs-{is_persistent}");
    let member = |(id, node): (&String, usize)| {
        let connect = if is_persistent { Connect::new(id).persistent() } else { Connect::new(id) };
        connect.to(&cluster[node]).subscribed(&format!("$share/workers/{root}/#"), 1)
    };
    let mut members = Vec::from_iter(client_ids(&root).iter().zip(NODES.cycle()).map(member));
    for (number, node) in (0..12).zip(NODES.cycle()) {
        cluster[node].client(&format!("p{number}")).publish_all(numbered(&format!("{root}/{number}"), 0..30, 1));
    }
    let (mut takers, mut jobs) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
    eventually("every job has come", || {
        for (index, member) in members.iter_mut().enumerate() {
            member.ping();
            while member.has_early_message() {
                let job = member.receive();
                assert!(jobs.insert((job.topic.clone(), job.payload.clone())), "{job:?} came twice");
                takers.entry(job.topic).or_default().insert(index);
            }
        }
        jobs.len() == 12 * 30
    });
    takers
}

#[test]
#[ignore = "long: it starts three clusters"]
fn a_group_spans_the_nodes_with_each_strategy() {
    for strategy in ["round-robin", "by-publisher", "by-topic"] {
        let Some(cluster) = Cluster::start(&format!("groups.strategy = '{strategy}'")) else { return };
        for is_persistent in [false, true] {
            let takers = share_out(&cluster, is_persistent);

            let busy = BTreeSet::from_iter(takers.values().flatten());
            match strategy {
                // A backlog goes to whoever has room, which need not be everyone.
                "round-robin" if is_persistent => assert!(busy.len() > 1, "{takers:?}"),
                "round-robin" => assert_eq!(busy.len(), 6, "{takers:?}"),
                _ => assert!(busy.len() > 1 && takers.values().all(|it| it.len() == 1), "{strategy}: {takers:?}"),
            }
        }
    }
}

#[test]
fn a_will_reaches_every_node_when_a_link_is_cut_and_not_after_a_disconnect() {
    let Some(cluster) = Cluster::start("") else { return };
    let mut watchers =
        Vec::from_iter(NODES.map(|node| cluster[node].client(&format!("w{node}")).subscribed("wills", 1)));
    for (index, id) in client_ids("plug").iter().enumerate() {
        let connect = if index % 2 == 0 { Connect::new(id).persistent() } else { Connect::new(id) };
        let connect_with =
            |will: &str| connect.clone().will(Message::new("wills", will).qos(1)).to(&cluster[index % 3]);

        connect_with("left properly").disconnect();
        drop(connect_with(id));

        watchers.iter_mut().for_each(|watcher| watcher.expect(&[id]));
    }
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn realms_stay_apart_on_every_node_and_a_managed_one_outlives_the_node_that_made_it() {
    const TOKEN: &str = "the admin's token";
    const KEY: &str = "a key of at least thirty-two bytes";
    let users = "auth.allow_anonymous = true\nauth.users = [{ username = 'ann', password = 'secret', realm = 'home' }]";
    let Some(mut cluster) = Cluster::start(&format!("{users}\nhttp.admin_token = {TOKEN:?}")) else { return };
    cluster[0].http("POST /api/realms", TOKEN, &json!({"realm": "team", "manager_key": KEY}).to_string()).expect(200);
    let login = |realm: &str, id: &str| match realm {
        "home" => Connect::new(id).login("ann", "secret"),
        "team" => Connect::new(id).login("team", KEY),
        _ => Connect::new(id),
    };
    let realms = ["default", "home", "team"];

    let watch = |(realm, node)| login(realm, "watcher").persistent().to(&cluster[node]).subscribed("#", 1);
    let mut watchers = Vec::from_iter(realms.into_iter().zip(NODES).map(watch));
    for (node, (realm, watcher)) in realms.into_iter().zip(&mut watchers).enumerate() {
        let mut device = login(realm, "device").will(Message::new("gone", realm).qos(1)).to(&cluster[after(node)]);
        device.publish(Message::new("state", realm).qos(1).retained());
        drop(device);
        watcher.expect(&[realm, realm]);
    }
    watchers.iter_mut().for_each(Client::expect_nothing);

    cluster.stop(0, Signal::KILL);
    cluster.wait_until_at_rest();
    for (realm, node) in realms.into_iter().flat_map(|realm| [(realm, 1), (realm, 2)]) {
        let mut reader = login(realm, "reader").to(&cluster[node]).subscribed("#", 0);
        reader.expect(&[realm]);
        reader.expect_nothing();
    }
}

#[test]
fn every_transport_and_a_certificates_name_work_through_any_node() {
    let Some(engine) = Engine::shared() else { return };
    let (ca, settings) =
        (Ca::new("fleet"), "auth.acl_file = 'acl'\n[tls]\nclient_ca_file = 'ca.pem'\ncert_cn_as_username = true");
    let setup = |_| ca.setup(settings).file("acl", "topic open\npattern own/%u\n");
    let cluster = Cluster::on(engine).with_nodes(3, setup);
    let (meter, stranger) = (ca.client(Some(&ca.issue("meter"))), ca.client(Some(&Ca::new("other").issue("meter"))));

    for node in NODES {
        for (listener, is_persistent) in ["ws", "mqtts", "wss"].into_iter().flat_map(|it| [(it, false), (it, true)]) {
            let connect = Connect::new(&format!("{listener}-{node}-{is_persistent}"));
            let connect = if is_persistent { connect.persistent() } else { connect };
            let (topic, other) = if listener == "ws" { ("open", "ws") } else { ("own/meter", "mqtts") };
            let mut client = connect_over(&cluster[node], listener, &meter, &connect).subscribed(topic, 1);
            let mut publisher = connect_over(&cluster[after(node)], other, &meter, &Connect::new("publisher"));
            let text = listener.repeat(20_000);

            publisher.publish(Message::new(topic, &text).qos(1));

            assert!(client.receive().text() == text);
            assert_eq!(client.try_publish(Message::new("own/admin", "").qos(1)), 0x87);
            client.unsubscribe(&[topic]);
        }
        assert!(Connect::new("stranger").try_over(secured(tcp(cluster[node].address("mqtts")), &stranger)).is_none());
    }
}

#[test]
fn a_mount_point_holds_through_any_node() {
    let Some(engine) = Engine::shared() else { return };
    let listeners = "listener = [{ name = 'all', url = 'mqtt://127.0.0.1:0' },
        { name = 'site', url = 'ws://127.0.0.1:0', mount_point = 'site/' }]";
    let (cluster, unused) =
        (Cluster::on(engine).with_nodes(3, |_| Setup::new(listeners)), Ca::new("unused").client(None));
    for (index, id) in client_ids("inside").iter().enumerate() {
        let mut outside = cluster[after(index)].client("outside").subscribed("site/up/#", 1);
        let connect = if index % 2 == 0 { Connect::new(id).persistent() } else { Connect::new(id) };
        let connect = connect.will(Message::new("up/will", "").qos(1));
        let mut inside = connect_over(&cluster[index % 3], "ws", &unused, &connect).subscribed("+", 1);

        outside.publish_all(["secret", "site/live"].map(|topic| Message::new(topic, "")));
        assert_eq!(inside.receive().topic, "live");
        inside.publish(Message::new("up/news", "").qos(1));
        drop(inside);

        assert_eq!([(); 2].map(|()| outside.receive().topic), ["site/up/news", "site/up/will"]);
    }
}

#[test]
fn bench_finds_nothing_lost_with_the_two_of_a_pair_on_different_nodes_or_on_the_same() {
    let Some(cluster) = Cluster::start("") else { return };
    let urls = |flag: &str| Vec::from_iter(cluster.addresses().iter().map(|it| format!("{flag}=mqtt://{it}")));
    for more in [Vec::new(), urls("--sub-url"), vec!["--persistent".into(), "-q2".into()]] {
        let load = "bench --json --clients 12 --duration 200ms --rate 300 --cores 1";

        let finished = run(rusquitto().args(load.split(' ')).args(urls("--url")).args(more)).expect_code(0);

        let report: serde_json::Value = serde_json::from_str(&finished.stdout).unwrap();
        assert!(report["received"].as_u64() > Some(0) && report["received"] == report["sent"], "{report}");
        assert_eq!(report["subscriber_urls"].as_array().unwrap().len(), 3);
    }
}
