//! Who may use a route. A handler says so by taking one of these extractors.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use serde::{Deserialize, Serialize};

use super::api::Api;
use crate::admin::http::Caller;
use crate::admin::http::reply::{Answer, Refusal};
use crate::admin::http::request::{READ_ONLY, check_origin};
use crate::auth::TokenError;
use crate::config::ManagementToken;
use crate::realm::Authority;
use crate::server::logging::safe_json;

/// A node that passes a manager's request on says in this header whose it is. Nobody else is believed.
pub(super) const SENDER: &str = "rusquitto-sender";

/// The API, for a sender who has shown `admin_token` or came through the local socket.
pub(super) struct Admin(pub Arc<Api>);

/// The same, but a management token will do too.
pub(super) struct Manager(pub Arc<Api>, pub Sender);

/// The API, for whoever may at least read. The flag says whether it is an [`Admin`] too.
pub(super) struct Reader(pub Arc<Api>, pub bool);

/// Refuses a request from another site's page. The routes of the first release do without, since a proxy may serve
/// them to other origins on purpose.
pub(super) struct OwnOrigin;

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Reader,
    Manager,
    Admin,
}

#[derive(Clone)]
pub(super) struct Sender {
    pub authority: Authority,
    /// As far behind proxies as `limits.trust_proxy` allows. `None` on the local socket.
    pub address: Option<IpAddr>,
}

/// A [`Sender`] without its secret.
#[derive(Serialize, Deserialize)]
struct ForwardedSender {
    address: Option<IpAddr>,
    /// `None` for an admin.
    manager: Option<(String, bool, Option<Duration>)>,
}

impl Sender {
    pub(super) fn to_header(&self) -> HeaderValue {
        let manager = match self.authority.clone() {
            Authority::Admin => None,
            Authority::Manager(ManagementToken { token: _, realm_prefix, ephemeral_only, max_ttl }) => {
                Some((realm_prefix, ephemeral_only, max_ttl))
            }
        };
        let json = safe_json(&ForwardedSender { address: self.address, manager });
        HeaderValue::from_bytes(json.as_bytes()).expect("it has no control character")
    }

    fn from_header(header: &HeaderValue) -> Answer<Self> {
        let ForwardedSender { address, manager } =
            serde_json::from_slice(header.as_bytes()).map_err(Refusal::unavailable)?;
        let authority = manager.map_or(Authority::Admin, |(realm_prefix, ephemeral_only, max_ttl)| {
            Authority::Manager(ManagementToken { token: Default::default(), realm_prefix, ephemeral_only, max_ttl })
        });
        Ok(Self { authority, address })
    }
}

impl FromRequestParts<Arc<Api>> for Admin {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, api: &Arc<Api>) -> Answer<Self> {
        api.identify(head, Need::Admin).map(|_| Self(api.clone()))
    }
}

impl FromRequestParts<Arc<Api>> for Manager {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, api: &Arc<Api>) -> Answer<Self> {
        let sender = api.identify(head, Need::Manager)?.ok_or(TokenError::ReadOnly)?;
        Ok(Self(api.clone(), sender))
    }
}

impl FromRequestParts<Arc<Api>> for Reader {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, api: &Arc<Api>) -> Answer<Self> {
        api.identify(head, Need::Reader).map(|sender| Self(api.clone(), sender.is_some()))
    }
}

impl FromRequestParts<Arc<Api>> for OwnOrigin {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, _: &Arc<Api>) -> Answer<Self> {
        check_origin(&head.headers).map(|()| Self)
    }
}

impl Api {
    /// `None` for a sender who can only read, if that is all that is needed.
    fn identify(&self, head: &Parts, need: Need) -> Answer<Option<Sender>> {
        let caller: &Arc<Caller> = head.extensions.get().expect("a connection adds its caller to each request");
        if let Some(header) = head.headers.get(SENDER).filter(|_| caller.is_node) {
            return Sender::from_header(header).map(Some);
        }
        let address = caller.address.map(|peer| self.client_address(peer.ip(), &head.headers));
        let authority = match address {
            Some(address) => self.check_token(&head.headers, address, need)?,
            None => Some(Authority::Admin),
        };
        caller.set_admin(matches!(authority, Some(Authority::Admin)));
        match authority.filter(|_| !head.headers.contains_key(READ_ONLY)) {
            None if need != Need::Reader => Err(TokenError::ReadOnly.into()),
            authority => Ok(authority.map(|authority| Sender { authority, address })),
        }
    }

    fn client_address(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let hops = headers.get_all("x-forwarded-for").iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let hops = hops.collect::<Vec<_>>().join(",");
        self.hub.settings().config.limits.trust_proxy.client_address(peer, Some(&hops))
    }

    fn check_token(&self, headers: &HeaderMap, address: IpAddr, need: Need) -> Answer<Option<Authority>> {
        let settings = self.hub.settings();
        let error = match settings.rules.authority(headers.get(header::AUTHORIZATION).map(|value| value.as_bytes())) {
            Ok(Authority::Manager(_)) if need != Need::Manager => TokenError::NeedsAdmin,
            Ok(authority) => return Ok(Some(authority)),
            Err(TokenError::ReadOnly) if need == Need::Reader => return Ok(None),
            Err(error) => error,
        };
        if error != TokenError::NoToken {
            tracing::warn!(addr = %address, reason = %error, "refused an HTTP request");
        }
        let http = &settings.config.http;
        let is_open = http.admin_token.is_some() || (need == Need::Reader && http.read_token.is_some());
        if need != Need::Manager && !is_open {
            return Err(Refusal::from(error).with_message(
                "this route is closed, because http.admin_token is not set; \
                 set it, or use `rusquitto ctl` on the broker's machine",
            ));
        }
        Err(error.into())
    }
}
