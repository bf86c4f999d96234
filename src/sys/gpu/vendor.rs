//! Which driver this process uses.

use std::sync::LazyLock;

use super::cuda;
use super::driver::Driver;
use crate::core::Result;
use crate::core::error::failure;
use crate::sys::os::HeldTraps;

/// The driver, which is loaded and started on first use.
#[inline]
pub(super) fn driver() -> Result<&'static dyn Driver> {
    static STARTED: LazyLock<Result<&'static dyn Driver>> = LazyLock::new(|| {
        let _traps = HeldTraps::new();
        cuda::start()
    });
    STARTED.as_ref().copied().map_err(|cause| failure!(Device, "there is no usable GPU: {}", cause.message()))
}

/// Loads and starts the driver, or says why there is no GPU.
pub fn ensure_driver() -> Result<()> {
    driver().map(drop)
}

/// Whether there is a driver and a GPU.
pub fn present() -> bool {
    driver().is_ok()
}
