//! Each publisher's order. Messages that take one road stay in order on it, so a publisher changes road only when all
//! its earlier messages have arrived.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use ahash::RandomState;

use crate::gateway::progress::ShardRequest;
use crate::gateway::wire::Item;
use crate::mesh::PeerId;
use crate::mesh::node::Claim;
use crate::mesh::store::StoredId;
use crate::message::{ClientKey, GroupId, Message};
use crate::realm::Realm;

/// With so much waiting for its road, a publisher is paused.
const MOST_WAITING: usize = 1 << 20;

/// A message of one of this node's clients.
pub(crate) struct Outgoing {
    pub asked: ShardRequest,
    pub message: Message,
    pub groups: Vec<GroupId>,
    /// Its shard has left all routing to the gateway. The fields below are `None` without that.
    pub is_detour: bool,
    pub retain: Option<Arc<Realm>>,
    pub receipt: Option<(StoredId, u16)>,
    pub will: Option<StoredId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Road {
    Direct,
    /// Through the outbox of the publisher's partition, which is here or may be elsewhere, and perhaps on from there.
    Receipt {
        is_retained: bool,
    },
    Will {
        is_retained: bool,
    },
    Retained,
}

impl Outgoing {
    fn road(&self) -> Road {
        match (self.receipt, self.will, self.retain.is_some()) {
            (Some(_), _, is_retained) => Road::Receipt { is_retained },
            (_, Some(_), is_retained) => Road::Will { is_retained },
            (.., true) => Road::Retained,
            (.., false) => Road::Direct,
        }
    }
}

/// A message on its road.
#[derive(Clone, Copy)]
pub(crate) struct Sent {
    pub publisher: ClientKey,
    /// Its request, if the shard waits for that.
    pub asked: Option<ShardRequest>,
    pub is_detour: bool,
}

pub(crate) enum Step {
    Message(Outgoing),
    /// The rest wait until all before them have arrived. This one is for the host of the client's partition.
    Tell(Item),
    Verdict(u64),
    /// With the epoch of the host that has given it.
    Obey(u64, Order),
}

/// To give up the client's id, as in the [`Item`] of the same name.
pub(crate) enum Order {
    Displace { question: u64, claim: Box<Claim>, is_forced: bool },
    Supersede,
}

struct Lane {
    shard: PeerId,
    road: Road,
    /// How many messages are on it.
    open: usize,
    waiting: VecDeque<Step>,
    waiting_bytes: usize,
}

impl Lane {
    fn is_clear_for(&self, step: &Step) -> bool {
        self.open == 0 || matches!(step, Step::Message(outgoing) if outgoing.road() == self.road)
    }

    fn length(&self) -> usize {
        self.open + self.waiting.len()
    }
}

pub(crate) struct Lanes {
    lanes: HashMap<ClientKey, Lane, RandomState>,
    /// Each with its shard, and the length of its lane at which it goes on.
    paused: BTreeMap<ClientKey, (PeerId, usize)>,
    /// What the shards are to be told of that.
    pauses: Vec<(PeerId, ClientKey, bool)>,
}

impl Lanes {
    pub fn new(hasher: &RandomState) -> Self {
        Self { lanes: HashMap::with_hasher(hasher.clone()), paused: BTreeMap::new(), pauses: Vec::new() }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.lanes.len() + self.paused.len()
    }

    /// Gives the step back if it may be taken now. [`Self::arrive`] has to follow each message that is given back.
    pub fn enter(&mut self, client: ClientKey, step: Step) -> Option<Step> {
        let lane = match &step {
            Step::Message(Outgoing { asked, .. }) => {
                let (shard, waiting) = (asked.shard, VecDeque::new());
                let empty = Lane { shard, road: Road::Direct, open: 0, waiting, waiting_bytes: 0 };
                self.lanes.entry(client).or_insert(empty)
            }
            _ => match self.lanes.get_mut(&client) {
                Some(lane) => lane,
                None => return Some(step),
            },
        };
        let is_due = lane.waiting.is_empty() && lane.is_clear_for(&step);
        if let Step::Message(outgoing) = &step {
            lane.shard = outgoing.asked.shard;
            if is_due {
                (lane.road, lane.open) = (outgoing.road(), lane.open + 1);
            } else {
                lane.waiting_bytes += outgoing.message.size();
            }
        }
        if is_due {
            return Some(step);
        }
        lane.waiting.push_back(step);
        if lane.waiting_bytes > MOST_WAITING {
            self.pause(client);
        }
        None
    }

    /// One of its messages has arrived. [`Self::next`] has to follow until it gives nothing.
    pub fn arrive(&mut self, client: ClientKey) {
        self.lanes.get_mut(&client).expect("it has a message").open -= 1;
    }

    /// The next step that has waited, and may be taken now.
    pub fn next(&mut self, client: ClientKey) -> Option<Step> {
        let lane = self.lanes.get_mut(&client)?;
        if lane.waiting.front().is_some_and(|step| lane.is_clear_for(step)) {
            if let Some(Step::Message(outgoing)) = lane.waiting.front() {
                (lane.road, lane.open) = (outgoing.road(), lane.open + 1);
                lane.waiting_bytes -= outgoing.message.size();
            }
            return lane.waiting.pop_front();
        }
        let length = lane.length();
        if length == 0 {
            self.lanes.remove(&client);
        }
        if let Some(&(shard, _)) = self.paused.get(&client).filter(|(_, until)| length <= *until) {
            self.paused.remove(&client);
            self.pauses.push((shard, client, false));
        }
        None
    }

    /// Takes out what the clients of a partition have waiting, from the first message that needs a receipt in it.
    pub fn cancel_receipts(&mut self, partition: u8) -> Vec<Outgoing> {
        let mut cancelled = Vec::new();
        for (_, lane) in self.lanes.iter_mut().filter(|(client, _)| client.partition() == partition) {
            let mut is_behind = false;
            for step in std::mem::take(&mut lane.waiting) {
                match step {
                    Step::Message(outgoing) if outgoing.will.is_none() && (is_behind || outgoing.receipt.is_some()) => {
                        (is_behind, lane.waiting_bytes) = (true, lane.waiting_bytes - outgoing.message.size());
                        cancelled.push(outgoing);
                    }
                    step => lane.waiting.push_back(step),
                }
            }
        }
        cancelled
    }

    /// Whether it has more than direct messages under way.
    pub fn is_on_detour(&self, client: ClientKey) -> bool {
        self.lanes.get(&client).is_some_and(|lane| lane.road != Road::Direct || !lane.waiting.is_empty())
    }

    pub fn has_retained(&self, client: ClientKey) -> bool {
        let is_retained = |step: &Step| matches!(step, Step::Message(outgoing) if outgoing.retain.is_some());
        self.lanes.get(&client).is_some_and(|lane| {
            matches!(lane.road, Road::Retained | Road::Receipt { is_retained: true } | Road::Will { is_retained: true })
                || lane.waiting.iter().any(is_retained)
        })
    }

    pub fn has_verdict(&self, client: ClientKey) -> bool {
        self.lanes.get(&client).is_some_and(|lane| lane.waiting.iter().any(|step| matches!(step, Step::Verdict(_))))
    }

    /// Pauses a publisher until half of its messages have arrived.
    pub fn pause(&mut self, client: ClientKey) {
        if let Some(lane) = self.lanes.get(&client) {
            self.paused.entry(client).or_insert_with(|| {
                self.pauses.push((lane.shard, client, true));
                (lane.shard, lane.length() / 2)
            });
        }
    }

    /// Those that still feed a line which is full are paused again by their next message.
    pub fn resume_all(&mut self) {
        self.pauses
            .extend(std::mem::take(&mut self.paused).into_iter().map(|(client, (shard, _))| (shard, client, false)));
    }

    pub fn take_pauses(&mut self) -> Vec<(PeerId, ClientKey, bool)> {
        std::mem::take(&mut self.pauses)
    }
}
