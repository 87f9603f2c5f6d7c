//! The calls to the service: few at once, over connections that are kept, and one for all who ask the same.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hyper::body::Bytes;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout_at;
use tracing::{info, warn};

use super::cache::Cache;
use super::wire::{Question, Reply, keys_of, read_reply};
use crate::auth::fingerprint::Fingerprint;
use crate::auth::identity::Denial;
use crate::config::{self, ConfigError, HttpUrl};
use crate::outbound::{HttpConnection, HttpTarget, load_https, read_body};
use crate::transport::ClientTls;

const MAX_REPLY_BYTES: usize = 64 << 10;
/// The longest that a login waits for its turn at a service that keeps answering others.
const MAX_WAIT: Duration = Duration::from_secs(60);

pub(in crate::auth) struct LoginService {
    settings: config::LoginService,
    url: HttpUrl,
    tls: Option<ClientTls>,
    /// It outlives a reload that leaves the settings as they are.
    shared: Arc<Shared>,
}

struct Shared {
    turns: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    cache: Cache,
    calls: BTreeMap<Fingerprint, Call>,
    /// The most recently used is last.
    idle: Vec<HttpConnection>,
    last_verdict: Option<Instant>,
    /// Why the last call failed.
    failure: Option<String>,
}

#[derive(Default)]
struct Call {
    waiters: Vec<Waiter>,
    /// The operator has had this client's verdict forgotten meanwhile, so the reply may be out of date, and counts
    /// for nobody.
    is_stale: bool,
}

pub(in crate::auth) struct Waiter {
    pub abandoned: Arc<AtomicBool>,
    pub done: Box<dyn FnOnce(Result<Reply, Denial>) + Send>,
}

impl LoginService {
    pub(in crate::auth) fn load(
        settings: &config::LoginService,
        previous: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>, ConfigError> {
        let url = settings.url.clone().ok_or_else(|| ConfigError::new("auth.http has no url", "add one"))?;
        let shared = match previous.filter(|previous| previous.settings == *settings) {
            Some(previous) => previous.shared.clone(),
            None => Arc::new(Shared { turns: Semaphore::new(settings.max_requests.into()), state: Mutex::default() }),
        };
        let tls = load_https("auth.http", &url, settings.files())?;
        Ok(Arc::new(Self { settings: settings.clone(), url, tls, shared }))
    }

    /// The waiter is answered at once from the cache, or later on the Tokio thread. `wall` is the time.
    pub(in crate::auth) fn ask(self: Arc<Self>, question: Question, wall: u64, tokio: &Handle, waiter: Waiter) {
        let (mut state, now) = (self.state(), Instant::now());
        if let Some(reply) = state.cache.get(question.key, now, wall) {
            drop(state);
            return (waiter.done)(Ok(reply));
        }
        let call = state.calls.entry(question.key).or_default();
        call.waiters.push(waiter);
        if call.waiters.len() == 1 {
            drop(state);
            tokio.spawn(async move { self.call(question, now).await });
        }
    }

    pub(in crate::auth) fn forget_client(&self, client_id: &str) {
        self.forget(keys_of(client_id));
    }

    pub(in crate::auth) fn forget(&self, keys: RangeInclusive<Fingerprint>) {
        let mut state = self.state();
        for (_, call) in state.calls.range_mut(keys.clone()) {
            call.is_stale = true;
        }
        state.cache.forget(keys);
    }

    async fn call(&self, Question { body, key }: Question, asked_at: Instant) {
        let late = || format!("the server did not answer in {:?}", self.settings.timeout);
        // A storm may keep a login waiting, but a silent service may not: the time runs from its last sign of life.
        let deadline = || self.state().last_verdict.map_or(asked_at, |at| at.max(asked_at)) + self.settings.timeout;
        let fail = |why: String| _ = self.finish(key, Err(why));
        let mut turn = pin!(self.shared.turns.acquire());
        let _turn = loop {
            match timeout_at(deadline().min(asked_at + MAX_WAIT).into(), &mut turn).await {
                Ok(turn) => break turn,
                Err(_) if deadline() <= Instant::now() => return fail(late()),
                Err(_) if asked_at.elapsed() >= MAX_WAIT => {
                    return fail("a login has waited a minute for its turn; raise max_requests".into());
                }
                Err(_) => {}
            }
        };
        while self.begin_request(key) {
            let reply = timeout_at(deadline().into(), self.request(body.clone())).await;
            if self.finish(key, reply.unwrap_or_else(|_| Err(late()))) {
                break;
            }
        }
    }

    /// Ends the call instead, if all its clients have left.
    fn begin_request(&self, key: Fingerprint) -> bool {
        let mut state = self.state();
        let Some(call) = state.calls.get_mut(&key) else { return false };
        call.is_stale = false;
        let is_wanted = call.waiters.iter().any(|waiter| !waiter.abandoned.load(Ordering::Relaxed));
        if !is_wanted {
            state.calls.remove(&key);
        }
        is_wanted
    }

    async fn request(&self, body: Bytes) -> Result<Reply, String> {
        let target = HttpTarget { url: &self.url, tls: self.tls.as_ref(), headers: &self.settings.headers };
        let (connection, response) = target.post(self.take_connection(), "application/json", body).await?;
        let (status, body) = (response.status().as_u16(), read_body(response, MAX_REPLY_BYTES).await);
        if body.is_ok() {
            self.state().idle.push(connection);
        }
        read_reply(status, &if status == 200 { body? } else { Bytes::new() })
    }

    fn take_connection(&self) -> Option<HttpConnection> {
        let idle = &mut self.state().idle;
        idle.drain(..idle.partition_point(HttpConnection::is_stale));
        idle.pop()
    }

    /// Says whether the call has ended. It has not if its verdict is stale, and the service has to be asked again.
    fn finish(&self, key: Fingerprint, reply: Result<Reply, String>) -> bool {
        let (mut state, url, now) = (self.state(), &self.url, Instant::now());
        match &reply {
            Ok(reply) => {
                state.last_verdict = Some(now);
                if state.failure.take().is_some() {
                    info!(%url, "the login service answers again");
                }
                if state.calls.get(&key).is_some_and(|call| call.is_stale) {
                    return false;
                }
                if let Some(lifetime) = self.settings.cache {
                    state.cache.insert(key, reply.clone(), now, lifetime);
                }
            }
            Err(error) if state.failure.as_ref() == Some(error) => {}
            Err(error) => {
                warn!(%url, error, "the login service gives no verdict");
                state.failure = Some(error.clone());
            }
        }
        let Call { waiters, .. } = state.calls.remove(&key).unwrap_or_default();
        drop(state);
        let reply = reply.map_err(|_| Denial::Unavailable("the login service gave no verdict"));
        for waiter in waiters {
            (waiter.done)(reply.clone());
        }
        true
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
