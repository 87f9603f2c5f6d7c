//! The two ends of a client that one node of a cluster relays to another.
//!
//! The node that has the socket keeps TLS and WebSocket, and passes plain bytes. To the other it is a connection like
//! any, whose layers only remember what the first has found out.

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Connections;
use super::state::{Connection, Layered, Phase};
use crate::config::{self, CertificateName};
use crate::shard::context::{Context, DisconnectReason, Listener, Listeners, Slot};
use crate::transport::{Layers, Relayed};

const TRANSPORTS: [&str; 5] = ["tcp", "tls", "ws", "wss", "unix"];

/// What the other node is told ahead of the client's first bytes. A field may be added, with a default.
#[derive(Serialize, Deserialize)]
pub(crate) struct RelayRequest {
    pub address: SocketAddr,
    listener: String,
    terms: ListenerTerms,
    transport: String,
    certificate: Option<(Option<String>, Option<String>)>,
}

/// Whom a listener lets in, and as whom. The two nodes' listeners may differ in all else.
#[derive(PartialEq, Serialize, Deserialize)]
struct ListenerTerms {
    policy: Option<String>,
    mount_point: Option<String>,
    protocols: Vec<String>,
    max_qos: u8,
    cert_cn_as_username: bool,
    cert_subject_as_username: bool,
    cert_login_only: bool,
    username_as_client_id: bool,
    allow_empty_client_id: bool,
    required_id_prefix: Option<String>,
}

impl ListenerTerms {
    fn of(listener: &config::Listener) -> Self {
        let mut protocols = Vec::from_iter(listener.protocols.iter().map(ToString::to_string));
        protocols.sort_unstable();
        Self {
            policy: listener.policy.clone(),
            mount_point: listener.mount_point.clone(),
            protocols,
            max_qos: listener.max_qos as u8,
            cert_cn_as_username: listener.certificate_name() == Some(CertificateName::CommonName),
            cert_subject_as_username: listener.certificate_name() == Some(CertificateName::Subject),
            cert_login_only: listener.cert_login_only,
            username_as_client_id: listener.username_as_client_id,
            allow_empty_client_id: listener.allow_empty_client_id,
            required_id_prefix: listener.required_id_prefix.clone(),
        }
    }
}

impl RelayRequest {
    /// Of those with the same terms, the one with the same name, or else with the same layers.
    pub fn choose_listener<'a>(&self, listeners: &'a Listeners) -> Option<&'a Arc<Listener>> {
        let layers = (self.transport.ends_with("ss") || self.transport == "tls", self.transport.starts_with("ws"));
        let fit = listeners.iter().filter(|it| ListenerTerms::of(&it.config) == self.terms);
        let best =
            fit.min_by_key(|it| (*it.name != self.listener, (it.config.url.tls, it.config.url.websocket) != layers));
        listeners.get(best?.id)
    }
}

impl Connection {
    /// Whether its socket is here, and its session on another node.
    #[inline]
    pub fn is_relaying(&self) -> bool {
        matches!(self.phase, Phase::Relaying(_))
    }

    /// The partition of that session.
    pub fn relayed_to(&self) -> Option<u8> {
        if let Phase::Relaying(partition) = self.phase { Some(partition) } else { None }
    }

    /// One that has only closed its sending side may have sent more than its CONNECT, and still reads.
    pub fn reason_not_to_wait(&self) -> Option<&DisconnectReason> {
        self.input_end.as_deref().filter(|reason| !matches!(reason, DisconnectReason::Hangup))
    }

    /// The node that has its socket, if that is another.
    pub fn relayed_by(&self) -> Option<&str> {
        self.layers()?.relayed_by()
    }

    pub fn relay_request(&self) -> RelayRequest {
        let layers = self.layers().filter(|layers| layers.has_client_certificate());
        RelayRequest {
            address: self.address(),
            listener: self.listener.name.to_string(),
            terms: ListenerTerms::of(&self.listener.config),
            transport: self.transport().into(),
            certificate: layers.map(|layers| (layers.certificate_name(), layers.certificate_subject())),
        }
    }

    /// Puts what `node` has found out in place of the listener's layers.
    pub fn take_as_relayed(&mut self, node: &str, request: RelayRequest) {
        let transport = TRANSPORTS.into_iter().find(|name| *name == request.transport).unwrap_or("tcp");
        let layers = Layers::of_relayed(Relayed { node: node.into(), transport, certificate: request.certificate });
        self.layered = Some(Box::new(Layered { layers, wire: Vec::new(), backlog: Vec::new(), spliced: 0 }));
    }
}

impl Connections {
    pub fn begin_relaying(&mut self, slot: Slot, partition: u8) {
        self[slot].await_verdict();
        self[slot].phase = Phase::Relaying(partition);
        self.relaying.push_back(self[slot].id);
    }

    /// The next that is relayed and may have something to pass on, or room for more.
    pub fn poll_relaying(&mut self) -> Option<Slot> {
        while let Some(id) = self.relaying.pop_front() {
            if let Some(slot) = self.locate(id).filter(|&slot| self[slot].is_relaying()) {
                return Some(slot);
            }
        }
        None
    }

    pub fn has_relaying(&self) -> bool {
        !self.relaying.is_empty()
    }

    /// Hands `forward` all that has come, unless that is `None`. Once nothing is left, says why no more will come.
    pub fn take_relayed_input(
        &mut self,
        cx: &Context,
        slot: Slot,
        forward: Option<impl FnOnce(&[u8])>,
    ) -> Option<&DisconnectReason> {
        let connection = &mut self.sockets[slot.0 as usize];
        if let Some(forward) = forward.filter(|_| !connection.input.is_empty()) {
            self.relayed_bytes.0 += connection.input.unread().len() as u64;
            forward(connection.input.unread());
            connection.input.advance(connection.input.unread().len(), &cx.shared, &mut self.outbox.buffers);
        }
        if connection.wants_input() != connection.reading {
            self.outbox.mark(connection);
        }
        connection.input_end.as_deref().filter(|_| connection.input.is_empty())
    }

    pub fn write_relayed(&mut self, slot: Slot, bytes: &[u8]) {
        let connection = &mut self.sockets[slot.0 as usize];
        self.outbox.open(connection);
        connection.out.extend_from_slice(bytes);
        self.relayed_bytes.1 += bytes.len() as u64;
    }

    /// Reads no more, and has the other node close the connection. Only that knows what to say, and when.
    pub fn ask_to_close_relayed(&mut self, slot: Slot, reason: DisconnectReason) {
        self[slot].input_end.get_or_insert_with(|| Box::new(reason));
        self.relaying.push_back(self[slot].id);
    }

    /// It can then be closed like any connection without a session.
    pub fn end_relaying(&mut self, slot: Slot) {
        (self[slot].phase, self[slot].negotiated.auth_method) = (Phase::Opening, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_to_relay_keep_their_format() {
        let text = r#"{"address":"10.0.0.1:5","listener":"l","terms":{"policy":"p","mount_point":"m/","protocols":["5"],
            "max_qos":1,"cert_cn_as_username":true,"cert_subject_as_username":false,"cert_login_only":true,
            "username_as_client_id":true,"allow_empty_client_id":true,"required_id_prefix":"i"},
            "transport":"tls","certificate":["name","subject"]}"#;

        let request: RelayRequest = serde_json::from_str(text).unwrap();

        assert_eq!(serde_json::to_string(&request).unwrap(), String::from_iter(text.split_whitespace()));
    }
}
