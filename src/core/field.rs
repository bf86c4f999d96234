//! The caller's arrays in one round.

use std::borrow::Cow;
use std::ffi::c_void;
use std::marker::PhantomData;

use super::address::Address;
use super::array::{Array, Span};
use super::complex::Number;
use super::element::{Element, Memory, Value};
use super::error::{Result, ensure};
use super::limits::{MAX_COMPONENTS, MAX_SEPARATE_ARRAYS};
use super::strand::Strand;

/// Where a field lies, in plain words, which are quicker to keep and compare than enums are.
pub(crate) type Identity = [usize; 6];

/// An array with one or more components, or an array for each, borrowed for one call.
#[derive(Debug)]
pub struct Field<'a> {
    /// Entry `p` of component `c` is element `(skipped + c) * stride + p * step` of this array.
    whole: Array,
    stride: usize,
    step: usize,
    skipped: usize,
    /// Unless it is empty, it holds an array for each component in place of `whole`.
    separate: Cow<'a, [Array]>,
    components: usize,
    /// The components of the whole call, of which a window has only some.
    width: usize,
    number: Number,
    /// Whether the real and the imaginary part of a complex component count as a component each, as on the GPU.
    is_split: bool,
    /// Unless it is 0, the separate arrays are the fields of a grid, which together are one component. Position
    /// `f << field_shift | p` of it is entry `p` of field `f`.
    field_shift: u32,
    /// This has a bit for each of those fields that is not left out.
    present: u64,
    /// Every round asks for these two several times, so they are worked out once.
    has_sections: bool,
    is_dense: bool,
    borrow: PhantomData<&'a mut [u8]>,
}

fn span_of<T>(values: &mut [T]) -> Span {
    Span { data: values.as_mut_ptr().cast(), size: Some(values.len()) }
}

impl<'a> Field<'a> {
    /// A host array of one component.
    pub fn new<T: Value>(values: &'a mut [T]) -> Self {
        Self::assemble(T::ELEMENT.into(), span_of(values).into(), 1, 0, 1)
    }

    /// A host array that holds `components` equal parts, one after the other.
    pub fn strided<T: Value>(values: &'a mut [T], components: usize) -> Result<Self> {
        let stride = values.len() / components.max(1);
        // SAFETY: the slice is borrowed for `'a`, and the span is all of it.
        unsafe { Self::of_array(T::ELEMENT, span_of(values).into(), components, Some(stride)) }
    }

    /// A host array in which each entry's `components` values lie side by side, as in Fortran's `q(nvar, i, j, k)`.
    pub fn adjacent<T: Value>(values: &'a mut [T], components: usize) -> Result<Self> {
        // SAFETY: the slice is borrowed for `'a`, and the span is all of it.
        unsafe { Self::of_array(T::ELEMENT, span_of(values).into(), components, None) }
    }

    /// One host array for each component.
    pub fn separate<T: Value>(arrays: &'a mut [&mut [T]]) -> Result<Self> {
        let arrays = arrays.iter_mut().map(|values| span_of(values).into());
        // SAFETY: the slices are borrowed for `'a`, and each span is all of one.
        unsafe { Self::of_arrays(T::ELEMENT, arrays.collect()) }
    }

    /// One host array for each field of a grid's plan, or `None` for a field that this round leaves out.
    pub fn subset<T: Value>(arrays: &'a mut [Option<&mut [T]>]) -> Result<Self> {
        let spans: Vec<_> = arrays.iter_mut().map(|values| values.as_deref_mut().map(span_of)).collect();
        // SAFETY: the slices are borrowed for `'a`, and each span is all of one.
        unsafe { Self::from_raw_subset(T::ELEMENT, &spans) }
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
        // SAFETY: the caller vouches for the array in the same words.
        unsafe { Self::of_array(element, Span { data, size }.into(), components, Some(stride)) }
    }

    /// [`Field::adjacent`] for a host or device array.
    ///
    /// # Safety
    /// As for [`Field::from_raw`].
    #[inline]
    pub unsafe fn from_raw_adjacent(
        element: Element,
        data: *mut c_void,
        size: Option<usize>,
        components: usize,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the array in the same words.
        unsafe { Self::of_array(element, Span { data, size }.into(), components, None) }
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
        // SAFETY: the caller vouches for each array in the same words.
        unsafe { Self::of_arrays(element, arrays.iter().map(|&data| Span { data, size }.into()).collect()) }
    }

    /// [`Field::subset`] for host or device arrays.
    ///
    /// # Safety
    /// As for [`Field::from_raw`], for each array.
    pub unsafe fn from_raw_subset(element: Element, arrays: &[Option<Span>]) -> Result<Self> {
        // SAFETY: the caller vouches for each array in the same words.
        unsafe {
            Self::of_arrays(
                element,
                arrays.iter().map(|span| span.map_or(Array::ABSENT, Array::from)).collect(),
            )
        }
    }

    /// Components that start `stride` elements apart, or without it are adjacent.
    ///
    /// # Safety
    /// As for [`Field::from_raw`].
    #[inline(always)]
    pub(crate) unsafe fn of_array(
        number: impl Into<Number>,
        array: Array,
        components: usize,
        stride: Option<usize>,
    ) -> Result<Self> {
        ensure!(components >= 1, InvalidArgument, "components is 0; pass at least 1");
        ensure!(
            components <= MAX_COMPONENTS,
            Limit,
            "components is {components}, past the limit of {MAX_COMPONENTS}; split the round"
        );
        let (stride, step) = stride.map_or((1, components), |stride| (stride, 1));
        ensure!(stride < 1 << 48, InvalidArgument, "stride is {stride}, more than any array holds");
        Ok(Self::assemble(number.into(), array, components, stride, step))
    }

    /// # Safety
    /// As for [`Field::from_raw`], for each array.
    #[inline]
    pub(crate) unsafe fn of_arrays(number: impl Into<Number>, arrays: Cow<'a, [Array]>) -> Result<Self> {
        check_array_count(arrays.len())?;
        let one = Self::assemble(number.into(), arrays[0], arrays.len(), 0, 1);
        let has_sections = arrays.iter().any(|array| array.with_gaps().is_some());
        let is_dense = one.is_dense && !has_sections;
        Ok(if arrays.len() == 1 { one } else { Self { separate: arrays, has_sections, is_dense, ..one } })
    }

    #[inline(always)]
    fn assemble(number: Number, whole: Array, components: usize, stride: usize, step: usize) -> Self {
        let (separate, has_sections) = (Cow::Borrowed(&[][..]), whole.with_gaps().is_some());
        Self {
            whole,
            stride,
            step,
            skipped: 0,
            separate,
            components,
            width: components,
            number,
            is_split: false,
            field_shift: 0,
            present: 0,
            has_sections,
            is_dense: step == 1 && !has_sections && !number.is_complex,
            borrow: PhantomData,
        }
    }

    /// The same arrays as complex ones, in which each real part is followed by its imaginary part. Positions, components
    /// and the stride then count complex numbers, and each component takes two of a plan's `max_components`.
    pub fn into_complex(mut self) -> Result<Self> {
        let is_adjacent = self.step > 1;
        ensure!(!self.number.is_complex, InvalidArgument, "u is complex already; convert it once");
        ensure!(
            is_adjacent || self.components == 1 || self.stride.is_multiple_of(2),
            InvalidArgument,
            "stride is {} real elements, which is no whole number of complex ones; pass an even one",
            self.stride
        );
        (self.number, self.is_dense) = (Number::complex(self.number.element)?, false);
        self.stride /= if is_adjacent { 1 } else { 2 };
        for array in self.separate.to_mut().iter_mut().chain([&mut self.whole]) {
            array.size = array.size.map(|size| size / 2);
        }
        Ok(self)
    }

    /// The number of components.
    #[inline]
    pub fn components(&self) -> usize {
        self.components << u32::from(self.is_split)
    }

    /// The components as the caller counts them, even if the field is split.
    #[inline]
    pub(crate) fn given_components(&self) -> usize {
        self.components
    }

    #[inline]
    pub(crate) fn element(&self) -> Element {
        self.number.element
    }

    #[inline]
    pub(crate) fn number(&self) -> Number {
        self.number
    }

    #[inline]
    pub(crate) fn is_split(&self) -> bool {
        self.is_split
    }

    /// The same field as a round in `memory` takes it. Kernels see each complex component as two real ones.
    #[inline]
    pub(crate) fn for_memory(mut self, memory: Memory) -> Self {
        self.is_split = self.number.is_complex && memory == Memory::Device;
        self
    }

    /// The components from `first` on, but at most `most` of them.
    pub(crate) fn window(&self, first: usize, most: usize) -> Field<'_> {
        let components = most.min(self.components - first);
        let separate = Cow::Borrowed(self.separate.get(first..first + components).unwrap_or_default());
        Field { skipped: self.skipped + first, separate, components, ..*self }
    }

    /// The same arrays as the fields of a grid, whose positions take `field_shift` bits.
    pub(crate) fn as_fields(&self, field_shift: u32) -> Field<'_> {
        let present =
            self.parts().iter().rev().fold(0, |present, array| present << 1 | u64::from(!array.is_absent()));
        Field { separate: self.parts().into(), components: 1, field_shift, present, is_dense: false, ..*self }
    }

    #[inline]
    pub(crate) fn field_shift(&self) -> u32 {
        self.field_shift
    }

    /// A bit for each of a grid's fields that is not left out.
    #[inline]
    pub(crate) fn present(&self) -> u64 {
        self.present
    }

    /// The numbers that [`Field::strand`] takes: those of the components, or of the fields that are not left out.
    #[inline]
    pub(crate) fn strands(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let (mut components, mut fields) =
            (0..if self.field_shift == 0 { self.components } else { 0 }, self.present);
        std::iter::from_fn(move || {
            components.next().or_else(|| {
                let lowest = (fields != 0).then_some(fields.trailing_zeros() as usize);
                fields &= fields.wrapping_sub(1);
                lowest
            })
        })
    }

    /// The components of the whole call. Ranks compare this, since the windows of unequal arrays can be alike.
    #[inline]
    pub(crate) fn width(&self) -> usize {
        self.width
    }

    /// The same array, standing in for `window` in a round.
    #[inline]
    pub(crate) fn in_place_of(self, window: &Field) -> Self {
        Self { width: window.width << u32::from(window.is_split), ..self }
    }

    /// The one array of all components, or one for each.
    #[inline]
    pub(crate) fn parts(&self) -> &[Array] {
        if self.separate.is_empty() { std::slice::from_ref(&self.whole) } else { &self.separate }
    }

    /// The elements from one component to the next and from one entry to the next, or `None` for separate arrays.
    #[inline]
    pub(crate) fn stride_and_step(&self) -> Option<(usize, usize)> {
        self.separate.is_empty().then_some((self.stride, self.step))
    }

    /// Whether some array is a section with gaps.
    #[inline]
    pub(crate) fn has_sections(&self) -> bool {
        self.has_sections
    }

    /// Where the first `reach` entries of a component lie.
    #[inline]
    pub(crate) fn strand(&self, component: usize, reach: usize) -> Strand {
        match self.separate.get(component) {
            Some(array) => array.strand(self.number, 0, 1, reach),
            None => {
                self.whole.strand(self.number, (self.skipped + component) * self.stride, self.step, reach)
            }
        }
    }

    /// Whether each component's entries are sure to be real, and to lie side by side.
    #[inline]
    pub(crate) fn is_dense(&self) -> bool {
        self.is_dense
    }

    /// The address of an entry.
    #[inline]
    pub(crate) fn entry(&self, component: usize, position: usize) -> usize {
        match self.separate.get(component) {
            Some(array) => array.address(self.number, position),
            None => self
                .whole
                .address(self.number, (self.skipped + component) * self.stride + position * self.step),
        }
    }

    /// The address of a component of a dense field. The caller has checked which kind of memory it is.
    #[inline(always)]
    pub(crate) fn component<A: Address>(&self, index: usize) -> A {
        debug_assert!(self.is_dense);
        A::from_bits(match self.separate.get(index) {
            Some(array) => array.start,
            None => self.whole.start + (self.skipped + index) * self.stride * self.number.element.bytes(),
        })
    }

    /// The step of separate arrays is given as 0, which no single array has.
    #[inline(always)]
    pub(crate) fn identity(&self) -> Identity {
        let Array { start, size, section } = self.whole;
        let section = section.map_or(0, |section| std::ptr::from_ref(section).addr());
        let step = if self.separate.is_empty() { self.step } else { 0 };
        [start, size.unwrap_or(usize::MAX), section, self.stride, step, self.skipped]
    }

    /// Whether this is the one array that had `identity`. Separate arrays are never known again.
    #[inline(always)]
    pub(crate) fn has_identity(&self, identity: &Identity) -> bool {
        let differences = self.identity().into_iter().zip(identity).map(|(now, before)| now ^ before);
        self.separate.is_empty() && differences.fold(0, |all, difference| all | difference) == 0
    }
}

pub(crate) fn check_array_count(count: usize) -> Result<()> {
    ensure!(count >= 1, InvalidArgument, "u has no component; pass at least one array");
    ensure!(
        count <= MAX_SEPARATE_ARRAYS,
        Limit,
        "u is {count} separate arrays, past the limit of {MAX_SEPARATE_ARRAYS}; pass one strided array instead"
    );
    Ok(())
}
