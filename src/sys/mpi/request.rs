//! One non-blocking MPI operation.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use mpi_sys as sys;

use super::call::check;
use crate::core::{Result, process};

/// An operation that MPI may still be working on. Dropping it leaves the operation running.
#[derive(Debug)]
#[repr(transparent)]
pub struct Request(pub(super) sys::MPI_Request);

// SAFETY: a request is a handle that any thread may complete, as far as MPI's thread level allows.
unsafe impl Send for Request {}

impl Default for Request {
    fn default() -> Self {
        // SAFETY: this reads one of MPI's predefined constants, which nothing ever writes.
        Self(unsafe { sys::RSMPI_REQUEST_NULL })
    }
}

impl Request {
    /// Whether the operation has yet to be seen complete.
    pub fn is_active(&self) -> bool {
        self.0 != Self::default().0
    }

    /// Whether the operation is complete.
    #[inline]
    pub fn test(&mut self) -> Result<bool> {
        let mut done = 0;
        // SAFETY: the handle is null or one that MPI gave.
        check("MPI_Test", unsafe { sys::MPI_Test(&mut self.0, &mut done, sys::RSMPI_STATUS_IGNORE) })?;
        Ok(done != 0)
    }

    /// The bytes that an active receive got, once it is complete.
    #[inline]
    pub(crate) fn test_received(&mut self) -> Result<Option<usize>> {
        let (mut done, mut status) = (0, MaybeUninit::zeroed());
        // SAFETY: the handle is one that MPI gave.
        check("MPI_Test", unsafe { sys::MPI_Test(&mut self.0, &mut done, status.as_mut_ptr()) })?;
        // SAFETY: a status is plain integers, so zeros are valid too.
        Ok((done != 0).then(|| bytes_of(unsafe { status.assume_init_ref() })))
    }

    /// Blocks in MPI until all operations are complete.
    pub fn wait_all(requests: &mut [Self]) -> Result<()> {
        // SAFETY: `Request` is a transparent handle, and each is null or one that MPI gave.
        check("MPI_Waitall", unsafe {
            sys::MPI_Waitall(
                requests.len() as c_int,
                requests.as_mut_ptr().cast(),
                sys::RSMPI_STATUSES_IGNORE,
            )
        })
    }

    /// Asks MPI to take back a receive that nothing has matched.
    pub(crate) fn cancel(&mut self) {
        if self.is_active() && !process::is_ending() {
            // SAFETY: the request is active.
            unsafe { sys::MPI_Cancel(&mut self.0) };
        }
    }

    /// Whether the operation is complete. Unlike [`Request::test`], this leaves its outcome to be asked for.
    pub(crate) fn is_complete(&self) -> bool {
        let mut done = 0;
        // SAFETY: the handle is null or one that MPI gave.
        unsafe { sys::MPI_Request_get_status(self.0, &mut done, sys::RSMPI_STATUS_IGNORE) };
        done != 0
    }

    /// Whether a receive was taken back before anything matched it, once it is complete.
    pub(crate) fn test_cancelled(&mut self) -> Result<Option<bool>> {
        let (mut done, mut cancelled, mut status) = (0, 0, MaybeUninit::zeroed());
        // SAFETY: the handle is one that MPI gave. A message of the wrong length completes the receive with an error.
        let code = unsafe { sys::MPI_Test(&mut self.0, &mut done, status.as_mut_ptr()) };
        if done == 0 && self.is_active() {
            return check("MPI_Test", code).map(|()| None);
        }
        // SAFETY: a status is plain integers, so zeros are valid too.
        unsafe { sys::MPI_Test_cancelled(status.as_ptr(), &mut cancelled) };
        Ok(Some(cancelled != 0))
    }

    /// Gives up on a send or receive, and returns whether MPI has finished with its buffer.
    pub(crate) fn abandon(mut self) -> bool {
        if !self.is_active() || process::is_ending() || self.test().unwrap_or(false) {
            return true;
        }
        if self.is_active() {
            // SAFETY: the request is active, and MPI frees it when it completes.
            unsafe { sys::MPI_Request_free(&mut self.0) };
        }
        false
    }
}

pub(super) fn bytes_of(status: &sys::MPI_Status) -> usize {
    let mut count = 0;
    // SAFETY: the status is that of a message of bytes.
    unsafe { sys::MPI_Get_count(status, sys::RSMPI_UINT8_T, &mut count) };
    count.max(0) as usize
}
