//! Readers for `[cluster]`. No error quotes a URL, which may hold a password.

use std::fmt;
use std::time::Duration;

use url::{Position, Url};

use super::node::{Node, Value, quoted};
use super::remote_values::{HttpUrl, http_url};
use super::values::{Read, duration, list, text};

const MAX_SERVERS: usize = 32;
const MAX_NAME: usize = 32;

/// A `nats` or `tls` URL with a host. It is shown without its login.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct NatsUrl(Url);

impl NatsUrl {
    pub(crate) fn expose(&self) -> &Url {
        &self.0
    }

    pub(crate) fn uses_tls(&self) -> bool {
        self.0.scheme() == "tls"
    }

    fn parse(text: &str) -> Result<Self, String> {
        let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("nats://{text}")) };
        match url.map_err(|error| error.to_string())? {
            url if !matches!(url.scheme(), "nats" | "tls") => Err("it has to begin with nats:// or tls://".into()),
            url if url.host_str().is_none_or(str::is_empty) => Err("it has no host".into()),
            url if !matches!(&url[Position::BeforePath..], "" | "/") => Err("it has a path or a query".into()),
            url => Ok(Self(url)),
        }
    }
}

impl fmt::Display for NatsUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.0.scheme(), &self.0[Position::BeforeHost..Position::AfterPort])
    }
}

impl fmt::Debug for NatsUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The texts of a list, or of one text with commas, as NATS's own tools take them.
fn servers<'a>(node: &Node<'a>) -> Read<'a, Vec<String>> {
    let items = list(node, |text| Ok(Vec::from_iter(text.split(',').map(|it| it.trim().to_owned()))))?;
    let servers = Vec::from_iter(items.into_iter().flatten().filter(|it| !it.is_empty()));
    if servers.len() > MAX_SERVERS {
        return Err(node.problem(format!("holds {} URLs", servers.len()), format!("give at most {MAX_SERVERS}")));
    }
    Ok(servers)
}

pub(in crate::config) fn nats_urls<'a>(node: &Node<'a>) -> Read<'a, Vec<NatsUrl>> {
    let refuse =
        |why| node.problem(format!("is not a NATS URL: {why}"), "write one such as \"nats://example.com:4222\"");
    servers(node)?.iter().map(|text| NatsUrl::parse(text).map_err(refuse)).collect()
}

pub(in crate::config) fn monitor_urls<'a>(node: &Node<'a>) -> Read<'a, Vec<HttpUrl>> {
    servers(node)?.into_iter().map(|text| http_url(&Node { value: Value::Text(text), bare: None, ..*node })).collect()
}

/// It is a part of the names of streams, subjects and a folder.
pub(in crate::config) fn cluster_name<'a>(node: &Node<'a>) -> Read<'a, String> {
    let name = text(node)?;
    if name.len() > MAX_NAME || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        let remedy = format!("use up to {MAX_NAME} of A to Z, a to z, digits, - and _");
        return Err(node.problem(format!("cannot be {}", quoted(&name)), remedy));
    }
    Ok(name)
}

pub(in crate::config) fn lease<'a>(node: &Node<'a>) -> Read<'a, Duration> {
    duration(node)?
        .filter(|lease| (3..=3600).contains(&lease.as_secs()))
        .ok_or_else(|| node.problem("is out of range", "give from 3 seconds to an hour"))
}
