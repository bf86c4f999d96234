//! Baselines that need another library are plug-ins, so that the program runs without it.

use std::ffi::{CStr, c_char};

use haloex::Result;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::unavailable;

/// What a plug-in's call returns: null, or a text that says what failed.
pub type Outcome = *const c_char;

/// A library that stays loaded.
#[derive(Clone, Copy)]
pub struct Plugin(&'static Library);

impl Plugin {
    /// Looks among the libraries that were built or installed with the program, then on the loader's path.
    pub fn open(name: &str, remedy: &str) -> Result<Self> {
        let file = format!("libhaloex_bench_{name}.so");
        let program = std::env::current_exe().unwrap_or_default();
        let beside = ["../lib", "../lib64"].map(|folder| program.with_file_name(folder).join(&file));
        let path = beside.iter().find(|path| path.exists());
        // SAFETY: the plug-ins and their libraries have ordinary initialisers.
        match unsafe {
            Library::open(Some(path.map_or(file.as_ref(), |path| path.as_os_str())), RTLD_NOW | RTLD_LOCAL)
        } {
            Ok(library) => Ok(Self(Box::leak(Box::new(library)))),
            Err(_) if path.is_none() => Err(unavailable(format!("there is no {file}; {remedy}"))),
            Err(error) => {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                Err(unavailable(format!("{file} does not load: {cause}")))
            }
        }
    }

    /// # Safety
    /// `F` must be the function's type.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Result<F> {
        // SAFETY: the symbol has type `F`, and stays valid because the library is never unloaded.
        let found = unsafe { self.0.get::<F>(name) };
        found.map(|symbol| *symbol).map_err(|_| unavailable(format!("the plug-in has no {name}; rebuild it")))
    }
}

/// # Safety
/// `outcome` must be what a plug-in's call has just returned.
pub unsafe fn check(outcome: Outcome) -> Result<()> {
    if outcome.is_null() {
        return Ok(());
    }
    // SAFETY: a plug-in returns a C string that lasts at least until its next call.
    Err(unavailable(unsafe { CStr::from_ptr(outcome) }.to_string_lossy()))
}
