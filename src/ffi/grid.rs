//! Plans for structured halos.

use std::ptr::null;

use super::args::Options;
use super::context::haloex_context;
use super::plan::{create_collectively, haloex_plan, haloex_plan_options, plan_with};
use super::{args, guard, haloex_status};
use crate::core::Result;
use crate::core::error::ensure;
use crate::front::grid::{Axis, Extent, Grid, Halos, RankOrder, Ranks, check_counts};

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

/// All that a grid can be. Set `struct_size`, `axis_count`, `shape` and `halo`; every other member
/// has its default where it is 0 or null. Lists go from the axis that is fastest in memory. `ranks`,
/// `periodic` and `cart_dims` hold a value for each axis; the others hold those of the first field,
/// then those of the second, and so on.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct haloex_grid {
    /// `sizeof(haloex_grid)`.
    pub struct_size: usize,
    /// 1 to 3.
    pub axis_count: i32,
    /// The arrays of different shapes that one round exchanges. Default: 1.
    pub field_count: i32,
    /// The numbers of ranks. Default: those of the context's Cartesian communicator.
    pub ranks: *const i32,
    /// Non-zero where the first and last ranks are neighbours. Default: as the communicator says
    /// where it gives the ranks, and otherwise not.
    pub periodic: *const i32,
    /// In place of `ranks`: the communicator's dimension, from 1, that splits each axis, or 0 for
    /// none. Default: 1, 2, 3.
    pub cart_dims: *const i32,
    /// The extents of this rank's whole array.
    pub shape: *const i64,
    /// The layers that are allocated below the interior.
    pub halo: *const i32,
    /// Those above it. Default: `halo`.
    pub halo_above: *const i32,
    /// How many of the layers a round fills, innermost first. Default: all.
    pub depth: *const i32,
    /// The same above the interior. Default: `depth`.
    pub depth_above: *const i32,
    /// The points at the upper end of the interior that the next rank also holds. Default: 0.
    pub overlap: *const i32,
    /// Unused entries after the upper halo. Default: 0.
    pub padding: *const i32,
    /// How `ranks` are numbered. Default: HALOEX_LAST_AXIS_FASTEST.
    pub rank_order: i32,
    /// Non-zero to leave edges and corners alone.
    pub faces_only: i32,
    /// Non-zero to send the layers that this round does not fill along the other axes, as if they
    /// were interior.
    pub full_width: i32,
    /// Non-zero to fold each ghost into its owner, and leave the ghost as it is.
    pub reverse: i32,
}

// SAFETY: the struct is `repr(C)`, starts with its size, has no padding, and allows any bits.
unsafe impl Options for haloex_grid {
    const NAME: &str = "haloex_grid";
    const REMEDY: Option<&str> = Some("set it to sizeof(haloex_grid)");
    const DEFAULT: Self = Self {
        struct_size: size_of::<Self>(),
        axis_count: 0,
        field_count: 0,
        ranks: null(),
        periodic: null(),
        cart_dims: null(),
        shape: null(),
        halo: null(),
        halo_above: null(),
        depth: null(),
        depth_above: null(),
        overlap: null(),
        padding: null(),
        rank_order: 0,
        faces_only: 0,
        full_width: 0,
        reverse: 0,
    };
}

/// The counts of a list that has `axes` values for each of `fields` fields.
///
/// # Safety
/// `list` must be null, or hold that many values.
unsafe fn counts<T: Copy + Into<i64>>(
    name: &str,
    list: *const T,
    axes: usize,
    fields: usize,
) -> Result<Vec<usize>> {
    let count = |(index, value): (usize, &T)| {
        let field = if fields > 1 { format!(" of field {}", index / axes + 1) } else { String::new() };
        args::count(name, *value)
            .map_err(|error| error.within(format_args!("axis {}{field}", index % axes + 1)))
    };
    // SAFETY: the caller vouches for the length, and `slice` refuses null.
    unsafe { args::slice(name, list, axes * fields) }?.iter().enumerate().map(count).collect()
}

impl haloex_grid {
    /// # Safety
    /// Each list must be null, or as long as the struct says.
    unsafe fn convert(&self) -> Result<Halos> {
        let axes = args::count("axis_count", self.axis_count)?;
        let fields = args::count("fields", self.field_count)?.max(1);
        check_counts(axes, fields)?;
        let optional = |name: &str, list: *const i32, fields: usize| {
            // SAFETY: the caller vouches for the length of a list that is not null.
            (!list.is_null()).then(|| unsafe { counts(name, list, axes, fields) }).transpose()
        };
        let ranks = match (optional("ranks", self.ranks, 1)?, optional("cart_dims", self.cart_dims, 1)?) {
            (Some(counts), dimensions) => {
                ensure!(
                    dimensions.is_none(),
                    InvalidArgument,
                    "both ranks and cart_dims are given; leave one out"
                );
                let order = if self.rank_order == 0 { HALOEX_LAST_AXIS_FASTEST } else { self.rank_order };
                Ranks::Counts(counts, order.try_into()?)
            }
            (None, dimensions) => {
                ensure!(
                    self.rank_order == 0,
                    InvalidArgument,
                    "rank_order is given but ranks is not; leave it out, and order the axes with cart_dims"
                );
                let dimensions = dimensions.unwrap_or_else(|| (1..=axes).collect());
                Ranks::Cartesian(dimensions.iter().map(|dimension| dimension.checked_sub(1)).collect())
            }
        };
        // SAFETY: the caller vouches for the lengths.
        let (shape, halo) =
            unsafe { (counts("shape", self.shape, axes, fields)?, counts("halo", self.halo, axes, fields)?) };
        let (halo_above, padding) =
            (optional("halo_above", self.halo_above, fields)?, optional("padding", self.padding, fields)?);
        let (depth, depth_above) =
            (optional("depth", self.depth, fields)?, optional("depth_above", self.depth_above, fields)?);
        let overlap = optional("overlap", self.overlap, fields)?;
        let extent = |index: usize| {
            let value = |list: &Option<Vec<usize>>| list.as_ref().map(|list| list[index]);
            Extent {
                shape: shape[index],
                halo: [halo[index], value(&halo_above).unwrap_or(halo[index])],
                depth: [value(&depth), value(&depth_above).or(value(&depth))],
                overlap: value(&overlap).unwrap_or(0),
                padding: value(&padding).unwrap_or(0),
            }
        };
        let of_field = |field: usize| (field * axes..(field + 1) * axes).map(extent).collect();
        let mut halos = Halos::new(ranks, of_field(0));
        (1..fields).for_each(|field| halos.add_field(of_field(field)));
        if !self.periodic.is_null() {
            // SAFETY: the caller vouches for the length.
            let flags = unsafe { args::slice("periodic", self.periodic, axes) }?;
            halos.periodic = Some(flags.iter().map(|flag| *flag != 0).collect());
        }
        (halos.corners, halos.full_width, halos.reverse) =
            (self.faces_only == 0, self.full_width != 0, self.reverse != 0);
        Ok(halos)
    }
}

/// Makes the plan whose round, with HALOEX_OP_COPY, fills the halos that `grid` describes. With
/// several fields, its rounds are the `_separate` calls with one array for each field, where an array
/// that is all zeros leaves its field out. Collective over the context: it fails on all ranks or on none.
///
/// # Safety
/// As for `haloex_plan_create`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_grid_plan(
    context: *mut haloex_context,
    grid: *const haloex_grid,
    options: *const haloex_plan_options,
    plan: *mut *mut haloex_plan,
) -> haloex_status {
    // SAFETY: the header asks for structs as long as they say they are, with lists as long as their counts.
    guard(|| unsafe {
        let check = || {
            args::input("grid", grid.cast::<usize>())?;
            Ok((args::options(grid)?.convert()?, args::options(options)?.convert()?))
        };
        create_collectively(context, plan, check, |context, (halos, options)| {
            plan_with(options, |options| halos.plan(context, options))
        })
    })
}

/// `haloex_grid_plan` for one cell-centred field with the same halo at both ends. `axes` lists 1 to 3
/// axes, from the one that is fastest in memory. Edges and corners are filled too if `corners` is
/// non-zero. `rank_order` is a HALOEX_*_AXIS_FASTEST.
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
    // SAFETY: the header asks for `axis_count` axes, and for options as long as they say they are.
    guard(|| unsafe {
        let check = || {
            let axis_count = args::count("axis_count", axis_count)?;
            check_counts(axis_count, 1)?;
            let numbered = args::slice("axes", axes, axis_count)?.iter().zip(1..);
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
        create_collectively(context, plan, check, |context, (grid, options)| {
            plan_with(options, |options| grid.plan(context, options))
        })
    })
}
