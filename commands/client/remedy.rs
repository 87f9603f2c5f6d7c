//! What a person can do about each of the client's errors, and the exit status that it gets.

use rusquitto::client::{Error, ErrorKind};
use rusquitto::{ReasonCode, Version};

use crate::shared::connection::ConnectionArgs;
use crate::shared::failure::Failure;

pub(crate) fn explain(error: &Error, flags: &ConnectionArgs) -> Failure {
    let version = flags.version();
    let status = match error.kind() {
        ErrorKind::Refused(reason) if version == Some(Version::V5) => reason.into(),
        ErrorKind::Refused(reason) => reason.return_code(),
        ErrorKind::Topic(_) | ErrorKind::Invalid => 2,
        ErrorKind::NeedsV5 if version.is_some() => 2,
        _ => 1,
    };
    let failure = Failure::new(error).status(status);
    match remedy(error.kind()) {
        _ if error.kind() == ErrorKind::Unreachable && flags.is_unix() => {
            failure.remedy("check the socket's path and permissions, and that a broker listens there")
        }
        Some(remedy) => failure.remedy(remedy),
        None => failure,
    }
}

fn remedy(kind: ErrorKind) -> Option<&'static str> {
    Some(match kind {
        ErrorKind::UnknownHost => "check the name given with -h or -L",
        ErrorKind::Unreachable => "check the host and the port (-h, -p), and that a broker runs there: rusquitto serve",
        ErrorKind::ConnectionLost => {
            "the broker's log may say why; it may want TLS (--cafile), a smaller message, or a client id of its own"
        }
        ErrorKind::Protocol | ErrorKind::Timeout => "check that this is the port of a working MQTT broker",
        ErrorKind::NeedsV5 => "use a broker that speaks MQTT 5, without -V or with -V 5",
        ErrorKind::Lagged(_) => "read the output faster, or subscribe to less",
        ErrorKind::Refused(ReasonCode::BAD_USER_NAME_OR_PASSWORD | ReasonCode::NOT_AUTHORIZED) => {
            "check the username (-u) and the password (-P, --password-file or RUSQUITTO_PASSWORD)"
        }
        ErrorKind::Refused(reason) | ErrorKind::Disconnected(reason) | ErrorKind::Rejected(reason) => match reason {
            ReasonCode::UNSUPPORTED_PROTOCOL_VERSION => "try another version with -V, and no flag that needs MQTT 5",
            ReasonCode::BAD_AUTHENTICATION_METHOD => "try another --auth-method, or none; the broker's log may say why",
            ReasonCode::CLIENT_IDENTIFIER_NOT_VALID => "give another client id with -i",
            ReasonCode::SESSION_TAKEN_OVER => "another client uses the same id; give each its own with -i",
            ReasonCode::NOT_AUTHORIZED => "check the topic, and what the broker's access rules allow this user",
            ReasonCode::PACKET_TOO_LARGE => "send less, or raise the broker's limit (max_packet_size)",
            ReasonCode::QOS_NOT_SUPPORTED => "use a lower QoS (-q, --will-qos)",
            ReasonCode::RETAIN_NOT_SUPPORTED => "leave out -r and --will-retain",
            ReasonCode::SERVER_UNAVAILABLE
            | ReasonCode::SERVER_BUSY
            | ReasonCode::SERVER_SHUTTING_DOWN
            | ReasonCode::QUOTA_EXCEEDED
            | ReasonCode::MESSAGE_RATE_TOO_HIGH
            | ReasonCode::CONNECTION_RATE_EXCEEDED => "try again later, or check the broker's limits",
            ReasonCode::IMPLEMENTATION_SPECIFIC_ERROR => "check the broker's settings, and its log",
            _ => "the broker's log may say why",
        },
        _ => return None,
    })
}
