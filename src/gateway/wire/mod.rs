//! What gateways say to each other, and write into their partitions. The links' frames and the log's entries carry
//! the version of all this.

mod codec;
mod items;
#[cfg(test)]
mod tests;

pub(super) use codec::{Deadline, Reader, Wire, Writer};
pub(crate) use items::lease_in_row;
pub(super) use items::{
    Body, DealRow, Grant, GroupMember, Inlet, Item, MessageRow, Parcel, Place, PlaceSet, Post, Row, Share,
};
