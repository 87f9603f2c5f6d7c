//! The history of a running broker: what its two threads do, and the questions that it answers.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::answer::{Answer, Investigation};
use super::archive::Archive;
use super::block::Owner;
use super::erase::erase;
use super::lookup::{Found, Lookup};
use super::question::{Question, Scope};
use super::replay::Replays;
use super::topics::{self, Topics};
use super::values::{self, Values};
use super::writer::{HistoryError, HistoryStats, Writer};
use crate::config::{Config, History};
use crate::message::Mark;
use crate::observe::{Lanes, Offered, Tap};
use crate::realm::Realms;
use crate::time::{Time, wall_clock};

/// How often the writer looks at the disk and at the age of its files, and the reader for deleted realms.
const WRITER_INTERVAL: Duration = Duration::from_millis(250);
const ERASE_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Recorder {
    pub tap: Arc<Tap>,
    dir: PathBuf,
    realms: Arc<Realms>,
    /// With the highest mark that it has been given. It is held while the disk is written, so no peer takes it.
    writer: Mutex<(Writer, u64)>,
    /// Copies, for the threads that must not wait for the disk.
    stats: Mutex<HistoryStats>,
    new_settings: Mutex<Option<History>>,
    is_stopping: AtomicBool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Recorder {
    /// Once `realms` is complete, the past of any other realm that was made over HTTP is erased.
    pub(crate) fn open(
        config: &Config,
        realms: Arc<Realms>,
        lanes: Lanes,
        now: Time,
    ) -> Result<Arc<Self>, HistoryError> {
        let (dir, store) = (&config.startup.history.dir, &config.startup.persistence);
        let mut writer = Writer::open(dir, config.history.clone(), store.enabled.then_some(&store.dir))?;
        let last_mark = writer.begin(now.wall);
        info!(dir = %dir.display(), bytes = writer.stats.bytes, "opened the history");
        // A machine without a clock of its own may start in the past.
        let [wall, steady] = [now.wall, now.steady].map(|millis| millis * 1000 * Mark::TICKS_PER_MICROSECOND);
        let last_tick = Mark::from_number(last_mark).map_or(0, Mark::tick);
        let first_tick = wall.max(last_tick).saturating_sub(steady);
        let tap = Arc::new(Tap::new(first_tick, last_tick.max(first_tick), lanes));
        let (stats, new_settings, is_stopping) = (Mutex::new(writer.stats.clone()), Mutex::default(), false.into());
        let writer = Mutex::new((writer, last_mark));
        Ok(Arc::new(Self { tap, dir: dir.clone(), realms, writer, stats, new_settings, is_stopping }))
    }

    pub(crate) fn change_settings(&self, settings: &History) {
        *lock(&self.new_settings) = Some(settings.clone());
    }

    pub(crate) fn stats(&self) -> HistoryStats {
        lock(&self.stats).clone()
    }

    /// Writes all that the peers have handed over.
    pub(crate) fn write(&self, now: u64) {
        let (writer, last_mark) = &mut *lock(&self.writer);
        if let Some(settings) = lock(&self.new_settings).take() {
            writer.settings = settings;
        }
        for offered in self.tap.take_offered() {
            match offered {
                Offered::Gap(gap) => writer.note_gap(*gap),
                Offered::Batch(batch) => {
                    *last_mark = batch.marks.last.max(*last_mark);
                    writer.add(&batch, &self.realms, now);
                    self.tap.finish(*batch);
                }
            }
        }
        writer.write(now);
        *lock(&self.stats) = writer.stats.clone();
    }

    fn archive(&self, now: u64) -> Archive {
        self.write(now);
        lock(&self.writer).0.archive(now)
    }

    /// Here and below, it reads the disk. The peers should have flushed.
    pub(crate) fn answer(&self, question: &Question, now: u64) -> Answer {
        let (mut archive, scope) = (self.archive(now), Scope::of(question, &self.realms));
        let recorded = lock(&self.writer).0.settings.topics.clone();
        let (mut investigation, first) = Investigation::begin(question.clone(), false);
        let mut next = Some(first);
        while let Some(lookup) = next {
            next = investigation.advance(&lookup, vec![(None, lookup.run(&mut archive, question, &scope, &recorded))]);
        }
        investigation.answer()
    }

    /// This node's part in a cluster's answer.
    pub(crate) fn look_up(&self, lookup: &Lookup, question: &Question, scope: &Scope, now: u64) -> Found {
        let recorded = lock(&self.writer).0.settings.topics.clone();
        lookup.run(&mut self.archive(now), question, scope, &recorded)
    }

    pub(crate) fn topics(&self, question: &Question, scope: &Scope, now: u64) -> Topics {
        topics::find(self.archive(now), question, scope)
    }

    pub(crate) fn values(&self, question: &Question, scope: &Scope, now: u64, deadline: Instant) -> Values {
        values::find(self.archive(now), question, scope, deadline)
    }

    /// Says whether any replay had asked for more.
    pub(crate) fn serve(&self, replays: &mut Replays, now: u64) -> bool {
        replays.serve(&self.tap, |past| (self.archive(now), Owner::of(&past.realm, &self.realms), now))
    }

    pub(crate) fn erase_deleted_realms(&self) {
        if !self.realms.is_complete() {
            return;
        }
        let deleted = lock(&self.writer).0.take_deleted(&self.realms);
        if !deleted.is_empty() {
            match erase(&self.dir, &deleted) {
                Ok(()) => info!(realms = deleted.len(), "erased the history of deleted realms"),
                Err(error) => warn!(%error, "cannot erase the history of deleted realms; the next start tries again"),
            }
        }
    }

    /// The peers have ended.
    pub(crate) fn close(&self, now: u64) {
        self.write(now);
        let (writer, last_mark) = &mut *lock(&self.writer);
        writer.end(now, *last_mark);
    }
}

/// One writes, and the other reads for replays. Dropping them closes the history.
pub(crate) struct Threads {
    recorder: Arc<Recorder>,
    threads: Vec<JoinHandle<()>>,
}

impl Threads {
    pub(crate) fn start(recorder: &Arc<Recorder>) -> io::Result<Self> {
        let mut all = Self { recorder: recorder.clone(), threads: Vec::new() };
        let mut spawn = |name: &str, run: fn(&Recorder)| {
            let recorder = recorder.clone();
            let thread = thread::Builder::new().name(name.into()).spawn(move || run(&recorder))?;
            io::Result::Ok(all.threads.push_mut(thread).thread().clone())
        };
        let _ = recorder.tap.writer.set(spawn("history", run_writer)?);
        let _ = recorder.tap.reader.set(spawn("replay", run_reader)?);
        Ok(all)
    }
}

fn run_writer(recorder: &Recorder) {
    while !recorder.is_stopping.load(SeqCst) {
        recorder.write(wall_clock());
        thread::park_timeout(WRITER_INTERVAL);
    }
}

fn run_reader(recorder: &Recorder) {
    let (mut replays, mut next_erasure) = (Replays::default(), Instant::now());
    while !recorder.is_stopping.load(SeqCst) {
        if Instant::now() >= next_erasure {
            recorder.erase_deleted_realms();
            next_erasure = Instant::now() + ERASE_INTERVAL;
        }
        if !recorder.serve(&mut replays, wall_clock()) {
            thread::park_timeout(ERASE_INTERVAL);
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.recorder.is_stopping.store(true, SeqCst);
        for thread in self.threads.drain(..) {
            thread.thread().unpark();
            let _ = thread.join();
        }
        self.recorder.close(wall_clock());
        self.recorder.erase_deleted_realms();
    }
}
