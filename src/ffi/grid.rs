//! Plans for structured halos.

use super::context::haloex_context;
use super::plan::{create_collectively, haloex_plan, haloex_plan_options};
use super::{args, guard, haloex_status};
use crate::core::Result;
use crate::front::grid::{Axis, Grid, RankOrder, check_axis_count};

/// Ranks are numbered as MPI_Cart_create numbers them for the same list of axes.
pub const HALOEX_LAST_AXIS_FASTEST: i32 = 1;
/// Ranks are numbered as the array's entries are.
pub const HALOEX_FIRST_AXIS_FASTEST: i32 = 2;

const _: () = {
    assert!(HALOEX_LAST_AXIS_FASTEST == RankOrder::LastAxisFastest as i32);
    assert!(HALOEX_FIRST_AXIS_FASTEST == RankOrder::FirstAxisFastest as i32);
};

/// One axis of a grid. Along it, the array is: halo, interior, halo, padding.
#[repr(C)]
pub struct haloex_axis {
    /// The extent of this rank's whole array.
    pub shape: i64,
    /// The number of ranks.
    pub ranks: i32,
    /// The width of each halo.
    pub halo: i32,
    /// Non-zero if the first and last ranks are neighbours.
    pub periodic: i32,
    /// Unused entries after the upper halo.
    pub padding: i32,
}

impl haloex_axis {
    fn convert(&self) -> Result<Axis> {
        Ok(Axis {
            ranks: args::count("ranks", self.ranks)?,
            shape: args::count("shape", self.shape)?,
            halo: args::count("halo", self.halo)?,
            padding: args::count("padding", self.padding)?,
            periodic: self.periodic != 0,
        })
    }
}

/// Makes the plan whose round, with HALOEX_OP_COPY, fills the halos of an array on a Cartesian grid
/// of ranks. `axes` lists 1 to 3 axes, from the one that is fastest in memory. Edges and corners are
/// filled too if `corners` is non-zero. `rank_order` is a HALOEX_*_AXIS_FASTEST. Collective over the
/// context: it fails on all ranks or on none.
///
/// # Safety
/// As for `haloex_plan_create`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_grid_create_plan(
    context: *mut haloex_context,
    axes: *const haloex_axis,
    axis_count: i32,
    corners: i32,
    rank_order: i32,
    options: *const haloex_plan_options,
    plan: *mut *mut haloex_plan,
) -> haloex_status {
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        let check = || {
            check_axis_count(axis_count)?;
            let numbered = args::slice("axes", axes, axis_count as usize)?.iter().zip(1..);
            let axes = numbered.map(|(axis, number)| {
                axis.convert().map_err(|error| error.within(format_args!("axis {number}")))
            });
            let grid = Grid {
                axes: axes.collect::<Result<_>>()?,
                corners: corners != 0,
                rank_order: rank_order.try_into()?,
            };
            Ok((grid, args::options(options)?.convert()?))
        };
        create_collectively(context, plan, check, |context, (grid, options)| grid.plan(context, &options))
    })
}
