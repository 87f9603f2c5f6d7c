//! Every scenario, version and transport against a sound broker, and the forms of the report.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::relay::{Action, Relay, read_packet};
use super::{Report, bench, command};
use crate::support::{Broker, Process, SHARD_COUNTS, Setup, free_port, require, run, rusquitto};

const BRIEF: &str = "--duration 500ms --rate max --window 4";

#[test]
fn every_scenario_delivers_everything_at_every_qos() {
    for (shards, cores) in SHARD_COUNTS.into_iter().zip([3, 1]) {
        let broker = Broker::start("", shards);
        let scenarios = [("pairs", 1), ("fan-out --publishers 2", 6), ("fan-in", 1), ("shared", 1)];
        for ((scenario, copies), qos) in scenarios.into_iter().zip((0..3).cycle().skip(shards)) {
            let flags = format!("{BRIEF} --clients 8 --cores {cores} -q {qos} --scenario {scenario}");
            bench(broker.port(), &flags, 0).expect_clean(copies);
        }
    }
}

#[test]
fn a_fixed_rate_sends_exactly_its_schedule_and_times_none_of_the_warm_up() {
    let broker = Broker::start("", 1);
    let report = bench(broker.port(), "--clients 6 --cores 2 --rate 100 --duration 1s --size 20KiB", 0);
    report.expect_clean(1);
    assert_eq!(["clients", "sent", "latency_us/count"].map(|name| report.count(name)), [6, 110, 100]);
    let percentiles = ["p50", "p90", "p99", "p999", "max"].map(|name| report.count(&format!("latency_us/{name}")));
    assert!(percentiles[0] > 0 && percentiles.is_sorted());
}

#[test]
fn a_rate_out_of_reach_is_warned_of() {
    let broker = Broker::start("", 1);
    let report = bench(broker.port(), "--clients 2 --rate 1e9 --window 1 --duration 200ms", 1);
    report.expect_text("findings", "never got past the messages of the warm-up");
    report.expect_text("warnings", "missed its rate");
    assert!(report.count("unsent") > 0);
}

#[test]
fn connect_and_idle_time_every_connack() {
    let broker = Broker::start("", 1);
    let pid = broker.process.id();
    let report = bench(broker.port(), &format!("--scenario connect --clients 300 --cores 2 --broker-pid {pid}"), 0);
    assert_eq!(["connected", "latency_us/count", "sent"].map(|name| report.count(name)), [300, 300, 0]);
    assert!(report.number("per_second") > 0.0 && report.number("broker/cpu_ns_per_connection") > 0.0);

    let report = bench(broker.port(), "--scenario connect --clients 11 --rate 20", 0);
    assert!(report.number("seconds") >= 0.5);

    // The broker drops a client that is silent for 1.5 s.
    let report =
        bench(broker.port(), &format!("--scenario idle --clients 50 -k 1 --duration 2s --broker-pid {pid}"), 0);
    assert_eq!([report.count("connected"), report.count("dropped_connections")], [50, 0]);
    assert!(report.count("broker/rss_bytes") > 0);
}

#[test]
fn every_transport_carries_the_load_with_credentials() {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let settings = "[server]\nwebsocket = true\n[tls]\nenabled = true\ncert_file = 'cert.pem'\nkey_file = 'key.pem'\n\
                    [[auth.users]]\nusername = 'load'\npassword = 'secret'\npublish = ['lab/#']\nsubscribe = ['lab/#']";
    let setup = Setup::new(settings).file("cert.pem", identity.cert.pem());
    let broker = setup.file("key.pem", identity.signing_key.serialize_pem()).start();
    for scheme in ["mqtt", "ws", "mqtts", "wss"] {
        let mut command = rusquitto();
        command.args(["bench", "--json", "--clients", "4", "--size", "40000", "-t", "lab"]).args(BRIEF.split(' '));
        command.args(["-L", &format!("{scheme}://load:secret@localhost:{}", broker.address(scheme).port())]);
        if matches!(scheme, "mqtts" | "wss") {
            command.arg("--cafile").arg(broker.path("cert.pem"));
        }
        Report::of(run(&mut command).expect_code(0)).expect_clean(1);
    }
}

#[test]
fn persistent_sessions_are_gone_afterwards_in_every_version() {
    let broker = Broker::start("", 4);
    for (version, name) in [("5", "5.0"), ("311", "3.1.1"), ("31", "3.1")] {
        let relay = Relay::start(broker.port(), |_, _| Action::Pass);
        let report = bench(relay.port, &format!("{BRIEF} --clients 4 -q 2 --persistent -V {version}"), 0);
        report.expect_clean(1);
        assert_eq!((&report.0["protocol"], report.count("sessions_left")), (&name.into(), 0));

        for connect in &relay.connects()[..4] {
            let flags = connect[5 + usize::from(connect[3])];
            assert_eq!(flags & 0x02, 0, "Clean Start was set");
            let mut again = TcpStream::connect(broker.address("mqtt")).unwrap();
            again.write_all(connect).unwrap();
            assert_eq!(read_packet(&mut again).unwrap()[2..4], [0, 0], "the session is still there");
        }
    }
}

#[test]
fn one_command_starts_a_broker_and_reports_in_every_form() {
    let dir = tempfile::tempdir().unwrap();
    let mut command = rusquitto();
    command.current_dir(&dir).args(["bench", "--embedded", "--clients", "10", "-u", "<b>", "-P", "hunter2"]);
    let finished =
        run(command.args(BRIEF.split(' ')).args(["--hgrm", "run.hgrm", "--html", "run.html"])).expect_code(0);
    for needle in ["5 publishers to 5 subscribers", "deliveries a second", "p99.9", "█", "per delivery", "QoS 1 kept"]
    {
        assert!(finished.stdout.contains(needle), "no {needle:?} in {}", finished.stdout);
    }
    assert!(!finished.stdout.contains('\x1b') && !finished.stderr.contains('\x1b'));

    let hgrm = fs::read_to_string(dir.path().join("run.hgrm")).unwrap();
    let rows: Vec<Vec<f64>> = (hgrm.lines().skip(2).take_while(|line| !line.starts_with('#')))
        .map(|line| line.split_whitespace().map(|number| number.parse().unwrap()).collect())
        .collect();
    let last = rows.last().unwrap();
    assert!(
        rows.is_sorted() && last[1] == 1.0 && hgrm.contains(&format!("Total count    = {:12}]", last[2])),
        "{hgrm}"
    );

    let html = fs::read_to_string(dir.path().join("run.html")).unwrap();
    assert_eq!(html.matches("<svg").count(), 3);
    assert!(html.contains("rusquitto bench --embedded --clients 10 -u '&lt;b&gt;' -P"), "{html}");
    assert!(["hunter2", "src=", "href=", "url(", "NaN"].iter().all(|text| !html.contains(text)));
}

#[test]
fn the_embedded_broker_ends_with_the_run() {
    let finished = run(rusquitto().args(["bench", "--embedded", "--json"]).args(BRIEF.split(' '))).expect_code(0);
    let report = Report::of(finished);
    assert!(report.number("broker/cpu_ns_per_delivery") > 0.0);
    assert!(!fs::exists(format!("/proc/{}", report.count("broker/pid"))).unwrap());
}

#[test]
fn mosquitto_takes_the_load_too() {
    if !require("mosquitto") {
        return;
    }
    let port = free_port();
    // On its default limits, Mosquitto 2.0 now and then drops messages for a subscriber that has 20 in flight.
    let limits = "max_inflight_messages 65535\nmax_queued_messages 10000000";
    let settings = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&settings, format!("listener {port} 127.0.0.1\nallow_anonymous true\n{limits}\n")).unwrap();
    let _mosquitto = Process::spawn(Command::new("mosquitto").arg("-c").arg(settings.path()));
    let deadline = Instant::now() + Duration::from_secs(30);
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        assert!(Instant::now() < deadline, "mosquitto did not start");
        thread::sleep(Duration::from_millis(10));
    }
    for flags in ["--scenario shared", "-q 2 -V 311 --persistent"] {
        let finished = run(&mut command(port, &format!("{BRIEF} --clients 10 {flags}"))).expect_code(0);
        Report::of(finished).expect_clean(1);
    }
}
