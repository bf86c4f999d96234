//! The geometry of structured halos: which rank's entries fill each ghost.
//!
//! Each axis is worked out alone, as a list of segments. The boxes of a halo are the products of those lists.
//!
//! ```text
//! | halo below | owned          | overlap | halo above | padding |
//!              |<------- interior ------->|
//! ```

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::selection::Block;
use crate::core::Result;
use crate::core::error::{ensure, with_capacity};

/// Axes of one grid.
pub const MAX_AXES: usize = 3;

/// One field's array along one axis. Only `shape` and `padding` may differ between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// The extent of this rank's array, with both halos and the padding.
    pub shape: usize,
    /// The layers that are allocated below and above the interior.
    pub halo: [usize; 2],
    /// How many of them a round fills, innermost first. `None` stands for all.
    pub depth: [Option<usize>; 2],
    /// The points at the upper end of the interior that the next rank also holds. A round leaves them alone.
    pub overlap: usize,
    /// Unused entries after the upper halo.
    pub padding: usize,
}

impl Extent {
    /// An array with `halo` layers at each end, all of which a round fills.
    pub const fn new(shape: usize, halo: usize) -> Self {
        Self { shape, halo: [halo; 2], depth: [None; 2], overlap: 0, padding: 0 }
    }

    pub(crate) fn interior(&self) -> usize {
        self.shape - self.halo[0] - self.halo[1] - self.padding
    }

    pub(crate) fn depths(&self) -> [usize; 2] {
        [0, 1].map(|side| self.depth[side].unwrap_or(self.halo[side]))
    }

    /// `axis` names the axis in messages.
    pub(crate) fn check(&self, axis: impl fmt::Display) -> Result<()> {
        let Self { shape, halo: [below, above], overlap, padding, .. } = *self;
        ensure!(
            below.saturating_add(above).saturating_add(padding) <= shape,
            InvalidArgument,
            "shape is {shape} along {axis}, too small for halos of {below} and {above} and padding of {padding}; \
             pass the extent of the whole array"
        );
        ensure!(
            overlap <= self.interior(),
            InvalidArgument,
            "overlap is {overlap} along {axis} but the interior is only {}; the interior includes the overlap, so \
             pass the extent of the whole array",
            self.interior()
        );
        for ((side, halo), depth) in ["below", "above"].iter().zip(self.halo).zip(self.depths()) {
            ensure!(
                depth <= halo,
                InvalidArgument,
                "depth is {depth} {side} the interior along {axis} but the halo there is {halo}; pass at most the \
                 layers that are allocated"
            );
        }
        Ok(())
    }
}

/// The ranks along one axis, as one of them sees them.
#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub(crate) ranks: usize,
    pub(crate) periodic: bool,
    pub(crate) coordinate: usize,
    /// The difference in rank between neighbours.
    pub(crate) spacing: usize,
    /// Each field's interior, at the coordinates that this rank has heard of.
    pub(crate) interiors: BTreeMap<usize, Vec<usize>>,
}

/// Entries along one axis that come from one rank. Both places count from the start of the array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    /// The source's rank, less this one's.
    distance: isize,
    from: usize,
    to: usize,
    count: usize,
    is_ghost: bool,
}

impl Line {
    /// The coordinates that lie in a direction, -1 or 1, nearest first. Along a periodic axis they never end.
    pub(crate) fn towards(&self, direction: isize) -> impl Iterator<Item = usize> {
        let ranks = self.ranks as isize;
        (1..)
            .map(move |hops| self.coordinate as isize + direction * hops)
            .take_while(move |beyond| self.periodic || (0..ranks).contains(beyond))
            .map(move |beyond| beyond.rem_euclid(ranks) as usize)
    }

    pub(crate) fn distance_to(&self, coordinate: usize) -> isize {
        (coordinate as isize - self.coordinate as isize) * self.spacing as isize
    }

    /// The segments of a field, or `None` if its halos reach a rank whose interior is not known yet.
    pub(crate) fn segments(
        &self,
        field: usize,
        extent: &Extent,
        full_width: bool,
        axis: impl fmt::Display,
    ) -> Result<Option<Vec<Segment>>> {
        let (start, end) = (extent.halo[0], extent.halo[0] + extent.interior());
        let (mut segments, mut filled) = (Vec::new(), [0; 2]);
        for (side, depth) in extent.depths().into_iter().enumerate() {
            // The next rank's first points are this rank's overlap, so the upper ghosts start after them.
            let (mut skipped, mut passed) = (side * extent.overlap, 0);
            for (hops, coordinate) in self.towards(2 * side as isize - 1).enumerate() {
                if filled[side] == depth {
                    break;
                }
                ensure!(
                    passed > 0 || hops < self.ranks,
                    InvalidArgument,
                    "halo is {depth} along {axis}, which is periodic, but the interior is {} on all its ranks; \
                     give it at least one cell, or a halo of 0",
                    extent.interior()
                );
                let Some(interiors) = self.interiors.get(&coordinate) else { return Ok(None) };
                let is_last = coordinate + 1 == self.ranks && !self.periodic;
                let owned = interiors[field] - if is_last { 0 } else { extent.overlap };
                let count = owned.saturating_sub(skipped).min(depth - filled[side]);
                let (from, to) = match side {
                    0 => (start + owned - count, start - filled[0] - count),
                    _ => (start + skipped, end + filled[1]),
                };
                if count > 0 {
                    segments.try_reserve(1)?;
                    segments.push(Segment {
                        distance: self.distance_to(coordinate),
                        from,
                        to,
                        count,
                        is_ghost: true,
                    });
                }
                (skipped, passed) = (skipped.saturating_sub(owned), passed + owned);
                filled[side] += count;
            }
        }
        // At full width, the layers that no rank fills travel along the other axes as if they were interior.
        let (lowest, highest) = (start - filled[0], end + filled[1]);
        let unfilled =
            [0..lowest, highest..end + extent.halo[1]].map(|range| if full_width { range } else { 0..0 });
        let mut own: Vec<std::ops::Range<usize>> = Vec::new();
        for range in [&unfilled[0], &(start..end), &unfilled[1]].into_iter().filter(|range| !range.is_empty())
        {
            match own.last_mut().filter(|last| last.end == range.start) {
                Some(last) => last.end = range.end,
                None => own.push(range.clone()),
            }
        }
        let own = own.into_iter().map(|range| Segment {
            distance: 0,
            from: range.start,
            to: range.start,
            count: range.len(),
            is_ghost: false,
        });
        segments.extend(own);
        Ok(Some(segments))
    }
}

/// A box of one field's array, by the indices of its first corner.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Region {
    corner: [usize; MAX_AXES],
    extent: [usize; MAX_AXES],
}

impl Region {
    /// The region's entries in an array with these extents.
    pub(crate) fn block(&self, extents: &[Extent]) -> Block {
        let shape = |axis: usize| extents.get(axis).map_or(1, |extent| extent.shape);
        let stride = [1, shape(0), shape(0) * shape(1)];
        let start = self.corner.iter().zip(stride).map(|(index, stride)| index * stride).sum();
        Block { start, extent: self.extent, stride }
    }
}

/// A box of ghosts, and the box that fills it on the rank `distance` away.
pub(crate) struct Ghosts {
    pub(crate) distance: isize,
    pub(crate) source: Region,
    pub(crate) target: Region,
}

/// All of a field's ghosts, given the segments along each axis.
pub(crate) fn ghosts(axes: &[Vec<Segment>], corners: bool) -> Result<Vec<Ghosts>> {
    const FLAT: &[Segment] = &[Segment { distance: 0, from: 0, to: 0, count: 1, is_ghost: false }];
    let [xs, ys, zs] = std::array::from_fn(|axis| axes.get(axis).map_or(FLAT, Vec::as_slice));
    let mut ghosts = with_capacity(xs.len() * ys.len() * zs.len())?;
    for parts in zs.iter().flat_map(|z| ys.iter().flat_map(move |y| xs.iter().map(move |x| [x, y, z]))) {
        let ghost_axes = parts.iter().filter(|part| part.is_ghost).count();
        if ghost_axes == 1 || (ghost_axes > 1 && corners) {
            let extent = parts.map(|part| part.count);
            ghosts.push(Ghosts {
                distance: parts.iter().map(|part| part.distance).sum(),
                source: Region { corner: parts.map(|part| part.from), extent },
                target: Region { corner: parts.map(|part| part.to), extent },
            });
        }
    }
    Ok(ghosts)
}
