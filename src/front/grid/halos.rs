//! The full description of a grid's halos.

use std::fmt;

use super::ranks::Ranks;
use crate::core::Result;
use crate::core::error::ensure;
use crate::core::limits::MAX_SEPARATE_ARRAYS;
use crate::pattern::grid::{Extent, MAX_AXES};

/// The halos that a round fills, for one field or for several of different shapes.
///
/// ```no_run
/// # use haloex::{Context, Element, Memory, PlanOptions};
/// # use haloex::grid::{Extent, Halos, RankOrder, Ranks};
/// # fn faces(context: &Context) -> haloex::Result<()> {
/// // Five faces and a ghost at each end, on each of two ranks. The last face is the next rank's first.
/// let mut faces = Extent::new(7, 1);
/// faces.overlap = 1;
/// let mut halos = Halos::new(Ranks::Counts(vec![2], RankOrder::LastAxisFastest), vec![faces]);
/// halos.periodic = Some(vec![true]);
/// let plan = halos.plan(context, &PlanOptions::new(Element::F64, Memory::Host))?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Halos {
    pub(super) ranks: Ranks,
    pub(super) fields: Vec<Vec<Extent>>,
    /// For each axis, whether the first and last ranks are neighbours. `None` stands for what a Cartesian
    /// communicator says, and otherwise for no.
    pub periodic: Option<Vec<bool>>,
    /// Whether edges and corners are filled as well as faces. Default: true.
    pub corners: bool,
    /// Whether the layers that this round does not fill travel along the other axes as if they were interior, so that
    /// ghosts set at a wall, or by an earlier round, reach the neighbour's corners. Default: false.
    pub full_width: bool,
    /// Whether each ghost is folded into the entry that would have filled it, and itself stays as it is. Default: false.
    pub reverse: bool,
}

/// Checks the numbers of axes and fields, before any list of that length is read.
pub(crate) fn check_counts(axes: usize, fields: usize) -> Result<()> {
    ensure!(
        (1..=MAX_AXES).contains(&axes),
        InvalidArgument,
        "the grid has {axes} axes; pass 1 to {MAX_AXES}"
    );
    ensure!(fields >= 1, InvalidArgument, "fields is 0; pass at least 1");
    ensure!(
        fields <= MAX_SEPARATE_ARRAYS,
        Limit,
        "fields is {fields}, past the limit of {MAX_SEPARATE_ARRAYS}; make two plans"
    );
    Ok(())
}

/// One axis of one field, as messages name it. Both count from 0 here.
#[derive(Clone, Copy)]
pub(super) struct Along {
    pub(super) axis: usize,
    pub(super) field: Option<usize>,
}

impl fmt::Display for Along {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "axis {}", self.axis + 1)?;
        self.field.map_or(Ok(()), |field| write!(f, " of field {}", field + 1))
    }
}

impl Halos {
    /// One field, with an extent for each of one to three axes, from the one that is fastest in memory.
    pub fn new(ranks: Ranks, extents: Vec<Extent>) -> Self {
        Self {
            ranks,
            fields: vec![extents],
            periodic: None,
            corners: true,
            full_width: false,
            reverse: false,
        }
    }

    /// Adds a field, which travels in the same messages. Rounds then take a [`Field::subset`](crate::Field::subset).
    pub fn add_field(&mut self, extents: Vec<Extent>) {
        self.fields.push(extents);
    }

    pub(super) fn along(&self, axis: usize, field: usize) -> Along {
        Along { axis, field: (self.fields.len() > 1).then_some(field) }
    }
}
