//! `ctl`, `why` and the API answer for the whole cluster from any node.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::*;
use crate::support::cluster::name_of;
use crate::support::{Process, rusquitto};

const ALERTS: &str = include_str!("../../../docs/prometheus-alerts.yml");
const ADMIN: &str = "the admin's token";
const MANAGER: &str = "a manager's token";
const SETTINGS: &str = r#"
server.auto_reload = false
sys.enabled = false
limits.realms_per_hour_per_ip = 1
[http]
admin_token = "the admin's token"
management_tokens = [{ token = "a manager's token", realm_prefix = "demo:", max_ttl = "1h" }]
"#;

#[track_caller]
fn get(node: &Broker, target: &str) -> Value {
    node.http(&format!("GET /api/{target}"), ADMIN, "").expect(200)
}

/// One field of each entry of a list, which is read two at a time.
#[track_caller]
fn page_through(node: &Broker, list: &str, field: &str) -> Vec<String> {
    let (mut all, mut after) = (Vec::new(), String::new());
    loop {
        let page = get(node, &format!("{list}?limit=2{after}"));
        let entries = page[list].as_array().unwrap();
        assert!(entries.len() <= 2 && page["silent_nodes"] == json!([]), "{page}");
        all.extend(entries.iter().map(|it| it[field].as_str().unwrap().to_owned()));
        let Some(next) = page["next"].as_str() else { break };
        after = format!("&after={next}");
    }
    all.sort();
    all
}

fn trace(node: &Broker) -> Process {
    let trace = Process::spawn(rusquitto().args(["ctl", "-p", &node.port().to_string(), "trace", "-t", "t"]));
    trace.stderr.wait_for("tracing");
    trace
}

#[test]
fn every_node_knows_all_clients_groups_and_messages() {
    let Some(cluster) = Cluster::start(SETTINGS) else { return };
    let (traces, ids) = (NODES.map(|node| trace(&cluster[node])).collect::<Vec<_>>(), client_ids("panel"));
    let mut panels = Vec::new();
    for (number, id) in ids.iter().enumerate() {
        let connect = if number < 3 { Connect::new(id) } else { Connect::new(id).persistent() };
        panels.push(connect.to(&cluster[number % 3]).subscribed("t", 1));
    }
    let filters = NODES.map(|node| format!("$share/g{node}/t")).collect::<Vec<_>>();
    for (node, filter) in filters.iter().enumerate() {
        leave_session(&cluster[node], &format!("worker-{node}"), filter);
    }
    let mut plug = cluster[1].client("plug").subscribed("T", 0);
    plug.publish(Message::new("t", vec![b'x'; 100_000]).qos(1).retained());
    for panel in &mut panels {
        panel.receive();
    }

    for (index, trace) in traces.iter().enumerate() {
        let node = &cluster[index];
        let status = get(node, "status");
        assert_eq!((&status["node"], &status["silent_nodes"]), (&json!(name_of(index)), &json!([])));
        assert_eq!(status["clients"], json!({ "connected": 7, "offline": 3 }));
        let counts = ["received", "sent", "retained"].map(|it| status[it]["messages"].as_u64().unwrap());
        let copies = ["received", "sent"].map(|it| status[it]["bytes"].as_u64().unwrap() / 100_000);
        assert_eq!((counts, copies), ([1, 6, 1], [1, 6]), "what is relayed counts once");

        let others = ["plug", "worker-0", "worker-1", "worker-2"].map(String::from);
        assert_eq!(page_through(node, "clients", "client_id"), [&ids[..], &others].concat());
        for (number, id) in ids.iter().enumerate() {
            assert_eq!(get(node, &format!("clients/{id}"))["node"], name_of(number % 3));
        }
        assert_eq!(get(node, "client?id=worker-1")["node"], Value::Null);
        assert_eq!(page_through(node, "groups", "filter"), filters);
        let realm = &get(node, "realms")["realms"][0];
        assert_eq!(["subscriptions", "registrations", "queued"].map(|key| &realm[key]), [10, 11, 3]);
        for group in get(node, "groups")["groups"].as_array().unwrap() {
            assert_eq!(["members", "connected", "queued_messages"].map(|key| &group[key]), [1, 0, 1], "{group}");
        }
        assert_eq!(get(node, "tree")["branches"][0]["topic"], "t");
        node.http("GET /api/clients?state=asleep", ADMIN, "").expect(400);
        node.http("GET /api/clients?after=0.0", ADMIN, "").expect(400);
        node.http("GET /api/clients/nobody", ADMIN, "").expect(404);
        node.http("GET /api/why?topic=t&realm=nowhere", ADMIN, "").expect(404);
        node.http("GET /api/history", ADMIN, "").expect(409);
        node.http("GET /api/clients", "", "").expect(401);
        node.http("GET /node/ping", ADMIN, "").expect(404);

        let why = get(node, "why?topic=t&from=plug");
        assert_eq!(why["summary"], "9 subscribers: 6 would get it, 3 would take turns in a group. Also 1 near miss.");
        assert_eq!((&why["publisher"]["allowed"], &why["retained"]["bytes"]), (&json!(true), &json!(100_000)));
        assert_eq!(why["groups"].as_array().unwrap().len(), 3);
        assert_eq!(get(node, "why?topic=$SYS/x&from=plug")["publisher"]["allowed"], false);
        let unmatched = r#""plug" would not get it: it subscribes only to "T"."#;
        assert_eq!(get(node, "why?topic=t&to=plug")["summary"], unmatched);

        trace.stdout.wait_for("PUBLISH from plug");
        for id in &ids {
            assert!(trace.stdout.wait_for(&format!("acknowledged by {id}")).contains("[node-"));
        }
        assert!(node.ctl(&["status"]).contains("node-0, node-1, node-2"));
        assert!(node.ctl(&["clients"]).lines().any(|line| line.starts_with("plug ") && line.ends_with("node-1")));
        let nodes = node.ctl(&["nodes"]);
        assert!(nodes.lines().nth(1 + index).unwrap().ends_with("this node") && nodes.lines().count() == 4, "{nodes}");
        let metric = |name| node.metric(&format!("rusquitto_cluster_{name}"));
        assert_eq!(["members", "ready", "differing_nodes"].map(metric), [3.0, 1.0, 0.0]);
        let own = &get(node, "nodes")["nodes"][index];
        let listed = ["partitions", "standby_for"].map(|key| own[key].as_array().unwrap().len() as f64);
        assert_eq!(["partitions_owned", "partitions_standby"].map(metric), listed);
        assert!(own["role"] == "member" && listed[0] > 0.0 && metric("partitions_unserved") == 0.0);
        for alerted in ALERTS.split([' ', '(', '[']).filter_map(|word| word.strip_prefix("rusquitto_cluster_")) {
            assert!(metric(alerted) >= 0.0);
        }
        assert!(metric("link_sent_bytes_total") > 0.0 && metric("lease_age_seconds") < 20.0);
    }

    for (number, panel) in panels.into_iter().enumerate() {
        let reply = cluster[after(number % 3)].ctl_json(&[if number == 5 { "forget" } else { "kick" }, &ids[number]]);
        assert_eq!(reply["was_connected"], true);
        panel.expect_disconnect(0x98);
    }
    let states = ids.each_ref().map(|id| get(&cluster[2], &format!("clients/{id}"))["state"].clone());
    assert_eq!(states, ["gone", "gone", "gone", "offline", "offline", "gone"]);

    for index in NODES {
        let body = json!({ "topic": "T", "payload": name_of(index), "retain": true });
        cluster[index].http("POST /api/publish", ADMIN, &body.to_string()).expect(200);
        plug.expect(&[&name_of(index)]);
        assert_eq!(cluster[after(index)].ctl(&["topics", "T", "--clear", "--yes"]), "cleared 1 retained message\n");
        plug.expect(&[""]);
    }
}

#[test]
fn realms_backups_and_reloads_go_through_any_node_under_the_callers_rights() {
    let Some(cluster) = Cluster::start(SETTINGS) else { return };
    let post = |node: usize, token, name: &str| {
        cluster[node].http("POST /api/realms", token, &json!({ "realm": name }).to_string())
    };

    assert_eq!(post(1, MANAGER, "demo:a").expect(200)["ephemeral"], true);
    for node in NODES {
        post(node, MANAGER, "outside").expect(403);
        assert!(post(node, MANAGER, "demo:b").header("retry-after").is_some(), "the address has had its one realm");
        cluster[node].ctl(&["realm", "create", &name_of(node)]);
        cluster[node].http(&format!("DELETE /api/realms/{}", name_of(node)), MANAGER, "").expect(403);
    }
    for node in NODES {
        assert_eq!(
            page_through(&cluster[node], "realms", "realm"),
            ["default", "demo:a", "node-0", "node-1", "node-2"]
        );
        let file = cluster[node].path("copy");
        cluster[node].ctl(&["backup", file.to_str().unwrap()]);
        assert!(memchr::memmem::find(&std::fs::read(file).unwrap(), b"demo:a").is_some());
    }
    cluster[2].http("DELETE /api/realms/demo:a", MANAGER, "").expect(200);
    cluster[0].http("DELETE /api/realms/demo:a", MANAGER, "").expect(404);

    let clients = NODES.map(|node| cluster[node].client(&name_of(node))).collect::<Vec<_>>();
    for node in NODES {
        cluster[node].rewrite_settings(&format!("auth.allow_anonymous = false\n{SETTINGS}"));
    }
    let dry_run = cluster[1].ctl_json(&["reload", "--dry-run"]);
    let listed = dry_run["disconnected"].as_array().unwrap().iter().map(|it| it["client_id"].as_str().unwrap().into());
    assert_eq!(
        (BTreeSet::from_iter(listed), &dry_run["disconnected_count"]),
        (NODES.map(name_of).collect(), &json!(3))
    );
    assert_eq!(cluster[2].ctl(&["reload"]), "reloaded on node-0, node-1, node-2\n");
    for client in clients {
        client.expect_disconnect(0x87);
    }

    cluster[1].rewrite_settings("mistake");
    let failure = cluster[0].operate("ctl", &["reload"]).expect_code(1).stderr;
    assert!(failure.contains(r#"on the node "node-1": not reloaded"#), "{failure}");
    assert!(failure.contains(r#"reloaded on the nodes "node-0", "node-2""#), "{failure}");
}

#[test]
fn a_realm_is_renewed_rekeyed_and_ended_on_all_nodes_through_any() {
    let Some(cluster) = Cluster::start(&format!("http.admin_token = {ADMIN:?}")) else { return };
    let (old, new) = ("o".repeat(32), "n".repeat(32));
    let post = |node: usize, body: Value| cluster[node].http("POST /api/realms", ADMIN, &body.to_string()).expect(200);
    let fill = |realm: &str, key: &str| {
        let connect = |(number, id): (usize, &String)| {
            let connect = if number < 3 { Connect::new(id) } else { Connect::new(id).persistent() };
            connect.login(realm, key).to(&cluster[number % 3]).subscribed("t", 1)
        };
        Vec::from_iter(client_ids("panel").iter().enumerate().map(connect))
    };
    let listed = |node: usize, realm: &str| {
        get(&cluster[node], "realms")["realms"].as_array().unwrap().iter().find(|it| it["realm"] == realm).cloned()
    };
    let cut_off = |clients: Vec<Client>| {
        for mut client in clients {
            assert!(matches!(client.reply(), Packet::Disconnect(0x87 | 0x98, _)));
        }
    };

    for node in NODES {
        let realm = &format!("realm-{node}");
        assert_eq!(post(node, json!({ "realm": realm, "manager_key": old, "ttl": "1h" }))["created"], true);
        let mut panels = fill(realm, &old);
        let renewed = post(after(node), json!({ "realm": realm, "ttl": "2h" }));
        panels[node].publish(Message::new("t", "kept").qos(1).retained());
        panels.iter_mut().for_each(|panel| panel.expect(&["kept"]));
        for other in NODES {
            let found = listed(other, realm).unwrap();
            assert_eq!((&found["expires_at"], &found["registrations"]), (&renewed["expires_at"], &json!(7)));
        }

        post(after(after(node)), json!({ "realm": realm, "manager_key": new }));
        cut_off(panels);
        NODES.for_each(|other| assert_ne!(Connect::new("late").login(realm, &old).refusal(&cluster[other]), 0));
        let panels = fill(realm, &new);

        if node == 0 {
            post(1, json!({ "realm": realm, "ttl": "1s" }));
        } else {
            cluster[node].ctl(&["realm", "delete", realm]);
        }
        cut_off(panels);
        eventually("no node lists it", || NODES.into_iter().all(|other| listed(other, realm).is_none()));
        post(node, json!({ "realm": realm, "manager_key": old }));
        for mut panel in fill(realm, &old) {
            assert!(!panel.connack.session_present);
            panel.expect_nothing();
        }
    }
}

#[test]
fn a_trace_of_a_client_follows_its_messages_to_the_subscribers_on_other_nodes() {
    let Some(cluster) = Cluster::start(SETTINGS) else { return };
    let (ids, mut panels) = (client_ids("panel"), Vec::new());
    for (number, id) in ids.iter().enumerate() {
        let connect = if number < 3 { Connect::new(id) } else { Connect::new(id).persistent() };
        panels.push(connect.to(&cluster[number % 3]).subscribed("t", 1));
    }
    let follow = |id: &str| {
        let trace =
            Process::spawn(rusquitto().args(["ctl", "-p", &cluster[0].port().to_string(), "trace", "--client", id]));
        trace.stderr.wait_for("tracing");
        trace
    };
    let (of_plug, of_panel) = (follow("plug"), follow(&ids[5]));

    cluster[1].client("plug").publish(Message::new("t", "on").qos(1));

    for (panel, id) in panels.iter_mut().zip(&ids) {
        panel.expect(&["on"]);
        of_plug.stdout.wait_for(&format!("acknowledged by {id}"));
    }
    of_panel.stdout.wait_for(&format!("acknowledged by {}", ids[5]));
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn a_frozen_node_is_named_until_it_answers_again() {
    let settings = format!("cluster.lease = 120\nhistory.enabled = true\n{SETTINGS}");
    let Some(cluster) = Cluster::start(&settings) else { return };
    let (node, trace) = (&cluster[1], trace(&cluster[1]));

    cluster[2].process.signal(Signal::STOP);

    let lists = ["status", "clients", "groups", "bridges", "realms", "why?topic=t", "history", "history/topics"];
    for target in lists.into_iter().chain(["history/values?topic=t"]) {
        assert_eq!(get(node, target)["silent_nodes"], json!(["node-2"]), "{target}");
    }
    let unknown = node.http("GET /api/clients/nobody", ADMIN, "").expect(503);
    assert!(unknown["message"].as_str().unwrap().contains(r#"the node "node-2" did not answer"#), "{unknown}");
    for (command, arguments) in [("ctl", &["clients"][..]), ("ctl", &["reload"]), ("why", &["-t", "t"])] {
        assert!(node.operate(command, arguments).expect_code(0).stderr.contains("the node node-2 did not answer"));
    }
    assert_eq!(node.ctl_json(&["groups"])["silent_nodes"], json!(["node-2"]));
    trace.stdout.wait_for("[node-2] does not answer");

    cluster[2].process.signal(Signal::CONT);

    trace.stdout.wait_for("[node-2] answers again");
    eventually("no node is silent", || get(node, "status")["silent_nodes"] == json!([]));
}

#[test]
fn a_lone_broker_says_that_it_has_no_nodes() {
    let broker = Broker::start("", 1);

    assert!(broker.ctl(&["nodes"]).starts_with("this broker is not in a cluster"));
    assert_eq!(broker.ctl_json(&["nodes"]), json!({ "ok": true, "node": null, "nodes": [] }));
    assert_eq!(broker.ctl_json(&["status"]).get("silent_nodes"), None);
}
