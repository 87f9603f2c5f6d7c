//! Getting clients in, a few at a time, and out again without leaving a session behind.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Worker;
use super::link::{State, Wrapping};
use crate::bench::Scenario;
use crate::bench::crew::{Note, Order};
use crate::bench::fault::Fault;
use crate::bench::meter::nanos;
use crate::client::protocol::{Unsendable, Violation};
use crate::packet::{Connect, Properties, Property, SubscriptionOptions};
use crate::runtime::Io;
use crate::{QoS, ReasonCode, Version};

/// The sessions of a run that is killed expire this long after, where the protocol can say so.
const ORPHAN_EXPIRY: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// Only the run's first client may try, so that a wrong address or password fails once.
    Scouting,
    Joining,
    /// Clients connect again, with a clean session, only to remove the one they had.
    Leaving,
}

pub(super) struct Door {
    mode: Mode,
    /// The slot of the run's first client, if this core has it.
    scout: Option<u32>,
    queue: VecDeque<u32>,
    /// Handshakes, oldest first, with their deadlines. Finished ones are removed when they reach the front.
    deadlines: VecDeque<(u32, u64)>,
    under_way: usize,
    limit: usize,
}

impl Door {
    /// The door of one of the `cores`, which share the `handshakes` that may be under way.
    pub fn new(core: usize, cores: usize, handshakes: usize, clients: usize) -> Self {
        Self {
            mode: Mode::Scouting,
            scout: (core == 0).then_some(0),
            queue: (0..clients as u32).collect(),
            deadlines: VecDeque::new(),
            under_way: 0,
            limit: (core..handshakes).step_by(cores).len().max(1),
        }
    }

    pub fn open(&mut self) {
        if self.mode == Mode::Scouting {
            self.mode = Mode::Joining;
        }
    }

    /// The first client keeps its turn, since the conductor waits to hear how it fared.
    pub fn shut(&mut self) {
        self.queue.retain(|&slot| Some(slot) == self.scout);
    }

    pub fn is_leaving(&self) -> bool {
        self.mode == Mode::Leaving
    }

    pub fn pending(&self) -> usize {
        self.queue.len() + self.under_way
    }
}

impl Worker {
    /// Starts the handshakes that are due and ends those that are overdue. Returns when to come back.
    pub(super) fn admit(&mut self, io: &mut Io, now: u64) -> u64 {
        if self.door.pending() == 0 {
            return u64::MAX;
        }
        let timeout = self.shared.route.options.timeout;
        while let Some(&(slot, deadline)) = self.door.deadlines.front() {
            if matches!(self.links[slot as usize].state, State::Dialling | State::Greeting) {
                if now < deadline {
                    break;
                }
                // Waiting as long for each of the rest would look like a hang.
                self.door.shut();
                self.fail(io, slot, Fault::TimedOut(timeout));
            }
            self.door.deadlines.pop_front();
        }

        let plan = &self.shared.plan;
        let rate = plan.rate.filter(|_| !plan.scenario.has_messages() && !self.door.is_leaving());
        while let Some(&slot) = self.door.queue.front().filter(|_| self.door.under_way < self.door.limit) {
            let link = &mut self.links[slot as usize];
            if self.door.mode == Mode::Scouting && Some(slot) != self.door.scout {
                break;
            }
            link.due = rate.map_or_else(|| self.shared.now(), |rate| (link.client as f64 / rate * 1e9) as u64);
            if rate.is_some() && link.due > now {
                return link.due;
            }
            link.state = State::Dialling;
            self.door.queue.pop_front();
            self.door.deadlines.push_back((slot, now + nanos(timeout)));
            self.door.under_way += 1;
            let route = &self.shared.route;
            if let Err(error) = io.connect(slot, route.address, route.sources.of(link.client)) {
                self.fail(io, slot, Fault::Unreachable(error));
            }
        }
        // Deadlines are long, and the next sample brings the worker back soon enough.
        u64::MAX
    }

    /// The socket has connected.
    pub(super) fn greet(&mut self, slot: u32) -> Result<(), Fault> {
        let (route, link) = (&self.shared.route, &mut self.links[slot as usize]);
        link.state = State::Greeting;
        let layers = route.options.endpoint.layers(route.tls.as_ref());
        let layers = layers.map_err(|error| Fault::Transport(error.to_string()))?;
        if !layers.is_transparent() {
            link.wrapping = Some(Box::new(Wrapping { layers, wire: Vec::new() }));
        }

        let id = self.shared.plan.client_id(link.client);
        let connect = route.greeting.connect(&route.options, route.version, &id);
        let leaving = self.door.is_leaving();
        let mut properties = Vec::new();
        for property in connect.properties.iter() {
            match property {
                Property::SessionExpiry(_) if leaving => {}
                Property::SessionExpiry(u32::MAX) => {
                    Property::SessionExpiry(ORPHAN_EXPIRY.as_secs() as u32).encode(&mut properties);
                }
                property => property.encode(&mut properties),
            }
        }
        let connect = Connect {
            clean_start: connect.clean_start || leaving,
            will: connect.will.clone().filter(|_| !leaving),
            properties: Properties::from_encoded(&properties),
            ..connect
        };
        link.has_session = route.greeting.persistent;
        self.outbox.touch(slot, link);
        link.protocol.connect(&connect, Instant::now(), &mut link.out);
        Ok(())
    }

    /// CONNACK has let the client in.
    pub(super) fn welcomed(&mut self, io: &mut Io, slot: u32, now: u64) -> Result<(), Fault> {
        let (plan, link) = (&self.shared.plan, &mut self.links[slot as usize]);
        if self.door.is_leaving() {
            link.protocol.disconnect(ReasonCode::SUCCESS, Properties::NONE, &mut link.out);
            link.close(io, slot);
            link.has_session = false;
            self.door.under_way -= 1;
            return Ok(());
        }
        if !plan.scenario.has_messages() {
            self.meter.time(link.due, now);
        }
        let limits = link.protocol.limits();
        if plan.scenario == Scenario::Shared && !limits.shared_available {
            return Err(Fault::NoSharing);
        }
        match link.client.checked_sub(plan.publishers).map(|subscriber| plan.filter(subscriber)) {
            None => match limits.check(link.protocol.version(), &self.publishers.model(slot)) {
                Err(Unsendable::TooLarge { limit, .. }) => return Err(Fault::TooLarge(limit)),
                Err(Unsendable::QoS { limit }) => return Err(Fault::LowerQoS(limit)),
                Err(Unsendable::Retain) | Ok(()) => self.joined(slot, now),
            },
            Some(None) => self.joined(slot, now),
            Some(Some(filter)) => {
                let options = SubscriptionOptions { qos: plan.qos, ..SubscriptionOptions::default() };
                link.protocol.subscribe([(&*filter, options)], Properties::NONE, (), &mut link.out);
            }
        }
        Ok(())
    }

    pub(super) fn subscribed(&mut self, slot: u32, codes: &[u8], now: u64) -> Result<(), Fault> {
        let &[code] = codes else { return Err(Violation::WrongCount.into()) };
        match QoS::from_level(code) {
            None => return Err(Fault::NotSubscribed(code.into())),
            Some(granted) if granted < self.shared.plan.qos => return Err(Fault::LowerQoS(granted)),
            Some(_) => self.joined(slot, now),
        }
        Ok(())
    }

    fn joined(&mut self, slot: u32, now: u64) {
        self.links[slot as usize].state = State::In;
        *self.present(slot) += 1;
        self.meter.record.counts.joined += 1;
        self.meter.last_joined_at = now;
        if self.door.mode == Mode::Scouting {
            self.shared.post_to_all(|| Order::Join);
            self.door.open();
        }
        self.end_handshake();
    }

    fn end_handshake(&mut self) {
        self.door.under_way -= 1;
        if self.door.pending() == 0 {
            self.meter.hurry();
        }
    }

    /// The count of connected clients that this one belongs to.
    fn present(&mut self, slot: u32) -> &mut u64 {
        let counts = &mut self.meter.record.counts;
        if (slot as usize) < self.publishers.len() { &mut counts.publishers_in } else { &mut counts.subscribers_in }
    }

    pub(super) fn fail(&mut self, io: &mut Io, slot: u32, fault: Fault) {
        let link = &mut self.links[slot as usize];
        let state = link.state;
        if state == State::Out {
            return;
        }
        if !self.door.is_leaving() && matches!(fault, Fault::Refused(_) | Fault::Transport(_)) && state != State::In {
            link.has_session = false;
        }
        let reason = if let Fault::Violation(violation) = fault { violation.reason() } else { ReasonCode::SUCCESS };
        link.protocol.disconnect(reason, Properties::NONE, &mut link.out);
        link.close(io, slot);
        if state == State::In {
            *self.present(slot) -= 1;
            return self.meter.record.dropped.add(fault, 1);
        }
        match self.door.mode {
            Mode::Scouting => drop(self.notes.send(Note::Shut(fault))),
            Mode::Joining => self.meter.record.turned_away.add(fault, 1),
            Mode::Leaving => {}
        }
        self.end_handshake();
    }

    /// Disconnects everyone, and queues those whose sessions take a second connection to remove.
    pub(super) fn leave(&mut self, io: &mut Io) {
        if self.door.is_leaving() {
            return;
        }
        let mut no_expiry = Vec::new();
        Property::SessionExpiry(0).encode(&mut no_expiry);
        self.door.queue.clear();
        self.door.deadlines.clear();
        (self.door.mode, self.door.under_way) = (Mode::Leaving, 0);
        self.publishers.stop();
        for (slot, link) in (0..).zip(&mut self.links) {
            let can_end_session = link.protocol.is_connected() && link.protocol.version() == Version::V5;
            let properties = if link.has_session { Properties::from_encoded(&no_expiry) } else { Properties::NONE };
            link.protocol.disconnect(ReasonCode::SUCCESS, properties, &mut link.out);
            // Behind a send that is stuck, the DISCONNECT may never get there.
            link.has_session &= !can_end_session || link.sending;
            link.close(io, slot);
            if link.has_session {
                self.door.queue.push_back(slot);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_that_runs_out_before_anyone_has_tried_leaves_the_first_client_its_turn() {
        let mut doors = [0, 1].map(|core| Door::new(core, 2, 100, 50));
        doors.iter_mut().for_each(Door::shut);
        assert_eq!(doors.map(|door| door.queue), [vec![0], vec![]]);
    }
}
