//! From a single broker's store to the partitions of a cluster.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use super::source::Source;
use super::target::{Target, open_scratch};
use crate::mesh::store::StoredId;
use crate::realm::{ClusterKey, Realm, RealmId, Realms};
use crate::store::engine::{self, Storage};
use crate::store::error::Result;
use crate::time::Time;

/// Makes a folder for each partition within `dir`, which has the store, and returns their checkpoints in order.
pub(crate) fn split(dir: &Path, key: &ClusterKey, now: Time) -> Result<Vec<File>> {
    let ((mut storage, _, version), directory) = (engine::read(open_scratch(dir)?, false)?, Realms::new());
    let source = Source::read(&mut storage, version, &directory, now)?;
    let taken = source.leased.iter().filter_map(|entry| Some((entry.share, entry.backlog_position?))).collect();
    let split = Split { key, named: Realms::of_cluster(*key), directory, source, taken };
    let fill = |partition: u8| {
        let mut target = Target::create(&dir.join(partition.to_string()), now)?;
        if partition == key.shared_partition() {
            split.fill_shared(&mut target)?;
        } else {
            split.fill(&mut target, partition, &mut storage)?;
        }
        target.finish(split.source.contents.state.ticket)
    };
    key.all_partitions().map(fill).collect()
}

struct Split<'a> {
    key: &'a ClusterKey,
    source: Source,
    /// The realms as the single broker has them, and those without a record as the cluster has them.
    directory: Realms,
    named: Realms,
    /// The entries that are with durable members, by the serial of their backlog and their position there.
    taken: BTreeSet<(u64, u64)>,
}

impl Split<'_> {
    fn realm(&self, id: RealmId) -> Option<Arc<Realm>> {
        let name = &self.source.realm(id)?.name;
        Some(self.directory.managed(name).map_or_else(|| self.named.named(name), |(realm, ..)| realm))
    }

    /// It is hashed first, since [`StoredId::within`] drops a byte, and a store may be imported again and again.
    fn id(&self, id: StoredId, partition: u8) -> StoredId {
        StoredId(self.key.digest(&[&id.0.to_le_bytes()])).within(partition)
    }

    fn fill_shared(&self, target: &mut Target) -> Result<()> {
        target.add_managed(&self.source.managed);
        target.set_counter(self.source.contents.state.ticket);
        for found in &self.source.contents.retained {
            if let Some(realm) = self.realm(found.message.realm()) {
                target.add_retained(found, &realm)?;
            }
        }
        Ok(())
    }

    fn fill(&self, target: &mut Target, partition: u8, storage: &mut Storage) -> Result<()> {
        let (contents, mut from) = (&self.source.contents, self.source.reader(storage));
        let is_here = |client_id: &str| self.key.partition_of(client_id) == partition;
        for (id, will) in contents.wills.iter().filter(|(_, will)| is_here(&will.client_id)) {
            if let Some(realm) = self.realm(will.message.realm()) {
                target.add_will(&contents.clock, will, (self.id(*id, partition), &realm))?;
            }
        }
        for session in contents.sessions.values().filter(|session| is_here(&session.row.client_id)) {
            let Some(realm) = self.realm(session.row.realm) else { continue };
            let queue =
                target.add_session(&mut from, session, (self.id(session.row.id, partition), &realm), |_| true)?;
            for packet_id in from.storage.queue(session.queue).receipts() {
                target.storage.set_receipt(queue, packet_id, true);
            }
        }
        for (row, backlog) in &contents.groups {
            let Some(realm) = self.realm(row.realm) else { continue };
            if self.key.partition_for(row.id_in_cluster(self.key, realm.id).0.get()) == partition {
                let is_kept = |position| !self.taken.contains(&(backlog.serial, position));
                target.add_backlog(&mut from, (row, backlog.queue), &realm, is_kept)?;
            }
        }
        Ok(())
    }
}
