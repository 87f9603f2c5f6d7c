//! What a dry run of a publish found, in words.

use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::packet::QoS;
use crate::shard::{DryRun, Recipient, Standing, Survey};
use crate::topic::{Filter, near_miss};

/// How many subscribers, and how many near misses, are listed.
const MAX_LISTED: usize = 100;
/// How many filters a sentence quotes.
const MAX_QUOTED: usize = 5;

/// In the order of listing: trouble first, since that is what was asked about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Denied,
    NoLocal,
    Offline,
    Full,
    Behind,
    Queued,
    Shared,
    Delivered,
    OtherRealm,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::admin) struct Subscriber {
    outcome: Outcome,
    client_id: Box<str>,
    realm: Box<str>,
    listener: Option<Box<str>>,
    filters: Vec<String>,
    qos: u8,
    /// The rest of a sentence that begins with the client's id.
    pub explanation: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::admin) struct NearMiss {
    client_id: Box<str>,
    filter: String,
    differences: Vec<String>,
    explanation: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(in crate::admin) struct Findings {
    pub subscribers: Vec<Subscriber>,
    pub subscriber_count: u64,
    /// Each behind its rank. Typing mistakes come first, being a likelier cause than a filter for another level.
    pub near_misses: Vec<(u8, NearMiss)>,
    pub near_miss_count: u64,
    /// What the one client that was asked about subscribes to instead.
    pub unmatched: Option<String>,
    by_outcome: [u64; Outcome::OtherRealm as usize + 1],
}

impl Findings {
    /// Adds what another node has found.
    pub(in crate::admin) fn join(&mut self, other: Self) {
        self.subscribers.extend(other.subscribers);
        self.subscriber_count += other.subscriber_count;
        self.near_misses.extend(other.near_misses);
        self.near_miss_count += other.near_miss_count;
        self.unmatched = self.unmatched.take().or(other.unmatched);
        for (total, more) in self.by_outcome.iter_mut().zip(other.by_outcome) {
            *total += more;
        }
        keep_first(&mut self.subscribers);
        keep_first(&mut self.near_misses);
    }

    pub(in crate::admin) fn add(&mut self, survey: Survey, run: &DryRun, config: &Config) {
        for recipient in survey.recipients {
            let (outcome, explanation) = Self::outcome_for(&recipient, config);
            let Recipient { client_id, realm, listener, mut filters, qos, .. } = recipient;
            filters.sort();
            self.subscribers.push(Subscriber {
                outcome,
                client_id,
                realm,
                listener,
                filters,
                qos: qos as u8,
                explanation,
            });
            self.by_outcome[outcome as usize] += 1;
            self.subscriber_count += 1;
        }
        for (client_id, filters) in survey.others {
            if run.to.is_some() {
                self.unmatched = Some(describe_filters(&filters));
            }
            for filter in filters {
                self.compare(run, &client_id, filter);
            }
        }
        keep_first(&mut self.subscribers);
        keep_first(&mut self.near_misses);
    }

    fn outcome_for(recipient: &Recipient, config: &Config) -> (Outcome, String) {
        let Recipient { standing, qos, takes_turns, queue, realm, .. } = recipient;
        let (waiting, bytes) = (queue.queued_messages, queue.queued_bytes);
        let (section, limit) = match queue.stored {
            Some(_) => ("persistence", config.persistence.max_queued_bytes_per_client),
            None => ("limits", config.limits.max_queued_bytes_per_client),
        };
        // The message's size is not known, so it is taken to be like those that wait.
        let is_full = waiting > 0 && limit.is_some_and(|limit| bytes + bytes / waiting > limit);
        let is_at_count = config.limits.max_queued_messages.is_some_and(|limit| waiting >= limit)
            && (*qos > QoS::AtMostOnce || *standing == Standing::Offline);
        let at_limit = format!("its queue is at {section}.max_queued_bytes_per_client");
        let missed = |outcome, cause: &str| (outcome, format!("would not get it: {cause}"));
        match standing {
            Standing::OtherRealm => missed(Outcome::OtherRealm, &format!("it is in the realm {realm:?}")),
            Standing::Denied => missed(Outcome::Denied, "its permissions do not let it read this topic"),
            Standing::OutsideMountPoint => missed(Outcome::Denied, "the topic is outside its listener's mount point"),
            Standing::NoLocal => missed(Outcome::NoLocal, "it is the publisher, and subscribed with No Local"),
            Standing::Offline if *qos == QoS::AtMostOnce && !config.limits.queue_qos0_messages => {
                missed(Outcome::Offline, "it is offline, and QoS 0 is not kept")
            }
            Standing::Offline if *takes_turns => {
                (Outcome::Shared, "is offline, so it goes to another member, or waits in its group's backlog".into())
            }
            Standing::Offline | Standing::Behind if is_at_count && !*takes_turns => {
                missed(Outcome::Full, "its queue is at limits.max_queued_messages")
            }
            Standing::Offline | Standing::Behind if is_full => match (qos, recipient.outlives_connection) {
                (QoS::AtMostOnce, _) => missed(Outcome::Full, &at_limit),
                (_, true) => (Outcome::Full, format!("would lose an older message for it: {at_limit}")),
                (_, false) => (Outcome::Full, format!("would be disconnected: {at_limit}")),
            },
            _ if *takes_turns => (Outcome::Shared, "would get it if it is its turn in its group".into()),
            Standing::Offline => {
                (Outcome::Queued, format!("is offline, and would get it on its return ({waiting} waiting)"))
            }
            Standing::Behind => (Outcome::Behind, format!("is behind, and would get it late ({waiting} waiting)")),
            Standing::Ready => (Outcome::Delivered, "would get it".into()),
        }
    }

    fn compare(&mut self, run: &DryRun, client_id: &str, filter: String) {
        let Some(parts) = Filter::parse(&filter).ok().filter(|_| run.can_match()) else { return };
        let misses = near_miss(parts.pattern, &run.topic);
        let Some(&first) = misses.first() else { return };
        self.near_miss_count += 1;
        self.near_misses.push((
            first as u8,
            NearMiss {
                client_id: client_id.into(),
                filter,
                differences: misses.iter().map(|miss| miss.name().into()).collect(),
                explanation: misses.iter().map(|miss| miss.explanation()).collect::<Vec<_>>().join("; "),
            },
        ));
    }

    pub(in crate::admin) fn summary(&self) -> String {
        use Outcome::*;
        let count = |outcomes: &[Outcome]| outcomes.iter().map(|&it| self.by_outcome[it as usize]).sum::<u64>();
        let list = |parts: &[(u64, &str)], separator| {
            let seen = parts.iter().filter(|(number, _)| *number > 0);
            seen.map(|(number, words)| format!("{number} {words}")).collect::<Vec<_>>().join(separator)
        };
        let outcomes = [
            (count(&[Delivered]), "would get it"),
            (count(&[Behind, Queued]), "would get it later"),
            (count(&[Shared]), "would take turns in a group"),
            (count(&[Full]), "with a full queue"),
            (count(&[Denied, NoLocal, Offline]), "would not get it"),
        ];
        let lead = match self.subscriber_count - count(&[OtherRealm]) {
            0 => "Nobody subscribes to it.".into(),
            1 => format!("1 subscriber: {}.", list(&outcomes, ", ")),
            many => format!("{many} subscribers: {}.", list(&outcomes, ", ")),
        };
        let misses = (self.near_miss_count, if self.near_miss_count == 1 { "near miss" } else { "near misses" });
        match list(&[(count(&[OtherRealm]), "in another realm"), misses], " and ") {
            others if others.is_empty() => lead,
            others => format!("{lead} Also {others}."),
        }
    }
}

fn describe_filters(filters: &[String]) -> String {
    let quoted: Vec<_> = filters.iter().take(MAX_QUOTED).map(|filter| format!("{filter:?}")).collect();
    match filters.len() {
        0 => "it has no subscriptions".into(),
        1..=MAX_QUOTED => format!("it subscribes only to {}", quoted.join(", ")),
        _ => format!("none of its filters matches, such as {}", quoted.join(", ")),
    }
}

fn keep_first<T: Ord>(list: &mut Vec<T>) {
    list.sort();
    list.truncate(MAX_LISTED);
}
