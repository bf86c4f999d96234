//! Building blocks for solvers that keep their own exchange driver.

use std::ffi::c_void;

use super::context::communicator;
use super::handle::{self, Handle};
use super::{args, guard, haloex_status};
use crate::core::Result;
use crate::core::error::ensure;
use crate::front::blocks::{self, Requests, Transfer};
use crate::sys::gpu::Stream;

/// A numbered set of MPI requests on one communicator.
pub struct haloex_reqs;

impl Handle for haloex_reqs {
    type Object = Numbered;
    const NOUN: &str = "request set";
}

/// Requests that are numbered from 1.
pub(super) struct Numbered {
    requests: Requests,
    count: i32,
}

impl Numbered {
    fn index(&self, i: i32) -> Result<usize> {
        let count = self.count;
        ensure!(
            (1..=count).contains(&i),
            InvalidArgument,
            "i is {i} but there are {count} requests; count from 1"
        );
        Ok(i as usize - 1)
    }
}

/// `buf[j] = u[dof[j] - 1]` for `n` values of j from `offset`, queued on `stream`. All three arrays
/// are on the device.
///
/// # Safety
/// The arrays stay the caller's, and must live until the queued work has run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gs_pack(
    element: i32,
    u: *const c_void,
    buf: *mut c_void,
    dof: *const i32,
    offset: i64,
    n: i64,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: this is the vector call with one component, so it asks the same of the arrays and the stream.
    unsafe { haloex_gs_pack_vec(element, u, buf, dof, offset, n, 1, 0, stream) }
}

/// The reverse of `haloex_gs_pack`, folding with `op`. An index that occurs more than once must be
/// negated at every occurrence; such entries fold in no fixed order.
///
/// # Safety
/// As for `haloex_gs_pack`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gs_unpack(
    element: i32,
    u: *mut c_void,
    op: i32,
    buf: *const c_void,
    dof: *const i32,
    offset: i64,
    n: i64,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: this is the vector call with one component, so it asks the same of the arrays and the stream.
    unsafe { haloex_gs_unpack_vec(element, u, op, buf, dof, offset, n, 1, 0, stream) }
}

fn transfer(
    element: i32,
    u: *const c_void,
    buf: *const c_void,
    dof: *const i32,
    [offset, n, nc, ns]: [i64; 4],
) -> Result<Transfer> {
    Ok(Transfer {
        element: element.try_into()?,
        u: u.cast_mut(),
        buffer: buf.cast_mut(),
        indices: dof,
        offset: args::count("offset", offset)?,
        count: args::count("n", n)?,
        components: args::count("nc", nc)?,
        stride: args::count("ns", ns)?,
    })
}

/// `haloex_gs_pack` for `nc` components: `buf[nc * j + c] = u[ns * c + dof[j] - 1]`.
///
/// # Safety
/// As for `haloex_gs_pack`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gs_pack_vec(
    element: i32,
    u: *const c_void,
    buf: *mut c_void,
    dof: *const i32,
    offset: i64,
    n: i64,
    nc: i32,
    ns: i64,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for device arrays that live until the queued kernel has run, and a live stream.
    guard(|| unsafe {
        blocks::pack(&transfer(element, u, buf, dof, [offset, n, nc.into(), ns])?, Stream::from_raw(stream))
    })
}

/// The reverse of `haloex_gs_pack_vec`, folding as `haloex_gs_unpack` does.
///
/// # Safety
/// As for `haloex_gs_pack`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gs_unpack_vec(
    element: i32,
    u: *mut c_void,
    op: i32,
    buf: *const c_void,
    dof: *const i32,
    offset: i64,
    n: i64,
    nc: i32,
    ns: i64,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for device arrays that live until the queued kernel has run, and a live stream.
    guard(|| unsafe {
        blocks::unpack(
            &transfer(element, u, buf, dof, [offset, n, nc.into(), ns])?,
            op.try_into()?,
            Stream::from_raw(stream),
        )
    })
}

/// Makes room for `n` requests on `comm`, which is `MPI_Comm_c2f(communicator)` or HALOEX_COMM_WORLD.
///
/// # Safety
/// The communicator is borrowed, and must outlive the requests. The caller owns `*reqs` until
/// `haloex_free_reqs`; it is null after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_init_reqs(n: i32, comm: i32, reqs: *mut *mut haloex_reqs) -> haloex_status {
    let make =
        || Ok(Numbered { requests: Requests::new(communicator(comm)?, args::count("n", n)?)?, count: n });
    // SAFETY: the header asks for a writable `*reqs`, and `create` refuses a null or unaligned pointer.
    guard(|| unsafe { handle::create(reqs, make) })
}

/// Frees the requests and nulls `*reqs`; does nothing if that is null.
///
/// # Safety
/// Ownership passes to the library. Other copies of the handle give an error from then on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_free_reqs(reqs: *mut *mut haloex_reqs) -> haloex_status {
    // SAFETY: the header asks for the address of the caller's handle, and `free` checks the handle itself.
    guard(|| unsafe { handle::free(reqs) })
}

/// Starts to send `bytes` from `offset_bytes` into `buf`, as request `i`, which counts from 1.
///
/// # Safety
/// The buffer stays the caller's, and must not change until the request is complete.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_isend(
    buf: *const c_void,
    offset_bytes: i64,
    bytes: i64,
    rank: i32,
    tag: i32,
    reqs: *mut haloex_reqs,
    i: i32,
) -> haloex_status {
    guard(|| {
        let (offset_bytes, bytes) =
            (args::count("offset_bytes", offset_bytes)?, args::count("bytes", bytes)?);
        // SAFETY: the header asks that the buffer stay unchanged until the request is complete.
        handle::with(reqs, |reqs| unsafe {
            reqs.requests.isend(reqs.index(i)?, buf, offset_bytes, bytes, rank, tag)
        })
    })
}

/// Starts to receive at most `bytes` at `offset_bytes` into `buf`, as request `i`.
///
/// # Safety
/// The buffer stays the caller's, and must be left alone until the request is complete.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_irecv(
    buf: *mut c_void,
    offset_bytes: i64,
    bytes: i64,
    rank: i32,
    tag: i32,
    reqs: *mut haloex_reqs,
    i: i32,
) -> haloex_status {
    guard(|| {
        let (offset_bytes, bytes) =
            (args::count("offset_bytes", offset_bytes)?, args::count("bytes", bytes)?);
        // SAFETY: the header asks that the buffer be left to MPI until the request is complete.
        handle::with(reqs, |reqs| unsafe {
            reqs.requests.irecv(reqs.index(i)?, buf, offset_bytes, bytes, rank, tag)
        })
    })
}

/// Sets `*flag` to 1 if request `i` is complete or was never started, and to 0 otherwise.
///
/// # Safety
/// The caller owns `flag`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_test(reqs: *mut haloex_reqs, i: i32, flag: *mut i32) -> haloex_status {
    guard(|| {
        // SAFETY: the header asks for a writable `flag`, and `output` refuses a null or unaligned pointer.
        let flag = unsafe { args::output("flag", flag) }?;
        flag.write(handle::with(reqs, |reqs| reqs.requests.test(reqs.index(i)?))?.into());
        Ok(())
    })
}

/// Waits for the first `n` requests. They stay the caller's, and can be started again.
#[unsafe(no_mangle)]
pub extern "C" fn haloex_waitall(n: i32, reqs: *mut haloex_reqs) -> haloex_status {
    guard(|| handle::with(reqs, |reqs| reqs.requests.wait_all(args::count("n", n)?)))
}

/// Waits for one of the first `n` requests and sets `*i` to its number, or to 0 once none is active.
///
/// # Safety
/// The caller owns `i`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_waitany(n: i32, reqs: *mut haloex_reqs, i: *mut i32) -> haloex_status {
    guard(|| {
        // SAFETY: the header asks for a writable `i`, and `output` refuses a null or unaligned pointer.
        let i = unsafe { args::output("i", i) }?;
        let index = handle::with(reqs, |reqs| reqs.requests.wait_any(args::count("n", n)?))?;
        i.write(index.map_or(0, |index| index as i32 + 1));
        Ok(())
    })
}
