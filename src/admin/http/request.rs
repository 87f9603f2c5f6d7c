//! Reads the parts of a request: a name in its path, its query and its body.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, RawPathParams};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::http::request::Parts;
use hyper::{HeaderMap, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::reply::{Answer, Refusal};
use crate::config::parse_duration;
use crate::topic::Filter;

const MAX_BODY_BYTES: usize = 16 << 10;
const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;
const MAX_PAYLOAD_BYTES: usize = 64 << 10;

/// A request with this header may do only what `read_token` may, whoever sends it.
pub(in crate::admin) const READ_ONLY: &str = "rusquitto-read-only";

fn not_utf8() -> Refusal {
    Refusal::bad_request("the URL is not UTF-8 once its % escapes are decoded")
}

/// The client id or realm name at the end of the path, decoded. It is empty on a route that has none.
pub(in crate::admin) struct Name(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Answer<Self> {
        let captures = RawPathParams::from_request_parts(head, state).await.map_err(|_| not_utf8())?;
        Ok(Self(captures.iter().map(|(_, name)| name).collect()))
    }
}

/// Refuses a request that has any parameter.
pub(in crate::admin) struct NoQuery;

impl<S: Send + Sync> FromRequestParts<S> for NoQuery {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Answer<Self> {
        Query::of(&head.uri, &[]).map(|_| Self)
    }
}

/// A request's parameters, each known to its route and given once.
pub(in crate::admin) struct Query(Vec<(String, String)>);

impl Query {
    /// A misspelt parameter is refused: passing over `realm` would act on another tenant's client.
    pub(in crate::admin) fn of(uri: &Uri, known: &[&str]) -> Answer<Self> {
        let escaped = uri.query().unwrap_or_default();
        let query = Self(url::form_urlencoded::parse(escaped.as_bytes()).into_owned().collect());
        // That puts U+FFFD in place of what is not UTF-8, which could name another client.
        let is_lossy = percent_decode_str(escaped).decode_utf8().is_err();
        let check_text =
            |text: &str| if is_lossy && text.contains(char::REPLACEMENT_CHARACTER) { Err(not_utf8()) } else { Ok(()) };
        for (position, (name, value)) in query.0.iter().enumerate() {
            check_text(name)?;
            if !known.contains(&name.as_str()) {
                let known = if known.is_empty() { "none".into() } else { known.join(", ") };
                return Err(Refusal::bad_request(format!("{name:?} is not a parameter; this route takes {known}")));
            }
            if query.0[..position].iter().any(|(other, _)| other == name) {
                return Err(Refusal::bad_request(format!("the parameter {name} is given twice; keep one")));
            }
            check_text(value)?;
        }
        Ok(query)
    }

    /// Its `limit` and its `after`, and the other parameters as they were written.
    pub(in crate::admin) fn of_paging(uri: &Uri) -> Answer<(Self, Vec<&str>)> {
        let pairs = uri.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
        let is_paging = |pair: &&str| matches!(pair.split('=').next(), Some("limit" | "after"));
        let (paging, others): (Vec<_>, _) = pairs.partition(is_paging);
        let paging = format!("/?{}", paging.join("&")).parse().map_err(Refusal::bad_request)?;
        Ok((Self::of(&paging, &["limit", "after"])?, others))
    }

    pub(in crate::admin) fn text(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    /// `check` turns away what parses but is out of range.
    pub(in crate::admin) fn value<P: FromStr, T>(
        &self,
        name: &str,
        expected: impl Display,
        check: impl FnOnce(P) -> Option<T>,
    ) -> Answer<Option<T>> {
        let invalid = || Refusal::bad_request(format!("{name} must be {expected}"));
        self.text(name).map(|text| text.parse().ok().and_then(check).ok_or_else(invalid)).transpose()
    }

    pub(in crate::admin) fn flag(&self, name: &str) -> Answer<bool> {
        Ok(self.value(name, "true or false", Some::<bool>)?.unwrap_or(false))
    }

    /// Milliseconds since the Unix epoch, or how long before `now`.
    pub(in crate::admin) fn time(&self, name: &str, now: u64) -> Answer<Option<u64>> {
        let read = |text: String| {
            text.parse().ok().or_else(|| Some(now.saturating_sub(parse_duration(&text)?.as_millis() as u64)))
        };
        self.value(name, "milliseconds since 1970, or how long ago, such as 2h", read)
    }

    /// A topic filter, without any `$share/GROUP/`.
    pub(in crate::admin) fn pattern(&self, name: &str) -> Answer<Option<String>> {
        let invalid = |error| Refusal::bad_request(format!("{name} is not a topic or a filter: {error}"));
        self.text(name).map(|text| Filter::parse(text).map(|filter| filter.pattern.into()).map_err(invalid)).transpose()
    }

    /// How much of each payload is asked for.
    pub(in crate::admin) fn payload_bytes(&self) -> Answer<Option<usize>> {
        let in_range = |bytes| (bytes <= MAX_PAYLOAD_BYTES).then_some(bytes);
        self.value("payload_bytes", format!("from 0 to {MAX_PAYLOAD_BYTES}"), in_range)
    }

    pub(in crate::admin) fn page_size(&self) -> Answer<usize> {
        let in_range = |size| (1..=MAX_PAGE).contains(&size).then_some(size);
        Ok(self.value("limit", format!("from 1 to {MAX_PAGE}"), in_range)?.unwrap_or(DEFAULT_PAGE))
    }
}

/// Refuses what a browser sends for another site's page.
pub(in crate::admin) fn check_origin(headers: &HeaderMap) -> Answer<()> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let Some(origin) = text("origin") else { return Ok(()) };
    // No page can set the second header, and it still holds behind a proxy that has changed Host.
    let is_own = origin.split_once("://").is_some_and(|(_, host)| Some(host) == text("host"))
        || text("sec-fetch-site") == Some("same-origin");
    let remedy = "this comes from another site's page; behind a proxy, have it pass on the Host header";
    is_own.then_some(()).ok_or_else(|| Refusal::new(StatusCode::FORBIDDEN, remedy))
}

pub(in crate::admin) async fn whole_body(body: Body, time_limit: Duration) -> Answer<Bytes> {
    let too_large = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {MAX_BODY_BYTES} bytes"));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match timeout(time_limit, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Refusal::bad_request(error)),
        Err(_) => Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, format!("the body took more than {time_limit:?}"))),
    }
}

/// Whatever its Content-Type says, since `curl -d` calls everything a form.
pub(in crate::admin) async fn json_body<T: DeserializeOwned>(
    body: Body,
    time_limit: Duration,
    example: &str,
) -> Answer<T> {
    let bytes = whole_body(body, time_limit).await?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_start();
    let invalid = |cause: &dyn Display| Refusal::bad_request(format!("{cause}; send JSON such as {example}"));
    // serde would fill a struct from an array too.
    if !text.starts_with(b"{") {
        return Err(invalid(&"the body is not an object"));
    }
    serde_json::from_slice(text).map_err(|error| invalid(&error))
}
