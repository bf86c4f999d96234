//! Gather-scatter from global ids.

use std::ffi::c_void;

use super::array::haloex_array;
use super::constants::{HALOEX_ELEMENT_ANY, HALOEX_ELEMENT_UNKNOWN, HALOEX_F64};
use super::context::haloex_context;
use super::handle::{self, Handle};
use super::plan::{create_collectively, haloex_plan_options};
use super::round::{ARRAY_ROOM, Components, write_ready};
use super::{args, guard, haloex_status};
use crate::core::error::ensure;
use crate::core::{Number, Result};
use crate::front::gather_scatter::{Direction, Gather, make_unique};
use crate::pattern::gather::groups::check_point_count;
use crate::sys::gpu::{Event, Stream};

/// Points with positive ids are folded, and all points get the result.
pub const HALOEX_FORWARD: i32 = 0;
/// All points are folded, and those with positive ids get the result.
pub const HALOEX_TRANSPOSED: i32 = 1;

const _: () =
    assert!(HALOEX_FORWARD == Direction::Forward as i32 && HALOEX_TRANSPOSED == Direction::Transposed as i32);

/// Folds together all points, on all ranks, whose ids have the same absolute value. Id 0 takes no part.
pub struct haloex_gather;

impl Handle for haloex_gather {
    type Object = Gather;
    const NOUN: &str = "gather";
}

/// # Safety
/// `ids` must be null, or `count` values must be readable there for `'a`.
unsafe fn id_slice<'a>(ids: *const i64, count: i64) -> Result<&'a [i64]> {
    let count = args::count("count", count)?;
    check_point_count(count)?;
    // SAFETY: `ids` is null, which `slice` refuses, or holds `count` readable values for `'a`.
    unsafe { args::slice("ids", ids, count) }
}

/// Makes a gather-scatter for arrays with one point for each of the `count` ids, which are in host
/// memory. If `unique` is non-zero, the ids count as `haloex_gather_make_unique` would leave them.
/// Collective over the context: it fails on all ranks or on none. Null `options` mean the defaults.
/// With HALOEX_ELEMENT_ANY, an array with more than `max_components` takes several rounds in one call.
///
/// # Safety
/// The ids and options are read during the call only. The caller owns `*gather` until
/// `haloex_gather_free`; it is null after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gather_create(
    context: *mut haloex_context,
    ids: *const i64,
    count: i64,
    unique: i32,
    options: *const haloex_plan_options,
    gather: *mut *mut haloex_gather,
) -> haloex_status {
    // SAFETY: the header asks for `count` ids and for options that last through the call, and a writable
    // `*gather`.
    guard(|| unsafe {
        let check = || {
            let (ids, mut options) = (id_slice(ids, count)?, args::options(options)?);
            let takes_any = options.element == HALOEX_ELEMENT_ANY;
            if takes_any {
                options.element = HALOEX_F64;
            }
            Ok((ids, takes_any, options.convert()?))
        };
        create_collectively(context, gather, check, |context, (ids, takes_any, (options, is_complex))| {
            let mut gather = match takes_any {
                true => Gather::new_any(context, ids, unique != 0, &options),
                false => Gather::create(context, ids, unique != 0, false, &options),
            }?;
            gather.is_complex = is_complex;
            Ok(gather)
        })
    })
}

/// Negates positive ids, so that each id stays positive at one point of one rank. Collective over
/// the context: it fails on all ranks or on none.
///
/// # Safety
/// The ids stay the caller's, and are unchanged after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gather_make_unique(
    context: *mut haloex_context,
    ids: *mut i64,
    count: i64,
) -> haloex_status {
    guard(|| {
        // SAFETY: the header asks for `count` writable ids. `id_slice` has checked the pointer, and its shared
        // slice is gone before the mutable one is made.
        handle::with(context, |context| unsafe {
            match id_slice(ids, count).map_err(|error| context.refuse(error))?.len() {
                0 => make_unique(context, &mut []),
                count => make_unique(context, std::slice::from_raw_parts_mut(ids, count)),
            }
        })
    })
}

/// The element type that the first array gives.
///
/// # Safety
/// `u` must be null or readable, unless there are no `components`.
#[inline]
unsafe fn element_of(u: *const haloex_array, components: i32) -> Result<Number> {
    ensure!(components >= 1, InvalidArgument, "components is {components}; pass at least 1");
    // SAFETY: `input` refuses null, and any other address is readable.
    let code = unsafe { args::input("u", u) }?.element_code();
    ensure!(
        code != HALOEX_ELEMENT_UNKNOWN,
        InvalidArgument,
        "u has no element type, and the gather was made for any; pass a haloex_array that gives it"
    );
    Number::try_from(code).map_err(|error| error.within("u"))
}

/// What a call does with `u`.
#[derive(Clone, Copy)]
enum GatherCall {
    Begin { op: i32, direction: i32, event: *mut c_void },
    End,
    Exchange { op: i32, direction: i32 },
}

/// # Safety
/// As for the exports.
#[inline]
unsafe fn run(
    gather: *mut haloex_gather,
    u: *const haloex_array,
    count: i32,
    components: Components,
    call: GatherCall,
    stream: *mut c_void,
) -> haloex_status {
    guard(|| {
        // SAFETY: each export passes on its `count` readable arrays, which outlive the round, and a live stream
        // and event.
        handle::with(gather, |gather| unsafe {
            let mut room = ARRAY_ROOM;
            let element = gather.element().map_or_else(
                || element_of(u, count),
                |element| Ok(Number { element, is_complex: gather.is_complex }),
            )?;
            let mut u = components.field(element, gather.length(), u, count, &mut room);
            // As for a plan, the field is used where it was built.
            let u = u.as_mut().map_err(|error| error.clone())?;
            let stream = Stream::from_raw(stream);
            match call {
                GatherCall::Begin { op, direction, event } => {
                    let after = (!event.is_null()).then(|| Event::from_raw(event));
                    gather.begin(u, op.try_into()?, direction.try_into()?, stream, after)
                }
                GatherCall::End => gather.end(u, stream),
                GatherCall::Exchange { op, direction } => {
                    gather.exchange(u, op.try_into()?, direction.try_into()?, stream)
                }
            }
        })
    })
}

/// Starts a round. It reads only the points whose ids other ranks have too, and writes none.
/// `direction` is HALOEX_FORWARD or HALOEX_TRANSPOSED; it and `op` must be the same on all ranks.
/// The other arguments are those of `haloex_plan_begin`.
///
/// # Safety
/// As for `haloex_plan_begin`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gather_begin(
    gather: *mut haloex_gather,
    u: *const haloex_array,
    components: i32,
    stride: i64,
    op: i32,
    direction: i32,
    stream: *mut c_void,
    event: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for one readable `*u` and live handles, and the array stays until it has been
    // packed.
    unsafe {
        run(
            gather,
            u,
            components,
            Components::Strided(stride),
            GatherCall::Begin { op, direction, event },
            stream,
        )
    }
}

/// Ends the round: reads the points that `haloex_gather_begin` did not, and writes the results.
///
/// # Safety
/// As for `haloex_plan_end`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gather_end(
    gather: *mut haloex_gather,
    u: *const haloex_array,
    components: i32,
    stride: i64,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for one readable `*u`, whose memory lives until the round's work on `stream` has
    // run.
    unsafe { run(gather, u, components, Components::Strided(stride), GatherCall::End, stream) }
}

/// A whole round: `haloex_gather_begin`, then `haloex_gather_end`.
///
/// # Safety
/// As for `haloex_plan_end`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gather_exchange(
    gather: *mut haloex_gather,
    u: *const haloex_array,
    components: i32,
    stride: i64,
    op: i32,
    direction: i32,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for one readable `*u`, whose memory lives until the round's work on `stream` has
    // run.
    unsafe {
        run(
            gather,
            u,
            components,
            Components::Strided(stride),
            GatherCall::Exchange { op, direction },
            stream,
        )
    }
}

/// `haloex_gather_begin` for one array per component: `u[0]` to `u[components - 1]`.
///
/// # Safety
/// As for `haloex_plan_begin`, for each array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gather_begin_separate(
    gather: *mut haloex_gather,
    u: *const haloex_array,
    components: i32,
    op: i32,
    direction: i32,
    stream: *mut c_void,
    event: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for `components` readable arrays and live handles; the arrays stay until packed.
    unsafe {
        run(gather, u, components, Components::Separate, GatherCall::Begin { op, direction, event }, stream)
    }
}

/// `haloex_gather_end` for one array per component.
///
/// # Safety
/// As for `haloex_plan_end`, for each array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gather_end_separate(
    gather: *mut haloex_gather,
    u: *const haloex_array,
    components: i32,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for `components` readable arrays, which live until the work on `stream` has run.
    unsafe { run(gather, u, components, Components::Separate, GatherCall::End, stream) }
}

/// `haloex_gather_exchange` for one array per component.
///
/// # Safety
/// As for `haloex_plan_end`, for each array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gather_exchange_separate(
    gather: *mut haloex_gather,
    u: *const haloex_array,
    components: i32,
    op: i32,
    direction: i32,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: the header asks for `components` readable arrays, which live until the work on `stream` has run.
    unsafe {
        run(gather, u, components, Components::Separate, GatherCall::Exchange { op, direction }, stream)
    }
}

/// As `haloex_plan_progress`.
///
/// # Safety
/// The caller owns `ready`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gather_progress(
    gather: *mut haloex_gather,
    ready: *mut i32,
) -> haloex_status {
    // SAFETY: the header asks that `ready` be null or writable.
    guard(|| unsafe { write_ready(ready, handle::with(gather, Gather::progress)?) })
}

/// As `haloex_plan_wait`.
#[unsafe(no_mangle)]
pub extern "C" fn haloex_gather_wait(gather: *mut haloex_gather) -> haloex_status {
    guard(|| handle::with(gather, Gather::wait))
}

/// As `haloex_plan_tune`.
#[unsafe(no_mangle)]
pub extern "C" fn haloex_gather_tune(gather: *mut haloex_gather) -> haloex_status {
    guard(|| handle::with(gather, Gather::tune))
}

/// Frees a gather-scatter and nulls `*gather`, as `haloex_plan_free` does a plan.
///
/// # Safety
/// As for `haloex_plan_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_gather_free(gather: *mut *mut haloex_gather) -> haloex_status {
    // SAFETY: the header asks for the address of the caller's handle, and `free` checks the handle itself.
    guard(|| unsafe { handle::free(gather) })
}
