//! Carries the links' frames on plain subjects, where nothing is stored and anything may be lost.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use async_nats::Subscriber;
use futures_util::StreamExt;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::{Nats, failed};
use crate::cluster::engine::Result;
use crate::cluster::lease::boot_clock;
use crate::cluster::link::Exchange;
use crate::cluster::records::Incarnation;
use crate::time::Millis;

/// Keeps a timer for `NEVER` from overflowing the clock.
const LONGEST_WAIT: Millis = 60_000;

impl Nats {
    pub(super) fn link_subject(&self, node: Incarnation) -> String {
        self.subject(format_args!("link.{node}"))
    }

    /// The other nodes find it present from now on.
    pub async fn listen(&self, me: Incarnation) -> Result<Subscriber> {
        let subscribe = async { self.client.subscribe(self.link_subject(me)).await.map_err(failed) };
        self.within(Duration::from_secs(1), subscribe).await
    }

    /// Sends and receives the exchange's frames, and answers the others' probes. It never returns.
    pub async fn carry(&self, me: Incarnation, mut incoming: Subscriber, exchange: &Exchange) {
        let (mut frames, mut probes, mut has_warned) = (Vec::new(), Vec::new(), false);
        let mut timer = pin!(sleep(Duration::ZERO));
        loop {
            poll_fn(|cx| {
                let now = boot_clock();
                while let Poll::Ready(Some(message)) = incoming.poll_next_unpin(cx) {
                    if let Some(asker) = message.reply {
                        probes.push(asker);
                    } else if let Err(error) = exchange.handle_frame(me, &message.payload, now)
                        && !std::mem::replace(&mut has_warned, true)
                    {
                        warn!(%error, "a frame from another node is ignored");
                    }
                }
                let due = exchange.poll_frames(now, cx.waker(), &mut frames);
                if !frames.is_empty() || !probes.is_empty() {
                    return Poll::Ready(());
                }
                timer.as_mut().reset(Instant::now() + Duration::from_millis((due - now).min(LONGEST_WAIT)));
                timer.as_mut().poll(cx)
            })
            .await;
            let frames = frames.drain(..).map(|(to, frame)| (self.link_subject(to).into(), frame));
            for (subject, bytes) in probes.drain(..).map(|asker| (asker, Vec::new())).chain(frames) {
                // What waited for a connection would only be in the way of what is sent again.
                if self.is_connected() {
                    let _ = self.client.publish::<async_nats::Subject>(subject, bytes.into()).await;
                }
            }
        }
    }
}
