//! Kernels that ship inside the program.

use std::ffi::CStr;

use super::context::DeviceContext;
use super::driver::Raw;
use super::stream::Stream;
use super::vendor::driver;
use crate::core::{Result, lock};
use crate::sys::os::HeldTraps;

/// PTX that ships inside the program, and the names of its kernels.
#[derive(Debug)]
pub struct Image {
    /// The PTX text.
    pub ptx: &'static str,
    /// The kernels, in the order that [`DeviceContext::load`] returns them.
    pub kernels: &'static [&'static CStr],
}

/// A loaded kernel that takes one struct.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Kernel(Raw);

impl DeviceContext {
    /// The kernels of `image`, loaded on first use. Loading can wait for the whole GPU, so it belongs in set-up.
    pub fn load(&self, image: &'static Image) -> Result<&'static [Kernel]> {
        let (mut loaded, key) = (lock(&self.loaded), std::ptr::from_ref(image) as usize);
        let kernels = match loaded.iter().find(|(known, _)| *known == key) {
            Some((_, kernels)) => *kernels,
            None => {
                let (_traps, _current) = (HeldTraps::new(), self.enter()?);
                let kernels = &*driver()?.load(image.ptx, image.kernels)?.leak();
                loaded.push((key, kernels));
                kernels
            }
        };
        // SAFETY: a `Kernel` has the layout of its handle.
        Ok(unsafe { std::slice::from_raw_parts(kernels.as_ptr().cast(), kernels.len()) })
    }
}

impl Kernel {
    /// Threads in each block.
    pub const THREADS: u32 = 256;

    /// Queues the kernel on `blocks` blocks, or on one if that is 0. Its context must be current.
    ///
    /// # Safety
    /// `arguments` must have the layout of the kernel's struct, and all that it points to must stay
    /// valid until the kernel has run.
    #[inline]
    pub unsafe fn launch<A>(self, blocks: u32, stream: Stream, arguments: &A) -> Result<()> {
        // SAFETY: the two calls have the same conditions.
        unsafe { self.launch_wide(blocks, 1, stream, arguments) }
    }

    /// As [`Kernel::launch`], with `width` times the threads in each block, up to four.
    #[inline]
    pub(crate) unsafe fn launch_wide<A>(
        self,
        blocks: u32,
        width: u32,
        stream: Stream,
        arguments: &A,
    ) -> Result<()> {
        let (grid, arguments) = ([blocks.max(1), width * Self::THREADS], std::ptr::from_ref(arguments));
        // SAFETY: kernels are never unloaded, a `Stream` is live, and the caller vouches for the arguments.
        unsafe { driver()?.launch(self.0, grid, stream.0, arguments.cast()) }
    }
}
