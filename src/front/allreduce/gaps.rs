//! Array sections with gaps. The arrays of an all-reduce are short, so the host closes the gaps in a copy.

use crate::core::array::Array;
use crate::core::element::with_value;
use crate::core::error::{bail, ensure, filled};
use crate::core::{Element, Memory, Result, Span};
use crate::engine::arrays::check_span;

/// One array of a call.
pub(crate) struct Argument {
    pub(crate) name: &'static str,
    pub(crate) array: Array,
    pub(crate) element: Element,
    pub(crate) memory: Memory,
    pub(crate) is_written: bool,
}

impl Argument {
    /// Runs `call` on the array, or on a copy of it without gaps.
    ///
    /// # Safety
    /// The array must hold `element`s, and nothing else may use it meanwhile.
    #[inline(always)]
    pub(crate) unsafe fn with_span(self, call: impl FnOnce(Span) -> Result<()>) -> Result<()> {
        match self.array.with_gaps() {
            None => call(self.array.span()),
            // SAFETY: the two calls have the same conditions.
            Some(_) => unsafe { self.with_copy(Box::new(call)) },
        }
    }

    #[cold]
    unsafe fn with_copy(self, call: Box<dyn FnOnce(Span) -> Result<()> + '_>) -> Result<()> {
        let Self { name, array, element, memory, is_written } = self;
        ensure!(
            memory == Memory::Host,
            InvalidArgument,
            "{name} is a device array with gaps; pass a contiguous one"
        );
        let Some(size) = array.size else { bail!(InvalidArgument, "the size of {name} is unknown; give it") };
        check_span(array.span(), name, element, memory, size)?;
        with_value!(element, T => {
            let mut copy = filled(size, T::default())?;
            // SAFETY: the array is host memory, and the caller vouches for its type.
            unsafe { array.read(&mut copy) };
            call(Span { data: copy.as_mut_ptr().cast(), size: Some(size) })?;
            if is_written {
                // SAFETY: as for the reading.
                unsafe { array.write(&copy) };
            }
        });
        Ok(())
    }
}
