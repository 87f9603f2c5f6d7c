//! Tenants, their quotas, and the directory that finds them by name.

mod directory;
mod key;
mod management;
mod quota;
mod tenant;

pub(crate) use directory::{Posted, RealmRecord, Realms};
pub(crate) use key::ClusterKey;
pub(crate) use management::{Authority, RealmError, RealmRequest, check_realm_name};
#[cfg(test)]
pub(crate) use quota::Usage;
pub(crate) use quota::{Permit, Queued, QueuedElsewhere, Registration, Reservation, Subscriptions, TopicRegistration};
pub(crate) use tenant::{Realm, RealmId};
