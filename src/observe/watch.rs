//! A live trace: which lines it wants, and the bounded queue that takes them from the peers.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_queue::ArrayQueue;
use serde::Serialize;

use super::event::Event;
use super::packets::{Direction, details, shortened};
use super::payload::Payload;
use super::record::{Arrival, Fate, Step, Who};
use crate::message::{ClientKey, Content, DropReason, Lost, Mark};
use crate::packet::{Packet, ReasonCode};
use crate::realm::{ClusterKey, Realm, RealmId};
use crate::topic::{Filter, covers, matches};

const MAX_LINES: usize = 2048;
/// A message is followed until a later one takes its place among these.
const FOLLOWED: usize = 1 << 14;
/// The most deliveries whose acknowledgement one peer awaits for one trace.
const MAX_UNACKNOWLEDGED: usize = 4096;
const LONGEST_PAYLOAD: usize = 4096;

/// What is absent selects everything.
#[derive(Default)]
pub(crate) struct Interest {
    pub realm: Option<String>,
    pub client_id: Option<String>,
    pub pattern: Option<String>,
    pub payloads: bool,
    /// In a cluster the client's messages may have entered on another node, so their marks are not among those that are followed.
    pub cluster: Option<ClusterKey>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Line {
    Event {
        realm: Box<str>,
        #[serde(flatten)]
        event: Event,
    },
    Traffic(Traffic),
}

#[derive(Default, Serialize)]
pub(crate) struct Traffic {
    time: u64,
    event: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    realm: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    client_id: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Mark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(flatten)]
    more: Option<More>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum More {
    Packet {
        direction: Direction,
        packet: &'static str,
        details: String,
    },
    Message {
        qos: u8,
        retain: bool,
        bytes: usize,
        fate: Fate,
        #[serde(flatten)]
        payload: Option<Payload>,
    },
    Count {
        count: u64,
    },
}

/// One trace, which all peers share.
pub(crate) struct Watcher {
    interest: Interest,
    lines: ArrayQueue<Box<Line>>,
    skipped: AtomicU64,
    followed: Box<[AtomicU64]>,
}

impl Watcher {
    pub(crate) fn new(interest: Interest) -> Arc<Self> {
        let followed = (0..FOLLOWED).map(|_| AtomicU64::new(0)).collect();
        Arc::new(Self { interest, lines: ArrayQueue::new(MAX_LINES), skipped: AtomicU64::new(0), followed })
    }

    /// The lines that wait, and then one that says how many have been skipped, if any.
    pub(crate) fn take_lines(&self, time: u64) -> Vec<Line> {
        let mut lines = Vec::from_iter((0..self.lines.len()).map_while(|_| self.lines.pop()).map(|line| *line));
        if let count @ 1.. = self.skipped.swap(0, Relaxed) {
            let more = Some(More::Count { count });
            lines.push(Line::Traffic(Traffic { time, event: "skipped", more, ..Traffic::default() }));
        }
        lines
    }

    fn place_of(&self, mark: Mark) -> &AtomicU64 {
        &self.followed[(mark.number().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) as usize % FOLLOWED]
    }

    fn follows(&self, mark: Option<Mark>) -> bool {
        mark.is_some_and(|mark| self.place_of(mark).load(Relaxed) == mark.number())
    }

    fn is_about(&self, realm: Option<&Realm>, client_id: &str) -> bool {
        self.interest.client_id.as_deref().is_none_or(|wanted| wanted == client_id)
            && self.interest.realm.as_deref().zip(realm).is_none_or(|(wanted, realm)| *wanted == *realm.name)
    }

    /// Without a topic, only a trace of all topics is interested.
    fn wants(&self, who: Who<'_>, topic: Option<&str>) -> bool {
        // The broker's own statistics are shown only to whoever names them.
        let is_chatter = who.name.is_empty() && self.interest.pattern.is_none();
        !is_chatter
            && self.is_about(Some(who.realm), who.name)
            && self.interest.pattern.as_deref().is_none_or(|pattern| topic.is_some_and(|topic| matches(pattern, topic)))
    }
}

/// One peer's part in a trace.
pub(super) struct Watch {
    pub watcher: Arc<Watcher>,
    /// The traced client's key in the realm that was last seen.
    client_key: Option<(RealmId, ClientKey)>,
    skipped: u64,
    unacknowledged: HashMap<(ClientKey, u16), (Option<Mark>, Box<str>)>,
}

impl Watch {
    pub fn new(watcher: Arc<Watcher>) -> Self {
        Self { watcher, client_key: None, skipped: 0, unacknowledged: HashMap::new() }
    }

    /// Whether the traced client has published it, on any node of a cluster.
    fn is_from_client(&mut self, realm: &Realm, content: &Content<'_>) -> bool {
        let Interest { client_id: Some(client_id), pattern, cluster: Some(key), .. } = &self.watcher.interest else {
            return false;
        };
        self.client_key.take_if(|(known, _)| *known != realm.id);
        let new = || (realm.id, ClientKey::in_cluster(key, realm.id, client_id));
        content.publisher == self.client_key.get_or_insert_with(new).1
            && self.watcher.is_about(Some(realm), client_id)
            && pattern.as_deref().is_none_or(|pattern| matches(pattern, content.topic))
    }

    pub fn report_skipped(&mut self) {
        if self.skipped > 0 {
            self.watcher.skipped.fetch_add(std::mem::take(&mut self.skipped), Relaxed);
        }
    }

    /// Says whether there was room. A line is only made if there is.
    fn show(&mut self, line: impl FnOnce() -> Line) -> bool {
        let is_shown = !self.watcher.lines.is_full() && self.watcher.lines.push(Box::new(line())).is_ok();
        self.skipped += u64::from(!is_shown);
        is_shown
    }

    pub fn would_follow(&self, from: Who<'_>, topic: &str) -> bool {
        !self.watcher.lines.is_full() && self.watcher.wants(from, Some(topic))
    }

    pub fn received(&mut self, time: u64, from: Who<'_>, content: &Content<'_>, arrival: Arrival<&str>) {
        if !self.watcher.wants(from, Some(content.topic)) {
            return;
        }
        let (message, payloads) = (Mark::of(content.properties), self.watcher.interest.payloads);
        let is_shown = self.show(|| {
            let (qos, retain, bytes) = (content.qos as u8, content.retain, content.payload.len());
            let payload = payloads.then(|| Payload::start_of(content.payload, LONGEST_PAYLOAD));
            Line::Traffic(Traffic {
                reason: if let Arrival::Refused(reason) = arrival { Some(reason.into()) } else { None },
                more: Some(More::Message { qos, retain, bytes, fate: arrival.fate(), payload }),
                ..traffic(time, "received", from, message, Some(content.topic))
            })
        });
        if let Some(mark) = message.filter(|_| is_shown) {
            self.watcher.place_of(mark).store(mark.number(), Relaxed);
        }
    }

    /// Says whether it wants to hear of the acknowledgement.
    pub fn delivery(
        &mut self,
        time: u64,
        to: Who<'_>,
        (mark, content): (Option<Mark>, Option<&Content<'_>>),
        step: Step<&str>,
    ) -> bool {
        let topic = content.map(|it| it.topic);
        let is_followed = self.watcher.follows(mark) || content.is_some_and(|it| self.is_from_client(to.realm, it));
        if !is_followed && !self.watcher.wants(to, topic) {
            return false;
        }
        let (event, reason) = match step {
            Step::Queued { .. } => ("queued", None),
            Step::Sent { .. } => ("sent", None),
            Step::Dealt => return false,
            Step::PassedOn => ("passed_on", None),
            Step::Denied => ("denied", None),
            Step::Dropped(reason) if reason == DropReason::Expired.name() => ("expired", None),
            Step::Dropped(reason) => ("dropped", Some(reason)),
        };
        // The payload of a message that is followed has been shown already.
        let shown = content.filter(|_| self.watcher.interest.payloads && !is_followed && event == "sent");
        let is_shown = self.show(|| {
            let more = shown.map(|it| {
                let (bytes, payload) = (it.payload.len(), Some(Payload::start_of(it.payload, LONGEST_PAYLOAD)));
                More::Message { qos: it.qos as u8, retain: it.retain, bytes, fate: Fate::Routed, payload }
            });
            Line::Traffic(Traffic { reason: reason.map(String::from), more, ..traffic(time, event, to, mark, topic) })
        });
        let Step::Sent { packet_id: packet_id @ 1.. } = step else { return false };
        if !is_shown || self.unacknowledged.len() >= MAX_UNACKNOWLEDGED {
            // The line of its acknowledgement, which can no longer be told from others.
            self.skipped += 1 + if is_shown { self.unacknowledged.drain().len() as u64 } else { 0 };
            return false;
        }
        self.unacknowledged.insert((to.key, packet_id), (mark, shortened(topic.unwrap_or_default()).into()));
        true
    }

    /// For those among them that have no mark, and so have had no line.
    pub fn lost(&mut self, time: u64, to: Who<'_>, lost: &Lost, reason: DropReason) {
        let count = lost.count - lost.marks.len() as u64;
        if count > 0 && self.watcher.wants(to, None) {
            let (reason, more) = (Some(reason.name().into()), Some(More::Count { count }));
            self.show(|| Line::Traffic(Traffic { reason, more, ..traffic(time, "dropped", to, None, None) }));
        }
    }

    pub fn acknowledged(&mut self, time: u64, by: Who<'_>, packet_id: u16, code: ReasonCode) {
        if let Some((mark, topic)) = self.unacknowledged.remove(&(by.key, packet_id)) {
            let reason = code.is_failure().then(|| code.to_string());
            self.show(|| Line::Traffic(Traffic { reason, ..traffic(time, "acknowledged", by, mark, Some(&topic)) }));
        }
    }

    /// A trace of a filter alone shows the subscriptions that bear on it.
    pub fn event(&mut self, realm: &Realm, event: &Event) {
        let Interest { client_id, pattern, .. } = &self.watcher.interest;
        let bears_on = |wanted: &str| {
            let filter = event.filter.as_deref().and_then(|text| Filter::parse(text).ok());
            filter.is_some_and(|it| covers(wanted, it.pattern) || covers(it.pattern, wanted))
        };
        if self.watcher.is_about(Some(realm), event.client_id.as_deref().unwrap_or_default())
            && (client_id.is_some() || pattern.as_deref().is_none_or(bears_on))
        {
            self.show(|| Line::Event { realm: realm.name.clone(), event: event.clone() });
        }
    }

    /// A trace of a filter alone has the lines about messages in their place.
    pub fn wants_packets(&self, realm: Option<&Realm>, client_id: Option<&str>) -> bool {
        let Interest { client_id: wanted, pattern, .. } = &self.watcher.interest;
        (wanted.is_some() || pattern.is_none()) && client_id.is_none_or(|id| self.watcher.is_about(realm, id))
    }

    pub fn packet(&mut self, time: u64, client_id: &str, direction: Direction, packet: &Packet<'_>) {
        if let (Packet::Publish(publish), Some(pattern)) = (packet, &self.watcher.interest.pattern)
            && !matches(pattern, publish.topic)
        {
            return;
        }
        self.show(|| {
            let more = Some(More::Packet { direction, packet: packet.name(), details: details(packet) });
            let client_id = Some(shortened(client_id).into());
            Line::Traffic(Traffic { time, event: "packet", client_id, more, ..Traffic::default() })
        });
    }
}

fn traffic(time: u64, event: &'static str, who: Who<'_>, message: Option<Mark>, topic: Option<&str>) -> Traffic {
    let (realm, client_id) = (Some(who.realm.name.clone()), Some(shortened(who.name).into()));
    Traffic {
        time,
        event,
        realm,
        client_id,
        message,
        topic: topic.map(|it| shortened(it).into()),
        ..Traffic::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::realm::Realms;

    #[test]
    fn a_clients_message_that_entered_on_another_node_is_followed_here() {
        let (realm, cluster) = (Realms::new().default_realm(), ClusterKey { secret: [1, 2], partitions: 12 });
        let key = |id| ClientKey::in_cluster(&cluster, realm.id, id);
        let (client_id, pattern) = (Some("plug".into()), Some("home/#".into()));
        let watcher = Watcher::new(Interest { client_id, pattern, cluster: Some(cluster), ..Interest::default() });
        let (mut watch, to) = (Watch::new(watcher.clone()), Who { realm: &realm, key: key("a"), name: "a" });

        for (from, topic) in [("plug", "home/door"), ("other", "home/lamp"), ("plug", "work/door")] {
            let content = Content { publisher: key(from), ..Content::plain(realm.id, topic, b"") };
            watch.delivery(0, to, (None, Some(&content)), Step::Sent { packet_id: 0 });
        }

        let lines = serde_json::json!(watcher.take_lines(0));
        assert_eq!((lines.as_array().unwrap().len(), lines[0]["topic"].as_str()), (1, Some("home/door")));
    }
}
