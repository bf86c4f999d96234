//! This rank's GPU, and the plain kernels of `csrc/bench/baseline.cu`.

use haloex::Result;
use haloex::device::{DeviceContext, Image, Kernel, OwnedStream, Stream};

static IMAGE: Image = Image {
    ptx: include_str!("../../../../csrc/ptx/baseline.ptx"),
    kernels: &[
        c"bench_pack",
        c"bench_add",
        c"bench_place",
        c"bench_scale",
        c"bench_compare",
        c"bench_empty",
        c"bench_gather",
        c"bench_scatter",
        c"bench_fold_512",
        c"bench_fold_1024",
        c"bench_fold_2048",
    ],
};

/// The kernels, in the order of [`IMAGE`].
#[derive(Clone, Copy)]
pub enum Task {
    Pack,
    Add,
    Place,
    Scale,
    Compare,
    Empty,
    // The rest take a `GroupPass`.
    Gather,
    Scatter,
    Fold512,
    Fold1024,
    Fold2048,
}

/// `Batch` in `batch.cuh`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Batch {
    pub u: usize,
    pub buffer: usize,
    pub indices: usize,
    pub count: usize,
    pub components: usize,
    pub stride: usize,
    pub factor: f64,
}

/// `GroupPass` in `groups.cuh`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct GroupPass {
    pub u: usize,
    pub sums: usize,
    pub starts: usize,
    pub points: usize,
    pub tiles: usize,
    pub groups: usize,
    pub pairs: usize,
    pub components: usize,
    pub stride: usize,
}

pub struct Gpu {
    pub context: &'static DeviceContext,
    /// The solver's stream.
    pub stream: OwnedStream,
    kernels: &'static [Kernel],
}

impl Gpu {
    pub fn new(context: &'static DeviceContext) -> Result<Self> {
        Ok(Self { context, stream: OwnedStream::new(context)?, kernels: context.load(&IMAGE)? })
    }

    /// Queues a kernel with one thread for each of `batch.count` entries.
    ///
    /// # Safety
    /// The kernel must take a `Batch`, and what that points to must be as it needs until it has run.
    #[inline]
    pub unsafe fn launch(&self, task: Task, stream: Stream, batch: &Batch) -> Result<()> {
        let blocks = batch.count.div_ceil(Kernel::THREADS as usize) as u32;
        // SAFETY: the struct is the kernel's own, and the kernel stops at `batch.count`.
        unsafe { self.kernels[task as usize].launch(blocks, stream, batch) }
    }

    /// Queues a kernel on the solver's stream.
    ///
    /// # Safety
    /// The kernel must take a `GroupPass`, and what that points to must be as it needs until it has run.
    #[inline]
    pub unsafe fn launch_on_groups(&self, task: Task, blocks: usize, pass: &GroupPass) -> Result<()> {
        // SAFETY: the struct is the kernel's own, and its tables bound every access.
        unsafe { self.kernels[task as usize].launch(blocks as u32, *self.stream, pass) }
    }
}
