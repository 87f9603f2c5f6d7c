//! The stack of one connection: PROXY, then TLS, then WebSocket, each of them optional.

use std::cell::Cell;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::LocalKey;
use std::{fmt, mem};

use super::error::{Layer, TransportError};
use super::proxy::{HeaderReader, ProxyRules};
use super::records::Records;
use super::tls::{ClientTls, ServerTls, Tls};
use super::websocket::WebSocket;
use super::{Side, Status};

/// The most that a client takes from a server in each handshake.
const MAX_SERVER_HANDSHAKE: usize = 512 * 1024;

/// A thread's working buffer that one huge packet has grown past this is given back.
const MAX_SCRATCH: usize = 256 * 1024;

thread_local! {
    /// TLS records while they are decrypted in place.
    static RECORDS: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    /// WebSocket bytes on their way into TLS.
    static FRAMES: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// What a listener puts below MQTT.
#[derive(Clone)]
pub(crate) struct ServerOptions<'a> {
    pub proxy_protocol: bool,
    pub proxy_rules: ProxyRules,
    pub tls: Option<&'a ServerTls>,
    pub websocket: bool,
    /// The pages that may connect from a browser; `None` allows all. Programs that send no `Origin` always may.
    pub origins: Option<Arc<[String]>>,
    /// The most bytes in each of the PROXY header, the TLS handshake and the upgrade request; `usize::MAX` leaves only
    /// their built-in limits.
    pub max_handshake: usize,
}

impl Default for ServerOptions<'_> {
    fn default() -> Self {
        Self {
            proxy_protocol: false,
            proxy_rules: ProxyRules::default(),
            tls: None,
            websocket: false,
            origins: None,
            max_handshake: usize::MAX,
        }
    }
}

/// What a client puts below MQTT.
#[derive(Clone, Copy)]
pub(crate) struct ClientOptions<'a> {
    pub tls: Option<&'a ClientTls>,
    /// A name or an address; IPv6 with or without brackets.
    pub host: &'a str,
    pub port: u16,
    /// The path and query to ask for, or `None` for no WebSocket.
    pub websocket_path: Option<&'a str>,
}

/// What another node of a cluster has found out about a client, whose socket and layers it keeps.
#[derive(Clone, Debug)]
pub(crate) struct Relayed {
    pub node: Box<str>,
    /// As [`Layers::name`].
    pub transport: &'static str,
    /// The common name and the subject of its certificate, if it has shown one.
    pub certificate: Option<(Option<String>, Option<String>)>,
}

/// Everything between a socket and MQTT. It holds bytes only while a header or a TLS record is incomplete.
pub(crate) struct Layers {
    side: Side,
    /// Set by the first error, after which the layers are in no state to go on.
    failed: bool,
    peer_closed: bool,
    /// The innermost layer that the peer has sent a byte of.
    begun: Option<Layer>,
    proxy: Option<Box<HeaderReader>>,
    proxied_address: Option<SocketAddr>,
    /// The common name in a certificate that the proxy has verified.
    proxied_name: Option<Box<str>>,
    relayed: Option<Box<Relayed>>,
    tls: Option<Box<Tls>>,
    records: Records,
    websocket: Option<WebSocket>,
    /// Packets sent before the handshakes finished.
    waiting: Vec<u8>,
}

impl Layers {
    pub(crate) fn server(options: ServerOptions<'_>) -> Self {
        let limit = options.max_handshake;
        Self {
            proxy: options.proxy_protocol.then(|| Box::new(HeaderReader::new(limit, options.proxy_rules))),
            tls: options.tls.map(|tls| Box::new(Tls::server(tls, limit))),
            websocket: options.websocket.then(|| WebSocket::server(options.origins, limit)),
            ..Self::bare(Side::Server)
        }
    }

    /// They pass bytes unchanged.
    pub(crate) fn of_relayed(relayed: Relayed) -> Self {
        Self { relayed: Some(Box::new(relayed)), ..Self::bare(Side::Server) }
    }

    /// The node that has the socket, if that is another.
    pub(crate) fn relayed_by(&self) -> Option<&str> {
        self.relayed.as_ref().map(|relayed| &*relayed.node)
    }

    fn relayed_certificate(&self) -> Option<&(Option<String>, Option<String>)> {
        self.relayed.as_ref()?.certificate.as_ref()
    }

    /// Fails only for a host that cannot be a TLS server's name.
    pub(crate) fn client(options: ClientOptions<'_>) -> Result<Self, TransportError> {
        let host = options.host.trim_start_matches('[').trim_end_matches(']');
        let tls = options.tls.map(|tls| Tls::client(tls, host, MAX_SERVER_HANDSHAKE)).transpose()?;
        let default_port = if tls.is_some() { 443 } else { 80 };
        let port = (options.port != default_port).then_some(options.port);
        Ok(Self {
            tls: tls.map(Box::new),
            websocket: options.websocket_path.map(|path| WebSocket::client(host, port, path, MAX_SERVER_HANDSHAKE)),
            ..Self::bare(Side::Client)
        })
    }

    fn bare(side: Side) -> Self {
        Self {
            side,
            failed: false,
            peer_closed: false,
            begun: None,
            proxy: None,
            proxied_address: None,
            proxied_name: None,
            relayed: None,
            tls: None,
            records: Records::default(),
            websocket: None,
            waiting: Vec::new(),
        }
    }

    /// Consumes `wire`, appends the MQTT bytes in it to `plain`, and appends what must go out to `reply`.
    ///
    /// After an error, write `reply`, which tells the peer why, and close. `plain` has all that preceded the fault.
    pub(crate) fn receive(
        &mut self,
        wire: &[u8],
        plain: &mut Vec<u8>,
        reply: &mut Vec<u8>,
    ) -> Result<Status, TransportError> {
        if self.failed || self.peer_closed {
            return Ok(Status::Closed);
        }
        let result = self.unwrap_layers(wire, plain, reply);
        match result {
            Ok(Status::Open) => self.advance_handshakes(reply),
            Ok(Status::Closed) => self.peer_closed = true,
            Err(_) => {
                self.close(reply);
                self.failed = true;
            }
        }
        result
    }

    fn unwrap_layers(
        &mut self,
        mut wire: &[u8],
        plain: &mut Vec<u8>,
        reply: &mut Vec<u8>,
    ) -> Result<Status, TransportError> {
        if let Some(proxy) = &mut self.proxy {
            self.begun = Some(Layer::Proxy);
            let Some(header) = proxy.read(wire)? else { return Ok(Status::Open) };
            (self.proxy, self.proxied_address, wire) = (None, header.source, header.rest);
            self.proxied_name = header.certificate_name;
            if header.is_probe {
                return Ok(Status::Closed);
            }
        }
        if !wire.is_empty() && self.begun != Some(Layer::WebSocket) {
            self.begun = Some(if self.tls.is_some() { Layer::Tls } else { Layer::WebSocket });
        }
        match (&mut self.tls, &mut self.websocket) {
            (None, None) => {
                plain.extend_from_slice(wire);
                Ok(Status::Open)
            }
            (None, Some(websocket)) => websocket.receive(wire, plain, reply),
            (Some(tls), None) => with_scratch(&RECORDS, |records| {
                tls.receive(wire, records, reply, &mut |data| plain.extend_from_slice(data))
            }),
            (Some(tls), Some(websocket)) => with_scratch(&FRAMES, |frames| {
                let mut inner = Ok(Status::Open);
                let outer = with_scratch(&RECORDS, |records| {
                    tls.receive(wire, records, reply, &mut |data| {
                        if matches!(inner, Ok(Status::Open)) && !data.is_empty() {
                            self.begun = Some(Layer::WebSocket);
                            inner = websocket.receive(data, plain, frames);
                        }
                    })
                });
                tls.send(frames, reply);
                if inner? == Status::Closed { Ok(Status::Closed) } else { outer }
            }),
        }
    }

    /// Appends `plain`, which is whole packets, to `wire` as one WebSocket frame. Over TLS a server cuts it as
    /// [`Records`] says, with a frame for each piece.
    ///
    /// Until the handshakes finish it waits, and goes out in a later reply. A client's first call, even with nothing
    /// to send, yields its first handshake bytes.
    pub(crate) fn send(&mut self, plain: &[u8], wire: &mut Vec<u8>) {
        if self.failed {
            return;
        }
        if self.is_established() {
            self.wrap(plain, wire);
        } else {
            self.waiting.extend_from_slice(plain);
            self.advance_handshakes(wire);
        }
    }

    /// On an established server connection, says that the next calls of `send` together are `length` bytes of whole
    /// packets. They then share one WebSocket frame.
    pub(crate) fn expect_parts(&mut self, length: usize, wire: &mut Vec<u8>) {
        if !self.failed {
            self.write_websocket(wire, |websocket, out| websocket.begin(length, out));
        }
    }

    fn advance_handshakes(&mut self, wire: &mut Vec<u8>) {
        if self.is_established() {
            if !self.waiting.is_empty() {
                let waiting = mem::take(&mut self.waiting);
                self.wrap(&waiting, wire);
            }
        } else if let Some(tls) = self.tls.as_mut().filter(|tls| tls.is_handshaking()) {
            tls.start(wire);
        } else {
            self.write_websocket(wire, WebSocket::start);
        }
    }

    fn wrap(&mut self, mut plain: &[u8], wire: &mut Vec<u8>) {
        if self.side == Side::Client || self.tls.is_none() {
            return self.wrap_piece(plain, wire);
        }
        while !plain.is_empty() {
            let piece;
            (piece, plain) = plain.split_at(self.records.next_length(plain));
            self.wrap_piece(piece, wire);
        }
    }

    fn wrap_piece(&mut self, plain: &[u8], wire: &mut Vec<u8>) {
        match (&mut self.tls, &self.websocket) {
            (None, None) => wire.extend_from_slice(plain),
            (Some(tls), None) => tls.send(plain, wire),
            (_, Some(_)) => self.write_websocket(wire, |websocket, out| websocket.send(plain, out)),
        }
    }

    fn write_websocket(&mut self, wire: &mut Vec<u8>, write: impl FnOnce(&mut WebSocket, &mut Vec<u8>)) {
        match (&mut self.tls, &mut self.websocket) {
            (_, None) => {}
            (None, Some(websocket)) => write(websocket, wire),
            (Some(tls), Some(websocket)) => with_scratch(&FRAMES, |frames| {
                write(websocket, frames);
                tls.send(frames, wire);
            }),
        }
    }

    /// Appends each layer's goodbye, unless it has been said. Nothing is sent after it.
    pub(crate) fn close(&mut self, wire: &mut Vec<u8>) {
        self.write_websocket(wire, WebSocket::close);
        if let Some(tls) = &mut self.tls {
            tls.close(wire);
        }
    }

    /// Explains a connection that has ended, if it did so in the middle of a handshake. A client that never began it
    /// is a health probe, and no failure.
    pub(crate) fn interrupted(&self) -> Option<TransportError> {
        let layer = self.handshaking_layer().filter(|&layer| self.side == Side::Client || self.begun == Some(layer));
        layer.map(|layer| TransportError::Interrupted { side: self.side, layer })
    }

    fn handshaking_layer(&self) -> Option<Layer> {
        if self.proxy.is_some() {
            Some(Layer::Proxy)
        } else if self.is_tls_handshaking() {
            Some(Layer::Tls)
        } else {
            self.websocket.as_ref().is_some_and(WebSocket::is_upgrading).then_some(Layer::WebSocket)
        }
    }

    /// Whether every handshake has succeeded, and nothing has failed since.
    pub(crate) fn is_established(&self) -> bool {
        !self.failed && self.handshaking_layer().is_none()
    }

    /// Whether the next `receive` may do public-key arithmetic.
    pub(crate) fn is_tls_handshaking(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.is_handshaking())
    }

    /// Whether bytes pass unchanged from now on, so that the layers can be dropped.
    pub(crate) fn is_transparent(&self) -> bool {
        self.proxy.is_none() && self.tls.is_none() && self.websocket.is_none() && self.relayed.is_none()
    }

    /// The client's address according to the PROXY header.
    pub(crate) fn proxied_address(&self) -> Option<SocketAddr> {
        self.proxied_address
    }

    /// The upgrade request's `X-Forwarded-For` headers, joined by commas. Anyone can write these.
    pub(crate) fn forwarded_for(&self) -> Option<&str> {
        self.websocket.as_ref()?.forwarded_for()
    }

    /// The common name in the peer's verified certificate.
    pub(crate) fn certificate_name(&self) -> Option<String> {
        let proxied = self.proxied_name.as_deref().map(str::to_owned).or_else(|| self.relayed_certificate()?.0.clone());
        proxied.or_else(|| self.tls.as_ref().filter(|_| !self.failed)?.peer_certificate()?.common_name())
    }

    /// Its whole subject, as OpenSSL writes it for RFC 2253.
    pub(crate) fn certificate_subject(&self) -> Option<String> {
        let relayed = self.relayed_certificate().and_then(|(_, subject)| subject.clone());
        relayed.or_else(|| self.tls.as_ref().filter(|_| !self.failed)?.peer_certificate()?.distinguished_name())
    }

    pub(crate) fn has_client_certificate(&self) -> bool {
        !self.failed
            && (self.proxied_name.is_some()
                || self.relayed_certificate().is_some()
                || self.tls.as_ref().is_some_and(|tls| !tls.peer_chain().is_empty()))
    }

    /// Whether newly loaded settings revoke the client's certificate. No signature is checked, so a reload can ask this
    /// of every connection.
    pub(crate) fn is_revoked_by(&self, settings: &ServerTls) -> bool {
        self.tls.as_ref().is_some_and(|tls| settings.revokes(tls.peer_chain()))
    }

    pub(crate) fn name(&self) -> &'static str {
        match (self.tls.is_some(), self.websocket.is_some()) {
            (false, false) => self.relayed.as_ref().map_or("tcp", |relayed| relayed.transport),
            (true, false) => "tls",
            (false, true) => "ws",
            (true, true) => "wss",
        }
    }
}

impl fmt::Debug for Layers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layers").field("name", &self.name()).field("opening", &self.handshaking_layer()).finish()
    }
}

/// Lends an empty buffer that all of a thread's connections share.
fn with_scratch<T>(key: &'static LocalKey<Cell<Vec<u8>>>, work: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let mut scratch = key.take();
    let result = work(&mut scratch);
    if scratch.capacity() <= MAX_SCRATCH {
        scratch.clear();
        key.set(scratch);
    }
    result
}
