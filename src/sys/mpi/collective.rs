//! Collective calls, and the communicators that they make.

use std::ffi::c_int;

use mpi_sys as sys;

use super::call::check;
use super::comm::{Comm, count_of};
use super::handle::Disposal;
use super::request::Request;
use crate::core::Result;

impl Comm {
    /// Adopts the communicator that `make` derives from this one.
    fn derive(
        &self,
        call: &str,
        make: impl FnOnce(sys::MPI_Comm, &mut sys::MPI_Comm) -> c_int,
    ) -> Result<Self> {
        let (parent, mut raw) = (self.handle.raw()?, self.handle.raw()?);
        check(call, make(parent, &mut raw))?;
        Self::adopt(raw, Disposal::Freed)
    }

    fn returning_errors(self) -> Result<Self> {
        // SAFETY: the communicator is live, and the constant never changes.
        unsafe { sys::MPI_Comm_set_errhandler(self.handle.raw()?, sys::RSMPI_ERRORS_RETURN) };
        Ok(self)
    }

    /// A private copy, whose failures come back as errors. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        // SAFETY: `derive` passes a live communicator.
        self.derive("MPI_Comm_dup", |parent, raw| unsafe { sys::MPI_Comm_dup(parent, raw) })?
            .returning_errors()
    }

    /// As [`Comm::duplicate`], but `wait` completes the operation and may give up. The copy is not freed on drop.
    pub(crate) fn duplicate_while(&self, wait: impl FnOnce(Request) -> Result<()>) -> Result<Self> {
        // MPI may write the new handle at any time until the operation completes, so a failed wait leaks its place.
        let (place, mut request) = (Box::into_raw(Box::new(self.handle.raw()?)), Request::default());
        // SAFETY: the communicator is live, and the place is freed only once the request is complete.
        let raw = unsafe {
            check("MPI_Comm_idup", sys::MPI_Comm_idup(*place, place, &mut request.0))?;
            wait(request)?;
            *Box::from_raw(place)
        };
        Self::adopt(raw, Disposal::Kept)?.returning_errors()
    }

    /// The ranks that pass the same `colour`, in their present order. Collective.
    pub fn split(&self, colour: i32) -> Result<Self> {
        // SAFETY: `derive` passes a live communicator.
        self.derive("MPI_Comm_split", |parent, raw| unsafe {
            sys::MPI_Comm_split(parent, colour, self.rank(), raw)
        })
    }

    /// The ranks on this node, in their present order. Collective.
    pub fn split_node(&self) -> Result<Self> {
        // SAFETY: `derive` passes a live communicator, and the constants never change.
        self.derive("MPI_Comm_split_type", |parent, raw| unsafe {
            sys::MPI_Comm_split_type(
                parent,
                sys::RSMPI_COMM_TYPE_SHARED,
                self.rank(),
                sys::RSMPI_INFO_NULL,
                raw,
            )
        })
    }

    /// Makes the last drop retire the communicator under `token`, instead of freeing it.
    pub(crate) fn retire_on_drop(&self, token: i64, ranks: i32) {
        self.handle.dispose(Disposal::Retired { token, ranks });
    }

    /// Keeps the communicator until MPI ends, because an operation on it may never complete.
    pub(crate) fn keep_for_ever(&self) {
        std::mem::forget(self.share());
    }

    /// Starts a barrier.
    pub(crate) fn start_barrier(&self) -> Result<Request> {
        let mut request = Request::default();
        // SAFETY: the communicator is live.
        check("MPI_Ibarrier", unsafe { sys::MPI_Ibarrier(self.handle.raw()?, &mut request.0) })
            .map(|()| request)
    }

    /// Starts to put the largest of each of all ranks' `values` into `largest`, which is as long.
    ///
    /// # Safety
    /// Both must be left to MPI until the request is complete.
    pub(crate) unsafe fn start_max(&self, values: &[i64], largest: &mut [i64]) -> Result<Request> {
        let (from, into, count) =
            (values.as_ptr().cast(), largest.as_mut_ptr().cast(), count_of(values.len())?);
        let (raw, mut request) = (self.handle.raw()?, Request::default());
        // SAFETY: both buffers hold `count` integers, and the caller keeps them.
        let code = unsafe {
            sys::MPI_Iallreduce(from, into, count, sys::RSMPI_INT64_T, sys::RSMPI_MAX, raw, &mut request.0)
        };
        check("MPI_Iallreduce", code).map(|()| request)
    }

    /// Starts to copy the `bytes` of `root` to all ranks.
    ///
    /// # Safety
    /// They must be left to MPI until the request is complete.
    pub(crate) unsafe fn start_broadcast(&self, root: i32, bytes: &mut [u8]) -> Result<Request> {
        let (raw, count, mut request) = (self.handle.raw()?, count_of(bytes.len())?, Request::default());
        // SAFETY: the buffer holds `count` bytes, and the caller keeps it.
        let code = unsafe {
            sys::MPI_Ibcast(bytes.as_mut_ptr().cast(), count, sys::RSMPI_UINT8_T, root, raw, &mut request.0)
        };
        check("MPI_Ibcast", code).map(|()| request)
    }

    /// Blocks until all ranks have called it.
    pub fn barrier(&self) -> Result<()> {
        // SAFETY: the communicator is live.
        check("MPI_Barrier", unsafe { sys::MPI_Barrier(self.handle.raw()?) })
    }

    /// The largest `value` of all ranks. Collective.
    pub fn max(&self, value: i64) -> Result<i64> {
        let mut largest = 0i64;
        let (from, into) = ((&raw const value).cast(), (&raw mut largest).cast());
        // SAFETY: both buffers hold one 64-bit integer.
        check("MPI_Allreduce", unsafe {
            sys::MPI_Allreduce(from, into, 1, sys::RSMPI_INT64_T, sys::RSMPI_MAX, self.handle.raw()?)
        })?;
        Ok(largest)
    }

    /// Every rank's `bytes`, which have the same length everywhere, in rank order. Collective.
    pub fn gather_all(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let (count, mut all) = (count_of(bytes.len())?, vec![0u8; bytes.len() * self.size() as usize]);
        // SAFETY: `all` has room for `count` bytes from each rank.
        check("MPI_Allgather", unsafe {
            let byte = sys::RSMPI_UINT8_T;
            sys::MPI_Allgather(
                bytes.as_ptr().cast(),
                count,
                byte,
                all.as_mut_ptr().cast(),
                count,
                byte,
                self.handle.raw()?,
            )
        })?;
        Ok(all)
    }
}
