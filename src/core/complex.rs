//! Complex numbers, each of which is two real elements side by side.
//!
//! Copies and sums treat the two alike, so the GPU, rings and the all-reduce see twice as many reals. The host's packs
//! and folds take the pair as one value, which a product needs.

use std::fmt;

use super::element::{Element, Memory, Op, Value, sealed};
use super::error::{Error, Result, ensure};

/// The type of an array's entries: an element, or a complex number made of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Number {
    pub(crate) element: Element,
    pub(crate) is_complex: bool,
}

/// The code of a complex type is this much above that of its parts.
const CODE_OFFSET: i32 = 4;

impl Number {
    pub(crate) const C32: Self = Self { element: Element::F32, is_complex: true };
    pub(crate) const C64: Self = Self { element: Element::F64, is_complex: true };

    pub(crate) fn complex(element: Element) -> Result<Self> {
        let is_real = matches!(element, Element::F32 | Element::F64);
        ensure!(is_real, InvalidArgument, "a complex number is no pair of {element}; pass f32 or f64");
        Ok(Self { element, is_complex: true })
    }

    /// The code in the C ABI.
    #[inline]
    pub(crate) const fn code(self) -> i32 {
        self.element as i32 + CODE_OFFSET * self.is_complex as i32
    }

    /// The elements in one number.
    #[inline]
    pub(crate) fn width(self) -> usize {
        1 + usize::from(self.is_complex)
    }

    #[inline]
    pub(crate) fn bytes(self) -> usize {
        self.element.bytes() << u32::from(self.is_complex)
    }

    /// Refuses an operation that arrays of this type do not have in `memory`.
    #[inline]
    pub(crate) fn check_op(self, op: Op, memory: Memory) -> Result<()> {
        if self.is_complex {
            ensure!(
                !matches!(op, Op::Min | Op::Max),
                InvalidArgument,
                "op is {op}, but {self} has no order; pass copy, add or mul"
            );
            ensure!(
                op != Op::Mul || memory == Memory::Host,
                Unsupported,
                "op is mul, which the GPU does not have for {self}; multiply on the host"
            );
        }
        Ok(())
    }
}

impl From<Element> for Number {
    #[inline]
    fn from(element: Element) -> Self {
        Self { element, is_complex: false }
    }
}

impl TryFrom<i32> for Number {
    type Error = Error;

    #[inline]
    fn try_from(code: i32) -> Result<Self> {
        let complex = [Self::C32, Self::C64].into_iter().find(|complex| complex.code() == code);
        complex.map_or_else(|| Element::try_from(code).map(Self::from), Ok)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_complex { write!(f, "c{}", 8 * self.element.bytes()) } else { self.element.fmt(f) }
    }
}

/// The real and the imaginary part.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Complex<T>(pub(crate) T, pub(crate) T);

macro_rules! complex_value {
    ($type:ty) => {
        impl sealed::Sealed for Complex<$type> {}

        impl From<i16> for Complex<$type> {
            fn from(real: i16) -> Self {
                Self(real.into(), 0.0)
            }
        }

        impl Value for Complex<$type> {
            const ELEMENT: Element = <$type>::ELEMENT;

            #[inline(always)]
            fn fold(self, other: Self, op: Op) -> Self {
                if op != Op::Mul {
                    return Self(self.0.fold(other.0, op), self.1.fold(other.1, op));
                }
                // The formula would let 1 + 0i change the sign of a zero, or turn an infinity into a NaN.
                let is_one = |value: Self| value.0 == 1.0 && value.1.to_bits() == 0;
                let Self(real, imaginary) = match (self, other) {
                    (one, value) | (value, one) if is_one(one) => value,
                    (Self(a, b), Self(c, d)) => Self(a * c - b * d, a * d + b * c),
                };
                // These folds change no number, and make every NaN the same.
                Self(real.fold(1.0, op), imaginary.fold(1.0, op))
            }

            fn identity(op: Op) -> Self {
                if op == Op::Mul { Self(1.0, 0.0) } else { Self(-0.0, -0.0) }
            }
        }
    };
}
complex_value!(f32);
complex_value!(f64);

/// Evaluates an expression with `$alias` naming the Rust type of a [`Number`].
macro_rules! with_number {
    ($number:expr, $alias:ident => $body:expr) => {
        match $number {
            $crate::core::Number::C32 => {
                type $alias = $crate::core::complex::Complex<f32>;
                $body
            }
            $crate::core::Number::C64 => {
                type $alias = $crate::core::complex::Complex<f64>;
                $body
            }
            real => $crate::core::element::with_value!(real.element, $alias => $body),
        }
    };
}
pub(crate) use with_number;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_commute_bit_for_bit_and_one_changes_nothing() {
        let parts = [0.0, -0.0, 1.0, -2.5, 0.1, f64::INFINITY, f64::NAN];
        let values = || parts.into_iter().flat_map(|real| parts.map(|imaginary| Complex(real, imaginary)));
        let bits = |value: Complex<f64>| (value.0.to_bits(), value.1.to_bits());
        for a in values() {
            assert_eq!(bits(Complex::<f64>::identity(Op::Mul).fold(a, Op::Mul)), bits(a));
            values().for_each(|b| assert_eq!(bits(a.fold(b, Op::Mul)), bits(b.fold(a, Op::Mul))));
        }
    }
}
