//! Building blocks for solvers that keep their own driver: pack and unpack on the GPU, and MPI requests.

use std::ffi::c_void;

use crate::core::Settings;
use crate::core::error::{ensure, failure, with_capacity};
use crate::core::limits::{MAX_COMPONENTS, MAX_ENTRIES, MAX_PEERS};
use crate::core::{DeviceAddress, Timeouts};
use crate::core::{Element, Memory, Op, Result, Span};
use crate::engine::arrays::check_span;
use crate::sys::gpu::{DeviceContext, Image, Kernel, Stream};
use crate::sys::mpi::{self, Comm, Request};
use crate::sys::os;
use crate::sys::wait::Waiter;

static IMAGE: Image = Image {
    ptx: include_str!("../../csrc/ptx/blocks.ptx"),
    kernels: &[c"pack_32", c"pack_64", c"unpack_f32", c"unpack_f64", c"unpack_i32", c"unpack_i64"],
};

/// Entries `offset..offset + count` of a buffer, and where they lie in `u`. All arrays are on the GPU.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// The type of `u` and `buffer`.
    pub element: Element,
    /// The array. Component `c` of position `p` is at `c * stride + p`.
    pub u: *mut c_void,
    /// The buffer. Component `c` of entry `j` is at `components * j + c`.
    pub buffer: *mut c_void,
    /// Each entry's position, from 1; negated wherever a position occurs more than once.
    /// An index past the end of `u`'s allocation is passed over.
    pub indices: *const i32,
    /// The first entry.
    pub offset: usize,
    /// The number of entries.
    pub count: usize,
    /// The number of components.
    pub components: usize,
    /// The distance between components in `u`.
    pub stride: usize,
}

/// `Transfer` in `blocks.cuh`.
#[repr(C)]
struct Arguments {
    u: usize,
    buffer: usize,
    indices: usize,
    count: usize,
    stride: usize,
    length: usize,
    components: u32,
    op: u32,
}

/// Queues `buffer[j] = u[indices[j]]`.
///
/// # Safety
/// The arrays must stay valid, and be left alone, until the work has run.
pub unsafe fn pack(transfer: &Transfer, stream: Stream) -> Result<()> {
    // SAFETY: the two calls have the same conditions.
    unsafe { launch(transfer.element.bytes() / 8, transfer, Op::Copy, stream) }
}

/// Queues `u[indices[j]] = op(u[indices[j]], buffer[j])`. A repeated position is folded in any order.
///
/// # Safety
/// As for [`pack`].
pub unsafe fn unpack(transfer: &Transfer, op: Op, stream: Stream) -> Result<()> {
    // SAFETY: the two calls have the same conditions.
    unsafe { launch(1 + transfer.element as usize, transfer, op, stream) }
}

unsafe fn launch(kernel: usize, transfer: &Transfer, op: Op, stream: Stream) -> Result<()> {
    let Transfer { element, u, buffer, indices, offset, count, components, stride } = *transfer;
    ensure!(components >= 1, InvalidArgument, "components is 0; pass at least 1");
    ensure!(
        components <= MAX_COMPONENTS,
        Limit,
        "components is {components}, past the limit of {MAX_COMPONENTS}"
    );
    let end = offset.saturating_add(count);
    ensure!(
        end.max(stride) <= MAX_ENTRIES,
        Limit,
        "offset + count is {end} and stride {stride}; the limit is {MAX_ENTRIES}"
    );
    if count == 0 {
        return Ok(());
    }
    ensure!(components == 1 || stride > 0, InvalidArgument, "stride is 0; pass the length of one component");
    let gpu = DeviceContext::current()?;
    let check = |name: &str, data: *mut c_void, element: Element, count: usize| {
        check_span(Span { data, size: None }, name, element, Memory::Device, count)
    };
    let last_start = (components - 1) * stride;
    let home = check("u", u, element, last_start + 1)?.unwrap_or_default();
    check("buffer", buffer, element, end * components)?;
    check("indices", indices.cast_mut().cast(), Element::I32, end)?;
    let arguments = Arguments {
        u: u as usize,
        buffer: buffer as usize + offset * components * element.bytes(),
        indices: indices as usize + offset * size_of::<i32>(),
        count,
        stride,
        length: home.bytes_from(DeviceAddress(u as usize)) / element.bytes() - last_start,
        components: components as u32,
        op: op as u32,
    };
    // SAFETY: the kernel stays inside the allocations just checked, which the caller keeps.
    unsafe { gpu.load(&IMAGE)?[kernel].launch((count as u32).div_ceil(Kernel::THREADS), stream, &arguments) }
}

/// An array of MPI requests, indexed from 0. Its waits report and time out as a plan's do.
pub struct Requests {
    comm: Comm,
    /// Each request, with its peer.
    requests: Vec<(Request, i32)>,
    timeouts: Timeouts,
    cuda_aware: bool,
}

impl Requests {
    /// `count` inactive requests on `comm`.
    pub fn new(comm: Comm, count: usize) -> Result<Self> {
        ensure!(count <= 2 * MAX_PEERS, Limit, "count is {count}, past the limit of {}", 2 * MAX_PEERS);
        let mut requests = with_capacity(count)?;
        requests.resize_with(count, Default::default);
        Ok(Self { comm, requests, timeouts: Settings::from_env()?.timeouts, cuda_aware: mpi::cuda_aware()? })
    }

    /// Starts to send `bytes` that begin `offset_bytes` after `buffer`.
    ///
    /// # Safety
    /// The range must stay valid and unchanged until the request is complete.
    pub unsafe fn isend(
        &mut self,
        index: usize,
        buffer: *const c_void,
        offset_bytes: usize,
        bytes: usize,
        rank: i32,
        tag: i32,
    ) -> Result<()> {
        let address = self.admit(index, buffer as usize, offset_bytes, bytes, rank, tag)?;
        // SAFETY: the caller keeps the range, and MPI takes this kind of memory.
        self.requests[index] = (unsafe { self.comm.isend(address, bytes, rank, tag) }?, rank);
        Ok(())
    }

    /// Starts to receive at most `bytes`, from `offset_bytes` after `buffer` on.
    ///
    /// # Safety
    /// The range must be left to MPI until the request is complete.
    pub unsafe fn irecv(
        &mut self,
        index: usize,
        buffer: *mut c_void,
        offset_bytes: usize,
        bytes: usize,
        rank: i32,
        tag: i32,
    ) -> Result<()> {
        let address = self.admit(index, buffer as usize, offset_bytes, bytes, rank, tag)?;
        // SAFETY: the caller keeps the range, and MPI takes this kind of memory.
        self.requests[index] = (unsafe { self.comm.irecv(address, bytes, rank, tag) }?, rank);
        Ok(())
    }

    /// Whether a request is complete, or was never started.
    pub fn test(&mut self, index: usize) -> Result<bool> {
        self.request(index)?.test()
    }

    /// Waits for the first `count` requests.
    pub fn wait_all(&mut self, count: usize) -> Result<()> {
        while self.wait_any(count)?.is_some() {}
        Ok(())
    }

    /// Waits for one of the first `count` requests, and returns its index; `None` if none is active.
    pub fn wait_any(&mut self, count: usize) -> Result<Option<usize>> {
        mpi::ensure_not_finalized("exchange")?;
        let (made, mut waiter) = (self.requests.len(), Waiter::new(self.timeouts));
        let too_many =
            || failure!(InvalidArgument, "count is {count} but there are {made} requests; pass at most that");
        let requests = self.requests.get_mut(..count).ok_or_else(too_many)?;
        while requests.iter().any(|(request, _)| request.is_active()) {
            for (index, (request, _)) in requests.iter_mut().enumerate() {
                if request.is_active() && request.test()? {
                    return Ok(Some(index));
                }
            }
            let active = || requests.iter().filter(|(request, _)| request.is_active());
            waiter.pause(|| {
                active().map(|(_, rank)| format!("rank {rank} (mpi)")).collect::<Vec<_>>().join(", ")
            })?;
        }
        Ok(None)
    }

    fn request(&mut self, index: usize) -> Result<&mut Request> {
        mpi::ensure_not_finalized("exchange")?;
        let (number, made) = (index.saturating_add(1), self.requests.len());
        let missing =
            || failure!(InvalidArgument, "request number {number} does not exist; there are {made}");
        self.requests.get_mut(index).map(|(request, _)| request).ok_or_else(missing)
    }

    fn admit(
        &mut self,
        index: usize,
        buffer: usize,
        offset_bytes: usize,
        bytes: usize,
        rank: i32,
        tag: i32,
    ) -> Result<usize> {
        ensure!(
            self.request(index)?.test()?,
            InvalidState,
            "request number {} is still active; wait for it first",
            index + 1
        );
        self.comm.check_rank("rank", rank)?;
        Comm::check_tag(tag)?;
        let address = buffer.wrapping_add(offset_bytes);
        ensure!(bytes == 0 || buffer != 0, InvalidArgument, "buffer is a null pointer; allocate it first");
        ensure!(
            bytes == 0 || self.cuda_aware || os::is_host_memory(address),
            Unsupported,
            "buffer ({address:#x}) is not host memory and this MPI is not CUDA-aware; use a plan, whose `staged` \
             transport works with any MPI"
        );
        Ok(address)
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        self.requests.drain(..).for_each(|(request, _)| _ = request.abandon());
    }
}
