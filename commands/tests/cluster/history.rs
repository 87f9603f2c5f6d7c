//! Each node has a history of its own, and any node answers from all of them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::*;
use crate::support::ReservedPort;
use crate::support::cluster::{JOINED, name_of};
use crate::support::mqtt::Property;

const SETTINGS: &str = "history.enabled = true\nhttp.read_token = 'the token'\n";
const ROUNDS: usize = 4;
/// Enough for each node's part of a replay to take several chunks.
const EACH: usize = 100;
const PADDING: usize = 8000;

#[track_caller]
fn get(node: &Broker, target: &str) -> Value {
    node.http(&format!("GET /api/{target}"), "the token", "").expect(200)
}

fn padded(numbers: Range<usize>) -> impl Iterator<Item = Message> {
    numbers.map(|number| Message::new("t", format!("{number}{}", " ".repeat(PADDING))).qos(1))
}

fn number_of(message: &Message) -> usize {
    message.text().trim().parse().unwrap()
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn the_past_is_joined_from_the_nodes_that_recorded_it() {
    let Some(mut cluster) = Cluster::start(SETTINGS) else { return };
    let key = cluster[0].ctl_json(&["realm", "create", "acme"])["manager_key"].as_str().unwrap().to_owned();
    let tenant = |id| Connect::new(id).login("acme", &key);
    reconnect(&cluster[0], &tenant("panel").persistent()).subscribed("t", 1).disconnect();
    // Whichever node takes a client's messages, it is not the same through all the restarts.
    for round in 0..ROUNDS {
        let mut plug = reconnect(&cluster[round % 3], &tenant("plug"));
        plug.publish_all(padded(round * EACH..(round + 1) * EACH));
        plug.disconnect();
        if round < NODES.end {
            cluster.restart(round, Signal::TERM);
        }
    }
    let (all, mut panel) = (ROUNDS * EACH, reconnect(&cluster[0], &tenant("panel").persistent()));
    for number in 0..all {
        assert_eq!(number_of(&panel.receive()), number);
    }
    panel.ping();
    panel.disconnect();

    for index in NODES {
        let node = &cluster[index];
        for question in ["realm=acme&topic=t", "to=panel"] {
            let past = get(node, &format!("history?{question}"));
            let messages = past["messages"].as_array().unwrap();
            let distinct = |field: &str| BTreeSet::from_iter(messages.iter().map(|it| it[field].as_str())).len();
            assert!(distinct("id") == all && distinct("node") > 1, "{}", past["summary"]);
            assert!(messages.iter().all(|it| it["recipients"][0]["outcome"] == "acknowledged"));
            assert!(messages.iter().any(|it| it["recipients"][0]["node"] != it["node"]));
            assert_eq!((&past["silent_nodes"], &past["gaps"]), (&json!([]), &json!([])));
        }
        let newest = get(node, "history?realm=acme&limit=1");
        assert_eq!(get(node, "history/topics?realm=acme")["topics"][0]["id"], newest["messages"][0]["id"]);
        let values = get(node, "history/values?realm=acme&topic=t&limit=2000");
        let number = |it: &Value| it["payload"].as_str().unwrap().trim().parse::<usize>().unwrap();
        let numbers = Vec::from_iter(values["values"].as_array().unwrap().iter().map(number));
        assert!(numbers.is_sorted() && numbers[0] < EACH && numbers.last() == Some(&(all - 1)), "{numbers:?}");
    }
    let told = cluster[2].operate("why", &["--since", "1h", "--from", "plug"]).expect_code(0).stdout;
    assert!(told.contains(r#"the broker stopped on the node "node-1""#), "{told}");

    // Live messages come while each replay begins.
    let (mut plug, mut next) = (reconnect(&cluster[1], &tenant("plug")), all);
    for (node, connect) in [(0, tenant("a")), (1, tenant("b").persistent()), (2, tenant("c"))] {
        let mut reader = reconnect(&cluster[node], &connect);
        let (published, more) = (next, padded(next..next + EACH));
        std::thread::scope(|scope| {
            scope.spawn(|| plug.publish_all(more));
            reader.subscribe("$history/1h/t", 1);
        });
        next = published + EACH;
        for number in 0..next {
            assert_eq!(number_of(&reader.receive()), number);
        }
        reader.expect_nothing();
        reader.unsubscribe(&["t"]);
    }

    cluster.stop(0, Signal::TERM);
    cluster.wait_until_at_rest();
    let mut reader = reconnect(&cluster[1], &tenant("d")).subscribed("$history/1h/t", 1);
    let is_gap = |it: &Property| matches!(it, Property::User(name, _) if name == "gap");
    assert!(reader.receive().properties.iter().any(is_gap));
    assert_eq!(get(&cluster[1], "history?since=1h")["silent_nodes"], json!([name_of(0)]));
    assert_eq!(get(&cluster[1], "history?since=0s")["silent_nodes"], json!([]));
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn a_session_that_moves_amid_its_replay_is_told_of_the_gap() {
    let Some(mut cluster) = Cluster::start(SETTINGS) else { return };
    reconnect(&cluster[0], &Connect::new("plug")).publish_all(padded(0..ROUNDS * EACH));
    let connect = Connect::new("panel").persistent().with(Property::ReceiveMaximum(1));
    let mut panel =
        reconnect(&cluster[0], &connect).subscribed("$SYS/client/notices", 0).subscribed("$history/1h/t", 1);
    assert_eq!(number_of(&panel.receive_unacknowledged()), 0);
    drop(panel);

    for index in NODES {
        cluster.restart(index, Signal::TERM);
    }
    cluster.wait_until_at_rest();

    let mut panel = reconnect(&cluster[0], &connect);
    // What was in flight comes again, and nothing else of the past.
    let notice = std::iter::repeat_with(|| panel.receive()).find(|it| it.topic != "t").unwrap();
    let notice: Value = notice.text().parse().unwrap();
    assert_eq!(
        (&notice["event"], &notice["reason"]),
        (&json!("HISTORY_GAP"), &json!("a restart, or a move to another node"))
    );
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn a_realms_past_outlasts_a_start_without_the_engine_and_goes_with_the_realm() {
    let Some(mut cluster) = Cluster::start(SETTINGS) else { return };
    let key = cluster[0].ctl_json(&["realm", "create", "acme"])["manager_key"].as_str().unwrap().to_owned();
    Connect::new("plug").login("acme", &key).to(&cluster[1]).publish(Message::new("t", "kept").qos(1));
    let recorded = |cluster: &Cluster| get(&cluster[2], "history?realm=acme")["messages"].as_array().unwrap().len();
    assert_eq!(recorded(&cluster), 1);

    let (nowhere, servers) = (ReservedPort::new(), cluster.engine.addresses().into_iter().map(|it| it.to_string()));
    cluster.stop(1, Signal::TERM);
    cluster.set(1, &format!("cluster.nats=127.0.0.1:{}", nowhere.number));
    cluster.start_again(1);
    cluster[1].http("GET /api/history?realm=acme", "the token", "").expect(503);
    get(&cluster[1], "history");
    cluster.stop(1, Signal::TERM);
    cluster.set(1, &format!("cluster.nats={}", Vec::from_iter(servers).join(",")));
    cluster.start_again(1);
    cluster[1].wait_for_log(JOINED);
    eventually("the past is back", || recorded(&cluster) == 1);

    cluster[0].ctl(&["realm", "delete", "acme"]);
    cluster[1].wait_for_log("erased the history of deleted realms");
}
