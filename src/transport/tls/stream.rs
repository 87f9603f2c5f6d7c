//! One TLS connection, over rustls's unbuffered interface so that an idle one holds no buffer.

use std::mem;

use rustls::client::UnbufferedClientConnection;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{ConnectionState, EncodeError, EncodeTlsData, EncryptError, UnbufferedStatus};
use rustls::{CommonState, HandshakeKind};

use super::certificate::Certificate;
use super::failure::TlsFailure;
use super::hello::{self, HelloSummary};
use super::names::OptionNames;
use super::verify::note_refused;
use super::{ClientTls, ServerTls};
use crate::transport::detect::{DETECTION_BYTES, Protocol};
use crate::transport::error::Layer;
use crate::transport::{Side, Status, TransportError};

/// The largest handshake message, 64 KiB, with room for the records that it is spread over.
const MAX_INCOMPLETE: usize = 128 * 1024;

/// RFC 8446 5.1.
const MAX_RECORD_PAYLOAD: usize = 16 * 1024;

/// What a record adds at most: its header, TLS 1.2's explicit nonce and the tag.
const RECORD_OVERHEAD: usize = 5 + 8 + 16;

/// A fatal unexpected_message alert, by which a peer that does not speak TLS can tell that we do.
const NOT_TLS_ALERT: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 10];

pub(crate) struct Tls {
    connection: Connection,
    /// The start of a record, or of a handshake message spread over several.
    incomplete: Vec<u8>,
    handshake_bytes: usize,
    max_handshake: usize,
    /// Whether the peer is known to speak TLS.
    recognised: bool,
    hello: HelloSummary,
    writing: Writing,
}

enum Connection {
    /// The server's settings depend on the ClientHello.
    AwaitingHello(ServerTls),
    Server(UnbufferedServerConnection),
    Client(UnbufferedClientConnection, &'static OptionNames),
}

#[derive(Clone, Copy, PartialEq)]
enum Writing {
    Open,
    Closed,
    /// TLS 1.2 cannot change keys, and may protect only so many records with one.
    Exhausted,
}

/// What to do once rustls has nothing left to read.
#[derive(Clone, Copy)]
enum Intent<'a> {
    Read,
    Send(&'a [u8]),
    Close,
}

/// What a call into rustls came to.
enum Step {
    Again,
    Done(Status),
}

type Sink<'a> = &'a mut dyn FnMut(&[u8]);

impl Tls {
    pub(crate) fn server(tls: &ServerTls, max_handshake: usize) -> Self {
        Self::new(Connection::AwaitingHello(tls.clone()), max_handshake)
    }

    pub(crate) fn client(tls: &ClientTls, host: &str, max_handshake: usize) -> Result<Self, TransportError> {
        let name = ServerName::try_from(host.to_owned()).map_err(|_| TransportError::InvalidHost(host.to_owned()))?;
        let connection = UnbufferedClientConnection::new(tls.config(), name)
            .map_err(|error| TlsFailure::of_client(tls.names, error))?;
        Ok(Self::new(Connection::Client(connection, tls.names), max_handshake))
    }

    fn new(connection: Connection, max_handshake: usize) -> Self {
        Self {
            connection,
            incomplete: Vec::new(),
            handshake_bytes: 0,
            max_handshake,
            recognised: false,
            hello: HelloSummary::default(),
            writing: Writing::Open,
        }
    }

    /// Writes a client's hello, the first time.
    pub(crate) fn start(&mut self, wire: &mut Vec<u8>) {
        self.flush(wire);
    }

    /// Decrypts `wire` in `scratch`, handing each record's plaintext to `sink`.
    pub(crate) fn receive(
        &mut self,
        mut wire: &[u8],
        scratch: &mut Vec<u8>,
        reply: &mut Vec<u8>,
        sink: Sink<'_>,
    ) -> Result<Status, TransportError> {
        if self.writing == Writing::Exhausted {
            return Err(self.failure(rustls::Error::EncryptError));
        }
        if self.is_handshaking() {
            // Data may follow the handshake in the same read, and must not count against its limit.
            let allowed;
            (allowed, wire) = wire.split_at(wire.len().min(self.max_handshake - self.handshake_bytes));
            self.handshake_bytes += allowed.len();
            let status = self.feed(allowed, scratch, reply, sink)?;
            if self.is_handshaking() && self.handshake_bytes == self.max_handshake {
                return Err(TransportError::HandshakeTooLarge { layer: Layer::Tls, limit: self.max_handshake });
            }
            if wire.is_empty() || status == Status::Closed {
                return Ok(status);
            }
        }
        self.feed(wire, scratch, reply, sink)
    }

    fn feed(
        &mut self,
        wire: &[u8],
        scratch: &mut Vec<u8>,
        reply: &mut Vec<u8>,
        sink: Sink<'_>,
    ) -> Result<Status, TransportError> {
        let mut incomplete = mem::take(&mut self.incomplete);
        let continues = !incomplete.is_empty();
        scratch.clear();
        let records = if continues { &mut incomplete } else { scratch };
        records.extend_from_slice(wire);

        let (used, status) = match self.recognise(records, reply)? {
            true => self.read(records, reply, sink)?,
            false => (0, Status::Open),
        };
        let rest = &records[used..];
        if status == Status::Open {
            if rest.len() > MAX_INCOMPLETE {
                // rustls must not be called again without the bytes that it points into.
                self.writing = Writing::Closed;
                return Err(TransportError::HandshakeTooLarge { layer: Layer::Tls, limit: MAX_INCOMPLETE });
            }
            // A record that trickles in grows in place instead of being copied each time.
            self.incomplete = if continues && used == 0 { incomplete } else { rest.to_vec() };
        }
        Ok(status)
    }

    /// Looks at the peer's first record, and returns whether rustls can take over.
    fn recognise(&mut self, records: &[u8], reply: &mut Vec<u8>) -> Result<bool, TransportError> {
        if self.recognised || records.len() < DETECTION_BYTES {
            return Ok(self.recognised);
        }
        let (side, found) = (self.side(), Protocol::of(records));
        if !matches!(found, Protocol::TlsHandshake | Protocol::TlsAlert) {
            if side == Side::Server {
                reply.extend_from_slice(&NOT_TLS_ALERT);
            }
            return Err(TransportError::WrongProtocol { side, expected: Layer::Tls, found });
        }
        if let Connection::AwaitingHello(tls) = &self.connection {
            let Some(record) = hello::first_record(records) else { return Ok(false) };
            self.hello = HelloSummary::read(record, tls.key_algorithm());
            let connection = UnbufferedServerConnection::new(tls.config_for(self.hello));
            self.connection = Connection::Server(connection.map_err(|error| self.failure(error))?);
        }
        self.recognised = true;
        Ok(true)
    }

    fn read(
        &mut self,
        records: &mut [u8],
        reply: &mut Vec<u8>,
        sink: Sink<'_>,
    ) -> Result<(usize, Status), TransportError> {
        let result = if self.is_handshaking() {
            // Data right behind the handshake waits until the peer has passed the last check.
            let mut early = Vec::new();
            let result = self.drive(records, Intent::Read, reply, &mut |data| early.extend_from_slice(data));
            self.check_resumed_certificate().and_then(|()| {
                sink(&early);
                result
            })
        } else {
            self.drive(records, Intent::Read, reply, sink)
        };
        result.map_err(|error| {
            self.flush(reply);
            self.writing = Writing::Closed;
            self.failure(error)
        })
    }

    /// Each resumption earns a new ticket, so without this a client certificate would never expire.
    fn check_resumed_certificate(&self) -> Result<(), rustls::Error> {
        let resumed = self.state().and_then(CommonState::handshake_kind) == Some(HandshakeKind::Resumed);
        match resumed.then(|| self.peer_certificate()).flatten() {
            Some(certificate) => {
                certificate.check_validity(UnixTime::now()).inspect_err(|_| note_refused(&certificate))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn send(&mut self, plain: &[u8], wire: &mut Vec<u8>) {
        if !plain.is_empty() {
            self.write(Intent::Send(plain), wire);
        }
    }

    pub(crate) fn close(&mut self, wire: &mut Vec<u8>) {
        self.write(Intent::Close, wire);
        self.writing = Writing::Closed;
    }

    fn write(&mut self, intent: Intent<'_>, wire: &mut Vec<u8>) {
        if self.writing != Writing::Open || self.is_handshaking() {
            return;
        }
        // rustls keeps offsets into these bytes, though they hold nothing that it can act on yet.
        let mut incomplete = mem::take(&mut self.incomplete);
        match self.drive(&mut incomplete, intent, wire, &mut |_| {}) {
            Ok((used, _)) => drop(incomplete.drain(..used)),
            Err(_) => {
                // rustls has queued a close_notify, so the peer will not wait for what was not sent.
                self.flush(wire);
                self.writing = Writing::Exhausted;
            }
        }
        self.incomplete = incomplete;
    }

    /// Writes what rustls has queued, such as the alert for an error, without letting it read any further.
    fn flush(&mut self, wire: &mut Vec<u8>) {
        while self.state().is_some_and(CommonState::wants_write) {
            if self.step(&mut [], Intent::Read, wire, &mut |_| {}).is_err() {
                break;
            }
        }
    }

    /// Returns how many bytes of `records` rustls has finished with.
    fn drive(
        &mut self,
        records: &mut [u8],
        intent: Intent<'_>,
        wire: &mut Vec<u8>,
        sink: Sink<'_>,
    ) -> Result<(usize, Status), rustls::Error> {
        let mut used = 0;
        loop {
            let (discard, step) = self.step(&mut records[used..], intent, wire, sink)?;
            used += discard;
            if let Step::Done(status) = step {
                return Ok((used, status));
            }
        }
    }

    fn step(
        &mut self,
        records: &mut [u8],
        intent: Intent<'_>,
        wire: &mut Vec<u8>,
        sink: Sink<'_>,
    ) -> Result<(usize, Step), rustls::Error> {
        match &mut self.connection {
            Connection::AwaitingHello(_) => Ok((0, Step::Done(Status::Open))),
            Connection::Server(connection) => act(connection.process_tls_records(records), intent, wire, sink),
            Connection::Client(connection, _) => act(connection.process_tls_records(records), intent, wire, sink),
        }
    }

    pub(crate) fn is_handshaking(&self) -> bool {
        self.state().is_none_or(CommonState::is_handshaking)
    }

    /// Empty until the handshake has shown that the peer holds the first certificate's key.
    pub(crate) fn peer_chain(&self) -> &[CertificateDer<'static>] {
        self.state()
            .filter(|state| !state.is_handshaking())
            .and_then(CommonState::peer_certificates)
            .unwrap_or_default()
    }

    pub(crate) fn peer_certificate(&self) -> Option<Certificate<'_>> {
        Certificate::parse(self.peer_chain().first()?).ok()
    }

    fn state(&self) -> Option<&CommonState> {
        match &self.connection {
            Connection::AwaitingHello(_) => None,
            Connection::Server(connection) => Some(connection),
            Connection::Client(connection, _) => Some(connection),
        }
    }

    fn side(&self) -> Side {
        if matches!(self.connection, Connection::Client(..)) { Side::Client } else { Side::Server }
    }

    fn failure(&self, error: rustls::Error) -> TransportError {
        match self.connection {
            Connection::Client(_, names) => TlsFailure::of_client(names, error).into(),
            _ => TlsFailure::of_server(self.hello, error).into(),
        }
    }
}

fn act<Data>(
    UnbufferedStatus { mut discard, state }: UnbufferedStatus<'_, '_, Data>,
    intent: Intent<'_>,
    wire: &mut Vec<u8>,
    sink: Sink<'_>,
) -> Result<(usize, Step), rustls::Error> {
    let step = match state? {
        ConnectionState::ReadTraffic(mut traffic) => {
            while let Some(record) = traffic.next_record().transpose()? {
                discard += record.discard;
                sink(record.payload);
            }
            Step::Again
        }
        ConnectionState::EncodeTlsData(data) => {
            encode(data, wire);
            Step::Again
        }
        ConnectionState::TransmitTlsData(data) => {
            data.done();
            Step::Again
        }
        ConnectionState::WriteTraffic(mut traffic) => {
            match intent {
                Intent::Read => {}
                Intent::Send(plain) => {
                    let size = plain.len() + plain.len().div_ceil(MAX_RECORD_PAYLOAD) * RECORD_OVERHEAD;
                    encrypt(size, wire, |room| traffic.encrypt(plain, room))?;
                }
                Intent::Close => encrypt(2 + RECORD_OVERHEAD, wire, |room| traffic.queue_close_notify(room))?,
            }
            Step::Done(Status::Open)
        }
        ConnectionState::PeerClosed | ConnectionState::Closed => Step::Done(Status::Closed),
        // Waiting for more of the handshake; early data is never enabled.
        _ => Step::Done(Status::Open),
    };
    Ok((discard, step))
}

fn encode<Data>(mut data: EncodeTlsData<'_, Data>, wire: &mut Vec<u8>) {
    let start = wire.len();
    while let Err(EncodeError::InsufficientSize(size)) = data.encode(&mut wire[start..]) {
        wire.resize(start + size.required_size, 0);
    }
}

/// `size` is a guess, which is too small when a key update is due or the client asked for short records.
fn encrypt(
    mut size: usize,
    wire: &mut Vec<u8>,
    mut write: impl FnMut(&mut [u8]) -> Result<usize, EncryptError>,
) -> Result<(), rustls::Error> {
    let start = wire.len();
    loop {
        wire.resize(start + size, 0);
        match write(&mut wire[start..]) {
            Ok(written) => {
                wire.truncate(start + written);
                return Ok(());
            }
            Err(EncryptError::InsufficientSize(needed)) => size = needed.required_size,
            Err(EncryptError::EncryptExhausted) => {
                wire.truncate(start);
                return Err(rustls::Error::EncryptError);
            }
        }
    }
}
