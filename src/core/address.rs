//! Addresses. Each kind of memory has its own type, so that the host cannot be handed the GPU's by mistake.

use std::ops::{Add, AddAssign, Sub};

macro_rules! address {
    ($(#[$about:meta])* $name:ident) => {
        $(#[$about])*
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $name(pub(crate) usize);

        /// Moves the address up by a number of bytes.
        impl Add<usize> for $name {
            type Output = Self;

            #[inline(always)]
            fn add(self, bytes: usize) -> Self {
                Self(self.0 + bytes)
            }
        }

        impl AddAssign<usize> for $name {
            #[inline(always)]
            fn add_assign(&mut self, bytes: usize) {
                self.0 += bytes;
            }
        }

        /// Moves the address down by a number of bytes.
        impl Sub<usize> for $name {
            type Output = Self;

            #[inline(always)]
            fn sub(self, bytes: usize) -> Self {
                Self(self.0 - bytes)
            }
        }
    };
}

address! {
    /// An address that the CPU can read.
    HostAddress
}

address! {
    /// An address that the GPU can read. It cannot be turned into a pointer.
    DeviceAddress
}

impl HostAddress {
    #[inline(always)]
    pub(crate) fn of<T>(pointer: *const T) -> Self {
        Self(pointer as usize)
    }

    #[inline(always)]
    pub(crate) fn pointer<T>(self) -> *mut T {
        self.0 as *mut T
    }

    /// The `count` values that start here.
    ///
    /// # Safety
    /// Unless `count` is 0, they must be aligned and initialised, and nothing else may use them for `'a`.
    #[inline(always)]
    pub(crate) unsafe fn values<'a, T>(self, count: usize) -> &'a mut [T] {
        // SAFETY: an empty slice needs no address, and the caller vouches for any other.
        if count == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(self.pointer(), count) } }
    }
}

/// Either kind of address, for calls that take both: copies, and a GPU-aware MPI.
pub(crate) trait Address: Copy + Add<usize, Output = Self> {
    fn from_bits(bits: usize) -> Self;
    fn bits(self) -> usize;
}

macro_rules! either {
    ($($name:ident),+) => {$(
        impl Address for $name {
            #[inline(always)]
            fn from_bits(bits: usize) -> Self {
                Self(bits)
            }

            #[inline(always)]
            fn bits(self) -> usize {
                self.0
            }
        }
    )+};
}
either!(HostAddress, DeviceAddress);
