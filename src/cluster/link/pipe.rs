//! A byte stream to another node, for a shard or for a task.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{io, mem};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::endpoint::{End, Endpoint};
use super::exchange::Exchange;
use super::frame::Service;
use crate::cluster::records::Incarnation;

/// Dropping it closes it, behind what has been written.
pub(crate) struct Pipe {
    exchange: Arc<Exchange>,
    key: usize,
}

/// A pipe's state after a read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PipeStatus {
    pub has_room: bool,
    pub unread: usize,
    /// Once all that came has been read.
    pub end: Option<End>,
    /// The other end reads no more.
    pub is_broken: bool,
    /// Each is reported once. A pong is held back while a read leaves bytes unread.
    pub was_pinged: bool,
    pub was_ponged: bool,
}

impl Pipe {
    /// `None` unless both nodes are members.
    pub fn open(exchange: &Arc<Exchange>, node: Incarnation, service: Service, greeting: Vec<u8>) -> Option<Self> {
        let key = exchange.lock().open(node, service, greeting)?;
        Some(Self { exchange: exchange.clone(), key })
    }

    /// The next that another node has opened, with that node and its greeting. Without one, `waker` is woken once.
    pub fn accept(exchange: &Arc<Exchange>, service: Service, waker: &Waker) -> Option<(Self, Incarnation, Vec<u8>)> {
        let (key, node, greeting) = exchange.lock().accept(service, waker)?;
        Some((Self { exchange: exchange.clone(), key }, node, greeting))
    }

    /// As [`Self::open`], for what lasts only as long as this node is the incarnation `me`.
    pub fn open_as(exchange: &Arc<Exchange>, me: Incarnation, node: Incarnation, service: Service) -> Option<Self> {
        let key = Some(exchange.lock()).filter(|state| state.is(me))?.open(node, service, Vec::new())?;
        Some(Self { exchange: exchange.clone(), key })
    }

    /// The same for [`Self::accept`]. One that was opened to an earlier incarnation is broken.
    pub fn accept_as(
        exchange: &Arc<Exchange>,
        me: Incarnation,
        service: Service,
        waker: &Waker,
    ) -> Option<(Self, Incarnation)> {
        let (key, node, _) = Some(exchange.lock()).filter(|state| state.is(me))?.accept(service, waker)?;
        Some((Self { exchange: exchange.clone(), key }, node))
    }

    pub fn is_broken(&self) -> bool {
        self.with(|endpoint| endpoint.is_broken())
    }

    fn with<T>(&self, act: impl FnOnce(&mut Endpoint) -> T) -> T {
        self.exchange.lock().with_endpoint(self.key, act)
    }

    /// Adds up to `most` bytes to `bytes`, and has `waker` woken at the next change.
    pub fn read(&self, most: usize, bytes: &mut Vec<u8>, waker: &Waker) -> PipeStatus {
        self.with(|endpoint| {
            endpoint.watch(waker);
            endpoint.read(most, |some| bytes.extend_from_slice(some));
            let (has_room, is_broken) = (endpoint.has_room(), endpoint.is_broken());
            let was_pinged = mem::take(&mut endpoint.was_pinged);
            let was_ponged = (most == 0 || endpoint.unread() == 0) && mem::take(&mut endpoint.was_ponged);
            PipeStatus { has_room, unread: endpoint.unread(), end: endpoint.end(), is_broken, was_pinged, was_ponged }
        })
    }

    /// It never refuses bytes, so it is for the writer to wait for [`PipeStatus::has_room`].
    pub fn write(&self, bytes: &[u8]) {
        self.with(|endpoint| endpoint.write(bytes));
    }

    pub fn write_both(&self, head: &[u8], rest: &[u8]) {
        self.with(|endpoint| [head, rest].into_iter().for_each(|bytes| endpoint.write(bytes)));
    }

    pub fn finish(&self, reason: u8) {
        self.with(|endpoint| endpoint.finish(reason));
    }

    /// Asks the other end's user for a sign of life.
    pub fn ping(&self) {
        self.with(Endpoint::ping);
    }

    /// Answers that, behind what has been written.
    pub fn pong(&self) {
        self.with(Endpoint::pong);
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.with(Endpoint::note_dropped);
    }
}

impl AsyncRead for Pipe {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.with(|endpoint| match endpoint.end() {
            Some(End::Lost) => Poll::Ready(Err(io::Error::other("the node has left the cluster"))),
            Some(_) => Poll::Ready(Ok(())),
            None if endpoint.unread() > 0 => {
                endpoint.read(buffer.remaining(), |bytes| buffer.put_slice(bytes));
                Poll::Ready(Ok(()))
            }
            None => {
                endpoint.watch(cx.waker());
                Poll::Pending
            }
        })
    }
}

/// One task has to do both the reading and the writing.
impl AsyncWrite for Pipe {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.with(|endpoint| {
            if endpoint.is_broken() {
                Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()))
            } else if endpoint.has_room() {
                endpoint.write(bytes);
                Poll::Ready(Ok(bytes.len()))
            } else {
                endpoint.watch(cx.waker());
                Poll::Pending
            }
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.finish(0);
        Poll::Ready(Ok(()))
    }
}
