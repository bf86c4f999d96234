//! This process, its threads, and reading the memory of any process without a fault.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::core::HostAddress;

/// This machine's host name.
pub fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

/// A number for the calling thread, which is never 0 and is never reused.
#[inline]
pub(crate) fn thread_number() -> usize {
    static LAST: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static OWN: usize = LAST.fetch_add(1, Relaxed) + 1;
    }
    OWN.with(|own| *own)
}

/// CUDA reserves its address ranges in aligned blocks of at least 2 MiB.
const BLOCK_SHIFT: u32 = 21;

/// Blocks found readable, plus one, so that a round asks the kernel only about a new array.
static READABLE: [AtomicUsize; 509] = [const { AtomicUsize::new(0) }; 509];

/// Whether the CPU can read `address`, which a device pointer would make it fault on. It is true where the
/// kernel will not say.
#[inline]
pub(crate) fn is_host_memory(address: usize) -> bool {
    let block = (address >> BLOCK_SHIFT) + 1;
    let slot = &READABLE[block % READABLE.len()];
    slot.load(Relaxed) == block
        || (!read_faults(address) && {
            slot.store(block, Relaxed);
            true
        })
}

#[cold]
fn read_faults(address: usize) -> bool {
    let mut byte = 0u8;
    // SAFETY: the variable holds the one byte that is read.
    let read =
        unsafe { read_from_process(std::process::id() as i32, address, HostAddress::of(&raw mut byte), 1) };
    read.is_err_and(|cause| cause.raw_os_error() == Some(libc::EFAULT))
}

/// Copies `bytes` from an address in `process`, with Linux's cross memory attach (CMA).
///
/// # Safety
/// `bytes` at `into` must be writable. The kernel checks the other range itself.
pub(crate) unsafe fn read_from_process(
    process: i32,
    from: usize,
    into: HostAddress,
    bytes: usize,
) -> io::Result<()> {
    let mut done = 0;
    // One call moves at most 2 GiB.
    while done < bytes {
        let own = libc::iovec { iov_base: (into + done).pointer(), iov_len: bytes - done };
        let theirs = libc::iovec { iov_base: (from + done) as *mut _, iov_len: bytes - done };
        // SAFETY: the call writes only within the caller's range.
        match unsafe { libc::process_vm_readv(process, &own, 1, &theirs, 1, 0) } {
            read @ 1.. => done += read as usize,
            _ => return Err(io::Error::last_os_error()),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_host_memory_and_an_unmapped_address_is_not() {
        let value = 1u64;
        assert!(is_host_memory(&raw const value as usize));
        assert!(!is_host_memory(4096));
    }
}
