//! Received messages, one after another.

use std::time::{Duration, Instant};

use crate::client::driver::inbox::Selector;
use crate::client::driver::shared::Shared;
use crate::client::driver::tasks::WaitingFor;
use crate::client::{Client, Error, ErrorKind, Message};
use crate::{TopicFilter, TopicName};

/// A stream of received messages. Each open stream gets its own copy of those it matches, and the first to be opened
/// also gets any that arrived when no stream wanted them. A message is acknowledged once it is taken, unless
/// the client has [manual acknowledgement](crate::client::Options::manual_acknowledgement).
///
/// While a stream is not read, the client stops reading from the broker, so nothing is lost. It reads on only if the
/// program waits for something else: an answer, or another stream. If the unread messages then reach
/// [`Options::stream_limit`](crate::client::Options::stream_limit), further ones are left out, and an error of the kind
/// [`Lagged`](ErrorKind::Lagged) stands in their place.
///
/// As an iterator it ends after [`Client::disconnect`], or after the error that ended the client.
#[derive(Debug)]
#[must_use = "a stream that is dropped gets no messages"]
pub struct Messages {
    client: Client,
    pub(in crate::client) key: usize,
    pub(in crate::client) finished: bool,
}

impl Client {
    /// A stream of every message that this client receives.
    pub fn messages(&self) -> Messages {
        Messages::open(self, Selector::All)
    }

    /// A stream of the received messages that have exactly this topic. It does not subscribe.
    pub fn messages_on(&self, topic: impl TryInto<TopicName, Error: Into<Error>>) -> Result<Messages, Error> {
        Ok(Messages::open(self, Selector::Topic(topic.try_into().map_err(Into::into)?)))
    }

    /// A stream of the received messages that match `filter`. It does not subscribe.
    pub fn messages_matching(&self, filter: impl TryInto<TopicFilter, Error: Into<Error>>) -> Result<Messages, Error> {
        Ok(Messages::open(self, Selector::Filter(filter.try_into().map_err(Into::into)?)))
    }
}

impl Messages {
    pub(in crate::client) fn open(client: &Client, selector: Selector) -> Self {
        let key = client.shared().lock().inbox.open(selector);
        Self { client: client.clone(), key, finished: false }
    }

    pub(in crate::client) fn shared(&self) -> &Shared {
        self.client.shared()
    }

    /// What an iterator or a `Stream` makes of the result of `recv`.
    pub(in crate::client) fn item(&mut self, next: Result<Message, Error>) -> Option<Result<Message, Error>> {
        let kind = next.as_ref().err().map(Error::kind);
        self.finished = !matches!(kind, None | Some(ErrorKind::Lagged(_)));
        (kind != Some(ErrorKind::Closed)).then_some(next)
    }

    /// Acknowledges each message only when the next is asked for, or when the client disconnects. With a
    /// [Receive Maximum](crate::client::Options::receive_maximum) of 1, a worker is then never sent a job that it does
    /// not ask for. Manual acknowledgement overrides this.
    pub fn defer_acknowledgements(self) -> Self {
        self.shared().lock().inbox.defer_acknowledgements(self.key);
        self
    }

    /// Waits for the next message.
    pub fn recv(&mut self) -> Result<Message, Error> {
        self.shared().wait_for(WaitingFor::Message, |state| state.inbox.take(self.key))?
    }

    /// The next message, if one has arrived.
    pub fn try_recv(&mut self) -> Result<Option<Message>, Error> {
        self.shared()
            .wait_for(WaitingFor::Message, |state| match state.inbox.take(self.key) {
                None if state.ended.is_some() => None,
                entry => Some(entry),
            })?
            .transpose()
    }

    /// Waits at most `timeout`, which may be zero, for the next message.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Message>, Error> {
        let deadline = Instant::now().checked_add(timeout);
        self.shared().wait(WaitingFor::Message, deadline, |state| state.inbox.take(self.key))?.transpose()
    }
}

impl Iterator for Messages {
    type Item = Result<Message, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.finished {
            return None;
        }
        let next = self.recv();
        self.item(next)
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        let shared = self.shared();
        let mut state = shared.lock();
        let passed_on = state.inbox.close(self.key);
        shared.release(state);
        if passed_on {
            shared.notify_waiters(shared.lock());
        }
    }
}
