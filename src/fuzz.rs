//! A seeded mutation fuzzer for the crate's own tests.
//!
//! By default it tries a fixed, small number of inputs. `RUSQUITTO_FUZZ_SECONDS` gives each test that much CPU time
//! instead, and `RUSQUITTO_FUZZ_SEED` picks another sequence.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::{env, thread};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rustix::time::{ClockId, clock_gettime};

const QUICK_RUNS: u64 = 3000;
const MAX_INPUT: usize = 4096;
const MAX_CORPUS: usize = 4096;

/// Lengths and flags at their edges.
const NOTABLE_BYTES: [u8; 10] = [0, 1, 2, 3, 0x7D, 0x7E, 0x7F, 0x80, 0xFE, 0xFF];

/// Calls `check` with damaged copies of `samples`, into which `words` are sometimes spliced.
///
/// `check` panics on a fault, and otherwise returns a coarse account of what happened. An input with a new account
/// joins the samples, which stands in for coverage feedback.
pub(crate) fn fuzz<Outcome: Hash>(
    samples: impl IntoIterator<Item = impl AsRef<[u8]>>,
    words: &[&str],
    mut check: impl FnMut(&[u8]) -> Outcome,
) {
    let seconds = setting("RUSQUITTO_FUZZ_SECONDS");
    let mut random = StdRng::seed_from_u64(setting("RUSQUITTO_FUZZ_SEED").unwrap_or(1));
    let mut outcomes = HashSet::new();
    let mut is_new = |input: &[u8]| {
        let _evidence = Evidence(input);
        let mut hasher = DefaultHasher::new();
        check(input).hash(&mut hasher);
        outcomes.len() < MAX_CORPUS && outcomes.insert(hasher.finish())
    };
    let samples: Vec<_> = samples.into_iter().map(|sample| sample.as_ref().to_vec()).collect();
    samples.iter().for_each(|sample| _ = is_new(sample));

    let used = || clock_gettime(ClockId::ThreadCPUTime).tv_sec.cast_unsigned();
    let (mut corpus, mut runs) = (samples.clone(), 0);
    while seconds.map_or(runs < QUICK_RUNS, |seconds| runs % 64 > 0 || used() < seconds) {
        // Most findings are refusals, whose children are refused too. The valid samples keep half of the turns.
        let mut input = if random.random() { &samples } else { &corpus }.choose(&mut random).unwrap().clone();
        for _ in 0..1 << random.random_range(0..3) {
            mutate(&mut input, &corpus, words, &mut random);
        }
        if is_new(&input) {
            corpus.push(input);
        }
        runs += 1;
    }
    println!("{runs} inputs, {} outcomes", outcomes.len());
    assert!(outcomes.len() > 1, "every input had the same outcome, so none reached the parser");
}

/// The account of a refusal: how it begins, without the numbers and quotations that differ from input to input.
pub(crate) fn gist(message: &str) -> String {
    message.split('"').step_by(2).flat_map(str::chars).filter(char::is_ascii_alphabetic).take(48).collect()
}

fn mutate(input: &mut Vec<u8>, corpus: &[Vec<u8>], words: &[&str], random: &mut StdRng) {
    let start = random.random_range(0..=input.len());
    let span = |length: usize| start..input.len().min(start + length);
    let (one, some) = (span(1), span(random.random_range(0..16)));
    let old = input.get(start).copied().unwrap_or_default();
    let (range, new) = match random.random_range(0..10) {
        0 => (one, vec![old ^ (1 << random.random_range(0..8))]),
        1 => (one, vec![old.wrapping_add_signed(random.random_range(-4..=4))]),
        2 => (one, vec![*NOTABLE_BYTES.choose(random).unwrap()]),
        3 => (span(0), vec![random.random()]),
        4 => (some, Vec::new()),
        5 => (start..input.len(), Vec::new()),
        6 => (span(0), input[some].repeat(1 << random.random_range(0..9))),
        7 | 8 if !words.is_empty() => {
            (if random.random() { some } else { span(0) }, words.choose(random).unwrap().as_bytes().to_vec())
        }
        _ => {
            let other = corpus.choose(random).unwrap();
            let from = random.random_range(0..=other.len());
            (some, other[from..random.random_range(from..=other.len())].to_vec())
        }
    };
    input.splice(range, new);
    input.truncate(MAX_INPUT);
}

pub(crate) fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// Prints the input that made a check panic, in a form to paste into a test.
struct Evidence<'a>(&'a [u8]);

impl Drop for Evidence<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the input was b\"{}\"", self.0.escape_ascii());
        }
    }
}
