//! Turns the settings and the files that they name into what the shards run on, at start-up and again on a change.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::error::Cause;
use crate::auth::Rules;
use crate::bridge;
use crate::config::{self, Config, ConfigError, Digests, Startup};
use crate::shard::{Listener, Listeners, Settings};
use crate::transport::{ServerTls, TlsFiles, TlsRules};

/// How long before a certificate ends the log begins to say so.
const CERTIFICATE_WARNING: Duration = Duration::from_secs(14 * 24 * 3600);

/// Reads the files that `config` names. It applies nothing. A reload gives the settings that it is to replace, and
/// what the broker was started with.
pub(crate) fn prepare(config: Config, running: Option<(&Settings, &Startup)>) -> Result<Settings, Cause> {
    let (previous, started) = (running.map(|it| it.0), running.map_or(&config.startup, |it| it.1));
    let rules = Rules::load(&config, previous.map(|previous| &*previous.rules))?;
    let none = Listeners::default();
    let listeners = previous.map_or(&none, |it| &it.listeners).renewed(config.listeners_since(started), load_tls)?;
    let https = match (&config.tls.cert_file, &config.tls.key_file) {
        (Some(cert_file), Some(key_file)) if started.http.enabled && started.http.tls => {
            let files =
                TlsFiles { cert_file, key_file, client_ca_file: None, crl_file: None, require_client_cert: false };
            Some(ServerTls::load(&files)?)
        }
        _ => previous.and_then(|previous| previous.https.clone()),
    };
    let (remotes, is_node) = (bridge::load_files(&config)?, started.cluster.is_on());
    let mut settings = Settings::new(config, rules, listeners, https);
    settings.remotes = remotes;
    if is_node {
        settings.digests = Digests::of(&settings.config)?;
    }
    Ok(settings)
}

fn load_tls(config: &config::Listener, earlier: Option<&Listener>) -> Result<Option<ServerTls>, Cause> {
    let (Some(cert_file), Some(key_file)) = (&config.cert_file, &config.key_file) else {
        // A listener of `[tls]` lasts until a restart, and so does its certificate.
        let kept = earlier.and_then(|earlier| earlier.tls.clone());
        let missing =
            || ConfigError::new("the listeners of [tls] need a certificate", "set tls.cert_file and tls.key_file");
        return Ok(config.url.tls.then(|| kept.ok_or_else(missing)).transpose()?);
    };
    let files = TlsFiles {
        cert_file,
        key_file,
        client_ca_file: config.client_ca_file.as_deref(),
        crl_file: config.crl_file.as_deref(),
        require_client_cert: config.requires_certificate(),
    };
    let rules = TlsRules {
        client_ca_dir: config.client_ca_dir.as_deref(),
        request_client_cert: config.request_client_cert,
        check_client_cert_dates: config.check_client_cert_dates,
        min_version: config.min_tls_version,
    };
    Ok(Some(ServerTls::load_with(&files, &rules)?))
}

/// What works, but is probably not what the operator wants.
pub(crate) fn warnings(settings: &Settings, file: Option<&Path>) -> Vec<String> {
    let mut warnings = settings.config.notes.clone();
    warnings.extend(Rules::warnings(&settings.config));
    warnings.extend(file.and_then(|file| Rules::settings_file_warning(&settings.config, file)));
    warnings.extend(bridge::warnings(&settings.config));
    warnings.extend(settings.certificates().filter_map(|(path, tls)| expiry_warning(path?, tls.expires_at())));
    warnings.extend(settings.listeners.iter().filter_map(|listener| {
        let prefix = listener.mount_point().filter(|prefix| !prefix.ends_with('/'))?;
        Some(format!("the mount point {prefix:?} does not end in /, so no filter that begins with + or # works there"))
    }));
    let mut seen = HashSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));
    warnings
}

fn expiry_warning(path: &Path, end: SystemTime) -> Option<String> {
    let now = SystemTime::now();
    (end < now + CERTIFICATE_WARNING).then(|| {
        let (verb, time) = (if end < now { "expired" } else { "expires" }, humantime::format_rfc3339_seconds(end));
        format!(
            "the certificate in {} {verb} at {time}; renew it, and it is taken up without a restart",
            path.display()
        )
    })
}
