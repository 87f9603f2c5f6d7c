//! Settings that make no sense in a cluster, or clash with another node's.

use super::*;
use crate::support::cluster::JOINED;
use crate::support::engine::SYNCING;

#[test]
fn bad_settings_are_refused_with_their_cause_and_without_the_password() {
    for (settings, cause) in [
        ("cluster.nats = 'http://me:s3cret@a'", "nats:// or tls://"),
        ("cluster.nats = 'nats://me:s3cret@a/path'", "a path or a query"),
        ("cluster.nats = 'nats://me:s3cret@a:99999'", "is not a NATS URL"),
        ("cluster.nats = ['nats://me:s3cret@a', 'nats://you:s3cret@b']", "different logins"),
        ("cluster.name = 'a.b'", "digits, - and _"),
        ("cluster.name = ''", "cluster.name"),
        ("cluster.node = ''", "cluster.node"),
        ("cluster.lease = 2", "from 3 seconds to an hour"),
        ("cluster.replicas = 0", "cluster.replicas"),
        ("cluster.replicas = 6", "cluster.replicas"),
        ("cluster.monitor = 'ftp://a'", "cluster.monitor"),
        ("cluster.cert_file = 'node.pem'", "only one of cert_file and key_file"),
        ("persistence.snapshot_interval = 5", "cannot be used in a cluster"),
        ("persistence.import = 'mosquitto.db'", "run `rusquitto import` once"),
        ("persistence.reset_file = 'reset'", "a new cluster.name starts afresh"),
    ] {
        let servers = if settings.contains("cluster.nats") { "" } else { "cluster.nats = 'nats://127.0.0.1:1'" };

        let checked = Setup::new(&format!("{servers}\n{settings}")).check();

        let error = &checked.stderr;
        assert!(
            checked.code != Some(0) && error.contains(cause) && !error.contains("s3cret"),
            "{settings}: {checked:?}"
        );
    }
}

fn with_absent_files() -> [Setup; 2] {
    ["ca_file", "credentials_file"].map(|key| Setup::new(&format!("[cluster]\nnats = '127.0.0.1:1'\n{key} = 'absent'")))
}

#[test]
fn a_file_that_is_missing_stops_the_start() {
    for setup in with_absent_files() {
        assert!(run(&mut setup.command()).expect_code(1).stderr.contains("absent"));
    }
}

#[test]
fn a_file_that_is_missing_fails_the_check() {
    for setup in with_absent_files() {
        assert!(setup.check().expect_code(1).stderr.contains("absent"));
    }
}

#[test]
fn a_name_that_is_taken_is_refused_and_one_that_was_not_chosen_gets_a_number() {
    let Some(engine) = Engine::single(SYNCING, &[]) else { return };
    let cluster = Cluster::on(engine.clone()).with_nodes(1, |_| Setup::new(""));
    let mut meter = Connect::new("meter").persistent().to(&cluster[0]);

    let error = run(&mut cluster.member(Setup::new("")).set("cluster.node=node-0").command()).expect_code(1).stderr;

    assert!(
        error.contains("another node of the cluster is called \"node-0\"") && error.contains("cluster.node"),
        "{error}"
    );
    meter.ping();

    let nameless = format!("[cluster]\nnats = '{}'\nreplicas = 1", engine.addresses()[0]);
    let (first, second) = (Broker::start(&nameless, 1), Broker::start(&nameless, 1));
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    assert!(first.wait_for_log(JOINED).contains(&host));
    assert!(second.wait_for_log(JOINED).contains(&format!("{host}-2")));
}

#[test]
fn a_node_whose_users_or_acls_differ_is_reported() {
    let Some(engine) = Engine::single(SYNCING, &[]) else { return };
    let setup = |node: usize| {
        let password = if node == 2 { "other" } else { "secret" };
        let acl = ["topic a\n", "\u{feff}# The same.\r\ntopic a\r\n", "topic a\n", "topic b\n"][node];
        Setup::new(&format!("auth.acl_file = 'acl'\nauth.users = [{{ username = 'ann', password = '{password}' }}]"))
            .file("acl", acl)
    };

    let cluster = Cluster::on(engine).with_nodes(4, setup);

    let users = cluster[0].wait_for_log_with(&["WARN", "differ", "node-2"]);
    let acls = cluster[0].wait_for_log_with(&["WARN", "differ", "node-3"]);
    assert!(users.contains("users") && !users.contains("ACLs") && acls.contains("ACLs"), "{users}\n{acls}");
    assert!(!cluster[0].log().lines().any(|line| line.contains("differ") && line.contains("node-1")));
}
