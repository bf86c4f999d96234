//! The entries of one message, held in the form that is quickest to walk.

use std::sync::OnceLock;

use crate::core::Result;
use crate::core::error::collected;

/// Evenly spaced indices become a block from this many on.
const SHORTEST_BLOCK: usize = 48;

/// A list that falls into runs of this length is copied run by run.
pub(super) const STRIP: usize = 8;

/// A box of entries: `start + x * stride[0] + y * stride[1] + z * stride[2]`, with `x` fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// The position of the first entry.
    pub start: usize,
    /// The number of entries along each axis.
    pub extent: [usize; 3],
    /// The distance between neighbours along each axis, in entries.
    pub stride: [usize; 3],
}

impl Block {
    /// `count` entries side by side.
    pub fn run(start: usize, count: usize) -> Self {
        Self { start, extent: [count, 1, 1], stride: [1, 0, 0] }
    }

    pub(super) fn count(&self) -> usize {
        self.extent.iter().fold(1, |count, extent| count.saturating_mul(*extent))
    }

    /// One past the highest position of a block that is not empty.
    fn reach(&self) -> usize {
        let spans = (0..3).map(|axis| (self.extent[axis] - 1).saturating_mul(self.stride[axis]));
        spans.fold(self.start.saturating_add(1), usize::saturating_add)
    }

    /// The same entries in the same order, in rows as long as they can be.
    fn merged(self) -> Self {
        let mut merged = Self::run(self.start, 1);
        let mut axes = 0;
        for (extent, stride) in self.extent.into_iter().zip(self.stride).filter(|(extent, _)| *extent > 1) {
            if axes > 0 && merged.stride[axes - 1].checked_mul(merged.extent[axes - 1]) == Some(stride) {
                merged.extent[axes - 1] = merged.extent[axes - 1].saturating_mul(extent);
            } else {
                (merged.extent[axes], merged.stride[axes]) = (extent, stride);
                axes += 1;
            }
        }
        merged
    }

    /// Visits the first position of each row, in order.
    #[inline(always)]
    pub(super) fn for_each_row(&self, mut visit: impl FnMut(usize)) {
        // The compiler must take a visit's stores to change the block, and would read it again for every row.
        let Self { start, extent, stride } = *self;
        for z in 0..extent[2] {
            let mut row = start + z * stride[2];
            for _ in 0..extent[1] {
                visit(row);
                row = row.wrapping_add(stride[1]);
            }
        }
    }

    /// The position of the block's entry number `entry`.
    pub(super) fn position(&self, entry: usize) -> u32 {
        let (x, row) = (entry % self.extent[0], entry / self.extent[0]);
        let (y, z) = (row % self.extent[1], row / self.extent[1]);
        (self.start + x * self.stride[0] + y * self.stride[1] + z * self.stride[2]) as u32
    }
}

#[derive(Clone, Debug)]
pub(super) enum Piece {
    List(Vec<u32>),
    /// The starts of runs of [`STRIP`] entries.
    Strips(Vec<u32>),
    Block(Block),
}

impl Piece {
    fn list(indices: Vec<u32>) -> Self {
        let is_strip = |run: &[u32]| {
            run.len() == STRIP && run.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]))
        };
        match indices.chunks(STRIP).all(is_strip).then(|| collected(indices.iter().copied().step_by(STRIP))) {
            Some(Ok(starts)) => Self::Strips(starts),
            _ => Self::List(indices),
        }
    }

    pub(super) fn count(&self) -> usize {
        match self {
            Self::List(indices) => indices.len(),
            Self::Strips(starts) => starts.len() * STRIP,
            Self::Block(block) => block.count(),
        }
    }

    fn reach(&self) -> usize {
        let past =
            |starts: &[u32], width: usize| starts.iter().max().map_or(0, |last| *last as usize + width);
        match self {
            Self::List(indices) => past(indices, 1),
            Self::Strips(starts) => past(starts, STRIP),
            Self::Block(block) => block.reach(),
        }
    }

    pub(super) fn for_each(&self, visit: &mut impl FnMut(u32)) {
        match self {
            Self::List(indices) => indices.iter().copied().for_each(visit),
            Self::Strips(starts) => {
                starts.iter().flat_map(|start| *start..start + STRIP as u32).for_each(visit)
            }
            Self::Block(block) => block.for_each_row(|row| {
                (0..block.extent[0]).for_each(|x| visit((row + x * block.stride[0]) as u32));
            }),
        }
    }
}

/// An ordered choice of an array's entries. An entry may occur more than once.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    // The kernels rely on `count` and `reach` being those of the pieces.
    pub(super) pieces: Vec<Piece>,
    count: usize,
    reach: usize,
    pub(super) chunks: OnceLock<Box<Chunks>>,
}

/// A long selection, cut up for the threads of a team.
#[derive(Clone, Debug)]
pub(super) struct Chunks {
    pub(super) list: Vec<Selection>,
    /// Whether some entry is selected twice. Its values must then be folded in order, by one thread.
    pub(super) has_repeats: bool,
}

impl Selection {
    /// The entries at these positions, from 0.
    pub fn from_indices(indices: Vec<u32>) -> Self {
        // The list itself is always a right form, so it is kept if there is no memory for a quicker one.
        let pieces = Self::cut_at_blocks(&indices).ok().filter(|pieces| !pieces.is_empty());
        Self::from_pieces(pieces.unwrap_or_else(|| vec![Piece::list(indices)]))
    }

    /// The evenly spaced stretches of `indices` and the lists between them, or nothing if there is no such stretch.
    fn cut_at_blocks(indices: &[u32]) -> Result<Vec<Piece>> {
        let list = |indices: &[u32]| collected(indices.iter().copied()).map(Piece::list);
        let mut pieces = Vec::new();
        let (mut taken, mut next) = (0, 0);
        while next + SHORTEST_BLOCK <= indices.len() {
            let step = indices[next + 1].checked_sub(indices[next]);
            let even = |pair: &&[u32]| step.is_some() && pair[1].checked_sub(pair[0]) == step;
            let count = 1 + indices[next..].windows(2).take_while(even).count();
            if count < SHORTEST_BLOCK {
                next += (count - 1).max(1);
                continue;
            }
            pieces.try_reserve(3)?;
            pieces.push(list(&indices[taken..next])?);
            let stride = [step.unwrap_or(0) as usize, 0, 0];
            pieces.push(Piece::Block(Block { stride, ..Block::run(indices[next] as usize, count) }));
            next += count;
            taken = next;
        }
        if taken > 0 {
            pieces.push(list(&indices[taken..])?);
        }
        Ok(pieces)
    }

    /// The entries of these boxes, one box after the other.
    pub fn from_boxes(boxes: Vec<Block>) -> Self {
        let filled = boxes.into_iter().filter(|block| block.count() > 0);
        Self::from_pieces(filled.map(|block| Piece::Block(block.merged())).collect())
    }

    fn from_pieces(mut pieces: Vec<Piece>) -> Self {
        pieces.retain(|piece| piece.count() > 0);
        let count = pieces.iter().map(Piece::count).fold(0, usize::saturating_add);
        let reach = pieces.iter().map(Piece::reach).max().unwrap_or(0);
        Self { pieces, count, reach, chunks: OnceLock::new() }
    }

    /// The number of entries.
    pub fn count(&self) -> usize {
        self.count
    }

    /// One past the highest position.
    pub fn reach(&self) -> usize {
        self.reach
    }

    /// Visits each position, in order.
    pub fn for_each(&self, mut visit: impl FnMut(u32)) {
        self.pieces.iter().for_each(|piece| piece.for_each(&mut visit));
    }
}
