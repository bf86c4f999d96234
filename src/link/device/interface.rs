//! What the engine asks of a link for device memory.

use super::direct::Direct;
use super::signalled::{Halves, Signals};
use crate::core::{DeviceAddress, Result};
use crate::link::protocol::Message;
use crate::link::side::Side;
use crate::sys::gpu::Stream;

/// How far a round that needs the host has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    /// Some of this rank's message has yet to be handed to the network.
    Sending,
    Sent,
    /// The peer's message is in the inbox, for work that is queued from now on.
    Done,
}

/// A path to one peer. Kernels pack into its outbox and fold from its inbox.
///
/// A link with [`Signals`] needs nothing more, since the kernels deliver and wait themselves. For any other, a round
/// is `queue`, behind the pack; and if it needs the host, `advance` from when the pack has run until it is done.
pub(crate) trait DeviceLink: Send {
    /// Whether a round may be captured in a graph.
    fn can_be_captured(&self) -> bool;

    fn outbox(&self) -> Halves;

    fn inbox(&self) -> Halves;

    fn signals(&self) -> Option<&Signals> {
        None
    }

    /// The means to copy a long message straight into the peer's arrays, if the link has them.
    fn direct(&self) -> Option<&Direct> {
        None
    }

    fn direct_mut(&mut self) -> Option<&mut Direct> {
        None
    }

    fn needs_host(&self) -> bool {
        false
    }

    /// Whether `advance` queues copies.
    fn copies_on_arrival(&self) -> bool {
        false
    }

    /// Queues the link's part of a round on `stream`, from its outbox to its inbox.
    fn queue(&mut self, _message: Message, _stream: Stream) -> Result<()> {
        Ok(())
    }

    /// As `queue`, for `bytes` of each of the solver's own arrays.
    ///
    /// # Safety
    /// The arrays must be left to the link until the round is done.
    unsafe fn queue_arrays(
        &mut self,
        _side: &Side<DeviceAddress>,
        _bytes: usize,
        _stream: Stream,
    ) -> Result<()> {
        Ok(())
    }

    /// Moves the round on. Copies that bring the peer's message to the GPU are queued on `stream`.
    fn advance(&mut self, _stream: Stream) -> Result<Progress> {
        Ok(Progress::Done)
    }

    /// Tells the peer that no further message will come. Dropping the link does so too.
    fn abandon(&mut self) {}
}
