//! The past that a `$history` subscription is owed, on its way from the history's reader to the subscription's peer.
//!
//! The subscription is live from the start, and what it is given waits behind the past. Its peer sends each shard a
//! *cut*, behind the announcement of the filter. The shard notes its last mark and sends the cut back. All that it takes
//! later is live, and all that it had sent on has by then arrived. The past is what lies before the cuts.
//!
//! Some of that also arrives live meanwhile. It is left to the past, which has it in order, unless an older subscription
//! is owed it: then the past passes over it.
//!
//! Other nodes of a cluster send nothing back behind their messages, so for them this node draws a *line*: one tick, up
//! to which their messages are the past. Until then, all that comes from them is left to the past. The line is drawn
//! above all of that, and above each node's last tick at a time when the filter was known everywhere. A node is then
//! asked for what lies before the line, and first moves its own ticks beyond it.

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::Thread;

use crossbeam_queue::ArrayQueue;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Notify;

use super::batch::Span;
use super::lanes::Lanes;
use crate::limit::Count;
use crate::message::{Content, Mark, Message};
use crate::realm::Realm;
use crate::topic::matches;

pub(crate) struct Past {
    pub realm: Arc<Realm>,
    pub wanted: Wanted,
    pub cuts: Cuts,
    line: Mutex<Line>,
    is_wanted: AtomicBool,
    ready: ArrayQueue<Chunk>,
    supplier: Supplier,
    /// It counts among these.
    all: Arc<Count>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Wanted {
    pub pattern: Box<str>,
    pub since: u64,
    /// The subscriber's client id, if it has asked for No Local.
    pub not_from: Option<Box<str>>,
}

/// Where this node's own part of a past ends.
pub(crate) struct Cuts {
    /// Each shard's last tick, once it has made its cut.
    ticks: Box<[AtomicU64]>,
    awaited: AtomicUsize,
    /// For any other shard. One that is gone since a restart took all its messages before any cut.
    otherwise: u64,
    lanes: Lanes,
}

impl Cuts {
    pub(super) fn awaited(shards: usize, lanes: Lanes) -> Self {
        let ticks = (0..shards).map(|_| AtomicU64::new(u64::MAX)).collect();
        Self { ticks, awaited: shards.into(), otherwise: u64::MAX, lanes }
    }

    /// At another node's line.
    pub(crate) fn at(tick: u64) -> Self {
        Self { otherwise: tick, ..Self::awaited(0, Lanes::default()) }
    }

    /// Once they are all back.
    pub(crate) fn copy(&self) -> Self {
        let ticks = self.ticks.iter().map(|tick| tick.load(SeqCst).into()).collect();
        Self { ticks, awaited: 0.into(), otherwise: self.otherwise, lanes: self.lanes.clone() }
    }

    fn are_back(&self) -> bool {
        self.awaited.load(SeqCst) == 0
    }

    /// For a mark that was made on this node.
    pub(crate) fn come_after(&self, mark: Mark) -> bool {
        mark.tick() <= self.ticks.get(self.lanes.shard_of(mark)).map_or(self.otherwise, |cut| cut.load(SeqCst))
    }
}

/// Where the other nodes' parts end.
#[derive(Default)]
struct Line {
    is_drawn: bool,
    /// Until it is drawn, these two are of what has been left to the past. Each node has the bit of its number.
    tick: u64,
    nodes: u64,
}

/// Who is woken to give the next chunk.
pub(super) enum Supplier {
    /// The simulation has no thread for that.
    Reader(Option<Thread>),
    Task(Arc<Notify>),
}

pub(crate) enum Recalled {
    /// With its time and its mark.
    Message((u64, Mark), Message),
    /// The JSON of a notice about a gap.
    Notice(String),
}

/// What a subscriber is told of times that its replay lacks.
pub(crate) fn gap_notice(times: Span, reason: Option<&str>) -> String {
    json!({ "event": "HISTORY_GAP", "since": times.first, "until": times.last, "reason": reason }).to_string()
}

#[derive(Default)]
pub(crate) struct Chunk {
    pub items: Vec<Recalled>,
    pub is_last: bool,
}

impl Past {
    /// It has been counted in `all`.
    pub(super) fn new(realm: Arc<Realm>, wanted: Wanted, cuts: Cuts, supplier: Supplier, all: Arc<Count>) -> Self {
        let (line, is_wanted) = Default::default();
        Self { realm, wanted, cuts, line, is_wanted, ready: ArrayQueue::new(1), supplier, all }
    }

    pub(super) fn cut(&self, shard: usize, last_tick: u64) {
        self.cuts.ticks[shard].store(last_tick, SeqCst);
    }

    /// A shard's cut is back at the subscription's peer.
    pub(crate) fn note_cut(&self) {
        self.cuts.awaited.fetch_sub(1, SeqCst);
    }

    /// It is held for a few instructions, and only the drawing of the line can meet the subscription's peer there.
    fn line(&self) -> MutexGuard<'_, Line> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a recorded message that has arrived live belongs to the past.
    fn will_have(&self, mark: Mark) -> bool {
        let Some(node) = self.cuts.lanes.other_node_of(mark) else {
            return !self.cuts.are_back() && self.cuts.come_after(mark);
        };
        let mut line = self.line();
        if !line.is_drawn {
            (line.tick, line.nodes) = (line.tick.max(mark.tick()), line.nodes | 1 << node);
        }
        mark.tick() <= line.tick && line.nodes & 1 << node != 0
    }

    /// Takes the number and the last tick of each node that will be asked for its part. Gives the line's tick, and
    /// whether a message of some other node has been left to the past.
    pub(crate) fn draw_line(&self, last_ticks: impl Iterator<Item = (u8, u64)>) -> (u64, bool) {
        let mut line = self.line();
        let heard_from = std::mem::take(&mut line.nodes);
        for (node, tick) in last_ticks {
            (line.tick, line.nodes) = (line.tick.max(tick), line.nodes | 1_u64.unbounded_shl(node.into()));
        }
        line.is_drawn = true;
        (line.tick, heard_from & !line.nodes != 0)
    }

    /// For the task that supplies it: waits until a chunk is asked for. `None` once the subscription has gone.
    pub(crate) async fn await_request(past: &Weak<Self>) -> Option<()> {
        let asked = match &past.upgrade()?.supplier {
            Supplier::Task(asked) => asked.clone(),
            Supplier::Reader(_) => return None,
        };
        while !past.upgrade()?.take_request() {
            asked.notified().await;
        }
        Some(())
    }

    /// Whether the subscription's peer has asked for a chunk. With `true`, [`Self::give`] has to follow.
    pub(crate) fn take_request(&self) -> bool {
        self.is_wanted.swap(false, SeqCst)
    }

    pub(crate) fn give(&self, chunk: Chunk) {
        let taken = self.ready.push(chunk);
        debug_assert!(taken.is_ok(), "one chunk is asked for at a time");
    }
}

impl Drop for Past {
    fn drop(&mut self) {
        self.all.sub(1);
        if let Supplier::Task(asked) = &self.supplier {
            asked.notify_one();
        }
    }
}

/// The subscription's end of a [`Past`].
pub(crate) struct Recall {
    past: Arc<Past>,
    /// The session did not have this filter before.
    is_new: bool,
    live: HashSet<Mark>,
    items: std::vec::IntoIter<Recalled>,
    reached: u64,
    has_asked: bool,
    is_last: bool,
}

impl Recall {
    pub(crate) fn new(past: Arc<Past>, is_new: bool) -> Self {
        let (live, items) = Default::default();
        Self { reached: past.wanted.since, past, is_new, live, items, has_asked: false, is_last: false }
    }

    /// The time of the last message that it gave, or else that from which it was asked for.
    pub(crate) fn reached(&self) -> u64 {
        self.reached
    }

    /// For a live message that is about to be queued: whether it is left to the past instead. `is_sole` says whether
    /// only one of the session's subscriptions matches.
    pub(crate) fn takes_over(&mut self, content: &Content<'_>, is_sole: impl FnOnce() -> bool) -> bool {
        let is_past = |mark: &Mark| mark.is_recorded() && self.past.will_have(*mark);
        let Some(mark) = Mark::of(content.properties).filter(is_past) else { return false };
        let takes_over = self.is_new && matches(&self.past.wanted.pattern, content.topic) && is_sole();
        self.live.extend((!takes_over).then_some(mark));
        takes_over
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_last && self.items.len() == 0
    }

    /// With `None` before it is over, try again in a moment.
    pub(crate) fn next(&mut self) -> Option<Recalled> {
        loop {
            match self.items.next() {
                Some(Recalled::Message((_, mark), _)) if self.live.contains(&mark) => {}
                Some(item) => {
                    if let Recalled::Message((time, _), _) = item {
                        self.reached = time;
                    }
                    return Some(item);
                }
                None if self.is_last || !self.past.cuts.are_back() => return None,
                None if self.has_asked => {
                    let Chunk { items, is_last } = self.past.ready.pop()?;
                    (self.items, self.is_last, self.has_asked) = (items.into_iter(), is_last, false);
                }
                None => {
                    (self.items, self.has_asked) = (Default::default(), true);
                    self.past.is_wanted.store(true, SeqCst);
                    match &self.past.supplier {
                        Supplier::Reader(Some(reader)) => reader.unpark(),
                        Supplier::Reader(None) => {}
                        Supplier::Task(asked) => asked.notify_one(),
                    }
                }
            }
        }
    }
}

impl std::fmt::Debug for Recall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Recall({} since {})", self.past.wanted.pattern, self.past.wanted.since)
    }
}
