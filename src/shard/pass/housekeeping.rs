//! Housekeeping, which runs in short slices and at a low priority: deadlines, expiry, and the effects of a reload.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tracing::info;

use super::Shard;
use super::events::SessionEnd;
use crate::realm::RealmId;
use crate::shard::admission::{check_login, count_address};
use crate::shard::connection::PacketHandler;
use crate::shard::context::{DisconnectReason, Outlet, SessionId, Settings, Slot, Timer, excerpt};
use crate::time::Millis;

/// The work in one slice, and what one round of it counts for before its own.
const SLICE: u64 = 2048;
const ROUND_COST: u64 = 8;
/// How often spare buffers and stale addresses are given up.
const TRIM_INTERVAL: Millis = 1000;
const SWEEP_INTERVAL: Millis = 10_000;

#[derive(Default)]
pub(super) struct Housekeeping {
    /// The sessions below this number are still to be checked against the settings and the realms.
    review_left: usize,
    /// Something has changed since that round began, so another is to follow.
    review_again: bool,
    /// A retained message is to be dropped, a restored will to be published, or a client to be drained.
    overdue: bool,
    next_trim: Millis,
    next_sweep: Millis,
}

impl Shard {
    pub(crate) fn handle_settings(&mut self, settings: Arc<Settings>) {
        (self.cx.settings, self.cx.generation) = (settings, self.cx.generation.wrapping_add(1));
        self.cx.reconsider_notes();
        self.sys.reconsider(self.cx.now.steady);
        self.review_relaying();
        self.review_sessions();
    }

    /// The realm is already marked as ended.
    pub(crate) fn handle_realm_end(&mut self, realm: RealmId) {
        self.retained.end_realm(realm);
        self.housekeeping.overdue = true;
        self.review_sessions();
    }

    /// Has every session checked again: its realm, its login and its permissions.
    pub(crate) fn review_sessions(&mut self) {
        self.housekeeping.review_again = self.housekeeping.review_left > 0;
        if self.housekeeping.review_left == 0 {
            self.housekeeping.review_left = self.sessions.capacity();
        }
    }

    /// `delay` is the longest that an event has had to wait since the last tick.
    pub(crate) fn handle_tick(&mut self, delay: Duration) {
        let now = self.cx.now.steady;
        self.cx.timers.turn(now);
        self.note_overdue();
        if self.admission.placement().handle_delay(&self.cx, delay) {
            for slot in self.admission.placement().choose_to_shed(&self.cx, &mut self.connections, &self.sessions) {
                self.close(slot, DisconnectReason::Shed);
            }
        }
        self.show_gauges();
        self.cx.sampler.is_due = self.cx.settings.config.startup.http.enabled;
        self.cx.observer.tend();
        self.cx.observer.reconsider();
        self.cx.reconsider_notes();
        let (mut publisher, sys, _) = self.publishers();
        sys.publish(&mut publisher);
        if now >= self.housekeeping.next_trim {
            self.housekeeping.next_trim = now + TRIM_INTERVAL;
            self.connections.trim();
            self.queues.trim();
            self.queues.log_group_drops();
            self.cx.forget_finished_detours();
            (self.properties, self.cx.noted) = Default::default();
        }
        if now >= self.housekeeping.next_sweep {
            self.housekeeping.next_sweep = now + SWEEP_INTERVAL;
            self.retained.drop_lapsed_claims(&mut self.connections, now);
            self.admission.addresses().sweep(&self.cx.settings.config.limits, now);
        }
    }

    fn note_overdue(&mut self) {
        let now = self.cx.now.steady;
        self.housekeeping.overdue =
            self.retained.has_dead(now) || self.restored_wills.next_due() <= now || self.is_drain_due();
    }

    fn show_gauges(&self) {
        let (gauges, counters) = (self.cx.shared.gauges(self.cx.mesh.me()), &self.cx.counters);
        for (gauge, value) in [
            (&gauges.connected, self.connections.connected()),
            (&gauges.sessions, self.sessions.len() as u64),
            (&gauges.sessions_expired, counters.sessions_expired),
            (&gauges.subscriptions, self.sessions.subscription_count()),
            (&gauges.shared_subscriptions, self.sessions.shared_subscription_count()),
            (&gauges.queued_messages, self.queues.entries()),
            (&gauges.accepted, counters.accepted),
            (&gauges.connects_answered, counters.connects + counters.refused_connections.0.values().sum::<u64>()),
            (&gauges.messages_received, counters.messages_received),
            (&gauges.messages_sent, counters.messages_sent),
            (&gauges.payload_bytes_received, counters.payload_bytes_received),
            (&gauges.payload_bytes_sent, counters.payload_bytes_sent),
            (&gauges.packets_received, counters.packets_received),
            (&gauges.packets_sent, counters.packets_sent),
            (&gauges.bytes_received, counters.bytes_received),
            (&gauges.bytes_sent, counters.bytes_sent),
            (&gauges.dropped, counters.dropped.iter().sum()),
            (&gauges.delay_micros, self.admission.delay().as_micros() as u64),
        ] {
            gauge.store(value, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn has_housekeeping(&self) -> bool {
        self.cx.timers.has_due() || self.housekeeping.review_left > 0 || self.housekeeping.overdue
    }

    /// Does one slice. Each kind of work gets a turn in every round, so none starves another.
    pub(crate) fn do_housekeeping(&mut self) {
        let (end, now) = (self.cx.spent + SLICE, self.cx.now.steady);
        while self.has_housekeeping() && self.cx.spent < end {
            self.cx.spent += ROUND_COST;
            match self.cx.timers.pop(now) {
                Some(Timer::Connection(slot)) => self.check_connection(slot),
                Some(Timer::Session(id)) => self.check_session(id),
                None => {}
            }
            self.cx.timers.turn(now);
            if self.housekeeping.review_left > 0 {
                self.housekeeping.review_left -= 1;
                self.review(SessionId(self.housekeeping.review_left as u32));
                if self.housekeeping.review_left == 0 && self.housekeeping.review_again {
                    self.review_sessions();
                }
            }
            self.drain_one();
            self.retained.drop_one(&mut self.connections, now);
            let (mut publisher, _, wills) = self.publishers();
            if wills.next_due() <= now {
                wills.publish_next(&mut publisher);
            }
            self.note_overdue();
        }
    }

    fn review(&mut self, id: SessionId) {
        let Some(session) = self.sessions.get(id) else { return };
        if session.identity().realm().is_ended() {
            return self.end_session(id, DisconnectReason::RealmEnded);
        }
        if self.sessions[id].renew_permissions(&mut self.cx) {
            self.sessions.update_groups(&mut self.cx, &mut self.router, id);
        }
        let session = &self.sessions[id];
        let Some(Outlet::Socket(slot)) = session.outlet() else { return };
        match check_login(&self.cx.settings, session.identity(), Some(&self.connections[slot])) {
            Ok(()) => {
                self.connections[slot].follow_listener(&self.cx.settings);
                count_address(&mut self.cx, &mut self.connections[slot], session.key);
            }
            Err(reason) => self.disconnect(id, reason),
        }
    }

    fn check_session(&mut self, id: SessionId) {
        let now = self.cx.now.steady;
        let Some(session) = self.sessions.get(id) else { return };
        if session.ends_at() <= now {
            let (client_id, queued) = (excerpt(&session.client_id), session.queued());
            info!(client_id, queued = (queued > 0).then_some(queued), "session expired");
            self.cx.counters.sessions_expired += 1;
            return self.remove_session(id, SessionEnd::Expired);
        }
        if session.will.as_ref().is_some_and(|will| will.due() <= now) {
            self.publisher().publish_will_of(id);
        }
        self.courier().sweep_queue(id);
        self.courier().report_session_drops(id);
        self.sessions.arm(&mut self.cx, id);
    }

    pub(super) fn arm_connection(&mut self, slot: Slot) {
        let (deadline, _) = self.next_deadline(slot);
        self.cx.timers.arm(Timer::Connection(slot), deadline);
    }

    fn check_connection(&mut self, slot: Slot) {
        if self.connections.get(slot).is_some() {
            match self.next_deadline(slot) {
                (deadline, reason) if deadline <= self.cx.now.steady => self.close(slot, reason),
                (deadline, _) => self.cx.timers.arm(Timer::Connection(slot), deadline),
            }
        }
    }

    /// When the connection is to be closed if nothing changes, and why.
    fn next_deadline(&mut self, slot: Slot) -> (Millis, DisconnectReason) {
        let (connection, now) = (&mut self.connections[slot], self.cx.now);
        let login = self.admission.deadline(slot);
        let Some(id) = connection.session() else { return login };
        let (silence, identity) = (connection.keep_alive_deadline(now.steady), self.sessions[id].identity());
        let left = identity.expires_at().map(|wall| wall.saturating_sub(now.wall));
        let next = match left.map(|left| now.steady.saturating_add(left)) {
            Some(expiry) if expiry < silence && identity.is_by_service() => (expiry, DisconnectReason::GrantExpired),
            Some(expiry) if expiry < silence => (expiry, DisconnectReason::TokenExpired),
            _ => (silence, DisconnectReason::KeepAlive(connection.negotiated.keep_alive)),
        };
        if login.0 < next.0 { login } else { next }
    }
}
