//! Serves the page on loopback, and passes its requests on to a broker's local socket.
//!
//! That socket asks for no token, while anyone on the machine can reach the port, and so can any web page through the
//! user's browser. So this server has a token of its own, and answers only under its own name and to its own page.

use std::fmt;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::client::conn::http1::SendRequest;
use hyper::{StatusCode, header};

use super::files;
use crate::admin::http::reply::{Answer, Refusal};
use crate::admin::http::request::{READ_ONLY, check_origin, whole_body};
use crate::admin::http::{Caller, MAX_READ_TIMEOUT, serve_without_broker};
use crate::admin::{ApiClient, ApiError};
use crate::auth::{TokenError, bearer_token};
use crate::config::Secret;

/// The dashboard of a broker on this machine, on a port of 127.0.0.1.
pub struct Dashboard {
    listener: TcpListener,
    port: u16,
    relay: Relay,
}

struct Relay {
    broker: ApiClient,
    token: Secret,
    read_only: bool,
    /// Kept, because root has to search all the machine's sockets before it trusts a new one.
    connections: Mutex<Vec<SendRequest<Full<Bytes>>>>,
}

impl Dashboard {
    /// For the broker whose MQTT port is `broker_port`. With `port` 0 it takes a free one.
    pub fn bind(broker_port: u16, port: u16, read_only: bool) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let token = hex::encode(rand::random::<[u8; 16]>()).as_str().into();
        let relay = Relay { broker: ApiClient::local(broker_port), token, read_only, connections: Mutex::default() };
        Ok(Self { port: listener.local_addr()?.port(), listener, relay })
    }

    /// The address to open. Its token is in the fragment, which a browser sends to nobody.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/#token={}", self.port, self.relay.token.expose())
    }

    /// Serves until the process ends.
    pub fn run(self) -> io::Result<()> {
        let router = files::routes().fallback(relay).layer(middleware::from_fn(check_sender));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(serve_without_broker(self.listener, router.with_state(Arc::new(self.relay))))
    }
}

impl fmt::Debug for Dashboard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dashboard(port {}, for {})", self.port, self.relay.broker)
    }
}

/// Another site can have its own name resolve to 127.0.0.1. Any port will do, since a tunnel may change it.
async fn check_sender(request: Request, next: Next) -> Answer {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    if !["127.0.0.1", "localhost", "[::1]"].iter().any(|own| own.eq_ignore_ascii_case(name)) {
        let remedy = "the dashboard answers only as 127.0.0.1 or localhost; open the address that it printed";
        return Err(Refusal::new(StatusCode::FORBIDDEN, remedy));
    }
    check_origin(request.headers())?;
    Ok(next.run(request).await)
}

async fn relay(State(relay): State<Arc<Relay>>, request: Request) -> Answer {
    let (head, body) = request.into_parts();
    if !relay.token.matches(bearer_token(head.headers.get(header::AUTHORIZATION).map(|it| it.as_bytes()))?) {
        let remedy = "the token is not this run's; open the address that `rusquitto dashboard` printed last";
        return Err(Refusal::from(TokenError::UnknownToken).with_message(remedy));
    }
    head.extensions.get::<Arc<Caller>>().expect("a connection adds its caller to each request").set_admin(true);
    let mut request = hyper::Request::new(Full::new(whole_body(body, MAX_READ_TIMEOUT).await?));
    (*request.method_mut(), *request.uri_mut()) = (head.method, head.uri);
    request.headers_mut().insert(header::HOST, header::HeaderValue::from_static("localhost"));
    if relay.read_only {
        request.headers_mut().insert(READ_ONLY, header::HeaderValue::from_static("true"));
    }
    let away = |cause: &dyn fmt::Display| Refusal::new(StatusCode::BAD_GATEWAY, cause);
    let mut connection = match relay.idle_connection() {
        Some(connection) => connection,
        None => relay.broker.connect().await.map_err(|error| match &error {
            // Its remedy is for someone at a terminal.
            ApiError::Unreachable { cause, .. } => away(&format!("{cause}; start it, and the page goes on")),
            other => away(other),
        })?,
    };
    let reply = connection.send_request(request).await;
    relay.connections.lock().unwrap_or_else(PoisonError::into_inner).push(connection);
    Ok(reply.map_err(|error| away(&format!("the broker did not answer: {error}")))?.map(Body::new))
}

impl Relay {
    fn idle_connection(&self) -> Option<SendRequest<Full<Bytes>>> {
        let mut all = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|it| !it.is_closed());
        all.iter().position(SendRequest::is_ready).map(|at| all.remove(at))
    }
}
