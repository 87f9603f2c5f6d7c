//! A long, light run of everything at once.
//!
//! `cargo test --test end_to_end soak -- --ignored --nocapture`

mod history;
mod workers;

use std::io::Write;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::persistence::traffic::{Brokers, RestartingBroker, Stream};
use crate::secure::links::layered;
use crate::support::mqtt::Property::{MessageExpiry, WillDelay};
use crate::support::mqtt::{Connect, Message, Packet, tcp};
use crate::support::pki::Ca;
use crate::support::{Broker, Signal, eventually};
use workers::Jobs;

const LISTENERS: [&str; 4] = ["mqtt", "ws", "mqtts", "wss"];
const RESTARTS: u32 = 30;
/// Each comes with a reload.
const SAMPLES: u32 = 120;

/// Each round's settings differ from the last, so that a reload has something to do.
fn settings(round: u32, cloud_port: u16) -> String {
    format!(
        "auth.anonymous_publish = ['stream/#', 'churn/#', 'round/{round}']\n\
         [limits]\nmax_queued_bytes_per_client = '1 MiB'\nmax_subscriptions_per_client = {}\n\
         [persistence]\nenabled = true\nmax_queued_bytes_per_client = '16 MiB'\nwill_grace = 1\n\
         [groups]\nreassign_after = 2\n\
         [history]\nenabled = true\nmax_size = {}\n\
         [[bridge]]\nname = 'cloud'\nurl = 'mqtt://127.0.0.1:{cloud_port}'\nmin_backoff = '100ms'\nmax_backoff = 1\n\
         topics = [{{ filter = 'stream/out', qos = 2 }}, {{ filter = 'stream/in', direction = 'in', qos = 2 }}]",
        100 + round,
        history::MAX_BYTES
    )
}

/// The first third is all restarts. A restart would hide a leak, so one process runs the rest, and is then killed.
#[test]
#[ignore = "takes RUSQUITTO_SOAK_SECONDS, by default half an hour"]
fn nothing_acknowledged_is_lost_and_nothing_leaks() {
    let length = Duration::from_secs(env::var("RUSQUITTO_SOAK_SECONDS").map_or(1800, |text| text.parse().unwrap()));
    let ca = Ca::new("soak");
    let tls = ca.client(None);
    let connector = |broker: &Broker, listener: &str| layered(tcp(broker.address(listener)), listener, &tls);
    let cloud = Broker::start("persistence.enabled = true", 1);
    let cloud_port = cloud.port();
    let broker = ca.setup(&settings(0, cloud_port)).start();
    eventually("the bridge is up", || broker.ctl_json(&["bridges"])["bridges"][0]["up"] == true);
    workers::members()[0].to(&broker).subscribed(workers::GROUP, 1).disconnect();
    // Nobody comes for this queue, which stays at its limit.
    Connect::new("abandoned").expiring_after(u32::MAX).to(&broker).subscribed("stream/#", 1).disconnect();
    let (restarting, streams, mut samples) = (RestartingBroker::new(broker, &connector), streams(), Vec::new());
    let cloud = RestartingBroker::new(cloud, &connector);
    let [outward, inward] = ["stream/out", "stream/in"].map(|topic| paced(Stream::new(topic, 5, 2)));
    let (job_stream, jobs) = (paced(Stream::new(workers::TOPIC, 5, 1)), Jobs::default());

    thread::scope(|scope| {
        scope.spawn(|| restarting.guarded(|| churn(&restarting)));
        scope.spawn(|| restarting.guarded(|| stall(&restarting)));
        let (edge, cloud, jobs) = (&restarting, &cloud, &jobs);
        for (stream, from, to) in [(&outward, edge, cloud), (&inward, cloud, edge)] {
            let subscriber = stream.subscribe(to);
            scope.spawn(move || edge.guarded(|| cloud.guarded(|| stream.receive(to, subscriber))));
            scope.spawn(move || edge.guarded(|| cloud.guarded(|| stream.publish(from))));
        }
        let job_stream = &job_stream;
        scope.spawn(move || edge.guarded(|| job_stream.publish(edge)));
        for (member, seed) in workers::members().into_iter().zip(0..) {
            scope.spawn(move || edge.guarded(|| jobs.work(edge, &member, seed)));
        }
        let disturb = || {
            every(length / 3, RESTARTS, |round| {
                let signal = if round % 5 == 0 { Signal::TERM } else { Signal::KILL };
                restarting.with(assert_no_error);
                restarting.restart(signal, |setup| setup.shards([1, 4, 2][round as usize % 3]));
            });
            restarting.restart(Signal::KILL, |setup| setup.shards(4));
            every(length * 2 / 3, SAMPLES, |round| {
                samples.push(restarting.with(|broker| reload_and_sample(broker, &ca, settings(round, cloud_port))));
                restarting.with(history::assert_within_its_size);
                if round % (SAMPLES / 8) == 0 {
                    restarting.with(history::assert_it_answers);
                }
            });
            for stream in streams.iter().chain([&outward, &inward]) {
                stream.progress.wait_for_more(1);
            }
            restarting.with(assert_no_error);
            restarting.with(|broker| broker.process.stderr.wait_for_nth("reloaded", SAMPLES as usize / 2));
            restarting.restart(Signal::KILL, |setup| setup.shards(1));
        };
        cloud.run(&[], || restarting.run(&streams, disturb));
    });

    println!("{} messages arrived", streams.iter().map(|stream| stream.progress.get()).sum::<usize>());
    println!("{} went out over the bridge, and {} came in", outward.progress.get(), inward.progress.get());
    println!("{} jobs were done", jobs.count());
    assert_eq!(jobs.count(), job_stream.acknowledged.get());
    cloud.with(assert_no_error);
    assert_flat("KiB of memory", samples.iter().map(|sample| sample.memory_kib), 2048);
    assert_flat("descriptors", samples.iter().map(|sample| sample.descriptors), 8);
    assert_flat("KiB of store", samples.iter().map(|sample| sample.store_kib), 16 << 10);
    restarting.with(history::assert_it_has_turned_over);
}

fn paced(stream: Stream) -> Stream {
    Stream { burst: 20, rest: Duration::from_millis(800), ..stream }
}

/// On each listener, QoS 1 with a subscriber that comes and goes and QoS 2 with one that stalls; and a bulky one.
fn streams() -> Vec<Stream> {
    let mut streams = vec![Stream { size: 10_000, ..paced(Stream::new("stream/bulk", 5, 1)) }];
    for (listener, level) in LISTENERS.into_iter().zip([5, 4, 4, 5]) {
        let stream =
            |level, qos| Stream { listener, ..paced(Stream::new(&format!("stream/{listener}/{qos}"), level, qos)) };
        streams.push(Stream {
            packets_per_link: 333,
            absence: Duration::from_secs(3),
            retain: true,
            ..stream(level, 1)
        });
        streams.push(Stream { packets_per_link: 1777, stall: Duration::from_secs(2), ..stream(9 - level, 2) });
    }
    streams
}

/// Calls `act` `count` times, spread over `length`.
fn every(length: Duration, count: u32, mut act: impl FnMut(u32)) {
    let start = Instant::now();
    for round in 1..=count {
        thread::sleep((length * round / count).saturating_sub(start.elapsed()));
        act(round);
    }
}

/// Clients that never come back, each with an id and topics of its own. All that they leave behind expires.
fn churn(restarting: &RestartingBroker<'_>) {
    let mut random = StdRng::seed_from_u64(1);
    for number in (0..).take_while(|_| !restarting.is_winding_down()) {
        thread::sleep(Duration::from_millis(200));
        let (listener, topic) = (*LISTENERS.choose(&mut random).unwrap(), format!("churn/{number}"));
        if random.random_bool(0.1) {
            restarting.with(|broker| tcp(broker.address(listener)).write_all(&[0x10]).unwrap());
            continue;
        }
        let note = Message::new(&topic, [7; 500]).qos(random.random_range(0..3)).retained().with(MessageExpiry(2));
        let will = note.clone().with(WillDelay(random.random_range(0..2)));
        let connect = Connect::new(&format!("churn-{number}")).expiring_after(random.random_range(0..3)).will(will);
        let Some(mut client) = restarting.connect(listener, &connect) else { continue };
        let group = format!("$share/{}/stream/ws/+", number / 10);
        client.send_subscribe(&[(&format!("{topic}/#"), 2), (&group, 1), ("stream/+/1", 1)], Vec::new());
        client.send_publish(note);
        client.send([0xC0, 0]);
        while !matches!(client.reply(), Packet::PingResp | Packet::Closed) {}
        if random.random() {
            client.send([0xE0, 0]);
        }
    }
}

/// A subscriber to everything that reads nothing, for long enough to fill the kernel's buffers and its own queue.
fn stall(restarting: &RestartingBroker<'_>) {
    for (round, listener) in LISTENERS.into_iter().cycle().enumerate().take_while(|_| !restarting.is_winding_down()) {
        let Some(mut client) = restarting.connect(listener, &Connect::new("stalled")) else { continue };
        client.send_subscribe(&[("#", (round % 3) as u8)], Vec::new());
        for _ in (0..30).take_while(|_| !restarting.is_winding_down()) {
            thread::sleep(Duration::from_secs(1));
        }
    }
}

struct Sample {
    memory_kib: u64,
    descriptors: u64,
    store_kib: u64,
}

fn reload_and_sample(broker: &Broker, ca: &Ca, settings: String) -> Sample {
    let identity = ca.issue("broker");
    for (name, content) in [("cert.pem", identity.cert), ("key.pem", identity.key), ("rusquitto.toml", settings)] {
        fs::write(broker.path("new"), content).unwrap();
        fs::rename(broker.path("new"), broker.path(name)).unwrap();
    }
    broker.process.signal(Signal::HUP);
    Sample {
        memory_kib: broker.memory_kib("RssAnon"),
        descriptors: fs::read_dir(format!("/proc/{}/fd", broker.process.id())).unwrap().count() as u64,
        store_kib: fs::metadata(broker.path("data/store.redb")).unwrap().len() / 1024,
    }
}

fn assert_no_error(broker: &Broker) {
    assert_eq!(broker.log().lines().find(|line| line.contains(" ERROR ")), None);
}

/// Compares the medians of the second and the last quarter. Memory takes four minutes to level off, mostly as the
/// store's cache fills, so a much shorter run fails here.
fn assert_flat(what: &str, samples: impl Iterator<Item = u64>, slack: u64) {
    let mut samples = Vec::from_iter(samples);
    let medians = Vec::from_iter(samples.chunks_mut(SAMPLES as usize / 4).map(|quarter| {
        quarter.sort_unstable();
        quarter[quarter.len() / 2]
    }));
    println!("{what}, by quarters: {medians:?}");
    assert!(medians[3] <= medians[1] + slack, "{what} grew: {medians:?}");
}
