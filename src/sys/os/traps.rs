//! Floating-point traps, which debug builds of solvers turn on. They also fire inside MPI and the
//! driver's PTX compiler, so set-up runs with them held.

use std::ffi::c_int;
use std::marker::PhantomData;

/// Room for any platform's `fenv_t`.
#[repr(C, align(16))]
struct Environment([u8; 128]);

#[link(name = "m")]
unsafe extern "C" {
    fn feholdexcept(saved: *mut Environment) -> c_int;
    fn fesetenv(saved: *const Environment) -> c_int;
}

/// Masks this thread's traps; dropping it brings back the caller's traps and flags.
pub(crate) struct HeldTraps(Environment, PhantomData<*const ()>);

impl HeldTraps {
    pub(crate) fn new() -> Self {
        let mut saved = Environment([0; 128]);
        // SAFETY: `saved` is larger than `fenv_t` and as strictly aligned.
        unsafe { feholdexcept(&mut saved) };
        Self(saved, PhantomData)
    }
}

impl Drop for HeldTraps {
    fn drop(&mut self) {
        // SAFETY: `feholdexcept` filled the value on this thread.
        unsafe { fesetenv(&self.0) };
    }
}
