//! Takes a connection through admission, and gives it its session.

use std::net::SocketAddr;

use tracing::{debug, info, warn};

use super::Shard;
use crate::auth::Answer;
use crate::config::WillOnTakeover;
use crate::mesh::PeerId;
use crate::message::ClientKey;
use crate::packet::{self, Packet};
use crate::shard::admission::{Applicant, Handoff, Login, Progress, count_address};
use crate::shard::connection::{PacketHandler, Welcome, asked_expiry};
use crate::shard::context::{ConnectionId, DisconnectReason, Gate, ListenerId, Outlet, SessionId, Slot, excerpt};
use crate::shard::publish::check_topic;
use crate::shard::session::Will;

/// How much work a new connection counts for.
const CONNECT_COST: u64 = 32;

impl Shard {
    pub(crate) fn handle_accept(&mut self, listener: ListenerId, address: SocketAddr) -> Option<Slot> {
        let accepted = self.admission.accept(&mut self.cx, &mut self.connections, listener, address)?;
        accepted.inspect_err(|&exceeded| self.report_unread(listener, address, &exceeded.into())).ok()
    }

    /// Says whether the connection was still there.
    pub(crate) fn handle_verdict(&mut self, id: ConnectionId, answer: Answer) -> bool {
        let Some(slot) = self.connections.locate(id) else { return false };
        if let Some(session) = self.connections[slot].session() {
            self.renew_login(slot, session, answer);
        } else {
            let progress = self.admission.handle_verdict(&mut self.cx, &mut self.connections, slot, answer);
            self.advance(slot, progress);
        }
        true
    }

    fn renew_login(&mut self, slot: Slot, id: SessionId, answer: Answer) {
        let current = self.sessions[id].identity();
        match self.admission.handle_renewal(&mut self.cx, &mut self.connections, slot, current, answer) {
            Ok(None) => {}
            Ok(Some(identity)) => {
                self.cx.spent += CONNECT_COST;
                debug!(client_id = excerpt(&self.sessions[id].client_id), "re-authenticated");
                self.sessions[id].renew_identity(&mut self.cx, identity);
                self.sessions.update_groups(&mut self.cx, &mut self.router, id);
                self.arm_connection(slot);
            }
            Err(reason) => self.disconnect(id, reason),
        }
    }

    /// The host has let go of the socket, and is to take it to that shard. `None` if it has closed meanwhile.
    pub(crate) fn handle_detached(&mut self, slot: Slot) -> Option<(PeerId, Handoff)> {
        self.admission.hand_off(&mut self.connections, slot)
    }

    pub(crate) fn handle_handoff(&mut self, handoff: Handoff) -> Slot {
        let (slot, progress) = self.admission.take_over(&mut self.connections, handoff);
        self.advance(slot, progress);
        slot
    }

    pub(super) fn advance(&mut self, slot: Slot, progress: Progress) {
        match progress {
            Progress::Waiting => {}
            Progress::Refused(reason) => self.close(slot, reason),
            Progress::ToRelay(partition) => self.begin_relaying(slot, partition),
            Progress::LoggedIn(key) => match self.sessions.find_by_key(key).and_then(|id| self.sessions[id].outlet()) {
                Some(Outlet::Socket(old)) if self.connections[old].relayed_by().is_some() => {
                    self.takeovers.await_node(
                        self.connections[old].id,
                        self.connections[slot].id,
                        key,
                        self.cx.now.steady,
                    );
                }
                Some(_) => self.takeovers.postpone(self.connections[slot].id, key),
                None => self.admit(slot, key),
            },
        }
    }

    /// Gives a client that has logged in its session, or sends it on to the shard that has that.
    pub(super) fn admit(&mut self, slot: Slot, key: ClientKey) {
        let is_known = self.sessions.find_by_key(key).is_some() || self.restored_wills.has(key);
        if let Some(login) = self.admission.settle(&mut self.cx, &mut self.connections, slot, is_known) {
            if self.cx.node.is_some() { self.claim(slot, login) } else { self.establish(slot, login) }
        }
    }

    /// Lets in a client that has logged in and reached its shard, or refuses it.
    pub(super) fn establish(&mut self, slot: Slot, Login { request, identity, key, forwarded }: Login) {
        let (outlet, before) = (Outlet::Socket(slot), self.cx.mesh.last_awaited());
        let Ok(Packet::Connect(connect)) =
            Packet::decode(self.connections[slot].negotiated.version, 0x10, &request.body)
        else {
            unreachable!("it has been decoded before");
        };
        let (client_id, expiry) = (&*request.client_id, self.cx.capped_expiry(asked_expiry(&connect)));
        let (id, resumed) = match self
            .take_session(outlet, Applicant { identity, client_id, clean_start: connect.clean_start, expiry })
        {
            Ok(taken) => taken,
            Err(reason) => return self.close(slot, reason),
        };
        self.admission.finish(slot);
        self.connections[slot].follow_listener(&self.cx.settings);
        let session = &mut self.sessions[id];
        session.forwards += u32::from(forwarded);
        if let Some(will) = &connect.will {
            let topic = self.connections[slot].mount_topic(will.topic);
            let will = &packet::Will { topic: &topic, ..*will };
            if let Err(refusal) = check_topic(&self.cx, will.topic, session.permissions()) {
                warn!(
                    client_id = excerpt(client_id),
                    topic = excerpt(will.topic),
                    reason = refusal.to_string(),
                    "its will cannot be published"
                );
            }
            session.will = Some(Box::new(Will::new(&mut self.cx, session, will)));
        }
        let gate = Gate { leads: true, ..self.cx.gate_since(before) };
        let welcome = Welcome { client_id, resumed, auth_data: &request.auth_data };
        self.connections.accept(&mut self.cx, slot, &connect, welcome, gate);
        count_address(&mut self.cx, &mut self.connections[slot], key);
        self.arm_connection(slot);
        self.report_connected(id, resumed);
    }

    /// Resumes the client's session or makes it a new one, and says whether it was resumed.
    pub(super) fn take_session(
        &mut self,
        outlet: Outlet,
        applicant: Applicant<'_>,
    ) -> Result<(SessionId, bool), DisconnectReason> {
        self.cx.spent += CONNECT_COST;
        if self.drain.is_some() && self.connections.socket(Some(outlet)).is_some_and(|it| it.relayed_by().is_none()) {
            return Err(DisconnectReason::Draining);
        }
        let existing = self.sessions.find(&self.cx, applicant.identity.realm().id, applicant.client_id);
        let registration = self.admission.check(
            &self.cx,
            &applicant,
            self.connections.socket(Some(outlet)),
            existing.map(|id| &self.sessions[id]),
            // A shard that is full of clients still has room for its bridges.
            if matches!(outlet, Outlet::Local(_)) { 0 } else { self.connections.connected() },
        )?;
        let (addr, resumed) = (self.connections.address(outlet), registration.is_none());
        let id = match registration {
            None => {
                let id = existing.expect("only a session that exists is resumed");
                if self.cx.settings.config.server.will_on_takeover == WillOnTakeover::UnlessResumed {
                    self.discard_will_of(id);
                }
                self.disconnect(id, DisconnectReason::TakenOver(addr));
                self.discard_will_of(id);
                id
            }
            Some(registration) => {
                if let Some(old) = existing {
                    self.end_session(old, DisconnectReason::TakenOver(addr));
                }
                self.sessions.insert(&self.cx, applicant.identity.clone(), applicant.client_id.into(), registration)
            }
        };
        self.connections.attach(&mut self.cx, outlet, id);
        let socket = self.connections.socket(Some(outlet));
        let prefix = socket.filter(|it| resumed && it.negotiated.is_mounted).and_then(|socket| {
            socket.mount_point_short_of(self.sessions.subscriptions(&self.router, id).map(|(filter, _)| filter))
        });
        let session = &mut self.sessions[id];
        session.receive_maximum = self.connections.send_maximum(outlet);
        session.go_online(&mut self.cx, outlet, applicant.identity, prefix, applicant.expiry, resumed);
        // A bridge or a webhook has its own lines in the log.
        if let Some(socket) = socket.filter(|_| self.cx.settings.config.logging.connections) {
            info!(
                client_id = excerpt(&session.client_id),
                %addr,
                user = session.identity().user().map(excerpt),
                realm = session.realm_name(),
                protocol = %socket.negotiated.version,
                transport = %socket.transport(),
                resumed = resumed.then_some(true),
                listener = self.connections.listener_name(outlet),
                node = socket.relayed_by(),
                "connected"
            );
        }
        self.restored_wills.cancel(&mut self.cx, session.key, session.identity());
        if resumed {
            self.sessions.update_groups(&mut self.cx, &mut self.router, id);
        }
        self.courier().recall_notices(id);
        self.sessions.arm(&mut self.cx, id);
        Ok((id, resumed))
    }
}
