//! The host's pack and fold loops for entries that are a fixed step apart.

use std::marker::PhantomData;

use super::peers::Target;
use super::selection::Selection;
use crate::core::element::with_op;
use crate::core::strand::Strand;
use crate::core::{Op, Value};

/// A slice whose entries are any number of bytes apart, upwards or downwards.
pub(super) struct Stepped<'a, T> {
    start: *mut T,
    step_bytes: isize,
    count: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T: Value> Stepped<'_, T> {
    /// The first `count` places of the strand's lattice.
    ///
    /// # Safety
    /// Each place that is used must be host memory that holds a `T`, which nothing else uses while this value lives.
    pub(super) unsafe fn new(strand: &Strand, count: usize) -> Self {
        Self { start: strand.start as *mut T, step_bytes: strand.step_bytes, count, borrow: PhantomData }
    }

    /// Calls `visit(entry, slot)` for the selected entries in order, where `slot` is the place in the message.
    #[inline(always)]
    fn walk(&self, selection: &Selection, mut visit: impl FnMut(*mut T, usize)) {
        assert!(selection.reach() <= self.count);
        let (start, step_bytes, mut slot) = (self.start, self.step_bytes, 0);
        selection.for_each(|position| {
            visit(start.wrapping_byte_offset(position as isize * step_bytes), slot);
            slot += 1;
        });
    }

    /// Copies the selected entries into `message`.
    pub(super) fn pack(&self, selection: &Selection, message: &mut [T]) {
        assert!(selection.count() == message.len());
        let message = message.as_mut_ptr();
        // SAFETY: `walk` gives entries that `new` was promised, and a slot for each value of the message.
        self.walk(selection, |entry, slot| unsafe { *message.add(slot) = *entry });
    }
}

impl<T: Value> Target<T> for Stepped<'_, T> {
    fn entry(&mut self, position: u32) -> &mut T {
        assert!((position as usize) < self.count);
        // SAFETY: the entry is one that `new` was promised, and `self` stays borrowed.
        unsafe { &mut *self.start.wrapping_byte_offset(position as isize * self.step_bytes) }
    }

    fn fold(&mut self, selection: &Selection, message: &[T], op: Op) {
        if message.is_empty() {
            return;
        }
        assert!(selection.count() == message.len());
        let message = message.as_ptr();
        // SAFETY: `walk` gives entries that `new` was promised, and a slot for each value of the message.
        with_op!(op, OP => self.walk(selection, |entry, slot| unsafe { *entry = (*entry).fold_singly(*message.add(slot), OP) }));
    }
}
