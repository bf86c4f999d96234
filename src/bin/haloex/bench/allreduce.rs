//! What all candidates for an all-reduce share: the kernel that comes before it, and the place of its result.

use haloex::Result;
use haloex::device::{Buffer, Pinned};

use super::arrays::Workload;
use super::kernels::{Batch, Task};
use super::measure::Exchange;

/// One way to sum the case's values over all ranks.
pub trait Reduce {
    /// Whether the sums replace the values when both are on the host.
    const IN_PLACE_ON_HOST: bool;

    /// # Safety
    /// `values` must be the case's array, and `result` as long. It is the same array only if the way says so.
    unsafe fn reduce(&mut self, values: usize, result: usize) -> Result<()>;

    /// Returns a failure met on the GPU, once the stream has run.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Where the sums go.
enum Place {
    Values,
    Host(Vec<f64>),
    Pinned(Pinned),
    Device(Buffer),
}

pub struct AllReduce<'a, R> {
    work: Workload<'a>,
    way: R,
    result: Place,
}

impl<'a, R: Reduce> AllReduce<'a, R> {
    pub fn new(work: Workload<'a>, way: R) -> Result<Self> {
        let bytes = work.problem.payload_bytes(1);
        let result = match work.gpu {
            None if R::IN_PLACE_ON_HOST => Place::Values,
            None => Place::Host(vec![0.0; work.problem.length()]),
            Some(gpu) if work.problem.ends_on_host() => Place::Pinned(Pinned::new(gpu.context, bytes)?),
            Some(gpu) => Place::Device(Buffer::new(gpu.context, bytes)?),
        };
        Ok(Self { work, way, result })
    }

    fn result_address(&mut self) -> usize {
        match &mut self.result {
            Place::Values => self.work.array,
            Place::Host(sums) => sums.as_mut_ptr() as usize,
            Place::Pinned(sums) => sums.address(),
            Place::Device(sums) => sums.address(),
        }
    }
}

impl<R: Reduce> Exchange for AllReduce<'_, R> {
    unsafe fn round(&mut self, u: usize) -> Result<()> {
        if let Some(gpu) = self.work.gpu {
            // A solver's values come from a kernel. Without one, a wait for the stream would cost nothing.
            // SAFETY: the empty kernel touches no memory.
            unsafe { gpu.launch(Task::Empty, *gpu.stream, &Batch { count: 1, ..Batch::default() }) }?;
        }
        let result = self.result_address();
        // SAFETY: a case of sums has one array, and the result's place was made as long as that.
        unsafe { self.way.reduce(u, result) }
    }

    /// Copies the sums, outside the timing, into the case's array, where results are checked.
    fn settle(&mut self) -> Result<()> {
        self.way.settle()?;
        let (work, result) = (self.work, self.result_address());
        let bytes = work.problem.payload_bytes(1);
        // SAFETY: both places hold `bytes`, and a copy on the stream is waited for.
        unsafe {
            match work.gpu {
                Some(gpu) => {
                    gpu.stream.copy(work.array, result, bytes).and_then(|()| gpu.stream.synchronize())?
                }
                None => std::ptr::copy(result as *const u8, work.array as *mut u8, bytes),
            }
        }
        Ok(())
    }
}
