//! The host's pack and fold loops.

use super::selection::{Piece, STRIP, Selection};
use crate::core::element::with_op;
use crate::core::{HostAddress, Op, Value};
use crate::sys::os::cache;

/// How far ahead a message's lines are prefetched. They come from another core, and the loads of an
/// index list leave the processor too little room to look ahead by itself.
const AHEAD_BYTES: usize = 2048;

/// Prefetches the start of `message`, and returns a function that prefetches the line ahead of a slot.
#[inline(always)]
fn look_ahead<T, const FOR_WRITING: bool>(message: &[T]) -> impl Fn(usize) + use<T, FOR_WRITING> {
    let (start, bytes) = (message.as_ptr() as usize, size_of_val(message));
    cache::prefetch_range::<FOR_WRITING>(start, bytes.min(AHEAD_BYTES));
    move |slot| {
        let offset = slot * size_of::<T>() + AHEAD_BYTES;
        if offset < bytes {
            cache::prefetch::<FOR_WRITING>(start + offset);
        }
    }
}

impl Selection {
    /// Copies the selected entries of `u` into `message`.
    pub(crate) fn pack<T: Value>(&self, u: &[T], message: &mut [T]) {
        assert!(self.reach() <= u.len() && self.count() == message.len());
        if let Some(chunks) = self.chunks_for_team() {
            let message = HostAddress::of(message.as_mut_ptr());
            // SAFETY: each chunk has its own part of the message.
            return chunks.share(|chunk, slot| chunk.pack(u, unsafe { part(message, slot, chunk) }));
        }
        let (ahead, u, message) = (look_ahead::<T, true>(message), u.as_ptr(), message.as_mut_ptr());
        // SAFETY: by the assertion, `walk` stays inside both slices, which do not overlap.
        self.walk(ahead, |position, slot, count| unsafe {
            u.add(position).copy_to_nonoverlapping(message.add(slot), count)
        });
    }

    /// As [`Selection::pack`], with non-temporal stores, which bypass the caches.
    ///
    /// # Safety
    /// [`cache::finish_streaming`] must come before any use of `message`.
    pub(crate) unsafe fn stream<T: Value>(&self, u: &[T], message: &mut [T]) {
        assert!(self.reach() <= u.len() && self.count() == message.len());
        if let Some(chunks) = self.chunks_for_team() {
            let message = HostAddress::of(message.as_mut_ptr());
            return chunks.share(|chunk, slot| {
                // SAFETY: each chunk has its own part of the message, and each thread finishes its own stores.
                unsafe { chunk.stream(u, part(message, slot, chunk)) };
                cache::finish_streaming();
            });
        }
        let (u, message) = (u.as_ptr(), message.as_mut_ptr());
        // SAFETY: as in `pack`, and the caller finishes the stores.
        self.walk(
            |_| (),
            |position, slot, count| unsafe { cache::stream(u.add(position), message.add(slot), count) },
        );
    }

    /// Folds `message` into the selected entries of `u`, in order.
    pub(crate) fn fold<T: Value>(&self, u: &mut [T], message: &[T], op: Op) {
        if message.is_empty() {
            return;
        }
        assert!(self.reach() <= u.len() && self.count() == message.len());
        let u = HostAddress::of(u.as_mut_ptr());
        // SAFETY: by the assertion the entries are inside `u`, and without repeats each belongs to one chunk.
        unsafe {
            match self.chunks_for_team().filter(|chunks| !chunks.has_repeats) {
                Some(chunks) => {
                    chunks.share(|chunk, slot| chunk.fold_at(u, &message[slot..][..chunk.count()], op))
                }
                None => self.fold_at(u, message, op),
            }
        }
    }

    /// # Safety
    /// `message` must have a value for each entry, and nothing else may use the selected entries of the array at `u`.
    unsafe fn fold_at<T: Value>(&self, u: HostAddress, message: &[T], op: Op) {
        let (ahead, u, message) = (look_ahead::<T, false>(message), u.pointer::<T>(), message.as_ptr());
        // SAFETY: `walk` visits only the selected entries and their places in the message.
        with_op!(op, OP => self.walk(ahead, |position, slot, count| unsafe { fold_run(u.add(position), message.add(slot), count, OP) }));
    }

    /// Calls `visit(position, slot, count)` for each run of entries that are side by side, where
    /// `slot` is the run's place in the message. Short runs have a `count` that the compiler knows.
    /// `ahead(slot)` is called about once for each cache line, except within long runs.
    #[inline(always)]
    fn walk(&self, ahead: impl Fn(usize), visit: impl Fn(usize, usize, usize)) {
        let mut slot = 0;
        let mut next = |position: usize, count: usize, look: bool| {
            if look {
                ahead(slot);
            }
            visit(position, slot, count);
            slot += count;
        };
        for piece in &self.pieces {
            match piece {
                Piece::List(indices) => {
                    let (lines, rest) = indices.as_chunks::<8>();
                    for line in lines {
                        for (place, index) in line.iter().enumerate() {
                            next(*index as usize, 1, place == 0);
                        }
                    }
                    rest.iter().for_each(|index| next(*index as usize, 1, false));
                }
                Piece::Strips(starts) => starts.iter().for_each(|start| next(*start as usize, STRIP, true)),
                Piece::Block(block) => match (block.extent[0], block.stride[0]) {
                    (2, 1) => block.for_each_row(|row| next(row, 2, true)),
                    (3, 1) => block.for_each_row(|row| next(row, 3, true)),
                    (4, 1) => block.for_each_row(|row| next(row, 4, true)),
                    (count, 1) => block.for_each_row(|row| next(row, count, false)),
                    (count, stride) => block
                        .for_each_row(|row| (0..count).for_each(|x| next(row + x * stride, 1, x % 8 == 0))),
                },
            }
        }
    }
}

/// The values of `chunk`, which start at `slot` of the message.
///
/// # Safety
/// The message must hold them, and nothing else may use them.
unsafe fn part<'a, T>(message: HostAddress, slot: usize, chunk: &Selection) -> &'a mut [T] {
    // SAFETY: `values` asks the same of them.
    unsafe { (message + slot * size_of::<T>()).values(chunk.count()) }
}

/// # Safety
/// Both must hold `count` values, and not overlap.
#[inline(always)]
unsafe fn fold_run<T: Value>(entries: *mut T, values: *const T, count: usize, op: Op) {
    // SAFETY: both pointers hold `count` values and do not overlap, so the mutable slice has no alias.
    let (entries, values) = unsafe {
        (std::slice::from_raw_parts_mut(entries, count), std::slice::from_raw_parts(values, count))
    };
    if op == Op::Copy {
        entries.copy_from_slice(values);
    } else if let ([entry], [value]) = (&mut *entries, values) {
        *entry = entry.fold_singly(*value, op);
    } else {
        entries.iter_mut().zip(values).for_each(|(entry, value)| *entry = entry.fold(*value, op));
    }
}
