//! This rank's points, grouped by id.

use super::repeats::Buckets;
use crate::core::Result;
use crate::core::error::{bail, ensure, with_capacity};

/// Ids of one rank.
pub const MAX_POINTS: usize = i32::MAX as usize;

/// The group of a point whose id is 0.
pub(crate) const NO_GROUP: u32 = u32::MAX;

/// How many points of this rank have one id, and how many of them own it: those that are not flagged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub(crate) struct GroupSize {
    pub(crate) size: u32,
    pub(crate) owners: u32,
}

/// Groups are numbered in the order of their first points.
pub(crate) struct Groups<'a> {
    pub(crate) ids: &'a [i64],
    /// The group of each point.
    pub(crate) of_point: Vec<u32>,
    /// The shape of each group.
    pub(crate) shapes: Vec<GroupSize>,
}

pub(crate) fn check_point_count(count: usize) -> Result<()> {
    ensure!(
        count <= MAX_POINTS,
        Limit,
        "there are {count} ids, past the limit of {MAX_POINTS}; use more ranks"
    );
    Ok(())
}

impl<'a> Groups<'a> {
    pub(crate) fn new(ids: &'a [i64]) -> Result<Self> {
        check_point_count(ids.len())?;
        let (mut buckets, mut distinct) = (Buckets::new(ids.len())?, 0);
        let mut of_point = with_capacity(ids.len())?;
        for (&id, point) in ids.iter().zip(0u32..) {
            match id {
                0 => of_point.push(NO_GROUP),
                i64::MIN => bail!(
                    InvalidArgument,
                    "ids holds {id}, after {point} others, which has no positive form; keep ids within 63 bits"
                ),
                _ => {
                    buckets.add(id.unsigned_abs(), point)?;
                    of_point.push(point);
                    distinct += 1;
                }
            }
        }
        buckets.for_each_repeat(|first, point| {
            of_point[point as usize] = first;
            distinct -= 1;
            Ok(())
        })?;

        // Each entry now names its group's first point, which has become a group number by the time it is read.
        let mut shapes: Vec<GroupSize> = with_capacity(distinct)?;
        for (point, &id) in ids.iter().enumerate().filter(|(_, id)| **id != 0) {
            let (first, owners) = (of_point[point] as usize, u32::from(id > 0));
            if first == point {
                of_point[point] = shapes.len() as u32;
                shapes.push(GroupSize { size: 1, owners });
            } else {
                of_point[point] = of_point[first];
                let shape = &mut shapes[of_point[point] as usize];
                *shape = GroupSize { size: shape.size + 1, owners: shape.owners + owners };
            }
        }
        Ok(Self { ids, of_point, shapes })
    }

    /// Visits each group's number and positive id, in order.
    pub(crate) fn for_each_id(&self, mut visit: impl FnMut(u32, u64) -> Result<()>) -> Result<()> {
        let mut next = 0;
        for (&group, id) in self.of_point.iter().zip(self.ids) {
            if group == next {
                visit(group, id.unsigned_abs())?;
                next += 1;
            }
        }
        Ok(())
    }
}
