//! The protocol of `shm`, `ipc` and `nvshmem`. `csrc/kernels/link.cuh` is its twin on the GPU.
//!
//! A rank owns a receive buffer for each peer, with a half and a sequence flag for even rounds and for odd ones. In
//! round r the peer writes its message into half r mod 2, and then sets that half's flag to r and the message's shape.
//!
//! **The ready rule.** Both ranks set a flag in every round, even in one with nothing to send, and neither starts
//! round r + 1 before it has seen the other's flag r. So a half is free when it is written:
//!
//! ```text
//! receiver:  read half (r) -> set flag r + 1
//!                                  | release / acquire
//! sender:                     see flag r + 1 -> write the same half (r + 2)
//! ```
//!
//! A flag can therefore hold only r - 2 or r, and its 16 bits of round number may wrap.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::core::error::failure;
use crate::core::{Error, Field, Number, Result};

const SHAPE_BITS: u32 = 48;
const COMPONENT_BITS: u32 = 12;
const SUBSET_BITS: u32 = 31;
const ANNOUNCING: u64 = 1 << (COMPONENT_BITS - 1);

/// What two ranks must agree on in a round: for a plan the components and their type, and for a ring the fields,
/// the count and the sides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Shape(u64);

/// What the other rank is to the one that sends.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Role {
    Prev = 1,
    Next = 2,
    Both = 3,
}

impl Shape {
    /// A plan's round has no role, and holds its element type in place of a count.
    #[inline]
    pub(crate) fn of_round(components: usize, number: impl Into<Number>) -> Self {
        Self((number.into().code() as u64) << 2 << COMPONENT_BITS | components as u64)
    }

    /// The shape of a round on `u`. For a grid's fields it has no components, and a bit for each that takes part goes
    /// above the type: the first 31 as they are, and the others scrambled into them.
    #[inline]
    pub(crate) fn of_field(u: &Field) -> Self {
        if u.field_shift() == 0 {
            return Self::of_round(u.width(), u.number());
        }
        let present = u.present();
        let scrambled = (present >> SUBSET_BITS).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SUBSET_BITS);
        let subset = (present ^ scrambled) & ((1 << SUBSET_BITS) - 1);
        Self(Self::of_round(0, u.number()).0 | subset << (SHAPE_BITS - SUBSET_BITS))
    }

    /// Whether a plan's round is one of a grid's fields.
    pub(crate) fn has_fields(self) -> bool {
        self.parts().0 == 0
    }

    pub(crate) fn of_ring(fields: usize, count: usize, role: Role) -> Self {
        Self(((count as u64) << 2 | role as u64) << COMPONENT_BITS | fields as u64)
    }

    /// The shape of the empty step with which a ring says that its arrays may be written.
    pub(crate) fn announcing(self) -> Self {
        Self(self.0 | ANNOUNCING)
    }

    pub(crate) fn of_flag(flag: u64) -> Self {
        Self(flag & ((1 << SHAPE_BITS) - 1))
    }

    #[inline]
    pub(crate) fn flag(self, round: u64) -> u64 {
        round << SHAPE_BITS | self.0
    }

    pub(crate) fn bits(self) -> u64 {
        self.0
    }

    fn parts(self) -> (u64, u64, u64) {
        (self.0 & (ANNOUNCING - 1), self.0 >> COMPONENT_BITS & 3, self.0 >> COMPONENT_BITS >> 2)
    }

    /// The shape that a peer who agrees sends back: our previous rank sees us as its next.
    #[inline]
    pub(crate) fn answer(self) -> Self {
        let role = self.parts().1;
        Self(if role == 1 || role == 2 { self.0 ^ (3 << COMPONENT_BITS) } else { self.0 })
    }

    /// The error for a message from `rank` that has the shape `seen` instead of this one.
    #[cold]
    pub(crate) fn mismatch(self, rank: i32, seen: Self) -> Error {
        let ((components, role, count), (their_components, _, their_count)) = (self.parts(), seen.parts());
        let differ = |name: &str, own: u64, theirs: u64| {
            failure!(
                Mismatch,
                "{name} is {own} here but {theirs} on rank {rank}; pass the same on both ranks"
            )
        };
        if role == 0 && (self.0 ^ seen.0) >> (SHAPE_BITS - SUBSET_BITS) != 0 {
            failure!(
                Mismatch,
                "this rank and rank {rank} leave out different fields; pass the same ones on both ranks"
            )
        } else if count != their_count && role == 0 {
            let name = |code: u64| {
                Number::try_from(code as i32).map_or("another type".into(), |number| number.to_string())
            };
            let (own, theirs) = (name(count), name(their_count));
            failure!(
                Mismatch,
                "u holds {own} here but {theirs} on rank {rank}; pass the same type on both ranks"
            )
        } else if count != their_count {
            differ("count", count, their_count)
        } else if components != their_components {
            differ(
                if role == 0 { "components" } else { "the number of fields" },
                components,
                their_components,
            )
        } else if (self.0 ^ seen.0) & ANNOUNCING != 0 {
            failure!(
                Mismatch,
                "only one of this rank and rank {rank} replays a graph; capture a large ring exchange on both"
            )
        } else {
            failure!(
                Mismatch,
                "prev and next here do not mirror those of rank {rank}; a rank must be the next of its prev"
            )
        }
    }
}

/// One round's traffic with one peer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Message {
    pub(crate) shape: Shape,
    pub(crate) send_bytes: usize,
    pub(crate) recv_bytes: usize,
}

/// The failure of a wait for a peer that will send nothing more.
#[cold]
pub(crate) fn peer_gone(rank: i32) -> Error {
    failure!(
        PeerFailed,
        "rank {rank} has failed or freed its side while this rank waits for it; see its message, and make \
         the same rounds on both ranks"
    )
}

/// Tells the peer, through its `abandoned` word, that this rank will set no further flag.
pub(crate) fn abandon(peer_abandoned: &impl Word) {
    peer_abandoned.store(1, Ordering::SeqCst);
}

/// Whether two flags are of the same round.
pub(crate) fn same_round(a: u64, b: u64) -> bool {
    (a ^ b) >> SHAPE_BITS == 0
}

/// A word that two processes share. The model checker has its own kind.
pub(crate) trait Word {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
    /// Replaces the value in one step, unless `change` gives none. It returns the value that `change` saw.
    fn change(&self, change: impl FnMut(u64) -> Option<u64>) -> u64;
}

impl Word for AtomicU64 {
    #[inline]
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    #[inline]
    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }

    fn change(&self, change: impl FnMut(u64) -> Option<u64>) -> u64 {
        self.fetch_update(Ordering::SeqCst, Ordering::SeqCst, change).unwrap_or_else(|seen| seen)
    }
}

/// One rank's end of the protocol.
#[derive(Debug, Default)]
pub(crate) struct Endpoint {
    round: u64,
}

impl Endpoint {
    /// Starts the next round. By the ready rule, [`Endpoint::arrived`] has succeeded in the last.
    #[inline]
    pub(crate) fn advance(&mut self) {
        self.round = self.round.wrapping_add(1);
    }

    /// The half, and the flag, that this round uses in both receive buffers.
    #[inline]
    pub(crate) fn half(&self) -> usize {
        (self.round & 1) as usize
    }

    #[inline]
    pub(crate) fn publish(&self, peer_flag: &impl Word, shape: Shape) {
        peer_flag.store(shape.flag(self.round), Ordering::Release);
    }

    /// The shape of the peer's message, once it is in the receive buffer.
    #[inline]
    pub(crate) fn arrived(&self, own_flag: &impl Word) -> Option<Shape> {
        let flag = own_flag.load(Ordering::Acquire);
        same_round(flag, self.round << SHAPE_BITS).then_some(Shape::of_flag(flag))
    }

    /// Whether the message of `rank` is there, with the `expected` shape. It fails if none ever will be.
    #[inline]
    pub(crate) fn poll(
        &self,
        own_flag: &impl Word,
        abandoned: &impl Word,
        expected: Shape,
        rank: i32,
    ) -> Result<bool> {
        // This word is read first, because a peer that sets its flag and then leaves has not left this round.
        let abandoned = abandoned.load(Ordering::Acquire) != 0;
        match self.arrived(own_flag) {
            Some(shape) if shape == expected => Ok(true),
            Some(shape) => Err(expected.mismatch(rank, shape)),
            None if abandoned => Err(peer_gone(rank)),
            None => Ok(false),
        }
    }
}

#[cfg(test)]
mod model;
