//! Tells kernels where a round's arrays are.
//!
//! Up to [`MAX_ARRAYS`] addresses go in a kernel's arguments. More would slow every launch, so a launch of its own
//! writes them to a list on the GPU first. It is in the stream's order, and so is right in a graph too.

use super::kernels::list_kernel;
use crate::core::limits::{MAX_ARRAYS, MAX_SEPARATE_ARRAYS};
use crate::core::{DeviceAddress, Field, Result};
use crate::sys::gpu::{Buffer, DeviceContext, Kernel, Stream};

/// How [`Arrays`] gives the start of each component (`Starts` in `ops.cuh`).
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
enum Starts {
    Strided,
    InArguments,
    InList,
}

/// This is `Arrays` in `ops.cuh`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrays {
    stride_bytes: isize,
    step_bytes: isize,
    list: DeviceAddress,
    components: u32,
    kind: Starts,
    field_shift: u32,
    is_split: u32,
    starts: [usize; MAX_ARRAYS],
}

impl Arrays {
    pub(crate) const NONE: Self = Self {
        stride_bytes: 0,
        step_bytes: 0,
        list: DeviceAddress(0),
        components: 0,
        kind: Starts::Strided,
        field_shift: 0,
        is_split: 0,
        starts: [0; MAX_ARRAYS],
    };
}

/// This is `List` in `ops.cuh`.
#[repr(C)]
struct ListArguments {
    list: DeviceAddress,
    starts: [usize; MAX_SEPARATE_ARRAYS],
}

/// The list on the GPU, for an owner whose rounds can need one.
pub(crate) struct Addresses(Option<Box<(Buffer, Kernel)>>);

impl Addresses {
    /// For rounds with this many components, or with fields.
    pub(crate) fn new(gpu: &'static DeviceContext, max_components: usize, has_fields: bool) -> Result<Self> {
        // The word after the list stands in for all entries of the fields that are left out.
        let list = || Ok(Box::new((Buffer::with(gpu, &[0u64; MAX_SEPARATE_ARRAYS + 1])?, list_kernel(gpu)?)));
        (has_fields || max_components > MAX_ARRAYS).then(list).transpose().map(Self)
    }

    /// What the next kernel on `stream` takes for `u`, which was checked for device memory.
    #[inline]
    pub(crate) fn of(&self, u: &Field, stream: Stream) -> Result<Arrays> {
        let mut arrays =
            Arrays { components: u.components() as u32, is_split: u.is_split().into(), ..Arrays::NONE };
        if let Some((stride, _)) = u.stride_and_step().filter(|_| u.is_dense()) {
            let bytes = u.element().bytes();
            (arrays.step_bytes, arrays.stride_bytes) = (bytes as isize, (stride * bytes) as isize);
            arrays.starts[0] = u.component::<DeviceAddress>(0).0;
            return Ok(arrays);
        }
        let first = u.strands().next().unwrap_or(0);
        arrays.step_bytes = u.entry(first, 1).wrapping_sub(u.entry(first, 0)) as isize;
        // The components of a section need not be evenly spaced.
        if u.stride_and_step().is_none() || (u.has_sections() && u.given_components() <= MAX_ARRAYS) {
            return self.listed(arrays, u, stream);
        }
        arrays.starts[0] = u.entry(0, 0);
        arrays.stride_bytes = u.entry(1, 0).wrapping_sub(arrays.starts[0]) as isize;
        Ok(arrays)
    }

    fn listed(&self, mut arrays: Arrays, u: &Field, stream: Stream) -> Result<Arrays> {
        (arrays.kind, arrays.field_shift) = (Starts::InArguments, u.field_shift());
        arrays.list = self.0.as_deref().map(|(list, _)| list.start()).unwrap_or_default();
        match self.0.as_deref() {
            Some((_, kernel)) if u.parts().len() > MAX_ARRAYS => {
                let mut arguments = ListArguments { list: arrays.list, starts: [0; MAX_SEPARATE_ARRAYS] };
                u.strands().for_each(|index| arguments.starts[index] = u.entry(index, 0));
                arrays.kind = Starts::InList;
                // SAFETY: the kernel writes only the list, and the engine waits for the GPU before that goes.
                unsafe { kernel.launch(1, stream, &arguments) }?;
            }
            _ => u.strands().for_each(|index| arrays.starts[index] = u.entry(index, 0)),
        }
        Ok(arrays)
    }
}
