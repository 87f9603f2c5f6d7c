//! The broker in a seeded simulation: shards, store, links, sockets and clients in one thread, on virtual time.
//!
//! [`stories`] each tell one behaviour, [`workload`] is random and is judged by [`model`], and [`fuzz`] sends what no
//! client should. `docs/development.md` says how to replay a seed and how to run many.

mod broker;
mod client;
mod cluster;
mod faults;
mod fuzz;
mod host;
mod marks;
mod model;
mod pair;
mod socket;
mod stories;
mod wire;
mod workload;
mod world;

use std::panic::catch_unwind;

use marks::{Mark, Marks};

use crate::fuzz::setting;

/// Unless told how many, it runs the first number of seeds and then goes on until every mark is reached.
const QUICK_SEEDS: u64 = 32;
const MOST_SEEDS: u64 = 1000;

#[test]
fn random_workloads_keep_every_promise() {
    let (first, count) = (setting("RUSQUITTO_SIMULATION_SEED"), setting("RUSQUITTO_SIMULATION_RUNS"));
    let (verbose, start) = (first.is_some() && count.is_none(), first.unwrap_or(0));
    let (count, mut marks) = (count.or(verbose.then_some(1)), Marks::default());
    for (runs, seed) in (1..=count.unwrap_or(MOST_SEEDS)).zip(start..) {
        let run = catch_unwind(|| workload::run(seed, verbose));
        marks.add(&run.unwrap_or_else(|_| panic!("replay it with RUSQUITTO_SIMULATION_SEED={seed}")));
        if runs % 1000 == 0 {
            println!("{runs} seeds have passed");
        }
        if count.is_none() && runs >= QUICK_SEEDS && marks.missed().is_empty() {
            println!("{runs} seeds have reached every mark");
            break;
        }
    }
    for &mark in Mark::ALL {
        println!("{:>10} {mark:?}", marks.count(mark));
    }
    assert!(count.is_some() || marks.missed().is_empty(), "the workload no longer reaches {:?}", marks.missed());
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 2..6 {
        assert_eq!(workload::run(seed, false), workload::run(seed, false));
    }
}
