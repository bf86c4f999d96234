//! The short description of a grid, for one cell-centred field with the same halo at both ends.

use super::halos::Halos;
use super::ranks::{RankOrder, Ranks};
use crate::core::Result;
use crate::front::context::Context;
use crate::front::plan::Plan;
use crate::pattern::PlanOptions;
use crate::pattern::grid::Extent;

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

impl Grid {
    /// The plan that fills this rank's halos. Collective; it fails on all ranks or on none.
    pub fn plan(&self, context: &Context, options: &PlanOptions) -> Result<Plan> {
        let axes = self.axes.iter();
        let extent = |axis: &Axis| Extent { padding: axis.padding, ..Extent::new(axis.shape, axis.halo) };
        let ranks = Ranks::Counts(axes.clone().map(|axis| axis.ranks).collect(), self.rank_order);
        let mut halos = Halos::new(ranks, axes.clone().map(extent).collect());
        halos.periodic = Some(axes.map(|axis| axis.periodic).collect());
        halos.corners = self.corners;
        halos.plan(context, options)
    }
}
