//! Values as bytes. Deadlines travel as the time that is left, and a realm as its id and its name.

use std::net::SocketAddr;
use std::num::NonZeroU64;
use std::sync::Arc;

use crate::auth::Permissions;
use crate::cluster::Incarnation;
use crate::mesh::node::Claim;
use crate::mesh::store::{StoredId, Will};
use crate::mesh::{Announcement, Change, MemberCount, MemberTerms, Settlement};
use crate::message::{ClientKey, Content, GroupId, Lease, Message, Provenance, Rank};
use crate::packet::{Properties, QoS};
use crate::realm::{Realm, RealmId, RealmRecord, Realms};
use crate::time::{Millis, NEVER};
use crate::varint::{Put, take_array, take_bytes, take_number};

pub(crate) struct Writer<'a> {
    pub bytes: &'a mut Vec<u8>,
    pub now: Millis,
}

pub(crate) struct Reader<'a> {
    pub bytes: &'a [u8],
    pub now: Millis,
    /// How long ago they were written.
    pub age: Millis,
    pub realms: &'a Realms,
}

pub(crate) trait Wire: Sized {
    fn put(&self, out: &mut Writer<'_>);
    fn take(input: &mut Reader<'_>) -> Option<Self>;
}

/// The fields, in this order.
macro_rules! wire_struct {
    ($name:ident { $($field:tt),* }) => {
        impl Wire for $name {
            fn put(&self, out: &mut Writer<'_>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut Reader<'_>) -> Option<Self> {
                Some(Self { $($field: Wire::take(input)?),* })
            }
        }
    };
}

/// A variant's number, and then its fields.
macro_rules! wire_enum {
    ($name:ident { $($tag:literal => $variant:ident $({ $($field:ident),* })? $(( $($part:ident),* ))?,)* }) => {
        impl Wire for $name {
            fn put(&self, out: &mut Writer<'_>) {
                match self {
                    $(Self::$variant $({ $($field),* })? $(( $($part),* ))? => {
                        out.bytes.push($tag);
                        $($($field.put(out);)*)?
                        $($($part.put(out);)*)?
                    })*
                }
            }

            fn take(input: &mut Reader<'_>) -> Option<Self> {
                match input.bytes.split_off_first()? {
                    $($tag => {
                        $($(let $field = Wire::take(input)?;)*)?
                        $($(let $part = Wire::take(input)?;)*)?
                        Some(Self::$variant $({ $($field),* })? $(( $($part),* ))?)
                    })*
                    _ => None,
                }
            }
        }
    };
}

pub(super) use {wire_enum, wire_struct};

macro_rules! wire_numbers {
    ($($name:ty),*) => {$(
        impl Wire for $name {
            fn put(&self, out: &mut Writer<'_>) {
                out.bytes.number(*self);
            }

            fn take(input: &mut Reader<'_>) -> Option<Self> {
                take_number(&mut input.bytes)
            }
        }
    )*};
}

wire_numbers!(u8, u16, u32, u64);

impl Wire for bool {
    fn put(&self, out: &mut Writer<'_>) {
        out.bytes.number(*self);
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        Some(u8::take(input)? != 0)
    }
}

impl Wire for Box<str> {
    fn put(&self, out: &mut Writer<'_>) {
        out.bytes.bytes(&**self);
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        take_text(&mut input.bytes).map(Box::from)
    }
}

fn take_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(take_bytes(bytes)?).ok()
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Writer<'_>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Writer<'_>) {
        (self.len() as u64).put(out);
        for value in self.iter() {
            value.put(out);
        }
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        (0..u64::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl<T: Wire> Wire for Box<T> {
    fn put(&self, out: &mut Writer<'_>) {
        (**self).put(out);
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        T::take(input).map(Box::new)
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Writer<'_>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

impl<A: Wire, B: Wire, C: Wire> Wire for (A, B, C) {
    fn put(&self, out: &mut Writer<'_>) {
        self.0.put(out);
        self.1.put(out);
        self.2.put(out);
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?, C::take(input)?))
    }
}

/// On the steady clock.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(pub Millis);

impl Wire for Deadline {
    fn put(&self, out: &mut Writer<'_>) {
        out.bytes.deadline(if self.0 == NEVER { NEVER } else { self.0.saturating_sub(out.now) });
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        let left = u64::take(input)?.checked_sub(1);
        Some(Self(left.map_or(NEVER, |left| input.now.saturating_add(left.saturating_sub(input.age)))))
    }
}

impl Wire for ClientKey {
    fn put(&self, out: &mut Writer<'_>) {
        out.bytes.extend_from_slice(&self.0.to_le_bytes());
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        take_array(&mut input.bytes).map(|bytes| Self(u64::from_le_bytes(bytes)))
    }
}

impl Wire for GroupId {
    fn put(&self, out: &mut Writer<'_>) {
        self.0.get().put(out);
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        NonZeroU64::new(u64::take(input)?).map(Self)
    }
}

impl Wire for Message {
    fn put(&self, out: &mut Writer<'_>) {
        let Content { realm, publisher, expires_at, qos, retain, topic, properties, payload } = self.content();
        (realm, publisher, Deadline(expires_at)).put(out);
        out.bytes.push((qos as u8) << 1 | u8::from(retain));
        out.bytes.bytes(topic).bytes(properties.as_bytes()).bytes(payload).bytes(self.provenance_bytes());
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        let (realm, publisher, Deadline(expires_at)) = Wire::take(input)?;
        let (flags, bytes) = (u8::take(input)?, &mut input.bytes);
        let (qos, retain) = (QoS::from_level(flags >> 1)?, flags & 1 == 1);
        let topic = take_text(bytes).filter(|topic| topic.len() <= u16::MAX.into())?;
        let properties = Properties::from_encoded(take_bytes(bytes)?);
        let content =
            Content { realm, publisher, expires_at, qos, retain, topic, properties, payload: take_bytes(bytes)? };
        Some(match Provenance::decode(take_bytes(bytes)?) {
            Some(provenance) => Self::with_provenance(&content, provenance),
            None => Self::new(&content),
        })
    }
}

impl Wire for Arc<Realm> {
    fn put(&self, out: &mut Writer<'_>) {
        out.bytes.number(self.id.0);
        if self.id != RealmId::DEFAULT {
            self.name.put(out);
        }
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        match RealmId::take(input)? {
            RealmId::DEFAULT => Some(input.realms.default_realm()),
            id => Some(input.realms.restore(id, take_text(&mut input.bytes)?, None)),
        }
    }
}

impl Wire for RealmRecord {
    fn put(&self, out: &mut Writer<'_>) {
        (Box::<str>::from(self.manager_key.expose()), self.created_at, self.expires_at).put(out);
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        let manager_key = take_text(&mut input.bytes)?.into();
        Some(Self { manager_key, created_at: Wire::take(input)?, expires_at: Wire::take(input)? })
    }
}

impl Wire for Arc<Permissions> {
    fn put(&self, out: &mut Writer<'_>) {
        let mut rules = Vec::new();
        self.encode_reading(&mut rules);
        out.bytes.bytes(rules);
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        Permissions::decode_reading(take_bytes(&mut input.bytes)?).map(Arc::new)
    }
}

impl Wire for SocketAddr {
    fn put(&self, out: &mut Writer<'_>) {
        out.bytes.bytes(self.to_string());
    }

    fn take(input: &mut Reader<'_>) -> Option<Self> {
        take_text(&mut input.bytes)?.parse().ok()
    }
}

wire_struct!(RealmId { 0 });
wire_struct!(StoredId { 0 });
wire_struct!(Incarnation { 0 });
wire_struct!(Rank { 0 });
wire_struct!(Lease { group, position });
wire_struct!(MemberCount { connected, persistent, total });
wire_struct!(MemberTerms { permissions, receive_maximum, rank });
wire_struct!(Announcement { realm, pattern, change });
wire_struct!(Claim { client, realm, client_id, owner, address, may_be_durable });
wire_struct!(Will { id, realm, client_id, owner, message, delay });
wire_enum!(Settlement { 0 => Done, 1 => Returned, });
wire_enum!(Change {
    0 => FirstSubscriber,
    1 => LastSubscriberGone,
    2 => Members { realm, name, member_count },
    3 => Rank { group, session, rank },
});
