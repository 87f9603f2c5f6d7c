//! What befalls the nodes, the engine and the links, and what ends it.

use super::clients::Role;
use super::{Run, note};
use crate::simulation::cluster::engine::Cut;
use crate::simulation::cluster::process::Thread;
use crate::time::Millis;

const MOST_NODES: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(super) enum Remedy {
    /// Once it has stopped.
    Start(usize),
    Thaw(usize),
    Reconnect(usize),
    Undrain(usize),
    RestoreEngine,
}

impl Run {
    pub(super) fn start(&mut self, node: usize) {
        let shards = self.pick(1..=3);
        note!(self, "node {node} starts with {shards} shards");
        self.cluster.start(node, shards);
    }

    pub(super) fn inject_fault(&mut self, is_mild: bool) {
        let (node, now) = (self.pick(0..self.cluster.nodes.len()), self.cluster.now.steady);
        let longest = [100, 500, 1500, 3000, 7000][self.pick(0..if is_mild { 3 } else { 5 })];
        let until = now + self.pick(0..longest);
        if self.cluster.nodes[node].process.is_none() {
            return;
        }
        let (what, remedy) = match if is_mild { [2, 4, 10, 12][self.pick(0..4)] } else { self.pick(0..14) } {
            0 | 1 => {
                self.kill(node);
                ("is killed".into(), Some(Remedy::Start(node)))
            }
            2 => {
                self.cluster.process(node).is_frozen = true;
                ("freezes".into(), Some(Remedy::Thaw(node)))
            }
            3 => {
                let cut = [Cut::Silent, Cut::Absent][self.pick(0..2)];
                self.cluster.engine.state().cuts.insert(node, cut);
                (format!("is cut off: {cut:?}"), Some(Remedy::Reconnect(node)))
            }
            4 | 5 => {
                self.cluster.process(node).set_draining(true);
                ("is drained".into(), Some(Remedy::Undrain(node)))
            }
            6 => {
                self.cluster.process(node).begin_stop(now);
                ("is stopped".into(), Some(Remedy::Start(node)))
            }
            7 if self.cluster.nodes.len() < MOST_NODES => return self.start(self.cluster.nodes.len()),
            8 if self.chance(0.5) => {
                self.cluster.engine.state().is_down = true;
                ("and all others lose the engine".into(), Some(Remedy::RestoreEngine))
            }
            8 => {
                self.cluster.engine.state().doomed = Some(node);
                ("will fail an append".into(), None)
            }
            9 => {
                let at = self.pick(0..2);
                if let Some(store) = self.cluster.process(node).stores().nth(at) {
                    store.shorten_log();
                }
                ("shortens a log".into(), None)
            }
            10 | 11 => {
                let to = self.pick(0..self.cluster.nodes.len());
                self.cluster.engine.state().jams.insert((node, to), until);
                (format!("gets no frame to node {to}"), None)
            }
            _ => {
                let partition = Thread::Partition(self.pick(0..=self.cluster.key.partitions));
                let thread = [Thread::Peer(self.pick(0..4)), partition, Thread::Membership][self.pick(0..3)];
                self.cluster.process(node).stalls.insert(thread, until);
                (format!("stalls in {thread:?}"), None)
            }
        };
        note!(self, "FAULT: node {node} {what}, until {until}");
        self.remedies.extend(remedy.map(|remedy| (until, remedy)));
    }

    fn kill(&mut self, node: usize) {
        // In a cluster that is not whole, a connection may have been given up without its client knowing.
        let process = self.cluster.process(node);
        let is_sudden = !process.is_stopping() && !process.roster.status().is_draining && self.cluster.is_whole();
        for index in 0..self.actors.len() {
            if let Some(connection) =
                self.online(index).filter(|_| is_sudden && self.actors[index].role == Role::Device)
                && self.actors[index].connections.last() == Some(&(connection, node))
                && !self.cluster.clients[connection].socket.closed
            {
                let will = self.wills.iter_mut().find(|will| will.connection == connection).expect("it has one");
                will.orphaned_at = Some(self.cluster.now.steady);
            }
        }
        let survival = [0.0, 0.5, 1.0][self.pick(0..3)];
        self.cluster.kill(node, survival);
    }

    /// Those that are due by then.
    pub(super) fn apply_remedies(&mut self, by: Millis) {
        let nodes = &self.cluster.nodes;
        let is_stopping = |node: usize| nodes[node].process.as_ref().is_some_and(|it| it.is_stopping());
        let is_due = |(at, remedy): &mut _| *at <= by && !matches!(*remedy, Remedy::Start(node) if is_stopping(node));
        for (_, remedy) in Vec::from_iter(self.remedies.extract_if(.., is_due)) {
            note!(self, "REMEDY: {remedy:?}");
            match remedy {
                Remedy::Start(node) if self.cluster.nodes[node].process.is_none() => {
                    if self.chance(0.3) {
                        self.cluster.wipe(node);
                    }
                    self.start(node);
                }
                Remedy::Start(_) => {}
                Remedy::Thaw(node) => {
                    if let Some(process) = &mut self.cluster.nodes[node].process {
                        process.is_frozen = false;
                    }
                }
                Remedy::Undrain(node) => {
                    if let Some(process) = self.cluster.nodes[node].process.as_mut().filter(|it| !it.is_stopping()) {
                        process.set_draining(false);
                    }
                }
                Remedy::Reconnect(node) => _ = self.cluster.engine.state().cuts.remove(&node),
                Remedy::RestoreEngine => self.cluster.engine.state().is_down = false,
            }
        }
    }
}
