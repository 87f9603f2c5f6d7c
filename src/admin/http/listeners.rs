//! The sockets that the API listens on, and how many connections each may have.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::runtime::Handle;
use tokio::task::{AbortHandle, JoinSet};

use super::connection::{Caller, Endpoint};
use super::stream::TimedStream;
use crate::admin::local::{self, Users};
use crate::cluster::{Pipe, Roster, Service};
use crate::config::HttpListener;
use crate::runtime::{ListenError, listen_all};
use crate::server::Hub;

/// For each listener, so that a crowd on TCP cannot keep `ctl` out.
const MAX_CONNECTIONS: usize = 256;
/// The other nodes have one for each request, and for each part of a replay.
const MAX_NODE_CONNECTIONS: usize = 8192;
const BACKLOG: u32 = 1024;
/// Out of descriptors, `accept` fails at once and would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Bound, and not yet served.
pub(crate) struct Listeners {
    tcp: Vec<std::net::TcpListener>,
    local: Option<std::os::unix::net::UnixListener>,
    tls: bool,
}

impl Listeners {
    /// The local socket is named after `mqtt_port`. The broker can do without it, so that failure is only logged.
    pub(crate) fn bind(http: &HttpListener, mqtt_port: u16) -> Result<Self, ListenError> {
        let hosts = if http.enabled { &http.bind[..] } else { &[] };
        let tcp = listen_all(hosts, http.port, BACKLOG, 1).map_err(|e| e.with_settings("http.bind", "http.port"))?;
        let local = local::listen(mqtt_port).inspect_err(|error| {
            tracing::warn!(
                socket = local::name(mqtt_port),
                %error,
                "the local socket is taken or forbidden, so `ctl` and `why` reach this broker only with --api; \
                 `ss -xlp` shows who holds it"
            );
        });
        Ok(Self { tcp: tcp.into_iter().flatten().collect(), local: local.ok(), tls: http.tls })
    }

    /// Those of TCP.
    pub(crate) fn addresses(&self) -> Vec<SocketAddr> {
        self.tcp.iter().filter_map(|listener| listener.local_addr().ok()).collect()
    }

    /// They accept connections until the result is dropped, which also closes those that are open.
    pub(crate) fn serve(&self, router: Router, hub: Arc<Hub>, runtime: &Handle) -> io::Result<JoinSet<()>> {
        let (_context, mut tasks) = (runtime.enter(), JoinSet::new());
        let endpoint = Endpoint { hub: Some(hub), router, tls: self.tls };
        for listener in &self.tcp {
            listener.set_nonblocking(true)?;
            tasks.spawn(Listener::Tcp(TcpListener::from_std(listener.try_clone()?)?).run(endpoint.clone()));
        }
        if let Some(listener) = &self.local {
            listener.set_nonblocking(true)?;
            tasks.spawn(
                Listener::Local(UnixListener::from_std(listener.try_clone()?)?)
                    .run(Endpoint { tls: false, ..endpoint }),
            );
        }
        Ok(tasks)
    }
}

/// Plain HTTP under the same limits, for ever.
pub(in crate::admin) async fn serve_without_broker(listener: std::net::TcpListener, router: Router) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    Listener::Tcp(TcpListener::from_std(listener)?).run(Endpoint { hub: None, router, tls: false }).await;
    Ok(())
}

/// Answers the other nodes of the cluster, for ever.
pub(in crate::admin) async fn serve_nodes(roster: Arc<Roster>, router: Router) {
    Listener::Nodes(roster).run(Endpoint { hub: None, router, tls: false }).await;
}

enum Listener {
    Nodes(Arc<Roster>),
    Tcp(TcpListener),
    Local(UnixListener),
}

impl Listener {
    async fn run(self, endpoint: Endpoint) {
        let mut open = VecDeque::<(AbortHandle, Arc<Caller>)>::new();
        let mut tasks = JoinSet::new();
        let most = if matches!(self, Self::Nodes(_)) { MAX_NODE_CONNECTIONS } else { MAX_CONNECTIONS };
        loop {
            // An aborted task keeps its socket until the scheduler has come round to it.
            tokio::task::yield_now().await;
            let (socket, caller) = match self.accept().await {
                Ok(Some((socket, caller))) => (socket, Arc::new(caller)),
                Ok(None) => continue,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept an HTTP connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            while tasks.try_join_next().is_some() {}
            open.retain(|(task, _)| !task.is_finished());
            if open.len() == most {
                // Refusing the newcomer instead would let idle connections shut out a health check.
                let oldest = open.iter().position(|(_, caller)| !caller.is_admin()).unwrap_or(0);
                open[oldest].0.abort();
                open.remove(oldest);
            }
            open.push_back((tasks.spawn(endpoint.clone().serve(socket, caller.clone())), caller));
        }
    }

    /// `None` for a local user who may not operate the broker.
    async fn accept(&self) -> io::Result<Option<(TimedStream, Caller)>> {
        match self {
            Self::Nodes(roster) => {
                let accept = |waker: &_| Pipe::accept(&roster.exchange, Service::Api, waker);
                let (pipe, ..) = poll_fn(|cx| accept(cx.waker()).map_or(Poll::Pending, Poll::Ready)).await;
                Ok(Some((TimedStream::without_limit(pipe), Caller::node())))
            }
            Self::Tcp(listener) => {
                let (socket, address) = listener.accept().await?;
                Ok(Some((TimedStream::new(socket), Caller::new(Some(address)))))
            }
            Self::Local(listener) => {
                let (socket, _) = listener.accept().await?;
                Ok(is_operator(&socket).then(|| (TimedStream::new(socket), Caller::new(None))))
            }
        }
    }
}

fn is_operator(socket: &UnixStream) -> bool {
    let Ok(users) = Users::of(socket) else { return false };
    if !users.may_operate() {
        tracing::warn!(uid = users.other, "refused on the local socket: only the broker's user and root may use it");
    }
    users.may_operate()
}
