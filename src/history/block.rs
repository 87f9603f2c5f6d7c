//! One block: a header that says what it is about, and five sections, each compressed and checksummed by itself.

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::observe::{Section, Span};
use crate::realm::{Realm, Realms};
use crate::varint::take_array;

/// The last byte is the format's version.
pub(super) const MAGIC: [u8; 4] = *b"RQH\x01";
pub(super) const HEADER_BYTES: usize = 128;
/// LZ4 cannot pack more than this into a byte, so a damaged header cannot claim much memory.
const MOST_PER_BYTE: u64 = 255;

/// Whose records a block has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Owner {
    /// Starts, stops and gaps, which concern every realm.
    Broker,
    /// A realm of the settings or of a token, by a digest of its name.
    Named(u64),
    /// A realm that was made over HTTP, by its id. One that is made again under the same name is another.
    Managed(u64),
}

impl Owner {
    pub(super) fn named(name: &str) -> Self {
        let digest = digest(&SHA256, name.as_bytes());
        Self::Named(u64::from_le_bytes(*digest.as_ref().first_chunk().expect("SHA-256 gives 32 bytes")))
    }

    /// Of whichever realm has this name now.
    pub(super) fn of_name(name: &str, realms: &Realms) -> Self {
        realms.managed(name).map_or_else(|| Self::named(name), |(realm, ..)| Self::Managed(realm.id.0))
    }

    /// `None` once it has been deleted.
    pub(super) fn of(realm: &Realm, realms: &Realms) -> Option<Self> {
        let owner = Self::of_name(&realm.name, realms);
        realms.find(&realm.name).filter(|found| found.id == realm.id).map(|_| owner)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Packed {
    raw_bytes: u32,
    bytes: u32,
    checksum: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub owner: Owner,
    pub times: Span,
    /// Of its messages, and of the messages that its deliveries are about.
    pub marks: Span,
    pub delivered: Span,
    sections: [Packed; Section::COUNT],
}

impl Header {
    /// Appends a whole block.
    pub fn write(
        owner: Owner,
        spans: [Span; 3],
        sections: [&[u8]; Section::COUNT],
        packer: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) {
        let start = out.len();
        out.resize(start + HEADER_BYTES, 0);
        let (kind, id) = match owner {
            Owner::Broker => (0_u32, 0),
            Owner::Named(digest) => (1, digest),
            Owner::Managed(id) => (2, id),
        };
        let mut fields = [&kind.to_le_bytes()[..], &id.to_le_bytes()].concat();
        fields.extend(spans.iter().flat_map(|span| [span.first, span.last]).flat_map(u64::to_le_bytes));
        for section in sections {
            let room = lz4_flex::block::get_maximum_output_size(section.len());
            packer.resize(room.max(packer.len()), 0);
            let length = if section.is_empty() { Ok(0) } else { lz4_flex::block::compress_into(section, packer) };
            let packed = &packer[..length.expect("it has been given room for the worst")];
            fields.extend(
                [section.len() as u32, packed.len() as u32, crc32fast::hash(packed)]
                    .into_iter()
                    .flat_map(u32::to_le_bytes),
            );
            out.extend_from_slice(packed);
        }
        let header = [&MAGIC[..], &crc32fast::hash(&fields).to_le_bytes(), &fields].concat();
        out[start..start + HEADER_BYTES].copy_from_slice(&header);
    }

    pub fn read(bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes.get(..HEADER_BYTES)?.strip_prefix(&MAGIC)?;
        if u32::from_le_bytes(take_array(rest)?) != crc32fast::hash(rest) {
            return None;
        }
        let owner = match (u32::from_le_bytes(take_array(rest)?), u64::from_le_bytes(take_array(rest)?)) {
            (0, _) => Owner::Broker,
            (1, digest) => Owner::Named(digest),
            (2, id) => Owner::Managed(id),
            _ => return None,
        };
        let mut span =
            || Some(Span { first: u64::from_le_bytes(take_array(rest)?), last: u64::from_le_bytes(take_array(rest)?) });
        let (times, marks, delivered) = (span()?, span()?, span()?);
        let mut sections = [Packed::default(); Section::COUNT];
        for section in &mut sections {
            let mut number = || take_array(rest).map(u32::from_le_bytes);
            *section = Packed { raw_bytes: number()?, bytes: number()?, checksum: number()? };
        }
        let is_possible = sections.iter().all(|it| u64::from(it.raw_bytes) <= MOST_PER_BYTE * u64::from(it.bytes));
        is_possible.then_some(Self { owner, times, marks, delivered, sections })
    }

    /// Of the whole block.
    pub fn size(&self) -> u64 {
        HEADER_BYTES as u64 + self.sections.iter().map(|it| u64::from(it.bytes)).sum::<u64>()
    }

    pub fn has(&self, section: Section) -> bool {
        self.sections[section as usize].raw_bytes > 0
    }

    /// Where a section begins in the block, and its length.
    pub fn place_of(&self, section: Section) -> (u64, usize) {
        let before: u64 = self.sections[..section as usize].iter().map(|it| u64::from(it.bytes)).sum();
        (HEADER_BYTES as u64 + before, self.sections[section as usize].bytes as usize)
    }

    /// `None` if it is damaged.
    pub fn unpack(&self, section: Section, packed: &[u8]) -> Option<Vec<u8>> {
        let Packed { raw_bytes, checksum, .. } = self.sections[section as usize];
        match packed {
            [] => Some(Vec::new()),
            _ if crc32fast::hash(packed) != checksum => None,
            _ => lz4_flex::block::decompress(packed, raw_bytes as usize).ok(),
        }
    }
}
