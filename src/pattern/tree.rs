//! The order in which an all-reduce folds: one binary tree over rank numbers.
//!
//! Ranks 0 and 1 are folded, and 2 and 3, then those two results, and so on. A rank or a result without a sibling
//! moves up unchanged. Whoever holds the values of some ranks folds every subtree that is complete, and passes the
//! results on, so the bits do not depend on where the ranks lie.

use std::ops::Range;

/// The ranks under one node of the tree.
pub(crate) type Subtree = Range<usize>;

/// Where a fold finds an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Input(usize),
    Slot(usize),
}

/// Sets a slot to `op(left, right)`, or to `left` alone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Move {
    pub(crate) slot: usize,
    pub(crate) left: Place,
    pub(crate) right: Option<Place>,
}

/// Folds the arrays of some subtrees into those of the largest subtrees that they complete.
#[derive(Clone, Debug)]
pub(crate) struct Fold {
    pub(crate) moves: Vec<Move>,
    /// What the first slots hold at the end, by ascending rank.
    pub(crate) results: Vec<Subtree>,
    /// The slots that the moves use.
    pub(crate) slots: usize,
}

fn are_siblings(left: &Subtree, right: &Subtree, ranks: usize) -> bool {
    left.len().is_power_of_two()
        && left.start.is_multiple_of(2 * left.len())
        && *right == (left.end..ranks.min(left.end + left.len()))
}

impl Fold {
    /// The `inputs` may come in any order.
    pub(crate) fn new(inputs: impl Iterator<Item = Subtree>, ranks: usize) -> Self {
        let mut inputs: Vec<_> = inputs.zip((0..).map(Place::Input)).collect();
        inputs.sort_by_key(|(subtree, _)| subtree.start);
        let (mut stack, mut moves) = (Vec::<(Subtree, Place)>::new(), Vec::new());
        for (mut subtree, mut place) in inputs {
            while let Some((sibling, left)) = stack.pop_if(|(top, _)| are_siblings(top, &subtree, ranks)) {
                moves.push(Move { slot: stack.len(), left, right: Some(place) });
                (subtree, place) = (sibling.start..subtree.end, Place::Slot(stack.len()));
            }
            stack.push((subtree, place));
        }
        let unfolded = stack.iter().enumerate().filter(|(_, (_, place))| matches!(place, Place::Input(_)));
        moves.extend(unfolded.map(|(slot, (_, left))| Move { slot, left: *left, right: None }));
        let slots = moves.iter().map(|step| step.slot + 1).max().unwrap_or(0);
        Self { moves, results: stack.into_iter().map(|(subtree, _)| subtree).collect(), slots }
    }

    /// The fold of single ranks' values.
    pub(crate) fn of_ranks(members: impl Iterator<Item = usize>, ranks: usize) -> Self {
        Self::new(members.map(|rank| rank..rank + 1), ranks)
    }
}

/// One step of a node's leader, with the leader of another node.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub(crate) peer: usize,
    /// The subtrees that go to the peer: all that this leader holds, or none.
    pub(crate) sent: usize,
    /// The subtrees that come from it.
    pub(crate) received: usize,
    /// The fold's inputs are the received subtrees, and then those that this leader holds and has not given away.
    pub(crate) fold: Fold,
}

/// The steps after which the leader `own` holds the whole tree. `leader_of` gives each rank's leader.
///
/// This is recursive doubling. Where the nodes are no power of two, the first ones pair up, and one of each pair
/// stands in for both.
pub(crate) fn stages(leader_of: &[usize], own: usize) -> Vec<Stage> {
    let ranks = leader_of.len();
    let leaders: Vec<usize> = (0..ranks).filter(|rank| leader_of[*rank] == *rank).collect();
    let node = leaders.partition_point(|leader| *leader < own);
    let players = 1 << leaders.len().ilog2();
    let pairs = leaders.len() - players;
    let first_node = |player: usize| player + player.min(pairs);
    let held_by = |nodes: Range<usize>| {
        let among = leaders[nodes.start]..=leaders[nodes.end - 1];
        Fold::of_ranks((0..ranks).filter(|rank| among.contains(&leader_of[*rank])), ranks).results
    };
    let stage = |peer: usize, sent: usize, received: Vec<Subtree>, kept: Vec<Subtree>| Stage {
        peer: leaders[peer],
        sent,
        received: received.len(),
        fold: Fold::new(received.into_iter().chain(kept), ranks),
    };

    let (is_paired, alone) = (node < 2 * pairs, held_by(node..node + 1));
    if is_paired && node % 2 == 1 {
        return vec![stage(node - 1, alone.len(), held_by(0..leaders.len()), Vec::new())];
    }
    let player = if is_paired { node / 2 } else { node - pairs };
    let mut stages =
        Vec::from_iter(is_paired.then(|| stage(node + 1, 0, held_by(node + 1..node + 2), alone)));
    for width in (0..players.ilog2()).map(|level| 1 << level) {
        let around = |player: usize| {
            let first = player / width * width;
            held_by(first_node(first)..first_node(first + width))
        };
        let (kept, partner) = (around(player), player ^ width);
        stages.push(stage(first_node(partner), kept.len(), around(partner), kept));
    }
    stages.extend(is_paired.then(|| stage(node + 1, 1, Vec::new(), held_by(0..leaders.len()))));
    stages
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, VecDeque};

    use super::*;

    fn whole_tree(ranks: Subtree) -> String {
        if ranks.len() == 1 {
            return ranks.start.to_string();
        }
        let middle = ranks.start + ranks.len().next_power_of_two() / 2;
        format!("({} {})", whole_tree(ranks.start..middle), whole_tree(middle..ranks.end))
    }

    fn run(fold: &Fold, inputs: &[String]) -> Vec<String> {
        let mut slots = vec![String::new(); fold.slots];
        for step in &fold.moves {
            let read = |place| match place {
                Place::Input(index) => inputs[index].clone(),
                Place::Slot(index) => slots[index].clone(),
            };
            slots[step.slot] =
                step.right.map_or(read(step.left), |right| format!("({} {})", read(step.left), read(right)));
        }
        slots[..fold.results.len()].to_vec()
    }

    /// Plays all leaders' stages, and returns the most subtrees in a message.
    fn play(node_of: &[usize]) -> usize {
        let ranks = node_of.len();
        let leader_of: Vec<_> =
            node_of.iter().map(|node| node_of.iter().position(|other| other == node).unwrap()).collect();
        let start = |leader: usize| {
            let members = || (0..ranks).filter(|rank| leader_of[*rank] == leader);
            let values: Vec<_> = members().map(|rank| rank.to_string()).collect();
            let held = run(&Fold::of_ranks(members(), ranks), &values);
            (leader, held, VecDeque::from(stages(&leader_of, leader)), false)
        };
        let mut leaders: Vec<_> = (0..ranks).filter(|rank| leader_of[*rank] == *rank).map(start).collect();
        let (mut mail, mut most, steps) = (BTreeMap::new(), 0, leaders.len().ilog2() as usize + 2);
        assert!(leaders.iter().all(|(_, _, stages, _)| stages.len() <= steps));
        for _ in 0..2 * steps {
            for (leader, held, stages, has_sent) in &mut leaders {
                let Some(stage) = stages.front() else { continue };
                if !std::mem::replace(has_sent, true) && stage.sent > 0 {
                    assert_eq!(stage.sent, held.len());
                    most = most.max(stage.sent);
                    mail.insert((*leader, stage.peer), held.clone());
                }
                let nothing = (stage.received == 0).then(Vec::new);
                if let Some(received) = nothing.or_else(|| mail.remove(&(stage.peer, *leader))) {
                    assert_eq!(stage.received, received.len());
                    (*held, *has_sent) = (run(&stage.fold, &[received, held.clone()].concat()), false);
                    stages.pop_front();
                }
            }
        }
        for (_, held, stages, _) in leaders {
            assert!(stages.is_empty() && mail.is_empty(), "{node_of:?}");
            assert_eq!(held, [whole_tree(0..ranks)], "{node_of:?}");
        }
        most
    }

    #[test]
    fn every_placement_gives_every_leader_the_same_tree() {
        let mut random = fastrand::Rng::with_seed(1);
        for ranks in 1..=24 {
            for nodes in 1..=ranks {
                play(&Vec::from_iter((0..ranks).map(|rank| rank % nodes)));
                play(&Vec::from_iter((0..ranks).map(|rank| rank / nodes)));
                play(&Vec::from_iter((0..ranks).map(|_| random.usize(..nodes))));
            }
        }
    }

    #[test]
    fn messages_stay_short_for_ranks_in_blocks_and_dealt_in_turn() {
        assert_eq!(play(&Vec::from_iter((0..512).map(|rank| rank / 16))), 1);
        assert!(play(&Vec::from_iter((0..600).map(|rank| rank / 24))) <= 8);
        assert_eq!(play(&Vec::from_iter((0..512).map(|rank| rank % 64))), 8);
    }
}
