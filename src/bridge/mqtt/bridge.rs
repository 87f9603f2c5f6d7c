//! When a bridge connects, to which of its URLs, and what it makes of a connection's end.

use std::sync::Arc;

use tracing::info;

use super::connection::Connection;
use super::dialect::Dialect;
use super::failure::{Cause, Failure};
use super::relay::Relay;
use super::state::{BridgeState, Context};
use super::suspects::Suspects;
use crate::bridge::backoff::Backoff;
use crate::bridge::calls::{Call, Calls, LinkEvent, LinkId};
use crate::bridge::plan::{BridgePlan, ECHO};
use crate::bridge::report::{BridgeFacts, Report};
use crate::bridge::session::Session;
use crate::shard::Shard;
use crate::time::{Millis, NEVER};

/// A connection that lasts this long has worked.
const STABLE: Millis = 10_000;
/// How often the first URL is tried while the bridge is on another, without `round_robin`.
const PROBE_INTERVAL: Millis = 5000;
/// A first connection that takes longer has the bridge shown as down, in place of what an earlier run left retained.
const FIRST_STATE_WITHIN: Millis = 2000;
/// After this many connections that were closed during the greeting, the state is no longer published there.
const CLOSED_BEFORE_NO_STATE: u8 = 3;

pub(in crate::bridge) struct Bridge {
    plan: Arc<BridgePlan>,
    /// With `lazy_reload`, what the next connection is to use.
    next_plan: Option<Arc<BridgePlan>>,
    connection: Option<Box<Connection>>,
    dial_at: Millis,
    /// Which URL is in use, and how many have failed since the last pause.
    address: usize,
    tried: usize,
    probe: Option<LinkId>,
    probe_at: Millis,
    closed_in_greeting: u8,
    /// What was last published here as its state, and by when there has to be something.
    announced: Option<bool>,
    announce_by: Millis,
    backoff: Backoff,
    state: BridgeState,
    report: Report,
}

impl Bridge {
    pub fn new(shard: &mut Shard, plan: &Arc<BridgePlan>) -> Self {
        let mut bridge = Self {
            plan: plan.clone(),
            next_plan: None,
            connection: None,
            dial_at: 0,
            address: 0,
            tried: 0,
            probe: None,
            probe_at: 0,
            closed_in_greeting: 0,
            announced: None,
            announce_by: shard.now().steady + FIRST_STATE_WITHIN,
            backoff: Backoff::default(),
            state: BridgeState::new(plan),
            report: Report::new("bridge", &plan.config.name, false, shard.now().wall),
        };
        if plan.is_clean_here() {
            plan.session.discard(shard);
        }
        // A failure is reported by the first dial.
        let _ = bridge.prepare_session(shard);
        bridge
    }

    pub fn session(&self) -> &Session {
        &self.plan.session
    }

    pub fn has_link(&self, link: LinkId) -> bool {
        self.probe == Some(link) || self.connection.as_ref().is_some_and(|it| it.link == link)
    }

    fn relay(&self) -> Option<&Relay> {
        self.connection.as_ref()?.relay.as_ref()
    }

    pub fn next_pass(&self) -> Millis {
        self.relay().map_or(NEVER, |relay| relay.inbound.next_pass())
    }

    pub fn is_quiet(&self) -> bool {
        self.relay().is_none_or(|relay| relay.outbound.oldest().is_none())
    }

    pub fn facts(&self, shard: &Shard) -> BridgeFacts {
        self.session().facts(shard, &self.report, self.plan.config.url[self.address].to_string())
    }

    /// Has the session collect messages, though the other broker has not been reached yet.
    fn prepare_session(&mut self, shard: &mut Shard) -> Result<(), String> {
        let opened = self.plan.session.open(shard, 1)?;
        self.state.owes_retained |= opened.has_grown;
        shard.disconnect_local(opened.local);
        Ok(())
    }

    /// New certificates and passwords wait for the next connection.
    pub fn change(&mut self, shard: &mut Shard, calls: &mut Calls, plan: &Arc<BridgePlan>) {
        self.next_plan = None;
        if self.plan.config == plan.config {
            self.plan = plan.clone();
        } else if plan.config.lazy_reload && self.relay().is_some() {
            info!(name = self.report.name, "bridge has changed, and takes that up when its connection next ends");
            self.next_plan = Some(plan.clone());
        } else {
            self.hang_up(shard, calls);
            self.adopt(shard, plan.clone());
            self.dial_at = 0;
        }
    }

    /// There is no connection.
    fn adopt(&mut self, shard: &mut Shard, plan: Arc<BridgePlan>) {
        if self.plan.state_topic != plan.state_topic {
            self.clear_announcement(shard);
        }
        let mut old_filters = std::mem::take(&mut self.state.old_filters);
        old_filters.extend(self.plan.incoming.filters.iter().map(|it| it.filter.clone()));
        old_filters.sort_unstable();
        old_filters.dedup();
        self.state = BridgeState { old_filters, owes_retained: self.state.owes_retained, ..BridgeState::new(&plan) };
        self.report.name.clone_from(&plan.config.name);
        (self.plan, self.address, self.tried, self.closed_in_greeting) = (plan, 0, 0, 0);
        self.backoff.reset();
        let _ = self.prepare_session(shard);
    }

    pub fn remove(mut self, shard: &mut Shard, calls: &mut Calls) {
        self.hang_up(shard, calls);
        self.clear_announcement(shard);
        self.session().retire(shard);
    }

    pub fn hang_up(&mut self, shard: &mut Shard, calls: &mut Calls) {
        if let Some(connection) = self.connection.take() {
            connection.close(shard, calls, self.state.dialect.notifies);
        }
        self.after_connection(shard, calls);
    }

    fn after_connection(&mut self, shard: &mut Shard, calls: &mut Calls) {
        self.end_probe(calls);
        self.announce(shard, false);
        if self.plan.is_clean_here() {
            self.plan.session.discard(shard);
        }
    }

    fn announce(&mut self, shard: &mut Shard, up: bool) {
        if up {
            self.report.note_up(&self.plan.config.url[self.address], shard.now().wall);
        } else {
            self.report.note_down(shard.now().wall);
        }
        if self.announced.replace(up) != Some(up)
            && let Some(topic) = self.plan.state_topic.as_deref().filter(|_| !shard.is_stopping())
        {
            shard.publish_state(topic, if up { b"1" } else { b"0" });
        }
    }

    fn clear_announcement(&mut self, shard: &mut Shard) {
        if let (Some(_), Some(topic)) = (self.announced.take(), &self.plan.state_topic) {
            shard.publish_state(topic, b"");
        }
    }

    /// Runs a step of the connection, if there is one.
    fn step<T>(&mut self, shard: &mut Shard, step: impl FnOnce(&mut Connection, &mut Context<'_>) -> T) -> Option<T> {
        let mut cx = Context { shard, plan: &self.plan, state: &mut self.state, report: &mut self.report };
        Some(step(self.connection.as_mut()?, &mut cx))
    }

    pub fn handle(&mut self, shard: &mut Shard, calls: &mut Calls, link: LinkId, event: LinkEvent) {
        if self.probe == Some(link) {
            self.end_probe(calls);
            if let LinkEvent::Opened = event {
                self.hang_up(shard, calls);
                self.move_to(0);
            }
        } else if let Some(Err(failure)) = self.step(shard, |connection, cx| connection.handle(cx, event)) {
            self.fail(shard, calls, failure);
        }
    }

    pub fn receive(&mut self, shard: &mut Shard) {
        self.step(shard, |connection, cx| connection.relay.as_mut().map(|relay| relay.inbound.retry(cx)));
    }

    pub fn send(&mut self, shard: &mut Shard, calls: &mut Calls) {
        let now = shard.now().steady;
        if self.connection.is_none() && self.dial_at <= now && !shard.is_stopping() {
            self.dial(shard, calls);
        }
        if let Some(Err(failure)) = self.step(shard, |connection, cx| connection.send(cx, calls)) {
            return self.fail(shard, calls, failure);
        }
        if !self.connection.as_ref().is_some_and(|it| it.is_up()) {
            if self.announced.is_none() && self.announce_by <= now {
                self.announce(shard, false);
            }
            return;
        }
        if !self.report.up {
            (self.state.has_subscribed, self.closed_in_greeting, self.probe_at) = (true, 0, now + PROBE_INTERVAL);
            self.state.old_filters.clear();
            self.announce(shard, true);
        }
        if self.address > 0 && !self.plan.config.round_robin && self.probe.is_none() && self.probe_at <= now {
            let link = *self.probe.insert(calls.new_link());
            calls.push(link, Call::Dial(self.plan.clone(), 0));
            self.probe_at = now + PROBE_INTERVAL;
        }
    }

    fn end_probe(&mut self, calls: &mut Calls) {
        if let Some(link) = self.probe.take() {
            calls.push(link, Call::Close(Vec::new()));
        }
    }

    fn dial(&mut self, shard: &mut Shard, calls: &mut Calls) {
        if let Some(plan) = self.next_plan.take() {
            self.adopt(shard, plan);
        }
        if !self.session().exists(shard) {
            self.state.suspects = Suspects::default();
            if let Err(text) = self.prepare_session(shard) {
                return self.fail(shard, calls, Failure::other(text));
            }
        }
        let connection = Connection::dial(calls, &self.plan, self.address, &self.state.dialect, shard.now().steady);
        self.connection = Some(Box::new(connection));
    }

    fn move_to(&mut self, address: usize) {
        if std::mem::replace(&mut self.address, address) != address {
            (self.state.dialect, self.state.has_subscribed) = (Dialect::new(&self.plan), false);
        }
    }

    fn fail(&mut self, shard: &mut Shard, calls: &mut Calls, Failure { cause, text }: Failure) {
        let (now, plan) = (shard.now(), self.plan.clone());
        let was_up = self.connection.as_ref().is_some_and(|it| it.is_up());
        self.report.note_failure(&plan.config.url[self.address], text, now.wall);
        self.learn_from_ending(cause, shard);
        if let Some(connection) = self.connection.take() {
            connection.end(shard, calls, Vec::new());
        }
        self.after_connection(shard, calls);
        self.dial_at = now.steady;
        let prevented_echo = self.state.dialect.prevents_echo();
        if let Cause::Refused(code) = cause
            && self.state.dialect.step_down(code)
        {
            if prevented_echo && !self.state.dialect.prevents_echo() && plan.can_echo() {
                self.report.note_trouble(format!("it {ECHO}"), now.wall);
            }
            return;
        }
        // A broker that was there a moment ago is given another try, since it has the session.
        self.tried += 1;
        if was_up || self.tried >= plan.config.url.len() {
            self.dial_at += self.backoff.next(plan.config.min_backoff, plan.config.max_backoff, shard.rng());
            self.tried = 0;
        }
        if !was_up {
            self.move_to((self.address + 1) % plan.config.url.len());
        }
    }

    /// Notes what the other broker may have objected to, so that no one thing ends every connection.
    fn learn_from_ending(&mut self, cause: Cause, shard: &Shard) {
        let Some(relay) = self.relay() else { return };
        let (is_stable, oldest, was_up) =
            (shard.now().steady - relay.since >= STABLE, relay.outbound.oldest(), relay.is_up());
        let is_early = cause == Cause::Closed && !is_stable;
        self.state.closed_early = if is_early { self.state.closed_early.saturating_add(1) } else { 0 };
        let blamed = oldest.filter(|_| is_early || cause == Cause::Unanswered);
        if let Some(packet_id) = blamed {
            self.state.suspects.blame(packet_id);
        } else if is_early && !was_up && self.state.dialect.notifies {
            self.closed_in_greeting += 1;
            if self.closed_in_greeting >= CLOSED_BEFORE_NO_STATE {
                self.state.dialect.notifies = false;
                let reason = "the other broker keeps closing the connection, so the bridge's state is no longer \
                              published there; set notifications = \"local\"";
                self.report.note_trouble(reason.into(), shard.now().wall);
            }
        }
        // The search for a message at fault holds up those behind it, so it is not drawn out.
        if is_stable || (blamed.is_some() && self.state.suspects.go_one_at_a_time()) {
            self.backoff.reset();
        }
    }
}
