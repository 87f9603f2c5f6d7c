//! The text that names a session's owner: `KIND:NAME`, or `@POLICY/KIND:NAME`.

/// The namespaces of owners. Their prefixes are stored with sessions, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::auth) enum OwnerKind {
    /// A configured user, however it logged in.
    User,
    /// A certificate's name that is no configured user.
    Certificate,
    /// The subject of a token under `[auth.jwt]` that is no configured user.
    Token,
    /// A name that the login service has let in, with or without an entry that lends it lists.
    Service,
    /// A client with no username that the login service has let in. In place of a name it has a digest of its password
    /// and its certificate's subject, or nothing if it had neither.
    Nameless,
    /// Whoever has a managed realm's key.
    Manager,
    /// The subject of a token signed with a managed realm's key.
    Member,
    /// A username that is believed without proof, under `trust_usernames`.
    Claimed,
    /// A bridge, a webhook or the HTTP API. No client can log in as one.
    Internal,
}

/// Takes an owner apart: its policy, and what follows that.
pub(in crate::auth) fn split_policy(owner: &str) -> (Option<&str>, &str) {
    let qualified = owner.strip_prefix('@').and_then(|rest| rest.split_once('/'));
    qualified.map_or((None, owner), |(policy, rest)| (Some(policy), rest))
}

/// The reverse.
pub(super) fn join_policy(policy: Option<&str>, owner: Option<Box<str>>) -> Option<Box<str>> {
    let Some(policy) = policy else { return owner };
    Some(format!("@{policy}/{}", owner.unwrap_or_default()).into())
}

impl OwnerKind {
    pub(in crate::auth) fn prefix(self) -> &'static str {
        match self {
            Self::User => "user:",
            Self::Certificate => "certificate:",
            Self::Token => "token:",
            Self::Service => "service:",
            Self::Nameless => "nameless:",
            Self::Manager => "manager:",
            Self::Member => "member:",
            Self::Claimed => "claimed:",
            Self::Internal => "internal:",
        }
    }

    pub(in crate::auth) fn split(owner: &str) -> Option<(Self, &str)> {
        [
            Self::User,
            Self::Certificate,
            Self::Token,
            Self::Service,
            Self::Nameless,
            Self::Manager,
            Self::Member,
            Self::Claimed,
            Self::Internal,
        ]
        .into_iter()
        .find_map(|kind| Some((kind, split_policy(owner).1.strip_prefix(kind.prefix())?)))
    }
}
