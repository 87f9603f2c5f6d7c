//! Tenants, their quotas, and the directory that finds them by name.

mod directory;
mod key;
mod management;
mod quota;
mod tenant;

pub(crate) use directory::{Posted, RealmRecord, Realms};
pub(crate) use key::ClusterKey;
pub(crate) use management::{Authority, RealmError, RealmRequest, check_realm_name};
pub(crate) use quota::{Permit, Queued, QueuedElsewhere, Registration, Reservation, Subscriptions, TopicRegistration};
#[cfg(test)]
pub(crate) use tenant::Usage;
pub(crate) use tenant::{Realm, RealmId};
