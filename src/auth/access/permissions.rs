//! What one client may publish and receive. Every list that applies must agree, and so must the ACL file.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use super::acl::{AclFile, FileRules};
use super::tree::{Name, Names, READ, Tree, WRITE};
use crate::topic::{Filter, TopicError};
use crate::varint::{Put, take_bytes, take_number};

/// A `publish` and a `subscribe` list. An absent one allows everything.
#[derive(Default)]
pub(in crate::auth) struct AllowLists {
    publish: Option<Arc<Tree>>,
    subscribe: Option<Arc<Tree>>,
}

#[derive(Debug, thiserror::Error)]
pub(in crate::auth) enum ListError {
    #[error("{0:?} is not a topic filter: {1}")]
    Invalid(String, TopicError),
    #[error("{0:?} names a shared subscription, which is checked by the filter after $share/GROUP/")]
    Shared(String),
}

impl AllowLists {
    pub(in crate::auth) fn new(publish: Option<&[String]>, subscribe: Option<&[String]>) -> Result<Self, ListError> {
        Ok(Self { publish: publish.map(compile).transpose()?, subscribe: subscribe.map(compile).transpose()? })
    }

    pub(in crate::auth) fn without_publish() -> Self {
        Self { publish: Some(Arc::default()), subscribe: None }
    }
}

fn compile(filters: &[String]) -> Result<Arc<Tree>, ListError> {
    let mut tree = Tree::default();
    for text in filters {
        match Filter::parse(text) {
            Ok(Filter { group: None, pattern }) => tree.insert_pattern(pattern, READ | WRITE),
            Ok(_) | Err(TopicError::BadShare) => return Err(ListError::Shared(text.clone())),
            Err(error) => return Err(ListError::Invalid(text.clone(), error)),
        }
    }
    Ok(Arc::new(tree))
}

static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

/// The checks allocate nothing, and cost about one comparison for each level of the topic.
#[derive(Clone, Debug, Default)]
pub(crate) struct Permissions {
    serial: u64,
    publish: SmallVec<[Arc<Tree>; 2]>,
    subscribe: SmallVec<[Arc<Tree>; 2]>,
    file: Option<FileRules>,
    names: Names,
    /// It may receive only topics that begin with this.
    prefix: Option<Box<str>>,
}

impl Permissions {
    /// `None` when nothing restricts the client. Without a `client_id`, see [`Self::is_per_client`].
    pub(in crate::auth) fn new<'a>(
        lists: impl IntoIterator<Item = &'a AllowLists>,
        file: Option<&AclFile>,
        user: Option<&str>,
        client_id: Option<&str>,
    ) -> Option<Self> {
        let file = file.map(|file| file.rules_for(user, client_id));
        let mut this = Self { file, ..Self::default() };
        for lists in lists {
            this.publish.extend(lists.publish.clone());
            this.subscribe.extend(lists.subscribe.clone());
        }
        this.names = Names {
            user: user.filter(|_| this.trees().any(Tree::uses_user)).map(Name::new),
            client: client_id.filter(|_| this.is_per_client()).map(Name::new),
        };
        let restricts = this.file.is_some() || !this.publish.is_empty() || !this.subscribe.is_empty();
        restricts.then(|| Self { serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed), ..this })
    }

    /// With a `prefix`, they let no topic be received that lacks it.
    pub(crate) fn within(permissions: Option<Arc<Self>>, prefix: Option<&str>) -> Option<Arc<Self>> {
        let Some(prefix) = prefix else { return permissions };
        let (serial, others) = (NEXT_SERIAL.fetch_add(1, Ordering::Relaxed), permissions.map(Arc::unwrap_or_clone));
        Some(Arc::new(Self { serial, prefix: Some(prefix.into()), ..others.unwrap_or_default() }))
    }

    pub(crate) fn prefix(&self) -> Option<&str> {
        self.prefix.as_deref()
    }

    /// What [`Self::may_receive`] goes by, for the node of a cluster that deals to this client from a backlog.
    pub(crate) fn encode_reading(&self, out: &mut Vec<u8>) {
        let put = |out: &mut Vec<u8>, tree: Option<&Tree>| {
            let mut rules = Vec::new();
            tree.inspect(|tree| tree.encode(&mut rules));
            out.bytes(rules);
        };
        self.names.encode(out);
        out.bytes(self.prefix().unwrap_or_default().as_bytes());
        out.number(self.file.is_some());
        for tree in self.file.iter().flat_map(FileRules::parts).chain(self.subscribe.iter().map(|tree| Some(&**tree))) {
            put(out, tree);
        }
    }

    pub(crate) fn decode_reading(mut input: &[u8]) -> Option<Self> {
        let take = |input: &mut &[u8]| Tree::decode(take_bytes(input)?).map(Arc::new);
        let (names, mut subscribe) = (Names::decode(&mut input)?, SmallVec::new());
        let prefix = Some(str::from_utf8(take_bytes(&mut input)?).ok()?).filter(|it| !it.is_empty()).map(Box::from);
        let file = match take_number::<u8>(&mut input)? {
            0 => None,
            _ => Some(FileRules::from_parts([Some(take(&mut input)?), Some(take(&mut input)?)])),
        };
        while !input.is_empty() {
            subscribe.push(take(&mut input)?);
        }
        Some(Self {
            serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
            publish: SmallVec::new(),
            subscribe,
            file,
            names,
            prefix,
        })
    }

    /// Unique in this process, so it can be the key of a cache.
    #[inline]
    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    /// Whether a rule holds `%c`, so that two clients of one user cannot share this.
    pub(in crate::auth) fn is_per_client(&self) -> bool {
        self.trees().any(Tree::uses_client)
    }

    fn trees(&self) -> impl Iterator<Item = &Tree> {
        let patterns = self.file.as_ref().and_then(FileRules::patterns);
        self.publish.iter().chain(&self.subscribe).map(Arc::as_ref).chain(patterns)
    }

    #[inline]
    pub(crate) fn may_publish(&self, topic: &str) -> bool {
        self.listed(&self.publish, topic)
            && self.file.as_ref().is_none_or(|file| file.allows(WRITE, topic, &self.names))
    }

    /// `pattern` has no `$share/GROUP/`. An ACL file grants any filter that it does not deny outright, and checks each
    /// delivery instead.
    pub(crate) fn may_subscribe(&self, pattern: &str) -> bool {
        self.listed(&self.subscribe, pattern)
            && !self.file.as_ref().is_some_and(|file| file.denies(pattern, &self.names))
    }

    #[inline]
    pub(crate) fn may_receive(&self, topic: &str) -> bool {
        self.prefix().is_none_or(|prefix| topic.starts_with(prefix))
            && self.listed(&self.subscribe, topic)
            && self.file.as_ref().is_none_or(|file| file.allows(READ, topic, &self.names))
    }

    /// All the rules that [`Self::may_receive`] goes by, apart from the prefix.
    pub(super) fn reading_rules(&self) -> impl Iterator<Item = (&Tree, &Names)> {
        let file = self.file.iter().flat_map(FileRules::trees);
        self.subscribe.iter().map(Arc::as_ref).chain(file).map(|tree| (tree, &self.names))
    }

    #[inline]
    fn listed(&self, lists: &[Arc<Tree>], subject: &str) -> bool {
        lists.iter().all(|list| list.access(subject, &self.names) != 0)
    }
}
