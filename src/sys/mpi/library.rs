//! Which MPI this build is for, and which one is loaded.

use std::ffi::CStr;
use std::sync::LazyLock;

use mpi_sys as sys;

use crate::core::Result;
use crate::core::error::ensure;

/// Open MPI's handles are pointers; those of MPICH and its relatives are integers.
const BUILT_FOR_OPEN_MPI: bool = size_of::<sys::MPI_Comm>() == size_of::<usize>();

/// The family of MPI libraries that this build can run with.
pub fn built_for() -> &'static str {
    if BUILT_FOR_OPEN_MPI { "Open MPI" } else { "MPICH" }
}

/// The first line of the loaded library's own description.
pub fn loaded() -> &'static str {
    static LOADED: LazyLock<String> = LazyLock::new(|| {
        // Another MPI may write more than ours would: MPICH's limit is 8,192 bytes.
        let mut text = vec![0u8; 1 << 16];
        // SAFETY: the call takes no handle and may be made at any time, and the buffer is ample.
        unsafe { sys::MPI_Get_library_version(text.as_mut_ptr().cast(), &mut 0) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        text.lines().next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    });
    &LOADED
}

pub(super) fn abi_matches() -> bool {
    let others: &[&str] =
        if BUILT_FOR_OPEN_MPI { &["MPICH", "MVAPICH", "Intel(R) MPI"] } else { &["Open MPI"] };
    !others.iter().any(|other| loaded().contains(other))
}

pub(super) fn check_abi() -> Result<()> {
    ensure!(
        abi_matches(),
        Mpi,
        "haloex was built for {} but this program runs with {:?}; rebuild haloex with the program's MPI",
        built_for(),
        loaded()
    );
    Ok(())
}
