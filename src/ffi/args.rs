//! Checked conversions of what C passes: pointers, counts, text, and structs that can grow.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use crate::core::Result;
use crate::core::error::{ensure, failure};

/// No struct will grow past this, so a larger `struct_size` was never set.
const MAX_STRUCT_BYTES: usize = 4096;

#[inline]
fn check_pointer<T>(name: &str, pointer: *const T) -> Result<()> {
    ensure!(!pointer.is_null(), InvalidArgument, "{name} is a null pointer; pass the address of a variable");
    ensure!(
        pointer.is_aligned(),
        InvalidArgument,
        "{name} ({pointer:p}) is not aligned; pass the address of a variable"
    );
    Ok(())
}

/// The argument `name`, which may not be negative.
#[inline]
pub(super) fn count(name: &str, value: impl Into<i64>) -> Result<usize> {
    let value = value.into();
    usize::try_from(value)
        .map_err(|_| failure!(InvalidArgument, "{name} is {value}, which is negative; pass a count"))
}

/// A value to read.
///
/// # Safety
/// `pointer` must be null, or readable for `'a`.
#[inline]
pub(super) unsafe fn input<'a, T>(name: &str, pointer: *const T) -> Result<&'a T> {
    // SAFETY: the pointer is aligned and not null, so the caller has made it readable for `'a`.
    check_pointer(name, pointer).map(|()| unsafe { &*pointer })
}

/// A place for a result.
///
/// # Safety
/// `pointer` must be null, or writable for `'a`.
#[inline]
pub(super) unsafe fn output<'a, T>(name: &str, pointer: *mut T) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the pointer is aligned and not null, so it is writable for `'a`; `MaybeUninit` reads nothing.
    check_pointer(name, pointer).map(|()| unsafe { &mut *pointer.cast() })
}

/// A host array to read. An empty one may be null.
///
/// # Safety
/// `pointer` must be null, or `length` values must be readable there for `'a`.
#[inline]
pub(super) unsafe fn slice<'a, T>(name: &str, pointer: *const T, length: usize) -> Result<&'a [T]> {
    if length == 0 {
        return Ok(&[]);
    }
    ensure!(
        !pointer.is_null(),
        InvalidArgument,
        "{name} is a null pointer but should hold {length} values; pass the array"
    );
    check_pointer(name, pointer)?;
    ensure!(
        length < 1 << 48,
        Limit,
        "{name} is said to hold {length} values, more than any array does; pass its length"
    );
    // SAFETY: the pointer is aligned and not null, so `length` values are readable for `'a`. The bound on
    // `length` keeps their bytes within `isize`.
    Ok(unsafe { std::slice::from_raw_parts(pointer, length) })
}

/// A copy of a C string, or `None` for a null pointer.
///
/// # Safety
/// `pointer` must be null, or text that ends in a null byte.
pub(super) unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: a pointer that is not null is at text that ends in a null byte, and the text is copied at once.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}

/// An option struct, which callers built against another version may know as shorter or longer.
///
/// # Safety
/// The type must be `repr(C)`, start with `struct_size: usize`, have no padding, and allow any bits.
pub(super) unsafe trait Options: Copy {
    /// The C name, for messages.
    const NAME: &str;
    /// What to do about a `struct_size` that was never set, unless there is a call for the defaults.
    const REMEDY: Option<&str> = None;
    /// The values of fields that the caller does not know of.
    const DEFAULT: Self;
}

fn check_struct_size(bytes: usize, remedy: std::fmt::Arguments) -> Result<()> {
    let plausible = (1..=MAX_STRUCT_BYTES).contains(&bytes) && bytes.is_multiple_of(size_of::<usize>());
    ensure!(plausible, InvalidArgument, "struct_size is {bytes}; {remedy}");
    Ok(())
}

/// The caller's options over the defaults. A null pointer gives the defaults.
///
/// # Safety
/// `pointer` must be null, or as many bytes must be readable there as its first field says.
pub(super) unsafe fn options<T: Options>(pointer: *const T) -> Result<T> {
    let mut options = T::DEFAULT;
    if pointer.is_null() {
        return Ok(options);
    }
    // SAFETY: the first field of an `Options` is its size, and that many bytes are readable. No more than a `T`
    // is copied, and any bits make a valid one.
    unsafe {
        let bytes = *input("options", pointer.cast::<usize>())?;
        match T::REMEDY {
            Some(remedy) => check_struct_size(bytes, format_args!("{remedy}"))?,
            None => {
                check_struct_size(bytes, format_args!("fill the options with {}_default first", T::NAME))?
            }
        }
        let (known, newer) =
            slice("options", pointer.cast::<u8>(), bytes)?.split_at(bytes.min(size_of::<T>()));
        ensure!(
            newer.iter().all(|&byte| byte == 0),
            Unsupported,
            "{} ({bytes} bytes) sets an option that haloex {} does not have; use a newer library",
            T::NAME,
            crate::core::VERSION
        );
        (&raw mut options).cast::<u8>().copy_from(known.as_ptr(), known.len());
    }
    Ok(options)
}

/// The body of a `*_options_default` export.
///
/// # Safety
/// As for [`write_struct`].
pub(super) unsafe fn write_defaults<T: Options>(pointer: *mut T, struct_size: usize) -> Result<()> {
    // SAFETY: `write_struct` has checked the pointer and that `struct_size` covers the first field, which is
    // the size.
    unsafe {
        write_struct("options", pointer, struct_size, T::DEFAULT)
            .map(|()| pointer.cast::<usize>().write(struct_size))
    }
}

/// Writes as much of `value` as the caller's struct holds, and zeroes any fields beyond it.
///
/// # Safety
/// `pointer` must be null, or `struct_size` bytes must be writable there.
pub(super) unsafe fn write_struct<T: Copy>(
    name: &str,
    pointer: *mut T,
    struct_size: usize,
    value: T,
) -> Result<()> {
    check_pointer(name, pointer)?;
    check_struct_size(struct_size, format_args!("pass sizeof *{name}"))?;
    // SAFETY: `struct_size` bytes are writable at the checked pointer, and no more than `value` holds is read.
    unsafe {
        pointer.cast::<u8>().write_bytes(0, struct_size);
        pointer.cast::<u8>().copy_from((&raw const value).cast(), struct_size.min(size_of::<T>()));
    }
    Ok(())
}
