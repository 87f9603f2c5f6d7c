//! The engine: keys and streams whose requests fail before or after they have worked, and frames that go astray.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use hyper::body::Bytes;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::cluster::{EngineError, Incarnation, Registry, Stream, Versioned};
use crate::simulation::host::Alarm;
use crate::time::{Millis, NEVER};

pub(super) const LEASE: Millis = 4000;
/// How long a request to the registry waits for an answer that does not come.
const TIMEOUT: Millis = 500;
/// What a stream's pause counts for.
const PAUSE: Millis = 100;
/// For how long a doomed stream fails, which is as long as a writer tries.
const DOOM: Millis = LEASE * 85 / 100;

#[derive(Clone)]
pub(super) struct Engine(Arc<Mutex<State>>);

/// How a node that cannot reach the engine looks to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cut {
    Silent,
    /// Its server has seen the connection end.
    Absent,
}

pub(super) struct State {
    pub now: Millis,
    pub random: SmallRng,
    /// The chance that a request fails, or that a replica is behind.
    pub failing: f64,
    /// The chance that a frame is lost, and likewise that it is repeated or late.
    pub losing: f64,
    /// It has no majority. Frames still pass.
    pub is_down: bool,
    /// Nodes go by their numbers.
    pub cuts: BTreeMap<usize, Cut>,
    pub listeners: BTreeMap<usize, Incarnation>,
    /// Its next append fails for as long as it tries, and may land later.
    pub doomed: Option<usize>,
    /// No frame from the first to the second arrives before that time.
    pub jams: BTreeMap<(usize, usize), Millis>,
    /// Only the leaders of the streams have the entries after this position.
    pub replicated_to: u64,
    pub keys: BTreeMap<String, Versioned>,
    logs: BTreeMap<LogName, Log>,
    /// By when they land, and a serial number.
    late_appends: BTreeMap<(Millis, u64), (LogName, u64, Bytes)>,
    frames: BTreeMap<(usize, Millis, u64), (Incarnation, Vec<u8>)>,
    serial: u64,
}

/// The partition, and whether it is that of the snapshots.
type LogName = (u8, bool);

#[derive(Default)]
struct Log {
    last: u64,
    entries: VecDeque<Versioned>,
}

impl Engine {
    pub fn new(seed: u64, now: Millis) -> Self {
        let (cuts, listeners, jams, keys, logs, late_appends, frames) = Default::default();
        Self(Arc::new(Mutex::new(State {
            now,
            random: SmallRng::seed_from_u64(seed),
            failing: 0.0,
            losing: 0.0,
            is_down: false,
            cuts,
            listeners,
            doomed: None,
            jams,
            replicated_to: u64::MAX,
            keys,
            logs,
            late_appends,
            frames,
            serial: 0,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `alarm` is set for when its futures are next to be polled.
    pub fn registry(&self, node: usize, alarm: Alarm) -> Keys {
        Keys { engine: self.clone(), node, alarm }
    }

    pub fn streams(&self, node: usize, partition: u8) -> (Entries, Entries) {
        let stream = |is_for_snapshots| Entries {
            engine: self.clone(),
            node,
            name: (partition, is_for_snapshots),
            paused: 0,
            is_doomed: false,
        };
        (stream(false), stream(true))
    }
}

impl State {
    pub fn advance_to(&mut self, now: Millis) {
        self.now = now;
        while let Some(late) = self.late_appends.first_entry().filter(|late| late.key().0 <= now) {
            let (name, after, bytes) = late.remove();
            self.append(name, after, bytes);
        }
    }

    pub fn answers(&self, node: usize) -> bool {
        !self.is_down && !self.cuts.contains_key(&node)
    }

    pub fn send_frame(&mut self, from: usize, to: Incarnation, frame: Vec<u8>) {
        let Some((&node, _)) = self.listeners.iter().find(|(_, listener)| **listener == to) else { return };
        if self.cuts.contains_key(&from) || self.cuts.contains_key(&node) || self.random.random_bool(self.losing) {
            return;
        }
        let earliest = self.jams.get(&(from, node)).map_or(self.now, |&until| until.max(self.now));
        for _ in 0..1 + u8::from(self.random.random_bool(self.losing)) {
            let delay = if self.random.random_bool(self.losing) { self.random.random_range(1..300) } else { 0 };
            let key = (node, earliest + delay, self.next_serial());
            self.frames.insert(key, (to, frame.clone()));
        }
    }

    pub fn next_frame_at(&self, node: usize) -> Millis {
        self.frames.range((node, 0, 0)..(node + 1, 0, 0)).next().map_or(NEVER, |((_, at, _), _)| *at)
    }

    pub fn take_frame(&mut self, node: usize) -> Option<(Incarnation, Vec<u8>)> {
        self.frames.extract_if((node, 0, 0)..(node, self.now + 1, 0), |_, _| true).next().map(|(_, frame)| frame)
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn fails(&mut self) -> bool {
        self.random.random_bool(self.failing)
    }

    fn log(&mut self, name: LogName) -> &mut Log {
        self.logs.entry(name).or_default()
    }

    fn append(&mut self, name: LogName, after: u64, bytes: Bytes) -> bool {
        let log = self.log(name);
        if log.last != after {
            return false;
        }
        log.last += 1;
        log.entries.push_back(Versioned { number: log.last, bytes });
        true
    }
}

fn timed_out() -> EngineError {
    EngineError("timed out".into())
}

/// A node's connection to the registry.
#[derive(Clone)]
pub(super) struct Keys {
    engine: Engine,
    node: usize,
    alarm: Alarm,
}

impl Keys {
    async fn request<T>(&self, act: impl FnOnce(&mut State) -> T) -> Result<T, EngineError> {
        self.sleep(1).await;
        let outcome = {
            let state = &mut *self.engine.state();
            (state.answers(self.node) && !state.fails()).then(|| act(state)).filter(|_| !state.fails())
        };
        self.sleep(if outcome.is_some() { 1 } else { TIMEOUT }).await;
        outcome.ok_or_else(timed_out)
    }
}

impl Registry for Keys {
    async fn get(&self, key: &str) -> Result<Option<Versioned>, EngineError> {
        self.request(|state| state.keys.get(key).cloned()).await
    }

    async fn swap(&self, key: &str, revision: u64, value: Vec<u8>) -> Result<Option<u64>, EngineError> {
        let swap = |state: &mut State| {
            let number = (state.keys.get(key).map_or(0, |it| it.number) == revision).then(|| state.next_serial())?;
            state.keys.insert(key.into(), Versioned { number, bytes: value.into() });
            Some(number)
        };
        self.request(swap).await
    }

    async fn delete(&self, key: &str) -> Result<(), EngineError> {
        self.request(|state| _ = state.keys.remove(key)).await
    }

    async fn is_absent(&self, node: Incarnation) -> bool {
        let state = self.engine.state();
        let listens = |(index, listener)| listener == &node && state.cuts.get(index) != Some(&Cut::Absent);
        !state.cuts.contains_key(&self.node) && !state.listeners.iter().any(listens)
    }

    async fn change_server(&self) {}

    fn now(&self) -> Millis {
        self.engine.state().now
    }

    async fn sleep(&self, time: Millis) {
        let until = self.now() + time;
        poll_fn(|context| {
            if until <= self.now() {
                return Poll::Ready(());
            }
            self.alarm.set_at(until);
            // A large `join_all` polls only those of its futures that ask for it.
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }
}

/// A node's connection to one stream. Nothing else can move while a call blocks, so its pauses move only its own clock.
#[derive(Clone)]
pub(super) struct Entries {
    engine: Engine,
    node: usize,
    name: LogName,
    /// Since a call last worked.
    paused: Millis,
    is_doomed: bool,
}

impl Entries {
    fn request<T>(&mut self, act: impl FnOnce(&mut State, LogName) -> T) -> Result<T, EngineError> {
        let state = &mut *self.engine.state();
        let outcome = (!self.is_doomed && !state.fails()).then(|| act(state, self.name)).filter(|_| !state.fails());
        outcome.inspect(|_| self.paused = 0).ok_or_else(timed_out)
    }
}

impl Stream for Entries {
    fn append(&mut self, after: u64, entry: Bytes) -> Result<bool, EngineError> {
        let mut state = self.engine.state();
        if state.doomed.take_if(|node| *node == self.node).is_some() {
            let key = (state.now + state.random.random_range(0..4000), state.next_serial());
            state.late_appends.insert(key, (self.name, after, entry.clone()));
            (self.is_doomed, self.paused) = (true, 0);
        }
        drop(state);
        self.request(|state, name| state.append(name, after, entry))
    }

    fn read(&mut self, from: u64) -> Result<Vec<Versioned>, EngineError> {
        self.request(|state, name| {
            let most = if state.fails() { state.random.random_range(0..3) } else { 64 };
            let (last, entries) = (state.replicated_to, &state.log(name).entries);
            let later = entries.range(entries.partition_point(|it| it.number < from)..);
            later.take(most).take_while(|it| it.number <= last).cloned().collect()
        })
    }

    fn read_from_leader(&mut self, from: u64) -> Result<Option<Versioned>, EngineError> {
        self.request(|state, name| state.log(name).entries.iter().find(|it| it.number >= from).cloned())
    }

    fn extent(&mut self) -> Result<(u64, u64), EngineError> {
        self.request(|state, name| {
            let log = state.log(name);
            (log.last, log.entries.iter().map(|it| it.bytes.len() as u64).sum())
        })
    }

    fn purge_before(&mut self, position: u64) -> Result<(), EngineError> {
        self.request(|state, name| state.log(name).entries.retain(|it| it.number >= position))
    }

    fn now(&self) -> Millis {
        self.engine.state().now + self.paused
    }

    fn pause(&mut self) {
        self.paused += PAUSE;
        self.is_doomed &= self.paused < DOOM;
    }
}
