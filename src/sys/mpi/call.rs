//! The two forms of a call to MPI.

use std::ffi::{CStr, c_int};

use mpi_sys as sys;

use crate::core::Result;
use crate::core::error::bail;

/// Turns an MPI return code into an error.
#[inline]
pub(super) fn check(call: &str, code: c_int) -> Result<()> {
    if code == sys::MPI_SUCCESS as c_int {
        return Ok(());
    }
    let (mut text, mut length) = ([0u8; sys::MPI_MAX_ERROR_STRING as usize + 1], 0);
    // SAFETY: the buffer is longer than the longest string that MPI may write.
    unsafe { sys::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut length) };
    bail!(Mpi, "{call} failed: {}", CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy())
}

/// Asks MPI for one integer.
pub(super) fn query(call: unsafe extern "C" fn(*mut c_int) -> c_int) -> c_int {
    let mut answer = 0;
    // SAFETY: each caller passes a query that writes one integer and is allowed at that time.
    unsafe { call(&mut answer) };
    answer
}
