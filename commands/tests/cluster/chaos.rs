//! The long run: numbered streams under random faults, one at a time. It needs the right to make network namespaces.
//!
//! `RUSQUITTO_CHAOS_SECONDS=120 RUSQUITTO_CHAOS_SEED=7 cargo test --test end_to_end cluster::chaos -- --ignored --nocapture`

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, thread};

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::traffic::{SILENCE, Traffic};
use super::*;
use crate::support::{Host, SHARD_COUNTS, require};

/// The engine's elections take from 4 to 9 s, so that some of them cost the nodes their leases and some do not.
const LEASE_SECONDS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    NodeKilled,
    NodeKilledAndWiped,
    NodeKilledAndRestartedAtOnce,
    NodeStopped,
    NodeFrozen,
    NodeFrozenBriefly,
    /// From the engine. Its clients still reach it.
    NodeCutOff,
    ServerKilled,
    ServerFrozen,
    ServerCutOff,
    /// The nodes still reach it.
    ServerCutFromItsPeers,
}

const FAULTS: [Fault; 11] = {
    use Fault::*;
    [
        NodeKilled,
        NodeKilledAndWiped,
        NodeKilledAndRestartedAtOnce,
        NodeStopped,
        NodeFrozen,
        NodeFrozenBriefly,
        NodeCutOff,
        ServerKilled,
        ServerFrozen,
        ServerCutOff,
        ServerCutFromItsPeers,
    ]
};

struct Site<'a> {
    cluster: Cluster,
    servers: &'a [Host],
    nodes: &'a [Host],
}

impl Site<'_> {
    /// `pause` is how long a brief fault lasts.
    fn begin(&mut self, fault: Fault, victim: usize, pause: Duration) {
        let cluster = &mut self.cluster;
        match fault {
            Fault::NodeKilled | Fault::NodeKilledAndWiped => cluster.stop(victim, Signal::KILL),
            Fault::NodeKilledAndRestartedAtOnce => {
                cluster.stop(victim, Signal::KILL);
                cluster.start_again(victim);
            }
            Fault::NodeStopped => cluster.stop(victim, Signal::TERM),
            Fault::NodeFrozen => cluster[victim].process.signal(Signal::STOP),
            Fault::NodeFrozenBriefly => {
                cluster[victim].process.signal(Signal::STOP);
                thread::sleep(pause);
                cluster[victim].process.signal(Signal::CONT);
            }
            Fault::ServerKilled => cluster.engine.kill(victim),
            Fault::ServerFrozen => cluster.engine.freeze(victim),
            Fault::NodeCutOff | Fault::ServerCutOff | Fault::ServerCutFromItsPeers => {
                self.each_link(fault, victim, Host::cut_from);
            }
        }
    }

    fn mend(&mut self, fault: Fault, victim: usize) {
        let cluster = &mut self.cluster;
        match fault {
            Fault::NodeKilled | Fault::NodeStopped => cluster.start_again(victim),
            Fault::NodeKilledAndWiped => {
                cluster.wipe(victim);
                cluster.start_again(victim);
            }
            Fault::NodeKilledAndRestartedAtOnce | Fault::NodeFrozenBriefly => {}
            Fault::NodeFrozen => cluster[victim].process.signal(Signal::CONT),
            Fault::ServerKilled => cluster.engine.start(victim),
            Fault::ServerFrozen => cluster.engine.thaw(victim),
            Fault::NodeCutOff | Fault::ServerCutOff | Fault::ServerCutFromItsPeers => {
                self.each_link(fault, victim, Host::join_to);
            }
        }
        self.cluster.engine.wait_until_whole();
        self.cluster.wait_until_at_rest();
    }

    fn each_link(&self, fault: Fault, victim: usize, change: fn(&Host, &Host)) {
        let host = if fault == Fault::NodeCutOff { &self.nodes[victim] } else { &self.servers[victim] };
        let nodes = if fault == Fault::ServerCutOff { self.nodes } else { &[] };
        for other in self.servers.iter().chain(nodes).filter(|other| other.address != host.address) {
            change(host, other);
        }
    }
}

fn number_from(variable: &str) -> Option<u64> {
    env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} has to be a whole number")))
}

#[test]
#[ignore = "it takes half an hour"]
fn random_faults_lose_nothing_repeat_no_qos_2_message_and_keep_the_order() {
    if !(Engine::is_installed() && require("ip") && require("unshare")) {
        return;
    }
    let length = Duration::from_secs(number_from("RUSQUITTO_CHAOS_SECONDS").unwrap_or(1800));
    let seed = number_from("RUSQUITTO_CHAOS_SEED").unwrap_or_else(rand::random);
    println!("RUSQUITTO_CHAOS_SEED={seed}, with a lease of {LEASE_SECONDS} s and clients that wait {SILENCE:?}");
    Host::with_network(6, |hosts| {
        let (servers, nodes) = hosts.split_at(3);
        let mut cluster = Cluster::on(Engine::on(servers));
        for (index, host) in nodes.iter().enumerate() {
            let setup = Setup::new(&format!("cluster.lease = {LEASE_SECONDS}\nlogging.connections = false"));
            cluster.add_on(host.clone(), cluster.member(setup).shards(SHARD_COUNTS[index % 2]));
        }
        cluster.wait_until_at_rest();
        let (traffic, mut site, mut outages) =
            (Traffic::new(&cluster), Site { cluster, servers, nodes }, BTreeMap::new());
        traffic.run(|| outages = break_things(&mut site, &traffic, length, StdRng::seed_from_u64(seed)));
        print_report(&traffic, outages);
    });
}

/// Returns, for each fault, how long it took from its start until every client was served again.
fn break_things(
    site: &mut Site<'_>,
    traffic: &Traffic,
    length: Duration,
    mut random: StdRng,
) -> BTreeMap<Fault, Vec<Duration>> {
    let (start, mut outages, mut deck) = (Instant::now(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
    while start.elapsed() < length {
        if deck.is_empty() {
            deck.extend(FAULTS);
            deck.shuffle(&mut random);
        }
        let (fault, victim) = (deck.pop().unwrap(), random.random_range(NODES));
        let [pause, more, rest] = [3000, 3000, 1000].map(|most| Duration::from_millis(random.random_range(0..most)));
        println!("{:7.1} s  {fault:?} {victim}", start.elapsed().as_secs_f64());
        let began = Instant::now();
        site.begin(fault, victim, pause);
        traffic.wait_until_served();
        outages.entry(fault).or_default().push(began.elapsed());
        println!("{:11}served again after {:.1?}", "", began.elapsed());
        // A fault that nobody has noticed yet has to last until somebody does, every other time.
        let lease = Duration::from_secs(LEASE_SECONDS * u64::from(random.random_bool(0.5)));
        let is_silent = matches!(fault, Fault::NodeFrozen | Fault::NodeCutOff);
        thread::sleep(more + if is_silent { lease.saturating_sub(began.elapsed()) } else { Duration::ZERO });
        site.mend(fault, victim);
        traffic.wait_until_served();
        thread::sleep(rest);
    }
    outages
}

fn print_report(traffic: &Traffic, outages: BTreeMap<Fault, Vec<Duration>>) {
    println!("\nstream  QoS  acknowledged  delivered");
    for stream in traffic.streams() {
        let (acknowledged, delivered) = (stream.acknowledged.get(), stream.progress.get());
        println!("{:6}  {:3}  {acknowledged:12}  {delivered:9}", stream.topic, stream.qos);
        assert_eq!(acknowledged, delivered);
    }
    let [connections, reads] = [&traffic.connections, &traffic.retained_reads].map(|count| count.load(Relaxed));
    println!("{connections} connections, {reads} reads of a retained value");
    println!("\n{:30}count  median   worst", "until all were served again");
    for (fault, mut times) in outages {
        times.sort_unstable();
        let [median, worst] = [times.len() / 2, times.len() - 1].map(|index| times[index].as_secs_f64());
        println!("{:30}{:5}  {median:4.1} s  {worst:4.1} s", format!("{fault:?}"), times.len());
    }
}
