//! A bridge's socket, with its TLS and WebSocket layers. It knows nothing of MQTT.

use std::fmt::Display;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::bridge::calls::{Call, LinkEvent};
use crate::bridge::plan::BridgePlan;
use crate::outbound::connect;
use crate::transport::{ClientOptions, Layers, Status, misdirected};

const READ_SIZE: usize = 64 << 10;
const CLOSED: &str = "the other broker closed the connection";

pub(super) async fn run(
    plan: Arc<BridgePlan>,
    address: usize,
    calls: UnboundedReceiver<Call>,
    report: impl Fn(LinkEvent),
) {
    let url = &plan.config.url[address];
    let (tls, host, port) = (plan.files.tls.as_ref().filter(|_| url.tls), &*url.host, url.port());
    let layers = match Layers::client(ClientOptions { tls, host, port, websocket_path: url.websocket.as_deref() }) {
        Ok(layers) => layers,
        Err(error) => return report(failed(&error)),
    };
    let socket = match connect(host, port, plan.config.bind).await {
        Ok(socket) => socket,
        Err(reason) => return report(LinkEvent::Failed(reason)),
    };
    report(LinkEvent::Opened);
    let mut pipe = Pipe {
        socket,
        layers,
        calls,
        report,
        wire: Vec::new(),
        written: 0,
        owes_written: false,
        was_blocked: false,
        may_read: false,
        has_read: false,
        buffer: vec![0; READ_SIZE],
    };
    if let Some(end) = poll_fn(|cx| pipe.poll(cx)).await {
        (pipe.report)(end);
    }
}

fn failed(error: &dyn Display) -> LinkEvent {
    LinkEvent::Failed(error.to_string())
}

struct Pipe<R> {
    socket: TcpStream,
    layers: Layers,
    calls: UnboundedReceiver<Call>,
    report: R,
    /// What is to be written, from `written` on.
    wire: Vec<u8>,
    written: usize,
    owes_written: bool,
    was_blocked: bool,
    may_read: bool,
    has_read: bool,
    buffer: Vec<u8>,
}

impl<R: Fn(LinkEvent)> Pipe<R> {
    /// Ends with the event to report, or with `None` if the bridge closed it.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<LinkEvent>> {
        while let Poll::Ready(call) = self.calls.poll_recv(cx) {
            match call {
                Some(Call::Write(bytes)) => {
                    self.owes_written = true;
                    self.queue(bytes);
                }
                Some(Call::Read) => self.may_read = true,
                last => {
                    if let Some(Call::Close(bytes)) = last {
                        self.queue(bytes);
                    }
                    self.layers.close(&mut self.wire);
                    self.flush(cx);
                    return Poll::Ready(None);
                }
            }
        }
        loop {
            self.flush(cx);
            if !self.may_read {
                return Poll::Pending;
            }
            let mut buffer = ReadBuf::new(&mut self.buffer);
            let outcome = ready!(Pin::new(&mut self.socket).poll_read(cx, &mut buffer));
            let end = match outcome.map(|()| buffer.filled().len()) {
                Ok(0) => Some(self.closed()),
                Ok(count) => self.receive(count),
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => Some(self.closed()),
                Err(error) => Some(LinkEvent::Failed(format!("the connection failed: {error}"))),
            };
            if end.is_some() {
                // It may hold an alert that tells the other end why.
                self.flush(cx);
                return Poll::Ready(end);
            }
        }
    }

    fn queue(&mut self, bytes: Vec<u8>) {
        if self.layers.is_transparent() && self.wire.is_empty() {
            self.wire = bytes;
        } else {
            self.layers.send(&bytes, &mut self.wire);
        }
    }

    /// After an error the rest is dropped and reading goes on, because the other end's last words may still be there.
    fn flush(&mut self, cx: &mut Context<'_>) {
        while self.written < self.wire.len() {
            match Pin::new(&mut self.socket).poll_write(cx, &self.wire[self.written..]) {
                Poll::Ready(Ok(count @ 1..)) => {
                    self.written += count;
                    if std::mem::take(&mut self.was_blocked) {
                        (self.report)(LinkEvent::Uploading);
                    }
                }
                Poll::Ready(_) => {
                    self.owes_written = false;
                    break;
                }
                Poll::Pending => {
                    self.was_blocked = true;
                    return;
                }
            }
        }
        (self.wire, self.written) = (Vec::new(), 0);
        if std::mem::take(&mut self.owes_written) {
            (self.report)(LinkEvent::Written);
        }
    }

    /// Gives the event that ends the link, if these bytes do.
    fn receive(&mut self, count: usize) -> Option<LinkEvent> {
        let (wire, mut plain) = (&self.buffer[..count], Vec::with_capacity(count));
        let is_first = !std::mem::replace(&mut self.has_read, true);
        if let Some(why) = (is_first && self.layers.is_transparent()).then(|| misdirected(wire)).flatten() {
            return Some(failed(&why));
        }
        let status = self.layers.receive(wire, &mut plain, &mut self.wire);
        if !plain.is_empty() {
            self.may_read = false;
            (self.report)(LinkEvent::Received(plain));
        }
        match status {
            Ok(Status::Open) => None,
            Ok(Status::Closed) => Some(self.closed()),
            Err(error) => Some(failed(&error)),
        }
    }

    fn closed(&self) -> LinkEvent {
        self.layers.interrupted().map_or(LinkEvent::Closed(CLOSED.into()), |error| failed(&error))
    }
}
