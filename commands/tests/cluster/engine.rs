//! What a node asks of the engine's servers at its start, and how it logs in there.

use std::sync::Arc;

use super::*;
use crate::support::cluster::JOINED;
use crate::support::engine::SYNCING;
use crate::support::pki::Ca;
use crate::support::{Host, require};

/// Made for this test.
const NKEY_SEED: &str = "SUAHMIR2HDQNHSWPDNH2ICN2XBTHNATCSWDTNFDTQBQFCQLMUZCBRQKCB4";
const NKEY: &str = "UBOCLABPL5SCJYYMVS7QM7RYQZKFB3F3T2NN6KTHDCKTHBINWGLGOK7X";

/// The first node of a new cluster.
fn node_on(engine: &Arc<Engine>) -> Setup {
    Cluster::on(engine.clone()).member(Setup::new(""))
}

fn with_login(engine: &Arc<Engine>, login: &str) -> Setup {
    node_on(engine).set(&format!("cluster.nats=nats://{login}@{}", engine.addresses()[0]))
}

#[track_caller]
fn expect_refusal(setup: &Setup, needles: &[&str]) -> String {
    let error = run(&mut setup.command()).expect_code(1).stderr;
    assert!(needles.iter().all(|needle| error.contains(needle)), "{error}");
    error
}

/// Returns its log.
#[track_caller]
fn expect_service(setup: Setup) -> String {
    let node = setup.start();
    node.wait_for_log(JOINED);
    reconnect(&node, &Connect::new("meter")).publish(Message::new("state", "on").qos(1).retained());
    node.log()
}

#[test]
fn a_server_that_is_too_old_is_refused() {
    const OLD: &str = "nats-server-2.9";
    if !require(OLD) {
        return;
    }
    let engine = Engine::of(OLD, &[Host::LOCAL], "jetstream { store_dir: store }", &[]);

    expect_refusal(&node_on(&engine), &["runs nats-server 2.9.", "upgrade it to 2.10.27 or later"]);
}

#[test]
fn a_server_without_jetstream_large_messages_or_enough_peers_is_refused() {
    for (configuration, replicas, remedy) in [
        ("", 1, "add a jetstream block"),
        (&*format!("{SYNCING}\nmax_payload: 64KB"), 1, "set max_payload to 1MB or more"),
        (SYNCING, 3, "set cluster.replicas = 1"),
    ] {
        let Some(engine) = Engine::single(configuration, &[]) else { return };

        expect_refusal(&node_on(&engine).set(&format!("cluster.replicas={replicas}")), &[remedy]);
    }
}

#[test]
fn there_is_a_warning_unless_the_engine_is_known_to_sync_each_write() {
    let Some(lazy) = Engine::single("jetstream { store_dir: store }", &[]) else { return };
    let log = expect_service(node_on(&lazy));

    assert!(log.contains(&lazy.monitors()[0].to_string()) && log.contains("does not sync each write"), "{log}");
    assert!(log.contains("sync_interval: always"), "{log}");

    let careful = Engine::single(SYNCING, &[]).unwrap();
    let log = expect_service(node_on(&careful));
    assert!(!log.contains("each write"), "{log}");
    let log = expect_service(node_on(&careful).set("cluster.monitor="));
    assert!(log.contains("name their monitoring ports in cluster.monitor"), "{log}");
    let log = expect_service(node_on(&careful).set(&format!("cluster.monitor=http://{}", careful.addresses()[0])));
    assert!(log.contains("cannot tell whether"), "{log}");
}

#[test]
fn a_node_that_starts_before_the_engine_says_so_and_joins_when_it_can() {
    let Some(engine) = Engine::single(SYNCING, &[]) else { return };
    engine.kill(0);
    let mut cluster = Cluster::on(engine.clone());
    cluster.add(cluster.member(Setup::new("")));

    let why = cluster[0].http("GET /readyz", "", "").expect(503)["message"].to_string();
    assert!(why.contains("cannot reach any server of cluster.nats"), "{why}");

    engine.start(0);
    cluster.wait_until_at_rest();
    leave_session(&cluster[0], "meter", "cmd");
}

#[test]
fn a_password_or_a_token_goes_in_the_url_and_into_no_message() {
    for (authorization, right, wrong) in [
        ("user: node, password: 's3cret@/:'", "node:s3cret%40%2F%3A", "node:s3cret"),
        ("token: 's3cret'", "s3cret", "s3cret2"),
    ] {
        let Some(engine) = Engine::single(&format!("{SYNCING}\nauthorization {{ {authorization} }}"), &[]) else {
            return;
        };
        expect_refusal(&node_on(&engine), &["refuses this node's login", "cluster.credentials_file"]);

        let said = expect_refusal(&with_login(&engine, wrong), &["refuses this node's login"])
            + &expect_service(with_login(&engine, right));

        assert!(!said.contains("s3cret"), "{said}");
    }
}

#[test]
fn an_nkeys_seed_goes_in_a_file_however_that_was_saved() {
    let Some(engine) = Engine::single(&format!("{SYNCING}\nauthorization {{ users: [{{ nkey: {NKEY} }}] }}"), &[])
    else {
        return;
    };
    let with_file = |text: &str| node_on(&engine).set("cluster.credentials_file=seed").file("seed", text);

    expect_service(with_file(NKEY_SEED));
    expect_service(with_file(&format!("\u{feff}{NKEY_SEED}\r\n")));

    expect_refusal(&node_on(&engine), &["refuses this node's login"]);
    for (text, cause) in [(NKEY, "not credentials for NATS"), (&NKEY_SEED[..50], "seed")] {
        let error = run(&mut with_file(text).command()).stderr;
        assert!(error.contains("error: ") && error.contains(cause) && !error.contains(&NKEY_SEED[..50]), "{error}");
    }
}

#[test]
fn a_creds_file_logs_in_to_an_operators_account_however_it_was_saved() {
    const OPERATOR: &str = include_str!("../../../testdata/nats/operator.conf");
    const CREDS: &str = include_str!("../../../testdata/nats/user.creds");
    let Some(engine) = Engine::single(&format!("{SYNCING}\n{OPERATOR}"), &[]) else { return };
    let with_file = |text: &str| node_on(&engine).set("cluster.credentials_file=user.creds").file("user.creds", text);

    expect_service(with_file(CREDS));
    expect_service(with_file(&format!("\u{feff}{}", CREDS.replace('\n', "\r\n"))));

    expect_refusal(&node_on(&engine), &["refuses this node's login"]);
}

#[test]
fn a_login_needs_only_the_clusters_subjects_and_jetstreams_api_and_is_told_what_it_lacks() {
    let start = |publish: &str| {
        let user = format!("user: node, password: x, permissions: {{ publish: [{publish}], subscribe: 'rq.*.>' }}");
        Engine::single(&format!("{SYNCING}\nauthorization {{ users: [{{ {user} }}] }}"), &[])
    };

    let Some(engine) = start("'rq.*.>', '$JS.API.>'") else { return };
    expect_service(with_login(&engine, "node:x"));

    let engine = start("'$JS.API.>'").unwrap();
    with_login(&engine, "node:x").start().wait_for_log("Permissions Violation for Publish");
}

#[test]
fn an_account_without_jetstream_is_named_as_the_cause() {
    let accounts = "accounts { plain: { users: [{ user: node, password: x }] } }";
    let Some(engine) = Engine::single(&format!("{SYNCING}\n{accounts}"), &[]) else { return };

    with_login(&engine, "node:x").start().wait_for_log("enable JetStream for it");
}

#[test]
fn the_connection_takes_tls_and_a_client_certificate() {
    let ca = Ca::new("engine");
    let (server, node, authority) = (ca.issue("server"), ca.issue("node"), ca.pem());
    let files = [("ca.pem", &*authority), ("server.pem", &server.cert), ("server.key", &server.key)];
    let start = |more| {
        Engine::single(
            &format!("{SYNCING}\ntls {{ cert_file: server.pem, key_file: server.key, timeout: 30 {more} }}"),
            &files,
        )
    };
    let trusting = |engine, ca: &Ca| node_on(engine).set("cluster.ca_file=ca.pem").file("ca.pem", ca.pem());

    let Some(engine) = start("") else { return };
    expect_service(trusting(&engine, &ca));
    expect_refusal(&trusting(&engine, &Ca::new("other")), &["no TLS with the engine", "cluster.ca_file"]);
    expect_refusal(&node_on(&engine), &["no TLS with the engine", "cluster.ca_file"]);

    let strict = start(", ca_file: ca.pem, verify: true").unwrap();
    let setup = trusting(&strict, &ca).set("cluster.cert_file=node.pem").set("cluster.key_file=node.key");
    expect_service(setup.file("node.pem", node.cert).file("node.key", node.key));
    expect_refusal(&trusting(&strict, &ca), &["no TLS with the engine", "cert_file"]);
}
