//! Several nodes as one broker, over an engine and a network that fail.
//!
//! | Module | Job |
//! | --- | --- |
//! | `engine` | Keys, streams and frames, in place of NATS |
//! | `broker` | The shards, the gateway and the stores of one incarnation |
//! | `process` | One life of a node: its membership, its partitions and its stop |
//! | `world` | The nodes and their clients, and what may befall a node |
//! | `model` | What the clients were promised |
//! | `workload` | Random clients under random faults |
//! | `stories` | One behaviour each |

mod broker;
mod engine;
mod model;
mod process;
mod stories;
mod workload;
mod world;

use std::panic::catch_unwind;

use crate::fuzz::setting;

const QUICK_SEEDS: u64 = 6;
const SESSION_TAKEN_OVER: u8 = 0x8E;

#[test]
fn random_faults_break_no_promise() {
    let (first, count) = (setting("RUSQUITTO_SIMULATION_SEED"), setting("RUSQUITTO_SIMULATION_RUNS"));
    let verbose = first.is_some() && count.is_none();
    let seeds = (first.unwrap_or(0)..).take(count.unwrap_or(if verbose { 1 } else { QUICK_SEEDS }) as usize);
    let fails = |&seed: &u64| {
        catch_unwind(|| workload::run(seed, verbose)).inspect_err(|_| println!("in seed {seed}")).is_err()
    };
    let failed = Vec::from_iter(seeds.filter(fails));
    assert!(failed.is_empty(), "replay one of {failed:?} with RUSQUITTO_SIMULATION_SEED");
}

#[test]
fn a_seed_repeats_exactly() {
    let seed = setting("RUSQUITTO_SIMULATION_SEED").unwrap_or(3);
    assert_eq!(workload::run(seed, false), workload::run(seed, false));
}
