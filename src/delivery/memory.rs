//! One session's queue in memory.

use std::collections::VecDeque;
use std::convert::Infallible;

use super::account::Balance;
use super::queue::{Queue, QueueSize, Verdict, Waiting};
use crate::message::Delivery;
use crate::packet::QoS;

/// A queue that is being drained keeps room for this many entries.
const KEPT_CAPACITY: usize = 1024;

/// Each delivery has a tag, which places it among other things that its owner has waiting.
///
/// The account knows only the entries, so the spare capacity stays a small part of them.
pub(crate) struct MemoryQueue<Tag> {
    entries: VecDeque<(Tag, Delivery)>,
    sizes: Sizes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Sizes {
    /// What is the session's own, and the bytes of that at QoS 0.
    own: QueueSize,
    qos0_bytes: u64,
    /// What is leased from a backlog, where the limits apply to it.
    leased_bytes: u64,
}

impl Sizes {
    #[inline]
    fn add(&mut self, delivery: &Delivery) {
        let size = delivery.size() as u64;
        if delivery.options.lease().is_some() {
            self.leased_bytes += size;
        } else {
            self.own.add(size);
            self.qos0_bytes += if delivery.options.qos == QoS::AtMostOnce { size } else { 0 };
        }
    }

    #[inline]
    fn sub(&mut self, delivery: &Delivery) {
        let size = delivery.size() as u64;
        if delivery.options.lease().is_some() {
            self.leased_bytes -= size;
        } else {
            self.own.sub(size);
            self.qos0_bytes -= if delivery.options.qos == QoS::AtMostOnce { size } else { 0 };
        }
    }
}

impl<Tag> Default for MemoryQueue<Tag> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), sizes: Sizes::default() }
    }
}

impl<Tag> MemoryQueue<Tag> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn capacity(&self) -> usize {
        self.entries.capacity()
    }

    /// What counts against the session's limits.
    #[inline]
    pub fn own_size(&self) -> QueueSize {
        self.sizes.own
    }

    pub fn leased_bytes(&self) -> u64 {
        self.sizes.leased_bytes
    }

    #[inline]
    pub fn front(&self) -> Option<&(Tag, Delivery)> {
        self.entries.front()
    }

    pub fn push(&mut self, tag: Tag, delivery: Delivery, balance: &mut Balance) {
        self.sizes.add(&delivery);
        balance.add(&delivery.message, size_of::<Tag>() + delivery.own_size());
        if self.entries.len() == self.entries.capacity() {
            // By different amounts, or all the queues that a broadcast fills would be moved by the same message.
            let (length, jitter) = (self.entries.len(), balance.entries() as usize);
            self.entries.reserve_exact(length / 8 + 1 + jitter % (length / 4 + 3));
        }
        self.entries.push_back((tag, delivery));
    }

    pub fn pop(&mut self, balance: &mut Balance) -> Option<Delivery> {
        let (_, delivery) = self.entries.pop_front()?;
        self.sizes.sub(&delivery);
        balance.remove(&delivery.message, size_of::<Tag>() + delivery.own_size());
        if self.entries.capacity() > KEPT_CAPACITY.max(2 * self.entries.len()) {
            self.entries.shrink_to(KEPT_CAPACITY.max(self.entries.len() + self.entries.len() / 8));
        }
        Some(delivery)
    }

    /// Takes out those that `wanted` says yes to, leased or not.
    pub fn take_if(&mut self, balance: &mut Balance, wanted: impl Fn(&Delivery) -> bool) -> Vec<Delivery> {
        let mut taken = Vec::new();
        self.remove(0, balance, |_, delivery| {
            if !wanted(delivery) {
                return Verdict::Keep;
            }
            taken.push(delivery.clone());
            Verdict::Drop
        });
        taken
    }

    /// For the rules, which see only the session's own deliveries.
    pub fn with<'a>(&'a mut self, balance: &'a mut Balance) -> impl Queue<Error = Infallible> {
        Counted { queue: self, balance }
    }

    fn remove(
        &mut self,
        from: usize,
        balance: &mut Balance,
        mut judge: impl FnMut(usize, &Delivery) -> Verdict,
    ) -> Option<usize> {
        // Those from `kept` up to `next` are to go.
        let (length, mut kept) = (self.entries.len(), from.min(self.entries.len()));
        let mut next = kept;
        while let Some((_, delivery)) = self.entries.get(next) {
            match judge(kept, delivery) {
                Verdict::Stop => break,
                Verdict::Keep => {
                    self.entries.swap(kept, next);
                    kept += 1;
                }
                Verdict::Drop => {
                    self.sizes.sub(delivery);
                    balance.remove(&delivery.message, size_of::<Tag>() + delivery.own_size());
                }
            }
            next += 1;
        }
        self.entries.drain(kept..next);
        let left = self.entries.len();
        if left < length && self.entries.capacity() > left + left / 3 + 2 {
            self.entries.shrink_to(left + left / 8);
        }
        (next < length).then_some(kept)
    }

    /// Long queues are passed over, since this runs after every simulated pass.
    #[cfg(test)]
    pub fn check_invariants(&self) {
        if self.entries.len() < 64 {
            let mut sizes = Sizes::default();
            for (_, delivery) in self.entries.iter() {
                sizes.add(delivery);
            }
            assert_eq!(self.sizes, sizes);
        }
    }
}

struct Counted<'a, Tag> {
    queue: &'a mut MemoryQueue<Tag>,
    balance: &'a mut Balance,
}

impl<Tag> Queue for Counted<'_, Tag> {
    type Error = Infallible;

    fn size(&self) -> QueueSize {
        self.queue.sizes.own
    }

    fn has_qos0(&self) -> bool {
        self.queue.sizes.qos0_bytes > 0
    }

    /// A position is only good until the queue changes.
    fn sift(&mut self, from: u64, mut judge: impl FnMut(Waiting) -> Verdict) -> Result<Option<u64>, Infallible> {
        let stopped = self.queue.remove(from as usize, self.balance, |position, delivery| {
            let Delivery { message, options, expires_at, .. } = delivery;
            let (position, size) = (position as u64, delivery.size() as u64);
            match options.lease() {
                Some(_) => Verdict::Keep,
                None => {
                    let (qos, expires_at) = (options.qos, Some(*expires_at));
                    judge(Waiting { position, size, qos, expires_at, affinity: None, mark: message.mark() })
                }
            }
        });
        Ok(stopped.map(|position| position as u64))
    }
}
