//! Certificates made on the spot.

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;

use base64::Engine;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, DnType, IsCa, Issuer, KeyIdMethod, KeyPair,
    PKCS_ECDSA_P256_SHA256, RevokedCertParams, SigningKey, date_time_ymd,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tempfile::TempDir;
use x509_cert::der::asn1::{AnyRef, BitStringRef};
use x509_cert::der::{Decode, Encode, Tag, Tagged};

use crate::transport::{ClientTls, ClientTlsOptions, ServerTls, TlsFiles};

pub struct Ca {
    issuer: Issuer<'static, KeyPair>,
    directory: TempDir,
    files: Cell<u64>,
    pub file: PathBuf,
    pub pem: String,
}

pub struct Identity {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    serial: u64,
}

/// `names` go into subjectAltName.
pub fn subject(common_name: &str, names: &[&str]) -> CertificateParams {
    let mut params = CertificateParams::new(names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>()).unwrap();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

pub fn authority(common_name: &str, names: &[&str]) -> CertificateParams {
    let mut params = subject(common_name, names);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

pub fn expired(mut params: CertificateParams) -> CertificateParams {
    params.not_after = date_time_ymd(2001, 2, 3);
    params
}

impl Ca {
    pub fn new(name: &str) -> Self {
        Self::with(authority(name, &[]), None)
    }

    pub fn with(params: CertificateParams, parent: Option<&Ca>) -> Self {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap();
        let certificate =
            parent.map_or_else(|| params.self_signed(&key), |parent| params.signed_by(&key, &parent.issuer));
        let (directory, pem) = (TempDir::new().unwrap(), certificate.unwrap().pem());
        let file = directory.path().join("ca.pem");
        fs::write(&file, &pem).unwrap();
        Self { issuer: Issuer::new(params, key), directory, files: Cell::new(0), file, pem }
    }

    pub fn write(&self, content: impl AsRef<[u8]>) -> PathBuf {
        self.files.update(|count| count + 1);
        let path = self.directory.path().join(format!("{}.pem", self.files.get()));
        fs::write(&path, content).unwrap();
        path
    }

    pub fn localhost(&self) -> Identity {
        self.issue(subject("broker", &["localhost", "::1"]))
    }

    pub fn issue(&self, params: CertificateParams) -> Identity {
        self.issue_for(params, &KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap(), |der| der.to_vec())
    }

    pub fn issue_v1(&self, params: CertificateParams) -> Identity {
        self.issue_for(params, &KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap(), |der| self.to_v1(der))
    }

    pub fn issue_for(&self, mut params: CertificateParams, key: &KeyPair, edit: impl Fn(&[u8]) -> Vec<u8>) -> Identity {
        // The top bit is set, so that DER pads it.
        let serial = 0x8000 + self.files.get();
        params.serial_number = Some(serial.into());
        let der = edit(params.signed_by(key, &self.issuer).unwrap().der());
        let cert_file = self.write(pem("CERTIFICATE", &der));
        Identity { cert_file, key_file: self.write(key.serialize_pem()), serial }
    }

    /// The CA's own certificate and key.
    pub fn itself(&self) -> Identity {
        Identity { cert_file: self.file.clone(), key_file: self.write(self.issuer.key().serialize_pem()), serial: 0 }
    }

    pub fn file_as_v1(&self) -> PathBuf {
        self.write(pem("CERTIFICATE", &self.to_v1(&CertificateDer::from_pem_slice(self.pem.as_bytes()).unwrap())))
    }

    pub fn revoke(&self, identities: &[&Identity]) -> PathBuf {
        self.write(pem("X509 CRL", &self.list(identities.iter().map(|identity| identity.serial))))
    }

    pub fn revoke_v1(&self, identity: &Identity) -> PathBuf {
        self.write(pem("X509 CRL", &self.to_v1(&self.list([identity.serial]))))
    }

    pub fn list(&self, serials: impl IntoIterator<Item = u64>) -> Vec<u8> {
        let revocation_time = date_time_ymd(2020, 1, 1);
        let entry = |serial: u64| RevokedCertParams {
            serial_number: serial.into(),
            revocation_time,
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: revocation_time,
            next_update: date_time_ymd(2020, 2, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: serials.into_iter().map(entry).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&self.issuer).unwrap().der().to_vec()
    }

    /// Takes the version and the extensions off a certificate or a list, and signs it again.
    fn to_v1(&self, der: &[u8]) -> Vec<u8> {
        let sequence = |inside: &[u8]| AnyRef::new(Tag::Sequence, inside).unwrap().to_der().unwrap();
        let envelope = Vec::<AnyRef<'_>>::from_der(der).unwrap();
        let fields = envelope[0].decode_as::<Vec<AnyRef<'_>>>().unwrap();
        let kept = fields[1..].iter().filter(|field| !field.tag().is_context_specific());
        let content = sequence(&kept.flat_map(|field| field.to_der().unwrap()).collect::<Vec<_>>());
        let signature = self.issuer.key().sign(&content).unwrap();
        let signature = BitStringRef::from_bytes(&signature).unwrap().to_der().unwrap();
        sequence(&[content, envelope[1].to_der().unwrap(), signature].concat())
    }

    pub fn trusted(&self) -> ClientTlsOptions {
        ClientTlsOptions { ca_file: Some(self.file.clone()), ..ClientTlsOptions::default() }
    }

    pub fn client(&self) -> ClientTls {
        ClientTls::load(&self.trusted()).unwrap()
    }
}

impl Identity {
    pub fn files(&self) -> TlsFiles<'_> {
        let (cert_file, key_file) = (&self.cert_file, &self.key_file);
        TlsFiles { cert_file, key_file, client_ca_file: None, crl_file: None, require_client_cert: false }
    }

    pub fn server(&self) -> ServerTls {
        ServerTls::load(&self.files()).unwrap()
    }

    pub fn client(&self, options: ClientTlsOptions) -> ClientTls {
        let (cert_file, key_file) = (Some(self.cert_file.clone()), Some(self.key_file.clone()));
        ClientTls::load(&ClientTlsOptions { cert_file, key_file, ..options }).unwrap()
    }

    pub fn append(self, pem: &str) -> Self {
        fs::write(&self.cert_file, fs::read_to_string(&self.cert_file).unwrap() + pem).unwrap();
        self
    }
}

pub fn pem(label: &str, der: &[u8]) -> String {
    format!(
        "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
        base64::engine::general_purpose::STANDARD.encode(der)
    )
}
