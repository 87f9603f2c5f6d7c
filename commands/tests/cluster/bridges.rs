//! A bridge or a webhook that every node has in its settings runs on one of them at a time.

use super::*;
use crate::bridge::web_server::WebServer;

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn a_bridge_has_one_connection_and_carries_each_message_once_whichever_node_is_killed() {
    let cloud = Broker::start("", 1);
    let settings = format!(
        "[[bridge]]\nname = 'cloud'\nurl = 'mqtt://127.0.0.1:{}'\nmin_backoff = '20ms'\nmax_backoff = '100ms'\n\
         topics = [{{ filter = 'up', direction = 'out', qos = 2 }}, {{ filter = 'down', direction = 'in', qos = 2 }}]",
        cloud.port()
    );
    let Some(mut cluster) = Cluster::start(&settings) else { return };
    eventually("the bridge has subscribed", || cloud.ctl_json(&["status"])["subscriptions"] == 1);
    let (mut backend, mut next) = (cloud.client("backend").subscribed("up", 2), 0);
    leave_session(&cluster[0], "valve", "down");
    let mut send = |node: &Broker| {
        let numbers = next..next + 40;
        node.client("sensor").publish_all(numbered("up", numbers.clone(), 2));
        cloud.client("operator").publish_all(numbered("down", numbers.clone(), 2));
        next = numbers.end;
        numbers
    };
    let mut expect = |node: &Broker, numbers: Range<usize>| {
        expect_numbers(&mut backend, numbers.clone());
        let mut valve = resume(node, "valve");
        expect_numbers(&mut valve, numbers);
        leave_for_now(valve, "down");
    };

    NODES.for_each(|node| expect(&cluster[node], send(&cluster[node])));
    // Two nodes that both ran it would be taking its session from each other all the time.
    let connections = || cloud.log().lines().filter(|line| line.contains(".cloud")).count();
    let before = connections();
    NODES.for_each(|node| expect(&cluster[node], send(&cluster[node])));
    assert!(before > 0 && connections() == before, "{}", cloud.log());

    for victim in NODES {
        let under_way = send(&cluster[victim]);
        without(&mut cluster, victim, |cluster| {
            let survivor = &cluster[after(victim)];
            expect(survivor, under_way.start..send(survivor).end);
        });
    }
    backend.expect_nothing();
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn a_webhook_posts_from_one_node_and_tries_again_whichever_node_is_killed() {
    let mut server = WebServer::new();
    let settings = format!(
        "[[webhook]]\nname = 'backend'\nurl = 'http://127.0.0.1:{}/'\ntopics = ['t']\ntimeout = 60\nmin_backoff = '10ms'",
        server.port()
    );
    let Some(mut cluster) = Cluster::start(&settings) else { return };
    for node in NODES {
        cluster[node].client("sensor").publish(Message::new("t", format!("from {node}")).qos(1));
        assert_eq!(server.next().payloads(), [format!("from {node}")]);
        server.answer("200 OK");
    }
    assert!(server.connections == 1 && !server.has_caller());

    // The last batch that was answered may come again, since a kill can forestall the commit of its success.
    let next_with = |server: &mut WebServer, text: &str| loop {
        match server.next().lines.pop().unwrap() {
            line if line["payload"] == text => return line["message_id"].clone(),
            _ => server.answer("200 OK"),
        }
    };
    for victim in NODES {
        let text = format!("unanswered {victim}");
        cluster[victim].client("sensor").publish(Message::new("t", &text).qos(1));
        let id = next_with(&mut server, &text);

        without(&mut cluster, victim, |_| {
            server.hang_up();
            assert_eq!(next_with(&mut server, &text), id);
            server.answer("200 OK");
        });
    }
}
