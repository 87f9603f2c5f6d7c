//! Mosquitto's `acl_file`, with Mosquitto's meaning.

use std::collections::HashMap;
use std::sync::Arc;

use super::tree::{Access, DENY, Names, READ, Tree, WRITE};
use crate::auth::text::lines;
use crate::config::ConfigError;
use crate::topic::Filter;

pub(in crate::auth) struct AclFile {
    /// The `topic` lines before the first `user`.
    anonymous: Arc<Tree>,
    users: HashMap<Box<str>, Arc<Tree>>,
    /// The `pattern` lines, which apply to everyone wherever they stand.
    patterns: Option<Arc<Tree>>,
}

impl AclFile {
    pub(in crate::auth) fn parse(text: &str) -> Result<Self, ConfigError> {
        let mut anonymous = Tree::default();
        let mut users = HashMap::<&str, Tree>::new();
        let mut patterns = None::<Tree>;
        let mut section = &mut anonymous;
        for (line, number) in lines(text).map(str::trim_ascii).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            match parse_line(line).map_err(|error| error.at_line(number))? {
                Line::User(name) => section = users.entry(name).or_default(),
                Line::Topic(filter, access) => section.insert(filter, access),
                Line::Pattern(filter, access) => patterns.get_or_insert_default().insert_pattern(filter, access),
            }
        }
        Ok(Self {
            anonymous: Arc::new(anonymous),
            users: users.into_iter().map(|(name, tree)| (name.into(), Arc::new(tree))).collect(),
            patterns: patterns.map(Arc::new),
        })
    }

    pub(super) fn rules_for(&self, user: Option<&str>, client_id: Option<&str>) -> FileRules {
        let own = user.map_or(Some(&self.anonymous), |name| self.users.get(name));
        let trusted = ![user, client_id].into_iter().flatten().any(has_wildcard);
        FileRules { own: own.cloned(), patterns: self.patterns.clone().filter(|_| trusted) }
    }
}

/// Mosquitto lets no `pattern` line grant anything to a client with such a name or id.
pub(in crate::auth) fn has_wildcard(name: &str) -> bool {
    name.contains(['+', '#'])
}

/// The part of the file that applies to one client.
#[derive(Clone, Debug)]
pub(super) struct FileRules {
    own: Option<Arc<Tree>>,
    patterns: Option<Arc<Tree>>,
}

impl FileRules {
    /// Those of `topic` lines and those of `pattern` lines.
    pub(super) fn parts(&self) -> [Option<&Tree>; 2] {
        [self.own.as_deref(), self.patterns()]
    }

    pub(super) fn from_parts([own, patterns]: [Option<Arc<Tree>>; 2]) -> Self {
        Self { own, patterns }
    }

    pub(super) fn patterns(&self) -> Option<&Tree> {
        self.patterns.as_deref()
    }

    pub(super) fn trees(&self) -> impl Iterator<Item = &Tree> {
        self.own.as_deref().into_iter().chain(self.patterns())
    }

    /// Whether one of the client's own `topic deny` lines covers all of `filter`, so that it could never get a message.
    pub(super) fn denies(&self, filter: &str, names: &Names) -> bool {
        self.own.as_ref().is_some_and(|own| own.access(filter, names) & DENY != 0)
    }

    /// The first of these decides: the client's own denials, its own grants, `pattern` denials, `pattern` grants.
    #[inline]
    pub(super) fn allows(&self, wanted: Access, topic: &str, names: &Names) -> bool {
        let verdict = |tree: &Option<Arc<Tree>>| {
            let access = tree.as_ref()?.access(topic, names) & (wanted | DENY);
            (access != 0).then_some(access == wanted)
        };
        verdict(&self.own).or_else(|| verdict(&self.patterns)).unwrap_or(false)
    }
}

enum Line<'a> {
    User(&'a str),
    Topic(&'a str, Access),
    Pattern(&'a str, Access),
}

fn parse_line(line: &str) -> Result<Line<'_>, ConfigError> {
    match first_word(line) {
        (word, rest) if has_invisible_space(word) || (word != "user" && has_invisible_space(first_word(rest).0)) => {
            Err(ConfigError::new("the line holds an invisible character, such as a no-break space", "retype it"))
        }
        ("user", "") => Err(ConfigError::new("`user` has no name", "write `user NAME`")),
        ("user", name) => Ok(Line::User(name)),
        ("topic", rule) => parse_rule("topic", rule).map(|(filter, access)| Line::Topic(filter, access)),
        ("pattern", rule) => parse_rule("pattern", rule).map(|(filter, access)| Line::Pattern(filter, access)),
        // The line is not shown: a password file may have been named by mistake.
        _ => Err(ConfigError::new(
            "the line does not begin with `user`, `topic` or `pattern`",
            "correct it (these words are in lower case), or put # before a comment",
        )),
    }
}

fn parse_rule<'a>(keyword: &str, rule: &'a str) -> Result<(&'a str, Access), ConfigError> {
    let form = || format!("write `{keyword} [read|write|readwrite|deny] FILTER`");
    let (filter, access) = match first_word(rule) {
        (filter, "") => (filter, READ | WRITE),
        ("read", filter) => (filter, READ),
        ("write", filter) => (filter, WRITE),
        ("readwrite", filter) => (filter, READ | WRITE),
        ("deny", filter) => (filter, DENY),
        (other, _) => {
            let remedy = format!("{}; a filter with a space in it needs the access word", form());
            return Err(ConfigError::new(format!("{other:.40?} is not a kind of access"), remedy));
        }
    };
    // Here `$share` is a level like any other, so `$share/#` is valid.
    match Filter::parse(if filter.starts_with("$share/") { &filter[1..] } else { filter }) {
        Ok(_) => Ok((filter, access)),
        Err(error) if filter.contains(" #") || filter.contains("\t#") => {
            Err(ConfigError::new(error.to_string(), "if # begins a comment, move that to a line of its own"))
        }
        Err(error) => Err(ConfigError::new(error.to_string(), form())),
    }
}

/// Text pasted from a web page can have a no-break space after `deny`, which would make the rule a grant of another topic.
fn has_invisible_space(word: &str) -> bool {
    let start = word.split_once(|c: char| c.is_whitespace() || c.is_control()).map(|(start, _)| start);
    matches!(start, Some("" | "user" | "topic" | "pattern" | "read" | "write" | "readwrite" | "deny"))
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_ascii_start()))
}
