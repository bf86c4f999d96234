//! NVTX ranges, which Nsight shows on its timeline. Without a profiler they cost two empty calls.

use std::ffi::CStr;
use std::marker::PhantomData;

/// A range on this thread, which ends on drop.
pub(crate) struct Range(PhantomData<*const ()>);

impl Range {
    #[inline]
    pub(crate) fn new(name: &CStr) -> Self {
        nvtx::sys::range_push_ascii(name);
        Self(PhantomData)
    }
}

impl Drop for Range {
    #[inline]
    fn drop(&mut self) {
        nvtx::sys::range_pop();
    }
}
