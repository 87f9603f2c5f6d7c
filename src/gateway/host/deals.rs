//! The members that a partition's backlogs deal to, wherever they are, and what they hold.

use std::collections::BTreeMap;

use crate::cluster::Incarnation;
use crate::gateway::wire::{GroupMember, Place};
use crate::message::{GroupId, Lease};

#[derive(Default)]
pub(super) struct Deals {
    /// The store knows each member by a number, which is new at each joining.
    numbers: BTreeMap<(Incarnation, GroupId, GroupMember), u32>,
    members: BTreeMap<u32, GroupMember>,
    last_number: u32,
    /// By the number of its row, each lease and where it is.
    leases: BTreeMap<u64, (Lease, Place)>,
}

impl Deals {
    pub fn join(&mut self, node: Incarnation, group: GroupId, member: GroupMember) -> u32 {
        *self.numbers.entry((node, group, member)).or_insert_with(|| {
            while self.members.contains_key(&self.last_number) {
                self.last_number = self.last_number.wrapping_add(1);
            }
            self.members.insert(self.last_number, member);
            self.last_number
        })
    }

    pub fn leave(&mut self, node: Incarnation, group: GroupId, member: GroupMember) -> Option<u32> {
        let number = self.numbers.remove(&(node, group, member))?;
        self.members.remove(&number);
        // A deal for it may be on its way, which its successor is not to get.
        self.last_number = self.last_number.wrapping_add(u32::from(number == self.last_number));
        Some(number)
    }

    pub fn member(&self, number: u32) -> Option<GroupMember> {
        self.members.get(&number).copied()
    }

    pub fn members_on(&self, node: Incarnation) -> Vec<(GroupId, GroupMember)> {
        self.numbers.keys().filter(|(its, ..)| *its == node).map(|&(_, group, member)| (group, member)).collect()
    }

    pub fn lend(&mut self, row: u64, lease: Lease, place: Place) {
        self.leases.insert(row, (lease, place));
    }

    pub fn is_lent(&self, row: u64) -> bool {
        self.leases.contains_key(&row)
    }

    /// `None` if it has been settled before.
    pub fn settle(&mut self, row: u64) -> Option<Lease> {
        self.leases.remove(&row).map(|(lease, _)| lease)
    }

    /// The rows of the leases that are with the clean clients of a node.
    pub fn lent_to(&self, node: Incarnation) -> Vec<u64> {
        self.leases.iter().filter(|(_, (_, place))| *place == Place::Node(node)).map(|(row, _)| *row).collect()
    }
}
