//! What is true of the whole process. The MPI layer records it here, so that nothing else has to ask MPI.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};

/// This library's version. Ranks of different versions refuse each other.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

static RANK: AtomicI32 = AtomicI32::new(-1);
static ENDING: AtomicBool = AtomicBool::new(false);

/// This process's rank in `MPI_COMM_WORLD`, once MPI has been seen to run.
pub(crate) fn rank() -> Option<i32> {
    Some(RANK.load(Relaxed)).filter(|rank| *rank >= 0)
}

pub(crate) fn set_rank(rank: i32) {
    RANK.store(rank, Relaxed);
}

/// Whether `MPI_Finalize` has been called since haloex first used a communicator.
#[inline]
pub(crate) fn is_ending() -> bool {
    ENDING.load(Relaxed)
}

pub(crate) fn set_ending() {
    ENDING.store(true, Relaxed);
}
