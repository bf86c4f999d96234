//! Device memory over MPI. `mpi` hands it to a GPU-aware MPI as it is. `staged` passes it through pinned host
//! memory in a pipeline, piece by piece, so that copies and messages overlap.

use std::collections::VecDeque;
use std::sync::Arc;

use super::interface::{DeviceLink, Progress};
use super::signalled::{Halves, half_bytes};
use crate::core::{DeviceAddress, HostAddress, Result};
use crate::link::channel::{Channel, LONGEST_PIECE, Piece, pieces};
use crate::link::protocol::{Message, Shape};
use crate::link::side::Side;
use crate::sys::gpu::{Buffer, DeviceContext, OwnedEvent, Pinned, Stream};
use crate::sys::os::Mapping;
use crate::sys::wait::wait_for_stream;

/// This is long enough to hide the cost of a copy call and a message, and short enough to start the pipeline early.
const STAGED_PIECE_BYTES: usize = 768 << 10;

const SHAPE_BYTES: usize = size_of::<u64>();

/// All memory that MPI is given, apart from the solver's own arrays.
#[derive(Clone)]
struct Storage {
    /// The outbox and the inbox. A link that carries only the solver's arrays has none.
    device: Option<Arc<Buffer>>,
    /// The shape that goes out before the solver's arrays, and the one that comes in.
    shapes: Arc<Mapping>,
    outgoing: Option<Arc<Pinned>>,
    incoming: Option<Arc<Pinned>>,
}

/// What a round waits for next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The solver's arrays have no room for a longer message, so nothing is received into them before the peer's shape
    /// has been found right.
    Shape(Shape),
    Receives,
    Messages,
}

pub(crate) struct MpiLink {
    channel: Channel,
    storage: Storage,
    gpu: &'static DeviceContext,
    staged: bool,
    send_capacity: usize,
    recv_capacity: usize,
    stage: Stage,
    /// The shape that the next piece must be, in a round of a grid's fields.
    fields: Option<Shape>,
    /// The parts that this round receives into, the bytes that are due for each, and the room in each.
    targets: Vec<DeviceAddress>,
    recv_bytes: usize,
    room: usize,
    /// The pieces that MPI has not been given yet, with their offsets in the pinned memory.
    unsent: VecDeque<(DeviceAddress, usize, usize)>,
    /// Staged pieces wait for these events, from `next_copy` on.
    copied: Vec<OwnedEvent>,
    next_copy: usize,
    /// The pieces of this round that have been received.
    taken: usize,
    /// The staged pieces that are still to come: where each belongs, and where it lands.
    landing: VecDeque<(DeviceAddress, HostAddress)>,
}

impl MpiLink {
    /// A link with an outbox and an inbox of these `capacities`, or without them, one for the solver's arrays.
    pub(crate) fn new(
        gpu: &'static DeviceContext,
        channel: Channel,
        staged: bool,
        capacities: Option<[usize; 2]>,
    ) -> Result<Self> {
        let [send_capacity, recv_capacity] = capacities.unwrap_or_default();
        let device =
            capacities.map(|_| Buffer::new(gpu, half_bytes(send_capacity) + recv_capacity + SHAPE_BYTES));
        let (device, shapes) =
            (device.transpose()?.map(Arc::new), Arc::new(Mapping::private(2 * SHAPE_BYTES)?));
        let mut link = Self {
            channel,
            storage: Storage { device, shapes, outgoing: None, incoming: None },
            gpu,
            staged,
            send_capacity,
            recv_capacity,
            stage: Stage::Messages,
            fields: None,
            targets: Vec::new(),
            recv_bytes: 0,
            room: 0,
            unsent: VecDeque::new(),
            copied: Vec::new(),
            next_copy: 0,
            taken: 0,
            landing: VecDeque::new(),
        };
        link.reserve(1, send_capacity, recv_capacity).map(|()| link)
    }

    fn piece_bytes(&self) -> usize {
        if self.staged { STAGED_PIECE_BYTES } else { LONGEST_PIECE }
    }

    /// Prepares the pipeline for `parts` parts of these sizes. The GPU must have finished with the last round.
    fn reserve(&mut self, parts: usize, send_bytes: usize, recv_bytes: usize) -> Result<()> {
        if self.staged {
            let Storage { outgoing, incoming, .. } = &mut self.storage;
            for (buffer, bytes) in [(outgoing, parts * send_bytes), (incoming, parts * recv_bytes)] {
                if buffer.as_ref().is_none_or(|buffer| buffer.bytes() < bytes) {
                    *buffer = Some(Arc::new(Pinned::new(self.gpu, bytes)?));
                }
            }
            while self.copied.len() < parts * (send_bytes / STAGED_PIECE_BYTES + 1) {
                self.copied.push(OwnedEvent::new(self.gpu)?);
            }
        }
        self.channel.storage = Some(Arc::new(self.storage.clone()));
        Ok(())
    }

    /// Queues the copies out of `parts`, if the link stages them.
    ///
    /// # Safety
    /// Each part must hold `bytes` until the round is done, and the link must have reserved for them.
    unsafe fn queue_sends(&mut self, parts: &[DeviceAddress], bytes: usize, stream: Stream) -> Result<()> {
        (self.next_copy, self.taken) = (0, 0);
        for (index, part) in parts.iter().enumerate() {
            for (offset, length) in pieces(bytes, self.piece_bytes()) {
                if let Some(outgoing) = &self.storage.outgoing {
                    // SAFETY: the caller keeps the part, and the last round's sends from the pinned memory are complete.
                    unsafe {
                        stream.copy_between(outgoing.start() + index * bytes + offset, *part + offset, length)
                    }?;
                    self.copied[self.unsent.len()].record(stream)?;
                }
                self.unsent.push_back((*part + offset, index * bytes + offset, length));
            }
        }
        Ok(())
    }

    fn expect(&mut self, parts: &[DeviceAddress], bytes: usize, room: usize) {
        self.targets.clear();
        self.targets.extend_from_slice(parts);
        (self.recv_bytes, self.room) = (bytes, room);
    }

    fn post_receives(&mut self) -> Result<()> {
        let (bytes, room, piece_bytes) = (self.recv_bytes, self.room, self.piece_bytes());
        for (index, part) in self.targets.iter().enumerate() {
            // SAFETY: the stream has run all that came before this round, so the GPU has finished with the part and
            // with the pinned memory. Both have `room` bytes, and are kept until the round is done.
            unsafe {
                let Some(incoming) = &self.storage.incoming else {
                    self.channel.receive(*part, bytes, room, piece_bytes)?;
                    continue;
                };
                let start = incoming.start() + index * room;
                self.landing
                    .extend(pieces(bytes, piece_bytes).map(|(offset, _)| (*part + offset, start + offset)));
                self.channel.receive(start, bytes, room, piece_bytes)?;
            }
        }
        Ok(())
    }

    /// Sends this rank's shape, and lets the peer's come into `room` bytes.
    fn post_shape(&mut self, shape: Shape, room: usize) -> Result<()> {
        let shapes = self.storage.shapes.start();
        // SAFETY: the link owns the word and the room, and the last round's requests are complete.
        unsafe {
            shapes.pointer::<u64>().write(self.channel.head(shape));
            self.channel.receive(shapes + SHAPE_BYTES, SHAPE_BYTES, room, LONGEST_PIECE)?;
            self.channel.send_piece(shapes, SHAPE_BYTES)
        }
    }

    /// Checks the peer's shape, which has come as `piece`.
    fn verify_shape(&self, piece: Piece, expected: Shape) -> Result<()> {
        // SAFETY: the link owns the word, and its receive is complete.
        let head = unsafe { (self.storage.shapes.start() + SHAPE_BYTES).pointer::<u64>().read() };
        self.channel.verify_head(piece, head, expected).and_then(|()| self.channel.verify(piece))
    }

    /// Gives MPI the pieces that are ready, and returns whether it has them all.
    fn post_sends(&mut self) -> Result<bool> {
        while let Some(&(on_device, offset, bytes)) = self.unsent.front() {
            match &self.storage.outgoing {
                // SAFETY: the memory is kept until the round is done, and the work that writes it has run.
                None => unsafe { self.channel.send_piece(on_device, bytes) }?,
                Some(_) if !self.copied[self.next_copy].happened()? => return Ok(false),
                // SAFETY: the link keeps the pinned memory, and the copy into it has run.
                Some(outgoing) => unsafe { self.channel.send_piece(outgoing.start() + offset, bytes) }?,
            }
            self.unsent.pop_front();
            self.next_copy += 1;
        }
        Ok(true)
    }
}

impl DeviceLink for MpiLink {
    fn can_be_captured(&self) -> bool {
        false
    }

    fn needs_host(&self) -> bool {
        true
    }

    fn copies_on_arrival(&self) -> bool {
        self.staged
    }

    fn outbox(&self) -> Halves {
        Halves::single(self.storage.device.as_ref().map(|buffer| buffer.start()).unwrap_or_default())
    }

    fn inbox(&self) -> Halves {
        Halves::single(self.outbox().start + half_bytes(self.send_capacity))
    }

    fn queue(&mut self, message: Message, stream: Stream) -> Result<()> {
        assert!(message.send_bytes <= self.send_capacity && message.recv_bytes <= self.recv_capacity);
        self.expect(&[self.inbox().start], message.recv_bytes, self.recv_capacity);
        self.stage = Stage::Receives;
        // A message of fields has one length whichever are left out, so its shape goes ahead of it.
        self.fields = Some(message.shape).filter(|shape| shape.has_fields());
        self.fields.map_or(Ok(()), |shape| self.post_shape(shape, SHAPE_BYTES))?;
        // SAFETY: the link owns the outbox, and reserved for its capacity when it was made.
        unsafe { self.queue_sends(&[self.outbox().start], message.send_bytes, stream) }
    }

    unsafe fn queue_arrays(
        &mut self,
        side: &Side<DeviceAddress>,
        bytes: usize,
        stream: Stream,
    ) -> Result<()> {
        // If a receive of the solver's takes the peer's shape, a piece comes in its place. MPI would end the job if
        // that did not fit. The pages of this room are otherwise never touched.
        let room = bytes.clamp(SHAPE_BYTES, self.piece_bytes());
        if self.storage.shapes.bytes() < SHAPE_BYTES + room {
            self.storage.shapes = Arc::new(Mapping::private(SHAPE_BYTES + room)?);
            self.channel.storage = Some(Arc::new(self.storage.clone()));
        }
        self.post_shape(side.shape, room)?;
        let parts = side.send.len();
        (self.stage, self.channel.lending) = (Stage::Shape(side.shape.answer()), !self.staged);
        let events = parts * (bytes / STAGED_PIECE_BYTES + 1);
        if self
            .storage
            .incoming
            .as_ref()
            .is_some_and(|pinned| pinned.bytes() < parts * bytes || self.copied.len() < events)
        {
            // The pinned memory may be replaced, and the last exchange may still be copying from it.
            wait_for_stream(self.gpu, stream)?;
            self.reserve(parts, bytes, bytes)?;
        }
        self.expect(&side.recv, bytes, bytes);
        // SAFETY: the caller keeps the arrays.
        unsafe { self.queue_sends(&side.send, bytes, stream) }
    }

    fn advance(&mut self, stream: Stream) -> Result<Progress> {
        if let Stage::Shape(expected) = self.stage {
            let Some(piece) = self.channel.next_piece()? else { return Ok(Progress::Sending) };
            self.verify_shape(piece, expected)?;
        }
        if std::mem::replace(&mut self.stage, Stage::Messages) != Stage::Messages {
            self.post_receives()?;
        }
        let handed_over = self.post_sends()?;
        // A piece of the wrong length ends the round. The peer must have its counterpart by then, to see why.
        while (handed_over || self.taken < self.next_copy)
            && let Some(piece) = self.channel.next_piece()?
        {
            if let Some(expected) = self.fields.take() {
                self.verify_shape(piece, expected)?;
                continue;
            }
            self.taken += 1;
            self.channel.verify(piece)?;
            if let Some((target, landed)) = self.landing.pop_front() {
                // SAFETY: the target is kept until the round has run, and so is the pinned piece.
                unsafe { stream.copy_between(target, landed, piece.bytes) }?;
            }
        }
        Ok(match handed_over {
            false => Progress::Sending,
            true if self.channel.sent()? && self.channel.received() => Progress::Done,
            true => Progress::Sent,
        })
    }

    fn abandon(&mut self) {
        self.channel.close();
    }
}
