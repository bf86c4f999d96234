//! The C ABI. `scripts/generate-header` makes `include/haloex.h` from this folder.
//!
//! An export converts its arguments and calls safe Rust, all inside [`guard`]:
//!
//! - It returns a status code, and leaves the message of a failure for `haloex_last_error`.
//! - Pointers, counts, text and option structs pass through [`args`].
//! - Objects live behind a [`handle`], which refuses a null, stale or foreign value and a second thread.
//! - Types have their C names. Doc comments go into the header, so they speak C, and each one's
//!   `# Safety` part says who owns what.

#![allow(non_camel_case_types)]

mod allreduce;
mod args;
mod array;
mod blocks;
mod constants;
mod context;
mod device;
mod gather;
mod grid;
mod handle;
mod layout;
mod plan;
mod rank;
mod ring;
mod round;
mod status;
mod team;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use constants::HALOEX_OK;
use status::haloex_status;

use crate::core::error::failure;
use crate::core::{Error, Result};

/// Runs the body of an export: no panic passes it, and a failure becomes a code and a message.
#[inline]
fn guard(body: impl FnOnce() -> Result<()>) -> haloex_status {
    // An object that a panic leaves half changed is marked by its handle, and not used again.
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => HALOEX_OK,
        Ok(Err(error)) => status::record(&error),
        Err(panic) => status::record(&panic_error(&*panic)),
    }
}

#[cold]
fn panic_error(panic: &(dyn Any + Send)) -> Error {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let cause = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    failure!(Internal, "a fault in haloex {} ({cause}); please report it", crate::core::VERSION)
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    fn last_error() -> String {
        // SAFETY: the text is this thread's own, and no call is made while it is read.
        unsafe { CStr::from_ptr(status::haloex_last_error()) }.to_str().unwrap().into()
    }

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(guard(|| panic!("lost {}", 7)), constants::HALOEX_ERROR_INTERNAL);
        assert!(last_error().contains("(lost 7)"), "{}", last_error());
    }

    #[test]
    fn each_thread_keeps_its_own_message() {
        guard(|| Err(failure!(Limit, "here")));
        std::thread::spawn(|| guard(|| Err(failure!(Timeout, "there")))).join().unwrap();
        assert_eq!(guard(|| Ok(())), HALOEX_OK);
        assert_eq!(last_error(), "rank 0: here");
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        for start in ["", "x"] {
            guard(|| Err(failure!(Limit, "{start}{}", "é".repeat(10_000))));
            assert!(last_error().ends_with('é'));
        }
    }
}
