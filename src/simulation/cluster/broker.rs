//! The shards, the gateway and the stores of one incarnation, in place of `server::threads`.

use std::sync::Arc;

use rand::rngs::SmallRng;

use super::engine::Entries;
use crate::cluster::{Promotion, Roster, Seat, Standing, compact};
use crate::gateway::{OpenedPartition, StoreStart, Surroundings};
use crate::mesh::Wake;
use crate::realm::Realms;
use crate::runtime::Next;
use crate::server::driver::{GatewayDriver, PartitionPort, Peers, Reply, StoreCommand, StoreDriver};
use crate::shard::Settings;
use crate::simulation::client::Client;
use crate::simulation::faults::Faults;
use crate::simulation::host::{Alarm, Channels, Round, ShardThread};
use crate::store::{self, Backup, StoreError};
use crate::time::{Millis, NEVER, Time};

pub(super) struct Broker {
    pub seat: Seat,
    pub shards: Vec<ShardThread>,
    pub channels: Channels,
    /// `None` once it has stopped.
    pub gateway: Option<GatewayDriver<Alarm>>,
    /// The clients whose sockets it has had.
    pub clients: Vec<usize>,
    alarm: Alarm,
    realms: Arc<Realms>,
    settings: Arc<Settings>,
}

impl Broker {
    pub fn start(
        (roster, seat): (&Arc<Roster>, Seat),
        shards: u16,
        settings: &Arc<Settings>,
        now: Time,
        random: &mut SmallRng,
    ) -> Self {
        let (realms, config) = (Arc::new(Realms::of_cluster(seat.key)), &settings.config);
        let Peers { topology, shared_counters: counters, shards, .. } =
            Peers::build(shards, settings, &realms, None, (None, Some(seat.key)), &now, random);
        let alarms = Vec::from_iter(topology.peers().map(|_| Alarm::default()));
        let alarm = alarms[shards.len()].clone();
        let thread = |(index, shard)| {
            let mut thread = ShardThread::new(index, shard, Alarm::clone(&alarms[index]), now);
            thread.join_cluster(roster.clone());
            thread
        };
        let shards = shards.into_iter().enumerate().map(thread).collect();
        let channels = Channels::new(&topology, alarms, config.startup.runtime.mesh_capacity);
        let (me, exchange, waker) = (seat.me, roster.exchange.clone(), alarm.waker());
        let surroundings = Surroundings { me, exchange, waker, realms: realms.clone(), counters };
        let gateway =
            Some(GatewayDriver::new((topology, surroundings), roster.clone(), settings.clone(), Arc::default(), now));
        Self { seat, shards, channels, gateway, clients: Vec::new(), alarm, realms, settings: settings.clone() }
    }

    pub fn lend<'a>(&'a self, now: Time, clients: &'a mut [Client], faults: &'a mut Faults) -> Round<'a> {
        Round { now, peers: self.shards.len() + 1, channels: &self.channels, clients, faults }
    }

    /// Gives a pass to each peer that has something to do, and that `may_run`. Says whether any had.
    pub fn round(
        &mut self,
        (now, standing): (Time, Standing),
        clients: &mut [Client],
        faults: &mut Faults,
        may_run: impl Fn(usize) -> bool,
    ) -> bool {
        let (gateway, mut busy) = (self.shards.len(), false);
        let round = &mut Round { now, peers: gateway + 1, channels: &self.channels, clients, faults };
        for (index, thread) in self.shards.iter_mut().enumerate() {
            if standing == Standing::Sure && may_run(index) && thread.is_due(round) {
                busy = true;
                if !round.faults.holds_up(index + self.seat.me.0 as u8 as usize) {
                    thread.pass(round);
                }
            }
        }
        if let Some(driver) = self.gateway.as_mut().filter(|_| may_run(gateway) && self.alarm.due_at() <= now.steady) {
            busy = true;
            if !round.faults.holds_up(gateway + self.seat.me.0 as u8 as usize) {
                self.alarm.clear();
                match driver.pass(&self.channels, round) {
                    Next::Wait(wait) => self.alarm.set(now, wait),
                    Next::Stop => self.gateway = None,
                }
            }
        }
        busy
    }

    pub fn alarms(&self) -> impl Iterator<Item = Millis> {
        let shards = self.shards.iter().map(|thread| if thread.stopped { NEVER } else { thread.alarm.due_at() });
        shards.chain(self.gateway.iter().map(|_| self.alarm.due_at()))
    }

    pub fn can_open(&self, partition: u8) -> bool {
        self.gateway.as_ref().is_some_and(|it| it.openable() >> partition & 1 == 1)
    }

    /// `alarm` is that of the partition's thread.
    pub fn open(&mut self, partition: u8, promotion: Promotion, alarm: &Alarm, now: Time) -> OwnedStore {
        let (epoch, Promotion { standby, writer }) = (promotion.standby.position(), promotion);
        let (mut opened, recovered) = store::take_over(standby, writer, &self.realms, now).expect("the store opens");
        let arrived = OpenedPartition::new(partition, epoch, &mut opened, recovered);
        let gateway = self.gateway.as_mut().expect("it can open it");
        let (StoreStart { topology, replica }, port) = gateway.host(arrived, [self.alarm.clone(), alarm.clone()], &now);
        self.alarm.wake();
        let store = opened.start_partition(replica, topology, self.settings.config.clone());
        port.stats.get_or_init(|| store.stats());
        OwnedStore { seat: self.seat.clone(), driver: StoreDriver::new(store), port, backup: None }
    }
}

/// The store of a partition that this node owns.
pub(super) struct OwnedStore {
    pub seat: Seat,
    pub driver: StoreDriver,
    port: Arc<PartitionPort<Alarm>>,
    backup: Option<oneshot::Receiver<Result<Backup, StoreError>>>,
}

impl OwnedStore {
    pub fn pass(&mut self, round: &mut Round<'_>, (log, snapshots): &mut (Entries, Entries)) -> Next {
        let next = self.driver.pass(&self.port.channels, round);
        if let Some(Ok(backup)) = self.backup.take().and_then(|answer| answer.try_recv().ok()) {
            let scratch = tempfile::tempfile().expect("a temporary file");
            // The engine may fail it at any point, and the log then stays long.
            let _ = compact((log, snapshots), (self.seat.me, &self.seat.lease), (backup, scratch), |_| {});
        }
        next
    }

    /// Has its next pass put a snapshot in place of the log, with no wait for the standby.
    pub fn shorten_log(&mut self) {
        let (reply, answer) = Reply::new();
        self.port.channels.post_to_store(StoreCommand::Backup(reply));
        self.backup = Some(answer);
    }
}
