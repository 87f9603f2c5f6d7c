//! From copies of a cluster's partitions, each as of its own moment, to a single broker's store.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use super::source::Source;
use super::target::Target;
use crate::mesh::Settlement;
use crate::mesh::node::RowKey;
use crate::message::{GroupId, Lease, Stage};
use crate::realm::{ClusterKey, Realms};
use crate::store::engine::Standby;
use crate::store::error::Result;
use crate::store::format::{Table, VERSION};
use crate::store::partition::{encode_key, read_rows, read_settlement};
use crate::store::queue::Entry;
use crate::time::Time;

/// Reads a row of an outbox, which is the gateway's: the entry of a backlog that it deals, or `None` for a message.
pub(crate) type LeaseReader = fn(&[u8]) -> Option<Lease>;

/// A partition as a backup first found it.
pub(crate) struct Beginning {
    /// The messages in its outbox.
    underway: Vec<RowKey>,
    /// By the serial of their session. Only these are kept, since the message of a later one may be in no copy.
    receipts: BTreeSet<(u64, u16)>,
}

impl Beginning {
    pub(crate) fn of(copy: &mut Standby, lease_in: LeaseReader) -> Result<Self> {
        let storage = copy.storage()?;
        let is_message = |(key, row): &(RowKey, Vec<u8>)| matches!(key, RowKey::Outbox(_)) && lease_in(row).is_none();
        let underway = read_rows(storage)?.into_iter().filter(is_message).map(|(key, _)| key).collect();
        let receipts = |(serial, queue)| storage.queue(queue).receipts().map(move |packet_id| (serial, packet_id));
        Ok(Self { underway, receipts: storage.queues().flat_map(receipts).collect() })
    }

    /// Whether all who want those messages have them, by what the copy says now.
    pub(crate) fn has_arrived(&self, copy: &mut Standby) -> Result<bool> {
        let storage = copy.storage()?;
        for &row in &self.underway {
            if storage.get(Table::Gateway, &encode_key(row))?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// `parts` are in the order of the partitions. Each has to have been read on after all the beginnings had arrived.
pub(crate) fn join(
    mut parts: Vec<(&mut Standby, Beginning)>,
    key: &ClusterKey,
    lease_in: LeaseReader,
    dir: &Path,
    now: Time,
) -> Result<File> {
    // The shared partition is read first, and says which of the managed realms in the others still exist.
    parts.reverse();
    let directory = Realms::of_cluster(*key);
    directory.mark_complete();
    let sources = parts.iter_mut().map(|(copy, _)| Source::read(copy.storage()?, VERSION, &directory, now));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    let (leases, mut target) = (Leases::among(&sources, lease_in), Target::create(dir, now)?);

    for (source, (copy, beginning)) in sources.iter().zip(parts) {
        let (contents, mut from) = (&source.contents, source.reader(copy.storage()?));
        target.forget_bodies();
        target.add_managed(&source.managed);
        for found in &contents.retained {
            if let Some(realm) = source.realm(found.message.realm()) {
                target.add_retained(found, realm)?;
            }
        }
        for (id, will) in &contents.wills {
            if let Some(realm) = source.realm(will.message.realm()) {
                target.add_will(&contents.clock, will, (*id, realm))?;
            }
        }
        for (&serial, session) in &contents.sessions {
            let Some(realm) = source.realm(session.row.realm) else { continue };
            let queue =
                target.add_session(&mut from, session, (session.row.id, realm), |it| leases.member_keeps(it))?;
            let receipts = from.storage.queue(session.queue).receipts();
            for packet_id in receipts.filter(|&packet_id| beginning.receipts.contains(&(serial, packet_id))) {
                target.storage.set_receipt(queue, packet_id, true);
            }
        }
        for (row, backlog) in &contents.groups {
            let Some(realm) = source.realm(row.realm) else { continue };
            let group = row.id_in_cluster(key, realm.id);
            let is_kept = |position| !leases.taken.contains(&Lease { group, position });
            target.add_backlog(&mut from, (row, backlog.queue), realm, is_kept)?;
        }
    }
    target.finish(sources.iter().map(|source| source.contents.state.ticket).max().unwrap_or(0))
}

/// Decides where each entry is that a backlog has dealt. A member knows its lease by the number of the deal's row.
struct Leases {
    /// By the member's name for it, each deal that its backlog has not seen settled.
    open: BTreeMap<Lease, Lease>,
    /// The entries of backlogs that a durable member holds, or is done with.
    taken: BTreeSet<Lease>,
}

impl Leases {
    fn among(sources: &[Source], lease_in: LeaseReader) -> Self {
        let (mut open, mut with_members) = (BTreeMap::new(), Vec::new());
        for Source { contents, leased, .. } in sources {
            with_members.extend(leased.iter().filter_map(lease_of));
            for (key, row) in &contents.gateway_rows {
                match *key {
                    RowKey::Outbox(position) => open.extend(lease_in(row).map(|it| (Lease { position, ..it }, it))),
                    RowKey::Settled(lease) if read_settlement(row) == Settlement::Done => with_members.push(lease),
                    _ => {}
                }
            }
        }
        Self { taken: with_members.iter().filter_map(|lease| open.get(lease).copied()).collect(), open }
    }

    /// Without an open deal, the backlog's copy is from before the deal or from after its end, and has the message if
    /// anyone is still owed it. An entry that has been released stands only for its PUBREL.
    fn member_keeps(&self, entry: &Entry) -> bool {
        entry.stage == Stage::Released || lease_of(entry).is_none_or(|lease| self.open.contains_key(&lease))
    }
}

fn lease_of(entry: &Entry) -> Option<Lease> {
    Some(Lease { group: GroupId::of_digest(entry.share), position: entry.backlog_position? })
}
