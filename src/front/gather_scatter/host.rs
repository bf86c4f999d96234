//! The passes over a host array. `csrc/kernels/gather.cuh` does the same arithmetic in the same order.
//!
//! They run from the array's end to its start. The end is what the solver wrote last, and the start what it
//! will read next. And since groups are ordered by their first points, a group's other points are then
//! behind the pass and in the cache, which leaves one steady stream to fetch.

use std::ops::Range;

use crate::core::element::{with_op, with_value};
use crate::core::error::filled;
use crate::core::{Field, HostAddress, Op, Result};
use crate::pattern::gather::direction::Direction;
use crate::pattern::gather::point::Point;
use crate::pattern::gather::table::{Batch, PointTable, Stage};
use crate::sys::team;

const COLLECT: u8 = Stage::Collect as u8;
const LOCAL: u8 = Stage::Local as u8;
const SPREAD: u8 = Stage::Spread as u8;

/// How far ahead of a pass the array and the table are fetched.
const ARRAY_AHEAD_BYTES: usize = 16 << 10;
const TABLE_AHEAD_BYTES: usize = 2 << 10;

/// This many batches take a few microseconds.
const BATCHES_IN_A_PIECE: usize = 32;

pub(super) struct HostPasses {
    table: PointTable,
    /// One past the highest point.
    reach: usize,
    /// Room for each component's partial results, of any element type.
    partials: Vec<u64>,
}

impl HostPasses {
    pub(super) fn new(table: PointTable, partial_bytes: usize) -> Result<Self> {
        let reach = table.points.iter().max().map_or(0, |last| *last as usize + 1);
        Ok(Self { table, reach, partials: filled(partial_bytes.div_ceil(8), 0)? })
    }

    pub(super) fn table(&self) -> &PointTable {
        &self.table
    }

    pub(super) fn partials(&mut self) -> HostAddress {
        HostAddress::of(self.partials.as_mut_ptr())
    }

    /// Does `stage` to `u`, and calls `meanwhile` every few microseconds of a long pass.
    ///
    /// # Safety
    /// Each component of `u` must hold an element for each id, and there must be room for as many
    /// components' partial results.
    pub(super) unsafe fn run(
        &mut self,
        stage: Stage,
        u: &Field,
        op: Op,
        direction: Direction,
        meanwhile: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let (partials, table, is_dense) = (self.partials(), &self.table, u.is_dense());
        let batches = if stage == Stage::Local { &table.local } else { &table.shared };
        let work = |range: Range<usize>| {
            let pass = Pass { table, batches: &batches[range], u, partials, direction };
            // SAFETY: the table's points lie inside `u`, and each shared group has a partial result. No point or
            // partial result is in two batches, so threads never meet.
            with_value!(u.element(), T => unsafe {
                match stage {
                    _ if !is_dense => pass.run_spaced::<T>(stage, op, self.reach),
                    Stage::Collect => with_op!(op, OP => pass.run::<T, COLLECT, { OP as i32 }>()),
                    Stage::Local => with_op!(op, OP => pass.run::<T, LOCAL, { OP as i32 }>()),
                    Stage::Spread => pass.run::<T, SPREAD, { Op::Copy as i32 }>(),
                }
            });
        };
        team::share(batches.len(), BATCHES_IN_A_PIECE, work, meanwhile)
    }
}

struct Pass<'a> {
    table: &'a PointTable,
    batches: &'a [Batch],
    u: &'a Field<'a>,
    partials: HostAddress,
    direction: Direction,
}

impl Pass<'_> {
    /// [`Pass::run`] for components whose entries do not lie side by side.
    ///
    /// # Safety
    /// As for [`HostPasses::run`].
    #[inline(never)]
    unsafe fn run_spaced<T: Point>(&self, stage: Stage, op: Op, reach: usize) {
        for component in 0..self.u.components() {
            let strand = self.u.strand(component, reach);
            let entry = |point: &u32| HostAddress(strand.address(*point as usize)).pointer::<T>();
            for batch in self.batches {
                let size = batch.shape.size as usize;
                let points = &self.table.points[batch.first as usize..][..batch.count as usize * size];
                let (reads, writes) = batch.shape.reads_and_writes(self.direction);
                for (group, slot) in
                    points.chunks_exact(size).zip(component * self.table.slots + batch.slot as usize..)
                {
                    let partial = self.partials.pointer::<T>().wrapping_add(slot);
                    // SAFETY: the table's points lie inside `u`, and each shared group has a partial result.
                    unsafe {
                        let values = group[..reads].iter().map(|point| *entry(point));
                        let result = match stage {
                            Stage::Spread => *partial,
                            Stage::Local if reads == 0 => T::unowned(op),
                            _ => values.fold(T::identity(op), |result, value| result.fold(value, op)),
                        };
                        if stage == Stage::Collect {
                            *partial = result;
                        } else {
                            group[..writes].iter().for_each(|point| *entry(point) = result);
                        }
                    }
                }
            }
        }
    }

    /// # Safety
    /// As for [`HostPasses::run`].
    #[inline(never)]
    unsafe fn run<T: Point, const STAGE: u8, const OP: i32>(&self) {
        let op = const { Op::ALL[OP as usize - 1] };
        for batch in self.batches.iter().rev() {
            let size = batch.shape.size as usize;
            let points = &self.table.points[batch.first as usize..][..batch.count as usize * size];
            let (reads, writes) = batch.shape.reads_and_writes(self.direction);
            for component in 0..self.u.components() {
                let slot = component * self.table.slots + batch.slot as usize;
                let (u, partials) = (
                    self.u.component::<HostAddress>(component).pointer::<T>(),
                    self.partials.pointer::<T>().wrapping_add(slot),
                );
                let work = Work::<T, STAGE> { points, u, partials, op };
                // SAFETY: the table's points are inside `u`, and a shared batch's slots among the partial results.
                unsafe {
                    // The shapes that meshes are made of get loops whose lengths the compiler knows.
                    match (size, reads, writes) {
                        (1, 1, 1) => work.walk_by_eights::<1>(1, 1),
                        (2, 2, 2) => work.walk_by_eights::<2>(2, 2),
                        (2, 1, 2) => work.walk_by_eights::<2>(1, 2),
                        (2, 2, 1) => work.walk_by_eights::<2>(2, 1),
                        (3, 3, 3) => work.walk(3, 3, 3),
                        (4, 4, 4) => work.walk_by_eights::<4>(4, 4),
                        (8, 8, 8) => work.walk_by_eights::<8>(8, 8),
                        _ => work.walk(size, reads, writes),
                    }
                }
            }
        }
    }
}

/// One component of one batch.
struct Work<'a, T, const STAGE: u8> {
    points: &'a [u32],
    u: *mut T,
    partials: *mut T,
    op: Op,
}

impl<T: Point, const STAGE: u8> Work<'_, T, STAGE> {
    /// # Safety
    /// The points must be inside `u`, and but for a local stage there must be a partial result for each group.
    #[inline(always)]
    unsafe fn walk(&self, size: usize, reads: usize, writes: usize) {
        for (number, group) in self.points.chunks_exact(size).enumerate().rev() {
            // SAFETY: the table's points lie inside `u`, and each shared group has a partial result.
            unsafe { self.finish(number, &group[..writes], self.result(number, &group[..reads])) };
        }
    }

    /// [`Work::walk`] for groups of `SIZE` points, eight points at a time. Their positions are all read
    /// before any value is written, so that no load waits for a store.
    ///
    /// # Safety
    /// As for [`Work::walk`].
    #[inline(always)]
    unsafe fn walk_by_eights<const SIZE: usize>(&self, reads: usize, writes: usize) {
        let (eights, rest) = self.points.as_chunks::<8>();
        let partials = self.partials.wrapping_add(eights.len() * (8 / SIZE));
        // SAFETY: the last groups' points and partial results are among the batch's.
        unsafe { Self { points: rest, partials, ..*self }.walk(SIZE, reads, writes) };
        for (index, eight) in eights.iter().enumerate().rev() {
            prefetch(eight.as_ptr().addr().wrapping_sub(TABLE_AHEAD_BYTES));
            let eight = *eight;
            for (place, group) in eight.as_chunks::<SIZE>().0.iter().enumerate().rev() {
                if STAGE == LOCAL && SIZE == 2 {
                    prefetch(self.u.wrapping_add(group[0] as usize).addr().wrapping_sub(ARRAY_AHEAD_BYTES));
                }
                let number = index * (8 / SIZE) + place;
                // SAFETY: the table's points lie inside `u`, and each shared group has a partial result.
                unsafe { self.finish(number, &group[..writes], self.result(number, &group[..reads])) };
            }
        }
    }

    /// # Safety
    /// As for [`Work::walk`].
    #[inline(always)]
    unsafe fn result(&self, number: usize, sources: &[u32]) -> T {
        let op = self.op;
        // SAFETY: the table's points lie inside `u`, and each shared group has a partial result.
        unsafe {
            let value = |point: &u32| *self.u.add(*point as usize);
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
    /// As for [`Work::walk`].
    #[inline(always)]
    unsafe fn finish(&self, number: usize, targets: &[u32], result: T) {
        // SAFETY: the table's points lie inside `u`, and each shared group has a partial result.
        unsafe {
            if STAGE == COLLECT {
                *self.partials.add(number) = result;
            } else {
                targets.iter().for_each(|point| *self.u.add(*point as usize) = result);
            }
        }
    }
}

/// Asks for the line at any `address` in the second-level cache.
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
