//! Realms, from the settings and from the API, each with a webhook for its data and its events.

use std::collections::HashSet;

use super::*;
use crate::bridge::web_server::WebServer;
use crate::support::Signal;

const SETTINGS: &str = "sys.events = true\nhttp.admin_token = 'the token'\n\
                        auth.users = [{ username = 'acme', password = 'secret', realm = 'acme' }]\n";
const KEY: &str = "the key of a realm that is made over HTTP";
const EACH: usize = 50;

#[test]
fn each_realms_webhook_gets_its_own_data_and_events_through_restarts() {
    Layout::lone().for_each(story);
}

#[test]
#[ignore = "long: it restarts a cluster"]
fn so_it_does_in_a_cluster() {
    story(Layout::Cluster);
}

fn story(layout: Layout) {
    let Some(site) = Site::start(layout, |_| Setup::new(SETTINGS)) else { return };
    let post_demo = |node: &Broker| {
        let request = json!({ "realm": "demo", "manager_key": KEY, "ttl": "1h" });
        node.http("POST /api/realms", "the token", &request.to_string()).expect(200)["created"].clone()
    };
    assert_eq!(post_demo(&site[0]), true);
    let mut tenants = [Tenant::new("acme", "secret", 0), Tenant::new("demo", KEY, 1000)];
    let mut operator = Tenant::new("default", "", 0);
    let webhooks = String::from_iter(tenants.iter().chain([&operator]).map(Tenant::webhook));
    site.reload_with("rusquitto.toml", &format!("{SETTINGS}{webhooks}"));
    wait_for_webhooks(&site);

    // One client id, in two realms and on one node after another.
    let _plugs = [0, 1, 2].map(|node| tenants.each_ref().map(|it| it.login("plug").persistent().to(&site[node])));
    for tenant in &mut tenants {
        tenant.expect_events("plug", &["connected", "disconnected", "connected", "disconnected", "connected"]);
    }
    site[1].ctl(&["forget", "plug", "--realm", "demo"]);
    tenants[1].expect_events("plug", &["disconnected", "session_ended"]);
    assert_eq!(Connect::new("thief").login("demo", "a guess").refusal(&site[2]), 0x86);
    operator.expect_events("thief", &["refused"]);

    let mut site = site;
    for restart in [Site::restart_in_turn, Site::restart_at_once] {
        // Nothing answers the webhooks meanwhile.
        tenants.iter_mut().for_each(|tenant| tenant.publish(&site[0]));
        site = restart(site, Signal::KILL);
        tenants.iter_mut().for_each(|tenant| tenant.publish(&site[2]));
        tenants.iter_mut().for_each(Tenant::expect_data);
    }
    assert_eq!(post_demo(&site[1]), false, "a realm that a webhook names can still be renewed");

    let meter = tenants[1].login("meter").to(&site[0]);
    site[2].ctl(&["realm", "delete", "demo"]);
    meter.expect_disconnect(0x98);
    tenants[0].publish(&site[1]);
    tenants[0].expect_data();
    assert_eq!(tenants[1].login("late").refusal(&site[1]), 0x86);
    operator.expect_events("late", &["refused"]);
    assert!(operator.unclaimed.iter().all(|line| line["topic"] == "$SYS/events/refused"), "{:?}", operator.unclaimed);
}

fn wait_for_webhooks(site: &Site) {
    let states = || column(&site[0].ctl_json(&["bridges"])["bridges"], "up");
    eventually("the webhooks are up", || states() == [true; 3]);
}

/// A realm, and the server behind its webhook.
struct Tenant {
    realm: &'static str,
    password: &'static str,
    server: WebServer,
    /// Published, and not yet expected.
    under_way: Range<usize>,
    message_ids: HashSet<String>,
    /// The lines that have been posted, without repeats, and that nothing has expected yet.
    unclaimed: Vec<Value>,
}

impl Tenant {
    /// Its data is numbered from `first`, which tells it from another realm's.
    fn new(realm: &'static str, password: &'static str, first: usize) -> Self {
        let (message_ids, unclaimed) = Default::default();
        Self { realm, password, server: WebServer::new(), under_way: first..first, message_ids, unclaimed }
    }

    fn webhook(&self) -> String {
        let (realm, port) = (self.realm, self.server.port());
        format!(
            "[[webhook]]\nname = '{realm}'\nrealm = '{realm}'\nurl = 'http://127.0.0.1:{port}'\n\
             topics = ['data', '$SYS/events/#']\ntimeout = 600\nmin_backoff = '10ms'\nmax_backoff = '100ms'\n"
        )
    }

    fn login(&self, client_id: &str) -> Connect {
        Connect::new(client_id).login(self.realm, self.password)
    }

    #[track_caller]
    fn publish(&mut self, node: &Broker) {
        let first = self.under_way.end;
        self.under_way.end += EACH;
        self.login("sensor").to(node).publish_all(numbered("data", first..self.under_way.end));
    }

    #[track_caller]
    fn expect_data(&mut self) {
        while let Some(number) = self.under_way.next() {
            let line = self.claim(|line| line["topic"] == "data");
            assert_eq!((&line["payload"], &line["client_id"]), (&json!(number.to_string()), &json!("sensor")));
        }
    }

    #[track_caller]
    fn expect_events(&mut self, client_id: &str, kinds: &[&str]) {
        let event = |line: &Value| serde_json::from_str::<Value>(line["payload"].as_str().unwrap()).unwrap();
        for kind in kinds {
            let line = self.claim(|line| event(line)["client_id"] == client_id);
            assert_eq!(line["topic"], format!("$SYS/events/{kind}"), "in {}", self.realm);
        }
    }

    /// Answers requests until one has had such a line.
    #[track_caller]
    fn claim(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(position) = self.unclaimed.iter().position(&is_wanted) {
                return self.unclaimed.remove(position);
            }
            let lines = self.server.next().lines.into_iter();
            self.unclaimed.extend(lines.filter(|line| self.message_ids.insert(line["message_id"].to_string())));
            // The node that asked may be dead by now.
            self.server.write(b"HTTP/1.1 204 No Content\r\n\r\n");
        }
    }
}
