//! One HTTP connection, from its TLS handshake to its end.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::stream::{Stream, TimedStream};
use crate::config::Config;
use crate::server::Hub;

/// Of the request line and the headers together.
const MAX_HEAD_BYTES: usize = 64 << 10;
pub(in crate::admin) const MAX_READ_TIMEOUT: Duration = Duration::from_secs(10);

/// The longest that a handshake, a request's head or its body may take.
pub(in crate::admin) fn read_timeout(config: &Config) -> Duration {
    config.limits.connect_timeout.map_or(MAX_READ_TIMEOUT, |timeout| timeout.min(MAX_READ_TIMEOUT))
}

/// Who is at the other end. Every request has it as an extension, in an `Arc`.
pub(in crate::admin) struct Caller {
    /// `None` on the local socket, where the user has been checked, and for a node.
    pub address: Option<SocketAddr>,
    /// A node of the same cluster, which has checked whoever it asks for.
    pub is_node: bool,
    is_admin: AtomicBool,
}

impl Caller {
    pub(super) fn new(address: Option<SocketAddr>) -> Self {
        Self { address, is_node: false, is_admin: false.into() }
    }

    pub(in crate::admin) fn node() -> Self {
        Self { is_node: true, ..Self::new(None) }
    }

    /// A connection that has shown `admin_token` is the last to be closed to make room.
    pub(in crate::admin) fn set_admin(&self, is_admin: bool) {
        self.is_admin.store(is_admin, Ordering::Relaxed);
    }

    pub(super) fn is_admin(&self) -> bool {
        self.is_admin.load(Ordering::Relaxed)
    }
}

/// What the connections of one listener share.
#[derive(Clone)]
pub(super) struct Endpoint {
    /// `None` where no setting applies: between nodes, and in a process that has no broker.
    pub hub: Option<Arc<Hub>>,
    pub router: Router,
    pub tls: bool,
}

impl Endpoint {
    pub(super) async fn serve(self, mut socket: TimedStream, caller: Arc<Caller>) {
        if let Err(error) = self.answer_requests(&mut socket, &caller).await {
            tracing::debug!(addr = caller.address.map(tracing::field::display), error, "an HTTP connection failed");
        }
        socket.linger().await;
    }

    /// `axum::serve` has no limits on a request's head, so hyper is set up here.
    async fn answer_requests(self, socket: &mut TimedStream, caller: &Arc<Caller>) -> Result<(), Box<dyn Error>> {
        let read_timeout = self.hub.as_ref().map_or(MAX_READ_TIMEOUT, |hub| read_timeout(&hub.settings().config));
        let stream: Box<dyn Stream + '_> = if self.tls {
            let config = self.hub.as_ref().and_then(|hub| hub.settings().https.as_ref().map(|tls| tls.http_config()));
            let config = config.ok_or("the settings no longer name a certificate")?;
            let handshake = timeout(read_timeout, TlsAcceptor::from(config).accept(socket)).await;
            Box::new(handshake.map_err(|_| "the TLS handshake took too long")??)
        } else {
            Box::new(socket)
        };
        let router = TowerToHyperService::new(self.router);
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(caller.clone());
            let reply = router.call(request);
            async {
                // A caller that sends requests without pause must not keep the thread to itself.
                tokio::task::yield_now().await;
                reply.await
            }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(read_timeout)
            .max_header_size(MAX_HEAD_BYTES)
            .max_buf_size(2 * MAX_HEAD_BYTES)
            .half_close(true)
            .writev(false)
            .serve_connection(TokioIo::new(stream), service);
        Ok(connection.await?)
    }
}
