//! The files that bridges and webhooks name.

use std::collections::BTreeMap;
use std::path::Path;

use crate::config::{Config, ConfigError, Secret, read_text};
use crate::outbound::{load_https, load_tls};
use crate::shard::RemoteFiles;
use crate::transport::{ClientTlsOptions, OptionNames, TlsVersion};

/// Reads the certificates and passwords.
pub(crate) fn load_files(config: &Config) -> Result<BTreeMap<String, RemoteFiles>, ConfigError> {
    let mut files = BTreeMap::new();
    for it in &config.bridge {
        let options = ClientTlsOptions {
            ca_file: it.ca_file.clone(),
            ca_path: it.ca_dir.clone(),
            use_os_certs: it.system_roots,
            cert_file: it.cert_file.clone(),
            key_file: it.key_file.clone(),
            any_host: !it.check_hostname,
            alpn: it.alpn.clone(),
            version: it.require_tls_1_3.then_some(TlsVersion::V1_3),
            names: Some(&OptionNames::BRIDGE),
            ..ClientTlsOptions::default()
        };
        let tls = it.url.iter().any(|url| url.tls).then(|| load_tls(&it.name, &options)).transpose()?;
        let password = it.password_file.as_deref().map(read_password).transpose()?.or_else(|| it.password.clone());
        files.insert(it.name.clone(), RemoteFiles { tls, password });
    }
    for it in &config.webhook {
        if let Some(url) = it.url.as_ref().filter(|url| url.uses_tls()) {
            files.insert(it.name.clone(), RemoteFiles { tls: load_https(&it.name, url, it.files())?, password: None });
        }
    }
    Ok(files)
}

fn read_password(path: &Path) -> Result<Secret, ConfigError> {
    let text = read_text(path)?;
    let line = text.lines().next().filter(|line| (1..=u16::MAX.into()).contains(&line.len()));
    let unusable = || ConfigError::new("it holds no password", "put one of up to 65,535 bytes on its first line");
    line.map(Secret::from).ok_or_else(|| unusable().in_file(path))
}
