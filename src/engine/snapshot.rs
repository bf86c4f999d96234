//! Copies of a caller's array, with which `HALOEX_CHECK` finds entries that change while a round uses them.

use std::collections::BTreeMap;

use super::round::Round;
use crate::core::error::filled;
use crate::core::strand::Strand;
use crate::core::{DeviceAddress, Field, HostAddress, Result};
use crate::sys::wait::wait_for_stream;

/// The first entries of each component of an array, at one moment.
#[derive(Default)]
pub(crate) struct Snapshot {
    element_bytes: usize,
    /// The address of each component, and its contents.
    components: BTreeMap<usize, (usize, Vec<u8>)>,
}

/// The lowest address of a checked device strand, whose entries are evenly spaced, and all bytes up to its highest.
fn fetch(strand: &Strand, count: usize, element_bytes: usize, round: &Round) -> Result<(usize, Vec<u8>)> {
    let (last, stream) = (strand.address(count - 1), round.lane.stream);
    let (lowest, mut bytes) =
        (strand.start.min(last), filled(strand.start.abs_diff(last) + element_bytes, 0u8)?);
    // SAFETY: the checks found that stretch within one device allocation, and the copy is waited for.
    unsafe { stream.copy_between(HostAddress::of(bytes.as_mut_ptr()), DeviceAddress(lowest), bytes.len()) }?;
    stream.synchronize().map(|()| (lowest, bytes))
}

impl Snapshot {
    /// Copies `count` entries of each component of a checked `u`, once the work on the round's stream is done. While
    /// a graph is captured there is nothing to copy.
    pub(crate) fn of(u: &Field, count: usize, round: &Round) -> Result<Self> {
        Self::of_each(u, |_| count, round)
    }

    /// [`Snapshot::of`] with a count for each component or field.
    pub(crate) fn of_each(u: &Field, count: impl Fn(usize) -> usize, round: &Round) -> Result<Self> {
        let element_bytes = u.number().bytes();
        let copy = |component: usize| {
            let count = count(component);
            let (strand, mut copy) = (u.strand(component, count), filled(count * element_bytes, 0u8)?);
            let fetched = round
                .gpu
                .filter(|_| count > 0)
                .map(|_| fetch(&strand, count, element_bytes, round))
                .transpose()?;
            for (position, entry) in copy.chunks_exact_mut(element_bytes).enumerate() {
                let address = strand.address(position);
                entry.copy_from_slice(match &fetched {
                    Some((lowest, bytes)) => &bytes[address - lowest..][..element_bytes],
                    // SAFETY: the field was checked to hold this entry in host memory.
                    None => unsafe { HostAddress(address).values(element_bytes) },
                });
            }
            Ok((component, (strand.start, copy)))
        };
        if let Some(gpu) = round.gpu.filter(|_| !round.lane.capturing) {
            // The stream may wait for a peer who needs this rank to move MPI, which a blocking copy would not do.
            wait_for_stream(gpu, round.lane.stream)?;
        }
        let components = u.strands().filter(|_| !round.lane.capturing).map(copy);
        Ok(Self { element_bytes, components: components.collect::<Result<_>>()? })
    }

    /// The first component, counted from 1, whose entry at `position` is another in `later`. Components that are now
    /// another array do not count.
    pub(crate) fn changed(&self, later: &Self, position: u32) -> Option<usize> {
        self.components
            .keys()
            .find(|component| self.differs(later, **component, position))
            .map(|index| index + 1)
    }

    /// Whether this entry of a component, counted from 0, is another in `later`, although the array is the same.
    pub(crate) fn differs(&self, later: &Self, component: usize, position: u32) -> bool {
        let entry = position as usize * self.element_bytes..(position as usize + 1) * self.element_bytes;
        let both = self.components.get(&component).zip(later.components.get(&component));
        both.is_some_and(|(before, now)| before.0 == now.0 && before.1[entry.clone()] != now.1[entry])
    }
}
