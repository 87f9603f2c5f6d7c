//! One key that signs tokens. The key fixes the algorithms, whatever a token's header asks for.

use aws_lc_rs::hmac;
use aws_lc_rs::signature::{self, ParsedPublicKey, UnparsedPublicKey, VerificationAlgorithm};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5912::{ID_EC_PUBLIC_KEY, RSA_ENCRYPTION};
use x509_cert::spki::SubjectPublicKeyInfoRef;

use crate::auth::fingerprint::Fingerprint;

/// The PKCS#1 encoding of a 2048-bit key is at least this long.
pub(super) const MIN_RSA_KEY_BYTES: usize = 268;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KeyKind {
    Secret,
    Rsa,
    P256,
    P384,
    P521,
    Ed25519,
}

/// RFC 7518, section 3.1, and RFC 8037.
pub(super) fn public_algorithm(name: &str) -> Option<(KeyKind, &'static dyn VerificationAlgorithm)> {
    Some(match name {
        "RS256" => (KeyKind::Rsa, &signature::RSA_PKCS1_2048_8192_SHA256),
        "RS384" => (KeyKind::Rsa, &signature::RSA_PKCS1_2048_8192_SHA384),
        "RS512" => (KeyKind::Rsa, &signature::RSA_PKCS1_2048_8192_SHA512),
        "PS256" => (KeyKind::Rsa, &signature::RSA_PSS_2048_8192_SHA256),
        "PS384" => (KeyKind::Rsa, &signature::RSA_PSS_2048_8192_SHA384),
        "PS512" => (KeyKind::Rsa, &signature::RSA_PSS_2048_8192_SHA512),
        "ES256" => (KeyKind::P256, &signature::ECDSA_P256_SHA256_FIXED),
        "ES384" => (KeyKind::P384, &signature::ECDSA_P384_SHA384_FIXED),
        "ES512" => (KeyKind::P521, &signature::ECDSA_P521_SHA512_FIXED),
        "EdDSA" | "Ed25519" => (KeyKind::Ed25519, &signature::ED25519),
        _ => return None,
    })
}

/// The RSA or P-256 key in a SubjectPublicKeyInfo (RFC 5280, section 4.1), in the form that [`Key::public`] takes.
pub(super) fn unwrap_key_info(der: &[u8]) -> Option<(KeyKind, Vec<u8>)> {
    let info = SubjectPublicKeyInfoRef::from_der(der).ok()?;
    let kind = match info.algorithm.oid {
        RSA_ENCRYPTION => KeyKind::Rsa,
        // A point on another curve is refused when it is parsed.
        ID_EC_PUBLIC_KEY => KeyKind::P256,
        _ => return None,
    };
    Some((kind, info.subject_public_key.as_bytes()?.to_vec()))
}

pub(in crate::auth) struct Key {
    kind: KeyKind,
    /// A secret, RSA in PKCS#1, an uncompressed point, or Ed25519's 32 bytes.
    bytes: Vec<u8>,
    /// `None` allows every algorithm of its kind.
    only: Option<String>,
    /// The `kid`.
    pub(super) id: Option<String>,
    /// The same for the same key from any source, and never 0.
    pub(super) digest: u64,
}

impl Key {
    fn new(kind: KeyKind, bytes: Vec<u8>, only: Option<&str>) -> Self {
        let digest = Fingerprint::of(&[b"key", &bytes]).short().max(1);
        Self { kind, bytes, only: only.map(String::from), id: None, digest }
    }

    pub(super) fn secret(secret: &str) -> Option<Self> {
        (!secret.is_empty()).then(|| Self::new(KeyKind::Secret, secret.into(), Some("HS256")))
    }

    /// `None` unless the bytes are a valid key for that algorithm. With `exclusive` it signs with no other.
    pub(super) fn public(algorithm: &str, exclusive: bool, bytes: Vec<u8>) -> Option<Self> {
        let (kind, verifier) = public_algorithm(algorithm)?;
        ParsedPublicKey::new(verifier, &bytes).ok()?;
        // An Ed25519 key has one algorithm, under two names.
        Some(Self::new(kind, bytes, (exclusive && kind != KeyKind::Ed25519).then_some(algorithm)))
    }

    pub(super) fn signs_with(&self, algorithm: &str) -> bool {
        match &self.only {
            Some(only) => only == algorithm,
            None => public_algorithm(algorithm).is_some_and(|(kind, _)| kind == self.kind),
        }
    }

    /// Needs [`Self::signs_with`].
    pub(super) fn has_signed(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> bool {
        if self.kind == KeyKind::Secret {
            return hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, &self.bytes), message, signature).is_ok();
        }
        public_algorithm(algorithm).is_some_and(|(_, verifier)| {
            UnparsedPublicKey::new(verifier, &self.bytes).verify(message, signature).is_ok()
        })
    }
}
