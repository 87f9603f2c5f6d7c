//! Which of one shard's requests are done. They end in any order, and a few that are stuck do not hold the rest.

use std::collections::{BTreeSet, VecDeque};

use crate::mesh::PeerId;
use crate::mesh::node::NodeReply;
use crate::mesh::store::Reply;
use crate::time::{Millis, NEVER};

/// Requests that are done wait this long for an earlier one, which is cheaper than naming it.
const PATIENCE: Millis = 10;

/// A shard's request.
#[derive(Clone, Copy)]
pub(super) struct ShardRequest {
    pub shard: PeerId,
    pub number: u64,
}

#[derive(Default)]
pub(super) struct Progress {
    /// Those that the shard has not been told of, each with whether it is done.
    open: VecDeque<(u64, bool)>,
    last_done: u64,
    /// Since when one that is done has waited for another.
    blocked_since: Option<Millis>,
    is_urgent: bool,
    stalled: BTreeSet<u64>,
    resumed: Vec<u64>,
    /// They follow the next report.
    after_report: Vec<Reply>,
}

impl Progress {
    pub fn begin(&mut self, number: u64) {
        self.open.push_back((number, false));
    }

    pub fn finish(&mut self, number: u64) {
        if let Ok(at) = self.open.binary_search_by_key(&number, |(number, _)| *number) {
            (self.open[at].1, self.last_done) = (true, self.last_done.max(number));
        } else if self.stalled.remove(&number) {
            self.resumed.push(number);
        }
    }

    /// The shard is to hear at once of all that is done, and then these.
    pub fn follow_with(&mut self, replies: impl IntoIterator<Item = Reply>) {
        self.is_urgent = true;
        self.after_report.extend(replies);
    }

    pub fn has_replies(&self) -> bool {
        self.is_urgent
    }

    pub fn next_report(&self) -> Millis {
        self.blocked_since.map_or(NEVER, |since| since + PATIENCE)
    }

    pub fn report(&mut self, now: Millis, mut send: impl FnMut(Reply)) {
        let is_eager = std::mem::take(&mut self.is_urgent) || !self.stalled.is_empty() || self.next_report() <= now;
        let (mut committed, mut stalled) = (None, Vec::new());
        let is_due = |&mut (number, is_done): &mut (u64, bool)| is_done || (is_eager && number < self.last_done);
        while let Some((number, is_done)) = self.open.pop_front_if(is_due) {
            committed = Some(number);
            stalled.extend((!is_done).then_some(number));
        }
        let is_blocked = self.open.front().is_some_and(|(number, _)| *number < self.last_done);
        self.blocked_since = is_blocked.then(|| self.blocked_since.filter(|_| committed.is_none()).unwrap_or(now));
        if !stalled.is_empty() {
            self.stalled.extend(&stalled);
            send(Reply::Node(NodeReply::Stalled(stalled)));
        }
        if !self.resumed.is_empty() {
            send(Reply::Node(NodeReply::Resumed(std::mem::take(&mut self.resumed))));
        }
        committed.map(Reply::Committed).into_iter().chain(self.after_report.drain(..)).for_each(send);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(progress: &mut Progress, now: Millis) -> Vec<String> {
        let mut told = Vec::new();
        progress.report(now, |reply| {
            told.push(match reply {
                Reply::Committed(number) => format!("committed {number}"),
                Reply::Node(NodeReply::Stalled(numbers)) => format!("stalled {numbers:?}"),
                Reply::Node(NodeReply::Resumed(numbers)) => format!("resumed {numbers:?}"),
                _ => unreachable!(),
            });
        });
        told
    }

    #[test]
    fn a_request_that_is_stuck_is_named_so_that_later_ones_can_pass() {
        let mut progress = Progress::default();
        [1, 3, 4, 7].into_iter().for_each(|number| progress.begin(number));
        [1, 4].into_iter().for_each(|number| progress.finish(number));
        assert_eq!(report(&mut progress, 100), ["committed 1"]);
        assert_eq!(progress.next_report(), 100 + PATIENCE);
        assert_eq!(report(&mut progress, 100 + PATIENCE), ["stalled [3]", "committed 4"]);
        assert_eq!(progress.next_report(), NEVER);
        [3, 7].into_iter().for_each(|number| progress.finish(number));
        assert_eq!(report(&mut progress, 200), ["resumed [3]", "committed 7"]);
    }
}
