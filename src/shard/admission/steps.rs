//! From an accepted socket to the shard where its session lives.

use std::net::SocketAddr;
use std::sync::Arc;

use rand::RngExt;
use tracing::{debug, warn};

use super::Admission;
use super::addresses::{ask_address, release_address};
use super::challenge::check_size;
use super::handshake::{ConnectRequest, Handoff, Handshake, Login};
use super::node::partition_elsewhere;
use super::renewal::Renewal;
use crate::auth::{Answer, Certificate, Credentials, Enhanced, Identity, Origin, Screening};
use crate::config::CertificateName;
use crate::limit::{Limit, LimitExceeded};
use crate::mesh::PeerId;
use crate::message::ClientKey;
use crate::packet::{Connect, DecodeError, Header, Packet};
use crate::shard::connection::{Action, Connection, Connections, asked_expiry};
use crate::shard::context::{
    Context, DisconnectReason, DisconnectRecord, ListenerId, LoginPermit, Outlet, Slot, Timer, excerpt,
};
use crate::shard::session::DisconnectHistory;
use crate::time::{Millis, NEVER};
use crate::transport::{Layers, misdirected};

/// Where a step leaves a connection.
#[must_use]
pub(crate) enum Progress {
    /// For another shard, or for the host.
    Waiting,
    Refused(DisconnectReason),
    /// [`Admission::settle`] is next.
    LoggedIn(ClientKey),
    /// Its CONNECT is for the node that serves this partition.
    ToRelay(u8),
}

impl Admission {
    /// Without a slot the socket is closed unread: its listener is gone, or full.
    pub fn accept(
        &mut self,
        cx: &mut Context,
        connections: &mut Connections,
        listener: ListenerId,
        address: SocketAddr,
    ) -> Option<Result<Slot, LimitExceeded>> {
        let listener = cx.settings.listeners.get(listener)?;
        cx.counters.accepted += 1;
        listener.figures.accepted.add(1);
        let connection = Connection::open(listener, address, &cx.settings, &cx.shared).inspect_err(|exceeded| {
            cx.counters.limits_exceeded[exceeded.limit as usize] += 1;
            cx.counters.refused_connections.add(exceeded.code());
            warn!(addr = %address, reason = exceeded.to_string(), listener = &*listener.name, "refused");
        });
        let slot = match connection {
            Ok(connection) => connections.insert(connection),
            Err(exceeded) => return Some(Err(exceeded)),
        };
        let deadline = cx.login_deadline();
        let permit = LoginPermit::take(&cx.shared, cx.settings.config.limits.max_pending_authorization_requests);
        self.handshakes.insert(slot, Handshake::Reading { deadline, permit, answerable: false });
        cx.timers.arm(Timer::Connection(slot), deadline);
        Some(Ok(slot))
    }

    /// By when its CONNECT or its answer to a challenge has to come.
    pub fn deadline(&self, slot: Slot) -> (Millis, DisconnectReason) {
        match (self.handshakes.get(&slot), self.renewals.get(&slot)) {
            (Some(Handshake::Reading { deadline, .. }), _) => (*deadline, DisconnectReason::ConnectTimeout),
            (Some(Handshake::Claiming(_, deadline)), _) => {
                (*deadline, DisconnectReason::NoOwner("the node that keeps its client id does not answer"))
            }
            (Some(Handshake::Challenged { deadline, .. }), _) | (_, Some(Renewal::Challenged(_, deadline))) => {
                (*deadline, DisconnectReason::ChallengeTimeout)
            }
            _ => (NEVER, DisconnectReason::ConnectTimeout),
        }
    }

    /// Reads the first packet, or the answer to a challenge, and returns its size once it is whole.
    pub fn read_connect(
        &mut self,
        cx: &mut Context,
        connection: &mut Connection,
        bytes: &[u8],
    ) -> Result<Option<(usize, Progress)>, DisconnectReason> {
        if connection.negotiated.auth_method.is_some() {
            return Ok(self.read_response(cx, connection, bytes)?.map(|size| (size, Progress::Waiting)));
        }
        if let Some(explanation) = misdirected(bytes) {
            return Err(DisconnectReason::Misdirected(explanation));
        }
        let Some(header) = Header::parse(bytes)? else { return Ok(None) };
        if header.first >> 4 != 1 {
            return Err(DisconnectReason::Protocol("the first packet is not CONNECT"));
        }
        let Some(Handshake::Reading { permit, answerable, .. }) = self.handshakes.get_mut(&connection.id.slot()) else {
            unreachable!("nothing is read between a CONNECT and its answer");
        };
        let body = &bytes[header.body_at..header.size.min(bytes.len())];
        match Connect::version_of(body) {
            Ok(version) => (connection.negotiated.version, *answerable) = (version, true),
            Err(error) => *answerable = matches!(error, DecodeError::UnsupportedVersion(_)),
        }
        check_size(cx, header)?;
        let config = &cx.settings.config;
        if bytes.len() < header.size {
            return Ok(None);
        }
        let Packet::Connect(connect) = Packet::decode(connection.negotiated.version, header.first, body)? else {
            unreachable!("the first byte says CONNECT");
        };
        let peer = connection.address().ip();
        let client =
            config.limits.trust_proxy.client_address(peer, connection.layers().and_then(Layers::forwarded_for));
        if client != peer {
            connection.set_address(SocketAddr::new(client, 0));
        }
        let negotiated = connection.negotiate(&connect, &config.limits);
        let method = connection.negotiated.auth_method;
        let credentials = Box::new(Credentials {
            client_id: connect.client_id.into(),
            username: connect.username.map(Box::from),
            password: connect.password.map(Box::from),
            certificate_name: certificate_name(connection),
            policy: connection.listener().config.policy.as_deref().map(Box::from),
            enhanced: method.map(|method| Enhanced::new(method, connect.properties.authentication().1)),
            origin: None,
        });
        let request = ConnectRequest {
            body: body.into(),
            client_id: connect.client_id.into(),
            username: credentials.scram_name().or_else(|| connect.username.map(Box::from)),
            auth_data: Box::default(),
            may_be_durable: !connect.clean_start || asked_expiry(&connect) > 0,
        };
        if cx.is_outside {
            let why = DisconnectReason::NoOwner("this node is not in it");
            return Ok(Some((header.size, self.refuse_request(connection, request, why))));
        }
        if negotiated.is_ok()
            && let Some(partition) = partition_elsewhere(cx, connection, &request, &credentials)
        {
            self.handshakes.insert(connection.id.slot(), Handshake::NotForHere(request));
            return Ok(Some((header.size, Progress::ToRelay(partition))));
        }
        let config = &cx.settings.config;
        let permit =
            permit.take().or_else(|| LoginPermit::take(&cx.shared, config.limits.max_pending_authorization_requests));
        let busy = LimitExceeded::from(Limit::PendingLogins);
        let progress = match negotiated.and_then(|()| permit.ok_or(busy.into())) {
            Err(reason) => self.refuse_request(connection, request, reason),
            Ok(permit) if config.limits.connections_per_minute_per_ip.is_some() => {
                ask_address(cx, connection, None);
                self.wait(connection, Handshake::AskingRate { request, credentials, permit })
            }
            Ok(permit) => self.screen(cx, connection, request, credentials, permit),
        };
        Ok(Some((header.size, progress)))
    }

    fn wait(&mut self, connection: &Connection, next: Handshake) -> Progress {
        self.handshakes.insert(connection.id.slot(), next);
        Progress::Waiting
    }

    fn refuse_request(
        &mut self,
        connection: &Connection,
        request: ConnectRequest,
        reason: DisconnectReason,
    ) -> Progress {
        self.handshakes.insert(connection.id.slot(), Handshake::NotForHere(request));
        Progress::Refused(reason)
    }

    /// The address's shard has answered.
    pub fn handle_address_verdict(
        &mut self,
        cx: &mut Context,
        connection: &mut Connection,
        verdict: Result<(), LimitExceeded>,
    ) -> Progress {
        if let Err(exceeded) = verdict {
            return Progress::Refused(exceeded.into());
        }
        if let Some(Handshake::LoggedIn(login)) = self.handshakes.get(&connection.id.slot()) {
            connection.is_counted_at_address = true;
            return Progress::LoggedIn(login.key);
        }
        let Some(Handshake::AskingRate { request, credentials, permit }) =
            self.handshakes.remove(&connection.id.slot())
        else {
            unreachable!("only these two phases ask");
        };
        self.screen(cx, connection, request, credentials, permit)
    }

    /// Settles at once the logins that need no password hashed and no token checked.
    fn screen(
        &mut self,
        cx: &mut Context,
        connection: &Connection,
        request: ConnectRequest,
        credentials: Box<Credentials>,
        permit: LoginPermit,
    ) -> Progress {
        match cx.settings.rules.screen(&credentials) {
            Screening::Anonymous => {
                let identity = self.anonymous(credentials.policy);
                self.log_in(cx, connection, request, identity)
            }
            Screening::Denied(denial) => self.refuse_request(connection, request, denial.into()),
            Screening::Verify => {
                self.to_verify.push_back((connection.id, credentials));
                self.wait(connection, Handshake::Verifying { request, permit })
            }
        }
    }

    pub fn has_verifications(&self) -> bool {
        !self.to_verify.is_empty()
    }

    /// The next login for the host to have checked.
    #[inline]
    pub fn poll_verification(&mut self, cx: &Context, connections: &Connections) -> Option<Action> {
        loop {
            let (id, mut credentials) = self.to_verify.pop_front()?;
            if let Some(slot) = connections.locate(id) {
                credentials.origin = cx.settings.rules.has_login_service().then(|| origin(&connections[slot]));
                return Some(Action::Verify { id, credentials });
            }
        }
    }

    pub fn handle_verdict(
        &mut self,
        cx: &mut Context,
        connections: &mut Connections,
        slot: Slot,
        answer: Answer,
    ) -> Progress {
        let Some(Handshake::Verifying { request, permit }) = self.handshakes.remove(&slot) else {
            unreachable!("each step of a login is checked once");
        };
        match answer {
            Answer::Accept(identity, auth_data) => {
                self.log_in(cx, &connections[slot], ConnectRequest { auth_data, ..request }, identity)
            }
            Answer::Deny(denial) => self.refuse_request(&connections[slot], request, denial.into()),
            Answer::Challenge(challenge) => self.challenge(cx, connections, slot, request, permit, challenge),
        }
    }

    fn log_in(
        &mut self,
        cx: &mut Context,
        connection: &Connection,
        mut request: ConnectRequest,
        identity: Arc<Identity>,
    ) -> Progress {
        let listener = &connection.listener().config;
        if listener.username_as_client_id {
            let Some(name) = identity.user() else {
                return self.refuse_request(connection, request, DisconnectReason::UsernameRequired);
            };
            request.client_id = name.into();
        }
        // An assigned id is chosen to have its home here, so that the connection need not move.
        let assigned = request.client_id.is_empty();
        let key = loop {
            if assigned {
                request.client_id = format!("{}{:032x}", listener.assigned_id_prefix, cx.rng.random::<u128>()).into();
            }
            let key = cx.client_key(identity.realm().id, &request.client_id);
            let has_choice = cx.node.as_ref().is_some_and(|node| node.serves_any());
            if !assigned || (cx.home_of(key) == cx.mesh.me() && (!has_choice || cx.serves(key))) {
                break key;
            }
        };
        self.handshakes
            .insert(connection.id.slot(), Handshake::LoggedIn(Login { request, identity, key, forwarded: false }));
        if cx.settings.config.limits.max_connections_per_ip.is_none() {
            return Progress::LoggedIn(key);
        }
        ask_address(cx, connection, Some(key));
        Progress::Waiting
    }

    /// Sends a client that has logged in towards its session, or returns its login if that belongs here. `is_known`
    /// says whether this shard holds anything of the client's.
    pub fn settle(
        &mut self,
        cx: &mut Context,
        connections: &mut Connections,
        slot: Slot,
        is_known: bool,
    ) -> Option<Login> {
        let Some(Handshake::LoggedIn(login)) = self.handshakes.get_mut(&slot) else { unreachable!("it has logged in") };
        let next = match cx.home_of(login.key) {
            _ if login.forwarded => None,
            home if home != cx.mesh.me() => Some(home),
            // A will that waits for the client of a lost node has to be at its home.
            _ => self
                .placement
                .forward(cx, login.key, is_known || connections[slot].relayed_by().is_some())
                .inspect(|_| login.forwarded = true),
        };
        let Some(shard) = next else { return Some(login.clone()) };
        connections.send_away(slot, shard);
        None
    }

    /// The host has let go of the socket, and is to take it to that shard. `None` if it has closed meanwhile.
    pub fn hand_off(&mut self, connections: &mut Connections, slot: Slot) -> Option<(PeerId, Handoff)> {
        let (shard, connection) = connections.take_leaving(slot)?;
        let Some(Handshake::LoggedIn(login)) = self.handshakes.remove(&slot) else { unreachable!("it has logged in") };
        Some((shard, Handoff(Box::new((connection, login)))))
    }

    pub fn take_over(&mut self, connections: &mut Connections, handoff: Handoff) -> (Slot, Progress) {
        let (connection, login) = *handoff.0;
        let (slot, key) = (connections.insert(connection), login.key);
        connections.wake(Outlet::Socket(slot));
        self.handshakes.insert(slot, Handshake::LoggedIn(login));
        (slot, Progress::LoggedIn(key))
    }

    /// The connection has got its session.
    pub fn finish(&mut self, slot: Slot) {
        self.handshakes.remove(&slot);
    }

    /// Closes a connection that has no session, and gives back all that it has been counted for.
    pub fn refuse(
        &mut self,
        cx: &mut Context,
        connections: &mut Connections,
        history: &mut DisconnectHistory,
        slot: Slot,
        why: DisconnectReason,
    ) {
        let Some(handshake) = self.handshakes.remove(&slot) else { return };
        let (request, addr) = (handshake.request(), connections[slot].address());
        let client_id = request.map(|it| excerpt(&it.client_id)).filter(|id| !id.is_empty());
        let listener = Box::<str>::from(&*connections[slot].listener().name);
        if why.is_ordinary() {
            debug!(client_id, %addr, reason = why.to_string(), listener = &*listener, "left before it was connected");
        } else {
            let user = request.and_then(|it| it.username.as_deref()).map(excerpt);
            warn!(client_id, %addr, user, reason = why.to_string(), topic = why.topic(), listener = &*listener, "refused");
        }
        if let DisconnectReason::LimitExceeded(exceeded) = &why {
            cx.counters.limits_exceeded[exceeded.limit as usize] += 1;
        }
        connections.refuse(cx, slot, &why, !matches!(handshake, Handshake::Reading { answerable: false, .. }));
        if cx.observer.sees_packets() {
            connections[slot].observe_output(&mut cx.observer, (None, request.map(|it| &*it.client_id)));
        }
        let login = handshake.login();
        if let Some(client_id) = client_id.filter(|_| why.refusal().is_some()) {
            let identity = login.map(|login| login.identity.clone());
            history.remember(
                client_id,
                DisconnectRecord {
                    at: cx.now.wall,
                    address: addr,
                    listener: Some(listener),
                    reason: why,
                    identity,
                    refused: true,
                },
            );
        }
        if let Some(login) = login {
            release_address(cx, &mut connections[slot], login.key);
            self.placement.unforward(cx, login.key, login.forwarded.into());
        }
    }
}

#[inline(never)]
fn origin(connection: &Connection) -> Box<Origin> {
    let certificate = connection.layers().filter(|it| it.has_client_certificate()).map(|layers| Certificate {
        common_name: layers.certificate_name().map(Box::from),
        subject: layers.certificate_subject().map(Box::from),
    });
    Box::new(Origin { address: connection.address().ip(), listener: (*connection.listener().name).into(), certificate })
}

/// The name that is to log a client in, where its listener takes that from a certificate. An empty one is refused.
fn certificate_name(connection: &Connection) -> Option<Box<str>> {
    let listener = &connection.listener().config;
    let part = listener.certificate_name()?;
    let name = connection.layers().filter(|it| it.has_client_certificate()).map(|layers| match part {
        CertificateName::CommonName => layers.certificate_name(),
        CertificateName::Subject => layers.certificate_subject(),
    });
    name.or(listener.cert_login_only.then_some(None)).map(|name| name.unwrap_or_default().into())
}
