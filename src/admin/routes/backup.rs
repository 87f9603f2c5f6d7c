//! `GET /api/backup`.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use axum::body::Body;
use futures_util::stream;
use hyper::StatusCode;
use hyper::header::{self, HeaderValue};
use tokio::task::spawn_blocking;

use super::api::Api;
use crate::admin::http::reply::{self, Answer, Refusal};
use crate::cluster::back_up;
use crate::gateway::lease_in_row;
use crate::server::StoreCommand;
use crate::store::Backup;

const CHUNK_BYTES: usize = 256 << 10;

impl Api {
    /// The copy is made in full before it is sent, because the store cannot reuse space for as long as it is read.
    pub(super) async fn backup(&self) -> Answer {
        let Ok(lock) = self.backup_lock.clone().try_lock_owned() else {
            return Err(conflict("another backup is under way; try again when it is done"));
        };
        let snapshot = if self.hub.cluster.is_some() { None } else { Some(self.snapshot().await?) };
        let hub = self.hub.clone();
        let write = move || match snapshot {
            Some(snapshot) => write_copy(snapshot, &hub.started().persistence.dir).map_err(|error| {
                Refusal::unavailable(format!("cannot write the copy, which needs room in persistence.dir: {error}"))
            }),
            None => back_up(hub.started(), lease_in_row, || hub.now()).map_err(Refusal::unavailable),
        };
        // The lock goes with the work, which runs on even if the request is cancelled.
        let (file, lock) = spawn_blocking(move || (write(), lock)).await.map_err(Refusal::unavailable)?;
        let file = file?;
        let length = file.metadata().map_err(Refusal::unavailable)?.len();
        tracing::info!(bytes = length, "made a backup");

        let chunks = stream::try_unfold((file, lock), async |(file, lock)| {
            let (chunk, file) = spawn_blocking(move || read_chunk(file)).await??;
            io::Result::Ok((!chunk.is_empty()).then_some((chunk, (file, lock))))
        });
        let mut reply = reply::content("application/octet-stream", Body::from_stream(chunks));
        // With the length stated, a download that is cut short cannot pass for a whole one.
        reply.headers_mut().insert(header::CONTENT_LENGTH, length.into());
        let file_name = HeaderValue::from_static("attachment; filename=\"store.redb\"");
        reply.headers_mut().insert(header::CONTENT_DISPOSITION, file_name);
        Ok(reply)
    }

    async fn snapshot(&self) -> Answer<Backup> {
        let snapshot = self.peers.ask_store(StoreCommand::Backup).await?;
        let snapshot =
            snapshot.ok_or_else(|| conflict("there is no store to copy, because persistence.enabled is off"))?;
        snapshot.map_err(|error| Refusal::unavailable(format!("cannot copy the store: {error}")))
    }
}

fn conflict(message: &str) -> Refusal {
    Refusal::new(StatusCode::CONFLICT, message)
}

fn read_chunk(file: File) -> io::Result<(Vec<u8>, File)> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    (&file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
    Ok((chunk, file))
}

/// The file has no name, so nothing is left behind. It is not in `/tmp`, which is often memory.
fn write_copy(snapshot: Backup, dir: &Path) -> io::Result<File> {
    let mut file = tempfile::tempfile_in(dir)?;
    snapshot.write_to(file.try_clone()?).map_err(io::Error::other)?;
    file.rewind()?;
    Ok(file)
}
