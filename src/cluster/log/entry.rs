//! The entries of both streams. Each begins with the version, and with the incarnation that wrote it.

use hyper::body::Bytes;

use crate::cluster::engine::EngineError;
use crate::cluster::records::{FormatError, Incarnation, VERSION, check_version};
use crate::store::StoreError;
use crate::varint::{Put, take_array, take_number};

/// The most of a record or a snapshot in one entry. The engine takes 1 MiB by default.
pub(super) const PART_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entry<'a> {
    /// Of a commit's record. A record whose last part never came is void.
    Part {
        is_last: bool,
        follows_checkpoint: bool,
        bytes: &'a [u8],
    },
    Fence {
        next_chunk: u64,
    },
    /// The store is now the snapshot that begins at this position of their stream.
    Import {
        snapshot: u64,
    },
    /// Compressed bytes of a backup that holds the log up to `position`. None mark its end.
    Snapshot {
        position: u64,
        offset: u64,
        bytes: &'a [u8],
    },
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LogError {
    #[error("the engine does not answer: {0}")]
    Engine(#[from] EngineError),
    #[error("another node has written to the log")]
    Fenced,
    #[error("an entry cannot be read: {0}")]
    Format(#[from] FormatError),
    #[error("the engine has lost the log's entries from {0} on, and no snapshot makes up for them")]
    Gap(u64),
    #[error("this node's copy of the store: {0}")]
    Store(#[from] StoreError),
}

impl<'a> Entry<'a> {
    pub fn encode(self, writer: Incarnation) -> Bytes {
        let mut entry = vec![VERSION];
        entry.extend_from_slice(&writer.0.to_le_bytes());
        match self {
            Self::Part { is_last, follows_checkpoint, bytes } => {
                entry.number(0_u8).number(is_last).number(follows_checkpoint).extend_from_slice(bytes);
            }
            Self::Fence { next_chunk } => _ = entry.number(1_u8).number(next_chunk),
            Self::Import { snapshot } => _ = entry.number(2_u8).number(snapshot),
            Self::Snapshot { position, offset, bytes } => {
                entry.number(3_u8).number(position).number(offset).extend_from_slice(bytes);
            }
        }
        entry.into()
    }

    pub fn decode(mut entry: &'a [u8]) -> Result<(Incarnation, Self), FormatError> {
        check_version(*entry.split_off_first().ok_or(FormatError::Malformed)?)?;
        let rest = &mut entry;
        let mut read = || {
            let writer = Incarnation(u64::from_le_bytes(take_array(rest)?));
            let entry = match take_number::<u8>(rest)? {
                0 => {
                    let [is_last, follows_checkpoint] = take_array(rest)?.map(|flag| flag != 0);
                    Self::Part { is_last, follows_checkpoint, bytes: rest }
                }
                1 => Self::Fence { next_chunk: take_number(rest)? },
                2 => Self::Import { snapshot: take_number(rest)? },
                3 => Self::Snapshot { position: take_number(rest)?, offset: take_number(rest)?, bytes: rest },
                _ => return None,
            };
            Some((writer, entry))
        };
        read().ok_or(FormatError::Malformed)
    }
}
