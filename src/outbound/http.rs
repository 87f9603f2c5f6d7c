//! One HTTP/1.1 request, over a connection that is kept alive. The caller sets the deadline.

use std::error::Error;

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
use tokio_rustls::TlsConnector;
use url::Position;

use super::connect::connect;
use crate::config::{HttpUrl, Secret};
use crate::transport::ClientTls;

const MAX_HEAD_BYTES: usize = 64 << 10;

/// It can take another request once the body of the last reply has been read.
pub(crate) struct HttpConnection(SendRequest<Full<Bytes>>);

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
        if let Some(connection) = kept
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
    match Limited::new(response.into_body(), most_bytes).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(format!("the reply is over {} KiB", most_bytes >> 10)),
        Err(error) => Err(format!("the reply broke off: {error}")),
    }
}

async fn exchange(mut connection: HttpConnection, request: Request<Full<Bytes>>) -> hyper::Result<Exchange> {
    connection.0.ready().await?;
    let response = connection.0.send_request(request).await?;
    Ok((connection, response))
}

fn no_answer(error: &hyper::Error) -> String {
    let cause = error.source().map(|source| format!(": {source}")).unwrap_or_default();
    format!("no proper answer from the server: {error}{cause}")
}

async fn start_http(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<HttpConnection, String> {
    let handshake = http1::Builder::new().max_buf_size(MAX_HEAD_BYTES).handshake(TokioIo::new(stream));
    let (sender, connection) = handshake.await.map_err(|error| no_answer(&error))?;
    // It ends when the sender and the response have been dropped.
    tokio::spawn(connection);
    Ok(HttpConnection(sender))
}
