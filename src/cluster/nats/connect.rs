//! The connection to the engine, with its TLS and its login.

use std::error::Error;
use std::future::ready;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, ReconnectToServer, Server, ServerAddr};
use percent_encoding::percent_decode_str;
use tracing::warn;

use super::subject_prefix;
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
        "this node's account in the engine may not have the cluster's streams: {0}\n  \
         enable JetStream for it, with disk storage, no required max_bytes, and 2 streams for each partition and 3 more"
    )]
    Account(String),
    #[error(
        "the engine refuses this node's login: {0}\n  give a valid one in the URLs of cluster.nats, or in cluster.credentials_file"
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
    #[error(
        "{0} takes messages of under 1 MB\n  set max_payload to 1MB or more in its configuration, and in any limits of this node's account and user"
    )]
    SmallPayloads(String),
    #[error(
        "the engine is one server, and cannot keep {0} replicas\n  join {0} of them in a cluster, or set cluster.replicas = 1"
    )]
    NotClustered(usize),
}

impl ConnectError {
    /// Whether waiting may mend it.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::NoStreams { .. } | Self::Account(_))
    }
}

/// What the files of `[cluster]` hold.
#[derive(Clone)]
pub(crate) struct Access {
    tls: Option<ClientTls>,
    login: Option<Login>,
    /// Of the connection, in the engine's monitoring.
    name: String,
    /// Begins the subjects of the answers to this node's requests.
    inbox: String,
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
        let inbox = format!("{}.inbox", subject_prefix(&cluster.name));
        Ok(Self { tls, login, name: format!("rusquitto {} {name}", cluster.name), inbox })
    }

    /// To one of these servers. It never tries another, which may not have been checked or be in reach.
    pub(super) async fn connect(&self, servers: &[NatsUrl]) -> Result<Client, ConnectError> {
        let address = |url: &NatsUrl| {
            url.to_string().parse::<ServerAddr>().map_err(|it| ConnectError::Unreachable(it.to_string()))
        };
        self.connect_in_turn(&servers.iter().map(address).collect::<Result<Vec<_>, _>>()?).await
    }

    /// Each attempt goes to the next server, also when the client reconnects. The library would prefer the server with
    /// the fewest failed attempts, and so return for ever to one that is in reach but cut off from the others.
    async fn connect_in_turn(&self, servers: &[ServerAddr]) -> Result<Client, ConnectError> {
        let turn = Arc::new(AtomicUsize::new(rand::random_range(0..servers.len())));
        let mut untried = servers.len();
        loop {
            let turn = turn.clone();
            let next_server = move |pool: Vec<Server>, _| {
                let addr = pool[turn.fetch_add(1, Relaxed) % pool.len()].addr.clone();
                ready(Some(ReconnectToServer { addr, delay: None }))
            };
            untried -= 1;
            match self.options().reconnect_to_server_callback(next_server).connect(servers).await.map_err(explain) {
                Err(ConnectError::Unreachable(_) | ConnectError::Tls(_)) if untried > 0 => {}
                outcome => return outcome,
            }
        }
    }

    fn options(&self) -> ConnectOptions {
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
        options
            .name(&self.name)
            .custom_inbox_prefix(&self.inbox)
            .ignore_discovered_servers()
            .ping_interval(PING_INTERVAL)
            .connection_timeout(CONNECT_TIMEOUT)
            .reconnect_delay_callback(pause)
            .event_callback(async |event| log_event(&event))
    }
}

/// A request that the server forbids just times out, so this is the only trace of the cause.
fn log_event(event: &Event) {
    if let Event::ServerError(error) = event {
        warn!(error = error.to_string(), "the engine reports an error to this node; see the login's rights and limits");
    }
}

fn explain(error: async_nats::ConnectError) -> ConnectError {
    let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    match error.kind() {
        ConnectErrorKind::AuthorizationViolation => ConnectError::Login(error.kind().to_string()),
        ConnectErrorKind::Authentication => ConnectError::Login(error.to_string()),
        kind if kind == ConnectErrorKind::Tls || is_from_tls(&error) => {
            // The library goes on to advise calls of its own, which an operator cannot make.
            let cause = cause.split("; tls_").next().unwrap_or_default();
            ConnectError::Tls(cause.replace("require_tls(true)", "this node"))
        }
        _ => ConnectError::Unreachable(error.to_string()),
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

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::sync::mpsc;
    use std::thread;

    use super::*;
    use crate::runtime::TokioThread;

    /// Speaks enough of NATS to let one client in at a time, and reports each login with its number.
    fn mock_server(number: usize, mut refusals: usize, logins: mpsc::Sender<usize>) -> ServerAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string().parse().unwrap();
        thread::spawn(move || {
            for mut socket in listener.incoming().map_while(Result::ok) {
                if refusals > 0 {
                    refusals -= 1;
                    continue;
                }
                let _ = socket.write_all(b"INFO {\"max_payload\":1048576}\r\n");
                for line in BufReader::new(&socket).lines().map_while(Result::ok) {
                    if line.starts_with("CONNECT") {
                        let _ = logins.send(number);
                    } else if line == "PING" {
                        let _ = (&socket).write_all(b"PONG\r\n");
                    }
                }
            }
        });
        address
    }

    #[test]
    fn a_change_of_server_reaches_each_in_turn_even_one_that_has_failed_before() {
        let ((sender, logins), tokio) = (mpsc::channel(), TokioThread::start("test").unwrap());
        let servers = [(0, 0), (1, 1), (2, 1)].map(|(number, refusals)| mock_server(number, refusals, sender.clone()));
        let access = Access { tls: None, login: None, name: "test".into(), inbox: "test".into() };
        let client = tokio.handle().block_on(access.connect_in_turn(&servers)).unwrap();

        let visited = [(); 6].map(|()| {
            let server = logins.recv_timeout(Duration::from_secs(60)).unwrap();
            tokio.handle().block_on(client.force_reconnect()).unwrap();
            server
        });

        // By the third login both have had their refusal, whichever server came first.
        assert!(visited[2..].windows(2).all(|pair| pair[1] == (pair[0] + 1) % 3), "{visited:?}");
    }
}
