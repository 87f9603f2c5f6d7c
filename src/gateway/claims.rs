//! The client ids that this node's shards hold or ask for. The host of each id's partition decides who has it.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::Gateway;
use super::send::{Order, Step};
use super::wire::{Grant, Item};
use crate::cluster::Incarnation;
use crate::mesh::node::{Claim, NodeReply};
use crate::mesh::store::StoredId;
use crate::mesh::{PeerId, ShardMessage};
use crate::message::ClientKey;

#[derive(Default)]
pub(super) struct Claims {
    /// By partition first, so that those of one can be named to its next host.
    held: BTreeMap<(u8, ClientKey), Held>,
    wills: BTreeSet<(u8, StoredId)>,
    questions: BTreeMap<u64, Question>,
    /// What the shards are asked, by the same kind of number.
    displacements: BTreeMap<u64, Displacement>,
    last_number: u64,
}

#[derive(Default)]
struct Held {
    /// Those with a connection under it, or one that waits. It stays without any until the host is told.
    shards: SmallVec<[PeerId; 2]>,
    grant: Option<Grant>,
}

struct Question {
    shard: PeerId,
    connection: u64,
    claim: Box<Claim>,
    is_answered: bool,
}

struct Displacement {
    host: Incarnation,
    question: u64,
    unanswered: u16,
    is_granted: bool,
}

impl Claims {
    pub fn keep_will(&mut self, will: StoredId) {
        self.wills.insert((will.partition(), will));
    }

    pub fn forget_will(&mut self, will: StoredId) {
        self.wills.remove(&(will.partition(), will));
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.held.len() + self.wills.len() + self.questions.len() + self.displacements.len()
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

fn key(client: ClientKey) -> (u8, ClientKey) {
    (client.partition(), client)
}

impl Gateway {
    pub(super) fn claim(&mut self, shard: PeerId, connection: u64, claim: Claim) {
        let (question, claim) = (self.claims.next_number(), Box::new(claim));
        let shards = &mut self.claims.held.entry(key(claim.client)).or_default().shards;
        if !shards.contains(&shard) {
            shards.push(shard);
        }
        let partition = claim.client.partition();
        let has_left = claim.may_be_durable && !self.hosted.get(&partition).is_some_and(|it| it.is_serving());
        self.claims
            .questions
            .insert(question, Question { shard, connection, claim: claim.clone(), is_answered: false });
        if has_left {
            self.pass_verdict(question, true);
        } else {
            self.send_to_host(partition, Item::Claim { question, claim });
        }
    }

    /// The shards have been told to let the partition go, so they relay these clients to its next host. To grant their
    /// claims, that one would end the very sessions that they have come for.
    pub(super) fn withdraw_durable_claims(&mut self, partition: u8) {
        let is_its =
            |it: &Question| !it.is_answered && it.claim.may_be_durable && it.claim.client.partition() == partition;
        let questions = self.claims.questions.iter().filter(|(_, it)| is_its(it)).map(|(question, _)| *question);
        for question in Vec::from_iter(questions) {
            self.pass_verdict(question, true);
        }
    }

    pub(super) fn handle_answer(&mut self, from: Incarnation, question: u64, grant: Option<Grant>) {
        let is_current =
            |it: &&mut Question| !it.is_answered && self.directory.host_of(it.claim.client.partition()) == Some(from);
        let Some(Question { claim, is_answered, .. }) = self.claims.questions.get_mut(&question).filter(is_current)
        else {
            return;
        };
        let client = claim.client;
        *is_answered = true;
        let (held, is_granted) = (self.claims.held.entry(key(client)).or_default(), grant.is_some());
        held.grant = held.grant.max(grant);
        // A message that it sends again is acknowledged at once, so the first has to have arrived.
        if is_granted && self.lanes.is_on_detour(client) {
            self.enqueue_step(client, Step::Verdict(question));
        } else {
            self.pass_verdict(question, is_granted);
        }
    }

    pub(super) fn pass_verdict(&mut self, question: u64, is_granted: bool) {
        let Question { shard, connection, claim, .. } = self.claims.questions.remove(&question).expect("it was asked");
        self.tell_shard(shard, NodeReply::Verdict { connection, client: claim.client, is_granted });
    }

    /// The host hears of it once the client's messages have arrived, so that its next connection cannot overtake them.
    pub(super) fn release_claim(&mut self, shard: PeerId, client: ClientKey) {
        let Some(held) = self.claims.held.get_mut(&key(client)) else { return };
        held.shards.retain(|known| *known != shard);
        if held.shards.is_empty() {
            self.enqueue_step(client, Step::Tell(Item::Release(client)));
        }
    }

    pub(super) fn tell_host_of(&mut self, client: ClientKey, item: Item) {
        if let Item::Release(_) = item {
            // It may have been claimed again meanwhile.
            if self.claims.held.get(&key(client)).is_none_or(|held| !held.shards.is_empty()) {
                return;
            }
            self.claims.held.remove(&key(client));
        }
        self.send_to_host(client.partition(), item);
    }

    pub(super) fn handle_displace(&mut self, host: Incarnation, question: u64, claim: Box<Claim>, is_forced: bool) {
        self.ask_for_patience(host, question, claim.client);
        self.take_order(host, claim.client, Order::Displace { question, claim, is_forced });
    }

    fn ask_for_patience(&mut self, host: Incarnation, question: u64, client: ClientKey) {
        if self.lanes.has_retained(client) {
            self.send(host, Item::Yielding { question, client });
        }
    }

    pub(super) fn handle_supersede(&mut self, host: Incarnation, client: ClientKey) {
        self.take_order(host, client, Order::Supersede);
    }

    /// It may be meant for a connection whose verdict still waits.
    fn take_order(&mut self, host: Incarnation, client: ClientKey, order: Order) {
        let partition = client.partition();
        match self.directory.epoch_of(partition).filter(|_| self.directory.host_of(partition) == Some(host)) {
            Some(epoch) if self.lanes.has_verdict(client) => self.enqueue_step(client, Step::Obey(epoch, order)),
            Some(epoch) => self.obey(client, epoch, order),
            None => {}
        }
    }

    /// That of a former host could end a session which its successor has let in since. That one knows of all holders.
    pub(super) fn obey(&mut self, client: ClientKey, epoch: u64, order: Order) {
        let partition = client.partition();
        let host = self.directory.host_of(partition).filter(|_| self.directory.epoch_of(partition) == Some(epoch));
        match (host, order) {
            (None, _) => {}
            (Some(host), Order::Displace { question, claim, is_forced }) => {
                self.displace(host, question, &claim, is_forced)
            }
            (Some(_), Order::Supersede) => self.tell_shards(|| NodeReply::Supersede(client)),
        }
    }

    /// Its session may be on one shard and its will on another, so all are asked.
    fn displace(&mut self, host: Incarnation, question: u64, claim: &Claim, is_forced: bool) {
        if !self.has_shards {
            let displaced = Item::Displaced { question, client: claim.client, is_granted: true };
            return self.enqueue_step(claim.client, Step::Tell(displaced));
        }
        let number = self.claims.next_number();
        self.claims
            .displacements
            .insert(number, Displacement { host, question, unanswered: self.shards(), is_granted: true });
        self.tell_shards(|| NodeReply::Displace { claim: claim.clone(), question: number, is_forced });
    }

    pub(super) fn note_displaced(&mut self, client: ClientKey, number: u64, is_granted: bool) {
        let asked = self.claims.displacements.get_mut(&number).expect("it was asked");
        (asked.unanswered, asked.is_granted) = (asked.unanswered - 1, asked.is_granted && is_granted);
        if let Displacement { unanswered: 0, host, question, is_granted } = *asked {
            self.claims.displacements.remove(&number);
            if self.directory.host_of(client.partition()) == Some(host) {
                self.ask_for_patience(host, question, client);
                self.enqueue_step(client, Step::Tell(Item::Displaced { question, client, is_granted }));
            }
        }
    }

    /// The first that a partition's new host hears from this node.
    pub(super) fn attachment(&self, partition: u8, term: u64) -> Item {
        let held = self.claims.held.range((partition, ClientKey(0))..=(partition, ClientKey(u64::MAX)));
        let clients = held.filter_map(|((_, client), held)| Some((*client, held.grant?))).collect();
        let wills = self.claims.wills.range((partition, StoredId(0))..=(partition, StoredId(u64::MAX)));
        Item::Attach { partition, term, clients, wills: wills.map(|(_, will)| *will).collect() }
    }

    pub(super) fn claim_again(&mut self, partition: u8, host: Incarnation) {
        let is_open = |it: &Question| !it.is_answered && it.claim.client.partition() == partition;
        for (&question, Question { claim, .. }) in self.claims.questions.iter().filter(|(_, it)| is_open(it)) {
            self.peers.send(host, Item::Claim { question, claim: claim.clone() }, self.now.steady);
        }
    }

    /// A subscriber is behind. The host of the publisher's partition knows where that is.
    pub(super) fn slow(&mut self, publisher: ClientKey, fill: u8, is_passed_on: bool) {
        let here = self.claims.held.get(&key(publisher)).and_then(|held| held.shards.first().copied());
        let holder = self.hosted.get(&publisher.partition()).map(|hosted| hosted.holder_of(publisher));
        match (here, holder) {
            (Some(shard), _) => self.mesh.send(shard, ShardMessage::Slow { publisher, fill }),
            // A bridge makes no claim.
            (None, Some(None)) => self.mesh.send(self.home_of(publisher), ShardMessage::Slow { publisher, fill }),
            _ if is_passed_on => {}
            (None, Some(Some(node))) => self.send(node, Item::Slow { publisher, fill, is_passed_on: true }),
            (None, None) => {
                self.send_to_host(publisher.partition(), Item::Slow { publisher, fill, is_passed_on: false })
            }
        }
    }
}
