//! Writes what has been waiting for a connection: resends, the queue and replays, in their order.

use super::Courier;
use super::drops::Loser;
use crate::auth::Permissions;
use crate::delivery::{Awaiting, InFlight, Next, Replayed};
use crate::mesh::Settlement;
use crate::message::{Delivery, DropReason, Lost, MessageRef, Stage};
use crate::packet::QoS;
use crate::routing::Retained;
use crate::shard::context::{BYTES_PER_UNIT, Gate, Outlet, SessionId};
use crate::topic::Filter;

/// The work that one backlog gets in a pass: at least this, and as much again as the pass's input took, so that it
/// keeps up with what feeds it.
const LEAST_WORK: usize = 512;
const MOST_WORK: usize = 8192;
/// Looking at one retained topic costs as much as this many messages.
const REPLAY_COST: usize = 4;

impl Courier<'_> {
    /// Says whether it stopped only to let others have their turn.
    pub fn pump(&mut self, outlet: Outlet, id: SessionId, retained: &Retained) -> bool {
        debug_assert_eq!(self.sessions[id].outlet(), Some(outlet));
        let (start, mut work) = (self.connections.unsent(outlet), 0);
        let budget = (LEAST_WORK + self.queues.work_in_pass).min(MOST_WORK);
        let unfinished = loop {
            if !self.connections.takes_backlog(outlet) {
                break false;
            }
            if work + (self.connections.unsent(outlet) - start) / BYTES_PER_UNIT >= budget {
                break true;
            }
            let Some(cost) = self.pump_one(outlet, id, retained) else { break false };
            work += cost;
        };
        if let Some(flow) = &mut self.sessions[id].flow {
            flow.reading.earn((self.connections.unsent(outlet) - start) as u64, self.cx.now.steady);
        }
        if work > 0 && self.connections.unsent(outlet) == start {
            // All was dropped, so no send will bring on the pass that tells the other peers of the room.
            self.settle_balance();
        }
        self.sessions[id].send_credit(self.cx);
        self.queues.tidy(&mut self.sessions[id]);
        unfinished
    }

    /// The work that it took, or `None` if nothing can go now.
    fn pump_one(&mut self, outlet: Outlet, id: SessionId, retained: &Retained) -> Option<usize> {
        let (session, maximum) = (&mut self.sessions[id], self.connections.send_maximum(outlet));
        let flow = session.flow.as_mut()?;
        let (has_quota, has_window) = (flow.window.has_quota(maximum), flow.has_window(maximum));
        match flow.next()? {
            Next::Resend if has_quota => self.resend(outlet, id),
            Next::Queued(delivery) if has_window || delivery.options.qos == QoS::AtMostOnce => {
                let (fed, delivery) = (flow.fed, flow.pop(&mut self.queues.balance)?);
                if fed { self.send_fed(outlet, id, delivery) } else { self.send_queued(outlet, id, delivery) }
            }
            Next::Replay(_) => return self.replay(outlet, id, retained, has_window).then_some(REPLAY_COST),
            Next::Resend | Next::Queued(_) => return None,
        }
        Some(1)
    }

    /// Takes one step in the replay that is next, and says whether it could.
    fn replay(&mut self, outlet: Outlet, id: SessionId, retained: &Retained, has_window: bool) -> bool {
        let session = &mut self.sessions[id];
        let realm = session.realm;
        let (recipient, Some(flow)) = session.recipient_and_flow() else { return false };
        let Some(Next::Replay(cursor)) = flow.next() else { return false };
        let step = match self.router.subscription(realm, Filter { group: None, pattern: cursor.pattern() }, id.0) {
            Some(asked) if asked.options.qos > QoS::AtMostOnce && !has_window => return false,
            Some(asked) => recipient.replay(retained, cursor, asked, Some(&self.cx.settings.rules), self.cx.now.steady),
            None => Replayed::Done,
        };
        match step {
            Replayed::Send(message, options) => _ = self.transmit(outlet, id, &mut MessageRef::of(&message), &options),
            Replayed::Skipped => {}
            Replayed::Notice(json) => self.tell_gap(id, json),
            Replayed::NotYet => {
                self.queues.recalling.add(id, self.cx.now.steady);
                return false;
            }
            Replayed::Done => flow.finish_replay(),
        }
        true
    }

    /// Gives another turn to the replays that have waited for the history to be read.
    #[cold]
    pub(super) fn resume_recalls(&mut self) {
        for id in self.queues.recalling.take_due(self.cx.now.steady) {
            if let Some(outlet) = self.sessions.get(id).and_then(|session| session.outlet()) {
                self.connections.wake(outlet);
            }
        }
    }

    /// Why a delivery that has waited is not to be sent after all.
    fn objection(&self, id: SessionId, delivery: &Delivery) -> Option<DropReason> {
        if delivery.stage == Stage::Fresh && delivery.expires_at <= self.cx.now.steady {
            Some(DropReason::Expired)
        } else {
            let forbids = |permissions: &Permissions| !permissions.may_receive(delivery.message.topic());
            self.sessions[id].permissions().is_some_and(forbids).then_some(DropReason::Forbidden)
        }
    }

    /// For one that the store does not hold.
    fn send_queued(&mut self, outlet: Outlet, id: SessionId, delivery: Delivery) {
        let lease = delivery.options.lease();
        match self.objection(id, &delivery) {
            Some(reason @ DropReason::Forbidden) => return self.give_up(Loser::Session(id), [delivery], reason),
            Some(reason) => self.note_drops(Loser::Session(id), Lost::one(delivery.message.mark()), reason),
            None if self.transmit(outlet, id, &mut MessageRef::of(&delivery.message), &delivery.options) => return,
            None => {}
        }
        self.settle(lease, Settlement::Done);
    }

    /// Above QoS 0 the store has numbered it, and keeps the copy.
    fn send_fed(&mut self, outlet: Outlet, id: SessionId, delivery: Delivery) {
        self.sessions[id].earn_credit(delivery.size());
        let Delivery { packet_id, stage, ref options, ref message, .. } = delivery;
        if options.qos == QoS::AtMostOnce {
            return self.send_queued(outlet, id, delivery);
        }
        // The client may hold its packet identifier, which only PUBREL frees.
        let needs_release = options.qos == QoS::ExactlyOnce && stage == Stage::Sent;
        let is_written = match self.objection(id, &delivery) {
            _ if stage == Stage::Released => false,
            None => self.write(outlet, id, &mut MessageRef::of(message), options, packet_id, stage == Stage::Sent),
            Some(DropReason::Forbidden) if !needs_release => return self.sessions[id].decline(self.cx, packet_id),
            Some(reason) => {
                self.note_drops(Loser::Session(id), Lost::one(message.mark()), reason);
                false
            }
        };
        let awaiting = if is_written {
            Awaiting::first(options.qos)
        } else if stage == Stage::Released || needs_release {
            let gate =
                if needs_release { self.sessions[id].note_received(self.cx, packet_id) } else { Gate::default() };
            self.write_release(outlet, gate, packet_id);
            Awaiting::PubComp
        } else {
            return self.sessions[id].note_done(self.cx, packet_id);
        };
        let session = &mut self.sessions[id];
        session.last_packet_id = packet_id;
        self.queues.flow_of(session).window.push(InFlight::new(packet_id, awaiting, None));
        if is_written && self.cx.observer.is_on() {
            self.observe_sent(id, &message.content(), packet_id);
        }
    }

    fn resend(&mut self, outlet: Outlet, id: SessionId) {
        let Some((index, entry)) = self.sessions[id].flow.as_mut().and_then(|flow| flow.window.resend()) else {
            return;
        };
        let (packet_id, awaiting, copy) = (entry.packet_id, entry.awaiting, entry.copy.as_deref().cloned());
        let (forbidden, allowed) = match copy {
            Some(copy) if self.objection(id, &copy).is_some() => (Some(copy), None),
            copy => (None, copy),
        };
        if let Some(Delivery { message, options, .. }) = &allowed
            && self.write(outlet, id, &mut MessageRef::of(message), options, packet_id, true)
        {
            if self.cx.observer.is_on() {
                self.observe_sent(id, &message.content(), packet_id);
            }
            return;
        }
        let (flow, balance) = (self.sessions[id].flow.as_mut().expect("it has a window"), &mut self.queues.balance);
        let lease =
            if awaiting == Awaiting::PubAck { flow.finish(index, balance) } else { flow.release(index, balance) };
        match forbidden {
            Some(copy) => self.give_up(Loser::Session(id), [copy], DropReason::Forbidden),
            None => self.settle(lease, Settlement::Done),
        }
        // Whether or not its PUBREC came, the client may hold the packet identifier.
        if awaiting != Awaiting::PubAck {
            self.write_release(outlet, Gate::default(), packet_id);
        }
    }
}
