//! Finds the messages that can be copied once, straight from one rank's array into another's.

use super::peers::Pattern;
use super::selection::{Piece, Selection};

/// A peer's messages, where both are the same number of equally long runs of entries.
#[derive(Clone, Debug)]
pub(crate) struct Runs {
    /// The entries in each run.
    pub(crate) length: usize,
    /// The position at which each run starts.
    pub(crate) send: Vec<usize>,
    pub(crate) recv: Vec<usize>,
}

impl Selection {
    /// The length and the starts of the runs that make up this selection, if there are at most `most`.
    fn runs(&self, most: usize) -> Option<(usize, Vec<usize>)> {
        let (mut length, mut starts) = (None, Vec::new());
        for piece in &self.pieces {
            let Piece::Block(block) = piece else { return None };
            let fits = starts.len().saturating_add(block.count() / block.extent[0]) <= most;
            if !fits || block.stride[0] != 1 || *length.get_or_insert(block.extent[0]) != block.extent[0] {
                return None;
            }
            block.for_each_row(|row| starts.push(row));
        }
        Some((length?, starts))
    }
}

impl Pattern {
    /// The runs of peer `index`, if there are at most `most` each way and together they hold at least `least` entries.
    ///
    /// No entry that they receive may be sent, or received twice, since it is written while the round is in flight.
    pub(crate) fn runs(&self, index: usize, most: usize, least: usize) -> Option<Runs> {
        let peer = Some(&self.peers[index]).filter(|peer| peer.recv.count() >= least)?;
        let ((length, send), (recv_length, recv)) = (peer.send.runs(most)?, peer.recv.runs(most)?);
        if (length, send.len()) != (recv_length, recv.len()) {
            return None;
        }
        let mut uses = 0;
        for selection in self.peers.iter().flat_map(|peer| [&peer.send, &peer.recv]) {
            selection.for_each(|position| {
                uses +=
                    recv.iter().filter(|start| (position as usize).wrapping_sub(**start) < length).count();
            });
        }
        (uses == peer.recv.count()).then_some(Runs { length, send, recv })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pattern::peers::Peer;
    use crate::pattern::selection::Block;

    fn runs_of(send: &[(usize, usize)], recv: &[(usize, usize)]) -> Option<Runs> {
        let of = |runs: &[(usize, usize)]| {
            Selection::from_boxes(runs.iter().map(|run| Block::run(run.0, run.1)).collect())
        };
        Pattern::new(0, 2, 100, vec![Peer { rank: 1, send: of(send), recv: of(recv) }])
            .unwrap()
            .runs(0, 2, 10)
    }

    #[test]
    fn only_long_equal_runs_that_nothing_else_touches_are_copied_once() {
        let runs = runs_of(&[(10, 10), (80, 10)], &[(90, 10), (0, 10)]).unwrap();
        assert_eq!((runs.length, runs.send, runs.recv), (10, vec![10, 80], vec![90, 0]));
        assert!(runs_of(&[(10, 9)], &[(0, 9)]).is_none(), "too short");
        assert!(runs_of(&[(9, 10)], &[(0, 10)]).is_none(), "a received entry is sent");
        assert!(runs_of(&[(50, 10), (70, 10)], &[(0, 10), (9, 10)]).is_none(), "an entry is received twice");
        assert!(runs_of(&[(50, 20)], &[(0, 10), (20, 10)]).is_none(), "the runs differ");
    }
}
