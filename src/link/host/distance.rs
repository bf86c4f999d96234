//! How far a peer's core is, which decides whether a message is written past the caches.

use std::sync::atomic::AtomicU64;

use crate::sys::os::cache;

/// Whether the peer's core is far from this one. Ranks may be moved, so it is measured now and then.
#[derive(Debug)]
pub(super) struct Distance {
    /// This runs from 0, for surely near, to `SURE`.
    votes: u8,
    rounds: u8,
}

impl Distance {
    const SURE: u8 = 3;
    const PERIOD: u8 = 32;

    /// There is none on processors where non-temporal stores gain nothing.
    pub(super) fn new() -> Option<Self> {
        cache::gains_from_streaming().then_some(Self { votes: 1, rounds: 0 })
    }

    /// `flag` is the one that this round will write.
    #[inline]
    pub(super) fn is_far(&mut self, flag: &AtomicU64) -> bool {
        if self.rounds.is_multiple_of(Self::PERIOD) {
            self.votes = if cache::is_distant(flag) {
                Self::SURE.min(self.votes + 1)
            } else {
                self.votes.saturating_sub(1)
            };
        }
        self.rounds = self.rounds.wrapping_add(1);
        self.votes > Self::SURE / 2
    }
}
