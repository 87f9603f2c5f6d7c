//! Turns rustls's errors into a cause and a remedy.

use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use rustls::pki_types::UnixTime;
use rustls::{AlertDescription, CertificateError, Error, PeerIncompatible, PeerMisbehaved, SignatureAlgorithm};

use super::hello::HelloSummary;
use super::names::OptionNames;
use super::verify::{UnknownV1Issuer, take_refused};
use crate::transport::error::excerpt;
use crate::transport::{Side, TransportError};

const UNVERIFIABLE_KEY: &str =
    "cannot verify signatures by our certificate's key; serve a certificate with an RSA or P-256 key";

/// A failed handshake or record, with what it takes to explain it.
#[derive(Clone, Debug)]
pub(super) struct TlsFailure {
    side: Side,
    names: &'static OptionNames,
    hello: HelloSummary,
    error: Error,
    /// The subject and serial number of a client's certificate that was refused.
    refused: Option<String>,
}

impl From<TlsFailure> for TransportError {
    fn from(failure: TlsFailure) -> Self {
        let fault = match &failure.error {
            Error::NoCertificatesPresented => "missing",
            Error::InvalidCertificate(CertificateError::ExpiredContext { .. }) => "expired",
            Error::InvalidCertificate(CertificateError::NotValidYetContext { .. }) => "not_yet_valid",
            Error::InvalidCertificate(CertificateError::Revoked) => "revoked",
            Error::InvalidCertificate(CertificateError::UnknownIssuer) => "unknown_ca",
            Error::InvalidCertificate(CertificateError::Other(other)) if other.0.is::<UnknownV1Issuer>() => {
                "unknown_ca"
            }
            Error::InvalidCertificate(_) => "invalid",
            _ => return Self::Tls(failure.to_string()),
        };
        Self::Certificate { fault, text: failure.to_string() }
    }
}

impl fmt::Display for TlsFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peer = self.by_side("client", "server");
        match &self.error {
            Error::InvalidCertificate(error) => {
                write!(f, "the {peer}'s certificate ")?;
                self.certificate(error, f)?;
                self.refused.as_ref().map_or(Ok(()), |which| write!(f, " ({which})"))
            }
            Error::NoCertificatesPresented if self.side == Side::Server => f.write_str(
                "the client sent no certificate, and tls.require_client_cert is on; give it one that is signed by a CA \
                 in tls.client_ca_file",
            ),
            Error::PeerIncompatible(why) => match self.incompatibility(why) {
                Some(text) => write!(f, "the {peer} {text}"),
                None => write!(f, "the {peer}'s TLS is incompatible with ours ({why:?})"),
            },
            Error::AlertReceived(alert) => match self.alert(*alert) {
                Some(text) => write!(f, "the {peer} {text} (TLS alert {alert:?})"),
                None => write!(f, "the {peer} ended TLS with the alert {alert:?}; its log may say why"),
            },
            // How rustls reports it in TLS 1.2.
            Error::General(text) if text == "incompatible signing key" => write!(f, "the {peer} {UNVERIFIABLE_KEY}"),
            Error::PeerMisbehaved(PeerMisbehaved::ServerNameMustContainOneHostName) => f.write_str(
                "the server name (SNI) that the client sent is not a host name; give it one without a port or a path",
            ),
            Error::DecryptError => {
                write!(f, "a TLS record from the {peer} cannot be decrypted; it was damaged on the way")
            }
            Error::EncryptError => f.write_str(
                "this TLS 1.2 connection has sent all the records that one key may protect; reconnect, or use TLS 1.3",
            ),
            error => write!(f, "TLS with the {peer} failed: {error}"),
        }
    }
}

impl TlsFailure {
    pub(super) fn of_server(hello: HelloSummary, error: Error) -> Self {
        Self { side: Side::Server, names: &OptionNames::SETTINGS, hello, error, refused: take_refused() }
    }

    pub(super) fn of_client(names: &'static OptionNames, error: Error) -> Self {
        Self { side: Side::Client, names, hello: HelloSummary::default(), error, refused: None }
    }

    fn by_side<T>(&self, as_server: T, as_client: T) -> T {
        if self.side == Side::Server { as_server } else { as_client }
    }

    fn certificate(&self, error: &CertificateError, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let OptionNames { ca, skip_name_check, .. } = self.names;
        let trust = self.by_side("add its CA to tls.client_ca_file".into(), format!("name its CA with {ca}"));
        match error {
            CertificateError::UnknownIssuer => {
                write!(f, "is signed by an unknown CA; {trust}, see that it is marked CA:TRUE, and have any intermediate CA sent along with it")
            }
            CertificateError::BadSignature => write!(
                f,
                "has a signature that does not verify; if its CA was made anew under the same name, {trust}, and if a key \
                 is RSA below 2048 bits, replace it"
            ),
            CertificateError::ExpiredContext { not_after, .. } => write!(f, "expired at {}; renew it", date(*not_after)),
            CertificateError::NotValidYetContext { not_before, .. } => {
                write!(f, "is not valid until {}; check this machine's clock", date(*not_before))
            }
            CertificateError::Revoked => f.write_str("is revoked in tls.crl_file; issue a new one"),
            CertificateError::UnknownRevocationStatus => {
                f.write_str("comes from a CA that has no list in tls.crl_file; append that CA's list (openssl ca -gencrl)")
            }
            CertificateError::NotValidForNameContext { expected, presented } => {
                let host = expected.to_str();
                let kind = if host.parse::<std::net::IpAddr>().is_ok() { "IP" } else { "DNS" };
                match presented.as_slice() {
                    [] => f.write_str("has no subjectAltName; ")?,
                    names => write!(f, "is for {}, not for {host}; connect by such a name, or ", list(names))?,
                }
                write!(f, "reissue it with `openssl x509 -req -extfile <(echo subjectAltName={kind}:{host}) ...`")?;
                skip_name_check.map_or(Ok(()), |option| write!(f, ", or skip the check with {option}"))
            }
            CertificateError::InvalidPurpose | CertificateError::InvalidPurposeContext { .. } => {
                let usage = self.by_side("clientAuth", "serverAuth");
                write!(f, "is for another purpose; reissue it with `openssl x509 -req -extfile <(echo extendedKeyUsage={usage}) ...`")
            }
            CertificateError::UnsupportedSignatureAlgorithmContext { .. }
            | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
                f.write_str("is signed with an unsupported algorithm, such as SHA-1; reissue it with `openssl x509 -req -sha256 ...`")
            }
            CertificateError::Other(other) if other.0.is::<UnknownV1Issuer>() => write!(
                f,
                "is X.509 v1 and not signed directly by a known CA; {trust}, or reissue it as v3 with `openssl x509 -req \
                 -extfile <(echo subjectAltName=DNS:NAME) ...`"
            ),
            // rustls passes webpki's other errors on without a type of its own.
            CertificateError::Other(other) if other.to_string().contains("CaUsedAsEndEntity") => write!(
                f,
                "is marked as a CA; if it is self-signed, {}, or else reissue it with `openssl req -x509 -addext \
                 basicConstraints=CA:FALSE ...`",
                self.by_side("add it to tls.client_ca_file".into(), format!("name that very certificate with {ca}"))
            ),
            CertificateError::Other(other) if other.to_string().contains("UnsupportedCriticalExtension") => {
                f.write_str("has a critical extension that is not understood here; reissue it with that one not critical")
            }
            CertificateError::BadEncoding => f.write_str("is not well-formed X.509; reissue it"),
            error => write!(f, "is not acceptable: {error}"),
        }
    }

    fn incompatibility(&self, why: &PeerIncompatible) -> Option<String> {
        use PeerIncompatible::*;
        let text = match (why, self.hello.unusable_key) {
            (NoCipherSuitesInCommon | NoSignatureSchemesInCommon, Some(SignatureAlgorithm::RSA)) => {
                "offers only ECDSA cipher suites, and our certificate has an RSA key; enable ECDHE-RSA suites in the \
                 client, or serve an EC certificate"
            }
            (NoCipherSuitesInCommon | NoSignatureSchemesInCommon, Some(_)) => {
                "offers only RSA cipher suites, as older Tasmota firmware does, and our certificate has an EC key; serve \
                 an RSA certificate (certbot --key-type rsa)"
            }
            (NoCipherSuitesInCommon, None) => {
                "has no cipher suite in common with us; it needs ECDHE with AES-GCM or ChaCha20-Poly1305, since CBC \
                 suites and RSA key exchange are refused; if it cannot, put a TLS proxy in front for it"
            }
            (NoKxGroupsInCommon, _) => {
                "has no key exchange in common with us; it needs an ECDHE cipher suite with X25519, P-256 or P-384, or \
                 else a TLS proxy in front"
            }
            (NoSignatureSchemesInCommon, _) => UNVERIFIABLE_KEY,
            // Only hellos from before TLS 1.2 lack signature algorithms.
            (
                Tls12NotOffered
                | Tls12NotOfferedOrEnabled
                | SignatureAlgorithmsExtensionRequired
                | ServerDoesNotSupportTls12Or13,
                _,
            ) => "speaks only TLS 1.1 or older, which is refused; turn on TLS 1.2 or 1.3 there",
            (ServerTlsVersionIsDisabledByOurConfig, _) => {
                return Some(format!("does not speak TLS 1.3; leave out {}", self.names.version?));
            }
            _ => return None,
        };
        Some(text.into())
    }

    fn alert(&self, alert: AlertDescription) -> Option<String> {
        use AlertDescription::*;
        let OptionNames { cert, key, alpn, version, .. } = self.names;
        Some(match alert {
            UnknownCA => self.by_side(
                "does not trust our certificate's CA; give it that CA, and put any intermediate CA in tls.cert_file"
                    .into(),
                format!("does not trust our certificate's CA; use a {cert} from a CA that it knows"),
            ),
            BadCertificate | CertificateUnknown | UnsupportedCertificate | DecryptError => self.by_side(
                "rejected our certificate; check that it trusts our CA and connects by a name in the certificate"
                    .into(),
                format!("rejected our certificate; check {cert}, and the server's log"),
            ),
            CertificateExpired => {
                "finds our certificate expired or not yet valid; renew it, or check the clocks".into()
            }
            CertificateRevoked => "finds our certificate revoked; have a new one issued".into(),
            CertificateRequired => format!("requires a client certificate; give one with {cert} and {key}"),
            ProtocolVersion => {
                let narrowed = version.map(|option| format!(", or what {option} leaves")).unwrap_or_default();
                format!("has no TLS version in common with us; we speak 1.2 and 1.3{narrowed}")
            }
            HandshakeFailure | InsufficientSecurity => self.by_side(
                "has no TLS settings in common with us".into(),
                format!("has no cipher suite in common with us, or requires a client certificate ({cert} and {key})"),
            ),
            NoApplicationProtocol => format!("does not accept our ALPN protocol; check {alpn}"),
            UnrecognisedName => "does not serve this host name; check it".into(),
            _ => return None,
        })
    }
}

fn date(time: UnixTime) -> impl fmt::Display {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(time.as_secs()))
}

/// Names come as `DnsName("example.org")` or `IpAddress(127.0.0.1)`.
fn list(names: &[String]) -> String {
    let bare =
        names.iter().map(|name| name.split_once('(').map_or(name.as_str(), |(_, name)| name).trim_matches(['"', ')']));
    format!("{:?}", excerpt(bare.collect::<Vec<_>>().join(", ").as_bytes()))
}
