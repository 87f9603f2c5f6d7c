//! The course of a run: connect, warm up, measure, drain, leave.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::broker::{Embedded, Process};
use super::crew::{Crew, Note, Order, Route, Schedule};
use super::fault::Fault;
use super::host::{self, Seats, Sources};
use super::meter::{Counts, Record, TICK, nanos};
use super::plan::Plan;
use super::report::{Drain, Ending, Outcome, Report, Setting, units};
use super::timeline::Timeline;
use super::{Error, Io, Load, Scenario};
use crate::client::Options;
use crate::{Version, config, runtime};

/// The drain ends when nothing has come for the first of these times, and at the latest after the second.
const DRAIN: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));

/// When deliveries are missing and nothing has come for the first time, the broker is pinged, and gets the second.
const PING: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(10));

const DRAIN_AFTER_INTERRUPT: Duration = Duration::from_secs(2);

/// Lets every core hear of the schedule before it begins.
const HEAD_START: Duration = Duration::from_millis(5);

const POLL: Duration = Duration::from_millis(20);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

/// The live figures cover this long.
const LIVE_INTERVAL: Duration = Duration::from_millis(500);

/// How far a run has come.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub stage: Stage,
    /// How much of the stage is done: clients, milliseconds or deliveries.
    pub done: u64,
    /// How much there is, in the same unit.
    pub total: u64,
    /// The latest figures, for people.
    pub figures: String,
}

/// The stages of a run, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Clients connect and subscribe.
    Connecting,
    /// Messages flow, but their latency is not kept.
    WarmingUp,
    /// The time that the report is about.
    Measuring,
    /// Nothing is published, and what is under way arrives.
    Draining,
    /// Clients disconnect and remove their sessions.
    Leaving,
}

/// Puts `load` on the broker and reports on it. Setting `interrupt` ends the run early, with a report of what there
/// is. `watch` is called several times a second.
pub fn run(load: &Load, interrupt: &AtomicBool, mut watch: impl FnMut(Progress)) -> Result<Report, Error> {
    let plan = Plan::new(load)?;
    let mut options = load.connection.clone();
    options.clean_start &= !load.persistent;
    let greeting = Arc::new(options.greeting().map_err(Error::invalid)?);
    let is_default_address = is_default_address(&options);
    if load.embedded.is_some() {
        if !is_default_address || load.broker_pid.is_some() {
            return Err(Error::invalid("--embedded starts its own broker, on plain TCP")
                .remedy("leave out the host, port, URL, TLS flags and --broker-pid, and unset RUSQUITTO_URL"));
        }
        options.endpoint.host = Ipv4Addr::LOCALHOST.to_string();
    }
    let tls = options.endpoint.load_tls().map_err(Error::failed)?;
    let mut addresses = options.endpoint.resolve().map_err(Error::failed)?;
    // Only IPv4 has loopback addresses to spare.
    addresses.sort_by_key(|address| !(address.is_ipv4() && address.ip().is_loopback()));

    let process = load.broker_pid.map(Process::find).transpose()?;
    let local = process.is_some() || addresses[0].ip().is_loopback();
    let brokers_cpus = process.map(Process::cpus).unwrap_or_default();
    let seats = Seats::choose(&plan, load.cores.map(usize::from), local, &brokers_cpus);
    host::reserve_files(plan.clients(), seats.cores.len())?;
    let (backend, fallback) = choose_backend(load.io, seats.cores.len())?;

    let embedded = load.embedded.as_deref().map(|program| Embedded::start(program, &seats.others)).transpose()?;
    if let Some(embedded) = &embedded {
        options.endpoint.port = Some(embedded.port);
        addresses[0].set_port(embedded.port);
    }
    let process = embedded.as_ref().map(Embedded::process).or(process);
    let mut setting = Setting { brokers_cpus: process.map(Process::cpus), seats, local, backend, fallback };

    let mut version = options.version.unwrap_or(Version::V5);
    loop {
        let address = addresses[0];
        let sources = Sources::choose(address, options.endpoint.bind, plan.clients())?;
        let (greeting, tls) = (Arc::clone(&greeting), tls.clone());
        let route = Route { options: options.clone(), greeting, tls, address, sources, version };
        let memory_before = process.and_then(Process::resident_bytes);
        let crew = Crew::start(&plan, route, &setting.seats.cores, backend)
            .map_err(|error| Error::failed(format_args!("cannot start a thread: {error}")))?;
        setting.note_rings(crew.shared.rings.load(Ordering::Relaxed));
        match Conductor::new(&crew, process, interrupt, &mut watch).conduct(memory_before) {
            Ok(outcome) => return Ok(Report::new(&plan, &crew.shared.route, &setting, outcome)),
            Err(Fault::Unreachable(_) | Fault::TimedOut(_)) if addresses.len() > 1 => drop(addresses.remove(0)),
            Err(fault) if fault.suggests_older_protocol() && version == Version::V5 && options.may_fall_back() => {
                version = Version::V311;
            }
            Err(fault) => return Err(explain(&fault, &options, is_default_address)),
        }
    }
}

/// Plain TCP to this machine's port 1883, under any of its usual names.
fn is_default_address(options: &Options) -> bool {
    let mut default = Options::default();
    if matches!(options.endpoint.host.as_str(), "127.0.0.1" | "::1") {
        default.endpoint.host.clone_from(&options.endpoint.host);
    }
    options.url() == default.url()
}

fn choose_backend(io: Io, cores: usize) -> Result<(runtime::Backend, Option<String>), Error> {
    let setting = match io {
        Io::Auto => config::Io::Auto,
        Io::Uring => config::Io::Uring,
        Io::Epoll => config::Io::Epoll,
    };
    runtime::Backend::choose(setting, cores).map_err(|why| Error::failed(why.with_switch("--io epoll")))
}

fn explain(fault: &Fault, options: &Options, is_default_address: bool) -> Error {
    let error = Error::failed(format_args!("cannot load {}: {fault}", options.url()));
    match (fault, fault.remedy()) {
        (Fault::Unreachable(cause), _) if is_default_address && cause.kind() != io::ErrorKind::PermissionDenied => {
            error.remedy("start a broker, name one with -h and -p, or add --embedded to have one started for the run")
        }
        (_, Some(remedy)) => error.remedy(remedy),
        (_, None) => error,
    }
}

struct Conductor<'a> {
    crew: &'a Crew,
    plan: &'a Plan,
    process: Option<Process>,
    interrupt: &'a AtomicBool,
    watch: &'a mut dyn FnMut(Progress),
    timeline: Timeline,
    shut: Option<Fault>,
    shown_at: u64,
    live: String,
}

impl<'a> Conductor<'a> {
    fn new(
        crew: &'a Crew,
        process: Option<Process>,
        interrupt: &'a AtomicBool,
        watch: &'a mut dyn FnMut(Progress),
    ) -> Self {
        let plan = &crew.shared.plan;
        let timeline = Timeline::new(crew.shared.cores(), nanos(plan.duration));
        Self { crew, plan, process, interrupt, watch, timeline, shut: None, shown_at: 0, live: String::new() }
    }

    /// Fails only if the first client cannot get in.
    fn conduct(mut self, memory_before: Option<u64>) -> Result<Outcome, Fault> {
        let mut cpu = self.read_cpu();
        let mut ending = self.connect()?;
        let connect_time = self.timeline.last_joined_at;
        let mut memory_connected = self.process.and_then(Process::resident_bytes);
        let mut schedule = Schedule::default();
        if self.plan.scenario != Scenario::Connect && ending == Ending::Complete {
            (schedule, cpu, ending) = self.measure();
        }
        let broker_load = cpu.zip(self.read_cpu()).map(|((cpu, at), (cpu_then, then))| (cpu_then - cpu, then - at));
        let memory_after = self.process.and_then(Process::resident_bytes);
        if self.plan.scenario == Scenario::Idle {
            memory_connected = memory_after;
        }
        let drain = if schedule.until == 0 { Drain::Settled } else { self.drain() };

        let mut records: Vec<_> = (0..self.crew.shared.cores()).map(|_| Record::new()).collect();
        for note in self.crew.dismiss() {
            match note {
                Note::Record(core, record) => records[core] = *record,
                Note::Sample(sample) => self.timeline.add(&sample),
                Note::Shut(_) => {}
            }
            let clients = self.plan.clients() as u64;
            self.show(Stage::Leaving, clients.saturating_sub(self.timeline.counts().joining), clients);
        }
        if self.plan.scenario == Scenario::Connect {
            self.timeline.measured.end = connect_time;
        }
        Ok(Outcome {
            ending,
            drain,
            schedule,
            connect_time,
            timeline: self.timeline,
            records,
            process: self.process,
            broker_load,
            memory: [memory_before, memory_connected, memory_after],
        })
    }

    fn connect(&mut self) -> Result<Ending, Fault> {
        let (clients, timed) = (self.plan.clients() as u64, self.plan.scenario == Scenario::Connect);
        if timed {
            self.timeline.measured = 0..u64::MAX;
        }
        let mut out_of_time = false;
        loop {
            let (counts, now) = self.listen(POLL);
            self.show(Stage::Connecting, counts.joined, clients);
            if let Some(fault) = self.shut.take() {
                return Err(fault);
            }
            if counts.joining == 0 && counts.joined > 0 {
                return Ok(match counts.publishers_in + counts.subscribers_in {
                    present if present == clients => Ending::Complete,
                    _ if out_of_time => Ending::OutOfTime,
                    _ => Ending::NotAllIn,
                });
            }
            if self.is_interrupted() {
                return Ok(Ending::Interrupted);
            }
            if timed && !out_of_time && now > nanos(self.plan.duration) {
                out_of_time = true;
                self.crew.shared.post_to_all(|| Order::StopJoining);
            }
        }
    }

    /// Returns the schedule as it turned out, and the broker's CPU time at the end of the warm-up.
    fn measure(&mut self) -> (Schedule, Option<(u64, u64)>, Ending) {
        let start = self.crew.shared.now() + nanos(HEAD_START);
        let measure_from = start + nanos(self.plan.warm_up());
        let schedule = Schedule { start, measure_from, until: measure_from + nanos(self.plan.duration) };
        self.timeline.measured = measure_from..schedule.until;
        self.crew.shared.post_to_all(|| Order::Publish(schedule));

        let mut ending = self.pass_time(Stage::WarmingUp, start, measure_from);
        let cpu = self.read_cpu();
        if ending == Ending::Complete {
            ending = self.pass_time(Stage::Measuring, measure_from, schedule.until);
        }
        if ending == Ending::Complete {
            return (schedule, cpu, ending);
        }
        let schedule = Schedule { until: self.crew.shared.now().min(schedule.until), ..schedule };
        self.timeline.measured.end = schedule.until;
        self.crew.shared.post_to_all(|| Order::Publish(schedule));
        (schedule, cpu, ending)
    }

    fn pass_time(&mut self, stage: Stage, from: u64, until: u64) -> Ending {
        let mut now = self.crew.shared.now();
        while now < until {
            let counts;
            (counts, now) = self.listen(POLL.min(Duration::from_nanos(until - now)));
            self.show(stage, now.saturating_sub(from) / 1_000_000, (until - from) / 1_000_000);
            if self.is_interrupted() {
                return Ending::Interrupted;
            }
            if counts.subscribers_in == 0 || (counts.publishers_in == 0 && self.plan.publishers > 0) {
                return Ending::Deserted;
            }
        }
        Ending::Complete
    }

    /// Waits for what is under way. Pings tell a broker that has lost messages from one that has stopped, which an
    /// idle run would not notice either.
    fn drain(&mut self) -> Drain {
        let (began, cores) = (self.crew.shared.now(), self.crew.shared.cores() as u64);
        let mut pinged = false;
        let (mut latest, mut changed_at) = (Counts::default(), began);
        let mut deadline = began + nanos(DRAIN.1);
        loop {
            let (counts, now) = self.listen(POLL);
            let expected = (counts.sent - counts.refused) * self.plan.copies();
            self.show(Stage::Draining, counts.received.min(expected), expected);
            if counts != latest {
                (latest, changed_at) = (counts, now);
            }
            let answered = counts.unacknowledged == 0 || counts.publishers_in == 0;
            let complete = answered && (counts.received >= expected || counts.subscribers_in == 0);
            let quiet = if counts.cores_done == cores { now - changed_at } else { 0 };
            if !pinged && (self.plan.scenario == Scenario::Idle || (!complete && quiet > nanos(PING.0))) {
                pinged = true;
                self.crew.shared.post_to_all(|| Order::Ping);
            }
            let heard = !pinged || (counts.cores_pinged == cores && counts.silent == 0);
            // Even when all is there, a repeat may be close behind.
            if heard && quiet > if complete { TICK * 3 / 2 } else { nanos(DRAIN.0) } {
                return Drain::Settled;
            }
            if quiet > nanos(PING.1) && counts.silent > 0 {
                return Drain::Silent(counts.silent);
            }
            if self.is_interrupted() {
                deadline = deadline.min(now + nanos(DRAIN_AFTER_INTERRUPT));
            }
            if now > deadline {
                return match counts.silent {
                    0 if complete => Drain::Settled,
                    silent @ 1.. if quiet > nanos(PING.0) => Drain::Silent(silent),
                    _ => Drain::CutShort,
                };
            }
        }
    }

    /// Takes in the notes that have come, waiting this long for the first. Returns the counts and the time.
    fn listen(&mut self, mut patience: Duration) -> (Counts, u64) {
        while let Some(note) = self.crew.next_note(std::mem::take(&mut patience)) {
            match note {
                Note::Sample(sample) => self.timeline.add(&sample),
                Note::Shut(fault) => self.shut = Some(fault),
                Note::Record(..) => unreachable!("a core hands in its record only when told to leave"),
            }
        }
        (self.timeline.counts(), self.crew.shared.now())
    }

    fn show(&mut self, stage: Stage, done: u64, total: u64) {
        let now = self.crew.shared.now();
        if now < self.shown_at + nanos(PROGRESS_INTERVAL) {
            return;
        }
        self.shown_at = now;
        if let Some((rate, recent)) = self.timeline.take_recent(nanos(LIVE_INTERVAL)) {
            let [p50, p99] = [0.5, 0.99].map(|quantile| units::micros(recent.value_at_quantile(quantile)));
            self.live = match (recent.is_empty(), stage) {
                (false, _) => format!("{}/s  p50 {p50}  p99 {p99}", units::rate(rate)),
                (true, Stage::Measuring) if self.plan.scenario.has_messages() => "0/s".into(),
                (true, _) => String::new(),
            };
        }
        (self.watch)(Progress { stage, done: done.min(total), total, figures: self.live.clone() });
    }

    /// The broker's CPU time, and when it was read.
    fn read_cpu(&self) -> Option<(u64, u64)> {
        Some((nanos(self.process?.cpu_time()?), self.crew.shared.now()))
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }
}
