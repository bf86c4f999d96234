//! Rings.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null;

use super::args::{self, Options};
use super::array::haloex_array;
use super::constants::{HALOEX_COMM_WORLD, HALOEX_F64, HALOEX_MEMORY_HOST, HALOEX_TRANSPORT_NONE};
use super::handle::{self, Handle};
use super::{guard, haloex_status};
use crate::core::array::Array;
use crate::core::error::ensure;
use crate::core::limits::MAX_RING_FIELDS;
use crate::core::{Number, Result};
use crate::front::ring::{HALO_ARRAYS, LazyRing};
use crate::front::{Halo, Ring};
use crate::sys::gpu::Stream;
use crate::sys::mpi;

/// Exchanges contiguous halos with a previous and a next rank, with no collective set-up.
pub struct haloex_ring;

impl Handle for haloex_ring {
    type Object = LazyRing;
    const NOUN: &str = "ring";
}

/// One field's four arrays.
#[repr(C)]
pub struct haloex_halo {
    /// Gets the previous rank's `send_end`.
    pub recv_start: haloex_array,
    /// Gets the next rank's `send_start`.
    pub recv_end: haloex_array,
    /// Goes to the previous rank.
    pub send_start: haloex_array,
    /// Goes to the next rank.
    pub send_end: haloex_array,
}

/// Fill it with `haloex_ring_options_default`, then change what differs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct haloex_ring_options {
    /// The size of this struct as the caller knows it.
    pub struct_size: usize,
    /// The arrays' element type. Default: HALOEX_F64.
    pub element: i32,
    /// Where the arrays live. Default: HALOEX_MEMORY_HOST.
    pub memory: i32,
    /// The ring's MPI tag, which nothing else on the communicator may use. Default: 1234.
    pub tag: i32,
    /// Must stay 0.
    pub reserved: i32,
    /// A list written as HALOEX_TRANSPORT is, which narrows that setting. Default: null.
    pub transports: *const c_char,
}

// SAFETY: the struct is `repr(C)`, starts with `struct_size`, has no padding, and its fields allow any bits.
unsafe impl Options for haloex_ring_options {
    const NAME: &str = "haloex_ring_options";
    const DEFAULT: Self = Self {
        struct_size: size_of::<Self>(),
        element: HALOEX_F64,
        memory: HALOEX_MEMORY_HOST,
        tag: 1234,
        reserved: 0,
        transports: null(),
    };
}

impl haloex_halo {
    #[inline(always)]
    fn plain(&self, number: Number) -> Option<Halo> {
        Some(Halo {
            recv_start: self.recv_start.plain_span(number)?,
            recv_end: self.recv_end.plain_span(number)?,
            send_start: self.send_start.plain_span(number)?,
            send_end: self.send_end.plain_span(number)?,
        })
    }

    /// The arrays, in the order of [`HALO_ARRAYS`].
    #[inline]
    fn arrays(&self, field: usize, element: Number) -> Result<[Array; 4]> {
        let array = |array: &haloex_array, place: usize| {
            array.elements(format_args!("{} of field {}", HALO_ARRAYS[place], field + 1), element)
        };
        Ok([
            array(&self.recv_start, 0)?,
            array(&self.recv_end, 1)?,
            array(&self.send_start, 2)?,
            array(&self.send_end, 3)?,
        ])
    }
}

/// Converts the halos' descriptions, and gives them to `body`. `sides` says whether there is a previous and a next rank.
///
/// # Safety
/// `halos` must be null, or `fields` of them must be readable there and be as they say.
#[inline]
unsafe fn with_halos(
    ring: &mut LazyRing,
    halos: *const haloex_halo,
    fields: i32,
    count: usize,
    sides: impl FnOnce() -> [bool; 2],
    body: impl FnOnce(&mut LazyRing, &[Halo]) -> Result<()>,
) -> Result<()> {
    ensure!(fields >= 1, InvalidArgument, "fields is {fields}; pass at least one halo");
    let fields = fields as usize;
    ensure!(
        fields <= MAX_RING_FIELDS,
        Limit,
        "fields is {fields}, past the limit of {MAX_RING_FIELDS}; split the exchange"
    );
    // SAFETY: the caller lends `fields` halos for this call.
    let halos = unsafe { args::slice("halos", halos, fields) }?;
    let mut plain = [const { MaybeUninit::<Halo>::uninit() }; MAX_RING_FIELDS];
    for (halo, plain) in halos.iter().zip(&mut plain) {
        match halo.plain(ring.number) {
            Some(halo) => plain.write(halo),
            // SAFETY: the arrays are as the caller of the export describes them.
            None => return unsafe { with_any_halos(ring, halos, count, sides(), body) },
        };
    }
    // SAFETY: that many halos were just written.
    body(ring, unsafe { std::slice::from_raw_parts(plain.as_ptr().cast(), fields) })
}

/// [`with_halos`] for arrays that may be complex, have gaps, or leave out their type or size.
///
/// # Safety
/// The halos must be as they say.
#[inline(never)]
unsafe fn with_any_halos(
    ring: &mut LazyRing,
    halos: &[haloex_halo],
    count: usize,
    sides: [bool; 2],
    body: impl FnOnce(&mut LazyRing, &[Halo]) -> Result<()>,
) -> Result<()> {
    let mut all = [[Array::ABSENT; 4]; MAX_RING_FIELDS];
    for (index, halo) in halos.iter().enumerate() {
        all[index] = halo.arrays(index, ring.number)?;
    }
    if all[..halos.len()].as_flattened().iter().any(|array| array.with_gaps().is_some()) {
        // SAFETY: the caller vouches for the arrays.
        return unsafe { ring.with_sections(&all[..halos.len()], count, sides, body) };
    }
    let spans = all.map(|arrays| {
        let [recv_start, recv_end, send_start, send_end] = arrays.map(|array| array.span());
        Halo { recv_start, recv_end, send_start, send_end }
    });
    body(ring, &spans[..halos.len()])
}

/// Fills `options` with the defaults. Pass `sizeof *options` as `struct_size`.
///
/// # Safety
/// The caller owns `options`, and exactly `struct_size` bytes of it are written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_ring_options_default(
    options: *mut haloex_ring_options,
    struct_size: usize,
) -> haloex_status {
    // SAFETY: the header asks for `struct_size` writable bytes at `options`, and no more are written.
    guard(|| unsafe { args::write_defaults(options, struct_size) })
}

/// Makes a ring on `comm`, which is `MPI_Comm_c2f(communicator)` or HALOEX_COMM_WORLD. With the
/// latter, MPI need not run before `haloex_ring_exchange`. Not collective. Null `options` mean the
/// defaults.
///
/// # Safety
/// The options are read during the call only. The communicator is borrowed, and must outlive the
/// ring's last exchange. The caller owns `*ring` until `haloex_ring_free`; it is null after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_ring_create(
    comm: i32,
    options: *const haloex_ring_options,
    ring: *mut *mut haloex_ring,
) -> haloex_status {
    // SAFETY: the header asks for options that last through the call, and for a writable `*ring`.
    guard(|| unsafe {
        handle::create(ring, || {
            let haloex_ring_options { element, memory, tag, reserved, transports, .. } =
                args::options(options)?;
            ensure!(reserved == 0, Unsupported, "reserved is {reserved} in haloex_ring_options; leave it 0");
            let (comm, transports) =
                ((comm != HALOEX_COMM_WORLD).then_some(comm), args::text(transports).unwrap_or_default());
            LazyRing::new(comm, tag, element.try_into()?, memory.try_into()?, transports)
        })
    })
}

/// Exchanges the first `count` elements of each array of `halos[0]` to `halos[fields - 1]`. `prev`
/// and `next` may be the same rank, this rank or MPI_PROC_NULL, and like `count` may change from
/// call to call. A host ring returns when the data is here; a device ring queues on `stream`.
///
/// # Safety
/// All stays the caller's. Device arrays must live until the queued work has run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_ring_exchange(
    ring: *mut haloex_ring,
    halos: *const haloex_halo,
    fields: i32,
    count: i64,
    prev: i32,
    next: i32,
    stream: *mut c_void,
) -> haloex_status {
    guard(|| {
        // SAFETY: the header asks for `fields` halos whose arrays live until the work on `stream` has run.
        handle::with(ring, |ring| unsafe {
            let (count, stream) =
                (args::count("count", count)? * ring.number.width(), Stream::from_raw(stream));
            let sides = || [prev, next].map(|rank| rank != mpi::no_rank());
            with_halos(ring, halos, fields, count, sides, |ring, halos| {
                ring.started()?.exchange(halos, count, prev, next, stream)
            })
        })
    })
}

/// The exchange of a rank that is its own neighbour on both sides. Needs no MPI.
///
/// # Safety
/// As for `haloex_ring_exchange`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_ring_wrap(
    ring: *mut haloex_ring,
    halos: *const haloex_halo,
    fields: i32,
    count: i64,
    stream: *mut c_void,
) -> haloex_status {
    guard(|| {
        // SAFETY: the header asks for `fields` halos whose arrays live until the work on `stream` has run.
        handle::with(ring, |ring| unsafe {
            let (count, stream) =
                (args::count("count", count)? * ring.number.width(), Stream::from_raw(stream));
            with_halos(
                ring,
                halos,
                fields,
                count,
                || [true; 2],
                |ring, halos| ring.wrap(halos, count, stream),
            )
        })
    })
}

/// Blocks until the work that `haloex_ring_exchange` queued on the device has run, and returns a
/// failure that it met. Does nothing for a host ring. The ring stays the caller's.
#[unsafe(no_mangle)]
pub extern "C" fn haloex_ring_wait(ring: *mut haloex_ring) -> haloex_status {
    guard(|| handle::with(ring, |ring| ring.ring.as_mut().map_or(Ok(()), Ring::wait)))
}

/// Sets `*transport` to the HALOEX_TRANSPORT_* that reaches `rank`, or to HALOEX_TRANSPORT_NONE
/// before the first exchange with it.
///
/// # Safety
/// The caller owns `transport`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_ring_transport(
    ring: *mut haloex_ring,
    rank: i32,
    transport: *mut i32,
) -> haloex_status {
    guard(|| {
        let found = handle::with(ring, |ring| Ok(ring.ring.as_ref().and_then(|ring| ring.transport(rank))))?;
        // SAFETY: the header asks for a writable `transport`, and `output` refuses a null or unaligned pointer.
        unsafe { args::output("transport", transport) }?
            .write(found.map_or(HALOEX_TRANSPORT_NONE, |found| found as i32));
        Ok(())
    })
}

/// Frees a ring and nulls `*ring`; does nothing if that is null. Not collective, and allowed after
/// MPI_Finalize.
///
/// # Safety
/// Ownership passes to the library. Other copies of the handle give an error from then on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_ring_free(ring: *mut *mut haloex_ring) -> haloex_status {
    // SAFETY: the header asks for the address of the caller's handle, and `free` checks the handle itself.
    guard(|| unsafe { handle::free(ring) })
}
