//! The MPI messages between the leaders of nodes. The terms travel in front of the values.

use std::sync::Arc;

use super::terms::Terms;
use crate::core::{HostAddress, Result};
use crate::link::channel::{Channel, LONGEST_PIECE};
use crate::sys::os::Mapping;

const TERMS_BYTES: usize = size_of::<u64>();

/// The values start on a cache line.
const MARGIN_BYTES: usize = 64;

pub(crate) struct Relay {
    channels: Vec<Channel>,
    /// What this leader holds. It is sent from here.
    pub(crate) held: HostAddress,
    /// Where the next thing that it holds is made.
    pub(crate) next: HostAddress,
    pub(crate) inbox: HostAddress,
    capacity: usize,
}

impl Relay {
    /// All leaders have the same `capacity` in bytes, so that a message of other terms still fits.
    pub(crate) fn new(mut channels: Vec<Channel>, capacity: usize) -> Result<Self> {
        let stride = MARGIN_BYTES + capacity.next_multiple_of(MARGIN_BYTES);
        let buffers = Arc::new(Mapping::private(3 * stride)?);
        channels.iter_mut().for_each(|channel| channel.storage = Some(buffers.clone()));
        let [held, next, inbox] = [0, 1, 2].map(|index| buffers.start() + index * stride + MARGIN_BYTES);
        Ok(Self { channels, held, next, inbox, capacity })
    }

    /// The place of the channel to `rank`.
    pub(crate) fn find(&self, rank: i32) -> usize {
        self.channels.iter().position(|channel| channel.rank() == rank).expect("each peer has a channel")
    }

    /// Starts to send and to receive that many bytes. The last messages must be complete.
    #[inline]
    pub(crate) fn post(
        &mut self,
        place: usize,
        terms: Terms,
        send: Option<usize>,
        recv: Option<usize>,
    ) -> Result<()> {
        assert!(send.max(recv).unwrap_or(0) <= self.capacity);
        let (channel, outbox, inbox) =
            (&mut self.channels[place], self.held - TERMS_BYTES, self.inbox - TERMS_BYTES);
        // SAFETY: the ranges are in the buffers, which the channel keeps while MPI uses them.
        unsafe {
            if let Some(bytes) = send {
                outbox.pointer::<u64>().write(terms.bits());
                channel.send(outbox, TERMS_BYTES + bytes, LONGEST_PIECE)?;
            }
            recv.map_or(Ok(()), |bytes| {
                channel.receive(inbox, TERMS_BYTES + bytes, TERMS_BYTES + self.capacity, LONGEST_PIECE)
            })
        }
    }

    /// Whether both messages are complete.
    #[inline]
    pub(crate) fn poll(&mut self, place: usize, terms: Terms) -> Result<bool> {
        let channel = &mut self.channels[place];
        if let Some(piece) = channel.next_piece()? {
            // SAFETY: the word is in the buffers, and its receive is complete.
            let seen = unsafe { (self.inbox - TERMS_BYTES).pointer::<u64>().read() };
            if seen != terms.bits() {
                return Err(Terms::mismatch(terms.bits(), channel.rank(), seen));
            }
            channel.verify(piece)?;
        }
        Ok(channel.received() && channel.sent()?)
    }

    pub(crate) fn abandon(&mut self) {
        self.channels.iter_mut().for_each(Channel::close);
    }
}
