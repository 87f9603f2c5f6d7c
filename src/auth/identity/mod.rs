//! Who a client is, once its credentials have been checked.

mod credentials;
mod denial;
mod owner;

use std::fmt;
use std::sync::Arc;

use super::access::AllowLists;
use super::fingerprint::Fingerprint;
use super::users::User;
use crate::config::{Bridge, Webhook};
use crate::realm::{Realm, Realms};
pub(super) use credentials::ScramStage;
pub(crate) use credentials::{Certificate, Credentials, Enhanced, Origin};
pub(crate) use denial::Denial;
use owner::join_policy;
pub(super) use owner::{OwnerKind, split_policy};

/// With `MAX_LEVELS_IN_LISTS`, this bounds the memory and the time per message that a token can claim.
const MAX_FILTERS: usize = 256;
const MAX_LEVELS_IN_LISTS: usize = 2048;

/// Who a client is.
pub(crate) struct Identity {
    pub(super) realm: Arc<Realm>,
    /// `KIND:NAME`, or nothing for an anonymous client. Under a `[policy.NAME]`, `@POLICY/` goes before either.
    owner: Option<Box<str>>,
    pub(super) method: LoginMethod,
    /// The user's settings at login, which still bind it if it is removed.
    pub(super) account: Option<Arc<User>>,
    pub(super) token: Option<Box<Token>>,
}

/// How a client logged in, and with which version of the secret, so that a reload can tell whether that still holds.
#[derive(Clone, Copy)]
pub(super) enum LoginMethod {
    /// Anonymous, or read from disk.
    None,
    Password(Fingerprint),
    Certificate,
    BrokerToken(KeyVersion),
    /// The login service has let it in, when asked the question that has this key.
    Service(Fingerprint),
    /// A managed realm's key, or a token signed with it.
    RealmKey {
        key_changes: u64,
    },
}

/// Digests of the key that signed a token, and of what was asked of the token.
#[derive(Clone, Copy)]
pub(super) struct KeyVersion {
    pub key: u64,
    pub requirements: u64,
}

/// What a JWT or the login service adds to an identity.
pub(super) struct Token {
    pub expires_at: u64,
    pub names_realm: bool,
    pub lists: AllowLists,
    /// The `publish` claim as it came, for [`Identity::record`].
    pub publish: Option<Vec<String>>,
}

impl Token {
    pub const NEVER: u64 = u64::MAX;

    /// An error says what is wrong with the lists.
    pub fn new(
        expires_at: u64,
        names_realm: bool,
        publish: Option<Vec<String>>,
        subscribe: Option<&[String]>,
    ) -> Result<Box<Self>, &'static str> {
        let filters = || publish.iter().flatten().chain(subscribe.unwrap_or_default());
        if filters().count() > MAX_FILTERS || filters().flat_map(|it| it.split('/')).count() > MAX_LEVELS_IN_LISTS {
            return Err("lists more than 256 filters, or more than 2,048 levels in all");
        }
        let lists = AllowLists::new(publish.as_deref(), subscribe).map_err(|_| "lists an invalid or $share filter")?;
        Ok(Box::new(Self { expires_at, names_realm, lists, publish }))
    }
}

impl Identity {
    pub(crate) fn anonymous(realm: Arc<Realm>) -> Self {
        Self { realm, owner: None, method: LoginMethod::None, account: None, token: None }
    }

    pub(crate) fn of_bridge(bridge: &Bridge, realms: &Realms) -> Self {
        Self::internal(realms, bridge.realm.as_deref(), "bridge")
    }

    pub(crate) fn of_webhook(webhook: &Webhook, realms: &Realms) -> Self {
        Self::internal(realms, webhook.realm.as_deref(), "webhook")
    }

    /// For a part of the broker that has a session. It may do everything in its realm.
    fn internal(realms: &Realms, realm: Option<&str>, name: &str) -> Self {
        Self::named(realms.named(realm.unwrap_or(Realm::DEFAULT_NAME)), OwnerKind::Internal, name, LoginMethod::None)
    }

    /// The stored owner of what is published through the HTTP API, which no permissions bind.
    pub(crate) fn operator() -> String {
        [OwnerKind::Internal.prefix(), "http"].concat()
    }

    pub(crate) fn is_internal(&self) -> bool {
        matches!(self.kind_and_name(), Some((OwnerKind::Internal, _)))
    }

    /// For a session or a will read from disk. `owner` came from [`Self::stored_owner`] or [`Self::record`].
    pub(crate) fn restored(realm: Arc<Realm>, owner: Option<&str>) -> Self {
        let Some((owner, claim)) = owner.and_then(|record| record.split_once('\0')) else {
            return Self { owner: owner.map(Box::from), ..Self::anonymous(realm) };
        };
        let publish = serde_json::from_str::<Option<Vec<String>>>(claim).unwrap_or(Some(Vec::new()));
        let lists = AllowLists::new(publish.as_deref(), None).unwrap_or_else(|_| AllowLists::without_publish());
        // Whether the token or the user chose the realm is not recorded; the user's lists bind it either way.
        let token = Token { expires_at: 0, names_realm: true, lists, publish };
        Self { owner: Some(owner.into()), token: Some(Box::new(token)), ..Self::anonymous(realm) }
    }

    pub(super) fn named(realm: Arc<Realm>, kind: OwnerKind, name: &str, method: LoginMethod) -> Self {
        Self { owner: Some([kind.prefix(), name].concat().into()), method, ..Self::anonymous(realm) }
    }

    /// Whoever that is on a listener with this policy. A managed realm's key names the same client under any.
    pub(crate) fn under(self, policy: Option<&str>) -> Self {
        let policy = policy.filter(|_| !matches!(self.method, LoginMethod::RealmKey { .. }));
        Self { owner: join_policy(policy, self.owner), ..self }
    }

    /// The policy whose rules bind it. `None` is `[auth]`.
    pub(crate) fn policy(&self) -> Option<&str> {
        split_policy(self.owner.as_deref()?).0
    }

    pub(crate) fn is_by_service(&self) -> bool {
        matches!(self.method, LoginMethod::Service(_))
    }

    pub(crate) fn is_by_certificate(&self) -> bool {
        matches!(self.method, LoginMethod::Certificate)
    }

    pub(crate) fn realm(&self) -> &Arc<Realm> {
        &self.realm
    }

    /// The name to show, and what `%u` stands for.
    pub(crate) fn user(&self) -> Option<&str> {
        self.kind_and_name().filter(|&(kind, name)| kind != OwnerKind::Nameless && !name.is_empty()).map(|it| it.1)
    }

    /// Whether `owner` is the configured user whose entry the login service's client has been lent. Its sessions then
    /// outlast a move of its password to the service.
    pub(super) fn inherits_from(&self, owner: &str) -> bool {
        let Some((OwnerKind::Service, name)) = self.kind_and_name() else { return false };
        self.account.is_some() && OwnerKind::split(owner) == Some((OwnerKind::User, name))
    }

    /// Who owns a session that this client makes: opaque, and `None` for an anonymous client.
    pub(crate) fn owner(&self) -> Option<&str> {
        self.stored_owner().filter(|owner| !split_policy(owner).1.is_empty())
    }

    /// What to store with a session: the owner, or the policy of an anonymous client.
    pub(crate) fn stored_owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    /// What to store with a will: the owner, and a token's `publish` claim, without which a restored will
    /// could not be checked and would be refused. Only for [`Self::restored`], never for comparing.
    pub(crate) fn record(&self) -> Option<String> {
        let owner = self.stored_owner()?;
        Some(match &self.token {
            Some(token) => format!("{owner}\0{}", serde_json::json!(token.publish)),
            None => owner.to_owned(),
        })
    }

    /// When the client's token runs out.
    pub(crate) fn expires_at(&self) -> Option<u64> {
        let token = self.token.as_ref().filter(|_| !matches!(self.method, LoginMethod::None))?;
        (token.expires_at != Token::NEVER).then_some(token.expires_at)
    }

    /// The username that goes with its next token: the name of the managed realm whose key signed the last one.
    pub(crate) fn signing_realm(&self) -> Option<&str> {
        matches!(self.method, LoginMethod::RealmKey { .. }).then_some(&self.realm.name)
    }

    pub(super) fn kind_and_name(&self) -> Option<(OwnerKind, &str)> {
        OwnerKind::split(self.owner()?)
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").field("realm", &self.realm.name).field("owner", &self.owner).finish_non_exhaustive()
    }
}
