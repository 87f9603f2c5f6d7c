//! The parcels that are not yet confirmed by all, and the lines in which they wait.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use slab::Slab;

use super::lanes::Sent;
use crate::cluster::Incarnation;
use crate::gateway::progress::ShardRequest;
use crate::gateway::wire::{Body, Inlet, Parcel, Place, PlaceSet};
use crate::mesh::node::RowKey;
use crate::time::{Millis, NEVER};

/// With so much unconfirmed in a line, its publishers are paused.
const WINDOW: usize = 4 << 20;
/// Past this, which only what cannot be paused reaches, QoS 0 is dropped.
const MOST_FOR_QOS0: usize = 16 * WINDOW;
/// QoS 0 is dropped too once a line has had no confirmation for this long.
const SILENCE: Millis = 2000;

/// The way to one inlet. A partition's stays while that moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Line {
    To(Place),
    Posts(u8),
}

impl Line {
    /// For an inlet of this node.
    pub fn of(node: Incarnation, inlet: Inlet) -> Self {
        match inlet {
            Inlet::Shards => Self::To(Place::Node(node)),
            Inlet::Partition(partition) => Self::To(Place::Partition(partition)),
            Inlet::Posts(partition) => Self::Posts(partition),
        }
    }

    pub fn place(self) -> Place {
        match self {
            Self::To(place) => place,
            Self::Posts(partition) => Place::Partition(partition),
        }
    }
}

/// What follows once all have confirmed a parcel. Each part may be missing.
#[derive(Clone, Copy, Default)]
pub(crate) struct OnConfirmed {
    pub request: Option<ShardRequest>,
    pub sent: Option<Sent>,
    /// A row to remove, in a term of a partition here.
    pub row: Option<(u8, u64, RowKey)>,
}

pub(crate) struct Flight {
    pub outbox: Option<u8>,
    pub number: u64,
    pub body: Body,
    pub then: OnConfirmed,
}

impl Flight {
    pub fn parcel(&self, places: PlaceSet) -> Parcel {
        Parcel { places, outbox: self.outbox, number: self.number, body: self.body.clone() }
    }
}

struct Queue {
    flights: VecDeque<usize>,
    /// How many of the first have been sent to a node. The others came while the partition had no host.
    sent: usize,
    /// How many of those had been sent to an earlier host too.
    resent: usize,
    bytes: usize,
    /// When the first of them was sent, or one was last confirmed.
    moved_at: Millis,
    is_silent: bool,
}

#[derive(Default)]
pub(crate) struct Flights {
    /// Each with how many lines it is in.
    all: Slab<(Flight, usize)>,
    queues: BTreeMap<Line, Queue>,
    last_number: u64,
}

impl Flights {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// For a parcel of which this node is the source.
    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn takes_qos0(&self, line: Line) -> bool {
        self.queues.get(&line).is_none_or(|queue| !queue.is_silent && queue.bytes < MOST_FOR_QOS0)
    }

    /// Each line, of which there is at least one, comes with whether the flight has been sent on it. Says whether one
    /// of them is full.
    pub fn add(&mut self, flight: Flight, lines: impl ExactSizeIterator<Item = (Line, bool)>, now: Millis) -> bool {
        let (size, key, mut is_full) = (flight.body.size(), self.all.insert((flight, lines.len())), false);
        for (line, is_sent) in lines {
            let empty =
                || Queue { flights: VecDeque::new(), sent: 0, resent: 0, bytes: 0, moved_at: now, is_silent: false };
            let queue = self.queues.entry(line).or_insert_with(empty);
            if queue.flights.is_empty() {
                queue.moved_at = now;
            }
            queue.flights.push_back(key);
            if is_sent {
                queue.sent = queue.flights.len();
            }
            queue.bytes += size;
            is_full |= queue.bytes > WINDOW;
        }
        is_full
    }

    /// All that wait in a line have now been sent to a new host. Returns the positions of those that have gone for the
    /// second time. Those ahead of them have gone more often.
    pub fn note_sent(&mut self, line: Line) -> Range<usize> {
        let Some(queue) = self.queues.get_mut(&line) else { return 0..0 };
        let again = queue.resent..queue.sent;
        (queue.resent, queue.sent) = (queue.sent, queue.flights.len());
        again
    }

    pub fn count(&self, line: Line) -> usize {
        self.queues.get(&line).map_or(0, |queue| queue.flights.len())
    }

    pub fn first(&self, line: Line) -> Option<&Flight> {
        self.waiting(line).next()
    }

    pub fn waiting(&self, line: Line) -> impl Iterator<Item = &Flight> {
        self.queues.get(&line).into_iter().flat_map(|queue| &queue.flights).map(|&key| &self.all[key].0)
    }

    /// Takes the first from a line, and returns what follows if that was its last.
    pub fn confirm(&mut self, line: Line, now: Millis) -> Option<OnConfirmed> {
        let queue = self.queues.get_mut(&line)?;
        let key = queue.flights.pop_front()?;
        (queue.sent, queue.resent) = (queue.sent.saturating_sub(1), queue.resent.saturating_sub(1));
        let (flight, lines) = &mut self.all[key];
        (queue.bytes, queue.moved_at, queue.is_silent) = (queue.bytes - flight.body.size(), now, false);
        *lines -= 1;
        (*lines == 0).then(|| self.all.remove(key).0.then)
    }

    /// For a line that is empty, and whose node has gone.
    pub fn forget(&mut self, line: Line) {
        self.queues.remove(&line);
    }

    pub fn next_silence(&self) -> Millis {
        let waiting = self.queues.values().filter(|queue| !queue.is_silent && !queue.flights.is_empty());
        waiting.map(|queue| queue.moved_at + SILENCE).min().unwrap_or(NEVER)
    }

    /// Says whether a line has just fallen silent.
    pub fn note_silences(&mut self, now: Millis) -> bool {
        let mut is_news = false;
        for queue in
            self.queues.values_mut().filter(|queue| !queue.flights.is_empty() && queue.moved_at + SILENCE <= now)
        {
            is_news |= !std::mem::replace(&mut queue.is_silent, true);
        }
        is_news
    }
}
