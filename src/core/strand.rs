//! Where one component's entries lie in memory.
//!
//! Most lie evenly: side by side, or a fixed step apart. The others lie on an even lattice too, but not on all of
//! it. For those a plan keeps a copy of its positions as they fall on the lattice, so that its loops stay the same:
//!
//! ```text
//! u(2:3, :) of u(4, 3)     . 0 1 . . 2 3 . . 4 5 .     positions
//!                            0 1 2 3 4 5 6 7 8 9       on the lattice
//! ```

use super::error::{Result, ensure};
use super::limits::MAX_LENGTH;
use super::section::{Dimension, Section};

/// Entry `p` is at `start + step_bytes * p`, or with gaps at `start + step_bytes * gaps.position(p)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Strand {
    pub(crate) start: usize,
    pub(crate) step_bytes: isize,
    pub(crate) gaps: Option<Gaps>,
}

/// The map from positions to places on a strand's lattice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Gaps {
    /// The last dimension is taken to have no end.
    dimensions: &'static [Dimension],
    /// Position `p` is element `first + p * step` of those dimensions.
    first: usize,
    step: usize,
    /// The lattice starts at the lowest address that the entries can have.
    lowest_bytes: isize,
    unit_bytes: isize,
    /// The places on the lattice.
    length: usize,
}

/// The distance from element 0 to element `index`.
fn offset_bytes(dimensions: &[Dimension], mut index: usize) -> isize {
    let Some((last, inner)) = dimensions.split_last() else { return 0 };
    let mut bytes = 0;
    for dimension in inner {
        bytes += (index % dimension.extent) as isize * dimension.stride_bytes;
        index /= dimension.extent;
    }
    bytes.wrapping_add((index as isize).wrapping_mul(last.stride_bytes))
}

fn greatest_common_divisor(a: isize, b: isize) -> isize {
    if b == 0 { a.abs() } else { greatest_common_divisor(b, a % b) }
}

impl Strand {
    /// The `reach` entries that are elements `first`, `first + step` and so on of the section at `address`.
    ///
    /// All that does not depend on the position goes into `start`, so that like components have equal gaps.
    pub(crate) fn of_section(
        section: &'static Section,
        address: usize,
        mut first: usize,
        mut step: usize,
        reach: usize,
    ) -> Self {
        let (mut dimensions, mut start) = (&*section.dimensions, address);
        // With adjacent components, the innermost dimensions only choose the component.
        while dimensions.len() > 1 && step.is_multiple_of(dimensions[0].extent) {
            let Dimension { extent, stride_bytes } = dimensions[0];
            start = start.wrapping_add_signed((first % extent) as isize * stride_bytes);
            (dimensions, first, step) = (&dimensions[1..], first / extent, step / extent);
        }
        if dimensions[0].extent % step == 0 {
            start = start.wrapping_add_signed((first % step) as isize * dimensions[0].stride_bytes);
            first -= first % step;
        }
        // The outer dimensions that the entries do not move along only choose the component too.
        let span = reach.saturating_sub(1).saturating_mul(step);
        let (mut used, mut inner) = (1, 1usize);
        while used < dimensions.len() {
            let whole = inner.saturating_mul(dimensions[used - 1].extent);
            if span < whole - first % whole {
                break;
            }
            (used, inner) = (used + 1, whole);
        }
        start = start.wrapping_add_signed(offset_bytes(dimensions, first - first % inner));
        if used == 1 {
            return Self { start, step_bytes: dimensions[0].stride_bytes * step as isize, gaps: None };
        }
        let gaps = Gaps::new(&dimensions[..used], first % inner, step, (first % inner + span) / inner + 1);
        let start = start.wrapping_add_signed(gaps.lowest_bytes);
        Self { start, step_bytes: gaps.unit_bytes, gaps: Some(gaps) }
    }

    /// The address of an entry.
    #[inline]
    pub(crate) fn address(&self, position: usize) -> usize {
        let place = self.gaps.map_or(position, |gaps| gaps.position(position));
        self.start.wrapping_add_signed((place as isize).wrapping_mul(self.step_bytes))
    }
}

impl Gaps {
    fn new(dimensions: &'static [Dimension], first: usize, step: usize, last_extent: usize) -> Self {
        let (mut lowest_bytes, mut span_bytes, mut unit_bytes) = (0, 0, 0);
        for (axis, dimension) in dimensions.iter().enumerate() {
            let extent = if axis + 1 == dimensions.len() { last_extent } else { dimension.extent };
            let length_bytes = (extent as isize - 1).saturating_mul(dimension.stride_bytes);
            lowest_bytes = length_bytes.min(0).saturating_add(lowest_bytes);
            span_bytes = length_bytes.saturating_abs().saturating_add(span_bytes);
            unit_bytes = greatest_common_divisor(unit_bytes, dimension.stride_bytes);
        }
        let length = (span_bytes / unit_bytes) as usize + 1;
        Self { dimensions, first, step, lowest_bytes, unit_bytes, length }
    }

    /// The place of an entry on the lattice.
    pub(crate) fn position(&self, position: usize) -> usize {
        let bytes = offset_bytes(self.dimensions, self.first + position * self.step);
        ((bytes - self.lowest_bytes) / self.unit_bytes) as usize
    }
}

/// What an owner has made for each kind of gaps that it has met. `kind` tells apart the owner's lists of positions.
pub(crate) struct Remapped<T>(Vec<(usize, Gaps, T)>);

impl<T> Remapped<T> {
    /// Each array of a round may have other gaps, so this keeps as many entries as a round can have arrays.
    const KEPT: usize = super::limits::MAX_SEPARATE_ARRAYS;

    pub(crate) const fn new() -> Self {
        Self(Vec::new())
    }

    /// Makes what is missing for one call, after which [`Remapped::get`] finds all of `wanted`.
    pub(crate) fn prepare(
        &mut self,
        wanted: impl Iterator<Item = (usize, Gaps)> + Clone,
        make: impl Fn(usize, &Gaps) -> Result<T>,
    ) -> Result<()> {
        for (kind, gaps) in wanted.clone() {
            if self.find(kind, &gaps).is_some() {
                continue;
            }
            ensure!(
                gaps.length <= MAX_LENGTH,
                Limit,
                "u is a section that stretches over {} elements, past the limit of {MAX_LENGTH}; pass a contiguous array",
                gaps.length
            );
            if self.0.len() == Self::KEPT {
                self.0.retain(|(kind, gaps, _)| wanted.clone().any(|wanted| wanted == (*kind, *gaps)));
            }
            self.0.try_reserve(1)?;
            self.0.push((kind, gaps, make(kind, &gaps)?));
        }
        Ok(())
    }

    fn find(&self, kind: usize, gaps: &Gaps) -> Option<&T> {
        self.0.iter().find(|made| made.0 == kind && made.1 == *gaps).map(|made| &made.2)
    }

    pub(crate) fn get(&self, kind: usize, gaps: &Gaps) -> &T {
        self.find(kind, gaps).expect("a call prepares for its arrays before it uses them")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strand_finds_each_entry_of_any_section() {
        const BASE: usize = 1 << 40;
        for seed in 0..5000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut extents, mut strides, mut parent_bytes) =
                (Vec::new(), Vec::new(), [8, 8, 24][random.usize(..3)]);
            for _ in 0..random.usize(1..=4) {
                let (extent, every) = (random.i64(1..=4), [1, 1, 1, 2, -1, -3][random.usize(..6)]);
                extents.push(extent);
                strides.push(every * parent_bytes);
                parent_bytes *= extent * i64::abs(every) + random.i64(0..=1);
            }
            let address = |mut index: i64| {
                let along = extents.iter().zip(&strides).map(|(extent, stride)| {
                    let place = index % extent;
                    index /= extent;
                    place * stride
                });
                (BASE as i64 + along.sum::<i64>()) as usize
            };
            let size = extents.iter().product::<i64>() as usize;
            let (first, step) = (random.usize(..size), [1, 1, 2, 3, 4, 6][random.usize(..6)]);
            let reach = random.usize(1..=(size - first).div_ceil(step));
            let section = Section::describe(8, &extents, &strides).unwrap();
            assert_eq!(Section::numbered(section.number), Some(section));
            let strand = Strand::of_section(section, BASE, first, step, reach);
            for position in 0..reach {
                assert_eq!(
                    strand.address(position),
                    address((first + position * step) as i64),
                    "seed {seed}"
                );
                assert!(strand.gaps.is_none_or(|gaps| gaps.position(position) < gaps.length), "seed {seed}");
            }
        }
    }

    #[test]
    fn the_columns_of_a_padded_array_have_no_gaps() {
        let section = Section::describe(8, &[5, 3], &[8, 64]).unwrap();
        assert_eq!(
            Strand::of_section(section, 0, 10, 1, 5),
            Strand { start: 128, step_bytes: 8, gaps: None }
        );
    }

    #[test]
    fn a_section_is_the_same_whatever_its_last_extent() {
        assert_eq!(
            Section::describe(4, &[2, 7], &[4, 12]).unwrap(),
            Section::describe(4, &[2, 9], &[4, 12]).unwrap()
        );
    }
}
