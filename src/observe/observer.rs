//! One peer's observer. Its peer asks [`Observer::is_on`] before it tells it anything.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;
use tracing::{Level, debug};

use super::batch::Batch;
use super::event::Event;
use super::live::{LiveInterest, LiveSample, Window};
use super::packets::{Direction, details, packets_in, shortened};
use super::past::Past;
use super::record::{Arrival, Step, Who};
use super::tap::{Offered, Tap};
use super::watch::{Watch, Watcher};
use crate::config::History;
use crate::message::{Content, DropReason, Lost, Mark};
use crate::packet::{Packet, ReasonCode, Version};
use crate::realm::{Realm, RealmId};
use crate::time::{Millis, NEVER, Time};
use crate::topic::matches;

/// What has been noted is handed over at this size, or after this long.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_AGE: Millis = 700;
/// What a batch counts for before it has a record, which bounds how many realms have one.
const EMPTY_BATCH_BYTES: usize = 1024;

pub(crate) struct Observer {
    is_on: bool,
    sees_packets: bool,
    logs_packets: bool,
    now: Time,
    /// In the marks that it makes. A store makes none, so those of a node's partitions can all have the same.
    shard: u8,
    last_tick: u64,
    recording: Option<Recording>,
    watches: Vec<Watch>,
    windows: Vec<Window>,
}

struct Recording {
    tap: Arc<Tap>,
    hasher: RandomState,
    /// That of the realm which was last written about, and the others with their size.
    current: Option<Box<Batch>>,
    others: HashMap<RealmId, Box<Batch>, RandomState>,
    other_bytes: usize,
    due: Millis,
    gap: Option<Event>,
}

impl Recording {
    #[inline(always)]
    fn write(&mut self, realm: &Arc<Realm>, now: Millis, write: impl FnOnce(&mut Batch)) {
        let batch = match &mut self.current {
            Some(batch) if batch.realm.id == realm.id => batch,
            _ => self.turn_to(realm, now),
        };
        write(batch);
        if batch.size() + self.other_bytes >= BATCH_BYTES {
            self.hand_over();
        }
    }

    #[inline(never)]
    fn turn_to(&mut self, realm: &Arc<Realm>, now: Millis) -> &mut Box<Batch> {
        if let Some(batch) = self.current.take() {
            self.other_bytes += EMPTY_BATCH_BYTES + batch.size();
            self.others.insert(batch.realm.id, batch);
        }
        let found = self.others.remove(&realm.id);
        self.other_bytes -= found.as_ref().map_or(0, |batch| EMPTY_BATCH_BYTES + batch.size());
        self.due = self.due.min(now + BATCH_AGE);
        let new = || Box::new(Batch::new(realm.clone(), self.tap.take_buffers(), self.hasher.clone()));
        self.current.insert(found.unwrap_or_else(new))
    }

    #[inline(never)]
    fn hand_over(&mut self) {
        let mut has_room = true;
        for batch in self.current.take().into_iter().chain(self.others.drain().map(|(_, batch)| batch)) {
            if let Some(gap) = self.tap.offer(batch) {
                Event::widen(&mut self.gap, gap);
                has_room = false;
            }
        }
        self.other_bytes = 0;
        // While the history is behind, its gaps are reported at the usual interval and not one by one.
        if has_room {
            self.report_gap();
        }
    }

    fn report_gap(&mut self) {
        self.due = NEVER;
        if let Some(gap) = self.gap.take() {
            self.tap.push(Offered::Gap(Box::new(gap)));
        }
    }
}

impl Observer {
    /// With a `tap`, the history is on.
    pub(crate) fn new(peer: u16, tap: Option<Arc<Tap>>, hasher: &RandomState) -> Self {
        let last_tick = tap.as_ref().map_or(0, |tap| tap.last_tick);
        let recording = tap.map(|tap| {
            let (hasher, others) = (hasher.clone(), HashMap::with_hasher(hasher.clone()));
            Recording { tap, hasher, current: None, others, other_bytes: 0, due: NEVER, gap: None }
        });
        let (is_on, sees_packets, logs_packets, now, watches, windows) = Default::default();
        let shard = peer as u8;
        let mut observer =
            Self { is_on, sees_packets, logs_packets, now, shard, last_tick, recording, watches, windows };
        observer.reconsider();
        observer
    }

    #[inline(always)]
    pub(crate) fn is_on(&self) -> bool {
        self.is_on
    }

    #[inline(always)]
    pub(crate) fn sees_packets(&self) -> bool {
        self.sees_packets
    }

    /// After a change to the traces or to the log's level.
    pub(crate) fn reconsider(&mut self) {
        self.logs_packets = tracing::enabled!(Level::DEBUG);
        self.is_on = self.recording.is_some() || !self.watches.is_empty() || self.windows.iter().any(Window::is_open);
        self.sees_packets = self.logs_packets || self.watches.iter().any(|it| it.wants_packets(None, None));
    }

    pub(crate) fn set_watching(&mut self, watcher: Arc<Watcher>, is_watching: bool) {
        self.watches.retain(|it| !Arc::ptr_eq(&it.watcher, &watcher));
        self.watches.extend(is_watching.then(|| Watch::new(watcher)));
        self.reconsider();
    }

    /// Ends a live view's window, if it has one, and opens the next. `received` is the shard's count of messages.
    pub(crate) fn turn_live_view(&mut self, interest: Arc<LiveInterest>, received: u64) -> LiveSample {
        let last = self.windows.extract_if(.., |it| Arc::ptr_eq(&it.interest, &interest)).next();
        self.windows.push(Window::open(interest, received));
        self.reconsider();
        last.map_or(LiveSample { topics: Vec::new(), share: 1.0 }, |window| window.close(received))
    }

    pub(crate) fn end_live_view(&mut self, interest: &Arc<LiveInterest>) {
        self.windows.retain(|it| !Arc::ptr_eq(&it.interest, interest));
        self.reconsider();
    }

    #[inline]
    pub(crate) fn handle_time(&mut self, now: Time) {
        self.now = now;
    }

    /// When [`Self::tend`] next has something to hand over.
    pub(crate) fn due(&self) -> Millis {
        self.recording.as_ref().map_or(NEVER, |it| it.due)
    }

    pub(crate) fn tend(&mut self) {
        for watch in &mut self.watches {
            watch.report_skipped();
        }
        if self.due() <= self.now.steady {
            self.flush();
        }
    }

    /// Hands all that it has noted to the history.
    pub(crate) fn flush(&mut self) {
        if let Some(recording) = &mut self.recording {
            recording.hand_over();
            recording.report_gap();
        }
    }

    /// Ends this shard's part of a past, and sees that the history has all of it.
    pub(crate) fn cut(&mut self, past: &Past) {
        past.cut(self.shard.into(), self.last_tick);
        self.flush();
    }

    /// The same for the past that another node asks for, which ends at `tick`. Returns the last tick.
    pub(crate) fn pass_tick(&mut self, tick: u64) -> u64 {
        self.last_tick = self.last_tick.max(tick);
        self.flush();
        self.last_tick
    }

    /// The mark for a message that has just come, if anyone will want to know what becomes of it.
    #[inline]
    pub(crate) fn mark(&mut self, settings: &History, steady: Duration, from: Who<'_>, topic: &str) -> Option<Mark> {
        // A client's message on a `$` topic is as much of interest as any other, above all if it is refused.
        let is_in_all = from.is_client() || !topic.starts_with('$');
        let is_covered = |pattern: &String| if pattern == "#" { is_in_all } else { matches(pattern, topic) };
        let recording = self.recording.as_ref().filter(|_| settings.topics.iter().any(is_covered));
        if recording.is_none() && !self.watches.iter().any(|it| it.would_follow(from, topic)) {
            return None;
        }
        let micros = steady.as_secs() * 1_000_000 + u64::from(steady.subsec_micros());
        let tap = self.recording.as_ref().map(|it| &it.tap);
        let by_clock = tap.map_or(0, |tap| tap.first_tick) + micros * Mark::TICKS_PER_MICROSECOND;
        let least = by_clock.max(self.last_tick + 1);
        let (tick, lane) = tap.map_or((least, self.shard), |tap| tap.lanes.place(self.shard, least));
        self.last_tick = tick;
        Mark::new(tick, recording.is_some(), lane)
    }

    #[inline(always)]
    fn record(&mut self, realm: &Arc<Realm>, write: impl FnOnce(&mut Batch, u64)) {
        if let Some(recording) = &mut self.recording {
            recording.write(realm, self.now.steady, |batch| write(batch, self.now.wall));
        }
    }

    /// Comes before any step of its deliveries. It may turn the observer off, by using up a live view's budget.
    #[inline]
    pub(crate) fn received(
        &mut self,
        settings: &History,
        (from, is_will): (Who<'_>, bool),
        content: &Content<'_>,
        arrival: Arrival<&str>,
    ) {
        if let Some(mark) = Mark::of(content.properties).filter(|mark| mark.is_recorded()) {
            let with_body = settings.payloads && !matches!(arrival, Arrival::Refused(_));
            self.record(from.realm, |batch, time| {
                batch.add_message((time, mark), (from, is_will), content, arrival, with_body)
            });
        }
        for watch in &mut self.watches {
            watch.received(self.now.wall, from, content, arrival);
        }
        if !self.windows.is_empty() && !matches!(arrival, Arrival::Refused(_)) {
            self.show_live(from, content);
        }
    }

    #[inline(never)]
    fn show_live(&mut self, from: Who<'_>, content: &Content<'_>) {
        let mut has_shut = false;
        for window in self.windows.iter_mut().filter(|it| it.is_open()) {
            window.received(self.now.wall, from, content);
            has_shut |= !window.is_open();
        }
        if has_shut {
            self.reconsider();
        }
    }

    /// Says whether [`Self::acknowledged`] is wanted for it.
    #[inline]
    pub(crate) fn delivery(&mut self, to: Who<'_>, content: &Content<'_>, step: Step<&str>) -> bool {
        self.note_step(to, (Mark::of(content.properties), Some(content)), step)
    }

    /// The same where the message is not at hand.
    pub(crate) fn delivery_of(&mut self, to: Who<'_>, mark: Option<Mark>, step: Step<&str>) {
        if mark.is_some() {
            self.note_step(to, (mark, None), step);
        }
    }

    #[inline(always)]
    fn note_step(&mut self, to: Who<'_>, message: (Option<Mark>, Option<&Content<'_>>), step: Step<&str>) -> bool {
        let mut is_observed = false;
        if let Some(mark) = message.0.filter(|mark| mark.is_recorded()) {
            self.record(to.realm, |batch, time| batch.add_delivery((time, mark), to, step));
            is_observed = true;
        }
        for watch in &mut self.watches {
            is_observed |= watch.delivery(self.now.wall, to, message, step);
        }
        is_observed
    }

    pub(crate) fn lost(&mut self, to: Who<'_>, lost: &Lost, reason: DropReason) {
        for &mark in &lost.marks {
            self.delivery_of(to, Some(mark), Step::Dropped(reason.name()));
        }
        for watch in &mut self.watches {
            watch.lost(self.now.wall, to, lost, reason);
        }
    }

    #[inline]
    pub(crate) fn acknowledged(&mut self, by: Who<'_>, packet_id: u16, code: ReasonCode) {
        self.record(by.realm, |batch, time| batch.add_ack(time, by, packet_id, code.into()));
        for watch in &mut self.watches {
            watch.acknowledged(self.now.wall, by, packet_id, code);
        }
    }

    pub(crate) fn event(&mut self, realm: &Arc<Realm>, event: &Event) {
        self.record(realm, |batch, _| batch.add_event(event));
        for watch in &mut self.watches {
            watch.event(realm, event);
        }
    }

    /// Whether anyone wants this client's packets. Before its CONNECT it has no id.
    pub(crate) fn sees_packets_of(&self, realm: Option<&Realm>, client_id: Option<&str>) -> bool {
        self.logs_packets || self.watches.iter().any(|it| it.wants_packets(realm, client_id))
    }

    /// For the whole packets that `bytes` begin with.
    pub(crate) fn packets(
        &mut self,
        (realm, client_id): (Option<&Realm>, Option<&str>),
        (direction, version): (Direction, Version),
        bytes: &[u8],
    ) {
        for packet in packets_in(version, bytes) {
            let named = if let Packet::Connect(connect) = &packet { connect.client_id } else { "" };
            let client_id = client_id.unwrap_or(named);
            if self.logs_packets {
                let verb = if direction == Direction::In { "Received" } else { "Sending" };
                let details = Some(details(&packet)).filter(|it| !it.is_empty());
                debug!(client_id = shortened(client_id), details, "{verb} {}", packet.name());
            }
            for watch in self.watches.iter_mut().filter(|it| it.wants_packets(realm, Some(client_id))) {
                watch.packet(self.now.wall, client_id, direction, &packet);
            }
        }
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.flush();
    }
}
