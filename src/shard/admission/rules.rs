//! The last checks on a client that has logged in and reached its shard.

use std::sync::Arc;

use super::Admission;
use crate::auth::Identity;
use crate::limit::{Limit, LimitExceeded};
use crate::realm::Registration;
use crate::shard::connection::Connection;
use crate::shard::context::{Context, DisconnectReason, Settings};
use crate::shard::session::Session;

/// Whoever asks for a session, with or without a socket.
pub(crate) struct Applicant<'a> {
    pub identity: Arc<Identity>,
    pub client_id: &'a str,
    pub clean_start: bool,
    /// The Session Expiry Interval that it is to get.
    pub expiry: u32,
}

impl Admission {
    /// Returns the registration for a new session, or `None` if the `existing` one is to be resumed.
    pub fn check(
        &self,
        cx: &Context,
        applicant: &Applicant<'_>,
        connection: Option<&Connection>,
        existing: Option<&Session>,
        connected: u64,
    ) -> Result<Option<Registration>, DisconnectReason> {
        let (settings, identity) = (&cx.settings, &applicant.identity);
        if cx.stopping {
            return Err(DisconnectReason::Shutdown);
        }
        // The settings may have been reloaded since it was accepted.
        check_login(settings, identity, connection)?;
        let owner =
            existing.and_then(|session| session.identity().owner()).filter(|it| !settings.rules.is_owner(identity, it));
        if existing.is_some_and(|session| settings.rules.keeps_from(session.identity(), identity)) {
            return Err(DisconnectReason::NotOwner);
        }
        let resumable = owner.is_none()
            && !applicant.clean_start
            && existing.is_some_and(|session| session.expiry > 0 && session.ends_at() > cx.now.steady);
        let takes_over = existing.is_some_and(|session| session.outlet().is_some());
        let most_registrations =
            settings.limits_of(identity.realm()).max_registrations_per_realm.filter(|_| existing.is_none());
        let limit = if settings.config.overload.admission_delay_ms.is_some_and(|limit| self.delay() > limit) {
            Limit::AdmissionDelay
        } else if !takes_over && settings.config.limits.max_connections_per_shard.is_some_and(|most| connected >= most)
        {
            Limit::ConnectionsPerShard
        } else if resumable {
            return Ok(None);
        } else if cx.store_is_full && applicant.expiry > 0 {
            Limit::StoreSize
        } else if let Some(registration) = Registration::take(identity.realm(), most_registrations) {
            if cx.shared.sessions.try_add(1, settings.config.limits.max_sessions.filter(|_| existing.is_none())) {
                return Ok(Some(registration));
            }
            Limit::Sessions
        } else {
            Limit::RegistrationsPerRealm
        };
        Err(LimitExceeded::from(limit).into())
    }
}

/// Whether these settings would still let a client in.
pub(crate) fn check_login(
    settings: &Settings,
    identity: &Identity,
    connection: Option<&Connection>,
) -> Result<(), DisconnectReason> {
    if let Some(connection) = connection {
        check_listener(settings, Some(identity), connection)?;
    }
    if settings.rules.still_allows(identity) { Ok(()) } else { Err(DisconnectReason::LoginWithdrawn) }
}

pub(crate) fn check_listener(
    settings: &Settings,
    identity: Option<&Identity>,
    connection: &Connection,
) -> Result<(), DisconnectReason> {
    let (earlier, version) = (connection.listener(), connection.negotiated.version);
    let listener = settings.listeners.get(earlier.id);
    let Some(listener) = listener.filter(|it| it.continues(earlier) && it.config.protocols.contains(&version)) else {
        return Err(DisconnectReason::ListenerChanged);
    };
    if identity.is_some_and(Identity::is_by_certificate)
        && listener.config.certificate_name() != earlier.config.certificate_name()
    {
        Err(DisconnectReason::LoginWithdrawn)
    } else if connection.layers().zip(listener.tls.as_ref()).is_some_and(|(layers, tls)| layers.is_revoked_by(tls)) {
        Err(DisconnectReason::Revoked)
    } else {
        Ok(())
    }
}
