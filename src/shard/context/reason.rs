//! Every way in which a connection can end, with its reason code and its words for the log.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use serde::Serialize;

use crate::auth::{Denial, Identity};
use crate::limit::LimitExceeded;
use crate::message::DropReason;
use crate::packet::{DecodeError, ReasonCode, Version};
use crate::topic::TopicError;
use crate::transport::TransportError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum DisconnectReason {
    #[error("{}", goodbye(*.0))]
    Goodbye(ReasonCode),
    #[error("the client closed the connection")]
    Hangup,
    #[error("the connection failed: {0}")]
    Broken(io::ErrorKind),
    #[error("{0}")]
    Transport(Box<TransportError>),
    #[error("{0}")]
    Misdirected(&'static str),
    #[error("no CONNECT within limits.connect_timeout")]
    ConnectTimeout,
    #[error("no answer to a challenge within limits.connect_timeout")]
    ChallengeTimeout,
    #[error("nothing was heard for one and a half times the keep-alive of {0} s")]
    KeepAlive(u16),

    #[error("malformed packet: {0}")]
    Malformed(#[from] DecodeError),
    #[error("{0}")]
    Protocol(&'static str),
    #[error("a client may not send {0} here")]
    Unexpected(&'static str),
    #[error("a packet of {size} bytes is over the {limit} of limits.{key}")]
    TooLarge { size: usize, limit: usize, key: &'static str },
    #[error("{error}")]
    Topic { error: TopicError, topic: Box<str> },
    #[error("{error}")]
    Filter { error: TopicError, topic: Box<str> },
    #[error("a packet has more than {0} topic filters")]
    TooManyFilters(usize),
    #[error("topic alias {0} is above limits.topic_alias_maximum")]
    AliasTooHigh(u16),
    #[error("more than {0} publishes are unacknowledged (limits.receive_maximum)")]
    ReceiveMaximum(u16),
    #[error("the QoS is above limits.max_qos")]
    QosNotSupported,
    #[error("retained messages are turned off (limits.retain_available)")]
    RetainNotSupported,
    #[error("the authentication method is neither SCRAM-SHA-256 nor JWT")]
    AuthenticationMethod,
    #[error("an empty client id needs a clean session, and MQTT 3.1.1 or later")]
    EmptyClientId,
    #[error("this listener takes no empty client id (allow_empty_client_id)")]
    ClientIdRequired,
    #[error("the client id does not begin with the listener's required_id_prefix")]
    ClientIdPrefix,
    #[error("this listener takes the username as the client id, and there is none (username_as_client_id)")]
    UsernameRequired,
    #[error("MQTT {0} is not among the listener's protocols")]
    VersionRefused(Version),
    #[error("a keep-alive of {0} s is not within limits.max_keep_alive")]
    KeepAliveRefused(u16),
    #[error("the will's payload is larger than limits.max_payload_size")]
    WillTooLarge,

    #[error("{0}")]
    Denied(#[from] Denial),
    #[error("its re-authentication failed: {0}")]
    RenewalDenied(Denial),
    #[error("the session of this client id belongs to another user; `rusquitto ctl forget ID` deletes it")]
    NotOwner,
    #[error("its login is no longer valid")]
    LoginWithdrawn,
    #[error("its certificate has been revoked")]
    Revoked,
    #[error("its token has expired")]
    TokenExpired,
    #[error("the expires_at that the login service gave it has come")]
    GrantExpired,
    #[error("{0}")]
    LimitExceeded(#[from] LimitExceeded),
    #[error("it does not keep up, and its queue has reached limits.{}", .0.name())]
    QueueFull(DropReason),
    #[error("the store is full, and it holds too many messages that it has not acknowledged")]
    CrowdsStore,

    #[error("taken over by a connection from {0}")]
    TakenOver(SocketAddr),
    #[error("a reload has removed its listener, or changed what its clients get")]
    ListenerChanged,
    #[error("its realm has ended")]
    RealmEnded,
    #[error("closed by the operator")]
    Kicked,
    #[error("its session was deleted by the operator")]
    Forgotten,
    #[error("its shard is overloaded (overload.shed_delay_ms)")]
    Shed,
    #[error("the broker is being drained")]
    Draining,
    #[error("the broker is shutting down")]
    Shutdown,
    #[error("the node that had its socket has died, frozen or been cut off")]
    NodeLost,
    #[error("its session moves to another node")]
    Moved,
    #[error("the cluster cannot serve it at the moment: {0}")]
    NoOwner(&'static str),
    #[error("the node that has its session has no listener with the same policy, mount point and rules for client ids")]
    NoSuchListener,
}

fn goodbye(reason: ReasonCode) -> String {
    match reason {
        ReasonCode::SUCCESS => "the client disconnected".into(),
        reason => format!("the client disconnected: {reason}"),
    }
}

impl DisconnectReason {
    /// What an MQTT 5 client is told. `None` where it has gone, or has not spoken MQTT.
    pub fn code(&self) -> Option<ReasonCode> {
        Some(match self {
            Self::Goodbye(_)
            | Self::Hangup
            | Self::Broken(_)
            | Self::Transport(_)
            | Self::Misdirected(_)
            | Self::NodeLost
            | Self::ConnectTimeout => return None,
            Self::KeepAlive(_) => ReasonCode::KEEP_ALIVE_TIMEOUT,
            Self::Malformed(error) => error.reason(),
            Self::Protocol(_) | Self::Unexpected(_) => ReasonCode::PROTOCOL_ERROR,
            Self::TooLarge { .. } | Self::WillTooLarge => ReasonCode::PACKET_TOO_LARGE,
            Self::Topic { .. } => ReasonCode::TOPIC_NAME_INVALID,
            Self::Filter { .. } => ReasonCode::TOPIC_FILTER_INVALID,
            Self::AliasTooHigh(_) => ReasonCode::TOPIC_ALIAS_INVALID,
            Self::ReceiveMaximum(_) => ReasonCode::RECEIVE_MAXIMUM_EXCEEDED,
            Self::QosNotSupported => ReasonCode::QOS_NOT_SUPPORTED,
            Self::RetainNotSupported => ReasonCode::RETAIN_NOT_SUPPORTED,
            Self::AuthenticationMethod => ReasonCode::BAD_AUTHENTICATION_METHOD,
            // MQTT 3 has no better code for a keep-alive, and this is the one that Mosquitto sends.
            Self::EmptyClientId | Self::ClientIdRequired | Self::KeepAliveRefused(_) => {
                ReasonCode::CLIENT_IDENTIFIER_NOT_VALID
            }
            Self::ClientIdPrefix | Self::UsernameRequired => ReasonCode::NOT_AUTHORIZED,
            Self::VersionRefused(_) => ReasonCode::UNSUPPORTED_PROTOCOL_VERSION,
            Self::Denied(denial) => denial.code(),
            // DISCONNECT has no code for bad credentials, or for a server that is unavailable (section 3.14.2.1).
            Self::RenewalDenied(Denial::Busy | Denial::Unavailable(_)) => ReasonCode::SERVER_BUSY,
            Self::RenewalDenied(_) | Self::ChallengeTimeout | Self::GrantExpired => ReasonCode::NOT_AUTHORIZED,
            Self::NotOwner | Self::LoginWithdrawn | Self::Revoked | Self::TokenExpired => ReasonCode::NOT_AUTHORIZED,
            Self::LimitExceeded(exceeded) => exceeded.code(),
            Self::QueueFull(_) | Self::CrowdsStore | Self::TooManyFilters(_) => ReasonCode::QUOTA_EXCEEDED,
            Self::TakenOver(_) => ReasonCode::SESSION_TAKEN_OVER,
            Self::RealmEnded | Self::Kicked | Self::Forgotten | Self::ListenerChanged => {
                ReasonCode::ADMINISTRATIVE_ACTION
            }
            Self::Shed => ReasonCode::SERVER_BUSY,
            // Clients take "use another server" as final, and these are to come back through their load balancer.
            Self::Draining | Self::Shutdown | Self::Moved => ReasonCode::SERVER_SHUTTING_DOWN,
            Self::NoOwner(_) | Self::NoSuchListener => ReasonCode::SERVER_UNAVAILABLE,
        })
    }

    /// The code for a CONNACK, which has fewer to choose from (section 3.2.2.2).
    pub fn refusal(&self) -> Option<ReasonCode> {
        match self {
            Self::Draining | Self::Shutdown | Self::ListenerChanged => Some(ReasonCode::SERVER_UNAVAILABLE),
            _ if self.certificate_fault().is_some() => Some(ReasonCode::NOT_AUTHORIZED),
            _ => self.code(),
        }
    }

    /// What was wrong with the client's certificate, in a word, if that ended its TLS handshake.
    pub fn certificate_fault(&self) -> Option<&'static str> {
        let Self::Transport(error) = self else { return None };
        if let TransportError::Certificate { fault, .. } = **error { Some(fault) } else { None }
    }

    /// Whether a 3.x CONNACK can say it. For any other fault the connection is only closed (MQTT-3.1.4-1 in 3.1.1).
    pub fn has_return_code(&self) -> bool {
        matches!(
            self,
            Self::Malformed(DecodeError::UnsupportedVersion(_))
                | Self::EmptyClientId
                | Self::ClientIdRequired
                | Self::ClientIdPrefix
                | Self::UsernameRequired
                | Self::VersionRefused(_)
                | Self::KeepAliveRefused(_)
                | Self::WillTooLarge
                | Self::ListenerChanged
                | Self::Denied(_)
                | Self::NotOwner
                | Self::LoginWithdrawn
                | Self::Revoked
                | Self::LimitExceeded(_)
                | Self::Draining
                | Self::Shutdown
                | Self::NoOwner(_)
                | Self::NoSuchListener
        )
    }

    /// Whether the words may go to the client too. They never say why a login failed, or where another client is.
    pub fn is_for_client(&self) -> bool {
        !matches!(
            self,
            Self::Denied(_) | Self::RenewalDenied(_) | Self::NotOwner | Self::LoginWithdrawn | Self::TakenOver(_)
        )
    }

    /// Whether it is part of a working day, and no cause for a warning.
    pub fn is_ordinary(&self) -> bool {
        match self {
            Self::Goodbye(reason) => !reason.is_failure(),
            Self::Hangup | Self::Broken(_) | Self::RealmEnded | Self::Kicked | Self::Forgotten => true,
            Self::Draining | Self::Shutdown | Self::NodeLost | Self::Moved | Self::NoOwner(_) => true,
            _ => false,
        }
    }

    /// For an operator: its words, and the topic that it was about.
    pub fn describe(&self) -> String {
        self.topic().map_or_else(|| self.to_string(), |topic| format!("{self}: {topic:?}"))
    }

    pub fn topic(&self) -> Option<&str> {
        match self {
            Self::Topic { topic, .. } | Self::Filter { topic, .. } => Some(topic),
            _ => None,
        }
    }
}

/// How a connection ended, or why it was refused.
#[derive(Clone, Serialize)]
pub(crate) struct DisconnectRecord {
    /// Wall-clock time.
    pub at: u64,
    pub address: SocketAddr,
    /// `None` for a client in this process.
    pub listener: Option<Box<str>>,
    #[serde(serialize_with = "in_words")]
    pub reason: DisconnectReason,
    /// `None` if it never logged in.
    #[serde(skip)]
    pub identity: Option<Arc<Identity>>,
    /// It never got a session.
    #[serde(skip)]
    pub refused: bool,
}

fn in_words<S: serde::Serializer>(reason: &DisconnectReason, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&reason.describe())
}

/// As much of a client's text as a log line repeats.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(256)]
}
