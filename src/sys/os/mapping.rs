//! Mapped memory.

use std::io;
use std::sync::Arc;

use crate::core::error::failure;
use crate::core::{Error, HostAddress, Result};

/// Zeroed, page-aligned memory, unmapped on drop.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: HostAddress,
    bytes: usize,
    /// A clone keeps the memory mapped past drop.
    pub(crate) pin: Arc<()>,
}

/// The most mappings that Linux lets one process have.
pub(super) fn most_mappings() -> usize {
    let text = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap_or_default();
    text.trim().parse().unwrap_or(65_530)
}

/// The mappings that this process has now, whoever made them.
pub(super) fn count_mappings() -> usize {
    let lines = std::fs::File::open("/proc/self/maps")
        .map(|file| io::BufRead::split(io::BufReader::new(file), b'\n'));
    lines.map_or(0, |lines| lines.map_while(io::Result::ok).count())
}

/// Linux gives the same code when memory runs out and when mappings do, so they are counted.
#[cold]
fn refusal(bytes: usize, cause: io::Error) -> Error {
    match (count_mappings(), most_mappings()) {
        (count, most) if count + 2 >= most => failure!(
            OutOfMemory,
            "this process has {count} memory mappings, which is the system's limit; free some plans, or raise \
             vm.max_map_count"
        ),
        _ => failure!(
            OutOfMemory,
            "cannot allocate {bytes} bytes ({cause}); lower max_components or exchange less"
        ),
    }
}

impl Mapping {
    /// Memory of this process alone.
    pub(crate) fn private(bytes: usize) -> Result<Self> {
        let mapping = Self::map(bytes.max(1), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1)?;
        // SAFETY: the range is this mapping, and advice changes no contents.
        unsafe { libc::madvise(mapping.start.pointer(), mapping.bytes, libc::MADV_HUGEPAGE) };
        Ok(mapping)
    }

    pub(super) fn map(bytes: usize, flags: i32, file: i32) -> Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping, at an address that the kernel picks, overlaps nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, file, 0) };
        if start == libc::MAP_FAILED {
            return Err(refusal(bytes, io::Error::last_os_error()));
        }
        Ok(Self { start: HostAddress::of(start), bytes, pin: Arc::default() })
    }

    #[inline]
    pub(crate) fn start(&self) -> HostAddress {
        self.start
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if Arc::strong_count(&self.pin) == 1 {
            // SAFETY: the range was mapped by `map`, and its users borrow or own this value.
            unsafe { libc::munmap(self.start.pointer(), self.bytes) };
        }
    }
}
