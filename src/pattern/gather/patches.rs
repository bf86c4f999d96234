//! The GPU's layout for the local groups of a mesh, which are nearly all of a large round's work.
//!
//! A *patch* holds whole groups that follow each other in the array, whatever their sizes. It lists their points in the
//! order of their addresses, so that neighbouring threads share sectors of memory, and each sector of a patch is read
//! once and written once. A point's code says where in shared memory it meets the others of its group.

use super::groups::{GroupSize, Groups, NO_GROUP};
use crate::core::Result;
use crate::core::error::{collected, filled};

/// The points of a patch, and its places in shared memory (`PATCH_POINTS` in `patches.cuh`).
const PATCH_POINTS: usize = 1024;

/// A pass's block takes this many patches at once, so their number is a multiple of it.
pub(crate) const PATCHES_AT_ONCE: u32 = 2;

#[derive(Default)]
pub(crate) struct Patches {
    /// Positions in the array, with [`PATCH_POINTS`] for each patch.
    pub(crate) points: Vec<u32>,
    /// `Code` in `patches.cuh`, for each of those. It is 0 where a patch is not full.
    pub(crate) codes: Vec<u16>,
}

impl Patches {
    /// Whether a local group can lie in a patch. A code has three bits for a size, and none for owners.
    pub(crate) fn suit(shape: GroupSize) -> bool {
        (2..=8).contains(&shape.size) && shape.owners == shape.size
    }

    /// Lays out the groups that `takes` picks by number, which must suit.
    pub(crate) fn new(groups: &Groups, takes: impl Fn(usize) -> bool) -> Result<Self> {
        // Each group gets its patch and the code of its next point. It starts at an even place, so that one load from
        // shared memory brings two of its values.
        let mut end = 0usize;
        let mut next = collected(groups.shapes.iter().enumerate().map(|(group, shape)| {
            if !takes(group) {
                return (NO_GROUP, 0);
            }
            let room = shape.size.next_multiple_of(2) as usize;
            let fits = end % PATCH_POINTS + room <= PATCH_POINTS;
            let first = if fits { end } else { end.next_multiple_of(PATCH_POINTS) };
            end = first + room;
            (
                (first / PATCH_POINTS) as u32,
                (((first % PATCH_POINTS / 2) << 6) as u16) | (shape.size - 1) as u16,
            )
        }))?;
        let entries = end.next_multiple_of(PATCHES_AT_ONCE as usize * PATCH_POINTS);
        let mut patches = Self { points: filled(entries, 0)?, codes: filled(entries, 0)? };
        let mut ends = collected((0..entries).step_by(PATCH_POINTS))?;
        for (&group, point) in groups.of_point.iter().zip(0..).filter(|(group, _)| **group != NO_GROUP) {
            let (patch, code) = &mut next[group as usize];
            if *patch != NO_GROUP {
                let end = &mut ends[*patch as usize];
                (patches.points[*end], patches.codes[*end]) = (point, *code);
                (*end, *code) = (*end + 1, *code + (1 << 3));
            }
        }
        Ok(patches)
    }

    pub(crate) fn count(&self) -> u32 {
        (self.points.len() / PATCH_POINTS) as u32
    }

    /// The points that the patches hold.
    pub(crate) fn held_points(&self) -> usize {
        self.codes.iter().filter(|code| **code != 0).count()
    }
}
