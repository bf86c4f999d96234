//! `MPI_Allreduce`: on host memory, on device memory after a wait for the stream, and staged through pinned memory.

use haloex::Result;
use haloex::device::Pinned;

use crate::bench::allreduce::Reduce;
use crate::bench::arrays::Workload;
use crate::bench::plain_mpi;

pub struct MpiSum<'a> {
    work: Workload<'a>,
    /// The values, and then the sums.
    staging: Option<Pinned>,
}

impl<'a> MpiSum<'a> {
    pub fn new(work: Workload<'a>, staged: bool) -> Result<Self> {
        let gpu = work.gpu.filter(|_| staged);
        let staging =
            gpu.map(|gpu| Pinned::new(gpu.context, 2 * work.problem.payload_bytes(1))).transpose()?;
        Ok(Self { work, staging })
    }
}

impl Reduce for MpiSum<'_> {
    const IN_PLACE_ON_HOST: bool = false;

    unsafe fn reduce(&mut self, values: usize, result: usize) -> Result<()> {
        let (problem, stream) = (self.work.problem, self.work.stream());
        let (count, bytes) = (problem.length(), problem.payload_bytes(1));
        // SAFETY: each place holds `count` doubles, and the stream is idle whenever MPI has one of them.
        unsafe {
            let Some(staging) = &self.staging else {
                self.work.gpu.map(|_| stream.synchronize()).transpose()?;
                plain_mpi::sum(values, result, count);
                return Ok(());
            };
            let sums = if problem.ends_on_host() { result } else { staging.address() + bytes };
            stream.copy(staging.address(), values, bytes)?;
            stream.synchronize()?;
            plain_mpi::sum(staging.address(), sums, count);
            if sums == result { Ok(()) } else { stream.copy(result, sums, bytes) }
        }
    }
}
