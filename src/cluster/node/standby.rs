//! The thread that follows the log, takes the store over, and while this node owns it keeps the log short.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tracing::{info, warn};

use super::Event;
use crate::cluster::engine::Stream;
use crate::cluster::lease::{Lease, boot_clock};
use crate::cluster::log::{Follower, LogError, Promotion, compact};
use crate::cluster::nats::{Nats, NatsStream};
use crate::cluster::records::Incarnation;
use crate::cluster::roster::Roster;
use crate::store::{Backup, StoreError, Volume};

/// A standby that has read fewer entries than this is near the end, and lets more gather.
const BEHIND: u64 = 16;
const GATHER: Duration = Duration::from_millis(20);
const IDLE: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(250);
/// An engine that is away for less is only choosing a leader.
const QUIET_FAILURE: Duration = Duration::from_secs(10);
/// The log is cut short once it is this much longer than twice the store.
const SLACK_BYTES: u64 = 64 << 20;
const SIZE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const STANDBY_PATIENCE: Duration = Duration::from_secs(10);

/// The store, for this node's broker to run.
pub(crate) struct Offer {
    pub promotion: Promotion,
    pub term: Term,
}

/// This node's time as the owner. Drop it once the store is closed.
pub(crate) struct Term {
    pub lease: Arc<Lease>,
    store: mpsc::Sender<Box<dyn OwnStore>>,
}

/// The running store.
pub(crate) trait OwnStore: Send {
    fn used_bytes(&self) -> u64;

    fn backup(&self) -> Result<Backup, StoreError>;
}

impl Term {
    pub fn begin(&self, store: impl OwnStore + 'static) {
        let _ = self.store.send(Box::new(store));
    }
}

pub(super) struct StandbyThread {
    pub roster: Arc<Roster>,
    pub events: mpsc::Sender<Event>,
    pub is_stopping: Arc<AtomicBool>,
    pub dir: PathBuf,
}

impl StandbyThread {
    pub fn run(self, nats: &Nats, runtime: &Handle, volume: Arc<dyn Volume>, check_every_page: bool) {
        let mut streams = nats.streams(runtime, &self.is_stopping);
        let (mut follower, mut worked_at) = (None::<Follower<NatsStream>>, Instant::now());
        while !self.is_stopping.load(SeqCst) {
            let Some(id) = self.roster.cluster_id() else {
                thread::park_timeout(GATHER);
                continue;
            };
            follower.take_if(|follower| follower.cluster_id() != id);
            let follower =
                follower.get_or_insert_with(|| Follower::new(streams.clone(), volume.clone(), id, check_every_page));
            let outcome = self.step(follower, &mut streams);
            self.roster.change_status(|status| status.position = follower.position());
            match outcome {
                Ok(pause) => {
                    worked_at = Instant::now();
                    self.roster.set_copy_trouble(None);
                    thread::park_timeout(pause);
                }
                Err(error) => {
                    if !matches!(error, LogError::Engine(_)) || worked_at.elapsed() > QUIET_FAILURE {
                        self.roster.set_copy_trouble(Some(error.to_string()));
                    }
                    thread::park_timeout(RETRY);
                }
            }
        }
    }

    /// Returns how long to wait before the next.
    fn step(
        &self,
        follower: &mut Follower<NatsStream>,
        streams: &mut (NatsStream, NatsStream),
    ) -> Result<Duration, LogError> {
        let Some((me, lease)) = self.roster.ownership().filter(|(_, lease)| !lease.is_over(boot_clock())) else {
            let before = follower.position();
            follower.advance()?;
            return Ok(match follower.position().zip(before).map(|(now, before)| now.saturating_sub(before)) {
                Some(0) => IDLE,
                Some(..BEHIND) => GATHER,
                _ => Duration::ZERO,
            });
        };
        match follower.take_over(me, &lease) {
            Ok(Some(promotion)) => self.own(promotion, (me, &lease), streams),
            Ok(None) => {}
            Err(error @ LogError::Engine(_)) => return Err(error),
            Err(error) => {
                lease.end(format!("it cannot take the store over: {error}"));
                return Err(error);
            }
        }
        Ok(Duration::ZERO)
    }

    /// Returns when the broker has closed the store.
    fn own(
        &self,
        promotion: Promotion,
        (me, lease): (Incarnation, &Arc<Lease>),
        streams: &mut (NatsStream, NatsStream),
    ) {
        self.roster.change_status(|status| status.position = None);
        self.roster.set_copy_trouble(None);
        let (store, begun) = mpsc::channel();
        let _ =
            self.events.send(Event::Offer(Box::new(Offer { promotion, term: Term { lease: lease.clone(), store } })));
        if let Ok(store) = begun.recv() {
            let mut pause = SIZE_CHECK_INTERVAL;
            while let Err(RecvTimeoutError::Timeout) = begun.recv_timeout(pause) {
                pause = SIZE_CHECK_INTERVAL;
                if streams.0.extent().is_ok_and(|(_, bytes)| bytes > 2 * store.used_bytes() + SLACK_BYTES)
                    && let Err(error) = self.shorten_log(&*store, (me, lease), streams)
                    && !lease.is_over(boot_clock())
                {
                    warn!(%error, "cannot put a snapshot in place of the log, which grows until that works");
                    pause = QUIET_FAILURE;
                }
            }
        }
        // Until then the view still names this node, which is not to take the store a second time.
        while !lease.is_over(boot_clock()) && !self.is_stopping.load(SeqCst) {
            thread::park_timeout(IDLE);
        }
    }

    fn shorten_log(
        &self,
        store: &dyn OwnStore,
        (me, lease): (Incarnation, &Lease),
        (log, snapshots): &mut (NatsStream, NatsStream),
    ) -> Result<(), LogError> {
        let scratch = tempfile::tempfile_in(&self.dir).map_err(StoreError::Io)?;
        compact((log, snapshots), (me, lease), (store.backup()?, scratch), |position| {
            let deadline = Instant::now() + STANDBY_PATIENCE;
            while !self.roster.have_standbys_passed(position)
                && Instant::now() < deadline
                && !lease.is_over(boot_clock())
            {
                thread::sleep(IDLE);
            }
            info!(position, "put a snapshot in place of the log");
        })
    }
}
