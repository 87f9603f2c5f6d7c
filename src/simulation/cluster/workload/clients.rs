//! What the clients do, and what they see.

use super::{Run, WILL_GRACE, note};
use crate::simulation::client::{Client, Event};
use crate::simulation::cluster::SESSION_TAKEN_OVER;
use crate::simulation::cluster::model::{Inbox, Sent};
use crate::simulation::wire::{Connect, Publish, RETAIN_AS_PUBLISHED, numbered};
use crate::time::Millis;

/// A client waits so long for its CONNACK, and so long after a connection that has failed.
const CONNECT_PATIENCE: Millis = 3000;
const BACKOFF: Millis = 200;
const WILLS: &str = "all/wills";
/// The durable subscriber that is there from the start, and so hears all wills.
pub(super) const WITNESS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Publisher,
    Subscriber,
    Member,
    /// It only has a will, and is durable at some times and clean at others.
    Device,
}

pub(super) struct Actor {
    pub role: Role,
    pub id: String,
    pub is_durable: bool,
    /// All that it has made, each with its node.
    pub connections: Vec<(usize, usize)>,
    pub inbox: Inbox,
    /// It makes no connection before then.
    pub away_until: Millis,
    has_session: bool,
    dialled_at: Millis,
}

/// Its number is its payload.
#[derive(Debug)]
pub(super) struct Will {
    pub connection: usize,
    /// Its client has had a CONNACK, and has neither said goodbye nor tried to come back.
    pub is_armed: bool,
    /// When its node was killed, if it was connected until then.
    pub orphaned_at: Option<Millis>,
    /// Its client has come back in time.
    pub is_cancelled: bool,
    pub heard: usize,
}

impl Actor {
    pub fn new(role: Role, index: usize, is_durable: bool) -> Self {
        let id = format!("{role:?}{index}");
        let inbox = Inbox { name: id.clone(), ..Inbox::default() };
        Self { role, id, is_durable, connections: Vec::new(), inbox, away_until: 0, has_session: false, dialled_at: 0 }
    }

    pub fn connection(&self) -> Option<usize> {
        self.connections.last().map(|(connection, _)| *connection)
    }

    pub fn filter(&self) -> Option<&'static str> {
        match self.role {
            Role::Subscriber => Some("all/#"),
            Role::Member => Some("$share/group/all/from/#"),
            Role::Publisher | Role::Device => None,
        }
    }
}

impl Run {
    /// Its connection, if that has had its CONNACK and goes on.
    pub(super) fn online(&self, actor: usize) -> Option<usize> {
        let is_online = |&it: &usize| self.cluster.clients[it].connected && !self.cluster.clients[it].is_gone();
        self.actors[actor].connection().filter(is_online)
    }

    /// Connects a client that has no connection, or has waited too long for one.
    pub(super) fn tend(&mut self, actor: usize) {
        let (now, Actor { away_until, dialled_at, .. }) = (self.cluster.now.steady, &self.actors[actor]);
        let is_due = match self.actors[actor].connection().map(|it| &self.cluster.clients[it]) {
            None => true,
            Some(client) if client.is_gone() => dialled_at + BACKOFF <= now,
            Some(client) => !client.connected && dialled_at + CONNECT_PATIENCE <= now,
        };
        if is_due && *away_until <= now && self.chance(0.5) {
            self.dial(actor);
        }
    }

    /// Ends its connection in one of three ways. Only the last of them leaves that to the cluster.
    pub(super) fn hop(&mut self, actor: usize) {
        let (Some(connection), way) = (self.actors[actor].connection(), self.pick(0..3)) else { return };
        note!(self, "{} {} #{connection}", self.actors[actor].id, ["leaves", "breaks", "abandons"][way]);
        self.note_end(actor);
        match way {
            0 => {
                self.cluster.clients[connection].disconnect(None);
                self.wills.iter_mut().filter(|it| it.connection == connection).for_each(|it| it.is_armed = false);
            }
            1 => self.cluster.clients[connection].socket.reset(),
            _ => return self.dial(actor),
        }
        if actor != WITNESS && self.actors[actor].role == Role::Subscriber && self.actors[actor].is_durable {
            // Another takes its place, so that durable subscriptions are made in the middle of storms too.
            let successor = Actor::new(Role::Subscriber, self.actors.len() + self.past_ids.len(), true);
            let Actor { id, inbox, .. } = std::mem::replace(&mut self.actors[actor], successor);
            self.past_ids.push(id);
            self.past_inboxes.push(inbox);
        }
        if self.chance(0.3) {
            self.actors[actor].away_until = self.cluster.now.steady + self.pick(0..3000);
        }
    }

    fn dial(&mut self, index: usize) {
        self.note_end(index);
        let (node, window) = (self.pick(0..self.cluster.nodes.len()), [None, Some(2)][self.pick(0..2)]);
        let changes_kind = self.actors[index].role == Role::Device && self.chance(0.3);
        let actor = &mut self.actors[index];
        actor.is_durable ^= changes_kind;
        let mut connect = Connect { receive_maximum: window, ..Connect::new(&actor.id) };
        if actor.is_durable {
            connect = connect.persistent();
        }
        if actor.role == Role::Device {
            self.wills
                .iter_mut()
                .filter(|it| Some(it.connection) == actor.connection())
                .for_each(|it| it.is_armed = false);
            connect = connect.with_will(Publish::new(WILLS, numbered(self.wills.len(), 0), 2), 0);
            let connection = self.cluster.clients.len();
            self.wills.push(Will { connection, is_armed: false, orphaned_at: None, is_cancelled: false, heard: 0 });
        }
        let connection = self.cluster.send_connect(node, connect, actor.connection());
        actor.connections.push((connection, node));
        actor.dialled_at = self.cluster.now.steady;
        let (kind, partition) =
            (if actor.is_durable { "durable" } else { "clean" }, self.cluster.key.partition_of(&actor.id));
        note!(self, "{} dials node {node} as #{connection}, {kind} in partition {partition}", actor.id);
    }

    /// A clean client's subscription ends with its connection.
    fn note_end(&mut self, index: usize) {
        let actor = &mut self.actors[index];
        if !actor.is_durable {
            self.has_group_leaked |= actor.role == Role::Member;
            let inbox = std::mem::replace(&mut actor.inbox, Inbox { name: actor.id.clone(), ..Inbox::default() });
            self.past_inboxes.extend((actor.role == Role::Subscriber).then_some(inbox));
        }
    }

    pub(super) fn publish(&mut self, publisher: usize) {
        let Some(connection) = self.online(publisher) else { return };
        let (mut qos, mut retain) = (0, false);
        for index in 0..self.pick(1..4) {
            if index == 0 || self.chance(0.3) {
                (qos, retain) = ([0, 1, 1, 2, 2][self.pick(0..5)], self.chance(0.2));
            }
            let topic = format!("all/from/{}", if self.chance(0.3) { 9 } else { publisher });
            let (number, size) = (self.model.sent.len(), if self.chance(0.01) { 100_000 } else { 0 });
            let publish = Publish { retain, ..Publish::new(&topic, numbered(number, size), qos) };
            note!(self, "{} #{connection} publishes {publish:?}", self.actors[publisher].id);
            self.cluster.clients[connection].publish(publish);
            let (is_from_durable, at) = (self.actors[publisher].is_durable, self.model.moment());
            let sent = Sent {
                publisher,
                connection,
                is_from_durable,
                topic,
                qos,
                retain,
                was_resent: false,
                at,
                acknowledged_at: None,
            };
            self.model.sent.push(sent);
        }
    }

    pub(super) fn observe(&mut self, index: usize) {
        let Some(connection) = self.actors[index].connection() else { return };
        for event in std::mem::take(&mut self.cluster.clients[connection].events) {
            note!(self, "{} #{connection} sees {event:?}", self.actors[index].id);
            let (actor, moment) = (&mut self.actors[index], self.model.moment());
            match event {
                Event::Connected { present } => self.note_connected(index, connection, present),
                Event::Confirmed(_, codes) => {
                    assert_eq!(codes, [2]);
                    actor.inbox.since.get_or_insert(moment);
                    if actor.role == Role::Member && actor.is_durable {
                        self.group.since.get_or_insert(moment);
                    }
                }
                Event::Answered(publish, code) => {
                    assert!(code < 0x80, "{publish:?} was refused with {code:#x}");
                    self.model.sent[number_of(&publish)].acknowledged_at.get_or_insert(moment);
                }
                Event::Message(will) if will.topic == WILLS => {
                    self.wills[number_of(&will)].heard += usize::from(index == WITNESS)
                }
                Event::Message(publish) if actor.role == Role::Member => self.group.got.push(number_of(&publish)),
                Event::Message(publish) => {
                    // A repeat at QoS 1 may be the last that shows, since a client hides the QoS 2 repeats after it.
                    let (inbox, number) = (&mut actor.inbox, number_of(&publish));
                    if publish.retain && (inbox.copies.insert((number, publish.packet_id)) || !publish.dup) {
                        inbox.retained.insert(publish.topic, number);
                    }
                    inbox.got.push(number);
                }
                Event::Resent(publish) => self.model.sent[number_of(&publish)].was_resent = true,
                Event::Closed(code) => {
                    let is_taken_over =
                        |will: &&mut Will| will.connection == connection && code == Some(SESSION_TAKEN_OVER);
                    self.wills.iter_mut().filter(is_taken_over).for_each(|will| will.is_armed = false);
                    self.note_end(index);
                }
                _ => {}
            }
        }
    }

    fn note_connected(&mut self, index: usize, connection: usize, is_present: bool) {
        let (actor, now) = (&mut self.actors[index], self.cluster.now.steady);
        assert!(is_present || !actor.has_session, "{} has lost its session", actor.id);
        assert!(!is_present || actor.is_durable, "{} has found a session", actor.id);
        // A device's earlier CONNECT with Clean Start may come at any time.
        actor.has_session = actor.is_durable && actor.role != Role::Device;
        if let Some(filter) = actor.filter().filter(|_| actor.inbox.since.is_none()) {
            self.cluster.clients[connection].subscribe(filter, 2 | RETAIN_AS_PUBLISHED, 0);
        }
        // A CONNECT that it has given up on may yet take the session over.
        let is_stray = |client: &Client| !client.connected && !client.socket.closed;
        let has_stray = actor.connections.iter().any(|(it, _)| is_stray(&self.cluster.clients[*it]));
        for will in self.wills.iter_mut().filter(|will| actor.connections.iter().any(|(it, _)| *it == will.connection))
        {
            will.is_armed = will.connection == connection && !has_stray;
            will.is_cancelled |= will.orphaned_at.take().is_some_and(|at| now < at + WILL_GRACE);
        }
    }
}

pub(super) fn number_of(publish: &Publish) -> usize {
    publish.text().parse().expect("every payload is a number")
}
