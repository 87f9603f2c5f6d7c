//! What an index found for the topics that it was lately asked about: one hash and one comparison instead of a walk.

use std::num::NonZeroU64;

/// A topic has one place, which it takes from whichever was there.
const PLACES: usize = 2048;
/// Longer topics, and those that match more filters, are always looked up.
const LONGEST_TOPIC: usize = 94;
const MOST_VALUES: usize = 4;

/// Stands for one topic, for good, among those of one index. A topic can have several over time.
pub(crate) type TopicMark = NonZeroU64;

#[derive(Clone)]
#[repr(align(64), C)]
struct Place {
    mark: u64,
    scope: u64,
    values: [u32; MOST_VALUES],
    count: u8,
    length: u8,
    topic: [u8; LONGEST_TOPIC],
}

#[derive(Default)]
pub(super) struct Recent {
    places: Box<[Place]>,
    last_mark: u64,
    /// A place with a mark up to this is empty.
    forgotten: u64,
}

impl Recent {
    /// A filter has come or gone.
    pub fn forget(&mut self) {
        self.forgotten = self.last_mark;
    }

    #[inline(always)]
    pub fn get(&self, hash: u64, scope: u64, topic: &[u8]) -> Option<(TopicMark, &[u32])> {
        let place = self.places.get(hash as usize % PLACES)?;
        let is_it = place.mark > self.forgotten && place.scope == scope && place.topic[..place.length.into()] == *topic;
        TopicMark::new(place.mark).filter(|_| is_it).map(|mark| (mark, &place.values[..place.count.into()]))
    }

    pub fn put(&mut self, hash: u64, scope: u64, topic: &[u8], values: &[u32]) {
        if topic.len() > LONGEST_TOPIC || values.len() > MOST_VALUES {
            return;
        }
        if self.places.is_empty() {
            let empty = Place { mark: 0, scope: 0, values: [0; _], count: 0, length: 0, topic: [0; _] };
            self.places = vec![empty; PLACES].into();
        }
        let place = &mut self.places[hash as usize % PLACES];
        self.last_mark += 1;
        (place.mark, place.scope, place.count, place.length) =
            (self.last_mark, scope, values.len() as u8, topic.len() as u8);
        place.values[..values.len()].copy_from_slice(values);
        place.topic[..topic.len()].copy_from_slice(topic);
    }
}
