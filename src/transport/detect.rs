//! Tells from its first bytes what a peer speaks, so that a wrong port can be named as such.

/// How many bytes tell the protocols apart.
pub(super) const DETECTION_BYTES: usize = 2;

/// What a peer turned out to speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Mqtt,
    TlsHandshake,
    TlsAlert,
    HttpRequest,
    HttpResponse,
    Proxy,
    Unknown,
}

impl Protocol {
    pub(super) fn of(first_bytes: &[u8]) -> Self {
        match first_bytes {
            // CONNECT or CONNACK.
            [0x10 | 0x20, ..] => Self::Mqtt,
            [0x16, 3, ..] => Self::TlsHandshake,
            [0x15, 3, ..] => Self::TlsAlert,
            [b'H', b'T', ..] => Self::HttpResponse,
            // HTTP/2's preface.
            [b'P', b'R', b'I', ..] => Self::HttpRequest,
            [b'P', b'R', ..] | [b'\r', b'\n', ..] => Self::Proxy,
            [b'G', b'E', ..] | [b'H', b'E', ..] | [b'P', b'O' | b'U', ..] | [b'O', b'P', ..] => Self::HttpRequest,
            _ => Self::Unknown,
        }
    }
}

pub(super) const UNEXPECTED_PROXY: &str = "a PROXY header arrived where none is expected; set server.proxy_protocol = true, or stop the proxy from sending it";

/// Explains the first bytes of a plain MQTT connection, at either end, if they are another protocol's.
///
/// It takes two bytes to tell, and never matches a CONNECT, CONNACK or AUTH.
pub(crate) fn misdirected(first_bytes: &[u8]) -> Option<&'static str> {
    match Protocol::of(first_bytes) {
        Protocol::TlsHandshake => {
            Some("TLS was sent to a plain MQTT port; use the TLS port, or turn TLS off in the client")
        }
        Protocol::TlsAlert => Some("this port expects TLS; use an mqtts:// URL, or the plain MQTT port"),
        Protocol::HttpRequest => {
            Some("HTTP was sent to a plain MQTT port; a WebSocket client needs the WebSocket port")
        }
        Protocol::HttpResponse => Some("this port answers in HTTP; use a ws:// URL, or the plain MQTT port"),
        Protocol::Proxy => Some(UNEXPECTED_PROXY),
        Protocol::Mqtt | Protocol::Unknown => None,
    }
}
