//! Random clients under random faults. A run has a few storms, and after each all has to come to rest and be right.

mod clients;
mod faults;
mod rest;

use rand::RngExt;
use rand::distr::uniform::{SampleRange, SampleUniform};

use self::clients::{Actor, Role, WITNESS, Will};
use self::faults::Remedy;
use super::model::{Inbox, Model};
use super::world::Cluster;
use crate::delivery::ledger;
use crate::time::Millis;

const WILL_GRACE: Millis = 5000;

macro_rules! note {
    ($run:expr, $($text:tt)*) => {
        if $run.verbose {
            println!("{:>6} {}", $run.cluster.now.steady, format_args!($($text)*));
        }
    };
}
use note;

struct Run {
    cluster: Cluster,
    model: Model,
    actors: Vec<Actor>,
    /// Of the durable sessions that have been left behind.
    past_ids: Vec<String>,
    /// Of those, and of the clean connections that have ended.
    past_inboxes: Vec<Inbox>,
    group: Inbox,
    /// Its members are all clean, and one has gone since the last rest, with whatever it held.
    has_group_leaked: bool,
    wills: Vec<Will>,
    /// Each with when it is due.
    remedies: Vec<(Millis, Remedy)>,
    /// The drops that were counted and have explained no loss.
    drops: u64,
    verbose: bool,
}

/// Returns the time at its end, and all that the subscribers got.
pub(super) fn run(seed: u64, verbose: bool) -> (Millis, Vec<Vec<usize>>) {
    let log =
        || tracing_subscriber::fmt().with_test_writer().without_time().with_target(false).with_ansi(false).finish();
    let _log = verbose.then(|| tracing::subscriber::set_default(log()));
    let mut run = Run::new(seed, verbose);
    for _ in 0..run.pick(1..=3) {
        run.storm();
        run.come_to_rest();
        run.check();
    }
    run.finish();
    (run.cluster.now.steady, run.actors.into_iter().map(|actor| actor.inbox.got).collect())
}

impl Run {
    fn new(seed: u64, verbose: bool) -> Self {
        let strategy = format!("groups.strategy={}", ["round-robin", "by-publisher", "by-topic"][seed as usize % 3]);
        let grace = format!("persistence.will_grace={}", WILL_GRACE / 1000);
        let capacity = format!("runtime.mesh_capacity={}", [2, 64][seed as usize / 12 % 2]);
        let assignments = [&*strategy, &grace, &capacity, "server.will_on_takeover=false"];
        let cluster = Cluster::new(seed, 1 + (seed / 3 % 4) as u8, &assignments);
        let (model, actors, past_ids, past_inboxes, wills, remedies) = Default::default();
        let group = Inbox { name: "the group".into(), ..Inbox::default() };
        let mut run = Self {
            cluster,
            model,
            actors,
            past_ids,
            past_inboxes,
            group,
            has_group_leaked: false,
            wills,
            remedies,
            drops: 0,
            verbose,
        };
        ledger::take();
        note!(run, "{} partitions, {assignments:?}", run.cluster.key.partitions);
        for node in 0..[1, 2, 2, 3, 3, 3][run.pick(0..6)] {
            run.start(node);
        }
        let durable_members = run.pick(0..=3);
        for (role, count) in [(Role::Publisher, 3), (Role::Subscriber, 4), (Role::Member, 3), (Role::Device, 2)] {
            for index in 0..count {
                let is_durable = match role {
                    Role::Member => index < durable_members,
                    Role::Subscriber => index < 2,
                    _ => run.chance(0.5),
                };
                run.actors.push(Actor::new(role, index, is_durable));
            }
        }
        run.cluster.wait_until(|cluster| cluster.is_whole());
        while run.actors[WITNESS].inbox.since.is_none() {
            run.tend(WITNESS);
            run.pass(10);
        }
        run
    }

    fn pick<T: SampleUniform>(&mut self, range: impl SampleRange<T>) -> T {
        self.cluster.faults.random.random_range(range)
    }

    fn chance(&mut self, chance: f64) -> bool {
        self.cluster.faults.random.random_bool(chance)
    }

    fn storm(&mut self) {
        let lags = [0.0, 0.0, 0.3, 0.8];
        self.cluster.faults.lags = (0..7).map(|_| lags[self.pick(0..4)]).collect();
        let (failing, losing) = ([0.0, 0.0, 0.02][self.pick(0..3)], [0.0, 0.02, 0.1][self.pick(0..3)]);
        let mut engine = self.cluster.engine.state();
        (engine.failing, engine.losing) = (failing, losing);
        drop(engine);
        let (hopping, breaking) = ([0.02, 0.15][self.pick(0..2)], [0.02, 0.06, 0.15][self.pick(0..3)]);
        // A mild storm has no node die, so that much goes on while the partitions move.
        let is_mild = self.chance(0.4);
        note!(self, "a storm: failing {failing}, losing {losing}, lags {:?}", self.cluster.faults.lags);
        for _ in 0..self.pick(60..240) {
            let actor = self.pick(0..self.actors.len());
            if self.chance(breaking) {
                self.inject_fault(is_mild);
            } else if self.chance(hopping) {
                self.hop(actor);
            } else {
                self.publish(actor % 3);
            }
            (0..self.actors.len()).for_each(|actor| self.tend(actor));
            let millis = [0, 0, 0, 1, 5, 30, 100, 300][self.pick(0..8)];
            self.pass(millis);
        }
    }

    /// Lets so much time pass, and a few rounds after that, so that the next thing happens in the middle of others.
    fn pass(&mut self, millis: Millis) {
        let (end, mut rounds) = (self.cluster.now.steady + millis, self.pick(0..12));
        while self.cluster.now.steady < end || rounds > 0 {
            self.apply_remedies(self.cluster.now.steady);
            let is_busy = self.cluster.round();
            (0..self.actors.len()).for_each(|actor| self.observe(actor));
            match end - self.cluster.now.steady {
                0 => rounds -= 1,
                left if !is_busy => self.cluster.leap(left),
                _ if self.chance(0.05) => self.cluster.leap(1),
                _ => {}
            }
        }
    }
}
