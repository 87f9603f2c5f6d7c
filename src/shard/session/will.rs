//! A session's will (section 3.1.2.5), which is also in the store where there is one.

use super::state::Session;
use crate::mesh::node::NodeRequest;
use crate::mesh::store;
use crate::mesh::store::{Request, StoredId};
use crate::message::{Content, Message};
use crate::packet;
use crate::packet::{Properties, Property};
use crate::shard::context::Context;
use crate::time::{Millis, NEVER, after_seconds};

pub(crate) struct Will {
    message: Message,
    /// Seconds.
    delay: u32,
    /// `NEVER` while the client is connected.
    due: Millis,
    stored: Option<StoredId>,
}

impl Will {
    pub fn new(cx: &mut Context, session: &Session, will: &packet::Will<'_>) -> Self {
        let mut buffer = Vec::new();
        let mut delay = 0;
        let forwarded = will.properties.iter().filter(|property| match *property {
            Property::WillDelay(seconds) => {
                delay = seconds;
                false
            }
            _ => true,
        });
        let message = Message::new(&Content {
            realm: session.realm,
            publisher: session.key,
            expires_at: NEVER,
            qos: will.qos,
            retain: will.retain,
            topic: will.topic,
            properties: Properties::collect(&mut buffer, forwarded),
            payload: will.payload,
        });
        let mut will = Self { message, delay, due: NEVER, stored: None };
        will.store(cx, session);
        will
    }

    /// Puts it in the store, in place of any earlier copy.
    pub(super) fn store(&mut self, cx: &mut Context, session: &Session) {
        self.discard(cx);
        self.stored = (cx.has_store() && !cx.store_is_full).then(|| cx.new_stored_id(session.key));
        if let Some(stored) = self.stored {
            cx.mesh.ask_store(Request::SaveWill(store::Will {
                id: stored,
                realm: session.identity().realm().clone(),
                client_id: session.client_id.clone(),
                owner: session.identity().record().map(Box::from),
                message: self.message.clone(),
                delay: self.delay.min(session.expiry),
            }));
        }
    }

    /// One that the store found at start-up. Its client has `persistence.will_grace` to return.
    pub fn restored(cx: &Context, will: &store::Will) -> Self {
        Self {
            message: will.message.clone(),
            delay: will.delay,
            due: after_grace(cx, will.delay),
            stored: Some(will.id),
        }
    }

    /// The same time to return, for the client of a node that is lost. `expiry` is its session's.
    pub fn start_grace(&mut self, cx: &mut Context, expiry: u32) {
        self.start_delay(cx);
        self.due = after_grace(cx, self.delay.min(expiry));
    }

    pub fn message(&self) -> &Message {
        &self.message
    }

    pub fn delay(&self) -> u32 {
        self.delay
    }

    pub fn due(&self) -> Millis {
        self.due
    }

    pub fn stored_id(&self) -> Option<StoredId> {
        self.stored
    }

    /// The connection has ended, and the session has not.
    pub fn start_delay(&mut self, cx: &mut Context) {
        self.due = after_seconds(cx.now.steady, self.delay);
        if let Some(will) = self.stored {
            cx.mesh.ask_store(Request::StartWillDelay { will });
        }
    }

    /// Leaves it to the store, whose next owner gives the client time to return.
    pub fn abandon(&self, cx: &mut Context) {
        if let Some(will) = self.stored {
            cx.ask_gateway(NodeRequest::AbandonWill(will));
        }
    }

    pub fn discard(&self, cx: &mut Context) {
        if let Some(will) = self.stored {
            cx.mesh.ask_store(Request::ForgetWill { will });
        }
    }
}

fn after_grace(cx: &Context, delay: u32) -> Millis {
    let grace = cx.settings.config.persistence.will_grace.unwrap_or_default().as_millis() as Millis;
    after_seconds(cx.now.steady, delay).max(cx.now.steady + grace)
}
