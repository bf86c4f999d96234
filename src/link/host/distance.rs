//! How far a peer's core is, which decides whether a message is written with non-temporal stores.

use std::sync::atomic::AtomicU64;

use crate::sys::os::cache;

/// Whether the peer's core is far from this one. Ranks may be moved, so it is measured now and then.
#[derive(Debug)]
pub(super) struct Distance {
    /// The score runs from 0, for a core that is surely near, to `SURE`, for one that is surely far.
    votes: u8,
    rounds: u8,
    /// Tests set this, since they cannot choose their processor or their cores.
    assumed: bool,
}

impl Distance {
    const SURE: u8 = 3;
    const PERIOD: u8 = 32;

    /// There is none on processors where non-temporal stores gain nothing.
    pub(super) fn new() -> Option<Self> {
        let assumed = std::env::var_os("HALOEX_TEST_DISTANT_CORES").is_some();
        (assumed || cache::gains_from_streaming()).then_some(Self { votes: 1, rounds: 0, assumed })
    }

    /// `flag` is the one that this round will write.
    #[inline]
    pub(super) fn is_far(&mut self, flag: &AtomicU64) -> bool {
        if self.rounds.is_multiple_of(Self::PERIOD) {
            self.vote(self.assumed || cache::is_distant(flag));
        }
        self.rounds = self.rounds.wrapping_add(1);
        self.votes > Self::SURE / 2
    }

    fn vote(&mut self, distant: bool) {
        if distant && self.votes == Self::SURE / 2 {
            log::debug!("a peer's core is distant, so its messages are written with non-temporal stores");
        }
        self.votes = if distant { Self::SURE.min(self.votes + 1) } else { self.votes.saturating_sub(1) };
    }
}
