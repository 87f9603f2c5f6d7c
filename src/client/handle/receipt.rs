//! The outcome of one published message.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crate::ReasonCode;
use crate::client::Error;
use crate::client::driver::shared::Shared;
use crate::client::driver::tasks::{TaskId, Until, WaitingFor};
use crate::client::session::Outcome;

/// Tells how a published message fared: a thread calls [`Self::wait`], and a task awaits it. Dropping it does not stop
/// the message.
///
/// At QoS 0 success means that the message was written to the socket. Above that it is the broker's reason code:
/// [`ReasonCode::SUCCESS`], or [`ReasonCode::NO_MATCHING_SUBSCRIBERS`]. A refusal is an error of the kind
/// [`Rejected`](crate::client::ErrorKind::Rejected).
///
/// ```
/// # use rusquitto::QoS;
/// # use rusquitto::client::{Client, ErrorKind};
/// # let options = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/client/broker.rs"));
/// let client = Client::connect(options.qos(QoS::AtLeastOnce))?;
/// // Both are under way at once.
/// let (accepted, refused) = (client.publish("log", "started")?, client.publish("$SYS/broker/version", "mine")?);
/// assert!(accepted.wait().is_ok());
/// assert!(matches!(refused.wait().unwrap_err().kind(), ErrorKind::Rejected(_)));
/// # Ok::<(), rusquitto::client::Error>(())
/// ```
pub struct Receipt {
    pub(in crate::client) shared: Arc<Shared>,
    pub(in crate::client) outcome: Outcome<ReasonCode>,
    pub(in crate::client) task: Option<TaskId>,
}

impl Receipt {
    pub(in crate::client) fn new(shared: Arc<Shared>, outcome: Outcome<ReasonCode>) -> Self {
        Self { shared, outcome, task: None }
    }

    /// Waits for the outcome, through any reconnections.
    pub fn wait(&self) -> Result<ReasonCode, Error> {
        match self.outcome.get() {
            Some(outcome) => outcome.clone(),
            None => self.shared.wait_for(WaitingFor::Answer, |_| self.outcome.get().cloned())?,
        }
    }

    /// Waits at most `timeout`, which may be zero. `None` means that the message is still under way.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<Option<ReasonCode>, Error> {
        match self.outcome.get() {
            Some(outcome) => outcome.clone().map(Some),
            None => {
                let deadline = Instant::now().checked_add(timeout);
                self.shared.wait(WaitingFor::Answer, deadline, |_| self.outcome.get().cloned())?.transpose()
            }
        }
    }
}

impl Future for Receipt {
    type Output = Result<ReasonCode, Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { shared, outcome, task } = self.get_mut();
        if let (Some(outcome), None) = (outcome.get(), &task) {
            return Poll::Ready(outcome.clone());
        }
        shared
            .poll(task, context, || Until::Published(outcome.clone()), |_| outcome.get().cloned())
            .map(Result::flatten)
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.shared.forget(self.task);
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Receipt").field(&self.outcome.get()).finish()
    }
}
