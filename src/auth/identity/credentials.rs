//! What a client offers to log in with.

use std::fmt;
use std::net::IpAddr;

use super::denial::Denial;
use crate::auth::fingerprint::Fingerprint;
use crate::packet::AuthMethod;
use crate::scram::{ClientFirst, ServerExchange};

/// What a CONNECT and its connection say about the client.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    pub client_id: Box<str>,
    pub username: Option<Box<str>>,
    pub password: Option<Box<[u8]>>,
    /// The name in a verified certificate, only where the listener takes the username from there.
    pub certificate_name: Option<Box<str>>,
    /// That of its listener. `None` is `[auth]`.
    pub policy: Option<Box<str>>,
    /// With an Authentication Method, that alone decides.
    pub enhanced: Option<Box<Enhanced>>,
    /// Only where a login service may be asked.
    pub origin: Option<Box<Origin>>,
}

/// One step of MQTT 5's enhanced authentication.
#[derive(Clone)]
pub(crate) struct Enhanced {
    pub(in crate::auth) method: AuthMethod,
    pub(in crate::auth) data: Box<[u8]>,
    pub(in crate::auth) stage: ScramStage,
}

impl Enhanced {
    /// The first step.
    pub(crate) fn new(method: AuthMethod, data: &[u8]) -> Box<Self> {
        Box::new(Self { method, data: data.into(), stage: ScramStage::New })
    }
}

#[derive(Clone)]
pub(in crate::auth) enum ScramStage {
    New,
    /// It came with no data, and has been asked for its first message.
    Prompted,
    Challenged {
        exchange: Box<ServerExchange>,
        username: String,
        /// The version of the user's password. An error is the verdict already, and the challenge was a decoy.
        secret: Result<Fingerprint, Denial>,
    },
}

/// Where a client comes from.
#[derive(Clone)]
pub(crate) struct Origin {
    /// Without the port, which would make every question a new one.
    pub address: IpAddr,
    pub listener: Box<str>,
    pub certificate: Option<Certificate>,
}

/// A client's certificate, which has been verified.
#[derive(Clone, serde::Serialize)]
pub(crate) struct Certificate {
    pub common_name: Option<Box<str>>,
    pub subject: Option<Box<str>>,
}

impl Credentials {
    /// Some clients always set both flags, so an empty field counts as an absent one.
    pub(in crate::auth) fn login(&self) -> (&str, &[u8]) {
        (self.username.as_deref().unwrap_or_default(), self.password.as_deref().unwrap_or_default())
    }

    /// The name that it claims, if this step is the first message of SCRAM.
    pub(crate) fn scram_name(&self) -> Option<Box<str>> {
        match self.enhanced.as_deref()? {
            Enhanced { method: AuthMethod::ScramSha256, data, stage: ScramStage::New | ScramStage::Prompted } => {
                Some(ClientFirst::parse(data).ok()?.username.into())
            }
            _ => None,
        }
    }

    pub(in crate::auth) fn size(&self) -> usize {
        let (username, password) = self.login();
        let names = self.client_id.len() + username.len() + self.certificate_name.as_deref().map_or(0, str::len);
        names + password.len() + self.enhanced.as_ref().map_or(0, |enhanced| enhanced.data.len())
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("client_id", &self.client_id)
            .field("username", &self.username)
            .field("password", &self.password.as_ref().map(|_| "<secret>"))
            .field("certificate_name", &self.certificate_name)
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
