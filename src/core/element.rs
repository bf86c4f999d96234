//! Element types and the operations that fold them.
//!
//! `csrc/kernels/ops.cuh` holds the same arithmetic for the GPU; the two must give the same bits.

/// Declares an enum that the C ABI passes as an integer, with its names and a checked conversion.
macro_rules! coded_enum {
    ($(#[$about:meta])* $name:ident, $argument:literal { $($(#[$doc:meta])* $variant:ident = $code:literal, $text:literal;)+ }) => {
        $(#[$about])*
        #[repr(i32)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$doc])* $variant = $code,)+ }

        impl $name {
            /// Every value, in the order of its code.
            #[allow(dead_code, reason = "an enum that only the crate sees may not need it")]
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name that messages and settings use.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl TryFrom<i32> for $name {
            type Error = $crate::core::Error;

            #[inline]
            fn try_from(code: i32) -> $crate::core::Result<Self> {
                match code {
                    $($code => Ok(Self::$variant),)+
                    _ => {
                        let known = [$(concat!($code, " (", $text, ")")),+].join(", ");
                        $crate::core::error::bail!(InvalidArgument, "{} is {code}; pass one of {known}", $argument)
                    }
                }
            }
        }
    };
}
pub(crate) use coded_enum;

coded_enum! {
    /// The type of an array's elements.
    Element, "element" {
        /// 32-bit float.
        F32 = 1, "f32";
        /// 64-bit float.
        F64 = 2, "f64";
        /// 32-bit integer.
        I32 = 3, "i32";
        /// 64-bit integer.
        I64 = 4, "i64";
    }
}

coded_enum! {
    /// How a received value is folded into its entry.
    Op, "op" {
        /// Sum. Integers wrap.
        Add = 1, "add";
        /// Product. Integers wrap.
        Mul = 2, "mul";
        /// Minimum. A NaN wins, and -0 is below +0.
        Min = 3, "min";
        /// Maximum. A NaN wins, and +0 is above -0.
        Max = 4, "max";
        /// The received value replaces the entry, bit for bit.
        Copy = 5, "copy";
    }
}

coded_enum! {
    /// Where a plan's arrays live.
    Memory, "memory" {
        /// Memory that the CPU reads.
        Host = 1, "host";
        /// CUDA device or managed memory.
        Device = 2, "device";
    }
}

impl Element {
    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }
}

pub(super) mod sealed {
    pub trait Sealed {}
}

/// A Rust type that haloex exchanges.
pub trait Value: Sync + sealed::Sealed + Copy + Default + From<i16> + Send + 'static {
    /// The type's code.
    const ELEMENT: Element;

    /// `op(self, other)`. It commutes exactly, except for [`Op::Copy`], which gives `other`.
    fn fold(self, other: Self, op: Op) -> Self;

    /// The same as [`Value::fold`], in the form that is quickest where a loop cannot use vectors.
    #[inline(always)]
    fn fold_singly(self, other: Self, op: Op) -> Self {
        self.fold(other, op)
    }

    /// The identity of `op`: folding it into a value leaves that value unchanged.
    fn identity(op: Op) -> Self;
}

macro_rules! integer_value {
    ($type:ty, $element:ident) => {
        impl sealed::Sealed for $type {}

        impl Value for $type {
            const ELEMENT: Element = Element::$element;

            #[inline(always)]
            fn fold(self, other: Self, op: Op) -> Self {
                match op {
                    Op::Add => self.wrapping_add(other),
                    Op::Mul => self.wrapping_mul(other),
                    Op::Min => self.min(other),
                    Op::Max => self.max(other),
                    Op::Copy => other,
                }
            }

            fn identity(op: Op) -> Self {
                match op {
                    Op::Add | Op::Copy => 0,
                    Op::Mul => 1,
                    Op::Min => Self::MAX,
                    Op::Max => Self::MIN,
                }
            }
        }
    };
}

macro_rules! float_value {
    ($type:ty, $element:ident, $quiet_nan:literal) => {
        impl sealed::Sealed for $type {}

        impl Value for $type {
            const ELEMENT: Element = Element::$element;

            // Processors differ in which NaN an operation returns, so every NaN result becomes the
            // same one. Min and max compare bits, so that they raise no floating-point trap.
            #[inline(always)]
            fn fold(self, other: Self, op: Op) -> Self {
                let is_nan = |value: Self| value.abs().to_bits() > Self::INFINITY.to_bits();
                let (result, nan) = match op {
                    Op::Add => (self + other, (self + other).is_nan()),
                    Op::Mul => (self * other, (self * other).is_nan()),
                    Op::Min | Op::Max => {
                        let keep = self.total_cmp(&other).is_lt() == (op == Op::Min);
                        (if keep { self } else { other }, is_nan(self) | is_nan(other))
                    }
                    Op::Copy => (other, false),
                };
                if nan { Self::from_bits($quiet_nan) } else { result }
            }

            // A branch that is never taken costs less than a choice between two values.
            #[inline(always)]
            fn fold_singly(self, other: Self, op: Op) -> Self {
                let result = match op {
                    Op::Add => self + other,
                    Op::Mul => self * other,
                    _ => return self.fold(other, op),
                };
                if result.is_nan() { std::hint::black_box(Self::from_bits($quiet_nan)) } else { result }
            }

            fn identity(op: Op) -> Self {
                match op {
                    Op::Add | Op::Copy => -0.0,
                    Op::Mul => 1.0,
                    Op::Min => Self::INFINITY,
                    Op::Max => Self::NEG_INFINITY,
                }
            }
        }
    };
}

integer_value!(i32, I32);
integer_value!(i64, I64);
float_value!(f32, F32, 0x7fc0_0000);
float_value!(f64, F64, 0x7ff8_0000_0000_0000);

/// Evaluates an expression with `$alias` naming the Rust type of an [`Element`].
macro_rules! with_value {
    ($element:expr, $alias:ident => $body:expr) => {
        match $element {
            $crate::core::Element::F32 => {
                type $alias = f32;
                $body
            }
            $crate::core::Element::F64 => {
                type $alias = f64;
                $body
            }
            $crate::core::Element::I32 => {
                type $alias = i32;
                $body
            }
            $crate::core::Element::I64 => {
                type $alias = i64;
                $body
            }
        }
    };
}

/// Evaluates an expression with `$constant` holding an [`Op`] that the compiler knows.
macro_rules! with_op {
    ($op:expr, $constant:ident => $body:expr) => {
        match $op {
            $crate::core::Op::Add => {
                const $constant: $crate::core::Op = $crate::core::Op::Add;
                $body
            }
            $crate::core::Op::Mul => {
                const $constant: $crate::core::Op = $crate::core::Op::Mul;
                $body
            }
            $crate::core::Op::Min => {
                const $constant: $crate::core::Op = $crate::core::Op::Min;
                $body
            }
            $crate::core::Op::Max => {
                const $constant: $crate::core::Op = $crate::core::Op::Max;
                $body
            }
            $crate::core::Op::Copy => {
                const $constant: $crate::core::Op = $crate::core::Op::Copy;
                $body
            }
        }
    };
}

pub(crate) use {with_op, with_value};

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: [f64; 9] = [
        0.0,
        -0.0,
        1.5,
        -2.0,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::MIN_POSITIVE / 4.0,
        f64::from_bits(0xfff8_0000_0000_0001),
        f64::from_bits(0x7ff0_0000_0000_0002),
    ];
    const FOLDS: [Op; 4] = [Op::Add, Op::Mul, Op::Min, Op::Max];

    #[test]
    fn folds_commute_bit_for_bit() {
        for op in FOLDS {
            for a in AWKWARD {
                for b in AWKWARD {
                    assert_eq!(a.fold(b, op).to_bits(), b.fold(a, op).to_bits(), "{op} {a} {b}");
                    assert_eq!(a.fold(b, op).to_bits(), a.fold_singly(b, op).to_bits(), "{op} {a} {b}");
                }
            }
        }
    }

    #[test]
    fn the_identity_changes_no_number_and_every_nan_becomes_the_same() {
        for op in FOLDS {
            for a in AWKWARD {
                let expected = if a.is_nan() { 0x7ff8_0000_0000_0000 } else { a.to_bits() };
                assert_eq!(f64::identity(op).fold(std::hint::black_box(a), op).to_bits(), expected);
            }
        }
    }

    #[test]
    fn min_and_max_order_the_zeros() {
        assert!(0.0f32.fold(-0.0, Op::Min).is_sign_negative());
        assert!((-0.0f32).fold(0.0, Op::Max).is_sign_positive());
        assert_eq!((-2.0f32).fold(-3.0, Op::Min), -3.0);
    }

    #[test]
    fn copy_keeps_a_signalling_nan() {
        assert_eq!(1.0.fold(AWKWARD[8], Op::Copy).to_bits(), AWKWARD[8].to_bits());
    }

    #[test]
    fn an_unknown_code_lists_the_known_ones() {
        let message = Op::try_from(9).unwrap_err().to_string();
        assert!(message.contains("op is 9") && message.contains("5 (copy)"), "{message}");
    }
}
