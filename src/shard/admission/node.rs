//! The steps that only a cluster has: to the node that serves a durable session, and the claim on a client id.

use rand::RngExt;

use super::Admission;
use super::addresses::release_address;
use super::handshake::{ConnectRequest, Handshake, Login};
use crate::auth::Credentials;
use crate::shard::connection::Connection;
use crate::shard::context::{Context, Slot, Timer};

/// The partition of a client that may have a durable session, unless this node serves that. Where the client id is
/// the username, it is a guess until the client has logged in.
pub(super) fn partition_elsewhere(
    cx: &mut Context,
    connection: &Connection,
    request: &ConnectRequest,
    credentials: &Credentials,
) -> Option<u8> {
    let (key, node) = cx.mesh.topology().cluster.zip(cx.node.as_ref()).filter(|_| request.may_be_durable)?;
    let partition = match credentials.certificate_name.as_ref().or(request.username.as_ref()) {
        // Whoever relays it here knows better.
        _ if connection.listener().config.username_as_client_id && connection.relayed_by().is_some() => return None,
        Some(name) if connection.listener().config.username_as_client_id => key.partition_of(name),
        _ if request.client_id.is_empty() && node.serves_any() => return None,
        _ if request.client_id.is_empty() => key.partition_for(cx.rng.random()),
        _ => key.partition_of(&request.client_id),
    };
    (!node.serves(partition)).then_some(partition)
}

impl Admission {
    pub fn await_verdict_on_claim(&mut self, cx: &mut Context, slot: Slot, login: Login) {
        self.handshakes.insert(slot, Handshake::Claiming(login, cx.login_deadline()));
        cx.timers.arm(Timer::Connection(slot), cx.login_deadline());
    }

    pub fn claimant(&self, slot: Slot) -> Login {
        self.handshakes[&slot].login().expect("it has logged in").clone()
    }

    /// Its login counts for nothing on the node that it is now relayed to.
    pub fn undo_login(&mut self, cx: &mut Context, connection: &mut Connection, login: Login) {
        release_address(cx, connection, login.key);
        self.handshakes.insert(connection.id.slot(), Handshake::NotForHere(login.request));
    }

    /// The CONNECT of a client that is relayed.
    pub fn connect_packet(&self, slot: Slot) -> Vec<u8> {
        self.handshakes[&slot].request().expect("it has been read").packet()
    }

    /// That is to be read again, because this node has come to serve the client.
    pub fn start_over(&mut self, cx: &Context, slot: Slot) {
        self.handshakes
            .insert(slot, Handshake::Reading { deadline: cx.login_deadline(), permit: None, answerable: true });
    }
}
