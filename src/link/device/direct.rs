//! Finds a peer's own arrays, so that a long message is copied once, straight into them.
//!
//! The hosts trade two notes in each such call: where the arrays are, and whether they could be
//! mapped. Addresses are reused, so a mapping is known by its allocation's number.
//!
//! A rank whose exchange has failed gives its arrays back to the solver, so no copy may reach them afterwards. Each
//! side writes its own word and then reads the other's, with a full fence between, so at least one sees the other:
//!
//! ```text
//! writer's host:    set `queued`     -> read `abandoned`: if set, queue no copy
//! writer's kernel:  set `claimed`    -> read `abandoned`: if set, copy nothing    ... set `finished`
//! failed rank:      set `abandoned`  -> read `queued` and `claimed`: if both are set, wait for `finished`
//! ```
//!
//! The kernel's part costs microseconds, and only spares the failed rank a wait for a writer whose stream is late. So
//! unless that rank has a timeout, the writer's host sets `claimed` too.

use std::sync::atomic::Ordering::SeqCst;

use crate::core::limits::MAX_RING_FIELDS;
use crate::core::{DeviceAddress, Result};
use crate::link::host::{HostLink, Shm};
use crate::link::pairing::Pairing;
use crate::link::protocol::{Message, peer_gone};
use crate::link::side::Side;
use crate::sys::gpu::{Allocation, DeviceContext, Handle, Import, export};
use crate::sys::os::HeldTraps;
use crate::sys::wait::wait_for_gpu;

/// A step moves at most this many parts, over both of its peers.
pub(crate) const MAX_PARTS: usize = 2 * MAX_RING_FIELDS;

/// A mapping keeps the peer's memory alive, so the oldest goes when there are this many.
const MOST_MAPPINGS: usize = 64;

/// Where one array is. The struct is plain words, so any bytes are a valid one.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Whereabouts {
    id: u64,
    start: usize,
    bytes: usize,
    offset: usize,
    handle: Handle,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Note {
    willing: u64,
    arrays: [Whereabouts; MAX_PARTS],
}

pub(crate) struct Direct {
    pub(super) notes: Shm,
    gpu: &'static DeviceContext,
    exported: Vec<(u64, Handle)>,
    mapped: Vec<(Whereabouts, Import)>,
    /// Where the peer's parts are mapped, if this call goes straight into them; else empty.
    pub(crate) targets: Vec<DeviceAddress>,
    /// The number of the present call among those that have traded notes.
    pub(crate) serial: u64,
    /// The number of the last such call before it that copied directly.
    last_queued: u64,
    allowed: bool,
    peer_can_time_out: bool,
}

impl Direct {
    /// The room that the link for the notes needs.
    pub(crate) const NOTE_BYTES: usize = size_of::<Note>();

    /// A rank that is not `allowed` to copy directly still trades notes, and declines in them.
    pub(crate) fn new(
        gpu: &'static DeviceContext,
        notes: Shm,
        allowed: bool,
        peer_can_time_out: bool,
    ) -> Self {
        Self {
            notes,
            gpu,
            exported: Vec::new(),
            mapped: Vec::new(),
            targets: Vec::new(),
            serial: 0,
            last_queued: 0,
            allowed,
            peer_can_time_out,
        }
    }

    fn pairing(&self) -> &Pairing {
        self.notes.pairing().expect("`shm` shares memory")
    }

    /// Starts a call that trades notes, and returns the number that its first step must claim, or 0.
    pub(crate) fn start(&mut self) -> u64 {
        self.last_queued = self.pairing().own_control().queued.load(SeqCst);
        self.serial += 1;
        if self.peer_can_time_out { self.serial } else { 0 }
    }

    /// Whether the peer's note has come.
    pub(crate) fn poll(&mut self) -> Result<bool> {
        self.notes.poll()
    }

    /// Sends the first note.
    pub(crate) fn offer(&mut self, side: &Side<DeviceAddress>) -> Result<()> {
        let mut note = Note { willing: self.allowed.into(), ..Note::default() };
        for ((array, allocation), address) in note.arrays.iter_mut().zip(&side.allocations).zip(&side.recv) {
            let Allocation { start, bytes, id, .. } = *allocation;
            match self.export(allocation) {
                Some(handle) => {
                    *array = Whereabouts { id, start: start.0, bytes, offset: address.0 - start.0, handle }
                }
                None => note.willing = 0,
            }
        }
        self.send(side, note, size_of::<Note>())
    }

    /// Maps the arrays of the peer's first note, and sends the second.
    pub(crate) fn answer(&mut self, side: &Side<DeviceAddress>) -> Result<()> {
        // SAFETY: the peer has sent a whole note, into an aligned receive buffer.
        let note = unsafe { self.notes.inbox().pointer::<Note>().read() };
        self.targets.clear();
        let arrays = &note.arrays[..if note.willing == 0 || !self.allowed { 0 } else { side.send.len() }];
        self.make_room(arrays)?;
        for array in arrays {
            match self.map(array) {
                Ok(start) => self.targets.push(start + array.offset),
                Err(error) => {
                    log::debug!("rank {}'s array cannot be mapped: {}", self.pairing().rank, error.message())
                }
            }
        }
        let willing = (self.targets.len() == side.send.len()).into();
        self.send(side, Note { willing, ..Note::default() }, size_of::<u64>())
    }

    /// Reads the peer's second note. Both ranks come to the same answer.
    pub(crate) fn conclude(&mut self, side: &Side<DeviceAddress>) {
        // SAFETY: the peer has sent the note's first word.
        if unsafe { self.notes.inbox().pointer::<u64>().read() } == 0 || self.targets.len() != side.send.len()
        {
            self.targets.clear();
        } else {
            log::debug!("a message is copied straight into the arrays of rank {}", self.pairing().rank);
        }
    }

    /// Says that a copy into the peer's arrays is about to be queued. It fails if the peer has given them up.
    pub(crate) fn announce_copy(&self) -> Result<()> {
        let control = self.pairing().own_control();
        if !self.peer_can_time_out {
            control.monitor.claimed.store(self.serial, SeqCst);
        }
        control.queued.store(self.serial, SeqCst);
        if control.monitor.abandoned.load(SeqCst) != 0 { Err(peer_gone(self.pairing().rank)) } else { Ok(()) }
    }

    /// Says that the copy was not queued after all.
    pub(crate) fn retract_copy(&self) -> Result<()> {
        let control = self.pairing().own_control();
        control.queued.store(self.last_queued, SeqCst);
        control.monitor.claimed.fetch_min(self.last_queued, SeqCst);
        Ok(())
    }

    fn send(&mut self, side: &Side<DeviceAddress>, note: Note, bytes: usize) -> Result<()> {
        let outbox = self.notes.open(Message { shape: side.shape, send_bytes: bytes, recv_bytes: bytes });
        // SAFETY: the link lends room for `bytes`, which are the start of the note.
        unsafe { outbox.pointer::<u8>().copy_from_nonoverlapping((&raw const note).cast(), bytes) };
        self.notes.post()
    }

    fn export(&mut self, allocation: &Allocation) -> Option<Handle> {
        if let Some((_, handle)) = self.exported.iter().find(|(id, _)| *id == allocation.id) {
            return Some(*handle);
        }
        let handle = allocation.exportable.then(|| export(allocation.start).ok()).flatten()?;
        if self.exported.len() == MOST_MAPPINGS {
            self.exported.remove(0);
        }
        self.exported.push((allocation.id, handle));
        Some(handle)
    }

    /// Closes the mappings of memory that the peer has freed and used again, and the oldest if need be.
    fn make_room(&mut self, arrays: &[Whereabouts]) -> Result<()> {
        let overlap =
            |a: &Whereabouts, b: &Whereabouts| a.start < b.start + b.bytes && b.start < a.start + a.bytes;
        let new =
            arrays.iter().filter(|array| self.mapped.iter().all(|(known, _)| known.id != array.id)).count();
        if new == 0 {
            return Ok(());
        }
        loop {
            let unused = |known: &Whereabouts| arrays.iter().all(|array| array.id != known.id);
            let full = self.mapped.len() + new > MOST_MAPPINGS;
            let must_go = |known: &Whereabouts| {
                unused(known) && (full || arrays.iter().any(|array| overlap(array, known)))
            };
            let Some(place) = self.mapped.iter().position(|(known, _)| must_go(known)) else { return Ok(()) };
            // Steps that write there may still be queued. The peers have queued their side of each.
            wait_for_gpu(self.gpu)?;
            self.mapped.remove(place);
        }
    }

    fn map(&mut self, array: &Whereabouts) -> Result<DeviceAddress> {
        if let Some((_, import)) = self.mapped.iter().find(|(known, _)| known.id == array.id) {
            return Ok(import.start);
        }
        let _traps = HeldTraps::new();
        let import = Import::open(self.gpu, array.handle)?;
        let address = import.start;
        self.mapped.push((*array, import));
        Ok(address)
    }
}
