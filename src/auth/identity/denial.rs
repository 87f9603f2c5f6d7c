//! Why a client is refused.

use crate::packet::ReasonCode;
use crate::scram::ScramError;

/// Why a login failed. The text is for the log; the client learns only the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Denial {
    #[error("anonymous clients are not allowed (auth.allow_anonymous)")]
    Anonymous,
    #[error("unknown user")]
    UnknownUser,
    #[error("wrong password")]
    WrongPassword,
    #[error("no password was sent")]
    NoPassword,
    #[error("the user has no password, and can only log in with a certificate or a token")]
    UserWithoutPassword,
    #[error("the password is not a JWT")]
    NotAToken,
    #[error("no such user or realm; a realm may have expired")]
    UnknownRealm,
    #[error("wrong key for the realm")]
    WrongRealmKey,
    #[error("the token {0}")]
    Token(&'static str),
    #[error("no certificate names the client, or the name is empty or holds a control character")]
    CertificateName,
    #[error("the username holds a control character")]
    UnprintableName,
    #[error("too many logins are waiting to be checked")]
    Busy,
    #[error("the token is signed with a key that is not in the issuer's set")]
    UnknownKey,
    #[error("the login service said no")]
    Service,
    #[error("the expires_at from the login service has passed; it counts milliseconds since 1970")]
    ServiceExpired,
    #[error("{0}")]
    Unavailable(&'static str),
    #[error("its authentication method cannot be used: {0}")]
    Method(&'static str),
    #[error("{0}")]
    Scram(ScramError),
    #[error("the user's password is not stored for SCRAM; set it with `rusquitto passwd -H scram-sha-256`")]
    NoScramKeys,
    #[error("the new credentials are another user's, or for another realm")]
    OtherUser,
}

impl Denial {
    pub(crate) fn code(&self) -> ReasonCode {
        match self {
            Self::Anonymous => ReasonCode::NOT_AUTHORIZED,
            Self::Busy => ReasonCode::SERVER_BUSY,
            Self::Unavailable(_) => ReasonCode::SERVER_UNAVAILABLE,
            Self::Method(_) => ReasonCode::BAD_AUTHENTICATION_METHOD,
            _ => ReasonCode::BAD_USER_NAME_OR_PASSWORD,
        }
    }
}
