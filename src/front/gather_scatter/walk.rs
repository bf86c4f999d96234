//! The inner loops of the passes over a host array.

use crate::core::Op;
use crate::pattern::gather::point::Point;
use crate::pattern::gather::table::Stage;

pub(super) const COLLECT: u8 = Stage::Collect as u8;
pub(super) const LOCAL: u8 = Stage::Local as u8;
pub(super) const SPREAD: u8 = Stage::Spread as u8;

/// How far ahead of a pass the array and the table are fetched.
const ARRAY_AHEAD_BYTES: usize = 16 << 10;
const TABLE_AHEAD_BYTES: usize = 2 << 10;

/// One component of one batch.
pub(super) struct Walk<'a, T, E, const STAGE: u8> {
    pub(super) points: &'a [u32],
    /// Gives the address of a point's value.
    pub(super) entry: E,
    /// The first group's partial result.
    pub(super) partials: *mut T,
    pub(super) op: Op,
}

impl<T: Point, E: Fn(u32) -> *mut T + Copy, const STAGE: u8> Walk<'_, T, E, STAGE> {
    /// # Safety
    /// Each point's entry must be in the array, and but for a local stage there must be a partial result for each group.
    #[inline(always)]
    pub(super) unsafe fn by_groups(&self, size: usize, reads: usize, writes: usize) {
        for (number, group) in self.points.chunks_exact(size).enumerate().rev() {
            // SAFETY: the table's points lie inside `u`, and each shared group has a partial result.
            unsafe { self.finish(number, &group[..writes], self.result(number, &group[..reads])) };
        }
    }

    /// [`Walk::by_groups`] for groups of `SIZE` points, eight points at a time. Their positions are all read
    /// before any value is written, so that no load waits for a store.
    ///
    /// # Safety
    /// As for [`Walk::by_groups`].
    #[inline(always)]
    pub(super) unsafe fn by_eights<const SIZE: usize>(&self, reads: usize, writes: usize) {
        let (eights, rest) = self.points.as_chunks::<8>();
        let partials = self.partials.wrapping_add(eights.len() * (8 / SIZE));
        // SAFETY: the last groups' points and partial results are among the batch's.
        unsafe { Self { points: rest, partials, ..*self }.by_groups(SIZE, reads, writes) };
        for (index, eight) in eights.iter().enumerate().rev() {
            prefetch(eight.as_ptr().addr().wrapping_sub(TABLE_AHEAD_BYTES));
            let eight = *eight;
            for (place, group) in eight.as_chunks::<SIZE>().0.iter().enumerate().rev() {
                if STAGE == LOCAL && SIZE == 2 {
                    prefetch((self.entry)(group[0]).addr().wrapping_sub(ARRAY_AHEAD_BYTES));
                }
                let number = index * (8 / SIZE) + place;
                // SAFETY: the table's points lie inside `u`, and each shared group has a partial result.
                unsafe { self.finish(number, &group[..writes], self.result(number, &group[..reads])) };
            }
        }
    }

    /// # Safety
    /// As for [`Walk::by_groups`].
    #[inline(always)]
    unsafe fn result(&self, number: usize, sources: &[u32]) -> T {
        let op = self.op;
        // SAFETY: the table's points lie inside `u`, and each shared group has a partial result.
        unsafe {
            let value = |point: &u32| *(self.entry)(*point);
            match sources {
                _ if STAGE == SPREAD => *self.partials.add(number),
                [] if STAGE == LOCAL => T::unowned(op),
                [] => T::identity(op),
                // A lone NaN must become the one that a fold gives on the other ranks.
                [only] => T::identity(op).fold_loosely(value(only), op).settle(op),
                [first, others @ ..] => others
                    .iter()
                    .fold(value(first), |result, point| result.fold_loosely(value(point), op))
                    .settle(op),
            }
        }
    }

    /// # Safety
    /// As for [`Walk::by_groups`].
    #[inline(always)]
    unsafe fn finish(&self, number: usize, targets: &[u32], result: T) {
        // SAFETY: the table's points lie inside `u`, and each shared group has a partial result.
        unsafe {
            if STAGE == COLLECT {
                *self.partials.add(number) = result;
            } else {
                targets.iter().for_each(|point| *(self.entry)(*point) = result);
            }
        }
    }
}

/// Prefetches the line at `address`, which need not be valid, into the second-level cache.
#[inline(always)]
#[allow(unused_variables)]
fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address as _);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
