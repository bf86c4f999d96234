//! The rounds of a plan.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::array::haloex_array;
use super::constants::HALOEX_STRIDE_ADJACENT;
use super::plan::haloex_plan;
use super::{args, guard, haloex_status, handle};
use crate::core::array::Array;
use crate::core::error::ensure;
use crate::core::field::check_array_count;
use crate::core::limits::MAX_SEPARATE_ARRAYS;
use crate::core::{Field, Number, Result};
use crate::front::Plan;
use crate::sys::gpu::{Event, Stream};

/// The `u` of a call: one array and the stride of its components, or one array for each.
#[derive(Clone, Copy)]
pub(super) enum Components {
    Strided(i64),
    Separate,
}

/// Room for a round's separate arrays, which its field borrows.
pub(super) type ArrayRoom = [MaybeUninit<Array>; MAX_SEPARATE_ARRAYS];

pub(super) const ARRAY_ROOM: ArrayRoom = [const { MaybeUninit::uninit() }; MAX_SEPARATE_ARRAYS];

impl Components {
    /// The `count` components of `u`, for arrays of `length` `element`s.
    ///
    /// # Safety
    /// `u` must be null, or the one or `count` arrays must be readable there and be as they say.
    #[inline(always)]
    pub(super) unsafe fn field(
        self,
        element: Number,
        length: usize,
        u: *const haloex_array,
        count: i32,
        room: &mut ArrayRoom,
    ) -> Result<Field<'_>> {
        let count = args::count("components", count)?;
        // SAFETY: both ask of `u` what this function does.
        unsafe {
            match self {
                Self::Strided(stride) => strided(element, length, u, count, stride),
                Self::Separate => separate(element, u, count, room),
            }
        }
    }
}

/// What a call does with `u`: `Begin` has its event, and the others their operation.
#[derive(Clone, Copy)]
enum PlanCall {
    Begin(*mut c_void),
    End(i32),
    Exchange(i32),
}

/// # Safety
/// `u` must be null, or readable and as it says.
#[inline(always)]
unsafe fn strided<'a>(
    element: Number,
    length: usize,
    u: *const haloex_array,
    components: usize,
    stride: i64,
) -> Result<Field<'a>> {
    // SAFETY: `input` refuses null, and any other address is readable.
    let u = unsafe { args::input("u", u) }?.array("u", element)?;
    let is_implied = matches!(stride, 0 | HALOEX_STRIDE_ADJACENT) && components > 1 && length > 0;
    if let Some(size) = u.size.filter(|&size| is_implied && size > 0) {
        // Any other size does not show where the components start.
        ensure!(
            size == components * length,
            InvalidArgument,
            "u holds {size} elements{}, not {components} components of the plan's length, {length}; pass {}",
            u.section.map_or(String::new(), |_| format!(" ({})", u.extents())),
            if stride == 0 { "the stride" } else { "a section with just those" }
        );
    }
    let stride = match stride {
        0 => Some(length),
        HALOEX_STRIDE_ADJACENT => None,
        stride => Some(args::count("stride", stride)?),
    };
    // SAFETY: the array is as the caller of the export describes it.
    unsafe { Field::of_array(element, u, components, stride) }
}

/// # Safety
/// `u` must be null, or `components` arrays must be readable there and be as they say.
unsafe fn separate(
    element: Number,
    u: *const haloex_array,
    components: usize,
    room: &mut ArrayRoom,
) -> Result<Field<'_>> {
    check_array_count(components)?;
    // SAFETY: `slice` refuses null, and any other address has that many arrays.
    for (index, array) in unsafe { args::slice("u", u, components) }?.iter().enumerate() {
        room[index].write(array.array(format_args!("component {} of u", index + 1), element)?);
    }
    // SAFETY: that many arrays were just written, and they are as the caller of the export describes them.
    unsafe { Field::of_arrays(element, std::slice::from_raw_parts(room.as_ptr().cast(), components).into()) }
}

/// # Safety
/// As for the exports.
#[inline(always)]
unsafe fn run(
    plan: *mut haloex_plan,
    u: *const haloex_array,
    count: i32,
    components: Components,
    call: PlanCall,
    stream: *mut c_void,
) -> haloex_status {
    guard(|| {
        // SAFETY: each export passes on its `count` readable arrays, which outlive the round, and a live stream
        // and event.
        handle::with(plan, |plan| unsafe {
            let mut room = ARRAY_ROOM;
            let mut u = components.field(
                Number { element: plan.options().element, is_complex: plan.is_complex },
                plan.length(),
                u,
                count,
                &mut room,
            );
            // The field is used where it was built, since a copy of it would stall on the stores that built it.
            let u = u.as_mut().map_err(|error| error.clone())?;
            let stream = Stream::from_raw(stream);
            match call {
                PlanCall::Begin(event) => {
                    plan.begin(u, stream, (!event.is_null()).then(|| Event::from_raw(event)))
                }
                PlanCall::End(op) => plan.end(u, op.try_into()?, stream),
                PlanCall::Exchange(op) => plan.exchange(u, op.try_into()?, stream),
            }
        })
    })
}

/// Starts a round: reads the entries to send, and sends them. Only the plan's peers take part.
/// Component c of `u` starts at element `c * stride`; a `stride` of 0 means the plan's length, and
/// a known size must then be exactly `components` times that, as it must for HALOEX_STRIDE_ADJACENT.
/// A device plan queues the work on `stream` (a `cudaStream_t`; null is the default stream), behind
/// `event` (a `cudaEvent_t`) unless that is null. A host plan ignores both.
///
/// # Safety
/// All stays the caller's. The array is free to change once the call returns, or on the device,
/// for later work on `stream`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_plan_begin(
    plan: *mut haloex_plan,
    u: *const haloex_array,
    components: i32,
    stride: i64,
    stream: *mut c_void,
    event: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for one readable `*u` and live handles, and the array stays until it has been
    // packed.
    unsafe { run(plan, u, components, Components::Strided(stride), PlanCall::Begin(event), stream) }
}

/// Ends the round: folds the received values into `u` with `op`. `u` may be another array than
/// that of `haloex_plan_begin`, with as many components.
///
/// # Safety
/// All stays the caller's. The array holds the result once the call returns, or on the device,
/// for later work on `stream`; it must live until then.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_plan_end(
    plan: *mut haloex_plan,
    u: *const haloex_array,
    components: i32,
    stride: i64,
    op: i32,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for one readable `*u`, whose memory lives until the round's work on `stream` has
    // run.
    unsafe { run(plan, u, components, Components::Strided(stride), PlanCall::End(op), stream) }
}

/// A whole round: `haloex_plan_begin`, then `haloex_plan_end`.
///
/// # Safety
/// As for `haloex_plan_end`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_plan_exchange(
    plan: *mut haloex_plan,
    u: *const haloex_array,
    components: i32,
    stride: i64,
    op: i32,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for one readable `*u`, whose memory lives until the round's work on `stream` has
    // run.
    unsafe { run(plan, u, components, Components::Strided(stride), PlanCall::Exchange(op), stream) }
}

/// `haloex_plan_begin` for one array per component: `u[0]` to `u[components - 1]`.
///
/// # Safety
/// As for `haloex_plan_begin`, for each array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_plan_begin_separate(
    plan: *mut haloex_plan,
    u: *const haloex_array,
    components: i32,
    stream: *mut c_void,
    event: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for `components` readable arrays and live handles; the arrays stay until packed.
    unsafe { run(plan, u, components, Components::Separate, PlanCall::Begin(event), stream) }
}

/// `haloex_plan_end` for one array per component.
///
/// # Safety
/// As for `haloex_plan_end`, for each array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_plan_end_separate(
    plan: *mut haloex_plan,
    u: *const haloex_array,
    components: i32,
    op: i32,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for `components` readable arrays, which live until the work on `stream` has run.
    unsafe { run(plan, u, components, Components::Separate, PlanCall::End(op), stream) }
}

/// `haloex_plan_exchange` for one array per component.
///
/// # Safety
/// As for `haloex_plan_end`, for each array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_plan_exchange_separate(
    plan: *mut haloex_plan,
    u: *const haloex_array,
    components: i32,
    op: i32,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for `components` readable arrays, which live until the work on `stream` has run.
    unsafe { run(plan, u, components, Components::Separate, PlanCall::Exchange(op), stream) }
}

/// Optional, between begin and end: moves the round's MPI messages along. Sets `*ready` to 1 if the
/// end would not block the host, and to 0 otherwise.
///
/// # Safety
/// The caller owns `ready`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_plan_progress(plan: *mut haloex_plan, ready: *mut i32) -> haloex_status {
    // SAFETY: the header asks that `ready` be null or writable.
    guard(|| unsafe { write_ready(ready, handle::with(plan, Plan::progress)?) })
}

/// # Safety
/// `ready` must be null or writable.
pub(super) unsafe fn write_ready(ready: *mut i32, is_ready: bool) -> Result<()> {
    if !ready.is_null() {
        // SAFETY: `ready` is not null here, so it is writable.
        unsafe { args::output("ready", ready) }?.write(is_ready.into());
    }
    Ok(())
}

/// Blocks until the plan's queued device rounds have run, and returns a failure that they met.
/// Does nothing for a host plan. The plan stays the caller's.
#[unsafe(no_mangle)]
pub extern "C" fn haloex_plan_wait(plan: *mut haloex_plan) -> haloex_status {
    guard(|| handle::with(plan, Plan::wait))
}
