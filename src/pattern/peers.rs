//! A rank's peers, checked, and the order in which their values are folded.

use super::selection::Selection;
use crate::core::error::{bail, collected, ensure, filled, with_capacity};
use crate::core::limits::{MAX_ENTRIES, MAX_LENGTH, MAX_PEERS};
use crate::core::strand::Gaps;
use crate::core::{Op, Result, Value};

/// What this rank exchanges with one other rank, or with itself.
#[derive(Clone, Debug, Default)]
pub struct Peer {
    /// The peer's rank in the context's communicator.
    pub rank: i32,
    /// The entries that go to the peer, in message order.
    pub send: Selection,
    /// The entries that the peer's values land in, in message order.
    pub recv: Selection,
}

/// A checked set of peers, in ascending rank, and the order in which their values are folded.
///
/// An entry folds its contributions in ascending rank, its own value at this rank's place. Folding
/// peer after peer, in place, does that wherever at most one contribution comes from a lower rank,
/// because the operations commute. The few other entries are *held*: their own value is set aside,
/// and folded in after the lower ranks'.
#[derive(Debug)]
pub(crate) struct Pattern {
    pub(crate) peers: Vec<Peer>,
    /// How many of the peers have a lower rank than this one.
    pub(crate) lower: usize,
    /// One past the highest position in use.
    pub(crate) reach: usize,
    held: Vec<u32>,
    /// For a grid these are the extents of its arrays, and otherwise there are none.
    pub(crate) shape: Vec<usize>,
    /// For a grid of several fields these are the patterns of each, and otherwise there are none.
    pub(crate) fields: Vec<Pattern>,
    /// With fields, this many of the lower bits of a position count within its field.
    pub(crate) field_shift: u32,
}

/// The entries that a pattern folds into.
pub(crate) trait Target<T> {
    fn entry(&mut self, position: u32) -> &mut T;

    /// Folds `message` into the selected entries, in order.
    fn fold(&mut self, selection: &Selection, message: &[T], op: Op);
}

impl<T: Value> Target<T> for [T] {
    #[inline(always)]
    fn entry(&mut self, position: u32) -> &mut T {
        &mut self[position as usize]
    }

    #[inline(always)]
    fn fold(&mut self, selection: &Selection, message: &[T], op: Op) {
        selection.fold(self, message, op);
    }
}

pub(crate) fn check_length(length: usize) -> Result<()> {
    ensure!(
        length <= MAX_LENGTH,
        Limit,
        "length is {length}, past the limit of {MAX_LENGTH}; split the array"
    );
    Ok(())
}

pub(super) fn check_peer_count(count: usize) -> Result<()> {
    ensure!(
        count <= MAX_PEERS,
        Limit,
        "there are {count} peers, past the limit of {MAX_PEERS}; split the plan"
    );
    Ok(())
}

pub(super) fn check_entry_count(verb: &str, count: usize) -> Result<()> {
    ensure!(
        count <= MAX_ENTRIES,
        Limit,
        "this rank would {verb} {count} entries, past the limit of {MAX_ENTRIES}; split the plan"
    );
    Ok(())
}

fn reach_of(peers: &[Peer]) -> usize {
    peers.iter().map(|peer| peer.send.reach().max(peer.recv.reach())).max().unwrap_or(0)
}

impl Pattern {
    /// Checks the peers of `rank` in a job of `size` ranks, for arrays of `length` entries.
    pub(crate) fn new(rank: i32, size: i32, length: usize, mut peers: Vec<Peer>) -> Result<Self> {
        check_length(length)?;
        check_peer_count(peers.len())?;
        peers.sort_unstable_by_key(|peer| peer.rank);
        if let Some(pair) = peers.windows(2).find(|pair| pair[0].rank == pair[1].rank) {
            bail!(InvalidArgument, "peer {} is listed twice; join its entries into one list", pair[0].rank);
        }
        let total = |side: fn(&Peer) -> &Selection| {
            peers.iter().fold(0usize, |sum, peer| sum.saturating_add(side(peer).count()))
        };
        check_entry_count("send", total(|peer| &peer.send))?;
        check_entry_count("receive", total(|peer| &peer.recv))?;
        for Peer { rank: peer, send, recv } in &peers {
            ensure!(
                (0..size).contains(peer),
                InvalidArgument,
                "peer {peer} is a rank that does not exist; the communicator has ranks 0 to {}",
                size - 1
            );
            for (side, selection) in [("send", send), ("recv", recv)] {
                let reach = selection.reach();
                ensure!(
                    reach <= length,
                    InvalidArgument,
                    "{side} index {} for peer {peer} is out of range; the array's length is {length}",
                    reach - 1
                );
            }
        }
        peers.retain(|peer| peer.send.count() + peer.recv.count() > 0);
        Self::of_checked(rank, peers)
    }

    /// The pattern of peers that are known to be good, and are in ascending rank.
    pub(super) fn of_checked(rank: i32, peers: Vec<Peer>) -> Result<Self> {
        let (reach, lower) = (reach_of(&peers), peers.partition_point(|peer| peer.rank < rank));
        let held = Repeats::among(&peers[..lower], reach)?.positions()?;
        Ok(Self { peers, lower, reach, held, shape: Vec::new(), fields: Vec::new(), field_shift: 0 })
    }

    /// The same pattern, with its positions as they fall on the lattice of a section with gaps.
    pub(super) fn remapped(&self, gaps: &Gaps) -> Result<Self> {
        let place = |position: u32| gaps.position(position as usize) as u32;
        let moved = |selection: &Selection| -> Result<Selection> {
            let mut places = with_capacity(selection.count())?;
            selection.for_each(|position| places.push(place(position)));
            Ok(Selection::from_indices(places))
        };
        let mut peers = with_capacity(self.peers.len())?;
        for Peer { rank, send, recv } in &self.peers {
            peers.push(Peer { rank: *rank, send: moved(send)?, recv: moved(recv)? });
        }
        let held = collected(self.held.iter().copied().map(place))?;
        Ok(Self {
            reach: reach_of(&peers),
            peers,
            lower: self.lower,
            held,
            shape: Vec::new(),
            fields: Vec::new(),
            field_shift: 0,
        })
    }

    /// The number of held entries.
    pub(crate) fn held_count(&self) -> usize {
        self.held.len()
    }

    /// Folds one component of every peer's message into `u`. `message(i)` is that of peer `i`, or is empty if it
    /// has been copied straight into `u`. `aside` has room for the held entries.
    #[inline]
    pub(crate) fn fold<'m, T: Value>(
        &self,
        u: &mut (impl Target<T> + ?Sized),
        op: Op,
        aside: &mut [T],
        message: impl Fn(usize) -> &'m [T],
    ) {
        let held = if op == Op::Copy { &[] } else { &self.held[..] };
        for (&position, own) in held.iter().zip(&mut *aside) {
            *own = std::mem::replace(u.entry(position), T::identity(op));
        }
        for (index, peer) in self.peers[..self.lower].iter().enumerate() {
            u.fold(&peer.recv, message(index), op);
        }
        for (&position, own) in held.iter().zip(&*aside) {
            let entry = u.entry(position);
            *entry = Value::fold(*entry, *own, op);
        }
        for (index, peer) in self.peers.iter().enumerate().skip(self.lower) {
            u.fold(&peer.recv, message(index), op);
        }
    }
}

/// The positions that receive more than one value, as a bitmap.
pub(super) struct Repeats(Vec<u64>);

impl Repeats {
    pub(super) fn among(peers: &[Peer], reach: usize) -> Result<Self> {
        let bitmap = || filled(reach.div_ceil(64), 0u64);
        let (mut seen, mut repeated) = (bitmap()?, bitmap()?);
        for peer in peers {
            peer.recv.for_each(|position| {
                let (word, bit) = (position as usize / 64, 1 << (position % 64));
                repeated[word] |= seen[word] & bit;
                seen[word] |= bit;
            });
        }
        Ok(Self(repeated))
    }

    pub(super) fn contains(&self, position: u32) -> bool {
        self.0[position as usize / 64] >> (position % 64) & 1 != 0
    }

    fn positions(&self) -> Result<Vec<u32>> {
        let mut positions = with_capacity(self.0.iter().map(|word| word.count_ones() as usize).sum())?;
        for (index, word) in self.0.iter().enumerate().filter(|(_, word)| **word != 0) {
            positions.extend((0..64).filter(|bit| word >> bit & 1 != 0).map(|bit| index as u32 * 64 + bit));
        }
        Ok(positions)
    }
}
