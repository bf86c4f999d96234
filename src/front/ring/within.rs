//! Copies within one rank, which need no MPI.

use super::halo::Halos;
use crate::core::error::ensure;
use crate::core::limits::MAX_ENTRIES;
use crate::core::{Element, Memory, Result, Span};
use crate::engine::arrays::check_span;
use crate::sys::gpu::Stream;

/// Copies `count` elements within this rank, which needs no MPI. A device copy is queued on `stream`.
///
/// # Safety
/// Both arrays must hold `count` elements, and be left alone until the copy has run.
pub unsafe fn copy(
    element: Element,
    memory: Memory,
    to: Span,
    from: Span,
    count: usize,
    stream: Stream,
) -> Result<()> {
    ensure!(count <= MAX_ENTRIES, Limit, "count is {count}, past the limit of {MAX_ENTRIES}; split the copy");
    check_span(to, "the destination", element, memory, count)?;
    check_span(from, "the source", element, memory, count)?;
    // SAFETY: the arrays have been checked as far as can be, and the caller keeps them.
    unsafe { copy_bytes(memory, to, from, count * element.bytes(), stream) }
}

/// # Safety
/// Both arrays must hold `bytes` in `memory`.
#[inline]
unsafe fn copy_bytes(memory: Memory, to: Span, from: Span, bytes: usize, stream: Stream) -> Result<()> {
    // SAFETY: each kind of memory gets its own kind of copy, and an empty one touches no address.
    unsafe {
        match memory {
            Memory::Device => return stream.copy(to.data.addr(), from.data.addr(), bytes),
            Memory::Host if bytes > 0 => std::ptr::copy(from.data.cast::<u8>(), to.data.cast(), bytes),
            Memory::Host => {}
        }
    }
    Ok(())
}

impl Halos<'_> {
    /// The exchange of a rank that is its own neighbour on both sides.
    ///
    /// # Safety
    /// The arrays must have been checked, and be left alone until the copies have run.
    #[inline]
    pub(super) unsafe fn wrap(self, stream: Stream) -> Result<()> {
        let mut copies = self
            .fields
            .iter()
            .flat_map(|halo| [(halo.recv_start, halo.send_end), (halo.recv_end, halo.send_start)]);
        // SAFETY: each array holds `count` elements in this kind of memory.
        copies.try_for_each(|(to, from)| unsafe { copy_bytes(self.memory, to, from, self.bytes(), stream) })
    }
}
