//! `/api/realms`, and the realm that another route is asked about.

use std::sync::Arc;

use axum::body::Body;
use hyper::Uri;
use serde_json::json;

use super::access::Sender;
use super::api::Api;
use crate::admin::http::read_timeout;
use crate::admin::http::reply::{Answer, Refusal, ok};
use crate::admin::http::request::{Query, json_body};
use crate::realm::{Authority, Posted, Realm, RealmError, RealmRequest};
use crate::server::{Reply, StoreCommand};
use crate::store::StoreError;

impl Api {
    pub(super) fn realm_in(&self, query: &Query) -> Answer<Arc<Realm>> {
        self.realm_named(query.text("realm"))
    }

    /// The realm of a user in the settings counts even while it is empty.
    pub(super) fn realm_named(&self, name: Option<&str>) -> Answer<Arc<Realm>> {
        let (name, realms) = (name.unwrap_or(Realm::DEFAULT_NAME), &self.hub.realms);
        let found =
            realms.find(name).or_else(|| self.hub.settings().config.has_user_in(name).then(|| realms.named(name)));
        found.ok_or_else(|| {
            Refusal::not_found(format!("no realm {name:?} is in use; check the name, or connect one of its clients"))
        })
    }

    pub(super) fn realms(&self, uri: &Uri) -> Answer {
        let query = Query::of(uri, &["limit", "after"])?;
        let size = query.page_size()?;
        let mut page = self.hub.realms.list(query.text("after"), size + 1);
        let next = (page.len() > size).then(|| page[size - 1].0.name.clone());
        page.truncate(size);
        let realms = page.iter().map(|(realm, record)| {
            let expires_at = record.as_ref().and_then(|record| record.expires_at);
            json!({
                "realm": realm.name,
                "managed": record.is_some(),
                "ephemeral": expires_at.is_some(),
                "created_at": record.as_ref().map(|record| record.created_at),
                "expires_at": expires_at,
                "registrations": realm.registrations.get(),
                "retained_topics": realm.retained_topics.get(),
                "subscriptions": realm.subscriptions.get(),
                "queued": realm.queued.get(),
            })
        });
        ok(json!({ "realms": realms.collect::<Vec<_>>(), "next": next }))
    }

    pub(super) async fn post_realm(&self, Sender { authority, address }: Sender, body: Body) -> Answer {
        let time_limit = read_timeout(&self.hub.settings().config);
        let request: RealmRequest = json_body(body, time_limit, r#"{"realm": "demo", "ttl": "2h"}"#).await?;
        let (settings, now) = (self.hub.settings(), self.hub.now());
        let admit = || match address.zip(settings.config.limits.realms_per_hour_per_ip) {
            Some((address, limit)) => self.creations.admit(address, limit, now.steady),
            None => Ok(()),
        };
        let is_reserved = settings.rules.reserves(&request.realm);
        let posted = self.hub.realms.post(&authority, &request, is_reserved, now.wall, admit).inspect_err(|error| {
            if matches!(error, RealmError::TooOften(_)) {
                tracing::warn!(addr = address.map(tracing::field::display), reason = %error, "refused to make a realm");
            }
        })?;
        if posted.key_replaced {
            self.hub.recheck_logins();
        }
        self.save(&posted).await?;

        let Posted { realm, record, created, key_made_up, key_replaced } = posted;
        match created {
            true => tracing::info!(realm = &*realm.name, addr = address.map(tracing::field::display), "made a realm"),
            false => tracing::info!(
                realm = &*realm.name,
                addr = address.map(tracing::field::display),
                key_replaced,
                "renewed a realm"
            ),
        }
        let mut reply = json!({
            "realm": realm.name,
            "created": created,
            "ephemeral": record.expires_at.is_some(),
            "expires_at": record.expires_at,
        });
        if key_made_up {
            reply["manager_key"] = record.manager_key.expose().into();
        }
        ok(reply)
    }

    /// A new realm that cannot be saved is taken back, since its maker would never learn its key.
    async fn save(&self, posted: &Posted) -> Answer<()> {
        let (realm, record) = (posted.realm.clone(), posted.record.clone());
        let saved = self.commit(|reply| StoreCommand::SaveRealm(realm, record, reply)).await;
        if saved.is_err()
            && posted.created
            && !posted.realm.is_ended()
            && let Ok(realm) = self.hub.realms.delete(&Authority::Admin, &posted.realm.name)
        {
            self.hub.end_realm(&realm);
        }
        saved
    }

    pub(super) async fn delete_realm(&self, Sender { authority, address }: Sender, name: &str) -> Answer {
        let realm = self.hub.realms.delete(&authority, name)?;
        self.hub.end_realm(&realm);
        tracing::info!(realm = name, addr = address.map(tracing::field::display), "deleted a realm");
        self.commit(StoreCommand::Commit).await?;
        ok(json!({ "realm": name, "deleted": true }))
    }

    pub(super) async fn commit(
        &self,
        change: impl FnOnce(Reply<Result<(), StoreError>>) -> StoreCommand,
    ) -> Answer<()> {
        let outcome = self.peers.ask_store(change).await?.unwrap_or(Ok(()));
        outcome.map_err(|error| Refusal::unavailable(format!("the store could not record it: {error}")))
    }
}
