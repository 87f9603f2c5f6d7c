//! Access rules as a tree of topic levels, so that a check costs the topic's depth and not the number of rules.
//!
//! `%u` and `%c` are compared while matching, so one tree serves every client.

use hashbrown::HashTable;

use crate::varint::{Put, take_bytes, take_number};

/// What the rules that match say, as a set.
pub(super) type Access = u8;
pub(super) const READ: Access = 1;
pub(super) const WRITE: Access = 2;
pub(super) const DENY: Access = 4;

/// Up to this many literal levels are compared in turn, which beats finding the level's end and hashing it.
const FEW: usize = 4;

/// What `%u` or `%c` stands for.
#[derive(Clone, Debug)]
pub(super) struct Name {
    text: Box<str>,
    /// It is one literal level. Any other name could reach into somebody else's topics.
    plain: bool,
}

impl Name {
    pub(super) fn new(text: &str) -> Self {
        Self { text: text.into(), plain: !text.is_empty() && !text.contains(['+', '#', '/']) }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Names {
    pub user: Option<Name>,
    pub client: Option<Name>,
}

#[derive(Debug, Default)]
pub(super) struct Tree {
    root: Node,
    uses_user: bool,
    uses_client: bool,
}

#[derive(Debug, Default)]
struct Node {
    /// Of the rules that end at this level.
    here: Access,
    /// Of the rules that go on with `#`.
    below: Access,
    literals: Vec<(Box<[u8]>, Node)>,
    /// Positions in `literals`, once there are more than a few.
    index: Option<Box<Index>>,
    any: Option<Box<Node>>,
    templates: Vec<(Box<[Piece]>, Node)>,
}

#[derive(Debug)]
struct Index {
    hasher: ahash::RandomState,
    positions: HashTable<usize>,
}

#[derive(Debug, PartialEq)]
enum Piece {
    Text(Box<str>),
    User,
    Client,
}

impl Tree {
    /// Adds a valid filter in which `%u` and `%c` are ordinary characters.
    pub(super) fn insert(&mut self, filter: &str, access: Access) {
        self.root.insert(filter, access, false);
    }

    /// Adds a valid filter in which `%u` is the user and `%c` the client id.
    pub(super) fn insert_pattern(&mut self, filter: &str, access: Access) {
        self.uses_user |= filter.contains("%u");
        self.uses_client |= filter.contains("%c");
        self.root.insert(filter, access, true);
    }

    pub(super) fn uses_user(&self) -> bool {
        self.uses_user
    }

    pub(super) fn uses_client(&self) -> bool {
        self.uses_client
    }

    /// Gives `found` a filter for what each rule has in common with `filter`, until that returns false. It may give
    /// too much, and never too little.
    pub(super) fn overlaps(&self, filter: &str, names: &Names, found: &mut dyn FnMut(String) -> bool) {
        self.root.overlaps(&Vec::from_iter(filter.split('/')), &mut Vec::new(), names, found);
    }

    /// The access of all rules that cover `subject`, which is a topic or a filter.
    #[inline]
    pub(super) fn access(&self, subject: &str, names: &Names) -> Access {
        match subject.as_bytes() {
            subject @ [b'$', ..] => self.root.dollar_access(subject, names),
            // No topic has zero levels, so these two are the same filter.
            b"#" => self.root.access(b"+/#", names),
            subject => self.root.access(subject, names),
        }
    }
}

/// As bytes, for another node of a cluster.
impl Tree {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        self.root.encode(&mut Vec::new(), out);
    }

    pub(super) fn decode(mut rules: &[u8]) -> Option<Self> {
        let mut tree = Self::default();
        while !rules.is_empty() {
            let (access, is_pattern) = (take_number(&mut rules)?, take_number::<u8>(&mut rules)? != 0);
            let filter = str::from_utf8(take_bytes(&mut rules)?).ok()?;
            if is_pattern { tree.insert_pattern(filter, access) } else { tree.insert(filter, access) }
        }
        Some(tree)
    }
}

impl Names {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        for name in [&self.user, &self.client] {
            out.optional(name.as_ref().map(|name| &*name.text), Put::bytes);
        }
    }

    pub(super) fn decode(input: &mut &[u8]) -> Option<Self> {
        let mut name = || match take_number::<u8>(input)? {
            0 => Some(None),
            _ => Some(Some(Name::new(str::from_utf8(take_bytes(input)?).ok()?))),
        };
        Some(Self { user: name()?, client: name()? })
    }
}

impl Node {
    /// Its rules. `path` has the levels that lead here, each with whether it is a template.
    fn encode(&self, path: &mut Vec<(String, bool)>, out: &mut Vec<u8>) {
        for (access, last) in
            [(self.here, None), (self.below, Some("#"))].into_iter().filter(|(access, _)| *access != 0)
        {
            let filter = Vec::from_iter(path.iter().map(|(level, _)| &**level).chain(last)).join("/");
            out.number(access).number(path.iter().any(|(_, is_template)| *is_template)).bytes(filter);
        }
        let placeholders = Names { user: Some(Name::new("%u")), client: Some(Name::new("%c")) };
        let literals =
            self.literals.iter().map(|(text, node)| (String::from_utf8_lossy(text).into_owned(), false, node));
        let any = self.any.iter().map(|node| ("+".to_owned(), false, &**node));
        let templates =
            self.templates.iter().filter_map(|(pieces, node)| Some((fill(pieces, &placeholders)?, true, node)));
        for (level, is_template, node) in literals.chain(any).chain(templates) {
            path.push((level, is_template));
            node.encode(path, out);
            path.pop();
        }
    }

    fn insert(&mut self, filter: &str, access: Access, substitute: bool) {
        let mut node = self;
        for level in filter.split('/') {
            node = match level {
                "#" => {
                    node.below |= access;
                    return;
                }
                "+" => node.any.get_or_insert_default(),
                _ if substitute && (level.contains("%u") || level.contains("%c")) => node.add_template(level),
                _ => node.add_literal(level.as_bytes()),
            };
        }
        node.here |= access;
    }

    fn add_literal(&mut self, level: &[u8]) -> &mut Node {
        if let Some(position) = self.find_literal(level) {
            return &mut self.literals[position].1;
        }
        let position = self.literals.len();
        // Most nodes have one child, and a first push would make room for four.
        self.literals.reserve_exact(usize::from(position == 0));
        self.literals.push((level.into(), Node::default()));
        if position >= FEW {
            let Index { hasher, positions } = &mut **self.index.get_or_insert_with(|| {
                let hasher = ahash::RandomState::generate_with(rand::random(), rand::random(), 0, 0);
                Box::new(Index { hasher, positions: HashTable::new() })
            });
            let hash = |&position: &usize| hasher.hash_one(&*self.literals[position].0);
            for position in positions.len()..=position {
                positions.insert_unique(hash(&position), position, hash);
            }
        }
        &mut self.literals[position].1
    }

    fn add_template(&mut self, level: &str) -> &mut Node {
        let pieces = pieces(level);
        let position = self.templates.iter().position(|(other, _)| *other == pieces).unwrap_or_else(|| {
            self.templates.push((pieces, Node::default()));
            self.templates.len() - 1
        });
        &mut self.templates[position].1
    }

    /// `rest` holds at least one level. Each node is visited at most once.
    fn access(&self, rest: &[u8], names: &Names) -> Access {
        let mut access = self.below | self.literal_access(rest, names);
        if let Some(any) = &self.any
            && rest != b"#"
        {
            access |= any.access_after(&rest[level_length(rest)..], names);
        }
        for (pieces, node) in &self.templates {
            access |= node.template_access(pieces, rest, names);
        }
        access
    }

    /// Only a rule that spells out the `$` reaches such a topic (MQTT-4.7.2-1): a client named `$SYS` gains nothing.
    fn dollar_access(&self, subject: &[u8], names: &Names) -> Access {
        self.templates.iter().fold(self.literal_access(subject, names), |access, (pieces, node)| {
            let found = node.template_access(pieces, subject, names);
            access | if matches!(pieces[0], Piece::Text(_)) { found } else { found & DENY }
        })
    }

    #[inline]
    fn literal_access(&self, rest: &[u8], names: &Names) -> Access {
        self.find_literal(rest).map_or(0, |position| {
            let (level, node) = &self.literals[position];
            node.access_after(&rest[level.len()..], names)
        })
    }

    /// Finds the first level of `rest`.
    #[inline]
    fn find_literal(&self, rest: &[u8]) -> Option<usize> {
        if let Some(index) = &self.index {
            let level = &rest[..level_length(rest)];
            return index.positions.find(index.hasher.hash_one(level), |&at| *self.literals[at].0 == *level).copied();
        }
        self.literals
            .iter()
            .position(|(level, _)| rest.get(level.len()).is_none_or(|&next| next == b'/') && rest.starts_with(level))
    }

    /// This node is the one that `pieces` leads to. A name that is not plain can be denied, but is granted nothing.
    fn template_access(&self, pieces: &[Piece], mut rest: &[u8], names: &Names) -> Access {
        let mut plain = true;
        for piece in pieces {
            let text = match (piece, names) {
                (Piece::Text(text), _) => text,
                (Piece::User, Names { user: Some(name), .. }) | (Piece::Client, Names { client: Some(name), .. }) => {
                    plain &= name.plain;
                    &name.text
                }
                _ => return 0,
            };
            let Some(tail) = rest.strip_prefix(text.as_bytes()) else { return 0 };
            rest = tail;
        }
        let access = self.access_after(rest, names);
        if plain { access } else { access & DENY }
    }

    /// `tail` is what follows the text that this node matched.
    #[inline]
    fn access_after(&self, tail: &[u8], names: &Names) -> Access {
        match tail {
            [] => self.here | self.below,
            [b'/', ..] if self.is_leaf() => self.below,
            [b'/', rest @ ..] => self.access(rest, names),
            _ => 0,
        }
    }

    /// `path` leads to this node, and `rest` is what is left of the filter. Says whether to go on.
    fn overlaps(
        &self,
        rest: &[&str],
        path: &mut Vec<String>,
        names: &Names,
        found: &mut dyn FnMut(String) -> bool,
    ) -> bool {
        let ends_here = self.here != 0 && matches!(rest, [] | ["#"]);
        if (ends_here && !found(path.join("/")))
            || (self.below != 0
                && !found(Vec::from_iter(path.iter().map(|it| &**it).chain(rest.iter().copied())).join("/")))
        {
            return false;
        }
        let Some((&level, tail)) = rest.split_first() else { return true };
        let (is_wild, tail) = (matches!(level, "+" | "#"), if level == "#" { rest } else { tail });
        let literals = match self.find_literal(level.as_bytes()) {
            _ if is_wild => &self.literals[..],
            Some(position) => &self.literals[position..=position],
            None => &[],
        };
        let literals = literals.iter().map(|(text, node)| (String::from_utf8_lossy(text).into_owned(), node));
        let any = self.any.iter().map(|node| (if is_wild { "+" } else { level }.to_owned(), &**node));
        let templates = self.templates.iter().filter_map(|(pieces, node)| Some((fill(pieces, names)?, node)));
        literals.chain(any).chain(templates.filter(|(text, _)| is_wild || text == level)).all(|(text, node)| {
            path.push(text);
            let goes_on = node.overlaps(tail, path, names, found);
            path.pop();
            goes_on
        })
    }

    fn is_leaf(&self) -> bool {
        self.literals.is_empty() && self.any.is_none() && self.templates.is_empty()
    }
}

/// A level with `%u` and `%c` filled in.
fn fill(pieces: &[Piece], names: &Names) -> Option<String> {
    let texts = pieces.iter().map(|piece| match piece {
        Piece::Text(text) => Some(&**text),
        Piece::User => Some(&*names.user.as_ref()?.text),
        Piece::Client => Some(&*names.client.as_ref()?.text),
    });
    texts.collect()
}

fn level_length(rest: &[u8]) -> usize {
    rest.iter().position(|&byte| byte == b'/').unwrap_or(rest.len())
}

fn pieces(level: &str) -> Box<[Piece]> {
    let mut pieces = Vec::new();
    let mut start = 0;
    for (at, _) in level.match_indices('%') {
        let piece = match level.as_bytes().get(at + 1) {
            Some(b'u') => Piece::User,
            Some(b'c') => Piece::Client,
            _ => continue,
        };
        pieces.extend((start < at).then(|| Piece::Text(level[start..at].into())));
        pieces.push(piece);
        start = at + 2;
    }
    pieces.extend((start < level.len()).then(|| Piece::Text(level[start..].into())));
    pieces.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::topic::covers;

    fn filter(levels: &'static [&str]) -> impl Strategy<Value = String> {
        (prop::collection::vec(prop::sample::select(levels), 0..4), any::<bool>())
            .prop_map(|(levels, open)| [levels, if open { vec!["#"] } else { vec![] }].concat().join("/"))
            .prop_filter("empty", |filter| !filter.is_empty())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_tree_agrees_with_checking_each_rule(
            rules in prop::collection::vec(
                (filter(&["a", "ab", "b", "c", "d", "", "$x", "+", "%u", "%c", "%u%c", "%"]), 0..3u8), 0..24),
            subjects in prop::collection::vec(filter(&["a", "ab", "b", "d", "", "$x", "+", "%", "%u"]), 16),
        ) {
            let mut tree = Tree::default();
            rules.iter().for_each(|(rule, bit)| tree.insert_pattern(rule, 1 << bit));
            let names = Names { user: Some(Name::new("a")), client: Some(Name::new("b")) };
            for subject in subjects {
                let expected = rules
                    .iter()
                    .filter(|(rule, _)| covers(&rule.replace("%u", "a").replace("%c", "b"), &subject))
                    .fold(0, |access, (_, bit)| access | 1 << bit);
                prop_assert_eq!(tree.access(&subject, &names), expected, "{}", subject);
            }
        }
    }
}
