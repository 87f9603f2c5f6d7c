//! The state that all routes share. Each of the other files adds the methods of its routes.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::creations::CreationLimiter;
use crate::admin::peers::Peers;
use crate::server::Hub;

/// How many questions to the history are read at a time, each on a thread of its own.
const MAX_QUESTIONS: usize = 2;
pub(super) const MAX_TRACES: usize = 8;
pub(super) const MAX_LIVE_VIEWS: usize = 16;

pub(super) struct Api {
    pub hub: Arc<Hub>,
    pub peers: Peers,
    pub creations: CreationLimiter,
    /// Held while a backup is written or sent.
    pub backup_lock: Arc<tokio::sync::Mutex<()>>,
    pub history_turns: Arc<Semaphore>,
    pub trace_turns: Arc<Semaphore>,
    pub live_turns: Arc<Semaphore>,
}

impl Api {
    pub(super) fn new(hub: Arc<Hub>) -> Self {
        let peers = Peers::new(hub.clone());
        let [history_turns, trace_turns, live_turns] =
            [MAX_QUESTIONS, MAX_TRACES, MAX_LIVE_VIEWS].map(|turns| Arc::new(Semaphore::new(turns)));
        let (creations, backup_lock) = (CreationLimiter::default(), Arc::default());
        Self { hub, peers, creations, backup_lock, history_turns, trace_turns, live_turns }
    }
}
