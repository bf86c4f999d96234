//! PETSc's star forest. See `csrc/bench/petsc`.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use haloex::{Op, Result};

use super::plugin::{Outcome, Plugin, check};
use super::unavailable;
use crate::bench::arrays::Workload;
use crate::bench::job::Job;
use crate::bench::measure::Exchange;
use crate::bench::plain_mpi;

/// `Edge` in `forest.c`: an entry of this rank's array, and the entry of a peer's that it takes.
#[repr(C)]
struct Edge {
    position: i32,
    rank: i32,
    origin: i32,
}

pub struct Library {
    create: unsafe extern "C" fn(i32, i32, *const Edge, *mut *mut c_void) -> Outcome,
    round: unsafe extern "C" fn(*mut c_void, usize, c_int) -> Outcome,
    destroy: unsafe extern "C" fn(*mut c_void),
    stop: unsafe extern "C" fn(),
}

pub struct Forest<'a> {
    library: &'a Library,
    handle: *mut c_void,
    add: bool,
}

impl Library {
    /// Collective.
    pub fn start(job: &Job) -> Result<Self> {
        let plugin = job.agree(Plugin::open("petsc", "build haloex where pkg-config finds PETSc"))?;
        // SAFETY: the types are those of `forest.c`.
        unsafe {
            let start: unsafe extern "C" fn() -> Outcome = plugin.function("haloex_bench_start")?;
            job.agree(check(start()))?;
            Ok(Self {
                create: plugin.function("haloex_bench_create")?,
                round: plugin.function("haloex_bench_round")?,
                destroy: plugin.function("haloex_bench_destroy")?,
                stop: plugin.function("haloex_bench_stop")?,
            })
        }
    }

    /// One forest for all components, so that a peer gets one message. Collective.
    pub fn forest(&self, work: Workload) -> Result<Forest<'_>> {
        let (problem, mut edges, mut handle) = (work.problem, Vec::new(), null_mut());
        let length = problem.length() * work.components;
        if plain_mpi::largest([length as f64])[0] > f64::from(i32::MAX) {
            return Err(unavailable("the array is too long for 32-bit indices"));
        }
        let (origins, strides) =
            (problem.at_senders(f64::from), problem.at_senders(|_| problem.length() as f64));
        for ((message, origins), strides) in problem.recvs.iter().zip(&origins).zip(&strides) {
            for component in 0..work.components {
                edges.extend(message.positions().zip(origins).map(|(position, origin)| Edge {
                    position: (component * problem.length() + position as usize) as i32,
                    rank: message.rank,
                    origin: (component as f64 * strides[0] + origin) as i32,
                }));
            }
        }
        // SAFETY: the call copies the edges.
        unsafe { check((self.create)(length as i32, edges.len() as i32, edges.as_ptr(), &mut handle)) }?;
        Ok(Forest { library: self, handle, add: problem.op == Op::Add })
    }

    /// Collective.
    pub fn stop(self) {
        // SAFETY: no `Forest` borrows the library any more.
        unsafe { (self.stop)() }
    }
}

impl Exchange for Forest<'_> {
    unsafe fn round(&mut self, u: usize) -> Result<()> {
        // SAFETY: the forest lives until `close`, and its edges lie within the case's array.
        unsafe { check((self.library.round)(self.handle, u, self.add.into())) }
    }

    fn close(&mut self) {
        // SAFETY: the handle is live, and no round follows.
        unsafe { (self.library.destroy)(self.handle) }
    }
}
