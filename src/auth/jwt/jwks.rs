//! A JSON Web Key Set (RFC 7517).

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::RsaPublicKeyComponents;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;
use serde::Deserialize;
use serde_json::Value;

use super::key::{Key, KeyKind, public_algorithm, unwrap_key_info};

/// A token with no `kid` is tried against each key in turn.
pub(super) const MAX_KEYS: usize = 64;
const DAMAGED: &str = "a key is damaged or incomplete";

#[derive(Deserialize)]
struct Jwk {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    #[serde(rename = "use")]
    purpose: Option<String>,
    key_ops: Option<Vec<String>>,
    crv: Option<String>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
    d: Option<String>,
}

/// The keys that can check a signature. The others are passed over, as section 5 asks, but there has to be one.
pub(in crate::auth) fn parse_jwks(json: &[u8]) -> Result<Vec<Key>, String> {
    let set: Value = serde_json::from_slice(json).map_err(|error| format!("it is not JSON: {error}"))?;
    let Some(entries) = set["keys"].as_array() else {
        return Err(match set["jwks_uri"].is_string() {
            true => "it is an OpenID discovery document, whose jwks_uri says where the keys are".into(),
            false => "it has no list called \"keys\"".into(),
        });
    };
    let (mut keys, mut reason) = (Vec::new(), "the list is empty");
    for entry in entries {
        match Jwk::deserialize(entry).map_err(|_| "a key is malformed").and_then(Jwk::into_key) {
            Ok(_) if keys.len() == MAX_KEYS => return Err(format!("it holds more than {MAX_KEYS} signing keys")),
            Ok(key) => keys.push(key),
            Err(why) => reason = why,
        }
    }
    if keys.is_empty() { Err(format!("it holds no usable key: {reason}")) } else { Ok(keys) }
}

impl Jwk {
    fn into_key(self) -> Result<Key, &'static str> {
        if self.purpose.as_ref().is_some_and(|purpose| purpose != "sig")
            || self.key_ops.as_ref().is_some_and(|uses| !uses.iter().any(|it| it == "verify"))
        {
            return Err("a key is not for signatures");
        }
        if self.d.is_some() {
            return Err("a key has its private part");
        }
        // Some issuers pad, or use Base64's other alphabet.
        let decode = |field: &Option<String>| {
            let text = field.as_ref().ok_or(DAMAGED)?.replace('+', "-").replace('/', "_");
            URL_SAFE_NO_PAD_INDIFFERENT.decode(text).map_err(|_| DAMAGED)
        };
        let point = |size| {
            let (x, y) = (fit(&decode(&self.x)?, size), fit(&decode(&self.y)?, size));
            x.zip(y).map(|(x, y)| [vec![4], x, y].concat()).ok_or(DAMAGED)
        };
        let (kind, usual, bytes) = match (&*self.kty, self.crv.as_deref()) {
            ("RSA", _) => (KeyKind::Rsa, "RS256", pkcs1(&decode(&self.n)?, &decode(&self.e)?)?),
            ("EC", Some("P-256")) => (KeyKind::P256, "ES256", point(32)?),
            ("EC", Some("P-384")) => (KeyKind::P384, "ES384", point(48)?),
            ("EC", Some("P-521")) => (KeyKind::P521, "ES512", point(66)?),
            ("OKP", Some("Ed25519")) => (KeyKind::Ed25519, "EdDSA", decode(&self.x)?),
            _ => return Err("a key is not RSA, P-256, P-384, P-521 or Ed25519"),
        };
        let algorithm = self.alg.as_deref().unwrap_or(usual);
        if public_algorithm(algorithm).is_none_or(|(its_kind, _)| its_kind != kind) {
            return Err("a key's alg is not one with which it can sign");
        }
        let mut key = Key::public(algorithm, self.alg.is_some(), bytes).ok_or(DAMAGED)?;
        key.id = self.kid;
        Ok(key)
    }
}

fn without_leading_zeros(number: &[u8]) -> &[u8] {
    &number[number.iter().take_while(|&&byte| byte == 0).count()..]
}

/// A coordinate at its full size. Some issuers leave out its leading zeros, and some add one.
fn fit(number: &[u8], size: usize) -> Option<Vec<u8>> {
    let number = without_leading_zeros(number);
    Some([&vec![0; size.checked_sub(number.len())?][..], number].concat())
}

/// The DER of RFC 8017, appendix A.1.1.
fn pkcs1(modulus: &[u8], exponent: &[u8]) -> Result<Vec<u8>, &'static str> {
    let (modulus, exponent) = (without_leading_zeros(modulus), without_leading_zeros(exponent));
    let bits = modulus.first().map_or(0, |first| 8 * modulus.len() - first.leading_zeros() as usize);
    if !(2048..=8192).contains(&bits) || !(1..=8).contains(&exponent.len()) {
        return Err("an RSA key does not have from 2,048 to 8,192 bits, or its exponent is out of range");
    }
    let info = RsaPublicKeyComponents { n: modulus, e: exponent }.as_der().map_err(|_| DAMAGED)?;
    unwrap_key_info(info.as_ref()).map(|(_, der)| der).ok_or(DAMAGED)
}
