//! Why the store could not be opened, read or written.

use std::io;
use std::path::PathBuf;

use bytesize::ByteSize;

use super::format::VERSION;

/// Why the broker cannot start on this folder. A damaged file is not among the reasons: it is moved aside.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error(
        "another broker is using the store in {}\n  stop it, or choose another folder with --set persistence.dir=DIR",
        .0.display()
    )]
    InUse(PathBuf),
    #[error(
        "{} was written by a newer release, and this one reads formats up to {VERSION}\n  \
         run that release, or restore a backup made before the upgrade; the file has not been changed",
        .0.display()
    )]
    Newer(PathBuf),
    #[error(
        "cannot use {} for the store: {cause}\n  \
         the broker's user must be able to read and write it, on a disk with room; \
         or choose another folder with --set persistence.dir=DIR",
        path.display()
    )]
    Unusable { path: PathBuf, cause: StoreError },
}

/// What is wrong after a session has been ended.
#[derive(Debug, thiserror::Error)]
pub(crate) enum EndError {
    #[error(
        "the session has ended, but the store cannot be written ({0}), so a restart would bring it back; \
         free some space in persistence.dir, and the broker will record it"
    )]
    NotSaved(StoreError),
    #[error(
        "the session is deleted for good, but the store still cannot write its checkpoint ({0}) and refuses \
         publishers; free some space in persistence.dir, or forget a session with a larger queue"
    )]
    NoRoomFreed(StoreError),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("{0}")]
    Io(io::Error),
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("the store has a newer format")]
    Newer,
    #[error("this node no longer has the cluster's store: {0}")]
    Replaced(io::Error),
    #[error(
        "the copy needs {} free in persistence.dir, which has {}; free some space, or stop the broker and copy the file",
        ByteSize(*.needed),
        ByteSize(*.free)
    )]
    NoRoomForCopy { needed: u64, free: u64 },
    #[error("{0}")]
    Database(Box<redb::Error>),
}

impl<E: Into<redb::Error>> From<E> for StoreError {
    fn from(error: E) -> Self {
        use io::ErrorKind::{InvalidData, UnexpectedEof};
        match error.into() {
            // redb reports a later version of its own format as corruption.
            redb::Error::Corrupted(why) if why.starts_with("Expected file format version") => Self::Newer,
            redb::Error::Corrupted(why) => Self::Damaged(why),
            redb::Error::Io(error) if matches!(error.kind(), InvalidData | UnexpectedEof) => {
                Self::Damaged(error.to_string())
            }
            redb::Error::Io(error) => Self::Io(error),
            error @ (redb::Error::TableDoesNotExist(_)
            | redb::Error::TableTypeMismatch(_)
            | redb::Error::UpgradeRequired(_)) => Self::Damaged(error.to_string()),
            error => Self::Database(Box::new(error)),
        }
    }
}

pub(super) type Result<T, E = StoreError> = std::result::Result<T, E>;
