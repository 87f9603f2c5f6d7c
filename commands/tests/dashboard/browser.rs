//! The page in Chromium. `page.js` has the steps, and this starts the brokers for them.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Weak};
use std::{env, thread};

use serde_json::json;

use super::*;
use crate::support::{Cluster, Signal, require, skip_for_want_of};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// The settings of a bridge whose other end refuses it, with markup for a reason. The port is held while the first lives.
pub(super) fn refusing_bridge() -> (Arc<TcpListener>, String) {
    let listener = Arc::new(TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, remote) = (listener.local_addr().unwrap(), Arc::downgrade(&listener));
    thread::spawn(move || {
        let length = MARKUP.len() as u8;
        let connack = [&[0x20, length + 6, 0, 0x87, length + 3, 0x1F, 0, length], MARKUP.as_bytes()].concat();
        while let Some(Ok((mut socket, _))) = Weak::upgrade(&remote).map(|it| it.accept()) {
            let _ = socket.read(&mut [0; 1024]).and_then(|_| socket.write_all(&connack));
        }
    });
    let topics = "[[bridge.topics]]\nfilter = 'cloud/#'\ndirection = 'out'\nqos = 1";
    (listener, format!("[[bridge]]\nname = 'cloud'\nurl = 'mqtt://{address}'\n{topics}\n"))
}

fn has_browser() -> bool {
    let directories = env::var_os("NODE_PATH").unwrap_or_default();
    let has = |package: &&str| env::split_paths(&directories).any(|dir| dir.join(package).is_dir());
    let missing = ["playwright-core", "axe-core", "mqtt"].into_iter().find(|package| !has(package));
    if let Some(package) = missing {
        skip_for_want_of(&format!("the npm package {package}, in NODE_PATH,"));
    }
    missing.is_none() && require("node") && require("chromium")
}

fn play(story: &str, broker: &Broker, url: &str) -> Process {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/commands/tests/dashboard/page.js");
    let given = json!({ "url": url, "port": broker.port(), "admin": ADMIN, "reader": READER, "markup": MARKUP });
    Process::spawn(Command::new("node").args([script, story, &given.to_string()]))
}

/// Each step prints a line, and has the usual patience to itself.
fn finish(mut browser: Process) {
    for step in 1.. {
        if browser.stdout.wait_for_nth("", step) == "done" {
            break;
        }
    }
    browser.wait().expect_code(0);
}

#[test]
#[ignore = "long: it drives a browser"]
fn a_days_work_in_the_browser() {
    if !has_browser() {
        return;
    }
    let (_remote, bridge) = refusing_bridge();
    let broker = Broker::start(&format!("[history]\nenabled = true\n[persistence]\nenabled = true\n{bridge}"), 2);
    let dashboard = Dashboard::of(&broker, &[]);

    finish(play("work", &broker, &dashboard.url));
}

#[test]
#[ignore = "long: it drives a browser"]
fn the_page_signs_in_explains_an_empty_broker_and_outlives_a_restart() {
    if !has_browser() {
        return;
    }
    let broker = Broker::start(HTTP, 1);
    let (http, mqtt) = (broker.address("http"), broker.port());
    let browser = play("outage", &broker, &format!("http://{http}/"));
    (1..).find(|&step| browser.stdout.wait_for_nth("", step) == "stop the broker");

    let setup = broker.stopped(Signal::TERM);
    browser.stdout.wait_for("start the broker");
    let _broker = setup.set(&format!("http.port={}", http.port())).set(&format!("server.port={mqtt}")).start();

    finish(browser);
}

#[test]
#[ignore = "long: it drives a browser"]
fn the_page_shows_a_whole_cluster_and_names_a_silent_node() {
    let Some(mut cluster) = has_browser().then(|| Cluster::start("cluster.lease = 120")).flatten() else { return };
    let dashboard = Dashboard::of(&cluster[1], &[]);
    let browser = play("cluster", &cluster[0], &dashboard.url);
    (1..).find(|&step| browser.stdout.wait_for_nth("", step) == "freeze a node");

    cluster.freeze(2);

    finish(browser);
}
