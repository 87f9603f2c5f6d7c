//! `max_queued_per_realm` across nodes. A realm's queues may be anywhere, so each node tells the others what it holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Gateway;
use super::wire::Item;
use crate::cluster::Incarnation;
use crate::realm::{Permit, QueuedElsewhere, Realm, RealmId};
use crate::time::{Millis, NEVER};

const INTERVAL: Millis = 100;

#[derive(Default)]
pub(super) struct Quotas {
    /// What the others have been told, where that is not 0.
    told: BTreeMap<RealmId, (Arc<Realm>, u64)>,
    heard: BTreeMap<(Incarnation, RealmId), Permit<QueuedElsewhere>>,
    due: Millis,
    /// Some realm has that quota.
    pub is_on: bool,
}

impl Quotas {
    pub fn new(is_on: bool) -> Self {
        Self { is_on, ..Self::default() }
    }

    pub fn hear(&mut self, node: Incarnation, realm: &Arc<Realm>, count: u64) {
        if count == 0 {
            self.heard.remove(&(node, realm.id));
        } else {
            self.heard.entry((node, realm.id)).or_insert_with(|| Permit::new(realm, 0)).set(count);
        }
    }

    pub fn forget(&mut self, node: Incarnation) {
        self.heard.retain(|(its, _), _| *its != node);
    }

    /// All that the others have been told, for a node that has just joined.
    pub fn standing(&self) -> Item {
        Item::Queued(self.told.values().cloned().collect())
    }
}

impl Gateway {
    pub(super) fn next_queue_report(&self) -> Millis {
        let is_on = self.quotas.is_on || !self.quotas.told.is_empty();
        if is_on { self.quotas.due } else { NEVER }
    }

    pub(super) fn report_queues(&mut self) {
        if self.next_queue_report() > self.now.steady {
            return;
        }
        let realms = if self.quotas.is_on { self.realms.list(None, usize::MAX) } else { Vec::new() };
        let counts = realms.into_iter().map(|(realm, _)| (realm.id, (realm.clone(), realm.queued.get())));
        let mut before =
            std::mem::replace(&mut self.quotas.told, counts.filter(|(_, (_, count))| *count > 0).collect());
        let is_news =
            |(realm, count): &&(Arc<Realm>, u64)| before.remove(&realm.id).is_none_or(|(_, told)| told != *count);
        let mut news = Vec::from_iter(self.quotas.told.values().filter(is_news).cloned());
        news.extend(before.into_values().map(|(realm, _)| (realm, 0)));
        if !news.is_empty() {
            self.peers.send_to_others(&Item::Queued(news), self.now.steady);
        }
        self.quotas.due = self.now.steady + INTERVAL;
    }
}
