//! Waking a runtime thread from another thread.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering, fence};

use crossbeam_utils::CachePadded;
use rustix::event::{EventfdFlags, eventfd};

const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
const WOKEN: u8 = 2;

/// Makes one runtime thread run another pass.
#[derive(Clone, Debug)]
pub(crate) struct Waker(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    state: CachePadded<AtomicU8>,
    /// Watched for edges and never read: its 64-bit count cannot fill up.
    eventfd: OwnedFd,
}

impl std::task::Wake for Waker {
    fn wake(self: Arc<Self>) {
        Waker::wake(&self);
    }

    fn wake_by_ref(self: &Arc<Self>) {
        Waker::wake(self);
    }
}

impl Waker {
    pub(crate) fn new() -> io::Result<Self> {
        let eventfd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self(Arc::new(Shared { state: AtomicU8::new(AWAKE).into(), eventfd })))
    }

    /// Ensures a pass that sees everything written before this call. A system call only if the thread sleeps.
    pub(crate) fn wake(&self) {
        // Pairs with the fences below: either the thread sees the caller's writes, or the caller sees its state.
        fence(Ordering::SeqCst);
        let state = &self.0.state;
        if state.load(Ordering::Relaxed) != WOKEN && state.swap(WOKEN, Ordering::SeqCst) == ASLEEP {
            let _ = rustix::io::write(&self.0.eventfd, &1u64.to_ne_bytes());
        }
    }

    /// Marks the thread asleep. False if it has been woken since `mark_awake`, and so must not block.
    pub(super) fn mark_asleep(&self) -> bool {
        let before = self.0.state.swap(ASLEEP, Ordering::SeqCst);
        fence(Ordering::SeqCst);
        before != WOKEN
    }

    pub(super) fn mark_awake(&self) {
        self.0.state.store(AWAKE, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }

    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.0.eventfd.as_fd()
    }
}
