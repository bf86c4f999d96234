//! Contiguous parts in host memory.
//!
//! A link carries as many parts through its buffers as suits it, in steps if it must. The others are lent, and are
//! copied once, from array to array. No array is written until all peers' shapes are known to be right.

use crate::core::{HostAddress, Result};
use crate::engine::links::HostLinks;
use crate::engine::round::Round;
use crate::link::protocol::Message;
use crate::link::side::Side;
use crate::sys::os::cache;

/// How one side's parts travel in one call.
#[derive(Clone, Copy, Default)]
struct Passage {
    buffered: usize,
    /// A step carries this much of each buffered part.
    step_bytes: usize,
    steps: usize,
}

impl HostLinks {
    /// Exchanges `bytes` of each part with up to two peers.
    ///
    /// # Safety
    /// Each part must hold that much, and be left alone meanwhile.
    #[inline]
    pub(crate) unsafe fn exchange_parts(
        &mut self,
        sides: &[Side<HostAddress>],
        bytes: usize,
        round: &Round,
    ) -> Result<()> {
        let fits = |side: &Side<HostAddress>| {
            let (link, parts) = (&self[side.link], side.send.len());
            parts * bytes <= link.room() && link.buffered_parts(parts, bytes) == parts
        };
        // SAFETY: the caller vouches for the parts in the same words.
        unsafe {
            if sides.iter().all(fits) {
                self.step(sides.iter().map(|side| (side, side.send.len(), (0, bytes))), bytes, round)
            } else {
                self.exchange_long_parts(sides, bytes, round)
            }
        }
    }

    /// [`Self::exchange_parts`] for parts that need more room, take several steps, or are lent.
    #[inline(never)]
    unsafe fn exchange_long_parts(
        &mut self,
        sides: &[Side<HostAddress>],
        bytes: usize,
        round: &Round,
    ) -> Result<()> {
        let passages = self.passages(sides, bytes, round)?;
        for step in 0..passages[0].steps.max(passages[1].steps) {
            let range = |passage: Passage| {
                (step * passage.step_bytes, passage.step_bytes.min(bytes - step * passage.step_bytes))
            };
            let active = sides.iter().zip(passages).filter(|(_, passage)| step < passage.steps);
            let active = active.map(|(side, passage)| (side, passage.buffered, range(passage)));
            // SAFETY: each range lies within the parts, which this call keeps until the peers have copied them.
            unsafe { self.step(active, bytes, round) }?;
        }
        let lenders = sides.iter().zip(passages).filter(|(side, passage)| passage.buffered < side.send.len());
        self.pending.extend(lenders.map(|(side, _)| side.link));
        self.wait(round, |link| link.poll())
    }

    /// One message each way for each side. It carries `(offset, length)` of each of the first `buffered` parts, and
    /// lends all `bytes` of the others.
    ///
    /// # Safety
    /// The links must have room for that, and lent parts must be left alone until their links have been polled again.
    #[inline(always)]
    unsafe fn step<'s>(
        &mut self,
        sides: impl Iterator<Item = (&'s Side<HostAddress>, usize, (usize, usize))> + Clone,
        bytes: usize,
        round: &Round,
    ) -> Result<()> {
        for (side, buffered, (offset, length)) in sides.clone() {
            let (link, (packed, lent)) = (&mut self[side.link], side.send.split_at(buffered));
            let outbox = link.open(Message {
                shape: side.shape,
                send_bytes: buffered * length,
                recv_bytes: buffered * length,
            });
            // SAFETY: the link lends room for all packed parts, and the caller keeps the lent ones to the end.
            unsafe {
                for (index, part) in packed.iter().enumerate() {
                    write(*part + offset, outbox + index * length, length, link.streams());
                }
                if lent.is_empty() { link.post() } else { link.lend(lent, bytes) }?;
            }
            self.pending.push(side.link);
        }
        self.wait(round, |link| link.poll())?;
        for (side, buffered, (offset, length)) in sides {
            let (link, (packed, fetched)) = (&mut self[side.link], side.recv.split_at(buffered));
            let inbox = link.inbox();
            // SAFETY: the peer's message has come with this rank's shape, and the caller lends the parts.
            unsafe {
                for (index, part) in packed.iter().enumerate() {
                    (*part + offset)
                        .values::<u8>(length)
                        .copy_from_slice((inbox + index * length).values(length));
                }
                if !fetched.is_empty() {
                    log::debug!("a message is copied straight from the arrays of a neighbour");
                    link.fetch(fetched, &side.send[buffered..], bytes)?;
                }
            }
        }
        Ok(())
    }

    /// Lets the links make room for this call, and asks each how it will carry its parts.
    #[inline]
    fn passages(&mut self, sides: &[Side<HostAddress>], bytes: usize, round: &Round) -> Result<[Passage; 2]> {
        for side in sides {
            let link = &mut self[side.link];
            if side.send.len() * bytes > link.room()
                && link.grow(side.shape, link.buffered_parts(side.send.len(), bytes) * bytes)?
            {
                self.pending.push(side.link);
            }
        }
        self.wait(round, |link| link.poll())?;
        let mut passages = [Passage::default(); 2];
        for (side, passage) in sides.iter().zip(&mut passages) {
            let (buffered, room) =
                (self[side.link].buffered_parts(side.send.len(), bytes), self[side.link].room());
            *passage = Passage { buffered, step_bytes: bytes, steps: 1 };
            if buffered * bytes > room {
                passage.step_bytes = room / buffered / 64 * 64;
                passage.steps = bytes.div_ceil(passage.step_bytes);
            }
        }
        Ok(passages)
    }
}

/// # Safety
/// The ranges must hold `bytes` of whole elements. If it `streams`, the link must post before any use of `to`.
#[inline]
unsafe fn write(from: HostAddress, to: HostAddress, bytes: usize, streams: bool) {
    // SAFETY: the ranges are valid, and every element is one or two aligned words of this size.
    unsafe {
        if streams {
            cache::stream(from.pointer::<i32>(), to.pointer(), bytes / size_of::<i32>());
        } else if bytes > 0 {
            cache::prefetch_range::<true>(to.0, bytes.min(1024));
            std::ptr::copy_nonoverlapping(from.pointer::<u8>(), to.pointer(), bytes);
        }
    }
}
