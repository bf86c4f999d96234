//! This rank's GPU, and the plain kernels of `csrc/bench/baseline.cu`.

use haloex::Result;
use haloex::device::{Card, Image, Kernel, OwnedStream, Stream};

static IMAGE: Image = Image {
    ptx: include_str!("../../../../csrc/ptx/baseline.ptx"),
    kernels: &[c"bench_pack", c"bench_add", c"bench_place", c"bench_scale", c"bench_compare", c"bench_empty"],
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

pub struct Gpu {
    pub card: &'static Card,
    /// The solver's stream.
    pub stream: OwnedStream,
    kernels: &'static [Kernel],
}

impl Gpu {
    pub fn new(card: &'static Card) -> Result<Self> {
        Ok(Self { card, stream: OwnedStream::new(card)?, kernels: card.load(&IMAGE)? })
    }

    /// Queues a kernel with one thread for each of `batch.count` entries.
    ///
    /// # Safety
    /// What `batch` points to must be as the kernel needs it, until the kernel has run.
    #[inline]
    pub unsafe fn launch(&self, task: Task, stream: Stream, batch: &Batch) -> Result<()> {
        let blocks = batch.count.div_ceil(Kernel::THREADS as usize) as u32;
        // SAFETY: every one of these kernels takes a `Batch`, and the grid covers no more than its entries.
        unsafe { self.kernels[task as usize].launch(blocks, stream, batch) }
    }
}
