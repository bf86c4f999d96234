//! Changes the order of a message, which its two ranks may do as long as they do it alike.

use super::selection::{Piece, Selection};
use crate::core::Result;
use crate::core::error::with_capacity;

/// A shorter list is walked as quickly in any order. The order of a longer one does not fit a set-up message.
const SORTED_COUNTS: std::ops::Range<usize> = 64..1 << 28;

impl Selection {
    /// Sorts the entries if they are mostly in random order, and returns the former place of each.
    /// The values for one position keep their order, and so the result keeps its bits.
    pub(crate) fn sort(&mut self) -> Result<Option<Vec<u32>>> {
        let descents = |piece: &Piece| match piece {
            Piece::List(indices) => indices.windows(2).filter(|pair| pair[0] > pair[1]).count(),
            _ => 0,
        };
        if !SORTED_COUNTS.contains(&self.count())
            || self.pieces.iter().map(descents).sum::<usize>() <= self.count() / 8
        {
            return Ok(None);
        }
        let mut keys: Vec<u64> = with_capacity(self.count())?;
        self.for_each(|position| keys.push(u64::from(position) << 32 | keys.len() as u64));
        keys.sort_unstable();
        let mut order = with_capacity(keys.len())?;
        order.extend(keys.into_iter().map(|key| key as u32));
        self.reorder(&order).map(|()| Some(order))
    }

    /// Makes entry `order[k]` the k-th.
    pub(crate) fn reorder(&mut self, order: &[u32]) -> Result<()> {
        let (mut before, mut after) = (with_capacity(self.count())?, with_capacity(order.len())?);
        self.for_each(|position| before.push(position));
        after.extend(order.iter().map(|place| before[*place as usize]));
        *self = Self::from_indices(after);
        Ok(())
    }
}
