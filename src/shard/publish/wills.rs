//! Publishes wills: those of sessions, and those whose clients were cut off by a crash.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use tracing::warn;

use super::Publisher;
use super::entrance::{Outcome, Source};
use crate::auth::Identity;
use crate::mesh::store;
use crate::mesh::store::StoredId;
use crate::message::ClientKey;
use crate::shard::context::{Context, SessionId, excerpt};
use crate::shard::session::{Session, Will};
use crate::time::{Millis, NEVER};

/// Wills read from the store, or left by the clients of a lost node, whose clients have not returned.
#[derive(Default)]
pub(crate) struct RestoredWills {
    wills: BTreeMap<(ClientKey, StoredId), RestoredWill>,
    times: BinaryHeap<Reverse<(Millis, ClientKey, StoredId)>>,
}

struct RestoredWill {
    client_id: Box<str>,
    identity: Arc<Identity>,
    will: Will,
}

impl RestoredWills {
    pub fn next_due(&self) -> Millis {
        self.times.peek().map_or(NEVER, |Reverse((due, ..))| *due)
    }

    pub fn has(&self, client: ClientKey) -> bool {
        self.wills.range(keys_of(client)).next().is_some()
    }

    pub fn restore(&mut self, cx: &Context, found: &store::Will) {
        let (client, will) = (cx.client_key(found.realm.id, &found.client_id), Will::restored(cx, found));
        let identity = Arc::new(Identity::restored(found.realm.clone(), found.owner.as_deref()));
        self.insert(client, found.id, RestoredWill { client_id: found.client_id.clone(), identity, will });
    }

    /// Takes the will of a session whose client is not to blame for the end of its connection.
    pub fn defer(&mut self, cx: &mut Context, session: &mut Session) {
        if let Some(mut will) = session.will.take() {
            will.start_grace(cx, session.expiry);
            let (client_id, identity) = (session.client_id.clone(), session.identity().clone());
            let id = will.stored_id().unwrap_or_else(|| cx.new_stored_id(session.key));
            self.insert(session.key, id, RestoredWill { client_id, identity, will: *will });
        }
    }

    fn insert(&mut self, client: ClientKey, id: StoredId, restored: RestoredWill) {
        self.times.push(Reverse((restored.will.due(), client, id)));
        self.wills.insert((client, id), restored);
    }

    /// The client has returned. A stranger who takes its id cancels nothing.
    pub fn cancel(&mut self, cx: &mut Context, client: ClientKey, identity: &Identity) {
        if !self.has(client) {
            return;
        }
        let rules = cx.settings.rules.clone();
        let is_own = |_: &_, it: &mut RestoredWill| it.identity.owner().is_none_or(|it| rules.is_owner(identity, it));
        for (_, restored) in self.wills.extract_if(keys_of(client), is_own) {
            restored.will.discard(cx);
        }
    }

    /// The partition moves to another node.
    pub fn abandon(&mut self, cx: &mut Context, partition: u8) {
        for (_, restored) in self.wills.extract_if(.., |(client, _), _| client.partition() == partition) {
            restored.will.abandon(cx);
        }
        self.times.retain(|Reverse((_, client, _))| client.partition() != partition);
    }

    /// Publishes the one that is due first.
    pub fn publish_next(&mut self, publisher: &mut Publisher<'_>) {
        let Some(Reverse((_, client, stored))) = self.times.pop() else { return };
        if let Some(RestoredWill { client_id, identity, will }) = self.wills.remove(&(client, stored)) {
            publisher.publish_will(&will, &identity, &client_id, None);
        }
    }
}

fn keys_of(client: ClientKey) -> std::ops::RangeInclusive<(ClientKey, StoredId)> {
    (client, StoredId(0))..=(client, StoredId(u64::MAX))
}

impl Publisher<'_> {
    pub fn publish_will_of(&mut self, id: SessionId) {
        let session = &mut self.courier.sessions[id];
        if let Some(will) = session.will.take() {
            let (identity, client_id) = (session.identity().clone(), session.client_id.clone());
            let listener = session.listener(self.courier.connections).map(Box::<str>::from);
            self.publish_will(&will, &identity, &client_id, listener.as_deref());
        }
    }

    /// It is held to the rules of the moment, not to those of when it was left.
    fn publish_will(&mut self, will: &Will, identity: &Identity, client_id: &str, listener: Option<&str>) {
        let (cx, mut content) = (&mut *self.courier.cx, will.message().content());
        if identity.realm().is_ended() {
            return will.discard(cx);
        }
        content.publisher = cx.client_key(content.realm, client_id);
        content.expires_at = cx.deadline_of(content.properties.message_expiry());
        let permissions = cx.settings.rules.permissions(identity, client_id);
        let source = Source::Will {
            identity,
            client_id,
            listener,
            permissions: permissions.as_deref(),
            stored: will.stored_id(),
        };
        if let Outcome::Refused(refusal) = self.publish(source, content) {
            let (client_id, topic) = (excerpt(client_id), excerpt(content.topic));
            warn!(client_id, topic, reason = refusal.to_string(), "its will was not published");
            self.courier.cx.counters.refused_publishes.add(refusal.code());
            will.discard(self.courier.cx);
        }
    }
}
