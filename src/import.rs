//! Fills the store of a broker that is not running, from a mosquitto.db or a backup.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::thread;

use crate::cluster::Importer;
use crate::config::Startup;
use crate::serve::ServeOptions;
use crate::server::driver::Clock;
use crate::server::{Cause, SystemClock, become_user, prepare};
use crate::shard::Settings;
use crate::store::{self, Imported, OpenError, StoreError};
use crate::time::Time;

/// Why an import did not finish. Its text gives the cause, and on a second line the remedy.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ImportError(Cause);

/// Loads `file` into the empty store or cluster that a broker with these settings would use. The file is only read.
pub fn import(file: &Path, settings: &ServeOptions) -> Result<Imported, ImportError> {
    run(file, settings).map_err(ImportError)
}

fn run(file: &Path, options: &ServeOptions) -> Result<Imported, Cause> {
    let config = options.source()?.load()?;
    // The broker has to be able to write what this makes.
    config.startup.server.user.as_deref().map(become_user).transpose()?;
    let (settings, now) = (prepare(config, None)?, SystemClock::start().now());
    if !settings.config.startup.cluster.is_on() {
        return Ok(store::import(file, &settings, now)?);
    }
    // On a thread of its own, because Tokio panics if the caller's thread already runs a runtime.
    let outcome = thread::scope(|scope| scope.spawn(|| import_into_cluster(file, &settings, now)).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// It makes a store in a folder of its own first, and so reads and checks the file just as for a single broker.
fn import_into_cluster(file: &Path, settings: &Settings, now: Time) -> Result<Imported, Cause> {
    let Startup { cluster, persistence, .. } = &settings.config.startup;
    let unusable = |cause| OpenError::Unusable { path: persistence.dir.clone(), cause: StoreError::Io(cause) };
    let importer = Importer::connect(cluster)?;
    let make_folder = DirBuilder::new().recursive(true).mode(0o700).create(&persistence.dir);
    let scratch = make_folder.and_then(|()| tempfile::tempdir_in(&persistence.dir)).map_err(unusable)?;
    let imported = store::import_into(scratch.path(), file, settings, now)?;
    importer.import(scratch.path(), now)?;
    Ok(Imported { dir: PathBuf::new(), cluster: Some(cluster.name.clone()), ..imported })
}
