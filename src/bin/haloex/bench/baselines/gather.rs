//! A whole gather-scatter on a GPU as solvers make it: Neko's two passes, and libParanumal's fused one.
//!
//! ```text
//! stream:  gather shared ids, pack | this rank's own ids | unpack, scatter shared ids
//! host:                            | MPI                 |
//! ```

use std::time::Instant;

use haloex::Result;
use haloex::device::{Buffer, Kernel};

use super::device::{Messages, Style};
use crate::bench::arrays::Workload;
use crate::bench::job::Job;
use crate::bench::kernels::{Gpu, GroupPass, Task};
use crate::bench::measure::Exchange;
use crate::bench::numbering::{Groups, Numbering};
use crate::bench::plain_mpi;

/// The fused kernels, each with the points of its tile. libParanumal itself has 512.
const TILINGS: [(Task, u32); 3] = [(Task::Fold512, 512), (Task::Fold1024, 1024), (Task::Fold2048, 2048)];

/// Groups on the GPU, and the kernels that run over them in turn.
struct Passes {
    tasks: Vec<Task>,
    blocks: usize,
    arguments: GroupPass,
    _buffers: [Buffer; 4],
}

pub struct GatherScatter<'a> {
    gpu: &'a Gpu,
    /// Its sums are the array that the messages exchange.
    shared: Passes,
    local: Passes,
    messages: Messages<'a>,
}

impl Passes {
    /// With a tiling, there is one fused pass. Without one, there is a gather and then a scatter.
    fn new(gpu: &Gpu, work: Workload, groups: &Groups, tiling: Option<(Task, u32)>) -> Result<Self> {
        let (tasks, tiles) = match tiling {
            Some((task, points)) => (vec![task], groups.tiles(points)),
            None => (vec![Task::Gather, Task::Scatter], Vec::new()),
        };
        let (blocks, sums) = match tiling {
            Some(_) => ((tiles.len() - 1) * work.components, 0),
            None => (groups.count().div_ceil(Kernel::THREADS as usize), groups.count() * work.components),
        };
        let buffers = [
            Buffer::with(gpu.context, &vec![0.0f64; sums])?,
            Buffer::with(gpu.context, &groups.starts)?,
            Buffer::with(gpu.context, &groups.points)?,
            Buffer::with(gpu.context, &tiles)?,
        ];
        let [sums, starts, points, tiles] = buffers.each_ref().map(Buffer::address);
        let arguments = GroupPass {
            u: 0,
            sums,
            starts,
            points,
            tiles,
            groups: groups.count(),
            pairs: groups.leading_pairs(),
            components: work.components,
            stride: work.problem.length(),
        };
        Ok(Self { tasks, blocks, arguments, _buffers: buffers })
    }

    /// # Safety
    /// `u` must be one of the case's arrays, and it and these passes must outlive the queued work.
    unsafe fn launch(&self, gpu: &Gpu, tasks: &[Task], u: usize) -> Result<()> {
        for &task in tasks.iter().filter(|_| self.arguments.groups > 0) {
            // SAFETY: the tables were made for this array, and the blocks cover their groups or tiles.
            unsafe { gpu.launch_on_groups(task, self.blocks, &GroupPass { u, ..self.arguments }) }?;
        }
        Ok(())
    }

    /// The least time, over a few tries, that the slowest rank takes while all ranks run. Collective.
    fn seconds(&self, job: &Job, gpu: &Gpu, work: Workload) -> Result<f64> {
        let mut least = f64::INFINITY;
        for _ in 0..4 {
            job.world.barrier()?;
            let start = Instant::now();
            // SAFETY: the array is the case's, which is filled anew before it is checked, and the wait follows.
            (0..4).try_for_each(|_| unsafe { self.launch(gpu, &self.tasks, work.array) })?;
            gpu.stream.synchronize()?;
            least = least.min(plain_mpi::largest([start.elapsed().as_secs_f64()])[0]);
        }
        Ok(least)
    }
}

impl<'a> GatherScatter<'a> {
    /// Times each layout of the local pass on this GPU, and keeps the quickest. Collective.
    pub fn new(
        job: &Job,
        gpu: &'a Gpu,
        work: Workload<'a>,
        numbering: &'a Numbering,
        fused: bool,
    ) -> Result<Self> {
        let (shared, local) = numbering.groups();
        let layouts = if fused {
            TILINGS.map(|tiling| Passes::new(gpu, work, local, Some(tiling))).into()
        } else {
            vec![Passes::new(gpu, work, local, None), Passes::new(gpu, work, &local.pairs_first(), None)]
        };
        let mut timed = Vec::new();
        for passes in layouts {
            let passes = job.agree(passes)?;
            timed.push((passes.seconds(job, gpu, work)?, passes));
        }
        let (_, local) = timed.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are layouts");

        let shared = Passes::new(gpu, work, shared, None)?;
        let boundary = Workload { problem: &numbering.boundary, array: shared.arguments.sums, ..work };
        let style = Style::Overlapped { staged: !haloex::mpi::cuda_aware()? };
        Ok(Self { gpu, shared, local, messages: Messages::new(style, gpu, boundary)? })
    }
}

impl Exchange for GatherScatter<'_> {
    unsafe fn round(&mut self, u: usize) -> Result<()> {
        let Self { gpu, shared, local, messages } = self;
        // SAFETY: all tables were made for the case's arrays, and the messages' lists for the shared sums.
        unsafe {
            shared.launch(gpu, &[Task::Gather], u)?;
            messages.overlapped(shared.arguments.sums, || local.launch(gpu, &local.tasks, u))?;
            shared.launch(gpu, &[Task::Scatter], u)
        }
    }
}
