//! Whether MPI is GPU-aware.

use std::ffi::c_int;

use libloading::os::unix::Library;

use super::library::loaded;
use super::runtime::ensure_running;
use crate::core::{Result, settings};

/// Whether MPI takes device pointers. An MPI that does not say so is taken not to.
pub fn cuda_aware() -> Result<bool> {
    if let Some(told) = settings::cuda_aware()? {
        return Ok(told);
    }
    ensure_running()?;
    // Cray's MPI and MVAPICH2 have no query; these variables switch their support on.
    let switched_on = |family: &str, name: &str| {
        loaded().contains(family) && std::env::var(name).is_ok_and(|value| value == "1")
    };
    if switched_on("CRAY", "MPICH_GPU_SUPPORT_ENABLED") || switched_on("MVAPICH", "MV2_USE_CUDA") {
        return Ok(true);
    }
    // SAFETY: Open MPI and MPICH both declare the function so, and allow it while MPI runs.
    Ok(unsafe {
        let process = Library::this();
        process
            .get::<unsafe extern "C" fn() -> c_int>(b"MPIX_Query_cuda_support\0")
            .is_ok_and(|query| query() == 1)
    })
}
