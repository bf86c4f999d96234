//! Structured halos: a [`Plan`] of boxes, made from a Cartesian grid of ranks.
//!
//! Along each axis, a rank's array is
//!
//! ```text
//! | halo | interior | halo | padding |
//! ```
//!
//! and a round with [`Op::Copy`](crate::Op::Copy) fills each halo from the neighbour's interior, in place.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::Result;
use crate::core::element::coded_enum;
use crate::core::error::ensure;
use crate::core::limits::MAX_LENGTH;
use crate::front::context::Context;
use crate::front::plan::Plan;
use crate::pattern::{Block, Pattern, Peer, PlanOptions, Selection};
use crate::setup::{Bootstrap, Kind};
use crate::sys::mpi::Comm;
use crate::sys::os::HeldTraps;

/// Axes of one grid.
pub const MAX_AXES: usize = 3;

/// One axis of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The number of ranks along the axis.
    pub ranks: usize,
    /// The extent of this rank's array, with both halos and the padding.
    pub shape: usize,
    /// The width of the halo at each end.
    pub halo: usize,
    /// Unused entries after the upper halo.
    pub padding: usize,
    /// Whether the first and last ranks are neighbours.
    pub periodic: bool,
}

coded_enum! {
    /// How the ranks of a grid are numbered.
    RankOrder, "rank_order" {
        /// As `MPI_Cart_create` numbers them.
        LastAxisFastest = 1, "last axis fastest";
        /// As the array's entries are numbered.
        FirstAxisFastest = 2, "first axis fastest";
    }
}

/// A Cartesian grid of ranks, and this rank's array. Only `shape` and `padding` may differ between ranks.
#[derive(Clone, Debug)]
pub struct Grid {
    /// One to three axes, from the one that is fastest in memory.
    pub axes: Vec<Axis>,
    /// Whether edges and corners are filled as well as faces.
    pub corners: bool,
    /// How the ranks are numbered.
    pub rank_order: RankOrder,
}

/// A move to a neighbour: -1, 0 or 1 along each axis.
type Towards = [isize; MAX_AXES];

impl Axis {
    /// Stands for an axis that the grid does not have.
    const FLAT: Self = Self { ranks: 1, shape: 1, halo: 0, padding: 0, periodic: false };

    fn interior(&self) -> usize {
        self.shape - 2 * self.halo - self.padding
    }

    fn check(&self, number: usize) -> Result<()> {
        let Self { ranks, shape, halo, padding, periodic } = *self;
        ensure!(ranks >= 1, InvalidArgument, "ranks is 0 along axis {number}; pass at least 1");
        ensure!(
            halo.saturating_mul(2).saturating_add(padding) <= shape,
            InvalidArgument,
            "shape is {shape} along axis {number}, too small for two halos of {halo} and padding of {padding}; \
             pass the extent of the whole array"
        );
        ensure!(
            self.interior() >= halo || (ranks == 1 && !periodic),
            InvalidArgument,
            "halo is {halo} along axis {number}, wider than the interior of {}; use fewer ranks along it",
            self.interior()
        );
        Ok(())
    }

    /// The start and extent of the entries that go to the neighbour at `step`.
    fn sent(&self, step: isize) -> (usize, usize) {
        match step {
            0 => (self.halo, self.interior()),
            -1 => (self.halo, self.halo),
            _ => (self.interior(), self.halo),
        }
    }

    /// The start and extent of the entries that the neighbour at `step` fills.
    fn received(&self, step: isize) -> (usize, usize) {
        match step {
            0 => (self.halo, self.interior()),
            -1 => (0, self.halo),
            _ => (self.halo + self.interior(), self.halo),
        }
    }
}

impl Grid {
    /// The plan that fills this rank's halos. Collective; it fails on all ranks or on none.
    pub fn plan(&self, context: &Context, options: &PlanOptions) -> Result<Plan> {
        let (_traps, bootstrap) = (HeldTraps::new(), context.bootstrap());
        let length = context.group.open(Kind::Grid, self.checked_length(context.comm().size()))?;
        self.check_same(&bootstrap)?;
        let place = Place::of(self, context.comm().rank());
        bootstrap.agree(place.check_faces(&bootstrap))?;
        let pattern = |comm: &Comm| {
            let mut pattern = Pattern::new(comm.rank(), comm.size(), length, place.peers())?;
            pattern.shape = self.axes.iter().map(|axis| axis.shape).collect();
            Ok(pattern)
        };
        Plan::of_pattern(context, length, pattern, options)
    }

    fn checked_length(&self, size: i32) -> Result<usize> {
        check_axis_count(self.axes.len())?;
        self.axes.iter().enumerate().try_for_each(|(index, axis)| axis.check(index + 1))?;
        let product = |of: fn(&Axis) -> usize| self.axes.iter().map(of).fold(1, usize::saturating_mul);
        let listed = |of: fn(&Axis) -> usize| Extents(self.axes.iter().map(of).collect());
        ensure!(
            product(|axis| axis.ranks) == size as usize,
            InvalidArgument,
            "ranks is {} but the context has {size} ranks; pass counts with that product, as MPI_Dims_create gives",
            listed(|axis| axis.ranks)
        );
        let length = product(|axis| axis.shape);
        ensure!(
            length <= MAX_LENGTH && self.axes.iter().all(|axis| axis.shape <= MAX_LENGTH),
            Limit,
            "shape is {}, past the limit of {MAX_LENGTH} entries; use more ranks",
            listed(|axis| axis.shape)
        );
        Ok(length)
    }

    fn check_same(&self, bootstrap: &Bootstrap) -> Result<()> {
        let (number, flag) = (|value| value, |value| value != 0);
        bootstrap.same("the number of axes", self.axes.len() as i64, number)?;
        bootstrap.same("corners", self.corners.into(), flag)?;
        bootstrap.same("rank_order", self.rank_order as i64, number)?;
        for (axis, index) in self.axes.iter().zip(1..) {
            bootstrap.same(&format!("ranks along axis {index}"), axis.ranks as i64, number)?;
            bootstrap.same(&format!("halo along axis {index}"), axis.halo as i64, number)?;
            bootstrap.same(&format!("periodic along axis {index}"), axis.periodic.into(), flag)?;
        }
        Ok(())
    }
}

pub(crate) fn check_axis_count(count: impl TryInto<usize> + fmt::Display + Copy) -> Result<()> {
    let allowed = count.try_into().is_ok_and(|count| (1..=MAX_AXES).contains(&count));
    ensure!(allowed, InvalidArgument, "the grid has {count} axes; pass 1 to {MAX_AXES}");
    Ok(())
}

/// Shown as `4 x 3 x 2`.
#[derive(Serialize, Deserialize)]
struct Extents(Vec<usize>);

impl fmt::Display for Extents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(usize::to_string).collect::<Vec<_>>().join(" x "))
    }
}

/// One rank of a checked grid.
struct Place<'a> {
    grid: &'a Grid,
    axes: [Axis; MAX_AXES],
    rank: i32,
    /// The difference in rank between neighbours along each axis.
    spacing: [usize; MAX_AXES],
}

impl<'a> Place<'a> {
    fn of(grid: &'a Grid, rank: i32) -> Self {
        let axes = std::array::from_fn(|index| grid.axes.get(index).copied().unwrap_or(Axis::FLAT));
        let [x, y, z] = axes.map(|axis: Axis| axis.ranks);
        let spacing = match grid.rank_order {
            RankOrder::LastAxisFastest => [y * z, z, 1],
            RankOrder::FirstAxisFastest => [1, x, x * y],
        };
        Self { grid, axes, rank, spacing }
    }

    fn coordinate(&self, rank: i32, axis: usize) -> usize {
        rank as usize / self.spacing[axis] % self.axes[axis].ranks
    }

    /// The rank that fills the halo at `step`, if any does.
    fn neighbour(&self, step: Towards) -> Option<i32> {
        let mut rank = 0;
        for (index, axis) in self.axes.iter().enumerate() {
            let beyond = self.coordinate(self.rank, index) as isize + step[index];
            let wrapped = beyond.rem_euclid(axis.ranks as isize);
            if (wrapped != beyond && !axis.periodic) || (step[index] != 0 && axis.halo == 0) {
                return None;
            }
            rank += wrapped as usize * self.spacing[index];
        }
        Some(rank as i32)
    }

    /// Each step that leads to a neighbour, with its rank.
    fn neighbours(&self) -> impl DoubleEndedIterator<Item = (Towards, i32)> {
        let most_axes = if self.grid.corners { MAX_AXES } else { 1 };
        (0..27)
            .map(|code| [code % 3 - 1, code / 3 % 3 - 1, code / 9 - 1])
            .filter(move |step| (1..=most_axes).contains(&step.iter().filter(|along| **along != 0).count()))
            .filter_map(|step| Some((step, self.neighbour(step)?)))
    }

    /// The plan compares only the sizes of messages, which would let a 4 x 6 face meet a 6 x 4 one.
    fn check_faces(&self, bootstrap: &Bootstrap) -> Result<()> {
        let interior = || Extents(self.grid.axes.iter().map(Axis::interior).collect());
        let others = self.neighbours().filter(|(_, rank)| *rank != self.rank);
        let messages = Vec::from_iter(others.map(|(_, rank)| (rank, interior())).collect::<BTreeMap<_, _>>());
        for ((rank, own), theirs) in messages.iter().zip(bootstrap.swap(&messages)?) {
            let theirs = theirs?;
            for (axis, (here, there)) in own.0.iter().zip(&theirs.0).enumerate() {
                ensure!(
                    here == there || self.coordinate(*rank, axis) != self.coordinate(self.rank, axis),
                    Mismatch,
                    "the interior is {own} here but {theirs} on its neighbour, rank {rank}; make them equal along \
                     axis {}, or check rank_order",
                    axis + 1
                );
            }
        }
        Ok(())
    }

    fn block(&self, step: Towards, span: fn(&Axis, isize) -> (usize, usize)) -> Block {
        let stride = [1, self.axes[0].shape, self.axes[0].shape * self.axes[1].shape];
        let spans: [_; MAX_AXES] = std::array::from_fn(|index| span(&self.axes[index], step[index]));
        let start = spans.iter().zip(stride).map(|((start, _), stride)| start * stride).sum();
        Block { start, extent: spans.map(|(_, extent)| extent), stride }
    }

    /// One rank can be the neighbour on several sides. What it sends towards `step` arrives from
    /// `-step`, so boxes are received in the opposite order.
    fn peers(&self) -> Vec<Peer> {
        let mut boxes = BTreeMap::<i32, (Vec<Block>, Vec<Block>)>::new();
        for (step, rank) in self.neighbours() {
            boxes.entry(rank).or_default().0.push(self.block(step, Axis::sent));
        }
        for (step, rank) in self.neighbours().rev() {
            boxes.entry(rank).or_default().1.push(self.block(step, Axis::received));
        }
        let peer = |(rank, (send, recv))| Peer {
            rank,
            send: Selection::from_boxes(send),
            recv: Selection::from_boxes(recv),
        };
        boxes.into_iter().map(peer).collect()
    }
}
