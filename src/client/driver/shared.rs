//! The state that the program's threads share with the driver's thread.

use std::os::fd::OwnedFd;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, eventfd};

use super::inbox::Inbox;
use super::tasks::{TaskId, Tasks, Until, WaitingFor};
use crate::client::session::{Job, Outcome, Outgoing};
use crate::client::{Error, ErrorKind, Message, Options};
use crate::{ReasonCode, Version};

/// Publishing waits while messages of this many bytes have no outcome.
const MAX_UNFINISHED: u64 = 2 << 20;

pub(in crate::client) struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// An eventfd that wakes the driver.
    pub wake_fd: OwnedFd,
}

pub(in crate::client) struct State {
    /// For the driver to take.
    pub jobs: Vec<Job>,
    /// The weight of the messages that have no outcome yet.
    pub unfinished: usize,
    /// The weight of all that have had it.
    pub released: u64,
    /// The weight of those that were queued without room and are not awaited, since there last was room.
    pub abandoned: usize,
    /// For a future that waits for the first connection.
    pub accepted: Option<Accepted>,
    /// The broker's Maximum Packet Size, or 0 until the driver has copied it here.
    pub max_packet_size: usize,
    pub inbox: Inbox,
    /// Threads that wait for an answer, which may be behind messages that nobody is reading.
    pub awaiting_broker: usize,
    /// Threads that wait for anything.
    sleepers: usize,
    tasks: Tasks,
    /// The driver is blocked in `poll`, and has to be woken for new work.
    pub asleep: bool,
    /// The driver is not reading, because a stream is full.
    pub paused: bool,
    /// The driver will look again in a moment, so only a thread that is about to wait wakes it.
    pub gathering: bool,
    pub connected: bool,
    /// The reason to disconnect with, once all jobs are done.
    pub closing: Option<ReasonCode>,
    /// Why the client is over: `Closed`, if all went well.
    pub ended: Option<Error>,
}

/// What the first connection has settled.
pub(in crate::client) struct Accepted {
    pub client_id: String,
    pub version: Version,
    pub reply_prefix: Option<String>,
}

impl State {
    /// The weight of all messages so far, which is the position of the next.
    pub fn queued(&self) -> u64 {
        self.released + self.unfinished as u64
    }

    /// Whether little enough is left of what was ahead of this position. Later messages do not count, so a publisher that
    /// waits is not starved by them.
    pub fn has_room_at(&self, position: u64) -> bool {
        position < self.released + MAX_UNFINISHED
    }

    pub fn is_open(&self) -> bool {
        self.ended.is_none() && self.closing.is_none()
    }

    pub fn check_open(&self) -> Result<(), Error> {
        if self.is_open() { Ok(()) } else { Err(self.ended.clone().unwrap_or_else(Error::closed)) }
    }

    /// `properties` are the message's, encoded.
    pub fn queue(&mut self, message: Message, properties: Vec<u8>) -> Outcome<ReasonCode> {
        self.unfinished += message.weight();
        if let Some(Job::Publish(last)) = self.jobs.last_mut()
            && last.try_append(&message, &properties, self.max_packet_size)
        {
            return last.outcome.clone();
        }
        let outgoing = Outgoing::new(message, properties);
        let outcome = outgoing.outcome.clone();
        self.jobs.push(Job::Publish(outgoing));
        outcome
    }

    /// Whether reading has to go on however full a stream is.
    pub fn must_read(&self) -> bool {
        self.awaiting_broker > 0
            || self.tasks.awaits_broker()
            || self.closing.is_some()
            || self.inbox.has_waiting_reader()
    }

    fn ends_wait(&self, until: &Until) -> bool {
        self.ended.is_some()
            || match until {
                Until::Accepted => self.accepted.is_some(),
                Until::Room(position) => self.has_room_at(*position),
                Until::Published(outcome) => outcome.get().is_some(),
                Until::Answered(outcome) => outcome.get().is_some(),
                Until::Message(stream) => self.inbox.has_entry(*stream),
                Until::Reply(stream, request) => self.inbox.has_entry(*stream) || matches!(request.get(), Some(Err(_))),
                Until::Ended => false,
            }
    }

    fn wants_driver(&self) -> bool {
        let has_work = !self.jobs.is_empty() || self.inbox.has_acknowledgements();
        (has_work && (!self.gathering || self.sleepers > 0 || !self.tasks.is_empty()))
            || (self.paused && (self.must_read() || !self.inbox.is_full(true)))
    }
}

impl Shared {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let wake_fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(cannot_start)?;
        let state = State {
            jobs: Vec::new(),
            unfinished: 0,
            released: 0,
            abandoned: 0,
            accepted: None,
            max_packet_size: 0,
            inbox: Inbox::new(options.stream_limit, options.manual_acknowledgement),
            awaiting_broker: 0,
            sleepers: 0,
            tasks: Tasks::default(),
            asleep: false,
            paused: false,
            gathering: false,
            connected: true,
            closing: None,
            ended: None,
        };
        Ok(Self { state: Mutex::new(state), changed: Condvar::new(), wake_fd })
    }

    /// No code of the program's runs under this lock, so a panic cannot leave it half changed.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Unlocks, and wakes the driver if there is work for it.
    pub fn release(&self, mut state: MutexGuard<'_, State>) {
        let wake = state.asleep && state.wants_driver();
        state.asleep &= !wake;
        drop(state);
        if wake {
            self.wake_driver();
        }
    }

    pub fn wake_driver(&self) {
        // This fails only if the counter is full, and then the eventfd is readable already.
        let _ = rustix::io::write(&self.wake_fd, &1u64.to_ne_bytes());
    }

    pub fn clear_wake(&self) {
        let _ = rustix::io::read(&self.wake_fd, &mut [0; 8]);
    }

    /// Unlocks, and lets the waiting threads and tasks look again.
    pub fn notify_waiters(&self, mut state: MutexGuard<'_, State>) {
        let mut tasks = std::mem::take(&mut state.tasks);
        let (ready, wanted) = (tasks.take_ready(|until| state.ends_wait(until)), state.sleepers > 0);
        state.tasks = tasks;
        drop(state);
        if wanted {
            self.changed.notify_all();
        }
        for waker in ready {
            waker.wake();
        }
    }

    /// Has the driver disconnect, once all jobs are done.
    pub fn begin_closing(&self, reason: ReasonCode) {
        let mut state = self.lock();
        state.closing.get_or_insert(reason);
        // The driver may be in the middle of reconnecting, which is not worth waiting for.
        let nothing_to_send = !state.connected && state.unfinished == 0;
        drop(state);
        self.wake_driver();
        if nothing_to_send {
            self.end(Error::closed());
        }
    }

    /// Ends the client. Only the first reason is kept.
    pub fn end(&self, reason: Error) {
        let mut state = self.lock();
        state.ended.get_or_insert(reason);
        state.connected = false;
        self.notify_waiters(state);
    }

    /// Waits until `ready` gives something. `None` is the deadline, and an error is the end of the client.
    pub fn wait<T>(
        &self,
        waiting_for: WaitingFor,
        deadline: Option<Instant>,
        mut ready: impl FnMut(&mut State) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let mut state = self.lock();
        let result = loop {
            if let Some(value) = ready(&mut state) {
                break Ok(Some(value));
            }
            if let Some(error) = &state.ended {
                break Err(error.clone());
            }
            let left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            if left.is_zero() {
                break Ok(None);
            }

            let answer = usize::from(waiting_for == WaitingFor::Answer);
            state.awaiting_broker += answer;
            state.sleepers += 1;
            if state.asleep && state.wants_driver() {
                state.asleep = false;
                self.wake_driver();
            }
            state = self.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
            state.sleepers -= 1;
            state.awaiting_broker -= answer;
        };
        self.release(state);
        result
    }

    /// One look of a future. While `ready` gives nothing, the task is woken when `until` is met, and `task` holds its
    /// place for [`Self::forget`]. An error is the end of the client.
    #[inline]
    pub fn poll<T>(
        &self,
        task: &mut Option<TaskId>,
        context: &Context<'_>,
        until: impl FnOnce() -> Until,
        ready: impl FnOnce(&mut State) -> Option<T>,
    ) -> Poll<Result<T, Error>> {
        let mut state = self.lock();
        let _earlier = task.take().and_then(|id| state.tasks.remove(id));
        let result = match (ready(&mut state), &state.ended) {
            (Some(value), _) => Poll::Ready(Ok(value)),
            (None, Some(error)) => Poll::Ready(Err(error.clone())),
            (None, None) => {
                *task = Some(state.tasks.add(until(), context.waker().clone()));
                Poll::Pending
            }
        };
        self.release(state);
        result
    }

    /// For a future that is dropped.
    #[inline]
    pub fn forget(&self, task: Option<TaskId>) {
        let _waker = task.and_then(|id| self.lock().tasks.remove(id));
    }

    /// [`Self::wait`] with no deadline.
    pub fn wait_for<T>(
        &self,
        waiting_for: WaitingFor,
        mut ready: impl FnMut(&mut State) -> Option<T>,
    ) -> Result<T, Error> {
        loop {
            if let Some(value) = self.wait(waiting_for, None, &mut ready)? {
                return Ok(value);
            }
        }
    }
}

pub(in crate::client) fn cannot_start(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unreachable, format_args!("cannot start the client: {error}"))
}
