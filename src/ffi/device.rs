//! GPUs' properties and errors, and launch geometry.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use super::{args, guard, haloex_status};
use crate::core::Result;
use crate::core::error::ensure;
use crate::front::rank::launch;
use crate::sys::gpu::properties::{self, Properties};

/// A GPU's sizes and limits.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct haloex_device_properties {
    /// The product's name, ended by a null byte.
    pub name: [c_char; 256],
    /// The GPU's identity, which is the same in every process.
    pub uuid: [u8; 16],
    /// All of its memory.
    pub memory_bytes: i64,
    /// Shared memory of one block.
    pub shared_bytes_per_block: i32,
    /// Constant memory.
    pub constant_bytes: i32,
    /// The level 2 cache.
    pub l2_cache_bytes: i32,
    /// 32-bit registers of one block.
    pub registers_per_block: i32,
    /// Threads in a warp.
    pub warp_size: i32,
    /// The most threads in a block.
    pub max_threads_per_block: i32,
    /// The most threads of a block along each axis.
    pub max_block: [i32; 3],
    /// The most threads that a multiprocessor holds at once.
    pub max_threads_per_processor: i32,
    /// The number of multiprocessors.
    pub processors: i32,
    /// The peak clock rate.
    pub clock_khz: i32,
    /// The compute capability, major and minor.
    pub capability: [i32; 2],
}

/// Builds either form of the properties from the other.
macro_rules! convert {
    ($from:ident => $into:ident { $($differing:tt)* }) => {
        convert!($from, $into, { $($differing)* }, uuid memory_bytes shared_bytes_per_block constant_bytes
            l2_cache_bytes registers_per_block warp_size max_threads_per_block max_block
            max_threads_per_processor processors clock_khz capability)
    };
    ($from:ident, $into:ident, { $($differing:tt)* }, $($same:ident)+) => {
        $into { $($differing)*, $($same: $from.$same),+ }
    };
}

/// `text` in an array, cut if need be, and ended by a null byte.
pub(super) fn characters<const N: usize>(text: &str) -> [c_char; N] {
    std::array::from_fn(|at| text.as_bytes().get(at).filter(|_| at + 1 < N).map_or(0, |byte| *byte as c_char))
}

/// Writes `lines` and a null byte to the caller's buffer.
///
/// # Safety
/// `text` must be null, or `text_bytes` bytes must be writable there.
pub(super) unsafe fn write_text(lines: &str, text: *mut c_char, text_bytes: usize) -> Result<()> {
    let needed = lines.len() + 1;
    ensure!(
        text_bytes >= needed,
        InvalidArgument,
        "text_bytes is {text_bytes}; pass room for {needed} bytes"
    );
    // SAFETY: `output` checks the pointer, and `text_bytes` covers the lines and their null byte.
    unsafe {
        args::output("text", text)?;
        text.copy_from(lines.as_ptr().cast(), lines.len());
        text.add(lines.len()).write(0);
    }
    Ok(())
}

/// The number of GPUs that this process can see; 0 where there is no driver.
#[unsafe(no_mangle)]
pub extern "C" fn haloex_device_count() -> i32 {
    std::panic::catch_unwind(|| properties::count().unwrap_or(0)).unwrap_or(0)
}

/// Fills `*properties` for GPU `device`, counted from 0. Pass `sizeof *properties` as `struct_size`.
///
/// # Safety
/// The caller owns the struct.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_device_get_properties(
    device: i32,
    properties: *mut haloex_device_properties,
    struct_size: usize,
) -> haloex_status {
    guard(|| {
        let found = Properties::of(device)?;
        let found = convert!(found => haloex_device_properties { name: characters(&found.name) });
        // SAFETY: the header asks for `struct_size` writable bytes at `properties`, and no more are written.
        unsafe { args::write_struct("properties", properties, struct_size, found) }
    })
}

/// Writes a line of text for each property. 2,048 bytes are enough. Needs no GPU.
///
/// # Safety
/// The caller owns both; `text` holds `text_bytes` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_device_describe(
    properties: *const haloex_device_properties,
    text: *mut c_char,
    text_bytes: usize,
) -> haloex_status {
    guard(|| {
        // SAFETY: the header asks for a readable struct, and `input` refuses a null or unaligned pointer.
        let given = unsafe { args::input("properties", properties) }?;
        let name = given.name.map(|character| character.to_ne_bytes()[0]);
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        // SAFETY: the header asks for `text_bytes` writable bytes at `text`.
        unsafe { write_text(&convert!(given => Properties { name }).to_string(), text, text_bytes) }
    })
}

/// Waits for this thread's GPU, and fails if any earlier work on it did. A launch that never started is
/// reported, and its error cleared, only if the program links the CUDA runtime as a shared library.
#[unsafe(no_mangle)]
pub extern "C" fn haloex_device_check() -> haloex_status {
    guard(properties::check_errors)
}

/// Sets `grid` to the fewest blocks along each axis that give every one of `cells` a thread. Fails for
/// a block that no GPU can launch. Needs no GPU.
///
/// # Safety
/// The caller owns the arrays, of 3 values each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_launch_grid(
    cells: *const i32,
    block: *const i32,
    grid: *mut i32,
) -> haloex_status {
    // SAFETY: the header asks for three values at each pointer, which have the layout of an `[i32; 3]`.
    guard(|| unsafe {
        let found = launch::grid(*args::input("cells", cells.cast())?, *args::input("block", block.cast())?)?;
        args::output("grid", grid.cast())?.write(found);
        Ok(())
    })
}

/// Reads `block_x`, `block_y` and `block_z` of the section `[cuda]` of an INI file into `block`. With
/// `allow_missing`, what the file lacks keeps its value. A failure leaves `block` as it was.
///
/// # Safety
/// The caller owns the C string `path`, and `block`, of 3 values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_launch_read_block(
    path: *const c_char,
    allow_missing: i32,
    block: *mut i32,
) -> haloex_status {
    // SAFETY: the header asks for a C string and three values. They may be unset, and are read only where they
    // serve as defaults.
    guard(|| unsafe {
        args::input("path", path)?;
        let path = OsStr::from_bytes(CStr::from_ptr(path).to_bytes());
        let block = args::output("block", block.cast::<[i32; 3]>())?;
        block.write(launch::read_block(path.as_ref(), (allow_missing != 0).then(|| block.assume_init()))?);
        Ok(())
    })
}
