//! Sections with gaps in rings and copies, which move contiguous runs.
//!
//! The `count` elements that travel are packed into a buffer, or unpacked from one. No other element is touched.

use std::fmt::Display;

use super::halo::Halo;
use super::within::copy;
use crate::core::array::{Array, Span};
use crate::core::element::with_value;
use crate::core::error::ensure;
use crate::core::limits::{MAX_ENTRIES, MAX_RING_FIELDS};
use crate::core::{Element, HostAddress, Memory, Result, Status};
use crate::engine::arrays::check_span;
use crate::sys::gpu::Stream;

/// The names of a field's arrays, in the order of [`Halo`]. Even places belong to the side of the previous rank.
pub(crate) const HALO_ARRAYS: [&str; 4] = ["recv_start", "recv_end", "send_start", "send_end"];

/// The first `count` elements of each array of one call.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub(crate) element: Element,
    pub(crate) memory: Memory,
    pub(crate) count: usize,
}

impl Run {
    fn check_section(&self, name: impl Display, array: &Array) -> Result<()> {
        let Self { element, memory, count } = *self;
        ensure!(
            memory == Memory::Host,
            InvalidArgument,
            "{name} is an array section with gaps, which rings and copies do not take on the GPU; pass a contiguous \
             array, or use a plan"
        );
        ensure!(
            count <= MAX_ENTRIES,
            Limit,
            "count is {count}, past the limit of {MAX_ENTRIES}; split the call"
        );
        check_span(array.span(), name, element, memory, count).map(drop)
    }

    /// The words of a buffer that one array's elements take.
    fn words(&self) -> usize {
        (self.count * self.element.bytes()).div_ceil(size_of::<u64>())
    }

    /// # Safety
    /// The array must have passed [`Run::check_section`], and `buffer` must have room for the run.
    unsafe fn pack(&self, array: &Array, buffer: Span) {
        // SAFETY: both hold `count` elements in host memory, and the buffer is this call's own.
        with_value!(self.element, T => unsafe { array.read(buffer.address::<HostAddress>().values::<T>(self.count)) });
    }

    /// # Safety
    /// As for [`Run::pack`].
    unsafe fn unpack(&self, buffer: Span, array: &Array) {
        // SAFETY: both hold `count` elements in host memory, and the buffer is this call's own.
        with_value!(self.element, T => unsafe { array.write(buffer.address::<HostAddress>().values::<T>(self.count)) });
    }

    /// [`copy`] for arrays that may have gaps.
    ///
    /// # Safety
    /// As for that function.
    pub(crate) unsafe fn copy(&self, to: &Array, from: &Array, stream: Stream) -> Result<()> {
        let Self { element, memory, count } = *self;
        if to.is_dense(element, count) && from.is_dense(element, count) {
            // SAFETY: the elements that are copied are side by side, as the spans say.
            return unsafe { copy(element, memory, to.span(), from.span(), count, stream) };
        }
        let mut named = [("the destination", to), ("the source", from)];
        named.sort_by_key(|(_, array)| array.is_dense(element, count));
        named.iter().try_for_each(|(name, array)| self.check_section(name, array))?;
        // The two may overlap, so all is read before anything is written.
        let mut buffer = Buffers::default();
        let buffer = Span { data: buffer.reserve(self.words())?.cast(), size: None };
        // SAFETY: both arrays were checked, and the buffer was reserved for the run.
        unsafe {
            self.pack(from, buffer);
            self.unpack(buffer, to);
        }
        Ok(())
    }
}

/// A ring's buffers for sections, which it keeps so that later calls allocate nothing.
#[derive(Default)]
pub(crate) struct Buffers {
    words: Vec<u64>,
    /// Whether the ring has failed, after which it reads no more.
    has_failed: bool,
}

impl Buffers {
    fn reserve(&mut self, words: usize) -> Result<*mut u64> {
        if let Some(more) = words.checked_sub(self.words.len()) {
            self.words.try_reserve_exact(more)?;
            self.words.resize(words, 0);
        }
        Ok(self.words.as_mut_ptr())
    }

    /// Calls `exchange` with contiguous halos that stand for `fields`. `sides` says whether there is a previous and a
    /// next rank; the arrays of a side without one are left alone.
    ///
    /// # Safety
    /// As for [`Ring::exchange`](super::Ring::exchange), and there may be at most [`MAX_RING_FIELDS`] fields.
    pub(crate) unsafe fn around(
        &mut self,
        run: Run,
        fields: &[[Array; 4]],
        sides: [bool; 2],
        exchange: impl FnOnce(&[Halo]) -> Result<()>,
    ) -> Result<()> {
        let mut spans = [[Span { data: std::ptr::null_mut(), size: None }; 4]; MAX_RING_FIELDS];
        let arrays = fields.as_flattened();
        let has_gaps = |place: &usize| sides[place % 2] && !arrays[*place].is_dense(run.element, run.count);
        let sections = (0..arrays.len()).filter(has_gaps);
        let is_received = |place: &usize| place % 4 < 2;
        spans.as_flattened_mut().iter_mut().zip(arrays).for_each(|(span, array)| *span = array.span());
        for place in sections.clone() {
            let name = |place: usize| format!("{} of field {}", HALO_ARRAYS[place % 4], place / 4 + 1);
            run.check_section(
                format_args!("{} of field {}", HALO_ARRAYS[place % 4], place / 4 + 1),
                &arrays[place],
            )?;
            let is_twin = |other: &usize| {
                *other != place && sides[other % 2] && arrays[*other].start == arrays[place].start
            };
            let twin = (0..arrays.len()).filter(is_received).find(is_twin).filter(|_| is_received(&place));
            ensure!(
                twin.is_none(),
                InvalidArgument,
                "{} and {} are the same array; give each its own",
                name(place),
                twin.map(name).unwrap_or_default()
            );
        }
        let count = sections.clone().count();
        let buffers = if count > 0 { self.reserve(count * run.words())? } else { std::ptr::null_mut() };
        for (index, place) in sections.clone().enumerate() {
            let buffer = Span { data: buffers.wrapping_add(index * run.words()).cast(), size: None };
            spans.as_flattened_mut()[place] = buffer;
            if !is_received(&place) {
                // SAFETY: the array was checked, and the buffer was reserved for the run.
                unsafe { run.pack(&arrays[place], buffer) };
            }
        }
        let halos = spans.map(|[recv_start, recv_end, send_start, send_end]| Halo {
            recv_start,
            recv_end,
            send_start,
            send_end,
        });
        exchange(&halos[..fields.len()]).inspect_err(|error| {
            // After a failure, MPI may read what was to be sent for as long as a neighbour is still in its call.
            if !self.has_failed && !matches!(error.status(), Status::InvalidArgument | Status::Limit) {
                self.has_failed = true;
                std::mem::take(&mut self.words).leak();
            }
        })?;
        for place in sections.filter(is_received) {
            // SAFETY: the array was checked, and the exchange has filled its buffer.
            unsafe { run.unpack(spans.as_flattened()[place], &arrays[place]) };
        }
        Ok(())
    }
}
