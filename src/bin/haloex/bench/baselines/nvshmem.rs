//! NVSHMEM as Neko's back end uses it, and through its on-stream calls. See `csrc/bench/nvshmem`.

use std::ffi::c_void;
use std::ptr::null_mut;

use haloex::device::Buffer;
use haloex::{Op, Result};

use super::device::{ranges, upload_indices};
use super::plugin::{Outcome, Plugin, check};
use super::unavailable;
use crate::bench::arrays::Workload;
use crate::bench::job::Job;
use crate::bench::kernels::Gpu;
use crate::bench::measure::Exchange;
use crate::bench::plain_mpi;
use crate::bench::problem::{Message, total};

/// `Route` in `puts.cu`.
#[repr(C)]
struct Route {
    rank: usize,
    offset: usize,
    count: usize,
    remote_offset: usize,
    remote_slot: usize,
}

/// `Setup` in `puts.cu`.
#[repr(C)]
struct Setup {
    sends: *const Route,
    recvs: *const Route,
    routes: usize,
    send_indices: usize,
    recv_indices: usize,
    most_routes: usize,
    most_entries: usize,
    components: usize,
    stride: usize,
    add: usize,
    on_stream: usize,
}

pub struct Library {
    create: unsafe extern "C" fn(*const Setup, *mut *mut c_void) -> Outcome,
    round: unsafe extern "C" fn(*mut c_void, usize, *mut c_void) -> Outcome,
    destroy: unsafe extern "C" fn(*mut c_void),
    stop: unsafe extern "C" fn(),
}

pub struct Puts<'a> {
    library: &'a Library,
    gpu: &'a Gpu,
    handle: *mut c_void,
    _indices: [Buffer; 2],
}

/// NVSHMEM hangs, or ends the process, on a GPU that ranks share in any other way than this.
fn check_sharing(job: &Job) -> Result<()> {
    let share = std::env::var("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")
        .ok()
        .and_then(|text| text.trim().parse::<f64>().ok());
    let (ranks, mps) = (job.ranks_per_gpu, job.gpu.as_ref().is_some_and(|gpu| gpu.context.mps));
    if ranks == 1 || mps && share.is_some_and(|share| share * ranks as f64 <= 100.0) {
        return Ok(());
    }
    Err(unavailable(format!(
        "{ranks} ranks on one GPU need MPS and CUDA_MPS_ACTIVE_THREAD_PERCENTAGE={}",
        100 / ranks
    )))
}

/// Each message, with where it lies among the peer's `opposite` ones. Collective.
fn routes(messages: &[Message], opposite: &[Message]) -> Vec<Route> {
    let places = opposite.iter().zip(ranges(opposite)).enumerate();
    let told =
        places.map(|(slot, (message, entries))| (message.rank, vec![entries.start as f64, slot as f64]));
    let remote = plain_mpi::swap_lists(
        told.collect(),
        &messages.iter().map(|message| (message.rank, 2)).collect::<Vec<_>>(),
    );
    let routes =
        messages.iter().zip(ranges(messages)).zip(remote).map(|((message, entries), remote)| Route {
            rank: message.rank as usize,
            offset: entries.start,
            count: entries.len(),
            remote_offset: remote[0] as usize,
            remote_slot: remote[1] as usize,
        });
    routes.collect()
}

impl Library {
    /// Collective.
    pub fn start(job: &Job) -> Result<Self> {
        let plugin = job.agree(Plugin::open("nvshmem", "build with -DHALOEX_NVSHMEM=ON"))?;
        job.agree(check_sharing(job))?;
        // SAFETY: the types are those of `puts.cu`, and NVSHMEM may keep the communicator's address.
        unsafe {
            let start: unsafe extern "C" fn(*const mpi_sys::MPI_Comm) -> Outcome =
                plugin.function("haloex_bench_start")?;
            job.agree(check(start(&raw const mpi_sys::RSMPI_COMM_WORLD)))?;
            Ok(Self {
                create: plugin.function("haloex_bench_create")?,
                round: plugin.function("haloex_bench_round")?,
                destroy: plugin.function("haloex_bench_destroy")?,
                stop: plugin.function("haloex_bench_stop")?,
            })
        }
    }

    /// Collective.
    pub fn puts<'a>(&'a self, job: &Job, gpu: &'a Gpu, work: Workload, on_stream: bool) -> Result<Puts<'a>> {
        let (problem, mut handle) = (work.problem, null_mut());
        let (sends, recvs) = (routes(&problem.sends, &problem.recvs), routes(&problem.recvs, &problem.sends));
        let send_indices = job.agree(upload_indices(gpu, &problem.sends, None))?;
        let recv_indices = job.agree(upload_indices(gpu, &problem.recvs, Some(problem.length())))?;
        let most =
            plain_mpi::largest([sends.len() as f64, total(&problem.sends).max(total(&problem.recvs)) as f64]);
        let setup = Setup {
            sends: sends.as_ptr(),
            recvs: recvs.as_ptr(),
            routes: sends.len().min(recvs.len()),
            send_indices: send_indices.address(),
            recv_indices: recv_indices.address(),
            most_routes: most[0] as usize,
            most_entries: most[1] as usize,
            components: work.components,
            stride: problem.length(),
            add: (problem.op == Op::Add).into(),
            on_stream: on_stream.into(),
        };
        // SAFETY: the call copies the routes, and the indices live as long as the handle is used.
        unsafe { check((self.create)(&setup, &mut handle)) }?;
        Ok(Puts { library: self, gpu, handle, _indices: [send_indices, recv_indices] })
    }

    /// Collective.
    pub fn stop(self) {
        // SAFETY: no `Puts` borrows the library any more.
        unsafe { (self.stop)() }
    }
}

impl Exchange for Puts<'_> {
    unsafe fn round(&mut self, u: usize) -> Result<()> {
        // SAFETY: the handle lives until `close`, and its indices lie within the case's array.
        unsafe { check((self.library.round)(self.handle, u, self.gpu.stream.as_raw())) }
    }

    fn close(&mut self) {
        // SAFETY: the handle is live, and no round follows.
        unsafe { (self.library.destroy)(self.handle) }
    }
}
