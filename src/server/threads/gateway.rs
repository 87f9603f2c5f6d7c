//! The gateway's thread, and the stores of its partitions on the threads that the cluster has for those.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::time::Duration;

use crossbeam_utils::sync::{Parker, Unparker};

use crate::cluster::{Host, OwnStore, Promotion, Seat, boot_clock};
use crate::gateway::{OpenedPartition, StoreStart};
use crate::runtime::Next;
use crate::server::driver::{GatewayDriver, PartitionPort, Reply, StoreCommand, StoreDriver};
use crate::server::hub::{Hub, PeerWaker};
use crate::store::{self, Backup, StoreError};

/// How often a thread that waits for a store looks whether that is still there.
const BACKUP_POLL: Duration = Duration::from_millis(100);

struct Unpark(Unparker);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub(super) fn waker(parker: &Parker) -> Waker {
    Arc::new(Unpark(parker.unparker().clone())).into()
}

/// A partition that has been opened, with the waker of its thread.
type Arrival = (OpenedPartition, Unparker, Reply<(StoreStart, Arc<PartitionPort<PeerWaker>>)>);

/// What the partitions' threads have of the broker.
pub(super) struct Partitions {
    hub: Arc<Hub>,
    seat: Seat,
    arrivals: mpsc::Sender<Arrival>,
    gateway: Unparker,
    /// As [`GatewayDriver::openable`].
    openable: AtomicU64,
}

impl Partitions {
    /// With the work of the gateway's thread.
    pub fn new(
        hub: Arc<Hub>,
        seat: Seat,
        driver: GatewayDriver<PeerWaker>,
        parker: Parker,
    ) -> (Arc<Self>, impl FnOnce() + Send) {
        let ((arrivals, arrived), gateway) = (mpsc::channel(), parker.unparker().clone());
        let partitions = Arc::new(Self { hub, seat, arrivals, gateway, openable: 0.into() });
        (partitions.clone(), move || partitions.run_gateway(driver, &arrived, &parker))
    }

    fn run_gateway(&self, mut driver: GatewayDriver<PeerWaker>, arrived: &mpsc::Receiver<Arrival>, parker: &Parker) {
        let (_guard, mut clock) = (super::AbortOnPanic, self.hub.clock);
        while !self.seat.lease.is_over(boot_clock()) {
            for (arrived, store, reply) in arrived.try_iter() {
                reply.send(driver.host(arrived, [self.gateway.clone(), store].map(PeerWaker::Store), &clock));
            }
            let Next::Wait(wait) = driver.pass(&self.hub.channels, &mut clock) else { break };
            self.openable.store(driver.openable(), SeqCst);
            if !wait.is_zero() {
                parker.park_timeout(wait);
            }
        }
        self.openable.store(0, SeqCst);
        driver.abandon();
    }
}

impl Host for Partitions {
    fn can_open(&self, partition: u8) -> bool {
        self.openable.load(SeqCst) >> partition & 1 == 1
    }

    fn run(&self, partition: u8, promotion: Promotion, begin: &dyn Fn(Box<dyn OwnStore>)) -> Result<(), StoreError> {
        let (_guard, mut clock, parker) = (super::AbortOnPanic, self.hub.clock, Parker::new());
        let (epoch, Promotion { standby, writer }) = (promotion.standby.position(), promotion);
        let (mut opened, recovered) = store::take_over(standby, writer, &self.hub.realms, self.hub.now())?;
        let (arrived, (reply, answer)) = (OpenedPartition::new(partition, epoch, &mut opened, recovered), Reply::new());
        let _ = self.arrivals.send((arrived, parker.unparker().clone(), reply));
        self.gateway.unpark();
        let Ok((StoreStart { topology, replica }, port)) = answer.recv() else { return Ok(()) };
        let store = opened.start_partition(replica, topology, self.hub.settings().config.clone());
        port.stats.get_or_init(|| store.stats());
        let (mut driver, is_open) = (StoreDriver::new(store), Arc::new(()));
        begin(Box::new(Running { port: port.clone(), is_open: Arc::downgrade(&is_open) }));
        // All that it was asked has been committed before it is stopped, and a later commit would meet the next fence.
        while let Next::Wait(wait) = driver.pass(&port.channels, &mut clock) {
            super::store::wait(&parker, wait);
        }
        port.channels.drop_store_commands();
        Ok(())
    }
}

struct Running {
    port: Arc<PartitionPort<PeerWaker>>,
    is_open: std::sync::Weak<()>,
}

impl OwnStore for Running {
    fn used_bytes(&self) -> u64 {
        self.port.stats.get().map_or(0, |stats| stats.used_bytes.get())
    }

    fn backup(&self) -> Result<Backup, StoreError> {
        let (reply, answer) = Reply::new();
        self.port.channels.post_to_store(StoreCommand::Backup(reply));
        while self.is_open.strong_count() > 0 {
            match answer.recv_timeout(BACKUP_POLL) {
                Ok(backup) => return backup,
                Err(oneshot::RecvTimeoutError::Timeout) => {}
                Err(oneshot::RecvTimeoutError::Disconnected) => break,
            }
        }
        Err(StoreError::Replaced(std::io::Error::other("it has been closed")))
    }
}
