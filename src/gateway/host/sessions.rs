//! A partition's durable sessions, as far as the gateway has to know them: on which shard each one is.

use std::collections::HashMap;

use ahash::RandomState;

use crate::mesh::PeerId;
use crate::mesh::store::{Reply, StoredId};
use crate::message::ClientKey;

/// None of its tables is iterated.
pub(super) struct Sessions {
    by_id: HashMap<StoredId, (ClientKey, PeerId), RandomState>,
    by_client: HashMap<ClientKey, StoredId, RandomState>,
    /// By client, how many requests are open that its feed may not overtake, and what has been fed meanwhile.
    gated: HashMap<StoredId, (u32, Vec<Reply>), RandomState>,
}

impl Sessions {
    pub fn new(hasher: &RandomState) -> Self {
        let (by_id, by_client) = (HashMap::with_hasher(hasher.clone()), HashMap::with_hasher(hasher.clone()));
        Self { by_id, by_client, gated: HashMap::with_hasher(hasher.clone()) }
    }

    pub fn insert(&mut self, session: StoredId, client: ClientKey, shard: PeerId) {
        self.by_id.insert(session, (client, shard));
        self.by_client.insert(client, session);
    }

    pub fn remove(&mut self, session: StoredId) {
        if let Some((client, _)) = self.by_id.remove(&session)
            && self.by_client.get(&client) == Some(&session)
        {
            self.by_client.remove(&client);
        }
    }

    pub fn shard_of(&self, session: StoredId) -> Option<PeerId> {
        self.by_id.get(&session).map(|(_, shard)| *shard)
    }

    pub fn has_client(&self, client: ClientKey) -> bool {
        self.by_client.contains_key(&client)
    }

    pub fn is_gated(&self, client: ClientKey) -> bool {
        !self.gated.is_empty() && self.by_client.get(&client).is_some_and(|session| self.gated.contains_key(session))
    }

    pub fn close_gate(&mut self, session: StoredId) {
        self.gated.entry(session).or_default().0 += 1;
    }

    /// Returns what may go to the shard now.
    pub fn open_gate(&mut self, session: StoredId) -> Vec<Reply> {
        match self.gated.remove(&session) {
            Some((open @ 2.., held)) => {
                self.gated.insert(session, (open - 1, held));
                Vec::new()
            }
            Some((_, held)) => held,
            None => Vec::new(),
        }
    }

    /// Keeps a reply while its session's gate is closed, and otherwise gives it back.
    pub fn hold(&mut self, session: StoredId, reply: Reply) -> Option<Reply> {
        let Some((_, held)) = self.gated.get_mut(&session) else { return Some(reply) };
        held.push(reply);
        None
    }
}
