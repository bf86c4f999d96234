//! The passes over a device array: the table on the GPU, and the launches that walk it.

use crate::core::element::with_value;
use crate::core::error::with_capacity;
use crate::core::{DeviceAddress, Element, Field, Op, Result, Value};
use crate::engine::addresses::{Addresses, Arrays};
use crate::pattern::gather::direction::Direction;
use crate::pattern::gather::patches::PATCHES_AT_ONCE;
use crate::pattern::gather::point::Point;
use crate::pattern::gather::table::{Batch, PointTable, Stage};
use crate::sys::gpu::{Buffer, DeviceContext, Image, Kernel, Stream};

static IMAGE: Image = Image {
    ptx: include_str!("../../../csrc/ptx/gather.ptx"),
    kernels: &[
        c"gather_f32",
        c"gather_f64",
        c"gather_i32",
        c"gather_i64",
        c"gather_round_f32",
        c"gather_round_f64",
        c"gather_round_i32",
        c"gather_round_i64",
    ],
};

/// This is `Patches` in `patches.cuh`.
#[repr(C)]
pub(super) struct PatchArguments {
    points: DeviceAddress,
    codes: DeviceAddress,
    pub(super) count: u32,
    pub(super) blocks: u32,
}

/// This is `Pass` in `gather.cuh`.
#[repr(C)]
pub(super) struct PassArguments {
    batches: DeviceAddress,
    points: DeviceAddress,
    partials: DeviceAddress,
    failed: DeviceAddress,
    slots: usize,
    identity: u64,
    unowned: u64,
    pub(super) batch_count: u32,
    shared_count: u32,
    stage: u32,
    op: u32,
    transposed: u32,
    padding: u32,
    pub(super) patches: PatchArguments,
    u: Arrays,
}

pub(super) struct DevicePasses {
    kernels: &'static [Kernel],
    /// The shared batches, then the local ones.
    batches: Buffer,
    pub(super) shared_count: u32,
    local_count: u32,
    points: Buffer,
    /// Their points, and their codes.
    patches: [Buffer; 2],
    patch_count: u32,
    partials: Buffer,
    slots: usize,
    addresses: Addresses,
    pub(super) shared_table: PointTable,
}

impl DevicePasses {
    pub(super) fn new(
        gpu: &'static DeviceContext,
        table: &PointTable,
        partial_bytes: usize,
        max_components: usize,
    ) -> Result<Self> {
        // The array's end goes first, since the solver wrote it last and it may still be in the cache.
        let mut batches: Vec<Batch> = with_capacity(table.shared.len() + table.local.len())?;
        batches.extend(table.shared.iter().chain(table.local.iter().rev()));
        Ok(Self {
            kernels: gpu.load(&IMAGE)?,
            batches: Buffer::with(gpu, &batches)?,
            shared_count: table.shared.len() as u32,
            local_count: table.local.len() as u32,
            points: Buffer::with(gpu, &table.points)?,
            patches: [Buffer::with(gpu, &table.patches.points)?, Buffer::with(gpu, &table.patches.codes)?],
            patch_count: table.patches.count(),
            partials: Buffer::new(gpu, partial_bytes)?,
            slots: table.slots,
            addresses: Addresses::new(gpu, max_components, false)?,
            shared_table: table.shared_part()?,
        })
    }

    pub(super) fn partials(&self) -> DeviceAddress {
        self.partials.start()
    }

    /// The blocks that a pass over the local groups has for each component.
    #[inline]
    pub(super) fn local_items(&self) -> u32 {
        self.local_count + self.patch_count / PATCHES_AT_ONCE
    }

    /// The kernel that does a whole round on `u`.
    #[inline]
    pub(super) fn round_kernel(&self, u: &Field) -> Kernel {
        self.kernels[Element::ALL.len() + u.element() as usize - 1]
    }

    /// The arguments that do `stage` to `u`, and with `and_local` fold the local groups too.
    #[inline]
    pub(super) fn arguments(
        &self,
        stage: Stage,
        and_local: bool,
        u: &Field,
        op: Op,
        direction: Direction,
        stream: Stream,
    ) -> Result<PassArguments> {
        let shared_count = if stage == Stage::Local { 0 } else { self.shared_count };
        let (local_count, patch_count) =
            if and_local || stage == Stage::Local { (self.local_count, self.patch_count) } else { (0, 0) };
        let [points, codes] = self.patches.each_ref().map(Buffer::start);
        Ok(PassArguments {
            batches: self.batches.start() + (self.shared_count - shared_count) as usize * size_of::<Batch>(),
            points: self.points.start(),
            partials: self.partials(),
            failed: DeviceAddress::default(),
            slots: self.slots,
            identity: with_value!(u.element(), T => T::identity(op).bits()),
            unowned: with_value!(u.element(), T => T::unowned(op).bits()),
            batch_count: shared_count + local_count,
            shared_count,
            stage: stage as u32,
            op: op as u32,
            transposed: direction as u32,
            padding: 0,
            patches: PatchArguments { points, codes, count: patch_count, blocks: 0 },
            u: self.addresses.of(u, stream)?,
        })
    }

    /// Queues a pass over `u` on `stream`. It writes nothing once the word `failed`, if there is one, is set.
    ///
    /// # Safety
    /// As for [`HostPasses::run`](super::host::HostPasses::run), and the GPU must be current.
    pub(super) unsafe fn run(
        &self,
        mut arguments: PassArguments,
        u: &Field,
        failed: Option<DeviceAddress>,
        stream: Stream,
    ) -> Result<()> {
        let blocks = |count: u32| count.saturating_mul(u.components() as u32).min(i32::MAX as u32 / 2);
        arguments.failed = failed.unwrap_or_default();
        arguments.patches.blocks = blocks(arguments.patches.count / PATCHES_AT_ONCE);
        let items = blocks(arguments.batch_count) + arguments.patches.blocks;
        if items == 0 {
            return Ok(());
        }
        // SAFETY: the caller keeps `u`, and the engine waits for the GPU before the buffers go.
        unsafe { self.kernels[u.element() as usize - 1].launch(items, stream, &arguments) }
    }
}
