//! The passes over a host array. `csrc/kernels/gather.cuh` does the same arithmetic in the same order.
//!
//! They run from the array's end to its start. The end is what the solver wrote last, and the start what it
//! will read next. And since groups are ordered by their first points, a group's other points are then
//! behind the pass and in the cache, which leaves one steady stream to fetch.

use std::ops::Range;

use super::walk::{COLLECT, LOCAL, SPREAD, Walk};
use crate::core::complex::Complex;
use crate::core::element::{with_op, with_value};
use crate::core::error::filled;
use crate::core::{Field, HostAddress, Number, Op, Result};
use crate::pattern::gather::direction::Direction;
use crate::pattern::gather::point::Point;
use crate::pattern::gather::table::{Batch, PointTable, Stage};
use crate::sys::team;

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
        let (partials, passes) = (self.partials(), &*self);
        let batches = if stage == Stage::Local { &passes.table.local } else { &passes.table.shared };
        let work = |range: Range<usize>| {
            let pass = Pass { passes, batches: &batches[range], u, partials, direction };
            // SAFETY: the table's points lie inside `u`, and each shared group has a partial result. No point or
            // partial result is in two batches, so threads never meet.
            with_value!(u.element(), T => unsafe {
                match stage {
                    _ if u.number().is_complex => pass.run_complex(stage, op),
                    Stage::Collect => with_op!(op, OP => pass.run::<T, COLLECT, { OP as i32 }>()),
                    Stage::Local => with_op!(op, OP => pass.run::<T, LOCAL, { OP as i32 }>()),
                    Stage::Spread => pass.run::<T, SPREAD, { Op::Copy as i32 }>(),
                }
            });
        };
        team::share(batches.len(), BATCHES_IN_A_PIECE, work, meanwhile)
    }
}

/// Some batches of one stage.
struct Pass<'a> {
    passes: &'a HostPasses,
    batches: &'a [Batch],
    u: &'a Field<'a>,
    partials: HostAddress,
    direction: Direction,
}

impl Pass<'_> {
    /// # Safety
    /// As for [`HostPasses::run`].
    #[inline(never)]
    unsafe fn run_complex(&self, stage: Stage, op: Op) {
        // SAFETY: these calls have the same conditions.
        unsafe {
            match (stage, self.u.number() == Number::C32) {
                (Stage::Collect, true) => self.run_plainly::<Complex<f32>, COLLECT>(op),
                (Stage::Local, true) => self.run_plainly::<Complex<f32>, LOCAL>(op),
                (Stage::Spread, true) => self.run_plainly::<Complex<f32>, SPREAD>(op),
                (Stage::Collect, false) => self.run_plainly::<Complex<f64>, COLLECT>(op),
                (Stage::Local, false) => self.run_plainly::<Complex<f64>, LOCAL>(op),
                (Stage::Spread, false) => self.run_plainly::<Complex<f64>, SPREAD>(op),
            }
        }
    }

    /// [`Pass::run`] with one loop for all shapes and operations.
    ///
    /// # Safety
    /// As for [`HostPasses::run`].
    unsafe fn run_plainly<T: Point, const STAGE: u8>(&self, op: Op) {
        let table = &self.passes.table;
        for batch in self.batches.iter().rev() {
            let size = batch.shape.size as usize;
            let points = &table.points[batch.first as usize..][..batch.count as usize * size];
            let (reads, writes) = batch.shape.reads_and_writes(self.direction);
            for component in 0..self.u.components() {
                let partials =
                    self.partials.pointer::<T>().wrapping_add(component * table.slots + batch.slot as usize);
                let strand = self.u.strand(component, self.passes.reach);
                let entry = |point: u32| HostAddress(strand.address(point as usize)).pointer::<T>();
                // SAFETY: the table's points are inside `u`, and a shared batch's slots among the partial results.
                unsafe { Walk::<T, _, STAGE> { points, entry, partials, op }.by_groups(size, reads, writes) };
            }
        }
    }

    /// Dense arrays get a function of their own, which leaves their loops enough registers.
    ///
    /// # Safety
    /// As for [`HostPasses::run`].
    #[inline(always)]
    unsafe fn run<T: Point, const STAGE: u8, const OP: i32>(&self) {
        // SAFETY: these calls have the same conditions.
        unsafe {
            if self.u.is_dense() {
                self.walk::<T, STAGE, OP, true>()
            } else {
                self.walk::<T, STAGE, OP, false>()
            }
        }
    }

    /// # Safety
    /// As for [`HostPasses::run`], and `DENSE` must say whether the field is.
    #[inline(never)]
    unsafe fn walk<T: Point, const STAGE: u8, const OP: i32, const DENSE: bool>(&self) {
        let (op, table) = (const { Op::ALL[OP as usize - 1] }, &self.passes.table);
        for batch in self.batches.iter().rev() {
            let size = batch.shape.size as usize;
            let points = &table.points[batch.first as usize..][..batch.count as usize * size];
            let (reads, writes) = batch.shape.reads_and_writes(self.direction);
            // A batch is short, so its table, and any adjacent components, stay in the cache from one turn to the next.
            for component in 0..self.u.components() {
                let partials =
                    self.partials.pointer::<T>().wrapping_add(component * table.slots + batch.slot as usize);
                // SAFETY: the table's points are inside `u`, and a shared batch's slots among the partial results.
                unsafe {
                    // The shapes that meshes are made of get loops whose lengths the compiler knows.
                    if DENSE {
                        let start = self.u.component::<HostAddress>(component).pointer::<T>();
                        let entry = |point: u32| start.wrapping_add(point as usize);
                        let walk = Walk::<T, _, STAGE> { points, entry, partials, op };
                        match (size, reads, writes) {
                            (1, 1, 1) => walk.by_eights::<1>(1, 1),
                            (2, 2, 2) => walk.by_eights::<2>(2, 2),
                            (2, 1, 2) => walk.by_eights::<2>(1, 2),
                            (2, 2, 1) => walk.by_eights::<2>(2, 1),
                            (3, 3, 3) => walk.by_groups(3, 3, 3),
                            (4, 4, 4) => walk.by_eights::<4>(4, 4),
                            (8, 8, 8) => walk.by_eights::<8>(8, 8),
                            _ => walk.by_groups(size, reads, writes),
                        }
                    } else {
                        let strand = self.u.strand(component, self.passes.reach);
                        let entry = |point: u32| HostAddress(strand.address(point as usize)).pointer::<T>();
                        let walk = Walk::<T, _, STAGE> { points, entry, partials, op };
                        match (size, reads, writes, strand.gaps) {
                            (2, 2, 2, None) => walk.by_eights::<2>(2, 2),
                            _ => walk.by_groups(size, reads, writes),
                        }
                    }
                }
            }
        }
    }
}
