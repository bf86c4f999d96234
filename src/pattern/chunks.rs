//! Cuts a long selection into chunks that the threads of a team pack and fold side by side.

use super::selection::{Chunks, Selection};
use crate::sys::team;

/// A chunk of this many entries takes a few microseconds.
const CHUNK_ENTRIES: usize = 4096;

/// A selection with fewer chunks than this gains nothing from a team.
const FEWEST_CHUNKS: usize = 4;

impl Chunks {
    #[cold]
    fn of(selection: &Selection) -> Self {
        let (mut list, mut positions) = (Vec::new(), Vec::new());
        let (mut seen, mut has_repeats) = (vec![0u64; selection.reach().div_ceil(64)], false);
        selection.for_each(|position| {
            let (word, bit) = (&mut seen[position as usize / 64], 1 << (position % 64));
            has_repeats |= *word & bit != 0;
            *word |= bit;
            positions.push(position);
            if positions.len() == CHUNK_ENTRIES {
                list.push(Selection::from_indices(std::mem::take(&mut positions)));
            }
        });
        list.push(Selection::from_indices(positions));
        Self { list, has_repeats }
    }

    /// Calls `work(chunk, slot)` once for each chunk, on any thread of the team. `slot` is its place in the message.
    #[inline(never)]
    pub(super) fn share(&self, work: impl Fn(&Selection, usize) + Sync) {
        let chunks = |range: std::ops::Range<usize>| {
            range.for_each(|index| work(&self.list[index], index * CHUNK_ENTRIES))
        };
        // Only the poll between pieces can fail, and there is none here.
        _ = team::share(self.list.len(), 1, chunks, || Ok(()));
    }
}

impl Selection {
    /// The chunks, if this thread leads a team and the selection is long. They are made when first asked for, so a
    /// program without a team does not pay for them.
    #[inline(always)]
    pub(super) fn chunks_for_team(&self) -> Option<&Chunks> {
        (self.count() >= FEWEST_CHUNKS * CHUNK_ENTRIES && team::is_led())
            .then(|| &**self.chunks.get_or_init(|| Box::new(Chunks::of(self))))
    }
}
