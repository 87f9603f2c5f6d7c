//! A listener's `url`: what it speaks, and where.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;

use crate::transport::{parse_scheme, scheme};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ListenUrl {
    pub tls: bool,
    pub websocket: bool,
    pub address: ListenAddress,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum ListenAddress {
    /// No `url` was given, which the checks refuse.
    #[default]
    Missing,
    /// Port 0 picks a free one.
    Tcp(Hosts, u16),
    Unix(PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hosts {
    Addresses(Vec<IpAddr>),
    /// `*`, `localhost`, or a name that is looked up when the socket is opened.
    Name(String),
}

/// The room in a `sockaddr_un`.
const MAX_SOCKET_PATH: usize = 107;

impl ListenUrl {
    /// An error continues a sentence about the text. `resolve` completes the path of a Unix socket.
    pub(super) fn parse(text: &str, resolve: impl FnOnce(&str) -> PathBuf) -> Result<Self, &'static str> {
        let (name, rest) = text.trim().split_once("://").ok_or("has no scheme")?;
        let name = name.to_ascii_lowercase();
        let over_unix = if name == "unix" { Some("mqtt") } else { name.strip_suffix("+unix") };
        let (websocket, tls) =
            parse_scheme(over_unix.unwrap_or(&name)).ok_or("has a scheme that no listener speaks")?;
        let (_, usual_port) = scheme(websocket, tls);
        if rest.contains(char::is_control) {
            return Err("holds a control character");
        }
        let address = match over_unix.map(|_| resolve(rest)) {
            None => tcp_address(rest.strip_suffix('/').unwrap_or(rest), usual_port)?,
            Some(_) if rest.is_empty() => return Err("has no path"),
            Some(path) if path.as_os_str().len() > MAX_SOCKET_PATH => {
                return Err("has a path longer than the 107 bytes that a Unix socket takes");
            }
            Some(path) => ListenAddress::Unix(path),
        };
        Ok(Self { tls, websocket, address })
    }

    pub(crate) fn scheme(&self) -> &'static str {
        scheme(self.websocket, self.tls).0
    }

    /// `None` for a Unix socket.
    pub(crate) fn port(&self) -> Option<u16> {
        if let ListenAddress::Tcp(_, port) = self.address { Some(port) } else { None }
    }

    /// The addresses that can be told without looking a name up.
    pub(crate) fn known_addresses(&self) -> Vec<IpAddr> {
        match &self.address {
            ListenAddress::Tcp(Hosts::Addresses(addresses), _) => addresses.clone(),
            ListenAddress::Tcp(Hosts::Name(name), _) if name == "*" => {
                vec![Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()]
            }
            ListenAddress::Tcp(Hosts::Name(name), _) if name == "localhost" => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            _ => Vec::new(),
        }
    }
}

fn tcp_address(text: &str, usual_port: u16) -> Result<ListenAddress, &'static str> {
    if text.contains(['/', '?', '#']) {
        return Err("has a path, though a listener serves every path");
    }
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().map_err(|_| "has a port that is not a number from 0 to 65535")?),
        None => (text, usual_port),
    };
    let is_name = !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    let hosts = if let Some(inside) = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Hosts::Addresses(vec![IpAddr::V6(inside.parse().map_err(|_| "has no IPv6 address in its brackets")?)])
    } else if host.contains(':') {
        return Err("has an IPv6 address that is not in [brackets]");
    } else if is_name && host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        Hosts::Addresses(vec![IpAddr::V4(host.parse().map_err(|_| "has an IPv4 address that is not valid")?)])
    } else if is_name || host == "*" {
        Hosts::Name(host.to_ascii_lowercase())
    } else {
        return Err("has neither an address nor a host name");
    };
    Ok(ListenAddress::Tcp(hosts, port))
}

impl fmt::Display for ListenUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = self.scheme();
        match &self.address {
            ListenAddress::Missing => Ok(()),
            ListenAddress::Unix(path) if scheme == "mqtt" => write!(f, "unix://{}", path.display()),
            ListenAddress::Unix(path) => write!(f, "{scheme}+unix://{}", path.display()),
            ListenAddress::Tcp(Hosts::Name(name), port) => write!(f, "{scheme}://{name}:{port}"),
            ListenAddress::Tcp(Hosts::Addresses(addresses), port) => {
                let host = |it: &IpAddr| if it.is_ipv6() { format!("[{it}]") } else { it.to_string() };
                write!(f, "{scheme}://{}:{port}", addresses.iter().map(host).collect::<Vec<_>>().join(","))
            }
        }
    }
}
