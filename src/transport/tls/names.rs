//! What a client's TLS options are called where they are set, so that a remedy names the right flag or key.

/// The flags or keys that remedies mention.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OptionNames {
    pub ca: &'static str,
    pub cert: &'static str,
    pub key: &'static str,
    pub alpn: &'static str,
    /// `None` where TLS 1.2 cannot be refused.
    pub version: Option<&'static str>,
    /// `None` where the check cannot be turned off.
    pub skip_name_check: Option<&'static str>,
}

impl OptionNames {
    pub(crate) const FLAGS: Self = Self {
        ca: "--cafile",
        cert: "--cert",
        key: "--key",
        alpn: "--tls-alpn",
        version: Some("--tls-version"),
        skip_name_check: Some("--insecure"),
    };
    /// Those of a webhook, a login service, a `jwks_url` and the cluster.
    pub(crate) const SETTINGS: Self =
        Self { ca: "ca_file", cert: "cert_file", key: "key_file", alpn: "alpn", version: None, skip_name_check: None };
    pub(crate) const BRIDGE: Self =
        Self { version: Some("require_tls_1_3"), skip_name_check: Some("check_hostname = false"), ..Self::SETTINGS };
}
