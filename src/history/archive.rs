//! The history as it stood at one moment, for reading. Whatever cannot be read becomes a gap.

use std::ops::ControlFlow;
use std::path::PathBuf;

use super::block::Header;
use super::files::{BlockFile, FileFacts, Found, Place};
use crate::observe::{Event, Section, Span};

/// How far out of order blocks may be. A peer hands its batch over within a second, unless it is stuck.
pub(super) const DISORDER: u64 = 60_000;
const MAX_GAPS: usize = 100;
/// Neighbouring blocks overlap in time by about this much.
const OVERLAP: u64 = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    OldestFirst,
    NewestFirst,
}

pub(super) struct Archive {
    dir: PathBuf,
    files: Vec<FileFacts>,
    /// What is older has passed `history.max_age`, although its file may still be there.
    pub oldest: u64,
    /// Those that reading has met, and those that are not yet on disk.
    pub gaps: Vec<Event>,
    open: Option<(usize, BlockFile)>,
}

/// A place in the archive: a file by its index, and an offset.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    file: usize,
    at: u64,
    /// Of the block before it.
    last_time: Option<u64>,
    /// Since that block, something could not be read.
    has_damage: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Block {
    file: usize,
    at: u64,
    pub header: Header,
}

/// Past the limit, the last gap takes the others in.
pub(super) fn add_gap(gaps: &mut Vec<Event>, gap: Event) {
    if gaps.contains(&gap) {
        return;
    }
    let mut last = if gaps.len() < MAX_GAPS { None } else { gaps.pop() };
    Event::widen(&mut last, gap);
    gaps.extend(last);
}

impl Archive {
    pub fn new(dir: PathBuf, files: Vec<FileFacts>, oldest: u64, gaps: Vec<Event>) -> Self {
        Self { dir, files, oldest, gaps, open: None }
    }

    pub fn note_gap(&mut self, gap: Event) {
        add_gap(&mut self.gaps, gap);
    }

    fn file(&mut self, index: usize) -> Option<&mut BlockFile> {
        if self.open.as_ref().is_none_or(|(open, _)| *open != index) {
            self.open = BlockFile::open(&self.dir, &self.files[index]).ok().map(|file| (index, file));
        }
        self.open.as_mut().map(|(_, file)| file)
    }

    /// Lets go of the file and its buffer, until they are needed again.
    pub fn rest(&mut self) {
        self.open = None;
    }

    /// The start of the first file that may have something from `since` on.
    pub fn start(&self, since: u64) -> Position {
        let file = self.files.iter().position(|file| file.modified + OVERLAP >= since).unwrap_or(self.files.len());
        let last_time = file.checked_sub(1).map(|before| self.files[before].modified);
        Position { file, last_time, ..Position::default() }
    }

    /// The time of the first record that is kept.
    pub fn first_time(&mut self) -> Option<u64> {
        self.next(&mut self.start(self.oldest)).map(|block| block.header.times.first.max(self.oldest))
    }

    pub fn next(&mut self, position: &mut Position) -> Option<Block> {
        while position.file < self.files.len() {
            if let Some(block) = self.next_in_file(position) {
                return Some(block);
            }
            (position.file, position.at) = (position.file + 1, 0);
        }
        None
    }

    fn next_in_file(&mut self, position: &mut Position) -> Option<Block> {
        if position.at == 0 {
            let (this, before) = (&self.files[position.file], position.file.checked_sub(1).map(|it| &self.files[it]));
            position.has_damage |= this.bytes == 0 || before.is_some_and(|before| before.number + 1 != this.number);
        }
        let (place, until) = loop {
            match self.file(position.file).map(|file| file.next(&mut position.at)) {
                Some(Some(Found::Block(place))) => break (Some(place), place.header.times.first),
                Some(Some(Found::Damage)) => position.has_damage = true,
                ended => {
                    position.has_damage |= ended.is_none();
                    break (None, self.files[position.file].modified);
                }
            }
        };
        if std::mem::take(&mut position.has_damage) {
            let since = position.last_time.unwrap_or(self.oldest).min(until);
            self.note_damage(Span { first: since.saturating_sub(OVERLAP), last: until.saturating_add(OVERLAP) });
        }
        let Place { at, header } = place?;
        position.last_time = Some(header.times.last);
        Some(Block { file: position.file, at, header })
    }

    fn note_damage(&mut self, times: Span) {
        self.note_gap(Event::gap(
            times.first,
            times.last,
            None,
            "a part of the history is damaged, or has been deleted",
        ));
    }

    /// Shows `visit` the blocks that have something from these `times`. It holds one file's headers at a time.
    pub fn scan(&mut self, times: Span, order: Order, mut visit: impl FnMut(&mut Self, &Block) -> ControlFlow<()>) {
        let times = Span { first: times.first.max(self.oldest), ..times };
        let mut files = Vec::from_iter(self.start(times.first).file..self.files.len());
        if order == Order::NewestFirst {
            files.reverse();
        }
        for file in files {
            let last_time = file.checked_sub(1).map(|before| self.files[before].modified);
            let (mut position, mut blocks) = (Position { file, last_time, ..Position::default() }, Vec::new());
            while let Some(block) = self.next_in_file(&mut position)
                && block.header.times.first <= times.last.saturating_add(DISORDER)
            {
                blocks.extend(Some(block).filter(|block| block.header.times.overlaps(times)));
            }
            if order == Order::NewestFirst {
                blocks.reverse();
            }
            if blocks.iter().try_for_each(|block| visit(self, block)).is_break() {
                return;
            }
        }
    }

    /// Empty if it is damaged.
    pub fn section(&mut self, block: &Block, section: Section) -> Vec<u8> {
        let (offset, length) = block.header.place_of(section);
        let packed = self.file(block.file).and_then(|file| file.read(block.at + offset, length));
        packed.and_then(|packed| block.header.unpack(section, packed)).unwrap_or_else(|| {
            self.note_damage(block.header.times);
            Vec::new()
        })
    }

    pub fn events(&mut self, block: &Block) -> Vec<Event> {
        let lines = self.section(block, Section::Events);
        lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }
}

/// A dictionary's texts by their places.
pub(super) struct Texts<'a>(Vec<&'a [u8]>);

impl<'a> Texts<'a> {
    pub fn of(section: &'a [u8]) -> Self {
        Self(crate::observe::entries(section).collect())
    }

    pub fn get(&self, place: u32) -> Option<&'a str> {
        str::from_utf8(self.0.get(place as usize)?).ok()
    }

    /// For each place, whether its text passes.
    pub fn select(&self, passes: impl Fn(&[u8]) -> bool) -> Selected {
        Selected(self.0.iter().map(|text| passes(text)).collect())
    }
}

pub(super) struct Selected(Vec<bool>);

impl Selected {
    #[inline]
    pub fn has(&self, place: u32) -> bool {
        self.0.get(place as usize) == Some(&true)
    }

    pub fn set(&mut self, place: u32, is_selected: bool) {
        if let Some(flag) = self.0.get_mut(place as usize) {
            *flag = is_selected;
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.0.contains(&true)
    }
}
