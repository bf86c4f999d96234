//! Strikes at a chosen point inside haloex's calls. The points are where the library allocates, frees, maps
//! memory or starts a message, so the library needs no hooks of its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::{c_int, c_long, c_void};
use std::sync::LazyLock;
use std::time::Duration;

use mpi_sys::{MPI_Comm, MPI_Datatype, MPI_Message, MPI_Request};

/// Rust ends the process when a `Box` or a string finds no memory, so only allocations this long are refused.
const REFUSABLE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blow {
    Sleep(Duration),
    Kill,
    RefuseHostMemory,
    RefuseDeviceMemory,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Point {
    /// An allocation that may be refused.
    Memory,
    Message,
    Other,
}

/// A blow, and the number of the point at which it falls. One that never falls counts the points.
#[derive(Clone, Copy, Debug)]
pub struct Fuse {
    pub blow: Blow,
    /// If there is one, no other kind of point counts.
    pub only: Option<Point>,
    pub at: u64,
    pub passed: u64,
}

impl Fuse {
    pub fn has_blown(&self) -> bool {
        self.passed > self.at
    }
}

thread_local! {
    static BURNING: Cell<Option<Fuse>> = const { Cell::new(None) };
}

/// `haloex_simulated_fail_nth`, if the CUDA driver in use is the simulated one.
pub static FAIL_NTH: LazyLock<Option<extern "C" fn(c_long) -> c_long>> = LazyLock::new(|| {
    // SAFETY: both names end with NUL, no new library is loaded, and the simulator's function has this type.
    unsafe {
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        std::mem::transmute(libc::dlsym(driver, c"haloex_simulated_fail_nth".as_ptr()))
    }
});

/// Runs `call` with `fuse` burning.
pub fn during<T>(fuse: Option<&mut Fuse>, call: impl FnOnce() -> T) -> T {
    let Some(fuse) = fuse.filter(|fuse| !fuse.has_blown()) else { return call() };
    if let (Blow::RefuseDeviceMemory, Some(fail_nth)) = (fuse.blow, *FAIL_NTH) {
        let nth = (fuse.at - fuse.passed).min(1 << 40) as c_long + 1;
        fail_nth(nth);
        let result = call();
        fuse.passed += (nth - fail_nth(0)) as u64;
        return result;
    }
    BURNING.set(Some(*fuse));
    point(Point::Other);
    let result = call();
    *fuse = BURNING.take().expect("nothing else puts the fuse out");
    result
}

pub fn put_out() {
    BURNING.set(None);
}

/// Passes a point, and returns whether the memory that is asked for there is refused.
pub fn point(kind: Point) -> bool {
    let Some(mut fuse) = BURNING.get().filter(|fuse| fuse.only.is_none_or(|only| only == kind)) else {
        return false;
    };
    fuse.passed += 1;
    BURNING.set(Some(fuse));
    match fuse.blow {
        _ if fuse.passed - 1 != fuse.at => {}
        Blow::Sleep(time) => std::thread::sleep(time),
        // SAFETY: the call has no memory arguments.
        Blow::Kill => _ = unsafe { libc::raise(libc::SIGKILL) },
        Blow::RefuseHostMemory | Blow::RefuseDeviceMemory => return true,
    }
    false
}

struct Allocator;

// SAFETY: the system's allocator does the work, and any allocation may fail.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if point(if layout.size() >= REFUSABLE_BYTES { Point::Memory } else { Point::Other }) {
            return std::ptr::null_mut();
        }
        // SAFETY: the layout is passed on unchanged.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        point(Point::Other);
        // SAFETY: `alloc` took the block from the system's allocator.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Replaces a C function with one that passes a point, and then calls the same function by its second name. The
/// replacement is hidden from shared libraries, so it never refuses memory to MPI or to the CUDA driver.
macro_rules! interpose {
    ($name:ident = $real:ident($($argument:ident: $type:ty),*) -> $result:ty $(, refused: $refusal:expr)?) => {
        std::arch::global_asm!(concat!(".hidden ", stringify!($name)));

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            unsafe extern "C" {
                fn $real($($argument: $type),*) -> $result;
            }
            let refusal: &[fn() -> $result] = &[$(|| $refusal)?];
            if point(if refusal.is_empty() { Point::Message } else { Point::Memory }) {
                return refusal[0]();
            }
            // SAFETY: both names have the same contract.
            unsafe { $real($($argument),*) }
        }
    };
}

fn with_errno<T>(code: c_int, result: T) -> T {
    // SAFETY: each thread has an errno.
    unsafe { *libc::__errno_location() = code };
    result
}

interpose!(mmap = mmap64(at: *mut c_void, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: i64)
    -> *mut c_void, refused: with_errno(libc::ENOMEM, libc::MAP_FAILED));
interpose!(posix_fallocate = posix_fallocate64(file: c_int, offset: i64, bytes: i64) -> c_int, refused: libc::ENOSPC);
interpose!(MPI_Isend = PMPI_Isend(from: *const c_void, count: c_int, of: MPI_Datatype, rank: c_int, tag: c_int,
    comm: MPI_Comm, request: *mut MPI_Request) -> c_int);
interpose!(MPI_Irecv = PMPI_Irecv(into: *mut c_void, count: c_int, of: MPI_Datatype, rank: c_int, tag: c_int,
    comm: MPI_Comm, request: *mut MPI_Request) -> c_int);
interpose!(MPI_Issend = PMPI_Issend(from: *const c_void, count: c_int, of: MPI_Datatype, rank: c_int, tag: c_int,
    comm: MPI_Comm, request: *mut MPI_Request) -> c_int);
interpose!(MPI_Imrecv = PMPI_Imrecv(into: *mut c_void, count: c_int, of: MPI_Datatype, message: *mut MPI_Message,
    request: *mut MPI_Request) -> c_int);
