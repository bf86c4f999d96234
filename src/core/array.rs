//! One of the caller's arrays.

use std::ffi::c_void;

use super::address::{Address, HostAddress};
use super::complex::Number;
use super::element::Element;
use super::error::Result;
use super::section::Section;
use super::strand::Strand;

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

/// A host or device array, which may have gaps. Its elements count in Fortran's array element order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Array {
    /// The address of the first element.
    pub(crate) start: usize,
    /// The number of elements, if known.
    pub(crate) size: Option<usize>,
    /// Its extents and strides, if the caller gave them.
    pub(crate) section: Option<&'static Section>,
}

impl From<Span> for Array {
    #[inline]
    fn from(Span { data, size }: Span) -> Self {
        Self { start: data as usize, size, section: None }
    }
}

impl Array {
    /// Stands for a field that a round leaves out.
    pub(crate) const ABSENT: Self = Self { start: 0, size: None, section: None };

    #[inline]
    pub(crate) fn is_absent(&self) -> bool {
        self.start == 0 && self.size.is_none()
    }

    /// The section, if it has gaps.
    #[inline]
    pub(crate) fn with_gaps(&self) -> Option<&'static Section> {
        self.section.filter(|section| section.has_gaps)
    }

    /// The extents as messages show them, with `*` for an unknown last one.
    pub(crate) fn extents(&self) -> String {
        let leading: Vec<usize> = self.section.iter().flat_map(|section| section.leading_extents()).collect();
        let last =
            self.size.map_or("*".into(), |size| (size / leading.iter().product::<usize>()).to_string());
        leading.iter().map(|extent| format!("{extent} x ")).chain([last]).collect()
    }

    /// The start and the size, which describe the whole array only if it has no gaps.
    #[inline]
    pub(crate) fn span(&self) -> Span {
        Span { data: self.start as *mut c_void, size: self.size }
    }

    /// The `reach` entries that are elements `first`, `first + step` and so on.
    #[inline]
    pub(crate) fn strand(&self, number: Number, first: usize, step: usize, reach: usize) -> Strand {
        match self.with_gaps() {
            Some(section) => Strand::of_section(section, self.start, first, step, reach),
            None => Strand {
                start: self.start + first * number.bytes(),
                step_bytes: (step * number.bytes()) as isize,
                gaps: None,
            },
        }
    }

    /// The address of an element.
    #[inline]
    pub(crate) fn address(&self, number: Number, index: usize) -> usize {
        self.strand(number, index, 1, 1).start
    }

    /// An array of `number`s as one of elements, which for complex numbers are twice as many.
    #[inline]
    pub(crate) fn into_elements(self, number: Number) -> Result<Self> {
        if !number.is_complex {
            return Ok(self);
        }
        let section = self.with_gaps().map(Section::of_parts).transpose()?;
        Ok(Self { size: self.size.map(|size| size.saturating_mul(2)), section, ..self })
    }

    /// Whether the first `count` elements lie side by side.
    #[inline]
    pub(crate) fn is_dense(&self, element: Element, count: usize) -> bool {
        self.with_gaps().is_none_or(|section| {
            let row = section.dimensions[0];
            count <= 1 || (count <= row.extent && row.stride_bytes == element.bytes() as isize)
        })
    }

    /// Copies the first elements of a host array into `values`.
    ///
    /// # Safety
    /// The array must be host memory that holds as many `T`, and nothing else may write it meanwhile.
    pub(crate) unsafe fn read<T: Copy>(&self, values: &mut [T]) {
        // SAFETY: each address is that of one of the elements that the caller vouches for.
        self.walk::<T>(values.len(), |index, entry| values[index] = unsafe { *entry.pointer() });
    }

    /// Copies `values` into the first elements of a host array.
    ///
    /// # Safety
    /// The array must be host memory that holds as many `T`, and nothing else may use it meanwhile.
    pub(crate) unsafe fn write<T: Copy>(&self, values: &[T]) {
        // SAFETY: each address is that of one of the elements that the caller vouches for.
        self.walk::<T>(values.len(), |index, entry| unsafe { *entry.pointer() = values[index] });
    }

    /// Visits the first `count` elements row by row, so that only the start of a row takes divisions.
    #[inline]
    fn walk<T>(&self, count: usize, mut visit: impl FnMut(usize, HostAddress)) {
        let section = self.with_gaps();
        let (extent, stride_bytes) = section.map_or((usize::MAX, size_of::<T>() as isize), |section| {
            (section.dimensions[0].extent, section.dimensions[0].stride_bytes)
        });
        for first in (0..count).step_by(extent) {
            let row = section
                .map_or(self.start, |section| Strand::of_section(section, self.start, first, 1, 1).start);
            for along in 0..extent.min(count - first) {
                visit(first + along, HostAddress(row.wrapping_add_signed(along as isize * stride_bytes)));
            }
        }
    }
}
