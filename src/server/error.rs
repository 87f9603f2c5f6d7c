//! Why the broker did not start, or did not stop cleanly.

use std::io;

use crate::cluster::ClusterError;
use crate::config::ConfigError;
use crate::history::HistoryError;
use crate::runtime::{ListenError, PlanError, Unavailable};
use crate::store::{ImportError, OpenError, StoreError};
use crate::transport::TlsFileError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Settings(#[from] ConfigError),
    #[error(transparent)]
    Tls(#[from] TlsFileError),
    #[error(transparent)]
    Cpus(#[from] PlanError),
    #[error(transparent)]
    Backend(#[from] Unavailable),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Store(#[from] OpenError),
    #[error(transparent)]
    Import(#[from] ImportError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error("cannot start a thread: {0}\n  raise this user's limits on threads and open files, or lower runtime.cores")]
    Thread(#[from] io::Error),
    #[error("the store's last commit failed: {0}\n  check the disk; the next start goes on from the commit before")]
    LastCommit(StoreError),
}
