//! The caller's arrays, as C describes them.

use std::ffi::c_void;
use std::fmt::Display;

use super::constants::{HALOEX_ELEMENT_UNKNOWN, HALOEX_SIZE_NOT_CONTIGUOUS, HALOEX_SIZE_UNKNOWN};
use super::{args, guard, haloex_status};
use crate::core::error::{bail, ensure};
use crate::core::{Element, Memory, Result, Span};
use crate::sys::gpu::Stream;

/// Refers to a contiguous array that the caller owns, on the host or the device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct haloex_array {
    /// The first element.
    pub data: *mut c_void,
    /// The number of elements, or HALOEX_SIZE_UNKNOWN.
    pub size: i64,
    /// HALOEX_F64 or another element type, or HALOEX_ELEMENT_UNKNOWN.
    pub element: i32,
}

impl haloex_array {
    /// The array, if it can hold `element`s. `name` is the argument's.
    #[inline]
    pub(super) fn span(&self, name: impl Display, element: Element) -> Result<Span> {
        if self.element != element as i32 && self.element != HALOEX_ELEMENT_UNKNOWN {
            let held = Element::try_from(self.element).map_err(|error| error.within(&name))?;
            bail!(
                InvalidArgument,
                "{name} holds {held} but the exchange was set up for {element}; use one type for both"
            );
        }
        let size = match self.size {
            HALOEX_SIZE_UNKNOWN => None,
            HALOEX_SIZE_NOT_CONTIGUOUS => {
                bail!(InvalidArgument, "{name} is an array section with gaps; pass a contiguous array")
            }
            ..0 => bail!(InvalidArgument, "{name} has size {}; pass its number of elements", self.size),
            size => Some(size as usize),
        };
        Ok(Span { data: self.data, size })
    }
}

/// Copies the first `count` elements of `src` to `dst`, both in `memory`; on the device, it queues
/// the copy on `stream`. One of the two must give its element type. Needs no MPI.
///
/// # Safety
/// The arrays stay the caller's, and must live until the copy has run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_copy(
    dst: *const haloex_array,
    src: *const haloex_array,
    count: i64,
    memory: i32,
    stream: *mut c_void,
) -> haloex_status {
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        let (dst, src) = (args::input("dst", dst)?, args::input("src", src)?);
        let element = if dst.element == HALOEX_ELEMENT_UNKNOWN { src.element } else { dst.element };
        ensure!(
            element != HALOEX_ELEMENT_UNKNOWN,
            InvalidArgument,
            "neither dst nor src has an element type; give one"
        );
        let (element, memory) = (Element::try_from(element)?, Memory::try_from(memory)?);
        let (to, from) = (dst.span("dst", element)?, src.span("src", element)?);
        crate::front::copy(element, memory, to, from, args::count("count", count)?, Stream::from_raw(stream))
    })
}
