//! What a bridge carries from one connection to the next.

use super::dialect::Dialect;
use super::suspects::Suspects;
use crate::bridge::plan::BridgePlan;
use crate::bridge::report::Report;
use crate::shard::Shard;

pub(super) struct BridgeState {
    pub dialect: Dialect,
    pub suspects: Suspects,
    /// The last packet identifier that was new on the wire.
    pub last_packet_id: u16,
    /// A topic has been added whose retained messages have not gone out yet.
    pub owes_retained: bool,
    /// The session on the other broker has the subscriptions of these settings.
    pub has_subscribed: bool,
    /// What it may still have from earlier settings.
    pub old_filters: Vec<String>,
    /// How many connections in a row the other broker has closed soon after they began.
    pub closed_early: u8,
}

impl BridgeState {
    pub fn new(plan: &BridgePlan) -> Self {
        Self {
            dialect: Dialect::new(plan),
            suspects: Suspects::default(),
            last_packet_id: 0,
            owes_retained: false,
            has_subscribed: false,
            old_filters: Vec::new(),
            closed_early: 0,
        }
    }
}

/// What the parts of a connection are lent for one call.
pub(super) struct Context<'a> {
    pub shard: &'a mut Shard,
    pub plan: &'a BridgePlan,
    pub state: &'a mut BridgeState,
    pub report: &'a mut Report,
}

impl Context<'_> {
    pub fn note_refused(&mut self, topic: &str, reason: &dyn std::fmt::Display) {
        self.report.note_refused(1, topic, reason, self.shard.now().wall);
    }

    pub fn note_trouble(&mut self, reason: String) {
        self.report.note_trouble(reason, self.shard.now().wall);
    }
}
