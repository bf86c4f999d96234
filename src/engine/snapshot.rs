//! Copies of a caller's array, with which `HALOEX_CHECK` finds entries that change while a round uses them.

use super::round::Round;
use crate::core::error::filled;
use crate::core::{DeviceAddress, Field, HostAddress, Result};

/// The first entries of each component of an array, at one moment.
#[derive(Default)]
pub(crate) struct Snapshot {
    element_bytes: usize,
    /// The address of each component, and its contents.
    components: Vec<(usize, Vec<u8>)>,
}

impl Snapshot {
    /// Copies `count` entries of each component of a checked `u`, once the work on the round's stream is done. While
    /// a graph is captured there is nothing to copy.
    pub(crate) fn of(u: &Field, count: usize, round: &Round) -> Result<Self> {
        let (element_bytes, stream) = (u.element().bytes(), round.lane.stream);
        let copy = |component: usize| {
            let (address, mut copy) =
                (u.component::<HostAddress>(component), filled(count * element_bytes, 0u8)?);
            let (bytes, to) = (copy.len(), HostAddress::of(copy.as_mut_ptr()));
            // SAFETY: the field holds that many bytes in the round's kind of memory, and the copy is waited for.
            unsafe {
                match round.gpu {
                    Some(_) => stream
                        .copy_between(to, u.component::<DeviceAddress>(component), bytes)
                        .and_then(|()| stream.synchronize())?,
                    None => copy.copy_from_slice(address.values(bytes)),
                }
            }
            Ok((address.0, copy))
        };
        let components = if round.lane.capturing { 0 } else { u.components() };
        Ok(Self { element_bytes, components: (0..components).map(copy).collect::<Result<_>>()? })
    }

    /// The first component, counted from 1, whose entry at `position` is another in `later`. Components that are now
    /// another array do not count.
    pub(crate) fn changed(&self, later: &Self, position: u32) -> Option<usize> {
        let entry = position as usize * self.element_bytes..(position as usize + 1) * self.element_bytes;
        let mut pairs = self.components.iter().zip(&later.components);
        pairs
            .position(|(before, now)| before.0 == now.0 && before.1[entry.clone()] != now.1[entry.clone()])
            .map(|index| index + 1)
    }
}
