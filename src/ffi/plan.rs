//! Making, tuning and freeing plans.

use std::ffi::c_char;
use std::ptr::null;

use super::args::{self, Options};
use super::constants::{HALOEX_ELEMENT_ANY, HALOEX_F64, HALOEX_MEMORY_HOST};
use super::context::haloex_context;
use super::handle::{self, Handle};
use super::{guard, haloex_status};
use crate::core::Number;
use crate::core::Result;
use crate::core::error::ensure;
use crate::core::limits::MAX_COMPONENTS;
use crate::front::{Context, Plan};
use crate::pattern::{Lists, Peer, PlanOptions};

/// Says, for each peer, which entries of an array go to it and which entries its values land in.
pub struct haloex_plan;

impl Handle for haloex_plan {
    type Object = Plan;
    const NOUN: &str = "plan";
}

/// One direction of a plan. An array of length 0 may be null.
#[repr(C)]
pub struct haloex_lists {
    /// The length of `ranks` and of `counts`.
    pub peer_count: i64,
    /// The peers, each once and in any order, as ranks of the context's communicator.
    pub ranks: *const i32,
    /// The number of entries for each peer.
    pub counts: *const i64,
    /// The length of `indices`.
    pub index_count: i64,
    /// The first peer's indices, then the second's, and so on. In host memory.
    pub indices: *const i32,
}

/// Fill it with `haloex_plan_options_default`, then change what differs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct haloex_plan_options {
    /// The size of this struct as the caller knows it.
    pub struct_size: usize,
    /// The arrays' element type. Default: HALOEX_F64.
    pub element: i32,
    /// Where the arrays live. Default: HALOEX_MEMORY_HOST.
    pub memory: i32,
    /// The most components that a round will have. Default: 1.
    pub max_components: i32,
    /// The index of the first entry, 0 or 1. Default: 0.
    pub index_base: i32,
    /// A list written as HALOEX_TRANSPORT is, which narrows that setting. Default: null.
    pub transports: *const c_char,
    /// What messages and the log call the plan. Default: null.
    pub name: *const c_char,
}

// SAFETY: the struct is `repr(C)`, starts with `struct_size`, has no padding, and its fields allow any bits.
unsafe impl Options for haloex_plan_options {
    const NAME: &str = "haloex_plan_options";
    const DEFAULT: Self = Self {
        struct_size: size_of::<Self>(),
        element: HALOEX_F64,
        memory: HALOEX_MEMORY_HOST,
        max_components: 1,
        index_base: 0,
        transports: null(),
        name: null(),
    };
}

impl haloex_plan_options {
    /// The engine's options.
    ///
    /// The options, which give a complex component the room of two real ones, and whether the arrays are complex.
    ///
    /// # Safety
    /// `transports` and `name` must be null or C strings.
    pub(super) unsafe fn convert(&self) -> Result<(PlanOptions, bool)> {
        ensure!(
            self.element != HALOEX_ELEMENT_ANY,
            InvalidArgument,
            "element is any, which only a gather-scatter takes; make a plan for each element type"
        );
        let number = Number::try_from(self.element)?;
        let mut options = PlanOptions::new(number.element, self.memory.try_into()?);
        options.max_components = args::count("max_components", self.max_components)?;
        ensure!(
            !number.is_complex || options.max_components <= MAX_COMPONENTS / 2,
            Limit,
            "max_components is {}, past the limit of {} for complex arrays; split the round",
            options.max_components,
            MAX_COMPONENTS / 2
        );
        options.max_components *= number.width();
        // SAFETY: each field is null or a C string, and its text is copied at once.
        (options.transports, options.name) = unsafe { (args::text(self.transports), args::text(self.name)) };
        Ok((options, number.is_complex))
    }
}

/// Makes a plan with converted options.
pub(super) fn plan_with(
    (options, is_complex): (PlanOptions, bool),
    make: impl FnOnce(&PlanOptions) -> Result<Plan>,
) -> Result<Plan> {
    let mut plan = make(&options)?;
    plan.is_complex = is_complex;
    Ok(plan)
}

/// # Safety
/// `lists` must be null, or readable with all that it points to for `'a`.
unsafe fn lists<'a>(name: &str, lists: *const haloex_lists) -> Result<Lists<'a>> {
    // SAFETY: the struct and its arrays are readable for `'a`, and each length is checked before it is used.
    unsafe {
        let lists = args::input(name, lists)?;
        let convert = || {
            let peer_count = args::count("peer_count", lists.peer_count)?;
            Ok(Lists {
                ranks: args::slice("ranks", lists.ranks, peer_count)?,
                counts: args::slice("counts", lists.counts, peer_count)?,
                indices: args::slice(
                    "indices",
                    lists.indices,
                    args::count("index_count", lists.index_count)?,
                )?,
            })
        };
        let converted: Lists = convert().map_err(|error: crate::core::Error| error.within(name))?;
        // Indices left over mean that the counts do not describe them.
        let total = converted.counts.iter().map(|&count| i128::from(count)).sum::<i128>();
        ensure!(
            total >= lists.index_count.into() || converted.counts.iter().any(|&count| count < 0),
            InvalidArgument,
            "the {name} counts add up to {total} but there are {} indices; pass one index for each entry",
            lists.index_count
        );
        Ok(converted)
    }
}

/// The body of an export that makes a plan or a gather. If `check` fails on any rank, the call fails on all;
/// otherwise `build` gets its result.
///
/// # Safety
/// `out` must be null or writable.
pub(super) unsafe fn create_collectively<H: Handle, T>(
    context: *mut haloex_context,
    out: *mut *mut H,
    check: impl FnOnce() -> Result<T>,
    build: impl FnOnce(&Context, T) -> Result<H::Object>,
) -> Result<()> {
    // SAFETY: `out` is null, which both calls refuse, or writable until this call returns.
    unsafe {
        let input = args::output(H::NOUN, out).and_then(|_| check());
        handle::create(out, || {
            handle::with(context, |context| build(context, input.map_err(|error| context.refuse(error))?))
        })
    }
}

/// Fills `options` with the defaults. Pass `sizeof *options` as `struct_size`.
///
/// # Safety
/// The caller owns `options`, and exactly `struct_size` bytes of it are written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_plan_options_default(
    options: *mut haloex_plan_options,
    struct_size: usize,
) -> haloex_status {
    // SAFETY: the header asks for `struct_size` writable bytes at `options`, and no more are written.
    guard(|| unsafe { args::write_defaults(options, struct_size) })
}

/// Makes a plan for arrays of `length` entries per component. Collective over the context: it fails
/// on all ranks or on none. A null `recv` means the same lists as `send`, and null `options` mean
/// the defaults. A device plan belongs to the calling thread's current CUDA context.
///
/// # Safety
/// The lists and options are read during the call only. The caller owns `*plan` until
/// `haloex_plan_free`; it is null after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_plan_create(
    context: *mut haloex_context,
    length: i64,
    send: *const haloex_lists,
    recv: *const haloex_lists,
    options: *const haloex_plan_options,
    plan: *mut *mut haloex_plan,
) -> haloex_status {
    // SAFETY: the header asks for lists and options that last through the call, and for a writable `*plan`.
    guard(|| unsafe {
        let check = || {
            let (length, options) = (args::count("length", length)?, args::options(options)?);
            let send = lists("send", send)?;
            let recv = if recv.is_null() { send } else { lists("recv", recv)? };
            Ok((length, Peer::from_lists(length, options.index_base.into(), send, recv)?, options.convert()?))
        };
        create_collectively(context, plan, check, |context, (length, peers, options)| {
            plan_with(options, |options| Plan::new(context, length, peers, options))
        })
    })
}

/// Times and checks the transports that could serve the plan, and keeps the best. Collective over
/// the plan's context. It touches none of the caller's arrays, and the plan stays the caller's.
#[unsafe(no_mangle)]
pub extern "C" fn haloex_plan_tune(plan: *mut haloex_plan) -> haloex_status {
    guard(|| handle::with(plan, Plan::tune))
}

/// Frees a plan and nulls `*plan`; does nothing if that is null. Not collective, and allowed after
/// MPI_Finalize.
///
/// # Safety
/// Ownership passes to the library. Other copies of the handle give an error from then on. A CUDA
/// graph that holds one of the plan's rounds must not be launched again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_plan_free(plan: *mut *mut haloex_plan) -> haloex_status {
    // SAFETY: the header asks for the address of the caller's handle, and `free` checks the handle itself.
    guard(|| unsafe { handle::free(plan) })
}
