//! PEM files as people save them, and what to tell people about those that are wrong.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject, SectionKind};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::certificate::{Certificate, certificate_key_info};
#[cfg(feature = "encrypted-keys")]
use super::encrypted::{DecryptError, decrypt};
use super::names::OptionNames;

/// Room for a revocation list of a million certificates.
const MAX_FILE: u64 = 64 * 1024 * 1024;

const BEGIN: &str = "-----BEGIN ";
const KEYS: [SectionKind; 3] = [SectionKind::PrivateKey, SectionKind::RsaPrivateKey, SectionKind::EcPrivateKey];

#[derive(Clone)]
pub(crate) struct Passphrase(pub Vec<u8>);

impl std::fmt::Debug for Passphrase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("<secret>")
    }
}

/// A certificate, key, CA or revocation file that cannot be used. It reads as the cause, then the remedy on a new line.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TlsFileError {
    #[error("{}{}: {problem}", .path.display(), .line.map(|line| format!(":{line}")).unwrap_or_default())]
    File { path: PathBuf, line: Option<usize>, problem: Problem },
    #[error("{0} needs tls.client_ca_file\n  set that to the CA which signs the clients' certificates")]
    NeedsClientCa(&'static str),
    #[error("a client certificate and its key go together\n  give both {} and {}", .0.cert, .0.key)]
    HalfAnIdentity(&'static OptionNames),
    #[error(
        "this system has no root certificates\n  install the ca-certificates package, or name the server's CA with {}",
        .0.ca
    )]
    NoSystemRoots(&'static OptionNames),
    #[error("an ALPN protocol name is 1 to 255 bytes long\n  correct {}", .0.alpn)]
    InvalidAlpn(&'static OptionNames),
    #[error("cannot set up TLS: {0}")]
    Library(#[from] rustls::Error),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("cannot be read: {0}\n  {remedy}", remedy = remedy_for_unreadable(.0))]
    Unreadable(io::Error),
    #[error("is larger than the limit of 64 MiB\n  check that this is the PEM file you meant")]
    TooLarge,
    #[error(
        "is not UTF-8 text, so it is not PEM\n  save it as UTF-8; if it is DER or PKCS#12, convert it with `openssl x509 \
         -inform der`, `openssl pkey -inform der`, `openssl crl -inform der` or `openssl pkcs12 -nodes`"
    )]
    NotUtf8,
    #[error(
        "the PEM block that begins here is damaged or cut short\n  copy the file again, up to and including its END line"
    )]
    Damaged,
    #[error("holds {found}, where {wanted} is needed\n  {remedy}")]
    WrongContent { wanted: &'static str, found: &'static str, remedy: &'static str },
    #[error(
        "the private key is encrypted\n  write it without a passphrase: openssl pkey -in encrypted.key -out plain.key"
    )]
    EncryptedKey,
    #[error("the passphrase does not open the private key\n  check it, for example with: openssl pkey -noout -in FILE")]
    WrongPassphrase,
    #[error(
        "the private key is damaged, or encrypted with an unsupported cipher\n  encrypt it anew: openssl pkey -aes256 -in \
         old.key -out new.key"
    )]
    UnsupportedCipher,
    #[error(
        "the private key is damaged or of an unsupported kind\n  use RSA of 2048 to 8192 bits, ECDSA on P-256, P-384 or \
         P-521, or Ed25519"
    )]
    UnsupportedKey,
    #[error("the private key does not belong to the certificate in {}\n  use the key that the certificate was made from", .0.display())]
    KeyMismatch(PathBuf),
    #[error(
        "this certificate belongs to the key, but is not the first in the file\n  put it first, followed by its CAs"
    )]
    LeafNotFirst,
    #[error(
        "the revocation list is not signed by the CA of that name in tls.client_ca_file\n  have that CA issue it: openssl ca -gencrl"
    )]
    ListSignature,
    #[error("holds no certificate that can be used as a CA\n  name the PEM certificate of the CA")]
    NoAuthority,
}

/// What to do about any file of the user's that cannot be read. Often its path is not to blame.
pub(crate) fn remedy_for_unreadable(error: &io::Error) -> &'static str {
    match Errno::from_io_error(error) {
        Some(Errno::ACCESS | Errno::PERM) => "let the user that runs rusquitto read the file and its directories",
        Some(Errno::MFILE) => {
            "the file is fine, but this process has run out of descriptors; raise its limit (ulimit -n, or \
             LimitNOFILE in systemd), or allow fewer connections"
        }
        Some(Errno::NFILE) => "the file is fine, but the system has run out of descriptors; raise fs.file-max",
        Some(Errno::NOMEM) => "the file is fine, but memory has run out; free some",
        Some(Errno::IO | Errno::STALE | Errno::NOTCONN) => "check the disk or the mount that holds it",
        _ => "check the path",
    }
}

impl Problem {
    pub(super) fn in_file(self, path: &Path) -> TlsFileError {
        TlsFileError::File { path: path.to_owned(), line: None, problem: self }
    }
}

pub(super) struct PemFile<'a> {
    path: &'a Path,
    sections: Vec<Section>,
    /// A key under a passphrase, with its line.
    encrypted_key: Option<(usize, String)>,
}

pub(super) struct Section {
    kind: SectionKind,
    line: usize,
    pub der: Vec<u8>,
}

impl<'a> PemFile<'a> {
    pub(super) fn read(path: &'a Path) -> Result<Self, TlsFileError> {
        let mut bytes = Vec::new();
        let size = File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes));
        if size.map_err(|error| Problem::Unreadable(error).in_file(path))? as u64 > MAX_FILE {
            return Err(Problem::TooLarge.in_file(path));
        }
        let text = str::from_utf8(&bytes).map_err(|_| Problem::NotUtf8.in_file(path))?;

        // Block by block, so that an error has a line. Whatever precedes a block, a byte-order mark included, is ignored.
        let mut file = Self { path, sections: Vec::new(), encrypted_key: None };
        let mut blocks = text.split(BEGIN);
        let mut line = 1 + blocks.next().unwrap_or_default().matches('\n').count();
        for block in blocks {
            file.add(block, line)?;
            line += block.matches('\n').count();
        }
        Ok(file)
    }

    fn add(&mut self, block: &str, line: usize) -> Result<(), TlsFileError> {
        if block.starts_with("ENCRYPTED PRIVATE KEY") || block.contains("Proc-Type: 4,ENCRYPTED") {
            self.encrypted_key = Some((line, block.to_owned()));
            return Ok(());
        }
        let block = BEGIN.to_owned() + &block.lines().map(str::trim).collect::<Vec<_>>().join("\n");
        match <(SectionKind, Vec<u8>)>::from_pem_slice(block.as_bytes()) {
            Ok((kind, der)) => self.sections.push(Section { kind, line, der }),
            // A kind that is of no use here, such as EC PARAMETERS.
            Err(pem::Error::NoItemsFound) => {}
            Err(_) => return Err(self.error_on_line(line, Problem::Damaged)),
        }
        Ok(())
    }

    pub(super) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsFileError> {
        let sections = self.sections_of(&[SectionKind::Certificate], "a certificate")?;
        let check = |section: &Section| match Certificate::parse(&section.der) {
            Ok(_) => Ok(CertificateDer::from(section.der.clone())),
            Err(_) => Err(self.error_at(section, Problem::Damaged)),
        };
        sections.into_iter().map(check).collect()
    }

    pub(super) fn revocation_lists(&self) -> Result<Vec<&Section>, TlsFileError> {
        self.sections_of(&[SectionKind::Crl], "a revocation list")
    }

    pub(super) fn needs_passphrase(&self) -> bool {
        self.encrypted_key.is_some() && !self.sections.iter().any(|section| KEYS.contains(&section.kind))
    }

    /// With its line.
    fn private_key(&self, passphrase: Option<&Passphrase>) -> Result<(usize, PrivateKeyDer<'static>), TlsFileError> {
        let (line, key) = match (self.sections_of(&KEYS, "a private key"), &self.encrypted_key, passphrase) {
            #[cfg(feature = "encrypted-keys")]
            (Err(_), Some((line, block)), Some(passphrase)) => {
                let key = decrypt(block, &passphrase.0).map_err(|error| match error {
                    DecryptError::WrongPassphrase => Problem::WrongPassphrase,
                    DecryptError::Unsupported => Problem::UnsupportedCipher,
                });
                (*line, key)
            }
            (Err(_), Some((line, _)), _) => (*line, Err(Problem::EncryptedKey)),
            (sections, ..) => {
                let section = sections?[0];
                (
                    section.line,
                    PrivateKeyDer::from_pem(section.kind, section.der.clone()).ok_or(Problem::UnsupportedKey),
                )
            }
        };
        key.map(|key| (line, key)).map_err(|problem| self.error_on_line(line, problem))
    }

    /// At least one section, or an error that says what the file holds instead.
    fn sections_of(&self, kinds: &[SectionKind], wanted: &'static str) -> Result<Vec<&Section>, TlsFileError> {
        const SWAPPED: &str = "check that the files are not swapped";
        let sections: Vec<_> = self.sections.iter().filter(|section| kinds.contains(&section.kind)).collect();
        if !sections.is_empty() {
            return Ok(sections);
        }
        let (found, remedy) = match self.sections.first().map(|section| section.kind) {
            Some(SectionKind::Certificate) => ("a certificate", SWAPPED),
            Some(SectionKind::PrivateKey | SectionKind::RsaPrivateKey | SectionKind::EcPrivateKey) => {
                ("a private key", SWAPPED)
            }
            None if self.encrypted_key.is_some() => ("a private key", SWAPPED),
            Some(SectionKind::Crl) => ("a revocation list", SWAPPED),
            Some(SectionKind::PublicKey) => ("a public key", "check the path"),
            Some(SectionKind::Csr) => ("a signing request", "name the file that the CA made from it"),
            _ => ("nothing usable", "name a PEM file, which has a -----BEGIN line that says what it holds"),
        };
        Err(Problem::WrongContent { wanted, found, remedy }.in_file(self.path))
    }

    pub(super) fn error_at(&self, section: &Section, problem: Problem) -> TlsFileError {
        self.error_on_line(section.line, problem)
    }

    fn error_on_line(&self, line: usize, problem: Problem) -> TlsFileError {
        TlsFileError::File { path: self.path.to_owned(), line: Some(line), problem }
    }
}

/// Loads a chain and its key, which may be in one file. rustls's own comparison of the two refuses X.509 v1.
pub(super) fn load_identity(
    cert_file: &Path,
    key_file: &Path,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, TlsFileError> {
    load_protected_identity(cert_file, key_file, None, provider)
}

/// The same for a key that may be under a passphrase.
pub(super) fn load_protected_identity(
    cert_file: &Path,
    key_file: &Path,
    passphrase: Option<&Passphrase>,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, TlsFileError> {
    let certificates = PemFile::read(cert_file)?;
    let chain = certificates.certificates()?;
    let keys = PemFile::read(key_file)?;
    let (line, der) = keys.private_key(passphrase)?;
    let key =
        provider.key_provider.load_private_key(der).map_err(|_| keys.error_on_line(line, Problem::UnsupportedKey))?;

    let public_key = key.public_key().map(|key_info| key_info.to_vec());
    let has_key = |der: &[u8]| certificate_key_info(der).is_some_and(|key_info| Some(key_info) == public_key);
    if has_key(&chain[0]) {
        return Ok(CertifiedKey::new(chain, key));
    }
    Err(match certificates.sections.iter().find(|section| has_key(&section.der)) {
        Some(leaf) => certificates.error_at(leaf, Problem::LeafNotFirst),
        None => Problem::KeyMismatch(cert_file.to_owned()).in_file(key_file),
    })
}
