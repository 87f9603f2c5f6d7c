//! Telling a client, and the log, what was refused or dropped.

use tracing::warn;

use super::Courier;
use super::drops::log_drops;
use crate::limit::LimitExceeded;
use crate::message::{Content, DeliveryOptions, MessageRef};
use crate::shard::context::{SessionId, Timer, excerpt};
use crate::topic::NOTICES;

/// Every filter that matches [`NOTICES`].
const FILTERS: [&str; 11] = [
    NOTICES,
    "$SYS/#",
    "$SYS/client/#",
    "$SYS/+/#",
    "$SYS/client/+",
    "$SYS/+/notices",
    "$SYS/+/+",
    "$SYS/client/notices/#",
    "$SYS/client/+/#",
    "$SYS/+/notices/#",
    "$SYS/+/+/#",
];

impl Courier<'_> {
    /// Counts an exceeded limit. If it is time for a notice, it gives one and returns the limit, for the reply to repeat.
    pub fn note_exceeded(&mut self, id: SessionId, exceeded: LimitExceeded) -> Option<LimitExceeded> {
        self.cx.counters.limits_exceeded[exceeded.limit as usize] += 1;
        let session = &mut self.sessions[id];
        if !session.reports.get_or_insert_default().begin_limit_notice(self.cx.now.steady) {
            return None;
        }
        let addr = self.connections.socket(session.outlet()).map(|it| tracing::field::display(it.address()));
        let (reason, retry_after) = (exceeded.limit.key(), exceeded.retry_after);
        warn!(client_id = excerpt(&session.client_id), addr, reason, "over a limit");
        self.send_notice(
            id,
            &format!(r#"{{"event":"RATE_LIMITED","code":429,"reason":"{reason}","retry_after":{retry_after}}}"#),
        );
        Some(exceeded)
    }

    /// The client may now be able to hear what it missed.
    pub fn recall_notices(&mut self, id: SessionId) {
        if let Some(reports) = &mut self.sessions[id].reports {
            reports.recall();
            self.cx.timers.arm(Timer::Session(id), reports.due());
        }
    }

    /// Logs and tells the drops since the last time, if that is due.
    pub fn report_session_drops(&mut self, id: SessionId) {
        let session = &mut self.sessions[id];
        let is_blocked = session.outlet().is_some_and(|outlet| self.connections.is_blocked(outlet));
        if session.reports.as_mut().is_some_and(|reports| reports.begin_report(self.cx.now.steady, is_blocked)) {
            self.log_drops(id);
            self.send_drop_notices(id);
            for json in self.sessions[id].reports.as_mut().map(|reports| reports.take_gaps()).unwrap_or_default() {
                self.send_or_keep_gap(id, json);
            }
        }
    }

    /// A client that cannot hear of a gap in its replay now, as before its CONNACK, is told later.
    pub fn tell_gap(&mut self, id: SessionId, json: String) {
        if !self.send_or_keep_gap(id, json) {
            self.recall_notices(id);
        }
    }

    fn send_or_keep_gap(&mut self, id: SessionId, json: String) -> bool {
        let is_sent = self.send_notice(id, &json);
        if !is_sent {
            self.sessions[id].reports.get_or_insert_default().keep_gap(json);
        }
        is_sent
    }

    pub fn log_drops(&mut self, id: SessionId) {
        let session = &mut self.sessions[id];
        let addr = self.connections.socket(session.outlet()).map(|it| it.address());
        for (reason, count) in session.reports.iter_mut().flat_map(|reports| reports.take_unlogged()) {
            log_drops(Some(&session.client_id), addr, count, reason);
        }
    }

    pub(super) fn send_drop_notices(&mut self, id: SessionId) {
        let Some(reports) = &self.sessions[id].reports else { return };
        for (reason, count) in reports.untold() {
            if self.send_notice(id, &format!(r#"{{"event":"DROPPED","count":{count},"reason":"{}"}}"#, reason.name()))
                && let Some(reports) = &mut self.sessions[id].reports
            {
                reports.note_told(reason);
            }
        }
    }

    /// At QoS 0, and ahead of the queue, which may be the trouble. Says whether the client was listening.
    pub fn send_notice(&mut self, id: SessionId, json: &str) -> bool {
        let session = &self.sessions[id];
        let Some(outlet) = session.outlet().filter(|&outlet| self.connections.takes_notice(outlet)) else {
            return false;
        };
        let (mut options, mut listening) = (DeliveryOptions::default(), false);
        for subscription in FILTERS.into_iter().filter_map(|filter| self.sessions.subscription(self.router, id, filter))
        {
            options.ids.push(subscription.id);
            listening = true;
        }
        if listening {
            let mut message_ref = MessageRef::new(Content::plain(session.realm, NOTICES, json.as_bytes()));
            self.connections.write_publish(self.cx, outlet, &mut message_ref, &options, 0, false);
        }
        listening
    }
}
