//! The bridges and webhooks whose sessions have their home on one shard.

use std::sync::Arc;

use super::calls::{Call, Calls, LinkEvent, LinkId};
use super::mqtt::Bridge;
use super::plan::Plan;
use super::report::BridgeFacts;
use super::session::Session;
use super::webhook::Webhook;
use crate::shard::Shard;
use crate::time::{Millis, NEVER};

/// In a pass, [`Self::receive`] comes before the shard's work and [`Self::send`] after it. Timeouts rely on the tick.
#[derive(Default)]
pub(crate) struct Bridges {
    bridges: Vec<Bridge>,
    webhooks: Vec<Webhook>,
    calls: Calls,
    has_started: bool,
    /// All of them, wherever their homes are.
    plans: Arc<[Plan]>,
}

impl Bridges {
    /// Whether a pass can leave them out.
    #[inline]
    pub fn is_unused(&self) -> bool {
        self.is_empty() && self.calls.is_empty()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bridges.is_empty() && self.webhooks.is_empty()
    }

    /// Adds, changes and removes them. One whose settings are the same is not disturbed.
    pub fn configure(&mut self, shard: &mut Shard, plans: &Arc<[Plan]>) {
        self.plans = plans.clone();
        let (mut bridges, mut webhooks) = (std::mem::take(&mut self.bridges), std::mem::take(&mut self.webhooks));
        let mut new = Vec::new();
        for each in plans.iter().filter(|plan| plan.session().is_at_home(shard)).collect::<Vec<_>>() {
            match each {
                Plan::Bridge(plan) => match bridges.iter().position(|it| it.session().is_same(&plan.session)) {
                    Some(at) => self.bridges.push_mut(bridges.remove(at)).change(shard, &mut self.calls, plan),
                    None => new.push(each),
                },
                Plan::Webhook(plan) => match webhooks.iter().position(|it| it.session().is_same(&plan.session)) {
                    Some(at) => self.webhooks.push_mut(webhooks.remove(at)).change(shard, &mut self.calls, plan),
                    None => new.push(each),
                },
            }
        }
        // In a cluster, one whose partition has moved goes on elsewhere.
        for mut bridge in bridges {
            if bridge.session().is_at_home(shard) {
                bridge.remove(shard, &mut self.calls)
            } else {
                bridge.hang_up(shard, &mut self.calls)
            }
        }
        for mut webhook in webhooks {
            if webhook.session().is_at_home(shard) {
                webhook.remove(shard, &mut self.calls)
            } else {
                webhook.hang_up(shard, &mut self.calls)
            }
        }
        for plan in new {
            match plan {
                Plan::Bridge(plan) => self.bridges.push(Bridge::new(shard, plan)),
                Plan::Webhook(plan) => self.webhooks.push(Webhook::new(shard, &mut self.calls, plan)),
            }
        }
        if !std::mem::replace(&mut self.has_started, true) {
            retire_others(shard, plans);
        }
    }

    /// In a cluster: partitions have come to this node, or gone.
    pub fn follow_partitions(&mut self, shard: &mut Shard) {
        if std::mem::take(&mut self.has_started) {
            self.configure(shard, &self.plans.clone());
        }
    }

    /// An event of a link that has been closed is ignored.
    pub fn handle(&mut self, shard: &mut Shard, link: LinkId, event: LinkEvent) {
        if let Some(bridge) = self.bridges.iter_mut().find(|it| it.has_link(link)) {
            bridge.handle(shard, &mut self.calls, link, event);
        } else if let Some(webhook) = self.webhooks.iter_mut().find(|it| it.has_link(link)) {
            webhook.handle(shard, event);
        }
    }

    /// Publishes the incoming messages that had to wait.
    pub fn receive(&mut self, shard: &mut Shard) {
        for bridge in &mut self.bridges {
            bridge.receive(shard);
        }
    }

    pub fn send(&mut self, shard: &mut Shard) {
        for bridge in &mut self.bridges {
            bridge.send(shard, &mut self.calls);
        }
        for webhook in &mut self.webhooks {
            webhook.send(shard, &mut self.calls);
        }
    }

    pub fn poll_call(&mut self) -> Option<(LinkId, Call)> {
        self.calls.pop()
    }

    pub fn next_pass(&self) -> Millis {
        self.bridges.iter().map(Bridge::next_pass).min().unwrap_or(NEVER)
    }

    /// Whether no message waits for its answer.
    pub fn is_quiet(&self) -> bool {
        self.bridges.iter().all(Bridge::is_quiet) && self.webhooks.iter().all(Webhook::is_quiet)
    }

    /// The broker is stopping. Their sessions stay as they are.
    pub fn stop(&mut self, shard: &mut Shard) {
        for mut bridge in self.bridges.drain(..) {
            bridge.hang_up(shard, &mut self.calls);
        }
        for mut webhook in self.webhooks.drain(..) {
            webhook.hang_up(shard, &mut self.calls);
        }
    }

    pub fn facts(&self, shard: &Shard) -> Vec<BridgeFacts> {
        let bridges = self.bridges.iter().map(|it| it.facts(shard));
        bridges.chain(self.webhooks.iter().map(|it| it.facts(shard))).collect()
    }
}

/// The store may have the sessions of some that left the settings while the broker was down.
fn retire_others(shard: &mut Shard, plans: &[Plan]) {
    for (identity, client_id) in shard.lasting_local_sessions() {
        let session = Session { identity, client_id, filters: Default::default() };
        if !plans.iter().any(|plan| plan.session().is_same(&session)) {
            session.retire(shard);
        }
    }
}
