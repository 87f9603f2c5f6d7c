//! The queues that carry the mesh's batches between threads: one for each ordered pair of peers.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crossbeam_queue::SegQueue;

use super::batch::{Batch, Role};
use super::endpoint::Mesh;
use super::topology::PeerId;

/// One peer's waker.
pub(crate) trait Wake {
    /// Makes the peer run another pass, which sees all that was written before this call.
    fn wake(&self);
}

/// Where the simulation interferes with the links. A real host keeps the defaults, which compile to nothing.
pub(crate) trait LinkFaults {
    /// Whether the next batch on this link has to wait for a later pass.
    #[inline]
    fn delays_batch(&mut self, _from: PeerId, _to: PeerId) -> bool {
        false
    }

    /// Sees each batch that is put on a link.
    #[inline]
    fn observe(&mut self, _batch: &Batch) {}
}

#[derive(Default)]
struct BatchQueue {
    batches: SegQueue<Batch>,
    bytes: AtomicUsize,
    /// The sender found no room, and is to be woken when there is some.
    sender_waits: AtomicBool,
}

pub(crate) struct Links<W> {
    wakers: Vec<W>,
    /// By receiver, and then by sender.
    links: Vec<BatchQueue>,
    /// In batches.
    capacity: usize,
}

impl<W: Wake> Links<W> {
    pub fn new(wakers: Vec<W>, capacity: usize) -> Self {
        Self { links: (0..wakers.len().pow(2)).map(|_| BatchQueue::default()).collect(), wakers, capacity }
    }

    pub fn wake(&self, peer: PeerId) {
        self.wakers[peer.index()].wake();
    }

    #[inline]
    fn others(&self, me: PeerId) -> impl Iterator<Item = PeerId> + use<W> {
        (0..self.wakers.len() as u16).map(PeerId).filter(move |&peer| peer != me)
    }

    #[inline]
    fn link(&self, from: PeerId, to: PeerId) -> &BatchQueue {
        &self.links[to.index() * self.wakers.len() + from.index()]
    }

    /// Hands a peer what has come on each link whose earlier messages it has read.
    #[inline]
    pub fn receive(&self, mesh: &mut Mesh<impl Role>, faults: &mut impl LinkFaults) {
        for from in self.others(mesh.me()) {
            let link = self.link(from, mesh.me());
            if link.batches.is_empty() || !mesh.wants_batch(from) {
                continue;
            }
            // Only those that are there now, so that a fast sender cannot keep the pass from ending.
            for _ in 0..link.batches.len() {
                if faults.delays_batch(from, mesh.me()) {
                    break;
                }
                let Some(batch) = link.batches.pop() else { break };
                link.bytes.fetch_sub(batch.bytes(), SeqCst);
                mesh.handle_batch(from, batch);
            }
            if link.sender_waits.load(SeqCst) && link.sender_waits.swap(false, SeqCst) {
                self.wake(from);
            }
        }
    }

    /// Whether [`Self::receive`] would hand over something.
    #[inline]
    pub fn has_incoming(&self, mesh: &Mesh<impl Role>) -> bool {
        self.others(mesh.me()).any(|from| !self.link(from, mesh.me()).batches.is_empty() && mesh.wants_batch(from))
    }

    /// Sends a batch on each link that has room, or with `force` on every link.
    #[inline]
    pub fn send(&self, mesh: &mut Mesh<impl Role>, force: bool, faults: &mut impl LinkFaults) {
        for to in self.others(mesh.me()) {
            let link = self.link(mesh.me(), to);
            if mesh.has_outgoing(to)
                && (force || self.has_room(link, mesh.link_bytes()))
                && let Some(batch) = mesh.poll_batch(to)
            {
                faults.observe(&batch);
                link.bytes.fetch_add(batch.bytes(), SeqCst);
                link.batches.push(batch);
                self.wake(to);
            }
        }
    }

    fn has_room(&self, link: &BatchQueue, most_bytes: usize) -> bool {
        let has_room = || link.batches.len() < self.capacity && link.bytes.load(SeqCst) < most_bytes;
        // Checked again after asking to be woken, in case the receiver emptied it in between.
        has_room() || {
            link.sender_waits.store(true, SeqCst);
            has_room()
        }
    }

    pub fn are_empty(&self) -> bool {
        self.links.iter().all(|link| link.batches.is_empty())
    }
}
