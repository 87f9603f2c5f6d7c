//! Which member has each partition, and which follows its log. Whoever changes the view applies these rules to it.

use super::records::{Incarnation, Member, Move, Placement, View};

impl View {
    /// Fills what is vacant, and begins the next move if none is under way.
    pub fn rebalance(&mut self) {
        for at in 0..self.partitions.len() {
            if self.partitions[at].owner.is_none() {
                let owner = self.partitions[at].standby.or_else(|| self.least(|_| true, owns));
                self.partitions[at] = Placement { owner, standby: None, moving: Move::No };
            }
            // Its copy may never catch up, and that would hold up all other moves.
            let Placement { standby, moving, .. } = self.partitions[at];
            if moving == Move::Asked && standby.and_then(|node| self.member(node)).is_some_and(|it| it.is_draining) {
                self.partitions[at].moving = Move::No;
            }
        }
        if !self.is_moving() && !self.begin_move() {
            while self.relieve_standby() {}
        }
        for at in 0..self.partitions.len() {
            let Placement { owner, standby, .. } = self.partitions[at];
            self.partitions[at].standby = standby.or_else(|| self.least(|node| Some(node) != owner, follows));
        }
    }

    pub fn is_moving(&self) -> bool {
        self.partitions.iter().any(|placement| placement.moving != Move::No)
    }

    /// Whether a member that is being drained has a partition that another can take.
    pub fn has_more_to_hand_over(&self, node: Incarnation) -> bool {
        self.count(node, owns) > 0 && self.members.iter().any(|it| it.incarnation != node && !it.is_draining)
    }

    fn count(&self, node: Incarnation, role: Role) -> usize {
        self.partitions.iter().filter(|placement| role(placement) == Some(node)).count()
    }

    /// One that is being drained counts as having more than any other.
    fn load(&self, member: &Member, role: Role) -> (bool, usize) {
        (member.is_draining, self.count(member.incarnation, role))
    }

    fn least(&self, is_eligible: impl Fn(Incarnation) -> bool, role: Role) -> Option<Incarnation> {
        let eligible = self.members.iter().filter(|member| is_eligible(member.incarnation));
        eligible.min_by_key(|member| self.load(member, role)).map(|member| member.incarnation)
    }

    fn is_worth_shifting(&self, from: Incarnation, to: Incarnation, role: Role) -> bool {
        let load = |node| self.member(node).map(|member| self.load(member, role));
        matches!((load(from), load(to)), (Some((is_draining, more)), Some((false, fewer))) if is_draining || more > fewer + 1)
    }

    fn begin_move(&mut self) -> bool {
        let Some(to) = self.least(|_| true, owns) else { return false };
        let owner_of = |at: usize| self.partitions[at].owner.and_then(|owner| self.member(owner));
        let movable = (0..self.partitions.len()).filter_map(|at| Some((at, owner_of(at)?)));
        let best = movable.filter(|(_, owner)| self.is_worth_shifting(owner.incarnation, to, owns)).max_by_key(
            |&(at, owner)| (self.load(owner, owns), self.partitions[at].standby == Some(to), std::cmp::Reverse(at)),
        );
        let Some((at, _)) = best else { return false };
        (self.partitions[at].standby, self.partitions[at].moving) = (Some(to), Move::Asked);
        true
    }

    fn relieve_standby(&mut self) -> bool {
        let better = |at: usize| {
            let Placement { owner, standby, .. } = self.partitions[at];
            let to = self.least(|node| Some(node) != owner, follows)?;
            self.is_worth_shifting(standby?, to, follows).then_some((at, to))
        };
        let found = (0..self.partitions.len()).find_map(better);
        found.map(|(at, to)| self.partitions[at].standby = Some(to)).is_some()
    }
}

type Role = fn(&Placement) -> Option<Incarnation>;

fn owns(placement: &Placement) -> Option<Incarnation> {
    placement.owner
}

fn follows(placement: &Placement) -> Option<Incarnation> {
    placement.standby
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Plays the members' parts until nothing moves. Returns how many partitions have.
    fn settle(view: &mut View) -> usize {
        for moves in 0.. {
            view.rebalance();
            let mut moving = view.partitions.iter_mut().filter(|placement| placement.moving != Move::No);
            let Some(placement) = moving.next() else { return moves };
            assert!(moving.next().is_none(), "one at a time");
            *placement = Placement { owner: placement.standby, standby: placement.owner, moving: Move::No };
        }
        unreachable!()
    }

    fn member(number: u64) -> Member {
        let (incarnation, name) = (Incarnation(number), number.to_string());
        Member { incarnation, name, joined_at: 0, number: 0, is_draining: false }
    }

    #[test]
    fn a_move_is_called_off_when_the_node_that_it_waits_for_is_drained() {
        let mut view = View { partitions: vec![Placement::default(); 4], ..View::default() };
        for number in [1, 2] {
            view.add(member(number));
            view.rebalance();
        }
        assert!(view.is_moving());

        view.members[1].is_draining = true;
        view.rebalance();

        assert!(!view.is_moving() && view.count(Incarnation(1), owns) == 4);
    }

    #[test]
    fn partitions_come_to_rest_evenly_whatever_joins_leaves_or_is_drained() {
        let (mut random, mut view) = (StdRng::seed_from_u64(1), View::default());
        view.partitions = vec![Placement::default(); 13];
        for number in 1..400 {
            let at = random.random_range(0..view.members.len().max(1));
            match random.random_range(0..4) {
                0 if view.members.len() > 1 => view.remove(view.members[at].incarnation, 0, true),
                1 if !view.members.is_empty() => view.members[at].is_draining ^= true,
                _ if view.members.len() < 8 => view.add(member(number)),
                _ => {}
            }
            assert!(settle(&mut view) <= 13);
            let active = Vec::from_iter(view.members.iter().filter(|it| !it.is_draining).map(|it| it.incarnation));
            let counts = Vec::from_iter(active.iter().map(|&node| view.count(node, owns)));
            if let Some((least, most)) = counts.iter().min().zip(counts.iter().max()) {
                assert!(most - least <= 1 && counts.iter().sum::<usize>() == 13, "{counts:?}");
            }
            for Placement { owner, standby, .. } in &view.partitions {
                assert!(owner.is_some() && owner != standby && standby.is_some() == (view.members.len() > 1));
            }
        }
    }
}
