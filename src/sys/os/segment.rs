//! Segments of `/dev/shm`, which other ranks on the node open.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::mapping::{Mapping, count_mappings, most_mappings};
use super::process::read_from_process;
use crate::core::error::{ensure, failure};
use crate::core::{Error, HostAddress, Result, lock};

/// A segment ends with a random number, which proves that a peer opened this very segment.
const NONCE_BYTES: usize = 8;

/// MPI takes its pages of `/dev/shm` as it goes, and dies of SIGBUS if there are none. So this much is left free,
/// or half of a smaller `/dev/shm`.
const RESERVED_BYTES: u64 = 1 << 30;

/// Counting tens of thousands of mappings takes milliseconds, so a count stands for this long.
const RECOUNT_AFTER: Duration = Duration::from_millis(500);

static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// How a peer finds a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// It opens the owner's descriptor under `/proc`. The segment has no name, so a killed job leaves nothing.
    Descriptor,
    /// It opens a name, which lasts while the [`Invitation`] does. This is for containers that hide `/proc`.
    Name,
}

/// A mapped segment, of this rank's or of a peer's.
#[derive(Debug)]
pub(crate) struct Segment {
    mapping: Mapping,
    /// The owner keeps the file while some of its pages have yet to be taken.
    file: Option<File>,
}

/// What a peer needs to open a segment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ticket {
    path: String,
    bytes: usize,
    nonce: u64,
    pub(crate) process: i32,
    /// The nonce's address in the owner's process.
    nonce_at: usize,
}

/// Lets peers open a segment, until it is dropped. Mappings outlive it.
#[derive(Debug)]
pub(crate) struct Invitation {
    name: Option<CString>,
    _file: Option<File>,
}

fn no_room(bytes: usize, cause: impl std::fmt::Display) -> Error {
    failure!(OutOfMemory, "no room for {bytes} bytes in /dev/shm ({cause})")
}

/// A process without spare mappings cannot even allocate, so segments stop well short of the limit.
fn ensure_spare_mappings() -> Result<()> {
    static MOST_SEGMENTS: Mutex<Option<(Instant, usize)>> = Mutex::new(None);
    let (known, mapped) = (&mut *lock(&MOST_SEGMENTS), MAPPED.load(Relaxed));
    known.take_if(|(counted_at, _)| counted_at.elapsed() > RECOUNT_AFTER);
    let (_, most) = *known.get_or_insert_with(|| {
        let others = count_mappings().saturating_sub(mapped);
        (Instant::now(), (most_mappings() / 4 * 3).saturating_sub(others))
    });
    ensure!(
        mapped < most,
        OutOfMemory,
        "this process has three quarters of the mappings that vm.max_map_count allows, {mapped} of them for \
         haloex's peers; free some plans, or raise that"
    );
    Ok(())
}

impl Segment {
    /// Makes a segment that only this user can open. The pages of its first `taken_bytes` are taken now, which
    /// turns a full `/dev/shm` into an error here and not a SIGBUS in a round.
    pub(crate) fn create(
        bytes: usize,
        taken_bytes: usize,
        access: Access,
    ) -> Result<(Self, Invitation, Ticket)> {
        let (whole, bytes) = (taken_bytes >= bytes, bytes.next_multiple_of(NONCE_BYTES) + NONCE_BYTES);
        // The standard hasher's keys come from the system's random source.
        let random = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id());
        let text = format!("/haloex-{:016x}", random());
        let name = CString::new(text.as_str()).expect("the name has no NUL");
        // SAFETY: the name ends with NUL.
        let file =
            unsafe { libc::shm_open(name.as_ptr(), libc::O_RDWR | libc::O_CREAT | libc::O_EXCL, 0o600) };
        if file < 0 {
            return Err(no_room(bytes, io::Error::last_os_error()));
        }
        let mut invitation = Invitation { name: Some(name), _file: None };
        if access == Access::Descriptor {
            invitation = Invitation { name: None, _file: None };
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(file) };
        take_pages(&file, 0..if whole { bytes } else { taken_bytes })?;
        take_pages(&file, bytes - NONCE_BYTES..bytes)?;
        let mut segment = Self::map(&file, bytes, whole)?;
        let process = std::process::id() as i32;
        let path = match access {
            Access::Descriptor => format!("/proc/{process}/fd/{}", file.as_raw_fd()),
            Access::Name => format!("/dev/shm{text}"),
        };
        let ticket = Ticket { path, bytes, nonce: random(), process, nonce_at: segment.nonce().0 };
        // SAFETY: the nonce is the mapping's last, aligned word, and no peer knows of the segment yet.
        unsafe { segment.nonce().pointer::<u64>().write(ticket.nonce) };
        segment.file =
            (!whole).then(|| file.try_clone().map_err(|cause| no_room(bytes, cause))).transpose()?;
        invitation._file = (access == Access::Descriptor).then_some(file);
        Ok((segment, invitation, ticket))
    }

    /// Private memory that stands in for a segment where there is no peer to share one with.
    pub(crate) fn private(bytes: usize) -> Result<Self> {
        let mapping = Mapping::private(bytes)?;
        MAPPED.fetch_add(1, Relaxed);
        Ok(Self { mapping, file: None })
    }

    /// Opens a peer's segment.
    pub(crate) fn open(ticket: &Ticket) -> Result<Self> {
        let unable =
            |cause: io::Error| failure!(Unreachable, "the peer's shared memory cannot be opened ({cause})");
        // In another namespace the path may lead to any file, which must not even be opened.
        let found = std::fs::metadata(&ticket.path).map_err(unable)?;
        let in_own_folder = found.dev() == std::fs::metadata("/dev/shm").map_err(unable)?.dev();
        ensure!(
            in_own_folder && found.is_file() && found.len() == ticket.bytes as u64,
            Unreachable,
            "the peer's shared memory cannot be opened (it has another /dev/shm)"
        );
        let file = File::options().read(true).write(true).open(&ticket.path).map_err(unable)?;
        let segment = Self::map(&file, ticket.bytes, found.blocks() * 512 >= found.len())?;
        // SAFETY: the file is as long as the mapping, and the nonce is written only before the ticket is sent.
        let nonce = unsafe { segment.nonce().pointer::<u64>().read() };
        ensure!(nonce == ticket.nonce, Unreachable, "the segment found is not the peer's");
        Ok(segment)
    }

    fn map(file: &File, bytes: usize, whole: bool) -> Result<Self> {
        ensure_spare_mappings()?;
        let flags = libc::MAP_SHARED | if whole { libc::MAP_POPULATE } else { 0 };
        let mapping = Mapping::map(bytes, flags, file.as_raw_fd())?;
        MAPPED.fetch_add(1, Relaxed);
        Ok(Self { mapping, file: None })
    }

    /// Takes more of the pages of this rank's own segment.
    pub(crate) fn take_pages(&self, range: Range<usize>) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| take_pages(file, range))
    }

    fn nonce(&self) -> HostAddress {
        self.start() + self.bytes() - NONCE_BYTES
    }
}

impl Ticket {
    /// Whether the system lets this process read any of the owner's memory.
    pub(crate) fn owner_is_readable(&self) -> bool {
        let mut nonce = 0u64;
        // SAFETY: the variable holds the bytes that are read.
        let read = unsafe {
            read_from_process(self.process, self.nonce_at, HostAddress::of(&raw mut nonce), NONCE_BYTES)
        };
        read.is_ok() && nonce == self.nonce
    }
}

fn take_pages(file: &File, range: Range<usize>) -> Result<()> {
    // SAFETY: the struct is plain integers, and the descriptor is open.
    let space = unsafe {
        let mut space: libc::statvfs = std::mem::zeroed();
        libc::fstatvfs(file.as_raw_fd(), &mut space);
        space
    };
    let (free, total) = (space.f_bavail * space.f_frsize, space.f_blocks * space.f_frsize);
    if total > 0 && free < (range.len() as u64).saturating_add(RESERVED_BYTES.min(total / 2)) {
        return Err(no_room(
            range.len(),
            format_args!("{free} of {total} bytes are free, and MPI needs some"),
        ));
    }
    // SAFETY: the descriptor is open.
    in_pieces(range.clone(), |start, bytes| unsafe {
        libc::posix_fallocate(file.as_raw_fd(), start as _, bytes as _)
    })
    .map_err(|cause| no_room(range.len(), cause))
}

/// Before 2024, Linux undid a whole allocation when any signal came, so a profiler's timer could keep a long one
/// from ever ending. The pieces therefore shrink until they fit between two signals.
fn in_pieces(mut range: Range<usize>, mut allocate: impl FnMut(usize, usize) -> i32) -> io::Result<()> {
    let mut piece_bytes = 16 << 20;
    while !range.is_empty() {
        let bytes = range.len().min(piece_bytes);
        match allocate(range.start, bytes) {
            0 => range.start += bytes,
            libc::EINTR => piece_bytes = (bytes / 2).max(4096),
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
    Ok(())
}

impl Deref for Segment {
    type Target = Mapping;

    #[inline]
    fn deref(&self) -> &Mapping {
        &self.mapping
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        MAPPED.fetch_sub(1, Relaxed);
    }
}

impl Drop for Invitation {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            // SAFETY: the name ends with NUL.
            unsafe { libc::shm_unlink(name.as_ptr()) };
        }
    }
}

#[cfg(test)]
mod tests {
    use serial_test::serial;

    use super::*;

    #[test]
    #[serial]
    fn a_segment_is_private_to_its_user_and_outlives_its_name() {
        for access in [Access::Descriptor, Access::Name] {
            let (own, invitation, ticket) = Segment::create(100, 100, access).unwrap();
            let found = std::fs::metadata(&ticket.path).unwrap();
            assert_eq!(found.mode() & 0o777, 0o600);
            assert_eq!(found.nlink(), u64::from(access == Access::Name));
            let other = Segment::open(&ticket).unwrap();
            drop(invitation);
            assert!(Segment::open(&ticket).is_err());
            // SAFETY: both mappings hold at least one byte.
            let seen = unsafe {
                own.start().pointer::<u8>().write_volatile(7);
                other.start().pointer::<u8>().read_volatile()
            };
            assert_eq!(seen, 7);
        }
    }

    #[test]
    #[serial]
    fn a_segment_of_the_same_name_and_other_contents_is_refused() {
        let (_own, _invitation, ticket) = Segment::create(100, 100, Access::Descriptor).unwrap();
        assert!(Segment::open(&Ticket { nonce: !ticket.nonce, ..ticket }).is_err());
    }

    #[test]
    #[serial]
    fn a_segment_larger_than_the_machine_is_an_error() {
        let refused = Segment::create(1 << 50, 1 << 50, Access::Descriptor).unwrap_err();
        assert_eq!(refused.status(), crate::core::Status::OutOfMemory);
    }

    #[test]
    fn pages_are_taken_although_a_timer_interrupts_every_long_call() {
        let mut taken = 0;
        let allocate = |start, bytes| {
            assert_eq!(start, taken);
            taken += if bytes > 50_000 { 0 } else { bytes };
            if bytes > 50_000 { libc::EINTR } else { 0 }
        };
        in_pieces(0..100 << 20, allocate).unwrap();
        assert_eq!(taken, 100 << 20);
    }
}
