//! What lasts for as long as the process serves. A node of a cluster starts a new broker on it for each incarnation.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tracing::warn;

use super::clock::SystemClock;
use super::error::Cause;
use super::listeners::OpenListeners;
use super::reload::Reloader;
use crate::config::Startup;
use crate::runtime::{self, Backend};
use crate::shard::Settings;

pub(crate) struct Premises {
    /// What the process was started with, whatever a reload says.
    pub started: Startup,
    pub(super) cpus: Vec<Option<usize>>,
    pub(super) backend: Backend,
    pub(super) clock: SystemClock,
    /// Shards have their own copy, and never take these locks.
    pub(super) settings: Mutex<Arc<Settings>>,
    pub(super) reloader: Mutex<Reloader>,
    pub(super) listeners: Mutex<OpenListeners>,
}

impl Premises {
    pub fn new(settings: Arc<Settings>, reloader: Reloader) -> Result<Self, Cause> {
        let (started, clock) = (settings.config.startup.clone(), SystemClock::start());
        runtime::raise_open_file_limit();
        let cpus = runtime::plan(started.runtime.cores, started.runtime.placement)?;
        let (backend, fallback) = Backend::choose(started.runtime.io, cpus.len())?;
        if let Some(notice) = fallback {
            warn!("{notice}");
        }
        let listeners = Mutex::new(OpenListeners::new(&started, cpus.len()));
        Ok(Self { started, cpus, backend, clock, settings: settings.into(), reloader: reloader.into(), listeners })
    }

    pub fn settings(&self) -> Arc<Settings> {
        lock(&self.settings).clone()
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
