//! Sends a parcel once to each node that has one of its places, and again to a partition's next host.

use std::mem;

use smallvec::SmallVec;

use super::flights::{Flight, Line, OnConfirmed};
use crate::cluster::Incarnation;
use crate::gateway::Gateway;
use crate::gateway::interest::Among;
use crate::gateway::wire::{Body, Inlet, Item, Place, PlaceSet, Share};
use crate::message::{DropReason, Message};
use crate::packet::QoS;

impl Gateway {
    /// For a parcel that has one line, and this node for its source.
    pub(in crate::gateway) fn send_parcel(&mut self, line: Line, body: Body, then: OnConfirmed) {
        let number = self.flights.next_number();
        self.launch(Flight { outbox: None, number, body, then }, &[line]);
    }

    /// To these places for their plain subscriptions, and to those of its shares. `row` is its number in an outbox.
    pub(in crate::gateway) fn deliver(
        &mut self,
        mut places: Vec<Place>,
        body: Body,
        row: Option<(u8, u64)>,
        then: OnConfirmed,
    ) {
        let Body::Deliver { message, retain, shares, .. } = &body else { unreachable!("it is a message") };
        for share in shares {
            if !places.contains(&share.place) {
                places.push(share.place);
            }
        }
        let may_drop = message.qos() == QoS::AtMostOnce && retain.is_none();
        let is_reachable = |place: &Place| match *place {
            Place::Node(node) if !self.peers.has(node) => false,
            place => !may_drop || self.flights.takes_qos0(Line::To(place)),
        };
        let lines: SmallVec<[Line; 8]> = places.iter().copied().filter(is_reachable).map(Line::To).collect();
        let lost = Vec::from_iter(places.drain(..).filter(|&place| !lines.contains(&Line::To(place))));
        self.places = places;
        let lost = (!lost.is_empty()).then(|| (lost, message.clone(), shares.clone()));
        let (outbox, number) = row.unzip();
        let number = number.unwrap_or_else(|| self.flights.next_number());
        self.launch(Flight { outbox, number, body, then }, &lines);
        if let Some((places, message, shares)) = lost {
            for place in places {
                self.give_up(place, &message, &shares, true);
            }
        }
    }

    pub(in crate::gateway) fn launch_row(
        &mut self,
        (outbox, number): (u8, u64),
        line: Line,
        body: Body,
        then: OnConfirmed,
    ) {
        self.launch(Flight { outbox: Some(outbox), number, body, then }, &[line]);
    }

    fn launch(&mut self, flight: Flight, lines: &[Line]) {
        if lines.is_empty() {
            return self.arrivals.push_back(flight.then);
        }
        let mut nodes = SmallVec::<[(Incarnation, PlaceSet); 8]>::new();
        let hosts: SmallVec<[_; 8]> = lines.iter().map(|&line| (line, self.directory.node_of(line.place()))).collect();
        for (place, node) in hosts.iter().filter_map(|&(line, node)| Some((line.place(), node?))) {
            match nodes.iter_mut().find(|(known, _)| *known == node) {
                Some((_, set)) => *set = set.with(place),
                None => nodes.push((node, PlaceSet::default().with(place))),
            }
        }
        for (node, places) in nodes {
            self.send(node, Item::Parcel(flight.parcel(places)));
        }
        let sent = flight.then.sent;
        if self.flights.add(flight, hosts.iter().map(|(line, node)| (*line, node.is_some())), self.now.steady)
            && let Some(sent) = sent
        {
            self.lanes.pause(sent.publisher);
        }
    }

    /// A will is saved before it is posted, so the posts come last.
    ///
    /// A partition delivers QoS 0 ahead of the commit that remembers it. So what its last host may have had of that
    /// counts as lost, and goes as an empty parcel that is only confirmed.
    pub(in crate::gateway) fn send_again(&mut self, partition: u8, host: Incarnation) {
        let (place, mut lost) = (Place::Partition(partition), Vec::new());
        for line in [Line::To(place), Line::Posts(partition)] {
            let again = self.flights.note_sent(line);
            for (position, flight) in self.flights.waiting(line).enumerate() {
                let mut parcel = flight.parcel(PlaceSet::default().with(place));
                if let Body::Deliver { message, is_for_filters, shares, .. } = &mut parcel.body
                    && message.qos() == QoS::AtMostOnce
                    && position < again.end
                {
                    let emptied = (message.clone(), mem::take(shares), mem::take(is_for_filters));
                    lost.extend(again.contains(&position).then_some(emptied));
                }
                self.peers.send(host, Item::Parcel(parcel), self.now.steady);
            }
        }
        for (message, shares, is_for_filters) in lost {
            let was_wanted = is_for_filters && self.interest.is_wanted_at(place, &message);
            self.give_up(place, &message, &shares, was_wanted);
        }
    }

    pub(in crate::gateway) fn handle_confirm(&mut self, from: Incarnation, inlet: Inlet, count: u64) {
        let line = Line::of(from, inlet);
        if self.directory.node_of(line.place()) == Some(from) {
            let count = count.min(self.flights.count(line) as u64);
            self.arrivals.extend((0..count).filter_map(|_| self.flights.confirm(line, self.now.steady)));
        }
    }

    /// Before its filters are forgotten. What it has not confirmed may or may not have reached its clients.
    pub(in crate::gateway) fn give_up_line_to(&mut self, node: Incarnation) -> Vec<(Message, Vec<Share>, bool)> {
        let (place, mut lost) = (Place::Node(node), Vec::new());
        while let Some(flight) = self.flights.first(Line::To(place)) {
            if let Body::Deliver { message, is_for_filters, shares, .. } = &flight.body {
                let was_wanted = *is_for_filters && self.interest.is_wanted_at(place, message);
                lost.push((message.clone(), shares.clone(), was_wanted));
            }
            self.arrivals.extend(self.flights.confirm(Line::To(place), self.now.steady));
        }
        self.flights.forget(Line::To(place));
        lost
    }

    /// Counts a message that does not get to a place. At QoS 1, another member can have a group's.
    pub(in crate::gateway) fn give_up(&mut self, place: Place, message: &Message, shares: &[Share], was_wanted: bool) {
        let shares = Vec::from_iter(shares.iter().filter(|share| share.place == place));
        if shares.is_empty() && was_wanted {
            self.count_drop(DropReason::NodeLost);
        }
        for share in shares {
            match message.qos() {
                QoS::AtLeastOnce => self.offer(share.group, message.clone(), Among::All),
                _ => self.count_drop(DropReason::NodeLost),
            }
        }
    }

    /// Does what follows the parcels that all have confirmed.
    pub(in crate::gateway) fn follow_arrivals(&mut self) {
        while let Some(OnConfirmed { request, sent, row }) = self.arrivals.pop_front() {
            if let Some(asked) = request {
                self.finish(asked);
            }
            if let Some((partition, term, key)) = row
                && let Some(hosted) = self.hosted.get_mut(&partition).filter(|hosted| hosted.term == term)
            {
                hosted.remove_row(key);
            }
            if let Some(sent) = sent {
                self.note_arrival(sent);
            }
        }
    }
}
