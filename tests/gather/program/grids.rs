//! Structured halos.

use fastrand::Rng;
use haloex::Op;
use haloex::grid::{Axis, Grid, RankOrder};

use crate::job::{Job, Sample, with_type_of_seed};

/// The place of `number` in a box whose first axis is fastest.
pub fn split(mut number: usize, extents: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut next = |extent| {
        let place = number % extent;
        number /= extent;
        place
    };
    extents.map(&mut next).collect()
}

/// A grid whose ranks have interiors of different sizes.
struct Case {
    grid: Grid,
    /// By axis and coordinate.
    interiors: Vec<Vec<usize>>,
}

impl Case {
    fn random(size: usize, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (dimensions, mut left) = (1 + seed as usize % 3, size);
        let (mut axes, mut interiors) = (Vec::new(), Vec::new());
        for axis in 1..=dimensions {
            let divisors: Vec<_> = (1..=left).filter(|ranks| left % ranks == 0).collect();
            let ranks = if axis == dimensions { left } else { divisors[random.usize(..divisors.len())] };
            left /= ranks;
            let (halo, longest) = ([0, 1, 1, 2, 3][random.usize(..5)], if seed % 10 < 2 { 24 } else { 5 });
            interiors.push((0..ranks).map(|_| random.usize(halo..=longest)).collect());
            axes.push(Axis { ranks, shape: 0, halo, padding: random.usize(..2), periodic: random.bool() });
        }
        let rank_order = RankOrder::ALL[random.usize(..2)];
        Self { grid: Grid { axes, corners: random.bool(), rank_order }, interiors }
    }

    fn coordinates(&self, rank: usize) -> Vec<usize> {
        let ranks = self.grid.axes.iter().map(|axis| axis.ranks);
        match self.grid.rank_order {
            RankOrder::FirstAxisFastest => split(rank, ranks),
            RankOrder::LastAxisFastest => split(rank, ranks.rev()).into_iter().rev().collect(),
        }
    }

    fn grid_of(&self, rank: usize) -> Grid {
        let mut grid = self.grid.clone();
        for ((axis, interiors), coordinate) in
            grid.axes.iter_mut().zip(&self.interiors).zip(self.coordinates(rank))
        {
            axis.shape = interiors[coordinate] + 2 * axis.halo + axis.padding;
        }
        grid
    }

    /// For each entry of a rank's array: its cell's number in the whole domain, and along how many axes it is
    /// in a halo. Padding and cells outside the domain have none.
    fn cells(&self, rank: usize) -> Vec<Option<(u64, usize)>> {
        let (axes, coordinates) = (self.grid_of(rank).axes, self.coordinates(rank));
        let cell = |entry: usize| {
            let (mut cell, mut halos) = (0, 0);
            for (index, place) in split(entry, axes.iter().map(|axis| axis.shape)).into_iter().enumerate() {
                let (Axis { shape, halo, padding, periodic, .. }, interiors) =
                    (axes[index], &self.interiors[index]);
                let (before, total) =
                    (interiors[..coordinates[index]].iter().sum::<usize>(), interiors.iter().sum::<usize>());
                let global = (before + place) as i64 - halo as i64;
                if place >= shape - padding || !(periodic || (0..total as i64).contains(&global)) {
                    return None;
                }
                cell = cell * 1000 + global.rem_euclid(total as i64) as u64;
                halos += usize::from(!(halo..shape - padding - halo).contains(&place));
            }
            Some((cell, halos))
        };
        (0..axes.iter().map(|axis| axis.shape).product()).map(cell).collect()
    }
}

pub fn each_halo_gets_its_neighbours_interior_and_nothing_else_changes(job: &Job) {
    (0..48).for_each(|seed| with_type_of_seed!(check_grid(job, seed)));
}

fn check_grid<T: Sample>(job: &Job, seed: u64) {
    let (case, components) = (Case::random(job.size, seed), 1 + seed as usize % 5 / 3);
    let (grid, cells) = (case.grid_of(job.rank), case.cells(job.rank));
    let filled_up_to = |most_halos: usize| -> Vec<T> {
        let value = |component: u64, cell: &Option<(u64, usize)>| match cell {
            Some((cell, halos)) if *halos <= most_halos => {
                T::sample(&mut Rng::with_seed(2 * cell + component))
            }
            _ => T::from(job.rank as i8),
        };
        (0..components as u64)
            .flat_map(|component| cells.iter().map(move |cell| value(component, cell)))
            .collect()
    };
    let mut plan = grid.plan(&job.context, &job.options::<T>(components)).unwrap();
    let mut array = job.array(&filled_up_to(0));
    plan.exchange(&mut array.field(components), Op::Copy, job.stream(0)).and_then(|()| plan.wait()).unwrap();
    array.assert_holds(&filled_up_to(if grid.corners { 3 } else { 1 }), (seed, &grid));
}
