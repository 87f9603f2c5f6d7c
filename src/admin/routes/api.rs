//! The state that all routes share. Each of the other files adds the methods of its routes.

use std::sync::Arc;

use hyper::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::creations::CreationLimiter;
use crate::admin::http::reply::{Answer, Refusal};
use crate::admin::peers::Peers;
use crate::server::Hub;

/// How many questions to the history are read at a time, each on a thread of its own.
const MAX_QUESTIONS: usize = 2;
const MAX_TRACES: usize = 8;
const MAX_LIVE_VIEWS: usize = 16;

pub(super) struct Api {
    pub hub: Arc<Hub>,
    pub peers: Peers,
    pub creations: CreationLimiter,
    /// Held while a backup is written or sent.
    pub backup_lock: Arc<tokio::sync::Mutex<()>>,
    pub history_permits: Arc<Semaphore>,
    trace_permits: Arc<Semaphore>,
    live_permits: Arc<Semaphore>,
}

impl Api {
    pub(super) fn new(hub: Arc<Hub>) -> Self {
        let peers = Peers::new(hub.clone());
        let [history_permits, trace_permits, live_permits] =
            [MAX_QUESTIONS, MAX_TRACES, MAX_LIVE_VIEWS].map(|most| Arc::new(Semaphore::new(most)));
        let (creations, backup_lock) = (CreationLimiter::default(), Arc::default());
        Self { hub, peers, creations, backup_lock, history_permits, trace_permits, live_permits }
    }

    pub(super) fn begin_trace(&self) -> Answer<OwnedSemaphorePermit> {
        take_permit(&self.trace_permits, format!("{MAX_TRACES} traces are running; end one"))
    }

    pub(super) fn begin_live_view(&self) -> Answer<OwnedSemaphorePermit> {
        take_permit(&self.live_permits, format!("{MAX_LIVE_VIEWS} live views are open; close one"))
    }
}

fn take_permit(permits: &Arc<Semaphore>, refusal: String) -> Answer<OwnedSemaphorePermit> {
    permits.clone().try_acquire_owned().map_err(|_| Refusal::new(StatusCode::TOO_MANY_REQUESTS, refusal))
}
