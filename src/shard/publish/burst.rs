//! A client's run of QoS 0 messages, which is the traffic on which the broker's own work shows most.
//!
//! It is checked and routed by the same code as any message, but the packets are read in one loop, a topic that repeats
//! is checked once, and subscribers can be sent the bytes that came. The run ends ahead of anything unusual, a refusal
//! included, and leaves that to the [entrance](super::entrance).

use super::Publisher;
use super::check::Author;
use super::entrance::count_taken;
use crate::message::{Content, MessageRef};
use crate::packet::{BarePublish, same_bytes, utf8};
use crate::shard::context::{Context, SessionId, Slot};

/// A run ends after this much work or this many bytes, so that the budgets of its connection and of the links are
/// looked at again.
const MOST_WORK: u64 = 256;
const MOST_BYTES: usize = 32 << 10;

/// How much of the input a run took.
#[derive(Default)]
pub(crate) struct Burst {
    pub messages: u64,
    pub bytes: usize,
    pub payload_bytes: u64,
}

/// Whether nothing looks at each message, and none can be refused for its size.
#[inline]
pub(crate) fn allows_bursts(cx: &Context) -> bool {
    cx.is_plain && !cx.stopping && !cx.settings.has_publish_limits && !cx.observer.sees_packets()
}

impl Publisher<'_> {
    /// Takes the [`BarePublish`] packets that `input` begins with. The connection has no meter and no mount point.
    #[inline(always)]
    pub fn publish_burst(&mut self, slot: Slot, id: SessionId, input: &[u8]) -> Burst {
        let courier = &mut self.courier;
        debug_assert!(allows_bursts(courier.cx));
        let (version, largest) = (courier.connections[slot].negotiated.version, courier.cx.settings.max_packet_size);
        let (input, most_spent) = (&input[..input.len().min(MOST_BYTES)], courier.cx.spent + MOST_WORK);
        let read = |at: usize| BarePublish::parse(version, &input[at..]).filter(|it| it.packet.len() <= largest);
        let (mut burst, mut unheard, mut next) = (Burst::default(), 0, read(0));

        while let Some(mut publish) = next
            && let Some(topic) = utf8(publish.topic)
        {
            let session = &courier.sessions[id];
            let (realm, permissions) = (session.identity().realm(), session.permissions());
            let content = Content { publisher: session.key, ..Content::plain(session.realm, topic, publish.payload) };
            let (author, mut message_ref) =
                (Author::Client { realm, permissions, exceeded: None }, MessageRef::new(content));
            let Ok(mut audience) = self.checker.check(courier.cx, courier.router, author, &mut message_ref) else {
                break;
            };
            let is_unheard = audience.matches.is_empty();
            loop {
                message_ref.reuse_for(publish, version);
                audience.route_plainly(courier, &mut message_ref);
                unheard += u64::from(is_unheard);
                burst.messages += 1;
                burst.bytes += publish.packet.len();
                burst.payload_bytes += publish.payload.len() as u64;

                // A subscriber that is behind may have had the publisher paused.
                let is_slowed = courier.connections[slot].is_metered();
                let may_go_on = courier.cx.spent + burst.messages < most_spent && !is_slowed;
                next = if may_go_on { read(burst.bytes) } else { None };
                match next {
                    Some(alike) if same_bytes(alike.topic, topic.as_bytes()) => publish = alike,
                    _ => break,
                }
            }
        }
        if burst.messages > 0 {
            count_taken(courier, id, burst.messages, unheard);
        }
        burst
    }
}
