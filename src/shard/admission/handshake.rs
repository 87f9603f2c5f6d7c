//! How far a connection has got on its way to a session.

use std::sync::Arc;

use crate::auth::{Challenge, Credentials, Identity};
use crate::message::ClientKey;
use crate::shard::connection::Connection;
use crate::shard::context::LoginPermit;
use crate::time::Millis;
use crate::varint::Put;

pub(super) enum Handshake {
    /// Its CONNECT is to come by the deadline. With `answerable` its version is known, so it can be told of a refusal.
    Reading {
        deadline: Millis,
        permit: Option<LoginPermit>,
        answerable: bool,
    },
    /// Its CONNECT asks for what it cannot have, or another node is to answer it.
    NotForHere(ConnectRequest),
    /// The shard of its address is being asked about the rate of connections.
    AskingRate {
        request: ConnectRequest,
        credentials: Box<Credentials>,
        permit: LoginPermit,
    },
    Verifying {
        request: ConnectRequest,
        permit: LoginPermit,
    },
    /// Its AUTH is to come by the deadline.
    Challenged {
        request: ConnectRequest,
        permit: LoginPermit,
        challenge: Box<Challenge>,
        deadline: Millis,
    },
    /// It waits for its address's count, or is on its way to its session.
    LoggedIn(Login),
    /// In a cluster: the verdict on its client id is to come by the deadline.
    Claiming(Login, Millis),
}

/// A CONNECT that has been decoded once.
#[derive(Clone)]
pub(crate) struct ConnectRequest {
    pub body: Arc<[u8]>,
    /// The one assigned to it, if it has logged in and sent none.
    pub client_id: Box<str>,
    /// The name that it gave, for the log.
    pub username: Option<Box<str>>,
    /// For its CONNACK, once it has logged in.
    pub auth_data: Box<[u8]>,
    /// It may make or resume a session that outlasts its connection.
    pub may_be_durable: bool,
}

#[derive(Clone)]
pub(crate) struct Login {
    pub request: ConnectRequest,
    pub identity: Arc<Identity>,
    pub key: ClientKey,
    /// Its home has sent it on, and counts it until told otherwise.
    pub forwarded: bool,
}

/// A connection on its way to another shard, with its layers and what it has sent so far.
pub(crate) struct Handoff(pub(super) Box<(Connection, Login)>);

impl ConnectRequest {
    /// As the client has sent it.
    pub fn packet(&self) -> Vec<u8> {
        let mut packet = vec![0x10];
        // A Remaining Length is written just as our own numbers are.
        packet.bytes(&self.body);
        packet
    }
}

impl Handshake {
    pub fn login(&self) -> Option<&Login> {
        if let Self::LoggedIn(login) | Self::Claiming(login, _) = self { Some(login) } else { None }
    }

    pub fn request(&self) -> Option<&ConnectRequest> {
        match self {
            Self::Reading { .. } => None,
            Self::NotForHere(request)
            | Self::AskingRate { request, .. }
            | Self::Verifying { request, .. }
            | Self::Challenged { request, .. } => Some(request),
            Self::LoggedIn(login) | Self::Claiming(login, _) => Some(&login.request),
        }
    }
}
