//! The Grafana dashboard and the alert rules in docs/, against a real Prometheus.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::HTTP;
use crate::support::http::Response;
use crate::support::mqtt::{Connect, Message};
use crate::support::{Broker, Process, Setup, eventually, free_port, require};

const DASHBOARD: &str = include_str!("../../../docs/grafana-dashboard.json");
const ALERTS: &str = include_str!("../../../docs/prometheus-alerts.yml");

struct Prometheus {
    address: SocketAddr,
    _process: Process,
}

impl Prometheus {
    fn watching(broker: &Broker) -> Self {
        let settings = json!({
            "global": { "scrape_interval": "250ms", "evaluation_interval": "250ms" },
            "rule_files": ["alerts.yml"],
            "scrape_configs": [{ "job_name": "rusquitto", "static_configs": [{ "targets": [broker.address("http")] }] }],
        });
        fs::write(broker.path("alerts.yml"), ALERTS).unwrap();
        fs::write(broker.path("prometheus.yml"), settings.to_string()).unwrap();
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let flags =
            ["--config.file=prometheus.yml", "--storage.tsdb.path=series", &format!("--web.listen-address={address}")];
        let process = Process::spawn(Command::new("prometheus").current_dir(broker.path("")).args(flags));
        process.stderr.wait_for("Server is ready");
        Self { address, _process: process }
    }

    #[track_caller]
    fn get(&self, target: &str) -> Value {
        let reply = Response::to(self.address, format!("GET /api/v1/{target} HTTP/1.0\r\n\r\n"));
        assert_eq!(reply.status, 200, "{}", reply.body);
        serde_json::from_str::<Value>(&reply.body).unwrap()["data"].take()
    }

    fn has_numbers(&self, query: &str) -> bool {
        let data = self.get(&format!("query?query={}", utf8_percent_encode(query, NON_ALPHANUMERIC)));
        data["result"].as_array().unwrap().iter().any(|series| series["value"][1] != "NaN")
    }

    fn rules(&self) -> Vec<Value> {
        self.get("rules")["groups"][0]["rules"].as_array().unwrap().clone()
    }
}

/// It has every metric, and a webhook that cannot get through.
fn broker() -> Broker {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let webhook = format!("[[webhook]]\nname = 'down'\nurl = 'http://127.0.0.1:{}'\ntopics = ['t']", free_port());
    let tls = "[tls]\nenabled = true\ncert_file = 'cert.pem'\nkey_file = 'key.pem'";
    let setup = Setup::new(&format!("{HTTP}{tls}\n{webhook}")).set("persistence.enabled=true").shards(4);
    setup.file("cert.pem", made.cert.pem()).file("key.pem", made.signing_key.serialize_pem()).start()
}

#[test]
fn every_panel_has_data_and_the_alerts_that_should_fire_do() {
    if !require("prometheus") {
        return;
    }
    let broker = broker();
    let prometheus = Prometheus::watching(&broker);
    let (mut listener, mut writer) = (broker.client("listener").subscribed("t", 1), broker.client("writer"));
    assert_eq!(writer.try_publish(Message::new("$SYS/forged", "x").qos(1)), 0x87);
    assert_eq!(Connect::new("").level(3).refusal(&broker), 2);
    let _kicked = broker.client("kicked");
    broker.ctl(&["kick", "kicked"]);
    let mut eventually_with_traffic = |query: &str| {
        eventually(&format!("{query} has data"), || {
            writer.publish(Message::new("t", "x").qos(1));
            listener.receive();
            prometheus.has_numbers(query)
        });
    };
    // Prometheus looks for its targets only every five seconds.
    eventually_with_traffic("up");

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array());
    let queries = Vec::from_iter(targets.flatten().map(|target| target["expr"].as_str().unwrap()));
    assert!(queries.len() > 20);
    for query in queries {
        eventually_with_traffic(&query.replace("$__rate_interval", "1m").replace("$instance", ".+"));
    }
    // A rule about a metric that does not exist would be healthy, and silent for ever.
    let words = ALERTS.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    // The cluster's tests look for the metrics that only a node has.
    words
        .filter(|word| word.starts_with("rusquitto_") && !word.starts_with("rusquitto_cluster_"))
        .for_each(&mut eventually_with_traffic);

    broker.ctl(&["drain", "--over", "1d"]);
    let is_raised = |name| prometheus.rules().iter().any(|rule| rule["name"] == name && rule["state"] != "inactive");
    eventually("the webhook and the drain are noticed", || {
        is_raised("RusquittoBridgeDown") && is_raised("RusquittoLeftDraining")
    });
    assert!(
        !["RusquittoStoreFull", "RusquittoStoreFailing", "RusquittoCertificateExpiring"].into_iter().any(is_raised)
    );
    eventually("every rule has been evaluated", || prometheus.rules().iter().all(|rule| rule["health"] == "ok"));
    assert_eq!(prometheus.rules().len(), ALERTS.matches("- alert:").count());
}
