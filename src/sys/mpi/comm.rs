//! Communicators, and the point-to-point calls that haloex makes on them.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use mpi_sys as sys;

use super::call::check;
use super::handle::{Disposal, Handle};
use super::request::{Request, bytes_of};
use super::runtime::ensure_running;
use crate::core::error::{ensure, failure};
use crate::core::{HostAddress, Result};

/// An MPI intracommunicator. Once its owner has freed it, calls on it fail.
#[derive(Debug)]
pub struct Comm {
    pub(super) handle: Arc<Handle>,
    rank: i32,
    size: i32,
}

/// A message that has been matched, and must now be received.
pub(crate) struct Matched {
    message: sys::MPI_Message,
    pub(crate) rank: i32,
    pub(crate) bytes: usize,
}

type SendCall = unsafe extern "C" fn(
    *const c_void,
    c_int,
    sys::MPI_Datatype,
    c_int,
    c_int,
    sys::MPI_Comm,
    *mut sys::MPI_Request,
) -> c_int;

pub(super) fn count_of(bytes: usize) -> Result<c_int> {
    c_int::try_from(bytes)
        .map_err(|_| failure!(Limit, "{bytes} bytes are past MPI's limit of 2 GiB for one call"))
}

impl Comm {
    /// `MPI_COMM_WORLD`.
    pub fn world() -> Result<Self> {
        ensure_running()?;
        // SAFETY: this reads one of MPI's predefined constants, which nothing ever writes.
        Self::adopt(unsafe { sys::RSMPI_COMM_WORLD }, Disposal::Borrowed)
    }

    /// Borrows the communicator with this Fortran handle.
    pub fn from_fortran(handle: i32) -> Result<Self> {
        ensure_running()?;
        // SAFETY: the call needs only that MPI is running, which was checked above. Open MPI gives a zero for a
        // handle that it does not know.
        let (raw, null, unknown) =
            unsafe { (sys::RSMPI_Comm_f2c(handle), sys::RSMPI_COMM_NULL, std::mem::zeroed()) };
        ensure!(
            raw != null && raw != unknown,
            InvalidArgument,
            "comm is {handle}, which is not a live communicator; pass its Fortran handle (MPI_Comm_c2f in C)"
        );
        let mut is_inter = 0;
        // SAFETY: the handle is a communicator, as far as can be told.
        check("MPI_Comm_test_inter", unsafe { sys::MPI_Comm_test_inter(raw, &mut is_inter) })?;
        ensure!(is_inter == 0, InvalidArgument, "comm ({handle}) is an intercommunicator; merge it first");
        Self::adopt(raw, Disposal::Borrowed)
    }

    pub(super) fn adopt(raw: sys::MPI_Comm, disposal: Disposal) -> Result<Self> {
        let (handle, mut rank, mut size) = (Handle::new(raw, disposal)?, 0, 0);
        // SAFETY: `raw` is a live communicator.
        unsafe {
            check("MPI_Comm_rank", sys::MPI_Comm_rank(raw, &mut rank))?;
            check("MPI_Comm_size", sys::MPI_Comm_size(raw, &mut size))?;
        }
        Ok(Self { handle, rank, size })
    }

    /// Another reference to the same communicator.
    pub(crate) fn share(&self) -> Self {
        Self { handle: self.handle.clone(), ..*self }
    }

    /// Fails if the communicator has been freed, or MPI has ended.
    pub(crate) fn ensure_live(&self) -> Result<()> {
        self.handle.raw().map(drop)
    }

    /// The Fortran handle, valid while this value lives.
    pub fn to_fortran(&self) -> i32 {
        // SAFETY: the handle is live or null, and the constant never changes.
        unsafe { sys::RSMPI_Comm_c2f(self.handle.raw().unwrap_or(sys::RSMPI_COMM_NULL)) }
    }

    /// This process's rank.
    pub fn rank(&self) -> i32 {
        self.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> i32 {
        self.size
    }

    /// Fails unless `rank`, the argument `name`, is one of this communicator's.
    pub(crate) fn check_rank(&self, name: &str, rank: i32) -> Result<()> {
        ensure!(
            (0..self.size).contains(&rank),
            InvalidArgument,
            "{name} is {rank}, a rank that does not exist; the communicator has ranks 0 to {}",
            self.size - 1
        );
        Ok(())
    }

    /// Fails unless every MPI accepts `tag`.
    pub(crate) fn check_tag(tag: i32) -> Result<()> {
        ensure!((0..=32_767).contains(&tag), InvalidArgument, "tag is {tag}; pass one from 0 to 32767");
        Ok(())
    }

    /// Starts to send `bytes` at `address`.
    ///
    /// # Safety
    /// The memory must be of a kind that MPI takes, and stay unchanged until the request is complete.
    #[inline]
    pub unsafe fn isend(&self, address: usize, bytes: usize, rank: i32, tag: i32) -> Result<Request> {
        // SAFETY: the caller keeps the buffer until the request is complete.
        unsafe { self.start_send(sys::MPI_Isend, address, bytes, rank, tag) }
    }

    /// As [`Comm::isend`], but complete only once the receiver has matched the message.
    pub(crate) unsafe fn issend(&self, address: usize, bytes: usize, rank: i32, tag: i32) -> Result<Request> {
        // SAFETY: the caller keeps the buffer until the request is complete.
        unsafe { self.start_send(sys::MPI_Issend, address, bytes, rank, tag) }
    }

    #[inline]
    unsafe fn start_send(
        &self,
        call: SendCall,
        address: usize,
        bytes: usize,
        rank: i32,
        tag: i32,
    ) -> Result<Request> {
        let (count, mut request) = (count_of(bytes)?, Request::default());
        // SAFETY: the caller keeps the buffer valid.
        let code = unsafe {
            call(address as _, count, sys::RSMPI_UINT8_T, rank, tag, self.handle.raw()?, &mut request.0)
        };
        check("MPI_Isend", code).map(|()| request)
    }

    /// Starts to receive at most `bytes` at `address`.
    ///
    /// # Safety
    /// The memory must be of a kind that MPI takes, and be left to MPI until the request is complete.
    #[inline]
    pub unsafe fn irecv(&self, address: usize, bytes: usize, rank: i32, tag: i32) -> Result<Request> {
        let (count, mut request) = (count_of(bytes)?, Request::default());
        // SAFETY: the caller keeps the buffer valid.
        let code = unsafe {
            sys::MPI_Irecv(
                address as _,
                count,
                sys::RSMPI_UINT8_T,
                rank,
                tag,
                self.handle.raw()?,
                &mut request.0,
            )
        };
        check("MPI_Irecv", code).map(|()| request)
    }

    /// Matches a waiting message, from `rank` or from anyone.
    pub(crate) fn try_match(&self, rank: Option<i32>, tag: i32) -> Result<Option<Matched>> {
        let (mut found, mut message) = (0, MaybeUninit::zeroed());
        let (raw, mut status) = (self.handle.raw()?, MaybeUninit::<sys::MPI_Status>::zeroed());
        // SAFETY: the communicator is live, and zeros are a valid handle and status until a match fills them.
        unsafe {
            let rank = rank.unwrap_or(sys::RSMPI_ANY_SOURCE);
            let code =
                sys::MPI_Improbe(rank, tag, raw, &mut found, message.as_mut_ptr(), status.as_mut_ptr());
            let (message, status) = (message.assume_init(), status.assume_init());
            let matched = || Matched { message, rank: status.MPI_SOURCE, bytes: bytes_of(&status) };
            check("MPI_Improbe", code).map(|()| (found != 0).then(matched))
        }
    }
}

impl Matched {
    /// Starts to receive the message.
    ///
    /// # Safety
    /// Its bytes at `into` must be left to MPI until the request is complete.
    pub(crate) unsafe fn receive(mut self, into: HostAddress) -> Result<Request> {
        let (count, mut request) = (count_of(self.bytes)?, Request::default());
        // SAFETY: the message is matched and is received only once, into memory that the caller keeps.
        let code = unsafe {
            sys::MPI_Imrecv(into.pointer(), count, sys::RSMPI_UINT8_T, &mut self.message, &mut request.0)
        };
        check("MPI_Imrecv", code).map(|()| request)
    }
}
