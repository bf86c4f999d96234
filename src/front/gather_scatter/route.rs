//! Carries small records to any ranks, with few messages from each.
//!
//! A hash sends every rank's ids to all ranks. So that no rank talks to them all, a record travels one
//! digit of its distance at a time, in base [`RADIX`]: one hop for up to 64 ranks, three for 262,144.
//! This is the crystal router of Fox and others, with a wider radix.

use crate::core::Result;
use crate::setup::Bootstrap;

/// One more than the ranks that a rank sends to in one hop.
const RADIX: usize = 64;

/// Messages are cut at this size, so none is copied as it grows or meets MPI's limit.
const MESSAGE_BYTES: usize = 1 << 20;

const RECORD_BYTES: usize = size_of::<u128>();

/// Records, in messages, and the rank that each message goes to or came from.
pub(super) struct Records(Vec<(i32, Vec<u8>)>);

impl Records {
    pub(super) fn count(&self) -> usize {
        self.0.iter().map(|(_, message)| message.len() / RECORD_BYTES).sum()
    }

    /// Visits each record, and frees the messages on the way.
    pub(super) fn drain(self, mut visit: impl FnMut(u128) -> Result<()>) -> Result<()> {
        for (_, message) in self.0 {
            message.as_chunks().0.iter().try_for_each(|record| visit(u128::from_le_bytes(*record)))?;
        }
        Ok(())
    }
}

/// The messages of one hop, as they fill.
pub(super) struct Outbox {
    rank: usize,
    size: usize,
    /// The distance that a digit of 1 stands for.
    unit: usize,
    open: [Vec<u8>; RADIX],
    full: Vec<(i32, Vec<u8>)>,
}

impl Outbox {
    fn new(rank: usize, size: usize, unit: usize) -> Self {
        Self { rank, size, unit, open: [const { Vec::new() }; RADIX], full: Vec::new() }
    }

    /// Sends `record` on its way to rank `to`.
    #[inline]
    pub(super) fn add(&mut self, to: usize, record: u128) -> Result<()> {
        let distance = to + if to < self.rank { self.size } else { 0 } - self.rank;
        let digit = if self.unit == 1 { distance } else { distance / self.unit } % RADIX;
        if self.open[digit].len() == self.open[digit].capacity() {
            self.make_room(digit)?;
        }
        self.open[digit].extend_from_slice(&record.to_le_bytes());
        Ok(())
    }

    #[cold]
    fn make_room(&mut self, digit: usize) -> Result<()> {
        self.close(digit);
        Ok(self.open[digit].try_reserve_exact(MESSAGE_BYTES)?)
    }

    fn into_messages(mut self) -> Vec<(i32, Vec<u8>)> {
        (0..RADIX).for_each(|digit| self.close(digit));
        self.full
    }

    fn close(&mut self, digit: usize) {
        let message = std::mem::take(&mut self.open[digit]);
        if !message.is_empty() {
            self.full.push((((self.rank + digit * self.unit) % self.size) as i32, message));
        }
    }
}

/// Delivers the records that `write` adds, and returns those for this rank. `destination` tells where a
/// record goes. Collective; if `write` fails on one rank, all fail.
pub(super) fn route(
    bootstrap: &Bootstrap,
    destination: impl Fn(u128) -> usize,
    write: impl FnOnce(&mut Outbox) -> Result<()>,
) -> Result<Records> {
    let mut records = hop(bootstrap, 1, write)?;
    for unit in units(bootstrap.comm.size() as usize).skip(1) {
        records =
            hop(bootstrap, unit, |outbox| records.drain(|record| outbox.add(destination(record), record)))?;
    }
    Ok(records)
}

/// The unit of each hop.
fn units(size: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1), move |unit| Some(unit * RADIX).filter(|next| *next < size))
}

fn hop(bootstrap: &Bootstrap, unit: usize, write: impl FnOnce(&mut Outbox) -> Result<()>) -> Result<Records> {
    let rank = bootstrap.comm.rank();
    let mut outbox = Outbox::new(rank as usize, bootstrap.comm.size() as usize, unit);
    let written = write(&mut outbox);
    let (mut messages, leaving): (Vec<_>, _) =
        outbox.into_messages().into_iter().partition(|(to, _)| *to == rank);
    messages.extend(bootstrap.deliver_bytes(written.map(|()| leaving))?);
    Ok(Records(messages))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_arrives_within_three_hops_in_jobs_of_any_size() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in [1, 2, 63, 64, 65, 1000, 4096, 4097, 262_144] {
            assert!(units(size).count() <= 3);
            for _ in 0..100 {
                let (from, to) = (random.usize(..size), random.usize(..size));
                let reached = units(size).fold(from, |rank, unit| {
                    let mut outbox = Outbox::new(rank, size, unit);
                    outbox.add(to, 0).unwrap();
                    outbox.into_messages()[0].0 as usize
                });
                assert_eq!(reached, to, "from {from} in a job of {size}");
            }
        }
    }
}
