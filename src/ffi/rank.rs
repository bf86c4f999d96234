//! The rank handler.

use std::ffi::c_char;
use std::time::Duration;

use super::args::{self, Options};
use super::device::write_text;
use super::handle::{self, Handle};
use super::{guard, haloex_status};
use crate::core::Result;
use crate::front::rank::{self, Rank, RankOptions};
use crate::sys::mpi;

/// This process's place in the job: its rank, its node and its GPU.
pub struct haloex_rank;

impl Handle for haloex_rank {
    type Object = Rank;
    const NOUN: &str = "rank handler";
}

/// Fill it with `haloex_rank_options_default`, then change what differs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct haloex_rank_options {
    /// The size of this struct as the caller knows it.
    pub struct_size: usize,
    /// Whether to start MPI if it does not run yet; otherwise that is an error. Default: 1.
    pub start_mpi: i32,
    /// Whether MPI_THREAD_MULTIPLE is needed. Default: 0.
    pub threads: i32,
    /// Whether to take a GPU, as `haloex_rank_bind_device` does, but with its context made before
    /// MPI starts. Default: 0.
    pub use_device: i32,
    /// The fewest digits of the rank in the prefix, from 1 to 32. Default: 5.
    pub prefix_digits: i32,
}

// SAFETY: the struct is `repr(C)`, starts with `struct_size`, has no padding, and its fields allow any bits.
unsafe impl Options for haloex_rank_options {
    const NAME: &str = "haloex_rank_options";
    const DEFAULT: Self = Self {
        struct_size: size_of::<Self>(),
        start_mpi: 1,
        threads: 0,
        use_device: 0,
        prefix_digits: rank::PREFIX_DIGITS,
    };
}

/// What a rank handler knows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct haloex_rank_info {
    /// The rank in MPI_COMM_WORLD.
    pub rank: i32,
    /// The ranks of the job.
    pub rank_count: i32,
    /// The rank on this node.
    pub node_rank: i32,
    /// The ranks on this node.
    pub node_rank_count: i32,
    /// The Fortran handle of the node's communicator, which the handler owns.
    pub node_comm: i32,
    /// The GPU that this rank has taken, from 0; -1 for none.
    pub device: i32,
    /// This rank's share of the node's memory, or of the job's cgroup limit if that is lower.
    pub host_memory_bytes: i64,
    /// This rank's share of its GPU's memory; 0 without a GPU.
    pub device_memory_bytes: i64,
    /// What opens each line that this rank prints, such as `[mpi-00003]`.
    pub prefix: [c_char; 40],
}

/// Sets `*options` to the defaults. Pass `sizeof *options` as `struct_size`.
///
/// # Safety
/// The caller owns the struct.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_rank_options_default(
    options: *mut haloex_rank_options,
    struct_size: usize,
) -> haloex_status {
    // SAFETY: the header asks for `struct_size` writable bytes at `options`, and no more are written.
    guard(|| unsafe { args::write_defaults(options, struct_size) })
}

/// Starts or adopts MPI, and makes a handler. Collective over MPI_COMM_WORLD; fails on all ranks or none.
///
/// # Safety
/// `options` is null for the defaults, and is read during the call only. The caller owns `*rank`
/// until `haloex_rank_free` or `haloex_rank_finalize`; it is null after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_rank_create(
    options: *const haloex_rank_options,
    rank: *mut *mut haloex_rank,
) -> haloex_status {
    let make = || {
        // SAFETY: the header asks for null, or for options of the size that their first field gives.
        let options = unsafe { args::options(options) }?;
        Rank::new(&RankOptions {
            start_mpi: options.start_mpi != 0,
            threads: options.threads != 0,
            use_device: options.use_device != 0,
            prefix_digits: options.prefix_digits,
        })
    };
    // SAFETY: the header asks for a writable `*rank`, and `create` refuses a null or unaligned pointer.
    guard(|| unsafe { handle::create(rank, make) })
}

/// Takes a GPU and makes it current on this thread, as `cudaSetDevice` does. The ranks of a node that
/// see the same GPUs take them in turn. Collective over MPI_COMM_WORLD; fails on all ranks or none.
#[unsafe(no_mangle)]
pub extern "C" fn haloex_rank_bind_device(rank: *mut haloex_rank) -> haloex_status {
    guard(|| handle::with(rank, |rank| rank.bind_device().map(drop)))
}

/// Fills `*info`. Pass `sizeof *info` as `struct_size`.
///
/// # Safety
/// The caller owns the struct.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_rank_get_info(
    rank: *const haloex_rank,
    info: *mut haloex_rank_info,
    struct_size: usize,
) -> haloex_status {
    let read = |rank: &mut Rank| {
        rank.ensure_running()?;
        Ok(haloex_rank_info {
            rank: rank.world().rank(),
            rank_count: rank.world().size(),
            node_rank: rank.node().rank(),
            node_rank_count: rank.node().size(),
            node_comm: rank.node().to_fortran(),
            device: rank.binding().map_or(-1, |binding| binding.ordinal),
            host_memory_bytes: rank.host_memory_bytes(),
            device_memory_bytes: rank.device_memory_bytes(),
            prefix: super::device::characters(rank.prefix()),
        })
    };
    // SAFETY: the header asks for `struct_size` writable bytes at `info`, and no more are written.
    guard(|| unsafe { args::write_struct("info", info, struct_size, handle::with(rank, read)?) })
}

/// Writes what the handler knows as lines of text, without the prefix. 2,048 bytes are enough.
///
/// # Safety
/// The caller owns `text`, which holds `text_bytes` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_rank_describe(
    rank: *const haloex_rank,
    text: *mut c_char,
    text_bytes: usize,
) -> haloex_status {
    // SAFETY: the header asks for `text_bytes` writable bytes at `text`.
    guard(|| handle::with(rank, |rank| unsafe { write_text(&rank.to_string(), text, text_bytes) }))
}

/// Keeps C's buffered output ahead of ours.
fn flush_c_streams() {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Prints each line of `message` behind the prefix to standard output.
///
/// # Safety
/// `message` is null or a C string, and is read during the call only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_rank_print(
    rank: *const haloex_rank,
    message: *const c_char,
) -> haloex_status {
    guard(|| {
        // SAFETY: the header asks that `message` be null or a C string, and the text is copied at once.
        let message = unsafe { args::text(message) }.unwrap_or_default();
        flush_c_streams();
        handle::with(rank, |rank| {
            rank.print(&message);
            Ok(())
        })
    })
}

/// Prints `message` behind the prefix to standard error, and ends the whole job with `code`, or with 1
/// if that would read as success. One rank alone may call it, and `rank` may be null. Never returns.
///
/// # Safety
/// `message` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_rank_abort(rank: *const haloex_rank, code: i32, message: *const c_char) {
    let prefix = handle::with(rank, |rank| Ok(rank.prefix().to_owned()));
    // SAFETY: the header asks that `message` be null or a C string, and the text is copied at once.
    let message = unsafe { args::text(message) }.unwrap_or_else(|| "abort".into());
    flush_c_streams();
    rank::abort(&prefix.unwrap_or_else(|_| rank::default_prefix()), code, &message)
}

/// The body of an export that gives a time, if `seconds` is not null.
///
/// # Safety
/// `seconds` must be null or writable.
unsafe fn timed(
    rank: *const haloex_rank,
    seconds: *mut f64,
    body: impl FnOnce(&mut Rank) -> Result<Duration>,
) -> haloex_status {
    guard(|| {
        let time = handle::with(rank, body)?;
        if !seconds.is_null() {
            // SAFETY: `seconds` is not null here, so it is writable.
            unsafe { args::output("seconds", seconds) }?.write(time.as_secs_f64());
        }
        Ok(())
    })
}

/// Waits for all ranks, with a round's hang report and timeout, and gives the time since `haloex_rank_create`.
///
/// # Safety
/// `seconds` is the caller's, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_rank_barrier(rank: *mut haloex_rank, seconds: *mut f64) -> haloex_status {
    // SAFETY: the header asks that `seconds` be null or writable.
    unsafe { timed(rank, seconds, |rank| rank.barrier()) }
}

/// Starts the timer.
#[unsafe(no_mangle)]
pub extern "C" fn haloex_rank_tic(rank: *mut haloex_rank) -> haloex_status {
    guard(|| {
        handle::with(rank, |rank| {
            rank.tic();
            Ok(())
        })
    })
}

/// Gives the time since `haloex_rank_tic`.
///
/// # Safety
/// `seconds` is the caller's, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_rank_toc(rank: *mut haloex_rank, seconds: *mut f64) -> haloex_status {
    // SAFETY: the header asks that `seconds` be null or writable.
    unsafe { timed(rank, seconds, |rank| Ok(rank.toc())) }
}

/// Gives what the last `haloex_rank_toc` gave.
///
/// # Safety
/// `seconds` is the caller's, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_rank_elapsed(rank: *const haloex_rank, seconds: *mut f64) -> haloex_status {
    // SAFETY: the header asks that `seconds` be null or writable.
    unsafe { timed(rank, seconds, |rank| Ok(rank.elapsed())) }
}

/// Frees a handler and its node communicator, and nulls `*rank`; does nothing if that is null. MPI
/// keeps running.
///
/// # Safety
/// Ownership passes to the library. Other copies of the handle give an error from then on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_rank_free(rank: *mut *mut haloex_rank) -> haloex_status {
    // SAFETY: the header asks for the address of the caller's handle, and `free` checks the handle itself.
    guard(|| unsafe { handle::free(rank) })
}

/// `haloex_rank_free`, and then `MPI_Finalize` if MPI runs, whoever started it.
///
/// # Safety
/// As for `haloex_rank_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_rank_finalize(rank: *mut *mut haloex_rank) -> haloex_status {
    // The other ranks wait for this one, so it finalizes even if its handle is bad.
    // SAFETY: the header asks for the address of the caller's handle, and `free` checks the handle itself.
    guard(|| unsafe { handle::free(rank) }.and(mpi::finalize()))
}
