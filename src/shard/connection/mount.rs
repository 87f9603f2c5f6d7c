//! A listener's mount point: a prefix that its clients' topics have inside the broker, and that they never see.

use std::borrow::Cow;

use super::state::Connection;
use crate::topic::{Filter, NOTICES, split_history};

impl Connection {
    /// The broker's name for a topic of the client's. An empty one stays empty, to be refused as that.
    pub fn mount_topic<'a>(&self, topic: &'a str) -> Cow<'a, str> {
        match self.listener().mount_point() {
            Some(prefix) if !topic.is_empty() => [prefix, topic].concat().into(),
            _ => topic.into(),
        }
    }

    /// The same for a filter. A client's notices are its own, so it may ask for them by their usual name.
    pub fn mount_filter<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(prefix) = self.listener().mount_point().filter(|_| text != NOTICES) else { return text.into() };
        match Filter::parse(text) {
            // No group has a history. As it stands it is refused, and mounted it would pass for an ordinary filter.
            Ok(Filter { group: Some(_), pattern }) if split_history(pattern).is_some() => text.into(),
            Ok(Filter { group: Some(group), pattern }) => format!("$share/{group}/{prefix}{pattern}").into(),
            Ok(Filter { group: None, pattern }) => [prefix, pattern].concat().into(),
            Err(_) => text.into(),
        }
    }

    /// The mount point, if one of these filters reaches outside it, as those of a session from another listener can.
    /// What they match there has to be denied like any forbidden topic, so that a group deals it to another member.
    pub fn mount_point_short_of(&self, mut filters: impl Iterator<Item = String>) -> Option<&str> {
        let prefix = self.listener().mount_point()?;
        let is_inside =
            |text: &str| text == NOTICES || Filter::parse(text).is_ok_and(|it| it.pattern.starts_with(prefix));
        filters.any(|text| !is_inside(&text)).then_some(prefix)
    }

    /// Whether a topic is the prefix itself, which the client's `#` matches once it is mounted.
    pub fn is_mount_point(&self, topic: &str) -> bool {
        self.listener().mount_point().is_some_and(|prefix| matches!(prefix.strip_prefix(topic), Some("" | "/")))
    }

    /// The client's name for a topic. It has none for one outside the mount point, which a session that was made on
    /// another listener can still be subscribed to.
    pub fn unmount_topic<'a>(&self, topic: &'a str) -> Option<&'a str> {
        match self.listener().mount_point() {
            Some(prefix) if topic != NOTICES => topic.strip_prefix(prefix).filter(|rest| !["", NOTICES].contains(rest)),
            _ => Some(topic),
        }
    }
}
