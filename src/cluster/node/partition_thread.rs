//! The thread of one partition. It follows the log as the standby, and runs the store as the owner.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use crate::cluster::duties::{Holding, Seat};
use crate::cluster::engine::Stream;
use crate::cluster::lease::boot_clock;
use crate::cluster::log::{LogError, Promotion, compact};
use crate::cluster::nats::NatsStream;
use crate::cluster::partition::{GATHER, LocalPartition, NextStep};
use crate::cluster::records::Incarnation;
use crate::cluster::roster::Roster;
use crate::store::{Backup, StoreError, Volume};

/// After a step that has failed.
pub(crate) const RETRY: Duration = Duration::from_millis(250);
/// An engine that is away for less is only choosing a leader.
const QUIET_FAILURE: Duration = Duration::from_secs(10);
/// The log is cut short once it is this much longer than twice the store.
const SLACK_BYTES: u64 = 16 << 20;
const SIZE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const STANDBY_PATIENCE: Duration = Duration::from_secs(10);

/// The broker of one incarnation.
pub(crate) trait Host: Send + Sync {
    fn can_open(&self, partition: u8) -> bool;
    /// Runs the store until the partition has been released, or the broker has stopped. `begin` is told once it runs.
    fn run(&self, partition: u8, promotion: Promotion, begin: &dyn Fn(Box<dyn OwnStore>)) -> Result<(), StoreError>;
}

/// The running store.
pub(crate) trait OwnStore: Send {
    fn used_bytes(&self) -> u64;
    fn backup(&self) -> Result<Backup, StoreError>;
}

/// What the partition threads of one node share.
pub(super) struct Shared {
    pub roster: Arc<Roster>,
    pub host: Mutex<Option<(Incarnation, Arc<dyn Host>)>>,
    pub is_stopping: Arc<AtomicBool>,
}

pub(super) struct PartitionThread {
    pub shared: Arc<Shared>,
    pub partition: u8,
    pub dir: PathBuf,
    pub volume: Arc<dyn Volume>,
    pub check_every_page: bool,
}

type Streams = (NatsStream, NatsStream);

impl PartitionThread {
    pub fn run(self, streams: &Streams) {
        let (roster, mut worked_at) = (self.shared.roster.clone(), Instant::now());
        let copy = (self.volume.clone(), self.check_every_page);
        let mut local = LocalPartition::new(roster.clone(), self.partition, streams.clone(), copy);
        while !self.shared.is_stopping.load(SeqCst) {
            let seen = roster.revision();
            let outcome = local.step(|seat| self.host_for(seat)).and_then(|turn| match turn {
                NextStep::Wait(time) => Ok(time),
                NextStep::Own(host, promotion, seat) => {
                    let outcome = self.own(&*host, *promotion, &seat, streams.clone());
                    local.note_closed(&seat, outcome).map(|()| Duration::ZERO)
                }
            });
            if outcome.is_ok() {
                worked_at = Instant::now();
            }
            let is_lasting =
                |error: &&LogError| !matches!(error, LogError::Engine(_)) || worked_at.elapsed() > QUIET_FAILURE;
            roster.set_copy_trouble(self.partition, outcome.as_ref().err().filter(is_lasting).map(LogError::to_string));
            roster.await_change(seen, outcome.unwrap_or(RETRY));
        }
    }

    fn host_for(&self, seat: &Seat) -> Option<Arc<dyn Host>> {
        let (its, host) = self.shared.host.lock().unwrap_or_else(PoisonError::into_inner).clone()?;
        (its == seat.me && host.can_open(self.partition)).then_some(host)
    }

    /// Returns when the store is closed.
    fn own(&self, host: &dyn Host, promotion: Promotion, seat: &Seat, streams: Streams) -> Result<(), StoreError> {
        self.shared.roster.set_copy_trouble(self.partition, None);
        thread::scope(|scope| {
            let (begin, begun) = mpsc::channel();
            let compactor = thread::Builder::new().name(format!("compactor-{}", self.partition));
            compactor
                .spawn_scoped(scope, move || self.keep_log_short(&begun, seat, streams))
                .map_err(StoreError::Io)?;
            let outcome = host.run(self.partition, promotion, &|store| _ = begin.send(store));
            // The next owner need not wait for the compactor.
            self.shared.roster.set_holding(self.partition, Holding::Nothing);
            outcome
        })
    }

    fn keep_log_short(&self, begun: &mpsc::Receiver<Box<dyn OwnStore>>, seat: &Seat, mut streams: Streams) {
        let (Ok(store), mut pause) = (begun.recv(), SIZE_CHECK_INTERVAL) else { return };
        let is_over = || {
            seat.lease.is_over(boot_clock()) || begun.try_recv().is_err_and(|it| it == mpsc::TryRecvError::Disconnected)
        };
        while let Err(RecvTimeoutError::Timeout) = begun.recv_timeout(pause) {
            pause = SIZE_CHECK_INTERVAL;
            if streams.0.extent().is_ok_and(|(_, bytes)| bytes > 2 * store.used_bytes() + SLACK_BYTES)
                && let Err(error) = self.shorten_log(&*store, seat, &mut streams, is_over)
                && !is_over()
            {
                warn!(partition = self.partition, %error, "cannot put a snapshot in place of the log, which grows until that works");
                pause = QUIET_FAILURE;
            }
        }
    }

    fn shorten_log(
        &self,
        store: &dyn OwnStore,
        seat: &Seat,
        (log, snapshots): &mut Streams,
        is_over: impl Fn() -> bool,
    ) -> Result<(), LogError> {
        let scratch = tempfile::tempfile_in(&self.dir).map_err(StoreError::Io)?;
        compact((log, snapshots), (seat.me, &seat.lease), (store.backup()?, scratch), |position| {
            let deadline = Instant::now() + STANDBY_PATIENCE;
            while !self.shared.roster.has_standby_passed(self.partition, position)
                && Instant::now() < deadline
                && !is_over()
            {
                thread::sleep(GATHER);
            }
            info!(partition = self.partition, position, "put a snapshot in place of the log");
        })
    }
}
