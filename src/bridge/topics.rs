//! Which topics cross a bridge in one direction, and what they are called on the other side.

use std::collections::BTreeMap;

use crate::config::{BridgeTopic, Direction};
use crate::packet::{QoS, RetainHandling, SubscriptionOptions};
use crate::topic::{Filter, matches};

pub(super) struct TopicMap {
    /// In the order of the settings, and no filter twice.
    pub filters: Vec<BridgedFilter>,
    /// Those that rename come first, as in Mosquitto.
    renamings: Vec<Renaming>,
}

/// A subscription on the side that the messages come from.
pub(super) struct BridgedFilter {
    pub filter: String,
    pub options: SubscriptionOptions,
    /// Its retained messages cross on every connection, since those at QoS 0 are not queued during an outage. Not at
    /// QoS 2, where that would be a repeat, nor at QoS 1 in both directions, where it could be an echo.
    pub repeats_retained: bool,
}

struct Renaming {
    pattern: String,
    from: String,
    to: String,
}

impl TopicMap {
    /// `direction` is in or out.
    pub fn new(topics: &[BridgeTopic], direction: Direction) -> Self {
        let (mut filters, mut renamings) = (Vec::<BridgedFilter>::new(), Vec::new());
        for topic in topics.iter().filter(|topic| topic.direction == direction || topic.direction == Direction::Both) {
            let (filter, from, to) = match direction {
                Direction::In => (topic.remote_filter(), &topic.remote_prefix, &topic.local_prefix),
                _ => (topic.local_filter(), &topic.local_prefix, &topic.remote_prefix),
            };
            let Ok(Filter { group, pattern }) = Filter::parse(&filter) else { continue };
            // `$share/GROUP/` is no part of a message's topic.
            let from = from.get(filter.len() - pattern.len()..).unwrap_or_default().to_owned();
            renamings.push(Renaming { pattern: pattern.into(), from, to: to.clone() });
            let (qos, no_local, retain_handling) = (topic.qos, group.is_none(), RetainHandling::Never);
            let options = SubscriptionOptions { qos, no_local, retain_as_published: true, retain_handling };
            let repeats_retained = qos == QoS::AtMostOnce || (qos == QoS::AtLeastOnce && topic.direction == direction);
            let wanted = BridgedFilter { filter, options, repeats_retained };
            match filters.iter().position(|it| it.filter == wanted.filter) {
                Some(earlier) if filters[earlier].options.qos < qos => filters[earlier] = wanted,
                Some(_) => {}
                None => filters.push(wanted),
            }
        }
        renamings.sort_by_key(|it| it.from.is_empty() && it.to.is_empty());
        Self { filters, renamings }
    }

    pub fn subscriptions(&self) -> BTreeMap<String, SubscriptionOptions> {
        self.filters.iter().map(|it| (it.filter.clone(), it.options)).collect()
    }

    pub fn has(&self, filter: &str) -> bool {
        self.filters.iter().any(|it| it.filter == filter)
    }

    pub fn has_qos_2(&self) -> bool {
        self.filters.iter().any(|it| it.options.qos == QoS::ExactlyOnce)
    }

    /// `None` if the topic does not cross. The result may be too long or too deep to be a topic name.
    pub fn rename<'a>(&self, topic: &'a str, buffer: &'a mut String) -> Option<&'a str> {
        let Renaming { from, to, .. } = self.renamings.iter().find(|it| matches(&it.pattern, topic))?;
        buffer.clear();
        match topic.strip_prefix(from.as_str()) {
            Some(rest) if to.is_empty() => return Some(rest),
            Some(rest) => buffer.extend([to.as_str(), rest]),
            // `a/#` also matches `a`.
            None if to.is_empty() => return Some(topic),
            None => buffer.push_str(to.strip_suffix('/').unwrap_or(to)),
        }
        Some(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_loses_one_prefix_and_gains_the_other() {
        let topic = |[filter, remote_prefix, local_prefix]: [&str; 3]| BridgeTopic {
            filter: filter.into(),
            direction: Direction::In,
            remote_prefix: remote_prefix.into(),
            local_prefix: local_prefix.into(),
            ..BridgeTopic::default()
        };
        let topics = [
            ["site/#", "", ""],
            ["#", "site/7/", "here/"],
            ["", "one", "other"],
            ["ic/+", "tip", "top"],
            ["jobs/#", "$share/g/", "work/"],
            ["$share/g/tasks", "", ""],
        ];
        let crossing = TopicMap::new(&topics.map(topic), Direction::In);

        for (remote, local) in [
            ("site/8/a", Some("site/8/a")),
            ("site/7/a", Some("here/a")),
            ("site/7", Some("here")),
            ("one", Some("other")),
            ("tipic/x", Some("topic/x")),
            ("jobs/1", Some("work/jobs/1")),
            ("tasks", Some("tasks")),
            ("elsewhere", None),
        ] {
            assert_eq!(crossing.rename(remote, &mut String::new()), local, "{remote}");
        }
    }
}
