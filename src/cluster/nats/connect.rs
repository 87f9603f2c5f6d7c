//! The connection to the engine, with its TLS and its login.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, ConnectErrorKind, ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;

use crate::config::{self, ConfigError, NatsUrl, read_text};
use crate::outbound::load_tls;
use crate::transport::{ClientTls, ClientTlsOptions};

/// After three that get no answer, the library takes the server for frozen and tries another.
const PING_INTERVAL: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_RECONNECT_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectError {
    #[error("cannot reach any server of cluster.nats: {0}\n  start them, or correct their URLs")]
    Unreachable(String),
    #[error(
        "JetStream cannot keep {replicas} replicas yet: {cause}\n  \
         that needs {replicas} of its servers in one cluster, and a majority of them all; or lower cluster.replicas. \
         If all are up, restart any that the leader's /jsz does not list, since one of 2.10 can start mute"
    )]
    NoStreams { replicas: usize, cause: String },
    #[error(
        "the engine refuses this node's login: {0}\n  give one in the URLs of cluster.nats, or in cluster.credentials_file"
    )]
    Login(String),
    #[error(
        "no TLS with the engine: {0}\n  check cluster.ca_file, and cert_file and key_file if it asks for a certificate"
    )]
    Tls(String),
    #[error("{server} runs nats-server {version}, which lets two nodes win one race\n  upgrade it to 2.10.27 or later")]
    TooOld { server: String, version: String },
    #[error("{0} runs without JetStream\n  add a jetstream block with a store_dir to its configuration")]
    NoJetStream(String),
    #[error("{0} takes messages of under 1 MB\n  set max_payload to 1MB or more in its configuration")]
    SmallPayloads(String),
    #[error(
        "the engine is one server, and cannot keep {0} replicas\n  join {0} of them in a cluster, or set cluster.replicas = 1"
    )]
    NotClustered(usize),
}

impl ConnectError {
    /// Whether waiting may mend it.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::NoStreams { .. })
    }
}

/// What the files of `[cluster]` hold.
#[derive(Clone)]
pub(crate) struct Access {
    tls: Option<ClientTls>,
    login: Option<Login>,
    name: String,
}

#[derive(Clone)]
enum Login {
    Token(String),
    Password(String, String),
    Seed(String),
    Credentials(String),
}

impl Access {
    pub fn load(cluster: &config::Cluster, name: &str) -> Result<Self, ConfigError> {
        let [ca_file, cert_file, key_file] =
            [&cluster.ca_file, &cluster.cert_file, &cluster.key_file].map(Clone::clone);
        let uses_tls = ca_file.is_some() || cert_file.is_some() || cluster.nats.iter().any(NatsUrl::uses_tls);
        let options = ClientTlsOptions { ca_file, cert_file, key_file, ..ClientTlsOptions::default() };
        let tls = uses_tls.then(|| load_tls("cluster", &options)).transpose()?;
        let (url, decode) =
            (cluster.nats[0].expose(), |text| percent_decode_str(text).decode_utf8_lossy().into_owned());
        let login = match (&cluster.credentials_file, url.username(), url.password()) {
            (Some(path), ..) => Some(read_credentials(&read_text(path)?).map_err(|error| error.in_file(path))?),
            (None, "", _) => None,
            (None, token, None) => Some(Login::Token(decode(token))),
            (None, user, Some(password)) => Some(Login::Password(decode(user), decode(password))),
        };
        Ok(Self { tls, login, name: format!("rusquitto {} {name}", cluster.name) })
    }

    /// To one of these servers. It never tries another, which may not have been checked or be in reach.
    pub(super) async fn connect(&self, servers: &[NatsUrl]) -> Result<Client, ConnectError> {
        let mut options = match self.login.clone() {
            None => ConnectOptions::new(),
            Some(Login::Token(token)) => ConnectOptions::with_token(token),
            Some(Login::Password(user, password)) => ConnectOptions::with_user_and_password(user, password),
            Some(Login::Seed(seed)) => ConnectOptions::with_nkey(seed),
            Some(Login::Credentials(text)) => ConnectOptions::with_credentials(&text).expect("it was read before"),
        };
        if let Some(tls) = &self.tls {
            options = options.require_tls(true).tls_client_config(Arc::unwrap_or_clone(tls.config()));
        }
        let pause = |attempts: usize| LONGEST_RECONNECT_PAUSE.min(Duration::from_millis(20) * attempts.min(99) as u32);
        let options = options
            .name(&self.name)
            .ignore_discovered_servers()
            .ping_interval(PING_INTERVAL)
            .connection_timeout(CONNECT_TIMEOUT)
            .reconnect_delay_callback(pause);
        let address = |url: &NatsUrl| {
            url.to_string().parse::<ServerAddr>().map_err(|it| ConnectError::Unreachable(it.to_string()))
        };
        let addresses = servers.iter().map(address).collect::<Result<Vec<_>, _>>()?;
        options.connect(addresses).await.map_err(|error| match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                ConnectError::Login(error.to_string())
            }
            ConnectErrorKind::Tls => ConnectError::Tls(error.to_string()),
            _ if is_from_tls(&error) => ConnectError::Tls(error.to_string()),
            _ => ConnectError::Unreachable(error.to_string()),
        })
    }
}

/// The library reports a handshake that either side has refused as an error of I/O.
fn is_from_tls(error: &async_nats::ConnectError) -> bool {
    let cause = error.source().and_then(|it| it.downcast_ref::<io::Error>()).and_then(io::Error::get_ref);
    cause.is_some_and(|it| it.is::<rustls::Error>())
}

fn read_credentials(text: &str) -> Result<Login, ConfigError> {
    let text = text.trim().replace("\r\n", "\n") + "\n";
    if text.starts_with("SU") && text.lines().count() == 1 {
        return Ok(Login::Seed(text.trim().into()));
    }
    ConnectOptions::with_credentials(&text).map(|_| Login::Credentials(text)).map_err(|error| {
        let remedy = "give a user's .creds file as nsc writes it, or a file with an nkey's seed alone";
        ConfigError::new(format!("these are not credentials for NATS: {error}"), remedy)
    })
}
