//! Puts new settings in force in a running broker.

use std::path::PathBuf;
use std::sync::Arc;

use tracing::{error, info, warn};

use super::error::Cause;
use super::logging::Logs;
use super::settings::{prepare, warnings};
use super::systemd;
use super::watch::Watcher;
use crate::config::Startup;
use crate::shard::Settings;

/// What lasts from one reload to the next.
pub(crate) struct Reloader {
    watcher: Watcher,
    file: Option<PathBuf>,
    /// `None` in an embedded broker, where the log and the word to systemd are the program's.
    logs: Option<Arc<Logs>>,
    /// What the broker was started with.
    started: Startup,
    /// The warnings that are in the log, and still hold: of the settings, and of the cluster.
    warnings: [Vec<String>; 2],
}

impl Reloader {
    pub(crate) fn new(watcher: Watcher, file: Option<PathBuf>, logs: Option<Arc<Logs>>, started: Startup) -> Self {
        Self { watcher, file, logs, started, warnings: Default::default() }
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        self.warnings.concat()
    }

    /// Loads the settings, and if they are good has `put_in_force` replace the `current` ones.
    pub(super) fn reload(
        &mut self,
        current: &Settings,
        put_in_force: impl FnOnce(&Arc<Settings>) -> Result<(), Cause>,
    ) -> Result<Vec<&'static str>, String> {
        let loaded = self.watcher.load(|config| prepare(config, Some((current, &self.started))));
        self.apply(loaded, put_in_force)
    }

    /// What a reload would put in force, and the changed keys that need a restart.
    pub(super) fn rehearse(&self, current: &Settings) -> Result<(Settings, Vec<&'static str>), Cause> {
        let settings = prepare(self.watcher.peek()?, Some((current, &self.started)))?;
        let keys = self.started.keys_needing_restart(&settings.config.startup);
        Ok((settings, keys))
    }

    pub(super) fn reload_if_changed(
        &mut self,
        current: &Settings,
        put_in_force: impl FnOnce(&Arc<Settings>) -> Result<(), Cause>,
    ) {
        if let Some(loaded) = self.watcher.poll(|config| prepare(config, Some((current, &self.started)))) {
            let _ = self.apply(loaded, put_in_force);
        }
    }

    pub(super) fn log_new_warnings(&mut self, settings: &Settings, of_cluster: Vec<String>) {
        let (current, known) = ([warnings(settings, self.file.as_deref()), of_cluster], self.warnings());
        for warning in current.iter().flatten().filter(|warning| !known.contains(warning)) {
            warn!("{warning}");
        }
        self.warnings = current;
    }

    fn apply(
        &mut self,
        loaded: Result<Settings, Cause>,
        put_in_force: impl FnOnce(&Arc<Settings>) -> Result<(), Cause>,
    ) -> Result<Vec<&'static str>, String> {
        let owns_process = self.logs.is_some();
        if owns_process {
            systemd::reloading();
        }
        let applied = loaded.map(Arc::new).and_then(|settings| put_in_force(&settings).map(|()| settings));
        let settings = applied.map_err(|cause| {
            if owns_process {
                systemd::ready(&format!("serving with the old settings: {cause:#}"));
            }
            error!(error = format!("{cause:#}"), "not reloaded; the old settings stay");
            cause.to_string()
        })?;
        let keys = self.started.keys_needing_restart(&settings.config.startup);
        if let Some(logs) = &self.logs {
            logs.set_level(settings.config.logging.level);
        }
        info!("reloaded");
        for key in &keys {
            warn!(key, "this change needs a restart");
        }
        self.log_new_warnings(&settings, self.warnings[1].clone());
        if owns_process {
            systemd::ready("serving");
        }
        Ok(keys)
    }
}
