//! Opens the sockets of the MQTT listeners, at start-up and when a reload adds one.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::os::fd::OwnedFd;

use super::error::Cause;
use crate::config::{self, ConfigError, Hosts, ListenAddress, Startup};
use crate::runtime::{self, ListenOptions, SocketFile};
use crate::shard::{Listener, ListenerId, Listeners, Settings};

/// The listeners that have sockets. The shards hold those.
pub(crate) struct OpenListeners {
    open: BTreeMap<ListenerId, Open>,
    backlog: u32,
    shards: usize,
    /// In a cluster, the sockets outlast the shards, so that no client is refused between two brokers.
    keeps_copies: bool,
}

struct Open {
    copies: Vec<Vec<OwnedFd>>,
    port: Option<u16>,
    addresses: Vec<String>,
    _file: Option<SocketFile>,
}

/// What the shards have to do to follow the settings.
pub(crate) struct SocketChanges {
    pub closed: Vec<ListenerId>,
    /// For each shard, which has its own socket for every address.
    pub opened: Vec<Vec<(ListenerId, OwnedFd)>>,
}

impl OpenListeners {
    pub fn new(started: &Startup, shards: usize) -> Self {
        let (backlog, keeps_copies) = (started.server.listen_backlog as u32, started.cluster.is_on());
        Self { open: BTreeMap::new(), backlog, shards, keeps_copies }
    }

    /// For a new broker: each shard's sockets, whether or not another broker has had them.
    pub fn for_new_shards(&mut self, settings: &Settings) -> Result<Vec<Vec<(ListenerId, OwnedFd)>>, Cause> {
        let mut kept = Vec::new();
        for (&id, open) in &self.open {
            kept.extend(copy(&open.copies)?.into_iter().map(|group| (id, group)));
        }
        let mut sockets = self.follow(settings)?.opened;
        for (id, group) in kept {
            deal(id, group, &mut sockets);
        }
        Ok(sockets)
    }

    /// Opens what is new in `settings`, and forgets what is gone. After an error nothing has changed.
    pub fn follow(&mut self, settings: &Settings) -> Result<SocketChanges, Cause> {
        let closed: Vec<_> = self.open.keys().copied().filter(|&id| settings.listeners.get(id).is_none()).collect();
        let mut changes = SocketChanges { closed, opened: (0..self.shards).map(|_| Vec::new()).collect() };
        let mut added = Vec::new();
        for listener in settings.listeners.iter().filter(|it| !self.open.contains_key(&it.id)) {
            let (mut open, groups) = self.open(listener, &changes.closed, settings.config.listener.is_empty())?;
            listener.figures.addresses.get_or_init(|| open.addresses.clone());
            if self.keeps_copies {
                open.copies = copy(&groups)?;
            }
            added.push((listener.id, open));
            for group in groups {
                deal(listener.id, group, &mut changes.opened);
            }
        }
        self.open.retain(|id, _| !changes.closed.contains(id));
        self.open.extend(added);
        Ok(changes)
    }

    /// Fails if another program holds one of the addresses. Nothing stays open.
    pub fn check(self, settings: &Settings) -> Result<(), Cause> {
        settings.listeners.iter().try_for_each(|it| self.open(it, &[], settings.config.listener.is_empty()).map(drop))
    }

    /// Removes the files of Unix sockets.
    pub fn clear(&mut self) {
        self.open.clear();
    }

    /// A socket for each address and shard.
    fn open(
        &self,
        Listener { config, .. }: &Listener,
        closing: &[ListenerId],
        is_built_in: bool,
    ) -> Result<(Open, Vec<Vec<OwnedFd>>), Cause> {
        let (hosts, mut port) = match &config.url.address {
            ListenAddress::Tcp(hosts, port) => (hosts, *port),
            ListenAddress::Unix(path) => {
                let (file, sockets) = runtime::listen_at(path, self.backlog, self.shards).map_err(|error| {
                    let remedy = "give a free path, in a directory that the broker's user may write to";
                    ConfigError::new(format!("cannot listen here: {error}"), remedy).in_file(path)
                })?;
                let addresses = vec![path.display().to_string()];
                return Ok((Open { copies: Vec::new(), port: None, addresses, _file: Some(file) }, vec![sockets]));
            }
            ListenAddress::Missing => unreachable!("the settings have been checked"),
        };
        let addresses = addresses_of(config, hosts)?;
        let has_ipv4 = addresses.iter().any(IpAddr::is_ipv4);
        let options = ListenOptions {
            backlog: self.backlog,
            copies: self.shards,
            only_v6: has_ipv4 || config.ipv6_only,
            interface: config.interface.as_deref(),
            takes_over: closing.iter().any(|id| self.open[id].port == Some(port)),
        };
        let (mut groups, mut bound) = (Vec::new(), Vec::new());
        for address in addresses {
            let group = match runtime::listen_on(SocketAddr::new(address, port), &options) {
                Ok(group) => group,
                // A name stands for whichever of its addresses this machine can have.
                Err(error) if matches!(hosts, Hosts::Name(_)) && has_ipv4 && error.lacks_ipv6() => continue,
                Err(error) if is_built_in => {
                    let (bind, port) = built_in_keys(config);
                    return Err(error.with_settings(bind, port).into());
                }
                Err(error) => return Err(error.into()),
            };
            port = group[0].local_addr().map_or(port, |address| address.port());
            bound.push(SocketAddr::new(address, port).to_string());
            groups.push(group.into_iter().map(OwnedFd::from).collect());
        }
        Ok((Open { copies: Vec::new(), port: Some(port), addresses: bound, _file: None }, groups))
    }
}

fn deal(id: ListenerId, group: Vec<OwnedFd>, shards: &mut [Vec<(ListenerId, OwnedFd)>]) {
    for (sockets, socket) in shards.iter_mut().zip(group) {
        sockets.push((id, socket));
    }
}

fn copy(groups: &[Vec<OwnedFd>]) -> io::Result<Vec<Vec<OwnedFd>>> {
    groups.iter().map(|group| group.iter().map(OwnedFd::try_clone).collect()).collect()
}

fn addresses_of(config: &config::Listener, hosts: &Hosts) -> Result<Vec<IpAddr>, ConfigError> {
    let mut addresses = config.url.known_addresses();
    if let (Hosts::Name(name), []) = (hosts, &addresses[..]) {
        let found = (name.as_str(), 0).to_socket_addrs().map_err(|error| {
            ConfigError::new(format!("cannot listen on {name}: {error}"), "give one of this machine's addresses")
        })?;
        addresses.extend(found.map(|address| address.ip()));
        addresses.sort_unstable();
        addresses.dedup();
    }
    Ok(addresses)
}

/// The keys that choose the address and the port of a listener of `[server]` or `[tls]`.
fn built_in_keys(config: &config::Listener) -> (&'static str, &'static str) {
    match (config.url.tls, config.url.websocket) {
        (false, false) => ("server.bind", "server.port"),
        (false, true) => ("server.bind", "server.websocket_port"),
        (true, false) => ("tls.bind", "tls.port"),
        (true, true) => ("tls.bind", "tls.websocket_port"),
    }
}

/// Where the listeners of one kind are bound: `mqtt`, `mqtts`, `ws`, `wss` or `unix`.
pub(crate) fn bound_addresses(listeners: &Listeners, kind: &str) -> Vec<String> {
    let is_wanted = |it: &&Listener| kind == it.config.url.port().map_or("unix", |_| it.config.url.scheme());
    listeners.iter().filter(is_wanted).filter_map(|it| it.figures.addresses.get()).flatten().cloned().collect()
}

/// The port that the broker is known by on its own machine, or 0 if it has only Unix sockets.
pub(crate) fn first_port(listeners: &Listeners) -> u16 {
    let mut addresses = ["mqtt", "mqtts", "ws", "wss"].into_iter().flat_map(|kind| bound_addresses(listeners, kind));
    addresses.find_map(|address| address.parse::<SocketAddr>().ok()).map_or(0, |address| address.port())
}

/// For the start-up line. `None` leaves the field out.
pub(crate) fn joined<T: ToString>(addresses: &[T]) -> Option<impl tracing::Value + use<T>> {
    let texts: Vec<_> = addresses.iter().map(T::to_string).collect();
    (!texts.is_empty()).then(|| tracing::field::display(texts.join(",")))
}
