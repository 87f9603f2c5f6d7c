//! A realm's quotas. Each use of one is a permit, which gives its share back when it is dropped.

use std::marker::PhantomData;
use std::sync::Arc;

use super::tenant::{Realm, Usage};

/// One session or one retained topic, counted against `max_registrations_per_realm`.
pub(crate) struct Registration(Arc<Realm>);

impl Registration {
    /// `None` when the realm is at `limit`.
    pub(crate) fn take(realm: &Arc<Realm>, limit: Option<u64>) -> Option<Self> {
        realm.registrations.0.try_add(1, limit).then(|| Self(realm.clone()))
    }

    /// For something that exists already, and so cannot be refused.
    pub(crate) fn force(realm: &Arc<Realm>) -> Self {
        realm.registrations.0.add(1);
        Self(realm.clone())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.registrations.0.sub(1);
    }
}

/// The registration of a retained topic.
pub(crate) struct TopicRegistration(Registration);

impl TopicRegistration {
    /// `None` when the realm is at `limit`.
    pub(crate) fn take(realm: &Arc<Realm>, limit: Option<u64>) -> Option<Self> {
        Registration::take(realm, limit).map(Self).inspect(|_| realm.retained_topics.0.add(1))
    }
}

impl Drop for TopicRegistration {
    fn drop(&mut self) {
        let Self(Registration(realm)) = self;
        realm.retained_topics.0.sub(1);
    }
}

/// A quota of which one holder has a share that grows and shrinks.
pub(crate) trait Quota {
    fn usage(realm: &Realm) -> &Usage;
}

/// `max_subscriptions_per_realm`.
pub(crate) struct Subscriptions;

impl Quota for Subscriptions {
    fn usage(realm: &Realm) -> &Usage {
        &realm.subscriptions
    }
}

/// `max_queued_per_realm`: the messages that wait for clients which are offline.
pub(crate) struct Queued;

impl Quota for Queued {
    fn usage(realm: &Realm) -> &Usage {
        &realm.queued
    }
}

/// The same on the other nodes of a cluster.
pub(crate) struct QueuedElsewhere;

impl Quota for QueuedElsewhere {
    fn usage(realm: &Realm) -> &Usage {
        &realm.queued_elsewhere
    }
}

/// One holder's share of a quota.
pub(crate) struct Permit<Q: Quota> {
    realm: Arc<Realm>,
    amount: u64,
    quota: PhantomData<Q>,
}

impl<Q: Quota> Permit<Q> {
    /// It takes `amount` whatever the limit is.
    pub(crate) fn new(realm: &Arc<Realm>, amount: u64) -> Self {
        let mut permit = Self { realm: realm.clone(), amount: 0, quota: PhantomData };
        permit.set(amount);
        permit
    }

    pub(crate) fn amount(&self) -> u64 {
        self.amount
    }

    /// Takes one more, unless the realm is at `limit`.
    #[must_use]
    pub(crate) fn try_grow(&mut self, limit: Option<u64>) -> bool {
        let granted = Q::usage(&self.realm).0.try_add(1, limit);
        self.amount += u64::from(granted);
        granted
    }

    #[inline]
    pub(crate) fn set(&mut self, amount: u64) {
        let (count, before) = (&Q::usage(&self.realm).0, std::mem::replace(&mut self.amount, amount));
        if amount > before {
            count.add(amount - before);
        } else if amount < before {
            count.sub(before - amount);
        }
    }
}

impl<Q: Quota> Drop for Permit<Q> {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// Room in a realm's offline queues for a message that is still on its way to them.
pub(crate) struct Reservation(Arc<Realm>);

impl Reservation {
    /// `None` when the messages that are queued or on their way leave no room.
    pub(crate) fn take(realm: &Arc<Realm>, limit: u64) -> Option<Self> {
        realm.in_transit.0.add(1);
        let reservation = Self(realm.clone());
        // In this order: a message joins `queued` before it leaves `in_transit`, so it is never missed.
        let in_transit = realm.in_transit.get();
        (in_transit + realm.queued_anywhere() <= limit).then_some(reservation)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.in_transit.0.sub(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::realm::RealmId;

    #[test]
    fn permits_share_a_limit_and_give_back_what_they_hold_when_dropped() {
        let realm = Realm::new(RealmId(1), "north");
        let (mut first, mut second) =
            (Permit::<Subscriptions>::new(&realm, 2), Permit::<Subscriptions>::new(&realm, 0));

        assert_eq!([second.try_grow(Some(3)), first.try_grow(Some(3))], [true, false]);
        drop(first);

        assert_eq!((realm.subscriptions.get(), second.amount()), (1, 1));
    }
}
