//! The inputs of each front, and the values that its rounds must give.

use std::collections::HashSet;

use fastrand::Rng;
use haloex::grid::{Axis, Grid, RankOrder};
use haloex::{Op, Peer, Selection};

use crate::job::Job;
use crate::scenario::{Front, Scenario};

/// What set-up is given on this rank.
#[derive(Clone)]
pub enum Input {
    Plan(Vec<Peer>),
    Ring { count: usize, prev: usize, next: usize },
    Gather(Vec<i64>),
    Grid(Grid),
    Allreduce,
}

/// This rank's part of a scenario's exchange.
pub struct Problem {
    pub input: Input,
    pub length: usize,
    pub components: usize,
    pub op: Op,
    /// An entry of this rank, and the rank and entry of a value that a round folds into it.
    terms: Vec<(usize, usize, usize)>,
    /// A stale value must not pass for a right one, so no two runs have the same.
    pub salt: usize,
}

impl Problem {
    pub fn new(job: &Job, scenario: &Scenario) -> Self {
        let (rank, size, entries) = (job.rank, job.size, scenario.entries);
        let (prev, next) = ((rank + size - 1) % size, (rank + 1) % size);
        let random = |stream: usize| Rng::with_seed(scenario.seed << 20 ^ stream as u64);
        let mut terms = Vec::new();
        let (input, length, op) = match scenario.front {
            Front::Plan => {
                // Some pairs are no peers, and some send one way only.
                let message = |from: usize, to: usize| -> [Vec<u32>; 2] {
                    let mut random = random(from * size + to);
                    let count = if random.u32(..3) == 0 { 0 } else { random.usize(entries / 2..=entries) };
                    let (first, contiguous) = (random.usize(..entries), random.bool());
                    let mut position =
                        |k| if contiguous { first + k } else { random.usize(..2 * entries) } as u32;
                    [(); 2].map(|()| (0..count).map(&mut position).collect())
                };
                let peer = |other: usize| {
                    let ([send, _], [sent, recv]) = (message(rank, other), message(other, rank));
                    terms.extend(
                        recv.iter().zip(sent).map(|(own, theirs)| (*own as usize, other, theirs as usize)),
                    );
                    let [send, recv] = [send, recv].map(Selection::from_indices);
                    Peer { rank: other as i32, send, recv }
                };
                (Input::Plan((0..size).map(peer).collect()), 2 * entries, Op::Add)
            }
            Front::Ring => {
                // The array is `recv_start`, `recv_end`, `send_start` and `send_end`.
                terms.extend((0..entries).map(|k| (k, prev, 3 * entries + k)));
                terms.extend((0..entries).map(|k| (entries + k, next, 2 * entries + k)));
                (Input::Ring { count: entries, prev, next }, 4 * entries, Op::Copy)
            }
            Front::Gather => {
                let ids = |rank| {
                    let mut random = random(rank);
                    (0..entries).map(move |_| random.usize(1..=2 * entries))
                };
                let mut own_points = vec![Vec::new(); 2 * entries + 1];
                ids(rank).enumerate().for_each(|(point, id)| own_points[id].push(point));
                for other in 0..size {
                    for (theirs, id) in ids(other).enumerate() {
                        let points = own_points[id].iter().filter(|own| (rank, **own) != (other, theirs));
                        terms.extend(points.map(|own| (*own, other, theirs)));
                    }
                }
                (Input::Gather(ids(rank).map(|id| id as i64).collect()), entries, Op::Add)
            }
            Front::Grid => {
                // The ranks lie along one axis, which has a ghost, two cells and a ghost.
                let axis = |ranks, shape, halo| Axis { ranks, shape, halo, padding: 0, periodic: true };
                let mut axes = vec![axis(size, 4, 1), axis(1, entries, 0)];
                let in_runs = scenario.may_fail_in_part() || random(0).bool();
                let at = |layer: usize, k: usize| if in_runs { layer * entries + k } else { 4 * k + layer };
                axes.rotate_left(in_runs.into());
                terms.extend(
                    (0..entries).flat_map(|k| [(at(0, k), prev, at(2, k)), (at(3, k), next, at(1, k))]),
                );
                let grid = Grid { axes, corners: false, rank_order: RankOrder::FirstAxisFastest };
                (Input::Grid(grid), 4 * entries, Op::Copy)
            }
            Front::Allreduce => {
                let others = (0..size).filter(|other| *other != rank);
                terms.extend(others.flat_map(|other| (0..entries).map(move |k| (k, other, k))));
                (Input::Allreduce, entries, Op::Add)
            }
        };
        Self { input, length, components: scenario.components, op, terms, salt: 0 }
    }

    /// Whole numbers, so that the order of a sum does not matter.
    fn value(&self, rank: usize, round: usize, entry: usize) -> f64 {
        (((self.salt * 8 + round) * 64 + rank) * 4_000_037 + entry + 1) as f64
    }

    pub fn before(&self, rank: usize, round: usize) -> Vec<f64> {
        (0..self.components * self.length).map(|entry| self.value(rank, round, entry)).collect()
    }

    pub fn after(&self, rank: usize, round: usize) -> Vec<f64> {
        self.folded(rank, round, |_| true)
    }

    /// As [`Problem::after`], but only in the entries that get nothing from another rank.
    pub fn local_groups_folded(&self, rank: usize, round: usize) -> Vec<f64> {
        let shared: HashSet<usize> =
            self.terms.iter().filter(|term| term.1 != rank).map(|term| term.0).collect();
        self.folded(rank, round, |entry| !shared.contains(&entry))
    }

    fn folded(&self, rank: usize, round: usize, takes_part: impl Fn(usize) -> bool) -> Vec<f64> {
        let mut values = self.before(rank, round);
        for start in (0..values.len()).step_by(self.length) {
            for &(own, other, theirs) in self.terms.iter().filter(|term| takes_part(term.0)) {
                let kept = if self.op == Op::Add { values[start + own] } else { 0.0 };
                values[start + own] = kept + self.value(other, round, start + theirs);
            }
        }
        values
    }
}
