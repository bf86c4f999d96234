//! Contexts.

use std::ffi::c_char;

use super::constants::HALOEX_COMM_WORLD;
use super::handle::{self, Handle};
use super::{args, guard, haloex_status};
use crate::core::{Error, Result, Status};
use crate::front::Context;
use crate::sys::mpi::Comm;

/// The ranks among which plans are made: a private duplicate of a communicator.
pub struct haloex_context;

impl Handle for haloex_context {
    type Object = Context;
    const NOUN: &str = "context";
}

/// The communicator that a `comm` argument names.
pub(super) fn communicator(comm: i32) -> Result<Comm> {
    if comm == HALOEX_COMM_WORLD { Comm::world() } else { Comm::from_fortran(comm) }
}

/// Makes a context, and reads the HALOEX_* settings. Collective over `comm`, which is
/// `MPI_Comm_c2f(communicator)` or HALOEX_COMM_WORLD.
///
/// # Safety
/// The caller owns `*context` until `haloex_context_free`; it is null after a failure. The
/// communicator stays the caller's, and may be freed at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_context_create(
    comm: i32,
    context: *mut *mut haloex_context,
) -> haloex_status {
    // SAFETY: the header asks for a writable `*context`, and `create` refuses a null or unaligned pointer.
    guard(|| unsafe { handle::create(context, || Context::new(&communicator(comm)?)) })
}

/// Takes the place of `haloex_plan_create` on a rank that has found its own input bad. The other
/// ranks' calls then fail with `reason` instead of waiting. Always fails.
///
/// # Safety
/// `reason` is null or a C string, and is read during the call only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_context_refuse(
    context: *mut haloex_context,
    reason: *const c_char,
) -> haloex_status {
    guard(|| {
        // SAFETY: the header asks that `reason` be null or a C string, and the text is copied at once.
        let reason = unsafe { args::text(reason) }.unwrap_or_else(|| "the caller refused the plan".into());
        handle::with(context, |context| Err(context.refuse(Error::new(Status::InvalidArgument, reason))))
    })
}

/// Frees a context and nulls `*context`; does nothing if that is null. Not collective. Its plans
/// stay usable.
///
/// # Safety
/// Ownership passes to the library. Other copies of the handle give an error from then on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_context_free(context: *mut *mut haloex_context) -> haloex_status {
    // SAFETY: the header asks for the address of the caller's handle, and `free` checks the handle itself.
    guard(|| unsafe { handle::free(context) })
}
