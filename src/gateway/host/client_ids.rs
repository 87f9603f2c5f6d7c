//! Which nodes hold the client ids of one partition, and their wills. The next host learns that from the nodes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::cluster::Incarnation;
use crate::gateway::wire::Grant;
use crate::mesh::node::Claim;
use crate::mesh::store::{StoredId, Will};
use crate::message::ClientKey;
use crate::time::{Millis, NEVER};

pub(super) struct Claimant {
    pub node: Incarnation,
    pub question: u64,
    pub claim: Box<Claim>,
}

/// The claims on one id, of which the first is being decided.
#[derive(Default)]
pub(super) struct PendingClaims {
    pub claimants: VecDeque<Claimant>,
    /// The nodes that have been asked to give it up, with the number of that question.
    pub asked: Vec<Incarnation>,
    pub question: u64,
    /// Those of them that are waited for while they are members.
    pub yielding: Vec<Incarnation>,
    pub is_refused: bool,
}

#[derive(Default)]
pub(super) struct ClientIds {
    holders: BTreeMap<(ClientKey, Incarnation), Grant>,
    /// Each with the node that would publish it.
    wills: BTreeMap<(ClientKey, StoredId), (Will, Option<Incarnation>)>,
    clients_of_wills: BTreeMap<StoredId, ClientKey>,
    pub pending: BTreeMap<ClientKey, PendingClaims>,
    /// When each question has waited long enough. It may have been answered.
    pub deadlines: VecDeque<(Millis, ClientKey, u64)>,
}

impl ClientIds {
    pub fn hold(&mut self, client: ClientKey, node: Incarnation, grant: Grant) {
        self.holders.insert((client, node), grant);
    }

    /// For what an earlier host has granted. That may have passed a silent node over, which never heard of it. Returns
    /// the node whose grant is not the last, if there are two.
    pub fn hold_again(&mut self, client: ClientKey, node: Incarnation, grant: Grant) -> Option<Incarnation> {
        let rival = self.holders_of(client).filter(|&it| it != node).max_by_key(|&it| self.holders[&(client, it)]);
        self.hold(client, node, grant);
        rival.map(|rival| if self.holders[&(client, rival)] < grant { rival } else { node })
    }

    pub fn release(&mut self, client: ClientKey, node: Incarnation) {
        self.holders.remove(&(client, node));
    }

    pub fn holders_of(&self, client: ClientKey) -> impl Iterator<Item = Incarnation> {
        self.holders.range((client, Incarnation(0))..=(client, Incarnation(u64::MAX))).map(|((_, node), _)| *node)
    }

    /// Those that hold the id, or a will that was left under it.
    pub fn concerned_with(&self, client: ClientKey) -> BTreeSet<Incarnation> {
        self.holders_of(client).chain(self.wills.range(wills_of(client)).filter_map(|(_, (_, node))| *node)).collect()
    }

    pub fn save_will(&mut self, client: ClientKey, will: Will, node: Option<Incarnation>) {
        self.clients_of_wills.insert(will.id, client);
        self.wills.insert((client, will.id), (will, node));
    }

    pub fn reclaim_will(&mut self, id: StoredId, node: Incarnation) {
        if let Some((_, holder)) = self.clients_of_wills.get(&id).and_then(|&client| self.wills.get_mut(&(client, id)))
        {
            *holder = Some(node);
        }
    }

    /// Says whether the will was still there.
    pub fn forget_will(&mut self, id: StoredId) -> bool {
        self.clients_of_wills.remove(&id).and_then(|client| self.wills.remove(&(client, id))).is_some()
    }

    /// Takes from a node its client ids and its wills, which are then nobody's: all, or those of one client.
    pub fn forget_node(&mut self, node: Incarnation, client: Option<ClientKey>) {
        match client {
            Some(client) => self.release(client, node),
            None => self.holders.retain(|(_, holder), _| *holder != node),
        }
        for (_, (_, holder)) in self.wills.range_mut(some_wills(client)) {
            holder.take_if(|holder| *holder == node);
        }
    }

    /// Gives this node the wills that nobody has: all, or those of one client.
    pub fn adopt_wills(&mut self, me: Incarnation, client: Option<ClientKey>) -> Vec<(ClientKey, Will)> {
        let orphans = self.wills.range_mut(some_wills(client)).filter(|(_, (_, holder))| holder.is_none());
        let adopt = |(&(client, _), (will, holder)): (&(ClientKey, StoredId), &mut (Will, Option<Incarnation>))| {
            *holder = Some(me);
            (client, will.clone())
        };
        orphans.map(adopt).collect()
    }

    pub fn next_deadline(&self) -> Millis {
        self.deadlines.front().map_or(NEVER, |(at, ..)| *at)
    }
}

type Keys = std::ops::RangeInclusive<(ClientKey, StoredId)>;

fn wills_of(client: ClientKey) -> Keys {
    (client, StoredId(0))..=(client, StoredId(u64::MAX))
}

fn some_wills(client: Option<ClientKey>) -> Keys {
    client.map_or((ClientKey(0), StoredId(0))..=(ClientKey(u64::MAX), StoredId(u64::MAX)), wills_of)
}
