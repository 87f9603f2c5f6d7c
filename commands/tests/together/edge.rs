//! A mosquitto.conf with an ACL file and a bridge, with the history on and the dashboard open.

use super::*;
use crate::dashboard::Dashboard;
use crate::support::http::Response;
use crate::support::{ReservedPort, Signal};

const ACL: &str = "user sensor\ntopic write up/#\nuser valve\ntopic read down/#\nuser guest\ntopic read up/public\n";
const EACH: usize = 100;

#[test]
fn a_bridged_edge_keeps_its_backlog_and_its_past_through_an_outage() {
    Layout::lone().for_each(story);
}

#[test]
#[ignore = "long: it restarts a cluster"]
fn so_does_a_cluster() {
    story(Layout::Cluster);
}

fn story(layout: Layout) {
    let (cloud_port, ports) = (ReservedPort::new(), [(); 3].map(|()| ReservedPort::new()));
    let cloud = Setup::new("persistence.enabled = true").set(&format!("server.port={}", cloud_port.number)).start();
    let mut backend = Connect::new("backend").persistent().to(&cloud).subscribed("site/up/#", 1);
    let setup = |node: usize| {
        let conf = format!(
            "user root\nlistener {} 127.0.0.1\nallow_anonymous true\nacl_file acl\n\
             connection cloud\naddress 127.0.0.1:{}\nremote_clientid edge\nrestart_timeout 1\n\
             topic up/# out 2 \"\" site/\ntopic down/# in 2 \"\" site/\n",
            ports[node].number, cloud_port.number
        );
        Setup::new("").mosquitto_conf(&conf).file("acl", ACL).set("history.enabled=true")
    };
    let Some(site) = Site::start(layout, setup) else { return };
    let page = Dashboard::of(&site[1], &[]);
    let bridge = |field: &str| column(&ask(&page, "GET /api/bridges", "")["bridges"], field);
    eventually("the bridge is up", || bridge("up") == [true]);

    // Both ways, and from the page.
    user("valve").persistent().to(&site[0]).subscribed("down/valve", 1).disconnect();
    user("sensor").to(&site[2]).publish_all(numbered("up/meter", 0..EACH));
    expect_numbers(&mut backend, "site/up/meter", 0..EACH);
    backend.publish_all(numbered("site/down/valve", 0..EACH).chain([Message::new("site/down/mode", "eco").retained()]));
    ask(&page, "POST /api/publish", r#"{"topic": "up/public", "payload": "hello", "qos": 1, "retain": true}"#);
    backend.expect(&["hello"]);
    eventually("the commands have come in", || bridge("received") == [EACH + 1]);
    eventually("the history has what the cloud took", || fates(&page, "up/meter") == ["acknowledged"; EACH]);
    backend.disconnect();

    let cloud = cloud.stopped(Signal::TERM);
    eventually("the bridge is down", || bridge("up") == [false]);
    // A kill may take the history's last second, so the past is replayed after a graceful restart.
    let site = site.restart_in_turn(Signal::TERM);
    user("sensor").to(&site[0]).publish_all(numbered("up/meter", EACH..2 * EACH));
    user("guest").to(&site[2]).subscribed("$history/1h/#", 1).expect(&["hello"]);
    site.reload_with("acl", &format!("{ACL}topic read up/meter\n"));
    expect_numbers(&mut user("guest").to(&site[1]).subscribed("$history/1h/up/meter", 1), "up/meter", 0..2 * EACH);

    let site = site.restart_in_turn(Signal::KILL);

    eventually("the page shows the backlog", || bridge("queued_messages") == [EACH]);
    let cloud = cloud.start();
    expect_numbers(&mut Connect::new("backend").persistent().to(&cloud), "site/up/meter", EACH..2 * EACH);
    let mut valve = user("valve").persistent().to(&site[2]);
    expect_numbers(&mut valve, "down/valve", 0..EACH);
    // Under `check_retain_source`, although neither the bridge nor the page has a line in the ACL file.
    valve.subscribed("down/mode", 1).expect(&["eco"]);
    user("guest").to(&site[0]).subscribed("up/public", 1).expect(&["hello"]);
    eventually("the backlog is gone", || bridge("queued_messages") == [0]);
    assert_eq!((bridge("dropped"), bridge("refused")), (vec![json!(0)], vec![json!(0)]));
}

/// With an ACL file and no password file, a client is whoever it says it is.
fn user(name: &str) -> Connect {
    Connect::new(name).login(name, "")
}

#[track_caller]
fn ask(page: &Dashboard, line: &str, body: &str) -> Value {
    let Dashboard { address, token, .. } = page;
    let headers = format!("Host: {address}\r\nAuthorization: Bearer {token}\r\nContent-Length: {}", body.len());
    Response::to(*address, format!("{line} HTTP/1.0\r\n{headers}\r\n\r\n{body}")).expect(200)
}

/// What became of each message on `topic` for the bridge.
fn fates(page: &Dashboard, topic: &str) -> Vec<Value> {
    let recipients = column(&ask(page, &format!("GET /api/history?topic={topic}"), "")["messages"], "recipients");
    let all = recipients.iter().flat_map(|list| list.as_array().unwrap());
    all.filter(|it| it["client_id"] == "local.edge").map(|it| it["outcome"].clone()).collect()
}
