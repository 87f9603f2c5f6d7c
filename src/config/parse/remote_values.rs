//! Readers for what says how to reach another broker or a web server. No error quotes a URL or a header's value.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use hyper::header::{HeaderName, HeaderValue};
use url::{Host, Position, Url};

use super::node::{Node, Value, quoted};
use super::values::{Read, addresses, duration, list, text};
use crate::config::secret::Secret;
use crate::packet::Version;
use crate::topic::Filter;
use crate::transport::BrokerUrl;

const MAX_NAME: usize = 128;
const MAX_URLS: usize = 32;
const MAX_URL_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 64;
/// These describe the body and the connection, which are not the user's to choose.
const OWN_HEADERS: [&str; 5] = ["content-length", "transfer-encoding", "connection", "upgrade", "expect"];

/// An `http` or `https` URL with a host. It is shown without its login, path and query, any of which may be a secret.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct HttpUrl(Url);

impl HttpUrl {
    #[cfg(test)]
    pub(crate) fn unchecked(text: &str) -> Self {
        Self(text.parse().unwrap())
    }

    pub(crate) fn expose(&self) -> &Url {
        &self.0
    }

    pub(crate) fn with_path(&self, path: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(path);
        Self(url)
    }

    pub(crate) fn uses_tls(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// Whether others could read or change what passes: it is plain HTTP, and leaves this machine.
    pub(crate) fn is_exposed(&self) -> bool {
        let is_local = match self.0.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        !self.uses_tls() && !is_local
    }
}

impl fmt::Display for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.0.scheme(), &self.0[Position::BeforeHost..Position::AfterPort])
    }
}

impl fmt::Debug for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// It goes into logs and into the labels of metrics as it is.
pub(in crate::config) fn name<'a>(node: &Node<'a>) -> Read<'a, String> {
    let name = text(node)?;
    if name.len() > MAX_NAME || name.contains(|c: char| c.is_control() || matches!(c, '"' | '\\')) {
        let remedy = format!("give at most {MAX_NAME} bytes, with no quote, backslash or control character");
        return Err(node.problem(format!("cannot be {}", quoted(&name)), remedy));
    }
    Ok(name)
}

/// Text that goes into a CONNECT.
pub(in crate::config) fn mqtt_text<'a>(node: &Node<'a>) -> Read<'a, String> {
    let text = text(node)?;
    if text.len() > u16::MAX.into() || text.contains('\0') {
        return Err(node.problem("cannot be sent in MQTT", "give at most 65,535 bytes, and no U+0000"));
    }
    Ok(text)
}

fn url_text<'a>(node: &Node<'a>) -> Read<'a, String> {
    let text = text(node)?;
    if text.len() > MAX_URL_BYTES {
        return Err(node.problem("is too long", "give at most 16 KiB"));
    }
    Ok(text.trim().to_owned())
}

pub(in crate::config) fn broker_urls<'a>(node: &Node<'a>) -> Read<'a, Vec<BrokerUrl>> {
    let one = |node: &Node<'a>| -> Read<'a, BrokerUrl> {
        let remedy = "write one such as \"mqtts://example.com:8883\"";
        url_text(node)?.parse().map_err(|why: String| node.problem(format!("is not a broker's URL: {why}"), remedy))
    };
    match &node.value {
        Value::List(items) if (1..=MAX_URLS).contains(&items.len()) => items.iter().map(one).collect(),
        Value::List(items) => {
            Err(node.problem(format!("holds {} URLs", items.len()), format!("give from 1 to {MAX_URLS}")))
        }
        _ => Ok(vec![one(node)?]),
    }
}

pub(in crate::config) fn http_url<'a>(node: &Node<'a>) -> Read<'a, HttpUrl> {
    let why = match Url::parse(&url_text(node)?) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(HttpUrl(url)),
        Ok(_) => "it has to begin with http:// or https://".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(node.problem(format!("is not a web URL: {why}"), "write one such as \"https://example.com/ingest\""))
}

pub(in crate::config) fn headers<'a>(node: &Node<'a>) -> Read<'a, Vec<(String, Secret)>> {
    const REMEDY: &str = "write it as { Authorization = \"Bearer TOKEN\" }";
    let Value::Table(entries) = &node.value else { return Err(node.wrong_kind("a table", REMEDY)) };
    if entries.len() > MAX_HEADERS {
        return Err(node.problem("holds too many", format!("give at most {MAX_HEADERS}")));
    }
    let mut headers = Vec::new();
    for (name, node) in entries {
        let name = HeaderName::try_from(name).map_err(|_| node.problem("holds what is no header's name", REMEDY))?;
        let value = text(node).map_err(|problem| problem.within(name.as_str()))?;
        if OWN_HEADERS.contains(&name.as_str()) {
            return Err(node.problem("is set by the broker", "leave it out").within(name.as_str()));
        }
        if HeaderValue::try_from(value.trim()).is_err() {
            let why = "holds a control character, or one that is not ASCII";
            return Err(node.problem(why, "keep it on one line, and encode the rest").within(name.as_str()));
        }
        headers.push((name.to_string(), value.trim().into()));
    }
    Ok(headers)
}

pub(in crate::config) fn subscriptions<'a>(node: &Node<'a>) -> Read<'a, Vec<String>> {
    list(node, |text| match Filter::parse(text) {
        Ok(_) => Ok(text.to_owned()),
        Err(error) => Err((format!("which is not a filter: {error}"), "write one such as \"telemetry/#\"")),
    })
}

/// As the `-V` flag and Mosquitto spell it, or as a number.
pub(in crate::config) fn version<'a>(node: &Node<'a>) -> Read<'a, Version> {
    let given = match &node.value {
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        _ => text(node)?,
    };
    match given.trim().to_ascii_lowercase().trim_start_matches("mqtt").trim_start_matches('v') {
        "5" | "5.0" | "50" => Ok(Version::V5),
        "3.1.1" | "311" => Ok(Version::V311),
        "3.1" | "31" => Ok(Version::V31),
        _ => Err(node.problem(format!("cannot be {}", quoted(&given)), "choose one of \"5\", \"3.1.1\", \"3.1\"")),
    }
}

pub(in crate::config) fn pause<'a>(node: &Node<'a>) -> Read<'a, Duration> {
    duration(node)?
        .filter(|pause| (10..=86_400_000).contains(&pause.as_millis()))
        .ok_or_else(|| node.problem("is out of range", "give from \"10ms\" to \"1d\""))
}

pub(in crate::config) fn local_address<'a>(node: &Node<'a>) -> Read<'a, IpAddr> {
    match addresses(node)?[..] {
        [address] => Ok(address),
        _ => Err(node.problem("holds several addresses", "give one")),
    }
}
