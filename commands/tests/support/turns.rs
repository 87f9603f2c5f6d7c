//! Fewer clusters than other tests may run at once, since a node that is starved counts as silent.

use std::sync::{Condvar, Mutex};
use std::thread;

static TAKEN: Mutex<usize> = Mutex::new(0);
static FREED: Condvar = Condvar::new();

thread_local! {
    static TURN: Turn = Turn::wait();
}

/// Returns once this test is one of those that may run a cluster, as many as there are cores. It stays so until it ends.
pub(super) fn take_turn() {
    TURN.with(|_| ());
}

struct Turn;

impl Turn {
    fn wait() -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        *FREED.wait_while(TAKEN.lock().unwrap(), |taken| *taken >= cores).unwrap() += 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *TAKEN.lock().unwrap() -= 1;
        FREED.notify_one();
    }
}
