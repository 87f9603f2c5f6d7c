//! A client's TLS settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs, io};

use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{self, kx_group};
use rustls::pki_types::CertificateDer;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, version};

use super::failure::TlsFailure;
use super::files::{Passphrase, PemFile, Problem, TlsFileError, load_protected_identity};
use super::names::OptionNames;
use super::verify::{Authorities, ServerVerifier};

/// The TLS flags of `mosquitto_pub`.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClientTlsOptions {
    pub ca_file: Option<PathBuf>,
    /// A directory of PEM certificates, which need not be rehashed.
    pub ca_path: Option<PathBuf>,
    /// Trusts the system's roots as well as those above. With neither of those they are trusted anyway.
    pub use_os_certs: bool,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub key_passphrase: Option<Passphrase>,
    /// Accepts any certificate, for any name.
    pub insecure: bool,
    /// Accepts a trusted certificate whatever host it names.
    pub any_host: bool,
    pub alpn: Option<String>,
    /// The oldest version to accept; 1.2 by default.
    pub version: Option<TlsVersion>,
    /// What errors call these options; the flags by default.
    pub names: Option<&'static OptionNames>,
}

impl ClientTlsOptions {
    fn names(&self) -> &'static OptionNames {
        self.names.unwrap_or(&OptionNames::FLAGS)
    }

    /// A file that cannot be read is not, and is reported when it is loaded.
    pub(crate) fn is_key_encrypted(&self) -> bool {
        self.key_file.as_ref().is_some_and(|path| PemFile::read(path).is_ok_and(|file| file.needs_passphrase()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TlsVersion {
    V1_2,
    V1_3,
}

/// Loaded roots and identity, shared by clones and by any number of connections.
#[derive(Clone)]
pub(crate) struct ClientTls {
    config: Arc<ClientConfig>,
    pub(super) names: &'static OptionNames,
}

impl ClientTls {
    pub(crate) fn load(options: &ClientTlsOptions) -> Result<Self, TlsFileError> {
        let base = ClientTlsBase::load(options)?;
        match (&options.cert_file, &options.key_file) {
            (None, None) => Ok(Self { config: Arc::new(base.config), names: base.names }),
            (Some(cert_file), Some(key_file)) => base.with_identity(cert_file, key_file),
            _ => Err(TlsFileError::HalfAnIdentity(base.names)),
        }
    }

    pub(crate) fn config(&self) -> Arc<ClientConfig> {
        self.config.clone()
    }

    /// The cause and the remedy of a handshake that failed in `tokio-rustls`, which wraps rustls's errors.
    pub(crate) fn explain(&self, error: io::Error) -> String {
        match error.downcast() {
            Ok(error) => TlsFailure::of_client(self.names, error).to_string(),
            Err(error) => error.to_string(),
        }
    }
}

/// All but the client's own certificate, so that any number of those can share the roots.
pub(crate) struct ClientTlsBase<'a> {
    config: ClientConfig,
    verifier: Arc<ServerVerifier>,
    passphrase: Option<&'a Passphrase>,
    names: &'static OptionNames,
}

impl<'a> ClientTlsBase<'a> {
    pub(crate) fn load(options: &'a ClientTlsOptions) -> Result<Self, TlsFileError> {
        let kx_groups = vec![kx_group::X25519MLKEM768, kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
        let provider = Arc::new(CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() });
        let versions = match options.version {
            Some(TlsVersion::V1_3) => &[&version::TLS13][..],
            Some(TlsVersion::V1_2) | None => &[&version::TLS13, &version::TLS12],
        };
        let verifier = Arc::new(verifier(options, &provider)?);
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_no_client_auth();
        if let Some(protocol) = &options.alpn {
            if !(1..=255).contains(&protocol.len()) {
                return Err(TlsFileError::InvalidAlpn(options.names()));
            }
            config.alpn_protocols = vec![protocol.clone().into_bytes()];
        }
        // No resumption: in a benchmark these connections stand for separate devices, so each makes a full handshake.
        config.resumption = Resumption::disabled();
        Ok(Self { config, verifier, passphrase: options.key_passphrase.as_ref(), names: options.names() })
    }

    pub(crate) fn with_identity(&self, cert_file: &Path, key_file: &Path) -> Result<ClientTls, TlsFileError> {
        let mut config = self.config.clone();
        let mut identity = load_protected_identity(cert_file, key_file, self.passphrase, config.crypto_provider())?;
        self.verifier.authorities.complete(&mut identity.cert);
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
        Ok(ClientTls { config: Arc::new(config), names: self.names })
    }
}

impl fmt::Debug for ClientTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientTls").finish_non_exhaustive()
    }
}

fn verifier(options: &ClientTlsOptions, provider: &CryptoProvider) -> Result<ServerVerifier, TlsFileError> {
    let mut certificates = Vec::new();
    if let Some(path) = &options.ca_file {
        certificates.extend(PemFile::read(path)?.certificates()?);
    }
    if let Some(path) = &options.ca_path {
        certificates.extend(read_directory(path)?);
    }
    let wants_system_roots = options.use_os_certs || certificates.is_empty();
    let authorities = Authorities::new(certificates, provider.signature_verification_algorithms);
    let mut roots = authorities.roots.clone();
    if wants_system_roots && !options.insecure {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            return Err(TlsFileError::NoSystemRoots(options.names()));
        }
    }
    Ok(ServerVerifier { authorities, roots, insecure: options.insecure, any_host: options.any_host })
}

/// Such a directory holds keys, links and notes too, so what is not a certificate is passed over.
pub(super) fn read_directory(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsFileError> {
    let entries = fs::read_dir(path).map_err(|error| Problem::Unreadable(error).in_file(path))?;
    let files = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
    let certificates: Vec<_> =
        files.filter_map(|path| PemFile::read(&path).ok()?.certificates().ok()).flatten().collect();
    if certificates.is_empty() { Err(Problem::NoAuthority.in_file(path)) } else { Ok(certificates) }
}
