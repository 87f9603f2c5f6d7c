//! After a storm: all has to come to rest, and every promise to have been kept.

use std::collections::BTreeMap;

use super::clients::{Role, number_of};
use super::{Run, WILL_GRACE, note};
use crate::delivery::ledger;
use crate::simulation::cluster::process::Process;
use crate::simulation::wire::Connect;
use crate::time::{Millis, NEVER};

const PATIENCE: Millis = 60_000;

impl Run {
    pub(super) fn come_to_rest(&mut self) {
        note!(self, "the storm is over");
        self.cluster.faults.lags = vec![0.0];
        let mut engine = self.cluster.engine.state();
        (engine.failing, engine.losing, engine.doomed) = (0.0, 0.0, None);
        let jammed_until = engine.jams.values().copied().max().unwrap_or(0);
        drop(engine);
        for index in 0..self.actors.len() {
            let stays_away = self.actors[index].role == Role::Device && self.chance(0.5);
            self.actors[index].away_until = if stays_away { NEVER } else { 0 };
        }
        let (began, mut restless_at) = (self.cluster.now.steady, self.cluster.now.steady.max(jammed_until));
        while self.cluster.now.steady < restless_at + WILL_GRACE + 1000 {
            (0..self.actors.len()).for_each(|actor| self.tend(actor));
            self.pass(250);
            if let Some(why) = self.why_restless() {
                restless_at = restless_at.max(self.cluster.now.steady);
                assert!(restless_at < began + PATIENCE, "no rest: {why}");
            }
        }
        self.cluster.settle();
    }

    fn why_restless(&mut self) -> Option<String> {
        if !self.remedies.is_empty() || self.cluster.running().any(|(_, process)| !process.stalls.is_empty()) {
            return Some("a fault goes on".into());
        } else if !self.cluster.is_whole() {
            let state = |(node, it): (_, &Process)| {
                (node, it.roster.why_not_ready(self.cluster.now.steady), it.roster.routes())
            };
            return Some(format!("the cluster is not whole: {:?}", Vec::from_iter(self.cluster.running().map(state))));
        }
        for (index, actor) in self.actors.iter().enumerate().filter(|(_, actor)| actor.away_until != NEVER) {
            let why = match self.online(index) {
                None => "is not connected",
                Some(connection) if !self.cluster.clients[connection].session.is_idle() => "awaits an acknowledgement",
                Some(_) if actor.filter().is_some() && actor.inbox.since.is_none() => "awaits its SUBACK",
                Some(_) => continue,
            };
            return Some(format!("{} {why}", actor.id));
        }
        None
    }

    pub(super) fn check(&mut self) {
        for actor in &self.actors {
            let open = actor.connections.iter().filter(|(it, _)| !self.cluster.clients[*it].is_gone());
            assert!(open.clone().count() <= 1, "{} has several connections: {:?}", actor.id, Vec::from_iter(open));
        }
        let current = Vec::from_iter(self.actors.iter().filter(|it| it.role == Role::Subscriber).map(|it| &it.inbox));
        current.iter().for_each(|inbox| self.model.check_complete(inbox));
        for inbox in current.into_iter().chain(&self.past_inboxes) {
            self.model.check_no_gap(inbox);
            self.model.check_once(inbox);
            self.model.check_order(inbox);
        }
        self.check_group();
        self.check_wills();
        let values = self.retained_values();
        self.model.check_retained(&values);
        for actor in self.actors.iter().filter(|it| it.role == Role::Subscriber) {
            for (topic, value) in values.iter().filter(|(_, it)| !actor.is_durable || self.model.sent[**it].qos > 0) {
                assert_eq!(actor.inbox.retained.get(topic), Some(value), "what {} has last had of {topic}", actor.id);
            }
        }
    }

    /// Each acknowledged message has reached a member, or has been counted as dropped.
    fn check_group(&mut self) {
        let members = Vec::from_iter(self.actors.iter().filter(|it| it.role == Role::Member).map(|it| it.is_durable));
        self.drops += ledger::take().into_iter().map(|(_, count, _)| count).sum::<u64>();
        if !members.contains(&true) {
            // Nothing but the members' shards has their messages, so it is judged only while all of them stay.
            if !std::mem::take(&mut self.has_group_leaked) {
                self.model.check_complete(&self.group);
            }
            self.group.since = Some(self.model.moment());
        } else if members.contains(&false) {
            for number in self.model.missing(&self.group) {
                // MQTT-4.8.2-5: what a member that has gone held at QoS 2 goes to no other.
                let sent = &self.model.sent[number];
                assert!(sent.qos == 2 && self.drops > 0, "the group has lost {number}: {sent:?}");
                self.drops -= 1;
                self.group.got.push(number);
            }
        } else {
            self.model.check_complete(&self.group);
            self.model.check_once(&self.group);
        }
    }

    fn check_wills(&self) {
        for (number, will) in self.wills.iter().enumerate() {
            let allowed = match self.cluster.clients[will.connection].is_gone() {
                false => 0..=0,
                true if will.is_cancelled => 0..=0,
                true if will.is_armed => 1..=1,
                true => 0..=1,
            };
            assert!(allowed.contains(&will.heard), "will {number} was to be heard {allowed:?} times: {will:?}");
        }
    }

    /// By topic. Every node has to give a clean and a durable client the same.
    fn retained_values(&mut self) -> BTreeMap<String, usize> {
        let (mut probes, nodes) = (Vec::new(), Vec::from_iter(self.cluster.running().map(|(node, _)| node)));
        for node in nodes {
            for connect in [Connect::new(format!("probe{node}")), Connect::new(format!("Probe{node}")).lasting(60)] {
                probes.push(self.cluster.subscriber(node, connect, "all/from/#", 0));
            }
        }
        self.cluster.wait(200);
        let values =
            |&probe: &usize| self.cluster.received(probe).map(|it| (it.topic.clone(), number_of(it))).collect();
        let values: Vec<BTreeMap<_, _>> = probes.iter().map(values).collect();
        assert!(values.iter().all(|it| *it == values[0]), "the retained messages differ: {values:?}");
        probes.iter().for_each(|&probe| self.cluster.clients[probe].disconnect(Some(0)));
        self.cluster.wait(200);
        values[0].clone()
    }

    /// Everyone leaves for good, and nothing may be left of them.
    pub(super) fn finish(&mut self) {
        let retained = self.retained_values().len() as u64;
        for id in Vec::from_iter(self.actors.iter().map(|actor| &actor.id).chain(&self.past_ids).cloned()) {
            let connect = Connect::new(id);
            let node = self.pick(0..self.cluster.nodes.len());
            let connection = self.cluster.connect(node, connect);
            self.cluster.clients[connection].disconnect(None);
        }
        self.cluster.wait(2000);
        self.cluster.assert_empty(retained);
    }
}
