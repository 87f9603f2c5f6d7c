//! Makes a single broker's store of all that a running cluster holds.
//!
//! No moment is common to the partitions' logs, so they are read in three rounds. The first finds the messages that are
//! on their way out of each partition, the second waits until those have arrived, and the third takes the contents.

use std::fs::{self, File};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::engine_client::{EngineClient, read_to_present};
use super::{ClusterError, copy_folder};
use crate::cluster::log::{Follower, LogError};
use crate::cluster::records::View;
use crate::config::Startup;
use crate::store::{self, Beginning, LeaseReader, StoreError};
use crate::time::Time;

/// Longer than the usual lease, so that a node which has died is evicted meanwhile.
const ARRIVAL_PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub(crate) enum BackupError {
    #[error("cannot reach the cluster's engine: {}", .0.to_string().replace("\n  ", "; "))]
    Connect(#[from] ClusterError),
    #[error("the engine no longer has this cluster")]
    NoCluster,
    #[error(
        "cannot copy the partitions: {0}; that needs a majority of the engine's servers, and room in persistence.dir"
    )]
    Read(#[from] LogError),
    #[error("cannot write the copy, which needs room in persistence.dir: {0}")]
    Write(#[from] StoreError),
    #[error(
        "messages from partition {0} wait for a node that does not answer; see `rusquitto ctl nodes`, and try again"
    )]
    Stalled(usize),
}

/// The file has no name. It holds all that was acknowledged before this call, and has not been delivered since.
pub(crate) fn back_up(startup: &Startup, lease_in: LeaseReader, now: impl Fn() -> Time) -> Result<File, BackupError> {
    // A backup can outlast the broker that began it, and the next one uses the same folder.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let engine = EngineClient::connect(&startup.cluster, "backup")?;
    let (view, _) = engine.view().map_err(ClusterError::Join)?.ok_or(BackupError::NoCluster)?;
    let dir = copy_folder(startup).join("backup");
    // A crash may have left it.
    let _ = fs::remove_dir_all(&dir);
    let outcome = join_partitions(&engine, &view, &dir, lease_in, now);
    let _ = fs::remove_dir_all(&dir);
    outcome
}

fn join_partitions(
    engine: &EngineClient,
    view: &View,
    dir: &Path,
    lease_in: LeaseReader,
    now: impl Fn() -> Time,
) -> Result<File, BackupError> {
    let mut followers = engine.copy_partitions(view, dir)?;
    let beginnings = followers.iter_mut().map(|follower| Beginning::of(follower.copy(), lease_in));
    let beginnings = beginnings.collect::<Result<Vec<_>, _>>()?;

    let deadline = Instant::now() + ARRIVAL_PATIENCE;
    for (partition, (follower, beginning)) in followers.iter_mut().zip(&beginnings).enumerate() {
        while !beginning.has_arrived(follower.copy())? {
            let is_last_try = Instant::now() >= deadline;
            thread::sleep(POLL);
            read_to_present(follower)?;
            if is_last_try && !beginning.has_arrived(follower.copy())? {
                return Err(BackupError::Stalled(partition));
            }
        }
    }

    followers.iter_mut().try_for_each(read_to_present)?;
    let parts = followers.iter_mut().map(Follower::copy).zip(beginnings).collect();
    Ok(store::join(parts, &view.key, lease_in, &dir.join("joined"), now())?)
}
