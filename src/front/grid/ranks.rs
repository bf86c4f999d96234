//! How the ranks of a context form a grid.

use std::collections::BTreeMap;

use crate::core::Result;
use crate::core::element::coded_enum;
use crate::core::error::{bail, ensure};
use crate::pattern::grid::Line;
use crate::pattern::shapes::listed;
use crate::sys::mpi::Comm;

coded_enum! {
    /// How the ranks of a grid are numbered.
    RankOrder, "rank_order" {
        /// As `MPI_Cart_create` numbers them.
        LastAxisFastest = 1, "last axis fastest";
        /// As the array's entries are numbered.
        FirstAxisFastest = 2, "first axis fastest";
    }
}

/// The grid of ranks. Each list has one value for each axis of the array.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ranks {
    /// The number of ranks along each axis, and how they are numbered.
    Counts(Vec<usize>, RankOrder),
    /// The context was made from a Cartesian communicator. The list gives the communicator's dimension, from 0,
    /// that splits each axis, or `None` for an axis that is whole on every rank.
    Cartesian(Vec<Option<usize>>),
}

/// The ranks along one axis or dimension: how many, how far apart, and whether they wrap round, if that is given.
type Split = (usize, usize, Option<bool>);

/// The difference in rank between neighbours along one of the dimensions with these counts.
fn spacing(counts: &[usize], dimension: usize, order: RankOrder) -> usize {
    match order {
        RankOrder::LastAxisFastest => counts[dimension + 1..].iter().product(),
        RankOrder::FirstAxisFastest => counts[..dimension].iter().product(),
    }
}

impl Ranks {
    pub(super) fn axis_count(&self) -> usize {
        match self {
            Self::Counts(counts, _) => counts.len(),
            Self::Cartesian(dimensions) => dimensions.len(),
        }
    }

    /// This rank's place along each axis. `periodic` has a value for each.
    pub(super) fn lines(&self, comm: &Comm, periodic: Option<&[bool]>) -> Result<Vec<Line>> {
        let splits = match self {
            Self::Counts(counts, order) => counted(counts, *order, comm.size())?,
            Self::Cartesian(dimensions) => cartesian(dimensions, comm)?,
        };
        let line = |(axis, (ranks, spacing, wraps)): (usize, Split)| {
            let asked = periodic.map(|periodic| periodic[axis]);
            if let Some((asked, wraps)) = asked.zip(wraps).filter(|(asked, wraps)| asked != wraps) {
                bail!(
                    InvalidArgument,
                    "periodic is {asked} along axis {} but {wraps} in the communicator; pass the same, or leave it out",
                    axis + 1
                );
            }
            let (periodic, coordinate) =
                (asked.or(wraps).unwrap_or(false), comm.rank() as usize / spacing % ranks);
            Ok(Line { ranks, periodic, coordinate, spacing, interiors: BTreeMap::new() })
        };
        splits.into_iter().enumerate().map(line).collect()
    }
}

fn counted(counts: &[usize], order: RankOrder, size: i32) -> Result<Vec<Split>> {
    if let Some(axis) = counts.iter().position(|count| *count == 0) {
        bail!(InvalidArgument, "ranks is 0 along axis {}; pass at least 1", axis + 1);
    }
    ensure!(
        counts.iter().copied().fold(1, usize::saturating_mul) == size as usize,
        InvalidArgument,
        "ranks is {} but the context has {size} ranks; pass counts with that product, as MPI_Dims_create gives",
        listed(counts)
    );
    Ok((0..counts.len()).map(|axis| (counts[axis], spacing(counts, axis, order), None)).collect())
}

fn cartesian(dimensions: &[Option<usize>], comm: &Comm) -> Result<Vec<Split>> {
    let Some((counts, wraps)) = comm.cartesian()? else {
        bail!(
            InvalidArgument,
            "ranks is not given, and the context's communicator is not Cartesian; pass ranks, or make the context from \
             the communicator that MPI_Cart_create returned"
        );
    };
    for (dimension, count) in counts.iter().enumerate() {
        let uses = dimensions.iter().filter(|used| **used == Some(dimension)).count();
        ensure!(
            uses == 1 || (uses == 0 && *count == 1),
            InvalidArgument,
            "dimension {} of the communicator, which has {} ranks, splits {uses} axes; give it to one axis in cart_dims",
            dimension + 1,
            listed(&counts)
        );
    }
    let split = |(axis, dimension): (usize, &Option<usize>)| {
        let Some(dimension) = *dimension else { return Ok((1, 1, None)) };
        ensure!(
            dimension < counts.len(),
            InvalidArgument,
            "axis {} is split by dimension {} but the communicator has {}; pass cart_dims, with 0 for an axis that \
             is not split",
            axis + 1,
            dimension.saturating_add(1),
            counts.len()
        );
        Ok((
            counts[dimension],
            spacing(&counts, dimension, RankOrder::LastAxisFastest),
            Some(wraps[dimension]),
        ))
    };
    dimensions.iter().enumerate().map(split).collect()
}
