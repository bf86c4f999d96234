//! Two of MPI's calls, replaced through its profiling interface, so that cases can act inside haloex's use of them.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use mpi_sys::{MPI_Comm, MPI_Datatype, MPI_Request};

/// This runs before each `MPI_Comm_free`.
pub static BEFORE_FREE: Mutex<Option<fn(MPI_Comm)>> = Mutex::new(None);

/// This runs before each `MPI_Issend`, which only set-up calls.
pub static BEFORE_SET_UP_MESSAGE: Mutex<Option<fn()>> = Mutex::new(None);

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Comm_free(comm: *mut MPI_Comm) -> c_int {
    let hook = *BEFORE_FREE.lock().unwrap();
    // SAFETY: the caller passes a live communicator.
    unsafe {
        hook.inspect(|hook| hook(*comm));
        mpi_sys::PMPI_Comm_free(comm)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Issend(
    buffer: *const c_void,
    count: c_int,
    datatype: MPI_Datatype,
    rank: c_int,
    tag: c_int,
    comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    let hook = *BEFORE_SET_UP_MESSAGE.lock().unwrap();
    hook.inspect(|hook| hook());
    // SAFETY: the two calls have the same conditions.
    unsafe { mpi_sys::PMPI_Issend(buffer, count, datatype, rank, tag, comm, request) }
}
