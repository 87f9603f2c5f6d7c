//! What comes from the gateways of all nodes, and what follows when one joins or goes.

use std::mem;

use super::peers::read_block;
use super::wire::{Item, Place};
use super::{Event, Gateway};
use crate::cluster::Incarnation;
use crate::mesh::store::Reply;
use crate::mesh::{Announcement, PeerId};
use crate::realm::{RealmId, RealmRecord};
use crate::store::Numbered;
use crate::topic::is_node_figure;

/// How far a node has got in learning what it needs to serve.
pub(super) enum Learning {
    /// Parcels and claims are `held` meanwhile. The senders' windows bound them.
    Underway {
        has_realms: bool,
        has_retained: bool,
        held: Vec<(Incarnation, Item)>,
    },
    Done,
}

impl Gateway {
    /// All members, by a view that is no older than any which has given this node a partition.
    pub(crate) fn handle_members(&mut self, members: &[Incarnation]) {
        self.read_own();
        for node in Vec::from_iter(self.peers.nodes().filter(|node| *node != self.me && !members.contains(node))) {
            self.remove_node(node);
        }
        for &node in members {
            if !self.peers.has(node) {
                self.add_node(node);
            }
        }
    }

    fn add_node(&mut self, node: Incarnation) {
        self.peers.add(node);
        self.interest.add_node(node);
        self.directory.add_node(node);
        self.send(node, self.quotas.standing());
        self.list_for(node, None);
        for partition in self.hosted_partitions() {
            self.introduce(partition, node);
        }
    }

    /// Tells a node all that this node's shards want, or all that one of its partitions does.
    pub(super) fn list_for(&mut self, node: Incarnation, partition: Option<u8>) {
        for announcement in self.interest.standing(partition.map_or(Place::Node(self.me), Place::Partition)) {
            self.send(node, Item::Announce { partition, announcement: Box::new(announcement) });
        }
        self.send(node, Item::Listed { partition });
    }

    fn remove_node(&mut self, node: Incarnation) {
        let (place, unconfirmed) = (Place::Node(node), self.give_up_line_to(node));
        self.peers.remove(node);
        self.directory.remove_node(node);
        self.quotas.forget(node);
        self.retract(place);
        self.interest.remove_node(node);
        if let Learning::Underway { held, .. } = &mut self.learning {
            held.retain(|(from, _)| *from != node);
        }
        for (message, shares, was_wanted) in unconfirmed {
            self.give_up(place, &message, &shares, was_wanted);
        }
        for partition in self.hosted_partitions() {
            self.detach(partition, node);
        }
        self.report_routes();
    }

    fn report_routes(&mut self) {
        self.events.push_back(Event::Routes(self.directory.routes()));
    }

    fn retract(&mut self, place: Place) {
        for announcement in self.interest.retractions(place) {
            self.hear(place, &announcement);
        }
    }

    pub(super) fn hear(&mut self, place: Place, announcement: &Announcement) {
        if let Some(sum) = self.interest.hear(place, announcement) {
            self.tell_backlog(&sum);
            self.mesh.announce(|| sum);
        }
    }

    pub(super) fn read_nodes(&mut self) {
        self.peers.accept();
        let realms = self.realms.clone();
        for node in Vec::from_iter(self.peers.nodes()) {
            let blocks = self.peers.receive(node);
            let mut blocks = &blocks[..];
            while let Some(items) = read_block(&mut blocks, self.now.steady, &realms) {
                items.for_each(|item| self.handle_item(node, item));
            }
        }
    }

    pub(super) fn read_own(&mut self) {
        while let Some(item) = self.peers.next_own() {
            self.handle_item(self.me, item);
        }
    }

    pub(super) fn handle_item(&mut self, from: Incarnation, item: Item) {
        let shared = self.key.shared_partition();
        let is_host = |partition: u8| self.directory.host_of(partition) == Some(from);
        match item {
            Item::Begin { partition, epoch, term, counter } => {
                self.handle_begin(from, partition, (epoch, term), counter)
            }
            Item::Announce { partition, announcement } if partition.is_none_or(is_host) => {
                self.hear(partition.map_or(Place::Node(from), Place::Partition), &announcement);
            }
            Item::Listed { partition: None } => self.directory.note_listed(Place::Node(from)),
            Item::Listed { partition: Some(partition) } if is_host(partition) => {
                self.retract(Place::Partition(partition));
                self.directory.note_listed(Place::Partition(partition));
            }
            Item::Serving(partition) if is_host(partition) => {
                self.directory.note_served(partition);
                self.report_routes();
            }
            Item::Gone(partition) if is_host(partition) => {
                self.directory.note_gone(partition);
                self.report_routes();
            }
            Item::Space { partition, is_full, largest } if is_host(partition) => {
                let (is_full, largest) = self.directory.note_space(partition, is_full, largest);
                for shard in (0..self.shards()).map(PeerId) {
                    self.reply(shard, Reply::Full(is_full));
                    self.reply(shard, Reply::LargestMessage(largest));
                }
            }
            Item::Realms { managed, is_whole } if is_host(shared) => self.adopt_realms(managed, is_whole),
            Item::RealmEnded(realm) if is_host(shared) => {
                self.events
                    .extend(self.realms.retain_managed(|id| id != realm).iter().map(|it| Event::RealmEnded(it.id)));
            }
            Item::Announce { .. }
            | Item::Listed { .. }
            | Item::Serving(_)
            | Item::Gone(_)
            | Item::Space { .. }
            | Item::Realms { .. }
            | Item::RealmEnded(_) => {}
            Item::Barrier(number) => self.gates.add_barrier(self.mesh.announced(), from, number),
            Item::WantRetained if self.has_retained() => {
                let messages = self.replica.all().filter(|(.., message)| !is_node_figure(message.topic())).collect();
                let number = *self.inlet.mark(shared);
                self.send(from, Item::Retained { messages, number });
            }
            Item::WantRetained => {}
            Item::Queued(counts) => counts.iter().for_each(|(realm, count)| self.quotas.hear(from, realm, *count)),
            Item::Retained { messages, number } => self.adopt_retained(messages, number),
            Item::Confirm { inlet, count } => self.handle_confirm(from, inlet, count),
            item => match &mut self.learning {
                Learning::Underway { held, .. } => held.push((from, item)),
                Learning::Done => self.handle_work(from, item),
            },
        }
    }

    fn handle_work(&mut self, from: Incarnation, item: Item) {
        match item {
            Item::Passed(barrier) => self.peers.note_passed(from, barrier),
            Item::Parcel(parcel) => {
                if parcel.places.has_shards() {
                    self.take_for_shards(from, &parcel);
                }
                parcel.places.partitions().for_each(|partition| self.take_for_partition(partition, from, &parcel));
            }
            Item::Answer { question, grant } => self.handle_answer(from, question, grant),
            Item::Supersede(client) => self.handle_supersede(from, client),
            Item::Displace { question, claim, is_forced } => self.handle_displace(from, question, claim, is_forced),
            Item::Slow { publisher, fill, is_passed_on } => self.slow(publisher, fill, is_passed_on),
            item => self.handle_as_host(from, item),
        }
    }

    fn handle_begin(&mut self, host: Incarnation, partition: u8, (epoch, term): (u64, u64), counter: u64) {
        if !self.directory.begin(partition, host, epoch) {
            return;
        }
        self.interest.begin_listing(partition);
        self.report_routes();
        // Only if the engine has lost commits is a mark ahead of its outbox. It would then pass over new messages.
        let mark = self.inlet.mark(partition);
        *mark = counter.min(*mark);
        self.hosted.values_mut().for_each(|hosted| hosted.limit_marks(host, partition, counter));
        if partition == self.key.shared_partition() && !self.has_retained() {
            self.send(host, Item::WantRetained);
        }
        self.send(host, self.attachment(partition, term));
        self.join_again(partition, host);
        self.send_again(partition, host);
        self.claim_again(partition, host);
    }

    pub(super) fn adopt_realms(&mut self, managed: Vec<(RealmId, Box<str>, RealmRecord)>, is_whole: bool) {
        let ids = std::collections::BTreeSet::from_iter(managed.iter().map(|(id, ..)| *id));
        for (id, name, record) in managed {
            let (has_new_key, replaced) = self.realms.adopt(id, &name, record);
            self.events.extend(has_new_key.then_some(Event::KeyReplaced));
            self.events.extend(replaced.map(|realm| Event::RealmEnded(realm.id)));
        }
        if is_whole {
            self.events
                .extend(self.realms.retain_managed(|id| ids.contains(&id)).iter().map(|it| Event::RealmEnded(it.id)));
            if !self.realms.is_complete() {
                self.realms.mark_complete();
                self.events.push_back(Event::RealmsKnown(self.realms.clone()));
            }
            if let Learning::Underway { has_realms, .. } = &mut self.learning {
                *has_realms = true;
            }
        }
    }

    pub(super) fn has_retained(&self) -> bool {
        !matches!(self.learning, Learning::Underway { has_retained: false, .. })
    }

    pub(super) fn adopt_retained(&mut self, messages: Vec<Numbered>, number: u64) {
        let Learning::Underway { has_retained: has_retained @ false, .. } = &mut self.learning else { return };
        *has_retained = true;
        *self.inlet.mark(self.key.shared_partition()) = number;
        for (number, realm, message) in messages {
            self.replica.apply(number, &message, &realm);
            self.retain_in_shards(&message, &realm);
        }
    }

    pub(super) fn finish_learning(&mut self) {
        if let Learning::Underway { has_realms: true, has_retained: true, held } = &mut self.learning
            && self.directory.are_all_listed()
        {
            let held = mem::take(held);
            self.learning = Learning::Done;
            for (from, item) in held {
                self.handle_work(from, item);
            }
        }
    }

    pub(super) fn send(&mut self, to: Incarnation, item: Item) {
        self.peers.send(to, item, self.now.steady);
    }

    /// Without a host it is not sent. What matters is said again to the next.
    pub(super) fn send_to_host(&mut self, partition: u8, item: Item) {
        if let Some(host) = self.directory.host_of(partition) {
            self.send(host, item);
        }
    }
}
