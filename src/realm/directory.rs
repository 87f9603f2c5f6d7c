//! The directory of realms. It has a lock, which no shard takes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use super::key::ClusterKey;
use super::management::{Authority, RealmError, RealmRequest};
use super::tenant::{Realm, RealmId};
use crate::config::Secret;

/// The most realms that can be made over HTTP.
const MAX_MANAGED: usize = 100_000;

pub(crate) struct Realms {
    default: Arc<Realm>,
    table: Mutex<Table>,
    cluster: Option<ClusterKey>,
}

/// What the store keeps of a managed realm, beside its id and name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RealmRecord {
    /// In the clear, because tokens are checked against it.
    pub manager_key: Secret,
    pub created_at: u64,
    /// `Some` for an ephemeral realm.
    pub expires_at: Option<u64>,
}

impl RealmRecord {
    pub(crate) fn has_expired(&self, now: u64) -> bool {
        self.expires_at.is_some_and(|deadline| deadline <= now)
    }
}

/// What `POST /api/realms` did.
#[derive(Debug)]
pub(crate) struct Posted {
    pub realm: Arc<Realm>,
    pub record: RealmRecord,
    pub created: bool,
    /// The reply must hold the key.
    pub key_made_up: bool,
    /// The logins made with the old key no longer hold, so the shards should check theirs again.
    pub key_replaced: bool,
}

#[derive(Default)]
struct Table {
    realms: BTreeMap<Box<str>, Entry>,
    deadlines: BTreeSet<(u64, Box<str>)>,
    managed: usize,
    /// Ended, and not yet handed out by `take_expired`.
    expired: Vec<Arc<Realm>>,
    /// The size at which forgotten named realms are next swept out.
    sweep_at: usize,
    /// A node of a cluster has yet to be told of the managed realms, so any id may turn out to be one of theirs.
    is_incomplete: bool,
}

enum Entry {
    /// Of a user or a token's claim. It lasts while something holds it.
    Named(Weak<Realm>),
    Managed(Arc<Realm>, RealmRecord),
}

impl Entry {
    fn realm(&self) -> Option<Arc<Realm>> {
        match self {
            Self::Named(realm) => realm.upgrade(),
            Self::Managed(realm, _) => Some(realm.clone()),
        }
    }

    fn record(&self) -> Option<&RealmRecord> {
        match self {
            Self::Named(_) => None,
            Self::Managed(_, record) => Some(record),
        }
    }
}

impl Realms {
    pub(crate) fn new() -> Self {
        let default = Realm::new(RealmId::DEFAULT, Realm::DEFAULT_NAME);
        let mut table = Table::default();
        table.insert(&default, None);
        Self { default, table: Mutex::new(table), cluster: None }
    }

    /// A node's copy of its cluster's directory.
    pub(crate) fn of_cluster(key: ClusterKey) -> Self {
        Self { cluster: Some(key), ..Self::incomplete() }
    }

    /// That of a node which is no member of its cluster, and so is never told of the managed realms.
    pub(crate) fn incomplete() -> Self {
        let realms = Self::new();
        realms.lock().is_incomplete = true;
        realms
    }

    /// Takes no lock.
    pub(crate) fn default_realm(&self) -> Arc<Realm> {
        self.default.clone()
    }

    /// The realm of this name, made now if there is none.
    pub(crate) fn named(&self, name: &str) -> Arc<Realm> {
        if name == Realm::DEFAULT_NAME {
            return self.default_realm();
        }
        let mut table = self.lock();
        table.get(name).unwrap_or_else(|| {
            let realm = Realm::new(self.cluster.map_or_else(RealmId::random, |key| key.realm_id(name)), name);
            table.insert(&realm, None);
            realm
        })
    }

    /// The realm of this name, if one is in use.
    pub(crate) fn find(&self, name: &str) -> Option<Arc<Realm>> {
        self.lock().get(name)
    }

    /// A managed realm, its record, and how often its key had been replaced when that record was current.
    pub(crate) fn managed(&self, name: &str) -> Option<(Arc<Realm>, RealmRecord, u64)> {
        match self.lock().realms.get(name)? {
            Entry::Managed(realm, record) => Some((realm.clone(), record.clone(), realm.key_changes())),
            Entry::Named(_) => None,
        }
    }

    /// Up to `limit` realms in use, in the order of their names, with the records of the managed ones.
    pub(crate) fn list(&self, after: Option<&str>, limit: usize) -> Vec<(Arc<Realm>, Option<RealmRecord>)> {
        let table = self.lock();
        let entries = table.realms.range::<str, _>((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        entries.filter_map(|(_, entry)| Some((entry.realm()?, entry.record().cloned()))).take(limit).collect()
    }

    /// Makes or renews a managed realm. `is_reserved` says that the settings have a use for its name, so that
    /// no new one may take it. `admit` is asked only when a new one would otherwise be made, and may answer with the
    /// time to wait.
    pub(crate) fn post(
        &self,
        authority: &Authority,
        request: &RealmRequest,
        is_reserved: bool,
        now: u64,
        admit: impl FnOnce() -> Result<(), Duration>,
    ) -> Result<Posted, RealmError> {
        request.check()?;
        let name = request.realm.as_str();
        authority.check_prefix(name)?;
        let mut table = self.lock();
        table.expire(now);
        let posted = match table.realms.get(name) {
            Some(Entry::Managed(realm, record)) => renew(realm, record, authority, request, now)?,
            _ if is_reserved => return Err(RealmError::Reserved),
            Some(Entry::Named(realm)) if realm.strong_count() > 0 => return Err(RealmError::Reserved),
            _ if table.managed >= MAX_MANAGED => return Err(RealmError::Full),
            _ => {
                let expires_at = request.deadline(authority, now, false, now)?;
                admit().map_err(RealmError::TooOften)?;
                let key = request.manager_key.clone().unwrap_or_else(|| hex::encode(rand::random::<[u8; 32]>()));
                Posted {
                    realm: Realm::new(RealmId::random(), name),
                    record: RealmRecord { manager_key: key.as_str().into(), created_at: now, expires_at },
                    created: true,
                    key_made_up: request.manager_key.is_none(),
                    key_replaced: false,
                }
            }
        };
        table.insert(&posted.realm, Some(posted.record.clone()));
        Ok(posted)
    }

    /// Ends a managed realm. The caller has the shards and the store drop its state.
    pub(crate) fn delete(&self, authority: &Authority, name: &str) -> Result<Arc<Realm>, RealmError> {
        authority.check_prefix(name)?;
        let realm = self.lock().remove_managed(name).ok_or(RealmError::NotFound)?;
        realm.end();
        Ok(realm)
    }

    /// Ends the realms whose time has come, and returns each once.
    pub(crate) fn take_expired(&self, now: u64) -> Vec<Arc<Realm>> {
        let mut table = self.lock();
        table.expire(now);
        std::mem::take(&mut table.expired)
    }

    /// Brings back a stored realm, before any client logs in: a managed one with its record, a named one without.
    /// Restore the managed ones first. If another realm has the name by then, this one comes back ended.
    pub(crate) fn restore(&self, id: RealmId, name: &str, record: Option<RealmRecord>) -> Arc<Realm> {
        let mut table = self.lock();
        let holder = table.get(name);
        if let Some(realm) = holder.as_ref().filter(|holder| holder.id == id) {
            return realm.clone();
        }
        let realm = Realm::new(id, name);
        let is_deleted = |key: ClusterKey| record.is_none() && !table.is_incomplete && id != key.realm_id(name);
        match holder {
            // A login has named it before this node knew of it.
            Some(holder) if record.is_some() && table.is_incomplete && table.realms[name].record().is_none() => {
                holder.end();
                table.insert(&realm, record);
            }
            Some(_) => realm.end(),
            None if self.cluster.is_some_and(is_deleted) => realm.end(),
            None => table.insert(&realm, record),
        }
        realm
    }

    /// In a cluster: takes in a managed realm as the shared partition has it. Says whether its key is a new one, and
    /// returns any other realm that had the name, which has ended.
    pub(crate) fn adopt(&self, id: RealmId, name: &str, record: RealmRecord) -> (bool, Option<Arc<Realm>>) {
        let mut table = self.lock();
        let has_other_key =
            table.realms.get(name).and_then(Entry::record).is_some_and(|it| it.manager_key != record.manager_key);
        let mut other = table.get(name);
        let realm = other.take_if(|realm| realm.id == id).unwrap_or_else(|| Realm::new(id, name));
        if has_other_key {
            realm.note_key_change();
        }
        table.insert(&realm, Some(record));
        (has_other_key, other.inspect(|other| other.end()))
    }

    /// In a cluster: ends the managed realms that are not to be kept, and returns them.
    pub(crate) fn retain_managed(&self, is_kept: impl Fn(RealmId) -> bool) -> Vec<Arc<Realm>> {
        let mut table = self.lock();
        let managed = table.realms.values().filter(|entry| entry.record().is_some()).filter_map(Entry::realm);
        let ended = Vec::from_iter(managed.filter(|realm| !is_kept(realm.id)));
        for realm in &ended {
            table.remove_managed(&realm.name);
            realm.end();
        }
        ended
    }

    /// In a cluster: it has been told of every managed realm.
    pub(crate) fn mark_complete(&self) {
        self.lock().is_incomplete = false;
    }

    /// Until it is, a realm that it lacks may exist all the same.
    pub(crate) fn is_complete(&self) -> bool {
        !self.lock().is_incomplete
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn renew(
    realm: &Arc<Realm>,
    old: &RealmRecord,
    authority: &Authority,
    request: &RealmRequest,
    now: u64,
) -> Result<Posted, RealmError> {
    let offered = request.manager_key.as_deref();
    let same_key = offered.is_some_and(|key| old.manager_key.matches(key.as_bytes()));
    if !same_key && !matches!(authority, Authority::Admin) {
        return Err(RealmError::Exists);
    }
    let expires_at = request.deadline(authority, old.created_at, old.expires_at.is_some(), now)?;
    let key_replaced = offered.is_some() && !same_key;
    if key_replaced {
        realm.note_key_change();
    }
    let manager_key = offered.unwrap_or(old.manager_key.expose()).into();
    let record = RealmRecord { manager_key, created_at: old.created_at, expires_at };
    Ok(Posted { realm: realm.clone(), record, created: false, key_made_up: false, key_replaced })
}

impl Table {
    fn get(&self, name: &str) -> Option<Arc<Realm>> {
        self.realms.get(name)?.realm()
    }

    fn insert(&mut self, realm: &Arc<Realm>, record: Option<RealmRecord>) {
        self.remove_managed(&realm.name);
        if self.realms.len() >= self.sweep_at {
            self.realms.retain(|_, entry| !matches!(entry, Entry::Named(realm) if realm.strong_count() == 0));
            self.sweep_at = 2 * self.realms.len() + 64;
        }
        let entry = match record {
            None => Entry::Named(Arc::downgrade(realm)),
            Some(record) => {
                self.managed += 1;
                self.deadlines.extend(record.expires_at.map(|deadline| (deadline, realm.name.clone())));
                Entry::Managed(realm.clone(), record)
            }
        };
        self.realms.insert(realm.name.clone(), entry);
    }

    fn remove_managed(&mut self, name: &str) -> Option<Arc<Realm>> {
        if let Some(deadline) = self.realms.get(name)?.record()?.expires_at {
            self.deadlines.remove(&(deadline, name.into()));
        }
        self.managed -= 1;
        self.realms.remove(name)?.realm()
    }

    fn expire(&mut self, now: u64) {
        while self.deadlines.first().is_some_and(|&(deadline, _)| deadline <= now) {
            if let Some(realm) = self.deadlines.pop_first().and_then(|(_, name)| self.remove_managed(&name)) {
                realm.end();
                self.expired.push(realm);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_managed_realm_outlives_a_use_of_its_name_before_the_node_knew_of_it() {
        let realms = Realms::incomplete();
        let early = realms.named("demo");
        let record = RealmRecord { manager_key: "key".into(), created_at: 0, expires_at: None };

        let restored = realms.restore(RealmId(7), "demo", Some(record));

        assert!(early.is_ended() && !restored.is_ended());
        assert_eq!(realms.managed("demo").unwrap().0.id, RealmId(7));
    }

    #[test]
    fn a_named_realm_lasts_while_it_is_used() {
        let realms = Realms::new();
        let held = realms.named("held");
        let forgotten = realms.named("forgotten").id;
        for number in 0..1000 {
            realms.named(&number.to_string());
        }

        assert_eq!(realms.named("held").id, held.id);
        assert_ne!(realms.named("forgotten").id, forgotten);
        let names = |after, limit| {
            realms.list(after, limit).iter().map(|(realm, _)| realm.name.to_string()).collect::<Vec<_>>()
        };
        assert_eq!([names(None, 1), names(Some("default"), 9)], [["default"], ["held"]]);
    }
}
