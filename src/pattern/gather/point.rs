//! What a gather-scatter needs of an element type, beyond [`Value`].

use std::hint::black_box;

use crate::core::complex::Complex;
use crate::core::{Op, Value};

pub(crate) trait Point: Value {
    /// What a point gets whose id has no owner on any rank. The values are gslib's.
    fn unowned(op: Op) -> Self;

    /// [`Value::fold`], but a NaN may be any NaN until [`Point::settle`]. That halves the work of a sum.
    fn fold_loosely(self, other: Self, op: Op) -> Self;

    fn settle(self, op: Op) -> Self;

    fn bits(self) -> u64;
}

macro_rules! point {
    ($type:ty, $($rest:item)+) => {
        impl Point for $type {
            fn unowned(op: Op) -> Self {
                match op {
                    Op::Add | Op::Copy => 0 as Self,
                    Op::Mul => 1 as Self,
                    Op::Min => Self::MAX,
                    Op::Max => Self::MIN,
                }
            }

            $(#[inline(always)] $rest)+
        }
    };
}

macro_rules! integer_points {
    ($($type:ty),+) => {$(
        point!($type,
            fn fold_loosely(self, other: Self, op: Op) -> Self {
                self.fold(other, op)
            }

            fn settle(self, _: Op) -> Self {
                self
            }

            fn bits(self) -> u64 {
                self.cast_unsigned().into()
            }
        );
    )+};
}

macro_rules! float_points {
    ($($type:ty),+) => {$(
        point!($type,
            fn fold_loosely(self, other: Self, op: Op) -> Self {
                match op {
                    Op::Add => self + other,
                    Op::Mul => self * other,
                    _ => self.fold(other, op),
                }
            }

            fn settle(self, op: Op) -> Self {
                if !matches!(op, Op::Add | Op::Mul) || !self.is_nan() {
                    return self;
                }
                // Hiding the constant keeps this a branch, which is never taken, rather than a blend.
                black_box(Self::NAN.fold(Self::NAN, Op::Min))
            }

            fn bits(self) -> u64 {
                self.to_bits().into()
            }
        );
    )+};
}

integer_points!(i32, i64);
float_points!(f32, f64);

impl<T: Point> Point for Complex<T>
where
    Self: Value,
{
    fn unowned(op: Op) -> Self {
        Self(T::unowned(op), T::default())
    }

    #[inline(always)]
    fn fold_loosely(self, other: Self, op: Op) -> Self {
        self.fold(other, op)
    }

    #[inline(always)]
    fn settle(self, _: Op) -> Self {
        self
    }

    fn bits(self) -> u64 {
        unreachable!("kernels take the two parts as real components")
    }
}
