//! Topic names, topic filters, and the index that matches one against many of the other (section 4.7).

#[cfg(feature = "broker")]
mod cache;
mod filter;
#[cfg(test)]
mod fuzz;
#[cfg(feature = "broker")]
mod index;
#[cfg(feature = "broker")]
mod levels;
mod name;
#[cfg(feature = "broker")]
mod near;
mod reserved;

#[cfg(feature = "broker")]
pub(crate) use cache::TopicMark;
pub use filter::TopicFilter;
pub(crate) use filter::{Filter, covers, matches};
#[cfg(feature = "broker")]
pub(crate) use index::{FilterKey, Index};
pub use name::TopicName;
pub(crate) use name::check_name;
#[cfg(feature = "broker")]
pub(crate) use near::near_miss;
pub(crate) use reserved::{NOTICES, is_bridge_state, is_node_figure, is_reserved, split_history};

/// The most levels that a name or a filter may have. That is 200 slashes, as in Mosquitto.
pub(crate) const MAX_LEVELS: usize = 201;

/// Why a text is not a topic name, or not a topic filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TopicError {
    /// It has no characters.
    #[error("the topic is empty")]
    Empty,
    /// It is longer than 65,535 bytes.
    #[error("the topic is longer than 65,535 bytes")]
    TooLong,
    /// It has more than 201 levels.
    #[error("the topic has more than {MAX_LEVELS} levels")]
    TooDeep,
    /// A name holds a control character or a Unicode noncharacter, or a filter holds U+0000.
    #[error("control character in a topic")]
    ControlCharacter,
    /// A name holds `+` or `#`.
    #[error("wildcard in a publish topic")]
    Wildcard,
    /// In a filter, a wildcard shares its level with other characters, or `#` is not last.
    #[error("a wildcard must fill a whole level, and # must be the last")]
    MisplacedWildcard,
    /// A filter begins with `$share/` but is not `$share/GROUP/FILTER`.
    #[error("a shared subscription is $share/GROUP/FILTER, with no wildcard in GROUP")]
    BadShare,
}

fn check_length(text: &str) -> Result<(), TopicError> {
    match text.len() {
        0 => Err(TopicError::Empty),
        1..=65_535 => Ok(()),
        _ => Err(TopicError::TooLong),
    }
}

/// What a validated, owned string offers.
macro_rules! validated_text {
    ($name:ident) => {
        impl $name {
            /// The text itself.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = TopicError;

            fn from_str(text: &str) -> Result<Self, TopicError> {
                Self::new(text)
            }
        }

        impl TryFrom<&str> for $name {
            type Error = TopicError;

            fn try_from(text: &str) -> Result<Self, TopicError> {
                Self::new(text)
            }
        }

        impl From<&$name> for $name {
            fn from(text: &$name) -> Self {
                text.clone()
            }
        }

        impl TryFrom<&String> for $name {
            type Error = TopicError;

            fn try_from(text: &String) -> Result<Self, TopicError> {
                Self::new(text)
            }
        }

        impl TryFrom<String> for $name {
            type Error = TopicError;

            fn try_from(text: String) -> Result<Self, TopicError> {
                Self::new(text)
            }
        }
    };
}
use validated_text;
