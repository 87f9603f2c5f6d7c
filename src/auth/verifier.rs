//! The threads that check credentials, so that no shard does.
//!
//! One thread takes every login and decides the quick ones itself. It passes slow hashes to a few threads of the
//! lowest priority, so these delay neither traffic nor a token, a realm's key or a password seen before. What needs
//! another server waits on the Tokio thread, under that call's deadline, and holds up no thread at all.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};

use crossbeam_queue::ArrayQueue;
use tokio::runtime::Handle;

use super::answer::Answer;
use super::identity::{Credentials, Denial};
use super::jwt::KeySource;
use super::login::{PasswordCheck, QuickCheck};
use super::password::MAX_MEMORY_KIB;
use super::rules::Rules;
use super::service::{LoginService, Question, Waiter};
use crate::limit::Count;
use crate::realm::Realms;

/// The inbox has this many slots, and so have the logins that wait for a hash, and those that wait for keys.
const SLOTS: usize = 16_384;
/// The logins that wait for a login service have this many, which is room for a large fleet that returns at once.
const SERVICE_SLOTS: usize = 65_536;
/// A login takes one slot for each this many bytes of credentials, so a queue holds at most 32 MiB.
const SLOT_BYTES: usize = 2048;
const MAX_HASHERS: usize = 4;

/// Its threads end when it is dropped.
pub(crate) struct Verifier {
    shared: Arc<Shared>,
}

/// A login being checked. Dropping it says that the client gave up, and the check is skipped if it has not begun.
#[must_use]
#[derive(Debug)]
pub(crate) struct Pending(Arc<AtomicBool>);

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

struct Job {
    rules: Arc<Rules>,
    credentials: Credentials,
    abandoned: Arc<AtomicBool>,
    done: Box<dyn FnOnce(Answer) + Send>,
    /// It has waited for an issuer's keys once, and does not again.
    has_waited: bool,
}

/// A login's room among those that wait for another server.
struct SlotPermit(Arc<Count>, u64);

impl SlotPermit {
    fn take(taken: &Arc<Count>, most: usize, job: &Job) -> Option<Self> {
        let slots = job.slots() as u64;
        taken.try_add(slots, Some(most as u64)).then(|| Self(taken.clone(), slots))
    }
}

impl Drop for SlotPermit {
    fn drop(&mut self) {
        self.0.sub(self.1);
    }
}

impl Job {
    fn slots(&self) -> usize {
        1 + self.credentials.size() / SLOT_BYTES
    }

    fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Relaxed)
    }
}

struct Shared {
    realms: Arc<Realms>,
    wall_clock: fn() -> u64,
    inbox: ArrayQueue<Box<Job>>,
    inbox_slots: Count,
    dispatcher: OnceLock<Thread>,
    tokio: Handle,
    service_slots: Arc<Count>,
    key_slots: Arc<Count>,
    backlog: Mutex<Backlog>,
    backlog_changed: Condvar,
    stopped: AtomicBool,
}

/// The slow hashes.
#[derive(Default)]
struct Backlog {
    jobs: VecDeque<(Box<Job>, PasswordCheck)>,
    slots: usize,
    /// What the running hashes use.
    memory_kib: u32,
    /// Arrivals since abandoned jobs were last cleared out.
    arrivals: usize,
}

impl Verifier {
    /// Call it from a thread that is not pinned: the new ones inherit its CPUs.
    pub(crate) fn start(realms: Arc<Realms>, wall_clock: fn() -> u64, tokio: Handle) -> io::Result<Self> {
        Self::with_hashers(
            realms,
            wall_clock,
            tokio,
            thread::available_parallelism().map_or(1, usize::from).min(MAX_HASHERS),
        )
    }

    pub(super) fn with_hashers(
        realms: Arc<Realms>,
        wall_clock: fn() -> u64,
        tokio: Handle,
        hashers: usize,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            realms,
            wall_clock,
            inbox: ArrayQueue::new(SLOTS),
            inbox_slots: Count::default(),
            dispatcher: OnceLock::new(),
            tokio,
            service_slots: Arc::default(),
            key_slots: Arc::default(),
            backlog: Mutex::default(),
            backlog_changed: Condvar::new(),
            stopped: AtomicBool::new(false),
        });
        let spawn = |name: &str, work: fn(&Arc<Shared>)| {
            let shared = shared.clone();
            thread::Builder::new().name(name.into()).spawn(move || work(&shared))
        };
        let verifier = Self { shared: shared.clone() };
        let dispatcher = spawn("auth", Shared::run_dispatcher)?;
        shared.dispatcher.get_or_init(|| dispatcher.thread().clone());
        for _ in 0..hashers {
            spawn("auth-hash", |shared| shared.run_hasher())?;
        }
        Ok(verifier)
    }

    /// Keeps the keys of these rules up to date, for as long as the rules last. `withdrawn` is called whenever a key
    /// may have gone, and its clients have to go too.
    pub(crate) fn follow(&self, rules: &Rules, withdrawn: impl Fn() + Clone + Send + 'static) {
        for keys in rules.token_keys() {
            keys.follow(&self.shared.tokio, withdrawn.clone());
        }
    }

    /// Never blocks. `done` runs on another thread, or before this returns when the queue is full.
    pub(crate) fn submit(
        &self,
        rules: Arc<Rules>,
        credentials: Credentials,
        done: impl FnOnce(Answer) + Send + 'static,
    ) -> Pending {
        let abandoned = Arc::new(AtomicBool::new(false));
        let job = Job { rules, credentials, abandoned: abandoned.clone(), done: Box::new(done), has_waited: false };
        self.shared.enqueue(Box::new(job));
        Pending(abandoned)
    }
}

impl Drop for Verifier {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::Relaxed);
        self.shared.wake_dispatcher();
    }
}

impl Shared {
    fn enqueue(&self, job: Box<Job>) {
        // A job takes at least one slot, so the push cannot fail once it has them.
        let has_room = self.inbox_slots.try_add(job.slots() as u64, Some(SLOTS as u64));
        match if has_room { self.inbox.push(job) } else { Err(job) } {
            Ok(()) => self.wake_dispatcher(),
            Err(job) => (job.done)(Answer::Deny(Denial::Busy)),
        }
    }

    fn wake_dispatcher(&self) {
        if let Some(dispatcher) = self.dispatcher.get() {
            dispatcher.unpark();
        }
    }

    fn run_dispatcher(self: &Arc<Self>) {
        while !self.stopped.load(Ordering::Relaxed) {
            match self.inbox.pop() {
                Some(job) => self.check_quickly(job),
                None => thread::park(),
            }
        }
        // With the lock held, no hasher is between its look at `stopped` and its wait.
        let _backlog = self.backlog();
        self.backlog_changed.notify_all();
    }

    fn check_quickly(self: &Arc<Self>, job: Box<Job>) {
        self.inbox_slots.sub(job.slots() as u64);
        if job.is_abandoned() {
            return;
        }
        match job.rules.check_quickly(&job.credentials, &self.realms, (self.wall_clock)()) {
            QuickCheck::Decided(answer) => (job.done)(answer),
            QuickCheck::Hash(check) if check.is_quick(&job.credentials) => self.finish(*job, check),
            QuickCheck::Hash(check) => self.defer(job, check),
            QuickCheck::Ask(service) => self.ask(*job, service),
            QuickCheck::Fetch(source) => self.await_keys(job, &source),
        }
    }

    fn ask(&self, job: Job, service: Arc<LoginService>) {
        let Some(permit) = SlotPermit::take(&self.service_slots, SERVICE_SLOTS, &job) else {
            return (job.done)(Answer::Deny(Denial::Busy));
        };
        let Job { rules, credentials, abandoned, done, .. } = job;
        let (question, realms, wall_clock) = (Question::about(&credentials), self.realms.clone(), self.wall_clock);
        let key = question.key;
        let done = Box::new(move |reply: Result<Option<Arc<_>>, _>| {
            drop(permit);
            let verdict = reply.and_then(|grant| {
                let policy = rules.policy(credentials.policy.as_deref()).ok_or(Denial::UnknownUser)?;
                policy.by_grant(&credentials, key, &*grant.ok_or(Denial::Service)?, &realms, wall_clock())
            });
            done(verdict.into());
        });
        service.ask(question, wall_clock(), &self.tokio, Waiter { abandoned, done });
    }

    fn await_keys(self: &Arc<Self>, mut job: Box<Job>, source: &KeySource) {
        if std::mem::replace(&mut job.has_waited, true) {
            let unsure = Denial::Unavailable("the token's key is not known, and the issuer's keys cannot be fetched");
            return (job.done)(Answer::Deny(if source.is_current() { Denial::UnknownKey } else { unsure }));
        }
        let Some(permit) = SlotPermit::take(&self.key_slots, SLOTS, &job) else {
            return (job.done)(Answer::Deny(Denial::Busy));
        };
        let shared = self.clone();
        source.after_fetch(move || {
            drop(permit);
            shared.enqueue(job);
        });
    }

    fn defer(&self, job: Box<Job>, check: PasswordCheck) {
        let mut backlog = self.backlog();
        backlog.arrivals += 1;
        // Not on every arrival, or a full queue would be walked for each refusal.
        if backlog.slots + job.slots() > SLOTS && backlog.arrivals >= 64 {
            backlog.jobs.retain(|(job, _)| !job.is_abandoned());
            backlog.slots = backlog.jobs.iter().map(|(job, _)| job.slots()).sum();
            backlog.arrivals = 0;
        }
        if backlog.slots + job.slots() > SLOTS {
            drop(backlog);
            return (job.done)(Answer::Deny(Denial::Busy));
        }
        backlog.slots += job.slots();
        backlog.jobs.push_back((job, check));
        drop(backlog);
        self.backlog_changed.notify_one();
    }

    fn run_hasher(&self) {
        // On Linux this sets the calling thread alone. Where a sandbox forbids it, hashing still works.
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19);
        while let Some((job, check)) = self.next_hash() {
            let memory_kib = check.secret.memory_kib();
            if !job.is_abandoned() {
                self.finish(*job, check);
            }
            self.backlog().memory_kib -= memory_kib;
            self.backlog_changed.notify_all();
        }
    }

    /// Waits for a job, and for the memory that it needs.
    fn next_hash(&self) -> Option<(Box<Job>, PasswordCheck)> {
        let mut backlog = self.backlog();
        while !self.stopped.load(Ordering::Relaxed) {
            let free = MAX_MEMORY_KIB - backlog.memory_kib;
            if let Some((job, check)) = backlog.jobs.pop_front_if(|(_, check)| check.secret.memory_kib() <= free) {
                backlog.slots -= job.slots();
                backlog.memory_kib += check.secret.memory_kib();
                return Some((job, check));
            }
            backlog = self.backlog_changed.wait(backlog).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }

    fn finish(&self, job: Job, check: PasswordCheck) {
        (job.done)(check.run(&job.credentials, &self.realms).into());
    }

    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
