//! The retained messages or the history that a subscription is owed, and what a restart keeps of that.

use super::Place;
use crate::message::Subscription;
use crate::observe::Span;
use crate::packet::QoS;
use crate::realm::RealmId;
use crate::routing::Cursor;
use crate::store::format::{ReplayRow, Unsent};

pub(crate) struct Replay {
    pub place: Place,
    pub subscription: Subscription,
    pub cursor: Cursor,
    pub source: Source,
}

#[derive(Clone, Copy)]
pub(crate) enum Source {
    /// With the cursor's last ticket, as tickets are numbered on disk.
    Retained { last_ticket: u64 },
    /// With the Unix time of the subscription, in milliseconds.
    History { asked_at: u64 },
    /// The history of these times was still owed when the store was closed or moved. Only the old one knew where the
    /// past ends and the queue begins, so the client is told of a gap.
    BrokenOff(Span),
}

impl Replay {
    /// `tickets` are those on disk of all retained messages, in order.
    pub fn restore(
        row: ReplayRow,
        (realm, pattern): (RealmId, &str),
        subscription: Subscription,
        tickets: &[u64],
    ) -> Self {
        let (cursor, source) = match row.unsent {
            Unsent::Retained { last_ticket, from } => {
                let last = tickets.partition_point(|&ticket| ticket <= last_ticket) as u64;
                (Cursor::new(realm, pattern, last).resumed_at(from), Source::Retained { last_ticket })
            }
            Unsent::Past(times) => (Cursor::new(realm, pattern, 0), Source::BrokenOff(times)),
        };
        Self { place: Place { before: row.before, arrival: 0 }, subscription, cursor, source }
    }

    /// Retained messages at QoS 0 are not worth a write.
    pub fn row(&self) -> Option<ReplayRow> {
        let unsent = match self.source {
            Source::Retained { .. } if self.subscription.options.qos == QoS::AtMostOnce => return None,
            Source::Retained { last_ticket } => Unsent::Retained { last_ticket, from: self.cursor.position().into() },
            Source::History { asked_at } => {
                Unsent::Past(Span { first: self.cursor.recall.as_ref()?.reached(), last: asked_at })
            }
            Source::BrokenOff(times) => Unsent::Past(times),
        };
        Some(ReplayRow { before: self.place.before, unsent })
    }
}
