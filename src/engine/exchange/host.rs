//! Rounds on host memory.

use super::single_copy::SingleCopy;
use super::spec::Spec;
use crate::core::complex::with_number;
use crate::core::{Field, HostAddress, Op, Result, Transport, Value};
use crate::engine::links::HostLinks;
use crate::engine::round::Round;
use crate::link::protocol::{Message, Shape};
use crate::pattern::{Packer, Pattern, Runs};
use crate::setup::Connected;

pub(super) struct HostRounds {
    /// There is one for each peer of the pattern.
    pub(super) links: HostLinks,
    /// The peers in the order that they are sent to.
    order: Vec<usize>,
    copies: Vec<SingleCopy<HostAddress>>,
    pub(super) packer: Packer,
}

/// Whether the peer at `place` copies the present round's messages once, or has been offered to.
#[inline]
fn is_copied_once(copies: &[SingleCopy<HostAddress>], place: usize) -> bool {
    copies.iter().any(|copy| copy.taken && copy.side.link == place)
}

impl HostRounds {
    pub(super) fn new(spec: &Spec, connected: Vec<Connected>, runs: Vec<Option<Runs>>) -> Result<Self> {
        let mut links = HostLinks::default();
        links.add(connected);
        // The slowest links go first, and each rank starts after itself, so that no peer is everyone's last.
        let mut order: Vec<usize> = (0..links.all.len()).collect();
        order.sort_by_key(|&place| {
            let transport = links.all[place].transport;
            (transport != Transport::Mpi, transport == Transport::Local, place < spec.pattern.lower)
        });
        let copy = |(place, runs): (usize, Option<Runs>)| {
            Some(SingleCopy::new(spec, place, runs?, links[place].pairing()?))
        };
        let copies = runs.into_iter().enumerate().filter_map(copy).collect();
        Ok(Self { links, order, copies, packer: Packer::new(&spec.pattern)? })
    }

    #[inline]
    fn pack_and_post<T: Value>(&mut self, pattern: &Pattern, place: usize, u: &Field) -> Result<()> {
        let (link, [send_bytes, recv_bytes]) =
            (&mut self.links[place], pattern.counts_in(u, place).map(|count| count * size_of::<T>()));
        let outbox = link.open(Message { shape: Shape::of_field(u), send_bytes, recv_bytes });
        // SAFETY: the field was admitted, and the link lends room for all components and finishes the non-temporal
        // stores when it posts.
        unsafe { self.packer.pack::<T>(pattern, u, place, outbox, link.streams()) };
        link.post()
    }

    /// Sends the messages. `op` is that of a whole round, which the caller ends before it returns.
    #[inline]
    pub(super) fn begin(
        &mut self,
        pattern: &Pattern,
        u: &Field,
        op: Option<Op>,
        round: &Round,
    ) -> Result<()> {
        for copy in &mut self.copies {
            let link = &self.links[copy.side.link];
            copy.offer(u, op, round, |bytes| link.buffered_parts(1, bytes) == 0);
        }
        self.links.pending.clear();
        for turn in 0..self.order.len() {
            let place = self.order[turn];
            if !is_copied_once(&self.copies, place) {
                with_number!(u.number(), T => self.pack_and_post::<T>(pattern, place, u))?;
                self.links.pending.push(place);
            }
        }
        if self.links.pending.len() < self.order.len() { self.lend(pattern, u) } else { Ok(()) }
    }

    /// Sends to the peers that were offered a single copy.
    #[cold]
    fn lend(&mut self, pattern: &Pattern, u: &Field) -> Result<()> {
        let offered: Vec<usize> = (0..self.copies.len()).filter(|index| self.copies[*index].taken).collect();
        SingleCopy::close_all(&mut self.copies)?;
        for index in offered {
            let SingleCopy { side, bytes, taken, .. } = &self.copies[index];
            let place = side.link;
            if *taken {
                log::debug!(
                    "a message is copied straight from the arrays of rank {}",
                    self.links.all[place].rank
                );
                self.links[place].open(Message { shape: side.shape, ..Message::default() });
                // SAFETY: the parts lie within the field, which the caller of a whole round lends until it has ended.
                unsafe { self.links[place].lend(&side.send, *bytes) }?;
            } else {
                with_number!(u.number(), T => self.pack_and_post::<T>(pattern, place, u))?;
            }
            self.links.pending.push(place);
        }
        Ok(())
    }

    /// Nothing is written until all messages are here, so a round that fails before then leaves `u` as it was.
    #[inline]
    pub(super) fn end(&mut self, pattern: &Pattern, u: &Field, op: Op, round: &Round) -> Result<()> {
        self.links.wait(round, |link| link.poll())?;
        for SingleCopy { side, bytes, .. } in self.copies.iter().filter(|copy| copy.taken) {
            // SAFETY: the parts lie within the field, and no other message reads or writes those that receive.
            unsafe { self.links[side.link].fetch(&side.recv, &side.send, *bytes) }?;
            self.links.pending.push(side.link);
        }
        if !self.links.pending.is_empty() {
            // A fold may write entries that a peer is still copying.
            self.links.wait(round, |link| link.poll())?;
        }
        let inbox = |place| (!is_copied_once(&self.copies, place)).then(|| self.links[place].inbox());
        // SAFETY: the field was admitted, and each message has come with its components and stays until the next round.
        with_number!(u.number(), T => unsafe { self.packer.fold::<T>(pattern, u, op, inbox) });
        Ok(())
    }
}
