//! What a shard does with each letter from the mesh.

use super::Shard;
use super::route::Parcel;
use crate::broker::peer::{Bundle, GroupId, Letter, PeerId};

/// The work that letters may cause in one go.
const BUDGET: u64 = 16_384;

impl Shard {
    pub(super) fn read_letters(&mut self) {
        let start = self.spent;
        while !self.is_over_budget(self.spent - start, BUDGET)
            && let Some((from, letter)) = self.mesh.next_letter()
        {
            self.spent += 1;
            self.handle_letter(from, letter);
        }
    }

    #[inline]
    fn handle_letter(&mut self, from: PeerId, letter: Letter) {
        match letter {
            Letter::Publish(message) => self.deliver_here(&mut Parcel::of(&message)),
            Letter::Retain { ticket, message, realm } => {
                self.apply_retained(ticket, &message, &realm, from == self.mesh.me())
            }
            Letter::Bundle(bundle) => self.unbundle(from, bundle),
            Letter::Shared { group, message, bounces } => self.share(from, group, &mut Parcel::of(&message), bounces),
            Letter::Bounced { group, message, bounces } => {
                self.router.pass_on(&mut self.mesh, group, message, bounces);
            }
            Letter::Announce(announcement) => self.router.handle_announcement(from, &announcement),
            Letter::Slow { publisher, fill } => self.handle_slow(publisher, fill),
            Letter::Unforward { client, count } => self.unforward(client, count),
            Letter::Address(letter) => self.handle_address_letter(from, letter),
            Letter::Reply(reply) => self.handle_reply(*reply),
            // `Crowded` only brings on a pass, `Reserved` acts by being dropped, and the rest are not for shards.
            Letter::Crowded | Letter::Reserved(_) | Letter::Heard(_) | Letter::Request(_) | Letter::Brief(_) => {}
        }
    }

    fn unbundle(&mut self, from: PeerId, bundle: Box<Bundle>) {
        for (content, &group) in bundle.iter() {
            self.spent += 1;
            match group {
                None => self.deliver_here(&mut Parcel::new(content)),
                Some(group) => self.share(from, group, &mut Parcel::new(content), 0),
            }
        }
        self.mesh.recycle(bundle);
    }

    fn share(&mut self, from: PeerId, group: GroupId, parcel: &mut Parcel<'_>, bounces: u8) {
        if !self.give_to_member(group, parcel, bounces) {
            self.mesh
                .send(from, Letter::Bounced { group, message: parcel.share(), bounces: bounces.saturating_add(1) });
        }
    }
}
