//! Packs a round's host arrays into messages, and folds messages into them, however the arrays lie in memory.
//!
//! A message holds the peer's entries of the first component or field, then those of the second, and so on.

use super::peers::Pattern;
use super::stepped::Stepped;
use crate::core::error::filled;
use crate::core::strand::{Remapped, Strand};
use crate::core::{Field, HostAddress, Op, Result, Value};

pub(crate) struct Packer {
    /// The pattern as it falls on each section with gaps that rounds have been given.
    remapped: Remapped<Pattern>,
    /// This has room for the held entries, of any type.
    aside: Vec<[u64; 2]>,
    /// For each peer of a grid with fields, this counts the values of its message that have been folded.
    folded: Vec<usize>,
}

/// A component's place in memory, and the pattern whose positions count places on its lattice.
#[inline(always)]
fn locate<'p>(
    remapped: &'p Remapped<Pattern>,
    whole: &'p Pattern,
    u: &Field,
    component: usize,
) -> (Strand, &'p Pattern) {
    let pattern = whole.of_component(component);
    let strand = u.strand(component, pattern.reach);
    (strand, strand.gaps.map_or(pattern, |gaps| remapped.get(whole.field_of(component), &gaps)))
}

impl Packer {
    pub(crate) fn new(pattern: &Pattern) -> Result<Self> {
        let folded = filled(if pattern.fields.is_empty() { 0 } else { pattern.peers.len() }, 0)?;
        Ok(Self { remapped: Remapped::new(), aside: filled(pattern.held_count(), [0; 2])?, folded })
    }

    /// Must come before a call packs or folds `u`. It allocates only for a section that is new to it.
    #[inline(always)]
    pub(crate) fn prepare(&mut self, pattern: &Pattern, u: &Field) -> Result<()> {
        if u.has_sections() { self.remap(pattern, u) } else { Ok(()) }
    }

    #[inline(never)]
    fn remap(&mut self, pattern: &Pattern, u: &Field) -> Result<()> {
        let wanted = u.strands().filter_map(|index| {
            Some((pattern.field_of(index), u.strand(index, pattern.of_component(index).reach).gaps?))
        });
        self.remapped.prepare(wanted, |field, gaps| pattern.of_component(field).remapped(gaps))
    }

    /// Packs the message for the peer at `place`. With `streams`, contiguous entries take non-temporal stores.
    ///
    /// # Safety
    /// `u` must have been checked against the pattern as host memory of `T`, and `outbox` must have room for the
    /// message. With `streams`, [`finish_streaming`](crate::sys::os::cache::finish_streaming) must follow.
    #[inline]
    pub(crate) unsafe fn pack<T: Value>(
        &self,
        pattern: &Pattern,
        u: &Field,
        place: usize,
        outbox: HostAddress,
        streams: bool,
    ) {
        let send = &pattern.peers[place].send;
        // SAFETY: the checks of `u` cover the pattern's reach, and the outbox has room for each component.
        unsafe {
            if !u.is_dense() || streams {
                return self.pack_strands::<T>(pattern, u, place, outbox, streams && !u.number().is_complex);
            }
            for component in 0..u.components() {
                let message = (outbox + component * send.count() * size_of::<T>()).values::<T>(send.count());
                send.pack(u.component::<HostAddress>(component).values(pattern.reach), message);
            }
        }
    }

    /// [`Packer::pack`] for any field. It stands apart so that a small dense round stays short.
    #[inline(never)]
    unsafe fn pack_strands<T: Value>(
        &self,
        pattern: &Pattern,
        u: &Field,
        place: usize,
        mut outbox: HostAddress,
        streams: bool,
    ) {
        for component in u.strands() {
            let (strand, pattern) = locate(&self.remapped, pattern, u, component);
            let send = &pattern.peers[place].send;
            // SAFETY: the checks of `u` cover the entries that the pattern names, and only those are touched.
            unsafe {
                let message = outbox.values::<T>(send.count());
                if strand.step_bytes != size_of::<T>() as isize {
                    Stepped::new(&strand, pattern.reach).pack(send, message);
                } else if streams {
                    send.stream(HostAddress(strand.start).values(pattern.reach), message);
                } else {
                    send.pack(HostAddress(strand.start).values(pattern.reach), message);
                }
            }
            outbox += send.count() * size_of::<T>();
        }
    }

    /// Folds all peers' messages into `u`. `inbox(place)` is where a peer's lies, unless it was copied straight into `u`.
    ///
    /// # Safety
    /// `u` must have been checked against the pattern as host memory of `T`, and each inbox must hold its whole message.
    #[inline]
    pub(crate) unsafe fn fold<T: Value>(
        &mut self,
        pattern: &Pattern,
        u: &Field,
        op: Op,
        inbox: impl Fn(usize) -> Option<HostAddress>,
    ) {
        // SAFETY: no type is wider than the items of `aside`, and any bits are a `T`.
        let aside = unsafe { HostAddress::of(self.aside.as_mut_ptr()).values::<T>(self.aside.len()) };
        if !u.is_dense() {
            // SAFETY: the two calls have the same conditions.
            return unsafe { self.fold_strands(pattern, u, op, aside, &inbox) };
        }
        for component in 0..u.components() {
            let message = |place: usize| -> &[T] {
                let count = pattern.peers[place].recv.count();
                // SAFETY: the message holds this component's values after those of the earlier ones.
                inbox(place).map_or(&[], |inbox| unsafe {
                    (inbox + component * count * size_of::<T>()).values(count)
                })
            };
            // SAFETY: the checks of `u` cover the pattern's reach.
            pattern.fold(
                unsafe { u.component::<HostAddress>(component).values::<T>(pattern.reach) },
                op,
                aside,
                message,
            );
        }
    }

    /// [`Packer::fold`] for any field.
    #[inline(never)]
    unsafe fn fold_strands<T: Value>(
        &mut self,
        pattern: &Pattern,
        u: &Field,
        op: Op,
        aside: &mut [T],
        inbox: &impl Fn(usize) -> Option<HostAddress>,
    ) {
        self.folded.fill(0);
        for component in u.strands() {
            let (strand, pattern) = locate(&self.remapped, pattern, u, component);
            let message = |place: usize| -> &[T] {
                let count = pattern.peers[place].recv.count();
                let before = self.folded.get(place).copied().unwrap_or(component * count);
                // SAFETY: the message holds this component's values after those of the earlier ones.
                inbox(place).map_or(&[], |inbox| unsafe { (inbox + before * size_of::<T>()).values(count) })
            };
            // SAFETY: the checks of `u` cover the entries that the pattern names, and only those are touched.
            unsafe {
                if strand.step_bytes == size_of::<T>() as isize {
                    pattern.fold(HostAddress(strand.start).values::<T>(pattern.reach), op, aside, message);
                } else {
                    pattern.fold(&mut Stepped::new(&strand, pattern.reach), op, aside, message);
                }
            }
            self.folded
                .iter_mut()
                .zip(&pattern.peers)
                .for_each(|(folded, peer)| *folded += peer.recv.count());
        }
    }
}
