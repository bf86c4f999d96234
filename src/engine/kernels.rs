//! The engine's kernels.

use crate::core::{Element, Result};
use crate::sys::gpu::{DeviceContext, Image, Kernel};

static IMAGE: Image = Image {
    ptx: include_str!("../../csrc/ptx/exchange.ptx"),
    kernels: &[
        c"push_32",
        c"push_64",
        c"fold_f32",
        c"fold_f64",
        c"fold_i32",
        c"fold_i64",
        c"whole_f32",
        c"whole_f64",
        c"whole_i32",
        c"whole_i64",
        c"list_arrays",
        c"ring_step",
    ],
};

/// The part of a round that one launch does.
#[derive(Clone, Copy, Debug)]
pub(super) enum Phase {
    Push,
    Fold,
    Whole,
}

impl Phase {
    /// The kernel's place in [`round_kernels`], and in the NVSHMEM plug-in.
    pub(super) fn index(self, element: Element) -> usize {
        match self {
            Self::Push => element.bytes() / 8,
            Self::Fold => 1 + element as usize,
            Self::Whole => 5 + element as usize,
        }
    }
}

pub(super) fn round_kernels(gpu: &DeviceContext) -> Result<&'static [Kernel]> {
    gpu.load(&IMAGE)
}

pub(super) fn list_kernel(gpu: &DeviceContext) -> Result<Kernel> {
    Ok(gpu.load(&IMAGE)?[IMAGE.kernels.len() - 2])
}

pub(super) fn step_kernel(gpu: &DeviceContext) -> Result<Kernel> {
    Ok(gpu.load(&IMAGE)?[IMAGE.kernels.len() - 1])
}

/// This is `State` in `link.cuh`, before the first round.
pub(super) const FRESH_STATE: [u64; 5] = [0; 5];

/// Where the state says whether a round has failed.
pub(super) const FAILED_OFFSET: usize = 8;
