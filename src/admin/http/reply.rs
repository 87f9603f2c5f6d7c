//! What goes back: JSON, a stream of it, text, a file, or a refusal.

use std::convert::Infallible;
use std::fmt::Display;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use hyper::StatusCode;
use hyper::header::{self, HeaderName, HeaderValue};
use serde::Serialize;
use serde_json::json;

use crate::auth::TokenError;
use crate::limit::{Limit, LimitExceeded};
use crate::realm::RealmError;
use crate::server::logging::safe_json;

pub(in crate::admin) type Answer<T = Response> = Result<T, Refusal>;

pub(in crate::admin) fn content(content_type: &'static str, body: impl Into<Body>) -> Response {
    // Replies hold keys and other people's text, which no cache may keep and no browser may take for a page.
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, body.into()).into_response()
}

pub(in crate::admin) fn json_line(value: &impl Serialize) -> String {
    safe_json(value) + "\n"
}

/// A reply that goes on for as long as the caller reads. Each text is whole lines, and is sent as it comes.
pub(in crate::admin) fn json_lines(first: String, rest: impl Stream<Item = String> + Send + 'static) -> Answer {
    Ok(content("application/x-ndjson", Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>))))
}

/// The fields of `body`, after `"ok": true`.
pub(in crate::admin) fn ok(body: impl Serialize) -> Answer {
    Ok(json(StatusCode::OK, body))
}

fn json(status: StatusCode, body: impl Serialize) -> Response {
    #[derive(Serialize)]
    struct Envelope<T> {
        ok: bool,
        #[serde(flatten)]
        body: T,
    }
    let mut reply = content("application/json", json_line(&Envelope { ok: status.is_success(), body }));
    *reply.status_mut() = status;
    reply
}

/// A request that was not carried out. The message gives the cause and the remedy.
#[derive(Debug)]
pub(in crate::admin) struct Refusal {
    pub status: StatusCode,
    pub message: String,
    header: Option<(HeaderName, &'static str)>,
    retry_after: Option<u32>,
}

impl Refusal {
    pub(in crate::admin) fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string(), header: None, retry_after: None }
    }

    pub(in crate::admin) fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(in crate::admin) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(in crate::admin) fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub(in crate::admin) fn with_message(self, message: &str) -> Self {
        Self { message: message.into(), ..self }
    }

    pub(in crate::admin) fn with_header(self, name: HeaderName, value: &'static str) -> Self {
        Self { header: Some((name, value)), ..self }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut body = json!({ "code": self.status.as_u16(), "message": self.message });
        if let Some(seconds) = self.retry_after {
            body["retry_after"] = seconds.into();
        }
        let mut reply = json(self.status, body);
        reply.headers_mut().extend(self.retry_after.map(|seconds| (header::RETRY_AFTER, seconds.into())));
        reply.headers_mut().extend(self.header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        reply
    }
}

impl From<TokenError> for Refusal {
    fn from(error: TokenError) -> Self {
        match error {
            TokenError::NoToken | TokenError::UnknownToken => {
                Self::new(StatusCode::UNAUTHORIZED, error).with_header(header::WWW_AUTHENTICATE, "Bearer")
            }
            TokenError::NeedsAdmin | TokenError::ReadOnly => Self::new(StatusCode::FORBIDDEN, error),
        }
    }
}

impl From<RealmError> for Refusal {
    fn from(error: RealmError) -> Self {
        let refusal = Self::new(StatusCode::from_u16(error.status()).expect("a status has three digits"), &error);
        match error {
            RealmError::TooOften(wait) => {
                let exceeded = LimitExceeded::after(Limit::RealmsPerHour, wait.as_millis() as u64);
                Self { retry_after: Some(exceeded.retry_after), ..refusal }
            }
            _ => refusal,
        }
    }
}
