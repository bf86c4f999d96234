//! The caller's arrays, as C describes them.

use std::ffi::c_void;
use std::fmt::Display;

use super::constants::{HALOEX_ELEMENT_UNKNOWN, HALOEX_SIZE_NOT_CONTIGUOUS, HALOEX_SIZE_UNKNOWN};
use super::{args, guard, haloex_status};
use crate::core::array::Array;
use crate::core::error::{bail, ensure};
use crate::core::section::{Section, check_rank};
use crate::core::{Memory, Number, Result, Span};
use crate::front::ring::Run;
use crate::sys::gpu::Stream;

/// The bits of `element` that hold the type. Those above them hold the number of a [`Section`], or 0.
const TYPE_BITS: u32 = 8;

/// Refers to an array that the caller owns, on the host or the device. It is contiguous unless
/// `haloex_array_describe` says otherwise.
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
    /// The code of the element type, and the section that `haloex_array_describe` added to it. Bits that it did not
    /// write stay in the code, which is then refused as no type's.
    #[inline]
    fn split(&self) -> (i32, Option<&'static Section>) {
        let code = self.element & ((1 << TYPE_BITS) - 1);
        let is_of_type = |section: &&Section| {
            Number::try_from(code).is_ok_and(|held| held.bytes() == section.element_bytes())
        };
        match Section::numbered((self.element >> TYPE_BITS) as usize).filter(is_of_type) {
            Some(section) => (code, Some(section)),
            None => (self.element, None),
        }
    }

    /// The code of the element type, which may be HALOEX_ELEMENT_UNKNOWN.
    #[inline]
    pub(super) fn element_code(&self) -> i32 {
        self.split().0
    }

    /// The array, if it is a contiguous one of a known number of real `number`s, as nearly all are.
    #[inline(always)]
    pub(super) fn plain_span(&self, number: Number) -> Option<Span> {
        (self.element == number.code() && self.size >= 0 && !number.is_complex)
            .then_some(Span { data: self.data, size: Some(self.size as usize) })
    }

    /// The array, if it can hold `element`s. `name` is the argument's.
    #[inline(always)]
    pub(super) fn array(&self, name: impl Display, element: Number) -> Result<Array> {
        if self.element == element.code() && self.size >= 0 {
            return Ok(Array { start: self.data as usize, size: Some(self.size as usize), section: None });
        } else if self.element == HALOEX_ELEMENT_UNKNOWN
            && self.data.is_null()
            && matches!(self.size, 0 | HALOEX_SIZE_UNKNOWN)
        {
            return Ok(Array::ABSENT);
        }
        self.any_array(&name, element)
    }

    #[inline(never)]
    fn any_array(&self, name: &dyn Display, element: Number) -> Result<Array> {
        let (code, section) = self.split();
        if code != element.code() && code != HALOEX_ELEMENT_UNKNOWN {
            let held = Number::try_from(code).map_err(|error| error.within(name))?;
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
        Ok(Array { start: self.data as usize, size, section })
    }

    /// [`haloex_array::array`] for a call that takes a complex number as two elements.
    #[inline(always)]
    pub(super) fn elements(&self, name: impl Display, number: Number) -> Result<Array> {
        self.array(name, number)?.into_elements(number)
    }
}

/// Tells haloex how an array of `rank` dimensions lies in memory, from the dimension that counts
/// fastest. `array` must hold the address of the first element and the element type; the call sets
/// its size, and adds the rest to the upper bits of `element`, where it stays valid in this process
/// for any array with the same extents and strides. Strides may be negative; null `strides_bytes`
/// mean a contiguous array. Calls then skip the gaps, and a grid's plan checks the extents.
///
/// # Safety
/// The lists are read during the call only. `*array` is unchanged after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_array_describe(
    array: *mut haloex_array,
    rank: i32,
    extents: *const i64,
    strides_bytes: *const i64,
) -> haloex_status {
    // SAFETY: the header asks for a writable array, and for `rank` values in each list that is not null.
    guard(|| unsafe {
        let (given, rank) = (*args::input("array", array)?, args::count("rank", rank)?);
        check_rank(rank)?;
        let element = Number::try_from(given.element_code())?;
        let strides = (!strides_bytes.is_null()).then(|| args::slice("strides_bytes", strides_bytes, rank));
        let (size, section) =
            Section::of_extents(element, args::slice("extents", extents, rank)?, strides.transpose()?)?;
        let number = section.map_or(0, |section| section.number as i32);
        (*array).size = size.map_or(HALOEX_SIZE_UNKNOWN, |size| size as i64);
        (*array).element = element.code() | number << TYPE_BITS;
        Ok(())
    })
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
    // SAFETY: the header asks for arrays that live until the copy has run, and for a live stream.
    guard(|| unsafe {
        let (dst, src) = (args::input("dst", dst)?, args::input("src", src)?);
        let element = if dst.element == HALOEX_ELEMENT_UNKNOWN { src } else { dst }.element_code();
        ensure!(
            element != HALOEX_ELEMENT_UNKNOWN,
            InvalidArgument,
            "neither dst nor src has an element type; give one"
        );
        let (element, memory) = (Number::try_from(element)?, Memory::try_from(memory)?);
        let (to, from) = (dst.elements("dst", element)?, src.elements("src", element)?);
        Run { element: element.element, memory, count: args::count("count", count)? * element.width() }.copy(
            &to,
            &from,
            Stream::from_raw(stream),
        )
    })
}
