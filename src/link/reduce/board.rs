//! The segment through which the GPUs of one node reduce, as the host sees it. `reduce.cuh` explains the protocol.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::terms::{PIECE_VALUES, ROUND_SHIFT, Terms};
use crate::core::{Error, HostAddress};
use crate::link::protocol::peer_gone;
use crate::sys::os::Segment;

const SPACING: usize = 128;
const SLOT_BYTES: usize = SPACING + 2 * PIECE_VALUES * size_of::<u64>();
const DOORBELLS_OFFSET: usize = SPACING + 2 * SLOT_BYTES;

/// This is the start of `Seat` in `reduce.cuh`, which explains each word.
#[repr(C)]
struct Notices {
    waiting: AtomicU64,
    seen: AtomicU64,
    expected: AtomicU64,
    abandoned: AtomicU64,
    fault: AtomicU32,
    release: AtomicU32,
    unmapped: AtomicU64,
}

/// All ranks of the context have a seat here, in their order.
pub(crate) struct Board {
    pub(crate) segment: Segment,
    pub(crate) ranks: usize,
    pub(crate) rank: usize,
    /// Whether the ranks wait on their streams, and not in their kernels.
    pub(crate) stream_waits: bool,
}

impl Board {
    pub(crate) fn seat_bytes(ranks: usize) -> usize {
        DOORBELLS_OFFSET + (ranks * size_of::<u32>()).next_multiple_of(SPACING)
    }

    fn seat(&self, rank: usize) -> HostAddress {
        assert!(rank < self.ranks);
        self.segment.start() + rank * Self::seat_bytes(self.ranks)
    }

    fn notices(&self, rank: usize) -> &Notices {
        // SAFETY: the seat is aligned and in the segment, and zeros are valid atomics.
        unsafe { &*self.seat(rank).pointer() }
    }

    fn peers(&self) -> impl Iterator<Item = usize> {
        (0..self.ranks).filter(|rank| *rank != self.rank)
    }

    /// The offsets in the segment of the words that this rank's stream waits for.
    pub(crate) fn doorbells(&self) -> impl Iterator<Item = usize> {
        let first = self.rank * Self::seat_bytes(self.ranks) + DOORBELLS_OFFSET;
        self.peers().filter(|_| self.stream_waits).map(move |rank| first + rank * size_of::<u32>())
    }

    /// The round that this rank's GPU waits for, once that wait is slow.
    pub(crate) fn waiting(&self) -> Option<u64> {
        Some(self.notices(self.rank).waiting.load(Acquire)).filter(|round| *round != 0)
    }

    /// The ranks that have not pushed `round`, and for each whether it never will.
    pub(crate) fn late(&self, round: u64) -> impl Iterator<Item = (i32, bool)> {
        self.peers().filter_map(move |rank| {
            let abandoned = self.notices(rank).abandoned.load(Acquire) != 0;
            let slot = self.seat(rank) + SPACING + (round & 1) as usize * SLOT_BYTES;
            // SAFETY: the slot is aligned and in the segment, and its flag is written whole.
            let flag = unsafe { &*slot.pointer::<AtomicU64>() }.load(Acquire);
            // A rank may be two rounds on by now, if this rank's wait has ended meanwhile.
            let ahead = ((flag >> ROUND_SHIFT) as i16).wrapping_sub(round as i16);
            (ahead < 0).then_some((rank as i32, abandoned))
        })
    }

    #[inline]
    pub(crate) fn has_fault(&self) -> bool {
        self.notices(self.rank).fault.load(Acquire) != 0
    }

    /// What a kernel has reported. `cause` is why the host has ended its waits.
    pub(crate) fn fault(&self, cause: Option<&Error>) -> Option<Error> {
        let own = self.notices(self.rank);
        let rank = own.fault.load(Acquire).checked_sub(1)? as i32;
        Some(match own.seen.load(Relaxed) {
            0 => cause.cloned().unwrap_or_else(|| peer_gone(rank)),
            seen => Terms::mismatch(own.expected.load(Relaxed), rank, seen),
        })
    }

    /// Says that this rank maps no peer's mirror, and never will.
    pub(super) fn note_unmapped(&self) {
        self.notices(self.rank).unmapped.store(1, Release);
    }

    pub(super) fn peers_have_unmapped(&self) -> bool {
        self.peers().all(|rank| self.notices(rank).unmapped.load(Acquire) != 0)
    }

    /// Ends this rank's waits, and tells the peers.
    pub(crate) fn abandon(&self) {
        let own = self.notices(self.rank);
        own.release.store(1, Release);
        own.abandoned.store(1, Release);
        for offset in self.doorbells() {
            // SAFETY: the doorbell is an aligned word in the segment.
            unsafe { &*(self.segment.start() + offset).pointer::<AtomicU32>() }.store(u32::MAX, Release);
        }
    }
}
