//! Peers from index lists as C and Fortran hold them.

use std::collections::BTreeMap;

use super::peers::{Peer, check_entry_count, check_length, check_peer_count};
use super::selection::Selection;
use crate::core::Result;
use crate::core::error::{ensure, with_capacity};

/// One direction of a plan: `counts[i]` entries for `ranks[i]`, the indices of all in one array.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lists<'a> {
    /// The peers.
    pub ranks: &'a [i32],
    /// The number of entries for each peer.
    pub counts: &'a [i64],
    /// The first peer's indices, then the second's, and so on.
    pub indices: &'a [i32],
}

impl Lists<'_> {
    fn selections(&self, side: &str, length: usize, base: i64) -> Result<BTreeMap<i32, Selection>> {
        let Self { ranks, counts, mut indices } = *self;
        check_peer_count(ranks.len())?;
        ensure!(
            ranks.len() == counts.len(),
            InvalidArgument,
            "there are {} {side} peers but {} counts; pass one count for each peer",
            ranks.len(),
            counts.len()
        );
        let mut total = 0usize;
        for (rank, &count) in ranks.iter().zip(counts) {
            ensure!(
                count >= 0,
                InvalidArgument,
                "the {side} count for peer {rank} is {count}; pass 0 or more"
            );
            total = total.saturating_add(count as usize);
        }
        check_entry_count(side, total)?;
        ensure!(
            total <= indices.len(),
            InvalidArgument,
            "the {side} counts add up to {total} but there are {} indices; pass the indices of all peers",
            indices.len()
        );
        let mut selections = BTreeMap::new();
        for (&rank, &count) in ranks.iter().zip(counts) {
            let mut positions = with_capacity(count as usize)?;
            for &index in indices.split_off(..count as usize).unwrap_or_default() {
                let position = i64::from(index) - base;
                ensure!(
                    (0..length as i64).contains(&position),
                    InvalidArgument,
                    "{side} index {index} (entry {} for peer {rank}) is out of range; indices run from {base} to {}",
                    positions.len() as i64 + base,
                    length as i64 + base - 1
                );
                positions.push(position as u32);
            }
            let earlier = selections.insert(rank, Selection::from_indices(positions));
            ensure!(
                earlier.is_none(),
                InvalidArgument,
                "{side} peer {rank} is listed twice; join its entries into one list"
            );
        }
        Ok(selections)
    }
}

impl Peer {
    /// Checks and joins the two directions. Indices run from `base`, for arrays of `length` entries.
    pub fn from_lists(length: usize, base: i64, send: Lists, recv: Lists) -> Result<Vec<Self>> {
        check_length(length)?;
        ensure!(base == 0 || base == 1, InvalidArgument, "the index base is {base}; pass 0 or 1");
        let mut sends = send.selections("send", length, base)?;
        let mut peers = Vec::new();
        for (rank, recv) in recv.selections("receive", length, base)? {
            peers.push(Self { rank, send: sends.remove(&rank).unwrap_or_default(), recv });
        }
        peers.extend(sends.into_iter().map(|(rank, send)| Self { rank, send, recv: Selection::default() }));
        Ok(peers)
    }
}
