//! One append, repeated until it is known whether it is in the stream.

use super::entry::{Entry, LogError};
use crate::cluster::engine::{EngineError, Stream};
use crate::cluster::lease::Lease;
use crate::cluster::records::Incarnation;

/// Who appends, and for how long it may try.
#[derive(Clone, Copy)]
pub(crate) struct Author<'a> {
    pub incarnation: Incarnation,
    pub lease: &'a Lease,
}

/// Returns the entry's position, which is the one behind `after`. It gives up when the lease is over, or has lasted
/// once more.
pub(super) fn append(
    stream: &mut impl Stream,
    author: Author<'_>,
    after: u64,
    entry: Entry<'_>,
) -> Result<u64, LogError> {
    let (entry, began) = (entry.encode(author.incarnation), stream.now());
    let mut failure = EngineError("the node is no longer a member".into());
    while !author.lease.is_over(stream.now()) && stream.now() < began + author.lease.lasts() {
        // After a mismatch, what is there may be an earlier try that seemed to fail.
        let found = match stream.append(after, entry.clone()) {
            Ok(true) => return Ok(after + 1),
            Ok(false) => stream.read_from_leader(after + 1),
            Err(error) => Err(error),
        };
        match found {
            Ok(Some(found)) if found.number == after + 1 && found.bytes == entry => return Ok(after + 1),
            Ok(Some(_)) => return Err(LogError::Fenced),
            Ok(None) => failure = EngineError(format!("the stream does not end at {after}, and has nothing later")),
            Err(error) => failure = error,
        }
        stream.pause();
    }
    Err(failure.into())
}
