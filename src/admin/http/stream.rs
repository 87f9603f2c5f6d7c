//! A connection's socket, with a limit on how long a write may wait.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Sleep, sleep, timeout};

/// How long the other end may leave what we write unread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// What is still read, and thrown away, after the last reply.
const LINGER: Duration = Duration::from_secs(2);
const LINGER_BYTES: u64 = 4 << 20;

/// TCP, a Unix socket, or TLS over one.
pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) struct TimedStream {
    socket: Box<dyn Stream>,
    /// Runs while a write waits.
    stalled: Option<Pin<Box<Sleep>>>,
    is_timed: bool,
}

impl TimedStream {
    pub(super) fn new(socket: impl Stream + 'static) -> Self {
        Self { socket: Box::new(socket), stalled: None, is_timed: true }
    }

    /// For another node, which reads a replay at its subscriber's pace. The pipe ends when that node does.
    pub(super) fn without_limit(pipe: impl Stream + 'static) -> Self {
        Self { is_timed: false, ..Self::new(pipe) }
    }

    /// Closing with bytes unread sends a reset, which can destroy the reply that says why they were not wanted.
    pub(super) async fn linger(mut self) {
        let _ = self.socket.shutdown().await;
        let _ = timeout(LINGER, tokio::io::copy(&mut self.take(LINGER_BYTES), &mut tokio::io::sink())).await;
    }
}

impl AsyncRead for TimedStream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for TimedStream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(cx, bytes);
        if written.is_ready() || !self.is_timed {
            self.stalled = None;
            return written;
        }
        ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(WRITE_TIMEOUT))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    /// Left to [`Self::linger`], which also runs after a failure.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
