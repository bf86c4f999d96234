//! What the hardware allows. These rounds leave the case's array alone.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use haloex::Result;
use haloex::device::Buffer;

use crate::bench::arrays::Workload;
use crate::bench::job::Job;
use crate::bench::kernels::{Batch, Gpu, Task};
use crate::bench::measure::{Exchange, median};
use crate::bench::plain_mpi::{self, Window};

/// Keeps a flag clear of the lines that processors fetch in pairs.
const LINE_BYTES: usize = 128;

/// Larger than a GPU's caches.
const COPY_BYTES: usize = 64 << 20;
const COPIES: usize = 16;

/// The ranks of a node pair up. Each raises a flag, waits for its partner's, and copies the partner's bytes.
pub struct FlagAndCopy {
    window: Window,
    /// Each part is a flag, then two halves that rounds use in turn.
    own: usize,
    partner: usize,
    half_bytes: usize,
    copy: Vec<u8>,
    round: usize,
}

impl FlagAndCopy {
    /// Collective.
    pub fn new(job: &Job, work: Workload) -> Self {
        let bytes = work.problem.payload_bytes(work.components);
        let half_bytes = (plain_mpi::largest([bytes as f64])[0] as usize).next_multiple_of(LINE_BYTES);
        let (window, rank) = (Window::new(&job.node, 2 * (LINE_BYTES + half_bytes)), job.node.rank());
        let part = |rank| window.part(rank).next_multiple_of(LINE_BYTES);
        let (own, partner) = (part(rank), part((rank ^ 1).min(job.node.size() - 1)));
        // SAFETY: the part is that long, and the agreement that follows comes before any other rank reads it.
        unsafe { std::ptr::write_bytes(own as *mut u8, 0, LINE_BYTES + 2 * half_bytes) };
        Self { window, own, partner, half_bytes, copy: vec![0; bytes], round: 0 }
    }

    fn half(&self, part: usize) -> *mut u8 {
        (part + LINE_BYTES + self.round % 2 * self.half_bytes) as _
    }
}

impl Exchange for FlagAndCopy {
    fn touch(&mut self) {
        // SAFETY: the partner copied this half two rounds ago, before it raised the flag of the last round.
        unsafe { std::ptr::write_bytes(self.half(self.own), self.round as u8, self.half_bytes) };
    }

    unsafe fn round(&mut self, _: usize) -> Result<()> {
        // SAFETY: the flags are aligned words that are only used atomically.
        let [own, partner] = [self.own, self.partner].map(|part| unsafe { AtomicUsize::from_ptr(part as _) });
        own.store(self.round + 1, Ordering::Release);
        for polls in (0usize..).take_while(|_| partner.load(Ordering::Acquire) <= self.round) {
            if polls > 2000 {
                std::thread::yield_now();
            }
        }
        // SAFETY: the partner leaves this half alone until this rank's next flag.
        unsafe {
            std::ptr::copy_nonoverlapping(self.half(self.partner), self.copy.as_mut_ptr(), self.copy.len())
        };
        std::hint::black_box(&self.copy);
        self.round += 1;
        Ok(())
    }

    fn close(&mut self) {
        // SAFETY: no round follows.
        unsafe { self.window.free() };
    }
}

/// Two empty launches. The time for the bytes is added from [`copy_rate`].
pub struct Launches<'a>(pub &'a Gpu);

impl Exchange for Launches<'_> {
    unsafe fn round(&mut self, _: usize) -> Result<()> {
        // SAFETY: the kernel uses no memory.
        (0..2).try_for_each(|_| unsafe { self.0.launch(Task::Empty, *self.0.stream, &Batch::default()) })
    }
}

/// The bytes read plus written in a second of the slowest rank's copies, while all ranks copy. Collective.
pub fn copy_rate(job: &Job, gpu: &Gpu) -> Result<f64> {
    let buffer = job.agree(Buffer::new(gpu.context, 2 * COPY_BYTES))?;
    let time = |copies: usize| {
        job.world.barrier()?;
        let start = Instant::now();
        // SAFETY: the buffer holds both ranges, and outlives the wait.
        (0..copies).try_for_each(|_| unsafe {
            gpu.stream.copy(buffer.address() + COPY_BYTES, buffer.address(), COPY_BYTES)
        })?;
        gpu.stream.synchronize()?;
        Ok(plain_mpi::largest([start.elapsed().as_secs_f64() / copies as f64])[0])
    };
    let copies = if time(1)? < 0.01 { COPIES } else { 1 };
    Ok((2 * COPY_BYTES) as f64 / median((0..3).map(|_| time(copies)).collect::<Result<_>>()?))
}
