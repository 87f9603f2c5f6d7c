//! The gateway's copy of the retained messages, from which it gives a new partition or a new node theirs.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::message::Message;
use crate::realm::{Realm, RealmId};
use crate::routing::Retained;
use crate::store::Numbered;
use crate::time::Millis;

/// So many that have expired, or whose realm has ended, are cleared away in one step.
const SWEEP: usize = 4096;

#[derive(Default)]
pub(super) struct Replica {
    /// Their tickets are their numbers in the shared partition's outbox.
    messages: Retained,
    /// Of those messages.
    realms: BTreeMap<RealmId, Arc<Realm>>,
    ended: Vec<RealmId>,
}

impl Replica {
    pub fn apply(&mut self, number: u64, message: &Message, realm: &Arc<Realm>) {
        if !realm.is_ended() {
            self.messages.apply(message, number, None);
            self.realms.entry(realm.id).or_insert_with(|| realm.clone());
        }
        if message.payload().is_empty() {
            self.forget_if_empty(realm.id);
        }
    }

    fn forget_if_empty(&mut self, realm: RealmId) {
        if self.messages.in_order(realm, &[]).next().is_none() {
            self.realms.remove(&realm);
        }
    }

    /// By realm and topic.
    pub fn all(&self) -> impl Iterator<Item = Numbered> {
        self.realms.values().filter(|realm| !realm.is_ended()).flat_map(|realm| {
            let numbered =
                |message: &Message| Some((self.messages.ticket_of(message)?, realm.clone(), message.clone()));
            self.messages.in_order(realm.id, &[]).filter_map(numbered)
        })
    }

    pub fn end_realm(&mut self, realm: RealmId) {
        self.ended.extend(self.realms.remove(&realm).map(|realm| realm.id));
    }

    pub fn next_sweep(&self) -> Millis {
        if self.ended.is_empty() { self.messages.next_expiry() } else { 0 }
    }

    pub fn sweep(&mut self, now: Millis) {
        for _ in 0..SWEEP {
            if let Some((message, _)) = self.messages.pop_expired(now) {
                self.forget_if_empty(message.realm());
            } else if let Some(&realm) = self.ended.last() {
                self.ended.pop_if(|_| self.messages.pop_in_realm(realm).is_none());
            } else {
                return;
            }
        }
    }
}
