//! What a partition's store says, and what follows its commits.

use std::sync::Arc;

use super::hosted::{AfterCommit, Hosted, Phase, STORE};
use crate::gateway::Gateway;
use crate::gateway::gates::AfterBarrier;
use crate::gateway::send::{Line, OnConfirmed, Sent};
use crate::gateway::wire::{Body, Deadline, DealRow, Inlet, Item, Place, Row};
use crate::mesh::node::RowKey;
use crate::mesh::store::Reply;
use crate::mesh::{Deal, GroupMessage, PeerId, Received, Settlement, ShardMessage};
use crate::message::Lease;
use crate::observe::Past;

impl Gateway {
    pub(in crate::gateway) fn read_partition(&mut self, partition: u8) {
        while let Some((_, received)) = self.hosted.get_mut(&partition).and_then(|hosted| hosted.mesh.next_message()) {
            match received {
                Received::Announcement(announcement) if self.hosted[&partition].is_open() => {
                    self.hear(Place::Partition(partition), &announcement);
                    self.spread(Some(partition), Arc::unwrap_or_clone(announcement));
                }
                Received::Message(ShardMessage::Reply(reply)) => self.handle_reply(partition, *reply),
                Received::Message(ShardMessage::Deal(deal)) => self.handle_deal(partition, deal),
                Received::Message(ShardMessage::Group(message)) => {
                    self.handle_group_message((Place::Partition(partition), PeerId(0)), message);
                }
                Received::Message(ShardMessage::Slow { publisher, fill }) => self.slow(publisher, fill, false),
                Received::Message(ShardMessage::Cut(past)) => {
                    self.mesh.send_cuts(&past);
                    let shards = self.shards();
                    self.hosted.entry(partition).and_modify(|hosted| hosted.cuts.push((past, shards)));
                }
                _ => {}
            }
        }
    }

    /// It follows all that its shard has sent for that partition.
    pub(in crate::gateway) fn return_cut(&mut self, past: Arc<Past>) {
        self.read_own();
        for hosted in self.hosted.values_mut() {
            if let Some((_, shards)) = hosted.cuts.iter_mut().find(|(known, _)| Arc::ptr_eq(known, &past)) {
                *shards -= 1;
                hosted.cuts.retain(|(_, shards)| *shards > 0);
                return hosted.mesh.return_cut(STORE, past);
            }
        }
    }

    fn handle_deal(&mut self, partition: u8, Deal { session, lease, message, expires_at }: Deal) {
        let Some(hosted) = self.hosted.get_mut(&partition).filter(|hosted| hosted.is_open()) else { return };
        match hosted.deals.member(session) {
            Some(member) => {
                hosted.add_deal_row(DealRow { lease, member, message, expires_at: Deadline(expires_at) }, self.now)
            }
            None => hosted.mesh.send_group(STORE, GroupMessage::Settle(lease, Settlement::Returned)),
        }
    }

    fn handle_reply(&mut self, partition: u8, reply: Reply) {
        let hosted = self.hosted.get_mut(&partition).expect("it has just spoken");
        match reply {
            Reply::Committed(number) => {
                while let Some(committed) =
                    self.hosted.get_mut(&partition).and_then(|hosted| hosted.take_committed(number))
                {
                    for committed in committed {
                        self.follow_commit(partition, committed);
                    }
                }
            }
            Reply::Full(_) | Reply::LargestMessage(_) => {
                let (is_full, largest) = &mut hosted.space;
                match reply {
                    Reply::LargestMessage(bytes) => *largest = bytes,
                    reply => *is_full = matches!(reply, Reply::Full(true)),
                }
                self.peers
                    .send_to_all(Item::Space { partition, is_full: *is_full, largest: *largest }, self.now.steady);
            }
            Reply::Feed { client, session, .. }
            | Reply::Dropped { client, session, .. }
            | Reply::Notice { client, session, .. }
            | Reply::CutOff { client, session, .. } => {
                let (shard, reply) = (hosted.sessions.shard_of(session), hosted.sessions.hold(session, reply));
                let shard = shard.unwrap_or_else(|| self.home_of(client));
                match reply {
                    Some(reply) if !self.progress[shard.index()].has_replies() => self.reply(shard, reply),
                    Some(reply) => self.progress[shard.index()].follow_with([reply]),
                    None => {}
                }
            }
            reply @ (Reply::GroupDropped { .. } | Reply::Node(_)) => self.reply(PeerId(0), reply),
        }
    }

    fn follow_commit(&mut self, partition: u8, committed: AfterCommit) {
        match committed {
            AfterCommit::Request(asked) => self.finish(asked),
            AfterCommit::Session { asked, session, needs_barrier: true } => {
                self.after_barrier(AfterBarrier::Session(asked, session))
            }
            AfterCommit::Session { asked, session, .. } => self.finish_for_session(asked, session),
            // After it has gone, the senders count their parcels for the next host.
            AfterCommit::Confirm(node, count) if self.hosted_for(partition, node).is_some() => {
                self.send(node, Item::Confirm { inlet: Inlet::Partition(partition), count });
            }
            AfterCommit::Confirm(..) => {}
            // No row may pass those that were found, or the marks would leave these out.
            AfterCommit::Send(number, row, sent) => match self.hosted.get_mut(&partition) {
                Some(hosted) if hosted.has_resumed => self.send_row((partition, number), *row, false, sent),
                Some(Hosted { phase: Phase::Learning(found), .. }) => found.new_rows.push((number, *row)),
                _ => {}
            },
            AfterCommit::Grant(client) => self.answer(client, true),
            AfterCommit::Listed => self.note_listed(partition),
            AfterCommit::Closed => self.note_closed(partition),
        }
    }

    pub(super) fn send_row(&mut self, (partition, number): (u8, u64), row: Row, is_found: bool, sent: Option<Sent>) {
        let Some(hosted) = self.hosted.get_mut(&partition) else { return };
        match row {
            Row::Message(row) => {
                let then =
                    OnConfirmed { request: None, sent, row: Some((partition, hosted.term, RowKey::Outbox(number))) };
                self.send_message_row((partition, number), row, is_found, then);
            }
            Row::Deal(_) if !hosted.deals.is_lent(number) => {}
            Row::Deal(DealRow { member, .. }) if matches!(member.place, Place::Node(node) if !self.peers.has(node)) => {
                hosted.settle(number, Settlement::Returned);
            }
            Row::Deal(DealRow { lease, member, message, expires_at }) => {
                let body = Body::Deal { member, lease: Lease { position: number, ..lease }, message, expires_at };
                self.launch_row((partition, number), Line::To(member.place), body, OnConfirmed::default());
            }
        }
    }

    /// Confirms the posts that have arrived, and ends the step's requests.
    pub(in crate::gateway) fn seal_partitions(&mut self) {
        for (&partition, hosted) in &mut self.hosted {
            while let Some(&(last, node)) = hosted.posts.front()
                && hosted.have_rows_arrived(last)
            {
                let count = hosted.posts.iter().take_while(|it| it.1 == node && hosted.have_rows_arrived(it.0)).count();
                hosted.posts.drain(..count);
                self.peers.send(
                    node,
                    Item::Confirm { inlet: Inlet::Posts(partition), count: count as u64 },
                    self.now.steady,
                );
            }
            hosted.seal();
        }
    }
}
