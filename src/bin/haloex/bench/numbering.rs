//! A gather-scatter's ids, and the groups of points that the GPU baselines make of them.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::problem::Problem;

pub struct Numbering {
    pub ids: Vec<i64>,
    /// The positions of the points whose id occurs again, on this rank or on another.
    pub repeated: Vec<u32>,
    /// The exchange inside the gather-scatter. Its array has one entry for each id that other ranks have too.
    pub boundary: Problem,
    /// Each such id's position in that array.
    boundary_positions: HashMap<u64, u32>,
    /// These take seconds to find on a large mesh, so they are found once, and only for a baseline that needs them.
    groups: OnceCell<(Groups, Groups)>,
}

/// Lists of the points that have one id. Group `g` has `points[starts[g]..starts[g + 1]]`.
pub struct Groups {
    pub starts: Vec<u32>,
    pub points: Vec<u32>,
}

impl Numbering {
    pub fn new(
        ids: Vec<i64>,
        repeated: Vec<u32>,
        boundary: Problem,
        boundary_positions: HashMap<u64, u32>,
    ) -> Self {
        Self { ids, repeated, boundary, boundary_positions, groups: OnceCell::new() }
    }

    /// The groups that other ranks share, in the order of the boundary's array; and this rank's own, in the order of
    /// their first points, so that a pass over them walks through the array.
    pub fn groups(&self) -> &(Groups, Groups) {
        self.groups.get_or_init(|| {
            let mut by_id: Vec<_> =
                self.repeated.iter().map(|&at| (self.ids[at as usize] as u64, at)).collect();
            by_id.sort_unstable();
            let (mut shared, mut local) = (Vec::new(), Vec::new());
            for group in by_id.chunk_by(|a, b| a.0 == b.0) {
                match self.boundary_positions.get(&group[0].0) {
                    Some(&position) => shared.push((position, group)),
                    None => local.push((group[0].1, group)),
                }
            }
            let in_order = |mut groups: Vec<(u32, &[(u64, u32)])>| {
                groups.sort_unstable_by_key(|&(place, _)| place);
                Groups::new(groups.into_iter().map(|(_, group)| group.iter().map(|&(_, at)| at)))
            };
            (in_order(shared), in_order(local))
        })
    }
}

impl Groups {
    fn new(groups: impl Iterator<Item = impl Iterator<Item = u32>>) -> Self {
        let (mut starts, mut points) = (vec![0], Vec::new());
        for group in groups {
            points.extend(group);
            starts.push(points.len() as u32);
        }
        Self { starts, points }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    fn each(&self) -> impl Iterator<Item = &[u32]> {
        self.starts.windows(2).map(|ends| &self.points[ends[0] as usize..ends[1] as usize])
    }

    /// The same groups with the pairs first. Neko keeps them apart like this, because they need no table of starts.
    pub fn pairs_first(&self) -> Self {
        let of_kind = |pairs| self.each().filter(move |group| (group.len() == 2) == pairs);
        Self::new(of_kind(true).chain(of_kind(false)).map(|group| group.iter().copied()))
    }

    pub fn leading_pairs(&self) -> usize {
        self.each().take_while(|group| group.len() == 2).count()
    }

    /// Cuts the groups into tiles of at most `most_points`. Gives each tile's first group and point, and then the ends.
    pub fn tiles(&self, most_points: u32) -> Vec<[u32; 2]> {
        let mut tiles = vec![[0, 0]];
        for (group, ends) in self.starts.windows(2).enumerate() {
            if ends[1] - tiles[tiles.len() - 1][1] > most_points {
                tiles.push([group as u32, ends[0]]);
            }
        }
        tiles.push([self.count() as u32, self.points.len() as u32]);
        tiles
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_hold_whole_groups_and_pairs_keep_their_order() {
        let groups = Groups::new([0..3, 3..5, 5..9, 9..11].into_iter());
        assert_eq!(groups.tiles(5), [[0, 0], [2, 5], [3, 9], [4, 11]]);
        let sorted = groups.pairs_first();
        assert_eq!((groups.leading_pairs(), sorted.leading_pairs()), (0, 2));
        assert_eq!(sorted.points, [3, 4, 9, 10, 0, 1, 2, 5, 6, 7, 8]);
    }
}
