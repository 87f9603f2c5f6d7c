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
    Part { is_last: bool, follows_checkpoint: bool, bytes: &'a [u8] },
    /// `attempt` counts its writer's tries to take this log over. An append knows its own entry by the bytes, and must
    /// not take the same writer's earlier fence for it.
    Fence { attempt: u64, next_chunk: u64 },
    /// The store is now the snapshot that begins at this position of their stream.
    Import { snapshot: u64 },
    /// Compressed bytes of a backup that holds the log up to `position`. None mark its end.
    Snapshot { position: u64, offset: u64, bytes: &'a [u8] },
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
            Self::Fence { attempt, next_chunk } => _ = entry.number(1_u8).number(attempt).number(next_chunk),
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
                1 => Self::Fence { attempt: take_number(rest)?, next_chunk: take_number(rest)? },
                2 => Self::Import { snapshot: take_number(rest)? },
                3 => Self::Snapshot { position: take_number(rest)?, offset: take_number(rest)?, bytes: rest },
                _ => return None,
            };
            Some((writer, entry))
        };
        read().ok_or(FormatError::Malformed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These bytes are those of version 1, which running clusters hold. They never change.
    #[test]
    fn entries_keep_their_format() {
        let (writer, head) = (Incarnation(0x0102), [1, 2, 1, 0, 0, 0, 0, 0, 0]);
        for (entry, rest) in [
            (Entry::Part { is_last: true, follows_checkpoint: false, bytes: &[7, 8] }, &[0, 1, 0, 7, 8][..]),
            (Entry::Fence { attempt: 5, next_chunk: 300 }, &[1, 5, 0xAC, 2]),
            (Entry::Import { snapshot: 5 }, &[2, 5]),
            (Entry::Snapshot { position: 5, offset: 6, bytes: &[7, 8] }, &[3, 5, 6, 7, 8]),
        ] {
            let bytes = [&head, rest].concat();
            assert_eq!((&entry.encode(writer)[..], Entry::decode(&bytes).unwrap()), (&bytes[..], (writer, entry)));
        }
    }

    /// An entry names only the cluster's version, and holds a record in the store's format.
    #[test]
    fn a_new_format_of_the_store_needs_a_new_version_of_the_cluster() {
        assert_eq!((VERSION, crate::store::FORMAT_VERSION), (1, 2));
    }

    #[test]
    fn an_entry_of_a_later_release_is_refused_with_the_remedy() {
        let error = LogError::from(Entry::decode(&[2]).unwrap_err()).to_string();

        assert!(error.contains("version 2 of the cluster's formats") && error.contains("upgrade this node"), "{error}");
    }
}
