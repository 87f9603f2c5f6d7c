//! One generation of the settings and files that say who may do what: a [`Policy`] for each group of listeners.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::access::{AllowLists, Permissions};
use super::answer::Answer;
use super::bearer::TokenError;
use super::identity::{Credentials, Denial, Identity, LoginMethod, OwnerKind, split_policy};
use super::jwt::{FailedFetch, JwtKey};
use super::login::{Fit, QuickCheck, Screening};
use super::policy::Policy;
use crate::config::{Config, ConfigError, Listener};
use crate::realm::{Authority, Realm, Realms};

/// Immutable: a reload makes new ones.
pub(crate) struct Rules {
    /// `[auth]`.
    general: Policy,
    named: BTreeMap<Box<str>, Policy>,
    /// Whether any of them has `check_retain_source`.
    pub(crate) checks_retain_source: bool,
}

impl Rules {
    /// Reads the password, ACL and key files. `previous` is what a reload replaces.
    pub(crate) fn load(config: &Config, previous: Option<&Self>) -> Result<Self, ConfigError> {
        let load = |name, auth| Policy::load(config, name, auth, previous.and_then(|previous| previous.policy(name)));
        let general = load(None, &config.auth)?;
        let named = config.policy.iter().map(|(name, auth)| Ok((name.as_str().into(), load(Some(name), auth)?)));
        let checks_retain_source = config.policies().any(|(_, auth)| auth.check_retain_source);
        Ok(Self { general, named: named.collect::<Result<_, ConfigError>>()?, checks_retain_source })
    }

    /// `None` if a reload has removed it.
    pub(super) fn policy(&self, name: Option<&str>) -> Option<&Policy> {
        name.map_or(Some(&self.general), |name| self.named.get(name))
    }

    /// What a shard can tell by itself.
    pub(crate) fn screen(&self, credentials: &Credentials) -> Screening {
        let policy = self.policy(credentials.policy.as_deref());
        policy.map_or(Screening::Denied(Denial::UnknownUser), |policy| policy.screen(credentials))
    }

    pub(super) fn check_quickly(&self, credentials: &Credentials, realms: &Realms, now: u64) -> QuickCheck {
        match self.policy(credentials.policy.as_deref()) {
            Some(policy) => policy.check_quickly(credentials, realms, now),
            None => QuickCheck::Decided(Answer::Deny(Denial::UnknownUser)),
        }
    }

    /// Everything that the [`Verifier`](super::Verifier) would do, on this thread, with no other server in reach.
    #[cfg(test)]
    pub(crate) fn verify(&self, credentials: &Credentials, realms: &Realms, now: u64) -> Answer {
        match self.check_quickly(credentials, realms, now) {
            QuickCheck::Decided(answer) => answer,
            QuickCheck::Hash(check) => check.run(credentials, realms).into(),
            QuickCheck::Ask(_) | QuickCheck::Fetch(_) => Answer::Deny(Denial::Unavailable("out of reach")),
        }
    }

    fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.named.values().chain([&self.general])
    }

    pub(super) fn token_keys(&self) -> impl Iterator<Item = &JwtKey> {
        self.policies().filter_map(|policy| policy.jwt.as_ref())
    }

    /// Has every `jwks_url` fetched again, without waiting for that.
    pub(crate) fn fetch_keys(&self) {
        self.token_keys().for_each(JwtKey::fetch_now);
    }

    /// For rules that are only rehearsed: gives them the keys that each `jwks_url` has now. Where that fails they keep
    /// the keys that they had, as they would in force.
    pub(crate) async fn freeze_keys(&mut self) -> Vec<FailedFetch> {
        let policies = self.named.values_mut().chain([&mut self.general]);
        let fetches = Vec::from_iter(policies.filter_map(|policy| policy.jwt.as_mut()?.freeze()));
        let mut failures = Vec::new();
        for fetch in fetches {
            failures.extend(fetch.await.err());
        }
        failures
    }

    pub(crate) fn has_login_service(&self) -> bool {
        self.policies().any(|policy| policy.service.is_some())
    }

    /// Has the login services asked again about this client id, and about these logins, which may have given another.
    pub(crate) fn forget_verdicts(&self, client_id: &str, identities: &[&Identity]) {
        for service in self.policies().filter_map(|policy| policy.service.as_ref()) {
            service.forget_client(client_id);
            for identity in identities {
                if let LoginMethod::Service(key) = identity.method {
                    service.forget(key..=key);
                }
            }
        }
    }

    /// `None` allows everything. A client whose policy is gone is like a restored one whose user is.
    pub(crate) fn permissions(&self, identity: &Identity, client_id: &str) -> Option<Arc<Permissions>> {
        match self.policy(identity.policy()) {
            Some(policy) => policy.permissions(identity, client_id),
            None => Permissions::new([&AllowLists::without_publish()], None, None, None).map(Arc::new),
        }
    }

    /// Whether `check_retain_source` withholds what this stored owner has retained on `topic`. Its own policy decides,
    /// or `[auth]` if that is gone.
    pub(crate) fn withholds(&self, owner: Option<&str>, client_id: &str, topic: &str) -> bool {
        let owner = owner.unwrap_or_default();
        let policy = self.policy(split_policy(owner).0).unwrap_or(&self.general);
        policy.checks_retain_source && !policy.may_still_publish(owner, client_id, topic)
    }

    /// Whether the login that gave `identity` would give the same under these rules. Expiry is the caller's timer.
    pub(crate) fn still_allows(&self, identity: &Identity) -> bool {
        self.policy(identity.policy()).is_some_and(|policy| policy.still_allows(identity))
    }

    /// Whether anyone can still log in as a session's `owner`.
    pub(crate) fn is_user(&self, owner: &str) -> bool {
        let known = self.policy(split_policy(owner).0).zip(OwnerKind::split(owner));
        known.is_some_and(|(policy, (kind, name))| policy.has_owner(kind, name))
    }

    /// Whether `identity` is `owner`. The same name under two policies is not, unless they share a namespace.
    pub(crate) fn is_owner(&self, identity: &Identity, owner: &str) -> bool {
        let Some(own) = identity.owner() else { return false };
        let namespace = |owner| self.policy(split_policy(owner).0).and_then(|policy| policy.namespace.as_deref());
        let ((own_policy, own_name), (policy, name)) = (split_policy(own), split_policy(owner));
        (own_name == name || identity.inherits_from(name))
            && (own_policy == policy || namespace(own).is_some_and(|it| Some(it) == namespace(owner)))
    }

    /// Whether a session of `holder` belongs to a user who can still log in, and `applicant` is not that user.
    pub(crate) fn keeps_from(&self, holder: &Identity, applicant: &Identity) -> bool {
        holder.owner().is_some_and(|owner| !self.is_owner(applicant, owner) && self.is_user(owner))
    }

    /// How well a listener suits a client that another broker knew by this name.
    pub(crate) fn fit(&self, listener: &Listener, username: Option<&str>) -> Fit {
        let policy = self.policy(listener.policy.as_deref()).unwrap_or(&self.general);
        policy.fit(username, listener.certificate_name().is_some())
    }

    /// Who a client that another broker knew by this name will be when it logs in here, through this listener.
    pub(crate) fn imported_identity(&self, listener: &Listener, username: Option<&str>, realms: &Realms) -> Identity {
        let (name, by_certificate) = (listener.policy.as_deref(), listener.certificate_name().is_some());
        let policy = self.policy(name).unwrap_or(&self.general);
        policy.imported_identity(username, by_certificate, realms).under(name)
    }

    /// What the value of an `Authorization` header entitles its sender to.
    pub(crate) fn authority(&self, authorization: Option<&[u8]>) -> Result<Authority, TokenError> {
        self.general.tokens.authority(authorization)
    }

    /// Whether the settings have a use for this name, so that no managed realm may take it.
    pub(crate) fn reserves(&self, name: &str) -> bool {
        name == Realm::DEFAULT_NAME || self.policies().any(|policy| policy.reserves(name))
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rules").field("policies", &self.named.keys()).finish_non_exhaustive()
    }
}
