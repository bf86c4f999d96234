//! How two ranks of a plan agree, for one round, to copy a long message straight from array to array.
//!
//! That works only while both are inside a whole exchange that copies, and neither can know what the other will
//! call. So the first to come leaves an offer in a word that they share. The second accepts it or declines, and an
//! offer that has stood too long is withdrawn, so that nobody waits for a peer in a way that the plan would not.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::pairing::Pairing;
use super::protocol::Word;

// The word holds a round's number above these two bits. The other two values are the offers of the two ranks.
const ACCEPTED: u64 = 2;
const DECLINED: u64 = 3;

/// The word in the segment of a pair's lower rank.
pub(crate) struct PairWord {
    pairing: Arc<Pairing>,
    is_own: bool,
}

impl Deref for PairWord {
    type Target = AtomicU64;

    fn deref(&self) -> &AtomicU64 {
        &if self.is_own { self.pairing.own_control() } else { self.pairing.peer_control() }.deal
    }
}

/// One rank's end of the agreement. Every round calls either [`Deal::offer`] or [`Deal::decline`]. After a deal that
/// has closed, a rank must hear from its peer before the next, or it could replace the word that the peer has yet to read.
pub(crate) struct Deal<W = PairWord> {
    word: W,
    /// This is 1 on the higher rank of the pair, and 0 on the lower.
    side: u64,
    round: u64,
}

impl Deal {
    pub(crate) fn new(pairing: Arc<Pairing>, own_rank: i32) -> Self {
        let is_lower = own_rank < pairing.rank;
        Self::on(PairWord { pairing, is_own: is_lower }, (!is_lower).into())
    }
}

impl<W: Deref<Target: Word>> Deal<W> {
    pub(super) fn on(word: W, side: u64) -> Self {
        Self { word, side, round: 0 }
    }

    fn state(&self, state: u64) -> u64 {
        self.round << 2 | state
    }

    /// Starts a round in which this rank can copy directly.
    pub(crate) fn offer(&mut self) {
        self.round += 1;
        self.word.change(|word| match word {
            _ if word == self.state(1 - self.side) => Some(self.state(ACCEPTED)),
            _ => (word >> 2 < self.round).then_some(self.state(self.side)),
        });
    }

    /// Starts a round in which it cannot. A GPU's host may be rounds ahead of its peer, and the later word stays.
    pub(crate) fn decline(&mut self) {
        self.round += 1;
        self.word.change(|word| Some(word.max(self.state(DECLINED))));
    }

    /// Declines every round from now on, since a graph's replays would make the two ranks count rounds differently.
    pub(crate) fn decline_for_ever(&mut self) {
        self.word.change(|_| Some(u64::MAX));
    }

    /// Whether this rank's offer still waits for an answer.
    pub(crate) fn is_open(&self) -> bool {
        self.word.load(SeqCst) == self.state(self.side)
    }

    /// Withdraws the offer if it is still open, and returns whether both ranks copy directly.
    pub(crate) fn close(&self) -> bool {
        self.word.change(|word| (word == self.state(self.side)).then_some(self.state(DECLINED)))
            == self.state(ACCEPTED)
    }
}
