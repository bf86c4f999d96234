//! The segment through which the hosts of one node reduce.
//!
//! Each rank has a *seat* that only it writes, with a slot for even rounds and one for odd rounds. A slot starts with
//! a flag, which holds the round and the [`Terms`]. Up to seven 64-bit values share the flag's cache line, so one
//! transfer brings both. A rank writes a slot again two rounds later, and by then each reader of that slot has posted
//! the round between, which it does only after reading.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::terms::{PIECE_VALUES, ROUND_SHIFT, Terms};
use crate::core::error::bail;
use crate::core::{HostAddress, Result};
use crate::link::protocol::peer_gone;
use crate::sys::os::Segment;

const FLAG_BYTES: usize = size_of::<u64>();
const LINE_BYTES: usize = 64;

/// Processors fetch lines in pairs, so words of different writers are this far apart.
const SPACING: usize = 2 * LINE_BYTES;
const SLOT_BYTES: usize = SPACING + PIECE_VALUES * size_of::<u64>();
const SEAT_BYTES: usize = SPACING + 2 * SLOT_BYTES;

/// The start of a seat.
#[repr(C)]
struct Notices {
    /// This is set once the rank will post nothing more.
    abandoned: AtomicU64,
    /// The calls that the rank has left to its GPU, or `u64::MAX` once some are in a graph.
    queued: AtomicU64,
}

pub(crate) struct Node {
    segment: Segment,
    /// The rank in each seat, ascending. The first is the node's leader.
    pub(crate) ranks: Vec<i32>,
    pub(crate) seat: usize,
    round: u64,
    /// The flag of the present round.
    flag: u64,
}

/// The values of one round, in all seats.
#[derive(Clone, Copy)]
pub(crate) struct Posted(HostAddress);

impl Posted {
    #[inline(always)]
    pub(crate) fn of(self, seat: usize) -> HostAddress {
        self.0 + seat * SEAT_BYTES
    }
}

impl Node {
    pub(crate) fn bytes(seats: usize) -> usize {
        seats * SEAT_BYTES
    }

    pub(crate) fn new(segment: Segment, ranks: Vec<i32>, own: i32) -> Self {
        assert!(segment.bytes() >= Self::bytes(ranks.len()));
        Self { segment, seat: ranks.partition_point(|rank| *rank < own), ranks, round: 0, flag: 0 }
    }

    fn notices(&self, seat: usize) -> &Notices {
        // SAFETY: the seat is aligned and in the segment, and zeros are valid atomics.
        unsafe { &*(self.segment.start() + seat * SEAT_BYTES).pointer() }
    }

    #[inline(always)]
    fn first_slot(&self) -> HostAddress {
        self.segment.start() + SPACING + (self.round & 1) as usize * SLOT_BYTES
    }

    #[inline(always)]
    fn flag_of(&self, seat: usize) -> &AtomicU64 {
        debug_assert!(seat < self.ranks.len());
        // SAFETY: the slot is aligned and in the segment, and its first word is only ever used as an atomic.
        unsafe { &*(self.first_slot() + seat * SEAT_BYTES).pointer() }
    }

    /// Moves on to the next round.
    #[inline(always)]
    pub(crate) fn open(&mut self, terms: Terms) {
        self.round += 1;
        self.flag = self.round << ROUND_SHIFT | terms.bits();
    }

    /// Where this round's values lie, if each rank posts `bytes`, which fit a piece.
    #[inline(always)]
    pub(crate) fn values(&self, bytes: usize) -> Posted {
        Posted(self.first_slot() + if FLAG_BYTES + bytes <= LINE_BYTES { FLAG_BYTES } else { LINE_BYTES })
    }

    /// Hands this rank's values over. Every rank posts every round, or an old flag could pass for a new one.
    #[inline(always)]
    pub(crate) fn post(&self) {
        self.flag_of(self.seat).store(self.flag, Release);
    }

    /// Whether all of `seats` have posted this round. No branch stands between the loads, so their misses overlap.
    #[inline(always)]
    pub(crate) fn have_posted(&self, seats: Range<usize>) -> bool {
        seats.fold(0, |differing, seat| differing | (self.flag_of(seat).load(Acquire) ^ self.flag)) == 0
    }

    /// Fails if one of `seats` will never post this round as this rank expects it.
    #[cold]
    pub(crate) fn review(&self, seats: Range<usize>) -> Result<()> {
        let (own_queued, mut gone) = (self.notices(self.seat).queued.load(Acquire), None);
        for seat in seats {
            // The flag is read last, since a rank may post and then go on to anything.
            let (rank, notices) = (self.ranks[seat], self.notices(seat));
            let (abandoned, queued) = (notices.abandoned.load(Acquire), notices.queued.load(Acquire));
            let seen = self.flag_of(seat).load(Acquire);
            if seen == self.flag {
                continue;
            } else if (seen ^ self.flag) >> ROUND_SHIFT == 0 && seen != 0 {
                return Err(Terms::mismatch(self.flag, rank, seen));
            } else if queued > own_queued && queued != u64::MAX {
                bail!(
                    Mismatch,
                    "the values pass through the host here, but rank {rank} keeps them on the device; pass the \
                     same kinds of memory on all ranks"
                );
            }
            gone = gone.or((abandoned != 0).then_some(rank));
        }
        gone.map_or(Ok(()), |rank| Err(peer_gone(rank)))
    }

    /// The ranks in `seats` that have not posted this round.
    pub(crate) fn late(&self, seats: Range<usize>) -> impl Iterator<Item = i32> {
        seats.filter(|seat| !self.have_posted(*seat..seat + 1)).map(|seat| self.ranks[seat])
    }

    /// Counts a call that the hosts take no part in, so that a rank who waits on its host can tell.
    pub(crate) fn note_queued(&self, captured: bool) {
        let queued = &self.notices(self.seat).queued;
        queued.store(if captured { u64::MAX } else { queued.load(Acquire).saturating_add(1) }, Release);
    }

    pub(crate) fn abandon(&self) {
        self.notices(self.seat).abandoned.store(1, Release);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.abandon();
    }
}
