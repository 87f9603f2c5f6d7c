//! The keys at a `jwks_url`: fetched at the start, at intervals, and when a token names one that is not known.

use std::mem;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::timeout;
use tracing::{info, warn};

use super::jwks::{MAX_KEYS, parse_jwks};
use super::key::Key;
use crate::config::{self, ConfigError, HttpUrl};
use crate::limit::{Bucket, Rate};
use crate::outbound::{HttpTarget, load_https, read_body};
use crate::time::Millis;
use crate::transport::ClientTls;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SET_BYTES: usize = 1 << 20;
/// Of the fetches that tokens with unknown keys may cause.
const DEMAND_RATE: Rate = Rate { tokens: 1, period: 10_000, burst: 3 };
/// After a failure. The pause doubles from the first to the last.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(30);

/// It outlives a reload that leaves the URL as it is.
pub(in crate::auth) struct KeySource {
    url: HttpUrl,
    created: Instant,
    state: Mutex<State>,
    /// The digests of the keys, where a shard can read them without a lock. One stays in its place for as long as it
    /// is in the set, and 0 is a free place.
    digests: [AtomicU64; MAX_KEYS],
    has_fetched: AtomicBool,
    wake: Arc<Notify>,
}

#[derive(Default)]
struct State {
    /// `None` until the settings that made it are in force.
    schedule: Option<Schedule>,
    keys: Arc<[Key]>,
    is_fetching: bool,
    /// Why the last fetch failed.
    failure: Option<String>,
    waiting: Vec<Box<dyn FnOnce() + Send>>,
    demand: Bucket,
}

/// What a reload may change without losing the keys.
#[derive(Clone)]
pub(super) struct Schedule {
    tls: Option<ClientTls>,
    refresh: Duration,
}

impl Schedule {
    pub(super) fn load(url: &HttpUrl, settings: &config::Jwt) -> Result<Self, ConfigError> {
        let tls = load_https("jwks_url", url, [&settings.ca_file, &None, &None])?;
        Ok(Self { tls, refresh: settings.jwks_refresh })
    }
}

impl KeySource {
    pub(super) fn new(url: &HttpUrl, previous: Option<&Arc<Self>>) -> Arc<Self> {
        previous.filter(|previous| previous.url == *url).cloned().unwrap_or_else(|| {
            Arc::new(Self {
                url: url.clone(),
                created: Instant::now(),
                state: Mutex::default(),
                digests: [const { AtomicU64::new(0) }; MAX_KEYS],
                has_fetched: AtomicBool::new(false),
                wake: Arc::default(),
            })
        })
    }

    pub(super) fn url(&self) -> &HttpUrl {
        &self.url
    }

    pub(super) fn keys(&self) -> Arc<[Key]> {
        self.state().keys.clone()
    }

    /// Whether a key still counts. Before the first fetch, nothing says that one from earlier settings is withdrawn.
    pub(super) fn keeps(&self, digest: u64) -> bool {
        !self.has_fetched.load(SeqCst) || self.digests.iter().any(|place| place.load(SeqCst) == digest)
    }

    /// Whether the keys are those that the issuer gave when it was last asked.
    pub(in crate::auth) fn is_current(&self) -> bool {
        self.has_fetched.load(SeqCst) && self.state().failure.is_none()
    }

    /// Keeps the keys up to date from now on. `withdrawn` is called whenever some may have gone.
    pub(super) fn follow(self: &Arc<Self>, schedule: Schedule, tokio: &Handle, withdrawn: impl Fn() + Send + 'static) {
        let mut state = self.state();
        match state.schedule.replace(schedule.clone()) {
            Some(earlier) if earlier.refresh == schedule.refresh => {}
            Some(_) => self.wake.notify_one(),
            None => {
                state.is_fetching = true;
                tokio.spawn(Self::run(Arc::downgrade(self), self.wake.clone(), withdrawn));
            }
        }
    }

    /// For the operator, whose requests are not rationed.
    pub(super) fn fetch_now(&self) {
        self.wake.notify_one();
    }

    /// Calls `then` after the fetch that is under way, or after a new one, or at once if there have been too many.
    pub(in crate::auth) fn after_fetch(&self, then: impl FnOnce() + Send + 'static) {
        let mut state = self.state();
        if !state.is_fetching {
            if state.schedule.is_none() || !allow_fetch(&mut state.demand, self.created.elapsed().as_millis() as Millis)
            {
                drop(state);
                return then();
            }
            state.is_fetching = true;
            self.wake.notify_one();
        }
        state.waiting.push(Box::new(then));
    }

    async fn run(source: Weak<Self>, wake: Arc<Notify>, withdrawn: impl Fn()) {
        let mut retry = FIRST_RETRY;
        while let Some(source) = source.upgrade() {
            let Some(schedule @ Schedule { refresh, .. }) = source.begin_fetch() else { return };
            let fetched = source.fetch(&schedule).await;
            let pause;
            (pause, retry) =
                if fetched.is_ok() { (refresh, FIRST_RETRY) } else { (retry.min(refresh), LAST_RETRY.min(retry * 2)) };
            if source.end_fetch(fetched) {
                withdrawn();
            }
            drop(source);
            let _ = timeout(pause, wake.notified()).await;
        }
    }

    fn begin_fetch(&self) -> Option<Schedule> {
        let mut state = self.state();
        state.is_fetching = true;
        state.schedule.clone()
    }

    /// Asks the issuer, and changes nothing here.
    pub(super) async fn fetch(&self, schedule: &Schedule) -> Result<Vec<Key>, String> {
        let late = |_| Err(format!("the server did not answer in {TIMEOUT:?}"));
        timeout(TIMEOUT, self.request(schedule.tls.as_ref())).await.unwrap_or_else(late)
    }

    async fn request(&self, tls: Option<&ClientTls>) -> Result<Vec<Key>, String> {
        let headers = [("accept".into(), "application/jwk-set+json, application/json".into())];
        let response = HttpTarget { url: &self.url, tls, headers: &headers }.get().await?;
        if response.status() != 200 {
            return Err(format!("the server answered {}", response.status()));
        }
        parse_jwks(&read_body(response, MAX_SET_BYTES).await?).map_err(|why| format!("the reply is no key set: {why}"))
    }

    /// Says whether a key may have been withdrawn.
    fn end_fetch(&self, fetched: Result<Vec<Key>, String>) -> bool {
        let (mut state, url, mut withdrawn) = (self.state(), &self.url, false);
        match fetched {
            Ok(keys) => {
                let (added, removed) = self.show_digests(&keys);
                withdrawn = !self.has_fetched.swap(true, SeqCst) || removed > 0;
                if state.failure.take().is_some() || added + removed > 0 {
                    info!(%url, keys = keys.len(), added, removed, "fetched the keys for tokens");
                }
                state.keys = keys.into();
            }
            Err(error) if state.failure.as_ref() == Some(&error) => {}
            Err(error) => {
                warn!(%url, error, kept = state.keys.len(), "cannot fetch the keys for tokens");
                state.failure = Some(error);
            }
        }
        state.is_fetching = false;
        let waiting = mem::take(&mut state.waiting);
        drop(state);
        for then in waiting {
            then();
        }
        withdrawn
    }

    /// Returns how many have come, and how many have gone.
    fn show_digests(&self, keys: &[Key]) -> (usize, usize) {
        let (mut added, mut removed) = (0, 0);
        for place in &self.digests {
            if !keys.iter().any(|key| key.digest == place.load(SeqCst)) {
                removed += usize::from(place.swap(0, SeqCst) != 0);
            }
        }
        let place_of = |digest| self.digests.iter().find(|place| place.load(SeqCst) == digest);
        for key in keys {
            if let (None, Some(free)) = (place_of(key.digest), place_of(0)) {
                free.store(key.digest, SeqCst);
                added += 1;
            }
        }
        (added, removed)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends its task.
impl Drop for KeySource {
    fn drop(&mut self) {
        self.wake.notify_one();
    }
}

fn allow_fetch(demand: &mut Bucket, now: Millis) -> bool {
    let is_allowed = demand.wait(DEMAND_RATE, 1, now) == 0;
    if is_allowed {
        demand.spend(DEMAND_RATE, 1);
    }
    is_allowed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_keys_cause_three_fetches_at_once_and_then_one_in_ten_seconds() {
        let mut demand = Bucket::default();

        let fetches = (0..35).filter(|&second| allow_fetch(&mut demand, second * 1000));

        assert_eq!(Vec::from_iter(fetches), [0, 1, 2, 10, 20, 30]);
    }
}
