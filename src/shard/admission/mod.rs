//! Who gets in, and on which shard.
//!
//! The steps, each skipped where it does not apply: read CONNECT, ask for the address's rate, check the login with
//! any challenges, ask for the address's count, move to the home shard, perhaps move on from there, and pass the last
//! checks.

mod addresses;
mod challenge;
mod handshake;
mod node;
mod placement;
mod renewal;
mod rules;
mod steps;
mod takeovers;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use addresses::Addresses;
use handshake::{ConnectRequest, Handshake};
use placement::Placement;
use renewal::Renewal;

use super::context::{ConnectionId, Context, Slot};
use crate::auth::{Credentials, Identity};

pub(crate) use addresses::{address_group, count_address, release_address};
pub(crate) use handshake::{Handoff, Login};
pub(crate) use rules::{Applicant, check_listener, check_login};
pub(crate) use steps::Progress;
pub(crate) use takeovers::Takeovers;

pub(crate) struct Admission {
    /// One for each connection that is open and has no session yet.
    handshakes: BTreeMap<Slot, Handshake>,
    /// One for each connected client that is logging in again.
    renewals: BTreeMap<Slot, Renewal>,
    /// The logins that the host is to have checked.
    to_verify: VecDeque<(ConnectionId, Box<Credentials>)>,
    /// Shared by the shard's anonymous clients.
    anonymous: Arc<Identity>,
    /// The same for each named policy that has had one.
    anonymous_under: BTreeMap<Box<str>, Arc<Identity>>,
    addresses: Addresses,
    placement: Placement,
}

impl Admission {
    pub fn new(cx: &Context) -> Self {
        let hasher = &cx.mesh.topology().hasher;
        Self {
            handshakes: BTreeMap::new(),
            renewals: BTreeMap::new(),
            to_verify: VecDeque::new(),
            anonymous: Arc::new(Identity::anonymous(cx.shared.default_realm.clone())),
            anonymous_under: BTreeMap::new(),
            addresses: Addresses::new(hasher),
            placement: Placement::new(hasher),
        }
    }

    fn anonymous(&mut self, policy: Option<Box<str>>) -> Arc<Identity> {
        let Some(policy) = policy else { return self.anonymous.clone() };
        let make = |policy: &str| Arc::new(Identity::anonymous(self.anonymous.realm().clone()).under(Some(policy)));
        self.anonymous_under.entry(policy).or_insert_with_key(|policy| make(policy)).clone()
    }

    /// For a connection without a session: its CONNECT if that has come, and who it is if it has logged in.
    pub fn applicant(&self, slot: Slot) -> Option<(Option<&ConnectRequest>, Option<&Identity>)> {
        let handshake = self.handshakes.get(&slot)?;
        Some((handshake.request(), handshake.login().map(|login| &*login.identity)))
    }

    pub fn addresses(&mut self) -> &mut Addresses {
        &mut self.addresses
    }

    pub fn placement(&mut self) -> &mut Placement {
        &mut self.placement
    }

    /// The smoothed scheduling delay.
    pub fn delay(&self) -> Duration {
        self.placement.delay()
    }

    /// The forwarding entries and counted addresses that it holds.
    #[cfg(test)]
    pub fn held(&self) -> usize {
        self.placement.forwards() + self.addresses.counted()
    }

    #[cfg(test)]
    pub fn check_invariants(&self, connections: &super::connection::Connections) {
        let slots = connections.iter().filter(|it| !it.is_closed() && it.session().is_none()).map(|it| it.id.slot());
        assert!(slots.eq(self.handshakes.keys().copied()), "connections without a session, and their handshakes");
        let is_connected = |&slot| connections.get(slot).is_some_and(|it| it.session().is_some());
        assert!(self.renewals.keys().all(is_connected), "a re-authentication has outlived its connection");
    }
}
