//! The certificates of an outbound connection, with errors in the words of the settings.

use std::path::PathBuf;

use crate::config::{ConfigError, HttpUrl};
use crate::transport::{ClientTls, ClientTlsOptions, OptionNames};

/// `name` says whose they are.
pub(crate) fn load_tls(name: &str, options: &ClientTlsOptions) -> Result<ClientTls, ConfigError> {
    let names = options.names.or(Some(&OptionNames::SETTINGS));
    ClientTls::load(&ClientTlsOptions { names, ..options.clone() }).map_err(|error| {
        let text = error.to_string();
        let (cause, remedy) = text.split_once("\n  ").unwrap_or((&text, "check the file"));
        ConfigError::new(format!("for {name:?}: {cause}"), remedy)
    })
}

/// From the files of the CA, the certificate and its key. `None` for plain HTTP.
pub(crate) fn load_https(
    name: &str,
    url: &HttpUrl,
    files: [&Option<PathBuf>; 3],
) -> Result<Option<ClientTls>, ConfigError> {
    let [ca_file, cert_file, key_file] = files.map(Clone::clone);
    let options = ClientTlsOptions { ca_file, cert_file, key_file, ..ClientTlsOptions::default() };
    url.uses_tls().then(|| load_tls(name, &options)).transpose()
}
