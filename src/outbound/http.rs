//! One HTTP/1.1 request, over a connection that is kept alive. The caller sets the deadline.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use url::Position;

use super::connect::connect;
use crate::config::{HttpUrl, Secret};
use crate::transport::ClientTls;

const MAX_HEAD_BYTES: usize = 64 << 10;
/// A firewall may have dropped an older connection without a word, and a request on it would only time out.
const MAX_IDLE: Duration = Duration::from_secs(30);

/// It can take another request once the body of the last reply has been read.
pub(crate) struct HttpConnection {
    sender: SendRequest<Full<Bytes>>,
    task: ConnectionTask,
    last_used: Instant,
}

/// Owns the socket, and is aborted once the connection and its response have both been dropped. Left to itself, hyper
/// would first wait, without a limit, for the server to read the rest of a request that has been given up.
type ConnectionTask = Arc<JoinSet<hyper::Result<()>>>;

impl HttpConnection {
    /// Whether it has been unused for too long to be relied on.
    pub(crate) fn is_stale(&self) -> bool {
        self.last_used.elapsed() > MAX_IDLE
    }
}

type Exchange = (HttpConnection, Response<Incoming>);

/// Where requests go. Redirects are not followed.
pub(crate) struct HttpTarget<'a> {
    pub url: &'a HttpUrl,
    pub tls: Option<&'a ClientTls>,
    pub headers: &'a [(String, Secret)],
}

impl HttpTarget<'_> {
    /// On a new connection.
    pub(crate) async fn get(&self) -> Result<Response<Incoming>, String> {
        Ok(self.send(None, None).await?.1)
    }

    pub(crate) async fn post(
        &self,
        kept: Option<HttpConnection>,
        content_type: &str,
        body: Bytes,
    ) -> Result<Exchange, String> {
        self.send(kept, Some((content_type, body))).await
    }

    async fn send(&self, kept: Option<HttpConnection>, content: Option<(&str, Bytes)>) -> Result<Exchange, String> {
        // A server may close an idle connection at any moment, and that is no failure.
        if let Some(connection) = kept.filter(|connection| !connection.is_stale())
            && let Ok(answered) = exchange(connection, self.request(content.clone())?).await
        {
            return Ok(answered);
        }
        let connection = self.open().await?;
        exchange(connection, self.request(content)?).await.map_err(|error| no_answer(&error))
    }

    async fn open(&self) -> Result<HttpConnection, String> {
        let url = self.url.expose();
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let socket = connect(host, url.port_or_known_default().unwrap_or_default(), None).await?;
        let Some(tls) = self.tls else { return start_http(socket).await };
        let name = ServerName::try_from(host.to_owned()).map_err(|error| format!("no TLS: {error}"))?;
        let stream = TlsConnector::from(tls.config()).connect(name, socket).await;
        start_http(stream.map_err(|error| format!("no TLS: {}", tls.explain(error)))?).await
    }

    fn request(&self, content: Option<(&str, Bytes)>) -> Result<Request<Full<Bytes>>, String> {
        let url = self.url.expose();
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let mut request = if content.is_some() { Request::post(path) } else { Request::get(path) }
            .header(header::HOST, &url[Position::BeforeHost..Position::AfterPort]);
        if let Some((content_type, _)) = content {
            request = request.header(header::CONTENT_TYPE, content_type);
        }
        request = request.header(header::USER_AGENT, concat!("rusquitto/", env!("CARGO_PKG_VERSION")));
        if !url.username().is_empty() || url.password().is_some() {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let login = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&login)));
            request = request.header(header::AUTHORIZATION, format!("Basic {login}"));
        }
        let body = Full::new(content.map(|(_, body)| body).unwrap_or_default());
        let mut request = request.body(body).map_err(|error| format!("cannot make the request: {error}"))?;
        for (name, value) in self.headers {
            if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.expose())) {
                request.headers_mut().insert(name, value);
            }
        }
        Ok(request)
    }
}

pub(crate) async fn read_body(response: Response<Incoming>, most_bytes: usize) -> Result<Bytes, String> {
    // The head holds the connection's task.
    let (_head, body) = response.into_parts();
    match Limited::new(body, most_bytes).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(format!("the reply is over {} KiB", most_bytes >> 10)),
        Err(error) => Err(format!("the reply broke off: {error}")),
    }
}

async fn exchange(mut connection: HttpConnection, request: Request<Full<Bytes>>) -> hyper::Result<Exchange> {
    connection.sender.ready().await?;
    let mut response = connection.sender.send_request(request).await?;
    response.extensions_mut().insert(connection.task.clone());
    connection.last_used = Instant::now();
    Ok((connection, response))
}

fn no_answer(error: &hyper::Error) -> String {
    let cause = error.source().map(|source| format!(": {source}")).unwrap_or_default();
    format!("no proper answer from the server: {error}{cause}")
}

async fn start_http(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<HttpConnection, String> {
    let handshake = http1::Builder::new().max_buf_size(MAX_HEAD_BYTES).handshake(TokioIo::new(stream));
    let (sender, connection) = handshake.await.map_err(|error| no_answer(&error))?;
    let task = Arc::new(JoinSet::from_iter([connection]));
    Ok(HttpConnection { sender, task, last_used: Instant::now() })
}

#[cfg(test)]
mod tests {
    use futures_util::future::{Either, join, select};
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::{TcpListener, TcpStream};
    use tokio::runtime::{Builder, Handle};
    use tokio::task::yield_now;

    use super::*;
    use crate::outbound::load_https;

    fn with_server(scheme: &str, test: impl AsyncFnOnce(&TcpListener, &HttpUrl)) {
        Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = HttpUrl::unchecked(&format!("{scheme}://{}/", server.local_addr().unwrap()));
            tokio::time::timeout(Duration::from_secs(60), test(&server, &url)).await.unwrap();
        });
    }

    /// Takes a new connection, and reads a request's head from it.
    async fn accept_request(server: &TcpListener) -> BufReader<TcpStream> {
        let (mut socket, mut head) = (BufReader::new(server.accept().await.unwrap().0), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(socket.read_line(&mut head).await.unwrap(), 0);
        }
        socket
    }

    async fn answer(server: &TcpListener, reply: &str) -> BufReader<TcpStream> {
        let mut socket = accept_request(server).await;
        socket.write_all(format!("HTTP/1.1 200 OK\r\n{reply}").as_bytes()).await.unwrap();
        socket
    }

    #[test]
    fn a_request_that_is_given_up_leaves_no_task_behind_although_the_server_does_not_read_it() {
        with_server("http", async |server, url| {
            let target = HttpTarget { url, tls: None, headers: &[] };
            let request = Box::pin(target.post(None, "text/plain", vec![0; 32 << 20].into()));
            let Either::Right((_unread, request)) = select(request, Box::pin(accept_request(server))).await else {
                panic!("nothing was answered");
            };

            drop(request);

            while Handle::current().metrics().num_alive_tasks() > 0 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        });
    }

    #[test]
    fn a_body_can_be_read_after_its_connection_has_been_dropped() {
        with_server("http", async |server, url| {
            let target = HttpTarget { url, tls: None, headers: &[] };
            let (response, mut socket) = join(target.get(), answer(server, "content-length: 4\r\n\r\n")).await;
            let rest = async {
                yield_now().await;
                socket.write_all(b"late").await.unwrap();
            };

            assert_eq!(join(read_body(response.unwrap(), 4), rest).await.0.unwrap(), "late");
        });
    }

    #[test]
    fn a_connection_that_has_long_been_idle_is_not_used_again() {
        with_server("http", async |server, url| {
            let (target, empty) = (HttpTarget { url, tls: None, headers: &[] }, "content-length: 0\r\n\r\n");
            let (first, _silent) = join(target.post(None, "text/plain", Bytes::new()), answer(server, empty)).await;
            let mut kept = first.unwrap().0;

            kept.last_used -= MAX_IDLE;

            let (second, _) = join(target.post(Some(kept), "text/plain", Bytes::new()), answer(server, empty)).await;
            assert_eq!(second.unwrap().1.status(), 200);
        });
    }

    #[test]
    fn a_failed_handshake_has_a_remedy_in_the_words_of_the_settings() {
        /// A fatal certificate_required.
        const ALERT: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 116];
        let ca = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&ca, rcgen::generate_simple_self_signed([]).unwrap().cert.pem()).unwrap();
        with_server("https", async |server, url| {
            let tls = load_https("hook", url, [&Some(ca.path().into()), &None, &None]).unwrap();
            let target = HttpTarget { url, tls: tls.as_ref(), headers: &[] };
            let refuse = async {
                let (mut socket, _) = server.accept().await.unwrap();
                socket.write_all(&ALERT).await.unwrap();
                socket
            };

            let error = join(target.get(), refuse).await.0.unwrap_err();

            assert!(error.contains("give one with cert_file and key_file"), "{error}");
        });
    }
}
