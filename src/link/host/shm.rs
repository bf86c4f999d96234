//! `shm`: a rank packs straight into the peer's receive buffer in shared memory, and then sets its sequence flag.

use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::sync::{Arc, LazyLock};

use super::distance::Distance;
use super::interface::HostLink;
use crate::core::error::failure;
use crate::core::{HostAddress, Result};
use crate::link::pairing::{Control, Pairing};
use crate::link::protocol::{self, Endpoint, Message, Shape, peer_gone};
use crate::sys::os::{Access, Invitation, Segment, Ticket, cache, read_from_process};

/// A flag has two cache lines to itself, since processors fetch them in pairs.
const FLAG_BYTES: usize = 128;

/// A message this short shares its flag's cache line, and crosses between cores in one transfer.
const INLINE_BYTES: usize = 56;

/// While this round waits, it prefetches for writing this many bytes of the next round's message.
const CLAIMED_BYTES: usize = 8 << 10;

/// This many bytes of a message are prefetched as soon as its flag is seen.
const FETCHED_BYTES: usize = 1 << 10;

/// A shorter message is always written through the cache.
const STREAMED_BYTES: usize = 1 << 10;

/// A link that grows with its messages starts with this much room.
const FIRST_ROOM: usize = 16 << 10;

/// One rank's receive buffer. After the [`Control`] come two halves, each a flag and room for a message.
#[derive(Clone, Copy, Debug)]
struct ReceiveBuffer {
    start: HostAddress,
    half_bytes: usize,
}

fn half_bytes(capacity: usize) -> usize {
    FLAG_BYTES + capacity.next_multiple_of(FLAG_BYTES)
}

/// Takes the pages that messages of `bytes` need in a segment made for `capacity`.
fn take_pages(segment: &Segment, capacity: usize, bytes: usize) -> Result<()> {
    let starts = [0, 1].map(|half| size_of::<Control>() + half * half_bytes(capacity));
    starts.into_iter().try_for_each(|start| segment.take_pages(start..start + half_bytes(bytes)))
}

impl ReceiveBuffer {
    #[inline]
    fn flag(&self, half: usize) -> &AtomicU64 {
        // SAFETY: the word is aligned and inside a segment that the link, which lends `self`, keeps mapped.
        unsafe { AtomicU64::from_ptr((self.start + half * self.half_bytes).pointer()) }
    }

    #[inline]
    fn message(&self, half: usize, bytes: usize) -> HostAddress {
        assert!(FLAG_BYTES + bytes <= self.half_bytes);
        self.start
            + half * self.half_bytes
            + if bytes <= INLINE_BYTES { size_of::<u64>() } else { FLAG_BYTES }
    }
}

#[derive(Debug)]
pub(crate) struct Shm {
    pairing: Arc<Pairing>,
    endpoint: Endpoint,
    own: ReceiveBuffer,
    peer: ReceiveBuffer,
    message: Message,
    distance: Option<Distance>,
    streams: bool,
    /// Pages have been taken for messages of this many bytes, and may yet be for up to `capacity`.
    room: usize,
    capacity: usize,
    /// This round asks for so much room, and carries whether this rank has found it.
    growing: Option<(usize, bool)>,
    /// The peer's process, if each of the two ranks may read the other's memory.
    pub(crate) readable: Option<i32>,
}

impl Shm {
    /// From this length of one part on, a single copy by the kernel beats two through a receive buffer. Where
    /// those can use non-temporal stores, it takes twice the length.
    pub(crate) fn single_copy_bytes() -> usize {
        static BYTES: LazyLock<usize> =
            LazyLock::new(|| (2 << 20) << u8::from(cache::gains_from_streaming()));
        *BYTES
    }

    /// The segment of a rank that receives up to `capacity` bytes a round. One that `grows` takes few pages at first.
    pub(crate) fn segment(
        capacity: usize,
        grows: bool,
        access: Access,
    ) -> Result<(Segment, Invitation, Ticket)> {
        let bytes = size_of::<Control>() + 2 * half_bytes(capacity);
        let made = Segment::create(bytes, if grows { size_of::<Control>() } else { bytes }, access)?;
        take_pages(&made.0, capacity, capacity.min(FIRST_ROOM)).map(|()| made)
    }

    pub(crate) fn new(pairing: Pairing, send_capacity: usize, recv_capacity: usize, grows: bool) -> Self {
        let buffer = |segment: &Segment, capacity: usize| {
            assert!(segment.bytes() >= size_of::<Control>() + 2 * half_bytes(capacity));
            ReceiveBuffer { start: segment.start() + size_of::<Control>(), half_bytes: half_bytes(capacity) }
        };
        Self {
            own: buffer(&pairing.own, recv_capacity),
            peer: buffer(&pairing.peer, send_capacity),
            pairing: Arc::new(pairing),
            endpoint: Endpoint::default(),
            message: Message::default(),
            distance: Distance::new(),
            streams: false,
            room: if grows { send_capacity.min(FIRST_ROOM) } else { send_capacity },
            capacity: send_capacity,
            growing: None,
            readable: None,
        }
    }

    /// Both ranks come to the same room, because each has seen whether the other found it.
    #[cold]
    fn finish_growing(&mut self, room: usize, found_here: bool) {
        // SAFETY: the peer's message has come, and is one word.
        if found_here && unsafe { self.inbox().pointer::<u64>().read() } != 0 {
            self.room = room;
        } else {
            log::info!("/dev/shm has no room for longer messages to rank {}", self.pairing.rank);
            self.capacity = self.room;
        }
    }
}

impl HostLink for Shm {
    #[inline]
    fn open(&mut self, message: Message) -> HostAddress {
        self.message = message;
        self.endpoint.advance();
        let flag = self.peer.flag(self.endpoint.half());
        self.streams = message.send_bytes >= STREAMED_BYTES
            && self.distance.as_mut().is_some_and(|distance| distance.is_far(flag));
        self.peer.message(self.endpoint.half(), message.send_bytes)
    }

    #[inline]
    fn streams(&self) -> bool {
        self.streams
    }

    #[inline]
    fn post(&mut self) -> Result<()> {
        let (half, bytes) = (self.endpoint.half(), self.message.send_bytes);
        if self.streams {
            cache::finish_streaming();
        }
        self.endpoint.publish(self.peer.flag(half), self.message.shape);
        if !self.streams && bytes > INLINE_BYTES {
            cache::prefetch_range::<true>(self.peer.message(1 - half, bytes).0, bytes.min(CLAIMED_BYTES));
        }
        Ok(())
    }

    #[inline]
    fn poll(&mut self) -> Result<bool> {
        let (flag, abandoned) =
            (self.own.flag(self.endpoint.half()), &self.pairing.own_control().monitor.abandoned);
        if !self.endpoint.poll(flag, abandoned, self.message.shape.answer(), self.pairing.rank)? {
            return Ok(false);
        }
        cache::prefetch_range::<false>(self.inbox().0, self.message.recv_bytes.min(FETCHED_BYTES));
        if let Some((room, found)) = self.growing.take() {
            self.finish_growing(room, found);
        }
        Ok(true)
    }

    #[inline]
    fn inbox(&self) -> HostAddress {
        self.own.message(self.endpoint.half(), self.message.recv_bytes)
    }

    fn abandon(&mut self) {
        protocol::abandon(&self.pairing.peer_control().monitor.abandoned);
    }

    #[inline]
    fn room(&self) -> usize {
        self.room
    }

    #[inline]
    fn grow(&mut self, shape: Shape, bytes: usize) -> Result<bool> {
        if bytes <= self.room || self.room == self.capacity {
            return Ok(false);
        }
        let room = bytes.next_power_of_two().min(self.capacity);
        let found = take_pages(&self.pairing.own, self.capacity, room).is_ok();
        let outbox = self.open(Message { shape, send_bytes: size_of::<u64>(), recv_bytes: size_of::<u64>() });
        // SAFETY: the link has just lent room for one word.
        unsafe { outbox.pointer::<u64>().write(found.into()) };
        self.growing = Some((room, found));
        self.post().map(|()| true)
    }

    /// A link that could never grow would need many steps for a message of middling length, so it lends that too.
    #[inline]
    fn buffered_parts(&self, parts: usize, bytes: usize) -> usize {
        let starved = self.capacity <= FIRST_ROOM && parts * bytes > self.room;
        if self.readable.is_some() && (starved || bytes >= Self::single_copy_bytes()) { 0 } else { parts }
    }

    /// The message is the parts' addresses, which the peer then reads from.
    unsafe fn lend(&mut self, parts: &[HostAddress], _: usize) -> Result<()> {
        (self.message.send_bytes, self.message.recv_bytes) = (size_of_val(parts), size_of_val(parts));
        let outbox = self.peer.message(self.endpoint.half(), size_of_val(parts));
        // SAFETY: `message` has checked that the addresses fit, and the open round has this half to itself.
        unsafe { outbox.values(parts.len()) }.copy_from_slice(parts);
        self.post()
    }

    /// An empty round follows the copy, and tells the peer that its arrays are its own again.
    unsafe fn fetch(&mut self, parts: &[HostAddress], _: &[HostAddress], bytes: usize) -> Result<()> {
        let (rank, process) = (self.pairing.rank, self.readable.unwrap_or_default());
        // SAFETY: the shapes agree, so the peer's message has an address for each part, and the caller lends the parts.
        let copied = unsafe {
            let sources = self.inbox().values::<usize>(parts.len());
            parts
                .iter()
                .zip(sources)
                .try_for_each(|(part, source)| read_from_process(process, *source, *part, bytes))
        };
        // A peer that has given up may have changed or freed its arrays, and it says so before it does.
        fence(Ordering::SeqCst);
        if self.pairing.own_control().monitor.abandoned.load(Ordering::SeqCst) != 0 {
            return Err(peer_gone(rank));
        }
        copied.map_err(|cause| {
            failure!(PeerFailed, "the arrays of rank {rank} cannot be read ({cause}); if it still runs, set HALOEX_SINGLE_COPY=0")
        })?;
        self.open(Message { shape: self.message.shape, ..Message::default() });
        self.post()
    }

    fn pairing(&self) -> Option<&Arc<Pairing>> {
        Some(&self.pairing)
    }
}

impl Drop for Shm {
    fn drop(&mut self) {
        self.abandon();
    }
}
