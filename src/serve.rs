//! Runs the broker: loads its settings, starts it, and looks after it until a signal ends it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::task::JoinSet;
use tracing::{info, warn};

use crate::config::{ConfigError, Limits, Source};
use crate::runtime::{self, MemoryCap, TokioThread};
use crate::server::{
    Cause, Hub, POLL_INTERVAL, PidFile, Premises, Reloader, Server, Watchdog, Watcher, become_user, bound_addresses,
    first_port, joined, logging, prepare, systemd, warnings,
};
use crate::shard::Settings;
use crate::{admin, cluster};

/// How often to check for new warnings, such as of a certificate's expiry, and for the end of a burst.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Where [`serve`] finds its settings. The default runs on the built-in ones.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ServeOptions {
    /// A settings file: TOML, unless `mosquitto` is set.
    pub file: Option<PathBuf>,
    /// `KEY=VALUE` texts, which beat the `RUSQUITTO__` environment variables and the file.
    pub overrides: Vec<String>,
    /// Only check the settings and the files that they name.
    pub check: bool,
    /// Read `file` as a mosquitto.conf, and use Mosquitto's defaults.
    pub mosquitto: bool,
    /// With `mosquitto`, the ports to listen on where no listener is named, as Mosquitto's `-p` gives them.
    pub ports: Vec<u16>,
}

/// Why the broker did not start, or did not stop cleanly. Its text gives the cause, and on a second line the remedy.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ServeError(pub(crate) Cause);

/// Runs the broker until the process gets SIGTERM or SIGINT.
pub fn serve(options: ServeOptions) -> Result<(), ServeError> {
    run(options).map_err(ServeError)
}

/// The TOML settings that mean the same as a mosquitto.conf. What is ignored is named in comments.
pub fn translate_mosquitto_conf(file: &Path) -> Result<String, ServeError> {
    let source = Source::new(Some(file.to_owned()), [], &[]).map(|source| as_mosquitto(source, Vec::new()));
    source.and_then(|source| source.to_toml()).map_err(|error| ServeError(error.into()))
}

impl ServeOptions {
    pub(crate) fn source(&self) -> Result<Source, ConfigError> {
        let source = Source::new(self.file.clone(), std::env::vars_os(), &self.overrides)?;
        Ok(if self.mosquitto { as_mosquitto(source, self.ports.clone()) } else { source })
    }
}

fn as_mosquitto(source: Source, ports: Vec<u16>) -> Source {
    let location = std::env::var_os("MOSQUITTO_PERSISTENCE_LOCATION").filter(|location| !location.is_empty());
    source.read_as_mosquitto(ports, location.map(PathBuf::from))
}

fn run(options: ServeOptions) -> Result<(), Cause> {
    runtime::fit_allocator_to_address_space();
    let memory_cap = runtime::memory_cap();
    let source = options.source()?;
    let ServeOptions { file, check, .. } = options;
    let mut watcher = Watcher::new(source.with_memory_cap(memory_cap.map(|cap| cap.bytes)));
    let settings = Arc::new(watcher.load(|config| {
        config.startup.server.user.as_deref().map(become_user).transpose()?;
        prepare(config, None)
    })?);
    let (started, level) = (settings.config.startup.clone(), settings.config.logging.level);
    if check {
        runtime::plan(started.runtime.cores, started.runtime.placement)?;
        started.cluster.is_on().then(|| cluster::check_files(&started.cluster)).transpose()?;
        let _logs = logging::start_without_files(&started.logging, level)?;
        for warning in warnings(&settings, file.as_deref()) {
            warn!("{warning}");
        }
        return Ok(());
    }
    let logs = Arc::new(logging::start(&started.logging, level)?);
    if let Some(cap) = memory_cap {
        log_lowered_budgets(cap, &settings.config.limits);
    }
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let reloader = Reloader::new(watcher, file, Some(logs.clone()), started);
    let mut running = Running::start(settings, reloader)?;
    let _pid_file = running.hub().settings().config.startup.server.pid_file.as_deref().and_then(PidFile::write);
    running.announce();
    systemd::ready("serving");
    thread::scope(|scope| {
        let ((sender, received), listening) = (mpsc::channel(), signals.handle());
        scope.spawn(move || signals.forever().try_for_each(|signal| sender.send(signal)));
        let supervised = supervise(&mut running, &received);
        systemd::stopping();
        let stopped = running.stop();
        listening.close();
        supervised.and(stopped)
    })
}

/// A broker with its HTTP API, and nothing that belongs to the process. The fields are in the order of stopping.
pub(crate) struct Running {
    api: JoinSet<()>,
    api_listeners: Option<admin::Listeners>,
    server: Server,
    tokio: TokioThread,
    /// Where the API is bound.
    pub http: Vec<SocketAddr>,
}

impl Running {
    pub fn start(settings: Arc<Settings>, reloader: Reloader) -> Result<Self, Cause> {
        let tokio = TokioThread::start("http")?;
        let server = Server::start(Premises::new(settings, reloader)?, tokio.handle())?;
        let (hub, settings) = (server.hub().clone(), server.hub().settings());
        let listeners = admin::Listeners::bind(&settings.config.startup.http, first_port(&settings.listeners))?;
        let http = listeners.addresses();
        let api = admin::serve(hub, &listeners, tokio.handle())?;
        Ok(Self { api, api_listeners: server.hub().cluster.is_some().then_some(listeners), server, tokio, http })
    }

    /// To be called every [`POLL_INTERVAL`]. Says whether there is a new hub.
    pub fn follow_role(&mut self) -> Result<bool, Cause> {
        let has_changed = self.server.follow_role()?;
        if let Some(listeners) = self.api_listeners.as_ref().filter(|_| has_changed) {
            self.api = admin::serve(self.hub().clone(), listeners, self.tokio.handle())?;
        }
        Ok(has_changed)
    }

    pub fn hub(&self) -> &Arc<Hub> {
        self.server.hub()
    }

    /// Logs the warnings about the settings, and where it listens.
    pub fn announce(&self) {
        let (hub, settings) = (self.hub(), self.hub().settings());
        let bound = |kind| joined(&bound_addresses(&settings.listeners, kind));
        let web = |tls| joined(&self.http).filter(|_| tls == settings.config.startup.http.tls);
        hub.warn_of_settings();
        info!(
            mqtt = bound("mqtt"),
            ws = bound("ws"),
            mqtts = bound("mqtts"),
            wss = bound("wss"),
            unix = bound("unix"),
            http = web(false),
            https = web(true),
            node = hub.cluster.as_ref().map(|roster| roster.name()),
            shards = hub.shards(),
            io = %hub.backend,
            "listening"
        );
    }

    pub fn stop(mut self) -> Result<(), Cause> {
        info!("stopping");
        drop((self.api, self.api_listeners));
        let stopped = self.server.stop();
        // Only now, since bridges and webhooks carry the wills.
        drop(self.tokio);
        stopped.map_err(Cause::LastCommit)
    }
}

/// Names the budgets that are in force at a default below the usual one.
fn log_lowered_budgets(cap: MemoryCap, limits: &Limits) {
    let (usual, fitted) = (Limits::default(), Limits::defaults_within(cap.bytes));
    let mebibytes = |bytes: u64| format!("{} MiB", bytes >> 20);
    let lowered = |budget: fn(&Limits) -> Option<u64>| {
        budget(limits).filter(|&bytes| Some(bytes) == budget(&fitted) && Some(bytes) != budget(&usual)).map(mebibytes)
    };
    let max_queued_bytes = lowered(|it| it.max_queued_bytes);
    let max_retained_bytes = lowered(|it| it.max_retained_bytes);
    let max_incoming_bytes = lowered(|it| it.max_incoming_bytes);
    if max_queued_bytes.is_some() || max_retained_bytes.is_some() || max_incoming_bytes.is_some() {
        info!(
            cap = mebibytes(cap.bytes),
            source = %cap.source,
            max_queued_bytes,
            max_retained_bytes,
            max_incoming_bytes,
            "lowered the default budgets to fit the memory cap"
        );
    }
}

/// Returns when a signal asks for the end.
fn supervise(running: &mut Running, signals: &mpsc::Receiver<i32>) -> Result<(), Cause> {
    let (mut upkeep, mut bursts) = (Upkeep::new(), Bursts::default());
    let mut watchdog = systemd::watchdog_timeout().map(Watchdog::new);
    loop {
        let signal = signals.recv_timeout(POLL_INTERVAL);
        if running.follow_role()? {
            (watchdog, bursts) = (systemd::watchdog_timeout().map(Watchdog::new), Bursts::default());
        }
        let hub = running.hub();
        match signal {
            Ok(SIGHUP) => drop(hub.reload()),
            Ok(_) => return Ok(()),
            Err(_) => hub.reload_if_changed(),
        }
        if watchdog.as_mut().is_some_and(|watchdog| watchdog.poll(&hub.channels, hub.now().steady)) {
            systemd::alive();
        }
        if upkeep.run(hub) && bursts.is_over(hub) {
            runtime::release_memory();
        }
    }
}

/// What a broker needs done every [`POLL_INTERVAL`].
pub(crate) struct Upkeep {
    next_check: Instant,
}

impl Upkeep {
    pub fn new() -> Self {
        Self { next_check: Instant::now() + CHECK_INTERVAL }
    }

    /// Says whether another [`CHECK_INTERVAL`] has passed.
    pub fn run(&mut self, hub: &Hub) -> bool {
        hub.show_host_gauges();
        hub.update_status();
        for realm in hub.realms.take_expired(hub.now().wall) {
            info!(realm = &*realm.name, "realm expired");
            hub.end_realm(&realm);
        }
        let is_due = Instant::now() >= self.next_check;
        if is_due {
            *self = Self::new();
            hub.warn_of_settings();
        }
        is_due
    }
}

/// Notices when traffic has fallen well below its peak, which is when free memory is worth returning.
#[derive(Default)]
struct Bursts {
    bytes: u64,
    sessions: u64,
    /// The most traffic in one interval. It decays over a few calm ones, so that memory is returned again after the
    /// shards have dropped their spare buffers.
    peak: u64,
}

impl Bursts {
    const SMALLEST: u64 = 256 << 10;
    /// What a session that has come or gone counts for.
    const SESSION_BYTES: u64 = 1024;

    fn is_over(&mut self, hub: &Hub) -> bool {
        let bytes = hub.shared_counters.total(|it| &it.bytes_received) + hub.shared_counters.total(|it| &it.bytes_sent);
        let sessions = hub.shared_counters.total(|it| &it.sessions);
        let traffic = bytes - self.bytes + sessions.abs_diff(self.sessions) * Self::SESSION_BYTES;
        let is_over = self.peak >= Self::SMALLEST && traffic < self.peak / 8;
        *self = Self { bytes, sessions, peak: if is_over { self.peak / 4 } else { self.peak.max(traffic) } };
        is_over
    }
}
