//! Writes what a mosquitto.db holds into an empty store.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::database::{Database, Session};
use super::record::{Login, Queued, StoredMessage};
use crate::auth::{Identity, Permissions};
use crate::config::Bridge;
use crate::mesh::store::StoredId;
use crate::message::{ClientKey, Content, DeliveryOptions, Message, Provenance, Stage, Subscriber};
use crate::packet::{Properties, Property, QoS};
use crate::realm::{RealmId, Realms};
use crate::routing::Retained;
use crate::shard::{Listener, Settings};
use crate::store::clock::{Clock, Reading};
use crate::store::disk::Volume;
use crate::store::engine::{self, Committer, QueueId, Storage};
use crate::store::error::Result;
use crate::store::format::{BodyRef, SessionRow, State, SubscriptionRow, Table, key};
use crate::store::queue::{Entry, Part, first_position_of};
use crate::store::realms::StoredRealms;
use crate::store::retained::{Numbering, StoredRetained};
use crate::time::{Millis, NEVER, Time, after_seconds, queued_until};
use crate::topic::{Filter, check_name, matches};

/// The checkpoint is written in pieces of about this size, which bounds the memory that they take.
const PIECE_BYTES: usize = 16 << 20;

/// What was in the file, and is not in the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct LeftOut {
    pub expired_sessions: u64,
    pub expired_messages: u64,
    pub queued_at_qos_0: u64,
    /// Messages and subscriptions whose topic has too many levels.
    pub too_deep: u64,
}

/// Leaves a checkpoint that needs no log.
pub(super) fn write(
    database: &Database<'_>,
    volume: Arc<dyn Volume>,
    settings: &Settings,
    now: Time,
) -> Result<LeftOut> {
    let (mut storage, log, _) = engine::read(volume, false)?;
    let mut writer = Writer {
        database,
        settings,
        committer: log.resume(&mut storage)?,
        storage,
        clock: Clock::resume(Reading { store: now.wall, wall: now.wall }, now),
        realms: Realms::new(),
        stored_realms: StoredRealms::default(),
        retained: StoredRetained::new(Retained::default(), &[], Numbering::From(0), true),
        bodies: vec![None; database.messages.len()],
        held: Vec::new(),
        properties: Vec::new(),
        serial: 0,
        ticket: 0,
        left_out: LeftOut::default(),
    };
    for &message in &database.retained {
        writer.retain(message, &writer.identify(database.messages[message].publisher))?;
    }
    let mut sessions = Vec::new();
    for session in &database.sessions {
        sessions.extend(writer.add_session(session)?);
    }
    for publisher in &sessions {
        for &(message, packet_id) in &publisher.found.incoming {
            writer.publish(message, publisher, &sessions)?;
            writer.storage.set_receipt(publisher.queue, packet_id, true);
        }
    }
    writer.finish()
}

struct Writer<'a> {
    database: &'a Database<'a>,
    settings: &'a Settings,
    storage: Storage,
    committer: Committer,
    /// It reads the same as the wall clock.
    clock: Clock,
    realms: Realms,
    stored_realms: StoredRealms,
    retained: StoredRetained,
    /// Of each message that is in a queue by now, or retained.
    bodies: Vec<Option<BodyRef>>,
    /// The bodies of retained messages, kept until the end in case a later message replaces them.
    held: Vec<BodyRef>,
    /// Working space.
    properties: Vec<u8>,
    serial: u64,
    ticket: u64,
    left_out: LeftOut,
}

struct WrittenSession<'a> {
    found: &'a Session<'a>,
    identity: Identity,
    permissions: Option<Arc<Permissions>>,
    queue: QueueId,
}

impl<'a> Writer<'a> {
    /// The port does not always settle it. Listeners on different addresses share one, and Mosquitto records 0 for a
    /// Unix socket, and without `per_listener_settings` also for a client that has not been back since it started.
    fn listener_of(&self, login: Login<'_>) -> Option<&'a Listener> {
        let Settings { listeners, rules, .. } = self.settings;
        let is_on_port = |it: &Listener| it.config.url.port().unwrap_or(0) == login.port;
        let has_their_policy =
            |it: &Listener| listeners.iter().any(|other| is_on_port(other) && other.config.policy == it.config.policy);
        let is_port_known = listeners.iter().any(is_on_port);
        let possible =
            listeners.iter().filter(|it| !is_port_known || is_on_port(it) || (login.port == 0 && has_their_policy(it)));
        possible.min_by_key(|it| Reverse((rules.fit(&it.config, login.username), is_on_port(it))))
    }

    fn bridge_of(&self, login: Login<'_>) -> Option<&'a Bridge> {
        self.settings.config.bridge.iter().find(|it| it.session_id() == login.client_id)
    }

    fn identify(&self, login: Login<'_>) -> Identity {
        // Mosquitto saves a bridge's own session with its username on the other broker, which means nothing here.
        if let Some(bridge) = self.bridge_of(login) {
            return Identity::of_bridge(bridge, &self.realms);
        }
        match self.listener_of(login) {
            Some(listener) => self.settings.rules.imported_identity(&listener.config, login.username, &self.realms),
            None => Identity::anonymous(self.realms.default_realm()),
        }
    }

    fn retain(&mut self, index: usize, publisher: &Identity) -> Result<()> {
        if self.admits(index, Stage::Fresh) {
            let (found, realm) = (&self.database.messages[index], publisher.realm());
            let listener = self.listener_of(found.publisher).map(|listener| &*listener.name);
            let content = Content { retain: true, ..content(found, realm.id, &self.clock, &mut self.properties) };
            // Mosquitto does not record when it was published.
            let (client_id, time) = (found.publisher.client_id, self.clock.reading().wall);
            let provenance = Provenance { client_id, owner: publisher.stored_owner(), listener, time };
            // Without a client id it is a message of Mosquitto's own, or of a plugin's.
            let message = if client_id.is_empty() {
                Message::new(&content)
            } else {
                Message::with_provenance(&content, provenance)
            };
            self.ticket += 1;
            let store = (&mut self.storage, &mut self.stored_realms);
            self.bodies[index] = self.retained.apply(store, &message, (self.ticket, realm), &self.clock);
            if let Some(body) = self.bodies[index] {
                self.storage.hold_body(body);
                self.held.push(body);
            }
        }
        self.write_piece()
    }

    fn add_session(&mut self, found: &'a Session<'a>) -> Result<Option<WrittenSession<'a>>> {
        // A bridge's session never ends, though Mosquitto 2.0 saves it with an expiry of 0.
        let is_bridge = self.bridge_of(found.login).is_some();
        let expiry = if is_bridge { u32::MAX } else { self.settings.config.limits.session_expiry(found.expiry) };
        let latest = after_seconds(self.clock.now(), expiry);
        let ends_at = found.ends_at.filter(|_| !is_bridge).map_or(latest, |wall| self.clock.steady(wall).min(latest));
        if ends_at <= self.clock.now() {
            self.left_out.expired_sessions += 1;
            return Ok(None);
        }
        // A device that is locked out of its session is worse off than it was with Mosquitto, where the id is enough.
        let anonymous = self.identify(Login { username: None, ..found.login });
        let is_anonymous = found.may_be_anonymous && self.settings.rules.still_allows(&anonymous);
        let identity = if is_anonymous { anonymous } else { self.identify(found.login) };
        let (realm, client_id, serial) = (identity.realm().clone(), found.login.client_id, self.next_serial());
        let row = SessionRow {
            id: StoredId(rand::random()),
            realm: realm.id,
            client_id: client_id.into(),
            owner: identity.stored_owner().map(Box::from),
            expiry,
            deadline: Some(self.clock.on_disk(ends_at)),
            ended: false,
        };
        self.stored_realms.hold(&mut self.storage, &realm);
        self.storage.put(Table::Sessions, &key(serial, &[]), &row.encode());
        for (&text, &subscription) in &found.subscriptions {
            if Filter::parse(text).is_err() {
                self.left_out.too_deep += 1;
                continue;
            }
            let row = SubscriptionRow { subscription, ..SubscriptionRow::default() };
            self.storage.put(Table::Subscriptions, &key(serial, text.as_bytes()), &row.encode());
        }
        let queue = self.storage.create_queue(serial);
        self.fill_queue(queue, &found.outgoing)?;
        self.write_piece()?;
        let permissions = self.settings.rules.permissions(&identity, client_id);
        Ok(Some(WrittenSession { found, identity, permissions, queue }))
    }

    /// What the client may have seen keeps its packet identifier, which here follows from its position.
    fn fill_queue(&mut self, queue: QueueId, outgoing: &[(usize, Queued)]) -> Result<()> {
        let first_sent = outgoing.iter().find(|(_, it)| it.stage != Stage::Fresh);
        let start = first_sent.map_or(0, |(_, it)| first_position_of(it.packet_id, 0));
        let (mut in_flight, mut waiting) = (BTreeMap::new(), Vec::new());
        for entry @ (_, queued) in outgoing {
            let position = (queued.stage != Stage::Fresh).then(|| first_position_of(queued.packet_id, start));
            match position.filter(|position| !in_flight.contains_key(position)) {
                Some(position) => drop(in_flight.insert(position, entry)),
                // Only a message that is yet to be sent can do without its identifier.
                None if queued.stage == Stage::Released => {}
                None => waiting.push(entry),
            }
        }
        let options = |it: &Queued| DeliveryOptions::new(it.qos, it.retain, it.ids.clone());
        for (position, (message, queued)) in in_flight {
            self.storage.skip_to(queue, Part::InFlight, position);
            self.enqueue(queue, *message, options(queued), queued.stage)?;
        }
        waiting
            .into_iter()
            .try_for_each(|(message, queued)| self.enqueue(queue, *message, options(queued), Stage::Fresh))
    }

    /// Mosquitto passes a QoS 2 message on when its PUBREL comes, and this broker at once. So one that Mosquitto was
    /// holding back is passed on here, and its PUBREL will only be acknowledged.
    fn publish(&mut self, index: usize, publisher: &WrittenSession<'_>, sessions: &[WrittenSession<'_>]) -> Result<()> {
        let message = &self.database.messages[index];
        if !self.admits(index, Stage::Fresh) {
            return Ok(());
        }
        if message.retain {
            self.retain(index, &publisher.identity)?;
        }
        let own = ClientKey(1);
        let content = Content::plain(publisher.identity.realm().id, message.topic, &[]);
        let content = Content { qos: message.qos, retain: message.retain, publisher: own, ..content };
        // A group's copy goes to its first member. Mosquitto 2.0 and 2.1 save no shared subscriptions anyway.
        let mut served_groups = Vec::new();
        for session in sessions.iter().filter(|it| it.identity.realm().id == content.realm) {
            let mut matching = Vec::new();
            for (&text, &subscription) in &session.found.subscriptions {
                if let Ok(filter) = Filter::parse(text)
                    && matches(filter.pattern, content.topic)
                    && session.permissions.as_ref().is_none_or(|it| it.may_receive(content.topic))
                    && !served_groups.contains(&filter)
                {
                    served_groups.extend(filter.group.map(|_| filter));
                    matching.push(Subscriber { session: 0, subscription });
                }
            }
            let client = if session.queue == publisher.queue { own } else { ClientKey::NOBODY };
            if let Some(options) = DeliveryOptions::live(&content, client, &matching) {
                self.enqueue(session.queue, index, options, Stage::Fresh)?;
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, queue: QueueId, index: usize, options: DeliveryOptions, stage: Stage) -> Result<()> {
        if !self.admits(index, stage) {
            return Ok(());
        }
        if options.qos == QoS::AtMostOnce && !self.settings.config.limits.queue_qos0_messages {
            self.left_out.queued_at_qos_0 += 1;
            return Ok(());
        }
        // A body does not name its realm.
        let content = content(&self.database.messages[index], RealmId::DEFAULT, &self.clock, &mut self.properties);
        let body = *self.bodies[index].get_or_insert_with(|| self.storage.add_body(&content, &self.clock));
        let expires_at = queued_until(content.expires_at, self.settings.config.limits.default_ttl, self.clock.now());
        let DeliveryOptions { qos, retain, ids, .. } = options;
        let entry = Entry { retain, ids, stage, deadline: self.clock.on_disk(expires_at), ..Entry::new(body, qos) };
        self.storage.push(queue, if stage == Stage::Fresh { Part::Waiting } else { Part::InFlight }, entry);
        self.write_piece()
    }

    /// Counts a message that is to be left out. One that has been sent no longer expires.
    fn admits(&mut self, index: usize, stage: Stage) -> bool {
        let message = &self.database.messages[index];
        if check_name(message.topic).is_err() {
            self.left_out.too_deep += 1;
        } else if stage == Stage::Fresh && deadline_of(message, &self.clock) <= self.clock.now() {
            self.left_out.expired_messages += 1;
        } else {
            return true;
        }
        false
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn write_piece(&mut self) -> Result<()> {
        if self.committer.uncommitted_bytes(&self.storage) < PIECE_BYTES {
            return Ok(());
        }
        self.committer.checkpoint_now(&mut self.storage, self.clock.now())
    }

    fn finish(mut self) -> Result<LeftOut> {
        for body in self.held {
            self.storage.release_body(body);
        }
        let state = State { clock: self.clock.reading(), serial: self.serial, ticket: self.ticket };
        self.storage.put(Table::Meta, State::KEY, &state.encode());
        self.committer.checkpoint_now(&mut self.storage, self.clock.now())?;
        self.committer.close(self.storage, self.clock.now()).map(|()| self.left_out)
    }
}

fn deadline_of(message: &StoredMessage<'_>, clock: &Clock) -> Millis {
    message.expires_at.map_or(NEVER, |wall| clock.steady(wall).min(after_seconds(clock.now(), u32::MAX - 1)))
}

/// The message as this broker keeps it: with the properties that are forwarded, and its expiry among them.
fn content<'a>(message: &StoredMessage<'a>, realm: RealmId, clock: &Clock, buffer: &'a mut Vec<u8>) -> Content<'a> {
    use Property::*;
    let &StoredMessage { topic, payload, properties, qos, retain, .. } = message;
    let expires_at = deadline_of(message, clock);
    let left = (expires_at != NEVER).then(|| expires_at.saturating_sub(clock.now()).div_ceil(1000) as u32);
    let forwarded = properties.iter().filter(|it| {
        matches!(it, PayloadFormat(_) | ContentType(_) | ResponseTopic(_) | CorrelationData(_) | User(..))
    });
    let properties = Properties::collect(buffer, forwarded.chain(left.map(MessageExpiry)));
    Content { expires_at, qos, retain, properties, ..Content::plain(realm, topic, payload) }
}
