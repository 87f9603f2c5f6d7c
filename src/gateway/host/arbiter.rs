//! Decides which node has a client id: every other that has a session or a will under it gives that up first.

use super::client_ids::{Claimant, PendingClaims};
use super::hosted::{AfterCommit, Phase};
use crate::cluster::Incarnation;
use crate::gateway::Gateway;
use crate::gateway::wire::{Grant, Item};
use crate::mesh::node::{Claim, NodeReply};
use crate::message::ClientKey;
use crate::time::Millis;

/// A node that has not given an id up by then is passed over.
const PATIENCE: Millis = 1000;

impl Gateway {
    pub(super) fn handle_claim(&mut self, node: Incarnation, question: u64, claim: Box<Claim>) {
        let client = claim.client;
        let Some(hosted) = self.hosted_for(client.partition(), node) else { return };
        let claimants = &mut hosted.client_ids.pending.entry(client).or_default().claimants;
        claimants.push_back(Claimant { node, question, claim });
        if claimants.len() == 1 && matches!(hosted.phase, Phase::Serving) {
            self.decide(client);
        }
    }

    /// Begins on the first claim, and on the next for as long as there is nobody to ask.
    pub(super) fn decide(&mut self, client: ClientKey) {
        while let Some(hosted) =
            self.hosted.get_mut(&client.partition()).filter(|it| matches!(it.phase, Phase::Serving))
            && let Some(first) = hosted.client_ids.pending.get(&client).and_then(|claims| claims.claimants.front())
        {
            let (claimant, claim, mut others) =
                (first.node, first.claim.clone(), hosted.client_ids.concerned_with(client));
            others.extend(hosted.sessions.has_client(client).then_some(self.me));
            others.remove(&claimant);
            if others.is_empty() {
                self.send_answer(client, true);
                continue;
            }
            self.last_serial += 1;
            let (question, claims) = (self.last_serial, hosted.client_ids.pending.entry(client).or_default());
            (claims.asked, claims.question, claims.is_refused) = (Vec::from_iter(others.clone()), question, false);
            claims.yielding.clear();
            hosted.client_ids.deadlines.push_back((self.now.steady + PATIENCE, client, question));
            for node in others {
                self.send(node, Item::Displace { question, claim: claim.clone(), is_forced: false });
            }
            return;
        }
    }

    pub(super) fn handle_yielding(&mut self, node: Incarnation, question: u64, client: ClientKey) {
        let claims = self.hosted_for(client.partition(), node).and_then(|it| it.client_ids.pending.get_mut(&client));
        if let Some(claims) = claims.filter(|it| it.question == question && !it.yielding.contains(&node)) {
            claims.yielding.push(node);
        }
    }

    pub(super) fn handle_displaced(&mut self, node: Incarnation, question: u64, client: ClientKey, is_granted: bool) {
        let Some(hosted) = self.hosted_for(client.partition(), node) else { return };
        let is_awaited = |claims: &&mut PendingClaims| claims.question == question && claims.asked.contains(&node);
        let Some(claims) = hosted.client_ids.pending.get_mut(&client).filter(is_awaited) else { return };
        claims.asked.retain(|asked| *asked != node);
        claims.is_refused |= !is_granted;
        let (is_over, is_refused) = (claims.asked.is_empty(), claims.is_refused);
        if is_granted {
            hosted.client_ids.release(client, node);
        }
        if is_over && is_refused {
            self.answer(client, false);
        } else if is_over {
            // No crash may bring back a session that has been ended here.
            hosted.is_urgent = true;
            hosted.after_commit(AfterCommit::Grant(client));
        }
    }

    pub(super) fn answer(&mut self, client: ClientKey, is_granted: bool) {
        self.send_answer(client, is_granted);
        self.decide(client);
    }

    fn send_answer(&mut self, client: ClientKey, is_granted: bool) {
        let Some(hosted) = self.hosted.get_mut(&client.partition()) else { return };
        let Some(claims) = hosted.client_ids.pending.get_mut(&client) else { return };
        let Claimant { node, question, .. } = claims.claimants.pop_front().expect("an empty list is removed");
        if claims.claimants.is_empty() {
            hosted.client_ids.pending.remove(&client);
        }
        self.last_serial += 1;
        let grant = is_granted.then_some(Grant { epoch: hosted.epoch, serial: self.last_serial });
        if let Some(grant) = grant.filter(|_| hosted.attached.contains(&node)) {
            hosted.client_ids.hold(client, node, grant);
        }
        self.send(node, Item::Answer { question, grant });
    }

    /// A node that is silent loses the id, and its wills come here, where the client's return cancels them.
    pub(super) fn end_waits(&mut self, partition: u8) {
        while let Some(hosted) = self.hosted.get_mut(&partition)
            && let Some((_, client, question)) =
                hosted.client_ids.deadlines.pop_front_if(|(at, ..)| *at <= self.now.steady)
        {
            let is_open = |claims: &&mut PendingClaims| claims.question == question && !claims.asked.is_empty();
            let Some(claims) = hosted.client_ids.pending.get_mut(&client).filter(is_open) else { continue };
            let is_awaited =
                |node: &Incarnation| *node == self.me || (claims.yielding.contains(node) && self.peers.has(*node));
            let silent = Vec::from_iter(claims.asked.iter().copied().filter(|node| !is_awaited(node)));
            if silent.is_empty() {
                hosted.client_ids.deadlines.push_back((self.now.steady + PATIENCE, client, question));
                continue;
            }
            claims.asked.clear();
            let claim = claims.claimants[0].claim.clone();
            if claims.is_refused {
                self.answer(client, false);
                continue;
            }
            for node in silent {
                hosted.client_ids.forget_node(node, Some(client));
                self.peers.send(
                    node,
                    Item::Displace { question, claim: claim.clone(), is_forced: true },
                    self.now.steady,
                );
            }
            self.adopt_wills(partition, Some(client));
            self.decide(client);
        }
    }

    /// Has the shards here publish the wills that no node has, unless their clients return in time.
    pub(super) fn adopt_wills(&mut self, partition: u8, of: Option<ClientKey>) {
        let Some(hosted) = self.hosted.get_mut(&partition).filter(|it| matches!(it.phase, Phase::Serving)) else {
            return;
        };
        let mut by_shard = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (client, will) in hosted.client_ids.adopt_wills(self.me, of) {
            self.claims.keep_will(will.id);
            by_shard.entry(self.home_of(client)).or_default().push(will);
        }
        for (shard, wills) in by_shard {
            self.tell_shard(shard, NodeReply::Wills(wills));
        }
    }
}
