//! The store as one partition of a cluster, whose only shard is its node's gateway.
//!
//! A group's backlog and its durable members may be in different partitions, so here the two never meet. As a backlog's
//! owner the store deals to the gateway alone, and as a member's peer it is dealt by the gateway. The member's entry
//! then names the group itself, and the number that the gateway has given the lease.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Store;
use super::engine::Storage;
use super::error::Result;
use super::format::{Key, Put, Reader, Table, key, malformed, split_key};
use super::queue::Part;
use crate::mesh::node::{PartitionRequest, RowKey};
use crate::mesh::{GroupMessage, PeerId, Settlement};
use crate::message::{GroupId, Lease, Message};
use crate::realm::Realm;

pub(super) const GATEWAY: PeerId = PeerId(0);

/// A retained message, with its place in the cluster's order.
pub(crate) type Numbered = (u64, Arc<Realm>, Message);

#[derive(Default)]
pub(super) struct Partition {
    /// To be written with the next commit.
    notes: BTreeMap<RowKey, u64>,
    /// The backlogs know all their members and leases.
    pub may_tend_backlogs: bool,
}

pub(super) fn encode_key(row: RowKey) -> Key {
    let with_kind = |kind: u64, numbers: &[u64]| {
        key(kind, numbers.iter().flat_map(|it| it.to_be_bytes()).collect::<Vec<_>>().as_ref())
    };
    match row {
        RowKey::Mark { source, is_for_posts } => with_kind(is_for_posts.into(), &[source]),
        RowKey::Counter => with_kind(2, &[]),
        RowKey::Outbox(number) => with_kind(3, &[number]),
        RowKey::Settled(lease) => with_kind(4, &[lease.group.0.get(), lease.position]),
    }
}

fn decode_key(key: &[u8]) -> Result<RowKey> {
    let (kind, rest) = split_key(key)?;
    Ok(match kind {
        0 | 1 => RowKey::Mark { source: split_key(rest)?.0, is_for_posts: kind == 1 },
        2 => RowKey::Counter,
        3 => RowKey::Outbox(split_key(rest)?.0),
        4 => {
            let (group, rest) = split_key(rest)?;
            RowKey::Settled(Lease { group: GroupId::of_digest(group), position: split_key(rest)?.0 })
        }
        _ => return Err(malformed()),
    })
}

/// In the order of their keys.
pub(super) fn read_rows(storage: &mut Storage) -> Result<Vec<(RowKey, Vec<u8>)>> {
    let mut rows = Vec::new();
    storage.scan(Table::Gateway, |key, row| decode_key(key).map(|key| rows.push((key, row.to_vec()))))?;
    Ok(rows)
}

pub(super) fn put_note(storage: &mut Storage, row: RowKey, number: u64) {
    storage.put(Table::Gateway, &encode_key(row), Vec::new().number(number));
}

/// The number in a row that [`PartitionRequest::Note`] has written.
pub(crate) fn read_note(row: &[u8]) -> Option<u64> {
    Reader(row).number().ok()
}

/// What a row of [`RowKey::Settled`] says.
pub(crate) fn read_settlement(row: &[u8]) -> Settlement {
    if row == [1] { Settlement::Returned } else { Settlement::Done }
}

impl Store {
    pub(super) fn handle_partition_request(&mut self, request: PartitionRequest) {
        let partition = self.partition.as_mut().expect("only a gateway asks this");
        match request {
            PartitionRequest::Put(key, row) => self.storage.put(Table::Gateway, &encode_key(key), &row),
            PartitionRequest::Remove(key) => {
                partition.notes.remove(&key);
                self.storage.remove(Table::Gateway, &encode_key(key));
            }
            PartitionRequest::Note(key, number) => _ = partition.notes.insert(key, number),
            PartitionRequest::Receipt(session, packet_id) => self.set_receipt(session, packet_id, true),
            PartitionRequest::Retain { ticket, number, message, realm } => {
                self.retained.set_number(number);
                if !realm.is_ended() {
                    self.retained.apply(
                        (&mut self.storage, &mut self.stored_realms),
                        &message,
                        (ticket, &realm),
                        &self.clock,
                    );
                }
            }
            PartitionRequest::Deal(deal) => self.take_deal(deal),
            PartitionRequest::RestoreLease(lease) => self.restore_lease(lease),
            PartitionRequest::OpenBacklog(group) => self.with_backlogs(|backlogs, store| backlogs.open(store, group)),
            PartitionRequest::TendBacklogs => partition.may_tend_backlogs = true,
        }
    }

    pub(super) fn write_notes(&mut self) {
        for (row, number) in self.partition.as_mut().map(|it| std::mem::take(&mut it.notes)).unwrap_or_default() {
            put_note(&mut self.storage, row, number);
        }
    }

    fn restore_lease(&mut self, lease: Lease) {
        let Some(queue) = self.backlogs.entries(lease.group).map(|backlog| backlog.queue) else { return };
        match self.storage.find(queue, Part::Waiting, lease.position) {
            Ok(Some(entry)) if entry.position == lease.position => {
                let (size, expires_at) = (entry.body.size.into(), self.clock.steady(entry.deadline));
                self.backlogs.restore_lease(lease, size, expires_at, entry.affinity);
            }
            Ok(_) => {}
            Err(error) => self.log_failure(&error),
        }
    }

    /// Writes down what has become of a lease, for the next owner of this partition to report if this one does not.
    pub(super) fn record_settlement(&mut self, lease: Lease, settlement: Settlement) {
        self.storage.put(
            Table::Gateway,
            &encode_key(RowKey::Settled(lease)),
            &[u8::from(settlement == Settlement::Returned)],
        );
    }

    pub(super) fn report_settlement(&mut self, lease: Lease, settlement: Settlement) {
        self.record_settlement(lease, settlement);
        // The message leaves after this step's commit. No other member may get what a crash could bring back here.
        self.urgent |= settlement == Settlement::Returned;
        self.mesh.send_group(GATEWAY, GroupMessage::Settle(lease, settlement));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These keys are those of the cluster's version 1, which running clusters hold. They never change.
    #[test]
    fn the_keys_of_the_gateways_rows_keep_their_format() {
        for (row, numbers) in [
            (RowKey::Mark { source: 7, is_for_posts: false }, &[0_u64, 7][..]),
            (RowKey::Mark { source: 7, is_for_posts: true }, &[1, 7]),
            (RowKey::Counter, &[2]),
            (RowKey::Outbox(7), &[3, 7]),
            (RowKey::Settled(Lease { group: GroupId::of_digest(7), position: 8 }), &[4, 7, 8]),
        ] {
            let bytes = Vec::from_iter(numbers.iter().flat_map(|number| number.to_be_bytes()));
            assert_eq!((&encode_key(row)[..], decode_key(&bytes).unwrap()), (&bytes[..], row));
        }
    }
}
