//! The caller's array in one call.

use std::ffi::c_void;
use std::marker::PhantomData;

use super::address::Address;
use super::element::{Element, Value};
use super::error::{Result, ensure};
use super::limits::{MAX_ARRAYS, MAX_COMPONENTS};

/// The addresses of a field's components. Kernels take it as it is (`Arrays` in `ops.cuh`).
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Arrays {
    starts: [usize; MAX_ARRAYS],
    stride_bytes: usize,
    components: u32,
    separate: u32,
}

/// All that the checks of a field depend on, so that an equal one need not be checked again.
pub(crate) type Identity = (usize, usize, u32, Element, Option<usize>);

/// An array with one or more components, borrowed for one call.
#[derive(Debug)]
pub struct Field<'a> {
    arrays: Arrays,
    element: Element,
    /// Elements that each array holds, if the caller said.
    size: Option<usize>,
    borrow: PhantomData<&'a mut [u8]>,
}

impl Arrays {
    pub(crate) const NONE: Self =
        Self { starts: [0; MAX_ARRAYS], stride_bytes: 0, components: 0, separate: 0 };
}

impl<'a> Field<'a> {
    /// A host array of one component.
    pub fn new<T: Value>(values: &'a mut [T]) -> Self {
        Self::assemble(T::ELEMENT, &[values.as_mut_ptr().cast()], Some(values.len()), 1, 0)
    }

    /// A host array that holds `components` equal parts, one after the other.
    pub fn strided<T: Value>(values: &'a mut [T], components: usize) -> Result<Self> {
        let (size, stride) = (values.len(), values.len() / components.max(1));
        // SAFETY: the slice is borrowed for `'a` and holds `size` elements.
        unsafe { Self::from_raw(T::ELEMENT, values.as_mut_ptr().cast(), Some(size), components, stride) }
    }

    /// One host array for each component.
    pub fn separate<T: Value>(arrays: &'a mut [&mut [T]]) -> Result<Self> {
        let size = arrays.iter().map(|array| array.len()).min();
        let mut starts = [std::ptr::null_mut(); MAX_ARRAYS];
        check_array_count(arrays.len())?;
        starts
            .iter_mut()
            .zip(arrays.iter_mut())
            .for_each(|(start, array)| *start = array.as_mut_ptr().cast());
        // SAFETY: the slices are borrowed for `'a`, and each holds at least `size` elements.
        unsafe { Self::from_raw_arrays(T::ELEMENT, &starts[..arrays.len()], size) }
    }

    /// A host or device array whose component `c` starts `c * stride` elements after `data`.
    /// `size` is the number of elements in the whole array, if known.
    ///
    /// # Safety
    /// The array must hold `size` elements, or else all that the plan reaches, and nothing else
    /// may use it while a call, or the device work that it queues, does.
    #[inline]
    pub unsafe fn from_raw(
        element: Element,
        data: *mut c_void,
        size: Option<usize>,
        components: usize,
        stride: usize,
    ) -> Result<Self> {
        ensure!(components >= 1, InvalidArgument, "components is 0; pass at least 1");
        ensure!(
            components <= MAX_COMPONENTS,
            Limit,
            "components is {components}, past the limit of {MAX_COMPONENTS}; split the round"
        );
        ensure!(stride < 1 << 48, InvalidArgument, "stride is {stride}, more than any array holds");
        Ok(Self::assemble(element, &[data], size, components, stride))
    }

    /// One host or device array for each component. `size` is the size of the shortest, if known.
    ///
    /// # Safety
    /// As for [`Field::from_raw`], for each array.
    pub unsafe fn from_raw_arrays(
        element: Element,
        arrays: &[*mut c_void],
        size: Option<usize>,
    ) -> Result<Self> {
        check_array_count(arrays.len())?;
        Ok(Self::assemble(element, arrays, size, arrays.len(), 0))
    }

    #[inline]
    fn assemble(
        element: Element,
        pointers: &[*mut c_void],
        size: Option<usize>,
        components: usize,
        stride: usize,
    ) -> Self {
        let mut starts = [0; MAX_ARRAYS];
        starts.iter_mut().zip(pointers).for_each(|(start, pointer)| *start = *pointer as usize);
        let arrays = Arrays {
            starts,
            stride_bytes: stride * element.bytes(),
            components: components as u32,
            separate: u32::from(pointers.len() > 1),
        };
        Self { arrays, element, size, borrow: PhantomData }
    }

    /// The number of components.
    pub fn components(&self) -> usize {
        self.arrays.components as usize
    }

    pub(crate) fn element(&self) -> Element {
        self.element
    }

    /// The address of component `index`. The caller has checked which kind of memory it is.
    #[inline]
    pub(crate) fn component<A: Address>(&self, index: usize) -> A {
        let Arrays { starts, stride_bytes, separate, .. } = &self.arrays;
        A::from_bits(if *separate != 0 { starts[index] } else { starts[0] + index * stride_bytes })
    }

    /// The distance between components in elements, or `None` if each is an array of its own.
    #[inline]
    pub(crate) fn stride(&self) -> Option<usize> {
        (self.arrays.separate == 0).then(|| self.arrays.stride_bytes / self.element.bytes())
    }

    /// The array with this index, of which a strided field has only one.
    #[inline]
    pub(crate) fn span(&self, index: usize) -> Span {
        Span { data: self.arrays.starts[index] as *mut c_void, size: self.size }
    }

    /// Only a field that is one array has an identity.
    #[inline]
    pub(crate) fn identity(&self) -> Option<Identity> {
        let Arrays { starts, stride_bytes, components, separate } = &self.arrays;
        (*separate == 0).then_some((starts[0], *stride_bytes, *components, self.element, self.size))
    }

    pub(crate) fn arrays(&self) -> &Arrays {
        &self.arrays
    }
}

pub(crate) fn check_array_count(count: usize) -> Result<()> {
    ensure!(count >= 1, InvalidArgument, "u has no component; pass at least one array");
    ensure!(
        count <= MAX_ARRAYS,
        Limit,
        "u is {count} separate arrays, past the limit of {MAX_ARRAYS}; pass one strided array instead"
    );
    Ok(())
}

/// The start of a contiguous host or device array.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The first element.
    pub data: *mut c_void,
    /// The number of elements in the array, if known.
    pub size: Option<usize>,
}

impl Span {
    /// The caller has checked which kind of memory it is.
    #[inline]
    pub(crate) fn address<A: Address>(self) -> A {
        A::from_bits(self.data as usize)
    }
}
