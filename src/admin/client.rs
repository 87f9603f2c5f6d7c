//! Calls a running broker's API.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use super::local::{self, Users};
use crate::transport::{ClientTls, ClientTlsOptions};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Above the broker's own timeouts for its shards and store, so that its explanation comes first.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// A backup is written in full before its first byte is sent.
const BACKUP_TIMEOUT: Duration = Duration::from_secs(6 * 60 * 60);
const MAX_REFUSAL_BYTES: usize = 1 << 20;
/// The way that is left when the local socket is of no use.
const OVER_TCP: &str = "use the broker's [http] port, which ctl and why take as --api URL";

/// The way to a running broker's HTTP API.
pub struct ApiClient(Target);

enum Target {
    Local { port: u16 },
    Remote { url: Box<Url>, authorization: Option<HeaderValue>, tls: Option<ClientTls> },
}

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApiError {
    /// The broker gave no answer. The text has the cause, and on a second line the remedy.
    #[error("{cause}\n  {remedy}")]
    #[non_exhaustive]
    Unreachable {
        /// What went wrong, and where.
        cause: String,
        /// What to try.
        remedy: String,
    },
    /// The broker answered with an error.
    #[error("{message}")]
    #[non_exhaustive]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The broker's own words.
        message: String,
    },
    /// The reply could not be written.
    #[error(transparent)]
    Output(io::Error),
}

fn unreachable(cause: impl Display, remedy: impl Display) -> ApiError {
    ApiError::Unreachable { cause: cause.to_string(), remedy: remedy.to_string() }
}

impl ApiClient {
    /// The broker on this machine whose MQTT port is `port`. It serves its own user and root.
    pub fn local(port: u16) -> Self {
        Self(Target::Local { port })
    }

    /// The broker whose `[http]` listener is at `url`. For `https`, `ca_file` takes the place of the system's roots.
    pub fn remote(url: &str, token: Option<&str>, ca_file: Option<&Path>) -> Result<Self, ApiError> {
        let bad_url = |cause: &dyn Display| {
            unreachable(format!("the API's URL {cause}"), "write it as http://HOST:8083 or https://HOST:8083")
        };
        let url = if url.contains("://") { Url::parse(url) } else { Url::parse(&format!("http://{url}")) };
        let url = url.map_err(|error| bad_url(&format!("is not valid: {error}")))?;
        if !url[Position::BeforeUsername..Position::BeforeHost].is_empty() || !url[Position::AfterPath..].is_empty() {
            return Err(bad_url(&"has a user, a query or a fragment"));
        }
        let options = ClientTlsOptions { ca_file: ca_file.map(Into::into), ..ClientTlsOptions::default() };
        let tls = match url.scheme() {
            "https" => Some(ClientTls::load(&options).map_err(|e| unreachable(e, "name a PEM file with --cafile"))?),
            "http" if ca_file.is_none() => None,
            "http" => return Err(bad_url(&"is not https, although a CA file is given")),
            other => return Err(bad_url(&format!("has the scheme {other}"))),
        };
        let token = token.map(|token| token.trim_start_matches('\u{feff}').trim()).filter(|token| !token.is_empty());
        let authorization = token.map(|token| HeaderValue::try_from(format!("Bearer {token}"))).transpose();
        let authorization =
            authorization.map_err(|_| unreachable("the token holds a control character", "copy it again"))?;
        Ok(Self(Target::Remote { url: url.into(), authorization, tls }))
    }

    /// Sends one request and copies the reply's body to `output`. `target` is a path and query, already escaped.
    pub fn call(&self, method: &str, target: &str, body: &str, output: &mut dyn Write) -> Result<(), ApiError> {
        let request = self.request(method, target, body)?;
        let time_limit = if target == "/api/backup" { BACKUP_TIMEOUT } else { REPLY_TIMEOUT };
        let cannot_start = |error| {
            unreachable(format!("cannot make the request: {error}"), "raise the limits on threads and open files")
        };
        // On a thread of its own, because Tokio panics if the caller's thread already runs a runtime.
        thread::scope(|scope| {
            let (sender, chunks) = mpsc::sync_channel(1);
            let exchange = move || {
                let runtime =
                    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
                runtime.block_on(async {
                    let mut connection = self.connect().await?;
                    let response = self.within_time(time_limit, connection.send_request(request)).await?;
                    self.receive(response, sender).await
                })
            };
            let exchange = thread::Builder::new().spawn_scoped(scope, exchange).map_err(cannot_start)?;
            for chunk in chunks {
                output.write_all(&chunk).map_err(ApiError::Output)?;
            }
            exchange.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn request(&self, method: &str, target: &str, body: &str) -> Result<Request<Full<Bytes>>, ApiError> {
        let mut request = Request::builder().method(method).header(header::CONTENT_TYPE, "application/json");
        let (mut host, mut prefix) = ("localhost", "");
        if let Target::Remote { url, authorization, .. } = &self.0 {
            (host, prefix) = (&url[Position::BeforeHost..Position::AfterPort], url.path().trim_end_matches('/'));
            if let Some(value) = authorization {
                request = request.header(header::AUTHORIZATION, value);
            }
        }
        let request = request.header(header::HOST, host).uri(format!("{prefix}{target}")).body(body.to_owned().into());
        request.map_err(|error| unreachable(format!("cannot make the request: {error}"), "a URL holds at most 64 KiB"))
    }

    pub(super) async fn connect(&self) -> Result<SendRequest<Full<Bytes>>, ApiError> {
        let (url, tls) = match &self.0 {
            Target::Local { port } => return self.start_http(connect_locally(*port)?).await,
            Target::Remote { url, tls, .. } => (url, tls),
        };
        let socket = connect_over_tcp(url).map_err(|error| {
            let remedy = "the broker needs http.enabled = true, and an http.bind that this machine can reach";
            unreachable(format!("cannot reach {self}: {error}"), remedy)
        })?;
        let Some(tls) = tls else { return self.start_http(socket).await };
        let failed = |cause: &dyn Display| {
            let remedy = "https needs http.tls = true on the broker; for a private CA, name it with --cafile";
            unreachable(format!("no TLS with {self}: {cause}"), remedy)
        };
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(|error| failed(&error))?;
        let handshake = timeout(CONNECT_TIMEOUT, TlsConnector::from(tls.config()).connect(name, socket)).await;
        self.start_http(handshake.map_err(|_| failed(&"it does not answer"))?.map_err(|error| failed(&error))?).await
    }

    async fn start_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<SendRequest<Full<Bytes>>, ApiError> {
        let (sender, connection) = self.within_time(REPLY_TIMEOUT, http1::handshake(TokioIo::new(stream))).await?;
        // If the connection fails, so does the request that is on it.
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn receive(&self, response: Response<Incoming>, chunks: SyncSender<Bytes>) -> Result<(), ApiError> {
        let (head, mut body) = response.into_parts();
        if head.status == StatusCode::UPGRADE_REQUIRED {
            return Err(self.bad_answer(&"it is a WebSocket port"));
        }
        if head.status != StatusCode::OK {
            let body =
                self.within_time(REPLY_TIMEOUT, Limited::new(body, MAX_REFUSAL_BYTES).collect()).await?.to_bytes();
            let body: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
            let message = body["message"].as_str().map_or_else(|| format!("{self} says {}", head.status), Into::into);
            return Err(ApiError::Refused { status: head.status.as_u16(), message });
        }
        // Some other web server may well answer 200 to anything.
        let content_type = head.headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
        if content_type.starts_with(b"text/html") {
            return Err(self.bad_answer(&"it sent a web page"));
        }
        while let Some(frame) = self.within_time(REPLY_TIMEOUT, async { body.frame().await.transpose() }).await? {
            if chunks.send(frame.into_data().unwrap_or_default()).is_err() {
                // The caller's output has failed, and it reports that.
                break;
            }
        }
        Ok(())
    }

    async fn within_time<T, E: Display>(
        &self,
        time_limit: Duration,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, ApiError> {
        let silent = |_| self.bad_answer(&format!("nothing came for {time_limit:?}"));
        timeout(time_limit, work).await.map_err(silent)?.map_err(|error| self.bad_answer(&error))
    }

    fn bad_answer(&self, cause: &dyn Display) -> ApiError {
        let remedy = match self.0 {
            Target::Local { .. } => "see the broker's log: it may be stopping, or out of file descriptors",
            Target::Remote { .. } => "give the port of [http], not of MQTT, and https:// where http.tls is on",
        };
        unreachable(format!("no proper answer from {self}: {cause}"), remedy)
    }
}

/// Where the broker is looked for.
impl Display for ApiClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Target::Local { port } => write!(f, "the local socket {}", local::name(*port)),
            Target::Remote { url, .. } => f.write_str(url.as_str().trim_end_matches('/')),
        }
    }
}

impl fmt::Debug for ApiClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ApiClient({self})")
    }
}

fn connect_locally(port: u16) -> Result<UnixStream, ApiError> {
    let name = local::name(port);
    let absent = |error: io::Error| {
        let cause = match error.kind() {
            io::ErrorKind::ConnectionRefused => format!("no broker for port {port} listens on the local socket {name}"),
            _ => format!("cannot reach the local socket {name}: {error}"),
        };
        let others: Vec<_> = local::ports_in_use().iter().take(5).map(|port| format!("-p {port}")).collect();
        let here = match others[..] {
            [] => "start one with `rusquitto serve`".into(),
            _ => format!("reach one that runs here with {}", others.join(" or ")),
        };
        unreachable(cause, format!("{here}; for another machine or container, {OVER_TCP}"))
    };
    let socket = local::connect(port).map_err(absent)?;
    let users = Users::of(&socket).map_err(absent)?;
    if users.is_broker(port) {
        return socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket)).map_err(absent);
    }
    let owner = format!("the local socket {name} belongs to user {}", users.other);
    Err(match users.own {
        0 => unreachable(
            format!("{owner}, who does not hold port {port}, so it may not be the broker's"),
            format!("see whose it is with `ss -xlp`, or {OVER_TCP}"),
        ),
        _ => unreachable(owner, format!("run this as that user or with sudo, or {OVER_TCP}")),
    })
}

fn connect_over_tcp(url: &Url) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the name has no address");
    for address in url.socket_addrs(|| None)? {
        match std::net::TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
            Ok(socket) => return socket.set_nonblocking(true).and_then(|()| TcpStream::from_std(socket)),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
