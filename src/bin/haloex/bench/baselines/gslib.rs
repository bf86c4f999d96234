//! An installed gslib. See `csrc/bench/gslib`.

use std::ffi::c_void;

use haloex::Result;
use haloex::limits::MAX_RING_FIELDS;

use super::plugin::Plugin;
use crate::bench::arrays::Workload;
use crate::bench::job::Job;
use crate::bench::measure::Exchange;

pub struct Library {
    create: unsafe extern "C" fn(*const i64, u32) -> *mut c_void,
    round: unsafe extern "C" fn(*mut c_void, *const usize, u32),
    destroy: unsafe extern "C" fn(*mut c_void),
}

pub struct Handle<'a> {
    library: &'a Library,
    handle: *mut c_void,
    work: Workload<'a>,
}

impl Library {
    /// Collective.
    pub fn start(job: &Job) -> Result<Self> {
        let plugin = job.agree(Plugin::open("gslib", "build haloex with a gslib on CMAKE_PREFIX_PATH"))?;
        // SAFETY: the types are those of `gather.c`.
        unsafe {
            Ok(Self {
                create: plugin.function("haloex_bench_create")?,
                round: plugin.function("haloex_bench_round")?,
                destroy: plugin.function("haloex_bench_destroy")?,
            })
        }
    }

    /// Collective.
    pub fn set_up<'a>(&'a self, work: Workload<'a>, ids: &[i64]) -> Handle<'a> {
        // SAFETY: gslib reads the ids during the call only.
        Handle { library: self, handle: unsafe { (self.create)(ids.as_ptr(), ids.len() as u32) }, work }
    }
}

impl Exchange for Handle<'_> {
    unsafe fn round(&mut self, u: usize) -> Result<()> {
        let components: [_; MAX_RING_FIELDS] =
            std::array::from_fn(|component| self.work.entry(u, component, 0));
        // SAFETY: the handle lives until `close`, and each component that gslib is told of has a point for each id.
        unsafe { (self.library.round)(self.handle, components.as_ptr(), self.work.components as u32) };
        Ok(())
    }

    fn close(&mut self) {
        // SAFETY: the handle is live, and no round follows.
        unsafe { (self.library.destroy)(self.handle) }
    }
}
