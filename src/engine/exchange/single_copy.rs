//! Long contiguous messages, which a whole round that copies can move once, straight from array to array.

use std::sync::Arc;
use std::time::Duration;

use super::spec::Spec;
use crate::core::{Address, Field, Memory, Op, Result};
use crate::engine::round::Round;
use crate::link::deal::Deal;
use crate::link::device::direct::MAX_PARTS;
use crate::link::host::Shm;
use crate::link::pairing::Pairing;
use crate::link::protocol::Shape;
use crate::link::side::Side;
use crate::pattern::Runs;
use crate::sys::wait::wait_at_most;

/// On a GPU, a shorter message does not pay for the two launches that the single copy adds.
const DEVICE_BYTES: usize = 16 << 20;

/// A GPU's step has two sides, and shares its parts between them.
const DEVICE_PEERS: usize = 2;

/// An offer stands for about as long as the second copy would take, and for at least `SHORTEST_OFFER`.
const COPIED_BYTES_PER_MICROSECOND: usize = 10_000;
const SHORTEST_OFFER: Duration = Duration::from_micros(200);

/// One peer whose messages could be copied once.
pub(super) struct SingleCopy<A> {
    runs: Runs,
    deal: Deal,
    /// The parts of the present round, each of `bytes`.
    pub(super) side: Side<A>,
    pub(super) bytes: usize,
    /// Whether this rank has offered the present round, and later whether the peer has agreed.
    pub(super) taken: bool,
}

/// The runs of each peer for which a single copy is worth offering.
pub(super) fn candidates(spec: &Spec) -> Vec<Option<Runs>> {
    let (group, element_bytes) = (spec.group(), spec.options.element.bytes());
    let (least_bytes, mut places_left) = match spec.options.memory {
        _ if !group.settings.single_copy || !spec.pattern.fields.is_empty() => (0, 0),
        Memory::Host => (Shm::single_copy_bytes(), usize::MAX),
        Memory::Device => (DEVICE_BYTES, DEVICE_PEERS),
    };
    let runs = |(index, peer): (usize, &crate::pattern::Peer)| {
        let wanted = places_left > 0 && peer.rank != group.comm.rank();
        let runs = wanted
            .then(|| spec.pattern.runs(index, MAX_PARTS / DEVICE_PEERS, least_bytes / element_bytes))??;
        places_left -= 1;
        Some(runs)
    };
    spec.pattern.peers.iter().enumerate().map(runs).collect()
}

impl<A: Address + Default> SingleCopy<A> {
    pub(super) fn new(spec: &Spec, link: usize, runs: Runs, pairing: &Arc<Pairing>) -> Self {
        let deal = Deal::new(pairing.clone(), spec.group().comm.rank());
        Self { runs, deal, side: Side { link, ..Side::default() }, bytes: 0, taken: false }
    }

    /// Starts a round. `op` is that of a whole round, and `suits` says whether the link gains from parts of this size.
    pub(super) fn offer(
        &mut self,
        u: &Field,
        op: Option<Op>,
        round: &Round,
        suits: impl FnOnce(usize) -> bool,
    ) {
        let (element_bytes, parts) = (u.element().bytes(), u.components() * self.runs.send.len());
        self.bytes = self.runs.length * element_bytes;
        self.taken = op == Some(Op::Copy)
            && !round.lane.capturing
            && u.is_dense()
            && parts <= MAX_PARTS / DEVICE_PEERS
            && suits(self.bytes);
        if round.lane.capturing {
            return self.deal.decline_for_ever();
        } else if !self.taken {
            return self.deal.decline();
        }
        self.deal.offer();
        self.side.reset(Shape::of_field(u));
        for start in (0..u.components()).map(|component| u.component::<A>(component)) {
            self.side.send.extend(self.runs.send.iter().map(|position| start + position * element_bytes));
            self.side.recv.extend(self.runs.recv.iter().map(|position| start + position * element_bytes));
        }
    }

    /// Gives the peers some time to answer the offers, and then withdraws those that are still open.
    pub(super) fn close_all(copies: &mut [Self]) -> Result<()> {
        let offered = || copies.iter().filter(|copy| copy.taken);
        let Some(bytes) = offered().map(|copy| copy.bytes * copy.side.send.len()).max() else {
            return Ok(());
        };
        let limit = SHORTEST_OFFER.max(Duration::from_micros((bytes / COPIED_BYTES_PER_MICROSECOND) as u64));
        wait_at_most(limit, || Ok(offered().all(|copy| !copy.deal.is_open())))?;
        copies.iter_mut().for_each(|copy| copy.taken = copy.taken && copy.deal.close());
        Ok(())
    }
}
