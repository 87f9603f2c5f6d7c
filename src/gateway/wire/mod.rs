//! What gateways say to each other, and write into their partitions. The links' frames carry the version of all this.

mod codec;
mod items;

pub(super) use codec::{Deadline, Reader, Wire, Writer};
pub(crate) use items::lease_in_row;
pub(super) use items::{Body, DealRow, Grant, Inlet, Item, Member, MessageRow, Parcel, Place, Post, Row, Share, Spots};
