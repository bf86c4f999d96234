//! Runs a [`Fold`] on arrays in host memory.

use crate::core::complex::Complex;
use crate::core::element::{with_op, with_value};
use crate::core::{HostAddress, Number, Op, Value};
use crate::link::reduce::Terms;
use crate::pattern::tree::{Fold, Place};

/// Sets the first array to the fold of the other two. The first may be the second.
type Combine = unsafe fn(HostAddress, HostAddress, HostAddress, usize);

/// From this many values on, wider vectors pay.
#[cfg(target_arch = "x86_64")]
const WIDE_FROM: usize = 32;

#[inline(always)]
unsafe fn combine<T: Value>(into: HostAddress, left: HostAddress, right: HostAddress, count: usize, op: Op) {
    // SAFETY: the caller vouches for the arrays, and only the one that is written is borrowed mutably.
    unsafe {
        let (results, right) =
            (into.values::<T>(count), std::slice::from_raw_parts(right.pointer::<T>(), count));
        if into == left {
            results.iter_mut().zip(right).for_each(|(result, right)| *result = result.fold(*right, op));
        } else {
            let pairs = std::slice::from_raw_parts(left.pointer::<T>(), count).iter().zip(right);
            results.iter_mut().zip(pairs).for_each(|(result, (left, right))| *result = left.fold(*right, op));
        }
    }
}

/// A [`Combine`] for `count` elements, of which each two are a `T`.
unsafe fn multiply<T: Value>(into: HostAddress, left: HostAddress, right: HostAddress, count: usize) {
    // SAFETY: the two calls have the same conditions.
    unsafe { combine::<T>(into, left, right, count / 2, Op::Mul) }
}

#[inline(always)]
#[allow(unused_variables, reason = "only x86-64 has a choice of vectors")]
fn combine_for(terms: Terms, count: usize) -> Combine {
    if terms.multiplies_pairs {
        return if terms.number() == Number::C32 {
            multiply::<Complex<f32>>
        } else {
            multiply::<Complex<f64>>
        };
    }
    with_value!(terms.element, T => with_op!(terms.op, OP => {
        unsafe fn narrow(into: HostAddress, left: HostAddress, right: HostAddress, count: usize) {
            // SAFETY: the two calls have the same conditions.
            unsafe { combine::<T>(into, left, right, count, OP) }
        }
        #[cfg(target_arch = "x86_64")]
        if count >= WIDE_FROM && is_x86_feature_detected!("avx2") {
            #[target_feature(enable = "avx2")]
            unsafe fn wide(into: HostAddress, left: HostAddress, right: HostAddress, count: usize) {
                // SAFETY: the two calls have the same conditions.
                unsafe { combine::<T>(into, left, right, count, OP) }
            }
            return wide;
        }
        narrow
    }))
}

/// Folds `count` values of each array.
///
/// # Safety
/// Each `input` must be readable and each `slot` writable for `count` aligned values, and no slot may overlap another
/// array.
#[inline(always)]
pub(super) unsafe fn run(
    fold: &Fold,
    terms: Terms,
    count: usize,
    input: impl Fn(usize) -> HostAddress,
    slot: impl Fn(usize) -> HostAddress,
) {
    if count == 0 {
        return;
    }
    let combine = combine_for(terms, count);
    let address = |place| match place {
        Place::Input(index) => input(index),
        Place::Slot(index) => slot(index),
    };
    for step in &fold.moves {
        let (into, left) = (slot(step.slot), address(step.left));
        // SAFETY: the caller vouches for the arrays.
        unsafe {
            match step.right {
                Some(right) => combine(into, left, address(right), count),
                None => copy(into, left, count * terms.element.bytes()),
            }
        }
    }
}

/// # Safety
/// Unless `bytes` is 0, both ranges must hold that many, and not overlap.
#[inline(always)]
pub(super) unsafe fn copy(to: HostAddress, from: HostAddress, bytes: usize) {
    // SAFETY: the caller vouches for the ranges.
    unsafe {
        match bytes {
            0 => {}
            // One value is the commonest case, and needs no call.
            8 => to.pointer::<u8>().copy_from_nonoverlapping(from.pointer(), 8),
            _ => to.pointer::<u8>().copy_from_nonoverlapping(from.pointer(), bytes),
        }
    }
}
