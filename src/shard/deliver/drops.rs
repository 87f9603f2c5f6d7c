//! The one way in which a message ends undelivered, and what a session gives up when it goes or ends.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use tracing::{info, warn};

use super::Courier;
#[cfg(test)]
use crate::delivery::ledger::{self, Account};
use crate::delivery::{Awaiting, Fate, Flow, reassign_at};
use crate::mesh::Settlement;
use crate::message::{Delivery, DropReason, GroupName, Lost};
use crate::observe::Step;
use crate::packet::QoS;
use crate::realm::RealmId;
use crate::shard::context::{SessionId, Timer, excerpt};

/// Whom a dropped message was for.
#[derive(Clone, Copy)]
pub(crate) enum Loser<'a> {
    Session(SessionId),
    /// A session that has ended, by its client id if that is known.
    Ended(Option<&'a str>),
    Group(Option<&'a GroupName>),
}

/// A group's filter and the name of its realm, unless that is the default one.
type GroupKey = (Option<Arc<str>>, Option<Box<str>>);

/// What groups have lost, which is logged once a second. A session keeps its own.
#[derive(Default)]
pub(super) struct UnloggedDrops(BTreeMap<(GroupKey, DropReason), u64>);

impl UnloggedDrops {
    fn add(&mut self, group: Option<&GroupName>, count: u64, reason: DropReason) {
        let realm = group.map(|it| &it.realm).filter(|realm| realm.id != RealmId::DEFAULT);
        let key = (group.map(|it| it.filter.clone()), realm.map(|realm| realm.name.clone()));
        *self.0.entry((key, reason)).or_default() += count;
    }

    pub fn log(&mut self) {
        for (((filter, realm), reason), count) in std::mem::take(&mut self.0) {
            let (group, realm) = (filter.as_deref().map(excerpt), realm.as_deref());
            match reason {
                DropReason::Expired => info!(group, realm, count, "messages expired in a group's backlog"),
                DropReason::NodeLost => {
                    warn!(
                        count,
                        reason = reason.name(),
                        "messages for the clients of a silent or lost node were dropped"
                    )
                }
                _ => warn!(group, realm, count, reason = reason.name(), "a group's messages were dropped"),
            }
        }
    }
}

pub(super) fn log_drops(client_id: Option<&str>, addr: Option<SocketAddr>, count: u64, reason: DropReason) {
    let (client_id, addr) = (client_id.map(excerpt), addr.map(tracing::field::display));
    match reason {
        DropReason::Expired => info!(client_id, addr, count, "messages expired in its queue"),
        DropReason::Disconnected | DropReason::SessionEnded => {
            info!(client_id, addr, count, reason = reason.name(), "messages were left undelivered")
        }
        _ => warn!(client_id, addr, count, reason = reason.name(), "messages dropped"),
    }
}

impl Courier<'_> {
    /// For messages that this shard has ended undelivered.
    pub fn note_drops(&mut self, loser: Loser<'_>, lost: Lost, reason: DropReason) {
        let count = lost.count;
        if self.cx.observer.is_on() {
            self.observe_lost(loser, &lost, reason);
        }
        #[cfg(test)]
        match loser {
            Loser::Session(id) => {
                let session = &self.sessions[id];
                ledger::note(Account::Client(session.realm, session.client_id.clone()), count, reason);
            }
            Loser::Ended(_) => ledger::note(Account::Unnamed, count, reason),
            Loser::Group(group) => ledger::note(Account::of_group(group), count, reason),
        }
        self.count_drops(loser, count, reason);
    }

    /// Counts messages that will not reach their recipient, and has the log and the client told. Every drop comes
    /// here, also those of the store.
    pub fn count_drops(&mut self, loser: Loser<'_>, count: u64, reason: DropReason) {
        if count == 0 {
            return;
        }
        self.cx.counters.dropped[reason as usize] += count;
        match loser {
            Loser::Session(id) => {
                let reports = self.sessions[id].reports.get_or_insert_default();
                reports.add(reason, count);
                self.cx.timers.arm(Timer::Session(id), reports.due());
            }
            Loser::Ended(client_id) => log_drops(client_id, None, count, reason),
            Loser::Group(group) => self.queues.unlogged.add(group, count, reason),
        }
    }

    /// A session will not take these deliveries. What another member of a group could take goes back to that group.
    pub(super) fn give_up(
        &mut self,
        loser: Loser<'_>,
        deliveries: impl IntoIterator<Item = Delivery>,
        why: DropReason,
    ) {
        let mut dropped = Lost::default();
        for Delivery { message, options, stage, .. } in deliveries {
            let fate = Fate::of(options.group.is_some(), options.qos, stage);
            if let (Fate::PassedOn, Loser::Session(id), true) = (fate, loser, self.cx.observer.is_on()) {
                self.observe(id, &message.content(), Step::PassedOn);
            }
            match (fate, options.lease(), options.group) {
                (Fate::PassedOn, lease @ Some(_), _) => self.settle(lease, Settlement::Returned),
                (Fate::PassedOn, None, Some(group)) => self.hand_back(group, message),
                (fate, lease, _) => {
                    self.settle(lease, Settlement::Done);
                    if fate != Fate::Delivered {
                        dropped.add(message.mark());
                    }
                }
            }
        }
        self.note_drops(loser, dropped, why);
    }

    /// The same for what the store has fed. It still has all of that above QoS 0.
    pub(super) fn give_up_feed(&mut self, loser: Loser<'_>, deliveries: impl IntoIterator<Item = Delivery>) {
        let unstored = deliveries.into_iter().filter(|delivery| delivery.packet_id == 0);
        self.give_up(loser, unstored, DropReason::Disconnected);
    }

    /// The connection has ended, and the session has not.
    pub fn suspend_flow(&mut self, id: SessionId) {
        if self.sessions[id].is_durable() {
            return self.end_flow(id);
        }
        let Some(flow) = &mut self.sessions[id].flow else { return };
        let (config, balance) = (&self.cx.settings.config, &mut self.queues.balance);
        flow.rewind(reassign_at(config, self.cx.now.steady), balance);
        let goes = |Delivery { options, .. }: &Delivery| {
            options.group.is_some() || (options.qos == QoS::AtMostOnce && !config.limits.queue_qos0_messages)
        };
        let unsent = flow.change_queue(|queue| queue.take_if(balance, goes));
        balance.note_queue(flow.held_bytes());
        self.give_up(Loser::Session(id), unsent, DropReason::Disconnected);
        self.queues.tidy(&mut self.sessions[id]);
    }

    /// An absent member's time is up, so what it was sent and another member can take passes on.
    pub(super) fn reassign(&mut self, id: SessionId) {
        let Some(flow) = &mut self.sessions[id].flow else { return };
        let passes_on =
            |it: &Delivery| Fate::of(it.options.group.is_some(), it.options.qos, it.stage) == Fate::PassedOn;
        let copies = flow.take_copies(&mut self.queues.balance, passes_on);
        self.give_up(Loser::Session(id), copies, DropReason::Disconnected);
    }

    /// Gives up all that is under way to an offline session.
    pub fn end_flow(&mut self, id: SessionId) {
        let Some(mut flow) = self.sessions[id].flow.take() else { return };
        let (loser, balance) = (Loser::Session(id), &mut self.queues.balance);
        let sent = flow.take_copies(balance, |_| true);
        let unsent = Vec::from_iter(std::iter::from_fn(|| flow.pop(balance)));
        if flow.fed {
            return self.give_up_feed(loser, unsent);
        }
        self.note_drops(
            loser,
            Lost { count: unacknowledged_without_copy(&flow), marks: Vec::new() },
            DropReason::SessionEnded,
        );
        self.give_up(loser, sent.into_iter().chain(unsent), DropReason::SessionEnded);
    }
}

fn unacknowledged_without_copy(flow: &Flow) -> u64 {
    flow.window.iter().filter(|entry| entry.awaiting != Awaiting::PubComp && !entry.given_up).count() as u64
}
