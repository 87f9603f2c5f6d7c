//! Keys, as the subjects of a stream that keeps one message of each. Only its leader is read.

use std::time::Duration;

use async_nats::RequestErrorKind;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::LastRawMessageErrorKind;
use hyper::body::Bytes;

use super::{Nats, failed};
use crate::cluster::engine::{Registry, Result, Versioned};
use crate::cluster::lease::boot_clock;
use crate::cluster::records::Incarnation;
use crate::time::Millis;

const TIMEOUT: Duration = Duration::from_secs(1);
/// The server that this node is connected to knows by itself that nobody listens, so that answer is quick.
const PROBE_TIMEOUT: Duration = Duration::from_millis(200);

impl Nats {
    fn key_subject(&self, key: &str) -> String {
        self.subject(format_args!("key.{key}"))
    }
}

impl Registry for Nats {
    async fn get(&self, key: &str) -> Result<Option<Versioned>> {
        let subject = self.key_subject(key);
        self.within(TIMEOUT, async {
            match self.keys.get_last_raw_message_by_subject(&subject).await {
                Ok(message) => Ok(Some(Versioned { number: message.sequence, bytes: message.payload })),
                Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
                Err(error) => Err(failed(error)),
            }
        })
        .await
    }

    async fn swap(&self, key: &str, revision: u64, value: Vec<u8>) -> Result<Option<u64>> {
        let message = PublishMessage::build().payload(value.into()).expected_last_subject_sequence(revision);
        self.within(TIMEOUT, self.store(self.key_subject(key), message)).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        let purge = self.keys.purge().filter(self.key_subject(key));
        self.within(TIMEOUT, async { purge.await.map(drop).map_err(failed) }).await
    }

    async fn is_absent(&self, node: Incarnation) -> bool {
        let probe = async { Ok(self.client.request(self.link_subject(node), Bytes::new()).await) };
        matches!(self.within(PROBE_TIMEOUT, probe).await, Ok(Err(error)) if error.kind() == RequestErrorKind::NoResponders)
    }

    async fn change_server(&self) {
        let _ = self.within(TIMEOUT, async { self.client.force_reconnect().await.map_err(failed) }).await;
    }

    fn now(&self) -> Millis {
        boot_clock()
    }

    async fn sleep(&self, time: Millis) {
        tokio::time::sleep(Duration::from_millis(time)).await;
    }
}
