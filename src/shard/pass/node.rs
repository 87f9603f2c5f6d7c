//! A shard as part of a cluster's node: claims on client ids, and the partitions that come and go.

use std::net::Ipv4Addr;

use super::Shard;
use crate::auth::Identity;
use crate::mesh::node::{Claim, NodeReply, NodeRequest};
use crate::mesh::store::Recovered;
use crate::message::ClientKey;
use crate::packet::AuthMethod;
use crate::shard::admission::Login;
use crate::shard::connection::PacketHandler;
use crate::shard::context::{ConnectionId, DisconnectReason, NodeState, Outlet, Slot};
use crate::shard::session::Session;

impl Shard {
    /// For a node that is no member, before any client connects.
    pub(crate) fn refuse_everyone(&mut self) {
        self.cx.is_outside = true;
    }

    /// Whether partitions have come or gone since the last call.
    pub(crate) fn have_partitions_changed(&mut self) -> bool {
        self.cx.node.as_mut().is_some_and(|node| std::mem::take(&mut node.has_changed))
    }

    fn node(&mut self) -> &mut NodeState {
        self.cx.node.as_mut().expect("it has a gateway")
    }

    pub(super) fn handle_node_reply(&mut self, reply: NodeReply) {
        match reply {
            NodeReply::Stalled(requests) => self.node().stalled.extend(requests),
            NodeReply::Resumed(requests) => {
                for request in requests {
                    self.node().stalled.remove(&request);
                }
            }
            NodeReply::Pause(publisher, true) => _ = self.node().paused.insert(publisher),
            NodeReply::Pause(publisher, false) => _ = self.node().paused.remove(&publisher),
            NodeReply::Verdict { connection, client, is_granted } => {
                self.handle_verdict_on_claim(ConnectionId(connection), client, is_granted);
            }
            NodeReply::Displace { claim, question, is_forced } => {
                let is_granted = self.displace(&claim, is_forced);
                self.cx.ask_gateway(NodeRequest::Displaced { client: claim.client, question, is_granted });
            }
            NodeReply::Supersede(client) => {
                if let Some(id) = self.sessions.find_by_key(client) {
                    self.end_session(id, DisconnectReason::TakenOver((Ipv4Addr::UNSPECIFIED, 0).into()));
                }
            }
            NodeReply::Load(partition, recovered) => self.load(partition, &recovered),
            NodeReply::Unload(partition) => self.unload(partition),
            NodeReply::Wills(wills) => {
                for will in &wills {
                    self.restored_wills.restore(&self.cx, will);
                }
            }
        }
    }

    /// Asks the cluster to end what this client id has on any other node.
    pub(super) fn claim(&mut self, slot: Slot, login: Login) {
        if self.drain.is_some() && self.connections[slot].relayed_by().is_none() {
            return self.close(slot, DisconnectReason::Draining);
        }
        let Some(login) = self.unless_served_elsewhere(slot, login) else { return };
        let claim = Claim {
            client: login.key,
            realm: login.identity.realm().clone(),
            client_id: login.request.client_id.clone(),
            owner: login.identity.stored_owner().map(Box::from),
            address: self.connections[slot].address(),
            may_be_durable: login.request.may_be_durable,
        };
        *self.node().claims.entry(login.key).or_default() += 1;
        self.cx.ask_gateway(NodeRequest::Claim(self.connections[slot].id.0, claim));
        self.admission.await_verdict_on_claim(&mut self.cx, slot, login);
    }

    fn handle_verdict_on_claim(&mut self, connection: ConnectionId, client: ClientKey, is_granted: bool) {
        match self.connections.locate(connection) {
            None => {}
            Some(slot) if !is_granted => self.close(slot, DisconnectReason::NotOwner),
            Some(slot) => {
                if let Some(login) = self.unless_served_elsewhere(slot, self.admission.claimant(slot)) {
                    self.establish(slot, login);
                }
            }
        }
        let waiting = self.node().claims.remove(&client).expect("it has asked") - 1;
        self.node().claims.extend((waiting > 0).then_some((client, waiting)));
        self.release_if_unused(client);
    }

    /// Relays a client whose partition has moved since its CONNECT was read, or was guessed wrongly.
    fn unless_served_elsewhere(&mut self, slot: Slot, login: Login) -> Option<Login> {
        if !login.request.may_be_durable || self.cx.serves(login.key) {
            return Some(login);
        }
        if self.connections[slot].negotiated.auth_method == Some(AuthMethod::ScramSha256) {
            // It has answered a challenge, and cannot be asked again.
            self.close(slot, DisconnectReason::NoOwner("its session has just moved to another node"));
        } else {
            let partition = login.key.partition();
            self.admission.undo_login(&mut self.cx, &mut self.connections[slot], login);
            self.begin_relaying(slot, partition);
        }
        None
    }

    pub(super) fn release_if_unused(&mut self, client: ClientKey) {
        if self.cx.node.as_ref().is_some_and(|node| !node.claims.contains_key(&client))
            && self.sessions.find_by_key(client).is_none_or(|id| self.sessions[id].outlet().is_none())
        {
            self.cx.ask_gateway(NodeRequest::Release(client));
        }
    }

    /// No session can be resumed on another node than the one that has it, so this one ends. Says whether it may.
    fn displace(&mut self, claim: &Claim, is_forced: bool) -> bool {
        let identity = Identity::restored(claim.realm.clone(), claim.owner.as_deref());
        if let Some(id) = self.sessions.find(&self.cx, claim.realm.id, &claim.client_id) {
            if !is_forced && self.cx.settings.rules.keeps_from(self.sessions[id].identity(), &identity) {
                return false;
            }
            self.end_session(id, DisconnectReason::TakenOver(claim.address));
        }
        self.restored_wills.cancel(&mut self.cx, claim.client, &identity);
        true
    }

    fn load(&mut self, partition: u8, recovered: &Recovered) {
        self.node().set_served(partition, true);
        for found in &recovered.sessions {
            let client = self.cx.client_key(found.realm.id, &found.client_id);
            if self.cx.home_of(client) != self.cx.mesh.me() {
                continue;
            }
            // A clean client has taken the id, and the end of this session was not committed.
            if let Some(id) = self.sessions.find_by_key(client) {
                self.end_session(id, DisconnectReason::Moved);
            }
            self.sessions.restore(&mut self.cx, found);
        }
    }

    /// Lets go of the partition's sessions, which are as they would be after a crash for its next owner.
    fn unload(&mut self, partition: u8) {
        self.node().set_served(partition, false);
        let is_its = |it: &Session| {
            it.key.partition() == partition && (it.is_durable() || matches!(it.outlet(), Some(Outlet::Local(_))))
        };
        for id in self.sessions_where(is_its) {
            self.disconnect(id, DisconnectReason::Moved);
            if self.sessions.get(id).is_some() {
                self.sessions[id].will.take().inspect(|will| will.abandon(&mut self.cx));
                self.courier().end_flow(id);
                self.courier().log_drops(id);
                self.sessions[id].disown();
                self.sessions.remove(&mut self.cx, id);
            }
        }
        self.restored_wills.abandon(&mut self.cx, partition);
        self.cx.ask_gateway(NodeRequest::Unloaded(partition));
    }
}
