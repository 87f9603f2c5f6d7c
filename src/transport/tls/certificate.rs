//! The few fields of an X.509 certificate that are needed here, from any version of the format.

use std::time::SystemTime;

use rustls::CertificateError;
use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};
use x509_cert::der::asn1::{AnyRef, BitStringRef};
use x509_cert::der::{Decode, Encode, Reader, SliceReader, Tag, Tagged};
use x509_cert::name::Name;
use x509_cert::time::Time;

use crate::transport::error::excerpt;

pub(super) type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

/// The object identifiers 2.5.29.15, 2.5.29.19 and 2.5.29.32.
const KEY_USAGE: &[u8] = &[0x55, 0x1D, 15];
const BASIC_CONSTRAINTS: &[u8] = &[0x55, 0x1D, 19];
const POLICIES: &[u8] = &[0x55, 0x1D, 32];
const DIGITAL_SIGNATURE: u8 = 0x80;
const KEY_CERT_SIGN: u8 = 0x04;

/// DER that is not what it should be.
#[derive(Debug)]
pub(super) struct Malformed;

impl From<x509_cert::der::Error> for Malformed {
    fn from(_: x509_cert::der::Error) -> Self {
        Self
    }
}

impl From<Malformed> for rustls::Error {
    fn from(_: Malformed) -> Self {
        CertificateError::BadEncoding.into()
    }
}

/// RFC 5280 4.1. Fields stay undecoded, so that an oddity in one that is not needed refuses nobody.
pub(crate) struct Certificate<'a> {
    pub(super) signed: Signed<'a>,
    /// It has neither a version nor anything after its key, so no extensions.
    pub(super) is_v1: bool,
    pub(super) serial: &'a [u8],
    pub(super) issuer: &'a [u8],
    pub(super) subject: AnyRef<'a>,
    pub(super) key_info: AnyRef<'a>,
    validity: &'a [u8],
    /// Their SEQUENCE, or nothing.
    extensions: &'a [u8],
}

/// A certificate's SubjectPublicKeyInfo, as DER.
pub(crate) fn certificate_key_info(der: &[u8]) -> Option<Vec<u8>> {
    Certificate::parse(der).ok()?.key_info.to_der().ok()
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Result<Self, Malformed> {
        let signed = Signed::parse(der)?;
        let fields = members(signed.content.value())?;
        let has_version = fields.first().is_some_and(|field| field.tag().is_context_specific());
        let [serial, _, issuer, validity, subject, key_info, ref rest @ ..] = fields[usize::from(has_version)..] else {
            return Err(Malformed);
        };

        Ok(Self {
            signed,
            is_v1: !has_version && rest.is_empty(),
            serial: serial.value(),
            issuer: issuer.value(),
            subject,
            key_info,
            validity: validity.value(),
            extensions: rest.last().map_or(&[], |field| field.value()),
        })
    }

    pub(crate) fn common_name(&self) -> Option<String> {
        let subject = Name::from_der(&self.subject.to_der().ok()?).ok()?;
        let name = String::from(subject.common_name().ok()??);
        // A NUL would let "admin\0.example.org" pass for "admin" in any program that reads our output.
        (!name.is_empty() && !name.contains('\0')).then_some(name)
    }

    /// Its subject and serial number, for the log. Whoever made it chose both.
    pub(super) fn describe(&self) -> String {
        let subject = self.subject.to_der().and_then(|der| Name::from_der(&der)).map(|name| name.to_string());
        // As `openssl x509 -serial` prints it, without the zero that keeps a DER number positive.
        let serial = self.serial.strip_prefix(&[0]).filter(|rest| !rest.is_empty()).unwrap_or(self.serial);
        let serial = hex::encode_upper(&serial[..serial.len().min(32)]);
        format!("subject {:?}, serial {serial}", excerpt(subject.unwrap_or_default().as_bytes()))
    }

    pub(super) fn is_self_issued(&self) -> bool {
        self.issuer == self.subject.value()
    }

    /// `None` if it does not say what its key is for.
    fn has_key_usage(&self, bit: u8) -> Option<bool> {
        self.extension(KEY_USAGE).map(|bits| matches!(bits, [_, first, ..] if first & bit != 0))
    }

    /// The byte that marks it as a CA, provided that its key is also meant for handshakes.
    pub(super) fn needless_ca_flag(&self) -> Option<&'a u8> {
        match self.extension(BASIC_CONSTRAINTS)? {
            [1, 1, flag @ 0xFF, ..] if self.has_key_usage(DIGITAL_SIGNATURE) != Some(false) => Some(flag),
            _ => None,
        }
    }

    /// The byte that marks its policies as critical.
    pub(super) fn critical_policies_flag(&self) -> Option<&'a u8> {
        match self.extension_fields(POLICIES)?[..] {
            [_, critical, _] if critical.value() == [0xFF] => critical.value().first(),
            _ => None,
        }
    }

    /// Whether it may sign others, by OpenSSL's rule for a trusted certificate. webpki lets any trusted one do so.
    pub(super) fn is_authority(&self) -> bool {
        let signs = self.has_key_usage(KEY_CERT_SIGN);
        match self.extension(BASIC_CONSTRAINTS) {
            // They begin with the BOOLEAN `cA`, which may be left out when it is false.
            Some(constraints) => matches!(constraints, [1, 1, 1..=255, ..]) && signs != Some(false),
            None => signs.unwrap_or(self.is_v1 && self.is_self_issued()),
        }
    }

    /// The inside of an extension's value.
    fn extension(&self, id: &[u8]) -> Option<&'a [u8]> {
        let [_, .., value] = self.extension_fields(id)?[..] else { return None };
        Some(AnyRef::from_der(value.value()).ok()?.value())
    }

    /// An extension's identifier, its critical flag if it has one, and its value.
    fn extension_fields(&self, id: &[u8]) -> Option<Vec<AnyRef<'a>>> {
        let extensions = members(AnyRef::from_der(self.extensions).ok()?.value()).ok()?;
        let mut all = extensions.into_iter().filter_map(|extension| members(extension.value()).ok());
        all.find(|fields| fields.first().is_some_and(|found| found.value() == id))
    }

    pub(super) fn expires_at(&self) -> Result<SystemTime, Malformed> {
        let [_, not_after] = self.validity()?;
        Ok(not_after.to_system_time())
    }

    fn validity(&self) -> Result<[Time; 2], Malformed> {
        let mut reader = SliceReader::new(self.validity)?;
        Ok([Time::decode(&mut reader)?, Time::decode(&mut reader)?])
    }

    /// The time nearest to `time` at which it is valid.
    pub(super) fn nearest_valid_time(&self, time: UnixTime) -> Result<UnixTime, Malformed> {
        let [not_before, not_after] = self.validity()?.map(|it| UnixTime::since_unix_epoch(it.to_unix_duration()));
        Ok(time.max(not_before).min(not_after))
    }

    pub(super) fn check_validity(&self, time: UnixTime) -> Result<(), rustls::Error> {
        let [not_before, not_after] =
            self.validity()?.map(|limit| UnixTime::since_unix_epoch(limit.to_unix_duration()));
        if time < not_before {
            Err(CertificateError::NotValidYetContext { time, not_before }.into())
        } else if time > not_after {
            Err(CertificateError::ExpiredContext { time, not_after }.into())
        } else {
            Ok(())
        }
    }
}

/// The envelope that certificates and revocation lists share.
pub(super) struct Signed<'a> {
    pub content: AnyRef<'a>,
    algorithm: &'a [u8],
    signature: &'a [u8],
}

impl<'a> Signed<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Result<Self, Malformed> {
        let [content, algorithm, signature] = members(AnyRef::from_der(der)?.value())?[..] else {
            return Err(Malformed);
        };
        if content.tag() != Tag::Sequence {
            return Err(Malformed);
        }
        Ok(Self { content, algorithm: algorithm.value(), signature: bits(signature)? })
    }

    /// `key_info` is the inside of the signer's SubjectPublicKeyInfo.
    pub(super) fn verify(&self, key_info: &[u8], supported: Algorithms<'_>) -> Result<(), rustls::Error> {
        let candidates: Vec<_> = supported
            .iter()
            .copied()
            .filter(|candidate| candidate.signature_alg_id().as_ref() == self.algorithm)
            .collect();
        verify_signature(key_info, &candidates, &self.content.to_der().map_err(Malformed::from)?, self.signature)
    }
}

/// Verifies with whichever of `candidates` is for this kind of key.
pub(super) fn verify_signature(
    key_info: &[u8],
    candidates: Algorithms<'_>,
    message: &[u8],
    signature: &[u8],
) -> Result<(), rustls::Error> {
    let [kind, key] = members(key_info)?[..] else { return Err(Malformed.into()) };
    let Some(algorithm) = candidates.iter().find(|candidate| candidate.public_key_alg_id().as_ref() == kind.value())
    else {
        return Err(CertificateError::UnsupportedSignatureAlgorithmContext {
            signature_algorithm_id: Vec::new(),
            supported_algorithms: Vec::new(),
        }
        .into());
    };
    algorithm.verify_signature(bits(key)?, message, signature).map_err(|_| CertificateError::BadSignature.into())
}

/// Splits the inside of a SEQUENCE.
pub(super) fn members(inside: &[u8]) -> Result<Vec<AnyRef<'_>>, Malformed> {
    let mut reader = SliceReader::new(inside)?;
    let mut members = Vec::new();
    while !reader.is_finished() {
        members.push(AnyRef::decode(&mut reader)?);
    }
    Ok(members)
}

fn bits(any: AnyRef<'_>) -> Result<&[u8], Malformed> {
    any.decode_as::<BitStringRef<'_>>()?.as_bytes().ok_or(Malformed)
}
