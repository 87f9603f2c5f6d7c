//! Clients with names and certificates of their own, many topics, real payloads and several brokers.

use std::collections::BTreeSet;
use std::fs;
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use super::refusals::expect_error;
use super::{Report, bench, command};
use crate::client::any_broker;
use crate::support::pki::Ca;
use crate::support::{Broker, eventually, run};

const BRIEF: &str = "--duration 200ms --rate 400";

fn retained(broker: &Broker) -> Vec<Value> {
    let words = format!("sub -p {} -t # --retained-only --json", broker.port());
    let dump = run(&mut any_broker::command(&words)).expect_code(0).stdout;
    dump.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn across(urls: &str) -> std::process::Command {
    any_broker::command(&format!("bench --json {BRIEF} {urls}"))
}

#[test]
fn each_device_logs_in_as_itself_and_writes_only_its_own_topic() {
    let device = |n| {
        format!(
            "[[auth.users]]\nusername = 'plug{n:03}'\npassword = 's{n}'\npublish = ['%c/{n}/state']\nsubscribe = []\n"
        )
    };
    let users = (7..10).map(device).collect::<String>() + "[[auth.users]]\nusername = 'backend'\npassword = 'b'";
    let broker = Broker::start(&users, 4);
    let fleet = format!("{BRIEF} --first-number 7 -u plug%03i -P s%i -i id%i -t id%i/%i/state --cores 2");
    let backend = format!("--sub-url mqtt://backend:b@127.0.0.1:{}", broker.port());

    for scenario in ["pairs --publishers 3", "fan-in --publishers 3", "shared --publishers 3 --clients 5 -V 311"] {
        bench(broker.port(), &format!("{fleet} {backend} --scenario {scenario}"), 0).expect_clean(1);
    }
    let report = bench(broker.port(), &format!("{fleet} --scenario connect --clients 4"), 1);
    assert_eq!(["connected", "failed_connections"].map(|name| report.count(name)), [3, 1]);
}

#[test]
fn each_device_shows_its_own_certificate() {
    let ca = Ca::new("CA");
    let settings = "[tls]\nclient_ca_file = 'ca.pem'\nrequire_client_cert = true\ncert_cn_as_username = true";
    let broker = ca.setup(settings).start();
    for n in 0..4 {
        let identity = ca.issue(&format!("meter-{n}"));
        fs::write(broker.path(&format!("{n}.pem")), identity.cert).unwrap();
        fs::write(broker.path(&format!("{n}.key")), identity.key).unwrap();
    }
    let load = |clients: usize| {
        let flags = format!("{BRIEF} --cafile ca.pem --cert %i.pem --key %i.key -i id-%i --clients {clients}");
        let mut command = command(broker.address("mqtts").port(), &flags);
        command.current_dir(broker.path(""));
        command
    };

    Report::of(run(&mut load(4)).expect_code(0)).expect_clean(1);
    for n in 0..4 {
        broker.wait_for_log_with(&[&format!("id-{n}"), &format!("meter-{n}")]);
    }
    expect_error(&mut load(6), 1, &["4.pem", "--first-number"]);
}

#[test]
fn a_file_is_retained_on_as_many_topics_as_asked_for() {
    let broker = Broker::start("", 4);
    let (file, payload) = (broker.path("state.json"), r#"{"on":true}"#);
    fs::write(&file, payload).unwrap();
    let flags = format!("{BRIEF} --clients 6 --topics 10 --retain -t plugs/%i -f {}", file.display());

    // The second run finds the messages of the first.
    for version in ["311", "5"] {
        bench(broker.port(), &format!("{flags} -V {version}"), 0).expect_clean(1);
    }

    let kept = retained(&broker);
    let topics: BTreeSet<_> = kept.iter().map(|message| message["topic"].as_str().unwrap().to_owned()).collect();
    assert_eq!(topics, (0..10).map(|n| format!("plugs/{}/{}", n % 3, n / 3)).collect());
    assert!(kept.iter().all(|message| message["payload"] == payload), "{kept:?}");
    for (scenario, copies) in [("fan-out", 5), ("fan-in", 1), ("shared", 1)] {
        bench(broker.port(), &format!("{BRIEF} --clients 6 --topics 3 --scenario {scenario}"), 0).expect_clean(copies);
    }
}

#[test]
fn messages_are_followed_from_one_broker_to_another() {
    let cloud = Broker::start("", 1);
    let bridge = format!(
        "[[bridge]]\nname = 'up'\nurl = 'mqtt://127.0.0.1:{}'\n\
         [[bridge.topics]]\nfilter = 'bench/#'\ndirection = 'both'\nqos = 1",
        cloud.port()
    );
    let edge = Broker::start(&bridge, 1);
    eventually("the bridge subscribed", || cloud.ctl_json(&["clients"])["clients"][0]["subscription_count"] == 1);
    let [from, to] = [&edge, &cloud].map(|broker| format!("mqtt://localhost:{}", broker.port()));

    let report = Report::of(run(&mut across(&format!("--clients 4 -i up%i -L {from} --sub-url {to}"))).expect_code(0));
    report.expect_clean(1);
    assert_eq!([&report.0["publisher_urls"][0], &report.0["subscriber_urls"][0]], [&from, &to]);
    edge.wait_for_log("up1");
    cloud.wait_for_log("up2");

    Report::of(run(&mut across(&format!("--clients 4 -i both%i -L {from} -L {to}"))).expect_code(0)).expect_clean(1);
    for (broker, id) in [(&edge, "both0"), (&cloud, "both1"), (&cloud, "both2"), (&edge, "both3")] {
        broker.wait_for_log(id);
    }
}

#[test]
fn the_same_urls_for_both_sides_keep_each_pair_on_one_broker() {
    let strangers = [(); 3].map(|()| Broker::start("", 1));
    let urls =
        strangers.each_ref().map(|it| format!("-L mqtt://localhost:{0} --sub-url mqtt://localhost:{0}", it.port()));

    Report::of(run(&mut across(&format!("--clients 8 -i id%i {}", urls.join(" ")))).expect_code(0)).expect_clean(1);

    for (pair, broker) in strangers.iter().cycle().take(4).enumerate() {
        broker.wait_for_log(&format!("id{pair}"));
        broker.wait_for_log(&format!("id{}", pair + 4));
    }
}

#[test]
fn the_broker_that_is_at_fault_is_named() {
    let (open, strict) = (Broker::start("", 1), Broker::start("[limits]\nretain_available = false", 1));
    let [open, strict] = [&open, &strict].map(|broker| format!("mqtt://127.0.0.1:{}", broker.port()));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let holder = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let closed = format!("mqtt://{}", holder.local_addr().unwrap());

    expect_error(&mut across(&format!("-L {open} --sub-url {closed}")), 1, &[&closed, "refused"]);
    expect_error(&mut across(&format!("-L {open} -L {strict} --retain")), 1, &[&strict, "leave out --retain"]);
    expect_error(&mut across(&format!("-L {open} -L {strict} -p 1")), 2, &["several URLs"]);
}

#[test]
fn a_run_is_compared_with_an_earlier_one() {
    let broker = Broker::start("", 1);
    let (old, page) = (broker.path("old.json"), broker.path("page.html"));
    let mut earlier = bench(broker.port(), &format!("{BRIEF} --clients 2"), 0).0;
    (earlier["per_second"], earlier["lost"], earlier["scenario"]) = (50.into(), 3.into(), "<b>\u{1b}".into());
    earlier.as_object_mut().unwrap().remove("retain");
    fs::write(&old, format!("\u{feff}{earlier:#}\r\n")).unwrap();
    let flags = format!("{BRIEF} --clients 2 -q 0 --compare {}", old.display());

    let report = bench(broker.port(), &flags, 0);
    let (now, change) = (report.number("per_second"), report.number("comparison/figures/0/percent"));
    assert!((change - (now - 50.0) * 2.0).abs() < 0.01, "{}", report.0);
    assert_eq!(report.0["comparison"]["differences"].as_array().unwrap()[1..], ["qos was 1 and is 0"]);

    let words = format!("bench -p {} {flags} --html {}", broker.port(), page.display());
    let text = run(&mut any_broker::command(&words)).expect_code(0).stdout;
    let lost = text.lines().find(|line| line.starts_with("Lost")).unwrap();
    assert_eq!(lost.split_whitespace().collect::<Vec<_>>(), ["Lost", "3", "0", "-100.0%"]);
    assert!(text.contains("50/s") && !text.contains('\u{1b}'), "{text}");
    assert!(fs::read_to_string(page).unwrap().contains("scenario was &lt;b&gt;"));

    for (content, cause) in [("", "it is empty"), ("{}", "it has no per_second"), ("pairs: 50", "line 1")] {
        fs::write(&old, content).unwrap();
        expect_error(&mut command(broker.port(), &flags), 2, &["old.json", cause, "bench --json"]);
    }
}
