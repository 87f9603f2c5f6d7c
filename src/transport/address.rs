//! Where another broker is, as a URL says it.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

/// It is shown without its login, path and query, any of which may be a secret.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct BrokerUrl {
    /// An IPv6 address has no brackets here.
    pub host: String,
    pub port: Option<u16>,
    pub tls: bool,
    /// The path of the WebSocket request.
    pub websocket: Option<String>,
    pub username: Option<String>,
    pub password: Option<Vec<u8>>,
}

/// The scheme's name, and its usual port.
pub(crate) fn scheme(websocket: bool, tls: bool) -> (&'static str, u16) {
    match (websocket, tls) {
        (false, false) => ("mqtt", 1883),
        (false, true) => ("mqtts", 8883),
        (true, false) => ("ws", 80),
        (true, true) => ("wss", 443),
    }
}

/// Whether the scheme of this name has WebSocket, and whether it has TLS.
pub(crate) fn parse_scheme(name: &str) -> Option<(bool, bool)> {
    let all = [(false, false), (false, true), (true, false), (true, true)];
    all.into_iter().find(|&(websocket, tls)| scheme(websocket, tls).0.eq_ignore_ascii_case(name))
}

impl BrokerUrl {
    pub(crate) fn port(&self) -> u16 {
        self.port.unwrap_or(scheme(self.websocket.is_some(), self.tls).1)
    }

    fn parse(text: &str) -> Result<Self, String> {
        // The `url` crate brings thirty others, for the sake of international host names.
        #[cfg(feature = "idna")]
        let normal = String::from(url::Url::parse(text).map_err(|error| error.to_string())?);
        #[cfg(not(feature = "idna"))]
        let normal = text.trim_ascii().to_owned();
        // Normalising supplies a slash where there is none, and one that was written is meant.
        Ok(Self::split(&normal, text.ends_with('/'))?)
    }

    /// RFC 3986, section 3.
    fn split(text: &str, ends_with_slash: bool) -> Result<Self, &'static str> {
        let (name, rest) = text.split_once(':').unwrap_or_default();
        let (websocket, tls) = parse_scheme(name).ok_or("it has to begin with mqtt://, mqtts://, ws:// or wss://")?;
        let rest = rest.strip_prefix("//").ok_or("it has no host")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (username, password) = login.split_once(':').unwrap_or((login, ""));
        let (host, port) = split_address(address)?;
        let path = match path {
            "" | "/" => (if ends_with_slash { "/" } else { "/mqtt" }).to_owned(),
            _ if !websocket => return Err("only ws:// and wss:// have a path"),
            _ => format!("/{}", path.strip_prefix('/').unwrap_or(path)),
        };
        let username = percent_decode_str(username).decode_utf8().map_err(|_| "its username is not UTF-8")?;
        Ok(Self {
            host: host.to_owned(),
            port: port.or(websocket.then(|| scheme(websocket, tls).1)),
            tls,
            websocket: websocket.then_some(path),
            username: (!username.is_empty()).then(|| username.into_owned()),
            password: (!password.is_empty()).then(|| percent_decode_str(password).collect()),
        })
    }
}

fn split_address(address: &str) -> Result<(&str, Option<u16>), &'static str> {
    let (host, port) = match address.rsplit_once(':') {
        Some(parts) if !address.ends_with(']') => parts,
        _ => (address, ""),
    };
    let host = match host.strip_prefix('[') {
        Some(rest) => {
            rest.strip_suffix(']').filter(|it| it.parse::<Ipv6Addr>().is_ok()).ok_or("invalid IPv6 address")?
        }
        None if host.is_empty() => return Err("it has no host"),
        None if !host.is_ascii() => return Err("write its host in Punycode, or turn on the Cargo feature idna"),
        None if host.contains(|c: char| c.is_control() || " :<>[\\]^|".contains(c)) => {
            return Err("its host has a character that no host name has");
        }
        None => host,
    };
    let number = port.parse().ok().filter(|_| !port.starts_with('+'));
    if number.is_none() && !port.is_empty() { Err("invalid port number") } else { Ok((host, number)) }
}

impl FromStr for BrokerUrl {
    type Err = String;

    /// No error quotes the URL.
    fn from_str(text: &str) -> Result<Self, String> {
        // These end the host's part of a URL, so in a password they make nonsense of all that follows.
        let credentials = text.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        let is_cut_short = credentials.is_some_and(|(credentials, _)| credentials.contains(['#', '?', '/']));
        match Self::parse(text) {
            Ok(url) if !(is_cut_short && text.contains('#')) => Ok(url),
            Err(why) if !is_cut_short => Err(why),
            _ => Err("in a username or password, percent-encode # as %23, ? as %3F and / as %2F".into()),
        }
    }
}

impl fmt::Display for BrokerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, host, port) = (scheme(self.websocket.is_some(), self.tls).0, &self.host, self.port());
        if host.contains(':') { write!(f, "{scheme}://[{host}]:{port}") } else { write!(f, "{scheme}://{host}:{port}") }
    }
}

impl fmt::Debug for BrokerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_means_the_same_with_and_without_normalising() {
        let mut valid = 0;
        for scheme in ["mqtt", "MQTTS", "ws", "wss", "http"] {
            for login in ["", "@", "me@", "me:@", ":token@", "m%40e:p@s:s%2F@", "zoë:pä ss@", "%FF@"] {
                for address in [
                    "a.b",
                    "a:1",
                    "a:",
                    "a:80",
                    "10.0.0.1:65535",
                    "[::1]",
                    "[::1]:9",
                    "a:65536",
                    "a:+1",
                    "a:b",
                    "a b",
                    "::1",
                    "[a]",
                    "[::1",
                    ":1",
                ] {
                    for path in ["", "/", "/x/y", "/x?y=1", "?y=1"] {
                        let text = format!("{scheme}://{login}{address}{path}");
                        let plain = BrokerUrl::split(&text, text.ends_with('/')).ok();
                        assert!(plain == BrokerUrl::parse(&text).ok(), "{text}");
                        valid += usize::from(plain.is_some());
                    }
                }
            }
        }
        assert_eq!(valid, 7 * 7 * (2 + 2 + 5 + 5));
    }

    #[test]
    fn an_international_host_needs_normalising() {
        assert_eq!(BrokerUrl::parse("ws://bücher.example").unwrap().host, "xn--bcher-kva.example");
        assert!(BrokerUrl::split("ws://bücher.example", false).unwrap_err().contains("idna"));
    }
}
